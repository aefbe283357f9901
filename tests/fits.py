"""The models and fits that several test modules build."""

import inspect

import numpy as np
import pymc as pm
import pytensor
import xarray as xr

import bayesdec as bd
from tests.helpers import TINY_X, TINY_Y, posterior, quietly


def fit_with(model, outcomes=None, target=None, inputs=None, *, prepare=None, units=None, **draws):
    table = {"inputs": inputs, "prepare": prepare, "units": units}
    with quietly():
        return bd.Fit(model, posterior(**draws), outcomes, target, **table)


def reloaded(fit, folder, **options):
    fit.to_netcdf(folder / "fit.nc")
    return bd.load(folder / "fit.nc", **options)


def file_contents(fit, folder):
    """The numbers and the text of a saved fit."""
    fit.to_netcdf(folder / "fit.nc")
    dataset = xr.load_dataset(folder / "fit.nc", engine="h5netcdf")
    return dataset["numbers"].to_numpy(), dataset.attrs["bayesdec_meta"]


def echo(array, inputs, observed=None, **options):
    """A fit whose forecast's mean is the model's one array, as it is read for new rows."""
    observed = np.sin(np.arange(len(array)) * 7.0) if observed is None else observed
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * np.asarray(array, float), observed=np.asarray(observed))
    return fit_with(model, inputs=inputs, b=[1.0], **options)


def means(fit, rows, **options):
    return fit.forecast(rows, **options).mean().to_numpy()


def line_model(x=TINY_X, y=TINY_Y, sd=2.5):
    with pm.Model() as model:
        b0, b1 = pm.Normal("b0", 0, sd), pm.Normal("b1", 0, sd)
        pm.Bernoulli("y", logit_p=b0 + b1 * pm.Data("x", x), observed=y)
    return model


def coin_model(a, b, y):
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", a, b), observed=y)
    return model


def scan(*args, **options):
    if "return_updates" in inspect.signature(pytensor.scan).parameters:
        return pytensor.scan(*args, **options, return_updates=False)
    return pytensor.scan(*args, **options)[0]

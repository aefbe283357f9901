"""What several test modules build."""

import contextlib
import inspect
import warnings

import numpy as np
import pymc as pm
import pytensor
import pytest
import xarray as xr

import bayesdec as bd

TINY_X = np.array([-2.5, -2.0, -1.5, -1.0, -0.5, -0.2, 0.3, 0.6, 1.0, 1.5, 2.0, 2.5])
TINY_Y = np.array([0, 0, 0, 0, 1, 0, 1, 0, 1, 1, 1, 1])
LOPSIDED = [[0, 2], [8, 0]]


def refuses(match):
    """Expect an error that is both the package's and a ValueError."""
    return pytest.raises(ValueError, match=match, check=lambda e: isinstance(e, bd.BayesdecError))


def warns(match):
    return pytest.warns(bd.BayesdecWarning, match=match)


@contextlib.contextmanager
def quietly():
    with warnings.catch_warnings(action="ignore", category=bd.BayesdecWarning):
        yield


def posterior(**draws):
    """One chain of hand-made draws; each value has the draws on its first axis."""
    arrays = {name: np.asarray(values)[None] for name, values in draws.items()}
    return xr.Dataset(
        {
            name: (("chain", "draw", *(f"{name}_dim_{i}" for i in range(a.ndim - 2))), a)
            for name, a in arrays.items()
        }
    )


def even_draws(distribution, size=4000):
    """Draws with next to no Monte Carlo error: even quantiles, shuffled."""
    return np.random.default_rng(0).permutation(distribution.ppf((np.arange(size) + 0.5) / size))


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


def binary(p1):
    """Class probabilities from the probability of class 1."""
    p1 = np.asarray(p1)
    return np.stack([1 - p1, p1], axis=-1)


def point(p1, outcomes=None):
    return bd.Predictive.from_point(binary(p1), outcomes)


def p1(predictive):
    return predictive.mean().values[:, 1]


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

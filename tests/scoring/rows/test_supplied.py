"""Whatever is supplied is used or refused, and nothing named is taken by position."""

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.special import expit

import bayesdec as bd
from tests.fits import fit_with, line_model
from tests.helpers import p1, refuses, warns

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
AGE = np.linspace(30, 70, 21)
Y = np.arange(21) % 2
CONTAINERS = {
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "Dataset": lambda columns: xr.Dataset({"x": ("obs", columns["x"]), "rate": columns["rate"][0]}),
    "mapping": lambda columns: columns | {"rate": columns["rate"][0]},
}


@pytest.fixture(scope="module")
def with_rate():
    with pm.Model() as model:
        b = pm.Normal("b", 0, pm.Data("spread", 2.0))
        z = b * pm.Data("x", AGE - 50) + pm.Data("rate", 0.5)
        pm.Bernoulli("y", logit_p=z, observed=Y)
    return fit_with(model, b=[1.0])


@pytest.mark.parametrize("container", CONTAINERS)
def test_an_input_that_all_rows_share_is_used(with_rate, container):
    new = CONTAINERS[container]({"x": [-2.0, 0.0], "rate": [3.0, 3.0]})
    assert_allclose(p1(with_rate.predictive(new)), expit([1, 3]))


@pytest.mark.parametrize(
    ("extra", "match"),
    [
        ({"rate": [1.0, 2.0]}, "shared by all rows"),
        ({"Rate ": [1.0, 2.0]}, "shared by all rows"),
        ({"spread": 5.0}, "only through a prior"),
    ],
)
def test_a_column_that_cannot_be_used_is_refused(with_rate, extra, match):
    with refuses(match):
        with_rate.predictive(pd.DataFrame({"x": [0.0, 1.0], **extra}))


def test_a_matrix_is_read_by_the_names_of_its_axes():
    with pm.Model(coords={"feature": ["u", "v"]}) as model:
        X = pm.Data("X", np.c_[AGE - 50, Y], dims=("row", "feature"))
        pm.Bernoulli("y", logit_p=X @ pm.Normal("b", dims="feature"), observed=Y)
    new = xr.DataArray([[1.0, 0], [2, 3]], {"feature": ["v", "u"]}, ["feature", "row"])
    fit = fit_with(model, b=[[1.0, -1.0]])
    for given in (new, new.to_pandas(), new.T):
        assert_allclose(p1(fit.predictive({"X": given})), expit([1, 3]))


@pytest.mark.parametrize("dim", ["draw", "chain", "action"])
def test_an_axis_that_is_not_the_rows_is_refused(dim):
    values, predictive = xr.DataArray([1, 0, 1, 0], dims=dim), bd.Predictive.from_point([0.4] * 4)
    with refuses(f"runs along '{dim}'"):
        bd.decide(predictive, bd.LossMatrix.from_actions({"wait": {0: 0, 1: 8}, "act": values}))
    with refuses(f"runs along '{dim}'"):
        bd.evaluate(bd.decide(predictive), values)
    with refuses(f"runs along '{dim}'"):
        fit_with(line_model(), b0=[0.0], b1=[1.0]).predictive({"x": values})


def test_rows_named_sample_stay_rows():
    p = xr.DataArray(np.tile([0.1, 0.6, 0.9], (50, 1)), dims=["draw", "sample"])
    assert_allclose(p1(bd.Predictive.from_draws(p)), [0.1, 0.6, 0.9])


def test_an_index_that_may_have_been_reset_is_pointed_out():
    table = pd.DataFrame({"x": [9.0, 8, 7, 2, 1, 0], "label": list("bbbaaa")}).sort_values("x")
    fresh, model = pd.Series(table["label"].to_numpy()), bd.estimators.BayesianNaiveBayes()
    with warns("as if it had been reset"):
        assert model.fit(table[["x"]], fresh).score(table[["x"]], fresh) == 1
    assert model.fit(table[["x"]], table["label"]).score(table[["x"]], table["label"]) == 1


def test_an_unlabelled_candidate_goes_by_position_in_either_place():
    named = bd.Predictive.from_point(pd.Series([0.2, 0.7], ["Ann", "Bo"]))
    bare = bd.Predictive.from_point(np.array([0.6, 0.7]))
    for first, second in [(named, bare), (bare, named)]:
        assert bd.compare({"a": first, "b": second}).table.loc["b", "n_differ"] == 1


def test_forgetting_to_scale_gives_a_warning_either_way():
    z = (AGE - 50) / AGE.std()
    for trained, new in [(z, AGE), (AGE, z)]:
        fit = fit_with(line_model(trained, Y), b0=[0.0], b1=[1.0])
        fit.predictive({"x": trained * 1.2})
        with warns("far outside"):
            fit.predictive({"x": new})
        with warns("far outside"):
            bd.estimators.BayesianNaiveBayes().fit(trained[:, None], Y).predict(new[:, None])


def test_a_recoded_factor_is_not_marginalised_in_silence():
    with pm.Model(coords={"smokes": ["no", "yes"]}) as model:
        pm.Bernoulli("y", logit_p=pm.Normal("a", dims="smokes")[pm.Data("i", Y)], observed=Y)
    with warns("no learned scale"):
        fit_with(model, a=[[0.0, 2.0]]).predictive({"smokes": ["Y"]}, new_groups="marginalize")


def test_a_candidate_may_have_the_name_of_a_column():
    low, high = bd.Predictive.from_point([0.2]), bd.Predictive.from_point([0.9])
    table = bd.compare({"margin": low, "observed": high}, observed=[0]).disagreements
    assert table.loc[0, ["margin", "observed", "observed (reference)"]].tolist() == [0, 1, 0]
    assert_allclose(table["margin (reference)"], 0.6)

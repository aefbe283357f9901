"""Input as people hold it gives the result of clean input, or a message that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.special import expit

import bayesdec as bd
from tests.fits import fit_with
from tests.helpers import LOPSIDED, binary, p1, point, refuses

ROWS = pd.DataFrame({"dose": [1.0, 0.5, 2.0], "male": [1, 0, 1]})
TABLES = {
    "list": ROWS.values.tolist(),
    "float32": ROWS.astype("float32"),
    "booleans": ROWS.astype({"male": bool}),
    "nullable": ROWS.astype({"male": bool}).convert_dtypes(),
    "arrow": ROWS.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": ROWS.astype("category"),
    "text": ROWS.astype(str),
    "reordered with extras": ROWS.assign(note="a")[["note", "male", "dose"]],
    "duplicate index": ROWS.set_axis(["a", "a", "b"]),
    "multiindex": ROWS.set_axis(pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)])),
    "polars": pl.DataFrame({"male": [True, False, True], "dose": [1.0, 0.5, 2.0]}),
    "xarray": xr.DataArray(ROWS[["male", "dose"]], dims=["row", "feature"]).T,
}


@pytest.fixture(scope="module")
def fit():
    with pm.Model(coords={"feature": ["dose", "male"]}) as model:
        X = pm.Data("X", np.arange(8).reshape(4, 2), dims=("row", "feature"))
        pm.Bernoulli("y", logit_p=X @ pm.Normal("b", dims="feature"), observed=[0, 1, 0, 1])
    return fit_with(model, b=[[2.0, -1.0]])


@pytest.mark.parametrize("name", TABLES)
def test_rows(fit, name):
    predictive = fit.predictive(TABLES[name])
    assert_allclose(p1(predictive), expit([1, 1, 3]))
    observed = pd.Series([1, 0, 1], predictive.obs)
    result = bd.compare({"a": predictive, "b": fit.predictive(TABLES[name], "map")}, None, observed)
    assert result.decisions["a"].summary().index.equals(predictive.obs)
    assert "<table" in result._repr_html_()


@pytest.mark.parametrize("name", ["nullable", "arrow", "categorical", "text"])
def test_missing_values_of_every_dtype(fit, name):
    table = TABLES[name].copy()
    table.iloc[1, 0] = None
    with refuses(r"NaN.*rows \[1\]"):
        fit.predictive(table)


Y = pd.Series([1, 0, 1])
LABELS = {
    "tuple": (1, 0, 1),
    "floats": [1.0, 0.0, 1.0],
    "booleans": Y == 1,
    "nullable": (Y == 1).astype("boolean"),
    "arrow": Y.astype("int8[pyarrow]"),
    "categorical": Y.astype(pd.CategoricalDtype([7, 1, 0])),
    "column": Y.to_numpy()[:, None],
    "frame": Y.to_frame(),
    "polars": pl.Series([1, 0, 1]),
    "xarray": xr.DataArray([0, 1, 1], {"obs": [1, 0, 2]}),
}


@pytest.mark.parametrize("name", LABELS)
def test_labels_and_per_row_costs(name):
    predictive = bd.Predictive.from_point(pd.DataFrame(binary([0.1, 0.1, 0.9])))
    loss = bd.LossMatrix.from_actions({"go": {0: 0, 1: LABELS[name]}})
    assert_allclose(bd.decide(predictive, loss).expected_loss[:, 0], [0.1, 0, 0.9])
    decision = bd.decide(predictive, bd.LossMatrix(LOPSIDED))
    assert bd.evaluate(decision, LABELS[name]).realized_loss == pytest.approx(8 / 3)


def test_what_is_ambiguous_is_named(fit):
    with refuses("differ in type"):
        bd.evaluate(bd.decide(point([0.1, 0.9])), ["0", "1"])
    with refuses("decimal comma"):
        fit.predictive(ROWS.assign(dose=["1,0", "0,5", "2,0"]))
    with refuses("row axis"):
        fit.predictive(ROWS.iloc[0])
    twice = bd.decide(fit.predictive(TABLES["duplicate index"]))
    with refuses("duplicate labels"):
        bd.evaluate(twice, pd.Series([1, 0, 1], ["b", "a", "a"]))

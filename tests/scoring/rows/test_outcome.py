"""The training table shows when the outcome is named or scaled otherwise than its user thinks."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayesdec as bd
from tests.helpers import refuses, warns

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
rng = np.random.default_rng(0)
TRAIN = pd.DataFrame(
    {
        "x": rng.normal(size=30),
        "price": rng.integers(50_000, 400_000, 30),
        "grade": ["low", "middle", "high"] * 10,
    }
)
PRICE, GRADE = TRAIN["price"], np.arange(30) % 3


def regression(y, inputs=TRAIN):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * TRAIN["x"].to_numpy(), observed=np.asarray(y))
    return bd.Fit(model, inputs=inputs)


def graded(outcomes, inputs=TRAIN):
    with pm.Model() as model:
        score = pm.Normal("b") * TRAIN["x"].to_numpy()
        pm.OrderedLogistic("y", score, np.array([-1.0, 1]), compute_p=False, observed=GRADE)
    return bd.Fit(model, outcomes=outcomes, inputs=inputs)


def test_a_scale_that_cannot_be_undone_is_named_and_reaches_the_report(tmp_path):
    with warns("rises or falls with the column 'price'"):
        fit = regression(PRICE ** (1 / 3))
    decision = bd.decide(fit.forecast(TRAIN, {"b": 1.0}), bd.LossFunction.absolute())
    bd.report(decision, tmp_path / "page.html")
    assert "rises or falls" in (tmp_path / "page.html").read_text("utf8")
    assert "'root'" in repr(regression(PRICE ** (1 / 3), TRAIN.assign(root=PRICE ** (1 / 3))))


@pytest.mark.parametrize("y", [PRICE, 2 * TRAIN["x"] + 1, PRICE + rng.normal(0, 100, 30)])
def test_the_column_itself_a_predictor_and_a_near_match_are_no_other_scale(y):
    assert list(regression(y).inputs["column"]) == ["x"]


def test_class_names_that_the_table_contradicts_are_refused():
    with refuses(r"as \['high', 'low', 'middle'\].*'grade'.*\['low', 'middle', 'high'\]"):
        graded(["high", "low", "middle"])
    for labels in ([1, 2, 3], [0.5, 1.5, 9.0], list(pd.date_range("2026", periods=3))):
        with refuses("wrong class"):
            graded(labels[::-1], TRAIN.assign(grade=pd.Categorical(labels * 10)))
    mirrored = TRAIN.assign(opposite=["high", "middle", "low"] * 10)
    for outcomes in (["low", "middle", "high"], ["a", "b", "c"], None):
        assert list(graded(outcomes, mirrored).inputs["column"]) == ["x"]

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_expit, softmax
from sklearn.model_selection import KFold, LeaveOneOut, ShuffleSplit

import bayesdec as bd
from bayesdec._models import reweighting
from tests.fits import coin_model, fit_with, line_model
from tests.helpers import TINY_X, TINY_Y, p1, quietly, refuses

COINS = np.array([1, 0, 1, 1, 0, 1, 1, 1, 0, 1])
TINY_LOO = [0.962044751898, 0.939688022637, 0.897565470461, 0.815628997282, 0.144579486398]
TINY_LOO += [0.522980006219, 0.543934283725, 0.132021423222, 0.803275291285, 0.891611518895]
TINY_LOO += [0.936765599562, 0.9605348389]


@pytest.mark.parametrize("kept", [0, 2**24])
def test_psis_matches_the_beta_bernoulli_closed_form(kept, monkeypatch):
    monkeypatch.setattr(reweighting, "_KEPT", kept)
    fit = fit_with(coin_model(2, 3, COINS), p=np.random.default_rng(0).beta(9, 6, 20_000))
    left_out = fit.loo_predictive()
    assert_allclose(p1(left_out), (9 - COINS) / 14, atol=3e-3)
    score = bd.evaluate(bd.decide(left_out), COINS)
    assert_allclose([score.log_loss, score.brier], [0.700616876709, 0.252551020408], atol=3e-3)
    with refuses("all rows share"):
        bd.decide(left_out).total_loss()
    with refuses("all rows share"):
        bd.allocate(left_out, capacity={1: 2}).uncertainty()
    assert "hdi_low" not in bd.decision_curve(left_out, COINS)


@pytest.mark.filterwarnings("ignore:Pareto k")
def test_leave_one_out_of_the_tiny_logit():
    axis = np.linspace(-9, 11, 401)
    thetas = bd.grid(b0=axis, b1=axis)
    a, b = thetas["b0"].values, thetas["b1"].values
    log_density = log_expit((2 * TINY_Y - 1) * (a[:, None] + np.outer(b, TINY_X))).sum(1)
    picks = np.random.default_rng(0).choice(
        len(a), 20_000, p=softmax(log_density - (a**2 + b**2) / 12.5)
    )
    for fit, error in [
        (fit_with(line_model(), b0=a[picks], b1=b[picks]), 0.015),
        (bd.fit_grid(line_model(), thetas), 1e-5),
    ]:
        assert_allclose(fit.loo_predictive().mean().values[range(12), TINY_Y], TINY_LOO, atol=error)


def test_a_grid_point_that_only_one_row_rules_out_returns_when_it_is_left_out():
    with quietly():
        fit = bd.fit_grid(coin_model(1, 1, [0, 1]), bd.grid(p=[0, 0.5, 1]))
    assert_allclose(p1(fit.loo_predictive()), [0.75, 0.25])


def test_high_pareto_k_names_the_rows_and_constant_rows_are_fine():
    b1 = np.random.default_rng(0).normal(0, 1, 4000)
    fit = fit_with(line_model([0.0, 0.1, 8], [0, 1, 1]), b0=0 * b1, b1=-np.abs(b1))
    with pytest.warns(bd.BayesdecWarning, match=r"Pareto k.*\[2\]"):
        assert fit.loo_predictive().pareto_k[0] == 0


def coin_learner(data, y):
    return bd.fit_grid(coin_model(2, 3, y), bd.grid(p=np.linspace(0, 1, 1171)))


def test_cross_validation_refits_all_three():
    data = pd.DataFrame({"x": 0}, index=list("abcdefghij"))
    observed = pd.Series(COINS, data.index).iloc[::-1]
    held_out = bd.cross_validate(coin_learner, data, observed, cv=LeaveOneOut())
    for name, expected in {
        "bayes": (9 - COINS) / 14,
        "map": (8 - COINS) / 12,
        "mle": (7 - COINS) / 9,
    }.items():
        assert_allclose(p1(held_out[name]), expected, atol=5e-4)
    result = bd.compare(held_out, observed=observed)
    assert result.table.loc["bayes", "log_loss"] == pytest.approx(0.700616876709, abs=1e-5)
    assert list(result.decisions["bayes"].summary().index) == list("abcdefghij")
    with refuses("all rows share"):
        result.decisions["bayes"].total_loss()


def test_groups_stay_together_and_a_missing_estimate_is_left_out():
    seen = []

    def learner(data, y):
        seen.append(set(np.abs(data["x"])))
        with pm.Model() as model:
            pm.Bernoulli("y", logit_p=pm.Normal("b") * pm.Data("x", data["x"]), observed=y)
        return bd.Fit(model)

    x = np.array([-1.0, 1, -2, 2, -3, 3])
    with pytest.warns(bd.BayesdecWarning, match="3 of 3 folds.*no MLE") as caught:
        held_out = bd.cross_validate(
            learner, {"x": x}, x > 0, cv=3, groups=np.abs(x), random_seed=0
        )
    assert len(caught) == 1 and list(held_out) == ["map"]
    assert sorted(map(sorted, seen)) == [[1, 2], [1, 3], [2, 3]]
    assert ((p1(held_out["map"]) > 0.5) == (x > 0)).all()


@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_splits_that_would_leak_or_skip_rows_are_refused():
    with refuses("exactly once"):
        bd.cross_validate(coin_learner, np.zeros(10), COINS, cv=ShuffleSplit(2, random_state=0))
    with refuses("both sides"):
        bd.cross_validate(coin_learner, np.zeros(10), COINS, cv=KFold(2), groups=np.arange(10) % 2)

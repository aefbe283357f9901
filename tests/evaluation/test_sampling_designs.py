"""Outcomes are judged as they were sampled: censored, in groups, or after a decision was saved."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import bayesdec as bd
from tests.fits import fit_with, reloaded
from tests.helpers import point, quietly, refuses, warns

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
T, RATE = np.array([1.0, 2, 3, 3, 3, 3]), 2 / 15
LOG_LOSS = -(2 * np.log(RATE) - RATE * T.sum()) / 6  # two densities, and four chances of lasting
MEDIAN = bd.LossFunction.absolute()


def lifetimes(t=T, upper=3.0, inputs=None):
    with pm.Model() as model:
        rate = pm.Gamma("rate", 1, 1) * pm.Data("x", np.ones(len(t)))
        pm.Censored("t", pm.Exponential.dist(rate), lower=None, upper=upper, observed=t)
    return fit_with(model, inputs=inputs, rate=[RATE] * 30)


def test_censored_rows_have_a_log_loss_and_no_realised_loss(tmp_path):
    fit, rows = lifetimes(), {"x": np.ones(6)}
    fit.forecast().to_netcdf(tmp_path / "forecast.nc")
    for forecast in (
        fit.forecast(),
        fit.loo_forecast(),
        fit.forecast(rows),
        reloaded(fit, tmp_path).forecast(rows),
        bd.load(tmp_path / "forecast.nc"),
    ):
        score = bd.evaluate(bd.decide(forecast, MEDIAN), T)
        assert_allclose(score.log_loss, LOG_LOSS)
        assert "log_loss" in repr(score)
        with refuses("4 rows of these are censored"):
            bd.compare({"bayes": forecast}, MEDIAN, T)
        with refuses("censored"):
            bd.calibration(forecast, T)
    later = bd.evaluate(bd.decide(fit.forecast(rows), MEDIAN), T + 0.5)
    assert_allclose(later.realized_loss, np.abs(T + 0.5 - np.log(2) / RATE).mean())


def test_bounds_follow_the_units_and_the_folds():
    fit = lifetimes(inputs={"months": 12 * T})
    score = bd.evaluate(bd.decide(fit.forecast(), MEDIAN), 12 * T)
    assert_allclose(score.log_loss, LOG_LOSS + 2 * np.log(12) / 6)

    def learner(data, t):
        return lifetimes(t, np.where(data["is_running"], t, np.inf))

    with quietly():
        folds = bd.cross_validate(
            learner, pd.DataFrame({"is_running": T == 3, "x": 1.0}), T, cv=2, random_seed=0
        )
    assert_allclose(bd.evaluate(bd.decide(folds["bayes"], MEDIAN), T).log_loss, LOG_LOSS)


def test_new_rows_whose_censoring_is_unknown_give_a_warning():
    forecast = lifetimes(upper=np.where(T == 3, 3, np.inf)).forecast({"x": np.ones(6)})
    with warns("does not know which of these rows were censored"):
        bd.evaluate(bd.decide(forecast, MEDIAN), T)


def test_errors_are_clustered_as_statsmodels_clusters_them():
    rng = np.random.default_rng(0)
    groups = pd.Series(rng.choice(list("abcdefgh"), 90))
    y = groups.isin(list("abc")).astype(int) ^ (rng.random(90) < 0.1)
    ones, zeros = point(np.full(90, 0.9)), point(np.full(90, 0.1))

    def error(values):
        options = {"cov_type": "cluster", "cov_kwds": {"groups": pd.factorize(groups)[0]}}
        return sm.OLS(values, np.ones(90)).fit(**options).bse.item()

    assert_allclose(bd.evaluate(bd.decide(zeros), y, groups=groups).realized_loss_se, error(y))
    result = bd.compare({"ones": ones, "zeros": zeros}, None, y, groups=groups)
    assert_allclose(result.table.loc["zeros", "loss_diff_se"], error(2 * y - 1))
    assert "8 groups" in repr(result)


def test_cross_validation_carries_its_groups_through_wrappers_and_files(tmp_path):
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=[0, 0, 1])
    fit, y = fit_with(model, p=[0.9, 0.9]), np.array([0, 0, 0, 0, 0, 0, 1, 1])
    groups = np.repeat(range(8), 25)
    held = bd.cross_validate(
        lambda *_: fit, np.zeros((200, 1)), y[groups], cv=2, groups=groups, random_seed=0
    )
    held["bayes"].to_netcdf(tmp_path / "held.nc")
    table = bd.compare(held | {"bayes": bd.load(tmp_path / "held.nc")}, None, y[groups]).table
    assert_allclose(table.loc["map", "loss_diff_se"], stats.sem(2 * y - 1))
    with refuses("needs independent rows"):
        bd.risk_coverage(bd.decide(held["bayes"]), y[groups]).threshold_for(risk=0.9, guarantee=0.9)


@pytest.mark.parametrize("order", [["reject", 0, 1], [0, "reject", 1]])
def test_the_place_of_reject_changes_nothing(order):
    costs = {0: {0: 0, 1: 1}, 1: {0: 1, 1: 0}, "reject": 0.2}
    predictive, y = point([0.05, 0.5, 0.95, 0.45]), [0, 1, 1, 0]
    decision = bd.decide(predictive, bd.LossMatrix.from_actions({a: costs[a] for a in order}))
    for each in (decision, bd.decide(predictive, decision.loss)):
        score = bd.evaluate(each, y)
        assert (score.coverage, score.error_rate) == (0.5, 0)
    curve = bd.risk_coverage(decision, y)
    applied = curve.apply(decision, -0.46)
    assert applied.choice.values.tolist() == [0, "reject", 1, 0]


@pytest.mark.parametrize(
    "loss",
    [bd.LossFunction.squared(), bd.LossFunction.squared([4, 5]), bd.LossFunction(np.hypot, [4, 5])],
)
def test_a_decision_that_was_saved_without_draws_is_compared(loss, tmp_path):
    forecast = bd.Forecast.from_distribution(stats.norm([[4.8, 4.0], [5.0, 4.2]]))
    decision, y = bd.decide(forecast, loss), [7.0, 3.0]
    decision.to_netcdf(tmp_path / "order.nc")
    saved, expected = bd.load(tmp_path / "order.nc"), bd.evaluate(decision, y).realized_loss
    for candidates in ({"saved": saved}, {"bayes": forecast, "saved": saved}):
        result = bd.compare(candidates, loss, y)
        assert_allclose(result.table.loc["saved", "realized_loss"], expected)
        assert np.isnan(result.table.loc["saved", "log_loss"]) and "saved" in repr(result)

"""Labels and weights of the draws reach every tool, or are refused."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayesdec as bd
from tests.helpers import point, refuses


def test_a_forecast_matches_weights_to_a_tables_draws():
    draws, weights = pd.DataFrame({"r": [0.1, 0.9]}, ["a", "b"]), pd.Series({"b": 9, "a": 1})
    assert bd.Forecast.from_draws(draws, weights=weights).mean().item() == pytest.approx(0.82)
    forecast = bd.Forecast.from_distribution(stats.norm(draws, 1), weights=weights)
    assert forecast.mean().item() == pytest.approx(0.82)
    with refuses("label their draws differently"):
        bd.Forecast.from_distribution(stats.norm(draws, draws[::-1]))


def test_values_that_list_the_hypotheses_in_another_order_are_refused():
    p = xr.DataArray(
        [[[0.8, 0.2]], [[0.3, 0.7]]], {"hypothesis": ["lo", "hi"]}, ["hypothesis", "obs", "outcome"]
    )
    predictive, cost = bd.Predictive.from_hypotheses(p, [9, 1]), pd.Series({"lo": 0, "hi": 100})

    def loss(c):
        return bd.LossFunction(lambda y, a, c: c, ["pay"], per_draw={"c": c})

    assert bd.decide(predictive, loss(cost)).expected_loss.item() == pytest.approx(10)
    with refuses("their order"):
        bd.decide(predictive, loss(cost[::-1]))
    with refuses("their order"):
        bd.value_of_information(bd.decide(predictive), {"c": cost[::-1]})


def test_uncertain_costs_keep_the_posteriors_weights_once_rows_have_their_own(tmp_path):
    forecast = bd.Forecast.from_distribution(stats.expon(0, np.ones((2, 1))), weights=[9, 1])
    loss = bd.LossFunction(lambda y, a, c: c + 0 * y, ["pay"], per_draw={"c": [0, 100]})
    forecast.given(above=1).to_netcdf(tmp_path / "given.nc")
    for given in (forecast.given(above=1), bd.load(tmp_path / "given.nc")):
        assert bd.evaluate(bd.decide(given, loss), [2.0]).realized_loss == pytest.approx(10)


def test_weighted_draws_as_using_warn():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=[0, 1])
    draws = xr.Dataset({"p": ("draw", [0.2, 0.4])}, {"weight": ("draw", [0.9, 0.1])})
    with pytest.warns(bd.BayesdecWarning, match="`weight`"):
        bd.Fit(model).predictive(using=draws)


def test_selective_comparison_prices_a_decision_by_the_given_loss():
    predictive, loss = point([0.1, 0.4, 0.8]), bd.LossMatrix([[0, 100], [100, 0]])
    candidates = {"made": bd.decide(predictive), "model": predictive}
    table = bd.compare_selective(candidates, loss, [1, 0, 1], coverage=1)
    np.testing.assert_allclose(table["selective_risk"], 100 / 3)


def test_the_shares_of_the_outcomes_are_no_list_of_prevalences():
    with refuses("not each outcome's"):
        bd.prevalence_risk(point([0.1, 0.8]), None, pd.Series({0: 0.95, 1: 0.05}))


def test_a_report_repeats_an_estimators_warning(tmp_path):
    X = np.random.default_rng(0).normal(size=(40, 1))
    model = bd.estimators.BayesianNaiveBayes(random_state=0).fit(X, X[:, 0] > 0)
    with pytest.warns(bd.BayesdecWarning, match="far outside"):
        predictive = model.predictive([[0.1], [1e4]])
    bd.report(bd.decide(predictive), tmp_path / "page.html")
    assert "far outside" in (tmp_path / "page.html").read_text("utf8")

"""Labels and weights of the draws reach every tool, or are refused."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import bayesdec as bd
from tests.helpers import point, refuses, warns


def test_a_forecast_matches_weights_to_a_tables_draws():
    draws, weights = pd.DataFrame({"r": [0.1, 0.9]}, ["a", "b"]), pd.Series({"b": 9, "a": 1})
    assert bd.Forecast.from_draws(draws, weights=weights).mean().item() == pytest.approx(0.82)
    forecast = bd.Forecast.from_distribution(stats.norm(draws, 1), weights=weights)
    assert forecast.mean().item() == pytest.approx(0.82)
    forecast = bd.Forecast.from_distribution(stats.gamma(draws, scale=draws[::-1]))
    assert forecast.mean().item() == pytest.approx((0.1**2 + 0.9**2) / 2)


def test_values_that_list_the_hypotheses_in_another_order_are_aligned():
    p = xr.DataArray(
        [[[0.8, 0.2]], [[0.3, 0.7]]], {"hypothesis": ["lo", "hi"]}, ["hypothesis", "obs", "outcome"]
    )
    predictive, cost = bd.Predictive.from_hypotheses(p, [9, 1]), pd.Series({"lo": 0, "hi": 100})

    def loss(c):
        return bd.LossFunction(lambda y, a, c: c, ["pay"], per_draw={"c": c})

    assert bd.decide(predictive, loss(cost)).expected_loss.item() == pytest.approx(10)
    assert bd.decide(predictive, loss(cost[::-1])).expected_loss.item() == pytest.approx(10)
    with refuses("cannot be paired.*meant to be 'lo'"):
        bd.decide(predictive, loss(cost.rename({"lo": "low"})))


def test_uncertain_costs_keep_the_posteriors_weights_once_rows_have_their_own(tmp_path):
    forecast = bd.Forecast.from_distribution(stats.expon(0, np.ones((2, 1))), weights=[9, 1])
    loss = bd.LossFunction(lambda y, a, c: c + 0 * y, ["pay"], per_draw={"c": [0, 100]})
    forecast.given(above=1).to_netcdf(tmp_path / "given.nc")
    for given in (forecast.given(above=1), bd.load(tmp_path / "given.nc")):
        assert bd.evaluate(bd.decide(given, loss), [2.0]).realized_loss == pytest.approx(10)


P = xr.DataArray(
    np.random.default_rng(0).uniform(size=(2, 200)), {"chain": [0, 1], "draw": range(0, 1000, 5)}
)
SHUFFLED = P.stack(sample=("chain", "draw")).isel(sample=np.random.default_rng(1).permutation(400))
SHEET = pd.Series(P.values.ravel())


def times_p(predictive, p):
    """The expected loss is the mean of p² if the two are paired, and about a quarter if not."""
    loss = bd.LossFunction(lambda y, a, c: y * c, ["go"], per_draw={"c": p})
    return bd.decide(predictive, loss).expected_loss.item()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (P, SHUFFLED),
        (SHUFFLED, P),
        (P, SHUFFLED.to_series()),
        (P, SHEET.sample(frac=1, random_state=0)),
        (SHEET.sort_values().to_frame(), SHEET),
        (SHEET.rename("run {}".format).to_frame(), SHEET.rename("run {}".format)[::-1]),
    ],
)
def test_values_are_paired_by_any_labels_also_after_saving(first, second, tmp_path):
    predictive = bd.Predictive.from_draws(first)
    predictive.to_netcdf(tmp_path / "p.nc")
    for each in (predictive, bd.load(tmp_path / "p.nc")):
        assert times_p(each, second) == pytest.approx((P**2).mean().item())


def test_labels_that_cannot_be_matched_are_refused_unless_they_only_count():
    with refuses("no labels, so the two cannot be paired"):
        times_p(bd.Predictive.from_draws(SHEET.to_numpy()[:, None]), SHUFFLED)
    assert times_p(bd.Predictive.from_draws(P), SHEET) == pytest.approx((P**2).mean().item())


def test_the_value_of_information_ignores_the_order_of_a_sheet():
    effect, noise = np.random.default_rng(5).normal(size=(2, 10_000))
    sheet = pd.DataFrame({"effect": effect, "usual": 0.0, "novel": effect + noise})

    def value(rows, known):
        decision = bd.decide_draws(utility=rows[["usual", "novel"]])
        return bd.value_of_information(decision, {"effect": known["effect"]}).iloc[0]

    expected, ordered = value(sheet, sheet), sheet.sort_values("effect", ignore_index=True)
    assert expected["value"] == pytest.approx(stats.norm.pdf(0), rel=0.06)
    pd.testing.assert_series_equal(value(ordered, ordered), expected)
    pd.testing.assert_series_equal(value(sheet, sheet.sample(frac=1, random_state=0)), expected)


@pytest.mark.parametrize("n_scenarios", [50, 400])
def test_the_value_of_knowing_one_of_many_scenarios(n_scenarios):
    rng = np.random.default_rng(0)
    scenario = rng.integers(n_scenarios, size=10_000)
    mean = rng.normal(size=n_scenarios)[scenario]
    decision = bd.decide_draws({"go": mean + rng.normal(0, 0.5, 10_000), "stop": 0})
    table = bd.value_of_information(decision, {"it": scenario, "noise": rng.permutation(scenario)})
    expected = min(mean.mean(), 0) - mean.clip(max=0).mean()
    assert table["value"].tolist() == pytest.approx([expected, 0], abs=0.02)


def test_draws_of_a_loss_have_their_chains_checked():
    loss = xr.DataArray(np.random.default_rng(0).normal([[-3], [1]], 1, (2, 500)), dims=P.dims)
    for given in (loss, loss.to_series(), loss.stack(sample=P.dims)):
        with warns("R-hat is up to"):
            bd.decide_draws({"go": given, "stop": 0})


def test_many_classes_may_miss_one_only_by_their_rounding():
    top = np.zeros((1, 100))
    top[0, :2] = [0.551234, 0.358766]
    with refuses("must sum to 1"):
        bd.Predictive.from_point(top)
    assert bd.Predictive.from_point(top.round(2)).mean().sum() == pytest.approx(1)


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

"""Uncertain costs, and the gain over other choices."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayesdec as bd
from tests.helpers import point, refuses, warns

RNG = np.random.default_rng(0)
P = RNG.beta(2, 5, (2, 500, 1)) * RNG.uniform(0.2, 1, 30)
ACCEPT = (P[..., 0] / P[..., 0].max() + RNG.random((2, 500))) / 2  # which moves with the risks
VALUE = RNG.uniform(50, 400, 30)
BY_DRAW = np.stack([P * VALUE, 20 + P * VALUE * (1 - ACCEPT[..., None])], axis=-1).reshape(
    -1, 30, 2
)
RISKS = bd.Predictive.from_draws(np.stack([1 - P, P], axis=-1))


def cost(churn, action, value, accept):
    return churn * value if action == "nothing" else 20 + churn * value * (1 - accept)


def campaign(accept=ACCEPT):
    return bd.LossFunction(
        cost, ["nothing", "offer"], per_row={"value": VALUE}, per_draw={"accept": accept}
    )


@pytest.mark.parametrize(
    "accept", [ACCEPT, ACCEPT.ravel(), xr.DataArray(ACCEPT.T, dims=("draw", "chain"))]
)
def test_uncertain_costs_are_paired_with_the_posterior(accept):
    with bd.set_options(block_size=5000):
        decision = bd.decide(RISKS, campaign(accept))
        doubt = decision.uncertainty()
    assert_allclose(decision.expected_loss, BY_DRAW.mean(axis=0))
    assert_allclose(doubt.p_optimal[:, 1], (BY_DRAW.argmin(axis=2) == 1).mean(axis=0))
    least = BY_DRAW.mean(axis=0).min(axis=1)
    assert_allclose(doubt.value_of_parameters, least - BY_DRAW.min(axis=2).mean(axis=0), atol=1e-12)
    knowing = (P * np.minimum(VALUE, 20 + VALUE * (1 - ACCEPT[..., None]))).mean(axis=(0, 1))
    assert_allclose(doubt.value_of_outcome, least - knowing)


def test_beside_a_point_they_are_the_only_draws():
    p = P.mean(axis=(0, 1))
    decision = bd.decide(point(p), campaign())
    pays = p * VALUE * ACCEPT.reshape(-1, 1) > 20
    assert_allclose(decision.uncertainty().p_optimal[:, 1], pays.mean(axis=0))
    assert decision.gain("nothing").shape == (1, 1000)


def test_draws_that_cannot_be_paired_are_refused():
    with refuses("999 draws.*1,000"):
        bd.decide(RISKS, campaign(ACCEPT.ravel()[1:]))


def test_draws_in_another_order_follow_their_labels():
    with refuses("chain, draw"):
        campaign(ACCEPT.T)

    def results(accept):
        decision = bd.decide(RISKS, campaign(accept))
        value = bd.value_of_information(decision, {"accept": accept})["value"]
        return np.append(decision.expected_loss, value)

    named = xr.DataArray(ACCEPT, {"chain": [0, 1], "draw": range(500)})
    for reordered in (named[::-1], named.stack(sample=("draw", "chain")), named.T.to_series()):
        assert_allclose(results(reordered), results(ACCEPT))


def test_weighted_costs_keep_their_weights():
    weight = np.linspace(0, 1, 1000)
    loss = campaign(xr.DataArray(ACCEPT.ravel(), {"weight": ("draw", weight)}, "draw"))
    mean = np.average(ACCEPT.ravel(), weights=weight)
    assert_allclose(
        bd.decide(point([0.3] * 30), loss).expected_loss[:, 1], cost(0.3, 1, VALUE, mean)
    )
    with refuses("weighs its draws otherwise"):
        bd.decide(RISKS, loss)


def test_random_costs_on_a_grid_warn():
    with warns("noise passes for exact"):
        bd.decide(bd.Predictive.from_hypotheses(P[0], np.ones(500)), campaign(ACCEPT[0]))


def test_costs_that_follow_a_noiseless_outcome_are_refused():
    mu, other = np.random.default_rng(0).normal(size=(2, 1000))
    forecast = bd.Forecast.from_distribution(stats.norm(mu[:, None], 0.01))

    def above(k):
        return bd.LossFunction(lambda y, a, k: 1.0 * (y > k), ["act"], per_draw={"k": k})

    with refuses("decide_draws"):
        bd.decide(forecast, above(mu + 0.01))
    assert_allclose(bd.decide(forecast, above(other)).expected_loss, np.mean(mu > other), atol=0.01)


def test_uncertain_costs_reach_an_allocation():
    plan = bd.allocate(RISKS, campaign(), {"offer": 3})
    saving = BY_DRAW[..., 0] - BY_DRAW[..., 1]
    assert set(np.flatnonzero(plan.choice == "offer")) == set(np.argsort(-saving.mean(axis=0))[:3])
    served = (stats.rankdata(-saving, axis=1) <= 3) & (saving > 0)
    assert_allclose(plan.uncertainty().p_optimal[:, 1], served.mean(axis=0), atol=1e-12)


@pytest.mark.filterwarnings("ignore:An expected loss is unreliable")
@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize(("slope", "tolerance"), [(0.6, 1e-3), (1, 2e-3)])
def test_uncertain_costs_serve_a_forecast(free, slope, tolerance):
    mu = np.random.default_rng(1).normal(10, 1, (400, 1))
    price = np.exp(slope * (mu[:, 0] - 10))
    limits = {"bounds": (0, 20)} if free else {"actions": [10, 11, 13]}
    loss = bd.LossFunction(lambda y, a, k: k * (y - a) ** 2, per_draw={"k": price}, **limits)
    decision = bd.decide(bd.Forecast.from_distribution(stats.norm(mu, 2)), loss)
    best = np.average(mu[:, 0], weights=price).round(9 if free else 0)
    assert_allclose(decision.choice, best, rtol=1e-3)
    expected = np.mean(price * (4 + (mu[:, 0] - best) ** 2))
    assert_allclose(decision.to_dataframe()["expected_loss"], expected, rtol=tolerance)
    assert_allclose(decision.total_loss(draws=200_000, random_seed=0).mean(), expected, rtol=0.03)


def test_the_gain_has_the_mean_and_variance_of_the_paired_difference():
    decision = bd.decide(RISKS, campaign())
    offered = (decision.choice == "offer").values
    stake, p = (VALUE * ACCEPT.reshape(-1, 1))[:, offered], P.reshape(-1, 30)[:, offered]
    means = (p * stake - 20).sum(axis=1)
    variance = means.var() + (p * (1 - p) * stake**2).sum(axis=1).mean()
    gain = decision.gain(over="nothing", draws=100_000, random_seed=0)
    assert_allclose([gain.mean(), gain.var()], [means.mean(), variance], rtol=0.02)
    assert (
        decision.gain("nothing").sizes == decision.total_loss().sizes == {"chain": 2, "draw": 500}
    )


def test_the_gain_over_a_decision_is_the_difference_of_totals_on_one_seed():
    free, capped = bd.decide(RISKS, campaign()), bd.allocate(RISKS, campaign(), {"offer": 3})
    difference = capped.total_loss(random_seed=1) - free.total_loss(random_seed=1)
    assert_allclose(free.gain(capped, random_seed=1), difference, atol=1e-9)
    assert_allclose(free.gain(capped.choice, random_seed=1), difference, atol=1e-9)
    assert_array_equal(free.gain(free), 0)


def test_other_choices_are_matched_by_label_and_priced_by_the_own_loss():
    own = bd.decide(
        bd.Predictive.from_point(pd.DataFrame([[0, 1], [1, 0]], ["x", "y"])),
        bd.LossMatrix.from_actions({"go": {0: 0, 1: 7}, "stop": {0: 2, 1: 0}}),
    )
    other = bd.decide(
        bd.Predictive.from_point(pd.DataFrame([[1, 0], [1, 0]], ["y", "x"])),
        bd.LossMatrix.from_actions({"stop": pd.Series({"y": 1, "x": 500}), "go": 100}),
    )
    assert_array_equal(own.gain(other), 9)
    assert_array_equal(own.gain(pd.Series({"y": "stop", "x": "stop"})), 2)


def test_the_gain_of_a_free_action():
    forecast = bd.Forecast.from_distribution(stats.norm(np.array([[1.0, 5.0]]), 1))
    decision = bd.decide(forecast, bd.LossFunction.squared())
    assert_allclose(decision.gain(3, draws=100_000, random_seed=0).mean(), 8, rtol=0.01)
    listed = bd.decide(forecast, bd.LossFunction.squared(actions=[0, 4]))
    assert_allclose(decision.gain(listed, draws=100_000, random_seed=0).mean(), 2, rtol=0.02)


@pytest.mark.parametrize(
    ("over", "message"),
    [
        ("call", "call"),
        (None, "None"),
        (["offer"] * 29, "29"),
        (["call"] * 30, "call"),
        (bd.decide(RISKS), "takes the actions"),
        (bd.decide(point([0.5])), "row"),
        (RISKS, "over"),
    ],
)
def test_a_bad_rival_is_refused(over, message):
    with refuses(message):
        bd.decide(RISKS, campaign()).gain(over)

"""Free amounts under one budget, against Lagrange's solution, fine grids and brute force."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import bayesdec as bd
from tests.helpers import refuses

MEAN, SD = np.array([100.0, 40, 250, 5, 70]), np.array([20.0, 15, 30, 6, 5])
UNDER, SPACE = np.array([4.0, 9, 2, 3, 6]), np.array([1.0, 2, 0.5, 3, 1.5])
DEMAND = bd.Forecast.from_distribution(stats.norm(MEAN[None], SD[None]))
LINEAR = bd.LossFunction.linear(UNDER, 1)


def lagrange(budget, over=1.0):
    def orders(price):
        level = ((UNDER - price * SPACE) / (UNDER + over)).clip(0, 1 - 1e-16)
        return stats.norm.ppf(level, MEAN, SD).clip(0)

    price = optimize.brentq(lambda price: orders(price) @ SPACE - budget, 0, 10, xtol=1e-14)
    return orders(price), price


def written_out(y, a, under):
    return under * np.maximum(y - a, 0) + np.maximum(a - y, 0)


@pytest.mark.parametrize("budget", [480, 420, 350])
@pytest.mark.parametrize("is_custom", [False, True])
def test_orders_for_normal_demand_equal_lagranges(budget, is_custom):
    custom = bd.LossFunction(written_out, bounds=(0, 400), per_row={"under": UNDER})
    plan = bd.allocate(DEMAND, custom if is_custom else LINEAR, budget=budget, spend=SPACE)
    orders, price = lagrange(budget)
    assert_allclose(plan.choice, orders, atol=0.2 if is_custom else 1e-3)
    assert plan.spent == pytest.approx(budget) and plan.spent <= budget * (1 + 1e-12)
    assert plan.gap == 0 and (
        is_custom or f"would save {price:.3g}" in " ".join(repr(plan).split())
    )


def test_a_budget_limits_orders_that_cost_nothing_in_excess():
    plan = bd.allocate(DEMAND, bd.LossFunction.linear(UNDER, 0), budget=500, spend=SPACE)
    assert_allclose(plan.choice, lagrange(500, over=0)[0], atol=1e-3)


def test_a_wide_budget_changes_nothing_but_negative_amounts():
    forecast = bd.Forecast.from_distribution(stats.norm([[-3.0, 8.0]], 1))
    plan = bd.allocate(bd.decide(forecast, bd.LossFunction.squared()), budget=np.inf)
    assert_allclose([*plan.choice.values, *plan.expected_loss.values], [0, 8, 10, 1])


@pytest.mark.parametrize(
    ("budget", "spend", "amounts"),
    [(0, 1, [0] * 3), (90, 1, [30] * 3), (0, [1, 0, 1], [0, 100, 0])],
)
def test_equal_rows_share_a_tight_budget_equally(budget, spend, amounts):
    forecast = bd.Forecast.from_distribution(stats.norm(np.full((1, 3), 100.0), 5))
    plan = bd.allocate(forecast, bd.LossFunction.absolute(), budget=budget, spend=spend)
    assert_allclose(plan.choice, amounts, atol=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_orders_of_counts_are_whole_and_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    rates, under = rng.uniform(1, 8, 3), rng.uniform(1, 9, 3)
    spend, budget = rng.uniform(0.5, 3, 3) if seed % 3 else np.ones(3), rng.uniform(3, 20)
    loss, fee = bd.LossFunction.linear(under, 1), 4 * (seed % 2)
    if fee:  # for placing an order at all
        loss = bd.LossFunction(
            lambda y, a, under: written_out(y, a, under) + fee * (a > 0),
            bounds=(0, 15),
            per_row={"under": under},
        )
    y, orders = np.arange(60)[:, None, None], np.arange(16)[:, None]
    costs = (written_out(y, orders, under) * stats.poisson.pmf(y, rates)).sum(0) + fee * (
        orders > 0
    )
    plans = np.array(list(itertools.product(range(16), repeat=3)))
    totals = np.where(plans @ spend <= budget, costs[plans, range(3)].sum(axis=1), np.inf)
    forecast = bd.Forecast.from_distribution(stats.poisson(rates[None]))
    plan = bd.allocate(forecast, loss, budget=budget, spend=spend)
    assert_array_equal(plan.choice, plans[totals.argmin()])
    assert plan.gap == 0


def hill(spent, top, half, steepness):
    return top * spent**steepness / (half**steepness + spent**steepness)


def finest(curves):
    """Return the most that channels (step, channel) can earn, by a plain dynamic programme."""
    best = np.zeros(len(curves))
    for own in curves.T:
        best = np.array([(best[k::-1] + own[: k + 1]).max() for k in range(len(best))])
    return best[-1]


@pytest.mark.parametrize("seed", range(16))
def test_s_shaped_returns_get_the_global_best_at_any_scale_of_money(seed):
    rng, money = np.random.default_rng(seed), 10.0 ** (3 * (seed % 4) - 3)
    size = 1 if seed > 12 else 8  # then all channels are alike
    curve = {
        "top": np.resize(rng.uniform(1, 4, size), 8) * money,
        "half": np.resize(rng.uniform(0.05, 0.4, size), 8) * money,
        "steepness": np.resize(rng.uniform(1.5, 6, size), 8),
    }
    loss = bd.LossFunction(
        lambda y, a, **own: -y * hill(a, **own), bounds=(0, money), per_row=curve
    )
    plan = bd.allocate(bd.Predictive.from_point([0.5] * 8), loss, budget=money)
    best = finest(hill(np.linspace(0, money, 1001)[:, None], **curve))
    assert hill(plan.choice.values, **curve).sum() >= best * (1 - 1e-7)
    assert plan.spent <= money * (1 + 1e-12)


def test_knowing_the_parameters_is_worth_splitting_the_budget_again(tmp_path):
    means = np.random.default_rng(0).normal([60, 30, 50], 6, (200, 3))
    forecast = bd.Forecast.from_distribution(stats.norm(means, 4))
    plan = bd.allocate(forecast, bd.LossFunction.squared(), budget=100)
    chosen, own = (m - (m.sum(-1, keepdims=True) - 100) / 3 for m in (means.mean(0), means))
    assert_allclose(plan.choice, chosen, atol=1e-4)
    worth = ((means - chosen) ** 2 - (means - own) ** 2).sum(axis=1).mean()
    assert_allclose(plan.uncertainty().value_of_parameters.sum(), worth, rtol=0.05)
    plan.to_netcdf(tmp_path / "plan.nc", draws=True)
    loaded = bd.load(tmp_path / "plan.nc")
    assert repr(loaded) == repr(plan)
    pd.testing.assert_frame_equal(loaded.summary(), plan.summary())
    bd.report(plan, tmp_path / "page.html")
    assert "to choose 33.33 for every row" in " ".join(
        (tmp_path / "page.html").read_text("utf8").split()
    )


@pytest.mark.parametrize(
    ("means", "budget", "spend", "alike"),
    [
        ([2, 20], 32, [1, 3], "8"),  # the mean of 11 is cut to 32 / 4
        ([2, 20], 5, 1, "2.5"),  # the plan (0, 5) is whole only by chance
        ([-6, 10], 500, 1, "2"),  # the mean of the means, not that of the plan (0, 10)
        ([-30, 10], 500, 1, "0"),  # no amount is negative
    ],
)
def test_the_baseline_is_the_best_amount_that_all_can_get(means, budget, spend, alike, tmp_path):
    demand = bd.Forecast.from_distribution(stats.norm([means], 1))
    plan = bd.allocate(demand, bd.LossFunction.squared(), budget=budget, spend=spend)
    bd.report(plan, tmp_path / "page.html")
    page = " ".join((tmp_path / "page.html").read_text("utf8").split())
    assert f"to choose {alike} for every row" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 49}, "budget of 49 is infeasible.*at least 50"),
        ({"budget": 99, "spend": -1}, "`spend` is negative"),
        ({"budget": 99, "spend": {"order": 1}}, "what one unit takes"),
        ({"budget": 99, "cvar": 0.9}, "list some amounts"),
        ({}, "share a `budget`"),
    ],
)
def test_bad_limits_are_named(options, message):
    with refuses(message):
        bd.allocate(DEMAND, bd.LossFunction(lambda y, a: (y - a) ** 2, bounds=(10, 90)), **options)


@pytest.mark.parametrize(("budget", "amounts"), [(100, [2.5] * 3), (0.9, [0.685, 0, 0.215])])
def test_spending_that_only_affects_a_count_is_no_whole_number(budget, amounts):
    accidents = bd.Forecast.from_distribution(stats.poisson([[40, 12, 25.0]]))
    loss = bd.LossFunction(lambda y, a: 10 * y * np.exp(-a) + a, bounds=(0, 2.5))
    assert_allclose(bd.allocate(accidents, loss, budget=budget).choice, amounts, atol=1e-3)


def test_equal_shops_get_nearly_equal_whole_orders_also_under_a_cap():
    demand = bd.Forecast.from_distribution(stats.poisson(np.full((1, 7), 100.0)))
    plan = bd.allocate(demand, bd.LossFunction.linear(4, 1), budget=100)
    assert sorted(plan.choice.values) == [14] * 5 + [15] * 2
    capped = bd.LossFunction(lambda y, a: written_out(y, a, 4), bounds=(0, 95))
    assert sorted(bd.allocate(demand, capped, budget=640.5).choice.values) == [91] * 4 + [92] * 3

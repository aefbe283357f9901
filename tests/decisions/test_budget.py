"""Allocations within a budget."""

import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import bayesdec as bd
from tests.helpers import point, refuses


def allocate(cost, spend, budget, capacity=None):
    loss = bd.LossMatrix(np.stack([cost, cost], axis=1))
    given = dict(enumerate(spend.T))
    return bd.allocate(point([0.5] * len(cost)), loss, capacity, budget=budget, spend=given)


def brute_force(cost, spend, budget, capacity):
    plans = np.array(list(itertools.product(range(cost.shape[1]), repeat=len(cost))))
    rows = np.arange(len(cost))
    allowed = spend[rows, plans].sum(axis=1) <= budget + 1e-9
    for action, limit in capacity.items():
        allowed &= (plans == action).sum(axis=1) <= limit
    totals = np.where(allowed, cost[rows, plans].sum(axis=1), np.inf)
    return totals.min(), plans[totals.argmin()]


def by_dynamic_programming(cost, spend, budget):
    least = np.zeros(budget + 1)
    for costs, amounts in zip(cost, spend, strict=True):
        options = [
            np.append(np.full(s, np.inf), least[: len(least) - s] + c)
            for c, s in zip(costs, amounts, strict=True)
        ]
        least = np.min(options, axis=0)
    return least[-1]


def total(plan):
    return plan.to_dataframe()["expected_loss"].sum()


def test_the_plan_that_greedy_upgrading_misses():
    p, stake = [0.6, 0.45, 0.3, 0.8, 0.2, 0.55], np.array([500, 900, 1200, 250, 2100, 400])
    loss = bd.LossMatrix.from_actions(
        {a: {0: 0, 1: stake * (1 - share)} for a, share in enumerate([0, 0.3, 0.7])}
    )
    spend = {1: [10, 20, 15, 10, 25, 12], 2: [45, 50, 60, 25, 70, 35]}
    plan = bd.allocate(point(p), loss, budget=120, spend=spend)
    assert_array_equal(plan.choice, [1, 2, 1, 1, 0, 2])
    assert (total(plan), plan.spent, plan.gap) == (pytest.approx(1209.5), 120, 0)
    assert "spends 120 of 120" in repr(plan)


@pytest.mark.parametrize("seed", range(120))
def test_a_budget_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    cost, spend = rng.normal(0, 5, (7, 3)), rng.random((7, 3)) * [seed % 5 == 0, 4, 9]
    if seed % 2:  # with many ties
        cost, spend = cost.round(), spend.round()
    cost[:, 1:][rng.random((7, 2)) < 0.1] = np.inf
    capacity = {a: rng.integers(1, 6) for a in rng.permutation(3)[: seed % 3]}
    budget, scale = rng.uniform(0, 20), 10.0 ** rng.integers(-8, 9, 2)
    least, _ = brute_force(cost, spend, budget, capacity)
    arguments = (cost * scale[0], spend * scale[1], budget * scale[1], capacity)
    if np.isinf(least):
        with refuses("infeasible"):
            allocate(*arguments)
        return
    plan = allocate(*arguments)
    assert_allclose(total(plan) / scale[0], least, atol=1e-9)
    assert plan.gap == 0
    assert plan.spent == pytest.approx(scale[1] * spend[np.arange(7), plan.choice].sum())
    assert plan.spent <= budget * scale[1]
    assert all((plan.choice == action).sum() <= limit for action, limit in capacity.items())


@pytest.mark.slow
@pytest.mark.parametrize(("n_obs", "budget"), [(300, 2001), (1000, 6001), (12_000, 20_001)])
def test_the_gap_holds_the_optimum(n_obs, budget):
    rng = np.random.default_rng(0)
    cost = rng.lognormal(3, 1, (n_obs, 1)) * [1, 0.7, 0.3]
    spend = rng.integers(5, 30, (n_obs, 3)) * [0, 1, 3]
    plan, least = allocate(cost, spend, budget), by_dynamic_programming(cost, spend, budget)
    assert plan.spent <= budget
    assert total(plan) - plan.gap - 1e-7 <= least <= total(plan) + 1e-7
    assert plan.gap <= (1e-5 * least if n_obs > 1000 else 0)


@pytest.mark.parametrize("capacity", [None, {2: 1000}, {1: 9000, 2: 1000}])
def test_rows_that_are_all_alike_use_the_whole_budget(capacity):
    cost, spend = np.tile([9.0, 7, 3], (4000, 1)), np.tile([0, 0.1, 0.2], (4000, 1))
    plan = allocate(cost, spend, 400.05, capacity)
    assert (plan.spent, plan.gap) == (pytest.approx(400), 0)
    assert total(plan) == (26_000 if capacity else 24_000)


def test_a_price_for_all_is_a_capacity():
    risks = point(np.random.default_rng(0).random(500))
    loss = bd.LossMatrix.from_actions({"nothing": {0: 0, 1: 90}, "offer": 20})
    plan = bd.allocate(risks, loss, budget=419, spend={"offer": 20})
    assert_array_equal(plan.choice, bd.allocate(risks, loss, {"offer": 20}).choice)
    assert (plan.spent, plan.gap) == (400, 0)


@pytest.mark.parametrize(("budget", "chosen"), [(0, 0), (0.3, 3), (0.3 - 1e-9, 2), (np.inf, 4)])
def test_the_edges_of_a_budget(budget, chosen):
    risks = bd.Predictive.from_draws([[0.9] * 4, [0.8] * 4])
    plan = bd.allocate(risks, budget=budget, spend={1: 0.1})
    assert plan.choice.sum() == chosen
    assert_allclose(plan.uncertainty().p_optimal.sel(action=1).sum(), chosen)


def test_cents_in_single_precision_and_the_price_of_a_first_unit():
    assert bd.allocate(point([0.9] * 3), budget=0.3, spend={1: np.full(3, 0.1, "f4")}).choice.all()
    assert "would save 0.4." in repr(bd.allocate(point([0.9, 0.8]), budget=0, spend={1: 2}))


def test_a_hair_over_the_budget_is_over():
    spend = np.array([[0, 0.5], [0, 0.5 + 1e-10], [0, 0.3]])
    plan = allocate(np.array([[0, -5], [0, -6], [0, -1.0]]), spend, 1)
    assert_array_equal(plan.choice, [0, 1, 1])


def test_the_uncertainty_is_that_of_the_whole_plan():
    rng = np.random.default_rng(0)
    p, losses, w = rng.dirichlet([1, 1], (9, 6)), rng.random((6, 2, 3)), rng.dirichlet([1] * 9)
    spend = rng.random((6, 3)) * [0, 1, 2]
    risks = bd.Predictive.from_hypotheses(p, w)
    plan = bd.allocate(risks, bd.LossMatrix(losses), budget=1.5, spend=pd.DataFrame(spend))
    solved = [brute_force(cost, spend, 1.5, {}) for cost in np.einsum("snk,nka->sna", p, losses)]
    doubt = plan.uncertainty()
    assert_allclose(doubt.p_optimal, np.tensordot(w, [np.eye(3)[best] for _, best in solved], 1))
    assert_allclose(doubt.value_of_parameters.sum(), total(plan) - w @ [one for one, _ in solved])


def test_spending_is_matched_to_the_rows_by_label():
    risks = bd.Predictive.from_point(pd.Series([0.9, 0.9], ["x", "y"]))
    plan = bd.allocate(risks, budget=5, spend={1: pd.Series({"y": 5, "x": 6})})
    assert_array_equal(plan.choice, [0, 1])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"budget": 5}, "go together"),
        ({"spend": {1: 2}}, "go together"),
        ({"budget": -1, "spend": {1: 2}}, "budget"),
        ({"budget": np.nan, "spend": {1: 2}}, "budget"),
        ({"budget": 5, "spend": 2}, "must map actions"),
        ({"budget": 5, "spend": {"offer": 2}}, "offer"),
        ({"budget": 5, "spend": {1: [2, -1]}}, "negative"),
        ({"budget": 5, "spend": {1: [2, np.nan]}}, "missing"),
        ({"budget": 5, "spend": {1: [2, 2, 2]}}, "3"),
        ({"budget": 5, "spend": {0: 3, 1: 4}}, "infeasible.*at least 6"),
        ({"budget": 3, "spend": {1: 4}, "capacity": {0: 1}}, "infeasible.*at least 4"),
    ],
)
def test_a_bad_budget_is_refused(arguments, message):
    with refuses(message):
        bd.allocate(point([0.9, 0.8]), **arguments)


def test_it_is_saved_whole(tmp_path):
    risks = bd.Predictive.from_draws([[0.9, 0.7, 0.6], [0.6, 0.9, 0.8]])
    plan = bd.allocate(risks, None, {1: 2}, budget=5, spend={1: [2, 4, 3]})
    plan.to_netcdf(tmp_path / "plan.nc")
    loaded = bd.load(tmp_path / "plan.nc")
    assert repr(loaded) == repr(plan)
    xr.testing.assert_identical(loaded.uncertainty(), plan.uncertainty())


@pytest.mark.parametrize("size", [18, 300])
def test_loans_of_equal_risk_fill_the_budget(size):
    amount = np.random.default_rng(0).uniform(1000, 20_000, size)
    loss = bd.LossMatrix.from_actions({"decline": 0, "lend": {0: -0.15 * amount, 1: amount}})
    budget = 0.4 * amount.sum()
    plan = bd.allocate(
        bd.Predictive.from_point([0.05] * size), loss, budget=budget, spend={"lend": amount}
    )
    sums = np.zeros(1)
    for each in amount[:18]:
        sums = np.append(sums, sums + each)
    best = sums[sums <= budget].max() if size == 18 else budget
    assert plan.spent == pytest.approx(best, rel=1e-12 if size == 18 else 1e-9)
    assert plan.gap <= (size > 18) * 1e-3

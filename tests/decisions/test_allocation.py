from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayesdec as bd
from tests.helpers import LOPSIDED, binary, p1, point, refuses

PLANS = np.array(list(product(range(3), repeat=6)))


def brute_force(cost, capacity):
    allowed = np.all([(a == PLANS).sum(1) <= limit for a, limit in capacity.items()], axis=0)
    totals = np.where(allowed, cost[np.arange(6), PLANS].sum(1), np.inf)
    return totals.min(), PLANS[totals.argmin()]


@pytest.mark.parametrize("seed", range(60))
def test_allocation_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    p = rng.dirichlet([1, 1], 6) if seed % 2 else np.full((6, 2), 0.5)  # the latter ties a lot
    losses = np.where(rng.random((6, 2, 3)) < 0.1, np.inf, rng.integers(-3, 9, (6, 2, 3)))
    losses[:, :, 1] = losses[:, :, 1].clip(max=20)
    capacity = {a: rng.integers(4) for a in rng.permutation(3)[: 1 + seed % 3]}
    cost = np.einsum("nk,nka->na", p, losses)
    least, _ = brute_force(cost, capacity)
    if np.isinf(least):
        with refuses("infeasible"):
            bd.allocate(bd.Predictive.from_point(p), bd.LossMatrix(losses), capacity)
        return
    found = bd.allocate(bd.Predictive.from_point(p), bd.LossMatrix(losses), capacity)
    assert_allclose(cost[np.arange(6), found.choice].sum(), least, atol=1e-12)
    for action, limit in capacity.items():
        assert (found.choice == action).sum() <= limit
        saved = least - brute_force(cost, capacity | {action: limit + 1})[0]
        assert_allclose(found.shadow_price[action], saved, atol=1e-12)


@pytest.mark.parametrize("capacity", [{2: 1}, {0: 1, 2: 2}])
def test_p_optimal_is_the_probability_of_belonging_in_the_queue(capacity):
    rng = np.random.default_rng(0)
    p, losses, w = rng.dirichlet([1, 1], (9, 6)), rng.random((6, 2, 3)), rng.dirichlet([1] * 9)
    found = bd.allocate(bd.Predictive.from_hypotheses(p, w), bd.LossMatrix(losses), capacity)
    solved = [brute_force(cost, capacity) for cost in np.einsum("snk,nka->sna", p, losses)]
    doubt = found.uncertainty()
    assert_allclose(doubt.p_optimal, np.tensordot(w, [np.eye(3)[plan] for _, plan in solved], 1))
    total = found.to_dataframe()["expected_loss"].sum()
    assert_allclose(doubt.value_of_parameters.sum(), total - w @ [least for least, _ in solved])


@pytest.mark.parametrize(
    ("capacity", "match"), [({"revew": 1}, "'review'"), ({"review": -1}, "whole"), (3, "must map")]
)
def test_bad_capacities(capacity, match):
    with refuses(match):
        bd.allocate(point([0.5]), bd.LossMatrix(LOPSIDED, actions=["pay", "review"]), capacity)


def test_the_choice_changes_exactly_at_the_ends_of_a_costs_range():
    rng = np.random.default_rng(0)
    predictive, matrix = bd.Predictive.from_point(rng.dirichlet([1] * 3, 40)), rng.random((3, 3))
    decision = bd.decide(predictive, bd.LossMatrix(matrix))
    ends = decision.sensitivity(action=1, outcome=2)
    for cost in np.linspace(-3, 3, 31):
        matrix[2, 1] = cost
        same = bd.decide(predictive, bd.LossMatrix(matrix)).choice == decision.choice
        assert_array_equal(same, (ends["low"] < cost) & (cost < ends["high"]))
    rejecting = bd.decide(point([0.3]), bd.LossMatrix(LOPSIDED).with_reject(1))
    assert_allclose(rejecting.sensitivity("reject")["high"], 1.4)


def test_prevalence_corrects_each_draw_and_not_the_mean():
    p = np.array([[0.2], [0.9]])
    expected = (p * 0.02 / (p * 0.02 + (1 - p) * 1.98)).mean()
    logits = np.log(binary(p))
    for predictive in (
        bd.Predictive.from_draws(binary(p), ["no", "yes"]),
        bd.Predictive.from_logits(logits, ["no", "yes"]),
        bd.Predictive.from_logits(np.diff(logits), ["no", "yes"]),
    ):
        shifted = predictive.with_prevalence({"yes": 0.01, "no": 0.99}, {"no": 50, "yes": 50})
        assert_allclose(p1(shifted), expected)
    with refuses("sum to 1"):
        predictive.with_prevalence({"yes": 0.01, "no": 0.5}, {"yes": 0.5})
    with refuses("share of zero"):
        predictive.with_prevalence({"yes": 0.01}, {"yes": 0})


def test_a_row_that_would_give_up_its_slot_has_a_negative_share():
    risks = bd.Predictive.from_hypotheses([[0.9, 0.6], [0.6, 0.8]], [3, 1])
    shares = bd.allocate(risks, capacity={1: 1}).uncertainty().value_of_parameters
    # Under the second hypothesis the slot moves: 0.4 → 0.6 for one row, 0.8 → 0.2 for the other.
    np.testing.assert_allclose(shares, [-0.2 / 4, 0.6 / 4])

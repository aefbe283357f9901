"""Functions with jumps, teeth and forbidden ranges, against sums and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesdec as bd

of, Loss = bd.Forecast.from_distribution, bd.LossFunction
DEMAND = of(stats.norm(100, 20))


def shortfall(order):
    z = (order - 100) / 20
    return 20 * (stats.norm.pdf(z) - z * stats.norm.sf(z))


@pytest.mark.parametrize(
    "price",
    [
        lambda a: np.where(a >= 200, 3.3, 6) * a,
        lambda a: np.select([a >= 513, a >= 131], [1.27, 5.2], 6) * a,
        lambda a: 2 * a + 50 * np.ceil(a / 12),
        lambda a: 5 * a + 3 * np.ceil(a / 2.5),
        lambda a: 6 * a + 90 * (a > 0) - 80 * (np.abs(a - 140) < 3) * 4,
    ],
)
@pytest.mark.parametrize("high", [1000, 30_000])
def test_the_best_order_under_discounts_and_pallets(price, high):
    loss = Loss(lambda y, a: price(a) + 12 * np.maximum(y - a, 0), bounds=(0, high))
    orders = np.linspace(0, 1000, 200_001)
    best = (price(orders) + 12 * shortfall(orders)).min()
    decision = bd.decide(DEMAND, loss)
    order = decision.choice.item()
    assert price(order) + 12 * shortfall(order) <= best * (1 + 1e-4)
    assert_allclose(decision.expected_loss, best, rtol=2e-4)


@pytest.mark.parametrize(
    ("distribution", "is_forbidden", "choice"),
    [
        (stats.norm(), lambda y: (y > 0) & (y < 0.02), "safe"),
        (stats.norm(), lambda y: (y > 3) & (y < 3.02), "safe"),
        (stats.norm(), lambda y: y > 50, "safe"),
        (stats.poisson(3), lambda y: y > 90, "safe"),
        (stats.poisson(1e5), lambda y: y == 100_123, "safe"),
        (stats.uniform(), lambda y: y > 1, "risky"),
        (stats.binom(5, 0.5), lambda y: y > 5, "risky"),
        (stats.gamma(2), lambda y: y < 0, "risky"),
    ],
)
def test_inf_forbids_an_action_wherever_that_outcome_is_possible(
    distribution, is_forbidden, choice
):
    def cost(y, action):
        return np.where(is_forbidden(y), np.inf, 0) if action == "risky" else 1

    decision = bd.decide(of(distribution), Loss(cost, ["risky", "safe"]))
    assert decision.choice.item() == choice


def test_an_overflow_far_out_forbids_nothing():
    for cost, expected in [(np.exp, np.exp(0.5)), (lambda y: -np.log(stats.norm.cdf(y)), 1)]:
        decision = bd.decide(of(stats.norm()), Loss(lambda y, a, cost=cost: cost(y), [0]))
        assert_allclose(decision.expected_loss, expected, rtol=1e-4)


def test_a_free_action_keeps_out_of_what_is_forbidden():
    loss = Loss(lambda y, a: np.where((a < 130) & (y > 900), np.inf, (y - a) ** 2), bounds=(0, 500))
    assert_allclose(bd.decide(DEMAND, loss).choice, 130)


@pytest.mark.parametrize(
    "demand", [stats.nbinom(0.3, 0.001), stats.poisson(1e5), stats.nbinom(5, 5e-4)]
)
@pytest.mark.parametrize("cost", [lambda y, a: -y % 12, lambda y, a: (y % 97 == 5) + 0.0])
def test_steps_on_a_wide_count(demand, cost):
    counts = np.arange(150_000)
    found = bd.decide(of(demand), Loss(cost, [0])).expected_loss
    assert_allclose(found, demand.pmf(counts) @ cost(counts, 0), rtol=1e-3)


def newsvendor(y, action):
    return np.maximum(9 * (y - action), action - y) + 4 * (y > 2 * action)


@pytest.mark.slow
@pytest.mark.parametrize("family", [stats.poisson, stats.gamma])
@pytest.mark.parametrize("actions", [{"actions": [3, 50]}, {"bounds": (0, 2e5)}])
def test_a_row_is_the_same_alone_as_among_others(family, actions):
    means = np.array([3, 1e5, 0.2, 60]) * np.exp(np.random.default_rng(0).normal(0, 0.1, (20, 4)))

    def summary():
        decision = bd.decide(of(family(means)), Loss(newsvendor, **actions))
        return np.c_[decision.expected_loss, decision.choice]

    together = summary()
    with bd.set_options(block_size=1):
        assert_allclose(summary(), together, rtol=1e-6 if "bounds" in actions else 1e-10)


@pytest.mark.parametrize("family", [lambda p: stats.nbinom(5, p), lambda p: stats.t(5, p)])
def test_a_seeded_total_ignores_the_block_size(family):
    p = np.random.default_rng(0).beta(5, 5, (200, 40))
    decision = bd.decide(of(family(p)), Loss.squared())
    with bd.set_options(block_size=1000):
        small = decision.total_loss(random_seed=0)
    assert_allclose(decision.total_loss(random_seed=0), small, rtol=1e-12)

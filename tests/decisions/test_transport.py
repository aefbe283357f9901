"""Several capacities, against the Hungarian method and HiGHS."""

import numpy as np
import pytest
from scipy import optimize, sparse

from bayesdec._core.numerics.ties import cheapest
from bayesdec._decisions.allocation.capacity import assign, slot_values

COSTS = {
    "random": lambda rng, n, m: rng.normal(size=(n, m)),
    "tied": lambda rng, n, m: 1.0 * rng.integers(3, size=(n, m)),
    "few kinds": lambda rng, n, m: rng.normal(size=(3, m))[rng.integers(3, size=n)],
    "tiers": lambda rng, n, m: rng.random((n, 1)) * rng.normal(size=m) + rng.normal(size=m) / 3,
    "twins": lambda rng, n, m: rng.normal(size=(n, 2))[:, np.arange(m) % 2] + np.arange(m) / 10,
    "huge": lambda rng, n, m: rng.normal(size=(n, m)) + 1e12 * (rng.random((n, m)) < 0.2),
    "forbidden": lambda rng, n, m: np.where(
        (rng.random((n, m)) < 0.4) & (np.arange(m) != rng.integers(m, size=(n, 1))),
        np.inf,
        rng.normal(size=(n, m)),
    ),
}


def least_total(cost, capacities):
    """Give every slot a column of its own."""
    slots = [min(capacities.get(a, len(cost)), len(cost)) for a in range(cost.shape[1])]
    if sum(slots) < len(cost):
        return None
    wide = np.repeat(cost, slots, axis=1)
    try:
        return wide[optimize.linear_sum_assignment(wide)].sum()
    except ValueError:
        return None


@pytest.mark.parametrize("kind", COSTS)
def test_plans_and_shadow_prices_equal_the_hungarian_methods(kind):
    rng = np.random.default_rng(0)
    for _ in range(60):
        n, m = rng.choice([1, 7, 30, 120]), rng.integers(2, 7)
        cost = COSTS[kind](rng, n, m)
        capped = rng.permutation(m)[: rng.integers(2, m + 1)].tolist()
        capacities = {a: int(rng.integers(3 * n // m + 2)) for a in capped}
        wish, best = cheapest(cost)[0], least_total(cost, capacities)
        choice = assign(cost, wish, capacities)
        assert (choice is None) == (best is None)
        if choice is None:
            continue
        assert all((choice == a).sum() <= limit for a, limit in capacities.items())
        tolerance = 1e-9 + 1e-14 * abs(best)
        assert cost[np.arange(n), choice].sum() <= best + tolerance
        prices = slot_values(cost, wish, choice, capacities)
        for a, limit in capacities.items():
            saving = best - least_total(cost, capacities | {a: limit + 1})
            assert prices[a] == pytest.approx(saving, abs=tolerance)


@pytest.mark.parametrize("kind", ["random", "tied", "tiers", "twins"])
def test_thousands_of_rows_reach_the_linear_programmes_optimum(kind):
    n, m = 2000, 6
    cost = COSTS[kind](np.random.default_rng(1), n, m)
    cost[:, 0] += 2
    limits = [100, 300, 20, 500, 250]
    choice = assign(cost, cheapest(cost)[0], dict(enumerate(limits, 1)))
    best = optimize.linprog(
        cost.ravel(),
        sparse.kron(np.ones((1, n)), np.eye(m)[1:]),
        limits,
        sparse.kron(sparse.eye(n), np.ones((1, m))),
        np.ones(n),
    )
    assert (np.bincount(choice, minlength=m)[1:] <= limits).all()
    assert cost[np.arange(n), choice].sum() == pytest.approx(best.fun, abs=1e-6)


def test_a_slot_that_gains_nothing_stays_empty():
    cost = np.array([[0.0, 0.0, 1.0], [0.0, 1.0, -2.0], [0.0, 0.0, -1.0]])
    assert assign(cost, cheapest(cost)[0], {1: 2, 2: 1}).tolist() == [0, 2, 0]

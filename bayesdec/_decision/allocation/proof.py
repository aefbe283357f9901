"""From a good plan within a budget to the best one, or to a proof of how near it is.

At given prices, each of a row's actions has an excess over the row's cheapest. An affordable plan
costs at least the prices' bound plus its excesses. So a better plan can differ only by changes of
small excess, and integer programming needs to look at those alone.
"""

import numpy as np

from bayesdec._base.arrays import of_choice
from bayesdec._decision.allocation.budget import ROUNDING, PricedPlan, Problem, total
from bayesdec._numerics.highs import integer_programme

_CHANGES = (200, 3000)  # that the first and the second programme may look at
_NODES = 5000  # a limit on the search that, unlike one on time, gives one answer on every machine
_MANY_ROWS, _NEAR = 10_000, 1e-5  # from so many rows on, this relative gap is left as it is
_SCALE = 1e6  # of a programme's largest coefficient, against HiGHS's tolerance of 1e-6


def proven(problem: Problem, found: PricedPlan) -> tuple[np.ndarray, float]:
    """Improve the plan, and return it with how much it may cost above the optimum."""
    cost, choice = problem.cost, found.choice
    excess = cost + found.price * problem.spend + found.slots
    excess -= excess.min(axis=1, keepdims=True)
    noise = ROUNDING * (np.abs(of_choice(cost, choice)).sum() + found.price * problem.budget)

    def above_bound(choice: np.ndarray) -> float:
        limited = list(problem.capacities)
        unused = found.price * (problem.budget - total(problem.spend, choice))
        return total(excess, choice) + unused + found.slots[limited] @ problem.room(choice)[limited]

    gap = above_bound(choice)
    size = min(abs(total(cost, choice)), found.price * problem.budget)
    for most in _CHANGES:
        if gap <= noise or (len(cost) > _MANY_ROWS and gap <= _NEAR * size):
            break
        row, action, omitted = _changes(excess, choice, above_bound(choice), most)
        better, unproven = _best_changes(problem, choice, row, action)
        gap -= (of_choice(cost, choice) - of_choice(cost, better)).sum()
        choice = better
        gap = min(gap, max(unproven, above_bound(choice) - omitted))
    return choice, float(gap) if gap > noise else 0.0


def _changes(
    excess: np.ndarray, choice: np.ndarray, reach: float, most: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """List the changes of least excess, and return the least excess that was left out."""
    row, action = np.nonzero((excess < reach) & (np.arange(excess.shape[1]) != choice[:, None]))
    if len(row) <= most:
        return row, action, np.inf
    order = np.argpartition(excess[row, action], most)
    return row[order[:most]], action[order[:most]], excess[row, action][order[most]]


def _best_changes(
    problem: Problem, choice: np.ndarray, row: np.ndarray, action: np.ndarray
) -> tuple[np.ndarray, float]:
    """Make the best of these changes; also return how much more they might still save."""
    from scipy import sparse

    cost = problem.cost[row, action] - problem.cost[row, choice[row]]
    if not (cost < 0).any():
        return choice, 0.0
    extra = problem.spend[row, action] - problem.spend[row, choice[row]]
    unit, money = np.abs(cost).max() / _SCALE, np.abs(extra).max() / _SCALE**0.5 or 1.0
    limited = np.array(list(problem.capacities), int)[:, None]
    rows, at = np.unique(row, return_inverse=True)
    uses = sparse.vstack(
        [
            sparse.csr_array(extra[None] / money),
            sparse.csr_array((action == limited) * 1.0 - (choice[row] == limited)),
            sparse.csr_array((np.ones(len(row)), (at, np.arange(len(row))))),
        ]
    )
    left = max(problem.budget - total(problem.spend, choice), 0) / money
    limits = np.concatenate([[left], problem.room(choice)[limited[:, 0]], np.ones(len(rows))])

    taken, bound = integer_programme(cost / unit, uses, limits, _NODES)
    better = choice.copy()
    better[row[taken]] = action[taken]
    if not problem.affords(total(problem.spend, better)):  # by HiGHS's tolerance
        limits[0] -= 1e-5 * _SCALE**0.5
        taken, better = integer_programme(cost / unit, uses, limits, _NODES)[0], choice.copy()
        better[row[taken]] = action[taken]
    saving = -cost[taken].sum()
    if saving <= 0 or not problem.affords(total(problem.spend, better)):
        better, saving = choice, 0.0
    unproven = -bound * unit - saving
    return better, unproven if unproven > 1e-3 * unit else 0.0

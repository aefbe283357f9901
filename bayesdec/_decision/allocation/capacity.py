"""The cheapest assignment of rows to actions under capacities, on arrays (obs, action)."""

from typing import Any

import numpy as np

from bayesdec._numerics.highs import linear_programme
from bayesdec._numerics.ties import cheapest

Capacities = dict[int, int]


def assign(cost: np.ndarray, wish: np.ndarray, capacities: Capacities) -> np.ndarray | None:
    """Return each row's action, or None if the capacities cannot be met.

    `wish` holds the choices without capacities.
    """
    counts = np.bincount(wish, minlength=cost.shape[1])
    if all(counts[action] <= limit for action, limit in capacities.items()):
        return wish
    if len(capacities) == 1:
        return _one_queue(cost, wish, *next(iter(capacities.items())))
    return _transport(cost, capacities)


def slot_values(
    cost: np.ndarray, wish: np.ndarray, choice: np.ndarray, capacities: Capacities
) -> np.ndarray:
    """Return what one more slot of each action would save; 0 for those without a capacity."""

    def savings(other: Any) -> np.ndarray:
        moved = np.flatnonzero(other != choice)
        return cost[moved, choice[moved]] - cost[moved, other[moved]]

    prices = np.zeros(cost.shape[1])
    for action, limit in capacities.items():
        if len(capacities) == 1:  # the best row left out would get it
            prices[action] = savings(wish).max(initial=0)
        else:
            roomier = assign(cost, wish, capacities | {action: limit + 1})
            prices[action] = max(savings(roomier).sum(), 0)
    return prices


def _one_queue(cost: np.ndarray, wish: np.ndarray, action: int, limit: int) -> np.ndarray | None:
    """Give the slots to the rows that gain most; among equal gains, to the earlier rows."""
    rows = np.flatnonzero(wish == action)
    others = cost.take(rows, axis=0)
    own = others[:, action].copy()
    others[:, action] = np.inf
    fallback, least = cheapest(others)
    gain = least - own
    if np.isinf(gain).sum() > limit:
        return None
    cutoff = np.partition(gain, len(gain) - limit)[len(gain) - limit] if limit else np.inf
    inside = gain > cutoff
    inside[np.flatnonzero(gain == cutoff)[: limit - inside.sum()]] = True
    choice = wish.copy()
    choice[rows] = np.where(inside, action, fallback)
    return choice


def _transport(cost: np.ndarray, capacities: Capacities) -> np.ndarray | None:
    """Solve the transportation problem, whose vertices are whole assignments."""
    from scipy import sparse

    capped, limits = np.array(list(capacities)), np.array(list(capacities.values()))
    free = cost.copy()
    free[:, capped] = np.inf
    choice, fallback = cheapest(free)
    forced = np.isinf(fallback)
    if forced.sum() > limits.sum():
        return None
    gain = np.where(forced, cost[:, capped].min(axis=1), fallback)[:, None] - cost[:, capped]
    useful = np.where(forced[:, None], np.isfinite(gain), gain > 0)
    # No optimum needs a row that is not among an action's best `limits.sum()`.
    for j in range(len(capped)):
        optional = np.flatnonzero(useful[:, j] & ~forced)
        useful[optional[np.argsort(-gain[optional, j], kind="stable")[limits.sum() :]], j] = False
    row, column = np.nonzero(useful)
    if not len(row):
        return choice
    rows, at = np.unique(row, return_inverse=True)
    ones, variables = np.ones(len(row)), np.arange(len(row))
    per_row = sparse.csr_array((ones, (at, variables)))
    per_action = sparse.csr_array((ones, (column, variables)), (len(capped), len(row)))
    gains = gain[row, column]
    scale = np.median(np.abs(gains[gains != 0])) if gains.any() else 1.0
    found = linear_programme(
        -gains / max(scale, 1e-12 * np.abs(gains).max()),
        may_fail=True,
        A_ub=sparse.vstack([per_action, per_row[~forced[rows]]]),
        b_ub=np.append(limits, np.ones((~forced[rows]).sum())),
        A_eq=per_row[forced[rows]],
        b_eq=np.ones(forced.sum()),
    )
    if found is None:
        return None
    choice[row[found.x > 0.5]] = capped[column[found.x > 0.5]]
    return choice

"""The cheapest assignment of rows to actions under capacities, on arrays (obs, action)."""

import numpy as np

from bayesdec._decision.allocation.transport import transport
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
    return _several_queues(cost, capacities)


def slot_values(
    cost: np.ndarray, wish: np.ndarray, choice: np.ndarray, capacities: Capacities
) -> np.ndarray:
    """Return what one more slot of each action would save; 0 for those without a capacity."""
    prices, capped = np.zeros(cost.shape[1]), list(capacities)
    if len(capped) == 1:  # the best row left out would get it
        moved = np.flatnonzero(wish != choice)
        prices[capped] = (cost[moved, choice[moved]] - cost[moved, wish[moved]]).max(initial=0)
        return prices
    # The row that gets it leaves a slot to another, and so on: the best such chain counts.
    savings = np.zeros((cost.shape[1], len(capped)))
    for action in range(cost.shape[1]):
        own = cost[choice == action]
        savings[action] = (own[:, [action]] - own[:, capped]).max(axis=0, initial=-np.inf)
    is_full = np.bincount(choice, minlength=len(prices))[capped] >= list(capacities.values())
    for _ in capped:
        prices[capped] = (prices[:, None] + savings).max(axis=0, initial=0) * is_full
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


def _several_queues(cost: np.ndarray, capacities: Capacities) -> np.ndarray | None:
    """Let the rows that would gain by a slot compete, each against its best unlimited action."""
    capped, limits = np.array(list(capacities)), np.array(list(capacities.values()))
    free = cost.copy()
    free[:, capped] = np.inf
    choice, fallback = cheapest(free)
    is_forced = np.isinf(fallback)
    if is_forced.sum() > limits.sum():
        return None
    own = cost[:, capped]
    extra = own - np.where(is_forced, cheapest(own)[1], fallback)[:, None]
    extra[(extra >= 0) & ~is_forced[:, None]] = np.inf
    rows = np.flatnonzero(cheapest(extra)[1] < np.inf)
    contested = np.column_stack([np.where(is_forced[rows], np.inf, 0.0), extra[rows]])
    plan = transport(contested, np.minimum(limits, len(rows)))
    choice[rows] = np.where(plan.choice > 0, capped[plan.choice - 1], choice[rows])
    return choice if plan.is_feasible else None

"""The cheapest assignment of rows to actions under capacities, on arrays (obs, action).

It is a transportation problem with many rows and few actions, solved by successive shortest paths.


Costs are (obs, action). Action 0 has no limit and costs 0, unless it is forbidden (inf); the
others cost less wherever both are allowed. At any prices of the slots, giving each row its
cheapest action is optimal for the counts that result. Rows then move, along the cheapest chain of
actions, from one that has too many to one that has too few. Prices from a sample of the rows
leave about √n to move, so the time is nearly that of sorting.
"""

import heapq
import itertools
from typing import NamedTuple

import numpy as np

from bayesdec._core.numerics.ties import cheapest

Capacities = dict[int, int]
_FEW_ROWS, _SAMPLED = 16, 0.25  # more rows take their first prices from such a share of them
_COARSE = 1e4  # first prices that exceed the last by this factor have cost too many digits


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


class Assignment(NamedTuple):
    """Each row's action, and prices (action,) at which it is the cheapest."""

    choice: np.ndarray
    prices: np.ndarray
    is_feasible: bool


def transport(cost: np.ndarray, limits: np.ndarray) -> Assignment:
    """Find the cheapest plan within the `limits` of all actions but the first."""
    prices = np.zeros(cost.shape[1])
    if len(cost) > _FEW_ROWS:
        size = int(_SAMPLED * len(cost))
        sample = np.sort(np.random.default_rng(0).choice(len(cost), size, replace=False))
        prices = transport(cost[sample], np.ceil(limits * size / len(cost)).astype(int)).prices
    plan = _balanced(cost, limits, prices)
    while prices.max() > _COARSE * plan.prices.max():
        prices, plan = plan.prices, _balanced(cost, limits, plan.prices)
    return plan


def _balanced(cost: np.ndarray, limits: np.ndarray, prices: np.ndarray) -> Assignment:
    """Move rows until each action is full, counting the idle slots of those without a price."""
    queues, limits = _Queues(cost, cheapest(cost + prices)[0]), np.append(0, limits)
    excess = np.bincount(queues.choice, minlength=len(limits)) - limits
    idle = np.where(prices > 0, 0, np.maximum(-excess, 0))
    excess += idle
    excess[0] -= excess.sum()
    while excess.any():
        # An idle slot is like a row that costs nothing, there or in action 0.
        steps = queues.least.copy()
        steps[idle > 0, 0] = 0
        steps[0, (idle < limits) & np.isinf(steps[0])] = 0
        path, distance = _shortest_path(np.maximum(steps + prices - prices[:, None], 0), excess)
        if not path:
            break
        prices = prices + np.maximum(distance[path[-1]] - distance, 0)
        prices = np.maximum(prices - prices[0], 0)
        edges = list(itertools.pairwise(path))
        of_rows = [(a, b) for a, b in edges if steps[a, b] == queues.least[a, b]]
        of_slots = [edge for edge in edges if edge not in of_rows]
        room = [idle[a] if a else limits[b] - idle[b] for a, b in of_slots]
        moved = queues.move(of_rows, min(excess[path[0]], -excess[path[-1]], *room))
        for a, b in of_slots:
            idle[a or b] += -moved if a else moved
        excess[path[0]] -= moved
        excess[path[-1]] += moved
    return Assignment(queues.choice, prices, not excess.any())


def _shortest_path(steps: np.ndarray, excess: np.ndarray) -> tuple[list[int], np.ndarray]:
    """Go from any action with too many to the nearest with too few, by Dijkstra's method."""
    distance = np.where(excess > 0, 0.0, np.inf)
    ahead, previous = distance.copy(), np.full(len(excess), -1)
    while ahead[here := int(ahead.argmin())] < np.inf:
        if excess[here] < 0:
            path = [here]
            while previous[path[-1]] >= 0:
                path.append(int(previous[path[-1]]))
            return path[::-1], distance
        onward, ahead[here] = distance[here] + steps[here], np.inf
        is_shorter = onward < distance
        distance[is_shorter] = ahead[is_shorter] = onward[is_shorter]
        previous[is_shorter] = here
    return [], distance


class _Queues:
    """For each two actions, the rows that have the first, by what moving to the second adds.

    A queue is a heap of sorted runs, one for each set of rows that came together. Rows that have
    left are dropped when they reach the front.
    """

    def __init__(self, cost: np.ndarray, choice: np.ndarray) -> None:
        actions = range(cost.shape[1])
        self.cost, self.choice = cost, choice
        self.least = np.full((len(actions), len(actions)), np.inf)
        self._heaps: list[list[list]] = [[[] for _ in actions] for _ in actions]
        self._arrivals = itertools.count()
        for action in actions:
            self._enter(np.flatnonzero(choice == action), action)

    def move(self, edges: list[tuple[int, int]], most: int) -> int:
        """Move equally many rows along each edge, all at its least cost, and return how many."""
        fronts = []
        for a, b in edges:
            least, _, extra, rows = self._heaps[a][b][0]
            rows = rows[: min(most, extra.searchsorted(least, "right"))]
            fronts.append(rows[self.choice[rows] == a])
            most = len(fronts[-1])
        for (_, b), rows in zip(edges, fronts, strict=True):
            self.choice[rows[:most]] = b
            self._enter(rows[:most], b)
        for a, _ in edges:
            self._drop_departed(a)
        return most

    def _enter(self, rows: np.ndarray, a: int) -> None:
        if not len(rows):
            return
        extra = self.cost[rows].T - self.cost[rows, a]
        extra[a] = np.inf
        least = extra.min(axis=1)
        self.least[a] = np.minimum(self.least[a], least)
        for b in np.flatnonzero(least < np.inf).tolist():
            order = extra[b].argsort(kind="stable")
            run = (least[b], next(self._arrivals), extra[b][order], rows[order])
            heapq.heappush(self._heaps[a][b], run)

    def _drop_departed(self, a: int) -> None:
        for b, heap in enumerate(self._heaps[a]):
            while heap and self.choice[heap[0][3][0]] != a:
                _, arrival, extra, rows = heapq.heappop(heap)
                if (at := self._first_with(a, rows)) < len(rows):
                    heapq.heappush(heap, (extra[at], arrival, extra[at:], rows[at:]))
            self.least[a, b] = heap[0][0] if heap else np.inf

    def _first_with(self, a: int, rows: np.ndarray) -> int:
        """Find the next row that still has action `a`, looking ever further ahead."""
        at = 1
        while at < len(rows):
            has_it = self.choice[rows[at : 8 * at]] == a
            if has_it[first := has_it.argmax()]:
                return at + first
            at *= 8
        return len(rows)

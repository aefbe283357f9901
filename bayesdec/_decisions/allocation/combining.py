"""The best combination of some changes to a plan, by meeting in the middle.

The rows go into two halves, those of least excess first. Each half lists its combinations, but for
those that another beats, or whose excess rules them out. The lists are then matched by sorting.
So thirty changes that all look alike, as loans of equal risk do, need no billion combinations.
"""

from typing import NamedTuple

import numpy as np

_COST, _SPEND, _EXCESS, _SLOTS = 0, 1, 2, slice(3, None)


class Changes(NamedTuple):
    """Other actions for some rows, of which each row may take one."""

    row: np.ndarray
    steps: np.ndarray  # (change, ...) in the cost, the spending, the excess and each kind of slot
    excess: np.ndarray  # of the action itself


class _Half:
    """Combinations, as the sums of their steps, and how each came about."""

    def __init__(self, width: int) -> None:
        self.sums, self.history = np.zeros((1, width)), list[tuple[np.ndarray, np.ndarray, int]]()
        self.least = 0.0  # by which its excess can fall at most

    def add(self, options: np.ndarray, steps: np.ndarray, reach: float) -> None:
        """Let one more row stay, or take one of some changes."""
        size, self.least = len(self.sums), self.least + min(0, steps[:, _EXCESS].min())
        sums = np.concatenate([self.sums, *(self.sums + step for step in steps)])
        kept = np.flatnonzero(sums[:, _EXCESS] - self.least <= reach)
        kept = kept[_unbeaten(sums[kept])]
        self.sums = sums[kept]
        self.history.append((options, kept.astype(np.int32), size))

    def taken(self, at: int) -> list[int]:
        found = []
        for options, kept, size in reversed(self.history):
            option, at = divmod(int(kept[at]), size)
            found += [options[option - 1]] if option else []
        return found


def best_combination(
    changes: Changes, limits: np.ndarray, reach: float, room: int
) -> tuple[list[int], float]:
    """Find the changes of least cost that add at most `limits` to the spending and the slots.

    Only those that raise the excess by less than `reach` can pay. Also returns the least excess of
    a change that was left out, since a half had reached its `room`.
    """
    order = np.argsort(changes.excess, kind="stable")
    rows, first = np.unique(changes.row[order], return_index=True)
    halves, left_out = [_Half(changes.steps.shape[1]) for _ in range(2)], np.inf
    lowest = np.zeros(changes.row.max(initial=0) + 1)
    np.minimum.at(lowest, changes.row, changes.steps[:, _EXCESS])
    for row in rows[np.argsort(first)]:
        options, half = np.flatnonzero(changes.row == row), min(halves, key=lambda h: len(h.sums))
        if len(half.sums) > room // 2 or len(half.sums) * len(options) > 16 * room:
            left_out = changes.excess[options].min()
            break
        half.add(options, changes.steps[options], reach - lowest.sum())
    one, other = (half.sums for half in halves)
    best, pair = 0.0, None
    for group in _by_slots(other):
        # Within a group, spending rises as the cost falls, so the last that fits is the best.
        fits = np.flatnonzero((one[:, _SLOTS] + other[group[0], _SLOTS] <= limits[1:]).all(axis=1))
        at = other[group, _SPEND].searchsorted(limits[0] - one[fits, _SPEND], "right") - 1
        costs = np.where(at >= 0, one[fits, _COST] + other[group[at], _COST], np.inf)
        if len(costs) and costs[i := costs.argmin()] < best:
            best, pair = costs[i], (fits[i], group[at[i]])
    return [] if pair is None else halves[0].taken(pair[0]) + halves[1].taken(pair[1]), left_out


def _by_slots(sums: np.ndarray) -> list[np.ndarray]:
    """Split sorted combinations into those that take the same slots."""
    is_new = (sums[1:, _SLOTS] != sums[:-1, _SLOTS]).any(axis=1)
    return np.split(np.arange(len(sums)), np.flatnonzero(is_new) + 1) if len(sums) else []


def _unbeaten(sums: np.ndarray) -> np.ndarray:
    """Sort by slots and spending, and drop whatever costs no less than one that spends less."""
    order = np.lexsort([sums[:, _SPEND], *sums[:, _SLOTS].T])
    found = []
    for group in _by_slots(sums[order]) if sums.shape[1] > _SLOTS.start else [slice(None)]:
        own = order[group]
        least = np.minimum.accumulate(sums[own, _COST])
        found.append(own[np.append(True, least[1:] < least[:-1])[: len(own)]])
    return np.concatenate([order[:0], *found])

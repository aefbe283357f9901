"""Minimising many functions of one number at once, without derivatives."""

from collections.abc import Callable, Sequence

import numpy as np

_GOLDEN = (3 - 5**0.5) / 2
_STEPS = 36  # which narrow a bracket to 3e-8 of its width
_FIRST_SCAN, _SCANS, _ZOOM = 509, 8, 8  # steps at first, a prime; further scans, each so much finer
_DIPS, _GRID = 8, 65


def golden_section(
    function: Callable[[np.ndarray], np.ndarray], candidates: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Try rising candidates, and narrow in on the best by golden sections; of ties, the last.

    Returns the places and the values, in the shape to which the function's results broadcast.
    """
    best = low = previous = candidates[0]
    least, high = function(best), candidates[-1]
    for candidate in candidates[1:]:
        value = function(candidate)
        is_new = candidate > previous
        is_better = (value <= least) & is_new
        high = np.where(
            is_better, candidates[-1], np.where(is_new & (best == previous), candidate, high)
        )
        low, best = np.where(is_better, previous, low), np.where(is_better, candidate, best)
        least, previous = np.where(is_better, value, least), candidate
    for _ in range(_STEPS):
        is_above = high - best > best - low
        trial = best + _GOLDEN * np.where(is_above, high - best, low - best)
        value = function(trial)
        is_better = value < least
        dropped = np.where(is_better, best, trial)
        low = np.where(is_above == is_better, dropped, low)
        high = np.where(is_above == is_better, high, dropped)
        best, least = np.where(is_better, trial, best), np.where(is_better, value, least)
    return best, least


def lowest_dips(
    function: Callable[[np.ndarray], np.ndarray], low: float, high: float, n_obs: int
) -> np.ndarray:
    """Scan functions that may jump, and close in on each one's lowest few minima, (obs, dip).

    The function takes and returns arrays (obs, place). Places are whole steps of the finest grid,
    so that overlapping scans meet in the same points. A function that the first scan shows to be
    convex has no dip to look for, and gets NaN.
    """
    step = _ZOOM**_SCANS
    end = _FIRST_SCAN * step
    at = np.broadcast_to(np.arange(0, end + 1, step), (n_obs, _FIRST_SCAN + 1))
    for scan in range(_SCANS + 1):
        values = function(low + (high - low) * (at / end))
        if scan == 0:
            slack = 1e-10 * np.abs(values).max(axis=1, keepdims=True)
            is_convex = (np.diff(values, 2) >= -slack).all(axis=1) & np.isfinite(slack[:, 0])
            if is_convex.all():
                return np.full((n_obs, 0), np.nan)
        at = np.take_along_axis(at, _dips(at, values), axis=1)
        if scan < _SCANS:
            step //= _ZOOM
            reach = _ZOOM * (_ZOOM if scan < 2 else 1)  # wide at first, since teeth hide each other
            around = at[..., None] + step * np.arange(-reach, reach + 1)
            at = np.sort(around.reshape(n_obs, -1).clip(0, end), axis=1)
    return np.where(is_convex[:, None], np.nan, low + (high - low) * (at / end))


def _dips(at: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the positions of the lowest local minima, and then of the lowest other points."""
    values = np.where(np.isnan(values), np.inf, values)
    new = np.diff(at, prepend=-1) > 0
    is_dip = np.zeros(at.shape, bool)
    for i, own in enumerate(new):
        line = np.pad(values[i, own], 1, constant_values=np.inf)
        is_dip[i, own] = (line[1:-1] <= line[:-2]) & (line[1:-1] < line[2:])
    return np.lexsort((values, ~is_dip, ~new), axis=1)[:, :_DIPS]


def grid_search(
    function: Callable[[np.ndarray], np.ndarray], low: float, high: float, n_obs: int
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise costly functions (obs,): try an even grid, and narrow in on its two lowest dips."""
    grid = np.linspace(low, high, _GRID)
    values = np.array([function(np.full(n_obs, place)) for place in grid])
    padded = np.pad(values, ((1, 1), (0, 0)), constant_values=np.inf)
    dips = np.where((values <= padded[:-2]) & (values < padded[2:]), values, np.inf)
    first, second = _GRID - 1 - np.argsort(dips[::-1], axis=0, kind="stable")[:2]
    second = np.where(dips[second, np.arange(n_obs)] < np.inf, second, first)

    def narrowed(at: np.ndarray) -> np.ndarray:
        around = [grid[(at + step).clip(0, _GRID - 1)] for step in (-1, 0, 1)]
        return np.array(golden_section(function, around))

    found = narrowed(first)
    if (second != first).any():
        found = np.where((other := narrowed(second))[1] < found[1], other, found)
    for end in (low, high):  # which a place beside it may have beaten by rounding alone
        found[0, np.abs(found[0] - end) < 1e-10 * (high - low)] = end
    return found[0], found[1]

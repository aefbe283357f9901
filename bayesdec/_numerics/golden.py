"""Minimising many functions of one number at once, without derivatives."""

from collections.abc import Callable, Sequence

import numpy as np

_GOLDEN = (3 - 5**0.5) / 2
_STEPS = 36  # which narrow a bracket to 3e-8 of its width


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

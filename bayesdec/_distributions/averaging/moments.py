"""Each draw's mean, and noticing an average that a few draws dominate, as when it is infinite."""

import numpy as np

from bayesdec._distributions.averaging.averaged import Averaged
from bayesdec._distributions.averaging.choice import rule_for

_FEWEST_DRAWS = 100
_SUSPECT = 20.0  # times the mean size, that the largest draw must have before its tail is fitted
_HIGHEST_K = 0.7


def means(block: Averaged) -> np.ndarray:
    """Return the means (obs, 1, sample), by integration if need be; NaN where there is none."""
    values = np.broadcast_to(block.family.mean(), block.family.shape)
    is_absent = block.family.lacks_mean()
    is_open = np.isnan(values) & ~is_absent & (block.weights[:, None] > 0)
    if is_open.any():
        values = np.where(is_open, rule_for(block).per_draw([lambda y: y]), values)
    return np.where(is_absent, np.nan, values) if is_absent.any() else values


def is_dominated(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Mark the rows of (obs, sample) whose weighted terms have a Pareto k above 0.7."""
    sizes = np.where(weights > 0, np.abs(values), 0.0)
    found = np.asarray(np.isinf(sizes).any(axis=1))
    if values.shape[1] < _FEWEST_DRAWS:
        return found
    terms = sizes * weights
    # The weights' own spread is no fault of the values, so these must stand out themselves.
    outliers = np.where(sizes > _SUSPECT * terms.sum(axis=1, keepdims=True), terms, 0.0)
    suspects = (outliers.max(axis=1) > _SUSPECT * terms.mean(axis=1)) & ~found
    for i in np.flatnonzero(suspects):
        found[i] = not _pareto_k(terms[i]) <= _HIGHEST_K
    return found


def _pareto_k(terms: np.ndarray) -> float:
    from arviz_stats.base import array_stats

    try:
        return float(array_stats.psislw(-np.log(terms.clip(1e-300)), r_eff=1.0, axis=-1)[1])
    except ValueError:  # the largest are all equal, so there is no tail
        return 0.0

"""Laying out a histogram."""

import numpy as np

_BINS = 50


def bars(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the centre of each value's bar, and the bars' width. No bar spans zero."""
    distinct = np.unique(values.round(9 - int(np.log10(np.abs(values).max() or 1))))
    span = np.ptp(distinct) or abs(distinct[0]) or 1.0
    step = np.diff(distinct).min(initial=span)
    if step >= span / (3 * _BINS):  # on a lattice, wider bars would hold unequally many points
        return distinct[np.searchsorted(distinct, values - step / 2)], 0.8 * min(step, span / 15)
    return (np.floor(values / (span / _BINS)) + 0.5) * span / _BINS, span / _BINS

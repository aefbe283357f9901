"""Summaries of draws: ArviZ's intervals and Pareto smoothing, and histograms."""

import numpy as np
import scipy

from bayesdec._core.arrays import as_number
from bayesdec._core.errors import InputError

HDI_PROB = 0.94
_FEWEST_FOR_PSIS = 25  # PSIS fits a tail of at least five draws, a fifth of all
_BINS = 50


def read_hdi_prob(hdi_prob: float) -> float:
    """Check the mass of an interval."""
    return as_number(hdi_prob, "hdi_prob", low=0, high=1, strict=True)


def hdi(draws: np.ndarray, prob: float) -> np.ndarray:
    """Return the highest-density interval, with its two ends on the last axis."""
    from arviz_stats.base import array_stats

    flat = draws.reshape(*draws.shape[:-2], draws.shape[-2] * draws.shape[-1])
    if flat.shape[-1] == 1 or flat.size == 0:
        return np.repeat(flat[..., :1], 2, axis=-1)
    return np.asarray(array_stats.hdi(flat, prob, axis=-1))


def require_draws(n_sample: int) -> None:
    """Refuse draws that are too few to have a tail."""
    if n_sample < _FEWEST_FOR_PSIS:
        raise InputError(f"PSIS needs at least {_FEWEST_FOR_PSIS} draws, got {n_sample}.")


def highest_k(n_sample: int) -> float:
    """Return the Pareto k up to which so many draws can be trusted."""
    return min(0.7, 1 - 1 / np.log10(n_sample))


def psis(removed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take a log-density (obs, sample) out of the draws: give normalised log-weights, and k.

    k describes the shape of the weights' tail, however low that tail lies. Where the largest of S
    weights is below √S / 2 times their mean, no draw dominates, so a high k is passed over.
    """
    from arviz_stats.base import array_stats

    n_sample = removed.shape[1]
    log_weights, pareto_k = scipy.special.log_softmax(-removed, axis=1), np.zeros(len(removed))
    is_bounded = np.exp(log_weights.max(axis=1)) * n_sample <= np.sqrt(n_sample) / 2
    for i in np.flatnonzero(np.ptp(removed, axis=1) > 1e-6):
        try:
            with np.errstate(all="ignore"):
                smoothed, k = array_stats.psislw(removed[i].copy(), r_eff=1.0, axis=-1)
        except ValueError:  # the largest weights are all equal, so there is no tail
            continue
        if is_bounded[i] and not k <= highest_k(n_sample):
            continue
        pareto_k[i] = np.inf if np.isnan(k) else k
        if np.isfinite(smoothed).all():
            log_weights[i] = smoothed
    return scipy.special.log_softmax(log_weights, axis=1), pareto_k


def bars(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the centre of each value's bar, and the bars' width. No bar spans zero."""
    distinct = np.unique(values.round(9 - int(np.log10(np.abs(values).max() or 1))))
    span = np.ptp(distinct) or abs(distinct[0]) or 1.0
    step = np.diff(distinct).min(initial=span)
    if step >= span / (3 * _BINS):  # on a lattice, wider bars would hold unequally many points
        return distinct[np.searchsorted(distinct, values - step / 2)], 0.8 * min(step, span / 15)
    return (np.floor(values / (span / _BINS)) + 0.5) * span / _BINS, span / _BINS

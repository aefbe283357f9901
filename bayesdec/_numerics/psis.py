"""Pareto-smoothed importance weights, by ArviZ."""

import numpy as np

from bayesdec._base.errors import InputError

_FEWEST_DRAWS = 25  # PSIS fits a tail of at least five draws, a fifth of all


def require_draws(n_sample: int) -> None:
    """Refuse draws that are too few to have a tail."""
    if n_sample < _FEWEST_DRAWS:
        raise InputError(f"PSIS needs at least {_FEWEST_DRAWS} draws, got {n_sample}.")


def highest_k(n_sample: int) -> float:
    """Return the Pareto k up to which so many draws can be trusted."""
    return min(0.7, 1 - 1 / np.log10(n_sample))


def psis(removed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take a log-density (obs, sample) out of the draws: give normalised log-weights, and k.

    k describes the shape of the weights' tail, however low that tail lies. Where the largest of S
    weights is below √S / 2 times their mean, no draw dominates, so a high k is passed over.
    """
    from arviz_stats.base import array_stats
    from scipy.special import log_softmax

    n_sample = removed.shape[1]
    log_weights, pareto_k = log_softmax(-removed, axis=1), np.zeros(len(removed))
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
    return log_softmax(log_weights, axis=1), pareto_k

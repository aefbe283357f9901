"""Summaries of equally weighted draws (..., chain, draw), by ArviZ."""

import numpy as np

HDI_PROB = 0.94
DIAGNOSTICS = ("ess_bulk", "ess_tail", "r_hat")
FEWEST_DRAWS = 4  # ArviZ's diagnostics need this many per chain
_BINS = 50


def hdi(draws: np.ndarray, prob: float) -> np.ndarray:
    """Return the highest-density interval, with its two ends on the last axis."""
    from arviz_stats.base import array_stats

    flat = draws.reshape(*draws.shape[:-2], draws.shape[-2] * draws.shape[-1])
    if flat.shape[-1] == 1 or flat.size == 0:
        return np.repeat(flat[..., :1], 2, axis=-1)
    return np.asarray(array_stats.hdi(flat, prob, axis=-1))


def diagnostics(draws: np.ndarray) -> dict[str, np.ndarray]:
    """Return bulk and tail ESS, and R-hat, which is NaN for one chain or constant draws."""
    from arviz_stats.base import array_stats

    undefined = np.full(draws.shape[:-2], np.nan)
    if draws.shape[-1] < FEWEST_DRAWS or draws.size == 0:
        return dict.fromkeys(DIAGNOSTICS, undefined)
    with np.errstate(all="ignore"):
        return {
            "ess_bulk": array_stats.ess(draws, method="bulk"),
            "ess_tail": array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
            "r_hat": array_stats.rhat(draws) if draws.shape[-2] > 1 else undefined,
        }


def bars(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the centre of each value's bar in a histogram, and their width. None spans zero."""
    distinct = np.unique(values.round(9 - int(np.log10(np.abs(values).max() or 1))))
    span = np.ptp(distinct) or abs(distinct[0]) or 1.0
    step = np.diff(distinct).min(initial=span)
    if step >= span / (3 * _BINS):  # on a lattice, wider bars would hold unequally many points
        return distinct[np.searchsorted(distinct, values - step / 2)], 0.8 * min(step, span / 15)
    return (np.floor(values / (span / _BINS)) + 0.5) * span / _BINS, span / _BINS

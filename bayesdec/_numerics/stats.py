"""Summaries of equally weighted draws (..., chain, draw), by ArviZ."""

import numpy as np

from bayesdec._base.arrays import as_number

HDI_PROB = 0.94
DIAGNOSTICS = ("ess_bulk", "ess_tail", "r_hat")
FEWEST_DRAWS = 4  # ArviZ's diagnostics need this many per chain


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

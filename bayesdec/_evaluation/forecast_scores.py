"""Scoring a forecast's distributions against one observed number for each row."""

import numpy as np
import scipy

from bayesdec._averaging.averaged import Averaged
from bayesdec._averaging.rules import rule_for
from bayesdec._forecast.forecasting import Forecasting

_UNDERFLOW = 1e-280


def log_densities(forecasting: Forecasting, y: np.ndarray) -> np.ndarray:
    """Return the log of each row's averaged density, or of its mass in an interval (obs, 2)."""
    if forecasting.source.is_simulated or not forecasting.source.has_draws:
        return np.full(len(y), np.nan)

    def compute(block: Averaged, rows: slice) -> np.ndarray:
        if y.ndim == 1 and block.is_tame:
            if ((density := block.density(y[rows, None])) > _UNDERFLOW).all():
                return np.log(density)
        logs = np.where(block.weights > 0, block.family.log_density(y[rows]), -np.inf)
        return scipy.special.logsumexp(logs + np.log(block.weights), axis=1, keepdims=True)

    return forecasting.reduce(compute, 1)[:, 0]


def ranked_scores(forecasting: Forecasting, y: np.ndarray) -> np.ndarray:
    """Return each row's continuous ranked probability score."""
    if not forecasting.source.has_draws:
        return np.full(len(y), np.nan)
    return forecasting.reduce(
        lambda block, rows: rule_for(block).crps(y[rows])[:, None], 1, by_rule=True
    )[:, 0]


def share_below(forecasting: Forecasting, y: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the share of the outcomes that lie below each quantile of their own forecast.

    An outcome with a mass of its own, such as a count, spans a range of levels, and counts for
    the part of it that lies below. So a right forecast matches every level.
    """

    def compute(block: Averaged, rows: slice) -> np.ndarray:
        at = y[rows, None]
        return block.tails(np.hstack([block.family.just_below(at), at]))[0]

    low, high = forecasting.reduce(compute, 2).T
    with np.errstate(all="ignore"):
        parts = (
            np.where(high > low, ((q - low) / (high - low)).clip(0, 1), high <= q) for q in levels
        )
        return np.array([part.mean() for part in parts])

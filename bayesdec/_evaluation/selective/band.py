"""How far a risk-coverage curve may be off."""

from typing import NamedTuple

import numpy as np
import scipy

from bayesdec._core.numerics import stats
from bayesdec._decisions.loss.matrices.tabular import require_tabular
from bayesdec._evaluation.selective.curve import RiskCoverageState
from bayesdec._predictions.state import Part

_POINTS = 100  # along the curve


class Band(NamedTuple):
    """An interval of the selective risk, at some coverages."""

    coverage: np.ndarray
    low: np.ndarray
    high: np.ndarray


def band_of(curve: RiskCoverageState, prob: float) -> Band | None:
    """Bound observed losses by their sampling error, and expected ones by any shared posterior."""
    wanted = np.linspace(0, curve.size, _POINTS + 1)
    lines, prediction = np.unique(np.searchsorted(curve.accepted, wanted)), curve.choices.prediction
    if curve.basis == "observed":
        low, high = _of_observed(curve, lines, prob)
    elif prediction.has_uncertainty and prediction.weights.are_shared:
        low, high = _of_expected(curve, lines, prob)
    else:
        return None
    return Band(curve.accepted[lines] / curve.size, low, high)


def _of_observed(
    curve: RiskCoverageState, lines: np.ndarray, prob: float
) -> tuple[np.ndarray, np.ndarray]:
    """Add a few rows of the best and of the worst outcome, as Agresti and Coull do for a rate.

    Rows that all happened to cost nothing then still have an interval.
    """
    n, z = curve.accepted[lines], scipy.special.ndtri((1 + prob) / 2)

    def summed(values: np.ndarray) -> np.ndarray:
        return np.cumsum(values * curve.count)[curve.last[lines]]

    possible = require_tabular(curve.choices.loss).by_outcome(curve.choices.choice)[curve.order]
    possible = np.where(np.isinf(possible), np.nan, possible) - curve.losses[0]
    losses = curve.losses - curve.losses[0]
    best, worst = np.nanmin(possible, axis=1), np.nanmax(possible, axis=1)
    mean, square = (
        (summed(losses**k) + z**2 / 2 * summed(best**k + worst**k) / n) / (n + z**2) for k in (1, 2)
    )
    reach = z * np.sqrt((square - mean**2).clip(0) / (n + z**2))
    low = np.maximum(mean - reach, summed(best) / n)
    high = np.minimum(mean + reach, summed(worst) / n)
    return curve.losses[0] + low, curve.losses[0] + high


def _of_expected(
    curve: RiskCoverageState, lines: np.ndarray, prob: float
) -> tuple[np.ndarray, np.ndarray]:
    choices, prediction = curve.choices, curve.choices.prediction
    entry = np.searchsorted(curve.last[lines], np.argsort(curve.order))  # the line that takes a row
    totals = np.zeros((len(lines), prediction.n_sample))

    def work(blocks: list[slice]) -> np.ndarray:
        sums = np.zeros(totals.shape)
        for rows in blocks:
            own = choices.loss.per_draw(Part(prediction, rows), choices.choice[rows, None])
            np.add.at(sums, entry[rows], own[:, 0])
        return sums

    prediction.add_up(totals, work, "Computing bands", 16 * _POINTS)
    risks = totals.cumsum(axis=0) / curve.accepted[lines, None]
    return tuple(stats.hdi(prediction.weights.resampled(risks[:, None]), prob).T)

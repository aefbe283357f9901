"""One class of interest, and acting where its probability reaches a threshold."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_floats
from bayesdec._core.errors import InputError, listing
from bayesdec._core.labels import position_of
from bayesdec._predictions.classes.state import PredictiveState


def read_event(prediction: PredictiveState, event: Hashable | None) -> int:
    """Find the outcome of interest, which is the second of two unless it is named."""
    outcomes = prediction.outcomes
    if event is None and len(outcomes) != 2:
        raise InputError(f"Say which of the outcomes {listing(outcomes)} is the `event`.")
    return 1 if event is None else position_of(event, outcomes, "`event`", "outcomes")


def read_thresholds(
    thresholds: ArrayLike, name: str = "`thresholds`", *, below_one: bool = False
) -> np.ndarray:
    """Read one or several probabilities."""
    t = np.atleast_1d(as_floats(thresholds, name)).astype(float)
    if t.ndim != 1 or not ((t >= 0) & (t < 1 if below_one else t <= 1)).all():
        interval = "[0, 1)" if below_one else "[0, 1]"
        raise InputError(f"{name} must be probabilities in {interval}, got {listing(t)}.")
    return t


@dataclass(frozen=True, eq=False)
class Cutoffs:
    """Each row's score, and the values at which scores are cut."""

    score: np.ndarray
    at: np.ndarray

    @staticmethod
    def of(prediction: PredictiveState, k: int, thresholds: np.ndarray) -> "Cutoffs":
        """Cut a class's probability, which reaches a threshold that it misses only by rounding."""
        slack = min(2 * prediction.source.facts.rounding, 1e-6) + 1e-14
        return Cutoffs(prediction.average().probability[:, k], thresholds * (1 - slack))

    def sum_above(self, by_row: np.ndarray) -> np.ndarray:
        """Sum over the rows whose score reaches each cutoff."""
        order, ends = self._sorted
        return np.append(0, np.cumsum(by_row[order]))[ends]

    def sum_below(self, by_row: np.ndarray) -> np.ndarray:
        """Sum over the other rows."""
        order, ends = self._sorted
        return np.append(0, np.cumsum(by_row[order[::-1]]))[len(order) - ends]

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(-self.score)
        return order, np.searchsorted(-self.score[order], -self.at, side="right")

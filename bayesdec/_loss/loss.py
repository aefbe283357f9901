"""Loss: the interface between what may happen and what is decided."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdec._families.categorical import Categorical
from bayesdec._numerics.ties import cheapest, last_true
from bayesdec._predictive.prediction import Prediction
from bayesdec._predictive.weights import Weights


class Contest(NamedTuple):
    """How the choices of some rows fare, draw by draw."""

    p_optimal: np.ndarray  # (obs, action)
    saving: np.ndarray  # (obs,) what knowing the draw would save
    margin_sums: np.ndarray  # (obs, batch) sums of weight × (margin - its mean)


@dataclass(frozen=True, eq=False)
class Loss(ABC):
    """A loss, matched to the rows and outcomes of one prediction.

    A subclass needs `per_draw` and `realized`. The rest follows from them, and is overridden
    where a loss knows a shorter way.
    """

    actions: pd.Index
    reject: int | None  # the position of the action that abstains

    @abstractmethod
    def per_draw(
        self, block: Categorical, rows: slice, actions: np.ndarray | None = None
    ) -> np.ndarray:
        """Return expected losses (obs, action, sample): of all actions, or each row's own."""

    @abstractmethod
    def realized(
        self, outcome: np.ndarray, rows: slice | np.ndarray, choice: np.ndarray
    ) -> np.ndarray:
        """Return the loss (obs, sample) of each row's `choice` under its outcomes (obs, sample)."""

    def expected(self, prediction: Prediction) -> np.ndarray:
        """Return the posterior expected losses (obs, action)."""
        prediction.average()  # which names the rows that have no valid distribution

        def compute(rows: slice) -> np.ndarray:
            by_draw = self.per_draw(prediction.source.block(rows), rows)
            return prediction.weights.of(rows).mean(by_draw)

        return prediction.collect(compute, len(self.actions))

    def choose(self, prediction: Prediction, expected: np.ndarray) -> np.ndarray:
        """Return each row's action of least expected loss; of tied ones, the last."""
        return cheapest(expected)[0]

    def is_tied(
        self, prediction: Prediction, expected: np.ndarray, choice: np.ndarray
    ) -> np.ndarray:
        """Mark the rows whose `choice` won only by being listed later."""
        return expected.argmin(axis=1) != choice

    def contest(
        self, prediction: Prediction, pairs: np.ndarray, edges: np.ndarray
    ) -> Callable[[slice], Contest]:
        """Prepare to judge blocks of rows, given `pairs` (obs, 2) of choice and rival.

        `edges` divides the draws into batches.
        """

        def judge(rows: slice) -> Contest:
            losses = self.per_draw(prediction.source.block(rows), rows)
            best = last_true(losses == losses.min(axis=1, keepdims=True), axis=1)
            return reduce_draws(losses, best, prediction.weights.of(rows), pairs[rows], edges)

        return judge


def reduce_draws(
    losses: np.ndarray, best: np.ndarray, weights: Weights, pairs: np.ndarray, edges: np.ndarray
) -> Contest:
    """Reduce losses (obs, action, sample), whose `best` actions (obs, sample) are known."""
    rows, (choice, rival) = np.arange(len(losses)), pairs.T
    p_optimal = weights.mean(best[:, None] == np.arange(losses.shape[1])[:, None])
    chosen = losses[rows, choice]
    with np.errstate(invalid="ignore"):  # inf - inf, in draws of zero weight
        saving = np.where(best == choice[:, None], 0.0, chosen - losses.min(axis=1))
        margin = losses[rows, rival] - chosen
    margin[~np.isfinite(margin)] = 0
    margin -= weights.mean(margin[:, None])
    sums = np.add.reduceat(margin * weights.values(), edges[:-1], axis=1)
    return Contest(p_optimal, weights.mean(saving[:, None])[:, 0], sums)

"""Loss: the interface between what may happen and what is decided."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdec._numerics.ties import last_least
from bayesdec._predictive.scored import Part
from bayesdec._predictive.source import ALL, Draws
from bayesdec._predictive.weights import Weights


class Contest(NamedTuple):
    """How the choices of some rows fare, draw by draw."""

    p_optimal: np.ndarray  # (obs, action)
    saving: np.ndarray  # (obs,) what knowing the draw would save
    margin_sums: np.ndarray  # (obs, batch) sums of weight × (margin - its mean)


class Cost(ABC):
    """What actions cost, matched to the rows and outcomes of one prediction.

    An action is its position in a list or, if it is free, a number.
    """

    @abstractmethod
    def per_draw(self, part: Part, actions: Any = None) -> np.ndarray:
        """Return expected losses (obs, action, sample): of all actions, or each row's own."""

    @abstractmethod
    def realized(
        self, outcome: np.ndarray, rows: slice | np.ndarray, choice: np.ndarray, draws: Draws = ALL
    ) -> np.ndarray:
        """Return the loss (obs, sample) of each row's `choice` under its outcomes (obs, sample)."""

    @property
    def n_draws(self) -> int | None:
        """How many draws of its own values it has, if it has any."""
        return None

    @property
    def draw_weights(self) -> np.ndarray | None:
        """The weights (sample,) that those came with, if they are the only draws."""
        return None

    @property
    def width(self) -> int:
        """How many values `per_draw` holds at once for each row and draw."""
        return 1

    @property
    def is_available(self) -> bool:
        """Whether it can be evaluated; a file keeps no function."""
        return True


@dataclass(frozen=True, eq=False)
class Loss(Cost):
    """The cost of a few listed actions.

    A subclass needs `per_draw`, `realized` and `value_of_outcome`. The rest follows from them,
    and is overridden where a loss knows a shorter way.
    """

    actions: pd.Index
    reject: int | None  # the position of the action that abstains

    def expected(self, prediction: Any) -> np.ndarray:
        """Return the posterior expected losses (obs, action)."""
        prediction.validate()

        def compute(rows: slice) -> np.ndarray:
            return prediction.weights.of(rows).mean(self.per_draw(Part(prediction, rows)))

        return prediction.collect(compute, len(self.actions), width=self.width)

    @abstractmethod
    def value_of_outcome(self, prediction: Any, choice: np.ndarray) -> np.ndarray:
        """Return what knowing each row's outcome would save, in expectation."""

    def choose(self, prediction: Any, expected: np.ndarray) -> np.ndarray:
        """Return each row's action of least expected loss; of tied ones, the last."""
        return last_least(expected)

    def is_tied(self, prediction: Any, expected: np.ndarray, choice: np.ndarray) -> np.ndarray:
        """Mark the rows whose `choice` won only by being listed later."""
        return expected.argmin(axis=1) != choice

    def contest(
        self, prediction: Any, pairs: np.ndarray, edges: np.ndarray
    ) -> Callable[[slice], Contest]:
        """Prepare to judge blocks of rows, given `pairs` (obs, 2) of choice and rival.

        `edges` divides the draws into batches.
        """

        def judge(rows: slice) -> Contest:
            losses = self.per_draw(part := Part(prediction, rows))
            best = last_least(losses.swapaxes(1, 2))
            return reduce_draws(losses, best, part.weights, pairs[rows], edges)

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

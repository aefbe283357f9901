"""Losses that come as draws, since they depend on the parameters and on no outcome."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._averaging.dominance import is_dominated
from bayesdec._base.arrays import of_choice
from bayesdec._base.errors import warn
from bayesdec._families.family import Family
from bayesdec._loss.loss import Loss
from bayesdec._predictive.scored import Part, Scored
from bayesdec._predictive.source import ALL, Draws, Source
from bayesdec._predictive.weights import Weights


@dataclass(frozen=True, eq=False)
class Certain(Family):
    """What stands in for an outcome where nothing is left to chance, given the draw."""

    losses: np.ndarray  # (obs, action, sample)

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        return np.zeros(self.losses.shape[::2])

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        return np.zeros(self.losses.shape[::2])


@dataclass(frozen=True, eq=False)
class LossSource(Source[Certain]):
    """Losses (obs, action, sample) held in memory."""

    losses: np.ndarray

    def block(self, rows: slice, draws: Draws = ALL) -> Certain:
        return Certain(self.losses[rows][..., draws])


@dataclass(eq=False)
class LossDraws(Scored):
    """What such a decision rests on, in place of a prediction."""

    source: Source[Certain]
    weights: Weights
    obs: pd.Index
    draw_labels: pd.Index | None = None

    @property
    def n_value(self) -> int:
        return 1

    @property
    def has_outcome(self) -> bool:
        return False

    def validate(self) -> None:
        """The losses were checked as they were read."""

    def kernels(self) -> None:
        return None


@dataclass(frozen=True, eq=False)
class DrawnLoss(Loss):
    """The loss that reads those draws."""

    source: Source[Certain]

    @property
    def width(self) -> int:
        return len(self.actions)

    def per_draw(self, part: Part, actions: np.ndarray | None = None) -> np.ndarray:
        losses = part.family.losses
        return losses if actions is None else np.take_along_axis(losses, actions[..., None], axis=1)

    def realized(
        self, outcome: np.ndarray, rows: Any, choice: np.ndarray, draws: Draws = ALL
    ) -> np.ndarray:
        return of_choice(self.source.block(rows, draws).losses, choice)

    def expected(self, prediction: Scored) -> np.ndarray:
        expected = np.empty((prediction.n_obs, len(self.actions)))
        is_doubtful = np.zeros(prediction.n_obs, bool)

        def work(rows: slice) -> None:
            part = Part(prediction, rows)
            losses, weights = self.per_draw(part), part.weights
            expected[rows] = weights.mean(losses)
            if weights.kind == "sampled":
                for each in np.where(np.isinf(losses), 0.0, losses).swapaxes(0, 1):
                    is_doubtful[rows] |= is_dominated(each, weights.values())

        prediction.for_each_block(work, "Averaging", width=self.width)
        if is_doubtful.any():
            warn(
                f"An expected loss is unreliable in {prediction.name_rows(is_doubtful)}: a few "
                "draws dominate it, so the true one may be infinite. Cap the loss, or tighten the "
                "priors."
            )
        return expected

    def value_of_outcome(self, prediction: Scored, choice: np.ndarray) -> np.ndarray:
        def compute(rows: slice) -> np.ndarray:
            part = Part(prediction, rows)
            chosen, least = self.per_draw(part, choice[rows, None]), self.per_draw(part).min(axis=1)
            with np.errstate(invalid="ignore"):  # inf - inf, in draws of zero weight
                return part.weights.mean(chosen - least[:, None])[:, 0]

        return prediction.collect(compute, width=self.width)

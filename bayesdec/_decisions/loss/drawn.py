"""Losses that come as draws, since they depend on the parameters and on no outcome."""

from dataclasses import dataclass
from typing import Self, cast

import numpy as np

from bayesdec._core.arrays import of_choice
from bayesdec._core.errors import warn
from bayesdec._core.io.record import Record
from bayesdec._decisions.loss.loss import Loss
from bayesdec._distributions.averaging.moments import is_dominated
from bayesdec._distributions.family import Family
from bayesdec._predictions.saving import SavedSource, restore_rows, store_rows, store_scores
from bayesdec._predictions.source import ALL, Draws, Selector, Source
from bayesdec._predictions.state import Part, PredictionState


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
class LossDraws(PredictionState):
    """What such a decision rests on, in place of a prediction."""

    source: Source[Certain]

    name = "losses"

    @property
    def has_outcome(self) -> bool:
        return False

    def store(self, record: Record, *, draws: bool) -> None:
        if store_rows(record, self, draws=draws):
            block = self.source.block
            width = block(slice(0, 1)).losses.shape[1]
            store_scores(record, self, lambda rows: block(rows).losses, width)

    @classmethod
    def restore(cls, record: Record) -> Self:
        source = SavedSource(record, Certain if "scores" in record else None)
        return cls(source, **restore_rows(record))


@dataclass(frozen=True, eq=False)
class DrawnLoss(Loss):
    """The loss that reads those draws."""

    source: Source[Certain]

    name = "draws"

    @classmethod
    def restore(cls, record: Record, prediction: PredictionState) -> Self:
        return cls(record.axis("action"), None, prediction.source)

    def per_draw(self, part: Part, actions: np.ndarray | None = None) -> np.ndarray:
        losses = part.family.losses
        return losses if actions is None else np.take_along_axis(losses, actions[..., None], axis=1)

    def realized(
        self, outcome: np.ndarray, rows: Selector, choice: np.ndarray, draws: Draws = ALL
    ) -> np.ndarray:
        return of_choice(self.source.block(cast(slice, rows), draws).losses, choice)

    def expected(self, prediction: PredictionState) -> np.ndarray:
        expected = np.empty((prediction.n_obs, len(self.actions)))
        is_unreliable = np.zeros(prediction.n_obs, bool)

        def work(rows: slice) -> None:
            part = Part(prediction, rows)
            losses, weights = self.per_draw(part), part.weights
            expected[rows] = weights.mean(losses)
            if weights.kind == "sampled":
                for each in np.where(np.isinf(losses), 0.0, losses).swapaxes(0, 1):
                    is_unreliable[rows] |= is_dominated(each, weights.values())

        prediction.for_each_block(work, "Averaging", width=self.width)
        if is_unreliable.any():
            warn(
                f"An expected loss is unreliable in {prediction.name_rows(is_unreliable)}: a few "
                "draws dominate it, so the true one may be infinite. Cap the loss, or tighten the "
                "priors."
            )
        return expected

    def value_of_outcome(self, prediction: PredictionState, choice: np.ndarray) -> np.ndarray:
        def compute(rows: slice) -> np.ndarray:
            part = Part(prediction, rows)
            chosen, least = self.per_draw(part, choice[rows, None]), self.per_draw(part).min(axis=1)
            with np.errstate(invalid="ignore"):  # inf - inf, in draws of zero weight
                return part.weights.mean(chosen - least[:, None])[:, 0]

        return prediction.collect(compute, width=self.width)

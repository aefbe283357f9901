"""The state behind a Predictive, and its mean over the draws."""

from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Self

import numpy as np
import pandas as pd
import scipy

from bayesdec._core.arrays import read_only, refuse_rows
from bayesdec._core.blocks import for_each_block, row_blocks
from bayesdec._core.io.record import Record
from bayesdec._core.weights import Weights
from bayesdec._distributions.categorical import Categorical, Identity, Log, family_of_link
from bayesdec._distributions.kernels.dispatch import fused_mean, kernel_arguments, kernels_for
from bayesdec._predictions.saving import SavedSource, restore_rows, store_rows, store_scores
from bayesdec._predictions.source import Average, Source
from bayesdec._predictions.state import PredictionState, order_like

_UNDERFLOW = 1e-280  # smaller means are recomputed from logs
_FUSED_ROWS = 4  # so many times the rows fit when no block of scores is formed


@dataclass(eq=False)
class PredictiveState(PredictionState):
    """A source, the weights of its draws, and its labels."""

    source: Source[Categorical]
    outcomes: pd.Index
    _average: Average | None = field(default=None, init=False)

    name = "classes"

    @property
    def n_outcome(self) -> int:
        return len(self.outcomes)

    @property
    def classes(self) -> pd.Index:
        return self.outcomes

    @property
    def n_value(self) -> int:
        return self.n_outcome

    def store(self, record: Record, *, draws: bool) -> None:
        if store_rows(record, self, draws=draws):
            block = self.source.block
            first = block(slice(0, 1)) if self.n_obs else Log(np.empty((0, 1, 0)))
            store_scores(record, self, lambda rows: block(rows).scores, first.scores.shape[1])
            record.meta["link"] = first.link
        record.put_axis("outcome", self.outcomes)
        record.put_fields(self.average(), "obs", "outcome")

    @classmethod
    def restore(cls, record: Record) -> Self:
        family = family_of_link(record.meta["link"]) if "scores" in record else None
        source = SavedSource(record, family, record.fields(Average))
        return cls(source, outcomes=record.axis("outcome"), **restore_rows(record))

    def kernels(self) -> ModuleType | None:
        effort = max(self.n_outcome, self.source.facts.effort)
        return kernels_for(self.n_obs * effort, self.n_sample)

    def validate(self) -> None:
        self.average()

    @property
    def is_averaged(self) -> bool:
        """Whether `average` takes no pass over the draws."""
        return self._average is not None

    def average(self) -> Average:
        """Return the cached mean. Every tool calls it first, so no invalid draw gets past."""
        if self._average is None:
            self._average = self._checked(
                self.source.shortcuts.known_mean() or self._with_logs(self._mean())
            )
        return self._average

    def averaged_at(self, wanted: np.ndarray) -> "PredictiveState":
        """Return a copy whose mean is this one's to the last bit, but only in the `wanted` rows.

        It skips the blocks that hold none, and gives all other rows equal probabilities.
        """
        mean = self._mean(wanted)
        mean[~wanted] = 1 / self.n_outcome
        copy: PredictiveState = replace(self)
        copy._average = self._checked(self._with_logs(mean))
        return copy

    def _checked(self, mean: Average) -> Average:
        refuse_rows(
            np.isnan(mean.probability),
            self.obs,
            "The model gives no valid probabilities (NaN)",
            "Check these rows' inputs against what the model computes from them, such as a "
            "logarithm of a negative number, and check that cutpoints are ordered.",
        )
        return Average(*map(read_only, mean))

    def all_draws(self, *, logs: bool = False) -> np.ndarray:
        """Return all probabilities, or their logs, as (obs, outcome, sample)."""
        self.require_room(
            "Ask for fewer rows; mean(), bd.decide() and uncertainty() work in blocks."
        )
        self.average()

        def compute(rows: slice) -> np.ndarray:
            block = self.source.block(rows)
            return block.log_probabilities() if logs else block.probabilities()

        return self.collect(compute, self.n_outcome, self.n_sample)

    def _mean(self, wanted: np.ndarray | None = None) -> np.ndarray:
        mean, kernels = self.empty(self.n_outcome), self.kernels()
        mean.fill(0)

        def work(rows: slice) -> None:
            if wanted is not None and not wanted[rows].any():
                return
            weights = self.weights.of(rows)
            if (own := self.source.shortcuts.mean_of(rows, weights, bool(kernels))) is not None:
                mean[rows] = own
            elif kernels is None:
                mean[rows] = weights.mean(self.source.block(rows).probabilities())
            else:
                block = self.source.block(rows)
                kernels.mean(*kernel_arguments(kernels, block, weights.values()), mean[rows])

        linear = self.source.shortcuts.linear() if kernels and self.weights.are_shared else None
        fused = None
        if kernels and linear:
            fused = fused_mean(
                kernels, linear.family, linear.coefficients, self.weights.values()[0]
            )
        if linear is None or not fused:
            lighter = self.source.shortcuts.mean_lightness if kernels else 1
            self.for_each_block(work, "Averaging", n_sample=self.n_sample // lighter)
            return mean

        def work_fused(rows: slice) -> None:
            if (wanted is None or wanted[rows].any()) and not fused(
                linear.features(rows), mean[rows]
            ):
                for part in row_blocks(rows.stop - rows.start, self.n_sample * self.n_outcome):
                    work(slice(rows.start + part.start, rows.start + part.stop))

        blocks = row_blocks(self.n_obs, self.n_sample // _FUSED_ROWS)
        for_each_block(
            blocks, work_fused, "Averaging", in_order=not self.source.facts.is_thread_safe
        )
        return mean

    def _with_logs(self, mean: np.ndarray) -> Average:
        """Add the logarithms, going back to the draws for those that underflowed."""
        with np.errstate(divide="ignore"):
            log_mean = np.log(mean)
        tiny = mean < _UNDERFLOW

        def work(rows: slice) -> None:
            if tiny[rows].any():
                exact = _log_mean(self.source.block(rows), self.weights.of(rows))
                log_mean[rows][tiny[rows]] = exact[tiny[rows]]

        if tiny.any():
            self.for_each_block(work, "Averaging the tails")
            mean[tiny] = np.exp(log_mean[tiny])
        return Average(mean, log_mean)


def _log_mean(block: Categorical, weights: Weights) -> np.ndarray:
    if isinstance(block, Identity) and weights.are_equal:  # nothing has underflowed
        with np.errstate(divide="ignore"):
            return np.log(block.scores.sum(axis=-1)) - np.log(weights.n_sample)
    return scipy.special.logsumexp(block.log_probabilities() + weights.logs()[:, None], axis=-1)


def average_like(other: PredictiveState, reference: PredictiveState, name: str) -> Average:
    """Return `other`'s mean probabilities in the reference's order."""
    rows, outcomes = order_like(other, reference, name)
    return Average(*(array[rows][:, outcomes] for array in other.average()))

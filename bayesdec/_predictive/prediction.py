"""Prediction: the state behind a Predictive, on which the rest of the package works."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._base.arrays import read_only, refuse_rows
from bayesdec._base.blocks import for_each_block, row_blocks
from bayesdec._families.acceleration import fused_mean, kernel_arguments, kernels_for
from bayesdec._families.categorical import Categorical, Identity
from bayesdec._predictive.scored import Scored
from bayesdec._predictive.source import Average, Source
from bayesdec._predictive.weights import Weights

_UNDERFLOW = 1e-280  # smaller means are recomputed from logs
_FUSED_ROWS = 4  # so many times the rows fit when no block of scores is formed


@dataclass(eq=False)
class Prediction(Scored):
    """A source, the weights of its draws, and its labels."""

    source: Source[Categorical]
    weights: Weights
    outcomes: pd.Index
    obs: pd.Index
    draw_labels: pd.Index | None = None
    _average: Average | None = field(default=None, init=False)

    @property
    def n_outcome(self) -> int:
        return len(self.outcomes)

    @property
    def classes(self) -> pd.Index:
        return self.outcomes

    @property
    def n_value(self) -> int:
        return self.n_outcome

    def validate(self) -> None:
        self.average()

    def kernels(self) -> Any:
        return kernels_for(self.n_obs * self.n_outcome, self.n_sample)

    @property
    def is_averaged(self) -> bool:
        """Whether `average` takes no pass over the draws."""
        return self._average is not None

    def average(self) -> Average:
        """Return the cached mean. Every tool calls it first, so no invalid draw gets past."""
        if self._average is None:
            self._average = self._checked(self.source.known_mean() or self._with_logs(self._mean()))
        return self._average

    def averaged_at(self, wanted: np.ndarray) -> "Prediction":
        """Return a copy whose mean is this one's to the last bit, but only in the `wanted` rows.

        It skips the blocks that hold none, and gives all other rows equal probabilities.
        """
        mean = self._mean(wanted)
        mean[~wanted] = 1 / self.n_outcome
        copy: Prediction = replace(self)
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
            if (own := self.source.mean_of(rows, weights, kernels)) is not None:
                mean[rows] = own
            elif kernels is None:
                mean[rows] = weights.mean(self.source.block(rows).probabilities())
            else:
                block = self.source.block(rows)
                kernels.mean(*kernel_arguments(kernels, block, weights.values()), mean[rows])

        linear = self.source.linear() if kernels and self.weights.are_shared else None
        fused = linear and fused_mean(
            kernels, linear.family, linear.coefficients, self.weights.values()[0]
        )
        if linear is None or not fused:
            lighter = self.source.mean_lightness if kernels else 1
            self.for_each_block(work, "Averaging", n_sample=self.n_sample // lighter)
            return mean

        def work_fused(rows: slice) -> None:
            if (wanted is None or wanted[rows].any()) and not fused(
                linear.features(rows), mean[rows]
            ):
                for part in row_blocks(rows.stop - rows.start, self.n_sample * self.n_outcome):
                    work(slice(rows.start + part.start, rows.start + part.stop))

        blocks = row_blocks(self.n_obs, self.n_sample // _FUSED_ROWS)
        for_each_block(blocks, work_fused, "Averaging", in_order=not self.source.is_thread_safe)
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
    from scipy.special import logsumexp

    if isinstance(block, Identity) and weights.are_equal:  # nothing has underflowed
        with np.errstate(divide="ignore"):
            return np.log(block.scores.sum(axis=-1)) - np.log(weights.n_sample)
    return logsumexp(block.log_probabilities() + weights.logs()[:, None], axis=-1)

"""Prediction: the state behind a Predictive, on which the rest of the package works."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._base.arrays import read_only, refuse_rows
from bayesdec._base.blocks import for_each_block, row_blocks
from bayesdec._base.options import require_memory
from bayesdec._base.result import counted
from bayesdec._families.acceleration import fused_mean, kernel_arguments, kernels_for
from bayesdec._families.categorical import Categorical, Identity
from bayesdec._predictive.source import Average, Source
from bayesdec._predictive.weights import Weights

_UNDERFLOW = 1e-280  # smaller means are recomputed from logs
_USUAL_WIDTH = 3  # values per row and draw that the option `block_size` allows for
_LARGE_BLOCK = 2**22  # values, from which on a block is checked against the memory limit
_BLOCK_COPIES = 4  # that the work on a block holds at once
_FUSED_ROWS = 4  # so many times the rows fit when no block of scores is formed


@dataclass(eq=False)
class Prediction:
    """A source, the weights of its draws, and its labels."""

    source: Source
    weights: Weights
    outcomes: pd.Index
    obs: pd.Index
    hypotheses: pd.Index | None = None  # labels of an exact posterior's draws
    _average: Average | None = field(default=None, init=False)

    @property
    def n_obs(self) -> int:
        return len(self.obs)

    @property
    def n_outcome(self) -> int:
        return len(self.outcomes)

    @property
    def n_sample(self) -> int:
        return self.weights.n_sample

    @property
    def has_monte_carlo_error(self) -> bool:
        return self.weights.kind == "sampled" and not self.source.has_exact_mean

    @property
    def has_uncertainty(self) -> bool:
        """Whether there are draws of a posterior to measure it by."""
        return self.weights.kind != "point" and self.source.has_draws

    def kernels(self) -> Any:
        """Return the Numba kernels, if a pass over the draws is large enough for them."""
        return kernels_for(self.n_obs * self.n_outcome, self.n_sample)

    def even_block(self, rows: slice) -> Categorical:
        """Evaluate rows, with weighted draws resampled to equal weights."""
        return self.weights.of(rows).evened(self.source.block(rows))

    def for_each_block(
        self,
        work: Callable[[slice], Any],
        description: str,
        *,
        n_sample: int | None = None,
        in_order: bool = False,
        finish: Callable[[slice, list], None] | None = None,
    ) -> None:
        """Call `work` on blocks of rows that fit, with all draws or `n_sample` of them."""
        width = max(1, max(self.source.width, self.n_outcome) // _USUAL_WIDTH)
        n_sample = n_sample or self.n_sample
        blocks = row_blocks(self.n_obs, n_sample * width)
        n_rows = blocks[0].stop if blocks else 0
        if n_rows * n_sample * width > _LARGE_BLOCK:
            require_memory(
                _BLOCK_COPIES * 8.0 * n_rows * n_sample * max(self.source.width, self.n_outcome),
                f"A block of {counted(n_rows, 'row')} × {counted(n_sample, 'draw')}",
                "Use fewer draws, or a smaller `block_size`.",
            )
        in_order = in_order or not self.source.is_thread_safe
        for_each_block(blocks, work, description, in_order=in_order, finish=finish)

    def average(self) -> Average:
        """Return the cached mean. Every tool calls it first, so no invalid draw gets past."""
        if self._average is None:
            mean = self.source.known_mean() or self._with_logs(self._mean())
            refuse_rows(
                np.isnan(mean.probability),
                self.obs,
                "The model gives no valid probabilities (NaN)",
                "Check these rows' inputs against what the model computes from them, such as a "
                "logarithm of a negative number, and check that cutpoints are ordered.",
            )
            self._average = Average(*map(read_only, mean))
        return self._average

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

    def all_log_weights(self) -> np.ndarray:
        """Return each row's log-weights, (obs, sample)."""
        return self.collect(lambda rows: self.weights.of(rows).logs(), self.n_sample)

    def collect(self, compute: Callable[[slice], np.ndarray], *shape: int) -> np.ndarray:
        """Gather an array (obs, *shape) that is computed block by block."""
        result = np.empty((self.n_obs, *shape))

        def work(rows: slice) -> None:
            result[rows] = compute(rows)

        self.for_each_block(work, "Computing draws")
        return result

    def require_room(self, alternative: str, copies: int = 1) -> None:
        """Refuse to hold every draw of every row, with any weights, if they would not fit."""
        width = self.n_outcome if self.weights.are_shared else self.n_outcome + 1
        size = f"{counted(self.n_sample, 'draw')} of {counted(self.n_obs, 'row')}"
        require_memory(8.0 * copies * self.n_sample * self.n_obs * width, size, alternative)

    def _mean(self) -> np.ndarray:
        mean, kernels = np.zeros((self.n_obs, self.n_outcome)), self.kernels()

        def work(rows: slice) -> None:
            block, weights = self.source.block(rows), self.weights.of(rows)
            if kernels is None:
                mean[rows] = weights.mean(block.probabilities())
            else:
                kernels.mean(*kernel_arguments(kernels, block, weights.values()), mean[rows])

        linear = self.source.linear() if kernels and self.weights.are_shared else None
        fused = linear and fused_mean(
            kernels, linear.family, linear.coefficients, self.weights.values()[0]
        )
        if linear is None or not fused:
            self.for_each_block(work, "Averaging")
            return mean

        def work_fused(rows: slice) -> None:
            if not fused(linear.features(rows), mean[rows]):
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


@dataclass(eq=False, kw_only=True)
class LeftOut(Prediction):
    """The training rows, each under the posterior that the others give."""

    pareto_k: np.ndarray


def _log_mean(block: Categorical, weights: Weights) -> np.ndarray:
    from scipy.special import logsumexp

    if isinstance(block, Identity) and weights.are_equal:  # nothing has underflowed
        with np.errstate(divide="ignore"):
            return np.log(block.scores.sum(axis=-1)) - np.log(weights.n_sample)
    return logsumexp(block.log_probabilities() + weights.logs()[:, None], axis=-1)

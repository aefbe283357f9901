"""Forecasting: the state behind a Forecast, on which the rest of the package works."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from bayesdec._averaging.accelerated import averaged
from bayesdec._averaging.averaged import Averaged
from bayesdec._averaging.dominance import is_dominated
from bayesdec._averaging.moments import means
from bayesdec._averaging.rules import COUNT_RULE_SIZE, RULE_SIZE
from bayesdec._base.arrays import refuse_rows
from bayesdec._base.errors import warn
from bayesdec._families.acceleration import kernels_for
from bayesdec._families.numbers.numeric import Numeric
from bayesdec._families.numbers.search import TIED
from bayesdec._predictive.scored import Scored
from bayesdec._predictive.source import Source
from bayesdec._predictive.weights import Weights

# A tail probability takes NumPy about as long as so many class probabilities.
_REAL_EFFORT, _COUNT_EFFORT = 8, 100


@dataclass(eq=False)
class Forecasting(Scored):
    """A source of numeric distributions, the weights of its draws, and its labels."""

    source: Source[Numeric]
    weights: Weights
    obs: pd.Index
    family: str  # in words
    draw_labels: pd.Index | None = None

    @property
    def n_value(self) -> int:
        return 1

    def validate(self) -> None:
        self.for_each_block(self.averaged, "Checking")

    def kernels(self) -> Any:
        effort = _COUNT_EFFORT if self.is_count else _REAL_EFFORT
        return kernels_for(self.n_obs * effort, self.n_sample)

    @cached_property
    def is_count(self) -> bool:
        with np.errstate(all="ignore"):
            return self.n_obs > 0 and self.source.block(slice(0, 1)).is_discrete

    @property
    def rule_size(self) -> int:
        return COUNT_RULE_SIZE if self.is_count else RULE_SIZE

    def averaged(self, rows: slice) -> Averaged:
        """Evaluate some rows. Every tool goes through here, so no invalid draw gets past."""
        weights = self.weights.of(rows).values()
        return checked(self.source.block(rows), weights, self.kernels(), self.obs, rows)

    def reduce(
        self, compute: Callable[[Averaged, slice], np.ndarray], size: int, *, by_rule: bool = False
    ) -> np.ndarray:
        """Gather an array (obs, size) that is computed from each averaged block."""
        result = self.empty(size)

        def work(rows: slice) -> None:
            with np.errstate(all="ignore"):
                result[rows] = compute(self.averaged(rows), rows)

        n_sample = max(self.n_sample, self.rule_size if by_rule else 1)
        self.for_each_block(work, "Averaging", width=2 * size, n_sample=n_sample)
        return result

    def mean(self) -> np.ndarray:
        """Return each row's mean, with a warning where a few draws dominate it."""

        def compute(block: Averaged, _: slice) -> np.ndarray:
            values = means(block)
            mean = block.average(values)[:, 0]
            is_doubtful = np.isfinite(mean) & is_dominated(values[:, 0], block.weights)
            return np.column_stack([mean, is_doubtful])

        mean, is_doubtful = self.reduce(compute, 2).T
        refuse_rows(
            np.isnan(mean),
            self.obs,
            "The outcome has no mean, since both its tails are too heavy under some draws,",
            "Use the median, quantile(0.5). For a Student t, a prior that keeps nu above 1 helps.",
        )
        if is_doubtful.any():
            warn(
                f"The mean is unreliable in {self.name_rows(is_doubtful)}: a few draws dominate "
                "it, so the true one may be infinite. Quantiles and probabilities remain right."
            )
        return mean.copy()

    def quantile(self, q: np.ndarray) -> np.ndarray:
        """Return the least outcomes (obs, quantile) whose cdf reaches each of `q`."""
        z = scipy.special.ndtri(q)[None] - TIED
        return self.reduce(lambda block, _: block.quantile(z), len(q))

    def tails(self, y: np.ndarray) -> np.ndarray:
        """Return P(Y ≤ y) and P(Y > y), (obs, 2), for one `y` per row."""
        return self.reduce(lambda block, rows: np.hstack(block.tails(y[rows, None])), 2).clip(0, 1)


def checked(
    family: Numeric, weights: np.ndarray, kernels: Any, obs: pd.Index, rows: slice
) -> Averaged:
    """Average a block of these rows, refusing one in which a draw that counts is invalid."""
    with np.errstate(all="ignore"):
        block = averaged(family, weights, accelerate=kernels is not None)
        is_invalid = family.is_invalid()[:, 0]
    if is_invalid.any():
        refuse_rows(
            np.broadcast_to(is_invalid & (weights > 0), family.shape[::2]),
            obs[rows],
            "The parameters define no distribution",
            "One is missing (NaN), infinite or impossible, such as a negative scale or rate, or a "
            "range without probability. Check these rows' inputs, and what is computed from them.",
        )
    return block

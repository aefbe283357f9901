"""The state behind a Forecast, and its summaries over the draws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Self

import numpy as np
import pandas as pd
import scipy

from bayesdec._core.arrays import refuse_rows
from bayesdec._core.errors import InputError, warn
from bayesdec._core.io.record import Record
from bayesdec._distributions.averaging.accelerated import averaged
from bayesdec._distributions.averaging.averaged import Averaged
from bayesdec._distributions.averaging.moments import is_dominated, means
from bayesdec._distributions.averaging.rules import COUNT_RULE_SIZE, RULE_SIZE
from bayesdec._distributions.kernels.dispatch import kernels_for
from bayesdec._distributions.numbers.numeric import Form, Numeric
from bayesdec._distributions.numbers.quantiles import TIED
from bayesdec._predictions.saving import SavedSource, restore_rows, store_rows, store_scores
from bayesdec._predictions.source import Source
from bayesdec._predictions.state import PredictionState

# A tail probability takes NumPy about as long as so many class probabilities.
_REAL_EFFORT, _COUNT_EFFORT = 8, 100


@dataclass(eq=False)
class ForecastState(PredictionState):
    """A source of numeric distributions, the weights of its draws, and its labels."""

    source: Source[Numeric]
    family: str  # in words

    name = "numbers"

    def store(self, record: Record, *, draws: bool) -> None:
        def flat(rows: slice) -> tuple[Form, np.ndarray]:
            if (found := self.averaged(rows).family.flattened()) is None:
                raise InputError(
                    "This forecast is an integral over new groups' effects or latent paths, which "
                    "a file of draws cannot hold. Save a decision without draws, or its cut()."
                )
            return found

        record.meta["family"] = self.family
        if not store_rows(record, self, draws=draws) or not self.n_obs:
            return
        try:
            form, first = flat(slice(0, 1))
            record.meta["form"] = form.to_json()
            store_scores(record, self, lambda rows: flat(rows)[1], first.shape[1])
        except InputError:
            if draws:
                raise

    @classmethod
    def restore(cls, record: Record) -> Self:
        form = Form.from_json(record.meta["form"]) if "scores" in record else None
        return cls(SavedSource(record, form), family=record.meta["family"], **restore_rows(record))

    def kernels(self) -> ModuleType | None:
        return kernels_for(self.n_obs * self.effort, self.n_sample)

    @property
    def effort(self) -> int:
        """The time that a tail probability takes NumPy, as in `Facts`."""
        return _COUNT_EFFORT if self.is_count else _REAL_EFFORT

    def validate(self) -> None:
        self.for_each_block(self.averaged, "Checking")

    @cached_property
    def is_count(self) -> bool:
        with np.errstate(all="ignore"):
            return self.n_obs > 0 and self.source.block(slice(0, 1)).is_discrete

    @property
    def has_counts(self) -> bool:
        return self.is_count

    @property
    def rule_size(self) -> int:
        return COUNT_RULE_SIZE if self.is_count else RULE_SIZE

    def averaged(self, rows: slice) -> Averaged:
        """Evaluate some rows. Every tool goes through here, so no invalid draw gets past."""
        weights = self.weights.of(rows).values()
        return checked(self.source.block(rows), weights, bool(self.kernels()), self.obs, rows)

    def reduce(
        self, compute: Callable[[Averaged, slice], np.ndarray], size: int, *, by_rule: bool = False
    ) -> np.ndarray:
        """Gather an array (obs, size) that is computed from each averaged block."""
        n_sample = max(self.n_sample, self.rule_size if by_rule else 1)
        return self.collect(
            lambda rows: compute(self.averaged(rows), rows),
            size,
            description="Averaging",
            n_sample=n_sample,
            width=2 * size,
        )

    def mean(self) -> np.ndarray:
        """Return each row's mean, with a warning where a few draws dominate it."""

        def compute(block: Averaged, _: slice) -> np.ndarray:
            values = means(block)
            mean = block.average(values)[:, 0]
            is_unreliable = np.isfinite(mean) & is_dominated(values[:, 0], block.weights)
            return np.column_stack([mean, is_unreliable])

        mean, is_unreliable = self.reduce(compute, 2).T
        refuse_rows(
            np.isnan(mean),
            self.obs,
            "The outcome has no mean, since both its tails are too heavy under some draws,",
            "Use the median, quantile(0.5). For a Student t, a prior that keeps nu above 1 helps.",
        )
        if is_unreliable.any():
            warn(
                f"The mean is unreliable in {self.name_rows(is_unreliable)}: a few draws dominate "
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
    family: Numeric, weights: np.ndarray, accelerate: bool, obs: pd.Index, rows: slice
) -> Averaged:
    """Average a block of these rows, refusing one in which a draw that counts is invalid."""
    with np.errstate(all="ignore"):
        block = averaged(family, weights, accelerate=accelerate)
        is_invalid = family.is_invalid()[:, 0]
    if is_invalid.any():
        refuse_rows(
            np.broadcast_to(is_invalid & (weights > 0), family.shape[::2]),
            obs[rows],
            "The parameters define no distribution",
            "One is missing (NaN), infinite or impossible, such as a negative scale or rate, a "
            "fraction of a trial, or a range without probability. Check these rows' inputs, any "
            "action that sets one, and what is computed from them.",
        )
    return block

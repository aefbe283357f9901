"""What all predictions share: rows that are computed in blocks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, fields
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._core.blocks import for_each_block, rows_per_block, split
from bayesdec._core.draws import DrawAxis
from bayesdec._core.errors import InputError, counted, listing
from bayesdec._core.io.record import Record
from bayesdec._core.labels import is_unlabelled, labelled, match_labels, row_order
from bayesdec._core.options import BLOCK_SIZE, require_memory
from bayesdec._core.weights import RESAMPLED_DRAWS, Weights, systematic_resample
from bayesdec._distributions.family import Family
from bayesdec._predictions.responses.domain import Domain
from bayesdec._predictions.source import ALL, Draws, Selector, Source

_USUAL_WIDTH = 3  # values per row and draw that the option `block_size` allows for
_LARGE_BLOCK = 2**22  # values, from which on a block is checked against the memory limit
_BLOCK_COPIES = 4  # that the work on a block holds at once


@dataclass(eq=False, kw_only=True)
class Metadata:
    """What is known about some predictions, and holds for whatever is made from them."""

    pareto_k: np.ndarray | None = None  # (obs,) if each row is left out of the posterior
    groups: np.ndarray | None = None  # (obs,) codes, if rows were declared to belong together
    censoring: np.ndarray | None = None  # (obs, 2) bounds of what can be observed; NaN if unknown
    warnings: tuple[str, ...] = ()  # the warnings that were given on the way to it
    inputs: Mapping[Hashable, Domain] = field(default_factory=dict)  # the model's, by column

    def metadata(self) -> dict[str, Any]:
        """Return these fields, by name."""
        return {each.name: getattr(self, each.name) for each in fields(Metadata)}


@dataclass(eq=False)
class PredictionState(Metadata, ABC):
    """The base of the states behind a Predictive, a Forecast and a Response."""

    source: Source
    weights: Weights
    obs: pd.Index
    draw_labels: pd.Index | None = field(default=None, kw_only=True)  # as in `DrawAxis`

    name: ClassVar[str]  # in saved files
    follows_action: ClassVar[bool] = False  # whether the action changes the outcome

    @property
    def n_value(self) -> int:
        """How many numbers describe one distribution."""
        return 1

    @abstractmethod
    def store(self, record: Record, *, draws: bool) -> None:
        """Record it for the subclass's `restore`: always its summaries and, if asked, its draws."""

    def kernels(self) -> ModuleType | None:
        """Return the Numba kernels, if a pass over the draws is large enough for them."""
        return None

    def validate(self) -> None:
        """Refuse rows that have no valid distribution under some draw."""

    @property
    def classes(self) -> pd.Index | None:
        """The labels of the outcomes, unless those are numbers."""
        return None

    @property
    def has_probabilities(self) -> bool:
        """Whether each row has one probability for each class, whatever is done."""
        return self.classes is not None and not self.follows_action

    @property
    def has_outcome(self) -> bool:
        """Whether anything can be observed of a row."""
        return True

    @property
    def has_counts(self) -> bool:
        """Whether its outcomes are whole numbers, which no action changes."""
        return False

    @property
    def rule_size(self) -> int:
        """About how many values a row takes when a function of its outcome is averaged."""
        return self.n_value

    @property
    def n_obs(self) -> int:
        return len(self.obs)

    @property
    def n_sample(self) -> int:
        return self.weights.n_sample

    @property
    def draws(self) -> DrawAxis:
        return DrawAxis(self.weights.n_chain, self.weights.n_draw, self.draw_labels)

    @property
    def hypotheses(self) -> pd.Index | None:
        """The labels of an exact posterior's draws."""
        return self.draw_labels if self.weights.kind == "exact" else None

    @property
    def has_monte_carlo_error(self) -> bool:
        return self.weights.kind == "sampled" and not self.source.facts.has_exact_mean

    @property
    def has_uncertainty(self) -> bool:
        """Whether there are draws of a posterior to measure it by."""
        facts = self.source.facts
        return self.weights.kind != "point" and facts.has_draws and not facts.is_simulated

    def require_posterior(self, purpose: str) -> None:
        """Refuse a point estimate, and simulated outcomes."""
        self.weights.require_posterior(purpose)
        if self.source.facts.is_simulated:
            raise InputError(
                f"{purpose} needs each draw's distribution, but simulated outcomes do not tell the "
                "parameters' uncertainty from the outcome's own noise. Use fit.forecast or "
                "Forecast.from_distribution."
            )

    def describe(self) -> list[str]:
        """Word its rows and draws, for a title."""
        weights, parts = self.weights, [counted(self.n_obs, "row")]
        if weights.kind == "sampled":
            draws = counted(weights.n_draw, "draw" if weights.are_equal else "weighted draw")
            parts.append(f"{counted(weights.n_chain, 'chain')} of {draws}")
        elif weights.kind == "exact":
            n = weights.n_sample
            parts.append("1 hypothesis" if n == 1 else f"{n:,} hypotheses")
        return parts

    def name_rows(self, marked: np.ndarray) -> str:
        """Count and list some rows, for a warning."""
        rows = np.flatnonzero(marked)
        return f"{counted(len(rows), 'row')}, {listing(self.obs[rows[:9]])}"

    def for_each_block(
        self,
        work: Callable[[slice], object],
        description: str,
        *,
        n_sample: int | None = None,
        width: int = 1,
        in_order: bool = False,
        finish: Callable[[slice, list], None] | None = None,
        is_seeded: bool = False,
    ) -> None:
        """Call `work` on blocks of rows that fit, with all draws or `n_sample` of them.

        `width` is how many values the work itself holds per row and draw. Work that `is_seeded`
        runs in order, on blocks that no option changes.
        """
        step = self._block_rows(n_sample, width, BLOCK_SIZE if is_seeded else None)
        blocks = split(slice(0, self.n_obs), step)
        in_order = in_order or is_seeded or not self.source.facts.is_thread_safe
        for_each_block(blocks, work, description, in_order=in_order, finish=finish)

    def add_up(
        self,
        total: np.ndarray,
        work: Callable[[list[slice]], np.ndarray],
        description: str,
        n_rows: int,
        n_sample: int | None = None,
    ) -> None:
        """Add to `total`, in order, what `work` gives for the blocks of every `n_rows` rows.

        The blocks ignore the option `block_size`, so that a seeded simulation is always the same.
        """
        step = self._block_rows(n_sample, 1, BLOCK_SIZE)
        for_each_block(
            split(slice(0, self.n_obs), n_rows),
            lambda rows: work(split(rows, step)),
            description,
            in_order=not self.source.facts.is_thread_safe,
            gather=lambda part: np.add(total, part, out=total),
        )

    def _block_rows(self, n_sample: int | None, width: int, size: int | None) -> int:
        held = max(self.source.facts.width, self.n_value, width)
        width = max(1, held // _USUAL_WIDTH)
        n_sample = n_sample or self.n_sample
        n_rows = min(self.n_obs, rows_per_block(n_sample * width, size))
        if n_rows * n_sample * width > _LARGE_BLOCK:
            require_memory(
                _BLOCK_COPIES * 8.0 * n_rows * n_sample * held,
                f"A block of {counted(n_rows, 'row')} × {counted(n_sample, 'draw')}",
                "Use fewer draws, or a smaller `block_size`.",
            )
        return max(n_rows, 1)

    def picked_draws(
        self, size: int | None, rng: np.random.Generator, purpose: str
    ) -> tuple[Draws, tuple[int, int]]:
        """Return equally weighted draws, and how they form chains."""
        weights = self.weights
        shared = weights.shared(purpose)
        if size is None and weights.are_equal and weights.kind == "sampled":
            return ALL, (weights.n_chain, weights.n_draw)
        size = size or max(RESAMPLED_DRAWS, weights.n_sample)
        require_memory(
            64.0 * size * max(self.n_value, self.source.facts.width),
            f"Simulating {counted(size, 'draw')}",
            "Ask for fewer.",
        )
        return rng.permutation(systematic_resample(shared, size)), (1, size)

    def by_draw(self, values: np.ndarray, name: str, **axes: pd.Index) -> xr.DataArray:
        """Label values (sample, obs, ...). Unequal weights become a coordinate."""
        weights, shape = self.weights, (self.weights.n_chain, self.weights.n_draw)
        values = values.reshape(*shape, *values.shape[1:])
        draws = labelled(values, name, **self.draws.coords(), obs=self.obs, **axes)
        if weights.are_equal:
            return draws
        if weights.are_shared:
            return draws.assign_coords(weight=(("chain", "draw"), weights.values().reshape(shape)))
        by_row = np.exp(self.all_log_weights()).T.reshape(*shape, self.n_obs)
        return draws.assign_coords(weight=(("chain", "draw", "obs"), by_row))

    def all_log_weights(self) -> np.ndarray:
        """Return each row's log-weights, (obs, sample)."""
        return self.collect(lambda rows: self.weights.of(rows).logs(), self.n_sample)

    def empty(self, *shape: int) -> np.ndarray:
        """Make room for a result (obs, *shape), or refuse it."""
        what = f"A result of shape {(self.n_obs, *shape)}"
        require_memory(8.0 * self.n_obs * math.prod(shape), what, "Pass fewer rows at a time.")
        return np.empty((self.n_obs, *shape))

    def collect(
        self,
        compute: Callable[[slice], np.ndarray],
        *shape: int,
        description: str = "Computing draws",
        n_sample: int | None = None,
        width: int = 1,
        is_seeded: bool = False,
    ) -> np.ndarray:
        """Fill an array (obs, *shape), block by block. The options are `for_each_block`'s."""
        result = self.empty(*shape)

        def work(rows: slice) -> None:
            with np.errstate(all="ignore"):
                result[rows] = compute(rows)

        self.for_each_block(work, description, n_sample=n_sample, width=width, is_seeded=is_seeded)
        return result

    def require_room(self, alternative: str, copies: int = 1) -> None:
        """Refuse to hold every draw of every row, with any weights, if they would not fit."""
        width = self.n_value if self.weights.are_shared else self.n_value + 1
        size = f"{counted(self.n_sample, 'draw')} of {counted(self.n_obs, 'row')}"
        require_memory(8.0 * copies * self.n_sample * self.n_obs * width, size, alternative)


@dataclass(eq=False)
class Part:
    """Some rows under some draws, evaluated when first needed."""

    whole: PredictionState
    rows: slice
    draws: Draws = field(default_factory=lambda: ALL)
    _family: Family | None = field(default=None, init=False)

    @property
    def family(self) -> Any:
        if self._family is None:
            self._family = self.whole.source.block(self.rows, self.draws)
        return self._family

    @property
    def weights(self) -> Weights:
        """Those of all draws; draws that were picked count equally."""
        if isinstance(self.draws, slice):
            return self.whole.weights.of(self.rows)
        return Weights("sampled", 1, len(self.draws))


class Order(NamedTuple):
    """The indexers that put one prediction's rows, and any classes, in another's order."""

    rows: Selector
    outcomes: np.ndarray  # empty for numbers


def order_like(
    other: PredictionState, reference: PredictionState, name: str, *, classes: bool = True
) -> Order:
    """Find where `other` has the reference's rows and classes."""
    outcomes = np.empty(0, np.intp)
    if classes and other.follows_action != reference.follows_action:
        raise InputError(
            f"{name} and the reference differ in whether the action changes the outcome. Make "
            "both with the same `do`."
        )
    if classes and other.classes is not None and reference.classes is not None:
        outcomes = match_labels(other.classes, reference.classes, name, "outcomes")
    elif classes and other.classes is not reference.classes:
        raise InputError(
            f"{name} and the reference are a Predictive and a Forecast. Give all as one of the "
            "two; forecast.cut(edges) makes classes."
        )
    if is_unlabelled(reference.obs) and other.n_obs == reference.n_obs:  # so they go by position
        rows = row_order(reference.obs, reference.n_obs, other.obs, "The reference")
        return Order(rows, outcomes)
    return Order(row_order(other.obs, other.n_obs, reference.obs, name), outcomes)

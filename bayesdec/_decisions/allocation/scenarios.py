"""Scenarios: joint futures of all rows, in which any plan's total loss can be read off."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesdec._core.blocks import for_each_block, rows_per_block, split
from bayesdec._core.errors import InputError
from bayesdec._core.options import BLOCK_SIZE, require_memory
from bayesdec._decisions.loss.loss import Loss
from bayesdec._decisions.loss.matrices.tabular import TabularLoss
from bayesdec._decisions.state import DecisionState
from bayesdec._predictions.source import ALL, Draws, Selector

_FEWEST, _MOST = 10_000, 40_000  # scenarios; few rows get more than the fewest
_IN_ALL = 2**20  # rows × scenarios that are aimed at, between those two
_LIMIT = 1.000001e6  # scenarios that a high level may ask for: a million, and room for rounding
_FEWEST_REUSED = 200  # draws, from which on a block is simulated again and not made wider
_IN_TAIL = 100  # scenarios, at least, among the worst


def n_scenarios(state: DecisionState, level: float) -> int:
    """Return how many to simulate. If the draws are fewer, each serves equally often."""
    size = max(
        np.clip(_IN_ALL // max(len(state.choice), 1), _FEWEST, _MOST), _IN_TAIL / (1 - level)
    )
    if size > _LIMIT and state.prediction.has_outcome:
        raise InputError(
            f"cvar={level} would take {size:,.0f} simulations. The highest is "
            f"{1 - _IN_TAIL / _LIMIT:g}."
        )
    n_sample = state.prediction.n_sample
    return int(np.ceil(round(size) / n_sample)) * n_sample


@dataclass(frozen=True, eq=False)
class _PackedOutcomes:
    """Numbers (obs, scenario); or classes, as bits (bit, obs, scenario / 8)."""

    values: np.ndarray
    size: int

    @classmethod
    def empty(cls, n_obs: int, size: int, n_classes: int | None) -> Self:
        if n_classes is None:
            return cls(np.empty((n_obs, size)), size)
        return cls(np.empty(((n_classes - 1).bit_length() or 1, n_obs, -(-size // 8)), "u1"), size)

    def put(self, rows: slice, outcomes: np.ndarray) -> None:
        if self.values.ndim == 2:
            self.values[rows] = outcomes
        for bit, plane in enumerate(self.values if self.values.ndim == 3 else ()):
            plane[rows] = np.packbits(outcomes & (1 << bit), axis=1)

    def take(self, rows: Selector, at: Selector) -> np.ndarray:
        if self.values.ndim == 2:
            return self.values[rows][:, at]
        packed = self.values[:, rows]
        if isinstance(at, slice):
            bits = np.unpackbits(packed, axis=2, count=self.size)
        else:
            bits = (packed.take(at >> 3, axis=2) >> (7 - at % 8).astype("u1")) & 1
        return bits[0] if len(bits) == 1 else np.tensordot(1 << np.arange(len(bits)), bits, 1)


@dataclass(frozen=True, eq=False)
class Scenarios:
    """Scenarios that are the draws of the loss itself; the subclasses simulate outcomes.

    A forbidden action's losses may be anything.
    """

    loss: Loss
    n_obs: int
    draws: np.ndarray  # (scenario,) of the posterior
    weights: np.ndarray  # (scenario,)

    def losses(self, rows: np.ndarray, choice: np.ndarray) -> np.ndarray:
        """Return the losses (obs, scenario) of an action for each of some rows."""
        losses = self._drawn[rows, choice]
        return losses if len(self.draws) == losses.shape[1] else losses[:, self.draws]

    def totals(self, rows: np.ndarray, choice: np.ndarray) -> np.ndarray:
        """Sum those over the rows, (scenario,)."""
        total = np.zeros(len(self.draws))
        self._in_blocks(
            len(rows), len(total), lambda i: self._sum(rows[i], choice[i]), total.__iadd__
        )
        return total

    def expected(self, weights: np.ndarray) -> np.ndarray:
        """Return each action's weighted sum of losses (obs, action). Most weights are 0."""
        at, found = np.flatnonzero(weights), list[np.ndarray]()
        self._in_blocks(self.n_obs, len(at), lambda i: self._mean(i, at, weights[at]), found.append)
        return np.concatenate(found)

    def _sum(self, rows: np.ndarray, choice: np.ndarray) -> np.ndarray:
        return np.ones(len(rows)) @ self.losses(rows, choice)  # which is faster than a sum

    def _mean(self, rows: slice, at: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._drawn[rows, :, self.draws[at]] @ weights

    @cached_property
    def _drawn(self) -> np.ndarray:
        return self.loss.source.block(ALL).losses  # type: ignore[attr-defined]

    @staticmethod
    def _in_blocks(n_rows: int, size: int, work: Callable, gather: Callable) -> None:
        with np.errstate(invalid="ignore"):
            for rows in split(slice(0, n_rows), rows_per_block(size, BLOCK_SIZE)):
                gather(work(rows))


@dataclass(frozen=True, eq=False)
class _Simulated(Scenarios):
    arms: list[_PackedOutcomes]  # one for each action, if that changes them

    def losses(self, rows: Selector, choice: np.ndarray, at: Selector = ALL) -> np.ndarray:
        if not len(choice):  # on which a user's function need not work
            return np.empty((0, len(self.draws)))
        outcomes = self.arms[0].take(rows, at)
        for action in np.unique(choice) if len(self.arms) > 1 else ():
            outcomes = np.where(
                choice[:, None] == action, self.arms[action].take(rows, at), outcomes
            )
        return self.loss.realized(outcomes, rows, choice, self.draws[at])

    def _mean(self, rows: slice, at: np.ndarray, weights: np.ndarray) -> np.ndarray:
        plans = np.arange(len(self.loss.actions))[:, None].repeat(rows.stop - rows.start, axis=1)
        return np.column_stack([self.losses(rows, plan, at) @ weights for plan in plans])


class _Tabular(_Simulated):
    """A table's losses follow from how often each class occurs."""

    loss: TabularLoss

    def _sum(self, rows: np.ndarray, choice: np.ndarray) -> np.ndarray:
        table, classes = (
            self._finite(self.loss.by_outcome(choice, rows)),
            self.arms[0].take(rows, ALL),
        )
        extras = ((table[:, k] - table[:, 0]) @ (classes == k) for k in range(1, table.shape[1]))
        return table[:, 0].sum() + sum(extras)

    def _mean(self, rows: slice, at: np.ndarray, weights: np.ndarray) -> np.ndarray:
        table, classes = self._finite(self.loss.of(rows)), self.arms[0].take(rows, at)
        shares = np.zeros((len(classes), table.shape[1], 1))
        for k in range(1, table.shape[1]):
            shares[:, k, 0] = (classes == k) @ weights
        return table[:, 0] * weights.sum() + ((table - table[:, :1]) * shares).sum(axis=1)

    @staticmethod
    def _finite(table: np.ndarray) -> np.ndarray:
        return np.where(np.isinf(table), 0.0, table)  # an allowed action's inf never occurs


def scenarios_of(state: DecisionState, size: int, rng: np.random.Generator) -> Scenarios:
    """Simulate every row's outcome under `size` draws. A loss without outcomes has its own."""
    prediction, loss, n_obs = state.prediction, state.loss, len(state.choice)
    if not prediction.has_outcome:
        weights = prediction.weights.shared("`cvar`")
        return Scenarios(loss, n_obs, np.flatnonzero(weights), weights[weights > 0])
    n_arms = len(loss.actions) if prediction.follows_action else 1
    n_classes = None if prediction.classes is None else len(prediction.classes)
    require_memory(
        1.0 * n_arms * n_obs * _PackedOutcomes.empty(1, 8, n_classes).values.nbytes / 8 * size,
        f"Simulating {size:,} outcomes of {n_obs:,} rows for `cvar`",
        "Pass fewer rows or a lower `cvar`; or give draws of the losses to bd.decide_draws.",
    )
    weights, facts = prediction.weights, prediction.source.facts
    draws: Draws = ALL  # each of which serves so many times, if it can
    times = size // prediction.n_sample
    if not weights.are_equal or facts.shares_effects or prediction.n_sample < _FEWEST_REUSED:
        draws, times = np.sort(prediction.picked_draws(size, rng, "`cvar`")[0]), 1
    effects, seed = rng.integers(2**63, size=2).tolist()

    def simulated(action: int) -> _PackedOutcomes:
        source = loss.under(prediction, np.full(n_obs, action)).source.simulating(effects)
        outcomes = _PackedOutcomes.empty(n_obs, size, n_classes)

        def work(rows: slice) -> None:
            stream = np.random.default_rng([seed, rows.start])
            outcomes.put(rows, source.block(rows, draws).simulate_often(stream, times))

        blocks = split(slice(0, n_obs), rows_per_block(size * facts.width, BLOCK_SIZE))
        for_each_block(blocks, work, "Simulating outcomes", in_order=not facts.is_thread_safe)
        return outcomes

    kind = _Simulated if loss.as_table() is None else _Tabular
    picks = np.tile(np.arange(prediction.n_sample)[draws], times)
    return kind(loss, n_obs, picks, np.full(size, 1 / size), [*map(simulated, range(n_arms))])

"""The loss that is a table of outcomes × actions, and its expectation.

It is linear in the probabilities, so its expectation needs only their mean.

Probabilities are (obs, outcome, sample), losses (1 or obs, outcome, action), and results
(obs, action, sample).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesdec._core.arrays import EPS, of_choice, read_only
from bayesdec._core.errors import InputError
from bayesdec._core.io.record import Record
from bayesdec._core.labels import label_index
from bayesdec._core.numerics.ties import cheapest, last_true
from bayesdec._core.result import wrap
from bayesdec._core.weights import Weights
from bayesdec._decisions.loss.loss import Contest, Loss, reduce_draws
from bayesdec._decisions.loss.matrices.binding import aligned
from bayesdec._decisions.loss.matrices.matrix import LossMatrix
from bayesdec._decisions.loss.matrices.state import LossMatrixState
from bayesdec._distributions.categorical import Categorical
from bayesdec._distributions.kernels.dispatch import kernel_arguments
from bayesdec._distributions.numbers.numeric import Pair
from bayesdec._predictions.source import ALL, Average, Draws, Selector
from bayesdec._predictions.state import Order, Part, PredictionState

# A probability below 1/256 is taken to carry this many roundings of its own size; a larger
# one half a rounding of 1, since it may have been computed as 1 - p.
RELATIVE_ROUNDINGS = 128.0
# Relative error allowed for our own sums over the draws.
ARITHMETIC = 32 * EPS


def expected_loss(
    p: np.ndarray, loss: np.ndarray, possible: np.ndarray | None = None
) -> np.ndarray:
    """Average each action's loss over the outcomes, with 0 × inf = 0.

    `possible` marks the outcomes that can occur, in case their probability underflowed.
    """
    forbidden = np.isinf(loss)
    if not forbidden.any():
        return loss.swapaxes(1, 2) @ p
    expected = np.where(forbidden, 0.0, loss).swapaxes(1, 2) @ p
    expected[forbidden.swapaxes(1, 2) @ (p > 0 if possible is None else possible)] = np.inf
    return expected


def regret(loss: np.ndarray) -> np.ndarray:
    """Subtract each outcome's least loss. This changes no choice, and removes common offsets."""
    least = loss.min(axis=-1, keepdims=True)
    return loss - np.where(np.isinf(least), 0.0, least)


def loss_slack(loss: np.ndarray, loss_rounding: float) -> np.ndarray:
    """Bound the error in each loss, per unit of probability."""
    slack = np.abs(loss) * loss_rounding / 2 + regret(loss) * ARITHMETIC
    return np.where(np.isinf(loss), 0.0, slack)


def best_action(
    p: np.ndarray,
    loss: np.ndarray,
    rounding: tuple[float, float],
    possible: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the action of least expected loss (obs, sample), and all expected regrets.

    Actions that the `rounding` of the probabilities and of the losses cannot tell apart are
    tied, and the last of them wins.
    """
    regrets = regret(loss)
    expected = expected_loss(p, regrets, possible)
    p_error = rounding[0] * np.minimum(0.5, RELATIVE_ROUNDINGS * p) * (p < 1)
    slack = expected_loss(p_error, np.where(np.isinf(regrets), 0.0, regrets))
    slack += expected_loss(p, loss_slack(loss, rounding[1]))
    tied = expected - slack <= (expected + slack).min(axis=1, keepdims=True)
    return last_true(tied, axis=1), expected


def mean_loss(average: Average, loss: np.ndarray) -> np.ndarray:
    """Return the expected losses (obs, action) under averaged probabilities."""
    if np.isinf(loss).any():
        possible = average.log_probability[..., None] > -np.inf
        return expected_loss(average.probability[..., None], loss, possible)[..., 0]
    if len(loss) == 1:
        return average.probability @ loss[0]
    return np.einsum("nk,nka->na", average.probability, loss)


def tie_reach(loss: np.ndarray, rounding: tuple[float, float]) -> float:
    """Return a gap beyond which `best_action` never finds two expected losses tied."""
    finite = loss if np.isfinite(loss.sum()) else np.where(np.isinf(loss), 0.0, loss)
    largest = max(finite.max(initial=0), -finite.min(initial=0))
    return float(4 * largest * (loss.shape[1] * rounding[0] + rounding[1] + ARITHMETIC))


def choose(
    average: Average, loss: np.ndarray, expected: np.ndarray, rounding: tuple[float, float]
) -> np.ndarray:
    """Return `best_action` under the mean, spending its care only on rows near a tie."""
    choice, least = cheapest(expected)
    least += tie_reach(loss, rounding)
    contenders = np.zeros(len(choice), dtype=np.int32)
    for column in expected.T:
        contenders += column <= least
    near = np.flatnonzero(contenders > 1)
    p, log_p = (array[near, :, None] for array in average)
    own = loss if len(loss) == 1 else loss[near]
    choice[near] = best_action(p, own, rounding, log_p > -np.inf)[0][:, 0]
    return choice


@dataclass(frozen=True, eq=False)
class TabularLoss(Loss):
    """Losses (obs, outcome, action), with one row if all rows are alike."""

    values: np.ndarray
    rounding: float  # of the dtype that the user's losses had

    name = "table"

    def as_table(self) -> Self:
        return self

    def mean_table(self, prediction: PredictionState) -> tuple[np.ndarray, np.ndarray]:
        return self.values, (self.values == self.values[:, :1]).all(axis=(0, 1))

    def store(self, record: Record) -> None:
        super().store(record)
        record.meta["loss"]["rounding"] = self.rounding
        values = self.values[0] if len(self.values) == 1 else self.values
        record.put("loss", values, *("obs", "outcome", "action")[-values.ndim :])

    @classmethod
    def restore(cls, record: Record, prediction: PredictionState) -> Self:
        meta, values = record.meta["loss"], np.array(record["loss"], ndmin=3, copy=None)
        return cls(record.axis("action"), meta["reject"], read_only(values), meta["rounding"])

    def labelled(self, prediction: PredictionState) -> LossMatrix:
        def part(columns: slice) -> LossMatrixState:
            values, actions = self.values[..., columns], label_index(self.actions[columns])
            labels = (prediction.classes, actions, self.rounding)
            if len(values) == 1:
                return LossMatrixState(values[0], *labels)
            return LossMatrixState(values, *labels, prediction.obs, np.ones(values.shape[1:], bool))

        if self.reject != len(self.actions) - 1:  # elsewhere, its name will tell
            return wrap(LossMatrix, part(slice(None)))
        return wrap(LossMatrix, replace(part(slice(-1)), reject=part(slice(-1, None))))

    @classmethod
    def bound(cls, table: LossMatrixState, outcomes: pd.Index, obs: pd.Index) -> Self:
        """Put a matrix in the order of these outcomes and rows."""
        return cls(*aligned(table, outcomes, obs))

    def moved(self, lead: PredictionState, other: PredictionState, order: Order) -> Self:
        rows = order.rows if isinstance(order.rows, slice) else np.argsort(order.rows)
        return replace(self, values=self.of(rows)[:, np.argsort(order.outcomes)])

    def narrowed(self, rows: slice) -> Self:
        return replace(self, values=self.of(rows))

    def assess(self, prediction: Any, action: int | np.ndarray) -> Pair:
        expected = mean_loss(prediction.average(), self.values[..., action, None])[:, 0]
        return expected, np.zeros(len(expected), bool)

    def by_outcome(self, choice: np.ndarray, rows: Selector = slice(None)) -> np.ndarray:
        """Return the losses (obs, outcome) of each row's chosen action."""
        table = self.of(rows)
        return table[0 if len(table) == 1 else np.arange(len(choice)), :, choice]

    def of(self, rows: Selector) -> np.ndarray:
        """Return the losses of some rows, or the one row that all share."""
        return _of(self.values, rows)

    def per_draw(self, part: Part, actions: np.ndarray | None = None) -> np.ndarray:
        block, table = part.family, self.of(part.rows)
        if actions is not None:
            table = np.take_along_axis(table, actions[:, None], axis=2)
        return expected_loss(block.probabilities(), table, _possible(block, table))

    def realized(
        self, outcome: np.ndarray, rows: Selector, choice: np.ndarray, draws: Draws = ALL
    ) -> np.ndarray:
        return np.take_along_axis(self.by_outcome(choice, rows), outcome, axis=1)

    def expected(self, prediction: Any) -> np.ndarray:
        return mean_loss(prediction.average(), self.values)

    def value_of_outcome(self, prediction: Any, choice: np.ndarray) -> np.ndarray:
        regrets = mean_loss(prediction.average(), regret(self.values))
        return of_choice(regrets, choice)

    def choose(self, prediction: Any, expected: np.ndarray) -> np.ndarray:
        roundings = (prediction.source.facts.rounding, self.rounding)
        return choose(prediction.average(), self.values, expected, roundings)

    def is_tied(self, prediction: Any, expected: np.ndarray, choice: np.ndarray) -> np.ndarray:
        roundings = (prediction.source.facts.rounding, self.rounding)
        backwards = choose(
            prediction.average(), self.values[..., ::-1], expected[:, ::-1], roundings
        )
        return backwards != len(self.actions) - 1 - choice

    def best_per_draw(
        self, block: Categorical, rows: Selector, rounding: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the best action (obs, sample) by the rule for ties, and every action's regret."""
        table = self.of(rows)
        return best_action(
            block.probabilities(), table, (rounding, self.rounding), _possible(block, table)
        )

    def contest(
        self, prediction: PredictionState, pairs: np.ndarray, edges: np.ndarray
    ) -> Callable[[slice], Contest]:
        source = prediction.source

        def exactly(block: Categorical, weights: Weights, rows: Selector) -> Contest:
            best, regrets = self.best_per_draw(block, rows, source.facts.rounding)
            return reduce_draws(regrets, best, weights, pairs[rows], edges)

        kernels = None if np.isinf(self.values).any() else prediction.kernels()
        if kernels is None:
            return lambda rows: exactly(source.block(rows), prediction.weights.of(rows), rows)
        near = tie_reach(self.values, (source.facts.rounding, self.rounding))
        regrets = np.ascontiguousarray(regret(self.values))

        def by_kernel(rows: slice) -> Contest:
            block, weights = source.block(rows), prediction.weights.of(rows)
            arguments = kernel_arguments(kernels, block, weights.values())
            *parts, tied = kernels.spread(*arguments, _of(regrets, rows), pairs[rows], near, edges)
            if tied.any():
                at = np.flatnonzero(tied)
                near_ties = block.select(lambda scores: scores[at])
                exact = exactly(near_ties, weights.within(at), rows.start + at)
                for part, values in zip(parts, exact, strict=True):
                    part[at] = values
            return Contest(*parts)

        return by_kernel


def require_tabular(loss: Loss) -> TabularLoss:
    """Refuse any other loss, for the tools that read the whole table."""
    if (table := loss.as_table()) is None:
        raise InputError(
            "This needs a table of classes × actions: a Predictive with a LossMatrix, or with a "
            "LossFunction that has listed actions and no `per_draw` values. The action must "
            "leave the outcome alone."
        )
    return table


def _of(table: np.ndarray, rows: Selector) -> np.ndarray:
    return table if len(table) == 1 else table[rows]


def _possible(block: Categorical, table: np.ndarray) -> np.ndarray | None:
    """Mark the outcomes that each draw allows, if the loss forbids anything."""
    return block.log_probabilities() > -np.inf if np.isinf(table).any() else None

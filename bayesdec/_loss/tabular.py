"""The loss that is a table of outcomes × actions.

It is linear in the probabilities, so its expectation needs only their mean.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesdec._base.arrays import of_choice
from bayesdec._base.errors import InputError
from bayesdec._families.acceleration import kernel_arguments
from bayesdec._families.categorical import Categorical
from bayesdec._loss import expectation
from bayesdec._loss.loss import Contest, Cost, Loss, reduce_draws
from bayesdec._predictive.prediction import Prediction
from bayesdec._predictive.scored import Part
from bayesdec._predictive.source import ALL, Draws
from bayesdec._predictive.weights import Weights


@dataclass(frozen=True, eq=False)
class TabularLoss(Loss):
    """Losses (obs, outcome, action), with one row if all rows are alike."""

    values: np.ndarray
    rounding: float  # of the dtype that the user's losses had

    @property
    def width(self) -> int:
        return len(self.actions)

    def by_outcome(self, choice: np.ndarray, rows: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Return the losses (obs, outcome) of each row's chosen action."""
        table = self.of(rows)
        return table[0 if len(table) == 1 else np.arange(len(choice)), :, choice]

    def of(self, rows: slice | np.ndarray) -> np.ndarray:
        """Return the losses of some rows, or the one row that all share."""
        return _of(self.values, rows)

    def per_draw(self, part: Part, actions: np.ndarray | None = None) -> np.ndarray:
        block, table = part.family, self.of(part.rows)
        if actions is not None:
            table = np.take_along_axis(table, actions[:, None], axis=2)
        return expectation.expected_loss(block.probabilities(), table, _possible(block, table))

    def realized(
        self, outcome: np.ndarray, rows: slice | np.ndarray, choice: np.ndarray, draws: Draws = ALL
    ) -> np.ndarray:
        return np.take_along_axis(self.by_outcome(choice, rows), outcome, axis=1)

    def expected(self, prediction: Prediction) -> np.ndarray:
        return expectation.mean_loss(prediction.average(), self.values)

    def value_of_outcome(self, prediction: Prediction, choice: np.ndarray) -> np.ndarray:
        regrets = expectation.mean_loss(prediction.average(), expectation.regret(self.values))
        return of_choice(regrets, choice)

    def choose(self, prediction: Prediction, expected: np.ndarray) -> np.ndarray:
        roundings = (prediction.source.rounding, self.rounding)
        return expectation.choose(prediction.average(), self.values, expected, roundings)

    def is_tied(
        self, prediction: Prediction, expected: np.ndarray, choice: np.ndarray
    ) -> np.ndarray:
        roundings = (prediction.source.rounding, self.rounding)
        backwards = expectation.choose(
            prediction.average(), self.values[..., ::-1], expected[:, ::-1], roundings
        )
        return backwards != len(self.actions) - 1 - choice

    def best_per_draw(
        self, block: Categorical, rows: slice | np.ndarray, rounding: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the best action (obs, sample) by the rule for ties, and every action's regret."""
        table = self.of(rows)
        return expectation.best_action(
            block.probabilities(), table, (rounding, self.rounding), _possible(block, table)
        )

    def contest(
        self, prediction: Prediction, pairs: np.ndarray, edges: np.ndarray
    ) -> Callable[[slice], Contest]:
        source = prediction.source

        def exactly(block: Categorical, weights: Weights, rows: slice | np.ndarray) -> Contest:
            best, regrets = self.best_per_draw(block, rows, source.rounding)
            return reduce_draws(regrets, best, weights, pairs[rows], edges)

        kernels = None if np.isinf(self.values).any() else prediction.kernels()
        if kernels is None:
            return lambda rows: exactly(source.block(rows), prediction.weights.of(rows), rows)
        near = expectation.tie_reach(self.values, (source.rounding, self.rounding))
        regrets = np.ascontiguousarray(expectation.regret(self.values))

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


def require_tabular(loss: Cost) -> TabularLoss:
    """Refuse any other loss, for the tools that read the whole table."""
    if not isinstance(loss, TabularLoss):
        raise InputError(
            "This needs a table of classes × actions: a Predictive with a LossMatrix, or with a "
            "LossFunction that has listed actions and no `per_draw` values."
        )
    return loss


def _of(table: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    return table if len(table) == 1 else table[rows]


def _possible(block: Categorical, table: np.ndarray) -> np.ndarray | None:
    """Mark the outcomes that each draw allows, if the loss forbids anything."""
    return block.log_probabilities() > -np.inf if np.isinf(table).any() else None

"""A loss function over listed actions."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from bayesdec._base.arrays import refuse_rows
from bayesdec._loss.functions.free import ByFunction, warn_if_dominated
from bayesdec._loss.functions.named import Linear, Squared
from bayesdec._loss.functions.pricing import Priced
from bayesdec._loss.loss import Loss
from bayesdec._predictive.scored import Part, Scored
from bayesdec._predictive.source import ALL, Draws


@dataclass(frozen=True, eq=False)
class ListedLoss(ByFunction, Loss):
    """The function is called with one action's label at a time."""

    @property
    def width(self) -> int:
        return self.pricing.width + len(self.actions)

    def per_draw(self, part: Part, actions: np.ndarray | None = None) -> np.ndarray:
        wanted = np.arange(len(self.actions)) if actions is None else np.unique(actions)
        with np.errstate(all="ignore"):
            priced = self.pricing.on(part)
            losses = np.concatenate(
                [priced.by_draw(a) for a in self.actions[wanted].tolist()], axis=1
            )
        if actions is None:
            return losses
        return np.take_along_axis(losses, np.searchsorted(wanted, actions)[..., None], axis=1)

    def realized(
        self, outcome: np.ndarray, rows: slice | np.ndarray, choice: np.ndarray, draws: Draws = ALL
    ) -> np.ndarray:
        y, labels = self.pricing.numbers(outcome)[:, None], self.actions.tolist()
        positions = (
            np.arange(*rows.indices(len(self.pricing.obs))) if isinstance(rows, slice) else rows
        )
        n_sample = outcome.shape[1] if self.n_draws is None else len(np.arange(self.n_draws)[draws])
        losses = np.empty((len(choice), n_sample))
        for action in np.unique(choice):
            own = choice == action
            losses[own] = self.pricing.value(y[own], labels[action], positions[own], draws)[:, 0]
        return losses

    def expected(self, prediction: Scored) -> np.ndarray:
        labels = self.actions.tolist()
        found = self.gather(
            prediction, lambda priced: np.column_stack(priced.expected(labels)), len(labels) + 1
        )
        if isinstance(self.pricing, Squared | Linear):
            problem = (
                "Every action's expected loss is infinite, since the outcome's tails are too heavy,"
            )
            remedy = "Leave the action free, or write a loss with a cap."
            refuse_rows(np.isinf(found[:, :-1]).all(axis=1), prediction.obs, problem, remedy)
        warn_if_dominated(prediction, found[:, -1])
        return np.ascontiguousarray(found[:, :-1])

    def value_of_outcome(self, prediction: Scored, choice: np.ndarray) -> np.ndarray:
        labels = self.actions.tolist()

        def compute(priced: Priced) -> np.ndarray:
            own = choice[priced.part.rows, None, None]

            def regret(y: np.ndarray) -> Any:
                losses = [priced.integrand(label)(y) for label in labels]
                chosen = reduce(np.add, (np.where(own == a, losses[a], 0) for a in np.unique(own)))
                least = reduce(np.minimum, losses)
                return np.where(chosen == least, 0.0, chosen - least)

            return priced.rule.mean(regret)[:, None]

        return self.gather(prediction, compute, 1)[:, 0]

"""Decided: what the states behind a Decision share, whether its actions are listed or free."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from bayesdec._base.blocks import row_blocks
from bayesdec._base.errors import AbsentError
from bayesdec._base.result import state_of
from bayesdec._forecast.forecast import Forecast
from bayesdec._loss.loss import Loss
from bayesdec._loss.pairing import paired
from bayesdec._predictive.cases import Cases
from bayesdec._predictive.prediction import Prediction
from bayesdec._predictive.predictive import Predictive

AnyPredictive = Predictive | Forecast
Columns = dict[str, np.ndarray]


class Decided(ABC):
    """An action for each row."""

    predictive: Any  # a Predictive, a Forecast, or a bare Result that holds draws of the loss
    loss: Any
    choice: np.ndarray  # (obs,) as the loss takes it
    known_spread: Any
    doubts: tuple[str, ...] = ()  # the warnings that were given while deciding

    @property
    def prediction(self) -> Any:
        """The state behind the predictive, with a draw for each of the loss's own."""
        return paired(state_of(self.predictive), self.loss)

    @property
    def has_spread(self) -> bool:
        return self.known_spread is not None or self.prediction.has_uncertainty

    @abstractmethod
    def labels(self, choice: np.ndarray | None = None) -> np.ndarray:
        """Return its own choices, or others, as the user names them."""

    @abstractmethod
    def expected_of(self, choices: np.ndarray) -> np.ndarray:
        """Return the expected losses of other choices, both (obs, any)."""

    @abstractmethod
    def best_for_all(self, trials: np.ndarray) -> float:
        """Return the one action that is best if every row, counted so often, must get it."""

    @abstractmethod
    def own_expected(self) -> np.ndarray:
        """Return each choice's expected loss."""

    @abstractmethod
    def uncertainty(self, z: float) -> Columns:
        """Return arrays (obs,) or (obs, action), by name."""

    def require_outcome(self, member: str) -> "Decided":
        """Return itself, unless it was made from draws of the loss."""
        if not self.prediction.has_outcome:
            raise AbsentError(
                f"`{member}` needs outcomes, and a decision from decide_draws has none. Its "
                "expected_loss, uncertainty() and gain() say how good it is."
            )
        return self

    def require_classes(self, member: str) -> Prediction:
        """Return the prediction, unless it is a forecast."""
        if self.require_outcome(member).prediction.classes is None:
            raise AbsentError(f"`{member}` needs classes. Make them with forecast.cut(edges).")
        return self.prediction

    def require_listed(self, member: str) -> Any:
        """Return itself, unless its action is free."""
        if not isinstance(self.loss, Loss):
            raise AbsentError(f"`{member}` needs listed actions. Give the LossFunction `actions`.")
        return self

    def accepted(self) -> np.ndarray:
        """Mark the rows that were not rejected."""
        return np.ones(len(self.choice), bool)

    def realized(self, cases: Cases, choice: np.ndarray | None = None) -> np.ndarray:
        """Return each case's loss, for its row's own choice or another.

        A loss with draws of its own is averaged over them.
        """
        cases.require_exact("A realised loss")
        choice = (self.choice if choice is None else choice)[cases.row]
        outcome = cases.outcome[:, None]
        if self.loss.n_draws is None:
            return self.loss.realized(outcome, cases.row, choice)[:, 0]
        # A row's own weights tell of its outcome, and the loss's values are those of all rows.
        weights, losses = self.prediction.weights.of_all, np.empty(len(choice))
        for part in row_blocks(len(choice), self.loss.n_draws):
            by_draw = self.loss.realized(outcome[part], cases.row[part], choice[part])
            losses[part] = weights.mean(by_draw[:, None])[:, 0]
        return losses


def mean_over_trials(by_row: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Average along the rows; one without any trial counts for nothing, even if it is infinite."""
    return trials[trials > 0] @ by_row[trials > 0] / trials.sum()

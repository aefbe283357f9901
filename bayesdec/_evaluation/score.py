"""Scoring one decision against what happened."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._base.errors import InputError, listing
from bayesdec._base.labels import position_of, positions
from bayesdec._base.result import Result, counted
from bayesdec._decision.choices import Choices
from bayesdec._decision.decision import Decision, read_decision
from bayesdec._loss.tabular import require_tabular
from bayesdec._numerics.brier import brier_table
from bayesdec._predictive.cases import Cases, read_cases
from bayesdec._predictive.prediction import Prediction


@dataclass(frozen=True, eq=False)
class Judged:
    """Choices, and what happened to their rows."""

    choices: Choices
    cases: Cases


class Score(Result[Judged]):
    """How a decision fared on observed outcomes. See `evaluate`.

    Examples
    --------
    >>> import bayesdec as bd
    >>> decision = bd.decide(bd.Predictive.from_point([[0.8, 0.2], [0.4, 0.6]]))
    >>> bd.evaluate(decision, [0, 0]).confusion.values
    array([[1, 1],
           [0, 0]])
    """

    _built_by = "bd.evaluate(decision, observed)"

    @property
    def realized_loss(self) -> float:
        """The mean loss per row, rejections included."""
        return self._state.cases.mean(self._losses())

    @property
    def log_loss(self) -> float:
        """The mean of -ln P(observed outcome), in nats."""
        log_p = self._state.choices.prediction.average().log_probability
        return 0.0 - self._state.cases.mean(self._state.cases.at(log_p))

    @property
    def brier(self) -> float:
        """The mean Brier score: (s - c)² for two classes, the sum over classes for more."""
        p = self._state.choices.prediction.average().probability
        return self._state.cases.mean(self._state.cases.at(brier_table(p)))

    @property
    def error_rate(self) -> float:
        """The share of all rows that were accepted and wrong.

        If the actions are class labels, wrong means another class. Otherwise it means that an
        action other than rejecting would have cost less.
        """
        choices, loss = self._state.choices, require_tabular(self._state.choices.loss)
        cases = self._state.cases
        acting = [a for a in range(len(loss.actions)) if a != loss.reject]
        classes = positions(loss.actions, choices.prediction.outcomes)
        if (classes[acting] >= 0).all():
            wrong = classes[choices.choice[cases.row]] != cases.outcome
        else:
            least = cases.at(loss.values[..., acting].min(axis=2))
            wrong = self._losses() > least
        return cases.mean(wrong & self._accepted())

    @property
    def coverage(self) -> float:
        """The share of rows that were not rejected."""
        return self._state.cases.mean(self._accepted())

    @property
    def selective_risk(self) -> float:
        """The mean loss of the rows that were not rejected; an error if there are none."""
        accepted = self._accepted()
        if not accepted.any():
            raise InputError(
                "Selective risk is undefined at zero coverage: every row was rejected. "
                "Use realized_loss, or raise the cost of rejecting."
            )
        return self._state.cases.mean(np.where(accepted, self._losses(), 0.0)) / self.coverage

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts of rows, by observed outcome (index) and chosen action (columns)."""
        choices, cases = self._state.choices, self._state.cases
        outcomes, actions = choices.prediction.outcomes, choices.loss.actions
        cells = cases.outcome * len(actions) + choices.choice[cases.row]
        counts = np.bincount(cells, cases.count, len(outcomes) * len(actions)).astype(np.int64)
        return pd.DataFrame(
            counts.reshape(len(outcomes), -1), outcomes.rename("outcome"), actions.rename("action")
        )

    def _losses(self) -> np.ndarray:
        return self._state.choices.realized(self._state.cases)

    def _accepted(self) -> np.ndarray:
        return self._state.choices.accepted()[self._state.cases.row]

    def _display(self) -> tuple[str, pd.DataFrame | None, list[str]]:
        names = ["realized_loss", "log_loss", "brier", "error_rate"]
        if self.coverage < 1:
            names += ["coverage", "selective_risk"] if self.coverage else ["coverage"]
        figures = ", ".join(f"{name} {getattr(self, name):.4g}" for name in names)
        return (
            f"Score on {extent(self._state.choices.prediction, self._state.cases)}",
            self.confusion,
            [figures],
        )


def evaluate(decision: Decision, observed: ArrayLike) -> Score:
    """Score a decision, and the probabilities behind it, against the observed outcomes.

    Parameters
    ----------
    decision : Decision
        The choices to judge.
    observed : array_like of shape (obs,), or DataFrame
        Outcome labels; or counts with a column for each outcome, where a row stands for as many
        rows as it has trials. A Series or DataFrame is matched to the rows by its index.

    Returns
    -------
    Score

    Examples
    --------
    >>> import bayesdec as bd
    >>> predictive = bd.Predictive.from_point([[0.9, 0.1], [0.7, 0.3]])
    >>> decision = bd.decide(predictive, bd.LossMatrix([[0, 2], [8, 0]]))
    >>> bd.evaluate(decision, observed=[0, 0]).realized_loss
    1.0
    """
    choices = read_decision(decision)
    return Score(Judged(choices, read_observed(choices.prediction, observed)))


def read_observed(prediction: Prediction, observed: Any) -> Cases:
    """Read the outcomes of a predictive's rows, of which there must be some."""
    require_rows(prediction)
    return read_cases(observed, prediction.outcomes, prediction.obs)


def extent(prediction: Prediction, cases: Cases | None) -> str:
    """Say how many rows were judged."""
    rows = counted(prediction.n_obs, "row")
    if cases is None or cases.total == prediction.n_obs:
        return rows
    return f"{counted(cases.total, 'trial')} in {rows}"


def require_rows(prediction: Prediction) -> None:
    """Refuse to average over nothing."""
    if not len(prediction.obs):
        raise InputError("There are zero rows, so no mean per row is defined. Pass at least one.")


def losses_by_outcome(choices: Choices, choice: np.ndarray | None = None) -> np.ndarray:
    """Return the losses (obs, outcome) of each row's own choice, or of another."""
    return require_tabular(choices.loss).by_outcome(choices.choice if choice is None else choice)


def read_event(prediction: Prediction, event: Hashable | None) -> int:
    """Find the outcome of interest, which is the second of two unless it is named."""
    outcomes = prediction.outcomes
    if event is None and len(outcomes) != 2:
        raise InputError(f"Say which of the outcomes {listing(outcomes)} is the `event`.")
    return 1 if event is None else position_of(event, outcomes, "`event`", "outcomes")


def outcome_variance(prediction: Prediction, by_outcome: np.ndarray) -> np.ndarray:
    """Return the variance of a quantity (obs, outcome), were outcomes drawn as forecast."""
    p = prediction.average().probability
    values = np.where(np.isfinite(by_outcome), by_outcome, 0.0)
    return (p * (values - (p * values).sum(axis=1, keepdims=True)) ** 2).sum(axis=1)

"""Scoring one decision against what happened."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._base.errors import InputError, listing
from bayesdec._base.labels import observed_codes, position_of, positions
from bayesdec._base.result import Result, counted
from bayesdec._decision.decision import Decision, require_decision
from bayesdec._numerics.brier import brier_table
from bayesdec._predictive.predictive import Predictive


class Score(Result):
    """How a decision fared on observed outcomes. See `evaluate`.

    Examples
    --------
    >>> import bayesdec as bd
    >>> decision = bd.decide(bd.Predictive.from_point([[0.8, 0.2], [0.4, 0.6]]))
    >>> bd.evaluate(decision, [0, 0]).confusion.values
    array([[1, 1],
           [0, 0]])
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise InputError("Build a Score with bd.evaluate(decision, observed).")

    _decision: Decision
    _codes: np.ndarray

    @property
    def realized_loss(self) -> float:
        """The mean loss per row, rejections included."""
        return float(realized_losses(self._decision, self._codes).mean())

    @property
    def log_loss(self) -> float:
        """The mean of -ln P(observed outcome), in nats."""
        log_p = self._decision._predictive._average().log_probability
        return float(0.0 - _at(log_p, self._codes).mean())

    @property
    def brier(self) -> float:
        """The mean Brier score: (s - c)² for two classes, the sum over classes for more."""
        p = self._decision._predictive._average().probability
        return float(_at(brier_table(p), self._codes).mean())

    @property
    def error_rate(self) -> float:
        """The share of all rows that were accepted and wrong.

        If the actions are class labels, wrong means another class. Otherwise it means that an
        action other than rejecting would have cost less.
        """
        decision, loss = self._decision, self._decision._loss
        acting = [a for a in range(len(loss.actions)) if a != loss.reject]
        classes = positions(loss.actions, decision._predictive._outcomes)
        if (classes[acting] >= 0).all():
            wrong = classes[decision._choice] != self._codes
        else:
            least = _at(loss.values[..., acting].min(axis=2), self._codes)
            wrong = realized_losses(decision, self._codes) > least
        return float((wrong & accepted_rows(decision)).mean())

    @property
    def coverage(self) -> float:
        """The share of rows that were not rejected."""
        return float(accepted_rows(self._decision).mean())

    @property
    def selective_risk(self) -> float:
        """The mean loss of the rows that were not rejected; an error if there are none."""
        accepted = accepted_rows(self._decision)
        if not accepted.any():
            raise InputError(
                "Selective risk is undefined at zero coverage: every row was rejected. "
                "Use realized_loss, or raise the cost of rejecting."
            )
        return float(realized_losses(self._decision, self._codes)[accepted].mean())

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts of rows, by observed outcome (index) and chosen action (columns)."""
        outcomes, actions = self._decision._predictive._outcomes, self._decision._loss.actions
        cells = self._codes * len(actions) + self._decision._choice
        counts = np.bincount(cells, minlength=len(outcomes) * len(actions))
        return pd.DataFrame(
            counts.reshape(len(outcomes), -1), outcomes.rename("outcome"), actions.rename("action")
        )

    def _display(self) -> tuple[str, pd.DataFrame | None, list[str]]:
        names = ["realized_loss", "log_loss", "brier", "error_rate"]
        if self.coverage < 1:
            names += ["coverage", "selective_risk"] if self.coverage else ["coverage"]
        figures = ", ".join(f"{name} {getattr(self, name):.4g}" for name in names)
        return f"Score on {counted(len(self._codes), 'row')}", self.confusion, [figures]


def evaluate(decision: Decision, observed: ArrayLike) -> Score:
    """Score a decision, and the probabilities behind it, against the observed outcomes.

    Parameters
    ----------
    decision : Decision
        The choices to judge.
    observed : array_like of shape (obs,)
        Outcome labels. A Series is matched to the rows by its index.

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
    require_decision(decision)
    return score_codes(decision, read_observed(decision._predictive, observed))


def score_codes(decision: Decision, codes: np.ndarray) -> Score:
    """Score a decision against outcomes that are already positions."""
    score = Score.__new__(Score)
    score._decision, score._codes = decision, codes
    return score


def read_observed(predictive: Predictive, observed: Any) -> np.ndarray:
    """Read the outcomes of a predictive's rows, of which there must be some."""
    require_rows(predictive)
    return observed_codes(observed, predictive._outcomes, predictive._obs)


def require_rows(predictive: Predictive) -> None:
    """Refuse to average over nothing."""
    if not len(predictive._obs):
        raise InputError("There are zero rows, so no mean per row is defined. Pass at least one.")


def realized_losses(decision: Decision, codes: np.ndarray) -> np.ndarray:
    """Return each row's loss, given the positions of the observed outcomes."""
    return _at(decision._loss.by_outcome(decision._choice), codes)


def accepted_rows(decision: Decision) -> np.ndarray:
    """Mark the rows on which the decision did not abstain."""
    return decision._choice != (-1 if decision._loss.reject is None else decision._loss.reject)


def _at(by_outcome: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return by_outcome[0 if len(by_outcome) == 1 else np.arange(len(codes)), codes]


def read_event(predictive: Predictive, event: Hashable | None) -> int:
    """Find the outcome of interest, which is the second of two unless it is named."""
    outcomes = predictive._outcomes
    if event is None and len(outcomes) != 2:
        raise InputError(f"Say which of the outcomes {listing(outcomes)} is the `event`.")
    return 1 if event is None else position_of(event, outcomes, "`event`", "outcomes")


def outcome_variance(decision: Decision, by_outcome: np.ndarray) -> np.ndarray:
    """Return the variance of a quantity (obs, outcome), were outcomes drawn as forecast."""
    p = decision._predictive._average().probability
    values = np.where(np.isfinite(by_outcome), by_outcome, 0.0)
    return (p * (values - (p * values).sum(axis=1, keepdims=True)) ** 2).sum(axis=1)

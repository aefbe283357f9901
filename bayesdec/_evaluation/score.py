"""Scoring one decision against what happened."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from bayesdec._core.errors import AbsentError, InputError, counted
from bayesdec._core.labels import labels_by_row, positions
from bayesdec._core.result import Display, Result, wrap
from bayesdec._decisions.decision import Decision, read_decision
from bayesdec._decisions.listed import ListedDecision
from bayesdec._decisions.state import DecisionState
from bayesdec._distributions.averaging.averaged import Averaged
from bayesdec._distributions.averaging.choice import crps
from bayesdec._distributions.categorical import brier_table
from bayesdec._evaluation.logged import Propensity, as_taken, warn_if_thin, with_log
from bayesdec._predictions.cases import Cases, censored, read_cases
from bayesdec._predictions.classes.prevalence import (
    Shares,
    at_own_prevalence,
    reweighted,
    warn_if_misplaced,
)
from bayesdec._predictions.numbers.state import ForecastState
from bayesdec._predictions.state import PredictionState

_UNDERFLOW = 1e-280


@dataclass(frozen=True, eq=False)
class ScoreState:
    """Choices, and what happened to their rows."""

    choices: DecisionState
    cases: Cases

    @cached_property
    def predicted(self) -> DecisionState:
        """The decision whose prediction the outcomes test: that of the actions that were taken."""
        return as_taken(self.choices, self.cases)

    def require_counterfactuals(self, member: str) -> ListedDecision:
        """Return the choices, if the outcomes tell what any action would have cost."""
        if self.cases.logged is not None:
            raise AbsentError(
                f"`{member}` needs each row's outcome under the chosen action, but a row shows "
                "only that of the action it got. Use `realized_loss`."
            )
        return self.choices.require_listed(member)


class Score(Result[ScoreState]):
    """How a decision fared on observed outcomes. See `evaluate`.

    `brier` and `confusion` need classes, `crps` a forecast, and `error_rate` listed actions.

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
        """The mean loss per row, rejections included; with `taken`, a doubly robust estimate."""
        return self._state.cases.mean(self._losses())

    @property
    def realized_loss_se(self) -> float:
        """Its standard error, clustered by any groups."""
        return self._state.cases.error(self._losses())

    @property
    def log_loss(self) -> float:
        """The mean of -ln P(observed outcome), in nats.

        For a real outcome it takes the density. Simulated outcomes have none, and give NaN, as
        does a forecast that was saved without its draws.
        """
        cases = self._state.cases
        return 0.0 - cases.mean(log_scores(self._state.predicted.prediction, cases))

    @property
    def crps(self) -> float:
        """The mean continuous ranked probability score, in the unit of the outcome."""
        prediction, cases = self._state.predicted.prediction, self._state.cases
        if prediction.classes is not None:
            raise AbsentError("`crps` needs a Forecast. For classes, use `brier`.")
        cases.require_exact("`crps`")
        return cases.mean(ranked_scores(prediction, cases.outcome))

    @property
    def brier(self) -> float:
        """The mean Brier score: (s - c)² for two classes, the sum over classes for more."""
        p = self._state.predicted.require_classes("brier").average().probability
        return self._state.cases.mean(self._state.cases.at(brier_table(p)))

    @property
    def error_rate(self) -> float:
        """The share of all rows that were accepted and wrong.

        If the actions are class labels, wrong means another class. Otherwise it means that an
        action other than rejecting would have cost less.
        """
        choices, cases = self._state.require_counterfactuals("error_rate"), self._state.cases
        loss, outcomes = choices.loss, choices.prediction.classes
        acting = [a for a in range(len(loss.actions)) if a != loss.reject]
        classes = positions(loss.actions, [] if outcomes is None else outcomes)
        if (classes[acting] >= 0).all():
            wrong = classes[choices.choice[cases.row]] != cases.outcome
        else:
            others = (choices.realized(cases, np.full(len(choices.choice), a)) for a in acting)
            wrong = self._losses() > reduce(np.minimum, others)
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
        """Counts of rows, by observed outcome (index) and chosen action (columns).

        With `prevalence` they are weighted, and still sum to the number of rows.
        """
        choices, cases = self._state.require_counterfactuals("confusion"), self._state.cases
        outcomes, actions = choices.require_classes("confusion").outcomes, choices.loss.actions
        cells = cases.outcome * len(actions) + choices.choice[cases.row]
        counts = np.bincount(cells, cases.mass, len(outcomes) * len(actions)).astype(
            cases.mass.dtype
        )
        return pd.DataFrame(
            counts.reshape(len(outcomes), -1), outcomes.rename("outcome"), actions.rename("action")
        )

    def _losses(self) -> np.ndarray:
        return self._state.choices.realized(self._state.cases)

    def _accepted(self) -> np.ndarray:
        return self._state.choices.accepted()[self._state.cases.row]

    def _display(self) -> Display:
        choices = self._state.choices
        has_classes = choices.prediction.classes is not None
        is_listed = not choices.loss.is_free and self._state.cases.logged is None
        names = ["realized_loss", "log_loss", "brier" if has_classes else "crps"]
        names += ["error_rate"] if is_listed else []
        if self.coverage < 1:
            names += ["coverage", "selective_risk"] if self.coverage else ["coverage"]
        names = names if self._state.cases.interval is None else ["log_loss"]
        figures = ", ".join(f"{name} {getattr(self, name):.4g}" for name in names)
        return (
            f"Score on {extent(self._state.choices.prediction, self._state.cases)}",
            self.confusion if has_classes and is_listed else None,
            [figures],
        )


def evaluate(
    decision: Decision,
    observed: ArrayLike,
    *,
    prevalence: Shares | None = None,
    groups: ArrayLike | None = None,
    taken: ArrayLike | None = None,
    propensity: Propensity | None = None,
) -> Score:
    """Score a decision, and the probabilities behind it, against the observed outcomes.

    Parameters
    ----------
    decision : Decision
        The choices to judge.
    observed : array_like of shape (obs,), or DataFrame
        Outcome labels; or counts with a column for each outcome, where a row stands for as many
        rows as it has trials; or, for a forecast, numbers. A Series or DataFrame is matched to
        the rows by its index. Rows that the model knows to be censored have only a ``log_loss``.
    prevalence : mapping of outcome to share, optional
        The classes' shares in the population, if the rows were sampled by class, as in a
        case-control study. Rows are then weighted to those shares. Of two classes, one is enough.
        By default, any shares that `Predictive.with_prevalence` moved the predictive to.
    groups : array_like of shape (obs,), optional
        Labels of rows that belong together, such as one patient's. Standard errors then count
        groups, not rows. By default, any that `cross_validate` was given.
    taken : array_like of shape (obs,), optional
        If the action changes the outcome: the action that each row got. Losses are then doubly
        robust scores. The rows must not be those that the model learned from.
    propensity : float, mapping of action to float, or array_like of shape (obs,), optional
        With `taken`: the probability that each row had of getting that action.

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
    choices = read_decision(decision).require_outcome("evaluate")
    cases = read_observed(choices.prediction, observed, prevalence, groups)
    cases = with_log(cases, choices.loss, taken, propensity)
    warn_if_thin(cases, [choices.choice])
    return wrap(Score, ScoreState(choices, cases))


def read_observed(
    prediction: PredictionState,
    observed: ArrayLike,
    prevalence: Shares | None = None,
    groups: ArrayLike | None = None,
    *,
    can_weigh: bool = True,
) -> Cases:
    """Read the outcomes of a predictive's rows, with all that is known of how they were sampled."""
    require_rows(prediction)
    cases = read_cases(observed, prediction.classes, prediction.obs)
    if prevalence is None:
        cases = at_own_prevalence(prediction, cases, can_weigh=can_weigh)
    else:
        cases = reweighted(cases, prediction.classes, prevalence)
        warn_if_misplaced(prediction, cases)
    codes = prediction.groups
    if groups is not None:
        codes = labels_by_row(groups, prediction.obs, "`groups`")[0]
    if codes is not None:
        cases = replace(cases, group=codes[cases.row])
    if prediction.classes is None and prediction.censoring is not None:
        cases = censored(cases, prediction.censoring)
    return cases


def extent(prediction: PredictionState, cases: Cases | None) -> str:
    """Say how many rows were judged."""
    rows = counted(prediction.n_obs, "row")
    if cases is not None and cases.total != prediction.n_obs:
        rows = f"{counted(cases.total, 'trial')} in {rows}"
    if cases is not None and cases.group is not None:
        rows += f" of {counted(cases.n_independent, 'group')}"
    if cases is not None and cases.logged is not None:
        rows += ", judged doubly robustly"
    return rows if cases is None or cases.weight is None else f"{rows}, weighted to the prevalence"


def require_rows(prediction: PredictionState) -> None:
    """Refuse to average over nothing."""
    if not len(prediction.obs):
        raise InputError("There are zero rows, so no mean per row is defined. Pass at least one.")


def log_scores(prediction: Any, cases: Cases) -> np.ndarray:
    """Return the log of the probability, or of the density, that each case was given."""
    if prediction.classes is not None:
        return cases.at(prediction.average().log_probability)
    return log_densities(prediction, cases.outcome if cases.interval is None else cases.interval)


def log_densities(forecast: ForecastState, y: np.ndarray) -> np.ndarray:
    """Return the log of each row's averaged density, or of its mass in an interval (obs, 2)."""
    if forecast.source.facts.is_simulated or not forecast.source.facts.has_draws:
        return np.full(len(y), np.nan)

    def compute(block: Averaged, rows: slice) -> np.ndarray:
        if y.ndim == 1 and block.is_tame:
            if ((density := block.density(y[rows, None])) > _UNDERFLOW).all():
                return np.log(density)
        logs = np.where(block.weights > 0, block.family.log_density(y[rows]), -np.inf)
        return scipy.special.logsumexp(logs + np.log(block.weights), axis=1, keepdims=True)

    return forecast.reduce(compute, 1)[:, 0]


def ranked_scores(forecast: ForecastState, y: np.ndarray) -> np.ndarray:
    """Return each row's continuous ranked probability score."""
    if not forecast.source.facts.has_draws:
        return np.full(len(y), np.nan)
    return forecast.reduce(lambda block, rows: crps(block, y[rows])[:, None], 1, by_rule=True)[:, 0]


def share_below(forecast: ForecastState, y: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return the share of the outcomes that lie below each quantile of their own forecast.

    An outcome with a mass of its own, such as a count, spans a range of levels, and counts for
    the part of it that lies below. So a right forecast matches every level.
    """

    def compute(block: Averaged, rows: slice) -> np.ndarray:
        at = y[rows, None]
        return block.tails(np.hstack([block.family.just_below(at), at]))[0]

    low, high = forecast.reduce(compute, 2).T
    with np.errstate(all="ignore"):
        parts = (
            np.where(high > low, ((q - low) / (high - low)).clip(0, 1), high <= q) for q in levels
        )
        return np.array([part.mean() for part in parts])

"""Selective classification: the risk of acting only on the surest rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_number
from bayesdec._core.errors import InputError, counted
from bayesdec._core.labels import label_index, positions
from bayesdec._core.numerics.ties import last_least
from bayesdec._core.result import Display, Result, state_of, wrap
from bayesdec._decisions.decision import Decision, read_tabular
from bayesdec._decisions.listed import ListedDecision, OverruledDecision
from bayesdec._decisions.loss.argument import bind_loss
from bayesdec._decisions.loss.matrices.matrix import LossMatrix
from bayesdec._decisions.loss.matrices.tabular import require_tabular
from bayesdec._evaluation.comparison import compare
from bayesdec._evaluation.score import read_observed, require_rows
from bayesdec._evaluation.selective.confidence import (
    MEASURES,
    confidence_of,
    group_ends,
    rounding_error,
    without_rejections,
)
from bayesdec._evaluation.selective.guarantee import certified_threshold
from bayesdec._predictions.cases import Cases, one_each
from bayesdec._predictions.classes.predictive import Predictive


@dataclass(frozen=True, eq=False)
class RiskCoverageState:
    """Rows in order of confidence, surest first, and their losses as ever more are accepted."""

    choices: ListedDecision
    measure: str | None  # None: the user's own array
    basis: Literal["observed", "expected"]  # of the losses
    order: np.ndarray  # of the rows; one with several outcomes stands once for each
    confidence: np.ndarray  # in that order
    losses: np.ndarray
    count: np.ndarray  # of trials
    last: np.ndarray  # the position of the last of each distinct confidence
    accepted: np.ndarray  # trials accepted at each distinct confidence
    total: np.ndarray  # their summed loss

    @property
    def size(self) -> int:
        return int(self.accepted[-1])

    @property
    def thresholds(self) -> np.ndarray:
        return self.confidence[self.last]

    @property
    def risks(self) -> np.ndarray:
        return self.total / self.accepted

    def line_for(self, coverage: float) -> int:
        """Find the least risk at no less than this coverage."""
        coverage = as_number(coverage, "coverage", low=0, high=1)
        first = np.searchsorted(self.accepted, coverage * self.size * (1 - 1e-12))
        return int(first + last_least(self.risks[first:]))


class RiskCoverage(Result[RiskCoverageState]):
    """Selective risk against the share of rows accepted. See `risk_coverage`.

    Examples
    --------
    >>> import bayesdec as bd
    >>> decision = bd.decide(bd.Predictive.from_point([0.1, 0.3, 0.3, 0.4]))
    >>> bd.risk_coverage(decision, observed=[0, 0, 1, 1]).table.round(2)
       threshold  coverage  selective_risk  generalized_risk
    0       -0.1      0.25            0.00              0.00
    1       -0.3      0.75            0.33              0.25
    2       -0.4      1.00            0.50              0.50
    """

    _built_by = "bd.risk_coverage(decision)"

    @property
    def table(self) -> pd.DataFrame:
        """A line per distinct confidence, surest first.

        Rows are accepted at confidence ≥ ``threshold``. ``selective_risk`` is their mean loss,
        and ``generalized_risk`` that times ``coverage``.
        """
        return pd.DataFrame(
            {
                "threshold": self._state.thresholds,
                "coverage": self._state.accepted / self._state.size,
                "selective_risk": self._state.risks,
                "generalized_risk": self._state.total / self._state.size,
            }
        )

    @property
    def aurc(self) -> float:
        """The sum of coverage gained × selective risk."""
        gained = np.diff(self._state.accepted, prepend=0) / self._state.size
        return float(gained @ self._state.risks)

    @property
    def augrc(self) -> float:
        """The area under the generalised risk, by trapezoids from zero coverage."""
        area = np.trapezoid(np.append(0, self._state.total), np.append(0, self._state.accepted))
        return float(area / self._state.size**2)

    def threshold_for(
        self,
        *,
        coverage: float | None = None,
        risk: float | None = None,
        guarantee: float | None = None,
        bounds: tuple[float, float] | None = None,
    ) -> float:
        """Choose the confidence at or above which to accept a row.

        Parameters
        ----------
        coverage : float, optional
            Find the least selective risk at no less than this coverage.
        risk : float, optional
            Or find the most coverage within this selective risk; an error if there is none.
        guarantee : float, optional
            With `risk`: the probability, such as 0.95, with which the risk on future rows must
            keep to it. It allows for the search over thresholds, and needs observed outcomes of
            independent rows that played no part in the fit.
        bounds : (float, float), optional
            The least and the largest loss that any row could have. A guarantee needs them if
            losses vary by row; otherwise they are read from the matrix.

        Returns
        -------
        float

        Examples
        --------
        >>> import bayesdec as bd
        >>> decision = bd.decide(bd.Predictive.from_point([0.05, 0.4, 0.55, 0.875]))
        >>> bd.risk_coverage(decision).threshold_for(coverage=0.5)
        -0.125
        """
        if (coverage is None) == (risk is None) or (guarantee is not None and risk is None):
            raise InputError("Pass either `coverage`, or `risk` with or without a `guarantee`.")
        if coverage is not None:
            return float(self._state.thresholds[self._state.line_for(coverage)])
        risk = as_number(risk, "risk")
        if guarantee is not None:
            level = as_number(guarantee, "guarantee", low=0, high=1, strict=True)
            return self._guaranteed(risk, level, bounds)
        risks = self._state.risks
        within = np.flatnonzero(risks <= risk + 1e-12 * abs(risk))
        if not len(within):
            raise InputError(
                f"Only zero coverage keeps the selective risk within {risk:g}; the least on this "
                f"curve is {risks.min():.4g}. Allow more risk."
            )
        return float(self._state.thresholds[within[-1]])

    def apply(
        self,
        decision: Decision,
        threshold: float,
        *,
        confidence: ArrayLike | None = None,
        cost: ArrayLike | None = None,
    ) -> Decision:
        """Reject the rows of a decision whose confidence is below a threshold.

        Parameters
        ----------
        decision : Decision
            For any rows, under the loss that the curve was made with.
        threshold : float
            From `threshold_for`.
        confidence : array_like of shape (obs,), optional
            These rows' confidence, if the curve was made from an array of your own.
        cost : float or array_like, optional
            The loss to book for a rejection; it changes no choice. By default the decision's
            own reject cost, or else the largest expected loss that the threshold accepts on
            this curve.

        Returns
        -------
        Decision

        Examples
        --------
        >>> import bayesdec as bd
        >>> curve = bd.risk_coverage(bd.decide(bd.Predictive.from_point([0.05, 0.4, 0.55, 0.9])))
        >>> new = bd.decide(bd.Predictive.from_point([0.02, 0.3]))
        >>> curve.apply(new, curve.threshold_for(coverage=0.5)).choice.values.tolist()
        [0, 'reject']
        """
        threshold = as_number(threshold, "threshold")
        curve, given = self._state, read_tabular(decision)
        acting = without_rejections(given)
        if given.limits:
            raise InputError(
                "Rejecting rows would free an allocation's slots, which a threshold cannot give "
                "to other rows. Pass a decision from bd.decide."
            )
        if (confidence is None) == (curve.measure is None):
            raise InputError(
                "Pass `confidence` if, and only if, the curve was made from an array of your own; "
                f"this one used {curve.measure or 'an array'}."
            )
        sure = confidence_of(acting, curve.measure or confidence) >= threshold
        loss, prediction = given.loss, given.prediction
        if cost is not None or loss.reject is None:
            if cost is None:
                own = curve.choices.own_expected()[curve.order]
                cost = own[curve.confidence >= threshold].max(initial=own.min())
            loss = bind_loss(acting.loss.labelled(prediction).with_reject(cost), prediction)
        assert loss.reject is not None
        choice = np.where(
            sure, positions(acting.loss.actions, loss.actions)[acting.choice], loss.reject
        )
        applied = OverruledDecision(given.predictive, loss, choice, loss.expected(prediction))
        applied.warnings = given.warnings
        return wrap(Decision, applied)

    def _guaranteed(self, risk: float, level: float, bounds: tuple[float, float] | None) -> float:
        if self._state.basis != "observed":
            raise InputError("A guarantee needs outcomes. Pass `observed` to bd.risk_coverage.")
        groups = self._state.choices.prediction.groups
        if groups is not None and len(np.unique(groups)) < len(groups):
            raise InputError("A guarantee needs independent rows. Keep one row of each group.")
        values, losses = require_tabular(self._state.choices.loss).values, self._state.losses
        if bounds is None and (len(values) > 1 or np.isinf(values).any()):
            raise InputError(
                "A guarantee needs a bounded loss, but this one is infinite or varies by row. Pass "
                "`bounds`, the least and the largest loss that any future row could have."
            )
        ends = (values.min(), values.max()) if bounds is None else bounds
        low, high = (as_number(end, "bounds", strict=True) for end in ends)
        if losses.min() < low or losses.max() > high:
            raise InputError(
                f"The losses run from {losses.min():g} to {losses.max():g}, beyond `bounds` "
                f"{bounds}. Widen `bounds` to cover every loss that a row could have."
            )
        span = (high - low) or 1.0
        binary = len(values) == 1 and bool(np.isin(values, [low, high]).all())
        threshold = certified_threshold(
            self._state.confidence,
            (losses - low) / span,
            self._state.count,
            (risk - low) / span,
            level,
            binary=binary,
        )
        if threshold is None:
            raise InputError(
                f"{counted(self._state.size, 'row')} cannot guarantee a risk of {risk:g} with "
                f"probability {level:g} at any coverage above zero. Use more rows, or ask for less."
            )
        return threshold

    def _display(self) -> Display:
        rows = counted(self._state.size, "row")
        areas = f"AURC {self.aurc:.4g}, AUGRC {self.augrc:.4g}"
        return f"RiskCoverage on {rows} ({self._state.basis} losses): {areas}", self.table, []


def risk_coverage(
    decision: Decision, observed: ArrayLike | None = None, confidence: str | ArrayLike | None = None
) -> RiskCoverage:
    """Trace the mean loss of the accepted rows as ever less confident ones are accepted.

    Rows of equal confidence enter together. A reject action in the loss is set aside.

    Parameters
    ----------
    decision : Decision
        The choices, and the loss that prices them.
    observed : array_like of shape (obs,) or DataFrame, optional
        Outcome labels, or a table of their counts. Without them the curve shows the model's own
        expectation.
    confidence : str or array_like of shape (obs,), optional
        How to rank the rows. Pass an array of your own, in which higher is surer, or one of:

        - ``"expected_loss"`` (the default): minus the expected loss of the choice.
        - ``"probability"``: the probability of the likeliest class.
        - ``"p_optimal"``: the posterior probability that the choice is the best action.
        - ``"mutual_information"``: minus the mutual information of class and parameters.

    Returns
    -------
    RiskCoverage

    Examples
    --------
    >>> import bayesdec as bd
    >>> decision = bd.decide(bd.Predictive.from_point([0.1, 0.3, 0.3, 0.4]))
    >>> round(bd.risk_coverage(decision, observed=[0, 0, 1, 1]).aurc, 4)
    0.2917
    """
    choices = without_rejections(read_tabular(decision))
    require_rows(choices.prediction)
    cases = (
        None if observed is None else read_observed(choices.prediction, observed, can_weigh=False)
    )
    return wrap(RiskCoverage, _curve(choices, cases, confidence))


def _curve(
    choices: ListedDecision, cases: Cases | None, confidence: str | ArrayLike | None
) -> RiskCoverageState:
    basis: Literal["observed", "expected"] = "expected" if cases is None else "observed"
    if cases is None:
        losses, cases = choices.own_expected(), one_each(choices.choice)
    else:
        losses = choices.realized(cases)
    confidence = MEASURES[0] if confidence is None else confidence
    measure = confidence if isinstance(confidence, str) else None
    values = confidence_of(choices, confidence)[cases.row]

    order = np.argsort(-values)
    values, losses, count = values[order], losses[order], cases.count[order]
    error = None if measure is None else rounding_error(choices, measure, values)
    last_of_group = group_ends(values, error)
    return RiskCoverageState(
        choices=choices,
        measure=measure,
        basis=basis,
        order=cases.row[order],
        confidence=values,
        losses=losses,
        count=count,
        last=np.flatnonzero(last_of_group),
        accepted=np.cumsum(count)[last_of_group],
        total=np.cumsum(losses * count)[last_of_group],
    )


def compare_selective(
    candidates: Mapping[Any, Predictive],
    loss: LossMatrix | None = None,
    observed: ArrayLike | None = None,
    *,
    coverage: float,
    confidence: str = "expected_loss",
) -> pd.DataFrame:
    """Rank classifiers by their least selective risk at no less than a given coverage.

    Parameters
    ----------
    candidates, loss, observed
        As in `compare`. Without `observed` each candidate is taken at its own word, which
        favours the overconfident.
    coverage : float
        The least share of rows to accept.
    confidence : str, default "expected_loss"
        A measure, as in `risk_coverage`.

    Returns
    -------
    DataFrame
        Each candidate's line of its `RiskCoverage.table`, and its ``aurc``; the best first.

    Examples
    --------
    >>> import bayesdec as bd
    >>> a, b = (bd.Predictive.from_point(p) for p in ([0.1, 0.2, 0.6], [0.4, 0.1, 0.9]))
    >>> bd.compare_selective({"b": b, "a": a}, observed=[0, 0, 0], coverage=0.6).index[0]
    'a'
    """
    comparison, lines = state_of(compare(candidates, loss, observed)), []
    for name, state in comparison.priced.items():
        choices = without_rejections(read_tabular(wrap(Decision, state)))
        curve = wrap(RiskCoverage, _curve(choices, comparison.judged.get(name), confidence))
        lines.append({**curve.table.iloc[state_of(curve).line_for(coverage)], "aurc": curve.aurc})
    table = pd.DataFrame(lines, label_index(comparison.decisions))
    return table.sort_values("selective_risk", kind="stable")

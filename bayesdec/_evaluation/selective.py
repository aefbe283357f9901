"""Selective classification: the risk of acting only on the surest rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._base.arrays import as_number
from bayesdec._base.errors import InputError
from bayesdec._base.labels import label_index
from bayesdec._base.result import Result, counted
from bayesdec._decision.allocation import Allocation
from bayesdec._decision.decision import Decision, decide
from bayesdec._evaluation.comparison import compare
from bayesdec._evaluation.confidence import (
    MEASURES,
    confidence_of,
    group_ends,
    rounding_error,
    without_rejections,
)
from bayesdec._evaluation.guarantee import certified_threshold
from bayesdec._evaluation.score import read_observed, realized_losses, require_rows
from bayesdec._loss.matrix import LossMatrix
from bayesdec._numerics.ties import last_least
from bayesdec._predictive.predictive import Predictive


class RiskCoverage(Result):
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

    _decision: Decision
    _measure: str | None  # None: the user's own array
    _observed: bool
    _order: np.ndarray  # of the rows, surest first
    _confidence: np.ndarray  # in that order
    _losses: np.ndarray
    _accepted: np.ndarray  # rows accepted at each distinct confidence
    _total: np.ndarray  # their summed loss

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise InputError("Build a RiskCoverage with bd.risk_coverage(decision).")

    @property
    def table(self) -> pd.DataFrame:
        """A line per distinct confidence, surest first.

        Rows are accepted at confidence ≥ ``threshold``. ``selective_risk`` is their mean loss,
        and ``generalized_risk`` that times ``coverage``.
        """
        return pd.DataFrame(
            {
                "threshold": self._confidence[self._accepted - 1],
                "coverage": self._accepted / len(self._losses),
                "selective_risk": self._total / self._accepted,
                "generalized_risk": self._total / len(self._losses),
            }
        )

    @property
    def aurc(self) -> float:
        """The sum of coverage gained × selective risk."""
        gained = np.diff(self._accepted, prepend=0) / len(self._losses)
        return float(gained @ (self._total / self._accepted))

    @property
    def augrc(self) -> float:
        """The area under the generalised risk, by trapezoids from zero coverage."""
        area = np.trapezoid(np.append(0, self._total), np.append(0, self._accepted))
        return float(area / len(self._losses) ** 2)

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
            return float(self._confidence[self._accepted[self._line_for(coverage)] - 1])
        risk = as_number(risk, "risk")
        if guarantee is not None:
            level = as_number(guarantee, "guarantee", low=0, high=1, strict=True)
            return self._guaranteed(risk, level, bounds)
        risks = self._total / self._accepted
        within = np.flatnonzero(risks <= risk + 1e-12 * abs(risk))
        if not len(within):
            raise InputError(
                f"Only zero coverage keeps the selective risk within {risk:g}; the least on this "
                f"curve is {risks.min():.4g}. Allow more risk."
            )
        return float(self._confidence[self._accepted[within[-1]] - 1])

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
        acting = without_rejections(decision)
        if isinstance(decision, Allocation):
            raise InputError("Rejecting rows would free an allocation's slots. Use bd.decide.")
        if (confidence is None) == (self._measure is None):
            raise InputError(
                "Pass `confidence` if, and only if, the curve was made from an array of your own; "
                f"this one used {self._measure or 'an array'}."
            )
        sure = confidence_of(acting, self._measure or confidence) >= threshold
        loss = decision._loss
        if cost is not None or loss.reject is None:
            if cost is None:
                own = self._decision._of_choice(self._decision._expected)[self._order]
                cost = own[self._confidence >= threshold].max(initial=own.min())
            loss = decide(acting._predictive, acting.loss.with_reject(cost))._loss
        choice = np.where(sure, acting._choice, len(loss.actions) - 1)
        return Decision._new(acting._predictive, loss, choice, overruled=True)

    def _line_for(self, coverage: float) -> int:
        coverage = as_number(coverage, "coverage", low=0, high=1)
        first = np.searchsorted(self._accepted, coverage * len(self._losses) * (1 - 1e-12))
        return int(first + last_least((self._total / self._accepted)[first:]))

    def _guaranteed(self, risk: float, level: float, bounds: tuple[float, float] | None) -> float:
        if not self._observed:
            raise InputError("A guarantee needs outcomes. Pass `observed` to bd.risk_coverage.")
        values = self._decision._loss.values
        if bounds is None and (len(values) > 1 or np.isinf(values).any()):
            raise InputError(
                "A guarantee needs a bounded loss, but this one is infinite or varies by row. Pass "
                "`bounds`, the least and the largest loss that any future row could have."
            )
        ends = (values.min(), values.max()) if bounds is None else bounds
        low, high = (as_number(end, "bounds", strict=True) for end in ends)
        if self._losses.min() < low or self._losses.max() > high:
            raise InputError(
                f"The losses run from {self._losses.min():g} to {self._losses.max():g}, beyond "
                f"`bounds` {bounds}."
            )
        span = (high - low) or 1.0
        binary = len(values) == 1 and bool(np.isin(values, [low, high]).all())
        threshold = certified_threshold(
            self._confidence, (self._losses - low) / span, (risk - low) / span, level, binary=binary
        )
        if threshold is None:
            raise InputError(
                f"{counted(len(self._losses), 'row')} cannot guarantee a risk of {risk:g} with "
                f"probability {level:g} at any coverage above zero. Use more rows, or ask for less."
            )
        return threshold

    def _display(self) -> tuple[str, pd.DataFrame | None, list[str]]:
        rows = counted(len(self._losses), "row")
        basis = "observed" if self._observed else "expected"
        areas = f"AURC {self.aurc:.4g}, AUGRC {self.augrc:.4g}"
        return f"RiskCoverage on {rows} ({basis} losses): {areas}", self.table, []


def risk_coverage(
    decision: Decision, observed: ArrayLike | None = None, confidence: str | ArrayLike | None = None
) -> RiskCoverage:
    """Trace the mean loss of the accepted rows as ever less confident ones are accepted.

    Rows of equal confidence enter together. A reject action in the loss is set aside.

    Parameters
    ----------
    decision : Decision
        The choices, and the loss that prices them.
    observed : array_like of shape (obs,), optional
        Outcome labels. Without them the curve shows the model's own expectation.
    confidence : str or array_like of shape (obs,), optional
        ``"expected_loss"`` (the default: minus the choice's), ``"probability"`` (of the
        likeliest class), ``"p_optimal"`` (the choice's), ``"mutual_information"`` (minus that
        between class and parameters), or your own, where higher is surer.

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
    decision = without_rejections(decision)
    require_rows(decision._predictive)
    if observed is None:
        losses = decision._of_choice(decision._expected)
    else:
        losses = realized_losses(decision, read_observed(decision._predictive, observed))
    confidence = MEASURES[0] if confidence is None else confidence
    values = confidence_of(decision, confidence)

    curve = RiskCoverage.__new__(RiskCoverage)
    curve._decision, curve._observed = decision, observed is not None
    curve._measure = confidence if isinstance(confidence, str) else None
    curve._order = np.argsort(-values)
    curve._confidence, curve._losses = values[curve._order], losses[curve._order]
    error = (
        None
        if curve._measure is None
        else rounding_error(decision, curve._measure, curve._confidence)
    )
    last_of_group = group_ends(curve._confidence, error)
    curve._accepted = np.flatnonzero(last_of_group) + 1
    curve._total = np.cumsum(curve._losses)[last_of_group]
    return curve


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
    comparison, lines = compare(candidates, loss, observed), []
    for name, decision in comparison.decisions.items():
        curve = risk_coverage(decision, comparison._observed_by(name), confidence)
        lines.append({**curve.table.iloc[curve._line_for(coverage)], "aurc": curve.aurc})
    table = pd.DataFrame(lines, label_index(comparison.decisions))
    return table.sort_values("selective_risk", kind="stable")

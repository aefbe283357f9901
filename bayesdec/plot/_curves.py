"""Risk-coverage curves, decision curves and calibration."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from bayesdec._core.errors import InputError, require_type
from bayesdec._core.numerics import stats
from bayesdec._core.result import state_of
from bayesdec._evaluation.selective.band import band_of
from bayesdec._evaluation.selective.curve import RiskCoverage
from bayesdec._predictions.classes.events import read_thresholds
from bayesdec.plot._style import ACCENT, GREY, axes, color, line, marker, text

_BANDS = {"observed": "confidence interval", "expected": "HDI"}
_LEAST_COVERAGE = 0.25  # below which a band may run off the top
_ALWAYS_SHOWN, _HIGHEST_SHOWN = 0.5, 0.9  # thresholds
_NOISY = 1.25  # times the largest standard error of the thresholds that are always shown


def risk_coverage(
    curve: RiskCoverage | Mapping[Any, RiskCoverage],
    *,
    hdi_prob: float = stats.HDI_PROB,
    ax: Axes | None = None,
) -> Axes:
    """Plot selective risk against coverage, with a pointwise band.

    Of observed losses, the band is a confidence interval, which allows for costly outcomes that
    happened not to occur. Of expected losses it is the HDI, if the rows share a posterior.

    Parameters
    ----------
    curve : RiskCoverage, or mapping of name to RiskCoverage
        From `bayesdec.risk_coverage`.
    hdi_prob : float, default 0.94
        Mass of the band.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesdec as bd
    >>> curve = bd.risk_coverage(bd.decide(bd.Predictive.from_point([0.1, 0.3, 0.4])))
    >>> bd.plot.risk_coverage(curve).get_xlabel()
    'coverage (share of rows accepted)'
    """
    curves = curve if isinstance(curve, Mapping) else {"model": curve}
    for one in curves.values():
        require_type(one, RiskCoverage, "curve", "Make one with bd.risk_coverage.")
    hdi_prob = stats.read_hdi_prob(hdi_prob)
    ax, tops, kinds = axes(ax), [], set()
    for i, (name, one) in enumerate(curves.items()):
        table = one.table
        risk = np.append(table["selective_risk"].iloc[0], table["selective_risk"])
        label = text(f"{name} (AURC {one.aurc:.3g})")
        ax.step(np.append(0, table["coverage"]), risk, where="pre", label=label, **line(i))
        with np.errstate(invalid="ignore"):
            band = band_of(state_of(one), hdi_prob)
        if band is not None:
            low, high = (np.append(end[0], end) for end in (band.low, band.high))
            style: dict[str, Any] = {"color": color(i), "alpha": 0.2, "linewidth": 0}
            ax.fill_between(np.append(0, band.coverage), low, high, step="pre", **style)
            kinds.add(_BANDS[state_of(one).basis])
            tops.append(np.append(risk, band.high[band.coverage >= _LEAST_COVERAGE]))
        else:
            tops.append(risk)
    if kinds:
        ax.set_title(f"shaded: {hdi_prob:.0%} {', or '.join(sorted(kinds))}", fontsize="medium")
        _cap(np.concatenate(tops), ax)
    ax.set(xlabel="coverage (share of rows accepted)", ylabel="mean loss of accepted rows")
    ax.set_xlim(0, 1)
    ax.legend()
    return ax


def decision_curve(
    table: pd.DataFrame | Mapping[Any, pd.DataFrame],
    *,
    threshold: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot net benefit against the threshold, beside treating everyone and no one.

    Towards 1, a single false positive outweighs many true ones, and the curve is noise. So the axis
    ends where the standard error starts to climb, between 0.5 and 0.9, unless `threshold` or the
    whole table lies beyond. ``ax.set_xlim`` shows the rest.

    Parameters
    ----------
    table : DataFrame, or mapping of name to DataFrame
        From `bayesdec.decision_curve`, for the same rows.
    threshold : float or array_like, optional
        Your own, to mark: a false positive's cost over the sum of both errors' costs.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesdec as bd
    >>> table = bd.decision_curve(bd.Predictive.from_point([0.1, 0.3, 0.8]), [0, 0, 1])
    >>> bd.plot.decision_curve(table).get_ylabel()
    'net benefit'
    """
    tables = {n: t.sort_index() for n, t in _named(table, "net_benefit", "decision_curve").items()}
    marks = (
        np.empty(0)
        if threshold is None
        else read_thresholds(threshold, "`threshold`", below_one=True)
    )
    ax = axes(ax)
    for i, (name, one) in enumerate(tables.items()):
        ax.plot(one["net_benefit"], label=text(f"{name}, observed"), **line(i))
        if "hdi_low" in one:
            style: dict[str, Any] = {"color": color(i), "alpha": 0.2, "linewidth": 0}
            label = text(f"{name}, posterior expectation")
            ax.fill_between(one.index, one["hdi_low"], one["hdi_high"], label=label, **style)
    ax.plot(one["treat_all"], color=GREY, linestyle="--", label="treat all")
    ax.plot(one["treat_none"], color="black", linewidth=0.9, label="treat none")
    for mark in marks:
        ax.axvline(mark, color=ACCENT, linestyle=":", label=f"your threshold, {mark:.3g}")
    start, end = min([one.index[0], *marks]), min(map(_last_steady, tables.values()))
    end = max([end, *(marks + (1 - marks) / 5)]) if len(marks) and marks.max() >= end else end
    if end > start:
        ax.set_xlim(start - (end - start) / 50, end)
    top = max(t.filter(regex="benefit$|treat|hdi").max(axis=None) for t in tables.values()) or 0.1
    ax.set(xlabel="threshold probability", ylabel="net benefit", ylim=(-0.25 * top, 1.08 * top))
    ax.legend()
    return ax


def calibration(
    table: pd.DataFrame | Mapping[Any, pd.DataFrame], *, ax: Axes | None = None
) -> Axes:
    """Plot what happened against what was expected, with bars of two standard errors.

    Parameters
    ----------
    table : DataFrame, or mapping of name to DataFrame
        From `bayesdec.calibration`, for a reliability diagram, or `bayesdec.loss_calibration`.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesdec as bd
    >>> table = bd.calibration(bd.Predictive.from_point([0.1, 0.3, 0.8]), [0, 0, 1])
    >>> bd.plot.calibration(table).get_xlabel()
    'forecast probability'
    """
    tables = _named(table, "realized", "calibration")
    ax = axes(ax)
    for i, (name, one) in enumerate(tables.items()):
        style: dict[str, Any] = {"marker": marker(i), "capsize": 2, "elinewidth": 0.8, **line(i)}
        realized, bars = one["realized"], [2 * one["se"]] * 2
        if one.index.name != "loss_bin":  # a share lies between 0 and 1
            bars = [np.minimum(bars[0], room.clip(lower=0)) for room in (realized, 1 - realized)]
        ax.errorbar(one["expected"], realized, bars, label=text(name), **style)
    ax.axline(
        (one["expected"].iloc[0],) * 2, slope=1, color=GREY, linewidth=0.8, label="calibrated"
    )
    if one.index.name == "loss_bin":
        ax.set(xlabel="expected loss", ylabel="realised loss")
    elif one.index.name == "interval":
        ax.set(xlabel="level of the central interval", ylabel="share of outcomes inside")
    else:
        ax.set(xlabel="forecast probability", ylabel="observed frequency")
    ax.legend()
    return ax


def _cap(values: np.ndarray, ax: Axes) -> None:
    """Let the vertical axis reach just above these values."""
    top, bottom = values[np.isfinite(values)].max(initial=-np.inf), ax.dataLim.ymin
    if top > bottom:
        ax.set_ylim(bottom - (top - bottom) / 20, top + (top - bottom) / 20)


def _last_steady(table: pd.DataFrame) -> float:
    """Find the threshold beyond which a few false positives make the curve jump."""
    t, error = table.index.to_numpy(float), table.get("net_benefit_se", 0 * table["net_benefit"])
    is_noisy = (t > _ALWAYS_SHOWN) & (error > _NOISY * error[t <= _ALWAYS_SHOWN].max())
    is_noisy |= t > _HIGHEST_SHOWN
    return t[is_noisy.argmax() - 1] if is_noisy.any() and t[0] < _ALWAYS_SHOWN else t[-1]


def _named(table: object, column: str, maker: str) -> Mapping[Any, pd.DataFrame]:
    tables = table if isinstance(table, Mapping) and table else {"model": table}
    if not all(isinstance(one, pd.DataFrame) and column in one for one in tables.values()):
        raise InputError(f"`table` must come from bd.{maker}, or map names to such tables.")
    return tables

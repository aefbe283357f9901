"""Risk-coverage curves, decision curves and calibration."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesdec._base.errors import InputError, require_type
from bayesdec._evaluation.selective import RiskCoverage
from bayesdec.plot._style import GREY, axes, color, line, marker, text


def risk_coverage(
    curve: RiskCoverage | Mapping[Any, RiskCoverage], *, ax: Axes | None = None
) -> Axes:
    """Plot selective risk against coverage.

    Parameters
    ----------
    curve : RiskCoverage, or mapping of name to RiskCoverage
        From `bayesdec.risk_coverage`.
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
    ax = axes(ax)
    for i, (name, one) in enumerate(curves.items()):
        table = one.table
        risk = np.append(table["selective_risk"].iloc[0], table["selective_risk"])
        label = text(f"{name} (AURC {one.aurc:.3g})")
        ax.step(np.append(0, table["coverage"]), risk, where="pre", label=label, **line(i))
    ax.set(xlabel="coverage (share of rows accepted)", ylabel="mean loss of accepted rows")
    ax.set_xlim(0, 1)
    ax.legend()
    return ax


def decision_curve(
    table: pd.DataFrame | Mapping[Any, pd.DataFrame], *, ax: Axes | None = None
) -> Axes:
    """Plot net benefit against the threshold, beside treating everyone and no one.

    Parameters
    ----------
    table : DataFrame, or mapping of name to DataFrame
        From `bayesdec.decision_curve`, for the same rows.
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
    ax = axes(ax)
    for i, (name, one) in enumerate(tables.items()):
        ax.plot(one["net_benefit"], label=text(f"{name}, observed"), **line(i))
        if "hdi_low" in one:
            style: dict[str, Any] = {"color": color(i), "alpha": 0.2, "linewidth": 0}
            label = text(f"{name}, posterior expectation")
            ax.fill_between(one.index, one["hdi_low"], one["hdi_high"], label=label, **style)
    ax.plot(one["treat_all"], color=GREY, linestyle="--", label="treat all")
    ax.plot(one["treat_none"], color="black", linewidth=0.9, label="treat none")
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
        ax.errorbar(one["expected"], one["realized"], 2 * one["se"], label=text(name), **style)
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


def _named(table: Any, column: str, maker: str) -> Mapping[Any, pd.DataFrame]:
    tables = table if isinstance(table, Mapping) and table else {"model": table}
    if not all(isinstance(one, pd.DataFrame) and column in one for one in tables.values()):
        raise InputError(f"`table` must come from bd.{maker}, or map names to such tables.")
    return tables

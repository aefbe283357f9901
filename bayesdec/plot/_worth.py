"""What a decision gains, and what more knowledge would add."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bayesdec._core.arrays import as_floats
from bayesdec._core.errors import InputError, amount, counted, percent, require_type
from bayesdec._core.numerics import stats
from bayesdec._core.numerics.stats import bars
from bayesdec._decisions.loss.functions.definition import are_numbers
from bayesdec.plot._style import ACCENT, GREY, axes, color, short

_POINTS = 2000  # of a curve, beyond which more cannot be seen


def gain(gain: xr.DataArray, *, hdi_prob: float = stats.HDI_PROB, ax: Axes | None = None) -> Axes:
    """Plot the distribution of a gain, with the chance that it is a loss.

    Parameters
    ----------
    gain : DataArray
        From `Decision.gain`.
    hdi_prob : float, default 0.94
        Mass of the interval.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesdec as bd
    >>> decision = bd.decide(bd.Predictive.from_point([0.6] * 30))
    >>> bd.plot.gain(decision.gain(over=0, random_seed=0)).get_xlabel()
    'gain'
    """
    require_type(gain, xr.DataArray, "gain", "Get them from decision.gain(over=...).")
    hdi_prob = stats.read_hdi_prob(hdi_prob)
    values = as_floats(gain, "`gain`").ravel()
    if not set(gain.dims) <= {"chain", "draw"} or not len(values) or not np.isfinite(values).all():
        raise InputError(
            "`gain` must be finite numbers along chain and draw. A gain is infinite where one of "
            "the two plans takes a forbidden action."
        )
    (low, high), mean = stats.hdi(values[None, None], hdi_prob)[0], values.mean()
    ax, (at, width) = axes(ax), bars(values)
    for is_loss, shade, label in ((True, ACCENT, "a loss"), (False, color(0), "no loss")):
        own = (values < 0) == is_loss
        centres, counts = np.unique(at[own], return_counts=True)
        label = f"{label}: {percent(own.mean())}"
        if own.any():
            ax.bar(centres, counts / len(values), width, color=shade, label=label)
        else:
            ax.fill([], [], color=shade, label=label)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.axvline(mean, color="black", linestyle="--", label=f"mean {amount(mean)}")
    interval = f"{hdi_prob:.0%} HDI {amount(low)} to {amount(high)}"
    ax.plot([low, high], [0, 0], color="black", linewidth=4, clip_on=False, label=interval)
    ax.set(
        xlabel="gain",
        ylabel="probability",
        title=f"Chance of a loss: {percent((values < 0).mean())}",
    )
    ax.set_ylim(0, 1.35 * ax.get_ylim()[1])  # room for the legend
    ax.legend(loc="upper right")
    return ax


def gain_curve(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot the total gain against the number of rows changed, as expected and as observed.

    Parameters
    ----------
    table : DataFrame
        From `bayesdec.gain_curve`.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesdec as bd
    >>> frost = bd.Predictive.from_point([0.05, 0.5, 0.2], ["mild", "frost"])
    >>> loss = bd.LossMatrix.from_actions({"leave": {"mild": 0, "frost": 30}, "cover": 2})
    >>> bd.plot.gain_curve(bd.gain_curve(frost, loss, over="leave")).get_ylabel()
    'total gain over the baseline'
    """
    needed = {"expected_gain", "hdi_low", "hdi_high"}
    if not isinstance(table, pd.DataFrame) or not needed <= set(table) or table.empty:
        raise InputError("`table` must come from bd.gain_curve.")
    best = table["expected_gain"].idxmax()
    ax, gain = axes(ax), table.loc[best, "expected_gain"]
    table = table.iloc[np.unique(np.linspace(0, len(table) - 1, _POINTS).astype(int))]
    x = table.index.to_numpy()
    band: dict[str, Any] = {"alpha": 0.2, "linewidth": 0}
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.plot(x, table["expected_gain"], color=color(0), label="expected by the model")
    if table["hdi_low"].notna().any():
        ends = table["hdi_low"], table["hdi_high"]
        ax.fill_between(x, *ends, color=color(0), label="its HDI", **band)
    if "realized_gain" in table:
        realized, reach = table["realized_gain"], 2 * table["realized_gain_se"]
        ax.plot(x, realized, color=color(1), label="observed")
        label = "± 2 standard errors"
        ax.fill_between(x, realized - reach, realized + reach, color=color(1), label=label, **band)
    label = f"best expected: {amount(gain)}, from {counted(int(best), 'row')}"
    ax.plot(best, gain, "o", color=ACCENT, markeredgecolor="black", markersize=8, label=label)
    ax.set(xlabel="rows changed, the most promising first", ylabel="total gain over the baseline")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.25 * (high - low))  # room for the legend
    ax.legend(loc="upper left", ncols=2, fontsize="small")
    return ax


def value_of_information(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Plot the value of information, with two standard errors, beside that of perfect information.

    Parameters
    ----------
    table : DataFrame
        From `bayesdec.value_of_information`. If its names are numbers, they are taken for the
        sizes of a study, and drawn as a curve.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesdec as bd, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> rate = rng.beta(2, 3, 4000)
    >>> launch = bd.decide_draws(utility={"stop": 0, "launch": 100 * rate - 50})
    >>> table = bd.value_of_information(launch, {n: rng.binomial(n, rate) for n in (5, 20, 80)})
    >>> bd.plot.value_of_information(table).get_xlabel()
    'study size'
    """
    if (
        not isinstance(table, pd.DataFrame)
        or not {"value", "standard_error", "share"} <= set(table)
        or table.empty
    ):
        raise InputError("`table` must come from bd.value_of_information.")
    ax, label = axes(ax), "value of information (expected loss saved)"
    if is_curve := len(table) > 1 and are_numbers(table.index):
        table = table.sort_index()
        sizes = table.index.to_numpy(float)
        ax.errorbar(
            sizes,
            table["value"],
            2 * table["standard_error"],
            marker="o",
            capsize=2,
            color=color(0),
        )
        is_wide = sizes[0] > 0 and sizes[-1] > 30 * sizes[0]
        ax.set(xlabel="study size", ylabel=label, xscale="log" if is_wide else "linear")
    else:
        table = table.sort_values("value", kind="stable")
        at = np.arange(len(table))
        ax.barh(at, table["value"], xerr=2 * table["standard_error"], capsize=2, color=color(0))
        ax.set_yticks(at, [short(name) for name in table.index])
        ax.set(xlabel=label)
    if (best := table.iloc[table["share"].argmax()])["share"] > 0:
        perfect = best["value"] / best["share"]
        name = f"perfect information: {amount(perfect)}"
        (ax.axhline if is_curve else ax.axvline)(perfect, color=GREY, linestyle="--", label=name)
        ax.legend(loc="lower right")
    (ax.set_ylim if is_curve else ax.set_xlim)(0, None)
    return ax

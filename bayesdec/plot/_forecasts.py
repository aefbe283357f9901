"""Candidates' forecasts of a number."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import special

from bayesdec._core.errors import InputError
from bayesdec._core.labels import plain
from bayesdec._core.result import state_of
from bayesdec._decisions.loss.functions.definition import are_numbers
from bayesdec._distributions.averaging.averaged import Averaged
from bayesdec._evaluation.comparison import ComparisonState
from bayesdec._predictions.state import order_like
from bayesdec.plot._style import ACCENT, GREY, color, find_row, text

_POINTS, _BINS = 120, 40  # along an axis; simulated outcomes take the fewer
_SHOWN = special.ndtri([[0.001, 0.999]])  # the quantiles between which an outcome is drawn


def amounts(compared: ComparisonState, names: list[Hashable], ax: Axes) -> Axes:
    """Draw one candidate's choices against another's, for actions that are numbers."""
    labels = [pd.Index(compared.lead.labels(compared.choices[name])) for name in names]
    if not all(map(are_numbers, labels)):
        raise InputError(f"The comparison has {len(labels[0]):,} rows. Say which, with `row`.")
    y, x = (each.to_numpy(float) for each in labels)
    differ, span = x != y, [min(x.min(), y.min()), max(x.max(), y.max())]
    ax.plot(span, span, color=GREY, linewidth=0.8, zorder=0)
    style: dict[str, Any] = {"s": np.clip(2000 / len(x), 2, 24), "alpha": 0.6, "linewidths": 0}
    same, changed = f"same choice ({(~differ).sum():,})", f"choices differ ({differ.sum():,})"
    ax.scatter(x[~differ], y[~differ], color=color(0), label=same, **style)
    ax.scatter(x[differ], y[differ], color=ACCENT, marker="D", label=changed, **style)
    ax.set(xlabel=text(f"chosen by {names[1]}"), ylabel=text(f"chosen by {names[0]}"))
    ax.legend(loc="upper left")
    return ax


def distributions(
    compared: ComparisonState, names: list[Hashable], row: Hashable | None, ax: Axes
) -> Axes:
    """Draw some candidates' forecasts of one row, and mark what each chooses."""
    lead = compared.lead
    i, row = find_row(lead.prediction.obs, row)
    blocks, is_simulated = [], False
    for name in names:
        own = state_of(compared.decisions[name]).prediction
        at = int(np.arange(own.n_obs)[order_like(own, lead.prediction, "`against`")[0]][i])
        blocks.append(own.averaged(slice(at, at + 1)))
        is_simulated |= own.source.facts.is_simulated
    are_counts = all(block.family.is_discrete for block in blocks)
    edges = _edges(blocks, are_counts, _BINS if is_simulated else _POINTS)
    for k, (name, block) in enumerate(zip(names, blocks, strict=True)):
        with np.errstate(all="ignore"):
            heights = np.diff(block.tails(edges[None])[0][0]) / np.diff(edges)
        action = plain(lead.labels(compared.choices[name][i : i + 1])[0])
        is_number = are_numbers(pd.Index([action])) and not isinstance(action, bool)
        label = text(f"{name} chooses {action:.4g}" if is_number else f"{name} chooses {action}")
        ax.stairs(heights, edges, color=color(k), fill=True, alpha=0.15)
        ax.stairs(heights, edges, color=color(k), linewidth=1.5, label=label)
        if is_number:
            ax.axvline(action, color=color(k), linestyle=("--", ":")[k], linewidth=2)
    if compared.cases is not None:
        y = compared.cases.outcome[i]
        ax.plot(y, 0, "^", color="black", markersize=9, clip_on=False, label=f"observed {y:.4g}")
    if are_counts:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel=text(f"outcome of row {row}"), ylabel="probability" if are_counts else "density")
    ax.set_ylim(bottom=0)
    ax.legend()
    return ax


def _edges(blocks: list[Averaged], are_counts: bool, size: int) -> np.ndarray:
    """Cut the likely outcomes into equal bins, which hold whole counts."""
    with np.errstate(all="ignore"):
        ends = np.vstack([block.quantile(_SHOWN) for block in blocks])
        central = np.vstack([block.quantile(_SHOWN / 2) for block in blocks])
    reach = 1.5 * np.ptp(central) or np.inf  # beyond which a heavy tail would squeeze the rest
    low, high = max(ends.min(), central.min() - reach), min(ends.max(), central.max() + reach)
    if are_counts:
        step = np.ceil((high - low + 1) / size)
        return np.floor(low) - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1)
    step = (high - low or 1.0) / size
    return low + step * (np.arange(size + 2) - 1e-9)  # so that a mass at the lowest is shown

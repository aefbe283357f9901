"""One row whose outcome or action is a number."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import special

from bayesdec._averaging.averaged import Averaged
from bayesdec._base.errors import InputError
from bayesdec._base.labels import plain, position_of, positions
from bayesdec._base.result import state_of
from bayesdec._decision.amounts import Amounts
from bayesdec._decision.decided import Decided
from bayesdec._evaluation.comparison import Compared
from bayesdec._loss.functions.definition import are_numbers
from bayesdec._loss.functions.listed import ListedLoss
from bayesdec._numerics import stats
from bayesdec._predictive.alignment import order_like
from bayesdec._predictive.scored import Part, Scored
from bayesdec.plot._style import ACCENT, color, text

_FEWEST_ACTIONS = 7  # that make a curve
_POINTS, _BINS = 120, 40  # along an axis; simulated outcomes take the fewer
_SHOWN = special.ndtri([[0.001, 0.999]])  # the quantiles between which an outcome is drawn


def find_row(obs: pd.Index, row: Hashable | None) -> tuple[int, Hashable]:
    """Return the position and the label of the row to plot."""
    row = obs[0] if row is None and len(obs) == 1 else row
    if row is None:
        raise InputError(f"The decision has {len(obs):,} rows. Say which to plot, with `row`.")
    i = position_of(row, obs, "`row`", "rows")
    if (positions(obs, [row]) == 0).sum() > 1:
        raise InputError(f"Several rows are labelled {row!r}. Give the rows a unique index.")
    return i, row


def band_title(prediction: Scored, otherwise: str) -> str:
    """Say why no uncertainty is drawn, if none is."""
    if prediction.weights.kind == "point":
        return "point estimate, without uncertainty"
    return otherwise if prediction.has_uncertainty else "simulated outcomes, without uncertainty"


def excess_over(part: Part, by_draw: np.ndarray) -> np.ndarray:
    """Subtract the last of a row's losses (1, action, sample) from the others, in equal draws."""
    draws = part.weights.resampled(by_draw)[0]
    with np.errstate(invalid="ignore"):
        return draws[:-1] - draws[-1]


def is_curve(state: Decided) -> bool:
    """Tell whether the actions lie along a line."""
    loss = state.loss
    if isinstance(loss, ListedLoss):
        return len(loss.actions) >= _FEWEST_ACTIONS and are_numbers(loss.actions)
    return isinstance(state, Amounts)


def loss_curve(state: Any, part: Part, row: Hashable, prob: float, ax: Axes) -> Axes:
    """Draw the expected loss against the action."""
    i, prediction = part.rows.start, part.whole
    choice = float(state.labels()[i])
    if isinstance(state, Amounts):
        x = _free_actions(state, part, choice)
        by_draw = state.loss.per_draw(part, x[None])
    else:
        order = np.argsort(state.loss.actions.to_numpy(float))
        x, by_draw = state.loss.actions.to_numpy(float)[order], state.loss.per_draw(part)[:, order]
    marker = None if isinstance(state, Amounts) else "."
    ax.plot(x, part.weights.mean(by_draw)[0], color=color(0), marker=marker, label="posterior mean")
    if prediction.has_uncertainty:
        both = np.concatenate([by_draw, by_draw[:, x == choice][:, :1]], axis=1)
        with np.errstate(invalid="ignore"):
            band = state.own_expected()[i] + stats.hdi(excess_over(part, both)[:, None], prob).T
        label = f"{prob:.0%} HDI of the difference from the chosen action"
        ax.fill_between(x, *band, color=color(0), alpha=0.2, linewidth=0, label=label)
    style: dict[str, Any] = {"color": ACCENT, "markeredgecolor": "black", "markersize": 8}
    ax.plot(choice, state.own_expected()[i], "o", label=f"chosen: {choice:.4g}", **style)
    ax.set(xlabel="action", ylabel=text(f"expected loss of row {row}"))
    ax.set_title(band_title(prediction, ""), fontsize="medium")
    ax.legend()
    return ax


def _free_actions(state: Amounts, part: Part, choice: float) -> np.ndarray:
    """Span the bounds or, without any, the likely outcomes."""
    bounds = getattr(state.loss.pricing, "bounds", None)
    if bounds is None:
        with np.errstate(all="ignore"):
            low, high = state.loss.pricing.on(part).block.quantile(special.ndtri([[0.01, 0.99]]))[0]
        margin = (max(high, choice) - min(low, choice) or 1.0) / 10
        bounds = min(low, choice - margin), max(high, choice + margin)
    return np.union1d(np.linspace(bounds[0], bounds[1], _POINTS // 2), [choice])


def distributions(
    compared: Compared, names: list[Hashable], row: Hashable | None, ax: Axes
) -> Axes:
    """Draw some candidates' forecasts of one row, and mark what each chooses."""
    lead = compared.lead
    i, row = find_row(lead.prediction.obs, row)
    blocks, is_simulated = [], False
    for name in names:
        own = state_of(compared.decisions[name]).prediction
        at = int(np.arange(own.n_obs)[order_like(own, lead.prediction, "`against`")[0]][i])
        blocks.append(own.averaged(slice(at, at + 1)))
        is_simulated |= own.source.is_simulated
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

"""One row's expected loss against an action that is a number."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from bayesdec._decision.amounts import Amounts
from bayesdec._decision.decided import Decided
from bayesdec._loss.functions.definition import are_numbers
from bayesdec._loss.functions.listed import ListedLoss
from bayesdec._numerics import stats
from bayesdec._predictive.scored import Part
from bayesdec.plot._one_row import band_title, excess_over
from bayesdec.plot._style import ACCENT, color, text

_FEWEST_ACTIONS = 7  # that make a curve
_POINTS = 60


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
    return np.union1d(np.linspace(bounds[0], bounds[1], _POINTS), [choice])

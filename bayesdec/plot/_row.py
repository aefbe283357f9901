"""One row's expected losses: of listed actions, or along an action that is a number."""

from collections.abc import Hashable
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from bayesdec._core.errors import percent
from bayesdec._core.numerics import stats
from bayesdec._decisions.decision import Decision, read_decision
from bayesdec._decisions.listed import ListedDecision
from bayesdec._decisions.loss.functions.base import FunctionLoss
from bayesdec._decisions.loss.functions.definition import are_numbers
from bayesdec._decisions.loss.loss import Loss
from bayesdec._decisions.loss.response import ResponseLoss
from bayesdec._decisions.state import DecisionState
from bayesdec._predictions.state import Part
from bayesdec.plot._style import ACCENT, axes, band_title, color, excess_over, find_row, short, text

_MOST_ACTIONS = 12
_FEWEST_ACTIONS = 7  # that make a curve
_POINTS = 60


def expected_loss(
    decision: Decision,
    row: Hashable | None = None,
    *,
    hdi_prob: float = stats.HDI_PROB,
    ax: Axes | None = None,
) -> Axes:
    """Plot each action's expected loss for one row, with the uncertainty that decides.

    The uncertainty shown is the posterior of each action's difference from the chosen one. It is
    taken draw by draw, so that whatever raises or lowers both losses alike cancels. Beside each
    action stands the probability that it is the cheaper of the two. Of many actions, the 12
    cheapest are shown. A free action, or a loss function over many numbers, is drawn as a curve,
    with the band of that same difference.

    Parameters
    ----------
    decision : Decision
        The choices.
    row : label, optional
        The row's label in ``obs``; not needed if there is only one.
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
    >>> decision = bd.decide(bd.Predictive.from_draws([[0.2], [0.3], [0.6]]))
    >>> bd.plot.expected_loss(decision).get_xlabel()
    'expected loss of row 0'
    """
    choices = read_decision(decision)
    hdi_prob = stats.read_hdi_prob(hdi_prob)
    prediction = choices.prediction
    i, row = find_row(prediction.obs, row)
    part = Part(prediction, slice(i, i + 1))
    loss = choices.loss
    if loss.has_amounts or _is_long_scale(choices):
        return _loss_curve(choices, part, row, hdi_prob, axes(ax))
    return _listed(choices.require_listed("expected_loss"), part, row, hdi_prob, axes(ax))


def _is_long_scale(choices: DecisionState) -> bool:
    """Tell whether a function of classes has so many numbers as actions that they make a curve."""
    prediction, loss = choices.prediction, choices.loss
    is_function = loss.as_table() is None and prediction.has_probabilities
    return is_function and len(loss.actions) >= _FEWEST_ACTIONS and are_numbers(loss.actions)


def _listed(choices: ListedDecision, part: Part, row: Hashable, prob: float, ax: Axes) -> Axes:
    i, prediction, actions = part.rows.start, part.whole, choices.loss.actions
    means, chosen = choices.expected[i], choices.choice[i]
    shown, level = _cheapest(means, chosen), means[chosen]
    ax.axvline(level, color=ACCENT, linewidth=1)
    for y, a in enumerate(shown):
        if np.isfinite(means[a]):
            shade = ACCENT if a == chosen else color(0)
            ax.plot(means[a], y, "o", color=shade, markeredgecolor="black", markersize=8, zorder=3)
    if prediction.has_uncertainty:
        excess = excess_over(part, choices.loss.per_draw(part, np.append(shown, chosen)[None]))
        rivals = np.flatnonzero(np.isfinite(means[shown]) & (shown != chosen)).tolist()
        for y in rivals:
            _posterior(excess[y], level, y, prob, ax)
        side = ax.secondary_yaxis("right")
        side.set_yticks(rivals, [percent((excess[y] < 0).mean()) for y in rivals])
        side.set_ylabel("probability of being cheaper than the chosen action")

    notes = dict.fromkeys(np.flatnonzero(np.isinf(means)), " (forbidden)") | {chosen: " (chosen)"}
    ax.set_yticks(range(len(shown)), [short(actions[a]) + notes.get(a, "") for a in shown])
    ax.set(
        xlabel=text(f"expected loss of row {row}"),
        ylabel="action"
        if len(shown) == len(actions)
        else f"{len(shown)} of {len(actions)} actions",
        ylim=(len(shown) - 0.5, -0.5),
    )
    top = ax.secondary_xaxis("top", (lambda loss: loss - level, lambda extra: extra + level))
    top.set_xlabel("more than the chosen action")
    title = band_title(prediction, f"posterior and {prob:.0%} HDI of each paired difference")
    if level > means.min() and choices.is_overruled:
        title += "\na limit or a threshold overruled the cheapest action"
    ax.set_title(title, fontsize="medium")
    return ax


def _cheapest(means: np.ndarray, chosen: int) -> np.ndarray:
    """Return a few actions as they are listed; of many, the chosen one and the cheapest others."""
    if len(means) <= _MOST_ACTIONS:
        return np.arange(len(means))
    order = np.argsort(means, kind="stable")
    return np.append(chosen, order[order != chosen][: _MOST_ACTIONS - 1])


def _posterior(excess: np.ndarray, level: float, y: int, prob: float, ax: Axes) -> None:
    if np.ptp(excess) <= 1e-9 * (abs(level) + np.abs(excess).max()):
        return
    low, high = stats.hdi(excess[None], prob)
    reach = (high - low) or np.inf  # beyond which a long tail would squeeze the rest
    body = excess[(excess >= low - reach) & (excess <= high + reach)]
    parts: Any = ax.violinplot(level + body, [y], orientation="horizontal", showextrema=False)
    parts["bodies"][0].set(facecolor=color(0), alpha=0.3)
    ax.plot([level + low, level + high], [y, y], color=color(0), linewidth=2.5)


def _loss_curve(state: DecisionState, part: Part, row: Hashable, prob: float, ax: Axes) -> Axes:
    """Draw the expected loss against the action."""
    i, prediction = part.rows.start, state.prediction
    choice = float(state.labels()[i])
    if state.loss.is_free:
        x = free_actions(state.loss, part, choice)
        by_draw = state.loss.per_draw(part, x[None])
    else:
        order = np.argsort(state.loss.actions.to_numpy(float))
        x, by_draw = state.loss.actions.to_numpy(float)[order], state.loss.per_draw(part)[:, order]
    marker = None if state.loss.is_free else "."
    ax.plot(x, part.weights.mean(by_draw)[0], color=color(0), marker=marker, label="posterior mean")
    if prediction.has_uncertainty:
        both = np.concatenate([by_draw, by_draw[:, x == choice][:, :1]], axis=1)
        with np.errstate(invalid="ignore"):
            band = state.own_expected()[i] + stats.hdi(excess_over(part, both)[:, None], prob).T
        label = f"{prob:.0%} HDI of the difference from the chosen action"
        ax.fill_between(x, *band, color=color(0), alpha=0.2, linewidth=0, label=label)
    style: dict[str, Any] = {"color": ACCENT, "markeredgecolor": "black", "markersize": 8}
    ax.plot(choice, state.own_expected()[i], "o", label=f"chosen: {choice:.4g}", **style)
    name = prediction.domain.column if prediction.follows_action else "action"
    ax.set(xlabel=text(name), ylabel=text(f"expected loss of row {row}"))
    ax.set_title(band_title(prediction, ""), fontsize="medium")
    ax.legend()
    return ax


def free_actions(loss: Loss, part: Part, choice: float) -> np.ndarray:
    """Span the bounds or, without any, the likely outcomes."""
    if (bounds := loss.ends if isinstance(loss, ResponseLoss) else loss.bounds) is None:
        with np.errstate(all="ignore"):
            low, high = (
                cast(FunctionLoss, loss).on(part).block.quantile(special.ndtri([[0.01, 0.99]]))[0]
            )
        margin = (max(high, choice) - min(low, choice) or 1.0) / 10
        bounds = min(low, choice - margin), max(high, choice + margin)
    return np.union1d(np.linspace(bounds[0], bounds[1], _POINTS), [choice])

"""One row's expected losses."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesdec._base.arrays import as_number
from bayesdec._decision.choices import Overruled
from bayesdec._decision.decision import Decision, read_decision
from bayesdec._numerics import stats
from bayesdec._predictive.scored import Part
from bayesdec.plot._amounts import band_title, find_row, is_curve, loss_curve
from bayesdec.plot._style import ACCENT, axes, color, text


def expected_loss(
    decision: Decision,
    row: Hashable | None = None,
    *,
    hdi_prob: float = stats.HDI_PROB,
    ax: Axes | None = None,
) -> Axes:
    """Plot each action's expected loss for one row, with its posterior and HDI.

    A free action, or a loss function over many numbers, is drawn as a curve with its band.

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
    choices: Any = read_decision(decision)
    hdi_prob = as_number(hdi_prob, "hdi_prob", low=0, high=1, strict=True)
    prediction, loss = choices.prediction, choices.loss
    i, row = find_row(prediction.obs, row)
    part = Part(prediction, slice(i, i + 1))
    if is_curve(choices):
        return loss_curve(choices, part, row, hdi_prob, axes(ax))
    draws = part.weights.resampled(loss.per_draw(part))[0]

    ax, names = axes(ax), []
    for a, action in enumerate(loss.actions):
        mean, chosen = choices.expected[i, a], a == choices.choice[i]
        note = " (forbidden)" if np.isinf(mean) else ""
        names.append(text(action) + (" (chosen)" if chosen else note))
        if np.isinf(mean):
            continue
        shade = ACCENT if chosen else color(0)
        if prediction.has_uncertainty and np.ptp(draws[a]) > 1e-9 * abs(mean):
            parts = ax.violinplot(draws[a], [a], orientation="horizontal", showextrema=False)
            parts["bodies"][0].set(facecolor=shade, alpha=0.3)  # type: ignore[index]
            ax.plot(stats.hdi(draws[a][None], hdi_prob), [a, a], color=shade, linewidth=2.5)
        ax.plot(mean, a, "o", color=shade, markeredgecolor="black", markersize=8)
    ax.set_yticks(range(len(names)), names)
    ax.set(
        xlabel=text(f"expected loss of row {row}"), ylabel="action", ylim=(len(names) - 0.5, -0.5)
    )
    title = band_title(prediction, f"mean, {hdi_prob:.0%} HDI and posterior")
    if choices.choice[i] != choices.expected[i].argmin() and isinstance(choices, Overruled):
        title += "\na limit or a threshold overruled the cheapest action"
    ax.set_title(title, fontsize="medium")
    return ax

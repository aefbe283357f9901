"""One row's outcome, or its expected loss, along an action that is a number."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayesdec._core.errors import InputError, require_type
from bayesdec._core.numerics import stats
from bayesdec._core.result import state_of
from bayesdec._decisions.deciding import make_decision
from bayesdec._decisions.loss.argument import AnyLoss, bind_loss
from bayesdec._decisions.loss.functions.definition import are_numbers
from bayesdec._decisions.loss.response import ResponseLoss
from bayesdec._distributions.averaging.moments import means
from bayesdec._predictions.responses.response import Response, as_public
from bayesdec._predictions.responses.state import ResponseState
from bayesdec._predictions.state import Part
from bayesdec.plot._row import free_actions
from bayesdec.plot._style import ACCENT, axes, band_title, color, find_row, text

_POINTS = 60


def response(
    response: Response,
    row: Hashable | None = None,
    loss: AnyLoss | None = None,
    *,
    hdi_prob: float = stats.HDI_PROB,
    ax: Axes | None = None,
) -> Axes:
    """Plot how one row responds to a numeric action, such as a price or a dose.

    Parameters
    ----------
    response : Response
        Made with `do` naming a numeric input.
    row : label, optional
        The row's label; not needed if there is only one.
    loss : LossMatrix or LossFunction, optional
        With it, the plot shows the expected loss of its actions, and the choice. Without it, the
        mean outcome or the classes' probabilities, over the range of the training rows.
    hdi_prob : float, default 0.94
        The mass of the band, which shows the uncertainty about the parameters.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesdec as bd, numpy as np, pymc as pm
    >>> with pm.Model() as model:
    ...     price = pm.Data("price", np.arange(10.0))
    ...     sold = pm.Normal("sold", pm.Normal("a") - 10 * price, 5, observed=np.zeros(10))
    >>> response = bd.Fit(model).forecast({}, using={"a": 100}, do="price")
    >>> bd.plot.response(response).get_xlabel()
    'price'
    """
    require_type(response, Response, "response", "Make one with fit.forecast(rows, do='price').")
    hdi_prob, whole = stats.read_hdi_prob(hdi_prob), state_of(response)
    levels = whole.domain.levels
    if levels is not None and not are_numbers(levels.labels):
        raise InputError(
            "This plot needs an action that is a number. For labels, use "
            "bd.plot.expected_loss(decision, row)."
        )
    i, row = find_row(whole.obs, row)
    one, ax = whole.narrowed(slice(i, i + 1)), axes(ax)
    if loss is None:
        _outcome(one, row, hdi_prob, ax)
    else:
        bound: Any = bind_loss(loss, whole)
        _loss(ResponseLoss.of(bound.own.narrowed(slice(i, i + 1)), one), row, hdi_prob, ax)
    ax.set_xlabel(text(whole.domain.column or "action"))
    ax.legend()
    return ax


def _outcome(one: ResponseState, row: Hashable, prob: float, ax: Axes) -> None:
    domain = one.domain
    if domain.levels is not None:
        x = np.sort(domain.levels.labels.to_numpy(float))
    elif np.isnan(domain.span[0]):
        raise InputError(
            "Too few training rows tell the input's range. Pass a `loss` whose `actions` or "
            "`bounds` give the range to plot."
        )
    else:  # at whose very ends the model may be undefined
        x = np.linspace(*domain.span, 2 * _POINTS + 1)[1::2]
    arms = [one.under(setting) for setting in domain.read(x.tolist(), "An action")]
    part, marker = Part(one, slice(0, 1)), None if domain.levels is None else "o"
    if one.classes is None:
        with np.errstate(all="ignore"):
            by_draw = np.hstack([means(arm.averaged(part.rows)) for arm in arms])
        _curve(x, by_draw, part, prob, ax, label="posterior mean", color=color(0), marker=marker)
        ax.set_ylabel(text(f"mean outcome of row {row}"))
        return
    p = np.stack([arm.all_draws() for arm in arms], axis=2)
    for n, k in enumerate(range(one.n_value) if one.n_value > 2 else [1]):
        label = text(f"P({one.classes[k]})")
        _curve(x, p[:, k], part, prob, ax, label=label, color=color(n), marker=marker)
    ax.set_ylabel(text(f"probability for row {row}"))


def _loss(loss: ResponseLoss, row: Hashable, prob: float, ax: Axes) -> None:
    decision = make_decision(as_public(loss.response), loss)
    part, choice = Part(decision.prediction, slice(0, 1)), float(decision.labels()[0])
    if loss.is_free:
        x = free_actions(loss, part, choice)
        by_draw = loss.per_draw(part, x[None])
    else:
        order = np.argsort(x := loss.actions.to_numpy(float))
        x, by_draw = x[order], loss.per_draw(part)[:, order]
    style: dict[str, Any] = {"color": color(0), "marker": None if loss.is_free else "o"}
    _curve(x, by_draw, part, prob, ax, label="posterior mean", **style)
    style = {"color": ACCENT, "markeredgecolor": "black", "markersize": 8}
    ax.plot(choice, decision.own_expected(), "o", label=f"chosen: {choice:.4g}", **style)
    ax.set_ylabel(text(f"expected loss of row {row}"))


def _curve(
    x: np.ndarray, by_draw: np.ndarray, part: Part, prob: float, ax: Axes, **style: Any
) -> None:
    """Draw the mean of values (1, point, sample), and their band."""
    ax.plot(x, part.weights.mean(by_draw)[0], markersize=4, **style)
    if part.whole.has_uncertainty:
        with np.errstate(invalid="ignore"):
            band = stats.hdi(part.weights.resampled(by_draw)[0][:, None], prob).T
        ax.fill_between(x, *band, color=style["color"], alpha=0.2, linewidth=0)
    ax.set_title(band_title(part.whole, f"posterior mean and {prob:.0%} HDI"), fontsize="medium")

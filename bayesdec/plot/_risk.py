"""Risk functions, risk sets and margin losses."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import scipy
from matplotlib.axes import Axes

from bayesdec._core.errors import InputError, listing, require_type
from bayesdec._core.labels import position_of
from bayesdec._core.numerics.ties import last_least
from bayesdec._core.result import state_of
from bayesdec._evaluation.risk.game import admissible
from bayesdec._evaluation.risk.table import RiskTable, RiskTableState
from bayesdec._evaluation.risk.truth import read_prior
from bayesdec.losses._margins import MARGIN_LOSSES
from bayesdec.plot._style import ACCENT, GREY, PALE, axes, color, line, marker, text

_NAMED = 6  # rules that get a legend entry each
_BACKGROUND = 200  # further rules drawn in grey


def risk_functions(
    table: RiskTable, prior: Any = None, *, rule: Hashable | None = None, ax: Axes | None = None
) -> Axes:
    """Plot risk against the true parameters, marking the minimax and the Bayes rule.

    If the truths vary in one parameter, each rule is a line. If they vary in two, colour shows the
    risk of one rule, and markers show where each marked rule does worst. A marked rule that is
    itself a point of the grid also gets a marker at that point.

    Parameters
    ----------
    table : RiskTable
        Its truths vary in one or two parameters.
    prior : optional
        As in `RiskTable.bayes_risk`. Without it no Bayes rule is marked.
    rule : label, optional
        A further rule to mark. Over two parameters it is the one shown, in place of minimax.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.plot.risk_functions(bd.RiskTable([[0, 2], [8, 0]]), prior=[9, 1]).get_ylabel()
    'risk'
    """
    roles = _roles(table, prior)
    risks, shown = state_of(table), next(iter(roles))
    if rule is not None:
        shown = position_of(rule, risks.rules, "`rule`", "rules")
        roles.setdefault(shown, [])
    truths = risks.truths.to_frame(index=False)
    truths = truths.loc[:, truths.nunique() > 1] if len(truths) > 1 else truths.iloc[:, :1]
    if truths.shape[1] not in (1, 2):
        raise InputError(
            f"The truths vary in {listing(truths.columns)}; the plot needs one or two parameters."
        )
    ax = axes(ax)
    if truths.shape[1] == 1:
        _lines(ax, risks, truths.iloc[:, 0], roles)
    else:
        _surface(ax, risks, truths, roles, shown)
    return ax


def _roles(table: RiskTable, prior: object) -> dict[int, list[str]]:
    require_type(table, RiskTable, "table", "Make one with bd.risk_table.")
    roles = {int(last_least(table.max_risk().to_numpy())): ["minimax"]}
    if prior is not None:
        best = int(last_least(table.bayes_risk(prior).to_numpy()))
        roles.setdefault(best, []).append("Bayes rule")
    return roles


def _name(labels: pd.Index, j: int, roles: dict[int, list[str]]) -> str:
    parts = labels[j] if isinstance(labels, pd.MultiIndex) else [labels[j]]
    shown = [f"{part:.3g}" if isinstance(part, float) else str(part) for part in parts]
    name = ", ".join(
        v if n is None else f"{n}={v}" for n, v in zip(labels.names, shown, strict=True)
    )
    return text(f"{name} ({', '.join(roles[j])})" if roles.get(j) else name)


def _lines(ax: Axes, risks: RiskTableState, truths: pd.Series, roles: dict[int, list[str]]) -> None:
    numeric = truths.dtype.kind in "iuf"
    order = np.argsort(truths.to_numpy()) if numeric else np.arange(len(truths))
    x = truths.to_numpy()[order] if numeric else [text(label) for label in truths]
    risk, n_rules = risks.risk[order], len(risks.rules)
    if n_rules > _NAMED:
        ax.plot(x, risk[:, :: -(-n_rules // _BACKGROUND)], color=GREY, alpha=0.25, linewidth=0.5)
    for i, j in enumerate(range(n_rules) if n_rules <= _NAMED else roles):
        style: dict[str, Any] = line(i) | {"linewidth": 2.6 if j in roles else 1.3}
        style["marker"] = marker(i) if len(x) < 10 else None
        ax.plot(x, risk[:, j], label=_name(risks.rules, j, roles), **style)
        if risks.error is not None:
            band = risk[:, j] + np.outer([-2, 2], risks.error[order, j])
            ax.fill_between(x, band[0], band[1], color=color(i), alpha=0.15, linewidth=0)
    ax.set(xlabel=text(f"true {risks.truths.name or truths.name or 'state'}"), ylabel="risk")
    ax.legend()


def _surface(
    ax: Axes, risks: RiskTableState, truths: pd.DataFrame, roles: dict[int, list[str]], shown: int
) -> None:
    surface = pd.Series(risks.risk[:, shown], pd.MultiIndex.from_frame(truths)).unstack(0)
    mesh = ax.pcolormesh(surface.columns, surface.index, surface, cmap="cividis", shading="nearest")
    low, high = mesh.get_clim()
    if np.isclose(low, high, rtol=1e-9, atol=0):  # a constant risk: do not colour its rounding
        mesh.set_clim(low - (abs(low) or 1), high + (abs(high) or 1))
    ax.figure.colorbar(mesh, ax=ax, label=f"risk of {_name(risks.rules, shown, roles)}")
    for i, j in enumerate(roles):
        style: dict[str, Any] = {
            "color": (PALE, ACCENT, color(2))[i],
            "edgecolors": "white",
            "clip_on": False,
        }
        role = " and ".join(roles[j]) or _name(risks.rules, j, roles)
        if risks.rules.names == risks.truths.names:
            point = risks.rules.to_frame(index=False).loc[j, truths.columns]
            name = _name(risks.rules, j, roles)
            ax.scatter(
                point.iloc[0], point.iloc[1], s=260 - 80 * i, marker="*", label=name, **style
            )
        worst = truths.iloc[int(risks.risk[:, j].argmax())]
        label = f"worst case of {role}: {risks.risk[:, j].max():.3g}"
        ax.scatter(worst.iloc[0], worst.iloc[1], s=150 - 50 * i, marker="X", label=label, **style)
    ax.set(xlabel=text(f"true {truths.columns[0]}"), ylabel=text(f"true {truths.columns[1]}"))
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, fontsize="small")


def risk_set(table: RiskTable, prior: Any = None, *, ax: Axes | None = None) -> Axes:
    """Plot the risks that rules and their mixtures can attain in a problem with two states.

    Parameters
    ----------
    table : RiskTable
        With two truths and finite risks.
    prior : optional
        As in `RiskTable.bayes_risk`; adds the Bayes rule and its line of equal Bayes risk.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.plot.risk_set(bd.RiskTable([[0, 4, 3], [4, 0, 3]])).get_xlabel()
    'risk under 0'
    """
    roles = _roles(table, prior)
    risks = state_of(table)
    risk = risks.risk
    if len(risk) != 2 or np.isinf(risk).any():
        raise InputError(
            f"A risk set needs two truths and finite risks; this has {len(risk)} truths and "
            f"{np.isinf(risk).sum()} infinite risks. Pass a RiskTable of two rows, without the "
            "rules whose risk is infinite."
        )
    ax = axes(ax)
    if risk.shape[1] > 2 and np.ptp(risk, axis=1).any():
        corners = risk[:, scipy.spatial.ConvexHull(risk.T, qhull_options="QJ").vertices]
        ax.fill(*corners, color=PALE, alpha=0.25, linewidth=0, label="mixtures")
    keep = admissible(risk)
    frontier = risk[:, keep][:, np.argsort(risk[0, keep])]
    ax.plot(*frontier, color=color(0), marker="o", label="admissible")
    ax.plot(*risk[:, ~keep], "o", color=GREY, label="dominated" if (~keep).any() else None)
    for j in range(risk.shape[1]) if risk.shape[1] <= 20 else roles:
        name = _name(risks.rules, j, roles)
        ax.annotate(name, tuple(risk[:, j]), xytext=(6, 5), textcoords="offset points")
    mixed = table.minimax(randomized=True)
    label = f"randomised minimax, {mixed.value:.3g}"
    ax.plot(*mixed.risk, "*", markersize=14, color=ACCENT, label=label)
    ax.axline((mixed.value,) * 2, slope=1, color=GREY, linewidth=0.7, linestyle=":")
    if prior is not None:
        weights = read_prior(prior, risks.truths)
        best = risk[:, last_least(weights @ risk)]
        slope = -weights[0] / weights[1] if weights[1] else np.inf
        ax.axline(
            tuple(best), slope=slope, color=color(1), linestyle="--", label="least Bayes risk"
        )
    labels = [f"risk under {_name(risks.truths, i, {})}" for i in range(2)]
    ax.set(xlabel=labels[0], ylabel=labels[1])
    ax.margins(0.12)
    ax.legend()
    return ax


def margin_losses(*, ax: Axes | None = None) -> Axes:
    """Plot the 0-1 loss and the convex margin losses that bound it.

    Parameters
    ----------
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesdec as bd
    >>> len(bd.plot.margin_losses().lines)
    5
    """
    ax, margin = axes(ax), np.linspace(-2, 3, 1001)
    for i, (name, loss) in enumerate(MARGIN_LOSSES.items()):
        style = line(i - 1) if i else {"color": "black"}
        ax.plot(margin, loss(margin), label=name.replace("zero_one", "0-1"), **style)
    ax.set(xlabel="margin (score × label)", ylabel="loss", ylim=(-0.1, 4))
    ax.legend()
    return ax

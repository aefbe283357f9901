"""Candidates side by side: their probabilities, or their forecasts of a number."""

from collections.abc import Hashable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogitLocator, MaxNLocator
from scipy import special

from bayesdec._core.errors import InputError, require_option, require_type
from bayesdec._core.labels import plain, position_of
from bayesdec._core.result import state_of
from bayesdec._decisions.loss.functions.definition import are_numbers
from bayesdec._distributions.averaging.averaged import Averaged
from bayesdec._evaluation.comparison import Comparison, ComparisonState
from bayesdec._predictions.classes.state import average_like
from bayesdec._predictions.state import order_like
from bayesdec.plot._style import ACCENT, GREY, axes, color, find_row, short, text

_EDGE = 1e-6  # a logit axis shows probabilities no nearer than this to 0 and 1
_CROWD, _CLOSE = 20, 0.25  # changed rows, and the share of an axis within which they merge
_POINTS, _BINS = 120, 40  # along an axis; simulated outcomes take the fewer
_SHOWN = special.ndtri([[0.001, 0.999]])  # the quantiles between which an outcome is drawn


def compare(
    comparison: Comparison,
    *,
    against: Hashable | None = None,
    event: Hashable | None = None,
    scale: str = "logit",
    row: Hashable | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the reference's probabilities against another candidate's, marking changed choices.

    With two outcomes and one loss for all rows, lines mark the probabilities at which the
    best action changes. Changed choices that crowd together are enlarged in an inset. For
    forecasts it draws the chosen amounts against each other or, for one row, the two
    distributions with the choices. For responses it draws the chosen amounts or, if the actions
    are labels, each row's expected gain over the first action.

    Parameters
    ----------
    comparison : Comparison
        From `bayesdec.compare`.
    against : label, optional
        The other candidate: by default ``"map"``, else the first that is not the reference.
    event : label, optional
        The outcome whose probability is shown; by default the last.
    scale : {"logit", "linear"}, default "logit"
        For classes. The logit scale spreads the tails, where lopsided costs put the threshold. It
        draws probabilities within 1e-6 of 0 or 1 at that distance.
    row : label, optional
        For forecasts, the label in ``obs`` of the one row to draw.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesdec as bd
    >>> bayes = bd.Predictive.from_hypotheses([[[0.2, 0.8]], [[0.99, 0.01]]], [0.6, 0.4])
    >>> bd.plot.compare(bd.compare({"bayes": bayes, "map": bayes.most_probable()})).get_xlabel()
    'P(1) by map'
    """
    require_type(comparison, Comparison, "comparison", "Make one with bd.compare.")
    require_option(scale, ["logit", "linear"], "scale")
    lead = comparison.reference
    others = [name for name in comparison.decisions if name != lead]
    if not others:
        raise InputError(f"The comparison holds only {lead!r}; the plot needs two candidates.")
    if against is None:
        against = "map" if "map" in others else others[0]
    position_of(against, others, "`against`", "other candidates")
    state = state_of(comparison)
    reference, prediction = state.lead, state.lead.prediction
    if prediction.follows_action:
        if event is not None or row is not None:
            raise InputError(
                "A response takes no `event` or `row`. For one row, see decision.summary() or, "
                "if the action is a number, plot.response."
            )
        draw = amounts if reference.loss.has_amounts else _advantages
        return draw(state, [lead, against], axes(ax))
    if prediction.classes is None:
        if event is not None:
            raise InputError(
                "`event` serves classes, but this comparison is of forecasts. Leave it out, or "
                "make classes with forecast.cut(edges)."
            )
        if row is None and prediction.n_obs > 1:
            return amounts(state, [lead, against], axes(ax))
        return distributions(state, [lead, against], row, axes(ax))
    if row is not None:
        raise InputError(
            "`row` serves forecasts, but this comparison is of classes. For one row of classes, "
            "use plot.expected_loss."
        )
    outcomes = list(prediction.outcomes)
    k = position_of(outcomes[-1] if event is None else event, outcomes, "`event`", "outcomes")

    other = average_like(state_of(state.decisions[against]).prediction, prediction, "`against`")
    points = np.array([other.probability[:, k], prediction.average().probability[:, k]])
    thresholds = _thresholds(table.values, k) if (table := reference.loss.as_table()) else []
    edge = min([_EDGE, *(min(t, 1 - t) / 10 for t in thresholds)]) if scale == "logit" else 0
    points = points.clip(edge, 1 - edge)
    differ = state.choices[against] != reference.choice

    ax = axes(ax)
    _draw(points, differ, thresholds, scale, ax)
    _magnify(points, differ, thresholds, scale, ax)
    ax.set_xlabel(text(f"P({outcomes[k]}) by {against}"))
    ax.set_ylabel(text(f"P({outcomes[k]}) by {lead}"))
    ax.legend(loc="upper left")
    return ax


def _draw(
    points: np.ndarray, differ: np.ndarray, thresholds: list[float], scale: str, ax: Axes
) -> None:
    ax.set(xscale=scale, yscale=scale)
    span = [min([points.min(), *thresholds]), max([points.max(), *thresholds])]
    ax.plot(span, span, color=GREY, linewidth=0.8, zorder=0)
    same, changed = f"same choice ({(~differ).sum():,})", f"choices differ ({differ.sum():,})"
    (x, y), size = points, np.clip(2000 / len(differ), 2, 14)
    ax.scatter(x[~differ], y[~differ], size, color=color(0), alpha=0.5, linewidths=0, label=same)
    size = np.clip(600 / max(differ.sum(), 1), 6, 40)
    rim: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.3 * (differ.sum() < 1000)}
    ax.scatter(x[differ], y[differ], size, color=ACCENT, marker="D", label=changed, **rim)
    for threshold in thresholds:
        style: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 0.9}
        ax.axvline(threshold, label=f"cost threshold {threshold:.3g}", **style)
        ax.axhline(threshold, **style)
    if scale == "logit":
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(LogitLocator(nbins=7))
            axis.set_major_formatter(lambda p, _: f"{p:.12g}")
        ax.minorticks_off()


def _magnify(
    points: np.ndarray, differ: np.ndarray, thresholds: list[float], scale: str, ax: Axes
) -> None:
    """Enlarge the changed choices in an inset, if many lie close together."""
    if differ.sum() < _CROWD:
        return
    transform = ax.xaxis.get_transform()
    at = transform.transform(points.ravel()).reshape(points.shape)
    low, high = np.quantile(at[:, differ], [0.02, 0.98], axis=1)
    if not 0 < (high - low).min() < _CLOSE * np.ptp(at):
        return
    margin = (high - low) / 5
    xlim, ylim = map(transform.inverted().transform, np.column_stack([low - margin, high + margin]))
    inset = ax.inset_axes((0.56, 0.04, 0.42, 0.38))
    # The inset must cover no row, so the main axes make room below them.
    covered = at[1, at[0] > at.min() + 0.53 * np.ptp(at)].min(initial=at.max())
    bottom = min(at.min() - np.ptp(at) / 20, (covered - 0.46 * at.max()) / 0.54)
    ax.set_ylim(bottom=transform.inverted().transform([bottom])[0])
    _draw(points, differ, thresholds, scale, inset)
    inset.set(xlim=xlim, ylim=ylim, xticks=[], yticks=[])
    ax.indicate_inset_zoom(inset, edgecolor="black", label="_inset")


def _thresholds(loss: np.ndarray, event: int) -> list[float]:
    """Find where the best action changes, if one probability decides it for all rows."""
    if loss.shape[:2] != (1, 2):
        return []
    allowed = loss[0][:, np.isfinite(loss[0]).all(axis=0)]
    start, slope = allowed[1 - event], allowed[event] - allowed[1 - event]
    found = set()
    for a, b in combinations(range(len(start)), 2):
        if slope[a] != slope[b]:
            p = (start[b] - start[a]) / (slope[a] - slope[b])
            if 0 < p < 1 and np.isclose(start[a] + slope[a] * p, (start + slope * p).min()):
                found.add(float(f"{p:.12g}"))
    return sorted(found)


def amounts(compared: ComparisonState, names: list[Hashable], ax: Axes) -> Axes:
    """Draw one candidate's choices against another's, for actions that are numbers."""
    labels = [pd.Index(compared.lead.labels(compared.choices[name])) for name in names]
    if not all(map(are_numbers, labels)):
        raise InputError(f"The comparison has {len(labels[0]):,} rows. Say which, with `row`.")
    y, x = (each.to_numpy(float) for each in labels)
    _against(x, y, x != y, ax)
    ax.set(xlabel=text(f"chosen by {names[1]}"), ylabel=text(f"chosen by {names[0]}"))
    return ax


def _advantages(compared: ComparisonState, names: list[Hashable], ax: Axes) -> Axes:
    """Draw what two candidates expect a row to gain by its best action over the first listed."""
    lead, gains = compared.lead, []
    if len(lead.loss.actions) < 2:
        raise InputError("The loss has a single action, so there is no gain to plot.")
    for own in (compared.priced[name] for name in names):
        expected = own.expected[order_like(own.prediction, lead.prediction, "`against`").rows]
        with np.errstate(invalid="ignore"):
            gain = expected[:, 0] - expected[:, 1:].min(axis=1)
        gains.append(np.where(np.isfinite(gain), gain, np.nan))
    _against(gains[1], gains[0], compared.choices[names[0]] != compared.choices[names[1]], ax)
    for line in (ax.axhline, ax.axvline):
        line(0, color="black", linestyle="--", linewidth=0.9)
    first, *others = map(short, lead.loss.actions)
    title = f"Expected gain of {others[0] if len(others) == 1 else 'the best other action'}"
    ax.set_title(f"{title} over {first}", fontsize="medium")
    ax.set(xlabel=text(f"by {names[1]}"), ylabel=text(f"by {names[0]}"))
    return ax


def _against(x: np.ndarray, y: np.ndarray, differ: np.ndarray, ax: Axes) -> None:
    """Draw a point for each row beside the diagonal, marking those whose choices differ."""
    span = [np.fmin.reduce([x, y], None), np.fmax.reduce([x, y], None)]
    ax.plot(span, span, color=GREY, linewidth=0.8, zorder=0)
    style: dict[str, Any] = {"s": np.clip(2000 / len(x), 2, 24), "alpha": 0.6, "linewidths": 0}
    bolder: dict[str, Any] = style | {"s": np.clip(2000 / max(differ.sum(), 1), 2, 30), "zorder": 3}
    same, changed = f"same choice ({(~differ).sum():,})", f"choices differ ({differ.sum():,})"
    ax.scatter(x[~differ], y[~differ], color=color(0), label=same, **style)
    ax.scatter(x[differ], y[differ], color=ACCENT, marker="D", label=changed, **bolder)
    ax.legend(loc="upper left")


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

"""Decision regions in two features."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_count, as_floats
from bayesdec._core.blocks import row_blocks
from bayesdec._core.errors import InputError, NoEstimateError, listing, warn
from bayesdec._core.labels import observed_codes, position_of, positions, unlabelled
from bayesdec._core.numerics.ties import last_least
from bayesdec._core.options import require_memory
from bayesdec._core.result import state_of
from bayesdec._core.tables import Table, to_pandas
from bayesdec._core.weights import systematic_resample
from bayesdec._decisions.deciding import decide
from bayesdec._decisions.decision import read_tabular
from bayesdec._decisions.listed import ListedDecision
from bayesdec._decisions.loss.matrices.matrix import LossMatrix
from bayesdec._predictions.classes.predictive import Predictive, read_predictive
from bayesdec._predictions.state import Part
from bayesdec.plot._style import ACCENT, GREY, axes, color, marker, text


def decision_regions(
    model: Any,
    data: pd.DataFrame | ArrayLike,
    loss: LossMatrix | None = None,
    observed: ArrayLike | None = None,
    *,
    features: Sequence[Hashable] | None = None,
    against: str | None = "map",
    draws: int = 20,
    resolution: int = 100,
    ax: Axes | None = None,
) -> Axes:
    """Colour the plane of two features by the chosen action.

    The Bayes boundary is solid, a plug-in's dashed, and those of single posterior draws faint.
    The reject zone is hatched.

    Parameters
    ----------
    model : Fit, fitted classifier or callable
        Anything with ``predictive`` or ``predict_proba``, or a function from rows to a Predictive.
    data : DataFrame or array_like of shape (obs, feature)
        Sets the plotted range. Other features are held at their median, or their most common
        value if they are not numbers.
    loss : LossMatrix, optional
        One for all rows; by default the estimator's own, or the 0-1 loss.
    observed : array_like of shape (obs,), optional
        Outcome labels, to show the rows as points.
    features : pair of labels, optional
        The columns to vary; needed if there are more than two.
    against : {"map", "mle"} or None, default "map"
        The plug-in to draw, if the model has it.
    draws : int, default 20
        How many draws' boundaries to show.
    resolution : int, default 100
        Points along each axis.
    ax : Axes, optional
        Where to draw.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayesdec as bd
    >>> from sklearn.linear_model import LogisticRegression
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 1, 1]
    >>> bd.plot.decision_regions(LogisticRegression().fit(X, y), X, observed=y).get_xlabel()
    'feature 0'
    """
    data = to_pandas(data)
    named = isinstance(data, pd.DataFrame)
    frame = data if named else pd.DataFrame(as_floats(data, "`data`"))
    pair = list(frame.columns if features is None else features)
    if len(pair) != 2 or frame.empty:
        raise InputError(f"The plot needs rows and two `features`, got {listing(pair)}.")
    pair = [frame.columns[position_of(f, frame.columns, "`features`", "columns")] for f in pair]
    points = as_floats(frame[pair], "`features`")
    resolution, draws = as_count(resolution, "resolution", low=2), as_count(draws, "draws", low=0)
    require_memory(
        16.0 * resolution**2 * (frame.shape[1] + 2 * draws),
        f"A mesh of {resolution:,} × {resolution:,} points under {draws:,} draws",
        "Lower `resolution` or `draws`.",
    )
    mesh = np.meshgrid(*(_axis(column, resolution) for column in points.T))
    rows = pd.DataFrame({name: _typical(frame[name], mesh[0].size) for name in frame})
    rows[pair[0]], rows[pair[1]] = mesh[0].ravel(), mesh[1].ravel()
    rows = rows if named else rows.to_numpy()
    if hasattr(model, "steps") and hasattr(model[-1], "predictive"):  # a Pipeline ending in ours
        rows, model = model[:-1].transform(rows) if len(model) > 1 else rows, model[-1]
    if loss is None and isinstance(getattr(model, "loss", None), LossMatrix):
        loss = model.loss
    choices = read_tabular(decide(_predictive(model, rows), loss))
    prediction = choices.prediction

    ax = axes(ax)
    handles: list[Any] = _fill(ax, mesh, choices)
    if prediction.weights.kind != "point":
        if draws:
            for costs in _draws(choices, draws):
                _boundary(ax, mesh, costs, colors=GREY, linewidths=0.5, alpha=0.4)
            handles.append(Line2D([], [], color=GREY, linewidth=0.5, label="posterior draws"))
        if against is not None and hasattr(model, "predictive"):
            if hasattr(model, "plug_in_"):  # a bootstrap, whose only plug-in is its ordinary fit
                against = "plug_in"
            try:
                plug_in = state_of(decide(model.predictive(rows, using=against), loss))
            except NoEstimateError as error:
                warn(f"The plug-in is not drawn. {error}")
            else:
                _boundary(ax, mesh, plug_in.expected, colors=ACCENT, linestyles="--", zorder=4)
                handles.append(Line2D([], [], color=ACCENT, linestyle="--", label=against))
        handles.append(Line2D([], [], color="black", label="bayes"))
    _boundary(ax, mesh, choices.expected, colors="black", linewidths=1.4)
    if observed is not None:
        obs = frame.index if named else unlabelled(len(frame))
        codes = observed_codes(observed, prediction.outcomes, obs)
        for k, outcome in enumerate(prediction.outcomes):
            x, y = points[codes == k].T
            style: dict[str, Any] = {"color": color(k), "marker": marker(k), "edgecolors": "black"}
            label = text(f"observed {outcome}")
            handles.append(ax.scatter(x, y, s=20, linewidths=0.4, zorder=3, label=label, **style))
    labels = [text(name if named else f"feature {name}") for name in pair]
    held = "\n(other features at their median or mode)" if frame.shape[1] > 2 else ""
    ax.set(xlabel=labels[0] + held, ylabel=labels[1])
    ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")
    return ax


def _axis(values: np.ndarray, size: int) -> np.ndarray:
    low, high = np.nanmin(values), np.nanmax(values)
    pad = 0.05 * (high - low) or 1.0
    # A positive feature stays positive, since the model may take its logarithm.
    return np.linspace(max(low - pad, low / 2) if low > 0 else low - pad, high + pad, size)


def _typical(column: pd.Series, size: int) -> pd.Series:
    values = column.dropna()
    ordered = values.sort_values() if column.dtype.kind in "iuf" else values.mode()[:1]
    return ordered.iloc[[len(ordered) // 2] * size].reset_index(drop=True)


def _predictive(model: Any, rows: Table) -> Predictive:
    if callable(getattr(model, "predictive", None)):
        return model.predictive(rows)
    if hasattr(model, "predict_proba"):
        return Predictive.from_point(model.predict_proba(rows), model.classes_)
    if not callable(model):
        raise InputError(
            f"`model` must be a Fit, a classifier or a function, got a {type(model).__name__}."
        )
    predictive = model(rows)
    read_predictive(predictive, "model(rows)")
    return predictive


def _fill(ax: Axes, mesh: Sequence[np.ndarray], choices: ListedDecision) -> list[Patch]:
    loss, handles, n_outcomes = choices.loss, [], len(choices.prediction.outcomes)
    classes = positions(loss.actions, choices.prediction.outcomes)
    for a in np.unique(choices.choice):
        hatch = "///" if a == loss.reject else None
        # Only an action that names a class shares that class's colour.
        shade = GREY if hatch else color(classes[a] if classes[a] >= 0 else n_outcomes + a)
        lead = _lead(choices.expected, a).reshape(mesh[0].shape)
        style: dict[str, Any] = {"colors": [shade], "alpha": 0.25, "hatches": [hatch]}
        ax.contourf(*mesh, lead, [0, np.inf], **style)
        label = text(f"choose {loss.actions[a]}")
        handles.append(Patch(facecolor=shade, alpha=0.25, hatch=hatch, label=label))
    return handles


def _boundary(ax: Axes, mesh: Sequence[np.ndarray], costs: np.ndarray, **style: Any) -> None:
    for a in np.unique(last_least(costs))[:-1]:  # the last action's edge is the others'
        lead = _lead(costs, a)
        if lead.min() < 0 < lead.max():
            ax.contour(*mesh, lead.reshape(mesh[0].shape), [0], **style)


def _lead(costs: np.ndarray, action: int) -> np.ndarray:
    """Return by how much an action beats the best other one; ties go to the later action."""
    with np.errstate(invalid="ignore"):
        lead = np.delete(costs, action, axis=1).min(axis=1, initial=np.inf) - costs[:, action]
    size = np.abs(np.nan_to_num(lead, posinf=1e30, neginf=1e30)).clip(1e-12)
    return np.where(last_least(costs) == action, size, -size)


def _draws(choices: ListedDecision, size: int) -> np.ndarray:
    """Return the expected losses (draw, obs, action) under a few draws of the parameters."""
    prediction, weights = choices.prediction, choices.prediction.weights
    # A generative model's draws are equally likely before any row is seen.
    shares = weights.values()[0] if weights.are_shared else np.ones(weights.n_sample)
    draws = np.unique(systematic_resample(shares, size))
    blocks = row_blocks(prediction.n_obs, len(draws) * prediction.n_outcome)
    costs = [choices.loss.per_draw(Part(prediction, rows, draws)) for rows in blocks]
    return np.concatenate(costs).transpose(2, 0, 1)

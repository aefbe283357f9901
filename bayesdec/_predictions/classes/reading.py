"""Reading the arrays that users hand to Predictive's constructors."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_floats, refuse_rows, rounding_of
from bayesdec._core.blocks import row_blocks
from bayesdec._core.draws import DrawArray, DrawAxis, read_draws, sample_dims
from bayesdec._core.errors import InputError, listing
from bayesdec._core.labels import (
    Labels,
    as_labels,
    label_index,
    match_labels,
    positions,
    row_index,
    unlabelled,
)
from bayesdec._core.options import require_room_to_read
from bayesdec._core.tables import axis_names, in_order, require_rows_axis, to_pandas
from bayesdec._core.weights import Kind
from bayesdec._distributions.categorical import Categorical, Identity, Logit, Softmax
from bayesdec._predictions.classes.state import PredictiveState
from bayesdec._predictions.source import ArraySource

SUM_TOLERANCE = 0.005  # per class: what rounding to two digits can do
_MOST_OFF, _MOST_ROUNDED_OFF = 0.05, 0.15  # in all, and if the values do have just two digits


def read_probabilities(p: object, name: str, *, logits: bool = False) -> DrawArray:
    """Read draws as (chain, draw, obs, outcome). A last axis of length one is class 1 alone."""
    if isinstance(p, xr.DataArray):
        return _read_named(p, name, logits)
    p = to_pandas(p)
    p = p if isinstance(p, pd.DataFrame | xr.Dataset) else as_floats(p, name)
    array = read_draws(p, name, by_chain=getattr(p, "ndim", 0) == 4)
    if p.ndim not in (2, 3, 4):
        raise InputError(
            f"{name} must have shape (draw, obs, outcome) or (chain, draw, obs, outcome), "
            f"got {p.shape}."
        )
    if p.ndim > 2:
        return array
    if logits or _sums_to_one(array.values, -1):
        raise InputError(
            f"{name} has shape {p.shape}, which is ambiguous: its last axis may be rows "
            "or outcomes. Give it the shape (draw, obs, outcome), or add a last axis of "
            f"length one for class 1 alone, {name.strip('`')}[..., None]. For a single set "
            "of probabilities (obs, outcome), use Predictive.from_point."
        )
    return replace(array, values=array.values[..., None], indexes=(*array.indexes, None))


def read_point(p: object) -> DrawArray:
    """Read one set of probabilities."""
    p = to_pandas(p)
    if isinstance(p, xr.DataArray):
        if sample_dims(p):
            raise InputError(f"`p` has dimensions {p.dims}; for draws, use Predictive.from_draws.")
        return _read_named(p.expand_dims("draw"), "`p`", logits=False)
    p = in_order(p, ("obs", "outcome"))
    if axis_names(p) == ("outcome",):  # one row's probabilities
        p = p.to_frame().T.reset_index(drop=True)
    require_rows_axis(axis_names(p)[:1], "`p`", allowed=["action"])
    values, obs = as_floats(p, "`p`"), row_index(p)
    if values.ndim == 1:
        if _sums_to_one(values, 0):
            raise InputError(
                f"`p` is {listing(values)}, which may be one row's class probabilities or "
                "P(class 1) for several rows. Pass [p] for the first, a column for the second."
            )
        values = values[:, None]
    if values.ndim != 2:
        raise InputError(
            f"`p` must have shape (obs, outcome), got {values.shape}. "
            "For draws, use Predictive.from_draws."
        )
    classes = p.columns if isinstance(p, pd.DataFrame) else None
    return DrawArray(values[None, None], DrawAxis(1, 1), ("obs", "outcome"), (obs, classes))


def _sums_to_one(values: np.ndarray, axis: int) -> bool:
    size = values.shape[axis]
    gap = np.abs(values.sum(axis=axis) - 1)
    return size > 1 and bool((gap <= min(SUM_TOLERANCE * size, _MOST_OFF) + 1e-6).all())


def _read_named(p: xr.DataArray, name: str, logits: bool) -> DrawArray:
    rename = "Rename its dimensions to chain, draw, obs and outcome, with .rename()."
    if not sample_dims(p) and p.ndim == 3:
        p = in_order(p, (None, "obs", "outcome"))
    array = read_draws(p, name)
    rest, values = list(array.dims), array.values
    if not (sample_dims(p) or p.ndim == 3) or len(rest) > 2 or "action" in rest:
        raise InputError(f"Cannot tell draws, rows and outcomes apart in {p.dims}. {rename}")
    by_name = [dim for dim in rest if dim == "outcome"]
    unnamed = [dim for dim in rest if dim != "obs"]
    if by_name or not unnamed or (len(rest) == 2 and len(unnamed) == 1):
        outcome_dims = by_name or unnamed
    elif logits:
        outcome_dims = rest[1:]
    else:
        outcome_dims = [dim for i, dim in enumerate(rest) if _sums_to_one(values, 2 + i)]
        if len(rest) == 1 and outcome_dims:
            raise InputError(f"Dimension {rest[0]!r} may be rows or outcomes. {rename}")
        outcome_dims = outcome_dims[-1:] or rest[1:]

    obs_dims = [dim for dim in rest if dim not in outcome_dims]
    if rest != obs_dims + outcome_dims:
        values = values.swapaxes(2, 3)
    sizes = [p.sizes[dims[0]] if dims else 1 for dims in (obs_dims, outcome_dims)]
    labels = tuple(p.indexes.get(dims[0]) if dims else None for dims in (obs_dims, outcome_dims))
    return replace(array, values=values.reshape(*values.shape[:2], *sizes), indexes=labels)


def as_prediction(
    draws: DrawArray,
    kind: Kind,
    outcomes: Labels | None,
    weights: ArrayLike | None,
    *,
    logits: bool = False,
) -> PredictiveState:
    """Validate and copy the draws. `weights` takes the place of any that they carry."""
    n_chain, n_draw, n_obs, width = draws.values.shape
    if n_chain * n_draw == 0 or width == 0:
        raise InputError(f"There must be a draw and an outcome; got shape {draws.values.shape}.")
    obs, classes = draws.indexes
    obs = unlabelled(n_obs) if obs is None else obs
    outcomes, order = _name_outcomes(classes, outcomes, width)
    require_room_to_read(
        float(draws.values.nbytes), f"A copy of draws of shape {draws.values.shape}", "Pass fewer."
    )
    scores = np.empty((n_obs, width, n_chain * n_draw), dtype=draws.values.dtype)
    for rows in row_blocks(n_obs, n_chain * n_draw * width):
        part = draws.values[:, :, rows][..., order]
        scores[rows] = part.reshape(n_chain * n_draw, -1, width).transpose(1, 2, 0)
        (_check_logits if logits else check_probabilities)(scores[rows], obs[rows])
    family: type[Categorical] = Identity
    if logits:
        family = Logit if width == 1 else Softmax
    source, own = ArraySource(family, scores), draws.weights(kind, weights, obs)
    return PredictiveState(source, own, obs, outcomes, draw_labels=draws.draws.labels)


def _name_outcomes(classes: pd.Index | None, outcomes: Any, width: int) -> tuple[pd.Index, Any]:
    """Reconcile the labels on the array with the `outcomes` argument."""
    size, keep = max(width, 2), slice(None)
    if outcomes is not None:
        outcomes = as_labels(outcomes, "`outcomes`", size)
    if classes is None or width == 1:
        named: Any = [] if classes is None or outcomes is None else positions(classes, outcomes)
        if list(named) == [0] and not isinstance(classes, pd.RangeIndex):
            raise InputError(
                f"A single column is read as the probability of {outcomes[1]!r}, the second of "
                f"`outcomes`, but it is labelled {outcomes[0]!r}. Reverse `outcomes`."
            )
        return label_index(range(size)) if outcomes is None else outcomes, keep
    classes = as_labels(classes, "The array's outcome axis")
    if outcomes is None:
        return classes, keep
    numbered = list(classes) in (list(range(width)), list(range(1, width + 1)))
    if numbered and set(classes) != set(outcomes):
        return outcomes, keep
    return outcomes, match_labels(classes, outcomes, "The array's outcome axis", "outcomes")


def check_probabilities(p: np.ndarray, obs: pd.Index | None) -> None:
    """Refuse an array (obs, outcome, sample) that holds no distributions over its outcomes."""
    refuse_rows(np.isnan(p), obs, "A probability is missing (NaN)", "Fill or drop those rows.")
    width, slack = p.shape[1], 4 * rounding_of(p)
    total = p.sum(axis=1, dtype=float)
    remedy = "For scores that are not probabilities, use Predictive.from_logits."
    if np.allclose(total, 100, atol=0.5 * width) or (width == 1 and 1 < p.max() <= 100):
        remedy = "If these are percentages, divide them by 100."
    refuse_rows(p < -min(slack, 1e-6), obs, "A probability is negative", remedy)
    if width == 1:
        refuse_rows(p > 1 + slack, obs, "A probability exceeds 1", remedy)
        return
    off = ~(np.abs(total - 1) <= min(SUM_TOLERANCE * width, _MOST_OFF) + slack)
    if off.any():
        is_rounded = (np.abs(p - p.round(2)) < 1e-6).all(axis=1)
        off &= ~is_rounded | (np.abs(total - 1) > min(SUM_TOLERANCE * width, _MOST_ROUNDED_OFF))
    if off.any():
        problem = f"Probabilities must sum to 1 over the last axis, but sum to {total[off][0]:.6g}"
        refuse_rows(off, obs, problem, remedy)


def _check_logits(z: np.ndarray, obs: pd.Index) -> None:
    refuse_rows(np.isnan(z), obs, "A logit is missing (NaN)", "Fill or drop those rows.")
    if z.shape[1] > 1:
        problem = "A logit is +inf, or all are -inf,"
        refuse_rows(~np.isfinite(z.max(axis=1)), obs, problem, "Keep the largest one finite.")

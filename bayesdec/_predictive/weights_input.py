"""Finding the draws among the axes of a user's array, and reading their weights."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._base.arrays import as_floats, as_weights
from bayesdec._base.axes import axis_names, in_order
from bayesdec._base.errors import InputError, listing, warn
from bayesdec._base.labels import flat_index, is_unlabelled, labelled, match_labels, row_order
from bayesdec._predictive.weights import Weights

# What the draws may be called, beside ``chain``. If several occur, the later ones are rows.
_DRAW_DIMS = ("draw", "__sample__", "hypothesis", "sample", "point")


def sample_dims(p: xr.DataArray) -> list[str]:
    """Name the dimension of the chains, if any, and then that of the draws."""
    chains = ["chain"] if "chain" in p.dims else []
    return chains + [dim for dim in _DRAW_DIMS if dim in p.dims][:1]


def own_weights(p: xr.DataArray, samples: list[str]) -> xr.DataArray | None:
    """Return the coordinate ``weight``, if it runs along the draws."""
    weight = p.coords.get("weight")
    if weight is None or set(weight.dims).isdisjoint(samples):
        return None
    absent = {dim: p.sizes[dim] for dim in samples if dim not in weight.dims}
    return weight.reset_coords(drop=True).expand_dims(absent).transpose(*samples, ...)


def warn_if_reordered(draws: Any, name: str) -> None:
    """Say if draws that are paired by position have labels which show another order."""
    if isinstance(draws, xr.DataArray):
        axes = [draws.indexes[dim] for dim in sample_dims(draws) if dim in draws.indexes]
    else:
        axes = [draws.index] if isinstance(draws, pd.Series | pd.DataFrame) else []
    for axis in axes:
        if names := [level for level in ("chain", "draw") if level in axis.names]:
            if not pd.MultiIndex.from_frame(axis.to_frame()[names]).is_monotonic_increasing:
                warn(
                    f"{name} is not sorted by chain and then draw, but is paired with the "
                    "posterior by position. Sort it, unless that has this order too."
                )
                return


def draw_labels(draws: Any) -> pd.Index | None:
    """Return the labels of values that lie along one axis of draws, if they have any."""
    index = draws.index if isinstance(draws, pd.Series | pd.DataFrame) else None
    if isinstance(draws, xr.DataArray):
        dims = sample_dims(draws) or draws.dims
        index = draws.indexes.get(dims[0]) if len(dims) == 1 else None
    return None if index is None or is_unlabelled(index) else index


def require_same_order(labels: pd.Index | None, hypotheses: pd.Index | None, name: str) -> None:
    """Refuse values that are paired by position, and name the hypotheses in another order."""
    if labels is None or hypotheses is None or len(labels) != len(hypotheses):
        return
    if list(labels) != list(hypotheses) and set(labels) == set(hypotheses):
        raise InputError(
            f"{name} is paired with the hypotheses by position, but lists them as "
            f"{listing(labels, 3)}, not {listing(hypotheses, 3)}. Put it in their order."
        )


def _in_order(weights: Any, samples: tuple[pd.Index | None, ...]) -> Any:
    """Put labelled weights in the order of labelled draws, and their axes in the usual order."""
    if isinstance(weights, pd.DataFrame):
        table = in_order(weights, ("draw", "obs"))
        draws, obs = (None if isinstance(a, pd.RangeIndex) else flat_index(a) for a in table.axes)
        weights = labelled(as_floats(table, "`weights`"), draw=draws, obs=obs)
    if {"outcome", "action"} & set(axis_names(weights)) or axis_names(weights) == ("obs",):
        raise InputError(f"`weights` runs along {axis_names(weights)}, but needs one per draw.")
    if isinstance(weights, pd.Series):
        weights = xr.DataArray(
            as_floats(weights, "`weights`"), [("draw", flat_index(weights.index))]
        )
    if not isinstance(weights, xr.DataArray):
        return weights
    rows = ["obs"] if "obs" in weights.dims else []
    weights = weights.transpose(*sample_dims(weights), ..., *rows)
    if weights.ndim < len(samples):  # the chains lie end to end
        return weights
    for dim, wanted in zip(weights.dims, samples, strict=False):
        own = weights.indexes.get(dim)
        if own is not None and wanted is not None and list(own) != list(wanted):
            weights = weights.isel({dim: match_labels(own, wanted, "`weights`", "draws")})
    return weights


def read_weights(
    weights: Any, equal: Weights, samples: tuple[pd.Index | None, ...], obs: pd.Index
) -> Weights:
    """Apply weights that are one per draw, or one per draw and row."""
    if weights is None:
        return equal
    weights = _in_order(weights, samples)
    n_chain, n_draw, n_sample = equal.n_chain, equal.n_draw, equal.n_sample
    order: Any = slice(None)
    if isinstance(weights, xr.DataArray) and weights.ndim > 1:
        last = weights.dims[-1]
        if last not in sample_dims(weights):
            order = row_order(weights.indexes.get(last), weights.sizes[last], obs, "`weights`")
    values = as_floats(weights, "`weights`")
    if values.shape in [(n_sample,), (n_chain, n_draw), (n_sample, 1), (n_chain, n_draw, 1)]:
        values = values.reshape(1, n_sample)
    elif values.shape == (n_chain, n_draw, len(obs)) or (
        n_chain == 1 and values.shape == (n_draw, len(obs))
    ):
        values = values.reshape(n_sample, len(obs)).T[order]
    else:
        shape = (n_draw,) if n_chain == 1 else (n_chain, n_draw)
        raise InputError(
            f"`weights` must have shape {shape}, one per draw, or {(*shape, len(obs))}, one per "
            f"draw and row; got {values.shape}."
        )
    values = as_weights(values, "`weights`", axis=1)
    if (values == values[:, :1]).all():
        return equal
    with np.errstate(divide="ignore"):
        logs = np.ascontiguousarray(np.log(values))
    return equal.reweighted(logs[0] if len(logs) == 1 else logs)

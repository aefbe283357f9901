"""Reading draws of a loss or a utility."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._base.arrays import as_floats, read_only, refuse_rows
from bayesdec._base.axes import in_order
from bayesdec._base.errors import InputError, first_line, listing, warn
from bayesdec._base.labels import as_labels, unlabelled
from bayesdec._base.options import require_room_to_read
from bayesdec._base.tables import to_pandas
from bayesdec._loss.drawn import DrawnLoss, LossDraws, LossSource
from bayesdec._predictive.weights import Kind, Weights
from bayesdec._predictive.weights_input import own_weights, read_weights, sample_dims

_EXACT_DIMS = ("hypothesis", "point")
_FEWEST_COUNTED = 10  # rows, from which on a column that counts them is no coincidence


def read_loss_draws(
    given: Any, action: Hashable, *, is_utility: bool
) -> tuple[LossDraws, DrawnLoss]:
    """Read an array with named axes, a table of draws × actions, or a mapping by action."""
    name = "`utility`" if is_utility else "`loss`"
    array, actions = _as_array(to_pandas(given), action, name)
    samples, action, rows = _axes(array, action, name)
    if actions is None:
        actions = as_labels(array.get_index(action), f"The actions of {name}")
    if not len(actions) or not all(array.sizes[dim] for dim in samples):
        raise InputError(f"{name} needs at least one draw and one action, got {dict(array.sizes)}.")
    obs = array.indexes.get(rows[0]) if rows else None
    obs = unlabelled(array.sizes[rows[0]] if rows else 1) if obs is None else obs
    n_chain, n_draw = (1, *(array.sizes[dim] for dim in samples))[-2:]

    require_room_to_read(8.0 * array.size, f"A copy of {name}", "Pass fewer rows or draws.")
    values = as_floats(array.transpose(*rows, action, *samples).to_numpy(), name)
    losses = np.array(values, float, order="C").reshape(len(obs), len(actions), n_chain * n_draw)
    if is_utility:
        np.subtract(0.0, losses, out=losses)
    refuse_rows(
        ~(losses.min(axis=(1, 2)) > -np.inf),
        obs,
        f"{name} is missing (NaN) or infinitely good in some draws",
        "Give a number for every draw and action.",
    )

    labels, own = tuple(map(array.indexes.get, samples)), own_weights(array, samples)
    kind: Kind = "point" if n_chain * n_draw == 1 else "sampled"
    if kind == "sampled" and samples[-1] in _EXACT_DIMS and own is not None:
        kind = "exact"
    weights = read_weights(own, Weights(kind, n_chain, n_draw), labels, obs)
    source = LossSource(read_only(losses))
    hypotheses = labels[-1] if kind == "exact" else None
    return LossDraws(source, weights, obs, hypotheses), DrawnLoss(actions, None, source)


def _as_array(given: Any, action: Hashable, name: str) -> tuple[xr.DataArray, pd.Index | None]:
    """Name the axes, and return any labels of the actions that came beside them."""
    if isinstance(given, xr.DataArray):
        return given, None
    if isinstance(given, pd.DataFrame):
        return _from_table(in_order(given, ("draw", action)), action, name)
    if isinstance(given, Mapping) and len(given):
        return _from_mapping(given, action, name)
    values = as_floats(given, name)
    if values.ndim != 2 or values.shape[0] < values.shape[1]:
        raise InputError(
            f"{name} has shape {values.shape}, in which draws, rows and actions cannot be told "
            "apart. Pass a DataArray (chain, draw, [obs,] action), or a DataFrame of draws × "
            "actions."
        )
    return xr.DataArray(values, dims=("draw", action)), None


def _from_table(table: pd.DataFrame, action: Hashable, name: str) -> tuple[xr.DataArray, pd.Index]:
    if table.index.dtype.kind in "OU" and table.index.nlevels == 1 and len(table) < table.shape[1]:
        raise InputError(f"{name} looks transposed: it needs a column for each action. Pass df.T.")
    if "weight" in table.columns:
        raise InputError(
            f"{name} has a column 'weight', but every column is taken for an action. Pass weighted "
            "draws as a DataArray with that coordinate, or rename the action."
        )
    values = as_floats(table, name)
    counts = (np.diff(values, axis=0) == 1).all(axis=0) & (len(values) >= _FEWEST_COUNTED)
    is_index = counts | [
        str(label).strip(". _").lower() in ("chain", "draw", "iteration", "unnamed: 0")
        for label in table.columns
    ]
    if is_index.any():
        raise InputError(
            f"The columns {listing(table.columns[is_index])} of {name} number the draws, but every "
            "column is taken for an action. Move them to the index with set_index."
        )
    actions = as_labels(table.columns, f"The actions of {name}")
    if table.index.names[0] == "chain":
        chain = pd.factorize(table.index.get_level_values(0))[0]
        sizes = np.bincount(chain)
        if len(set(sizes)) == 1 and (np.diff(chain) >= 0).all():
            by_chain = values.reshape(len(sizes), sizes[0], len(actions))
            return xr.DataArray(by_chain, dims=("chain", "draw", action)), actions
    return xr.DataArray(values, dims=("draw", action)), actions


def _from_mapping(given: Mapping, action: Hashable, name: str) -> tuple[xr.DataArray, pd.Index]:
    parts = []
    for label, value in given.items():
        if not isinstance(value, xr.DataArray):
            values = as_floats(value, f"{name} of {label!r}")
            if (
                not values.size
                or values.ndim > 2
                or (values.ndim == 2 and values.shape[0] > values.shape[1])
            ):
                raise InputError(
                    f"{name} of {label!r} has shape {values.shape}. Give a number, (draw,), "
                    "(chain, draw), or a DataArray that names its rows."
                )
            if values.ndim == 2 and _chains_differ(values):
                warn(
                    f"{name} of {label!r} is read as {len(values)} chains, which disagree. If they "
                    "are rows, pass a DataArray with the dimensions obs and draw."
                )
            value = xr.DataArray(values, dims=("chain", "draw")[2 - values.ndim :])
        parts.append(value.drop_vars([key for key, own in value.coords.items() if not own.ndim]))
    indexes = [value.index for value in given.values() if isinstance(value, pd.Series)]
    weights = [part.coords["weight"].values for part in parts if "weight" in part.coords]
    for own in (indexes, weights):
        if not all(np.array_equal(each, own[0]) for each in own):
            raise InputError(f"The actions of {name} label or weigh their draws differently.")
    # Draws of one chain would be repeated along the chains of another action.
    if len({tuple(sample_dims(part)) for part in parts} - {()}) > 1:
        sizes = {label: dict(part.sizes) for label, part in zip(given, parts, strict=True)}
        raise InputError(f"The actions of {name} must have the same draws, got {sizes}.")
    try:
        parts = list(xr.broadcast(*xr.align(*parts, join="exact")))
        array = xr.concat(
            parts,
            xr.DataArray(np.arange(len(parts)), dims=[action]),
            coords="minimal",
            compat="override",
        )
    except ValueError as error:
        raise InputError(
            f"The actions of {name} must have the same draws and rows: {first_line(error)}"
        ) from error
    return array, as_labels(list(given), f"The actions of {name}")


def _chains_differ(values: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(
            values.mean(axis=1).var() > (0.1 + 10 / values.shape[1]) * values.var(axis=1).mean()
        )


def _axes(array: xr.DataArray, action: Hashable, name: str) -> tuple[list[str], Hashable, list]:
    """Find the dimensions of the draws, of the actions, and any of the rows."""
    samples = sample_dims(array)
    rest = [dim for dim in array.dims if dim not in samples]
    if action == "action" and len(rest) == 1 and rest != ["obs"]:
        action = rest[0]
    if samples in ([], ["chain"]):
        raise InputError(f"{name} has dimensions {array.dims}, none of which is 'draw'. Rename it.")
    if action not in rest:
        raise InputError(
            f"{name} has dimensions {array.dims}, but needs one for the actions. Name it in "
            f"`action`, which is {action!r}."
        )
    rest.remove(action)
    if len(rest) > 1:
        raise InputError(
            f"{name} has {listing(rest)} beside its draws and actions, but only one dimension can "
            "be the rows. Join them with .stack(obs=...), or sum over one."
        )
    return samples, action, rest

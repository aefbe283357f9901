"""Matching the rows that a user hands over to a model's inputs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._base.arrays import as_floats, refuse_rows
from bayesdec._base.errors import InputError, listing, warn
from bayesdec._base.labels import (
    match_labels,
    positions,
    row_index,
    row_order,
    spelling_hint,
    unlabelled,
)
from bayesdec._base.tables import to_pandas
from bayesdec._rows.group_labels import Groups, as_group_index


class Rows(NamedTuple):
    """New rows, read once: a validated copy of every input, and the rows' labels."""

    arrays: dict[str, np.ndarray]
    obs: pd.Index


@dataclass(frozen=True)
class Input:
    """A ``pm.Data`` that the class probabilities depend on."""

    name: str
    trained: np.ndarray
    axis: int | None  # its row axis, if it has a value per row
    dims: tuple = ()
    coords: tuple[pd.Index | None, ...] = ()  # by axis
    groups: Groups | None = None  # if it holds each row's group

    @property
    def columns(self) -> pd.Index | None:
        """The labels of a per-row matrix's other axis."""
        return (
            self.coords[1 - self.axis] if self.axis is not None and len(self.coords) == 2 else None
        )


def read_named(
    data: Any, inputs: Mapping[str, Input], names: Collection[str], new_groups: str
) -> Rows:
    """Read a table, an array, or values under any of the model's `names` for its data."""
    data = to_pandas(data)
    if isinstance(data, Mapping):
        data = {name: to_pandas(value) for name, value in data.items()}
    given = _with_group_indices(data, inputs, new_groups)
    unknown = [name for name in given if name not in names and name not in inputs]
    if unknown:
        raise InputError(
            f"`data` names {listing(unknown)}, but the model's pm.Data inputs are "
            f"{listing(names)}.{spelling_hint(unknown, names)}"
        )
    missing = [name for name, s in inputs.items() if s.axis is not None and name not in given]
    if missing:
        raise InputError(
            f"`data` lacks {listing(missing)}. Every input with a value per row needs new values."
        )
    read = {name: _read(given[name], spec) for name, spec in inputs.items() if name in given}
    per_row = {name: axis for name in read if (axis := inputs[name].axis) is not None}
    obs = next((read[name][1] for name in per_row if read[name][1] is not None), None)
    if obs is None:
        sizes = [read[name][0].shape[axis] for name, axis in per_row.items()]
        obs = unlabelled(sizes[0]) if sizes else _unread_rows(data)
    arrays = {name: values for name, (values, _) in read.items()}
    for name, axis in per_row.items():
        order = row_order(read[name][1], arrays[name].shape[axis], obs, f"Input {name!r}")
        arrays[name] = arrays[name][(slice(None),) * axis + (order,)]
    return as_rows(arrays, inputs, obs)


def as_rows(arrays: Mapping[str, np.ndarray], inputs: Mapping[str, Input], obs: pd.Index) -> Rows:
    """Validate and copy arrays that are in the order of `obs`. Other inputs keep their values."""
    copies = {}
    for name, spec in inputs.items():
        values = arrays.get(name, spec.trained)
        if name in arrays:
            by_row = (
                np.atleast_1d(values) if spec.axis is None else np.moveaxis(values, spec.axis, 0)
            )
            _require_representable(by_row, spec, None if spec.axis is None else obs)
        if spec.trained.dtype == np.float32:  # as the same row was rounded in training
            values = values.astype(np.float32)
        copies[name] = np.array(values, bool if spec.trained.dtype == bool else float, order="C")
    return Rows(copies, obs)


def _with_group_indices(data: Any, inputs: Mapping[str, Input], new_groups: str) -> dict[str, Any]:
    """Split the data by input; groups may come as labels, also under their dimension's name."""
    factors = {name: spec.groups for name, spec in inputs.items() if spec.groups is not None}
    dims = [groups.dim for groups in factors.values()]
    aliases = {g.dim: name for name, g in factors.items() if g.dim and dims.count(g.dim) == 1}
    given = _by_input(data, inputs, aliases)
    for name, groups in factors.items():
        by_label = groups.dim in aliases and groups.dim in given
        key = str(groups.dim) if by_label else name
        if key in given:
            column = given.pop(key)
            given[name] = as_group_index(
                column, groups, f"Input {key!r}", new_groups, by_label=by_label
            )
    return given


def _unread_rows(data: Any) -> pd.Index:
    """Count the rows handed to a model that reads none of their values."""
    for table in data.values() if isinstance(data, Mapping) else [data]:
        if np.ndim(table):
            index = row_index(table)
            return unlabelled(len(table)) if index is None else index
    return unlabelled(1)


def _by_input(data: Any, inputs: Mapping[str, Input], aliases: Mapping[str, str]) -> dict:
    """Split a table or a lone array over the per-row inputs."""
    if isinstance(data, Mapping):
        return dict(data)
    per_row = [spec for spec in inputs.values() if spec.axis is not None]
    if not isinstance(data, pd.DataFrame):
        if len(per_row) <= 1:
            return {spec.name: data for spec in per_row}
        raise InputError(
            f"`data` must map the model's inputs {listing(s.name for s in per_row)} to values, or "
            f"be a DataFrame with those columns; got {type(data).__name__}."
        )
    require_distinct(data, "`data`")
    vectors = {s.name for s in per_row if s.trained.ndim == 1}
    taken = [c for c in data.columns if aliases.get(c, c) in vectors]
    given = {column: data[column] for column in taken}
    matrices = [spec for spec in per_row if spec.trained.ndim > 1]
    for spec in matrices:
        if spec.columns is not None:
            given[spec.name] = data
        elif len(matrices) == 1:
            given[spec.name] = data.drop(columns=taken)
    missing = vectors - {aliases.get(c, c) for c in taken}
    require_columns(sorted(missing), data.columns, "`data`")
    return given


def _require_representable(by_row: np.ndarray, spec: Input, obs: pd.Index | None) -> None:
    if not np.isfinite(by_row.sum()):
        problem = f"Input {spec.name!r} is missing (NaN) or infinite"
        refuse_rows(~np.isfinite(by_row), obs, problem, "Fill or drop those rows.")
    if spec.trained.dtype == bool:
        strays = ~np.isin(by_row, [0, 1])
        problem = f"Input {spec.name!r} holds {listing(by_row[strays])}"
        refuse_rows(strays, obs, problem, "The model needs True or False there.")


def _read(value: Any, spec: Input) -> tuple[np.ndarray, pd.Index | None]:
    name, trained = f"Input {spec.name!r}", spec.trained
    if spec.axis is None:
        if isinstance(value, xr.DataArray) and set(value.dims) == set(spec.dims):
            value = value.transpose(*spec.dims)
        array = as_floats(value, name)
        if array.shape != trained.shape:
            raise InputError(
                f"{name} has no value per row, so it must keep its shape {trained.shape}; "
                f"got {array.shape}."
            )
        named = isinstance(value, xr.DataArray)
        axes = [value.indexes.get(d) for d in value.dims] if named else getattr(value, "axes", ())
        for axis, (own, wanted) in enumerate(zip(axes, spec.coords, strict=False)):
            if own is not None and wanted is not None and not isinstance(own, pd.RangeIndex):
                array = array.take(match_labels(own, wanted, name, "coords"), axis)
        return array, None
    if isinstance(value, xr.DataArray) and value.ndim == trained.ndim == 2:
        value = _as_frame(value, spec)
    index = row_index(value) if spec.axis == 0 or isinstance(value, pd.DataFrame) else None
    if isinstance(value, pd.DataFrame) and trained.ndim == 2:
        array = _read_columns(value, spec)
        array = array if spec.axis == 0 else array.T
    else:
        array = as_floats(value, name)
    if trained.ndim == 1 and (array.ndim == 0 or array.shape[1:] == (1,)):
        array = array.reshape(-1)
    elif array.ndim == 1 and spec.axis == 0 and (trained.shape[1:] == (1,) or not len(array)):
        array = array.reshape(len(array), *trained.shape[1:])
    wanted = ["n" if i == spec.axis else size for i, size in enumerate(trained.shape)]
    if array.ndim != trained.ndim or any(
        want not in ("n", size) for want, size in zip(wanted, array.shape, strict=True)
    ):
        raise InputError(
            f"{name} must have shape ({', '.join(map(str, wanted))}) for n rows, got "
            f"{array.shape}. Even a single row needs the row axis: X[[i]], or df.iloc[[i]]."
        )
    return array, index


def _as_frame(value: xr.DataArray, spec: Input) -> pd.DataFrame:
    feature = spec.dims[1 - (spec.axis or 0)] if len(spec.dims) == 2 else None
    if feature in value.dims:
        return value.transpose(..., feature).to_pandas()  # type: ignore[return-value]
    return (value.T if spec.axis else value).to_pandas()  # type: ignore[return-value]


def _read_columns(frame: pd.DataFrame, spec: Input) -> np.ndarray:
    name, wanted = f"Input {spec.name!r}", spec.columns
    trained = spec.trained if spec.axis == 0 else spec.trained.T
    if wanted is not None and not isinstance(frame.columns, pd.RangeIndex):
        found = positions(wanted, frame.columns)
        if (found >= 0).any() or list(wanted) != list(range(len(wanted))):
            require_distinct(frame, name)
            require_columns(list(wanted[found < 0]), frame.columns, name)
            return as_floats(frame.iloc[:, found], name)
    if frame.shape[1] != trained.shape[1]:
        raise InputError(
            f"{name} takes {trained.shape[1]} columns, got {frame.shape[1]}: "
            f"{listing(frame.columns)}. To have them picked by name, give that pm.Data `dims` "
            "whose coords are the column names."
        )
    array = as_floats(frame, name)
    _warn_if_swapped(array, trained, frame.columns, name)
    return array


def _warn_if_swapped(new: np.ndarray, trained: np.ndarray, columns: pd.Index, name: str) -> None:
    """Unnamed columns go by position; say so if two look like each other's training column."""
    if not len(new) or len(trained) < 10:
        return
    middle = np.median(new[:1000], axis=0)[:, None]
    fits = (trained[:1000].min(axis=0) <= middle) & (middle <= trained[:1000].max(axis=0))
    astray = np.flatnonzero(~fits.diagonal())
    swapped = astray[fits[np.ix_(astray, astray)].any(axis=1)]
    if len(swapped) > 1:
        warn(
            f"{name} has no column names in the model, so columns go by position, and "
            f"{listing(columns[swapped])} look out of order. Give that pm.Data `dims` whose coords "
            "are the column names."
        )


def require_distinct(frame: pd.DataFrame, name: str) -> None:
    """Refuse repeated column names."""
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()]
        raise InputError(f"{name} repeats the columns {listing(repeated)}. Keep one of each.")


def require_columns(missing: list, present: pd.Index, name: str) -> None:
    """Refuse a table that lacks columns."""
    if missing:
        raise InputError(
            f"{name} lacks the columns {listing(missing)}; it has {listing(present)}."
            f"{spelling_hint(present, missing)}"
        )

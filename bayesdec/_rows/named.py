"""Matching the rows that a user hands over to a model's inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._base.arrays import as_floats, refuse_rows, to_pandas
from bayesdec._base.errors import InputError, listing, warn
from bayesdec._base.labels import (
    match_labels,
    positions,
    row_index,
    row_order,
    spelling_hint,
    unlabelled,
)


@dataclass(frozen=True)
class Input:
    """A ``pm.Data`` that the class probabilities depend on."""

    name: str
    trained: np.ndarray
    dtype: np.dtype  # what the graph takes
    axis: int | None  # its row axis, if it has a value per row
    dims: tuple = ()
    coords: tuple[pd.Index | None, ...] = ()  # by axis

    @property
    def columns(self) -> pd.Index | None:
        """The labels of a per-row matrix's other axis."""
        return (
            self.coords[1 - self.axis] if self.axis is not None and len(self.coords) == 2 else None
        )


def as_mapping(data: Any, inputs: Mapping[str, Input], aliases: Mapping[str, str]) -> dict:
    """Split a table or a lone array over the per-row inputs."""
    data = to_pandas(data)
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


def read_rows(
    given: Mapping[str, Any], inputs: Mapping[str, Input]
) -> tuple[dict[str, np.ndarray], pd.Index | None]:
    """Validate and copy the values of all inputs; return them and the rows' labels."""
    missing = [name for name, s in inputs.items() if s.axis is not None and name not in given]
    if missing:
        raise InputError(
            f"`data` lacks {listing(missing)}. Every input with a value per row needs new values."
        )
    read = {name: _read(given[name], spec) for name, spec in inputs.items() if name in given}
    per_row = {name: axis for name in read if (axis := inputs[name].axis) is not None}
    obs = next((read[name][1] for name in per_row if read[name][1] is not None), None)
    if obs is None and per_row:
        first = next(iter(per_row))
        obs = unlabelled(read[first][0].shape[per_row[first]])

    arrays = {name: spec.trained for name, spec in inputs.items()}
    for name, (values, index) in read.items():
        axis, labels = inputs[name].axis, None
        by_row = np.atleast_1d(values)
        if axis is not None and obs is not None:
            order = row_order(index, values.shape[axis], obs, f"Input {name!r}")
            values = values[(slice(None),) * axis + (order,)]
            by_row, labels = np.moveaxis(values, axis, 0), obs
        _require_representable(by_row, inputs[name], labels)
        arrays[name] = np.array(values, dtype=inputs[name].dtype, order="C")
    return arrays, obs


def _require_representable(by_row: np.ndarray, spec: Input, obs: pd.Index | None) -> None:
    if not np.isfinite(by_row.sum()):
        problem = f"Input {spec.name!r} is missing (NaN) or infinite"
        refuse_rows(~np.isfinite(by_row), obs, problem, "Fill or drop those rows.")
    if spec.dtype.kind != "f":
        with np.errstate(invalid="ignore"):
            changed = by_row.astype(spec.dtype) != by_row
        problem = f"Input {spec.name!r} holds {listing(by_row[changed])}"
        remedy = (
            f"The model needs whole numbers there, of dtype {spec.dtype}, such as a group index."
        )
        refuse_rows(changed, obs, problem, remedy)


def _read(value: Any, spec: Input) -> tuple[np.ndarray, pd.Index | None]:
    name, trained = f"Input {spec.name!r}", spec.trained
    value = to_pandas(value)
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

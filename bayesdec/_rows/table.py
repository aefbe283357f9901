"""A user's rows as one DataFrame, whatever held them."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._base.arrays import as_floats
from bayesdec._base.axes import in_order
from bayesdec._base.errors import InputError, listing
from bayesdec._base.labels import as_column, row_order, spelling_hint, unlabelled
from bayesdec._base.tables import to_pandas


def read_table(data: Any, name: str, wanted: Collection[Hashable] | None = None) -> pd.DataFrame:
    """Read a table, or a mapping of columns, of which only the `wanted` ones need be valid.

    Columns with an index are matched by it, others by position; a single value fills its column.
    """
    data = to_pandas(data)
    if isinstance(data, pd.DataFrame):
        return data
    if not isinstance(data, Mapping):
        raise InputError(
            f"{name} must be a DataFrame, or a mapping from names to columns; got "
            f"{type(data).__name__}."
        )
    given = {key: to_pandas(value) for key, value in with_coordinates(data, wanted or ()).items()}
    columns = {
        key: as_column(value, f"Column {key!r}")
        for key, value in given.items()
        if np.iterable(value) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0
        if wanted is None or key in wanted or getattr(value, "ndim", 1) == 1
    }
    used = [own for key, own in columns.items() if wanted is None or key in wanted] or [
        *columns.values()
    ]
    obs = next((index for _, index in used if index is not None), None)
    if obs is None:
        obs = unlabelled(len(used[0][0]) if used else 1)
    table: dict[Hashable, Any] = {}
    for key, value in given.items():
        if wanted is not None and key not in wanted:
            table[key] = None  # only its name matters, for hints
        elif key in columns:
            column, index = columns[key]
            order = row_order(index, len(column), obs, f"Column {key!r}")
            table[key] = pd.Series(getattr(column, "array", column)).infer_objects().array[order]
        else:
            table[key] = np.asarray(value).item()
    return pd.DataFrame(table, index=obs)


def with_coordinates(data: Mapping, wanted: Collection[Hashable]) -> dict:
    """Return a mapping's entries and, of a Dataset, also the wanted coordinates."""
    coords = data.coords if isinstance(data, xr.Dataset) else {}
    return {**data, **{key: coords[key] for key in coords if key in wanted}}


def require_distinct(frame: pd.DataFrame, name: str) -> None:
    """Refuse repeated column names."""
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()]
        raise InputError(f"{name} repeats the columns {listing(repeated)}. Keep one of each.")


def require_columns(missing: list, present: pd.Index, name: str) -> None:
    """Refuse a table that lacks columns."""
    if missing:
        raise lacking_columns(missing, present, name)


def lacking_columns(missing: list, present: pd.Index, name: str) -> InputError:
    """Say which columns a table lacks."""
    return InputError(
        f"{name} lacks the columns {listing(missing)}; it has {listing(present)}."
        f"{spelling_hint(present, missing)}"
    )


def single_value(column: pd.Series, trained: np.ndarray) -> np.ndarray:
    """Read the column for an input that all rows share."""
    values = np.unique(as_floats(column, f"Column {column.name!r}"))
    if len(values) > 1 or trained.size != 1:
        raise InputError(
            f"`data` has the column {column.name!r}, with {listing(values)}, but in the model that "
            f"input is shared by all rows, with shape {trained.shape}. Score the rows of each "
            "value apart, pass it in a mapping, or drop the column to keep its training value."
        )
    return values.reshape(trained.shape)


def spread_matrices(data: Mapping) -> tuple[dict, dict[Hashable, list[str]]]:
    """Split a mapping's matrices into columns such as ``X[0]``; also list each one's columns."""
    columns: dict[Hashable, Any] = {}
    parts: dict[Hashable, list[str]] = {}
    for key, value in data.items():
        value = to_pandas(value)
        if isinstance(value, xr.DataArray) and value.ndim == 2:
            value = in_order(value, ("obs", None)).to_pandas()
        if isinstance(value, list) and value and isinstance(value[0], list | np.ndarray):
            value = as_floats(value, f"Entry {key!r}")
        if getattr(value, "ndim", 1) < 2 or value.shape[1:] == (1,):
            columns[key] = value
            continue
        if isinstance(value, pd.DataFrame):
            require_distinct(value, f"Entry {key!r}")
            own = {f"{key}[{label}]": column for label, column in value.items()}
        else:
            places = np.ndindex(value.shape[1:])
            own = {f"{key}{list(at)}": value[(slice(None), *at)] for at in places}
        columns, parts[key] = columns | own, list(own)
    return columns, parts

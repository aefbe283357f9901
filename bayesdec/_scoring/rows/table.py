"""The boundary: a user's rows as one DataFrame, whatever held them."""

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._core.arrays import as_floats
from bayesdec._core.errors import InputError, listing
from bayesdec._core.labels import as_column, is_unlabelled, row_order, spelling_hint, unlabelled
from bayesdec._core.matching import respelled
from bayesdec._core.tables import Table, in_order, is_unnamed, to_pandas


def received(data: Table, known: Collection[Hashable] = ()) -> Any:
    """Convert rows to pandas and NumPy, and spell their headers as the `known` ones are.

    Every reader starts here, and nothing after it meets another library's table.
    """
    data = to_pandas(data)
    if isinstance(data, Mapping):
        coords = data.coords if isinstance(data, xr.Dataset) else {}
        entries = {**data, **{key: coords[key] for key in coords if key in known}}
        headers = pd.Index(respelled(entries, known), object, tupleize_cols=False)
        require_distinct(headers, "The mapping")
        return dict(zip(headers, map(to_pandas, entries.values()), strict=True))
    if not isinstance(data, pd.DataFrame):
        return data
    headers = respelled(data.columns, known)
    return without_empty_rows(data if headers == list(data) else data.set_axis(headers, axis=1))


def without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows that hold nothing, not even a label. In a lone column, a gap is a gap."""
    if frame.shape[1] < 2:
        return frame
    index = frame.index
    is_numbered = index.dtype.kind == "i" and index.name is None
    rows = np.arange(len(frame))
    if not is_numbered:
        rows = rows[_is_blank(pd.Series(index.to_flat_index()))]
    for j in np.argsort([dtype.kind not in "biuf" for dtype in frame.dtypes], kind="stable"):
        rows = rows[_is_blank(frame.iloc[rows, j])]
        if not len(rows):
            return frame
    return frame.iloc[np.delete(np.arange(len(frame)), rows)].infer_objects()


def as_frame(data: Table, name: str, wanted: Collection[Hashable] | None = None) -> pd.DataFrame:
    """Make one table of what was `received`. Of a mapping, only `wanted` columns need be valid.

    Columns with an index are matched by it, others by position; a single value fills its column.
    """
    if isinstance(data, pd.DataFrame):
        return data
    if not isinstance(data, Mapping):
        raise InputError(
            f"{name} must be a DataFrame, or a mapping from names to columns; got "
            f"{type(data).__name__}."
        )
    columns = {
        key: as_column(value, f"Column {key!r}")
        for key, value in data.items()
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
    for key, value in data.items():
        if wanted is not None and key not in wanted:
            table[key] = None  # only its name matters, for hints
        elif key in columns:
            column, index = columns[key]
            order = row_order(index, len(column), obs, f"Column {key!r}")
            table[key] = pd.Series(getattr(column, "array", column)).infer_objects().array[order]
        else:
            table[key] = np.asarray(value)[()]
    return pd.DataFrame(table, index=obs)


def obs_of(frame: pd.DataFrame) -> pd.Index:
    """Return a table's row labels, safe from later changes to it."""
    return frame.index if is_unlabelled(frame.index) else frame.index.copy(deep=True)


def require_distinct(headers: pd.Index, name: str) -> None:
    """Refuse repeated column names."""
    if not headers.is_unique:
        repeated = headers[headers.duplicated()]
        raise InputError(f"{name} repeats the columns {listing(repeated)}. Keep one of each.")


def require_columns(missing: list, present: pd.Index, name: str) -> None:
    """Refuse a table that lacks columns."""
    if missing:
        raise lacking_columns(missing, present, name)


def lacking_columns(missing: list, present: pd.Index, name: str) -> InputError:
    """Say which columns a table lacks."""
    return InputError(
        f"{name} lacks the columns {listing(missing)}; it has {listing(present)}."
        f"{misread_hint(present) or spelling_hint(present, missing)}"
    )


def misread_hint(headers: pd.Index) -> str:
    """Recognise the headers of a file that pandas split or headed wrongly."""
    texts = [header for header in headers if isinstance(header, str)]
    if separator := next((s for s in ";\t|," if any(s in text for text in texts[:1])), None):
        if len(headers) == 1 or separator != ",":
            return (
                f" Its header holds {separator!r}, so its file was not split into columns. Pass "
                f"sep={separator!r} to pd.read_csv."
            )
    if any(map(is_unnamed, texts[1:])) or (len(headers) == 1 and " " in "".join(texts).strip()):
        return " If its file has title lines above the header, pass over them with `skiprows`."
    return ""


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
        if isinstance(value, xr.DataArray) and value.ndim == 2:
            value = in_order(value, ("obs", None)).to_pandas()
        if isinstance(value, list) and value and isinstance(value[0], list | np.ndarray):
            value = as_floats(value, f"Entry {key!r}")
        if getattr(value, "ndim", 1) < 2 or value.shape[1:] == (1,):
            columns[key] = value
            continue
        if isinstance(value, pd.DataFrame):
            require_distinct(value.columns, f"Entry {key!r}")
            own = {f"{key}[{label}]": column for label, column in value.items()}
        else:
            places = np.ndindex(value.shape[1:])
            own = {f"{key}{list(at)}": value[(slice(None), *at)] for at in places}
        columns, parts[key] = columns | own, list(own)
    return columns, parts


def _is_blank(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "biufMm":
        return column.isna().to_numpy()
    is_spaces = [isinstance(cell, str) and not cell.strip() for cell in column]
    return column.isna().to_numpy() | np.array(is_spaces, bool)

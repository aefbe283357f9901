"""Tables of any dataframe library as pandas objects, with named axes placed by their names."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from numbers import Number
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesdec._core.errors import InputError

# Rows as a user holds them: a table of any dataframe library, columns by name, or an array.
Table: TypeAlias = pd.DataFrame | Mapping[Any, ArrayLike] | ArrayLike

_READY = (np.ndarray, pd.DataFrame, pd.Series, pd.Index, xr.DataArray, Mapping, Sequence, Number)
# Names that say that an axis runs over something other than rows.
_NOT_ROWS = ("chain", "draw", "__sample__", "hypothesis", "outcome", "action")


def to_pandas(value: object) -> Any:
    """Convert another library's table to a DataFrame and its column to an array; keep the rest."""
    if value is None or isinstance(value, _READY):
        return value
    import narwhals as nw

    found = nw.from_native(value, allow_series=True, pass_through=True)
    if isinstance(found, nw.Series):
        return _column(found)
    if isinstance(found, nw.LazyFrame):
        found = found.collect()
    elif found is value and hasattr(value, "__arrow_c_stream__") and hasattr(value, "schema"):
        found = nw.from_arrow(value, backend="pyarrow")  # a batch of records
    if not isinstance(found, nw.DataFrame):
        return value
    if found.implementation.is_polars():  # whose own conversion needs pyarrow
        return pd.DataFrame({name: _column(found[name]) for name in found.columns})
    return found.to_pandas()


def _column(series: Any) -> Any:
    """Convert a Narwhals series, keeping what NumPy cannot hold: a time zone, or categories."""
    import narwhals as nw

    values, dtype = series.to_numpy(), series.dtype
    if isinstance(dtype, nw.Datetime) and dtype.time_zone:
        return pd.DatetimeIndex(values, tz="UTC").tz_convert(dtype.time_zone).array
    if isinstance(dtype, nw.Enum):
        return pd.Categorical(values, dtype.categories)
    return values


def rows_of(table: Any, rows: slice | np.ndarray) -> Any:
    """Select rows by position, from a pandas object or an array."""
    return table.iloc[rows] if hasattr(table, "iloc") else table[rows]


def axis_names(value: object) -> tuple[Hashable, ...]:
    """Return the name of each axis, which may be None; nothing for an unlabelled array."""
    if isinstance(value, xr.DataArray):
        return value.dims
    if isinstance(value, pd.Series | pd.DataFrame):
        return tuple(axis.name for axis in value.axes)
    return ()


def order_by_name(own: Sequence[Hashable], meant: Sequence[Hashable]) -> list[int]:
    """Return the order of axes that puts each one with a meant name in its place.

    The others fill the remaining places, as they come.
    """
    if len(own) != len(meant):
        return list(range(len(own)))
    placed = {i: list(own).index(name) for i, name in enumerate(meant) if name and name in own}
    if len(set(placed.values())) < len(placed):  # one name on two axes says nothing of their order
        return list(range(len(own)))
    rest = (axis for axis in range(len(own)) if axis not in placed.values())
    return [placed[i] if i in placed else next(rest) for i in range(len(meant))]


def in_order(value: Any, meant: Sequence[Hashable]) -> Any:
    """Transpose a DataArray or a DataFrame by `order_by_name`; leave anything else."""
    names = axis_names(value)
    order = order_by_name(names, meant)
    if order == sorted(order):
        return value
    return (
        value.T if isinstance(value, pd.DataFrame) else value.transpose(*(names[i] for i in order))
    )


def as_table(value: object, meant: Sequence[Hashable]) -> Any:
    """Do the same, and turn a DataArray with two axes into a DataFrame."""
    value = in_order(value, meant)
    return value.to_pandas() if isinstance(value, xr.DataArray) and value.ndim == 2 else value


def require_rows_axis(
    names: Iterable[Hashable], name: str, allowed: Iterable[Hashable] = ()
) -> None:
    """Refuse, in place of the rows, an axis whose name says that it runs over something else."""
    for own in names:
        if own in _NOT_ROWS and own not in allowed:
            raise InputError(
                f"{name} runs along {own!r}, but one value per row is needed. If it does run over "
                "the rows, rename that axis to 'obs'; if it holds draws, pass their mean."
            )


def is_unnamed(header: Hashable) -> bool:
    """Tell whether a column had no header in its file."""
    return isinstance(header, str) and bool(re.fullmatch(r"(Unnamed: \d+)?", header))

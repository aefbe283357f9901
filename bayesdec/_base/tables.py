"""Tables and columns of any dataframe library, as pandas and NumPy objects."""

from collections.abc import Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

_READY = (np.ndarray, pd.DataFrame, pd.Series, pd.Index, xr.DataArray, Mapping, Sequence, Number)


def to_pandas(value: Any) -> Any:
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


def rows_of(table: Any, rows: Any) -> Any:
    """Select rows by position, from a pandas object or an array."""
    return table.iloc[rows] if hasattr(table, "iloc") else table[rows]

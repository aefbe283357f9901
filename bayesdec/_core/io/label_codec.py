"""Labels as netCDF variables, and back with their types."""

import datetime as dt
import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from decimal import Decimal
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
import pandas as pd

from bayesdec._core.errors import InputError
from bayesdec._core.labels import is_unlabelled, plain, unlabelled

Json: TypeAlias = "bool | int | float | str | Sequence[Json] | Mapping[str, Json] | None"
Variables = dict[str, tuple[np.ndarray, dict]]  # by variable: its values and attributes

_CF_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


def encode_index(index: pd.Index, variable: str) -> tuple[dict, Variables]:
    """Return a description for `decode_index`, and the variables that hold the labels."""
    description: dict[str, Any] = {"variable": variable, "name": tagged(index.name)}
    if isinstance(index, pd.MultiIndex):
        levels = [
            encode_index(index.get_level_values(i), f"{variable}_level_{i}")
            for i in range(index.nlevels)
        ]
        columns = {name: column for _, own in levels for name, column in own.items()}
        return {"kind": "levels", "levels": [level for level, _ in levels]}, columns
    attributes, native = {}, isinstance(index.dtype, np.dtype)
    if isinstance(index, pd.RangeIndex):
        kind, values = "position" if is_unlabelled(index) else "range", np.array(index)
        description["range"] = [index.start, index.stop, index.step]
    elif native and index.dtype.kind in "iuf":
        kind, values = "number", index.to_numpy()
    elif native and index.dtype.kind == "M":
        kind, values = "datetime", index.to_numpy().view("int64")
        attributes = {"units": f"{_CF_UNITS[index.unit]} since 1970-01-01"}  # type: ignore[attr-defined]
    elif len(index) and all(isinstance(label, str) and label.isprintable() for label in index):
        kind, values = "text", np.array(list(index), dtype=object)
    else:
        kind, values = "json", np.array([json.dumps(tagged(label)) for label in index], dtype=str)
    if isinstance(index.dtype, pd.CategoricalDtype):
        description["categories"] = [tagged(label) for label in index.dtype.categories]
        description["ordered"] = bool(index.dtype.ordered)
    return description | {"kind": kind, "dtype": str(index.dtype)}, {variable: (values, attributes)}


def decode_index(description: dict, read: Callable[[str], np.ndarray]) -> pd.Index:
    """Rebuild an index."""
    kind = description["kind"]
    if kind == "levels":
        return pd.MultiIndex.from_arrays([decode_index(d, read) for d in description["levels"]])
    values, dtype = read(description["variable"]), description["dtype"]
    name = untagged(description["name"])
    if kind in ("position", "range"):
        return (
            unlabelled(len(values))
            if kind == "position"
            else pd.RangeIndex(*description["range"], name=name)
        )
    if kind in ("number", "datetime"):
        return pd.Index(values.view(dtype), name=name)
    labels = [str(v) if kind == "text" else untagged(json.loads(v)) for v in values]
    index = pd.Index(labels, dtype=object, name=name, tupleize_cols=False)
    if "categories" in description:
        categories = [untagged(label) for label in description["categories"]]
        return index.astype(pd.CategoricalDtype(categories, description["ordered"]))
    try:
        return index.astype(dtype)
    except (ImportError, NotImplementedError, TypeError, ValueError):  # the labels are still right
        return index


def tagged(label: object) -> Json:
    """Express a label in JSON: as itself, or as a list that starts with its type's name."""
    label = plain(label)
    if label is None or isinstance(label, bool | int | float | str):
        return label
    if label is pd.NA or label is pd.NaT:
        return ["missing", str(label)]
    if isinstance(label, tuple):
        return ["tuple", *map(tagged, label)]
    if isinstance(label, dt.datetime):
        kind = "timestamp" if isinstance(label, pd.Timestamp) else "datetime"
        return [kind, label.isoformat(), getattr(label.tzinfo, "key", None)]
    if isinstance(label, dt.date | dt.time):
        return ["date" if isinstance(label, dt.date) else "time", label.isoformat()]
    if isinstance(label, dt.timedelta):
        return ["timedelta", pd.Timedelta(label).isoformat()]
    if isinstance(label, pd.Period):
        return ["period", label.ordinal, label.freqstr]
    if isinstance(label, pd.Interval):
        return ["interval", tagged(label.left), tagged(label.right), label.closed]
    if isinstance(label, bytes):
        return ["bytes", label.hex()]
    if isinstance(label, Decimal | UUID):
        return ["decimal" if isinstance(label, Decimal) else "uuid", str(label)]
    raise InputError(
        f"The label {label!r}, a {type(label).__name__}, cannot be saved. Use text, numbers, "
        "booleans, dates, or tuples of these."
    )


def _timestamp(text: str, zone: str | None) -> pd.Timestamp:
    return pd.Timestamp(text) if zone is None else pd.Timestamp(text).tz_convert(zone)


def untagged(value: object) -> Hashable:
    """Undo `tagged`."""
    if not isinstance(value, list):
        return value
    readers: dict[str, Callable] = {
        "missing": lambda text: pd.NaT if text == "NaT" else pd.NA,
        "tuple": lambda *parts: tuple(map(untagged, parts)),
        "timestamp": _timestamp,
        "datetime": lambda text, zone: _timestamp(text, zone).to_pydatetime(),
        "date": dt.date.fromisoformat,
        "time": dt.time.fromisoformat,
        "timedelta": pd.Timedelta,
        "period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
        "interval": lambda low, high, closed: pd.Interval(untagged(low), untagged(high), closed),
        "bytes": bytes.fromhex,
        "decimal": Decimal,
        "uuid": UUID,
    }
    return readers[value[0]](*value[1:])

"""Turning whatever holds numbers into validated arrays."""

import numbers
import re
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._core.errors import InputError, first_line, listing
from bayesdec._core.tables import to_pandas

Seed = int | np.random.Generator | None
EPS = float(np.finfo(float).eps)
_HUGE = 2**62  # no larger count could be served, and this one still fits in NumPy's integers


def as_floats(value: object, name: str) -> np.ndarray:
    """Read numbers, keeping a narrow float dtype. Missing values become NaN. May not copy."""
    value = to_pandas(value)
    if isinstance(value, pd.DataFrame) and value.shape[1]:
        if value.dtypes.nunique() == 1 and value.dtypes.iloc[0] in (np.float64, np.float32):
            return value.to_numpy()
        return np.column_stack(
            [as_floats(column, f"Column {label!r} of {name}") for label, column in value.items()]
        )
    if np.ma.isMaskedArray(value):
        return np.where(np.ma.getmaskarray(value), np.nan, as_floats(value.data, name))
    if hasattr(value, "toarray"):
        value = value.toarray()
    try:
        array = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} is not a rectangular array: {first_line(error)}") from error
    if array.dtype.kind == "f":
        return array if array.itemsize <= 8 else array.astype(float)
    if array.dtype.kind in "biu":
        return array.astype(float)
    if array.dtype.kind not in "OUT":
        raise InputError(f"{name} must hold real numbers, got dtype {array.dtype}. Convert it.")
    return np.array([_read_number(cell, name) for cell in array.flat]).reshape(array.shape)


def _read_number(cell: Any, name: str) -> float:
    if cell is None or cell is pd.NA or (isinstance(cell, str) and not cell.strip()):
        return np.nan
    if isinstance(cell, str) and (word := cell.strip().lower()) in ("false", "true"):
        return float(word == "true")
    try:
        return float(cell.replace("\N{MINUS SIGN}", "-") if isinstance(cell, str) else cell)
    except (TypeError, ValueError) as error:
        remedy = "Convert or encode it as a number."
        if isinstance(cell, str) and re.search(r"\d,\d", cell):
            remedy = (
                "Its comma may be a decimal comma or a thousands separator: say which, with "
                "pd.read_csv(..., decimal=',') or thousands=','."
            )
        shown = repr(str(cell)) if isinstance(cell, str) else f"a {type(cell).__name__}"
        raise InputError(f"{name} must hold numbers, but holds {shown}. {remedy}") from error


def rounding_of(array: np.ndarray) -> float:
    """Return the relative spacing of the array's float dtype."""
    return float(np.finfo(array.dtype).eps)


def refuse_rows(bad: np.ndarray, obs: pd.Index | None, problem: str, remedy: str) -> None:
    """Raise, naming the first rows (first axis) in which `bad` holds anywhere."""
    if not bad.any():
        return
    rows = np.flatnonzero(bad.reshape(len(bad), -1).any(axis=1))[:9]
    raise InputError(f"{problem} in rows {listing(rows if obs is None else obs[rows])}. {remedy}")


def as_number(
    value: object, name: str, *, low: float = -np.inf, high: float = np.inf, strict: bool = False
) -> float:
    """Read one number between two bounds, which `strict` excludes."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if (low < number < high) if strict else (low <= number <= high):
            return number
    interval = f"({low:g}, {high:g})" if strict else f"[{low:g}, {high:g}]"
    raise InputError(f"`{name}` must be a number in {interval}, got {value!r}.")


def as_count(value: object, name: str, *, low: int = 1) -> int:
    """Read a whole number of at least `low`."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number: Any = value
        if number >= low and number % 1 == 0:
            return int(min(number, _HUGE))
    raise InputError(f"`{name}` must be a whole number of at least {low}, got {value!r}.")


def as_weights(value: object, name: str, axis: int | None = None) -> np.ndarray:
    """Read non-negative weights and scale them to sum to one along `axis`."""
    weights = as_floats(value, name).astype(float)
    bad = ~np.isfinite(weights) | (weights < 0)
    if bad.any():
        raise InputError(
            f"{name} must be finite and non-negative, but holds {listing(weights[bad])} at "
            f"positions {listing(np.flatnonzero(bad))}. Pass plain weights, not their logarithms."
        )
    largest = weights.max(axis=axis, keepdims=True, initial=0)
    if (largest == 0).any():
        raise InputError(f"{name} must have a positive sum, but all are zero.")
    weights /= largest
    return weights / weights.sum(axis=axis, keepdims=True)


def of_choice(by_action: np.ndarray, choice: np.ndarray) -> np.ndarray:
    """Pick each row's entry for its choice from an array (obs, action, ...)."""
    return by_action[np.arange(len(choice)), choice]


def read_only(array: np.ndarray) -> np.ndarray:
    """Lock an array that a result hands out."""
    array.flags.writeable = False
    return array


def read_seed(seed: Seed) -> int:
    """Return a number by which a lazy result can draw the same values again and again."""
    try:
        return 0 if seed is None else int(np.random.default_rng(seed).integers(1, 2**63))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"`random_seed` must be a whole number from 0 on, got {seed!r}."
        ) from error

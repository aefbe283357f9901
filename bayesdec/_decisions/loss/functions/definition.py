"""The state behind a LossFunction, and reading it from the user's arguments."""

import inspect
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_floats, refuse_rows
from bayesdec._core.draws import DrawArray, read_draws
from bayesdec._core.errors import InputError, listing
from bayesdec._core.labels import Labels, as_column, as_labels, row_order
from bayesdec._core.tables import to_pandas

Bounds = tuple[float, float]  # of a free action
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


class Column(NamedTuple):
    """A value for each row, and any labels of the rows."""

    values: np.ndarray
    labels: pd.Index | None

    def along(self, obs: pd.Index, name: str) -> np.ndarray:
        """Return the values in the order of these rows."""
        return self.values[row_order(self.labels, len(self.values), obs, name)]


@dataclass(frozen=True, eq=False)
class LossFunctionState:
    """A user's function, or the name of one of ours, with its actions and values."""

    name: str
    function: Callable[..., Any] | None
    actions: pd.Index | None
    bounds: Bounds | None = None
    constants: dict[str, float] = field(default_factory=dict)
    per_row: dict[str, Column] = field(default_factory=dict)
    per_draw: dict[str, DrawArray] = field(default_factory=dict)

    @property
    def has_rows(self) -> bool:
        return bool(self.per_row)

    @property
    def action_name(self) -> str | None:
        """What the user's function calls its second argument."""
        if not (inspect.isfunction(self.function) or inspect.ismethod(self.function)):
            return None
        return next(iter(list(inspect.signature(self.function).parameters)[1:]), None)


def read_named(
    name: str, actions: Labels | None, bounds: Bounds | None = None, **prices: object
) -> LossFunctionState:
    """Read the arguments of a loss that has a name."""
    labels = None if actions is None else _read_actions(actions)
    if labels is not None and not are_numbers(labels):
        raise InputError(
            f"The {name} loss needs actions that are finite numbers, got {listing(labels)}."
        )
    constants, per_row = {}, {}
    remedy = "Give the cost of one unit, as a positive number."
    for key, price in prices.items():
        if np.ndim(to_pandas(price)) == 0 and not isinstance(price, Mapping):
            constants[key] = float(as_floats(price, f"`{key}`"))
            if not 0 <= constants[key] < np.inf:
                raise InputError(f"`{key}` is {price!r}. {remedy}")
        else:
            column, index = as_column(price, f"`{key}`")
            values = np.array(as_floats(column, f"`{key}`"), float)
            is_bad = ~(np.isfinite(values) & (values >= 0))
            refuse_rows(is_bad, index, f"`{key}` is negative, missing (NaN) or infinite", remedy)
            per_row[key] = Column(values, index)
    return LossFunctionState(
        name, None, labels, bounds and _read_bounds(bounds), constants, per_row
    )


def read_definition(
    f: object, actions: Labels | None, bounds: Any, per_row: object, per_draw: object
) -> LossFunctionState:
    """Read a user's function and what goes with it."""
    if not callable(f):
        raise InputError(
            f"`f` must be a function of the outcome and the action, got {type(f).__name__}. "
            "For a table of losses, use bd.LossMatrix."
        )
    require_actions_or_bounds(actions, bounds)
    by_row = {
        name: _read_column(value, f"per_row[{name!r}]")
        for name, value in _items(per_row, "per_row")
    }
    by_draw = {
        name: _read_draws(value, f"per_draw[{name!r}]")
        for name, value in _items(per_draw, "per_draw")
    }
    if twice := by_row.keys() & by_draw.keys():
        raise InputError(f"{listing(twice)} is in both `per_row` and `per_draw`. Rename one.")
    sizes = {name: array.draws.n_sample for name, array in by_draw.items()}
    if len(set(sizes.values())) > 1:
        raise InputError(f"The values of `per_draw` must have equally many draws, got {sizes}.")
    _require_signature(f, [*by_row, *by_draw])
    return LossFunctionState(
        getattr(f, "__name__", type(f).__name__),
        f,
        None if actions is None else _read_actions(actions),
        None if bounds is None else _read_bounds(bounds),
        per_row=by_row,
        per_draw=by_draw,
    )


def require_actions_or_bounds(actions: Labels | None, bounds: Bounds | None) -> None:
    """Refuse both, and neither."""
    if (actions is None) == (bounds is None):
        raise InputError(
            "Give either `actions`, a list to choose from, or `bounds`, the range of an action "
            "that may be any number."
        )


def are_numbers(labels: pd.Index) -> bool:
    """Tell whether all labels are finite numbers."""
    return all(isinstance(v, numbers.Real | np.bool_) and np.isfinite(float(v)) for v in labels)


def _read_actions(actions: Labels) -> pd.Index:
    labels = as_labels(actions, "`actions`")
    if not len(labels):
        raise InputError("`actions` is empty. List at least one.")
    return labels


def _read_bounds(bounds: object) -> tuple[float, float]:
    ends = as_floats(bounds, "`bounds`")
    if ends.shape != (2,) or not np.isfinite(ends).all() or not ends[0] < ends[1]:
        raise InputError(f"`bounds` must be two finite numbers in rising order, got {bounds!r}.")
    return float(ends[0]), float(ends[1])


def _items(values: object, name: str) -> list[tuple[str, Any]]:
    values = {} if values is None else to_pandas(values)
    if not isinstance(values, Mapping | pd.DataFrame) or not all(
        isinstance(k, str) for k in values
    ):
        raise InputError(f"`{name}` must map the names of the function's arguments to values.")
    return [(str(key), values[key]) for key in values]


def _read_column(value: object, name: str) -> Column:
    """Keep labels and flags as they are, so that the function can compare them."""
    column, index = as_column(value, name)
    series = pd.Series(column).infer_objects()
    refuse_rows(
        series.isna().to_numpy(), index, f"{name} is missing (NaN)", "Fill or drop those rows."
    )
    values = np.array(series.to_numpy())
    if values.dtype.kind in "iuf" or pd.api.types.infer_dtype(values) in _NUMBERS:
        values = values.astype(float)  # whole numbers would overflow, and wrap if unsigned
    return Column(values, index)


def _read_draws(value: object, name: str) -> DrawArray:
    value = to_pandas(value)
    if not isinstance(value, xr.DataArray | pd.Series | pd.DataFrame):
        value = as_floats(value, name)
    shape = value.shape
    is_by_chain = len(shape) == 2 and shape[0] <= shape[1]
    array = read_draws(
        np.asarray(value) if is_by_chain and hasattr(value, "iloc") else value,
        name,
        by_chain=is_by_chain,
    )
    if not shape or not value.size or value.size != array.draws.n_sample or len(shape) > 2:
        own = f"dimensions {value.dims}" if isinstance(value, xr.DataArray) else f"shape {shape}"
        raise InputError(
            f"{name} has {own}, but needs one number per draw: (draw,) or (chain, draw)."
        )
    values = np.array(array.values, float).reshape(array.draws[:2])
    if not np.isfinite(values).all():
        draws = listing(np.flatnonzero(~np.isfinite(values)))
        raise InputError(f"{name} is missing (NaN) or infinite in draws {draws}.")
    return replace(array, values=values)


def _require_signature(f: Callable[..., ArrayLike], names: list[str]) -> None:
    if not (inspect.isfunction(f) or inspect.ismethod(f)):  # others may show no signature
        return
    signature = inspect.signature(f)
    try:
        signature.bind(None, None, **dict.fromkeys(names))
    except TypeError as error:
        call = ", ".join(["outcome", "action", *(f"{name}=..." for name in names)])
        raise InputError(
            f"`f` takes {signature}, so it cannot be called as f({call}): {error}."
        ) from None

"""Axes that have names: they are placed by those, never by position."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import pandas as pd
import xarray as xr

from bayesdec._base.errors import InputError

# Names that say that an axis runs over something other than rows.
_NOT_ROWS = ("chain", "draw", "__sample__", "hypothesis", "outcome", "action")


def axis_names(value: Any) -> tuple[Hashable, ...]:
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


def as_table(value: Any, meant: Sequence[Hashable]) -> Any:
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

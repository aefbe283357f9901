"""Input: one array that a model reads, and reading new values for it."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._core.arrays import as_floats, refuse_rows
from bayesdec._core.blocks import copy_of
from bayesdec._core.errors import InputError, listing, warn
from bayesdec._core.labels import match_labels, plain, positions, row_index
from bayesdec._core.matching import respelled
from bayesdec._core.options import require_room_to_read
from bayesdec._core.tables import axis_names, in_order, require_rows_axis
from bayesdec._scoring.rows.group_labels import Groups
from bayesdec._scoring.rows.ranges import Ranges
from bayesdec._scoring.rows.table import misread_hint, require_columns, require_distinct

# A pm.Data, an array written into the model as it is, or another observed variable.
Origin = Literal["data", "plain", "observed"]


@dataclass(frozen=True, eq=False)
class Input:
    """An array that the predictions depend on, and that new rows may replace."""

    name: str
    trained: np.ndarray
    axis: int | None  # its row axis, if it has a value per row
    dims: tuple = ()
    coords: tuple[pd.Index | None, ...] = ()  # by axis
    groups: Groups | None = None  # if it holds each row's group
    ranges: Ranges | None = None  # of its columns, if it holds measurements
    origin: Origin = "data"
    gaps: np.ndarray | None = None  # where `trained` merely fills in for imputed values

    @property
    def is_own_group(self) -> bool:
        """Whether it gives each training row an effect of its own."""
        if self.origin != "plain" or self.groups is None:
            return False
        return np.array_equal(self.trained, np.arange(self.groups.size))

    @property
    def is_filler(self) -> bool:
        """Whether it says nothing about a row, like ``np.zeros(n)`` and ``np.ones(n)``."""
        if self.origin != "plain" or self.trained.shape[self.axis or 0] < 2:
            return False
        columns = by_column(self.trained, self.axis or 0)
        return bool(np.isin(columns[0], [0, 1]).all() and (columns == columns[0]).all())

    @property
    def group_names(self) -> list[str]:
        """What `new_groups` may call its factor."""
        if self.groups is None:
            return []
        return [name for name in (self.name, self.groups.dim, *self.groups.effects) if name]

    def describe(self) -> str:
        """Name it for someone who may never have given it a name."""
        name = f"the plain {self.name}" if self.origin == "plain" else f"the input {self.name!r}"
        if not self.trained.size:
            return name
        first = listing(by_column(self.trained, self.axis or 0)[:5, 0].astype(float).round(4), 4)
        return f"{name}, of shape {self.trained.shape} and starting {first}"

    def detached(self, *, is_own: bool) -> "Input":
        """Drop the training rows. If each row `is_own` group, one stands in for all of them."""
        if self.axis is None:
            return self
        n_kept = 1 if is_own else 2 if self.is_filler else 0
        return replace(
            self,
            trained=self.trained.take(np.arange(n_kept), self.axis),
            coords=tuple(None if i == self.axis else own for i, own in enumerate(self.coords)),
            groups=self.groups._replace(size=1, labels=None)
            if is_own and self.groups
            else self.groups,
            ranges=self.ranges and self.ranges.widened(),
            gaps=None,
        )

    @property
    def columns(self) -> pd.Index | None:
        """The labels of a per-row matrix's other axis."""
        return (
            self.coords[1 - self.axis] if self.axis is not None and len(self.coords) == 2 else None
        )

    def read(self, value: object) -> tuple[np.ndarray, pd.Index | None]:
        """Return new values in the model's order of axes and of coords, and their rows' labels."""
        name, trained = f"Input {self.name!r}", self.trained
        if self.axis is None:
            array = self._by_coords(in_order(value, self._axis_names()))
            if array.shape != trained.shape:
                raise InputError(
                    f"{name} has no value per row, so it must keep its shape {trained.shape}; "
                    f"got {array.shape}."
                )
            return array, None
        if trained.ndim == 2 and len(axis_names(value)) == 2:
            return self._read_matrix(value)
        value = in_order(value, self._axis_names())
        require_rows_axis(axis_names(value)[self.axis : self.axis + 1], name, self.dims)
        array, index = self._by_coords(value), row_index(value) if self.axis == 0 else None
        if isinstance(value, xr.DataArray) and value.ndim == trained.ndim:
            index = value.indexes.get(value.dims[self.axis])
        if trained.ndim == 1 and (array.ndim == 0 or array.shape[1:] == (1,)):
            array = array.reshape(-1)
        elif array.ndim == 1 and self.axis == 0 and (trained.shape[1:] == (1,) or not len(array)):
            array = array.reshape(len(array), *trained.shape[1:])
        wanted = ["n" if i == self.axis else size for i, size in enumerate(trained.shape)]
        if array.ndim != trained.ndim or any(
            want not in ("n", size) for want, size in zip(wanted, array.shape, strict=True)
        ):
            raise InputError(
                f"{name} must have shape ({', '.join(map(str, wanted))}) for n rows, got "
                f"{array.shape}. Even a single row needs the row axis: X[[i]], or df.iloc[[i]]."
            )
        return array, index

    def copied(self, values: np.ndarray, obs: pd.Index) -> np.ndarray:
        """Validate values that are in the order of `obs`, and copy them as a program takes them."""
        require_room_to_read(
            8.0 * values.size, f"A copy of {self.name!r}", "Pass fewer rows at a time."
        )
        by_row = np.atleast_1d(values) if self.axis is None else np.moveaxis(values, self.axis, 0)
        labels = None if self.axis is None else obs
        if not np.isfinite(by_row.sum()):
            problem = f"Input {self.name!r} is missing (NaN) or infinite"
            refuse_rows(~np.isfinite(by_row), labels, problem, "Fill or drop those rows.")
        if self.trained.dtype == bool:
            strays = ~np.isin(by_row, [0, 1])
            problem = f"Input {self.name!r} holds {listing(by_row[strays])}"
            refuse_rows(strays, labels, problem, "The model needs True or False there.")
            return np.array(values, bool, order="C")
        if self.trained.dtype in (np.float32, np.float16):  # as the same row was in training
            values = values.astype(self.trained.dtype)
        return copy_of(values)

    def check_range(self, values: np.ndarray, obs: pd.Index) -> None:
        """Warn of rows far outside the training range."""
        if self.ranges is None or self.axis is None:
            return
        columns = by_column(values, self.axis)
        labels = range(columns.shape[1]) if self.columns is None else self.columns
        names = [f"Column {plain(label)!r} of {self.name!r}" for label in labels]
        self.ranges.check(columns, obs, names if values.ndim > 1 else [f"Input {self.name!r}"])

    def _axis_names(self) -> list:
        dims = [*self.dims, *[None] * self.trained.ndim][: self.trained.ndim]
        return [dim or ("obs" if axis == self.axis else None) for axis, dim in enumerate(dims)]

    def _by_coords(self, value: object) -> np.ndarray:
        """Read numbers, putting labelled axes other than the rows in the order of the coords."""
        name = f"Input {self.name!r}"
        array = as_floats(value, name)
        if array.ndim != self.trained.ndim:
            return array
        if isinstance(value, xr.DataArray):
            labels = [value.indexes.get(dim) for dim in value.dims]
        else:
            labels = list(getattr(value, "axes", ()))
        for axis, (own, wanted) in enumerate(zip(labels, self.coords, strict=False)):
            if axis != self.axis and wanted is not None and own is not None:
                if not isinstance(own, pd.RangeIndex) and len(own) == len(wanted):
                    array = array.take(match_labels(own, wanted, name, "coords"), axis)
        return array

    def _read_matrix(self, value: object) -> tuple[np.ndarray, pd.Index | None]:
        """Read a labelled matrix. A DataFrame has the rows first, unless its axes say otherwise."""
        names = self._axis_names()
        if isinstance(value, xr.DataArray):
            value = in_order(value, names)
            value = value.T if self.axis else value
            index, frame = row_index(value), value.to_pandas()
        else:
            frame = in_order(value, names[::-1] if self.axis else names)
            index = row_index(frame)
        name, wanted = f"Input {self.name!r}", self.columns
        if isinstance(value, xr.DataArray):
            require_rows_axis(value.dims[:1], name, self.dims)
        array = None
        if wanted is not None and not isinstance(frame.columns, pd.RangeIndex):
            frame = frame.set_axis(respelled(frame.columns, wanted), axis=1)
            found = positions(wanted, frame.columns)
            if (found >= 0).any() or list(wanted) != list(range(len(wanted))):
                require_distinct(frame.columns, name)
                require_columns(list(wanted[found < 0]), frame.columns, name)
                array = as_floats(frame.iloc[:, found], name)
        if array is None:
            array = self._by_position(frame)
        return array.T if self.axis else array, index

    def _by_position(self, frame: pd.DataFrame) -> np.ndarray:
        """Take unnamed columns as they come; say so if two look swapped."""
        name, trained = f"Input {self.name!r}", by_column(self.trained, self.axis or 0)
        remedy = "give that pm.Data `dims` whose coords are the column names."
        if frame.shape[1] != trained.shape[1]:
            raise InputError(
                f"{name} takes {trained.shape[1]} columns, got {frame.shape[1]}: "
                f"{listing(frame.columns)}. To have them picked by name, {remedy}"
                + misread_hint(frame.columns)
            )
        array = as_floats(frame, name)
        if len(array) and self.ranges is not None:
            middle, (low, high, _) = np.median(array[:1000], axis=0)[:, None], self.ranges
            fits = (np.fmin(low, high) <= middle) & (middle <= high)
            astray = np.flatnonzero(~fits.diagonal())
            swapped = astray[fits[np.ix_(astray, astray)].any(axis=1)]
            if len(swapped) > 1:
                message = (
                    f"{name} has no column names in the model, so columns go by position, and "
                    f"{listing(frame.columns[swapped])} look out of order. Put them in order or, "
                    f"to be sure, {remedy}"
                )
                beyond = np.maximum(low - middle[:, 0], middle[:, 0] - high) / (high - low)
                if (beyond[swapped] > 1).any():  # nearer ones may just be unusual rows
                    raise InputError(message)
                warn(message)
        return array


def by_column(values: np.ndarray, axis: int) -> np.ndarray:
    """View an array as (obs, column), given its row axis."""
    by_row = np.moveaxis(values, axis, 0)
    return by_row.reshape(len(by_row), int(np.prod(by_row.shape[1:])))


def from_columns(columns: np.ndarray, like: np.ndarray, axis: int) -> np.ndarray:
    """Undo `by_column`, for any number of rows."""
    return np.moveaxis(columns.reshape(len(columns), *np.delete(like.shape, axis)), 0, axis)

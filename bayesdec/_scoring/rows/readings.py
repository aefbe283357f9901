"""The ways in which one column of a model's array can be made from a table's numbers or dates."""

import datetime as dt
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np
import pandas as pd
from numpy.polynomial.polynomial import polyval, polyval2d

from bayesdec._core.arrays import refuse_rows
from bayesdec._core.errors import InputError, listing
from bayesdec._core.matching import Vocabulary

Kind = Literal["dates", "durations"]

_DAY = pd.Timedelta(days=1)
_ISO_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d")
_INSTANT = 1e-9  # of a day: more than the rounding of a date as a float


@dataclass(frozen=True)
class Clock:
    """What a column held in training. Dates count from the start of 1970."""

    kind: Kind
    zone: str | None  # of dates that had one
    phase: float | None  # the time of day that all values shared, if they did

    @staticmethod
    def of(column: pd.Series) -> "Clock | None":
        """Describe a column of dates or durations, in any dtype or as ISO text."""
        times = _as_times(column)
        if times is None:
            return None
        phases = _days(times.dropna()) % 1
        phase = float(phases[0]) if len(phases) and np.ptp(phases) < _INSTANT else None
        zone = getattr(times.dtype, "tz", None)
        return Clock(_kind(times), zone and str(zone), phase)

    def read(self, column: pd.Series) -> pd.Series:
        """Return new values as pandas' own dates or durations, or refuse them."""
        times, name = _as_times(column), f"Column {column.name!r}"
        if column.isna().all():
            return self.times(np.full(len(column), np.nan)).set_axis(column.index)
        if times is None or _kind(times) != self.kind:
            convert = "to_datetime(..., format=...)" if self.kind == "dates" else "to_timedelta"
            raise InputError(
                f"{name} held {self.kind} in training, but now holds {listing(column, 3)}. Convert "
                f"it with pd.{convert}."
            )
        if (getattr(times.dtype, "tz", None) is None) != (self.zone is None):
            had = f"the time zone {self.zone}" if self.zone else "no time zone"
            raise InputError(
                f"{name} had {had} in training, and now has {'none' if self.zone else 'one'}. Add "
                "or remove it with .dt.tz_localize."
            )
        return times if self.zone is None else times.dt.tz_convert(self.zone)

    def days(self, column: pd.Series) -> np.ndarray:
        """Return new values as numbers."""
        days = _days(self.read(column))
        if self.phase is not None:
            refuse_rows(
                np.abs((days - self.phase + 0.5) % 1 - 0.5) > _INSTANT,
                column.index,
                f"Column {column.name!r} moved by whole days in training, but has part of a day",
                "The model may count whole days, or fractions too. Round these with "
                ".dt.floor('D'), or compute the count in a function, and pass that as prepare=.",
            )
        return days

    def times(self, days: np.ndarray) -> pd.Series:
        """Undo `days`, to the second, keeping any time of day that all values shared."""
        days = days if self.phase is None else np.floor(days) + self.phase
        spans = pd.Series(pd.to_timedelta(np.rint(days * 86_400), unit="s"))
        if self.kind == "durations":
            return spans
        dates = spans + pd.Timestamp(0, unit="s", tz=self.zone and "UTC")
        return dates if self.zone is None else dates.dt.tz_convert(self.zone)


def as_numbers(column: pd.Series) -> np.ndarray | None:
    """Return a training column as floats, if it holds numbers, dates or durations."""
    if (times := _as_times(column)) is not None:
        return _days(times)
    values = getattr(column.dtype, "categories", column)
    numeric = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
    if pd.api.types.infer_dtype(values) not in numeric:
        return None
    if column.dtype.kind not in "biuf":
        column = column.astype(object)
    return column.to_numpy(float, na_value=np.nan)


def _as_times(column: pd.Series) -> pd.Series | None:
    if isinstance(column.dtype, np.dtype | pd.DatetimeTZDtype) and column.dtype.kind != "O":
        return column if column.dtype.kind in "Mm" else None
    first = next((value for value in column if pd.notna(value) is True), None)
    try:
        if isinstance(first, dt.timedelta | np.timedelta64):
            return pd.to_timedelta(column.astype(object))
        if isinstance(first, pd.Period):
            return pd.Series(pd.PeriodIndex(column.astype(object)).start_time, column.index)
        if isinstance(first, dt.date | np.datetime64):
            return pd.to_datetime(column.astype(object), utc=False)
        if isinstance(first, str) and _ISO_DATE.match(first):
            has_zone = pd.Timestamp(first.strip()).tz is not None
            return pd.to_datetime(column.astype(object).str.strip(), format="ISO8601", utc=has_zone)
    except (TypeError, ValueError):  # it holds other things too
        return None
    return None


def _kind(times: pd.Series) -> Kind:
    return "durations" if times.dtype.kind == "m" else "dates"


def _days(times: pd.Series) -> np.ndarray:
    if times.dtype.kind == "M":
        times = times - pd.Timestamp(0, unit="s", tz=times.dt.tz and "UTC")
    return (times / _DAY).to_numpy(float)


# By how they are written, which is also their name in saved files.
FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "x": lambda x: x,
    "log(x)": np.log,
    "log1p(x)": np.log1p,
    "sqrt(x)": np.sqrt,
    "(1 / x)": np.reciprocal,
}


class ColumnReader(Protocol):
    """Rows, as a reading asks for them."""

    def __len__(self) -> int: ...

    def numbers(self, column: Hashable) -> np.ndarray:
        """Return a column as numbers."""

    def looked_up(self, reading: "Coded") -> np.ndarray:
        """Return the value of each row's label."""


@dataclass(frozen=True)
class Constant:
    """The same for every row."""

    value: float

    @property
    def parts(self) -> tuple["Scaled | Coded", ...]:
        """The readings of single columns that it is made of."""
        return ()

    def apply(self, table: ColumnReader) -> np.ndarray:
        return np.full(len(table), self.value)

    def __str__(self) -> str:
        return f"the constant {self.value:g}"


@dataclass(frozen=True)
class Scaled:
    """One of the `FUNCTIONS` of a numeric column, less a centre, over a scale."""

    column: Hashable
    centre: float = 0.0
    scale: float = 1.0
    function: str = "x"

    @property
    def parts(self) -> tuple["Scaled | Coded", ...]:
        return (self,)

    @property
    def is_plain(self) -> bool:
        return (self.centre, self.scale, self.function) == (0, 1, "x")

    def apply(self, table: ColumnReader) -> np.ndarray:
        values = FUNCTIONS[self.function](table.numbers(self.column))
        return (
            values if (self.centre, self.scale) == (0, 1) else (values - self.centre) / self.scale
        )

    def written(self, x: str) -> str:
        """Write it as a formula, in which the column is called `x`."""
        text = self.function.replace("x", x)
        if self.centre:
            text = f"({text} {'-' if self.centre > 0 else '+'} {abs(self.centre):.6g})"
        return text if self.scale == 1 else f"{text} / {self.scale:.6g}"

    def __str__(self) -> str:
        text = self.written("x")
        is_enclosed = self.scale == 1 and text.startswith("(")
        return "as it is" if self.is_plain else text[1:-1] if is_enclosed else text


@dataclass(frozen=True, eq=False)
class Coded:
    """A value, or a line of values, for each of a column's labels."""

    column: Hashable
    known: Vocabulary
    values: np.ndarray

    @property
    def parts(self) -> tuple["Scaled | Coded", ...]:
        return (self,)

    @property
    def is_one_to_one(self) -> bool:
        return len(np.unique(self.values)) == len(self.values)

    def apply(self, table: ColumnReader) -> np.ndarray:
        return table.looked_up(self)

    def written(self, x: str) -> str:
        """Write it as a factor of a product."""
        return f"[{x}: {self}]"

    def __str__(self) -> str:
        labels = self.known.labels
        if self.known.salt is not None:
            return "by label"
        if np.isin(self.values, [0, 1]).all():
            return f"1 for {listing(labels[self.values == 1], 4)}, else 0"
        pairs = [f"{label!r}: {v:g}" for label, v in zip(labels[:3], self.values, strict=False)]
        return f"by label ({', '.join(pairs)}{', ...' if len(labels) > 3 else ''})"


@dataclass(frozen=True, eq=False)
class Polynomial:
    """A polynomial of one or two other readings. Its coefficients have an axis for each."""

    parts: tuple[Scaled | Coded, ...]
    coefficients: np.ndarray

    def apply(self, table: ColumnReader) -> np.ndarray:
        values = [part.apply(table) for part in self.parts]
        if len(values) == 1:
            return polyval(values[0], self.coefficients)
        return polyval2d(values[0], values[1], self.coefficients)

    def __str__(self) -> str:
        names = ["x"] if len(self.parts) == 1 else [str(part.column) for part in self.parts]
        factors = [part.written(name) for part, name in zip(self.parts, names, strict=True)]
        terms = []
        for powers, coefficient in np.ndenumerate(self.coefficients):
            own = [
                factor if power == 1 else f"{f'({factor})' if '/' in factor else factor}^{power}"
                for factor, power in zip(factors, powers, strict=True)
                if power
            ]
            if coefficient:
                terms.append(
                    " * ".join(own if own and coefficient == 1 else [f"{coefficient:.6g}", *own])
                )
        return " + ".join(terms).replace("+ -", "- ")


Reading = Constant | Scaled | Coded | Polynomial


def columns_of(*readings: Reading) -> list[Hashable]:
    """List the columns that some readings need, each once."""
    return list(dict.fromkeys(part.column for reading in readings for part in reading.parts))


def with_parts(reading: Reading, change: Callable[[Scaled | Coded], Scaled | Coded]) -> Reading:
    """Change each reading of a single column within a reading."""
    if isinstance(reading, Polynomial):
        return replace(reading, parts=tuple(map(change, reading.parts)))
    return reading if isinstance(reading, Constant) else change(reading)

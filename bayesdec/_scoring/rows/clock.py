"""Dates and durations as numbers of days."""

import datetime as dt
import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from bayesdec._core.arrays import refuse_rows
from bayesdec._core.errors import InputError, listing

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

"""Applying readings to a table of new rows."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdec._base.arrays import as_floats, refuse_rows
from bayesdec._base.errors import InputError, listing
from bayesdec._base.labels import spelling_hint
from bayesdec._base.options import require_room_to_read
from bayesdec._rows.group_labels import index_by_label
from bayesdec._rows.input import Input, by_column, from_columns
from bayesdec._rows.ranges import Ranges
from bayesdec._rows.readings import Coded, Constant, Reading, Scaled
from bayesdec._rows.table import (
    lacking_columns,
)

_AGREEING = 1e-5  # readings may differ by this share of their values' size


class Explained(NamedTuple):
    """An input, and the readings of each of its entries; none if each row is its own group."""

    spec: Input
    columns: list[tuple[Reading, ...]]

    @property
    def all_readings(self) -> list[Reading]:
        return [reading for own in self.columns for reading in own]

    @property
    def group_names(self) -> list[Hashable]:
        """What `new_groups` may call its factor."""
        if self.spec.groups is None:
            return []
        coded = [each for each in self.all_readings if isinstance(each, Coded)]
        return [*(each.column for each in coded if each.is_one_to_one), *self.spec.group_names]


class NewTable:
    """A table of new rows. Each column is converted once, however many entries read it."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self._numbers: dict[Hashable, np.ndarray] = {}
        self._codes: dict[Hashable, tuple[pd.Index, np.ndarray]] = {}

    @property
    def were_read(self) -> bool:
        return bool(self._numbers or self._codes)

    def array(self, own: Explained, *, allow_new: bool) -> np.ndarray:
        """Make an input. Entries whose columns are all absent keep their training values."""
        spec, shape = own.spec, (len(own.columns), len(self.frame))
        require_room_to_read(16.0 * shape[0] * shape[1], f"Input {spec.name!r}", "Pass fewer rows.")
        trained, entries = by_column(spec.trained, spec.axis or 0), np.empty(shape)
        for j, readings in enumerate(own.columns):
            present = self._present(readings)
            if present:
                entries[j] = self._entry(spec, present, allow_new=allow_new)
            elif spec.gaps is None:
                entries[j] = trained[:, j]
            else:
                raise lacking_columns([readings[0].column], self.frame.columns, "`data`")
        return from_columns(entries.T, spec.trained, spec.axis or 0)

    def check(self, own: Explained) -> None:
        """Refuse numbers that differ from those which the model holds for a row's group."""
        for present in map(self._present, own.columns):
            if any(isinstance(reading, Scaled) for reading in present):
                if not any(isinstance(reading, Coded) for reading in present):
                    raise InputError(
                        f"The model holds {present[0].column!r} once for each group, as "
                        f"{own.spec.name}, so it cannot be changed row by row."
                    )
                self._entry(own.spec, present, allow_new=False)

    def check_ranges(self, names: list[Hashable], ranges: Ranges) -> None:
        """Warn of the first column that lies far outside its training range."""
        for j, name in enumerate(names):
            own = Ranges(*(field[j : j + 1] for field in ranges))
            if name in self._numbers and own.check(
                self._numbers[name][:, None], self.frame.index, [f"Column {name!r}"]
            ):
                return

    def _present(self, readings: tuple[Reading, ...]) -> list[Reading]:
        return [each for each in readings if each.column is None or each.column in self.frame]

    def _entry(self, spec: Input, readings: list[Reading], *, allow_new: bool) -> np.ndarray:
        """Apply readings, which must agree. An unseen label may be left to coarser ones."""
        values = [self._apply(spec, reading) for reading in readings]
        result = values[0]
        for own in values[1:]:
            result = np.where(np.isnan(result), own, result)
        for reading, own in zip(readings, values, strict=True):
            if isinstance(reading, Coded):
                excused = np.zeros(len(own), bool)
                for other, answer in zip(readings, values, strict=True):
                    if not isinstance(other, Coded) or len(other.labels) < len(reading.labels):
                        excused |= ~np.isnan(answer)
                self._refuse_unseen(spec, reading, own, excused, allow_new=allow_new)
        if len(readings) > 1:
            self._require_agreement(spec, readings, values, result)
        return result

    def _apply(self, spec: Input, reading: Reading) -> np.ndarray:
        """Return NaN where a label says nothing; unseen groups are numbered on from the known."""
        if isinstance(reading, Constant):
            return np.full(len(self.frame), reading.value)
        name, where = reading.column, f"Column {reading.column!r}"
        if isinstance(reading, Scaled):
            if name not in self._numbers:
                numbers = np.asarray(as_floats(self.frame[name], where), float)
                problem = f"{where} is missing (NaN) or infinite"
                refuse_rows(
                    ~np.isfinite(numbers), self.frame.index, problem, "Fill or drop those rows."
                )
                self._numbers[name] = numbers
            return reading.apply(self._numbers[name])
        if name not in self._codes or not self._codes[name][0].equals(reading.labels):
            codes = index_by_label(
                self.frame[name], self.frame.index, reading.labels, where, allow_new=True
            )
            self._codes[name] = reading.labels, codes
        codes, n_labels = self._codes[name][1], len(reading.labels)
        values = np.append(reading.values, np.nan)[np.minimum(codes, n_labels)]
        if spec.groups is None or not reading.is_one_to_one:
            return values
        return np.where(codes < n_labels, values, spec.groups.size + codes - n_labels)

    def _refuse_unseen(
        self,
        spec: Input,
        reading: Coded,
        values: np.ndarray,
        excused: np.ndarray,
        *,
        allow_new: bool,
    ) -> None:
        bad, what = np.isnan(values) & ~excused, "labels"
        remedy = (
            f"In training it had {listing(reading.labels)}, from which {spec.describe()} is looked "
            "up. If that array is computed from it, as a square or a logarithm is, take that step "
            "inside the model, or add the array to the table as a column."
        )
        if not bad.any() and spec.groups is not None and not allow_new:
            bad, what = values >= spec.groups.size, "groups"
            remedy = 'Pass new_groups="marginalize" to integrate over their effects.'
        if bad.any():
            unseen = self.frame[reading.column][bad].unique()
            problem = f"Column {reading.column!r} has the unseen {what} {listing(unseen)}"
            refuse_rows(
                bad, self.frame.index, problem, remedy + spelling_hint(unseen[:9], reading.labels)
            )

    def _require_agreement(
        self, spec: Input, readings: list[Reading], values: list[np.ndarray], result: np.ndarray
    ) -> None:
        if spec.groups is None:
            allowed = _AGREEING * np.abs(result).max(initial=0) + 1e-12
            differs = [np.abs(own - result) > allowed for own in values]
        else:
            size = spec.groups.size
            differs = [
                np.abs(np.minimum(own, size) - np.minimum(result, size)) > 0 for own in values
            ]
        if np.any(differs):
            names = [str(each) if each.column is None else each.column for each in readings]
            refuse_rows(
                np.any(differs, axis=0),
                self.frame.index,
                f"In training, each of {listing(names)} explains {spec.describe()}; but they "
                "disagree",
                "Drop from these rows the columns that it was not made from, or make them agree.",
            )

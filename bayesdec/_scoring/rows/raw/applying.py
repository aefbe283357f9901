"""Applying readings to a table of new rows."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdec._core.arrays import as_floats, refuse_rows
from bayesdec._core.errors import InputError, listing
from bayesdec._core.matching import Vocabulary
from bayesdec._core.options import require_room_to_read
from bayesdec._scoring.rows.group_labels import label_codes, refuse_unseen
from bayesdec._scoring.rows.input import Input, by_column, from_columns
from bayesdec._scoring.rows.ranges import Ranges
from bayesdec._scoring.rows.readings import Clock, Coded, Reading, columns_of
from bayesdec._scoring.rows.table import lacking_columns

_AGREEING = 1e-5  # readings may differ by this share of their values' size


class Entry(NamedTuple):
    """How one column of an array is made. Any reading may answer, and those present must agree."""

    readings: tuple[Reading, ...]
    fallbacks: tuple[Reading, ...] = ()  # for a table that has the columns of none of those

    def answering(self, present: Collection[Hashable]) -> list[Reading]:
        """Return the readings that a table with these columns is to answer by."""
        tiers = (
            [each for each in own if all(c in present for c in columns_of(each))] for own in self
        )
        return next(filter(None, tiers), [])

    def changed(self, change: Callable[[Reading], Reading]) -> "Entry":
        """Change each of its readings."""
        return Entry(*(tuple(map(change, own)) for own in self))


class Explained(NamedTuple):
    """An input, and its entries; none if each row is its own group."""

    spec: Input
    entries: list[Entry]

    @property
    def all_readings(self) -> list[Reading]:
        return [each for entry in self.entries for each in (*entry.readings, *entry.fallbacks)]

    @property
    def group_names(self) -> list[Hashable]:
        """What `new_groups` may call its factor."""
        if self.spec.groups is None:
            return []
        coded = [each for each in self.all_readings if isinstance(each, Coded)]
        return [*(each.column for each in coded if each.is_one_to_one), *self.spec.group_names]


class NewTable:
    """A table of new rows. Each column is converted once, however many entries read it."""

    def __init__(
        self,
        frame: pd.DataFrame,
        clocks: Mapping[Hashable, Clock],
        kept: pd.DataFrame | None = None,
    ) -> None:
        """In a what-if, `kept` are the training rows, for a product of which one factor changes."""
        self.frame, self._clocks, self._kept = frame, clocks, kept
        self._numbers: dict[Hashable, np.ndarray] = {}
        self._codes: dict[tuple[Hashable, bool], tuple[Vocabulary, np.ndarray]] = {}

    @property
    def were_read(self) -> bool:
        return bool(self._numbers or self._codes)

    def column(self, name: Hashable) -> pd.Series:
        if name in self.frame or self._kept is None:
            return self.frame[name]
        return self._kept[name].set_axis(self.frame.index)

    def numbers(self, name: Hashable) -> np.ndarray:
        """Return a column as finite numbers."""
        if name not in self._numbers:
            column, where = self.column(name), f"Column {name!r}"
            clock = self._clocks.get(name)
            numbers = clock.days(column) if clock else np.asarray(as_floats(column, where), float)
            problem = f"{where} is missing (NaN) or infinite"
            refuse_rows(~np.isfinite(numbers), column.index, problem, "Fill or drop those rows.")
            self._numbers[name] = numbers
        return self._numbers[name]

    def codes(self, name: Hashable, known: Vocabulary, *, may_be_new: bool) -> np.ndarray:
        """Return a column's positions among the `known` labels, with unseen ones numbered on."""
        earlier, codes = self._codes.get((name, may_be_new), (None, None))
        if codes is None or not (earlier is known or earlier.labels.equals(known.labels)):  # type: ignore[union-attr]
            column = self.column(name)
            codes = label_codes(
                column, column.index, known, f"Column {name!r}", may_be_new=may_be_new
            )
            self._codes[name, may_be_new] = known, codes
        return codes

    def array(self, own: Explained, *, allow_new: bool, cross_check: bool = True) -> np.ndarray:
        """Make an input. Entries whose columns are all absent keep their training values."""
        spec, shape = own.spec, (len(own.entries), len(self.frame))
        require_room_to_read(16.0 * shape[0] * shape[1], f"Input {spec.name!r}", "Pass fewer rows.")
        trained, entries = by_column(spec.trained, spec.axis or 0), np.empty(shape)
        for j, entry in enumerate(own.entries):
            changed = [r for r in entry.readings if any(c in self.frame for c in columns_of(r))]
            if readings := entry.answering(self.frame.columns) or changed:
                making = _Making(self, spec, allow_new)
                entries[j] = making.agreed(readings if cross_check else readings[:1])
            elif spec.gaps is None:
                entries[j] = trained[:, j]
            else:
                raise lacking_columns(columns_of(entry.readings[0]), self.frame.columns, "`data`")
        return from_columns(entries.T, spec.trained, spec.axis or 0)

    def check_group_level(self, own: Explained) -> None:
        """Refuse values that differ from those which the model holds for a row's group."""
        for entry in own.entries:
            present = entry.answering(self.frame.columns)
            if present == [entry.readings[0]]:
                raise InputError(
                    f"The model holds {columns_of(*present)[0]!r} once for each group, as "
                    f"{own.spec.name}, so it cannot be changed row by row."
                )
            if entry.readings[0] in present:
                known = self._of_known_groups(present[1:])
                _Making(known, own.spec, allow_new=False).agreed(present)

    def _of_known_groups(self, lookups: Sequence[Reading]) -> "NewTable":
        coded = (each for each in lookups if isinstance(each, Coded))
        is_new = [self.codes(c.column, c.known, may_be_new=True) >= len(c.known) for c in coded]
        return (
            NewTable(self.frame[~np.any(is_new, axis=0)], self._clocks) if np.any(is_new) else self
        )

    def check_constants(self, constants: Mapping[Hashable, float]) -> None:
        """Refuse a change to a column that never varied, and that the model may have read."""
        for name, value in constants.items():
            if name in self.frame:
                refuse_rows(
                    ~np.isclose(self.numbers(name), value, rtol=1e-7, atol=0),
                    self.frame.index,
                    f"Column {name!r} was the same in every training row, and the model holds a "
                    "constant that may have been computed from it. It has another value",
                    "If the model reads it, compute that array in a function, and pass this as "
                    "prepare=. If not, drop the column.",
                )

    def check_ranges(self, names: list[Hashable], ranges: Ranges) -> None:
        """Warn of the first column that lies far outside its training range."""
        for name, own in ranges.by_column(names).items():
            if name in self._numbers and own.check(
                self._numbers[name][:, None], self.frame.index, [f"Column {name!r}"]
            ):
                return


@dataclass(frozen=True)
class _Making:
    """A new table, as the readings of one input see it."""

    table: NewTable
    spec: Input
    allow_new: bool

    def __len__(self) -> int:
        return len(self.table.frame)

    def numbers(self, column: Hashable) -> np.ndarray:
        return self.table.numbers(column)

    def looked_up(self, reading: Coded) -> np.ndarray:
        """Refuse unseen labels, but number unseen groups on from the known ones if allowed."""
        name, known, groups = reading.column, reading.known, self.spec.groups
        is_index = groups is not None and reading.is_one_to_one
        codes = self.table.codes(name, known, may_be_new=is_index and self.allow_new)
        is_unseen = codes >= len(known)
        if is_unseen.any() and not (is_index and self.allow_new):
            had = f"In training it had {listing(known.labels)}. " if known.salt is None else ""
            remedy = (
                'Pass new_groups="marginalize" to integrate over their effects.'
                if is_index
                else (
                    f"{had}It is read by its labels, for {self.spec.describe()}, so only labels "
                    "from training have a value. If that array is computed from the column, "
                    "compute it in a function, and pass the function as prepare=."
                )
            )
            column = self.table.column(name)
            problem = f"Column {name!r} has the unseen {'groups' if is_index else 'labels'}"
            refuse_unseen(is_unseen, column, column.index, known, problem, remedy)
        values = reading.values[np.where(is_unseen, 0, codes)]
        return (
            values
            if groups is None
            else np.where(is_unseen, groups.size + codes - len(known), values)
        )

    def agreed(self, readings: Sequence[Reading]) -> np.ndarray:
        """Apply readings, which must agree."""
        result, *others = map(self._finite, readings)
        if not others:
            return result
        if self.spec.groups is None:
            allowed = _AGREEING * np.abs(result).max(initial=0) + 1e-12
            differs = [np.abs(own - result) > allowed for own in others]
        else:
            size = self.spec.groups.size
            differs = [np.minimum(own, size) != np.minimum(result, size) for own in others]
        if np.any(differs):
            names = [name for each in readings for name in columns_of(each) or [str(each)]]
            refuse_rows(
                np.any(differs, axis=0),
                self.table.frame.index,
                f"In training, each of {listing(dict.fromkeys(names))} explains "
                f"{self.spec.describe()}; but they disagree",
                "Drop from these rows the columns that it was not made from, or make them agree.",
            )
        return result

    def _finite(self, reading: Reading) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = reading.apply(self)
        if not np.isfinite(values.sum()):
            refuse_rows(
                ~np.isfinite(values),
                self.table.frame.index,
                f"The model reads {listing(columns_of(reading))} as {reading}, which is undefined",
                "Correct or drop those rows.",
            )
        return values

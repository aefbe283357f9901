"""Reading raw tables, as the training table was read."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Self

import numpy as np
import pandas as pd

from bayesdec._core.arrays import as_floats
from bayesdec._core.errors import InputError, listing
from bayesdec._core.labels import is_unlabelled, spelling_hint, unlabelled
from bayesdec._core.matching import Vocabulary, digest, folded
from bayesdec._core.tables import Table
from bayesdec._predictions.responses.domain import Domain
from bayesdec._scoring.rows.editable import EditableRows, EditableTable
from bayesdec._scoring.rows.group_labels import ANY_GROUP, NewGroups
from bayesdec._scoring.rows.made_up import ColumnValues, made_up_table
from bayesdec._scoring.rows.ranges import Ranges
from bayesdec._scoring.rows.raw.applying import Entry, Explained, NewTable
from bayesdec._scoring.rows.reader import Reader, Rows, as_rows
from bayesdec._scoring.rows.readings import (
    Clock,
    Coded,
    Constant,
    Reading,
    Scaled,
    columns_of,
    with_parts,
)
from bayesdec._scoring.rows.table import (
    as_frame,
    obs_of,
    received,
    require_columns,
    require_distinct,
    single_value,
    spread_matrices,
)

LONE = "inputs"  # the name of a training table that is a bare array


@dataclass(frozen=True, eq=False, kw_only=True)
class TableReader(Reader):
    """Makes a model's arrays from a table like the one that it was trained on."""

    explained: list[Explained]
    checks: list[Explained]  # no inputs, but their readings must agree
    constants: dict[Hashable, float]  # columns that never varied, and must not now
    clocks: dict[Hashable, Clock]  # of the dates and durations that are read as numbers
    measured: list[Hashable]  # the other columns that are
    ranges: Ranges  # of those
    known_columns: list[Hashable]  # of the training table
    matrices: dict[Hashable, list[str]]  # entries of a mapping that were split into columns
    lone: Hashable | None  # the entry that a bare array stands for
    kept: pd.DataFrame | None = None  # the training columns that it reads
    unconfirmed: frozenset[Hashable] = frozenset()  # label columns that the model may not use

    @property
    def own_groups(self) -> list[str]:
        return [own.spec.name for own in self.explained if not own.entries]

    @cached_property
    def columns(self) -> list[Hashable]:
        """The columns that it reads, after any preparation."""
        readings = [each for own in self.explained + self.checks for each in own.all_readings]
        return list(dict.fromkeys([*columns_of(*readings), *self.constants]))

    def concealed(self) -> Self:
        if not self.unconfirmed or self.kept is None:
            return self
        salt = digest(
            str([self.kept[n].unique().tolist() for n in self.kept if n in self.unconfirmed])
        )
        hidden = cache(lambda known: known.concealed(salt))

        def conceal(part: Scaled | Coded) -> Scaled | Coded:
            if isinstance(part, Coded) and part.column in self.unconfirmed:
                return replace(part, known=hidden(part.known))
            return part

        explained, checks = (
            [
                Explained(spec, [e.changed(lambda r: with_parts(r, conceal)) for e in entries])
                for spec, entries in each
            ]
            for each in (self.explained, self.checks)
        )
        return replace(self, explained=explained, checks=checks, unconfirmed=frozenset())

    def detached(self) -> Self:
        reader = super().detached()
        # Of other columns, only a header that could be taken for one in use still matters.
        in_use = set(map(folded, [*self.columns, *self.inputs, *self.of_priors]))
        return replace(
            reader,
            explained=[own._replace(spec=reader.inputs[own.spec.name]) for own in self.explained],
            checks=[own._replace(spec=own.spec.detached(is_own=False)) for own in self.checks],
            ranges=self.ranges.widened(),
            known_columns=[name for name in self.known_columns if folded(name) in in_use],
            kept=None,
        )

    def describe(self) -> list[tuple]:
        lines: list[tuple] = []
        for spec, entries in self.concealed().explained:
            if not entries:
                lines.append((spec.name, 0, None, "a group for each row"))
            for j, entry in enumerate(entries):
                lines += [
                    (spec.name, j, column, f"{prefix}{reading}")
                    for prefix, readings in zip(("", "failing that, "), entry, strict=True)
                    for reading in readings
                    for column in columns_of(reading) or [None]
                ]
        return lines

    def made_up_rows(self, n_obs: int) -> ColumnValues:
        assert self.kept is not None
        readings = [entry.readings[0] for own in self.explained for entry in own.entries]
        every = (part for own in self.explained for each in own.all_readings for part in each.parts)
        coded = sorted((p for p in every if isinstance(p, Coded)), key=lambda p: -len(p.known))
        labels: dict[Hashable, Vocabulary] = {part.column: part.known for part in coded}
        # An observed variable that is no column of the table is read under its own name.
        table = {
            name: self.kept[name]
            if name in self.kept
            else pd.Series(self.inputs[str(name)].trained)
            for name in columns_of(*readings)
        }
        return made_up_table(table, {name: own.labels for name, own in labels.items()}, n_obs)

    def read_made_up(self, columns: ColumnValues) -> Rows:
        frame = as_frame(columns, "The check rows")
        table = NewTable(frame, self.clocks)
        arrays = {
            own.spec.name: table.array(own, allow_new=True, cross_check=False)
            if own.entries
            else self.new_effects(own.spec, len(frame), ANY_GROUP)
            for own in self.explained
        }
        return as_rows(arrays, self.inputs, frame.index, arrays)

    def read(self, data: Table, new_groups: NewGroups) -> Rows:
        new_groups.require_among([name for own in self.explained for name in own.group_names])
        allowed = [own.spec.name for own in self.explained if new_groups.allows(own.group_names)]
        data = received(data, known := self._known)
        frame, shared, is_single = self._split(data)
        missing = self._missing(frame.columns)
        if missing and is_single and self.training is not None:
            frame = frame.iloc[[0] * len(self.training)].set_axis(unlabelled(len(self.training)))
        obs, headers = obs_of(frame), frame.columns
        strays = [name for name in frame if name not in known]
        if missing and (not self.may_be_training(obs) or spelling_hint(strays, missing)):
            raise self.lacking(missing, headers)
        if self.preparation is not None:
            frame = self.preparation.applied(frame, new_groups, is_what_if=bool(missing))

        table, arrays = NewTable(frame, self.clocks, self.kept if missing else None), {}
        for own in self.explained:
            if own.entries:
                arrays[own.spec.name] = table.array(own, allow_new=own.spec.name in allowed)
            elif not missing:
                arrays[own.spec.name] = self.new_effects(own.spec, len(obs), new_groups)
        for own in self.checks:
            table.check_group_level(own)
        table.check_constants(self.constants)
        if missing:  # a what-if, unless it is merely a table with too few columns
            is_same = all(np.allclose(v, self.inputs[name].trained) for name, v in arrays.items())
            if is_same and not shared and (isinstance(data, pd.DataFrame) or not table.were_read):
                raise self.lacking(missing, headers)
            if not (is_single or self.must_be_training(obs)):
                raise self.unproven_what_if(missing)
            obs = self.training if is_unlabelled(obs) else obs
        rows = as_rows(arrays | shared, self.inputs, obs, allowed)
        table.check_ranges(self.measured, self.ranges)
        return rows

    def own_domains(self) -> dict[Hashable, Domain]:
        entries = (entry for own in self.explained for entry in own.entries)
        parts = [
            part
            for entry in entries
            if not isinstance(entry.readings[0], Constant)  # an intercept, whatever equals it
            for reading in (*entry.readings, *entry.fallbacks)
            for part in reading.parts
        ]
        ranges = self.ranges.by_column(self.measured)
        numbers = {
            part.column: self.numeric_domain(part.column, ranges.get(part.column), self.kept)
            for part in parts
            if isinstance(part, Scaled) and part.column not in self.clocks
        }
        return numbers | {
            p.column: Domain(p.column, p.known) for p in parts if isinstance(p, Coded)
        }

    def editable(
        self, data: Table | None, columns: list, always: list, new_groups: NewGroups
    ) -> EditableRows:
        reader, trained = self._overridden_by(columns), None
        if self.kept is not None and self.training is not None:
            by_name = {s.name: s.trained for s in self.per_row if s.origin == "observed"}
            kept = self.kept.assign(**{n: v for n, v in by_name.items() if n not in self.kept})
            trained = reader.raw_columns(kept, of_training=True).set_axis(self.training)
        if data is None:
            assert trained is not None
            frame, fixed = trained, {name: self.inputs[name].trained for name in self.own_groups}
            reader = replace(reader, explained=[own for own in reader.explained if own.entries])
        else:
            frame, fixed, _ = self._split(received(data, self._known))
            if missing := reader._missing([*frame, *always]):  # noqa: SLF001
                raise self.lacking(missing, frame.columns)
            require_columns(
                [c for c in columns if c not in (*frame, *always)], frame.columns, "`data`"
            )
            frame = reader.raw_columns(frame, of_training=False).set_axis(obs_of(frame))
        fixed = {name: self.inputs[name].copied(own, frame.index) for name, own in fixed.items()}
        return EditableTable(frame.index, reader, frame, trained, new_groups, fixed)

    def _overridden_by(self, columns: list) -> Self:
        """Let these columns alone answer wherever they can, in place of their rivals."""

        def involves(reading: Reading) -> bool:
            return not set(columns).isdisjoint(columns_of(reading))

        def overridden(entry: Entry) -> Entry:
            own = tuple(filter(involves, (*entry.readings, *entry.fallbacks)))
            return Entry(own) if own else entry

        explained = [Explained(spec, list(map(overridden, own))) for spec, own in self.explained]
        checks = [  # a row that is moved to another group takes that group's values
            Explained(spec, [entry for entry in own if not any(map(involves, entry.readings[1:]))])
            for spec, own in self.checks
        ]
        return replace(self, explained=explained, checks=checks, training=None)

    @cached_property
    def _raw_columns(self) -> list[Hashable]:
        """The headers that a user's table may have."""
        prepared = self.preparation.columns if self.preparation else ()
        return list(dict.fromkeys([*self.known_columns, *self.columns, *prepared]))

    @property
    def _known(self) -> list[Hashable]:
        """Those, and the other entries that a mapping may have."""
        return [*self._raw_columns, *self.matrices, *self._shared, *filter(None, [self.lone])]

    @cached_property
    def _shared(self) -> dict[str, np.ndarray]:
        """The model's data that have no value per row, and that a user may name."""
        own = {name: spec.trained for name, spec in self.inputs.items() if spec.axis is None}
        return {
            name: values
            for name, values in (own | self.of_priors).items()
            if name not in self.columns and (name not in self.known_columns or values.size == 1)
        }

    def _missing(self, headers: Collection[Hashable]) -> list[Hashable]:
        """Name the columns that `prepare` lacks, and those of each entry that nothing answers."""
        needs, adds = self.preparation.exchange() if self.preparation else ((), ())
        present = {*headers, *adds}
        wanted = [
            entry.readings[0]
            for own in self.explained
            for entry in own.entries
            if not entry.answering(present)
        ]
        lacking = [name for name in needs if name not in headers]
        return list(dict.fromkeys(lacking + [n for n in columns_of(*wanted) if n not in present]))

    def _split(self, data: Table) -> tuple[pd.DataFrame, dict[str, np.ndarray], bool]:
        """Return the table, any new values of inputs that all rows share, and if all are single."""
        if self.lone is not None and isinstance(data, np.ndarray | list | pd.Series):
            data = {self.lone: data}
        wanted = {*self.columns, *(self.preparation.exchange()[0] if self.preparation else ())}
        if isinstance(data, Mapping):
            given = {name: data[name] for name in self._shared if name in data}
            entries = {name: v for name, v in data.items() if name in wanted or name not in given}
            entries = self._spread(entries, wanted)
            frame = as_frame(entries, "`data`", wanted)
            is_single = all(np.ndim(value) == 0 for value in entries.values())
        else:
            frame, is_single = as_frame(data, "`data`"), False
            require_distinct(frame.columns, "`data`")
            names = [name for name in self._shared if name in frame and len(frame)]
            given = {name: single_value(frame[name], self._shared[name]) for name in names}
        self.require_same_priors(
            {n: as_floats(v, f"Input {n!r}") for n, v in given.items() if n in self.of_priors}
        )
        shared = {n: self.inputs[n].read(v)[0] for n, v in given.items() if n in self.inputs}
        return frame, shared, is_single

    def _spread(self, entries: dict, wanted: set) -> dict:
        ready = [
            n
            for n in entries
            if n in self.inputs and n not in (*wanted, *self.known_columns, *self.matrices)
        ]
        if ready:
            raise InputError(
                f"`data` names the model's own {listing(ready)}, but this Fit was given `inputs`, "
                f"so it makes those from the columns {listing(self.known_columns)}. Pass these "
                "columns instead, as they were in the training table."
            )
        columns, parts = spread_matrices(entries)
        for key in self.matrices.keys() & entries.keys():
            if set(parts.get(key, [])) != set(self.matrices[key]):
                raise InputError(
                    f"Entry {key!r} must have the columns that it had in `inputs`, "
                    f"{listing(self.matrices[key])}; got {listing(parts.get(key, [key]))}. Even a "
                    "single row needs the row axis."
                )
        return columns

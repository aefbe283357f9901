"""Reading raw tables, as the training table was read."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesdec._base.arrays import as_floats
from bayesdec._base.errors import InputError, listing
from bayesdec._base.labels import is_unlabelled, spelling_hint, unlabelled
from bayesdec._base.tables import to_pandas
from bayesdec._rows.applying import Explained, NewTable
from bayesdec._rows.group_labels import NewGroups
from bayesdec._rows.ranges import Ranges
from bayesdec._rows.reader import Reader, Rows, as_rows
from bayesdec._rows.table import (
    lacking_columns,
    read_table,
    require_distinct,
    single_value,
    spread_matrices,
    with_coordinates,
)

LONE = "inputs"  # the name of a training table that is a bare array


@dataclass(frozen=True, eq=False, kw_only=True)
class TableReader(Reader):
    """Makes a model's arrays from a table like the one that it was trained on."""

    explained: list[Explained]
    checks: list[Explained]  # no inputs, but their readings must agree
    measured: list[Hashable]  # the numeric columns in use
    ranges: Ranges  # of those
    known_columns: list[Hashable]  # all that the training table had
    matrices: dict[Hashable, list[str]]  # entries of a mapping that were split into columns
    lone: Hashable | None  # the entry that a bare array stands for

    @property
    def own_groups(self) -> list[str]:
        return [own.spec.name for own in self.explained if not own.columns]

    def detached(self) -> Self:
        reader = super().detached()
        return replace(
            reader,
            explained=[own._replace(spec=reader.inputs[own.spec.name]) for own in self.explained],
            checks=[own._replace(spec=own.spec.detached(is_own=False)) for own in self.checks],
        )

    def describe(self) -> list[tuple]:
        lines: list[tuple] = []
        for spec, columns in self.explained:
            if not columns:
                lines.append((spec.name, 0, None, "a group for each row"))
            for entry, own in enumerate(columns):
                lines += [(spec.name, entry, reading.column, str(reading)) for reading in own]
        return lines

    def read(self, data: Any, new_groups: NewGroups) -> Rows:
        new_groups.require_among([name for own in self.explained for name in own.group_names])
        data = to_pandas(data)
        frame, shared, is_single = self._split(data)
        missing = self._missing(frame)
        if missing and is_single and self.training is not None:
            frame = frame.iloc[[0] * len(self.training)].set_axis(unlabelled(len(self.training)))
        obs = frame.index if is_unlabelled(frame.index) else frame.index.copy(deep=True)
        strays = [name for name in frame if name not in self.known_columns]
        if missing and (not self.may_be_training(obs) or spelling_hint(strays, missing)):
            raise lacking_columns(missing, frame.columns, "`data`")

        columns, arrays = NewTable(frame), {}
        allowed = [own.spec.name for own in self.explained if new_groups.allows(own.group_names)]
        for own in self.explained:
            if own.columns:
                arrays[own.spec.name] = columns.array(own, allow_new=own.spec.name in allowed)
            elif not missing:
                arrays[own.spec.name] = self.new_effects(own.spec, len(obs), new_groups)
        for own in self.checks:
            columns.check(own)
        if missing:  # a what-if, unless it is merely a table with too few columns
            is_same = all(np.allclose(v, self.inputs[name].trained) for name, v in arrays.items())
            if is_same and not shared and (isinstance(data, pd.DataFrame) or not columns.were_read):
                raise lacking_columns(missing, frame.columns, "`data`")
            if not (is_single or self.must_be_training(obs)):
                self.warn_of_what_if(missing)
            obs = self.training if is_unlabelled(obs) else obs
        rows = as_rows(arrays | shared, self.inputs, obs, allowed)
        columns.check_ranges(self.measured, self.ranges)
        return rows

    def _missing(self, frame: pd.DataFrame) -> list[Hashable]:
        """Name a column for each entry of which the table has none."""
        absent = [
            readings[0].column
            for own in self.explained
            for readings in own.columns
            if not any(each.column is None or each.column in frame for each in readings)
        ]
        return list(dict.fromkeys(absent))

    def _split(self, data: Any) -> tuple[pd.DataFrame, dict[str, np.ndarray], bool]:
        """Return the table, any new values of inputs that all rows share, and if all are single."""
        if self.lone is not None and isinstance(data, np.ndarray | list | pd.Series):
            data = {self.lone: data}
        own = {name: spec.trained for name, spec in self.inputs.items() if spec.axis is None}
        own = {
            n: v
            for n, v in (own | self.of_priors).items()
            if n not in self.known_columns or v.size == 1
        }
        wanted = {each.column for e in self.explained + self.checks for each in e.all_readings}
        if isinstance(data, Mapping):
            entries = with_coordinates(data, wanted)
            given = {
                name: entries.pop(name) for name in own if name in entries and name not in wanted
            }
            entries = self._spread(entries, wanted)
            frame = read_table(entries, "`data`", wanted)
            is_single = all(np.ndim(value) == 0 for value in entries.values())
        else:
            frame, is_single = read_table(data, "`data`"), False
            names = [name for name in own if name in frame and name not in wanted and len(frame)]
            given = {name: single_value(frame[name], own[name]) for name in names}
        require_distinct(frame, "`data`")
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
                f"so it makes those from the columns {listing(self.known_columns)}. Pass these."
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

"""Matching the rows that a user hands over to the names of a model's inputs."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._core.arrays import as_floats
from bayesdec._core.errors import InputError, listing, warn
from bayesdec._core.labels import (
    is_unlabelled,
    label_index,
    plain,
    row_index,
    row_order,
    spelling_hint,
    unlabelled,
)
from bayesdec._core.matching import Vocabulary
from bayesdec._core.tables import Table
from bayesdec._predictions.responses.domain import Domain, named
from bayesdec._scoring.rows.editable import EditableArrays, EditableRows
from bayesdec._scoring.rows.group_labels import ANY_GROUP, Groups, NewGroups, as_group_index
from bayesdec._scoring.rows.input import Input, by_column
from bayesdec._scoring.rows.made_up import ColumnValues, made_up_arrays
from bayesdec._scoring.rows.ranges import Ranges
from bayesdec._scoring.rows.raw.columns import are_copies
from bayesdec._scoring.rows.reader import Reader, Rows, as_rows
from bayesdec._scoring.rows.table import lacking_columns, received, require_distinct, single_value


@dataclass(frozen=True, eq=False)
class NamedReader(Reader):
    """Reads a table, an array, or values under the names of the model's data."""

    unread: list[str]  # the rest of the model's data, such as its labels
    hint: str = ""  # added where new rows are refused for a plain array

    @property
    def own_groups(self) -> list[str]:
        return [spec.name for spec in self.per_row if spec.is_own_group]

    def describe(self) -> list[tuple]:
        return [
            (spec.name, 0, None, "held by the model")
            if spec.origin == "plain"
            else (spec.name, 0, spec.name, "by name")
            for spec in self.per_row
        ]

    def sources_of(self, inputs: Collection[str]) -> set[Hashable]:
        return {column for column, (spec, _) in self._places.items() if spec.name in inputs}

    def made_up_rows(self, n_obs: int) -> ColumnValues:
        return made_up_arrays(self.per_row, n_obs)

    def own_domains(self) -> dict[Hashable, Domain]:
        domains = {}
        for column, (spec, j) in self._places.items():
            if spec.groups is not None:
                domains[column] = _group_domain(column, spec.groups, by_label=column != spec.name)
            elif spec.trained.dtype == bool:
                domains[column] = named([False, True], column)
            else:
                ranges = spec.ranges and Ranges(*(field[j : j + 1] for field in spec.ranges))
                entry = {column: by_column(spec.trained, spec.axis or 0)[:, j]}
                trained = None if self.training is None else entry
                domains[column] = self.numeric_domain(column, ranges, trained)
        return domains

    def editable(
        self, data: Table | None, columns: list, always: list, new_groups: NewGroups
    ) -> EditableRows:
        if data is not None:
            data = received(data, self._known)
            for column in always:
                data = self._filled(data, column)
            whole = self.read(data, new_groups)
        elif self.training is None or any(spec.gaps is not None for spec in self.per_row):
            raise InputError("Some inputs of the training rows were imputed. Pass complete rows.")
        else:
            whole = as_rows({}, self.inputs, self.training)
        # Of an input's two names, the one that an action uses comes last, and so counts.
        places = dict(sorted(self._places.items(), key=lambda item: item[0] in columns))
        return EditableArrays(whole.obs, self.inputs, whole, places, self.training is not None)

    @cached_property
    def _places(self) -> dict[Hashable, tuple[Input, int]]:
        """Find each vector, also by its groups' dimension, and each named column of a matrix."""
        places: dict[Hashable, tuple[Input, int]] = {}
        for spec in (spec for spec in self.per_row if spec.origin != "plain"):
            if spec.columns is not None:
                places |= {plain(column): (spec, j) for j, column in enumerate(spec.columns)}
            elif by_column(spec.trained, spec.axis or 0).shape[1] == 1:
                places[spec.name] = spec, 0
        return places | {dim: (self.inputs[name], 0) for dim, name in self._aliases().items()}

    def _filled(self, data: Table, column: Hashable) -> Table:
        """Give rows some value in a column that every action sets, if they have none."""
        spec, domain = self._places[column][0], self.domains[column]
        names = [name for name, (own, _) in self._places.items() if own is spec]
        key, value = spec.name, domain.example
        if spec.columns is not None:
            if isinstance(data, dict) and isinstance(data.get(key), pd.DataFrame):
                return data | {key: self._filled(data[key], column)}
            key, names = column, [column]  # type: ignore[assignment]
        if isinstance(data, pd.DataFrame):
            if any(name in data and data[name].notna().all() for name in names):
                return data
            data = data.drop(columns=names, errors="ignore")
            data.insert(data.shape[1], key, value)
        elif isinstance(data, dict) and spec.columns is None and data.keys().isdisjoint(names):
            others = self._aligned(dict(data), ANY_GROUP)[1]
            data = data | {
                key: np.full(len(_unread_rows(data) if others is None else others), value)
            }
        return data

    @property
    def _known(self) -> list[Hashable]:
        in_matrices = [c for spec in self.per_row if spec.columns is not None for c in spec.columns]
        return [*self.inputs, *self._aliases(), *self.of_priors, *in_matrices]

    def read(self, data: Table, new_groups: NewGroups) -> Rows:
        new_groups.require_among([name for spec in self.per_row for name in spec.group_names])
        data = received(data, self._known)
        given = self._by_input(data)
        present = {self._aliases().get(name, name) for name in given}
        omitted = [spec for spec in self.per_row if spec.name not in present and _is_needed(spec)]
        self._require_names(given, omitted)
        if omitted:
            arrays, obs = self._what_if(data, given, omitted, new_groups)
        else:
            arrays, labels = self._aligned(given, new_groups)
            rest = data
            if isinstance(data, dict):
                rest = {name: value for name, value in data.items() if name not in arrays}
            obs = _unread_rows(rest) if labels is None else labels
            for spec in (spec for spec in self.per_row if spec.name not in present):
                arrays[spec.name] = self._implied(spec, len(obs), new_groups)
        allowed = [spec.name for spec in self.per_row if new_groups.allows(spec.group_names)]
        rows = as_rows(arrays, self.inputs, obs, allowed)
        for spec in (spec for spec in self.per_row if spec.name in present):
            spec.check_range(rows.arrays[spec.name], obs)
        return rows

    def _aligned(self, given: dict, new_groups: NewGroups) -> tuple[dict, pd.Index | None]:
        """Read the given inputs in one order of rows; return that too, if any has rows."""
        given = self._with_indices(given, new_groups)
        read = {name: spec.read(given[name]) for name, spec in self.inputs.items() if name in given}
        arrays = {name: values for name, (values, _) in read.items()}
        axes = {name: axis for name in read if (axis := self.inputs[name].axis) is not None}
        if not axes:
            return arrays, None
        obs = next((read[name][1] for name in axes if read[name][1] is not None), None)
        if obs is None:
            obs = unlabelled(next(arrays[name].shape[axis] for name, axis in axes.items()))
        for name, axis in axes.items():
            order = row_order(read[name][1], arrays[name].shape[axis], obs, f"Input {name!r}")
            arrays[name] = arrays[name][(slice(None),) * axis + (order,)]
        return arrays, obs

    def _implied(self, spec: Input, n_obs: int, new_groups: NewGroups) -> np.ndarray:
        """Make up an input that says nothing about a row."""
        if spec.is_own_group:
            return self.new_effects(spec, n_obs, new_groups)
        return spec.trained.take(np.zeros(n_obs, int), spec.axis)

    def _what_if(
        self, data: Table, given: dict, omitted: list[Input], new_groups: NewGroups
    ) -> tuple[dict, pd.Index]:
        """Read changes to the training rows, whose `omitted` inputs stay as they were."""
        refusal, training = self._lacking(data, omitted), self.training
        if training is None or not isinstance(data, dict | pd.DataFrame):
            raise refusal
        if any(spec.origin == "observed" for spec in omitted):
            raise refusal
        n_train = len(training)
        vectors = [*self._aliases(), *(s.name for s in self.per_row if s.trained.ndim == 1)]
        single = [name for name in given if name in vectors and np.ndim(given[name]) == 0]
        arrays, obs = self._aligned(given | {n: [given[n]] * n_train for n in single}, new_groups)
        obs = unlabelled(n_train) if obs is None else obs
        changed = [n for n in arrays if not np.array_equal(arrays[n], self.inputs[n].trained)]
        is_table = isinstance(data, pd.DataFrame)
        is_aimless = not changed and (is_table or any(spec.origin == "data" for spec in omitted))
        has_others = is_table and not all(column in given for column in data)
        if not arrays or is_aimless or has_others or not self.may_be_training(obs):
            raise refusal
        held = [spec for spec in omitted if spec.origin == "plain" and spec.groups is None]
        own = [spec for spec in self.per_row if spec.name in arrays]
        if are_copies(held, own):
            raise refusal
        if not (len(single) == len(own) or self.must_be_training(obs)):
            raise refusal if held else self.unproven_what_if(spec.name for spec in omitted)
        if held:
            warn(
                f"In this what-if on the training rows, {listing(spec.name for spec in held)} "
                "keep their values. If they were computed from what changes, the answer is wrong: "
                "pass the training table as `inputs`."
            )
        return arrays, training if is_unlabelled(obs) else obs

    def _lacking(self, data: Table, omitted: list[Input]) -> InputError:
        if held := [spec.describe() for spec in omitted if spec.origin == "plain"]:
            n_train = omitted[0].trained.shape[omitted[0].axis or 0]
            return InputError(
                "This model cannot answer for new rows. Part of it is fixed to its "
                f"{n_train} training rows: {'; '.join(held[:3])}. Pass the training "
                "table to bd.sample or bd.Fit, as in inputs=train, and new rows are read from a "
                "table like it. Otherwise every input that has a value per row must be a pm.Data."
                + self.hint
            )
        if observed := [spec.name for spec in omitted if spec.origin == "observed"]:
            return InputError(
                f"The outcome depends on the observed variables {listing(observed)}, which `data` "
                "lacks. Give their values for the new rows, under those names."
            )
        names = [spec.name for spec in omitted]
        if isinstance(data, pd.DataFrame):
            return lacking_columns(sorted(names), data.columns, "`data`")
        return InputError(
            f"`data` lacks {listing(names)}. Every input with a value per row needs new values."
        )

    def _aliases(self) -> dict[Hashable, str]:
        """Map each dimension of groups to the input that indexes it, if only one does."""
        dims = {s.name: s.groups.dim for s in self.per_row if s.groups and s.origin != "plain"}
        return {dim: name for name, dim in dims.items() if dim and [*dims.values()].count(dim) == 1}

    def _by_input(self, data: Table) -> dict:
        """Split a table or a lone array over the inputs."""
        if isinstance(data, dict):
            return dict(data)
        if isinstance(data, pd.DataFrame):
            return self._split(data)
        per_row = [spec.name for spec in self.per_row if spec.origin != "plain"]
        labels = [getattr(data, "name", None), *(data.index if isinstance(data, pd.Series) else ())]
        is_other = labels[0] in self.inputs and labels[0] not in per_row
        if len(per_row) > 1 or is_other or not self.inputs.keys().isdisjoint(labels[1:1000]):
            raise InputError(
                f"`data` must map the model's inputs {listing(self._names())} to values, or be a "
                f"DataFrame with those columns; got {type(data).__name__}. For a single row, use "
                "df.iloc[[i]]."
            )
        return dict.fromkeys(per_row, data)

    def _split(self, table: pd.DataFrame) -> dict:
        require_distinct(table.columns, "`data`")
        aliases, per_row = self._aliases(), [s for s in self.per_row if s.origin != "plain"]
        vectors = {spec.name for spec in per_row if spec.trained.ndim == 1}
        given = {c: table[c] for c in table.columns if aliases.get(c, c) in vectors}
        in_matrices = {c for spec in per_row if spec.columns is not None for c in spec.columns}
        shared = {n: s.trained for n, s in self.inputs.items() if s.axis is None} | self.of_priors
        taken = list(given)
        for column in table.columns.difference([*in_matrices, *taken], sort=False):
            if column in shared:
                taken.append(column)
                if len(table):
                    given[column] = single_value(table[column], shared[column])
        matrices = [spec for spec in per_row if spec.trained.ndim > 1]
        for spec in matrices:
            if spec.columns is not None:
                given[spec.name] = table
            elif len(matrices) == 1:
                given[spec.name] = table.drop(columns=taken)
        return given

    def _with_indices(self, given: dict, new_groups: NewGroups) -> dict:
        """Turn groups into indices. They may come as labels, also under their dimension's name."""
        given = dict(given)
        dims = {name: dim for dim, name in self._aliases().items() if dim in given}
        for name, spec in self.inputs.items():
            if spec.groups is None:
                continue
            allow_new = new_groups.allows(spec.group_names)
            if name in given:
                given[name] = as_group_index(
                    given[name], spec.groups, f"Input {name!r}", allow_new=allow_new, by_label=False
                )
            if name not in dims:
                continue
            labels, where = given.pop(dims[name]), f"Input {dims[name]!r}"
            if name in given and spec.groups.labels is None:  # the model knows no labels to match
                continue
            index = as_group_index(labels, spec.groups, where, allow_new=allow_new, by_label=True)
            both = (
                np.minimum(as_floats(i, where), spec.groups.size)
                for i in (index, given.get(name, index))
            )
            if not np.array_equal(*both):
                raise InputError(
                    f"`data` gives the groups twice, as {dims[name]!r} and as {name!r}, and the "
                    "two disagree. Keep one."
                )
            given[name] = index
        return given

    def _names(self) -> list[str]:
        own = [name for name, spec in self.inputs.items() if spec.origin != "plain"]
        return [*own, *self.of_priors, *self.unread]

    def _require_names(self, given: Mapping, omitted: list[Input]) -> None:
        names = self._names()
        unknown = [name for name in given if name not in names and name not in self._aliases()]
        if unknown and any(spec.origin == "plain" for spec in omitted):
            raise self._lacking(given, omitted)
        if unknown:
            raise InputError(
                f"`data` names {listing(unknown)}, but the model's pm.Data inputs are "
                f"{listing(names)}.{spelling_hint(unknown, names)}"
            )
        self.require_same_priors(
            {n: as_floats(given[n], f"Input {n!r}") for n in self.of_priors if n in given}
        )


def _is_needed(spec: Input) -> bool:
    """Tell whether new rows must supply an input. ``np.zeros(n)`` and ``np.ones(n)`` follow."""
    return not (spec.is_filler or spec.is_own_group)


def _group_domain(column: Hashable, groups: Groups, *, by_label: bool) -> Domain:
    """Take groups by label. Under the input's own name, plain numbers are indices."""
    indices, labels = Vocabulary(label_index(range(groups.size))), groups.labels
    if labels is None or (not by_label and labels.dtype.kind in "biuf"):
        return Domain(column, indices)
    return Domain(column, Vocabulary(label_index(labels)), None if by_label else indices)


def _unread_rows(data: Any) -> pd.Index:
    """Count the rows handed to a model that reads none of their values."""
    for table in data.values() if isinstance(data, dict) else [data]:
        if np.ndim(table):
            index = row_index(table)
            return unlabelled(len(table)) if index is None else index
    return unlabelled(1)

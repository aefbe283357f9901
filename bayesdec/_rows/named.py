"""Matching the rows that a user hands over to the names of a model's inputs."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdec._base.arrays import as_floats
from bayesdec._base.errors import InputError, listing
from bayesdec._base.labels import row_index, row_order, spelling_hint, unlabelled
from bayesdec._base.tables import to_pandas
from bayesdec._rows.group_labels import as_group_index
from bayesdec._rows.input import Input
from bayesdec._rows.table import require_columns, require_distinct, with_coordinates


class Rows(NamedTuple):
    """New rows, read once: a validated copy of every input, and the rows' labels."""

    arrays: dict[str, np.ndarray]
    obs: pd.Index


def as_rows(arrays: Mapping[str, np.ndarray], inputs: Mapping[str, Input], obs: pd.Index) -> Rows:
    """Validate and copy arrays that are in the order of `obs`. Other inputs keep their values."""
    copies = {
        name: spec.copied(arrays.get(name, spec.trained), obs) for name, spec in inputs.items()
    }
    return Rows(copies, obs)


@dataclass(frozen=True, eq=False)
class NamedReader:
    """Reads a table, an array, or values under the names of the model's data."""

    inputs: dict[str, Input]
    of_priors: dict[str, np.ndarray]  # other data, which shaped the draws and cannot change now
    unread: list[str]  # the rest of the model's data, such as its labels

    def read(self, data: Any, new_groups: str) -> Rows:
        """Use or refuse all that `data` says about an input."""
        data = to_pandas(data)
        if isinstance(data, Mapping):
            entries = with_coordinates(data, [*self.inputs, *self._aliases()])
            data = {name: to_pandas(value) for name, value in entries.items()}
        given = self._by_input(data)
        self._index_groups(given, new_groups)
        self._require_names(given)

        read = {name: spec.read(given[name]) for name, spec in self.inputs.items() if name in given}
        axes = {name: axis for name in read if (axis := self.inputs[name].axis) is not None}
        obs = next((read[name][1] for name in axes if read[name][1] is not None), None)
        if obs is None:
            sizes = [read[name][0].shape[axis] for name, axis in axes.items()]
            rest = (
                {k: v for k, v in data.items() if k not in read} if isinstance(data, dict) else data
            )
            obs = unlabelled(sizes[0]) if sizes else _unread_rows(rest)
        arrays = {name: values for name, (values, _) in read.items()}
        for name, axis in axes.items():
            order = row_order(read[name][1], arrays[name].shape[axis], obs, f"Input {name!r}")
            arrays[name] = arrays[name][(slice(None),) * axis + (order,)]
        rows = as_rows(arrays, self.inputs, obs)
        for name in axes:
            self.inputs[name].check_range(rows.arrays[name], obs)
        return rows

    def _aliases(self) -> dict[Hashable, str]:
        """Map each dimension of groups to the input that indexes it, if only one does."""
        dims = {name: spec.groups.dim for name, spec in self.inputs.items() if spec.groups}
        return {dim: name for name, dim in dims.items() if dim and [*dims.values()].count(dim) == 1}

    def _by_input(self, data: Any) -> dict:
        """Split a table or a lone array over the inputs."""
        if isinstance(data, dict):
            return dict(data)
        if isinstance(data, pd.DataFrame):
            return self._split(data)
        per_row = [name for name, spec in self.inputs.items() if spec.axis is not None]
        named = [getattr(data, "name", None), *(data.index if isinstance(data, pd.Series) else ())]
        is_other = named[0] in self.inputs and named[0] not in per_row
        if len(per_row) > 1 or is_other or not self.inputs.keys().isdisjoint(named[1:1000]):
            raise InputError(
                f"`data` must map the model's inputs {listing(self.inputs)} to values, or be a "
                f"DataFrame with those columns; got {type(data).__name__}. For a single row, use "
                "df.iloc[[i]]."
            )
        return dict.fromkeys(per_row, data)

    def _split(self, table: pd.DataFrame) -> dict:
        require_distinct(table, "`data`")
        aliases, per_row = self._aliases(), [s for s in self.inputs.values() if s.axis is not None]
        vectors = {spec.name for spec in per_row if spec.trained.ndim == 1}
        given = {c: table[c] for c in table.columns if aliases.get(c, c) in vectors}
        missing = vectors - {aliases.get(column, column) for column in given}
        require_columns(sorted(missing), table.columns, "`data`")
        in_matrices = {c for spec in per_row if spec.columns is not None for c in spec.columns}
        shared = {n: s.trained for n, s in self.inputs.items() if s.axis is None} | self.of_priors
        taken = list(given)
        for column in table.columns.difference([*in_matrices, *taken], sort=False):
            if column in shared:
                taken.append(column)
                if len(table):
                    given[column] = _single_value(table[column], shared[column])
            elif near := [n for n in shared if n.casefold() == str(column).strip().casefold()]:
                raise InputError(
                    f"`data` has the column {column!r}, and the model the input {near[0]!r}. "
                    "Rename the column to that, or drop it."
                )
        matrices = [spec for spec in per_row if spec.trained.ndim > 1]
        for spec in matrices:
            if spec.columns is not None:
                given[spec.name] = table
            elif len(matrices) == 1:
                given[spec.name] = table.drop(columns=taken)
        return given

    def _index_groups(self, given: dict, new_groups: str) -> None:
        """Turn groups into indices. They may come as labels, also under their dimension's name."""
        dims = {name: dim for dim, name in self._aliases().items() if dim in given}
        for name, spec in self.inputs.items():
            if spec.groups is None:
                continue
            if name in given:
                given[name] = as_group_index(
                    given[name], spec.groups, f"Input {name!r}", new_groups, by_label=False
                )
            if name not in dims:
                continue
            labels, where = given.pop(dims[name]), f"Input {dims[name]!r}"
            if name in given and spec.groups.labels is None:  # the model knows no labels to match
                continue
            index = as_group_index(labels, spec.groups, where, new_groups, by_label=True)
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

    def _require_names(self, given: Mapping) -> None:
        names = [*self.inputs, *self.of_priors, *self.unread]
        unknown = [name for name in given if name not in names]
        if unknown:
            raise InputError(
                f"`data` names {listing(unknown)}, but the model's pm.Data inputs are "
                f"{listing(names)}.{spelling_hint(unknown, names)}"
            )
        missing = [n for n, spec in self.inputs.items() if spec.axis is not None and n not in given]
        if missing:
            raise InputError(
                f"`data` lacks {listing(missing)}. Every input with a value per row needs new "
                "values."
            )
        for name in self.of_priors.keys() & given.keys():
            value, trained = as_floats(given[name], f"Input {name!r}"), self.of_priors[name]
            if value.shape != trained.shape or not np.allclose(value, trained):
                raise InputError(
                    f"`data` changes {name!r}, which the classes read only through a prior. The "
                    "draws were made under its old value, so sample again to change it."
                )


def _single_value(column: pd.Series, trained: np.ndarray) -> np.ndarray:
    """Read the column for an input that all rows share."""
    values = np.unique(as_floats(column, f"Column {column.name!r}"))
    if len(values) > 1 or trained.size != 1:
        raise InputError(
            f"`data` has the column {column.name!r}, with {listing(values)}, but in the model that "
            f"input is shared by all rows, with shape {trained.shape}. Score the rows of each "
            "value apart, pass it in a mapping, or drop the column to keep its training value."
        )
    return values.reshape(trained.shape)


def _unread_rows(data: Any) -> pd.Index:
    """Count the rows handed to a model that reads none of their values."""
    for table in data.values() if isinstance(data, dict) else [data]:
        if np.ndim(table):
            index = row_index(table)
            return unlabelled(len(table)) if index is None else index
    return unlabelled(1)

"""Rows that are held so that they can be read many times, with other values in some columns."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesdec._scoring.rows.group_labels import NewGroups
from bayesdec._scoring.rows.input import Input, by_column, from_columns
from bayesdec._scoring.rows.reader import Reader, Rows

Values = Mapping[Hashable, np.ndarray]  # by column, as its `Domain` holds them


@dataclass(frozen=True, eq=False)
class EditableRows(ABC):
    """A copy of some rows."""

    obs: pd.Index

    @abstractmethod
    def read(self, rows: slice, values: Values) -> Rows:
        """Make the model's inputs for some rows, with these values in place of their own."""

    @abstractmethod
    def own(self, column: Hashable) -> np.ndarray:
        """Return the values that the rows came with."""

    @abstractmethod
    def table(self) -> pd.DataFrame:
        """Return the columns that the model reads, before any `prepare`."""

    @abstractmethod
    def training_table(self) -> pd.DataFrame | None:
        """Return the same of the training rows, if they were kept."""


@dataclass(frozen=True, eq=False)
class EditableTable(EditableRows):
    """A raw table, on which `prepare` and the readings run for each action."""

    reader: Reader
    frame: pd.DataFrame
    trained: pd.DataFrame | None
    new_groups: NewGroups
    fixed: dict[str, np.ndarray]  # inputs that are not read from the table

    def read(self, rows: slice, values: Values) -> Rows:
        frame, reader = self.frame.iloc[rows].copy(deep=False), self.reader
        for column, own in values.items():
            frame[column] = pd.Series(reader.domains[column].labels(own)).infer_objects().array
        found = reader.read(frame, self.new_groups)
        return found._replace(arrays=found.arrays | _narrowed(self.fixed, reader.inputs, rows))

    def own(self, column: Hashable) -> np.ndarray:
        domain = self.reader.domains[column]
        return domain.read_rows(self.frame[column].array, self.obs, f"Column {column!r}")

    def table(self) -> pd.DataFrame:
        return self.frame

    def training_table(self) -> pd.DataFrame | None:
        return self.trained


@dataclass(frozen=True, eq=False)
class EditableArrays(EditableRows):
    """A model's own inputs, of which a vector or one column of a matrix can be set."""

    inputs: dict[str, Input]
    whole: Rows
    places: dict[Hashable, tuple[Input, int]]  # the input and the entry that each column is
    has_training: bool

    def read(self, rows: slice, values: Values) -> Rows:
        arrays, obs = _narrowed(self.whole.arrays, self.inputs, rows), self.obs[rows]
        for column, own in values.items():
            spec, j = self.places[column]
            entries = by_column(arrays[spec.name], spec.axis or 0).astype(float)
            entries[:, j] = own
            arrays[spec.name] = spec.copied(
                from_columns(entries, spec.trained, spec.axis or 0), obs
            )
        return Rows(arrays, obs, self.whole.open_factors)

    def own(self, column: Hashable) -> np.ndarray:
        spec, j = self.places[column]
        return by_column(self.whole.arrays[spec.name], spec.axis or 0)[:, j]

    def table(self) -> pd.DataFrame:
        return self._spread(self.whole.arrays)

    def training_table(self) -> pd.DataFrame | None:
        trained = {name: spec.trained for name, spec in self.inputs.items()}
        return self._spread(trained) if self.has_training else None

    def _spread(self, arrays: Mapping[str, np.ndarray]) -> pd.DataFrame:
        names = {(spec.name, j): column for column, (spec, j) in self.places.items()}
        columns = {
            names.get((name, j), f"{name}[{j}]" if spec.trained.ndim > 1 else name): entry
            for name, spec in self.inputs.items()
            if spec.axis is not None and not spec.is_own_group
            for j, entry in enumerate(by_column(arrays[name], spec.axis).T)
        }
        return pd.DataFrame(columns, copy=False)


def _narrowed(
    arrays: Mapping[str, np.ndarray], inputs: Mapping[str, Input], rows: slice
) -> dict[str, np.ndarray]:
    def of_rows(array: np.ndarray, axis: int | None) -> np.ndarray:
        return array if axis is None else array[(slice(None),) * axis + (rows,)]

    return {name: of_rows(array, inputs[name].axis) for name, array in arrays.items()}

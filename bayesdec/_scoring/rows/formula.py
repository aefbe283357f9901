"""Reading raw tables by a formula: its design matrices, and each row's groups."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesdec._core.arrays import as_floats, refuse_rows
from bayesdec._core.errors import InputError, listing
from bayesdec._core.matching import Vocabulary
from bayesdec._core.tables import Table
from bayesdec._predictions.responses.domain import Domain, named
from bayesdec._scoring.rows.editable import EditableRows, EditableTable
from bayesdec._scoring.rows.group_labels import (
    NewGroups,
    index_by_label,
    label_codes,
    refuse_unseen,
)
from bayesdec._scoring.rows.made_up import ColumnValues
from bayesdec._scoring.rows.ranges import Ranges
from bayesdec._scoring.rows.reader import Reader, Rows, as_rows
from bayesdec._scoring.rows.readings import Coded, Reading, columns_of
from bayesdec._scoring.rows.table import as_frame, obs_of, received, require_distinct


class Term(ABC):
    """Some columns of a design matrix."""

    @property
    @abstractmethod
    def variables(self) -> set:
        """The names that it reads."""

    @property
    @abstractmethod
    def labels(self) -> Mapping[Any, Vocabulary]:
        """The labels of the columns that it takes as categories, as they are."""

    @abstractmethod
    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        """Evaluate validated rows, as (obs, column)."""

    @abstractmethod
    def detached(self) -> "Product":
        """Return the same term as plain data, or say why there is none."""


@dataclass(frozen=True, eq=False)
class Product(Term):
    """Each column of one factor times each of the next. A lookup has a line for each label."""

    factors: list[list[Reading]]  # each side by side

    @property
    def variables(self) -> set:
        return set(columns_of(*(reading for factor in self.factors for reading in factor)))

    @property
    def labels(self) -> Mapping[Any, Vocabulary]:
        parts = (part for factor in self.factors for reading in factor for part in reading.parts)
        return {part.column: part.known for part in parts if isinstance(part, Coded)}

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        with np.errstate(all="ignore"):
            product, *others = (
                np.column_stack([reading.apply(_Frame(frame)) for reading in factor])
                for factor in self.factors
            )
        for other in others:
            product = (product[:, :, None] * other[:, None, :]).reshape(len(frame), -1)
        return product.astype(float)

    def detached(self) -> "Product":
        return self


class Grouping(NamedTuple):
    """One of the variables whose combinations make a factor's groups."""

    levels: pd.Index
    column: str | None  # if it is simply one of the table's
    computed: Callable[[pd.DataFrame], np.ndarray] | None = None  # or else what gives its codes


@dataclass(frozen=True, eq=False)
class Formula:
    """Terms and factors, by the inputs that they make, and the columns that they read."""

    variables: list[str]
    numbers: dict[str, str]  # the variables that are measured: "int", "float32" or "float64"
    ranges: Ranges  # of those
    terms: Mapping[str, Term]
    factors: dict[str, list[Grouping]]

    def read(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Validate new rows; return the columns that the formula reads."""
        frame = frame[self.variables].copy()
        require_distinct(frame.columns, "`data`")
        gaps = frame.isna()
        problem = f"`data` has missing values (NaN) for {listing(frame.columns[gaps.any()])}"
        refuse_rows(gaps.to_numpy(), frame.index, problem, "Fill or drop those rows.")
        for name, dtype in self.numbers.items():
            numbers = as_floats(frame[name], f"Column {name!r}").astype(float)
            is_fractional = dtype == "int" and (numbers % 1).any()
            # As the same row was rounded in training.
            frame[name] = numbers if is_fractional else numbers.astype(dtype)
        names = [f"Column {name!r}" for name in self.numbers]
        self.ranges.check(frame[list(self.numbers)].to_numpy(float), frame.index, names)
        return frame

    def inputs(self, frame: pd.DataFrame, new_groups: NewGroups) -> dict[str, np.ndarray]:
        """Evaluate it on validated rows, of which there is at least one."""
        indices = {
            name: _group_index(parts, frame, new_groups) for name, parts in self.factors.items()
        }
        return {name: term.matrix(frame) for name, term in self.terms.items()} | indices

    def describe(self) -> list[tuple]:
        """List (array, entry, column, reading) for each column that a term reads."""
        read = {name: term.variables for name, term in self.terms.items()}
        read |= {name: {part.column for part in parts} for name, parts in self.factors.items()}
        return [
            (name, 0, column, "by the formula")
            for name, own in read.items()
            for column in self.variables
            if column in own
        ]


@dataclass(frozen=True, eq=False)
class FormulaReader(Reader):
    """Makes a model's arrays from a table with the columns that its formula names."""

    formula: Formula
    invent: Callable[[int], ColumnValues] | None = None  # made-up rows, unless it was detached
    kept: pd.DataFrame | None = None  # the training rows, likewise

    @property
    def columns(self) -> Collection[Hashable]:
        return self.formula.variables

    def describe(self) -> list[tuple]:
        return self.formula.describe()

    def made_up_rows(self, n_obs: int) -> ColumnValues:
        assert self.invent is not None
        return self.invent(n_obs)

    def read(self, data: Table, new_groups: NewGroups) -> Rows:
        frame, preparation = self._table(data, ()), self.preparation
        frame = self.formula.read(preparation.applied(frame, new_groups) if preparation else frame)
        columns = (part.column for parts in self.formula.factors.values() for part in parts)
        new_groups.require_among(list(filter(None, dict.fromkeys(columns))))
        if len(frame):
            arrays = self.formula.inputs(frame, new_groups)
        else:
            arrays = {name: spec.trained[:0] for name, spec in self.inputs.items()}
        # The formula has refused every unseen group that is not to be integrated over.
        return as_rows(arrays, self.inputs, obs_of(frame), arrays)

    def own_domains(self) -> dict[Hashable, Domain]:
        formula, kept = self.formula, self.kept
        domains: dict[Hashable, Domain] = {
            name: named([False, True] if kept is None else kept[name].unique(), name)
            for name in formula.variables
            if name not in formula.numbers
        }
        for column, ranges in formula.ranges.by_column(formula.numbers).items():
            domains[column] = self.numeric_domain(column, ranges, kept)
        for term in formula.terms.values():
            domains |= {name: Domain(name, known) for name, known in term.labels.items()}
        groupings = (part for parts in formula.factors.values() for part in parts if part.column)
        return domains | {part.column: named(part.levels, part.column) for part in groupings}

    def editable(
        self, data: Table | None, columns: list, always: list, new_groups: NewGroups
    ) -> EditableRows:
        trained = None if self.kept is None else self.raw_columns(self.kept, of_training=True)
        if data is None:
            assert trained is not None
            return EditableTable(trained.index, self, trained, trained, new_groups, {})
        frame = self._table(data, always)
        frame = self.raw_columns(frame, of_training=False).set_axis(obs_of(frame))
        return EditableTable(frame.index, self, frame, trained, new_groups, {})

    def _table(self, data: Table, optional: Collection[Hashable]) -> pd.DataFrame:
        """Return a table that has the columns which it and `prepare` need."""
        preparation = self.preparation
        needs, adds = preparation.exchange() if preparation else ((), ())
        wanted = [*needs, *(name for name in self.columns if name not in (*needs, *adds))]
        known = [*wanted, *(preparation.columns if preparation else ())]
        frame = as_frame(received(data, known), "`data`", wanted)
        if missing := [name for name in wanted if name not in frame and name not in optional]:
            raise self.lacking(missing, frame.columns)
        return frame

    def detached(self) -> Self:
        for name, parts in self.formula.factors.items():
            if any(part.computed for part in parts):
                raise not_detachable(f"the {name}")
        terms = {name: term.detached() for name, term in self.formula.terms.items()}
        formula = replace(self.formula, terms=terms, ranges=self.formula.ranges.widened())
        return replace(super().detached(), formula=formula, invent=None, kept=None)


def not_detachable(what: str) -> InputError:
    """Say that part of a formula is code, which a file does not hold."""
    return InputError(
        f"The formula computes {what} with code, and a saved fit holds none. It holds columns, "
        "their logarithms, square roots, inverses, polynomials up to cubic, products and ratios, "
        "center(), scale(), C(), T(), S() and offset(), their interactions, and group effects. Add "
        "the computed values to the table as columns, name those in the formula, and fit again; "
        "prepare= can make them for new rows."
    )


def known_codes(column: pd.Series, known: Vocabulary) -> np.ndarray:
    """Return each row's position among the labels that have coefficients."""
    where = f"Column {column.name!r}"
    codes = label_codes(column, column.index, known, where)
    remedy = f"The model has coefficients only for {listing(known.labels)}."
    refuse_unseen(
        codes >= len(known), column, column.index, known, f"{where} has the unseen labels", remedy
    )
    return codes


@dataclass(frozen=True)
class _Frame:
    """Validated rows, as a reading asks for them. Numbers keep their precision."""

    frame: pd.DataFrame

    def __len__(self) -> int:
        return len(self.frame)

    def numbers(self, column: Hashable) -> np.ndarray:
        return as_floats(self.frame[column], f"Column {column!r}")

    def looked_up(self, reading: Coded) -> np.ndarray:
        return reading.values[known_codes(self.frame[reading.column], reading.known)]


def _group_index(parts: list[Grouping], frame: pd.DataFrame, new_groups: NewGroups) -> np.ndarray:
    codes = [
        computed(frame)
        if computed
        else index_by_label(
            frame[column],
            frame.index,
            Vocabulary(levels),
            f"Column {column!r}",
            allow_new=new_groups.allows([column]),
        )
        for levels, column, computed in parts
    ]
    sizes = [len(part.levels) for part in parts]
    index = np.ravel_multi_index(tuple(codes), sizes, mode="clip")
    combinations = np.column_stack(codes)
    unseen = (combinations >= sizes).any(axis=1)
    index[unseen] = np.prod(sizes) + np.unique(combinations[unseen], axis=0, return_inverse=True)[1]
    return index

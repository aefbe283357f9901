"""A Bambi formula's design matrices and group indices, for any DataFrame."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdec._base.arrays import as_floats, refuse_rows
from bayesdec._base.errors import InputError, first_line, listing, warn
from bayesdec._base.labels import label_index
from bayesdec._inference.bambi.compat import Argument, detached
from bayesdec._inference.graph.interpreter import Interpreter
from bayesdec._rows.group_labels import STRICT, NewGroups, index_by_label
from bayesdec._rows.ranges import Ranges
from bayesdec._rows.table import read_table, require_columns, require_distinct


def public_name(term: Any) -> str:
    """Return the name that a term has in the posterior."""
    return term.alias or term.name


# The names of inputs have spaces outside any brackets, which those of Bambi's terms never do.
def columns_name(term: Any) -> str:
    """Name the input that holds a term's columns."""
    return f"values of {term.name}"


def groups_name(term: Any) -> str:
    """Name the input that holds each row's group, for a group-specific term."""
    return f"groups of {term.term.factor.name}"


def common_terms(component: Any) -> list[Any]:
    """List a component's terms that are a matrix of columns."""
    return [
        *component.common_terms.values(),
        *component.offset_terms.values(),
        *component.hsgp_terms.values(),
    ]


class _Basis(NamedTuple):
    """What turns the inputs of ``hsgp`` into its basis functions."""

    gp: Any
    centre: np.ndarray
    scale: Any

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        return Interpreter(
            [], [self.gp.prior_linearized((matrix - self.centre) / self.scale)[0]]
        )()[0]


class _Columns(NamedTuple):
    """One term of the formula."""

    term: Any
    basis: _Basis | None

    def matrix(self, values: Any) -> np.ndarray:
        matrix = np.array(as_floats(values, f"Term {self.term.name!r}"), dtype=float)
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        return matrix if self.basis is None else self.basis(matrix)


class _Grouping(NamedTuple):
    """One of the variables whose combinations make a factor's groups."""

    levels: pd.Index
    column: str | None  # if it is simply one of the table's
    computed: Any = None  # or else the call that makes it


class Design:
    """The formula's terms, and the columns of the training table that they read.

    It holds nothing else of the Bambi model, nor of the script that wrote the formula.
    """

    def __init__(
        self,
        data: pd.DataFrame,
        components: Collection[Any],
        response: Any,
        arguments: Collection[Argument] = (),
    ) -> None:
        """Take the components that have a formula, and any `arguments` that new rows must give."""
        smooth = [term for each in components for term in each.hsgp_terms.values()]
        if any(term.by_levels is not None for term in smooth):
            raise InputError("hsgp(..., by=...) is not supported. Write that model in PyMC.")
        common = [term for each in components for term in common_terms(each)]
        grouped = [term for each in components for term in each.group_specific_terms.values()]
        read = {name for term in (*common, *grouped) for name in term.term.var_names}
        read |= {name for each in arguments for name in each.var_names}
        self.variables = [name for name in data.columns if name in read]
        self.labels = [name for name in data.columns if name in response.term.var_names]
        self.frame = data[list(dict.fromkeys(self.variables + self.labels))].dropna().copy()
        factors = {name for term in grouped for name in term.term.factor.var_names}
        self.numbers = [
            n for n in self.variables if data[n].dtype.kind in "iuf" and n not in factors
        ]
        self.ranges = Ranges.of(self.frame[self.numbers].to_numpy(float))

        self._columns: dict[str, _Columns] = {}
        self._factors: dict[str, list[_Grouping]] = {}
        self.trained: dict[str, np.ndarray] = {}  # the inputs that Bambi fitted with
        for each in arguments:
            self._add(columns_name(each), _Columns(each, None), each.eval_new_data(self.frame))
        for term in common:
            basis = None
            if any(term is each for each in smooth):
                basis = _Basis(
                    term.hsgp, term.mean, term.maximum_distance if term.scale_predictors else 1
                )
            self._add(
                columns_name(term), _Columns(detached(term.term, data), basis), term.term.data
            )
        for term in grouped:
            self._add(
                columns_name(term), _Columns(detached(term.term.expr, data), None), term.predictor
            )
            self._factors[groups_name(term)] = list(
                map(self._grouping, term.term.factor.components)
            )
            self.trained[groups_name(term)] = np.array(term.group_index)

    def read(self, data: Any) -> pd.DataFrame:
        """Validate new rows; return the columns that the formula reads."""
        frame = read_table(data, "`data`", self.variables)
        missing = [name for name in self.variables if name not in frame]
        require_columns(missing, frame.columns, "`data`")
        frame = frame[self.variables].copy()
        require_distinct(frame, "`data`")
        gaps = frame.isna()
        problem = f"`data` has missing values (NaN) for {listing(frame.columns[gaps.any()])}"
        refuse_rows(gaps.to_numpy(), frame.index, problem, "Fill or drop those rows.")
        for name in self.numbers:
            numbers, trained = (
                as_floats(frame[name], f"Column {name!r}").astype(float),
                self.frame[name],
            )
            if trained.dtype.kind != "f" and not (numbers % 1).any():
                numbers = numbers.astype(int)
            elif trained.dtype == np.float32:  # as the same row was rounded in training
                numbers = numbers.astype(np.float32)
            frame[name] = numbers
        names = [f"Column {name!r}" for name in self.numbers]
        self.ranges.check(frame[self.numbers].to_numpy(float), frame.index, names)
        return frame

    def inputs(self, frame: pd.DataFrame, new_groups: NewGroups) -> dict[str, np.ndarray]:
        """Evaluate the formula on validated rows."""
        columns = (part.column for parts in self._factors.values() for part in parts)
        new_groups.require_among(list(filter(None, dict.fromkeys(columns))))
        if not len(frame):
            return {name: values[:0] for name, values in self.trained.items()}
        indices = {
            name: _group_index(parts, frame, new_groups) for name, parts in self._factors.items()
        }
        return self._matrices(frame) | indices

    def describe(self) -> list[tuple]:
        """List (array, entry, column, reading) for each column that a term reads."""
        terms = {name: own.term.var_names for name, own in self._columns.items()}
        terms |= {name: {part.column for part in parts} for name, parts in self._factors.items()}
        return [
            (name, 0, column, "by the formula")
            for name, read in terms.items()
            for column in self.variables
            if column in read
        ]

    def is_coupled(self) -> bool:
        """Tell whether a transform reads other rows, as ``I(x - np.mean(x))`` does."""
        # Alone, a row is its own minimum, mean and maximum, so the extremes tell most.
        firsts = [values.reshape(len(values), -1)[:, 0] for values in self.trained.values()]
        alone = {int(end) for column in firsts for end in (column.argmin(), column.argmax())}
        for rows in (
            np.random.default_rng(0).integers(len(self.frame), size=7),
            *np.c_[list(alone)],
        ):
            part = self.inputs(self.frame.iloc[rows].reset_index(drop=True), STRICT)
            if not all(np.allclose(part[n], self.trained[n][rows], rtol=1e-9) for n in part):
                return True
        return False

    def check_number_types(self) -> None:
        """Warn if a term came out otherwise in training, for being computed in a small dtype."""
        small = [
            n
            for n in self.numbers
            if self.frame[n].dtype.kind != "f" or self.frame[n].dtype == "f2"
        ]
        if not small:
            return
        again = self._matrices(self.read(self.frame))
        differ = [
            self._columns[name].term.name
            for name, values in again.items()
            if not np.allclose(values, self.trained[name], rtol=1e-6, equal_nan=True)
        ]
        if differ:
            dtypes = {name: str(self.frame[name].dtype) for name in small}
            warn(
                f"Bambi computed {listing(differ)} in the dtypes of the columns, {dtypes}, which "
                "overflowed or rounded. New rows are computed in full, so they differ from equal "
                "training rows. Convert the columns to float, and fit again."
            )

    def _add(self, name: str, columns: _Columns, trained: Any) -> None:
        self._columns[name], self.trained[name] = columns, columns.matrix(trained)

    def _matrices(self, frame: pd.DataFrame) -> dict[str, np.ndarray]:
        return {name: own.matrix(_evaluate(own.term, frame)) for name, own in self._columns.items()}

    def _grouping(self, part: Any) -> _Grouping:
        levels, names = label_index(part.levels), [n for n in part.var_names if n in self.frame]
        if len(names) == 1 and set(self.frame[names[0]]) <= set(levels):
            return _Grouping(levels, names[0])
        return _Grouping(levels, None, detached(part, self.frame))


def _group_index(parts: list[_Grouping], frame: pd.DataFrame, new_groups: NewGroups) -> np.ndarray:
    codes = [
        _evaluate(computed, frame).argmax(axis=1)
        if column is None
        else index_by_label(
            frame[column],
            frame.index,
            levels,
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


def _evaluate(term: Any, frame: pd.DataFrame) -> np.ndarray:
    try:
        with np.errstate(all="ignore"):
            return np.asarray(term.eval_new_data(frame))
    except Exception as error:  # a formula may call anything
        raise InputError(
            f"The term {term.name!r} cannot be evaluated on these rows: {first_line(error)}"
        ) from error

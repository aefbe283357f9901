"""A Bambi formula's design matrices and group indices, for any DataFrame."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_floats
from bayesdec._core.errors import InputError, first_line, listing
from bayesdec._core.labels import label_index
from bayesdec._core.matching import Vocabulary
from bayesdec._models.bambi.compat import (
    Argument,
    BaseTerm,
    Component,
    FormulaTerm,
    categorical_variables,
    detached,
    factors_of,
    plain_categories,
    plain_reading,
)
from bayesdec._models.graph.interpreter import Interpreter
from bayesdec._scoring.rows.formula import (
    Formula,
    Grouping,
    Product,
    Term,
    known_codes,
    not_detachable,
)
from bayesdec._scoring.rows.group_labels import STRICT
from bayesdec._scoring.rows.made_up import ColumnValues, made_up_table
from bayesdec._scoring.rows.ranges import Ranges
from bayesdec._scoring.rows.raw.columns import Columns
from bayesdec._scoring.rows.raw.formulas import Formulas
from bayesdec._scoring.rows.readings import Constant, Reading

_ROWS = 200  # that are made up, to find a formula and to try it


def public_name(term: BaseTerm) -> str:
    """Return the name that a term has in the posterior."""
    return term.alias or term.name


# The names of inputs have spaces outside any brackets, which those of Bambi's terms never do.
def columns_name(term: BaseTerm) -> str:
    """Name the input that holds a term's columns."""
    return f"values of {term.name}"


def groups_name(term: BaseTerm) -> str:
    """Name the input that holds each row's group, for a group-specific term."""
    return f"groups of {term.term.factor.name}"


def common_terms(component: Any) -> list[BaseTerm]:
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
    scale: np.ndarray | float

    def __call__(self, matrix: np.ndarray) -> np.ndarray:
        return Interpreter(
            [], [self.gp.prior_linearized((matrix - self.centre) / self.scale)[0]]
        )()[0]


@dataclass(frozen=True, eq=False)
class _Evaluated(Term):
    """A term that Bambi's formula library evaluates."""

    term: FormulaTerm
    basis: _Basis | None
    frame: pd.DataFrame  # of the training

    @property
    def variables(self) -> set:
        return self.term.var_names

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        spelled = {
            name: known.labels[known_codes(frame[name], known)]
            for name, known in self.labels.items()
        }
        return self.as_matrix(_evaluate(self.term, frame.assign(**spelled)))

    @cached_property
    def labels(self) -> dict[str, Vocabulary]:
        return {
            name: Vocabulary(label_index(levels))
            for name, levels in plain_categories(self.term, self.frame).items()
        }

    def as_matrix(self, values: ArrayLike) -> np.ndarray:
        matrix = np.array(as_floats(values, f"Term {self.term.name!r}"), dtype=float)
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        return matrix if self.basis is None else self.basis(matrix)

    def detached(self) -> Product:
        if (product := as_product(self.term, self.frame)) is not None:
            ours, theirs = product.matrix(self.frame), self.matrix(self.frame)
            if ours.shape == theirs.shape and np.allclose(
                ours, theirs, rtol=1e-6, atol=1e-9 * np.abs(theirs).max()
            ):
                return product
        raise not_detachable(f"the term {self.term.name!r}")


class Design:
    """The formula's terms, and the columns of the training table that they read.

    It holds nothing else of the Bambi model, nor of the script that wrote the formula.
    """

    def __init__(
        self,
        data: pd.DataFrame,
        components: Collection[Any],
        response: BaseTerm,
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
        variables = [name for name in data.columns if name in read]
        self.labels = [name for name in data.columns if name in response.term.var_names]
        self.frame = data[list(dict.fromkeys(variables + self.labels))].dropna().copy()
        factors = {name for term in grouped for name in term.term.factor.var_names}
        numbers = {
            name: _precision(data[name])
            for name in variables
            if data[name].dtype.kind in "iuf" and name not in factors
        }
        ranges = Ranges.of(self.frame[list(numbers)].to_numpy(float))
        self._terms: dict[str, _Evaluated] = {}
        self.formula = Formula(variables, numbers, ranges, self._terms, factors={})
        self.trained: dict[str, np.ndarray] = {}  # the inputs that Bambi fitted with
        for each in arguments:
            self._add(columns_name(each), each, each.eval_new_data(self.frame))
        for term in common:
            basis = None
            if any(term is each for each in smooth):
                basis = _Basis(
                    term.hsgp, term.mean, term.maximum_distance if term.scale_predictors else 1
                )
            self._add(columns_name(term), detached(term.term, data), term.term.data, basis)
        for term in grouped:
            self._add(columns_name(term), detached(term.term.expr, data), term.predictor)
            self.formula.factors[groups_name(term)] = list(
                map(self._grouping, term.term.factor.components)
            )
            self.trained[groups_name(term)] = np.array(term.group_index)

    def made_up_rows(self, n_obs: int) -> ColumnValues:
        """Invent rows that the formula can read."""
        formula = self.formula
        labels = [name for name in formula.variables if name not in formula.numbers]
        for own in self._terms.values():
            labels += categorical_variables(own.term)
        table = dict(self.frame[formula.variables].items())
        return made_up_table(
            table, {n: pd.Index(table[n].unique()) for n in labels if n in table}, n_obs
        )

    def is_coupled(self) -> bool:
        """Tell whether a transform reads other rows, as ``I(x - np.mean(x))`` does."""
        # Alone, a row is its own minimum, mean and maximum, so the extremes tell most.
        firsts = [values.reshape(len(values), -1)[:, 0] for values in self.trained.values()]
        alone = {int(end) for column in firsts for end in (column.argmin(), column.argmax())}
        for rows in (
            np.random.default_rng(0).integers(len(self.frame), size=7),
            *np.c_[list(alone)],
        ):
            part = self.formula.inputs(self.frame.iloc[rows].reset_index(drop=True), STRICT)
            if not all(np.allclose(part[n], self.trained[n][rows], rtol=1e-9) for n in part):
                return True
        return False

    def check_number_types(self) -> None:
        """Refuse a term that came out otherwise in training, for its small dtype."""
        small = [
            n
            for n in self.formula.numbers
            if self.frame[n].dtype.kind != "f" or self.frame[n].dtype == "f2"
        ]
        if not small:
            return
        frame = self.formula.read(self.frame)
        differ = [
            own.term.name
            for name, own in self._terms.items()
            if not np.allclose(own.matrix(frame), self.trained[name], rtol=1e-6, equal_nan=True)
        ]
        if differ:
            dtypes = {name: str(self.frame[name].dtype) for name in small}
            raise InputError(
                f"Bambi computed {listing(differ)} in the dtypes of the columns, {dtypes}, which "
                "overflowed or rounded. Convert the columns to float, and fit again."
            )

    def _add(
        self, name: str, term: FormulaTerm, trained: ArrayLike, basis: _Basis | None = None
    ) -> None:
        self._terms[name] = _Evaluated(term, basis, self.frame)
        self.trained[name] = self._terms[name].as_matrix(trained)

    def _grouping(self, part: Component) -> Grouping:
        levels, names = label_index(part.levels), [n for n in part.var_names if n in self.frame]
        if len(names) == 1 and set(self.frame[names[0]]) <= set(levels):
            return Grouping(levels, names[0])
        return Grouping(levels, None, partial(_codes, detached(part, self.frame)))


def _precision(column: pd.Series) -> str:
    if column.dtype.kind != "f":
        return "int"
    return "float32" if column.dtype == np.float32 else "float64"


def _codes(part: Component, frame: pd.DataFrame) -> np.ndarray:
    return _evaluate(part, frame).argmax(axis=1)


def _evaluate(term: FormulaTerm, frame: pd.DataFrame) -> np.ndarray:
    try:
        with np.errstate(all="ignore"):
            return np.asarray(term.eval_new_data(frame))
    except Exception as error:  # a formula may call anything
        raise InputError(
            f"The term {term.name!r} cannot be evaluated on these rows: {first_line(error)}"
        ) from error


def as_product(term: FormulaTerm, frame: pd.DataFrame) -> Product | None:
    """Express a term by readings, if it is of the listed formulas. The caller checks the result."""
    if not set(frame) & term.var_names:
        return Product([[Constant(float(np.ravel(term.eval_new_data(frame))[0]))]])
    factors = []
    for part in factors_of(term):
        plain = plain_reading(part, frame)
        factor = (
            [plain]
            if plain
            else _as_formulas(part, frame[[n for n in frame if n in part.var_names]])
        )
        if factor is None:
            return None
        factors.append(factor)
    return Product(factors)


def _as_formulas(part: Component, frame: pd.DataFrame) -> list[Reading] | None:
    """Find each of its columns' formula on made-up rows, and try that far outside their range.

    Within the range, ``np.clip(x, 0, 100)`` may be just x.
    """
    if any(dtype.kind not in "biuf" for dtype in frame.dtypes):
        return None
    # Fractions keep the made-up values from being whole, and so from being few.
    ends = frame.astype(float).agg(["min", "max", "mean"])
    ends.loc["mean"] = ends.loc["min"] + (ends.loc["max"] - ends.loc["min"]) / np.pi
    near = pd.DataFrame(made_up_table(dict(ends.items()), {}, _ROWS))
    rng = np.random.default_rng(0)
    far = near * rng.choice([-1, 1], near.shape) * 10 ** rng.uniform(-6, 6, near.shape)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            values, beyond = (
                np.asarray(part.eval_new_data(rows), float).reshape(_ROWS, -1)
                for rows in (near, far)
            )
    except Exception:  # a formula may call anything
        return None
    if not np.isfinite(values).all() or not np.ptp(values, axis=0).all():
        return None
    searches = [Formulas(Columns(near), column) for column in values.T]
    found = [search.of_one_column() or search.of_two_columns() for search in searches]
    if not all(found):
        return None
    readings = [each[0] for each in found]
    ours = Product([readings]).matrix(far)
    allowed = 1e-6 * np.abs(values).max(axis=0)
    return readings if np.isclose(ours, beyond, 1e-3, allowed, equal_nan=True).all() else None

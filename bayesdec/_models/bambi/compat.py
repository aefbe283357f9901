"""Every use of the internals of Bambi and of its formula library."""

import contextlib
import copy
from collections.abc import Collection, Iterator
from types import ModuleType
from typing import Any, TypeAlias

import bambi
import numpy as np
import pandas as pd
import pymc
from bambi.terms.base import BaseTerm
from formulae.environment import Environment
from formulae.terms import Call, Term, Variable

from bayesdec._core.errors import BayesdecError, first_line
from bayesdec._core.labels import label_index
from bayesdec._core.matching import Vocabulary
from bayesdec._scoring.rows.readings import Coded, Reading, Scaled

FormulaTerm: TypeAlias = Term  # which lies beneath each of Bambi's own terms, a `BaseTerm`
Component: TypeAlias = Call | Variable  # one factor of it

_OLDEST, _NEWEST = (0, 16), (0, 21)  # the next has another backend
_PLAIN_CALLS = ("center", "scale", "standardize", "C", "T", "S", "offset")


@contextlib.contextmanager
def readable_version() -> Iterator[None]:
    """Refuse a version of Bambi whose models may be laid out otherwise."""
    known = f"{'.'.join(map(str, _OLDEST))} to {'.'.join(map(str, _NEWEST))}"
    message = (
        f"bayesdec reads the models of Bambi {known}, and cannot read this one, of Bambi "
        f"{bambi.__version__}. Install a version within that range, or pass the draws of `p` from "
        "model.predict to Predictive.from_draws."
    )
    if not _OLDEST <= tuple(map(int, bambi.__version__.split(".")[:2])) <= _NEWEST:
        raise BayesdecError(message)
    try:
        yield
    except (AttributeError, ImportError) as error:
        raise BayesdecError(f"{message} ({first_line(error)})") from error


def parts_of(model: bambi.Model) -> tuple[dict[str, Any], BaseTerm]:
    """Return a model's components, by the likelihood's parameters, and its response term."""
    if hasattr(model, "response_term"):
        return model.parameters, model.response_term
    return model.components, model.response_component.term  # before 0.21


def predicted(components: dict[str, Any]) -> dict[str, Any]:
    """Keep the components that have a formula."""
    return {name: each for name, each in components.items() if hasattr(each, "common_terms")}


def distribution_of(family: bambi.Family) -> Any:
    """Return a family's PyMC distribution, if it has one."""
    return family.likelihood.dist or getattr(pymc, family.likelihood.name, None)


def backend_arguments(family: bambi.Family, arguments: dict[str, Any]) -> dict[str, Any]:
    """Turn a family's parameters, and its ``observed``, into that distribution's arguments."""
    return getattr(family, "transform_backend_kwargs", dict)(dict(arguments))


class Argument:
    """One argument of the call that makes the response, which serves as a term."""

    def __init__(
        self, response: BaseTerm, position: int, keyword: str, columns: Collection[str]
    ) -> None:
        part = detached(response.term.components[0], columns)
        arguments = part.call.args
        self._node = arguments[position] if len(arguments) > position else part.call.kwargs[keyword]
        self._env, self.name = part.env, f"the response's {keyword}"
        self.var_names = set(_names(self._node, ())) & set(columns)

    def eval_new_data(self, frame: pd.DataFrame) -> np.ndarray:
        return np.broadcast_to(np.asarray(self._node.eval(frame, self._env), float), len(frame))


def detached(term: Any, columns: Collection[str]) -> Any:
    """Copy a formula's term, or a part of one, with only those of its caller's names that it uses.

    A formula holds the whole namespace that it was written in.
    """
    term = copy.copy(term)
    if hasattr(term, "components"):
        term.components = [detached(part, columns) for part in term.components]
    elif getattr(term, "env", None) is not None:
        namespace = term.env.namespace
        used = {name: namespace[name] for name in _names(term.call, columns) if name in namespace}
        term.env = Environment([{name: _kept(value) for name, value in used.items()}])
    return term


def categorical_variables(term: FormulaTerm) -> list[str]:
    """Name the variables that a term takes as categories."""
    parts = getattr(term, "components", ())
    return [name for part in parts if part.kind == "categoric" for name in part.var_names]


def plain_categories(term: FormulaTerm, frame: pd.DataFrame) -> dict[str, list]:
    """Return the levels of each column that a term takes as categories, as it is."""
    parts = (part for part in getattr(term, "components", ()) if part.kind == "categoric")
    return {column: part.levels for part in parts if (column := _plain_column(part)) in frame}


def factors_of(term: FormulaTerm) -> list[Component]:
    """Split a term into the parts whose product it is. Each has `var_names` and `eval_new_data`."""
    return list(getattr(term, "components", [term]))


def plain_reading(part: Component, frame: pd.DataFrame) -> Reading | None:
    """Express a term's part as a reading, if it is a column as it is, rescaled or coded."""
    if (column := _plain_column(part)) not in frame:
        return None
    if getattr(part, "kind", None) == "categoric":
        known = Vocabulary(label_index(part.levels))
        return Coded(column, known, np.array(part.contrast_matrix.matrix, float))
    transform = getattr(getattr(part, "call", None), "stateful_transform", None)
    return Scaled(column, float(getattr(transform, "mean", 0)), float(getattr(transform, "std", 1)))


def _plain_column(part: Component) -> Any:
    if isinstance(part, Argument):
        return getattr(part._node, "name", None)
    if (call := getattr(part, "call", None)) is None:
        return part.name
    return (
        getattr(next(iter(call.args), None), "name", None) if call.callee in _PLAIN_CALLS else None
    )


def _names(node: Any, columns: Collection[str]) -> Iterator[str]:
    """List what a call looks up outside the table."""
    if hasattr(node, "callee"):
        yield node.callee.partition(".")[0]
    elif hasattr(node, "name") and node.name not in columns:
        yield node.name
    for argument in (*getattr(node, "args", ()), *getattr(node, "kwargs", {}).values()):
        yield from _names(argument, columns)


def _kept(value: object) -> object:
    return value if callable(value) or isinstance(value, ModuleType) else copy.deepcopy(value)

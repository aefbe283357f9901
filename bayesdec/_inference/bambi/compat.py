"""Every use of the internals of Bambi and of its formula library."""

import contextlib
import copy
from collections.abc import Collection, Iterator
from types import ModuleType
from typing import Any

import bambi
from formulae.environment import Environment

from bayesdec._base.errors import BayesdecError, first_line

_OLDEST, _NEWEST = (0, 16), (0, 21)  # the next has another backend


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


def parts_of(model: Any) -> tuple[dict[str, Any], Any]:
    """Return a model's components, by the likelihood's parameters, and its response term."""
    if hasattr(model, "response_term"):
        return model.parameters, model.response_term
    return model.components, model.response_component.term  # before 0.21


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


def _names(node: Any, columns: Collection[str]) -> Iterator[str]:
    """List what a call looks up outside the table."""
    if hasattr(node, "callee"):
        yield node.callee.partition(".")[0]
    elif hasattr(node, "name") and node.name not in columns:
        yield node.name
    for argument in (*getattr(node, "args", ()), *getattr(node, "kwargs", {}).values()):
        yield from _names(argument, columns)


def _kept(value: Any) -> Any:
    return value if callable(value) or isinstance(value, ModuleType) else copy.deepcopy(value)

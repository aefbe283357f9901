"""What all result objects share: immutability and a short repr."""

import html
import pickle
import textwrap
from typing import ClassVar, Generic, TypeVar

import pandas as pd

from bayesdec._core.errors import InputError

State = TypeVar("State")
Public = TypeVar("Public", bound="Result")
Display = tuple[str, pd.DataFrame | None, list[str]]


class Displayed:
    """Base of objects that show themselves as a title, a table and notes."""

    def _display(self) -> Display:
        """Return a title, an optional table, and sentences to put below it."""
        raise NotImplementedError

    def __repr__(self) -> str:
        title, table, notes = self._display()
        parts = [title]
        if table is not None and len(table):
            parts.append(table.to_string(max_rows=12, max_cols=10, float_format=_short))
        return "\n".join(parts + [textwrap.fill(note, 96) for note in notes])

    def _repr_html_(self) -> str:
        title, table, notes = self._display()
        parts = [f"<p><strong>{html.escape(title)}</strong></p>"]
        if table is not None and len(table):
            parts.append(table.to_html(max_rows=12, max_cols=10, float_format=_short, border=0))
        parts += [f"<p>{html.escape(note)}</p>" for note in notes]
        # The classes stop MathJax from typesetting labels that hold dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Result(Displayed, Generic[State]):
    """Base of immutable objects that are the labelled, documented face of one state.

    The rest of the package works on states, whose fields are public. `state_of` and `wrap` lead
    from one to the other.
    """

    _built_by: ClassVar[str]  # the calls that give users one
    _state: State

    def __init__(self, *arguments: object, **options: object) -> None:
        raise InputError(f"Build a {type(self).__name__} with {self._built_by}.")

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"A {type(self).__name__} is immutable: cannot set {name!r}.")
        super().__setattr__(name, value)


def wrap(kind: type[Public], state: object) -> Public:
    """Give a state its public face."""
    result = object.__new__(kind)
    result._state = state
    return result


def state_of(result: Result[State]) -> State:
    """Return the state behind a result."""
    return result._state  # noqa: SLF001


class PickledWithCode:
    """Base of states that hold a model."""

    def __getstate__(self) -> bytes:
        import cloudpickle  # PyMC's variables carry functions that plain pickle refuses

        return cloudpickle.dumps(self.__dict__)

    def __setstate__(self, state: bytes) -> None:
        self.__dict__.update(pickle.loads(state))


def _short(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"

"""The package's errors and warnings, and how their messages quote values and numbers."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from itertools import islice
from typing import Any

import numpy as np

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_HELD: ContextVar[list[str] | None] = ContextVar("held", default=None)
_RECORDS: ContextVar[tuple[list[str], ...]] = ContextVar("records", default=())


class BayesdecError(Exception):
    """Base of every error that bayesdec raises. Bad input is also a ``ValueError``.

    Examples
    --------
    >>> import bayesdec as bd
    >>> try:
    ...     bd.Predictive.from_point([[70, 30]])
    ... except bd.BayesdecError as error:
    ...     isinstance(error, ValueError)
    True
    """


class InputError(BayesdecError, ValueError):
    """An argument cannot be used as it is."""


class TooLargeError(InputError):
    """Some work would pass the memory limit."""


class NoTotalError(InputError):
    """The rows' outcomes have no joint distribution to simulate."""


class AbsentError(InputError, AttributeError):
    """A result lacks a member that others of its class have, so `hasattr` is false."""


class NoEstimateError(BayesdecError):
    """An optimum does not exist or was not reached. The message gives the cause.

    Examples
    --------
    >>> import bayesdec as bd, pymc as pm
    >>> with pm.Model() as separated:
    ...     y = pm.Bernoulli("y", logit_p=pm.Normal("b") * [-1, 1], observed=[0, 1])
    >>> try:
    ...     bd.Fit(separated).find_mle()
    ... except bd.NoEstimateError as error:
    ...     "separat" in str(error)
    True
    """


class BayesdecWarning(UserWarning):
    """A result was produced, but there is reason to doubt it.

    Examples
    --------
    >>> import warnings, bayesdec as bd
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", bd.BayesdecWarning)  # stop on any doubt
    """


def warn(message: str) -> None:
    """Issue a `BayesdecWarning` that points at the caller's own code."""
    for record in _RECORDS.get():
        if message not in record:
            record.append(message)
    if (held := _HELD.get()) is not None:
        held.append(message)
        return
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, BayesdecWarning, stacklevel=level)


@contextlib.contextmanager
def holding_warnings() -> Iterator[list[str]]:
    """Collect this thread's messages in place of warning; the process's filters stay untouched."""
    held: list[str] = []
    holding, recording = _HELD.set(held), _RECORDS.set(())
    try:
        yield held
    finally:
        _HELD.reset(holding)
        _RECORDS.reset(recording)


@contextlib.contextmanager
def recording_warnings() -> Iterator[list[str]]:
    """Warn as ever, and also note each message once, so that a result can carry its warnings."""
    record: list[str] = []
    token = _RECORDS.set((*_RECORDS.get(), record))
    try:
        yield record
    finally:
        _RECORDS.reset(token)


def listing(items: Iterable[object], limit: int = 8) -> str:
    """Quote the first few items for a message."""
    first = [x.item() if isinstance(x, np.generic) else x for x in islice(items, limit + 1)]
    shown = [repr(item) for item in first[:limit]]
    if len(first) > limit:
        shown.append("...")
    return f"[{', '.join(shown)}]"


def first_line(error: BaseException) -> str:
    """Return the gist of another library's error."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]


def require_type(value: object, kind: type, name: str, remedy: str) -> None:
    """Refuse an argument of the wrong type."""
    if not isinstance(value, kind):
        raise InputError(
            f"`{name}` must be a {kind.__name__}, got {type(value).__name__}. {remedy}"
        )


def require_option(value: object, options: Iterable[object], name: str) -> None:
    """Refuse an argument that is not one of a few choices."""
    options = list(options)
    if not any(isinstance(value, type(option)) and value == option for option in options):
        raise InputError(f"`{name}` must be one of {options}, got {value!r}.")


def counted(number: int, noun: str) -> str:
    """Write a number and its noun: '1 row', '2,000 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def amount(value: float) -> str:
    """Write three digits, or all those before the point."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def percent(share: float) -> str:
    """Write a share, never rounding it to a certainty."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}"

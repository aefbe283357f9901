"""Calling a user's loss function, and saying for which row and action it fails."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdec._core.errors import InputError, first_line
from bayesdec._core.labels import plain
from bayesdec._predictions.source import Selector

_ELEMENTWISE = (
    "It gets arrays that broadcast together, and must work on each entry alone: use np.where and "
    "np.maximum, not if, max or sum."
)


class Arguments(NamedTuple):
    """Those of one call. Each is a label, or an array (obs, point, sample) of any lengths 1."""

    outcome: Any
    action: Any
    values: dict[str, np.ndarray]

    @property
    def shape(self) -> tuple[int, ...]:
        parts = (self.outcome, self.action, *self.values.values())
        return np.broadcast_shapes(
            (1, 1, 1), *(v.shape for v in parts if isinstance(v, np.ndarray))
        )

    def each(self, change: Callable[[np.ndarray], Any]) -> "Arguments":
        """Change every array."""

        def changed(value: Any) -> Any:
            return change(value) if isinstance(value, np.ndarray) else value

        values = {name: change(value) for name, value in self.values.items()}
        return Arguments(changed(self.outcome), changed(self.action), values)

    def at(self, *place: int) -> "Arguments":
        """Keep one position along each of the first axes."""
        return self.each(
            lambda v: v[
                tuple(
                    slice(i, i + 1) if n > 1 else slice(None)
                    for i, n in zip(place, v.shape, strict=False)
                )
            ]
        )


@dataclass(frozen=True, eq=False)
class Caller:
    """A function of outcome, action and named values, and the labels of all rows."""

    function: Callable[..., Any]
    obs: pd.Index
    _tried: set = field(default_factory=set, init=False)  # the labels found to work entry by entry

    def __call__(self, arguments: Arguments, rows: Selector) -> np.ndarray:
        """Return the losses, with three axes."""
        shape: Any = arguments.shape
        try:
            result = self._run(arguments)
        except MemoryError:
            raise
        except Exception as error:
            row = next((i for i in range(shape[0]) if self._raises(arguments.at(i))), 0)
            problem = f"raised {type(error).__name__} ({first_line(error)})"
            raise self._error(problem, arguments, rows, (row,), _ELEMENTWISE) from error
        if result.dtype.kind not in "biuf":
            problem = f"returned {plain(result.flat[0])!r}, which is no real number,"
            raise self._error(problem, arguments, rows, (0,), "Return a loss for every action.")
        result = result.astype(float, copy=False).reshape(result.shape or (1, 1, 1))
        if result.ndim != 3 or not np.all(
            np.equal(result.shape, 1) | np.equal(result.shape, shape)
        ):
            problem = f"returned the shape {result.shape} for arguments of shape {shape},"
            raise self._error(problem, arguments, rows, (0,), _ELEMENTWISE)
        if result.size and not result.min() > -np.inf:
            place = tuple(np.argwhere(~(result > -np.inf))[0])
            problem = "returned NaN" if np.isnan(result[place]) else "returned -inf"
            remedy = "It must be defined for every possible outcome, and inf forbids an action."
            raise self._error(problem, arguments, rows, place, remedy)
        self._require_elementwise(arguments, result, rows)
        return result

    def forbids(self, arguments: Arguments) -> np.ndarray:
        """Mark where it gives inf on purpose. At remote outcomes it may also fail or overflow."""
        try:
            return np.broadcast_to(np.isposinf(self._run(arguments, "raise")), arguments.shape)
        except Exception:  # a user's code may raise anything
            return np.zeros(arguments.shape, bool)

    def _run(self, arguments: Arguments, on_overflow: Any = "ignore") -> np.ndarray:
        outcome, action, values = arguments.each(np.array)  # copies, which it may change
        with np.errstate(all="ignore", over=on_overflow, divide=on_overflow):
            result = self.function(outcome, action, **values)
        return np.asarray(result.filled(np.nan) if np.ma.isMaskedArray(result) else result)

    def _raises(self, arguments: Arguments) -> bool:
        try:
            self._run(arguments)
        except Exception:
            return True
        return False

    def _require_elementwise(
        self, arguments: Arguments, result: np.ndarray, rows: Selector
    ) -> None:
        """Once for each label, check that a few entries get the same loss when they come alone."""
        key = tuple(None if isinstance(v, np.ndarray) else v for v in arguments[:2])
        shape = arguments.shape
        if key in self._tried or np.prod(shape) < 2:
            return
        self._tried.add(key)
        for share in (0, 0.5, 1):
            place = tuple(int(share * (n - 1)) for n in shape)
            alone = self(arguments.at(*place), rows).item()
            size = np.abs(result[np.isfinite(result)]).mean() if np.isfinite(result).any() else 0.0
            if not np.isclose(
                alone, np.broadcast_to(result, shape)[place], 1e-5, 1e-12 * min(size, 1)
            ):
                problem = "gave another loss alone than within an array of its shape"
                raise self._error(
                    problem, arguments, rows, place, f"{_ELEMENTWISE} It must not be random."
                )

    def _error(
        self,
        problem: str,
        arguments: Arguments,
        rows: Selector,
        place: tuple,
        remedy: str,
    ) -> InputError:
        outcome, action, _ = arguments.at(*place).each(lambda v: v.flat[0] if v.size else np.nan)
        where = [f"row {plain(label)!r}" for label in self.obs[rows][place[0] : place[0] + 1]]
        if len(place) > 1 or not isinstance(arguments.outcome, np.ndarray):
            where.append(f"outcome {plain(outcome)!r}")
        place_text = f"{', '.join(where)} and action {plain(action)!r}"
        return InputError(f"The loss function {problem} for {place_text}. {remedy}")

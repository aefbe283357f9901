"""CustomLoss: a user's own function, and saying for which row and action it fails."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.arrays import refuse_rows
from bayesdec._core.errors import AbsentError, InputError, first_line
from bayesdec._core.io.record import Record
from bayesdec._core.labels import plain
from bayesdec._core.result import state_of, wrap
from bayesdec._decisions.loss.functions.base import Action
from bayesdec._decisions.loss.functions.definition import LossFunctionState
from bayesdec._decisions.loss.functions.function import LossFunction
from bayesdec._decisions.loss.functions.integrated import IntegratedLoss
from bayesdec._decisions.loss.functions.outcomes import Outcomes
from bayesdec._decisions.loss.loss import Loss
from bayesdec._predictions.source import ALL, Draws, Selector
from bayesdec._predictions.state import Part, PredictionState

_ELEMENTWISE = (
    "It gets arrays that broadcast together, and must work on each entry alone: use np.where and "
    "np.maximum, not if, max or sum."
)
_MOST_TRIED = 100  # labels; beyond so many, they are amounts that one formula serves
_NARROW = 0.1  # a draw's scale, as a share of the averaged distribution's
_CORRELATED = 5.0  # standard errors of a correlation
_UNSAVED = (
    "This needs the loss function, but a file holds no code. Save with draws=True, and decide "
    "again: bd.decide(decision.predictive, loss)."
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

        def changed(value: object) -> Any:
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

    function: Callable[..., ArrayLike]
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
        if key in self._tried or len(self._tried) > _MOST_TRIED or np.prod(shape) < 2:
            return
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
        self._tried.add(key)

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


class CustomLoss(IntegratedLoss):
    """The function gets a class, and a listed action, as its label."""

    name = "function"

    def check(self) -> None:
        """It may take any labels."""

    def numbers(self, outcome: np.ndarray) -> np.ndarray:
        return outcome

    def value(
        self, y: np.ndarray, action: Action, rows: Selector, draws: Draws = ALL
    ) -> np.ndarray:
        arguments = self._arguments(y, action, rows, draws)
        if self.classes is None:
            return self._caller(arguments, rows)
        result = np.zeros((1, 1, 1))
        for k in np.flatnonzero(np.bincount(y.astype(np.intp).ravel())):
            label = self.classes[k : k + 1].tolist()[0]
            result = np.where(y == k, self._caller(arguments._replace(outcome=label), rows), result)
        return result

    def forbids(self, y: np.ndarray, action: Action, rows: slice, draws: Draws) -> np.ndarray:
        return self._caller.forbids(self._arguments(y, action, rows, draws))

    def on(self, part: Part) -> Outcomes:
        on = super().on(part)
        if self.n_draws and self.classes is None and isinstance(part.draws, slice):
            self._require_overlap(on)
        return on

    def store(self, record: Record) -> None:
        Loss.store(self, record)
        record.meta["loss"]["n_draws"] = self.n_draws

    @classmethod
    def restore(cls, record: Record, prediction: PredictionState) -> Loss:
        meta, actions = record.meta["loss"], record.axis("action")
        given = wrap(LossFunction, LossFunctionState(cls.name, None, actions))
        actions = pd.Index([], float) if actions is None else actions
        obs, classes, n_draws = prediction.obs, prediction.classes, meta["n_draws"]
        return UnsavedLoss(actions, meta["reject"], given, obs, classes, {}, ({}, None), n_draws)

    @cached_property
    def _caller(self) -> Caller:
        if (function := state_of(self.given).function) is None:
            raise InputError(_UNSAVED)
        return Caller(function, self.obs)

    def _arguments(self, y: np.ndarray, action: Action, rows: Selector, draws: Draws) -> Arguments:
        values = {name: self.price(name, rows) for name in self.by_row}
        values |= {name: each[draws][None, None] for name, each in self.drawn[0].items()}
        return Arguments(y, action, values)

    def _require_overlap(self, on: Outcomes) -> None:
        """Refuse values that follow draws too narrow for the cells which they all share."""
        block = on.block
        if block.family.is_discrete or block.held_atoms is not None:
            return
        with np.errstate(all="ignore"):
            centres, scales = block.family.location_scale()
            is_narrow = (block.average(scales) < _NARROW * block.warp.scale)[:, 0]
            if not is_narrow.any():
                return
            offsets = (centres[:, 0] - block.warp.centre) / block.warp.scale
            values = np.array([(v - v.mean()) / v.std() for v in self.drawn[0].values()])
            follows = np.abs(offsets @ values.T) > _CORRELATED * np.sqrt(values.shape[1])
        refuse_rows(
            is_narrow & follows.any(axis=1),
            self.obs[on.part.rows],
            "`per_draw` follows the parameters, which leave the outcome next to no noise,",
            "That cannot be integrated well. Compute each draw's loss, and use bd.decide_draws.",
        )


@dataclass(frozen=True, eq=False)
class UnsavedLoss(CustomLoss):
    """What comes back from a file in its place."""

    had_draws: int | None

    is_available = False

    @property
    def n_draws(self) -> int | None:
        return self.had_draws

    def tabulated(self) -> Loss:
        return self

    def on(self, part: Part) -> Outcomes:
        raise InputError(_UNSAVED)

    def labelled(self, prediction: PredictionState) -> LossFunction:
        raise AbsentError(_UNSAVED)

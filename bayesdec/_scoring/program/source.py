"""Sources that run a program on blocks of rows."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesdec._core.errors import InputError, first_line, listing
from bayesdec._distributions.categorical import Categorical
from bayesdec._distributions.kernels.dispatch import kernels_for
from bayesdec._distributions.numbers.numeric import Form
from bayesdec._distributions.numbers.simulations import Simulations, n_simulations
from bayesdec._predictions.source import (
    ALL,
    Draws,
    Envelope,
    Facts,
    LinearScores,
    Shortcuts,
    Source,
)
from bayesdec._scoring.program.analysis.layout import Layout
from bayesdec._scoring.program.bounding import bounding
from bayesdec._scoring.program.elementwise import Elementwise
from bayesdec._scoring.program.operations import Borrowed, Dot, Join, Reshape
from bayesdec._scoring.program.program import Lent, Program, Step, Values, select_draws

_WINDOW = 2**24  # scores kept at a time by a model that evaluates all its rows at once
_PASS = 2**21  # values that it computes at a time
_WINDOW_WIDTH = 16  # taken as the width of such a model


@dataclass(eq=False)
class ProgramSource(Source, Shortcuts):
    """Rows that are independent of each other. The program lacks only their `inputs`."""

    family: Any  # a class of the categorical family, or a Form
    layout: Layout
    program: Program
    lent: Lent
    inputs: Values
    n_obs: int
    n_sample: int

    def __post_init__(self) -> None:
        self._selected: tuple[Draws | None, Program, Program | None] = (None, self.program, None)

    @cached_property
    def facts(self) -> Facts:
        facts = Facts(self.layout.width)
        if self.borrowed:
            remark = f"It takes the slower, general route: PyTensor runs {listing(self.borrowed)}."
            facts = replace(facts, is_thread_safe=False, remarks=(remark,))
        return with_simulations(facts, self.family, self.n_sample)

    @property
    def borrowed(self) -> list[str]:
        """The operations that PyTensor runs for each block."""
        operations = (step.operation for step in self.program.steps.values())
        return sorted({each.name for each in operations if isinstance(each, Borrowed)})

    def block(self, rows: slice, draws: Draws = ALL) -> Any:
        if (unstacked := self._programs_for(draws)[1]) is None:
            return block_of(self.family, self.scores(rows, draws))
        with explaining(rows):
            parameters = unstacked.run(self.values_for(rows), self.lent)
        shape = (
            rows.stop - rows.start,
            1,
            self.n_sample if isinstance(draws, slice) else len(draws),
        )
        return self.family.of(
            [np.broadcast_to(each.astype(float, copy=False), shape) for each in parameters]
        )

    def scores(self, rows: slice | np.ndarray, draws: Draws = ALL) -> np.ndarray:
        """Compute the scores (obs, score, sample) of any rows."""
        program, values = self.program_for(draws), self.values_for(rows)
        with explaining(rows):
            (scores,) = program.run(values, self.lent)
        return self.filled(scores, len(values[self.layout.positions]), draws)

    def filled(self, scores: np.ndarray, n_rows: int, draws: Draws) -> np.ndarray:
        """Repeat scores that are alike for all rows, or under all draws."""
        n_sample = self.n_sample if isinstance(draws, slice) else len(draws)
        shape = (n_rows, self.layout.n_scores, n_sample)
        if scores.shape != shape:
            scores = np.broadcast_to(scores, shape)
        return np.ascontiguousarray(scores, float)

    def values_for(self, rows: slice | np.ndarray) -> dict[int, np.ndarray]:
        """Return the inputs of some rows."""
        axes = self.layout.axes
        values = {v: array[(*[ALL] * axes[v], rows)] for v, array in self.inputs.items()}
        n_rows = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        positions = {self.layout.positions: np.arange(n_rows, dtype=float)[:, None]}
        return values | positions

    def program_for(self, draws: Draws) -> Program:
        """Return the program for some draws."""
        return self._programs_for(draws)[0]

    def _programs_for(self, draws: Draws) -> tuple[Program, Program | None]:
        """Return the program for some draws, and any that gives a number's parameters unstacked.

        Both are kept for the next block.
        """
        held, program, unstacked = self._selected
        if draws is not held:
            program = self.program if draws is ALL else self.program.of_draws(draws)
            fast = {
                value: Step(_Compiled(name), step.inputs)
                for name in self._slow_functions
                for value, step in program.steps.items()
                if step.operation == Elementwise(name)
            }
            if fast and kernels_for(self.n_obs * self.layout.width, self.n_sample):
                program = replace(program, steps=program.steps | fast)
            unstacked, last = None, program.steps.get(program.outputs[0])
            if last and last.operation == Join(1) and isinstance(self.family, Form):
                is_whole = len(last.inputs) == self.layout.n_scores
                unstacked = program.towards(last.inputs) if is_whole else None
            self._selected = (draws, program, unstacked)
        return program, unstacked

    @property
    def _slow_functions(self) -> tuple[str, ...]:
        """The functions that take most of a network's time, or of a regression with a log link."""
        return ("tanh", "exp") if isinstance(self.family, Form) else ("tanh",)

    def linear(self) -> LinearScores | None:
        program = self.program
        reshape = program.steps.get(program.outputs[0])  # which is how folding ends
        product = program.steps.get(reshape.inputs[0]) if reshape else None
        if not (reshape and product and isinstance(reshape.operation, Reshape)):
            return None
        if product.operation != Dot():
            return None
        features, coefficients = product.inputs
        table, prepare = program.known.get(coefficients), program.towards([features])
        if table is None or table.shape[1:] != (self.layout.n_scores, self.n_sample):
            return None

        def features_of(rows: slice) -> np.ndarray:
            with explaining(rows):
                return prepare.run(self.values_for(rows), self.lent)[0][..., 0]

        return LinearScores(self.family, features_of, table)

    def envelope(self, weights: np.ndarray) -> Envelope | None:
        is_simple = self.layout.n_scores == 1 and not self.borrowed
        if not is_simple or (figures_of := bounding(self.program, weights)) is None:
            return None

        def of(rows: slice) -> np.ndarray:
            with explaining(rows):
                figures = figures_of(self.values_for(rows))
            return np.broadcast_to(figures[:, 0], (rows.stop - rows.start, 4)).T

        def narrowed(rows: np.ndarray) -> Source:
            inputs = self.values_for(rows)
            del inputs[self.layout.positions]
            return replace(self, inputs=inputs, n_obs=len(rows))

        per_row = sum(array.size for array in self.inputs.values()) // max(self.n_obs, 1)
        return Envelope(self.family, of, 4 * self.layout.width + 2 * per_row, narrowed)


@dataclass(eq=False)
class TrainingSource(Source):
    """The training rows of a model that can only evaluate all of them together.

    It goes through the draws a few at a time and keeps a window of rows, so memory is bounded.
    """

    family: Any  # a class of the categorical family, or a Form
    layout: Layout
    program: Program  # it lacks only the parameters
    lent: Lent
    parameters: Values
    n_obs: int
    n_sample: int

    def __post_init__(self) -> None:
        self._window: tuple[range, Draws, np.ndarray] | None = None

    @cached_property
    def facts(self) -> Facts:
        remark = "It takes the slower, general route: the model's rows cannot be evaluated apart."
        facts = Facts(_WINDOW_WIDTH, is_thread_safe=False, remarks=(remark,))
        return with_simulations(facts, self.family, self.n_sample)

    def block(self, rows: slice, draws: Draws = ALL) -> Any:
        return block_of(self.family, self.scores(rows, draws))

    def scores(self, rows: slice, draws: Draws = ALL) -> np.ndarray:
        """Compute the scores (obs, score, sample)."""
        held = self._window
        if (
            held is None
            or held[1] is not draws
            or not held[0].start <= rows.start < rows.stop <= held[0].stop
        ):
            held = self._fill(rows, draws)
        self._window = None if rows.stop == self.n_obs else held
        return held[2][rows.start - held[0].start : rows.stop - held[0].start]

    def _fill(self, rows: slice, draws: Draws) -> tuple[range, Draws, np.ndarray]:
        picks, n_scores = np.arange(self.n_sample)[draws], self.layout.n_scores
        stop = max(rows.stop, rows.start + _WINDOW // (n_scores * len(picks)))
        window = range(rows.start, min(stop, self.n_obs))
        scores = np.empty((len(window), n_scores, len(picks)))
        step = max(1, _PASS // max(self.n_obs * n_scores, self.layout.table_size))
        for start in range(0, len(picks), step):
            part = select_draws(self.parameters, picks[start : start + step])
            with explaining(slice(0, self.n_obs)):
                (whole,) = self.program.run(part, self.lent)
            scores[..., start : start + step] = (
                whole if len(whole) == 1 else whole[window.start : window.stop]
            )
        return window, draws, scores


def with_simulations(facts: Facts, family: Any, n_sample: int) -> Facts:
    """Add what holds of a family that is simulated, if it is one."""
    if not isinstance(family, Form) or family.name != Simulations.name:
        return facts
    size = n_simulations(n_sample)
    remarks = (*facts.remarks, f"Outcomes are simulated from the model, {size:,} times a draw.")
    return replace(facts, width=max(facts.width, size), is_thread_safe=False, remarks=remarks)


def block_of(family: type[Categorical] | Form, scores: np.ndarray) -> Any:
    """Build the distributions that scores describe, with NaN where they describe none."""
    return family(scores) if isinstance(family, Form) else family(scores).validated()


@contextlib.contextmanager
def explaining(rows: slice | np.ndarray) -> Iterator[None]:
    """Name the rows on which a program fails."""
    try:
        yield
    except (ArithmeticError, AssertionError, IndexError, ValueError) as error:
        where = f"{rows.start} to {rows.stop - 1}" if isinstance(rows, slice) else listing(rows)
        raise InputError(
            f"The model cannot be evaluated on the rows at positions {where}: {first_line(error)}"
        ) from error


class _Compiled(Elementwise):
    """The kernel of the same name."""

    def __call__(self, *values: np.ndarray) -> np.ndarray:
        return self.overwriting(list(values), [])

    def overwriting(self, values: list[np.ndarray], spare: list[np.ndarray]) -> np.ndarray:
        from bayesdec._distributions.kernels import classes as kernels

        result = np.array(values[0], float, order="C", copy=None if spare else True)
        getattr(kernels, self.function)(result.reshape(-1))
        return result

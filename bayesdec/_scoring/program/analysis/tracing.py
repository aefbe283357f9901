"""Following one axis back through a program, to learn what runs along it.

From the scores' first axis this finds the inputs with a value per row, and any step that mixes
rows. From the indexed axis of a table it finds a group's own parameters in the same way.
"""

import copy
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bayesdec._scoring.program.elementwise import Elementwise
from bayesdec._scoring.program.indexing import EVERY, Entry, Index
from bayesdec._scoring.program.operations import (
    Borrowed,
    Broadcast,
    Operand,
    Operation,
    Read,
    Reads,
    Reshape,
    Shape,
    ShapeOf,
    Transpose,
)
from bayesdec._scoring.program.program import Program, Step

OWN_ROW = "the row itself"  # the input that indexes parameters with a value per row


@dataclass(eq=False)
class Draft:
    """A program under construction, with the shapes that its values have on the training rows."""

    steps: dict[int, Step] = field(default_factory=dict)
    known: dict[int, np.ndarray] = field(default_factory=dict)
    outputs: tuple[int, ...] = ()
    shapes: dict[int, Shape] = field(default_factory=dict)
    parameters: dict[str, int] = field(default_factory=dict)
    data: dict[str, int] = field(default_factory=dict)
    ranges: set[int] = field(default_factory=set)  # known values that the graph counted out

    @property
    def program(self) -> Program:
        return Program.of(self.steps, self.known, self.outputs)

    def copy(self) -> "Draft":
        """Return a draft that can be changed apart from this one."""
        return Draft(**{name: copy.copy(value) for name, value in vars(self).items()})

    def leaf(self, shape: Shape) -> int:
        """Number a new value."""
        value = len(self.shapes)
        self.shapes[value] = shape
        return value

    def constant(self, array: np.ndarray) -> int:
        """Add a value that is the same under all draws."""
        value = self.leaf(array.shape)
        self.known[value] = np.asarray(array, bool if array.dtype == bool else float)[..., None]
        return value

    def add(self, operation: Operation, inputs: tuple[int, ...], shape: Shape) -> int:
        """Add a step."""
        value = self.leaf(shape)
        self.steps[value] = Step(operation, inputs)
        return value


@dataclass(eq=False)
class Trace:
    """What runs along an axis, and what stands in the way of changing its length."""

    positions: int  # a new input, which counts 0, 1, … along the axis
    axes: dict[int, int] = field(default_factory=dict)  # by value
    opened: dict[int, Step] = field(default_factory=dict)  # steps, rewritten for any length
    mixing: list[int] = field(default_factory=list)  # values in which entries meet
    guessed: list[int] = field(default_factory=list)  # steps that only an experiment can vouch for


def trace(draft: Draft, starts: Mapping[int, int], length: int) -> Trace:
    """Follow an axis of this `length` back from some values, given as value → axis."""
    return _Tracer(draft, starts, length).run()


class _Tracer:
    def __init__(self, draft: Draft, starts: Mapping[int, int], length: int) -> None:
        self.draft, self.length = draft, length
        self.program = Program.of(draft.steps, draft.known, starts)
        self.found = Trace(draft.leaf((length,)))
        self.reads: dict[int, set[int | Read]] = defaultdict(set)
        for value, axis in starts.items():
            self.reads[value].add(axis)
        long = {value for value in self.program.leaves if length in draft.shapes[value]}
        parameters = set(draft.parameters.values())
        self.from_data = self.program.dependents(long - parameters)
        self.from_latents = self.program.dependents(long & parameters)

    def run(self) -> Trace:
        for value, step in reversed(self.program.steps.items()):
            for read in self.reads[value] - {Read.ASIDE}:
                if isinstance(read, int):
                    self._follow(value, step, read)
                elif not isinstance(step.operation, ShapeOf):
                    self._pass_on(step, [Read.WHOLE] * len(step.inputs))
        for value in sorted(self.program.leaves):
            for axis in (read for read in self.reads[value] if isinstance(read, int)):
                # With a single row, any axis of length 1 looks like the rows.
                if self.length > 1 or value in self.draft.data.values():
                    self._settle(value, axis, is_rigid=True)
        return self.found

    def _follow(self, value: int, step: Step, axis: int) -> None:
        operands = [self._operand(each, step.inputs[0]) for each in step.inputs]
        operation, shape = step.operation, self.draft.shapes[value]
        reads = operation.trace(axis, operands, shape)
        if reads is None or shape[axis] % self.length:
            self.found.mixing.append(value)
            self._pass_on(step, [Read.WHOLE] * len(step.inputs))
            return
        self._pass_on(step, reads)
        if isinstance(operation, Borrowed) and axis >= operation.n_batch:
            self.found.guessed.append(value)
        inputs = tuple(
            self._positions(operand.counts, len(operand.shape)) if read is Read.POSITION else each
            for each, operand, read in zip(step.inputs, operands, reads, strict=True)
        )
        fills = isinstance(operation, Broadcast) and operands[0].shape[axis] == 1
        if fills:
            inputs += (self._positions(axis, len(shape)),)
        self._settle(value, axis, is_rigid=fills)
        opened = Step(operation.opened(axis), inputs)
        if opened != step:
            self.found.opened[value] = opened

    def _settle(self, value: int, axis: int, *, is_rigid: bool) -> None:
        """Record a value's axis. A rigid one must be the traced axis alone, and nothing else."""
        self.found.axes[value] = axis
        others = self.reads[value] - {axis, Read.ASIDE}
        if is_rigid and (others or self.draft.shapes[value][axis] != self.length):
            self.found.mixing.append(value)

    def _pass_on(self, step: Step, reads: Reads) -> None:
        for value, read in zip(step.inputs, reads, strict=True):
            if read is not Read.POSITION:
                self.reads[value].add(read)

    def _positions(self, axis: int | None, ndim: int) -> int:
        order = tuple(0 if i == axis else None for i in range(ndim))
        shape = tuple(self.length if i == axis else 1 for i in range(ndim))
        return self.draft.add(Transpose(order), (self.found.positions,), shape)

    def _operand(self, value: int, table: int) -> Operand:
        shape, origin = self.draft.shapes[value], value
        while origin in self.program.steps:
            operation, inputs = self.program.steps[origin]
            if not isinstance(operation, Transpose | Reshape):
                break
            origin = inputs[0]
        counts = None
        if self.length in shape and np.prod(shape) == self.length and self._counts(origin, table):
            counts = shape.index(self.length)
        return Operand(shape, counts, value in self.from_data)

    def _counts(self, value: int, table: int) -> bool:
        array = self.draft.known.get(value)
        if array is None or not np.array_equal(array.ravel(), np.arange(self.length)):
            return False
        # The user's own 0, 1, … into a parameter is a group index with one row per group.
        return value in self.draft.ranges or table not in self.from_latents


def freeze_lengths(draft: Draft, found: Trace, length: int) -> list[int]:
    """Make constants of the shapes that enter the arithmetic; return those that follow the axis.

    Borrowed steps keep theirs, since a scan over the rows has to count them.
    """
    program, steps = draft.program, draft.steps
    shapes = [value for value, step in program.steps.items() if isinstance(step.operation, ShapeOf)]
    others = Program({v: s for v, s in program.steps.items() if v not in shapes}, {}, ())
    borrowed = [value for value, step in steps.items() if isinstance(step.operation, Borrowed)]
    sources = [*draft.parameters.values(), *draft.data.values(), *borrowed, *found.axes]
    lengths = program.dependents(shapes) - others.dependents(sources)
    used = [
        value
        for reader, step in program.steps.items()
        if reader not in lengths and reader not in borrowed
        for value in step.inputs
        if value in lengths
    ]
    long = program.dependents(v for v in draft.data.values() if length in draft.shapes[v])
    axes = dict(found.axes)
    for value, (operation, inputs) in program.steps.items():  # some serve only to be measured
        along = [axes[each] for each in inputs if each in axes]
        if along and isinstance(operation, Elementwise):
            axes.setdefault(value, along[0])
    trained, longer = {}, {}
    for value in shapes:
        (measured,) = steps[value].inputs
        shape = np.array(draft.shapes[measured], float)
        grows = (shape % length == 0) & (measured in long)
        if measured in axes:
            grows = np.arange(len(shape)) == axes[measured]
        trained[value], longer[value] = shape[:, None], (shape * (1 + grows))[:, None]
    part = program.towards(used, stops=shapes)
    before, after = part.run(trained), part.run(longer)
    draft.known.update(zip(used, before, strict=True))
    return [v for v, a, b in zip(used, before, after, strict=True) if not np.array_equal(a, b)]


def open_arrays(draft: Draft, rows: Trace) -> dict[str, np.ndarray]:
    """Turn the known arrays with a value per row into inputs; return them by their new names.

    PyTensor makes a constant for each mention of an array, so equal ones become one input.
    """
    copies: dict[tuple, list[int]] = defaultdict(list)
    for value in sorted(draft.program.known.keys() & rows.axes.keys()):
        array = draft.known[value]
        copies[rows.axes[value], array.shape, array.dtype, array.tobytes()].append(value)
    first = {value: values[0] for values in copies.values() for value in values}
    for value, (operation, inputs) in draft.steps.items():
        draft.steps[value] = Step(operation, tuple(first.get(each, each) for each in inputs))
    draft.outputs = tuple(first.get(value, value) for value in draft.outputs)

    program, arrays = draft.program, {}
    drawn = program.dependents(draft.parameters.values())
    for value, *_ in copies.values():
        name = stem = f"array at {', '.join(_parameters_met(draft, program, drawn, value))}"
        count = 1
        while name in draft.data:
            count += 1
            name = f"{stem} ({count})"
        draft.data[name], arrays[name] = value, draft.known.pop(value)[..., 0]
    return arrays


def open_row_effects(draft: Draft, rows: Trace, n_train: int) -> dict[str, np.ndarray]:
    """Look up the parameters with a value per row by an index, as if each row were a group."""
    latents = {name: value for name, value in draft.parameters.items() if value in rows.axes}
    if not latents:
        return {}
    index = draft.data[OWN_ROW] = draft.leaf((n_train,))
    rows.axes[index] = 0
    for name, value in latents.items():
        shape = draft.shapes[value]
        entries: list[Entry] = [EVERY] * len(shape)
        entries[rows.axes[value]] = "array"
        draft.parameters[name] = draft.leaf(shape)
        draft.steps[value] = Step(Index(tuple(entries)), (draft.parameters[name], index))
    return {OWN_ROW: np.arange(n_train, dtype=float)}


def _parameters_met(draft: Draft, program: Program, drawn: set[int], value: int) -> list[str]:
    """Name the parameters in the first step that brings any together with a value."""
    reached = {value}
    for result, step in program.steps.items():
        if not reached.isdisjoint(step.inputs):
            if result in drawn:
                behind = program.towards([result]).leaves
                return [name for name, each in draft.parameters.items() if each in behind][:3]
            reached.add(result)
    return ["no parameter"]

"""Moving a lookup back through a program: `(a + b * u)[i]` becomes `a + b * u[i]`."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from bayesdec._scoring.program.analysis.tracing import Draft
from bayesdec._scoring.program.indexing import EVERY, Index
from bayesdec._scoring.program.operations import Borrowed, Operand
from bayesdec._scoring.program.program import Step

AtLeaf = Callable[[int, int], int | None]  # from a value and its axis, to its own lookup or None


def looked_up(draft: Draft, value: int, axis: int, index: int) -> int:
    """Add the step that takes some entries along one axis."""
    shape = draft.shapes[value]
    entries = tuple("array" if i == axis else EVERY for i in range(len(shape)))
    return draft.add(Index(entries), (value, index), _resized(draft, value, axis, index))  # type: ignore[arg-type]


def lifted(draft: Draft, value: int, axis: int, index: int, at_leaf: AtLeaf) -> int | None:
    """Add steps that compute only those entries. None means that `at_leaf` took up no leaf."""
    length = draft.shapes[value][axis]

    @cache
    def lift(value: int, axis: int) -> int | None:
        if (step := draft.steps.get(value)) is None:
            return at_leaf(value, axis)
        operation, shapes = step.operation, [draft.shapes[each] for each in step.inputs]
        reads = operation.trace(axis, list(map(Operand, shapes)), draft.shapes[value])
        along = {i: read for i, read in enumerate(reads or ()) if isinstance(read, int)}
        if isinstance(operation, Borrowed) or any(shapes[i][a] != length for i, a in along.items()):
            return None
        found = {i: lift(step.inputs[i], a) for i, a in along.items()}
        if all(each is None for each in found.values()):
            return None
        inputs = list(step.inputs)
        for i, own in found.items():
            inputs[i] = looked_up(draft, inputs[i], along[i], index) if own is None else own
        return draft.add(operation.opened(axis), tuple(inputs), _resized(draft, value, axis, index))

    return lift(value, axis)


def _resized(draft: Draft, value: int, axis: int, index: int) -> tuple[int, ...]:
    shape = draft.shapes[value]
    return (*shape[:axis], *draft.shapes[index], *shape[axis + 1 :])


def spread_arrays(draft: Draft, measured: dict[int, np.ndarray], n_train: int) -> None:
    """Lift each lookup of the rows into a table that is made from data, and look those data up.

    A group-level predictor so becomes an input with a value per row, which a new group has too.
    """

    def at_leaf(index: int, value: int, axis: int) -> int | None:
        if value in draft.parameters.values():
            return None
        array = measured[value].take(measured[index][:, 0].astype(np.intp), axis)
        measured[found := draft.constant(array[..., 0])] = array
        return found

    for value, (operation, inputs) in draft.program.steps.items():
        if not isinstance(operation, Index) or len(inputs) != 2:
            continue
        (table, index), (axis,) = inputs, operation.indexed_axes
        is_plain = not axis or not any(isinstance(entry, int) for entry in operation.entries)
        if is_plain and draft.shapes[index] == (n_train,):
            if (spread := lifted(draft, table, axis, index, partial(at_leaf, index))) is not None:
                rest = tuple(EVERY if entry == "array" else entry for entry in operation.entries)
                draft.steps[value] = Step(Index(rest), (spread,))

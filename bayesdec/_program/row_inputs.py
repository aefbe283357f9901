"""Making inputs of whatever a model holds for each of its training rows."""

from collections import defaultdict

import numpy as np

from bayesdec._program.indexing import EVERY, Entry, Index
from bayesdec._program.program import Program, Step
from bayesdec._program.tracing import Draft, Trace

OWN_ROW = "the row itself"  # the input that indexes parameters with a value per row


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

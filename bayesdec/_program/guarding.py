"""Running a program of unknown origin, so that no step takes more memory than it may."""

import math
from functools import partial

import numpy as np

from bayesdec._base.options import require_memory
from bayesdec._program.elementwise import Elementwise
from bayesdec._program.indexing import Index
from bayesdec._program.layout import Layout
from bayesdec._program.operations import Dot, Einsum, Join, Operation
from bayesdec._program.program import Lent


def guards(layout: Layout) -> Lent:
    """Return functions to take the place of all its steps, which check their sizes first."""
    programs = [*(lookup.index for lookup in layout.lookups), layout.program]
    steps = {value: step for program in programs for value, step in program.steps.items()}
    return {value: partial(_guarded, step.operation) for value, step in steps.items()}


def require_values(count: float) -> None:
    """Refuse an array of so many numbers, if it would not fit."""
    require_memory(8.0 * count, "Scoring with this saved fit", "Save it with fewer draws.")


def _guarded(operation: Operation, *values: np.ndarray) -> np.ndarray:
    require_values(_most_values(operation, values))
    result = operation(*values)
    require_values(result.size)  # a view costs nothing until it is read
    return result


def _most_values(operation: Operation, values: tuple[np.ndarray, ...]) -> float:
    """Bound the size of an operation's result."""
    n_sample = max(value.shape[-1] for value in values)
    if isinstance(operation, Elementwise):
        return np.broadcast(*values).size
    if isinstance(operation, Dot):
        return len(values[0]) * math.prod(values[1].shape[1:])
    if isinstance(operation, Einsum):
        lengths: dict[int, int] = {}
        for labels, value in zip(operation.inputs, values, strict=True):
            for label, length in zip(labels, value.shape, strict=False):
                lengths[label] = max(length, lengths.get(label, 0))
        return n_sample * math.prod(lengths[label] for label in operation.output)
    if isinstance(operation, Index):
        table, *indices = values
        kept = (n for axis, n in enumerate(table.shape) if axis not in operation.indexed_axes)
        return math.prod(kept) * (np.broadcast(*indices).size if indices else 1)
    sizes = [math.prod(value.shape[:-1]) for value in values]
    return n_sample * (sum(sizes) if isinstance(operation, Join) else sizes[0])

"""A fit in a saved file: writing it, and opening one of unknown origin safely."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from bayesdec._core.errors import (
    InputError,
    TooLargeError,
    first_line,
)
from bayesdec._core.io.files import FilePath
from bayesdec._core.io.record import Record
from bayesdec._core.io.schema import Heap
from bayesdec._core.options import require_memory
from bayesdec._scoring.format import SAVED_FIT
from bayesdec._scoring.program.analysis.layout import Layout
from bayesdec._scoring.program.elementwise import Elementwise
from bayesdec._scoring.program.indexing import Index
from bayesdec._scoring.program.operations import Dot, Einsum, Join, Operation
from bayesdec._scoring.program.program import Lent
from bayesdec._scoring.program.scorer import Scorer
from bayesdec._scoring.route import Predictor
from bayesdec._scoring.saved_fit import SavedFitState, SavedRoute, are_close

KIND = "SavedFit"
_TOLERANCE = 1e-8  # another machine, or another NumPy, rounds otherwise


def write_fit(saved: SavedFitState, path: FilePath) -> None:
    """Write it as one array of numbers, and a description."""
    record, heap = Record(KIND), Heap()
    record.meta["fit"] = SAVED_FIT.pack(saved, heap)
    record.put("numbers", heap.numbers, "position")
    record.write(path)


def restore_fit(record: Record) -> SavedFitState:
    """Return what was written, once it has given the right answers for its check rows."""
    try:
        require_memory(record["numbers"].nbytes, "This saved fit", "Save it with fewer draws.")
        saved = SAVED_FIT.unpack(record.meta["fit"], Heap(record["numbers"]))
        is_intact = saved.routes and all(map(_is_intact, saved.routes))
    except TooLargeError:
        raise
    except Exception as error:  # whatever an edit leads to
        raise InputError(
            f"The saved fit is damaged or was edited ({first_line(error)}). Save it again or, if a "
            "newer release saved it, upgrade bayesdec."
        ) from error
    if not is_intact:
        raise InputError(
            "The saved fit no longer gives the answers that it gave for its check rows, so it is "
            "damaged or was edited. Save it again."
        )
    return saved


def _is_intact(route: SavedRoute) -> bool:
    equals = route.equals and _guarded(route.equals)
    answers = replace(route, predictor=_guarded(route.predictor), equals=equals).answers()
    return route.labels() == route.check_labels and are_close(
        answers, route.check_answers, _TOLERANCE
    )


def _guarded(predictor: Predictor) -> Predictor:
    """Check the sizes that a file merely states, and have each step check its own."""
    scorer, layout, weights = predictor.scorer, predictor.scorer.layout, predictor.weights
    if not (scorer.n_sample == weights.n_sample and min(weights.n_chain, weights.n_draw) > 0):
        raise ValueError("its numbers of draws differ")
    priors = predictor.effects_of.by_input.values()  # type: ignore[attr-defined]
    effects = [effect.size for own in priors for effect in own.effects]
    require_values(scorer.n_sample * max(layout.width, layout.n_scores, sum(effects)))
    require_values(max((factor.size for factor in layout.factors.values()), default=0))
    guarded = Scorer(scorer.family, layout, guards(layout), scorer.draws, scorer.n_sample)
    return replace(predictor, scorer=guarded)


def guards(layout: Layout) -> Lent:
    """Return functions to take the place of all its steps, which check their sizes first."""
    programs = [*(lookup.index for lookup in layout.lookups), layout.program]
    steps = {value: step for program in programs for value, step in program.steps.items()}
    return {value: partial(_run_guarded, step.operation) for value, step in steps.items()}


def require_values(count: float) -> None:
    """Refuse an array of so many numbers, if it would not fit."""
    require_memory(8.0 * count, "Scoring with this saved fit", "Save it with fewer draws.")


def _run_guarded(operation: Operation, *values: np.ndarray) -> np.ndarray:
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

"""A fit in a saved file."""

from dataclasses import replace

from bayesdec._base.errors import InputError, TooLargeError, first_line
from bayesdec._base.options import require_memory
from bayesdec._io.files import FilePath
from bayesdec._io.record import Record
from bayesdec._io.schema import Heap
from bayesdec._program.guarding import guards, require_values
from bayesdec._program.scorer import Scorer
from bayesdec._serving.checking import are_close
from bayesdec._serving.format import SERVED
from bayesdec._serving.migration import migrated
from bayesdec._serving.predictor import Predictor
from bayesdec._serving.served import Route, Served

KIND = "SavedFit"
_TOLERANCE = 1e-8  # another machine, or another NumPy, rounds otherwise


def write_served(served: Served, path: FilePath) -> None:
    """Write it as one array of numbers, and a description."""
    record, heap = Record(KIND), Heap()
    record.meta["fit"] = SERVED.pack(served, heap)
    record.put("numbers", heap.numbers, "position")
    record.write(path)


def restore_served(record: Record) -> Served:
    """Return what was written, once it has given the right answers for its check rows."""
    try:
        require_memory(record["numbers"].nbytes, "This saved fit", "Save it with fewer draws.")
        served = SERVED.unpack(migrated(record.meta["fit"], record.format), Heap(record["numbers"]))
        is_intact = served.routes and all(map(_is_intact, served.routes))
    except TooLargeError:
        raise
    except Exception as error:  # whatever an edit leads to
        raise InputError(
            f"The saved fit is damaged or was edited ({first_line(error)}). Save it again."
        ) from error
    if not is_intact:
        raise InputError(
            "The saved fit no longer gives the answers that it gave for its check rows, so it is "
            "damaged or was edited. Save it again."
        )
    return served


def _is_intact(route: Route) -> bool:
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

"""Making plain data of a predictor, with no code and no training row in it."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from bayesdec._core.errors import (
    InputError,
    NoEstimateError,
    holding_warnings,
    listing,
)
from bayesdec._scoring.program.analysis.layout import Layout
from bayesdec._scoring.program.operations import Borrowed
from bayesdec._scoring.program.program import Program
from bayesdec._scoring.program.scorer import Scorer
from bayesdec._scoring.route import Predictor
from bayesdec._scoring.rows.input import Input
from bayesdec._scoring.rows.raw.columns import are_copies
from bayesdec._scoring.rows.reader import Reader
from bayesdec._scoring.saved_fit import Priors, SavedPriors

_FEWEST_ROWS = 10  # among which an array does not equal a column by chance


def detached(predictor: Predictor, reader: Reader) -> Predictor:
    """Compute all that depends on the parameters alone, but for the effects of new groups."""
    scorer, layout = predictor.scorer, predictor.scorer.layout
    priors = SavedPriors({name: _priors(predictor, name) for name in layout.factors})
    program = scorer.program_without(frozenset(priors.open_factors))
    _require_own_operations([program, *(lookup.index for lookup in layout.lookups)])
    _require_no_rows(program, reader)
    draws = {}
    for name in priors.open_factors:
        for effect, axis in layout.factors[name].effects.items():
            values = scorer.draws[effect]
            draws[effect] = (
                np.zeros_like(values.take([0], 1 + axis)) if name in reader.own_groups else values
            )
    layout = replace(
        _with_one_group(layout, reader.own_groups),
        program=program,
        parameters={name: layout.parameters[name] for name in draws},
    )
    scorer = Scorer(scorer.family, layout, {}, draws, scorer.n_sample)
    return replace(predictor, scorer=scorer, effects_of=priors)


def _priors(predictor: Predictor, name: str) -> Priors:
    with holding_warnings() as warnings:
        try:
            return Priors(predictor.effects_of(name), tuple(warnings))
        except InputError as error:
            return Priors([], (), str(error), isinstance(error, NoEstimateError))


def _with_one_group(layout: Layout, names: Collection[str]) -> Layout:
    """Forget the training rows' own effects, which no new row reads."""
    factors = {
        name: replace(factor, size=1 if name in names else factor.size)
        for name, factor in layout.factors.items()
    }
    lookups = tuple(
        replace(lookup, size=1) if set(lookup.inputs) <= set(names) else lookup
        for lookup in layout.lookups
    )
    return replace(layout, factors=factors, lookups=lookups)


def _require_own_operations(programs: list[Program]) -> None:
    operations = (step.operation for program in programs for step in program.steps.values())
    if borrowed := sorted({each.name for each in operations if isinstance(each, Borrowed)}):
        raise InputError(
            f"The model needs PyTensor to run {listing(borrowed)} on new rows, and a saved fit "
            "holds only arithmetic that NumPy can do. If that step depends on no parameter, "
            "compute it beforehand, as columns of the table. Otherwise write it with elementwise "
            "functions, sums, products and indexing; or keep the model's code and the draws, and "
            "rebuild the fit with bd.Fit(model, idata)."
        )


def _require_no_rows(program: Program, reader: Reader) -> None:
    n_train = 0 if reader.training is None else len(reader.training)
    shared = [spec.trained for spec in reader.inputs.values() if spec.axis is None]
    shared += [array[..., 0] for array in program.known.values() if array.shape[-1] == 1]
    measured = [spec for spec in reader.per_row if spec.groups is None]
    if n_train >= _FEWEST_ROWS and are_copies(list(_as_rows(shared, n_train)), measured):
        raise InputError(
            "The model compares each new row with its training rows, as a kernel does, and a saved "
            "fit holds no training row. Use basis functions or inducing points of your own, or "
            "keep the model's code and the draws, and rebuild the fit with bd.Fit(model, idata)."
        )


def _as_rows(arrays: list[np.ndarray], n_train: int) -> Iterator[Input]:
    for array in arrays:
        if n_train in array.shape and np.isfinite(array).all():
            yield Input("", array, array.shape.index(n_train))

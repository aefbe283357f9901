"""Making the routes of a saved fit, and checking each against the live model."""

from dataclasses import fields, replace

import numpy as np

from bayesdec._core.errors import BayesdecError, InputError, warn
from bayesdec._models.engine import Engine
from bayesdec._models.state import FitState, LiveRoute, Using
from bayesdec._scoring.detaching import detached
from bayesdec._scoring.format import ROUTE
from bayesdec._scoring.route import Route
from bayesdec._scoring.rows.made_up import ColumnValues
from bayesdec._scoring.saved_fit import SavedFitState, SavedRoute, are_close, scores_of

_TRIED, _CHECK_ROWS = 60, 6  # rows that are made up, and that are kept
_TOLERANCE = 1e-12


def export(fitted: FitState, using: object) -> SavedFitState:
    """Detach a fit from its model. A Binomial's classes stand without its forecast."""
    values = list(map(fitted.read_using, fitted.read_names(using)))
    routes: list[SavedRoute] = []
    for kind in fitted.engine.kinds:
        engine, is_answerable = fitted.engine.giving(kind), False
        try:
            engine.require_detachable(values[0].theta)
            rows = _check_rows(engine, values[0])
            is_answerable = True
            routes += [_route(fitted.route(kind, own, of_training=False), rows) for own in values]
        except InputError as error:
            if not routes:
                raise InputError(f"This fit cannot be saved. {error}") from error
            if is_answerable:
                warn(f"The saved fit gives classes, but no forecast. {error}")
    return SavedFitState(fitted.engine.target, fitted.is_numeric, routes)


def _check_rows(engine: Engine, values: Using) -> ColumnValues:
    """Make up rows, and keep some that the model does not refuse."""
    reader, predictor = engine.reader(values.theta).concealed(), engine.predictor(values.theta)
    columns, kept, errors = reader.made_up_rows(_TRIED), [], []

    def some(rows: list[int]) -> ColumnValues:
        axes = {spec.name: spec.axis for spec in reader.per_row}
        return {n: v.take(rows, axes[n] if v.ndim > 1 else 0) for n, v in columns.items()}  # type: ignore[index]

    for row in range(_TRIED if columns else 1):
        try:
            list(scores_of(some([row]), reader, predictor, []))
        except InputError as error:
            errors.append(error)
        else:
            kept.append(row)
        if len(kept) == _CHECK_ROWS:
            break
    if not kept:
        raise errors[0]
    return some(kept)


def _route(live: LiveRoute, rows: ColumnValues) -> SavedRoute:
    """Return a route as it will come back from a file."""
    engine, theta = live.engine, live.predictor
    reader, predictor = engine.reader(theta).concealed(), engine.predictor(theta)
    shared = {each.name: getattr(live, each.name) for each in fields(Route)}
    shared["predictor"] = detached(predictor, reader)
    shared["equals"] = live.equals and detached(engine.predictor(live.equals), reader)
    route = SavedRoute(
        **shared,
        reader=reader.detached(),
        check_rows=rows,
        check_answers=np.empty(0),
        check_labels=(),
    )
    route = ROUTE.copy(route)
    factors = route.predictor.effects_of.open_factors
    ours = scores_of(route.check_rows, route.reader, route.predictor, factors)
    theirs = scores_of(rows, reader, predictor, factors)
    if not all(are_close(*pair, _TOLERANCE) for pair in zip(ours, theirs, strict=True)):
        raise BayesdecError(
            "This fit cannot be saved: its copy answers otherwise than it does itself, so a file "
            "would give wrong predictions. Keep the model's code and the draws, and rebuild the "
            "fit with bd.Fit(model, idata)."
        )
    return replace(route, check_answers=route.answers(), check_labels=route.labels())

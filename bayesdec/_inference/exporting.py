"""Making the routes of a saved fit, and checking each against the live model."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayesdec._base.errors import BayesdecError, InputError, warn
from bayesdec._inference.engine import Engine
from bayesdec._inference.fitted import Fitted, Using
from bayesdec._rows.made_up import Columns
from bayesdec._serving.checking import are_close, scores_of
from bayesdec._serving.detaching import detached
from bayesdec._serving.format import ROUTE
from bayesdec._serving.predictor import Kind
from bayesdec._serving.served import Route, Served

_TRIED, _CHECK_ROWS = 60, 6  # rows that are made up, and that are kept
_TOLERANCE = 1e-12


def export(fitted: Fitted, using: Any) -> Served:
    """Detach a fit from its model. A Binomial's classes stand without its forecast."""
    by_name = {name: fitted.read_using(name) for name in fitted.read_names(using)}
    routes: list[Route] = []
    for kind in fitted.engine.kinds:
        engine, is_answerable = fitted.engine.giving(kind), False
        try:
            rows = _check_rows(engine, next(iter(by_name.values())))
            is_answerable = True
            routes += [_route(fitted, kind, name, own, rows) for name, own in by_name.items()]
        except InputError as error:
            if not routes:
                raise InputError(f"This fit cannot be saved. {error}") from error
            if is_answerable:
                warn(f"The saved fit gives classes, but no forecast. {error}")
    return Served(fitted.engine.target, fitted.is_numeric, routes)


def _check_rows(engine: Engine, values: Using) -> Columns:
    """Make up rows, and keep some that the model does not refuse."""
    reader, predictor = engine.reader(values.theta).concealed(), engine.predictor(values.theta)
    columns, kept, errors = reader.made_up_rows(_TRIED), [], []

    def some(rows: list[int]) -> Columns:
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


def _route(fitted: Fitted, kind: Kind, using: str, values: Using, rows: Columns) -> Route:
    """Return a route as it will come back from a file."""
    engine = fitted.engine.giving(kind)
    reader, predictor = engine.reader(values.theta).concealed(), engine.predictor(values.theta)
    route = Route(
        kind=kind,
        using=using,
        reader=reader.detached(),
        predictor=detached(predictor, reader),
        equals=detached(engine.predictor(values.equals), reader) if values.equals else None,
        units=engine.units if kind == "numbers" else None,
        censoring=fitted.censoring(of_training=False) if kind == "numbers" else None,
        draw_labels=values.theta.labels(),
        doubts=values.doubts,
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
            "This fit cannot be saved: its copy answers otherwise than it does itself. Keep the "
            "model's code and the draws, and rebuild the fit with bd.Fit(model, idata)."
        )
    return replace(route, check_answers=route.answers(), check_labels=route.labels())

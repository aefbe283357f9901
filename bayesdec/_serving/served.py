"""Served: the state behind a SavedFit. It is plain data throughout."""

import json
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._base.errors import InputError, listing, recording_warnings, warn
from bayesdec._forecast.units import Units
from bayesdec._io.label_codec import tagged
from bayesdec._predictive.cases import for_rows
from bayesdec._program.new_groups import Effect, NoHyperparametersError
from bayesdec._rows.group_labels import NewGroups
from bayesdec._rows.made_up import Columns
from bayesdec._rows.reader import Reader
from bayesdec._serving.answering import Answerer, read_names
from bayesdec._serving.checking import answers_of
from bayesdec._serving.determined import ESTIMATES, require_determined
from bayesdec._serving.predictor import Kind, Predictor

_ABSENT = {
    "classes": "This saved fit gives no classes. Use its forecast or forecasts, and cut() them.",
    "numbers": "This saved fit gives no forecast. Use its predictive or candidates.",
}


@dataclass(frozen=True, eq=False)
class Priors:
    """What a live fit said when it was asked for the priors of a factor's new groups."""

    effects: list[Effect]
    doubts: tuple[str, ...]
    refusal: str | None = None
    lacks_estimate: bool = False  # the refusal is of this plug-in alone


@dataclass(frozen=True, eq=False)
class SavedPriors:
    """Says the same again, for each factor."""

    by_input: dict[str, Priors]

    @property
    def open_factors(self) -> list[str]:
        return [name for name, priors in self.by_input.items() if priors.refusal is None]

    def __call__(self, name: str) -> list[Effect]:
        priors = self.by_input[name]
        if priors.refusal is not None:
            raise (NoHyperparametersError if priors.lacks_estimate else InputError)(priors.refusal)
        for message in priors.doubts:
            warn(message)
        return priors.effects


@dataclass(frozen=True, eq=False)
class Route:
    """From a user's table to one kind of prediction, under one set of parameter values."""

    kind: Kind
    using: str
    reader: Reader
    predictor: Predictor
    equals: Predictor | None  # estimates that fit as well, if the one is not identified
    units: Units | None
    censoring: np.ndarray | None  # (1, 2) the bounds of every new row, as in `Carried`
    draw_labels: pd.Index | None
    doubts: tuple[str, ...]
    check_rows: Columns  # made up
    check_answers: np.ndarray
    check_labels: tuple[str, ...]  # what the answers are of

    def answers(self) -> np.ndarray:
        """Compute what `check_answers` should hold."""
        predictors: list[Any] = [self.predictor, *([self.equals] if self.equals else [])]
        return np.concatenate(
            [
                answers_of(self.check_rows, self.reader, each, each.effects_of.open_factors)
                for each in predictors
            ]
        )

    def labels(self) -> tuple[str, ...]:
        """Compute what `check_labels` should hold."""
        labels = self.predictor.labels
        if not isinstance(labels, str):
            return tuple(json.dumps(tagged(label)) for label in labels)
        return (
            (labels,) if self.units is None else (labels, json.dumps(tagged(astuple(self.units))))
        )


@dataclass(frozen=True, eq=False)
class Served(Answerer):
    """The routes of a fit, with those of its default kind first."""

    target: str
    gives_numbers: bool
    routes: list[Route]

    @property
    def is_numeric(self) -> bool:
        return self.gives_numbers

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(route.using for route in self.routes))

    def read_names(self, using: Any) -> list[str]:
        if using is None:
            return self.names
        for name in [using] if isinstance(using, str) or not np.iterable(using) else using:
            self._require_saved(name)
        return read_names(using, self.names)

    def describe_inputs(self) -> list[tuple]:
        return self.routes[0].reader.describe()

    def predict(
        self, data: Any, using: Any, new_groups: Any = "error", kind: Kind = "classes"
    ) -> Any:
        new_groups, route = NewGroups.read(new_groups), self._route(kind, using)
        if data is None and route.reader.per_row:
            raise InputError(
                "A saved fit holds no training rows. Pass the rows to score as `data`."
            )
        with recording_warnings() as doubts:
            rows = route.reader.read({} if data is None else data, new_groups)
            prediction: Any = route.predictor.predict(rows)
        if route.equals is not None:
            require_determined(ESTIMATES[using], route.equals.predict(rows))
        prediction = replace(prediction, censoring=for_rows(route.censoring, prediction.n_obs))
        if route.units is not None:
            prediction = route.units.applied(prediction)
        return replace(prediction, draw_labels=route.draw_labels, doubts=(*route.doubts, *doubts))

    def with_prepare(self, prepare: Any) -> "Served":
        """Give every route the user's `prepare` again, once it has been checked."""
        routes = []
        for route in self.routes:
            if route.reader.preparation is None:
                raise InputError("This fit was saved without `prepare`. Load it without one.")
            reader = replace(
                route.reader, preparation=route.reader.preparation.with_function(prepare)
            )
            routes.append(replace(route, reader=reader))
        return replace(self, routes=routes)

    def _route(self, kind: Kind, using: Any) -> Route:
        self._require_saved(using)
        for route in self.routes:
            if (route.kind, route.using) == (kind, using):
                return route
        raise InputError(_ABSENT[kind])

    def _require_saved(self, using: Any) -> None:
        if not isinstance(using, str) or using not in self.names:
            given = repr(using) if isinstance(using, str) else f"a {type(using).__name__}"
            raise InputError(
                f"`using` must be among {listing(self.names)}, with which this fit was saved; got "
                f'{given}. Name others when saving, as in to_netcdf(path, using=("bayes", "map")).'
            )

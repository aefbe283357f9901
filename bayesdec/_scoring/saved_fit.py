"""SavedFit: a fit that is plain data throughout, and shows by its check rows that it is intact."""

import json
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from bayesdec._core.errors import (
    InputError,
    counted,
    holding_warnings,
    listing,
    warn,
)
from bayesdec._core.io.label_codec import tagged
from bayesdec._core.result import Display
from bayesdec._predictions.source import ALL
from bayesdec._predictions.state import PredictionState
from bayesdec._scoring.base_fit import BaseFit, BaseFitState, read_names
from bayesdec._scoring.program.new_groups import Effect, NewGroupSource, NoHyperparametersError
from bayesdec._scoring.program.source import block_of
from bayesdec._scoring.route import OutcomeKind, Predictor, Route
from bayesdec._scoring.rows.group_labels import NewGroups
from bayesdec._scoring.rows.made_up import ColumnValues
from bayesdec._scoring.rows.prepare.calling import Prepare
from bayesdec._scoring.rows.reader import Reader, Rows

_ABSENT = {
    "classes": "This saved fit gives no classes. Use its forecast or forecasts, and cut() them.",
    "numbers": "This saved fit gives no forecast. Use its predictive or candidates.",
}
_NODE = 0.5  # the standard normal value at which a new group's effects are read


@dataclass(frozen=True, eq=False)
class Priors:
    """What a live fit said when it was asked for the priors of a factor's new groups."""

    effects: list[Effect]
    warnings: tuple[str, ...]
    refusal: str | None = None
    lacks_estimate: bool = False  # the refusal is of this plug-in alone


@dataclass(frozen=True, eq=False)
class SavedPriors:
    """Repeats each factor's `Priors` when asked: its effects and warnings, or its refusal."""

    by_input: dict[str, Priors]

    @property
    def open_factors(self) -> list[str]:
        return [name for name, priors in self.by_input.items() if priors.refusal is None]

    def __call__(self, name: str) -> list[Effect]:
        priors = self.by_input[name]
        if priors.refusal is not None:
            raise (NoHyperparametersError if priors.lacks_estimate else InputError)(priors.refusal)
        for message in priors.warnings:
            warn(message)
        return priors.effects


@dataclass(frozen=True, eq=False)
class SavedRoute(Route[Predictor]):
    """A route that is plain data, with its answers for some rows."""

    reader: Reader
    check_rows: ColumnValues  # made up
    check_answers: np.ndarray
    check_labels: tuple[str, ...]  # what the answers are of

    def find_reader(self) -> Reader:
        return self.reader

    def score(self, predictor: Predictor, data: object, new_groups: NewGroups) -> PredictionState:
        if not isinstance(data, Rows):
            data = self.reader.read({} if data is None else data, new_groups)
        return predictor.predict(data)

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
class SavedFitState(BaseFitState):
    """The routes of a fit, with those of its default kind first."""

    target: str
    gives_numbers: bool
    routes: list[SavedRoute]

    @property
    def is_numeric(self) -> bool:
        return self.gives_numbers

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(route.using for route in self.routes))

    def read_names(self, using: object) -> list[str]:
        if using is None:
            return self.names
        for name in [using] if isinstance(using, str) or not np.iterable(using) else using:
            self._require_saved(name)
        return read_names(using, self.names)

    def describe_inputs(self) -> list[tuple]:
        return self.routes[0].reader.describe()

    def route(self, kind: OutcomeKind, using: object, *, of_training: bool) -> Route:
        self._require_saved(using)
        found = next((r for r in self.routes if (r.kind, r.using) == (kind, using)), None)
        if found is None:
            raise InputError(_ABSENT[kind])
        if of_training and found.reader.per_row:
            raise InputError(
                "A saved fit holds no training rows. Pass the rows to score as `data`."
            )
        return found

    def with_prepare(self, prepare: Prepare) -> "SavedFitState":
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

    def _require_saved(self, using: object) -> None:
        if not isinstance(using, str) or using not in self.names:
            given = repr(using) if isinstance(using, str) else f"a {type(using).__name__}"
            raise InputError(
                f"`using` must be among {listing(self.names)}, with which this fit was saved; got "
                f'{given}. Name others when saving, as in to_netcdf(path, using=("bayes", "map")).'
            )


class SavedFit(BaseFit[SavedFitState]):
    """What `load` gives for a file from `Fit.to_netcdf`. It needs no PyMC, PyTensor or Bambi.

    It reads tables and answers for them as the fit did, with the same uncertainty and new
    groups. Its repr repeats any warnings about that fit.

    Examples
    --------
    >>> import bayesdec as bd, numpy as np, pymc as pm, tempfile
    >>> with pm.Model() as model:
    ...     y = pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=[1, 1, 1, 0])
    >>> fit = bd.fit_grid(model, bd.grid(p=np.linspace(0, 1, 101)), ["dry", "wet"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.to_netcdf(f"{folder}/fit.nc", using=("bayes", "map"))
    ...     saved = bd.load(f"{folder}/fit.nc")
    >>> saved
    SavedFit of 'y': ['bayes', 'map'], with 101 points, for the outcomes ['dry', 'wet']
    >>> saved.predictive().mean().values.round(3)
    array([[0.375, 0.625]])
    """

    _built_by = "bd.load(path), after fit.to_netcdf(path)"

    def _display(self) -> Display:
        state, first = self._state, self._state.routes[0].predictor
        weights = max((route.predictor.weights for route in state.routes), key=lambda w: w.n_sample)
        held = counted(weights.n_sample, "draw" if weights.kind == "sampled" else "point")
        if isinstance(first.labels, str):
            units = state.routes[0].units
            gives = f"{first.labels} forecasts{f' in units of {units.column!r}' if units else ''}"
        else:
            gives = f"the outcomes {listing(first.labels)}"
        warnings = dict.fromkeys(text for route in state.routes for text in route.warnings)
        title = f"SavedFit of {state.target!r}: {state.names}, with {held}, for {gives}"
        return title, None, [f"Warning: {text}" for text in warnings]


def scores_of(
    columns: ColumnValues, reader: Reader, predictor: Predictor, open_factors: list[str]
) -> Iterator[np.ndarray]:
    """Yield scores (obs, score, sample): of the rows, then as if each factor's group were new.

    Nothing is integrated, so a better rule of quadrature will not make an old file look damaged.
    """
    with holding_warnings():
        rows = reader.read_made_up(columns)
        variants = [rows, *(_with_new_group(rows, predictor, name) for name in open_factors)]
        sources = [predictor.predict(each).source for each in variants]
    for source in sources:
        yield _scores(source, len(rows.obs))


def answers_of(
    columns: ColumnValues, reader: Reader, predictor: Predictor, open_factors: list[str]
) -> np.ndarray:
    """Reduce those scores, and any probabilities, to their mean and their first and last draw."""
    answers = []
    with np.errstate(all="ignore"):
        for scores in scores_of(columns, reader, predictor, open_factors):
            if not isinstance(predictor.labels, str):
                probabilities = block_of(predictor.scorer.family, scores).probabilities()
                scores = np.concatenate([scores, probabilities], axis=1)
            answers += [predictor.weights.mean(scores), scores[..., 0], scores[..., -1]]
    return np.concatenate(answers, axis=None)


def are_close(ours: np.ndarray, theirs: np.ndarray, tolerance: float) -> bool:
    """Tell whether two sets of answers agree, also in where they are NaN."""
    return ours.shape == theirs.shape and bool(
        np.allclose(ours, theirs, rtol=tolerance, atol=tolerance, equal_nan=True)
    )


def _with_new_group(rows: Rows, predictor: Predictor, name: str) -> Rows:
    index = np.full(len(rows.obs), float(predictor.scorer.layout.factors[name].size))
    return Rows(rows.arrays | {name: index}, rows.obs, rows.open_factors | {name})


def _scores(source: Any, n_obs: int) -> np.ndarray:
    if not isinstance(source, NewGroupSource):
        return source.scores(slice(0, n_obs))
    scores = np.array(_scores(source.base, n_obs))
    for part in source.parts:
        rows = np.flatnonzero(part.members)
        scores[rows] = part.conditional(rows, ALL)(np.full(part.size, _NODE))
    return scores

"""The one route from a user's rows to their prediction, for a live fit and for a saved one."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, Self, TypeVar

import numpy as np
import pandas as pd

from bayesdec._core.errors import (
    InputError,
    NoEstimateError,
    holding_warnings,
    listing,
    recording_warnings,
)
from bayesdec._core.weights import Weights
from bayesdec._distributions.numbers.numeric import Numeric
from bayesdec._predictions.cases import for_rows
from bayesdec._predictions.classes.state import PredictiveState
from bayesdec._predictions.numbers.state import ForecastState
from bayesdec._predictions.numbers.units import Units
from bayesdec._predictions.source import Source
from bayesdec._predictions.state import PredictionState
from bayesdec._scoring.program.new_groups import Effect, NewFactor, with_new_groups
from bayesdec._scoring.program.scorer import COUPLED, Scorer, rows_are_independent
from bayesdec._scoring.rows.group_labels import NewGroups
from bayesdec._scoring.rows.reader import Reader, Rows

Scoring = TypeVar("Scoring")
OutcomeKind = Literal["classes", "numbers"]
# By the value of `using`.
ESTIMATES = {
    "map": "MAP",
    "mle": "MLE",
    "marginal_map": "marginal MAP",
    "marginal_mle": "marginal MLE",
}
_UNSETTLED = 1e-4  # a gap between the probabilities of equally good estimates that matters


@dataclass(frozen=True, eq=False)
class Predictor:
    """A scorer, and what its scores and its draws stand for."""

    scorer: Scorer
    weights: Weights
    labels: pd.Index | str  # the classes, or a number's family in words
    effects_of: Callable[[str], list[Effect]]  # a new group's priors, by the input of its factor
    standardized: tuple[str, ...]  # parameters that stand for standard normal ones

    def predict(self, rows: Rows) -> PredictiveState | ForecastState:
        """Score some rows. Unseen groups are numbered on from the known ones."""
        scorer, (arrays, obs, open_factors), codes = self.scorer, rows, {}
        for name, factor in scorer.layout.factors.items():
            index = arrays[name]
            unseen = (index >= factor.size) & (index == np.floor(index))
            if name in open_factors and unseen.any():
                codes[name] = np.where(unseen, index - factor.size, -1).astype(int)
                arrays = arrays | {name: np.where(unseen, 0, index)}
            elif len(obs) and not set(self.standardized).isdisjoint(factor.effects):
                raise InputError(
                    f"The rows' own effects {listing(self.standardized)} were drawn around the "
                    "training inputs, so they cannot be kept in a what-if. Pass every input, and "
                    'new_groups="marginalize".'
                )
        scorer.check_groups(arrays, obs)
        source = scorer.source(arrays, len(obs))
        if scorer.layout.guessed and not rows_are_independent(source):
            raise InputError(COUPLED)
        if not codes:
            return prediction_state(source, self.weights, obs, self.labels)
        factors = [NewFactor(name, own, self.effects_of(name)) for name, own in codes.items()]
        opened = with_new_groups(source, scorer, arrays, factors)
        return prediction_state(opened, self.weights, obs, self.labels)


@dataclass(frozen=True, eq=False)
class Route(ABC, Generic[Scoring]):
    """From a user's rows to one kind of prediction, under one set of parameter values."""

    kind: OutcomeKind
    using: str
    predictor: Scoring
    equals: Scoring | None  # estimates that fit as well, if the one is not identified
    units: Units | None
    censoring: np.ndarray | None  # (1 or obs, 2) as in `Metadata`
    draw_labels: pd.Index | None
    warnings: tuple[str, ...]  # about the fit

    @abstractmethod
    def find_reader(self) -> Reader:
        """Return the reader of new rows, or say why there can be none."""

    def continuing(self, data: object, *, ahead: bool, seed: int) -> Self:
        """Return the route for these rows, which may follow the training rows."""
        return self

    def carried(self) -> frozenset[str] | None:
        """Name the inputs that reach later rows, if the rows are ordered."""
        return None

    def training_outcomes(self) -> np.ndarray | None:
        """Return each training row's number in a user's units, or its classes' summed positions."""
        return None

    @abstractmethod
    def score(self, predictor: Scoring, data: object, new_groups: NewGroups) -> PredictionState:
        """Read the rows, and predict on the model's own scale."""

    def predict(self, data: object, new_groups: NewGroups) -> PredictionState:
        with recording_warnings() as warnings:
            prediction = self.score(self.predictor, data, new_groups)
        if self.equals is not None:
            with holding_warnings():  # the same rows have given theirs
                equals = self.score(self.equals, data, new_groups)
            require_determined(ESTIMATES[self.using], equals)
        return self.finished(prediction, warnings)

    def finished(self, prediction: Any, warnings: list[str]) -> PredictionState:
        """Add what the fit knows of a prediction, and put a forecast in the table's units."""
        inputs = {}
        with contextlib.suppress(InputError), holding_warnings():
            inputs = self.find_reader().domains
        prediction = replace(
            prediction,
            inputs=inputs,
            censoring=for_rows(self.censoring, prediction.n_obs),
            draw_labels=self.draw_labels,
            warnings=(*self.warnings, *warnings),
        )
        return prediction if self.units is None else self.units.applied(prediction)


def prediction_state(
    source: Source, weights: Weights, obs: pd.Index, labels: pd.Index | str
) -> PredictiveState | ForecastState:
    """Build the state of a Forecast, if `labels` names a family, or else of a Predictive."""
    if isinstance(labels, str):
        return ForecastState(source, weights, obs, labels)
    return PredictiveState(source, weights, obs, labels)


def require_determined(name: str, equals: PredictionState) -> None:
    """Refuse rows on which equally good estimates, the draws of `equals`, predict differently."""
    unsettled = (disagreement(equals, logs=False)[1] > _UNSETTLED).any(axis=1)
    if unsettled.any():
        raise NoEstimateError(
            f"There is no single {name} prediction for rows {listing(equals.obs[unsettled])}: "
            "parameters that fit the training data equally well disagree there. Such rows belong "
            "to a group without training rows, or break a collinearity of the training features."
        )


def disagreement(equals: PredictionState, *, logs: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest value over the draws and their range, each (obs, value)."""
    width = 2 if equals.classes is None else equals.n_value
    largest, gap = (np.empty((equals.n_obs, width)) for _ in range(2))

    def work(rows: slice) -> None:
        block = equals.source.block(rows)
        if equals.classes is None:
            values = _telling_moments(block, logs=logs)
        else:
            values = block.log_probabilities() if logs else block.probabilities()
        largest[rows] = values.max(axis=2)
        with np.errstate(invalid="ignore"):
            gap[rows] = np.where(np.isfinite(values).all(axis=2), np.ptp(values, axis=2), 0.0)

    equals.for_each_block(work, "Checking the estimate")
    return largest, gap


def _telling_moments(block: Numeric, *, logs: bool) -> np.ndarray:
    """Return what stands for a number's probabilities: it moves as far, and saturates alike."""
    with np.errstate(all="ignore"):
        centre, scale = np.broadcast_arrays(*block.location_scale())
        at = centre[..., :1] + scale[..., :1] * np.array([[-1.0], [1.0]])
        return np.repeat(2 * np.log(scale), 2, axis=1) if logs else block.tails(at)[0]

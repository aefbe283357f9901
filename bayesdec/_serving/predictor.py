"""Predictor: from rows that have been read to their distributions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from bayesdec._base.errors import InputError, listing
from bayesdec._forecast.forecasting import Forecasting
from bayesdec._predictive.prediction import Prediction
from bayesdec._predictive.source import Source
from bayesdec._predictive.weights import Weights
from bayesdec._program.independence import COUPLED, rows_are_independent
from bayesdec._program.marginal import with_new_groups
from bayesdec._program.new_groups import Effect, NewFactor
from bayesdec._program.scorer import Scorer
from bayesdec._rows.reader import Rows

Kind = Literal["classes", "numbers"]


@dataclass(frozen=True, eq=False)
class Predictor:
    """A scorer, and what its scores and its draws stand for."""

    scorer: Scorer
    weights: Weights
    labels: pd.Index | str  # the classes, or a number's family in words
    effects_of: Callable[[str], list[Effect]]  # a new group's priors, by the input of its factor
    standardized: tuple[str, ...]  # parameters that stand for standard normal ones

    def predict(self, rows: Rows) -> Prediction | Forecasting:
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
            return as_scored(source, self.weights, obs, self.labels)
        factors = [NewFactor(name, own, self.effects_of(name)) for name, own in codes.items()]
        opened = with_new_groups(source, scorer, arrays, factors)
        return as_scored(opened, self.weights, obs, self.labels)


def as_scored(
    source: Source, weights: Weights, obs: pd.Index, labels: pd.Index | str
) -> Prediction | Forecasting:
    """Build the state of a Forecast, if `labels` names a family, or else of a Predictive."""
    if isinstance(labels, str):
        return Forecasting(source, weights, obs, labels)
    return Prediction(source, weights, labels, obs)

"""Joining the predictions of several folds into one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._base.errors import InputError
from bayesdec._base.labels import match_labels
from bayesdec._base.result import state_of
from bayesdec._families.categorical import Log
from bayesdec._families.family import Family
from bayesdec._families.numbers.joining import joined
from bayesdec._forecast.forecast import Forecast
from bayesdec._forecast.forecasting import Forecasting
from bayesdec._predictive.prediction import Prediction
from bayesdec._predictive.predictive import Predictive
from bayesdec._predictive.source import ALL, Draws, Source


def join_folds(
    parts: list[Any], tests: list[np.ndarray], obs: pd.Index, **carried: Any
) -> Predictive | Forecast:
    """Put each fold's test rows back in their places."""
    folds = [state_of(part) for part in parts]
    first = folds[0]
    shapes = {(fold.weights.kind, fold.weights.n_chain, fold.weights.n_draw) for fold in folds}
    if len(shapes) > 1:
        raise InputError(f"Every fold must have the same chains and draws, got {sorted(shapes)}.")
    families = {
        getattr(fold, "family", "classes").removesuffix(" before censoring") for fold in folds
    }
    if len(families) > 1:
        raise InputError(f"Every fold must have the same family, got {sorted(families)}.")
    orders = [
        match_labels(fold.classes, first.classes, "Each fold", "outcomes")
        for fold in folds
        if fold.classes is not None
    ]
    source = _Folds(folds, tests, orders)
    weights = (
        first.weights if first.weights.kind == "point" else first.weights.by_row(source.log_weights)
    )
    doubts = tuple(dict.fromkeys(doubt for fold in folds for doubt in fold.doubts))
    if first.classes is None:
        return Forecast(Forecasting(source, weights, obs, first.family, doubts=doubts, **carried))
    return Predictive(Prediction(source, weights, first.outcomes, obs, doubts=doubts, **carried))


@dataclass(frozen=True, eq=False)
class _Folds(Source):
    """The rows of several predictions, interleaved."""

    folds: list[Any]
    tests: list[np.ndarray]  # the sorted positions of each one's rows
    orders: list[np.ndarray]  # of each one's classes, if they have any

    @property
    def width(self) -> int:
        return max(fold.source.width for fold in self.folds)

    @property
    def rounding(self) -> float:
        return max(fold.source.rounding for fold in self.folds)

    @property
    def is_thread_safe(self) -> bool:
        return all(fold.source.is_thread_safe for fold in self.folds)

    def block(self, rows: slice, draws: Draws = ALL) -> Family:
        first = self.folds[0]
        if first.classes is None:
            parts = [
                (at, self.folds[i].source.block(own, draws)) for i, own, at in self._shares(rows)
            ]
            return joined(parts, rows.stop - rows.start)
        n_sample = len(np.arange(first.n_sample)[draws])
        scores = np.empty((rows.stop - rows.start, first.n_outcome, n_sample))
        for i, own, at in self._shares(rows):
            scores[at] = (
                self.folds[i].source.block(own, draws).log_probabilities()[:, self.orders[i]]
            )
        return Log(scores)

    def log_weights(self, rows: slice) -> np.ndarray:
        """Return the weights (obs, sample) of each row's own fold."""
        logs = np.empty((rows.stop - rows.start, self.folds[0].n_sample))
        for i, own, at in self._shares(rows):
            logs[at] = self.folds[i].weights.of(own).logs()
        return logs

    def _shares(self, rows: slice) -> Iterator[tuple[int, slice, np.ndarray]]:
        """Yield each fold that has some of these rows: which of its own, and where they go."""
        for i, test in enumerate(self.tests):
            own = slice(*map(int, np.searchsorted(test, [rows.start, rows.stop])))
            if own.start < own.stop:
                yield i, own, test[own] - rows.start

"""What is made from a forecast: classes by cutting it, and a forecast given survival so far."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import scipy

from bayesdec._core.arrays import refuse_rows
from bayesdec._core.weights import Weights
from bayesdec._distributions.categorical import Categorical, Log
from bayesdec._distributions.numbers.composite.composed import Truncated
from bayesdec._distributions.numbers.numeric import Numeric, log_difference
from bayesdec._predictions.classes.state import PredictiveState
from bayesdec._predictions.numbers.state import ForecastState, checked
from bayesdec._predictions.source import ALL, Draws, Facts, Shortcuts, Wrapper

_CANCELLED = 1e-6  # a difference of tails that is a smaller share of them is left to the draws


def cut(forecast: ForecastState, edges: np.ndarray, outcomes: pd.Index) -> PredictiveState:
    """Turn the ranges between rising edges into classes."""
    source = _Cut(forecast.source, edges, forecast.weights, forecast.obs, forecast.effort)
    fields = (source, forecast.weights, forecast.obs, outcomes)
    return PredictiveState(*fields, draw_labels=forecast.draw_labels, **forecast.metadata())


def given_above(forecast: ForecastState, above: np.ndarray) -> ForecastState:
    """Condition each row on Y > above, which also tells something about the parameters."""
    weights = forecast.weights
    if weights.n_sample > 1:
        weights = weights.by_row(partial(_log_weights_above, forecast, above))
    return replace(forecast, source=_Above(forecast.source, above), weights=weights)


def _log_weights_above(forecast: ForecastState, above: np.ndarray, rows: slice) -> np.ndarray:
    with np.errstate(all="ignore"):
        family, logs = forecast.averaged(rows).family, forecast.weights.of(rows).logs()
        survival = family.log_tails(above[rows, None, None])[1][:, 0]
        logs = np.where(logs > -np.inf, logs + survival, -np.inf)
        total = scipy.special.logsumexp(logs, axis=1, keepdims=True)
    problem = "No draw gives any probability to an outcome above `above`"
    refuse_rows(~(total > -np.inf), forecast.obs[rows], problem, "Check its unit.")
    return logs - total


@dataclass(frozen=True, eq=False)
class _Above(Wrapper):
    above: np.ndarray

    def block(self, rows: slice, draws: Draws = ALL) -> Numeric:
        low, high = self.above[rows, None, None], np.full((1, 1, 1), np.inf)
        return self.base.block(rows, draws).each(lambda part: Truncated(part, low, high))


@dataclass(frozen=True, eq=False)
class _Cut(Wrapper, Shortcuts):
    edges: np.ndarray
    weights: Weights
    obs: pd.Index
    effort: int  # of one tail

    mean_lightness = 2  # no class is given a value per draw

    @cached_property
    def facts(self) -> Facts:
        width = max(self.base.facts.width, 2 * len(self.edges))
        return replace(self.base.facts, width=width, effort=self.effort * len(self.edges))

    def block(self, rows: slice, draws: Draws = ALL) -> Categorical:
        with np.errstate(all="ignore"):
            lower, upper = self.base.block(rows, draws).log_tails(self.edges[None, :, None])
            lower, upper = _with_ends(lower, upper, -np.inf, 0.0)
            logs = log_difference((lower[:, :-1], upper[:, :-1]), (lower[:, 1:], upper[:, 1:]))
        if np.isnan(logs).any():  # a draw that was ruled out may hold anything but NaN
            is_out = self.weights.of(rows).values()[:, None, draws] == 0
            logs = np.where(is_out, -np.log(logs.shape[1]), logs)
        return Log(logs)

    def mean_of(self, rows: slice, weights: Weights, accelerate: bool) -> np.ndarray:
        block = checked(self.base.block(rows), weights.values(), accelerate, self.obs, rows)
        with np.errstate(all="ignore"):
            lower, upper = _with_ends(*block.tails(self.edges[None]), 0.0, 1.0)
        is_upper = upper[:, :-1] < lower[:, 1:]
        mass = np.where(is_upper, -np.diff(upper), np.diff(lower))
        return np.where(
            mass < _CANCELLED * np.minimum(upper[:, :-1], lower[:, 1:]), 0.0, mass.clip(max=1)
        )


def _with_ends(lower: np.ndarray, upper: np.ndarray, none: float, whole: float) -> list[np.ndarray]:
    """Add the tails at minus and plus infinity along the second axis."""
    first, last = (np.full_like(lower[:, :1], value) for value in (none, whole))
    return [np.concatenate(parts, axis=1) for parts in ([first, lower, last], [last, upper, first])]

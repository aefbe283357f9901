"""What is made from a forecast: classes by cutting it, and a forecast given survival so far."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy

from bayesdec._base.arrays import refuse_rows
from bayesdec._families.categorical import Categorical, Log
from bayesdec._families.numbers.composed import Truncated
from bayesdec._families.numbers.numeric import Numeric, log_difference
from bayesdec._forecast.forecasting import Forecasting, checked
from bayesdec._predictive.prediction import Prediction
from bayesdec._predictive.source import ALL, Draws, Wrapper
from bayesdec._predictive.weights import Weights

_CANCELLED = 1e-6  # a difference of tails that is a smaller share of them is left to the draws


def cut(forecasting: Forecasting, edges: np.ndarray, outcomes: pd.Index) -> Prediction:
    """Turn the ranges between rising edges into classes."""
    source = _Cut(forecasting.source, edges, forecasting.weights, forecasting.obs)
    fields = (source, forecasting.weights, outcomes, forecasting.obs, forecasting.draw_labels)
    return Prediction(*fields, **forecasting.carried())


def given_above(forecasting: Forecasting, above: np.ndarray) -> Forecasting:
    """Condition each row on Y > above, which also tells something about the parameters."""
    weights = forecasting.weights
    if weights.n_sample > 1:
        weights = weights.by_row(partial(_log_weights_above, forecasting, above))
    return replace(forecasting, source=_Above(forecasting.source, above), weights=weights)


def _log_weights_above(forecasting: Forecasting, above: np.ndarray, rows: slice) -> np.ndarray:
    with np.errstate(all="ignore"):
        family, logs = forecasting.averaged(rows).family, forecasting.weights.of(rows).logs()
        survival = family.log_tails(above[rows, None, None])[1][:, 0]
        logs = np.where(logs > -np.inf, logs + survival, -np.inf)
        total = scipy.special.logsumexp(logs, axis=1, keepdims=True)
    problem = "No draw gives any probability to an outcome above `above`"
    refuse_rows(~(total > -np.inf), forecasting.obs[rows], problem, "Check its unit.")
    return logs - total


@dataclass(frozen=True, eq=False)
class _Above(Wrapper):
    above: np.ndarray

    def block(self, rows: slice, draws: Draws = ALL) -> Numeric:
        low, high = self.above[rows, None, None], np.full((1, 1, 1), np.inf)
        return Truncated(self.base.block(rows, draws), low, high)


@dataclass(frozen=True, eq=False)
class _Cut(Wrapper):
    edges: np.ndarray
    weights: Weights
    obs: pd.Index

    @property
    def width(self) -> int:
        return max(self.base.width, 2 * len(self.edges))

    def block(self, rows: slice, draws: Draws = ALL) -> Categorical:
        with np.errstate(all="ignore"):
            lower, upper = self.base.block(rows, draws).log_tails(self.edges[None, :, None])
            lower, upper = _with_ends(lower, upper, -np.inf, 0.0)
            logs = log_difference((lower[:, :-1], upper[:, :-1]), (lower[:, 1:], upper[:, 1:]))
        if np.isnan(logs).any():  # a draw that was ruled out may hold anything but NaN
            is_out = self.weights.of(rows).values()[:, None, draws] == 0
            logs = np.where(is_out, -np.log(logs.shape[1]), logs)
        return Log(logs)

    @property
    def mean_lightness(self) -> int:
        return 2  # no class is given a value per draw

    def mean_of(self, rows: slice, weights: Weights, kernels: Any) -> np.ndarray:
        block = checked(self.base.block(rows), weights.values(), kernels, self.obs, rows)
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

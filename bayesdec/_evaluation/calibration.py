"""Calibration: whether what was forecast is what happened."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_count
from bayesdec._core.errors import InputError
from bayesdec._core.result import state_of
from bayesdec._decisions.decision import Decision, read_decision
from bayesdec._evaluation.logged import with_log
from bayesdec._evaluation.score import read_observed, share_below
from bayesdec._evaluation.verdicts import loss_variance
from bayesdec._predictions.cases import Cases
from bayesdec._predictions.classes.events import read_event
from bayesdec._predictions.classes.predictive import read_predictive
from bayesdec._predictions.classes.prevalence import Shares
from bayesdec._predictions.numbers.forecast import Forecast
from bayesdec._predictions.numbers.state import ForecastState
from bayesdec._predictions.responses.response import AnyPredictive

_TIED = 1e-13  # forecasts this near, relatively, differ only by rounding
_MOST_INTERVALS = 1000


def calibration(
    predictive: AnyPredictive,
    observed: ArrayLike,
    event: Hashable | None = None,
    *,
    bins: int = 10,
    prevalence: Shares | None = None,
) -> pd.DataFrame:
    """Compare an event's forecast probability with its frequency: a reliability table.

    For a `Forecast`, compare the levels of its central intervals with how often they held.

    Parameters
    ----------
    predictive : Predictive or Forecast
        What was predicted for the rows.
    observed : array_like of shape (obs,), or DataFrame
        Outcome labels, a table of their counts, or numbers, as in `evaluate`.
    event : label, optional
        With two outcomes, by default the second.
    bins : int, default 10
        The largest number of bins. They hold about equally many rows, and rows of equal probability
        share a bin. For a forecast, the number of intervals: by default 10%, 20%, … 90% and 95%.
    prevalence : mapping of outcome to share, optional
        As in `evaluate`. ``n`` still counts the rows as they are.

    Returns
    -------
    DataFrame
        By bin: the rows ``n``, the ``expected`` and the ``realized`` mean, and ``se``, the
        standard deviation that the latter has if the forecasts are right. A forecast's table has
        a line for each interval, and adds the shares of outcomes ``below`` and ``above`` it. An
        observed count that falls on an interval's edge is treated as partly inside, so that a
        correct forecast of counts matches every level.

    Examples
    --------
    >>> import bayesdec as bd
    >>> bd.calibration(bd.Predictive.from_point([0.5] * 4), [0, 1, 1, 1])
         n  expected  realized    se
    bin
    0    4       0.5      0.75  0.25
    """
    if isinstance(predictive, Forecast):
        if event is not None or prevalence is not None:
            raise InputError(
                "A Forecast has no `event` or `prevalence`. Make classes with forecast.cut(edges)."
            )
        return _intervals(state_of(predictive), observed, as_count(bins, "bins"))
    prediction = read_predictive(predictive)
    k = read_event(prediction, event)
    cases = read_observed(prediction, observed, prevalence)
    chances = prediction.average().probability[cases.row]
    p, is_event = chances[:, k], np.arange(prediction.n_outcome) == k
    variance = p * (1 - p)
    if cases.weight is not None:  # a class that counts for more was sampled that much less
        variance = (chances * (is_event - p[:, None]) ** 2) @ cases.weight
    return _binned(p, cases.outcome == k, variance, cases, bins)


def loss_calibration(decision: Decision, observed: ArrayLike, *, bins: int = 10) -> pd.DataFrame:
    """Compare the expected loss of the choices with their realised loss.

    Parameters
    ----------
    decision : Decision
        The choices.
    observed, bins
        As in `calibration`; rows are binned by expected loss.

    Returns
    -------
    DataFrame
        As from `calibration`. Under a function of a number, ``se`` comes from simulated outcomes.

    Examples
    --------
    >>> import bayesdec as bd
    >>> decision = bd.decide(bd.Predictive.from_point([0.5] * 4))
    >>> bd.loss_calibration(decision, [0, 1, 1, 1])
         n  expected  realized    se
    loss_bin
    0    4       0.5      0.25  0.25
    """
    choices = read_decision(decision).require_outcome("loss_calibration")
    cases = read_observed(choices.prediction, observed, can_weigh=False)
    cases = with_log(cases, choices.loss, None, None)
    expected = choices.own_expected()[cases.row]
    variance = loss_variance(choices)
    table = _binned(expected, choices.realized(cases), variance[cases.row], cases, bins)
    return table.rename_axis("loss_bin")


def _intervals(forecast: ForecastState, observed: ArrayLike, size: int) -> pd.DataFrame:
    (cases := read_observed(forecast, observed)).require_exact("Calibration")
    y = cases.outcome
    if size > _MOST_INTERVALS:
        raise InputError(
            f"`bins` must be at most {_MOST_INTERVALS:,} for a forecast, got {size:,}."
        )
    level = np.append(np.arange(1, size), size - 0.5) / size
    ends = np.concatenate([(1 - level) / 2, (1 + level) / 2])
    below, up_to = share_below(forecast, y, ends).reshape(2, -1)
    columns = {
        "n": len(y),
        "expected": level,
        "realized": up_to - below,
        "se": np.sqrt(level * (1 - level) / len(y)),
        "below": below,
        "above": 1 - up_to,
    }
    return pd.DataFrame(columns, pd.Index(level, name="interval"))


def _binned(
    expected: np.ndarray, realized: np.ndarray, variance: np.ndarray, cases: Cases, bins: int
) -> pd.DataFrame:
    count, mass = cases.count, cases.mass
    distinct, at = np.unique(expected, return_inverse=True)
    is_apart = np.diff(distinct) > _TIED * np.abs(distinct[1:])
    at = np.append(0, np.cumsum(is_apart))[at]
    ties, total = np.bincount(at, count), count.sum()
    middle_rank = (np.cumsum(ties) - ties / 2) / total
    bin_of_rank = (middle_rank * min(as_count(bins, "bins"), 2 * total)).astype(int)
    group = np.unique(bin_of_rank[at], return_inverse=True)[1]
    whole = np.bincount(group, mass)
    columns = {
        "n": np.bincount(group, count).astype(np.int64),
        "expected": np.bincount(group, mass * expected) / whole,
        "realized": np.bincount(group, mass * realized) / whole,
        "se": np.sqrt(np.bincount(group, mass * variance)) / whole,
    }
    return pd.DataFrame(columns).rename_axis("bin")

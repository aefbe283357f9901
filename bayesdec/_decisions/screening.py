"""Finding the choices of `decide` with as few passes over the draws as are sure to do.

A row is settled once an interval that holds its mean probability leaves a single best action.
The interval comes from bounds; failing that, from the row's own pass. A row within rounding of a
tie, or with a fault, is left to the very arithmetic and errors of `decide`.

By Taylor's theorem, the mean of F(z) lies within F(mean) + variance / 2 × [least, greatest F''],
taken over the range of the draws.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from bayesdec._core.blocks import for_each_block, row_blocks
from bayesdec._core.errors import InputError
from bayesdec._core.numerics.ties import cheapest
from bayesdec._core.result import Result, wrap
from bayesdec._decisions.listed import ListedDecision
from bayesdec._decisions.loss.matrices.tabular import TabularLoss, tie_reach
from bayesdec._distributions.categorical import Categorical, Logit, Probit, logistic
from bayesdec._predictions.classes.state import PredictiveState
from bayesdec._predictions.source import Envelope

OPEN = -1  # the choice of a row that is not settled
_LARGEST = 1e100  # beyond it, a difference of losses may overflow
_ROUNDING = 1e-10  # allowed in a mean probability, and again per unit of the terms' summed size


def screened_choices(prediction: Any, loss: TabularLoss | None) -> np.ndarray | None:
    """Return the positions of the choices, or None if all rows need the full pass."""
    if loss is None or (envelope := envelope_of(prediction)) is None:
        return None
    reach = tie_reach(loss.values, (prediction.source.facts.rounding, loss.rounding))
    if reach > _LARGEST:
        return None
    try:
        choice, error = by_bounds(prediction.n_obs, envelope, loss, reach)
        rows = np.flatnonzero(choice == OPEN)
        obs, source = pd.RangeIndex(len(rows)), envelope.narrowed(rows)
        own = PredictiveState(source, prediction.weights, obs, prediction.outcomes)
        p = own.average().probability[:, 1]
    except InputError:  # the full pass words it for all rows
        return None
    choice[rows] = settled(np.array([p - error[rows], p + error[rows]]), loss.of(rows), reach)
    if (is_open := choice == OPEN).any():
        choice[is_open] = ListedDecision.solved(
            wrap(Result, prediction.averaged_at(is_open)), loss
        ).choice[is_open]
    return choice


def envelope_of(prediction: PredictiveState) -> Envelope | None:
    """Return the bounds on a prediction's scores, if they can be of use."""
    weights = prediction.weights
    if prediction.is_averaged or not weights.are_shared:
        return None
    envelope = (
        prediction.source.shortcuts.envelope(weights.values()[0]) if prediction.n_obs else None
    )
    return envelope if envelope and envelope.family in LINKS else None


def by_bounds(
    n_obs: int, envelope: Envelope, loss: TabularLoss, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's choice or OPEN, and the rounding error that its probability may have."""
    choice, error = np.empty(n_obs, np.intp), np.empty(n_obs)

    def work(rows: slice) -> None:
        figures = envelope.of(rows)
        choice[rows] = settled(probability_bounds(envelope.family, figures), loss.of(rows), reach)
        error[rows] = rounding_error(figures[3])

    for_each_block(row_blocks(n_obs, (envelope.width + len(loss.actions)) // 2), work, "Bounding")
    return choice, error


def settled(bounds: np.ndarray, loss: np.ndarray, reach: float) -> np.ndarray:
    """Return the action that wins by over `reach` at both `bounds` (2, obs), or else OPEN.

    Losses (1 or obs, 2, action) are linear in the probability, so it also wins in between. An
    action that some outcome forbids never wins, and one that repeats another is no rival to it.
    """
    is_forbidden = np.isinf(loss).any(axis=1)
    loss = np.where(is_forbidden[:, None], 0.0, loss)
    start, slope = np.where(is_forbidden, np.inf, loss[:, 0]).T, (loss[:, 1] - loss[:, 0]).T
    is_sure = bounds[1] - bounds[0] < 1  # so that the score is finite, and each outcome possible
    with np.errstate(invalid="ignore"):
        at_low, at_high = (start + slope * p for p in bounds)  # (action, obs)
        choice, least_low = cheapest(at_low.T)
        rows = np.arange(len(choice))
        lead = np.minimum(at_low - least_low, at_high - at_high[choice, rows])
        is_rival = ~(lead > 2 * reach)
    is_sure &= np.isfinite(least_low + at_high[choice, rows])
    tied = np.flatnonzero(is_sure & (is_rival.sum(axis=0) > 1))
    own = np.broadcast_to(loss, (len(choice), *loss.shape[1:]))[tied]
    differs = (own != own[np.arange(len(tied)), :, choice[tied], None]).any(axis=1)
    is_sure[tied] = ~(differs & is_rival.T[tied]).any(axis=1)
    return np.where(is_sure, choice, OPEN)


class _Link(NamedTuple):
    probability: Callable[[np.ndarray], np.ndarray]
    curvature: Callable[[np.ndarray], np.ndarray]  # its second derivative, an odd function
    bend: float  # that is greatest at -bend, and rises all the way there


def _normal(z: np.ndarray) -> np.ndarray:
    return scipy.special.ndtr(z)


def _logistic_curvature(z: np.ndarray) -> np.ndarray:
    p = logistic(z)
    return p * (1 - p) * (1 - 2 * p)


LINKS: dict[type[Categorical], _Link] = {
    Logit: _Link(logistic, _logistic_curvature, np.log(2 + np.sqrt(3))),
    Probit: _Link(_normal, lambda z: -z * np.exp(-z * z / 2) / np.sqrt(2 * np.pi), 1.0),
}


def rounding_error(size: np.ndarray) -> np.ndarray:
    """Bound by how much two ways to compute a mean probability can differ."""
    return _ROUNDING * (1 + size)


def probability_bounds(family: type[Categorical], figures: np.ndarray) -> np.ndarray:
    """Turn an `Envelope`'s figures into the least and greatest mean probability, (2, obs).

    Figures that overflowed give NaN or infinite bounds.
    """
    link, (mean, sd, radius, size) = LINKS[family], figures
    with np.errstate(all="ignore"):
        centre, scale, error = link.probability(mean), sd * sd / 2, rounding_error(size)
        below = scale * _greatest_curvature(link, -mean, radius) + error
        above = scale * _greatest_curvature(link, mean, radius) + error
        return np.array([centre - below, centre + above])


def _greatest_curvature(link: _Link, mean: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """Return the greatest F'' in a range, or 0 if that is more."""
    nearest = np.minimum(np.maximum(mean - radius, -link.bend), mean + radius)
    return np.maximum(link.curvature(nearest), 0)

"""Finding the choices of `make_choices` with as few passes over the draws as are sure to do.

A row is settled once an interval that holds its mean probability leaves a single best action.
The interval comes from bounds; failing that, from the row's own pass. A row within rounding of a
tie, or with a fault, is left to the very arithmetic and errors of `make_choices`.
"""

from typing import Any

import numpy as np
import pandas as pd

from bayesdec._base.blocks import for_each_block, row_blocks
from bayesdec._base.errors import InputError
from bayesdec._base.result import Result
from bayesdec._decision.choices import make_choices
from bayesdec._families.bounds import LINKS, probability_bounds, rounding_error
from bayesdec._loss import expectation
from bayesdec._loss.tabular import TabularLoss
from bayesdec._numerics.ties import cheapest
from bayesdec._predictive.prediction import Prediction
from bayesdec._predictive.source import Envelope

OPEN = -1  # the choice of a row that is not settled
_LARGEST = 1e100  # beyond it, a difference of losses may overflow


def screened_choices(prediction: Any, loss: Any) -> np.ndarray | None:
    """Return the positions of the choices, or None if all rows need the full pass."""
    if (envelope := envelope_of(prediction, loss)) is None:
        return None
    reach = expectation.tie_reach(loss.values, (prediction.source.rounding, loss.rounding))
    if reach > _LARGEST:
        return None
    try:
        choice, error = by_bounds(prediction.n_obs, envelope, loss, reach)
        rows = np.flatnonzero(choice == OPEN)
        obs, source = pd.RangeIndex(len(rows)), envelope.narrowed(rows)
        own = Prediction(source, prediction.weights, prediction.outcomes, obs)
        p = own.average().probability[:, 1]
    except InputError:  # the full pass words it for all rows
        return None
    choice[rows] = settled(np.array([p - error[rows], p + error[rows]]), loss.of(rows), reach)
    if (is_open := choice == OPEN).any():
        choice[is_open] = make_choices(Result(prediction.averaged_at(is_open)), loss).choice[
            is_open
        ]
    return choice


def envelope_of(prediction: Any, loss: Any) -> Envelope | None:
    """Return the bounds on a prediction's scores, if they can be of use under this loss."""
    weights = prediction.weights
    if not isinstance(loss, TabularLoss) or prediction.is_averaged or not weights.are_shared:
        return None
    envelope = prediction.source.envelope(weights.values()[0]) if prediction.n_obs else None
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

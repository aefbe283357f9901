"""What a forecast costs under each outcome, and the risk that this adds up to.

Arrays are (obs, outcome, forecast) or (obs, outcome, truth).
"""

from typing import Any

import numpy as np

from bayesdec._base.errors import require_option
from bayesdec._families.categorical import Categorical
from bayesdec._loss.argument import bind_loss
from bayesdec._loss.tabular import TabularLoss
from bayesdec._numerics.brier import brier_table
from bayesdec._predictive.scored import Scored

Criterion = TabularLoss | str


def read_criterion(loss: Any, truth: Scored) -> Any:
    """Read a `loss` that, for classes, may also be "log" or "brier"."""
    if isinstance(loss, str) and truth.classes is not None:
        require_option(loss, ["log", "brier"], "loss")
        return loss
    return bind_loss(loss, truth)


def probability_costs(
    block: Categorical, criterion: Criterion, rows: slice, rounding: float
) -> np.ndarray:
    """Score each forecast, or the action that is best under it."""
    if isinstance(criterion, str):
        if criterion == "log":
            return -block.log_probabilities()
        return brier_table(block.probabilities(), axis=1)
    loss, (best, _) = criterion.of(rows), criterion.best_per_draw(block, rows, rounding)
    if len(loss) == 1:
        return loss[0][:, best].swapaxes(0, 1)
    return np.take_along_axis(loss, best[:, None], axis=2)


def weighted_sum(weights: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return ``weights.T @ costs`` for matrices, with 0 × inf = 0."""
    infinite = np.isinf(costs)
    if not infinite.any():
        return weights.T @ costs
    total = weights.T @ np.where(infinite, 0.0, costs)
    total[(weights > 0).T.astype(np.float32) @ infinite.astype(np.float32) > 0] = np.inf
    return total

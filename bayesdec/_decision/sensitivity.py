"""How far one cost can move before a row's choice changes."""

import numpy as np

from bayesdec._base.errors import InputError
from bayesdec._loss.expectation import mean_loss
from bayesdec._numerics.ties import cheapest
from bayesdec._predictive.source import Average


def cost_range(
    average: Average,
    loss: np.ndarray,
    choice: np.ndarray,
    action: int,
    outcome: int | None,
) -> dict[str, np.ndarray]:
    """Return the cost's present value, and the ends of its range, each (obs,)."""
    cost = loss[:, outcome or 0, action]
    if outcome is None and (loss[:, :, action] != cost[:, None]).any():
        raise InputError("This action's loss depends on the outcome. Say which, with `outcome`.")
    without = loss.copy()
    without[:, slice(None) if outcome is None else outcome, action] = 0
    expected = mean_loss(average, without)
    rest = expected[:, action].copy()
    expected[:, action] = np.inf
    weight = np.ones(len(choice)) if outcome is None else average.probability[:, outcome]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        turning = (cheapest(expected)[1] - rest) / weight
    chosen, matters = choice == action, weight > 0
    return {
        "cost": np.broadcast_to(cost, len(choice)),
        "low": np.where(matters & ~chosen, np.minimum(turning, cost), -np.inf),
        "high": np.where(matters & chosen, np.maximum(turning, cost), np.inf),
    }

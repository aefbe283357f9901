"""Expected losses under a table, and the action that minimises them.

Probabilities are (obs, outcome, sample), losses (1 or obs, outcome, action), and results
(obs, action, sample).
"""

import numpy as np

from bayesdec._core.arrays import EPS
from bayesdec._core.numerics.ties import cheapest, last_true
from bayesdec._predictions.source import Average

# A probability below 1/256 is taken to carry this many roundings of its own size; a larger
# one half a rounding of 1, since it may have been computed as 1 - p.
RELATIVE_ROUNDINGS = 128.0
# Relative error allowed for our own sums over the draws.
ARITHMETIC = 32 * EPS


def expected_loss(
    p: np.ndarray, loss: np.ndarray, possible: np.ndarray | None = None
) -> np.ndarray:
    """Average each action's loss over the outcomes, with 0 × inf = 0.

    `possible` marks the outcomes that can occur, in case their probability underflowed.
    """
    forbidden = np.isinf(loss)
    if not forbidden.any():
        return loss.swapaxes(1, 2) @ p
    expected = np.where(forbidden, 0.0, loss).swapaxes(1, 2) @ p
    expected[forbidden.swapaxes(1, 2) @ (p > 0 if possible is None else possible)] = np.inf
    return expected


def regret(loss: np.ndarray) -> np.ndarray:
    """Subtract each outcome's least loss. This changes no choice, and removes common offsets."""
    least = loss.min(axis=-1, keepdims=True)
    return loss - np.where(np.isinf(least), 0.0, least)


def loss_slack(loss: np.ndarray, loss_rounding: float) -> np.ndarray:
    """Bound the error in each loss, per unit of probability."""
    slack = np.abs(loss) * loss_rounding / 2 + regret(loss) * ARITHMETIC
    return np.where(np.isinf(loss), 0.0, slack)


def best_action(
    p: np.ndarray,
    loss: np.ndarray,
    rounding: tuple[float, float],
    possible: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the action of least expected loss (obs, sample), and all expected regrets.

    Actions that the `rounding` of the probabilities and of the losses cannot tell apart are
    tied, and the last of them wins.
    """
    regrets = regret(loss)
    expected = expected_loss(p, regrets, possible)
    p_error = rounding[0] * np.minimum(0.5, RELATIVE_ROUNDINGS * p) * (p < 1)
    slack = expected_loss(p_error, np.where(np.isinf(regrets), 0.0, regrets))
    slack += expected_loss(p, loss_slack(loss, rounding[1]))
    tied = expected - slack <= (expected + slack).min(axis=1, keepdims=True)
    return last_true(tied, axis=1), expected


def mean_loss(average: Average, loss: np.ndarray) -> np.ndarray:
    """Return the expected losses (obs, action) under averaged probabilities."""
    if np.isinf(loss).any():
        possible = average.log_probability[..., None] > -np.inf
        return expected_loss(average.probability[..., None], loss, possible)[..., 0]
    if len(loss) == 1:
        return average.probability @ loss[0]
    return np.einsum("nk,nka->na", average.probability, loss)


def tie_reach(loss: np.ndarray, rounding: tuple[float, float]) -> float:
    """Return a gap beyond which `best_action` never finds two expected losses tied."""
    finite = loss if np.isfinite(loss.sum()) else np.where(np.isinf(loss), 0.0, loss)
    largest = max(finite.max(initial=0), -finite.min(initial=0))
    return float(4 * largest * (loss.shape[1] * rounding[0] + rounding[1] + ARITHMETIC))


def choose(
    average: Average, loss: np.ndarray, expected: np.ndarray, rounding: tuple[float, float]
) -> np.ndarray:
    """Return `best_action` under the mean, spending its care only on rows near a tie."""
    choice, least = cheapest(expected)
    least += tie_reach(loss, rounding)
    contenders = np.zeros(len(choice), dtype=np.int32)
    for column in expected.T:
        contenders += column <= least
    near = np.flatnonzero(contenders > 1)
    p, log_p = (array[near, :, None] for array in average)
    own = loss if len(loss) == 1 else loss[near]
    choice[near] = best_action(p, own, rounding, log_p > -np.inf)[0][:, 0]
    return choice

"""The one rule for ties: the last of the best wins."""

import numpy as np


def last_true(mask: np.ndarray, axis: int = -1) -> np.ndarray:
    """Return the position of the last True along an axis."""
    return mask.shape[axis] - 1 - np.flip(mask, axis).argmax(axis=axis)


def last_least(values: np.ndarray) -> np.ndarray:
    """Return where the last axis is least; of values equal up to rounding, the last."""
    least = values.min(axis=-1, keepdims=True)
    return last_true(values <= least + 1e-13 * np.abs(least))


def cheapest(cost: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the position and value of each row's least cost; of equal ones, the last."""
    choice, least = np.zeros(len(cost), dtype=np.intp), cost[:, 0].copy()
    for action in range(1, cost.shape[1]):  # NumPy reduces slowly over a short last axis
        choice = np.maximum(choice, action * (cost[:, action] <= least))
        np.minimum(least, cost[:, action], out=least)
    return choice, least

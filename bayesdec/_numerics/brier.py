"""The Brier score, in the one convention that the whole package uses."""

import numpy as np


def brier_table(p: np.ndarray, axis: int = -1) -> np.ndarray:
    """Score forecasts under each outcome: (s - c)² for two classes, a sum for more."""
    if p.shape[axis] == 2:
        return np.flip(p, axis) ** 2
    return (p**2).sum(axis=axis, keepdims=True) - p**2 + (1 - p) ** 2

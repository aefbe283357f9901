"""Joining blocks of one family that each hold some of the rows."""

from collections.abc import Sequence

import numpy as np

from bayesdec._families.numbers.forms import flattened
from bayesdec._families.numbers.mixture import Mixture
from bayesdec._families.numbers.numeric import Numeric


def joined(parts: Sequence[tuple[np.ndarray, Numeric]], n_obs: int) -> Numeric:
    """Put each block at its positions; a later one replaces an earlier."""
    mixtures = [(rows, _as_mixture(block)) for rows, block in parts]
    form, size = mixtures[0][1].form, max(each.weights.shape[1] for _, each in mixtures)

    def scores_of(k: int) -> np.ndarray:
        found = [
            (rows, each.scores_of(min(k, each.weights.shape[1] - 1))) for rows, each in mixtures
        ]
        scores = np.empty((n_obs, *found[0][1].shape[1:]))
        for rows, own in found:
            scores[rows] = own
        return scores

    if size == 1:
        return form(scores_of(0))
    weights = np.zeros((n_obs, size, 1))
    for rows, each in mixtures:
        weights[rows] = 0
        weights[rows, : each.weights.shape[1]] = each.weights
    return Mixture(form, scores_of, weights)


def _as_mixture(block: Numeric) -> Mixture:
    if isinstance(block, Mixture):
        return block
    if (flat := flattened(block)) is None:
        raise TypeError(f"A {type(block).__name__} around a mixture cannot be joined.")
    return Mixture(flat[0], lambda _: flat[1], np.ones((1, 1, 1)))

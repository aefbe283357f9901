"""Deciding when the Numba kernels are worth loading, and preparing blocks for them."""

import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from bayesdec._base.options import OPTIONS
from bayesdec._predictive.source import Block, Source

_MODULE = "bayesdec._families.kernels"
_WORTH_LOADING = 3e7  # probabilities, which take NumPy about as long as Numba takes to load
_WORTH_CALLING = 1e6  # once it is loaded
_TILE = 512  # scores per row in a tile; at least 128 draws
_FEWEST_DRAWS = 64  # shorter loops do not vectorise


def kernels_for(source: Source) -> Any:
    """Return the module of kernels, or None if NumPy should do this job."""
    size = float(source.n_obs) * source.n_sample * source.n_outcome
    enough = _WORTH_CALLING if _MODULE in sys.modules else _WORTH_LOADING
    if not OPTIONS["accelerate"] or size < enough or source.n_sample < _FEWEST_DRAWS:
        return None
    return import_module(_MODULE)


def kernel_arguments(kernels: Any, block: Block) -> tuple[int, np.ndarray, np.ndarray]:
    """Return a block's link, scores and weights, in the one form that the kernels compile for."""
    link, scores = block.link, block.scores
    if link not in kernels.LINKS:
        link, scores = "identity", block.probabilities()
    weights = block.weights()
    if weights is None:
        weights = np.full((1, scores.shape[2]), 1 / scores.shape[2])
    scores, weights = (np.require(array, float, ["C", "W"]) for array in (scores, weights))
    return kernels.LINKS[link], scores, weights


def fused_mean(kernels: Any, source: Source) -> Callable[[slice, np.ndarray], bool] | None:
    """Prepare to average linear scores without forming a block of them.

    The function that it returns fills in the means of some rows, or declines with False.
    """
    linear = source.linear()
    if linear is None or linear.link not in ("logit", "softmax"):
        return None
    relative, coefficients = linear.link == "softmax", linear.coefficients
    n_features, width, n_sample = len(coefficients), source.n_outcome - 1, source.n_sample
    count = -(-n_sample // max(128, _TILE // width))
    size = 8 * -(-n_sample // (8 * count))
    tiles, weights = np.zeros((count, n_features, width, size)), np.zeros(count * size)
    for t, tile in enumerate(tiles):
        part = coefficients[..., t * size : (t + 1) * size]
        tile[..., : part.shape[2]] = part[:, 1:] - part[:, :1] if relative else part
    weights[:n_sample] = (
        1 / n_sample if source.log_weights is None else np.exp(source.log_weights[0])
    )
    flat = tiles.reshape(count, n_features, -1)
    largest = np.maximum(flat.max(axis=(0, 2)), -flat.min(axis=(0, 2)))
    link = kernels.RELATIVE if relative else kernels.LINKS["logit"]

    def fill(rows: slice, out: np.ndarray) -> bool:
        features = np.require(linear.features(rows), float, ["C", "W"])
        if not (np.abs(features) @ largest).max() < (kernels.MODERATE if relative else np.inf):
            return False
        kernels.linear_mean(link, features, flat, weights.reshape(count, size), out)
        return True

    return fill

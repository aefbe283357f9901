"""Deciding when the Numba kernels are worth loading, and preparing blocks for them."""

import sys
from importlib import import_module
from typing import Any

import numpy as np

from bayesdec._core.options import OPTIONS
from bayesdec._core.source import Block, Source

_MODULE = "bayesdec._core.kernels"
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


def tiled(
    coefficients: np.ndarray, log_weights: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Cut coefficients (feature, score, sample) and their weights into tiles of draws."""
    n_features, width, n_sample = coefficients.shape
    count = -(-n_sample // max(128, _TILE // width))
    size = 8 * -(-n_sample // (8 * count))
    spare = (0, count * size - n_sample)  # filled with the last draw, at no weight
    weights = np.full(n_sample, 1 / n_sample) if log_weights is None else np.exp(log_weights[0])
    padded = np.pad(coefficients.astype(float), [(0, 0), (0, 0), spare], mode="edge")
    tiles = padded.reshape(n_features, width, count, size).transpose(2, 0, 1, 3)
    return np.ascontiguousarray(tiles.reshape(count, n_features, -1)), np.pad(
        weights, spare
    ).reshape(count, size)

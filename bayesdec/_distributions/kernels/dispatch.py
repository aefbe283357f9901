"""Deciding when the Numba kernels are worth loading, and preparing blocks for them."""

from collections.abc import Callable
from importlib import import_module
from math import ceil
from types import ModuleType

import numpy as np

from bayesdec._core.options import OPTIONS
from bayesdec._distributions.categorical import Categorical, Identity, Logit, Softmax

_WORTHWHILE = 1e7  # probabilities; for fewer, loading Numba would take far longer than NumPy does
_FEWEST_DRAWS = 64  # shorter loops do not vectorise
_TILE_SCORES = 512  # per row, in a tile of draws
_TILE_DRAWS = 128  # the fewest in a tile
_VECTOR = 8  # a tile's draws are a multiple of this


def kernels_for(n_values: int, n_sample: int) -> ModuleType | None:
    """Return the module of kernels, or None if NumPy should do `n_values` for each draw."""
    if not OPTIONS["accelerate"] or n_values * n_sample < _WORTHWHILE or n_sample < _FEWEST_DRAWS:
        return None
    if import_module("numba").config.DISABLE_JIT:  # the kernels would be loops in Python
        return None
    return import_module("bayesdec._distributions.kernels.classes")


def link_and_scores(kernels: ModuleType, block: Categorical) -> tuple[int, np.ndarray]:
    """Return a block in the one form that the kernels compile for."""
    if block.link not in kernels.LINKS:
        block = Identity(block.probabilities())
    return kernels.LINKS[block.link], _for_kernel(block.scores)


def kernel_arguments(
    kernels: ModuleType, block: Categorical, weights: np.ndarray
) -> tuple[int, np.ndarray, np.ndarray]:
    """Return a block's link and scores, and the weights, as the kernels take them."""
    return *link_and_scores(kernels, block), _for_kernel(weights)


def fused_mean(
    kernels: ModuleType, family: type[Categorical], coefficients: np.ndarray, weights: np.ndarray
) -> Callable[[np.ndarray, np.ndarray], bool] | None:
    """Prepare to average the scores ``features @ coefficients`` without forming a block of them.

    The function that it returns takes features and the array to fill with their means. It
    declines, with False, if a score could overflow.
    """
    if family is Logit:
        link, limit = kernels.LINKS[Logit.link], np.inf
    elif family is Softmax:
        link, limit = kernels.RELATIVE, kernels.MODERATE
        coefficients = coefficients[:, 1:] - coefficients[:, :1]
    else:
        return None
    tiles, tile_weights = _tiled(coefficients, weights)
    largest = np.maximum(tiles.max(axis=(0, 2)), -tiles.min(axis=(0, 2)))

    def fill(features: np.ndarray, out: np.ndarray) -> bool:
        if not (np.abs(features) @ largest).max() < limit:
            return False
        kernels.linear_mean(link, _for_kernel(features), tiles, tile_weights, out)
        return True

    return fill


def _tiled(coefficients: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut the draws into tiles (tile, feature, score × draw), padded with draws of no weight."""
    n_features, width, n_sample = coefficients.shape
    count = ceil(n_sample / max(_TILE_DRAWS, _TILE_SCORES // width))
    size = _VECTOR * ceil(n_sample / (_VECTOR * count))
    tiles = np.zeros((count, n_features, width, size))
    for t, tile in enumerate(tiles):
        part = coefficients[..., t * size : (t + 1) * size]
        tile[..., : part.shape[2]] = part
    padded = np.pad(weights, (0, count * size - n_sample))
    return tiles.reshape(count, n_features, -1), padded.reshape(count, size)


def _for_kernel(array: np.ndarray) -> np.ndarray:
    return np.require(array, float, ["C", "W"])

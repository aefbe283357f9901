"""Lattices: the cells of a grid's points, and nodes for an expectation over Normal variables."""

import math
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import scipy

_REACH, _SPACING = 6.0, 0.75  # of the coarsest lattice, in standard deviations
_FINEST = 256  # times finer than that
_MOST_NODES = 4500


def cell_bounds(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each value's cell: halfway to its neighbours, and as far again beyond the ends."""
    distinct, at = np.unique(values, return_inverse=True)
    if len(distinct) == 1:
        return values - 0.5, values + 0.5
    padded = np.pad(distinct.astype(float), 1, mode="reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return edges[at], edges[at + 1]


def on_lattice(columns: list[np.ndarray]) -> bool:
    """Tell a grid, or part of one, from scattered points, whose spacing says nothing of volume."""
    counts = [count for column in columns if (count := len(np.unique(column))) > 1]
    return len(counts) <= 1 or max(counts) <= len(columns[0]) / 2


def compositions(total: int, n_parts: int) -> np.ndarray:
    """List every way (way, part) to share a whole number among some parts."""
    cuts = np.array(list(combinations_with_replacement(range(total + 1), n_parts - 1)))
    return np.diff(cuts, axis=1, prepend=0, append=total)


def levels_for(slopes: np.ndarray) -> np.ndarray:
    """Return how often to halve the spacing, so that a step moves these slopes by at most 1."""
    return np.ceil(np.log2((_SPACING * slopes).clip(1, _FINEST))).astype(int)


@cache
def normal_quadrature(levels: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return nodes (node, dimension) and weights for an expectation over standard normals.

    An even lattice, whose spacing halves with each level, converges exponentially and, unlike
    Gauss-Hermite, copes with a steep link. If it would be too large, mirrored Sobol points serve.
    """
    counts = [round(2 * _REACH / _SPACING) * 2 ** int(level) + 1 for level in levels]
    if math.prod(counts) > _MOST_NODES:
        half = scipy.special.ndtri(
            scipy.stats.qmc.Sobol(len(levels), rng=0).random(1024 if any(levels) else 256)
        )
        return np.vstack([half, -half]), np.full(2 * len(half), 0.5 / len(half))
    axes = [np.linspace(-_REACH, _REACH, count) for count in counts]
    nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(levels))
    nodes = nodes[(nodes**2).sum(axis=1) <= _REACH**2]
    return nodes, scipy.special.softmax(-(nodes**2).sum(axis=1) / 2)

"""Weights on a few fixed nodes in a box, which average every polynomial as many points do."""

import itertools
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np


class Grid(NamedTuple):
    """One node for each Chebyshev polynomial within a simplex of degrees, on [-1, 1] each way."""

    degrees: np.ndarray  # (term, axis)
    nodes: np.ndarray  # (node, axis)
    coefficients: np.ndarray  # (term, node) turns values into the interpolant's
    highest: np.ndarray  # (node, any) into those of the highest terms, which tell its error

    def weights(
        self, points: Sequence[np.ndarray], masses: np.ndarray, kernel: Callable | None = None
    ) -> np.ndarray:
        """Return weights (obs, node) for points and their masses, each (1 or obs, sample).

        A `kernel` takes the place of `chebyshev_moments`.
        """
        unused = 3 - len(points)
        i, j, k = np.pad(self.degrees, ((0, 0), (0, unused))).T
        tops = np.full((j.max() + 1, k.max() + 1), -1)
        np.maximum.at(tops, (j, k), i)
        arrays = (*points, *[np.zeros((1, masses.shape[1]))] * unused, masses)
        x, y, z, masses = (np.require(each, float, ["C", "W"]) for each in arrays)
        return (kernel or chebyshev_moments)(x, y, z, masses, tops)[:, i, j, k] @ self.coefficients


def chebyshev_moments(
    x: np.ndarray, y: np.ndarray, z: np.ndarray, masses: np.ndarray, tops: np.ndarray
) -> np.ndarray:
    """Sum mass × T_i(x) T_j(y) T_k(z), for every i up to `tops[j, k]`, as (obs, i, j, k)."""
    (j, k), n_obs = np.nonzero(tops >= 0), max(map(len, (x, y, z, masses)))
    moments = np.empty((n_obs, tops.max() + 1, *tops.shape))
    is_shared = len(y) == len(z) == len(masses) == 1
    for row, own in enumerate(moments):
        if row == 0 or not is_shared:
            others = _chebyshev(y[row % len(y)], int(j.max()))[j] * masses[row % len(masses)]
            others *= _chebyshev(z[row % len(z)], int(k.max()))[k] if k.any() else 1
        own[:, j, k] = _chebyshev(x[row % len(x)], tops.max()) @ others.T
    return moments


def _chebyshev(x: np.ndarray, top: int) -> np.ndarray:
    return np.polynomial.chebyshev.chebvander(x, top).T


@cache
def degrees_within(tops: tuple[int, ...]) -> np.ndarray:
    """List the terms (term, axis) whose degrees, as shares of the `tops`, add up to at most 1."""
    degrees = np.array(list(itertools.product(*(range(top + 1) for top in tops))))
    return degrees[(degrees / tops).sum(axis=1) <= 1 + 1e-9]


@cache
def grid_of(tops: tuple[int, ...]) -> Grid:
    """Build the grid. Leja's sequence gives any such set of terms its own unique interpolant."""
    degrees = degrees_within(tops)
    nodes = _leja(max(tops) + 1)[degrees]
    inverse = np.linalg.inv(np.cos(np.arccos(nodes)[:, None] * degrees).prod(axis=2))
    is_highest = (degrees / tops).sum(axis=1) + max(2 / tops[0], 1 / min(tops)) > 1 + 1e-9
    return Grid(degrees, nodes, inverse, np.ascontiguousarray(inverse[is_highest].T))


def _leja(size: int) -> np.ndarray:
    """Start in the middle, and go on to the point whose distances have the largest product."""
    candidates, points = np.cos(np.linspace(0, np.pi, 8193)), [0.0]
    product = np.ones(len(candidates))
    while len(points) < size:
        product *= 2 * np.abs(candidates - points[-1])
        points.append(candidates[product.argmax()])
    return np.array(points)

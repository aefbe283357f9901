"""Weights on a few fixed nodes in a box, which average every polynomial as many points do."""

import itertools
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

_TOGETHER = 2**15  # points whose polynomials are evaluated at a time, and stay in the cache


class Grid(NamedTuple):
    """One node for each Chebyshev polynomial within a simplex of degrees, on [-1, 1] each way."""

    degrees: np.ndarray  # (term, axis)
    nodes: np.ndarray  # (node, axis)
    coefficients: np.ndarray  # (term, node) turns values into the interpolant's
    highest: np.ndarray  # (node, any) into those of the highest terms, which tell its error

    def weights(self, points: Sequence[np.ndarray], masses: np.ndarray) -> np.ndarray:
        """Return weights (obs, node) for points and their masses, each (1 or obs, sample)."""
        n_obs, n_sample = np.broadcast_shapes(masses.shape, *(x.shape for x in points))
        others, which = np.unique(self.degrees[:, 1:], axis=0, return_inverse=True)
        tops, step = self.degrees.max(axis=0), max(1, _TOGETHER // n_sample)

        def of_others(rows: slice) -> np.ndarray:
            terms = _some(masses, rows)[None]
            for x, top, degrees in zip(points[1:], tops[1:], others.T, strict=True):
                terms = terms * _chebyshev(_some(x, rows), top)[degrees]
            return terms.transpose(1, 2, 0)

        is_shared = all(len(x) == 1 for x in (masses, *points[1:]))
        shared = of_others(slice(1)) if is_shared else None
        moments = np.empty((n_obs, tops[0] + 1, len(others)))
        for rows in (slice(start, start + step) for start in range(0, n_obs, step)):
            first = _chebyshev(_some(points[0], rows), tops[0]).swapaxes(0, 1)
            moments[rows] = first @ (of_others(rows) if shared is None else shared)
        return moments[:, self.degrees[:, 0], which.ravel()] @ self.coefficients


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


def _some(values: np.ndarray, rows: slice) -> np.ndarray:
    return values if len(values) == 1 else values[rows]


def _chebyshev(x: np.ndarray, top: int) -> np.ndarray:
    terms, twice = np.empty((top + 1, *x.shape)), 2 * x
    terms[0], terms[1] = 1, x
    for k in range(2, top + 1):
        np.multiply(twice, terms[k - 1], out=terms[k])
        terms[k] -= terms[k - 2]
    return terms

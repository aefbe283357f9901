"""Factorising a positive definite matrix that is block diagonal but for a few dense lines.

The Hessian of group effects has that arrow shape: the groups of one factor never meet each other,
only those of other factors.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components


class Pattern:
    """Where a symmetric matrix has entries, with its lines split into blocks and a dense rest."""

    def __init__(
        self, i: np.ndarray, j: np.ndarray, parts: Sequence[np.ndarray], widest: int
    ) -> None:
        """Take as many of the `parts` into the blocks as keep each within `widest` lines."""
        self.i, self.j, self.size = i, j, sum(map(len, parts))
        links = sparse.csr_array((np.ones(len(i)), (i, j)), (self.size, self.size))
        self.inner, block_of = np.zeros(0, int), np.zeros(0, int)
        for part in sorted(parts, key=len, reverse=True):
            tried = np.concatenate([self.inner, part])
            labels = connected_components(links[tried][:, tried], directed=False)[1]
            if np.bincount(labels).max() <= widest:
                self.inner, block_of = tried, labels
        self.outer = np.setdiff1d(np.arange(self.size), self.inner)
        order, widths = np.argsort(block_of, kind="stable"), np.bincount(block_of)
        # For each width, the positions (block, line) within `inner`.
        self.blocks = [
            order[widths[block_of[order]] == width].reshape(-1, width)
            for width in np.unique(widths)
        ]
        self.place = np.empty(self.size, int)
        self.place[self.inner], self.place[self.outer] = map(
            np.arange, map(len, (self.inner, self.outer))
        )
        self.is_inner = np.isin(np.arange(self.size), self.inner)


class Factorized:
    """The matrix with these entries, which add up; a LinAlgError if it is not positive definite."""

    def __init__(self, pattern: Pattern, entries: np.ndarray, ridge: float = 0.0) -> None:
        self.pattern, inner, outer = pattern, pattern.inner, pattern.outer
        matrix = sparse.csr_array((entries, (pattern.i, pattern.j)), (pattern.size,) * 2)
        if ridge:
            matrix = matrix + sparse.diags_array(ridge * (1 + np.abs(matrix.diagonal())))
        self._blocks_inverse, self.log_determinant = _invert_blocks(
            matrix[inner][:, inner], pattern.blocks
        )
        border = matrix[inner][:, outer]
        self._border = self._blocks_inverse @ border
        rest = (matrix[outer][:, outer] - border.T @ self._border).toarray()
        root = np.linalg.cholesky(rest)
        self._rest_inverse = (
            linalg.cho_solve((root, True), np.eye(len(rest))) if len(rest) else rest
        )
        self.log_determinant += 2 * np.log(root.diagonal()).sum()

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """Multiply by the inverse."""
        inner, outer, result = self.pattern.inner, self.pattern.outer, np.empty_like(vector)
        result[outer] = self._rest_inverse @ (vector[outer] - self._border.T @ vector[inner])
        result[inner] = self._blocks_inverse @ vector[inner] - self._border @ result[outer]
        return result

    def inverse_entries(self) -> np.ndarray:
        """Return the inverse, but only where the pattern has entries."""
        pattern = self.pattern
        across = -(self._border @ self._rest_inverse)
        within = self._blocks_inverse.tocoo()
        within.data = within.data - (self._border[within.col] * across[within.row]).sum(axis=1)
        a, b = pattern.place[pattern.i], pattern.place[pattern.j]
        first, second = pattern.is_inner[pattern.i], pattern.is_inner[pattern.j]
        result = np.empty(len(a))
        tables: list[tuple[np.ndarray, Any]] = [
            (first & second, within.tocsr()),
            (first & ~second, across),
            (~first & second, across.T),
            (~first & ~second, self._rest_inverse),
        ]
        for where, table in tables:
            if where.any():
                result[where] = table[a[where], b[where]]
        return result


def _invert_blocks(matrix: Any, blocks: list[np.ndarray]) -> tuple[Any, float]:
    """Return the inverse of a block diagonal matrix, and the logarithm of its determinant."""
    inverse, log_determinant = sparse.csr_array(matrix.shape), 0.0
    for lines in blocks:
        i, j = (each.ravel() for each in np.broadcast_arrays(lines[:, :, None], lines[:, None]))
        dense = matrix[i, j].reshape(*lines.shape, -1)
        log_determinant += 2 * np.log(np.linalg.cholesky(dense).diagonal(axis1=1, axis2=2)).sum()
        inverse = inverse + sparse.csr_array((np.linalg.inv(dense).ravel(), (i, j)), matrix.shape)
    return inverse, log_determinant

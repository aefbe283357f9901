"""Summing over a range of counts that is too wide for each one's mass to be computed.

The masses are smooth, so they are interpolated. A loss need not be, so it is evaluated at each.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

_KNOTS = np.linspace(0, 1, 5)  # of the way across a cell: where the mass is computed
_MOST = 2048  # counts in a cell. A wider one is cut into so many runs, of which one count is taken
_GOLDEN = (5**0.5 - 1) / 2


class CountSums(NamedTuple):
    """Arrays (obs, node), with the nodes of each cell side by side."""

    counts: np.ndarray
    shares: np.ndarray  # of the cell's mass
    cells: np.ndarray  # positions along (obs × cell)

    @staticmethod
    def on(
        low: np.ndarray,
        high: np.ndarray,
        is_summed: np.ndarray,
        mass_at: Callable[[np.ndarray], np.ndarray],
        step: int,
    ) -> "CountSums":
        """Lay out cells (obs, cell) from `low` to `high`, where count k spans k ± ½.

        `mass_at` gets `step` counts of each row at a time.
        """
        n_cell = low.shape[1]
        first, last = np.floor(low + 0.5), np.ceil(high - 0.5)
        knots = []
        for i, own in enumerate(is_summed):
            inner = first[i, own, None] + (last - first)[i, own, None] * _KNOTS
            knots.append(np.unique(np.rint(inner)) if own.any() else first[i, :1])
        padded = _padded(knots)
        masses = np.hstack(
            [mass_at(padded[:, j : j + step]) for j in range(0, padded.shape[1], step)]
        )
        lines = []
        for i, own in enumerate(is_summed):
            counts, widths, cells = _runs(low[i, own], high[i, own])
            logs = np.log(masses[i, : len(knots[i])].clip(1e-300))
            weights = widths * np.exp(np.interp(counts, knots[i], logs))
            shares = np.nan_to_num(weights / np.bincount(cells, weights)[cells])
            lines.append((counts, shares, i * n_cell + np.flatnonzero(own)[cells]))
        counts, shares, cells = zip(*lines, strict=True)
        return CountSums(_padded(counts), _padded(shares, with_zeros=True), _padded(cells))

    def means(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Average values at the nodes within each cell, giving (obs, cell)."""
        terms = np.where(self.shares > 0, values * self.shares, 0.0)
        return np.bincount(self.cells.ravel(), terms.ravel(), shape[0] * shape[1]).reshape(shape)


def _runs(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut one row's cells into runs of counts. Return a count of each, its width and its cell."""
    first = np.floor(low + 0.5)
    sizes = np.maximum(np.ceil(high - 0.5) - first + 1, 1)
    n_runs = np.minimum(sizes, _MOST).astype(np.intp)
    cells = np.repeat(np.arange(len(low)), n_runs)
    nth = np.arange(len(cells)) - (np.cumsum(n_runs) - n_runs)[cells]
    start, stop = (
        first[cells] + np.floor((nth + i) * sizes[cells] / n_runs[cells]) for i in (0, 1)
    )
    widths = np.minimum(stop - 0.5, high[cells]) - np.maximum(start - 0.5, low[cells])
    return start + np.floor((stop - start) * (nth * _GOLDEN % 1)), widths.clip(0), cells


def _padded(lines: Sequence[np.ndarray], *, with_zeros: bool = False) -> np.ndarray:
    """Stack lines, and fill the shorter ones with their last value or with zeros."""
    stacked = np.zeros((len(lines), max(map(len, lines))), lines[0].dtype)
    for row, line in zip(stacked, lines, strict=True):
        row[:] = line[-1] if len(line) and not with_zeros else 0
        row[: len(line)] = line
    return stacked

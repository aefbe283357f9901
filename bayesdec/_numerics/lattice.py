"""Lattices, and the width of the cell that each point stands for."""

from itertools import combinations_with_replacement

import numpy as np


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

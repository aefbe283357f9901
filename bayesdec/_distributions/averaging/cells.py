"""Cutting each row's predictive distribution into cells, on which its quantile function is known.

The quantile function, from the normal score z to the warped line t, is nearly straight and is
interpolated by a cubic on each cell. Cells are halved until the cubic predicts their middle.
"""

from typing import NamedTuple

import numpy as np

from bayesdec._distributions.numbers.quantiles import (
    REACH,
    Probe,
    Warp,
    normal_density,
    normal_score,
)

DEPTH = 9.0  # the normal score beyond which mass is ignored: 1e-19
_FIRST = np.array([1.0, 2, 3.5, 6, 12, 40, 150])  # edges, in rough widths from the centre
_WIDEST, _FINEST = 0.25, 0.03  # of a central cell in normal scores, if draws are wide or narrow
_MISS = 5e-4  # of a central cell's cubic, in normal scores; that of its halves is a sixteenth
_LENIENCY = 8.0  # by which the far tails may exceed both
_MOST_ROUNDS, _MOST_EDGES = 40, 600


class Fineness(NamedTuple):
    """How far out the cells reach, in normal scores, and how many times wider they may be."""

    depth: float
    width: float


FINE, COARSE = Fineness(DEPTH, 1), Fineness(4.5, 4)  # the second serves what squares the tails


class Cells(NamedTuple):
    """Arrays (obs, edge), in rising order."""

    t: np.ndarray
    z: np.ndarray
    slope: np.ndarray  # dt / dz

    def cubics(self) -> np.ndarray:
        """Return the coefficients (power, obs, cell) of t, in the way across a cell, 0 to 1."""
        rise, run = np.diff(self.t), np.diff(self.z)
        # A slope within three times the chord's keeps the cubic from turning back.
        first, last = (
            np.where(np.isfinite(s), (s * run).clip(0, 3 * rise), rise)
            for s in (self.slope[:, :-1], self.slope[:, 1:])
        )
        return np.array(
            [self.t[:, :-1], first, 3 * rise - 2 * first - last, first + last - 2 * rise]
        )


def along_cubics(cubics: np.ndarray, u: np.ndarray) -> np.ndarray:
    """Evaluate the coefficients from `Cells.cubics`, at shares `u` of the way across."""
    return cubics[0] + u * (cubics[1] + u * (cubics[2] + u * cubics[3]))


def find_cells(
    probe: Probe, warp: Warp, narrowness: np.ndarray, fineness: Fineness, step: int
) -> Cells:
    """Refine the cells of all rows together, each where it needs it most.

    `narrowness` (obs, 1) is the width of one draw's distribution, as a share of the average's.
    `step` outcomes of each row are probed at a time.
    """
    widest = (_WIDEST * np.nan_to_num(narrowness, nan=1.0)).clip(_FINEST, _WIDEST) * fineness.width

    def measured(t: np.ndarray) -> Cells:
        y = warp.from_line(t)
        parts = [probe(y[:, j : j + step]) for j in range(0, t.shape[1], step)]
        lower, upper, density = map(np.hstack, zip(*parts, strict=True))
        z = normal_score(lower, upper)
        slope = normal_density(z) / (density * warp.stretch(t))
        return Cells(t, z, np.where(slope > 0, slope, np.nan))

    centre, width = warp.start()
    offsets = np.concatenate([[-np.inf], -_FIRST[::-1], [0], _FIRST, [np.inf]])
    cells = measured((centre + width * offsets).clip(-REACH, REACH))
    # Of the cell that starts at each edge. At first they call for halving every cell within reach.
    misses = np.full(cells.t.shape, 2 * _LENIENCY * _MISS * fineness.width)
    room = np.full(len(cells.t), _MOST_EDGES - cells.t.shape[1])
    for _ in range(_MOST_ROUNDS):
        need = _need(cells, misses[:, :-1] / fineness.width, widest, fineness.depth)
        wanted = np.minimum((need > 1).sum(axis=1), room)
        if not (count := wanted.max()):
            break
        # A row that wants fewer repeats its last edge, so that its neighbours change nothing.
        is_wanted, room = np.arange(count) < wanted[:, None], room - wanted
        at = np.argsort(-need, axis=1, kind="stable")[:, :count]
        low, high = (Cells(*(np.take_along_axis(v, at + i, 1) for v in cells)) for i in (0, 1))
        middle = measured(np.where(is_wanted, (low.t + high.t) / 2, cells.t[:, -1:]))
        run = high.z - low.z
        predicted = along_cubics(
            np.take_along_axis(cells.cubics(), at[None], 2), (middle.z - low.z) / run
        )
        miss = np.nan_to_num(np.abs(predicted - middle.t) / (high.t - low.t) * run)
        miss = np.where(is_wanted, miss, np.take_along_axis(misses, at, 1))
        np.put_along_axis(misses, at, miss, 1)
        order = np.argsort(np.hstack([cells.t, middle.t]), axis=1, kind="stable")
        joined = (np.hstack(pair) for pair in zip((*cells, misses), (*middle, miss), strict=True))
        t, z, slope, misses = (np.take_along_axis(each, order, 1) for each in joined)
        cells = Cells(t, np.maximum.accumulate(z, axis=1), slope)
    return cells


def _need(cells: Cells, misses: np.ndarray, widest: np.ndarray, reach: float) -> np.ndarray:
    """Score each cell; above 1 it is to be halved."""
    low, high = cells.z[:, :-1], cells.z[:, 1:]
    depth = np.maximum(np.maximum(low, -high), 0)
    weight = np.maximum(np.exp(-(depth**2) / 8), 1 / _LENIENCY)
    need = weight * np.maximum((high - low) / widest, misses / _MISS)
    is_divisible = np.diff(cells.t) > 1e-12 * np.abs(cells.t[:, 1:])
    return np.where((depth < reach) & (high > low) & is_divisible, need, 0.0)

"""The rule that integrates a function of the outcome on cells, cut finer at its kinks and jumps."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy

from bayesdec._distributions.averaging.averaged import Averaged
from bayesdec._distributions.averaging.cells import FINE, Fineness, along_cubics, find_cells
from bayesdec._distributions.averaging.rules import (
    REMOTE,
    Integrand,
    Shared,
    first_reaching,
    weighed,
)
from bayesdec._distributions.averaging.wide_counts import CountSums
from bayesdec._distributions.numbers.numeric import Pair
from bayesdec._distributions.numbers.quantiles import normal_density

_NODES = np.linspace(0, 1, 5)
_BOOLE = np.array([7, 32, 12, 32, 7]) / 90
_ROUGH = np.array([1, -4, 6, -4, 1]) / 12  # Simpson's rule on the whole, less that on the halves
_WORST, _PIECES = 6, 8  # in each round, so many intervals are cut into so many
_GAUSS = 0.5 + np.array([-1, 1]) / np.sqrt(12)
_CUTS = np.linspace(0, 1, _PIECES + 1)
_HEAVIEST = 24  # cells, which the first round cuts whatever they show
_ROUNDS, _PRECISION = 10, 3e-6
_SUMMED = 6.0  # normal scores, within which a wide range of counts is summed
_FLAT = 0.004  # a tail whose terms fall by a smaller power of its mass adds up to infinity


class _Intervals(NamedTuple):
    """Parts of cells, between two normal scores; all (obs, interval)."""

    cell: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    mass: np.ndarray

    def cut(self, at: np.ndarray) -> "_Intervals":
        """Return the pieces of some of them."""
        rows = np.arange(len(at))[:, None]
        cell, low, high, mass = (each[rows, at][..., None] for each in self)
        cuts = low + (high - low) * _CUTS
        levels = scipy.special.ndtr(np.where(low > 0, -cuts, cuts))
        spans = levels[..., -1:] - levels[..., :1]
        shares = np.where(spans != 0, (levels[..., 1:] - levels[..., :-1]) / spans, 1 / _PIECES)
        pieces = cell.repeat(_PIECES, axis=2), cuts[..., :-1], cuts[..., 1:], mass * shares
        return _Intervals(*(each.reshape(len(at), -1) for each in pieces))


class _Nodes(NamedTuple):
    """Outcomes and scores (obs, interval × node, 1), and weights (obs, interval, node)."""

    y: np.ndarray
    z: np.ndarray
    weights: np.ndarray
    errors: np.ndarray

    def means(self, function: Callable) -> tuple[np.ndarray, np.ndarray]:
        """Return the means (obs, interval, 1 or sample), and their errors (obs, interval)."""
        values = function(self.y, self.z)
        values = np.broadcast_to(values, (*self.y.shape[:2], values.shape[2]))
        values = values.reshape(*self.weights.shape, -1)
        if values.shape[3] > 1:
            means, average = (self.weights[:, :, None] @ values)[:, :, 0], values.mean(axis=3)
        else:
            average = values[..., 0]
            means = np.einsum("oin,oin->oi", self.weights, average)[..., None]
        return means, np.abs(np.einsum("oin,oin->oi", self.errors, average))


class OverCells(Shared):
    """Integrates over cells. Each count is spread evenly over ± ½, which makes it continuous."""

    def __init__(self, block: Averaged, rough: Averaged, fineness: Fineness = FINE) -> None:
        """The cells are found on a `rough` average of the same draws."""
        super().__init__(block)
        self._rough, self._is_deep = rough, fineness.depth > REMOTE
        self._is_discrete, warp = block.family.is_discrete, block.warp
        self._warp = (
            warp._replace(low=warp.low - 0.5, high=warp.high + 0.5) if self._is_discrete else warp
        )
        narrowness = block.average(block.family.location_scale()[1]) / warp.scale
        cells = find_cells(
            partial(self._smoothed, rough.probe),
            self._warp,
            narrowness,
            fineness,
            rough.points_at_once,
        )
        self._edges = self._warp.from_line(cells.t)
        # A first and a last cell hold what lies beyond the edges, such as a hurdle's zeros.
        ends = np.zeros((4, len(cells.t), 2))
        ends[0] = np.where(np.isfinite(np.hstack(warp[:2])), [-np.inf, np.inf], cells.t[:, [0, -1]])
        self._cubics = np.concatenate([ends[..., :1], cells.cubics(), ends[..., 1:]], axis=2)
        self._z = np.pad(cells.z, ((0, 0), (1, 1)), constant_values=(-40, 40))
        self._reach = self._z.clip(-fineness.depth, fineness.depth)
        low, high = self._reach[:, :-1], self._reach[:, 1:]
        self.masses = np.where(
            low > 0,
            scipy.special.ndtr(-low) - scipy.special.ndtr(-high),
            scipy.special.ndtr(high) - scipy.special.ndtr(low),
        )
        self._median = np.argmax(self.masses, axis=1)[:, None]

    def crps(self, outcome: np.ndarray) -> np.ndarray:
        def pinball(y: np.ndarray, z: np.ndarray) -> np.ndarray:
            miss = y - outcome[:, None, None]
            return 2 * np.abs(miss) * scipy.special.ndtr(np.where(miss > 0, -z, z))

        return weighed(self._integrated(pinball), self.masses[..., None])[:, 0, 0]

    def quantiles(self, z: np.ndarray) -> np.ndarray:
        return self._outcomes(
            first_reaching(self._z[:, 1:], z), np.tile(z, (len(self._z), 1))[..., None]
        )

    def _cell_means(self, function: Integrand) -> np.ndarray:
        means = self._integrated(lambda y, _: function(y), varies=self._varies(function))
        if not self._is_discrete or means.shape[2] > 1:
            return means
        sums, is_summed = self._sums
        summed = sums.means(function(sums.counts[..., None])[..., 0], is_summed.shape)
        return np.where(is_summed[..., None], summed[..., None], means)

    @cached_property
    def _sums(self) -> tuple[CountSums, np.ndarray]:
        edges = np.hstack([self._edges[:, :1], self._edges, self._edges[:, -1:]])
        low, high = edges[:, :-1], edges[:, 1:]
        is_summed = (self._z[:, 1:] > -_SUMMED) & (self._z[:, :-1] < _SUMMED) & (self.masses > 0)
        is_summed &= (low < high) & (np.maximum(-low, high) < 2**52)
        low, high = np.where(is_summed, low, 0.0), np.where(is_summed, high, 0.0)
        return CountSums.on(
            low, high, is_summed, self._rough.density, self._rough.points_at_once
        ), is_summed

    @cached_property
    def _outer_cells(self) -> list[np.ndarray]:
        """For each side, three cells from the outermost inwards, and where they lie."""
        rows, found = np.arange(len(self.masses)), []
        for sign, end in zip((-1, 1), self.block.warp[:2], strict=True):
            # Positions run outwards. A depth is minus the logarithm of the mass beyond an edge.
            masses, z = self.masses[:, ::sign], sign * self._reach[:, ::sign]
            depth = -scipy.special.log_ndtr(-z)
            cells = [masses.shape[1] - 1 - np.argmax(masses[:, ::-1] > 0, axis=1)]
            for start in (7.5, 6.0):
                before = (z[:, :-1] < np.minimum(z[rows, cells[-1]], start)[:, None]) & (masses > 0)
                cells.append(masses.shape[1] - 1 - np.argmax(before[:, ::-1], axis=1))
            at = rows[:, None], np.column_stack(cells)
            widths, middles = np.diff(depth)[at], (depth[:, 1:] + depth[:, :-1])[at] / 2
            is_far = (z[rows, cells[0]] > REMOTE)[:, None]
            place = np.arange(masses.shape[1])[::sign][at[1]]
            sizes = (masses[at] / widths)[..., None], -np.diff(middles)[..., None], widths[:, :1]
            found.append((place, *sizes, is_far, is_far | np.isinf(end)))
        return [np.stack(each) for each in zip(*found, strict=True)]

    def _with_tails(self, means: np.ndarray) -> np.ndarray:
        """Add to the outermost cells what lies beyond them, if their terms fall like a power."""
        cells, heights, steps, width, is_far, is_open = self._outer_cells  # each by side
        rows = np.arange(len(means))
        terms = np.log(np.abs(means[rows[:, None], cells]) * heights)
        rates = (terms[:, :, 1:] - terms[:, :, :-1]) / steps
        rate, is_power = rates[:, :, 0], np.isfinite(rates).all(axis=2)
        growth = np.where(is_power & is_far & (rate >= _FLAT), -1 / np.expm1(-rate * width), 1.0)
        growth[is_power & is_open & (rates < _FLAT).all(axis=2)] = np.inf
        for own, factor in zip(cells, growth, strict=True):
            means[rows, own[:, 0]] *= factor
        return means

    def _draw_masses(self) -> Iterator[np.ndarray]:
        family, lower, upper = self.block.family, np.zeros((1, 1, 1)), np.ones((1, 1, 1))

        def probe(y: np.ndarray) -> tuple:
            return *family.tails(y), np.exp(family.log_pdf(y)) if self._is_discrete else 0.0

        for j in range(self._edges.shape[1] + 1):
            before = lower, upper
            lower, upper = before[0] * 0 + 1, before[1] * 0
            if j < self._edges.shape[1]:
                lower, upper, _ = self._smoothed(probe, self._edges[:, j, None, None])
            mass = np.where(lower < 0.5, lower - before[0], before[1] - upper).clip(0)
            yield mass * (self.masses[:, j, None, None] > 0)

    def _smoothed(self, probe: Callable, y: np.ndarray) -> tuple:
        if not self._is_discrete:
            return probe(y)
        k = np.rint(y)
        below, (_, upper, mass) = probe(k - 1)[0], probe(k)
        share = y - k + 0.5
        return below + share * mass, upper + (1 - share) * mass, mass

    @cached_property
    def _first_nodes(self) -> tuple[_Intervals, _Nodes]:
        """The cells as they are, for a function that must be evaluated under every draw."""
        cell = np.where(self.masses > 0, np.arange(self.masses.shape[1]), self._median)
        start, stop = (np.take_along_axis(self._reach, cell + i, 1) for i in (0, 1))
        whole = _Intervals(cell, start, stop, self.masses.copy())
        return whole, self._nodes(whole)

    @cached_property
    def _finer_nodes(self) -> tuple[_Intervals, _Nodes]:
        """The same with the heaviest cut up, whatever the function: a spike may hide in them."""
        whole = self._first_nodes[0]
        at = np.argsort(-whole.mass, axis=1, kind="stable")[:, :_HEAVIEST]
        pieces, whole = whole.cut(at), whole._replace(mass=whole.mass.copy())
        np.put_along_axis(whole.mass, at, 0.0, 1)
        intervals = _Intervals(*map(np.hstack, zip(whole, pieces, strict=True)))
        return intervals, self._nodes(intervals)

    def quick_mean(self, function: Integrand) -> np.ndarray:
        if self._is_discrete or self._varies(function):
            return self.mean(function)
        y, weights = self._quick_nodes
        return weighed(np.broadcast_to(function(y), y.shape), weights)[:, 0, 0]

    @cached_property
    def _quick_nodes(self) -> Pair:
        """Two of Gauss's nodes in each of those intervals, and their weights: (obs, node, 1)."""
        cell, start, stop, mass = self._finer_nodes[0]
        z = start[..., None] + (stop - start)[..., None] * _GAUSS
        shares = normal_density(z) / normal_density(z).sum(axis=2, keepdims=True)
        y = self._outcomes(cell, z)[..., None]
        return y, (mass[..., None] * shares).reshape(y.shape)

    def _varies(self, function: Integrand) -> bool:
        """Tell whether it differs between the draws."""
        return function(self._first_nodes[1].y[:, :1]).shape[2] > 1

    def _integrated(
        self, function: Callable[[np.ndarray, np.ndarray], np.ndarray], *, varies: bool = False
    ) -> np.ndarray:
        """Average a function of y and z in each cell, cutting up the roughest intervals."""
        intervals, nodes = self._first_nodes if varies else self._finer_nodes
        means, errors = nodes.means(function)
        for _ in range(_ROUNDS):
            size = np.nan_to_num(np.abs(means).mean(axis=2) * intervals.mass, posinf=0).sum(axis=1)
            error = np.where(errors < np.inf, errors * intervals.mass, 0.0)
            if not (is_open := error.max(axis=1) > _PRECISION * size).any():
                break
            at = np.argpartition(-error, _WORST, axis=1)[:, :_WORST]
            pieces, mass = intervals.cut(at), intervals.mass.copy()
            mass[np.flatnonzero(is_open)[:, None], at[is_open]] = 0
            pieces.mass[~is_open] = 0
            known = (*intervals._replace(mass=mass), means, errors)
            added = (*pieces, *self._nodes(pieces).means(function))
            *fields, means, errors = map(np.hstack, zip(known, added, strict=True))
            intervals = _Intervals(*fields)
        return self._by_cell(intervals, means)

    def _by_cell(self, intervals: _Intervals, means: np.ndarray) -> np.ndarray:
        (n_obs, n_cell), mass = self.masses.shape, intervals.mass[..., None]
        cells = (intervals.cell + n_cell * np.arange(n_obs)[:, None]).ravel()
        terms = np.where(mass > 0, means * mass, 0.0).reshape(len(cells), -1)
        if terms.shape[1] == 1:
            sums = np.bincount(cells, terms[:, 0], n_obs * n_cell)
        else:
            entries = np.ones(len(cells)), (cells, np.arange(len(cells)))
            sums = scipy.sparse.csr_array(entries, (n_obs * n_cell, len(cells))) @ terms
        means = (
            sums.reshape(n_obs, n_cell, -1) / np.where(self.masses > 0, self.masses, 1)[..., None]
        )
        return self._with_tails(means) if self._is_deep else means

    def _nodes(self, intervals: _Intervals) -> _Nodes:
        cell, start, stop, _ = intervals
        z = start[..., None] + (stop - start)[..., None] * _NODES
        density = normal_density(z)
        density /= (density @ _BOOLE)[..., None]
        weights = density * _BOOLE
        errors = density * _ROUGH - (density @ _ROUGH)[..., None] * weights
        y = self._outcomes(cell, z)[..., None]
        return _Nodes(y, z.reshape(y.shape), weights, errors)

    def _outcomes(self, cell: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Return the quantiles (obs, any × node) at scores (obs, any, node) within these cells."""
        low, high = (np.take_along_axis(self._z, cell + i, 1)[..., None] for i in (0, 1))
        cubics = np.take_along_axis(self._cubics, cell[None], 2)[..., None]
        t = along_cubics(cubics, np.nan_to_num((z - low) / (high - low))).reshape(len(z), -1)
        y, warp = self._warp.from_line(t), self._warp
        if self._is_discrete:
            return np.rint(y).clip(*self.block.warp[:2])
        # Only the first and last cell reach the ends, where a function may be undefined.
        inside = y.clip(np.nextafter(warp.low, np.inf), np.nextafter(warp.high, -np.inf))
        return np.where(np.isinf(t), y, inside)

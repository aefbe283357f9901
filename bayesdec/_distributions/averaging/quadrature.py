"""The rule that integrates a function of the outcome on cells, cut finer at its kinks and jumps."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import scipy

from bayesdec._distributions.averaging.averaged import Averaged
from bayesdec._distributions.averaging.cells import DEPTH, along_cubics, find_cells
from bayesdec._distributions.averaging.rules import (
    REMOTE,
    Integrand,
    Shared,
    first_reaching,
    weighed,
)
from bayesdec._distributions.averaging.wide_counts import CountSums
from bayesdec._distributions.numbers.quantiles import normal_density

_NODES = np.linspace(0, 1, 5)
_BOOLE = np.array([7, 32, 12, 32, 7]) / 90
_ROUGH = np.array([1, -4, 6, -4, 1]) / 12  # Simpson's rule on the whole, less that on the halves
_WORST, _PIECES = 6, 8  # in each round, so many intervals are cut into so many
_HEAVIEST = 24  # cells, which the first round cuts whatever they show
_ROUNDS, _PRECISION = 11, 1e-6
_SUMMED = 6.0  # normal scores, within which a wide range of counts is summed
_FLAT = 0.004  # a tail whose terms fall by a smaller power of its mass adds up to infinity


class OverCells(Shared):
    """A wide range of counts is spread evenly over ± ½, which makes it continuous."""

    def __init__(self, block: Averaged) -> None:
        super().__init__(block)
        self._is_discrete, warp = block.family.is_discrete, block.warp
        self._warp = (
            warp._replace(low=warp.low - 0.5, high=warp.high + 0.5) if self._is_discrete else warp
        )
        narrowness = block.average(block.family.location_scale()[1]) / warp.scale
        cells = find_cells(lambda y: self._smoothed(block.probe, y), self._warp, narrowness)
        self._edges = self._warp.from_line(cells.t)
        # A first and a last cell hold what lies beyond the edges, such as a hurdle's zeros.
        ends = np.zeros((4, len(cells.t), 2))
        ends[0] = np.where(np.isfinite(np.hstack(warp[:2])), [-np.inf, np.inf], cells.t[:, [0, -1]])
        self._cubics = np.concatenate([ends[..., :1], cells.cubics(), ends[..., 1:]], axis=2)
        self._z = np.pad(cells.z, ((0, 0), (1, 1)), constant_values=(-40, 40))
        self._reach = self._z.clip(-DEPTH, DEPTH)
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
        means = self._integrated(lambda y, _: function(y))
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
        return CountSums.on(low, high, is_summed, self.block.density), is_summed

    def _with_tails(self, means: np.ndarray) -> np.ndarray:
        """Add to the outermost cells what lies beyond them, if their terms fall like a power."""
        rows, (low, high) = np.arange(len(means)), self.block.warp[:2]
        for sign, end in ((-1, low), (1, high)):
            # Positions run outwards. A depth is minus the logarithm of the mass beyond an edge.
            own, masses, z = means[:, ::sign], self.masses[:, ::sign], sign * self._reach[:, ::sign]
            depth = -scipy.special.log_ndtr(-z)
            last = masses.shape[1] - 1 - np.argmax(masses[:, ::-1] > 0, axis=1)
            cells = [last]
            for start in (7.5, 6.0):
                before = (z[:, :-1] < np.minimum(z[rows, cells[-1]], start)[:, None]) & (masses > 0)
                cells.append(masses.shape[1] - 1 - np.argmax(before[:, ::-1], axis=1))
            at = rows[:, None], np.column_stack(cells)
            widths, middles = np.diff(depth)[at], (depth[:, 1:] + depth[:, :-1])[at] / 2
            terms = np.log(np.abs(own[at]) * (masses[at] / widths)[..., None])
            rates = np.diff(terms, axis=1) / -np.diff(middles, axis=1)[..., None]
            is_far = (z[rows, last] > REMOTE)[:, None]
            is_power = np.isfinite(rates).all(axis=1)
            rate, width = rates[:, 0], widths[:, :1]
            growth = np.where(is_power & is_far, 1 / -np.expm1(-rate * width), 1.0)
            is_endless = is_power & (rates < _FLAT).all(axis=1) & (is_far | np.isinf(end))
            own[rows, last] *= np.where(is_endless, np.inf, np.where(rate < _FLAT, 1.0, growth))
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

    def _integrated(self, function: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """Average a function of y and z in each cell, cutting up the roughest intervals."""
        n_obs, n_cell = self.masses.shape
        cell = np.where(self.masses > 0, np.arange(n_cell), self._median)
        start, stop = (np.take_along_axis(self._reach, cell + i, 1) for i in (0, 1))
        means, rough = self._on_intervals(function, cell, start, stop)
        weight = self.masses.copy()
        own, cell_means = means, np.array(means)
        for turn in range(_ROUNDS):
            error = np.nan_to_num(rough * weight, posinf=0)
            size = np.nan_to_num(np.abs(cell_means).mean(axis=2) * self.masses).sum(axis=1)
            is_open = (error.max(axis=1) > _PRECISION * size)[:, None]
            if turn == 0 and means.shape[2] == 1:  # a spike may hide between their nodes
                at, is_open = np.argsort(-weight, axis=1, kind="stable")[:, :_HEAVIEST], np.True_
            elif is_open.any():
                at = np.argsort(-error, axis=1, kind="stable")[:, :_WORST]
            else:
                break
            its_cell, low, high, whole = (
                np.take_along_axis(v, at, 1) for v in (cell, start, stop, weight)
            )
            cuts = low[..., None] + (high - low)[..., None] * np.linspace(0, 1, _PIECES + 1)
            levels = scipy.special.ndtr(np.where(low[..., None] > 0, -cuts, cuts))
            shares = np.nan_to_num(
                np.diff(levels) / (levels[..., -1:] - levels[..., :1]), nan=1 / _PIECES
            )
            pieces = [
                np.repeat(its_cell, _PIECES, 1),
                cuts[..., :-1].reshape(n_obs, -1),
                cuts[..., 1:].reshape(n_obs, -1),
            ]
            finer, its_rough = self._on_intervals(function, *pieces)
            better = (finer.reshape(*shares.shape, -1) * shares[..., None]).sum(axis=2)
            part = np.nan_to_num(whole / np.take_along_axis(self.masses, its_cell, 1))[..., None]
            change = np.where(
                np.isposinf(better),
                np.inf,
                np.nan_to_num(
                    better - np.take_along_axis(own, at[..., None], 1), posinf=0, neginf=0
                ),
            )
            change = np.where((is_open & (whole > 0))[..., None], part * change, 0.0)
            np.add.at(cell_means, (np.arange(n_obs)[:, None], its_cell), change)
            np.put_along_axis(weight, at, np.where(is_open, 0.0, whole), 1)
            whole = np.where(is_open, whole, 0.0)
            added = (*pieces, (whole[..., None] * shares).reshape(n_obs, -1), its_rough, finer)
            cell, start, stop, weight, rough, own = (
                np.concatenate(pair, axis=1)
                for pair in zip((cell, start, stop, weight, rough, own), added, strict=True)
            )
        return self._with_tails(cell_means)

    def _on_intervals(
        self, function: Callable, cell: np.ndarray, start: np.ndarray, stop: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the means (obs, interval, 1 or sample), and their errors (obs, interval)."""
        z = start[..., None] + (stop - start)[..., None] * _NODES
        y = self._outcomes(cell, z)
        values = function(y[..., None], z.reshape(*y.shape, 1))
        values = np.broadcast_to(values, (*y.shape, values.shape[2])).reshape(*z.shape, -1)
        density = normal_density(z)
        density /= (density @ _BOOLE)[..., None]
        means = ((density * _BOOLE)[:, :, None] @ values)[:, :, 0]
        rough = ((density * _ROUGH)[:, :, None] @ values)[:, :, 0] - (density @ _ROUGH)[
            ..., None
        ] * means
        return means, np.abs(rough.mean(axis=2))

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

"""The fastest average for a block: by a kernel for the commonest families, or compressed."""

from abc import ABC, abstractmethod
from functools import cached_property, partial
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import scipy

from bayesdec._core.arrays import read_only
from bayesdec._core.options import OPTIONS
from bayesdec._distributions.averaging.averaged import Averaged
from bayesdec._distributions.averaging.compressed import CLOSE, USUAL, Tolerance, compressed
from bayesdec._distributions.averaging.pooled import Pooled
from bayesdec._distributions.numbers.composite.composed import ZeroInflated
from bayesdec._distributions.numbers.composite.mixture import Mixture
from bayesdec._distributions.numbers.composite.stacked import Stacked
from bayesdec._distributions.numbers.continuous import Normal
from bayesdec._distributions.numbers.counts import NegativeBinomial, Poisson
from bayesdec._distributions.numbers.numeric import Numeric, Pair
from bayesdec._distributions.numbers.quantiles import Warp, normal_score

_SMALL = 2**15  # distributions in a block, below which it is as quick to evaluate them all
_MOST_UNROLLED = 2**23
_TAME = 20.0  # no draw may lie further out than this many times the average spread
_LARGEST_MEAN, _LARGEST_COUNT = 600.0, 1200  # masses are summed from zero, where they underflow
_THINNEST = 1e-5  # an upper tail is 1 - cdf, which leaves eleven digits of this
_NOTHING = 1e-13  # a thinner tail is summed, down to masses that are this share of its first


def averaged(family: Numeric, weights: np.ndarray, *, accelerate: bool) -> Averaged:
    """Return the fastest average that is right for a block. Small jobs keep more digits."""
    if isinstance(family, Stacked):
        return Pooled(family, weights, partial(averaged, accelerate=accelerate))
    if accelerate and (compiled := _by_kernel(family, weights)) is not None:
        return compiled
    is_worthwhile = accelerate or np.prod(family.shape) >= _SMALL or isinstance(family, Mixture)
    found = (
        _shortened(family, weights, _usual() if accelerate else CLOSE) if is_worthwhile else None
    )
    return found or Averaged(family, weights)


def roughly(block: Averaged, tolerance: Tolerance) -> Averaged:
    """Return an average of the same draws that is quicker to ask about many outcomes."""
    if isinstance(block, _Normal):
        return block
    own = tolerance._replace(kernel=getattr(block, "tolerance", tolerance).kernel)
    return _shortened(block.family, block.weights, own) or block


def _shortened(family: Numeric, weights: np.ndarray, tolerance: Tolerance) -> Averaged | None:
    """Return an average that compresses the draws, if there can be one."""
    if not OPTIONS["accelerate"]:
        return None
    if isinstance(family, Mixture):
        size = np.prod(family.shape, dtype=float) * family.weights.shape[1]
        return _Unrolled(family, weights, tolerance) if _SMALL <= size <= _MOST_UNROLLED else None
    return compressed(family, weights, tolerance)


def _kernels() -> ModuleType:
    return import_module("bayesdec._distributions.kernels.numbers")


def _usual() -> Tolerance:
    return USUAL._replace(kernel=_kernels().chebyshev_moments)


def _by_kernel(family: Numeric, weights: np.ndarray) -> Averaged | None:
    if isinstance(family, ZeroInflated) and isinstance(family.base, Poisson | NegativeBinomial):
        return _Inflated(family, weights) if (family.share > 0).all() else None
    if not isinstance(family, Normal | Poisson | NegativeBinomial) or not family.is_all_valid:
        return None
    kernels = _kernels()
    if isinstance(family, Normal):
        return _Normal(family, weights, kernels)
    counts = _Counts(family, weights, kernels)
    return counts if counts.is_small else None


class _Unrolled(Averaged):
    """The components of all draws are compressed together."""

    family: Mixture

    def __init__(self, family: Mixture, weights: np.ndarray, tolerance: Tolerance) -> None:
        super().__init__(family, weights)
        self.tolerance = tolerance

    @cached_property
    def _flat(self) -> Averaged:
        family, shares = self.family.unrolled()
        weights = shares * np.tile(self.weights, self.family.weights.shape[1])
        return compressed(family, weights, self.tolerance) or Averaged(self.family, self.weights)

    @property
    def points_at_once(self) -> int:
        return self._flat.points_at_once

    def tails(self, y: np.ndarray) -> Pair:
        return self._flat.tails(y)

    def density(self, y: np.ndarray) -> np.ndarray:
        return self._flat.density(y)

    def probe(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self._flat.probe(y)


class _Inflated(Averaged):
    """Averaged over the draws, it is again zero or its base, whose draws count by their shares."""

    def __init__(self, family: ZeroInflated, weights: np.ndarray) -> None:
        super().__init__(family, weights)
        shares = np.broadcast_to(family.share, family.shape)[:, 0]
        self._share, self._zero = (self.average(each[:, None]) for each in (shares, 1 - shares))
        self._base = averaged(family.base, weights * shares / self._share, accelerate=True)

    @property
    def is_tame(self) -> bool:
        return self._base.is_tame

    def tails(self, y: np.ndarray) -> Pair:
        (lower, upper), share, zero = self._base.tails(y), self._share, self._zero
        return share * lower + zero * (y >= 0), share * upper + zero * (y < 0)

    def density(self, y: np.ndarray) -> np.ndarray:
        return self._share * self._base.density(y) + self._zero * (y == 0)

    def partial_expectations(self, y: np.ndarray) -> Pair:
        excess, shortfall = self._base.partial_expectations(y)
        share, zero = self._share, self._zero
        return share * excess + zero * y.clip(0), share * shortfall + zero * (-y).clip(0)


class _Compiled(Averaged, ABC):
    def __init__(self, family: Numeric, weights: np.ndarray, kernels: ModuleType) -> None:
        super().__init__(family, weights)
        self._kernels, self._weights = kernels, _lines(weights, weights.shape)
        self._means = _lines(family.mean()[:, 0], family.shape[::2])

    @cached_property
    def is_tame(self) -> bool:  # type: ignore[override]
        _, scale, farthest = self._extent
        return bool((farthest <= _TAME * scale).all())

    @cached_property
    def warp(self) -> Warp:
        (low, high), (mean, scale, _) = self.family.support(), self._extent
        return Warp(*np.broadcast_arrays(low[0], high[0], mean, scale.clip(1e-300)))

    @cached_property
    def _extent(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's mean and sd, and a bound on any draw's distance and own sd; all (obs, 1)."""
        mean, between, farthest = self._kernels.extent(self._means, self._weights).T[..., None]
        within, widest = self._own_spread(mean, farthest)
        return mean, np.sqrt(between + within), np.maximum(farthest, widest)

    @abstractmethod
    def _own_spread(self, mean: np.ndarray, farthest: np.ndarray) -> Pair:
        """Return the mean of the draws' variances, and a bound on their sds."""

    def tails(self, y: np.ndarray) -> Pair:
        return self.probe(y)[:2]

    def density(self, y: np.ndarray) -> np.ndarray:
        return self.probe(y)[2]

    def _points(self, y: np.ndarray) -> np.ndarray:
        return np.array(np.broadcast_to(y, (len(self._means), y.shape[1])), float, order="C")


class _Normal(_Compiled):
    def __init__(self, family: Any, weights: np.ndarray, kernels: ModuleType) -> None:
        super().__init__(family, weights, kernels)
        sds = family.compact[1][:, 0]
        self._sds = _lines(sds, (len(sds), family.shape[2]))
        self._arguments = self._means, 1 / self._sds, self._weights

    def probe(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lower, upper, density = self._kernels.normal_tails(*self._arguments, self._points(y))
        return lower, upper, density

    def tails(self, y: np.ndarray) -> Pair:
        lower, upper = self._kernels.normal_series(*self._arguments, self._points(y))
        return lower, upper

    def partial_expectations(self, y: np.ndarray) -> Pair:
        excess, shortfall = self._kernels.normal_partial_expectations(
            self._sds, *self._arguments, self._points(y)
        )
        return excess, shortfall

    def _own_spread(self, mean: np.ndarray, farthest: np.ndarray) -> Pair:
        sds = self._sds
        return (sds**2 * self._weights).sum(axis=1, keepdims=True), sds.max(axis=1, keepdims=True)


class _Counts(_Compiled):
    """It keeps a table of each row's averaged masses, from zero up to as far as was needed."""

    def __init__(self, family: Any, weights: np.ndarray, kernels: ModuleType) -> None:
        super().__init__(family, weights, kernels)
        shape = self._means.shape
        if isinstance(family, Poisson):
            self._recurrence = self._means, self._means, _lines(np.zeros(1), (1, shape[1]))
        else:
            n, p, q = (each[:, 0] for each in family.parameters)
            self._recurrence = (
                _lines(n * np.log1p(q / p), shape),
                _lines(n * q, shape),
                _lines(q, shape),
            )
        self._mean, self._scale, farthest = self._extent
        self._last_mode = self._mean + farthest  # no draw's masses rise beyond it
        self.is_small = bool((self._last_mode <= _LARGEST_MEAN).all())
        self._masses, self._known = np.zeros((shape[0], 1)), np.full(shape[0], -1)

    @cached_property
    def _exact(self) -> Averaged:
        """What serves beyond the table."""
        return compressed(self.family, self.weights, _usual()) or Averaged(
            self.family, self.weights
        )

    def probe(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if (k := self._counts(y)) is None:
            return self._exact.probe(y)
        lower = _at(self._masses.cumsum(1), k)
        upper = 1 - lower
        if (upper < _THINNEST).any():
            if not self._complete(k):
                return self._exact.probe(y)
            upper = _at(_sums_above(self._masses), k)
        return lower, upper, _at(self._masses, k) * (y == k)

    def density(self, y: np.ndarray) -> np.ndarray:
        k = self._counts(y)
        return self._exact.density(y) if k is None else _at(self._masses, k) * (y == k)

    def partial_expectations(self, y: np.ndarray) -> Pair:
        if (k := self._counts(y)) is None:
            return self._exact.partial_expectations(y)
        lower, below = (_at(each.cumsum(1), k) for each in self._masses_and_moments())
        excess = (y * lower - below).clip(0)
        shortfall = excess + self._mean - y
        if (shortfall < _THINNEST * (y + 1)).any():
            if not self._complete(k):
                return self._exact.partial_expectations(y)
            upper, above = (_at(_sums_above(each), k) for each in self._masses_and_moments())
            shortfall = above - y * upper
        return excess, shortfall

    def quantile(self, z: np.ndarray) -> np.ndarray:
        if (scipy.special.ndtr(-z) > _THINNEST).all():
            levels = self._points(scipy.special.ndtr(z)).max(axis=1) + 1e-9
            self._tabulate(np.zeros(len(levels), np.int64), levels)
            lower = self._masses.cumsum(1)
            upper, is_enough = 1 - lower, self._known.max() < _LARGEST_COUNT - 1
        else:
            is_enough = self._complete(self._mean.astype(np.int64), scipy.special.ndtr(-z).min())
            lower, upper = self._masses.cumsum(1), _sums_above(self._masses)
        if not is_enough:
            return self._exact.quantile(z)
        return (normal_score(lower, upper)[:, None] < z[..., None]).sum(axis=2).astype(float)

    def _own_spread(self, mean: np.ndarray, farthest: np.ndarray) -> Pair:
        if isinstance(self.family, Poisson):
            return mean, np.sqrt(mean + farthest)
        variances = self.family.variance()
        return self.average(variances), np.sqrt(variances.max(axis=2))

    def _masses_and_moments(self) -> Pair:
        return self._masses, self._masses * np.arange(self._masses.shape[1])

    def _counts(self, y: np.ndarray) -> np.ndarray | None:
        """Extend the table to these outcomes, and return their places; None if it cannot be."""
        if not ((y >= 0) & (y < _LARGEST_COUNT)).all():
            return None
        k = self._points(y).astype(np.int64)
        if (k.max(axis=1) > self._known).any():
            self._tabulate(k.max(axis=1), np.zeros(len(k)))
        return k

    def _complete(self, k: np.ndarray, least: float = 1.0) -> bool:
        """Try to extend it until the rest is nothing beside the masses at `k`, and `least`."""
        k = k.max(axis=1, keepdims=True)
        start, margin = np.maximum(k, self._last_mode), 12 * self._scale + 8
        while True:
            last = self._known[:, None]
            if (last > start).all():
                is_done = _at(self._masses, last) <= _NOTHING * np.minimum(
                    _at(self._masses, k + 1), least
                )
                if is_done.all():
                    return True
            if (last >= _LARGEST_COUNT - 1).any():
                return False
            self._tabulate(
                np.maximum(start + margin, last)[:, 0].astype(np.int64), np.zeros(len(k))
            )
            margin = 2 * margin

    def _tabulate(self, counts: np.ndarray, levels: np.ndarray) -> None:
        masses = np.zeros((len(counts), _LARGEST_COUNT))
        self._known = self._kernels.count_masses(
            *self._recurrence, self._weights, counts, levels, masses
        )
        self._masses = masses[:, : self._known.max() + 1]


def _at(table: np.ndarray, k: np.ndarray) -> np.ndarray:
    return np.take_along_axis(table, k, 1)


def _sums_above(table: np.ndarray) -> np.ndarray:
    return np.pad(table[:, :0:-1].cumsum(1)[:, ::-1], ((0, 0), (0, 1)))


def _lines(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return an array in the one form that the kernels compile for, copying it only if need be."""
    if values.shape == shape and values.flags.c_contiguous and values.dtype == float:
        return read_only(values.view())
    return read_only(np.array(np.broadcast_to(values, shape), float, order="C"))

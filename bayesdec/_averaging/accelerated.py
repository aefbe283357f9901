"""The averages of the Normal and the Poisson, by Numba's kernels where those can serve."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from bayesdec._averaging.averaged import Averaged
from bayesdec._base.arrays import read_only
from bayesdec._families.numbers.continuous import Normal
from bayesdec._families.numbers.counts import Poisson
from bayesdec._families.numbers.numeric import Numeric, Pair
from bayesdec._families.numbers.warp import Warp, normal_score

_TAME = 20.0  # no draw may lie further out than this many times the average spread
_LARGEST_MEAN, _LARGEST_COUNT = 600.0, 1200  # masses are summed from zero, where they underflow
_THINNEST = 1e-5  # an upper tail is 1 - cdf, which leaves eleven digits of this


def averaged(family: Numeric, weights: np.ndarray, kernels: Any) -> Averaged:
    """Return the fastest average that is right for a block."""
    if kernels is not None and isinstance(family, Normal | Poisson) and family.is_all_valid:
        if isinstance(family, Normal):
            return _Normal(family, weights, kernels)
        if (fast := _Poisson(family, weights, kernels)).is_small:
            return fast
    return Averaged(family, weights)


class _Compiled(Averaged, ABC):
    def __init__(self, family: Any, weights: np.ndarray, kernels: Any) -> None:
        super().__init__(family, weights)
        self._kernels, self._weights = kernels, _lines(weights, weights.shape)
        self._means = _lines(family.parameters[0][:, 0], family.shape[::2])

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
    def __init__(self, family: Any, weights: np.ndarray, kernels: Any) -> None:
        super().__init__(family, weights, kernels)
        sds = family.compact[1][:, 0]
        self._sds = _lines(sds, (len(sds), family.shape[2]))
        self._arguments = self._means, 1 / self._sds, self._weights

    def probe(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lower, upper, density = self._kernels.normal_tails(*self._arguments, self._points(y))
        return lower, upper, density

    def gaps(self, y: np.ndarray) -> Pair:
        excess, shortfall = self._kernels.normal_gaps(self._sds, *self._arguments, self._points(y))
        return excess, shortfall

    def _own_spread(self, mean: np.ndarray, farthest: np.ndarray) -> Pair:
        sds = self._sds
        return (sds**2 * self._weights).sum(axis=1, keepdims=True), sds.max(axis=1, keepdims=True)


class _Poisson(_Compiled):
    """It keeps a table of each row's averaged masses, from zero up to as far as was needed."""

    def __init__(self, family: Any, weights: np.ndarray, kernels: Any) -> None:
        super().__init__(family, weights, kernels)
        self._mean, _, farthest = self._extent
        self.is_small = bool((self._mean + farthest <= _LARGEST_MEAN).all())
        self._masses, self._known = np.zeros((len(self._mean), 1)), np.full(len(self._mean), -1)
        self._exact = Averaged(family, weights)

    def probe(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if (k := self._counts(y)) is None:
            return self._exact.probe(y)
        lower, mass = (np.take_along_axis(t, k, 1) for t in (self._masses.cumsum(1), self._masses))
        return lower, self._mended(1 - lower, 1.0, y, "tails"), mass * (y == k)

    def gaps(self, y: np.ndarray) -> Pair:
        if (k := self._counts(y)) is None:
            return self._exact.gaps(y)
        moments = self._masses * np.arange(self._masses.shape[1])
        lower, below = (np.take_along_axis(t.cumsum(1), k, 1) for t in (self._masses, moments))
        excess = (y * lower - below).clip(0)
        return excess, self._mended(excess + self._mean - y, y + 1, y, "gaps")

    def quantile(self, z: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        if not (ndtr(-z) > _THINNEST).all():
            return self._exact.quantile(z)
        self._tabulate(
            np.zeros(len(self._mean), np.int64), self._points(ndtr(z)).max(axis=1) + 1e-9
        )
        lower = self._masses.cumsum(1)
        levels = normal_score(lower, 1 - lower)
        return (levels[:, None] < z[..., None]).sum(axis=2).astype(float)

    def _own_spread(self, mean: np.ndarray, farthest: np.ndarray) -> Pair:
        return mean, np.sqrt(mean + farthest)

    def _counts(self, y: np.ndarray) -> np.ndarray | None:
        """Extend the table to these outcomes, and return their places; None if it cannot be."""
        if not ((y >= 0) & (y < _LARGEST_COUNT)).all():
            return None
        k = self._points(y).astype(np.int64)
        if (k.max(axis=1) > self._known).any():
            self._tabulate(k.max(axis=1), np.zeros(len(k)))
        return k

    def _tabulate(self, counts: np.ndarray, levels: np.ndarray) -> None:
        masses = np.zeros((len(counts), _LARGEST_COUNT))
        self._known = self._kernels.poisson_masses(
            self._means, self._weights, counts, levels, masses
        )
        self._masses = masses[:, : self._known.max() + 1]

    def _mended(self, upper: np.ndarray, size: Any, y: np.ndarray, method: str) -> np.ndarray:
        """Leave it to SciPy where a subtraction from about `size` kept too few digits."""
        rows = np.flatnonzero((upper < _THINNEST * size).any(axis=1))
        if len(rows):
            weights = self.weights if len(self.weights) == 1 else self.weights[rows]
            own = Averaged(self.family.select(lambda scores: scores[rows]), weights)
            upper[rows] = getattr(own, method)(self._points(y)[rows])[1]
        return upper


def _lines(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return an array in the one form that the kernels compile for, copying it only if need be."""
    if values.shape == shape and values.flags.c_contiguous and values.dtype == float:
        return read_only(values.view())
    return read_only(np.array(np.broadcast_to(values, shape), float, order="C"))

"""Numeric: the interface of distributions over numbers.

Outcomes have the shape (obs, point, sample), in which any length may be 1, and so do the results.
What takes no outcome gives (obs, 1, sample). Callers silence NumPy's floating-point warnings.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import scipy

from bayesdec._families.family import Family
from bayesdec._families.numbers.search import real_quantile, whole_quantile
from bayesdec._families.numbers.warp import Warp

Pair = tuple[np.ndarray, np.ndarray]

_UNDERFLOW = 1e-290  # a smaller tail is found from the log density
_FAR_TERMS = 24  # masses that are summed there, before a geometric series takes over
_FAR_NODES = 8  # of Gauss and Laguerre's rule


class Numeric(Family):
    """A distribution over counts or real numbers."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int, int]:
        """(obs, 1, sample)."""

    @property
    def is_discrete(self) -> bool:
        """Whether its outcomes are whole numbers."""
        return False

    def has_mass_at(self, y: np.ndarray) -> np.ndarray:
        """Mark where `log_pdf` is a mass, and not a density."""
        return np.full((1, 1, 1), self.is_discrete)

    @abstractmethod
    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        """Return the log density or, at a point with a mass of its own, the log of that."""

    @abstractmethod
    def tails(self, y: np.ndarray) -> Pair:
        """Return P(Y ≤ y) and P(Y > y), each to full relative precision."""

    @abstractmethod
    def mean(self) -> np.ndarray:
        """Return the mean."""

    def variance(self) -> np.ndarray:
        """Return the variance; NaN if it has no closed form."""
        return np.full(self.shape, np.nan)

    def gaps(self, y: np.ndarray) -> Pair:
        """Return E max(y - Y, 0) and E max(Y - y, 0); NaN if they have no closed form."""
        return (np.full(np.broadcast_shapes(self.shape, y.shape), np.nan),) * 2

    @abstractmethod
    def support(self) -> Pair:
        """Return the least and the largest outcome."""

    @abstractmethod
    def is_invalid(self) -> np.ndarray:
        """Mark where the parameters define no distribution."""

    def rough(self) -> Pair:
        """Return a location and a scale, which are finite even if the moments are not."""
        return self.mean(), np.sqrt(self.variance())

    def lacks_mean(self) -> np.ndarray:
        """Mark where both tails are too heavy for a mean. There `mean` is not to be used."""
        return np.zeros(self.shape, bool)

    def log_tails(self, y: np.ndarray) -> Pair:
        """Return the logarithms of `tails`, also where those underflow."""
        (lower, upper), (low, high) = self.tails(y), self.support()
        logs = [
            np.where(upper < 0.5, np.log1p(-upper), np.log(lower)),
            np.where(lower < 0.5, np.log1p(-lower), np.log(upper)),
        ]
        is_inside = (y >= low) & (y < high) & np.isfinite(y)
        for side, tail in enumerate((lower, upper)):
            if (tiny := (tail < _UNDERFLOW) & is_inside).any():
                far = self._far_tail(y, 1 if side else -1)
                logs[side] = np.where(tiny & ~np.isnan(far), far, logs[side])
        return logs[0], logs[1]

    def log_between(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Return log P(low < Y ≤ high)."""
        return log_difference(self.log_tails(low), self.log_tails(high))

    def just_below(self, y: np.ndarray) -> np.ndarray:
        """Return the outcome b for which Y ≤ b means Y < y."""
        return np.ceil(y) - 1 if self.is_discrete else np.nextafter(y, -np.inf)

    def quantile(self, z: np.ndarray) -> np.ndarray:
        """Return each draw's own quantile, at levels given as normal scores."""
        centre, scale = self.rough()
        warp = Warp(*self.support(), centre, np.fmax(scale, 1e-300))
        solve = whole_quantile if self.is_discrete else real_quantile
        return solve(lambda y: (*self.tails(y), np.exp(self.log_pdf(y))), warp, z)

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        """Take intervals (obs, 2) too, with one end infinite, as censoring leaves them."""
        with np.errstate(all="ignore"):
            if outcome.ndim == 1:
                return self.log_pdf(outcome[:, None, None])[:, 0]
            low, high = outcome.T[:, :, None, None]
            between = self.log_between(self.just_below(low), high)
            return np.where(low == high, self.log_pdf(low), between)[:, 0]

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.quantile(rng.standard_normal(self.shape))[:, 0]

    def _far_tail(self, y: np.ndarray, sign: int) -> np.ndarray:
        """Sum or integrate the density outwards from where it falls about exponentially."""
        if self.is_discrete:
            first = np.floor(y) + (sign > 0)
            total = previous = last = self.log_pdf(first)
            for j in range(1, _FAR_TERMS):
                previous, last = last, self.log_pdf(first + sign * j)
                total = np.logaddexp(total, last)
            rest = last - np.log(np.expm1(previous - last))
            return np.logaddexp(total, np.where(last > -np.inf, rest, -np.inf))
        warp = Warp(*self.support(), *self.rough())
        t = warp.to_line(y)

        def along(t: np.ndarray) -> np.ndarray:
            return self.log_pdf(warp.from_line(t)) + np.log(warp.stretch(t))

        rate = (along(t - sign * 1e-6) - along(t + sign * 1e-6)) / 2e-6
        nodes = zip(*scipy.special.roots_laguerre(_FAR_NODES), strict=True)
        terms = [np.log(weight) + x + along(t + sign * x / rate) for x, weight in nodes]
        return scipy.special.logsumexp(terms, axis=0) - np.log(rate)


@dataclass(frozen=True, eq=False)
class Parametric(Numeric):
    """A family whose parameters are arrays (obs, 1, sample), often views of smaller ones."""

    parameters: Sequence[np.ndarray]
    name: ClassVar[str]  # in saved files
    bounds: ClassVar[tuple[tuple[float, float], ...]]  # of each parameter, both allowed
    ends: ClassVar[tuple[float, float]] = (0.0, np.inf)  # of its support

    @property
    def shape(self) -> tuple[int, int, int]:
        n_obs, _, n_sample = self.parameters[0].shape
        return n_obs, 1, n_sample

    @classmethod
    def of(cls, *parameters: np.ndarray) -> Self:
        """Build it from arrays that broadcast to (obs, 1, sample)."""
        return cls(np.broadcast_arrays(*parameters))

    @property
    def compact(self) -> list[np.ndarray]:
        """The parameters, without the axes along which they are only repeated."""
        return list(map(compact, self.parameters))

    def select(self, pick: Callable[[np.ndarray], np.ndarray]) -> Self:
        return replace(self, parameters=list(map(pick, self.parameters)))

    def validated(self) -> Self:
        if self.is_all_valid:
            return self
        is_invalid = self.is_invalid()
        return replace(self, parameters=[np.where(is_invalid, np.nan, v) for v in self.parameters])

    @cached_property
    def is_all_valid(self) -> bool:
        """Whether a quick look shows that no parameter is impossible."""
        return all(
            np.isfinite(np.vdot(v, v))
            if (low, high) == REAL
            else low <= v.min(initial=high) and v.max(initial=low) <= high
            for v, (low, high) in zip(self.compact, self.bounds, strict=True)
        )

    def is_invalid(self) -> np.ndarray:
        if self.is_all_valid:
            return np.zeros((1, 1, 1), bool)
        pairs = zip(self.parameters, self.bounds, strict=True)
        return ~np.all([(low <= v) & (v <= high) for v, (low, high) in pairs], axis=0)

    def support(self) -> Pair:
        return np.full((1, 1, 1), self.ends[0]), np.full((1, 1, 1), self.ends[1])

    def size_biased(self) -> tuple[Numeric, int]:
        """Return a distribution that, moved up by a number, has density y f(y) / mean."""
        raise NotImplementedError

    def gaps(self, y: np.ndarray) -> Pair:
        biased, shift = self.size_biased()
        (lower, upper), (mass_below, mass_above) = self.tails(y), biased.tails(y - shift)
        mean = self.mean()
        return (y * lower - mean * mass_below).clip(0), (mean * mass_above - y * upper).clip(0)


_LARGEST = float(np.finfo(float).max)
REAL, POSITIVE, UNIT = (-_LARGEST, _LARGEST), (5e-324, _LARGEST), (0.0, 1.0)
NOT_NEGATIVE = (0.0, _LARGEST)


def compact(values: np.ndarray) -> np.ndarray:
    """Undo broadcasting, so that what all rows share is computed once."""
    return values[tuple(slice(None) if stride else slice(1) for stride in values.strides)]


def log_difference(at_low: Pair, at_high: Pair) -> np.ndarray:
    """Return the log mass between two points, from their log tails on the thinner side."""
    is_upper = at_low[1] < at_high[0]
    larger, smaller = (
        np.where(is_upper, at_low[1], at_high[0]),
        np.where(is_upper, at_high[1], at_low[0]),
    )
    return np.where(smaller >= larger, -np.inf, larger + np.log(-np.expm1(smaller - larger)))


def from_thinner(is_upper: np.ndarray, tail: np.ndarray) -> Pair:
    """Return both tails, given one that is not near 1."""
    return np.where(is_upper, 1 - tail, tail), np.where(is_upper, tail, 1 - tail)


def gamma_tails(shape: np.ndarray, x: np.ndarray) -> Pair:
    """Return the regularised incomplete gamma functions, computing one for each entry."""
    shape, x = np.broadcast_arrays(shape, x)
    is_upper, tail = (x > shape) | ((shape < 1) & (x**shape > 0.5)), np.empty(x.shape)
    sides: list[tuple[np.ndarray, Callable]] = [
        (is_upper, scipy.special.gammaincc),
        (~is_upper, scipy.special.gammainc),
    ]
    for where, function in sides:
        tail[where] = function(shape[where], x[where])
    return from_thinner(is_upper, tail)


def beta_tails(a: np.ndarray, b: np.ndarray, x: np.ndarray, rest: np.ndarray) -> Pair:
    """Do the same for the beta function; `rest` is 1 - x."""
    is_upper = x * b > rest * a
    first, second = np.where(is_upper, b, a), np.where(is_upper, a, b)
    return from_thinner(is_upper, scipy.special.betainc(first, second, np.where(is_upper, rest, x)))

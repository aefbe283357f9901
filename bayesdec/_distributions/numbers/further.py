"""Families of PyMC's that SciPy lacks, or computes one value at a time."""

import numpy as np
import scipy

from bayesdec._distributions.numbers.counts import Count
from bayesdec._distributions.numbers.numeric import Chart, Pair
from bayesdec._distributions.numbers.parametric import (
    NOT_NEGATIVE,
    POSITIVE,
    REAL,
    Parametric,
    from_thinner,
)

_CANCELLED = 1e-7  # a tail that is a smaller share of the Normal's is integrated, not subtracted


class SkewNormal(Parametric):
    """Location, scale and skew."""

    name, bounds, ends = "skewnormal", (REAL, POSITIVE, REAL), (-np.inf, np.inf)

    def chart(self) -> Chart | None:
        return self.charted(0, 1, 2)

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        centre, scale, skew = self.parameters
        z = (y - centre) / scale
        return scipy.special.log_ndtr(skew * z) - z**2 / 2 - np.log(scale * np.sqrt(np.pi / 2))

    def tails(self, y: np.ndarray) -> Pair:
        centre, scale, skew = self.parameters
        z = (y - centre) / scale
        is_upper = y > self.mean()
        sign = np.where(is_upper, -1, 1)
        normal = scipy.special.ndtr(sign * z)
        tail = normal - 2 * scipy.special.owens_t(z, sign * skew)
        for side in (-1, 1):
            if (is_lost := (tail < _CANCELLED * normal) & (sign == -side)).any():
                tail = np.where(is_lost, np.nan_to_num(np.exp(self._far_tail(y, side))), tail)
        return from_thinner(is_upper, tail)

    def mean(self) -> np.ndarray:
        return self.parameters[0] + self._shift()

    def variance(self) -> np.ndarray:
        return self.parameters[1] ** 2 - self._shift() ** 2

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        (centre, scale, skew), (u, v) = self.parameters, rng.standard_normal((2, *self.shape))
        return (centre + scale * (skew * np.abs(u) + v) / np.hypot(1, skew))[:, 0]

    def _shift(self) -> np.ndarray:
        _, scale, skew = self.parameters
        return scale * skew / np.hypot(1, skew) * np.sqrt(2 / np.pi)


class VonMises(Parametric):
    """Direction and concentration, of an angle that is read as a number from -π to π."""

    name, bounds, ends = "vonmises", (REAL, NOT_NEGATIVE), (-np.pi, np.pi)

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        direction, kappa = self.parameters
        own = kappa * (np.cos(y - direction) - 1) - np.log(2 * np.pi * scipy.special.i0e(kappa))
        return np.where(np.abs(y) > np.pi, -np.inf, own)

    def tails(self, y: np.ndarray) -> Pair:
        # SciPy's cdf goes on rising by 1 with every turn.
        (direction, kappa), cdf = self.parameters, scipy.stats.vonmises.cdf
        lower = cdf(y.clip(*self.ends) - direction, kappa) - cdf(-np.pi - direction, kappa)
        lower = np.where(y >= np.pi, 1.0, lower.clip(0, 1))
        return lower, 1 - lower

    def mean(self) -> np.ndarray:
        return np.full(self.shape, np.nan)

    def location_scale(self) -> Pair:
        direction, kappa = self.parameters
        return 0.99 * np.arctan2(np.sin(direction), np.cos(direction)), (kappa + 0.5) ** -0.5

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        return rng.vonmises(*self.parameters)[:, 0]


class Kumaraswamy(Parametric):
    """Its two shapes."""

    name, bounds, ends = "kumaraswamy", (POSITIVE, POSITIVE), (0.0, 1.0)

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        a, b = self.parameters
        kernel = scipy.special.xlogy(a - 1, y) + scipy.special.xlog1py(b - 1, -(y**a))
        return np.where((y < 0) | (y > 1), -np.inf, kernel + np.log(a * b))

    def tails(self, y: np.ndarray) -> Pair:
        a, b = self.parameters
        log_upper = b * np.log1p(-(y.clip(0, 1) ** a))
        return -np.expm1(log_upper), np.exp(log_upper)

    def mean(self) -> np.ndarray:
        return self._moment(1)

    def variance(self) -> np.ndarray:
        return self._moment(2) - self._moment(1) ** 2

    def _moment(self, order: int) -> np.ndarray:
        a, b = self.parameters
        return b * scipy.special.beta(1 + order / a, b)


class DiscreteWeibull(Count):
    """The chance of more than zero, and a shape."""

    name, bounds = "discrete_weibull", ((0.0, 1 - 1e-16), POSITIVE)

    def mean(self) -> np.ndarray:
        return np.full(self.shape, np.nan)

    def location_scale(self) -> Pair:
        q, shape = self.parameters
        scale = (-np.log(q)) ** (-1 / shape)
        return scale, np.maximum(scale / shape, 0.5)

    def _log_mass(self, k: np.ndarray) -> np.ndarray:
        here, beyond = self._log_reach(k), self._log_reach(k + 1)
        return np.where(here > -np.inf, here + np.log(-np.expm1(beyond - here)), here)

    def _tails(self, k: np.ndarray) -> Pair:
        beyond = self._log_reach(k + 1)
        return -np.expm1(beyond), np.exp(beyond)

    def _log_reach(self, k: np.ndarray) -> np.ndarray:
        q, shape = self.parameters
        return scipy.special.xlogy(k**shape, q)

"""Families of counts. A probability comes with its complement, so that both keep their digits."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
import scipy

from bayesdec._distributions.numbers.numeric import Chart, Numeric, Pair
from bayesdec._distributions.numbers.parametric import (
    NOT_NEGATIVE,
    POSITIVE,
    UNIT,
    Parametric,
    beta_shapes,
    beta_tails,
    gamma_tails,
    odds_and_size,
)

_SUMMED = 2**16  # masses of a beta-binomial that are computed at a time


class Count(Parametric):
    """Subclasses answer only for whole numbers within the support."""

    ends = (0.0, np.inf)

    @property
    def is_discrete(self) -> bool:
        return True

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        low, high = self.support()
        is_possible = (y >= low) & (y % 1 == 0) & ~(y > high)
        return np.where(is_possible, self._log_mass(y), -np.inf)

    def tails(self, y: np.ndarray) -> Pair:
        k, (low, high) = np.floor(y), self.support()
        lower, upper = self._tails(np.maximum(np.where(np.isfinite(k), k, 0), low))
        is_before, is_past = k < low, k >= high
        is_outside = (is_before | is_past) & ~np.isnan(self.parameters[0])
        return (
            np.where(is_outside, 1.0 - is_before, lower),
            np.where(is_outside, 1.0 * is_before, upper),
        )

    @abstractmethod
    def _log_mass(self, k: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _tails(self, k: np.ndarray) -> Pair: ...


class Poisson(Count):
    """Its mean."""

    name, bounds = "poisson", (NOT_NEGATIVE,)

    def chart(self) -> Chart | None:
        return self.charted(0)

    def mean(self) -> np.ndarray:
        return self.parameters[0]

    def variance(self) -> np.ndarray:
        return self.parameters[0]

    def size_biased(self) -> tuple[Numeric, int]:
        return self, 1

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        return _poisson(rng, self.mean()[:, 0])

    def _log_mass(self, k: np.ndarray) -> np.ndarray:
        return (
            np.where(k > 0, k * np.log(self.mean()), 0) - self.mean() - scipy.special.gammaln(k + 1)
        )

    def _tails(self, k: np.ndarray) -> Pair:
        upper, lower = gamma_tails(k + 1, self.mean())
        return lower, upper


class NegativeBinomial(Count):
    """The failures before success n, with p and 1 - p."""

    name, bounds = "negative_binomial", (POSITIVE, (5e-324, 1.0), UNIT)

    def chart(self) -> Chart | None:
        def build(mean: np.ndarray, size: np.ndarray) -> Numeric:
            return NegativeBinomial.of(np.exp(size), *beta_shapes(size - mean, np.zeros(1)))

        n, p, q = self.compact
        return Chart((np.log(n * q / p), np.log(n)), build)

    def mean(self) -> np.ndarray:
        n, p, q = self.parameters
        return n * q / p

    def variance(self) -> np.ndarray:
        return self.mean() / self.parameters[1]

    def size_biased(self) -> tuple[Numeric, int]:
        n, p, q = self.parameters
        return NegativeBinomial.of(n + 1, p, q), 1

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        n, p, q = self.parameters
        return _poisson(rng, rng.gamma(n, q / p)[:, 0])

    def _log_mass(self, k: np.ndarray) -> np.ndarray:
        n, p, q = self.parameters
        log_p = np.where(q < 0.5, np.log1p(-q), np.log(p))
        return (
            n * log_p + scipy.special.xlogy(k, q) - scipy.special.betaln(n, k + 1) - np.log(n + k)
        )

    def _tails(self, k: np.ndarray) -> Pair:
        n, p, q = self.parameters
        return beta_tails(n, k + 1, p, q)


class _Trials(Count):
    """The first parameter is the number of trials."""

    def support(self) -> Pair:
        return np.zeros((1, 1, 1)), self.compact[0]

    @cached_property
    def is_all_valid(self) -> bool:
        return super().is_all_valid and not (self.compact[0] % 1).any()

    def is_invalid(self) -> np.ndarray:
        return super().is_invalid() | (self.compact[0] % 1 != 0)

    @property
    def _has_fixed_trials(self) -> bool:
        return bool((self.compact[0] == self.compact[0][..., :1]).all())

    def _log_orders(self, k: np.ndarray) -> np.ndarray:
        n = self.compact[0]
        return -scipy.special.betaln(k + 1, n - k + 1) - np.log(n + 1)


class Binomial(_Trials):
    """The successes in n trials, with p and 1 - p."""

    name, bounds = "binomial", (NOT_NEGATIVE, UNIT, UNIT)

    def chart(self) -> Chart | None:
        def build(odds: np.ndarray, n: np.ndarray) -> Numeric:
            return Binomial.of(n, *beta_shapes(odds, np.zeros(1)))

        n, p, q = self.compact
        return Chart((np.log(p / q), n), build) if self._has_fixed_trials else None

    def mean(self) -> np.ndarray:
        n, p, _ = self.parameters
        return n * p

    def variance(self) -> np.ndarray:
        return self.mean() * self.parameters[2]

    def size_biased(self) -> tuple[Numeric, int]:
        n, p, q = self.parameters
        return Binomial.of((n - 1).clip(0), p, q), 1

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        n, p, _ = np.nan_to_num(self.parameters)
        return rng.binomial(n.astype(np.int64), p)[:, 0].astype(float)

    def _log_mass(self, k: np.ndarray) -> np.ndarray:
        n, p, q = self.parameters
        return self._log_orders(k) + scipy.special.xlogy(k, p) + scipy.special.xlogy(n - k, q)

    def _tails(self, k: np.ndarray) -> Pair:
        n, p, q = self.parameters
        return beta_tails((n - k).clip(1), k + 1, q, p)


class BetaBinomial(_Trials):
    """The successes in n trials that share one p, and the two shapes of its Beta."""

    name, bounds = "beta_binomial", (NOT_NEGATIVE, POSITIVE, POSITIVE)

    @property
    def sums_tails(self) -> bool:
        return True

    def chart(self) -> Chart | None:
        def build(odds: np.ndarray, size: np.ndarray, n: np.ndarray) -> Numeric:
            return BetaBinomial.of(n, *beta_shapes(odds, size))

        n, a, b = self.compact
        return Chart((*odds_and_size(a, b), n), build) if self._has_fixed_trials else None

    def mean(self) -> np.ndarray:
        n, a, b = self.parameters
        return n * a / (a + b)

    def variance(self) -> np.ndarray:
        n, a, b = self.parameters
        return n * a * b * (a + b + n) / ((a + b) ** 2 * (a + b + 1))

    def size_biased(self) -> tuple[Numeric, int]:
        n, a, b = self.parameters
        return BetaBinomial.of((n - 1).clip(0), a + 1, b), 1

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        n, a, b = self.parameters
        p = rng.beta(a, b)
        return Binomial.of(n, p, 1 - p).simulate(rng)

    def _log_mass(self, k: np.ndarray) -> np.ndarray:
        n, a, b = self.parameters
        return (
            self._log_orders(k)
            + scipy.special.betaln(k + a, n - k + b)
            - scipy.special.betaln(a, b)
        )

    def _tails(self, k: np.ndarray) -> Pair:
        """Sum every mass, for want of a closed form, as many at a time as stay in the cache."""
        n, a, b = (each[..., None] for each in self.compact)
        shape, most = np.broadcast_shapes(self.shape, k.shape), int(np.nan_to_num(n).max(initial=0))
        (lower, upper), step = np.zeros((2, *shape)), max(1, _SUMMED // int(np.prod(shape)))
        first = self._log_mass(np.zeros((1, 1, 1)))[..., None]
        for start in range(0, most + 1, step):
            j = np.arange(start, min(start + step, most + 1))
            ratios = np.log((n - j) / (j + 1) * (j + a) / (n - j - 1 + b))
            logs = np.concatenate([first, first + ratios.cumsum(axis=-1)], axis=-1)
            masses, first = np.where(j > n, 0.0, np.exp(logs[..., :-1])), logs[..., -1:]
            lower += np.vecdot(masses, 1.0 * (j <= k[..., None]))
            upper += np.vecdot(masses, 1.0 * (j > k[..., None]))
        return lower / (lower + upper), upper / (lower + upper)


def _poisson(rng: np.random.Generator, mean: np.ndarray) -> np.ndarray:
    """Draw counts; NumPy refuses a NaN, and a mean so large that its noise no longer shows."""
    is_usual = mean < 1e18
    return np.where(is_usual, rng.poisson(np.where(is_usual, mean, 0)), mean)

"""Families of real outcomes, in the parameters that PyMC's graphs hold."""

import numpy as np
import scipy

from bayesdec._distributions.numbers.numeric import Chart, Numeric, Pair
from bayesdec._distributions.numbers.parametric import (
    POSITIVE,
    REAL,
    Parametric,
    beta_shapes,
    beta_tails,
    from_thinner,
    gamma_tails,
    odds_and_size,
)
from bayesdec._distributions.numbers.quantiles import normal_density

_LOG_ROOT_TAU = 0.5 * np.log(2 * np.pi)


def _normal_tails(z: np.ndarray) -> Pair:
    return from_thinner(z > 0, scipy.special.ndtr(-np.abs(z)))


def _within(is_outside: np.ndarray, log_pdf: np.ndarray) -> np.ndarray:
    return np.where(is_outside, -np.inf, log_pdf)


def _by_density(family: Numeric, y: np.ndarray, factor: np.ndarray) -> Pair:
    """Return the partial expectations where E[Y - mean; Y > y] is a factor times the density."""
    (lower, upper), miss = family.tails(y), y - family.mean()
    beyond = np.where(factor > 0, factor * np.exp(family.log_pdf(y)), 0.0)
    return (beyond + miss * lower).clip(0), (beyond - miss * upper).clip(0)


class Normal(Parametric):
    """Mean and standard deviation."""

    name, bounds, ends = "normal", (REAL, POSITIVE), (-np.inf, np.inf)

    def chart(self) -> Chart | None:
        return self.charted(0, 1)

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        return -0.5 * self._score(y) ** 2 - np.log(self.parameters[1]) - _LOG_ROOT_TAU

    def tails(self, y: np.ndarray) -> Pair:
        return _normal_tails(self._score(y))

    def log_tails(self, y: np.ndarray) -> Pair:
        z = self._score(y)
        return scipy.special.log_ndtr(z), scipy.special.log_ndtr(-z)

    def mean(self) -> np.ndarray:
        return self.parameters[0]

    def variance(self) -> np.ndarray:
        return self.parameters[1] ** 2

    def partial_expectations(self, y: np.ndarray) -> Pair:
        z, sd = self._score(y), self.parameters[1]
        (lower, upper), density = _normal_tails(z), normal_density(z)
        return sd * (density + z * lower).clip(0), sd * (density - z * upper).clip(0)

    def quantile(self, z: np.ndarray) -> np.ndarray:
        mean, sd = self.parameters
        return mean + sd * z

    def _score(self, y: np.ndarray) -> np.ndarray:
        mean, sd = self.parameters
        return (y - mean) / sd


class StudentT(Parametric):
    """Degrees of freedom, location and scale."""

    name, bounds, ends = "t", (POSITIVE, REAL, POSITIVE), (-np.inf, np.inf)

    def chart(self) -> Chart | None:
        return self.charted(1, 2, 0)

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        (nu, _, scale), centre = self.compact, self.parameters[1]
        constant = scipy.special.betaln(nu / 2, 0.5) + np.log(nu) / 2 + np.log(scale)
        return -(nu + 1) / 2 * np.log1p(((y - centre) / scale) ** 2 / nu) - constant

    def tails(self, y: np.ndarray) -> Pair:
        nu, centre, scale = self.parameters
        return from_thinner(y > centre, scipy.special.stdtr(nu, -np.abs(y - centre) / scale))

    def mean(self) -> np.ndarray:
        return self.parameters[1]

    def lacks_mean(self) -> np.ndarray:
        return self.parameters[0] <= 1

    def variance(self) -> np.ndarray:
        nu, _, scale = self.parameters
        return np.where(nu <= 2, np.inf, scale**2 * nu / (nu - 2))

    def partial_expectations(self, y: np.ndarray) -> Pair:
        (nu, centre, scale), (lower, upper) = self.parameters, self.tails(y)
        beyond = (nu * scale**2 + (y - centre) ** 2) / (nu - 1) * np.exp(self.log_pdf(y))
        beyond = np.where(nu <= 1, np.inf, beyond)
        return (beyond + (y - centre) * lower).clip(0), (beyond - (y - centre) * upper).clip(0)

    def location_scale(self) -> Pair:
        return self.parameters[1], self.parameters[2]

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        nu, centre, scale = self.parameters
        return (centre + scale * rng.standard_t(nu))[:, 0]


class LogNormal(Parametric):
    """Mean and standard deviation of the logarithm."""

    name, bounds, ends = "lognormal", (REAL, POSITIVE), (0.0, np.inf)

    def chart(self) -> Chart | None:
        return self.charted(0, 1)

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        return _within(y <= 0, Normal(self.parameters).log_pdf(np.log(y)) - np.log(y))

    def tails(self, y: np.ndarray) -> Pair:
        return Normal(self.parameters).tails(np.log(y.clip(0)))

    def log_tails(self, y: np.ndarray) -> Pair:
        return Normal(self.parameters).log_tails(np.log(y.clip(0)))

    def mean(self) -> np.ndarray:
        mu, sigma = self.parameters
        return np.exp(mu + sigma**2 / 2)

    def variance(self) -> np.ndarray:
        return self.mean() ** 2 * np.expm1(self.parameters[1] ** 2)

    def size_biased(self) -> tuple[Numeric, int]:
        mu, sigma = self.parameters
        return LogNormal.of(mu + sigma**2, sigma), 0

    def location_scale(self) -> Pair:
        mu, sigma = self.parameters
        return np.exp(mu), np.exp(mu) * sigma

    def quantile(self, z: np.ndarray) -> np.ndarray:
        return np.exp(Normal(self.parameters).quantile(z))


class Gamma(Parametric):
    """Shape and scale. The Exponential has shape 1."""

    name, bounds, ends = "gamma", (POSITIVE, POSITIVE), (0.0, np.inf)

    def chart(self) -> Chart | None:
        shape, scale = self.compact
        coordinates = np.log(shape * scale), np.log(shape)
        return Chart(coordinates, lambda mean, size: Gamma.of(np.exp(size), np.exp(mean - size)))

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        shape, scale = self.compact[0], self.parameters[1]
        kernel = scipy.special.xlogy(shape - 1, y / scale) - y / scale
        return _within(y < 0, kernel - scipy.special.gammaln(shape) - np.log(scale))

    def tails(self, y: np.ndarray) -> Pair:
        shape, scale = self.parameters
        return gamma_tails(shape, y.clip(0) / scale)

    def mean(self) -> np.ndarray:
        shape, scale = self.parameters
        return shape * scale

    def variance(self) -> np.ndarray:
        shape, scale = self.parameters
        return shape * scale**2

    def partial_expectations(self, y: np.ndarray) -> Pair:
        return _by_density(self, y, y * self.parameters[1])

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        return rng.gamma(*self.parameters)[:, 0]


class Weibull(Parametric):
    """Shape and scale."""

    name, bounds, ends = "weibull", (POSITIVE, POSITIVE), (0.0, np.inf)

    def chart(self) -> Chart | None:
        return self.charted(1, 0)

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        shape, scale = self.parameters
        kernel = scipy.special.xlogy(shape - 1, y / scale) - self._hazard(y)
        return _within(y < 0, kernel + np.log(shape / scale))

    def tails(self, y: np.ndarray) -> Pair:
        hazard = self._hazard(y)
        return -np.expm1(-hazard), np.exp(-hazard)

    def log_tails(self, y: np.ndarray) -> Pair:
        (shape, scale), hazard = self.parameters, self._hazard(y)
        lower = np.where(hazard > 1, np.log1p(-np.exp(-hazard)), np.log(-np.expm1(-hazard)))
        return np.where(hazard < 1e-20, shape * np.log(y.clip(0) / scale), lower), -hazard

    def mean(self) -> np.ndarray:
        shape, scale = self.compact[0], self.parameters[1]
        return scale * scipy.special.gamma(1 + 1 / shape)

    def variance(self) -> np.ndarray:
        shape, scale = self.compact[0], self.parameters[1]
        return scale**2 * scipy.special.gamma(1 + 2 / shape) - self.mean() ** 2

    def partial_expectations(self, y: np.ndarray) -> Pair:
        (lower, upper), mean = self.tails(y), self.mean()
        mass_below, mass_above = gamma_tails(1 + 1 / self.compact[0], self._hazard(y))
        return (y * lower - mean * mass_below).clip(0), (mean * mass_above - y * upper).clip(0)

    def location_scale(self) -> Pair:
        shape, scale = self.parameters
        return scale, scale / shape

    def quantile(self, z: np.ndarray) -> np.ndarray:
        shape, scale = self.parameters
        return scale * (-scipy.special.log_ndtr(-z)) ** (1 / shape)

    def _hazard(self, y: np.ndarray) -> np.ndarray:
        shape, scale = self.parameters
        return (y.clip(0) / scale) ** shape


class Beta(Parametric):
    """Its two shapes."""

    name, bounds, ends = "beta", (POSITIVE, POSITIVE), (0.0, 1.0)

    def chart(self) -> Chart | None:
        return Chart(odds_and_size(*self.compact), lambda *at: Beta.of(*beta_shapes(*at)))

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        a, b = self.parameters
        kernel = scipy.special.xlogy(a - 1, y) + scipy.special.xlog1py(b - 1, -y)
        return _within((y < 0) | (y > 1), kernel - scipy.special.betaln(a, b))

    def tails(self, y: np.ndarray) -> Pair:
        (a, b), x = self.parameters, y.clip(0, 1)
        return beta_tails(a, b, x, 1 - x)

    def mean(self) -> np.ndarray:
        a, b = self.parameters
        return a / (a + b)

    def variance(self) -> np.ndarray:
        a, b = self.parameters
        return a * b / ((a + b) ** 2 * (a + b + 1))

    def partial_expectations(self, y: np.ndarray) -> Pair:
        size = np.add(*self.parameters)
        return _by_density(self, y, y * (1 - y) / size)

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        return rng.beta(*self.parameters)[:, 0]

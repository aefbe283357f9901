"""Distributions that come from elsewhere: SciPy's, and simulated outcomes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy

from bayesdec._families.numbers.numeric import Numeric, Pair, Parametric
from bayesdec._families.numbers.warp import normal_score


@dataclass(frozen=True, eq=False)
class FromSciPy(Parametric):
    """Any of SciPy's distributions, with its shapes, location and any scale as parameters."""

    distribution: Any

    @property
    def is_discrete(self) -> bool:
        return hasattr(self.distribution, "pmf")

    def validated(self) -> Self:
        return self  # SciPy gives NaN itself

    def is_invalid(self) -> np.ndarray:
        return np.isnan(self.support()[0]) | np.isinf(self.parameters[-1])

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        return getattr(self.distribution, "logpmf" if self.is_discrete else "logpdf")(
            y, *self.parameters
        )

    def tails(self, y: np.ndarray) -> Pair:
        return self.distribution.cdf(y, *self.parameters), self.distribution.sf(y, *self.parameters)

    def mean(self) -> np.ndarray:
        return self.distribution.mean(*self.parameters)

    def variance(self) -> np.ndarray:
        return self.distribution.var(*self.parameters)

    def gaps(self, y: np.ndarray) -> Pair:
        return Numeric.gaps(self, y)

    def support(self) -> Pair:
        low, high = (np.array(end, float) for end in self.distribution.support(*self.parameters))
        return low, high

    def rough(self) -> Pair:
        low, high = (self.distribution.ppf(q, *self.parameters) for q in (0.16, 0.84))
        return (low + high) / 2, (high - low) / 2

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        return self.distribution.rvs(*self.parameters, random_state=rng).reshape(self.shape)[:, 0]


@dataclass(frozen=True, eq=False)
class Atoms(Numeric):
    """A few values (obs, atom, sample), with their probabilities. Any length may be 1."""

    values: np.ndarray
    masses: np.ndarray
    are_whole: bool

    @property
    def shape(self) -> tuple[int, int, int]:
        n_obs, _, n_sample = np.broadcast_shapes(self.values.shape, self.masses.shape)
        return n_obs, 1, n_sample

    @property
    def is_discrete(self) -> bool:
        return self.are_whole

    def select(self, pick: Callable[[np.ndarray], np.ndarray]) -> Self:
        values, masses = map(pick, np.broadcast_arrays(self.values, self.masses))
        return replace(self, values=values, masses=masses)

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        return np.log(self.expect(lambda value: value == y))

    def tails(self, y: np.ndarray) -> Pair:
        return self.expect(lambda value: value <= y), self.expect(lambda value: value > y)

    def log_tails(self, y: np.ndarray) -> Pair:
        lower, upper = self.tails(y)
        return np.log(lower), np.log(upper)

    def mean(self) -> np.ndarray:
        return self.expect(lambda value: value)

    def variance(self) -> np.ndarray:
        mean = self.mean()
        return self.expect(lambda value: (value - mean) ** 2)

    def gaps(self, y: np.ndarray) -> Pair:
        return self.expect(lambda v: (y - v).clip(0)), self.expect(lambda v: (v - y).clip(0))

    def is_invalid(self) -> np.ndarray:
        return np.isnan(self.values + self.masses).any(axis=1, keepdims=True)

    def support(self) -> Pair:
        return self.values.min(axis=1, keepdims=True), self.values.max(axis=1, keepdims=True)

    def quantile(self, z: np.ndarray) -> np.ndarray:
        values, masses = np.broadcast_arrays(self.values, self.masses)
        return sorted_quantile(
            values.swapaxes(1, 2), masses.swapaxes(1, 2), z.swapaxes(1, 2)
        ).swapaxes(1, 2)

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        return self.quantile(scipy.special.ndtri(rng.random(self.shape)))[:, 0]

    def expect(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Average a function of the outcome."""
        total: Any = 0.0
        for k in range(self.values.shape[1]):
            mass = self.masses[:, k : k + 1]
            total = total + np.where(mass == 0, 0.0, mass * function(self.values[:, k : k + 1]))
        return total


def sorted_quantile(values: np.ndarray, masses: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return the least value whose level reaches each normal score, along the last axes."""
    order = np.argsort(values, axis=-1)
    values, masses = (np.take_along_axis(each, order, -1) for each in (values, masses))
    lower, upper = masses.cumsum(-1), np.zeros(masses.shape)
    upper[..., :-1] = masses[..., :0:-1].cumsum(-1)[..., ::-1]
    levels = normal_score(lower, upper)
    at = [(levels < z[..., i : i + 1]).sum(-1) for i in range(z.shape[-1])]
    return np.take_along_axis(values, np.stack(at, -1).clip(max=values.shape[-1] - 1), -1)

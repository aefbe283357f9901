"""Distributions that come from elsewhere: SciPy's, and simulated outcomes."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from bayesdec._core.errors import InputError
from bayesdec._distributions.numbers.numeric import (
    FAMILIES,
    SCIPY,
    SIMULATED,
    SIMULATED_COUNTS,
    Form,
    Numeric,
    Pair,
    Pick,
)
from bayesdec._distributions.numbers.parametric import Parametric
from bayesdec._distributions.numbers.quantiles import normal_score

# Pairs of distances, in scales. The farthest whose densities do not underflow tells most.
_FAR = [(1e7, 1e11), (1e15, 1e30), (1e40, 1e80)]
_DOUBT = 1e-4  # in the power by which a tail falls between those distances
_SLOW_QUANTILES = ("exponnorm", "hypergeom", "invgauss", "rice")  # whose moments always exist


@dataclass(frozen=True, eq=False)
class RandomVariable:
    """One of SciPy's newer distributions, which answers for any parameters as the older do."""

    given: Any
    names: tuple[str, ...]

    @staticmethod
    def is_one(given: object) -> bool:
        return type(given).__module__.startswith("scipy.stats") and hasattr(given, "iccdf")

    @staticmethod
    def of(given: object) -> tuple["RandomVariable", dict[str, Any]]:
        """Part it from its parameters. SciPy has no public way to list or change them."""
        parameters = dict(getattr(given, "_original_parameters", {}))
        return RandomVariable(given, tuple(parameters)), parameters or {"none": 0.0}

    @property
    def name(self) -> str:
        return type(self.given).__name__

    @property
    def is_discrete(self) -> bool:
        return any(kind.__name__ == "DiscreteDistribution" for kind in type(self.given).__mro__)

    def logpdf(self, y: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
        own = self._with(parameters)
        return (own.logpmf if self.is_discrete else own.logpdf)(y + self._zeros(parameters))

    def cdf(self, y: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
        return self._with(parameters).cdf(self._step(y) + self._zeros(parameters))

    def sf(self, y: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
        return self._with(parameters).ccdf(self._step(y) + self._zeros(parameters))

    def ppf(self, q: ArrayLike, *parameters: np.ndarray) -> np.ndarray:
        return self._with(parameters).icdf(q + self._zeros(parameters))

    def mean(self, *parameters: np.ndarray) -> np.ndarray:
        return self._with(parameters).mean()

    def var(self, *parameters: np.ndarray) -> np.ndarray:
        return self._with(parameters).variance()

    def support(self, *parameters: np.ndarray) -> Pair:
        return self._with(parameters).support()

    def rvs(self, *parameters: np.ndarray, random_state: np.random.Generator) -> np.ndarray:
        return self.ppf(random_state.random(parameters[0].shape), *parameters)

    def _step(self, y: np.ndarray) -> np.ndarray:
        return np.floor(y) if self.is_discrete else y  # or SciPy interpolates between counts

    def _zeros(self, parameters: tuple[np.ndarray, ...]) -> np.ndarray:
        return np.zeros(parameters[0].shape)

    def _with(self, parameters: tuple[np.ndarray, ...]) -> Any:
        if not self.names:
            return self.given
        own = copy.copy(self.given)
        own._update_parameters(**dict(zip(self.names, parameters, strict=True)))  # noqa: SLF001
        return own


@dataclass(frozen=True, eq=False)
class FromSciPy(Parametric):
    """Any of SciPy's distributions, with its shapes, location and any scale as parameters."""

    distribution: Any

    name = SCIPY

    @classmethod
    def build(cls, form: Form, parameters: Sequence[np.ndarray]) -> Numeric:
        return cls(parameters, form.distribution)

    @classmethod
    def n_own(cls, form: Form) -> int:
        return form.distribution.numargs + (1 if hasattr(form.distribution, "pmf") else 2)

    def flattened(self) -> tuple[Form, np.ndarray]:
        return Form(SCIPY + self.distribution.name, (), self.distribution), super().flattened()[1]

    @property
    def is_discrete(self) -> bool:
        return getattr(self.distribution, "is_discrete", hasattr(self.distribution, "pmf"))

    def validated(self) -> Self:
        """Refuse masses between whole numbers. For impossible parameters SciPy gives NaN itself."""
        if hasattr(self.distribution, "pmf"):
            listed, loc = getattr(self.distribution, "xk", 0), self.compact[-1]
            if (np.mod(listed, 1) > 0).any() or (loc % 1 > 0).any():
                raise InputError(
                    "A discrete distribution must have whole numbers as its outcomes, but the "
                    f"`loc` or the values of {self.distribution.name!r} hold fractions. Measure "
                    "the outcome in a unit that makes them whole, or use Forecast.from_draws."
                )
        return self

    def is_invalid(self) -> np.ndarray:
        is_scaled = not isinstance(self.distribution, RandomVariable)
        is_invalid = np.isnan(self.support()[0]) | (np.isinf(self.parameters[-1]) & is_scaled)
        return np.broadcast_to(is_invalid, self.shape)

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        method = "logpdf" if hasattr(self.distribution, "logpdf") else "logpmf"
        return getattr(self.distribution, method)(y, *self.parameters)

    def tails(self, y: np.ndarray) -> Pair:
        return self.distribution.cdf(y, *self.parameters), self.distribution.sf(y, *self.parameters)

    def mean(self) -> np.ndarray:
        below, above = (power <= 1 + _DOUBT for power in self._tail_powers)
        own = self._moment(self.distribution.mean, below | above)
        return np.where(above == below, own, np.where(above, np.inf, -np.inf))

    def lacks_mean(self) -> np.ndarray:
        return np.maximum(*self._tail_powers) <= 1 + _DOUBT

    def variance(self) -> np.ndarray:
        is_infinite = np.minimum(*self._tail_powers) <= 2 + _DOUBT
        return np.where(is_infinite, np.inf, self._moment(self.distribution.var, is_infinite))

    def _moment(self, method: Callable, is_absent: np.ndarray) -> np.ndarray:
        """Ask SciPy only for moments that exist: for others it may return any number."""
        values, is_asked = np.full(self.shape, np.nan), ~np.broadcast_to(is_absent, self.shape)
        if is_asked.any():
            values[is_asked] = method(*(each[is_asked] for each in self.parameters))
        return values

    @cached_property
    def _tail_powers(self) -> Pair:
        """Return the power by which the lower and the upper tail fall, far out; inf if faster."""
        (centre, scale), powers = self.location_scale(), []
        for sign, end in zip((-1, 1), self.support(), strict=True):
            power = np.full(self.shape, np.inf)
            for near, far in _FAR if np.isinf(end).any() else ():
                at = (np.rint(centre + sign * np.fmax(scale, 1) * d) for d in (near, far))
                slope = np.subtract(*map(self.log_pdf, at)) / np.log(far / near)
                power = np.where(np.isfinite(slope) & (slope > 1), slope - 1, power)
            powers.append(power)
        return powers[0], powers[1]

    def support(self) -> Pair:
        low, high = (
            np.array(end, float, ndmin=3) for end in self.distribution.support(*self.parameters)
        )
        return low, high

    def location_scale(self) -> Pair:
        if self.distribution.name in _SLOW_QUANTILES:
            return self.distribution.mean(*self.parameters), self.distribution.std(*self.parameters)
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

    @classmethod
    def build(cls, form: Form, parameters: Sequence[np.ndarray]) -> Numeric:
        return cls(parameters[0], np.ones((1, 1, 1)), form.name == SIMULATED_COUNTS)

    def flattened(self) -> tuple[Form, np.ndarray]:
        return Form(SIMULATED_COUNTS if self.are_whole else SIMULATED), self.values

    @property
    def shape(self) -> tuple[int, int, int]:
        n_obs, _, n_sample = np.broadcast_shapes(self.values.shape, self.masses.shape)
        return n_obs, 1, n_sample

    @property
    def is_discrete(self) -> bool:
        return self.are_whole

    def atoms(self) -> Self:
        return self

    def select(self, pick: Pick) -> Self:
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

    def partial_expectations(self, y: np.ndarray) -> Pair:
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


FAMILIES.update(dict.fromkeys([SIMULATED, SIMULATED_COUNTS], Atoms))


def sorted_quantile(values: np.ndarray, masses: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Return the least value whose level reaches each normal score, along the last axes."""
    order = np.argsort(values, axis=-1)
    values, masses = (np.take_along_axis(each, order, -1) for each in (values, masses))
    lower, upper = masses.cumsum(-1), np.zeros(masses.shape)
    upper[..., :-1] = masses[..., :0:-1].cumsum(-1)[..., ::-1]
    levels = normal_score(lower, upper)
    at = [(levels < z[..., i : i + 1]).sum(-1) for i in range(z.shape[-1])]
    return np.take_along_axis(values, np.stack(at, -1).clip(max=values.shape[-1] - 1), -1)

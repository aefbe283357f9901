"""Distributions of a function of another's outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy

from bayesdec._distributions.numbers.composite.composed import Composed
from bayesdec._distributions.numbers.continuous import LogNormal, Normal, StudentT
from bayesdec._distributions.numbers.numeric import Numeric, Pair

_FAR = (1e50, 1e100)  # outcomes between which a moment's integrand must be seen to fall


class Curve(NamedTuple):
    """A rising function, from x to y."""

    forward: Callable[[np.ndarray], np.ndarray]
    inverse: Callable[[np.ndarray], np.ndarray]  # of a y within its range
    log_slope: Callable[[np.ndarray], np.ndarray]  # at x
    log_value: Callable[[np.ndarray], np.ndarray]  # at a large x
    high: float  # its range starts at zero
    start: float = -np.inf  # the x up to which it stays there


def affine(base: Numeric, shift: np.ndarray, scale: np.ndarray) -> Numeric:
    """Return the distribution of shift + scale × X, in the base's own family if it has it."""
    if isinstance(base, Normal | StudentT):
        *shapes, centre, spread = base.compact
        moved = (*shapes, shift + scale * centre, np.abs(scale) * spread)
        return type(base)([np.broadcast_to(each, base.shape) for each in moved])
    return Affine(base, shift, scale)


def curved(base: Numeric, curve: type["Curved"]) -> Numeric:
    """Return the distribution of a curve at X, in a family of its own if it has one."""
    return LogNormal(base.parameters) if curve is Exp and isinstance(base, Normal) else curve(base)


@dataclass(frozen=True, eq=False)
class Affine(Composed):
    """shift + scale × the base. A count must stay one: its scale is ±1, and its shift whole."""

    shift: np.ndarray
    scale: np.ndarray

    name = "affine"

    def atoms(self) -> Any:
        atoms = self.base.atoms()
        return atoms and replace(atoms, values=self._forward(atoms.values))

    def has_mass_at(self, y: np.ndarray) -> np.ndarray:
        return self.base.has_mass_at(self._inverse(y))

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        stretch = np.where(self.has_mass_at(y), 0.0, np.log(np.abs(self.scale)))
        return self.base.log_pdf(self._inverse(y)) - stretch

    def tails(self, y: np.ndarray) -> Pair:
        return self._ordered(self.base.tails(self._edge(y)))

    def log_tails(self, y: np.ndarray) -> Pair:
        return self._ordered(self.base.log_tails(self._edge(y)))

    def mean(self) -> np.ndarray:
        return self._forward(self.base.mean())

    def variance(self) -> np.ndarray:
        return self.scale**2 * self.base.variance()

    def partial_expectations(self, y: np.ndarray) -> Pair:
        excess, shortfall = self._ordered(self.base.partial_expectations(self._inverse(y)))
        return np.abs(self.scale) * excess, np.abs(self.scale) * shortfall

    def support(self) -> Pair:
        low, high = self._ordered(self.base.support())
        return self._forward(low), self._forward(high)

    def location_scale(self) -> Pair:
        centre, scale = self.base.location_scale()
        return self._forward(centre), np.abs(self.scale) * scale

    def quantile(self, z: np.ndarray) -> np.ndarray:
        return self._forward(self.base.quantile(np.sign(self.scale) * z))

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        return self._forward(self.base.simulate(rng)[:, None])[:, 0]

    def _forward(self, x: np.ndarray) -> np.ndarray:
        return self.shift + self.scale * x

    def _inverse(self, y: np.ndarray) -> np.ndarray:
        return (y - self.shift) / self.scale

    def _edge(self, y: np.ndarray) -> np.ndarray:
        """Return the x that splits the base's outcomes as y splits these."""
        x = self._inverse(y)
        return np.where(self.scale < 0, self.base.just_below(x), x) if (self.scale < 0).any() else x

    def _ordered(self, pair: Pair) -> Pair:
        """Swap the base's lower and upper side where the scale is negative."""
        if not (is_flipped := self.scale < 0).any():
            return pair
        return np.where(is_flipped, pair[1], pair[0]), np.where(is_flipped, pair[0], pair[1])


@dataclass(frozen=True, eq=False)
class Curved(Composed):
    """A curve at a real outcome. Its finite moments are left to be integrated."""

    curve: ClassVar[Curve]

    def atoms(self) -> Any:
        atoms = self.base.atoms()
        return atoms and replace(atoms, values=self.curve.forward(atoms.values))

    def lacks_mean(self) -> np.ndarray:
        return np.zeros(self.shape, bool)  # it has no lower tail

    def has_mass_at(self, y: np.ndarray) -> np.ndarray:
        x = self._inverse(y)
        return self.base.has_mass_at(x) | (np.isfinite(x) & (x == self.curve.start))

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        curve, x = self.curve, self._inverse(y)
        own = self.base.log_pdf(x) - np.where(self.base.has_mass_at(x), 0.0, curve.log_slope(x))
        if (is_flat := x == curve.start).any():
            own = np.where(is_flat, self.base.log_tails(x)[0], own)
        return np.where(np.isinf(x), -np.inf, own)

    def tails(self, y: np.ndarray) -> Pair:
        return self.base.tails(self._inverse(y))

    def log_tails(self, y: np.ndarray) -> Pair:
        return self.base.log_tails(self._inverse(y))

    def mean(self) -> np.ndarray:
        return self._moment(1)

    def variance(self) -> np.ndarray:
        return self._moment(2)

    def partial_expectations(self, y: np.ndarray) -> Pair:
        excess = super().partial_expectations(y)[0]
        return excess, np.broadcast_to(self.mean(), excess.shape)

    def support(self) -> Pair:
        low, high = map(self.curve.forward, self.base.support())
        return low, high

    def location_scale(self) -> Pair:
        curve, (centre, scale) = self.curve, self.base.location_scale()
        centre = np.maximum(centre, curve.start + scale / 2)
        return curve.forward(centre), scale * np.exp(curve.log_slope(centre))

    def quantile(self, z: np.ndarray) -> np.ndarray:
        return self.curve.forward(self.base.quantile(z))

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        return self.curve.forward(self.base.simulate(rng))

    def _inverse(self, y: np.ndarray) -> np.ndarray:
        curve = self.curve
        return np.where(y < 0, -np.inf, curve.inverse(y.clip(0, curve.high)))

    def _moment(self, order: int) -> np.ndarray:
        """Return inf where the base's upper tail is too heavy for a moment, and NaN elsewhere."""
        near, far = (
            self.base.log_pdf(x) + order * self.curve.log_value(x) + np.log(x)
            for x in (np.full((1, 1, 1), each) for each in _FAR)
        )
        return np.broadcast_to(np.where(far - near > -1e-9, np.inf, np.nan), self.shape)


class Exp(Curved):
    """The exponential of the base."""

    name, curve = "exp", Curve(np.exp, np.log, lambda x: x, lambda x: x, np.inf)


class Square(Curved):
    """The square of the base, with negative values at 0."""

    name = "square"
    curve = Curve(
        lambda x: x.clip(0) ** 2,
        np.sqrt,
        lambda x: np.log(2 * x),
        lambda x: 2 * np.log(x),
        np.inf,
        0.0,
    )


class Expit(Curved):
    """The logistic function of the base."""

    name = "expit"
    curve = Curve(
        lambda x: scipy.special.expit(x),
        lambda y: scipy.special.logit(y),
        lambda x: scipy.special.log_expit(x) + scipy.special.log_expit(-x),
        np.zeros_like,
        1.0,
    )

"""Distributions of a function of another's outcome."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from bayesdec._families.numbers.composed import Pick
from bayesdec._families.numbers.continuous import LogNormal, Normal, StudentT
from bayesdec._families.numbers.numeric import Numeric, Pair

_FAR = (1e50, 1e100)  # outcomes between which a moment's integrand must be seen to fall


class Curve(NamedTuple):
    """A rising function, from x to y."""

    forward: Callable[[np.ndarray], np.ndarray]
    inverse: Callable[[np.ndarray], np.ndarray]  # of a y within its range
    log_slope: Callable[[np.ndarray], np.ndarray]  # at x
    log_value: Callable[[np.ndarray], np.ndarray]  # at a large x
    high: float  # its range starts at zero
    start: float = -np.inf  # the x up to which it stays there


# By their names in saved files.
CURVES = {
    "exp": Curve(np.exp, np.log, lambda x: x, lambda x: x, np.inf),
    "square": Curve(
        lambda x: x.clip(0) ** 2,
        np.sqrt,
        lambda x: np.log(2 * x),
        lambda x: 2 * np.log(x),
        np.inf,
        0.0,
    ),
    "expit": Curve(
        lambda x: scipy.special.expit(x),
        lambda y: scipy.special.logit(y),
        lambda x: scipy.special.log_expit(x) + scipy.special.log_expit(-x),
        np.zeros_like,
        1.0,
    ),
}


def affine(base: Numeric, shift: np.ndarray, scale: np.ndarray) -> Numeric:
    """Return the distribution of shift + scale × X, in the base's own family if it has it."""
    if isinstance(base, Normal | StudentT):
        *shapes, centre, spread = base.compact
        moved = (*shapes, shift + scale * centre, np.abs(scale) * spread)
        return type(base)([np.broadcast_to(each, base.shape) for each in moved])
    return Affine(base, shift, scale)


def curved(base: Numeric, curve: str) -> Numeric:
    """Return the distribution of one of the `CURVES` at X, in a family of its own if it has one."""
    return (
        LogNormal(base.parameters)
        if curve == "exp" and isinstance(base, Normal)
        else Curved(base, curve)
    )


@dataclass(frozen=True, eq=False)
class Affine(Numeric):
    """shift + scale × the base. A count must stay one: its scale is ±1, and its shift whole."""

    base: Numeric
    shift: np.ndarray
    scale: np.ndarray

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.base.shape

    @property
    def is_discrete(self) -> bool:
        return self.base.is_discrete

    def select(self, pick: Pick) -> "Affine":
        shift, scale = (
            pick(np.broadcast_to(each, self.shape)) for each in (self.shift, self.scale)
        )
        return Affine(self.base.select(pick), shift, scale)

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

    def lacks_mean(self) -> np.ndarray:
        return self.base.lacks_mean()

    def gaps(self, y: np.ndarray) -> Pair:
        excess, shortfall = self._ordered(self.base.gaps(self._inverse(y)))
        return np.abs(self.scale) * excess, np.abs(self.scale) * shortfall

    def is_invalid(self) -> np.ndarray:
        return self.base.is_invalid()

    def support(self) -> Pair:
        low, high = self._ordered(self.base.support())
        return self._forward(low), self._forward(high)

    def rough(self) -> Pair:
        centre, scale = self.base.rough()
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
class Curved(Numeric):
    """One of the `CURVES` at a real outcome. Its finite moments are left to be integrated."""

    base: Numeric
    curve: str

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.base.shape

    def select(self, pick: Pick) -> "Curved":
        return Curved(self.base.select(pick), self.curve)

    def has_mass_at(self, y: np.ndarray) -> np.ndarray:
        x = self._inverse(y)
        return self.base.has_mass_at(x) | (np.isfinite(x) & (x == CURVES[self.curve].start))

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        curve, x = CURVES[self.curve], self._inverse(y)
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

    def gaps(self, y: np.ndarray) -> Pair:
        excess = super().gaps(y)[0]
        return excess, np.broadcast_to(self.mean(), excess.shape)

    def is_invalid(self) -> np.ndarray:
        return self.base.is_invalid()

    def support(self) -> Pair:
        low, high = map(CURVES[self.curve].forward, self.base.support())
        return low, high

    def rough(self) -> Pair:
        curve, (centre, scale) = CURVES[self.curve], self.base.rough()
        centre = np.maximum(centre, curve.start + scale / 2)
        return curve.forward(centre), scale * np.exp(curve.log_slope(centre))

    def quantile(self, z: np.ndarray) -> np.ndarray:
        return CURVES[self.curve].forward(self.base.quantile(z))

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        return CURVES[self.curve].forward(self.base.simulate(rng))

    def _inverse(self, y: np.ndarray) -> np.ndarray:
        curve = CURVES[self.curve]
        return np.where(y < 0, -np.inf, curve.inverse(y.clip(0, curve.high)))

    def _moment(self, order: int) -> np.ndarray:
        """Return inf where the base's upper tail is too heavy for a moment, and NaN elsewhere."""
        near, far = (
            self.base.log_pdf(x) + order * CURVES[self.curve].log_value(x) + np.log(x)
            for x in (np.full((1, 1, 1), each) for each in _FAR)
        )
        return np.broadcast_to(np.where(far - near > -1e-9, np.inf, np.nan), self.shape)

"""Distributions that are made from others."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from bayesdec._distributions.numbers.numeric import (
    Chart,
    Form,
    Numeric,
    Pair,
    Pick,
    compact,
    log_difference,
)

_REMOTE = -600.0  # the log mass of a range that holds too little for its moments to be computed


@dataclass(frozen=True, eq=False)
class Composed(Numeric):
    """A distribution that is made from a base. A subclass's fields are its own parameters."""

    base: Numeric

    n_parts = 1
    is_smooth: ClassVar[bool] = False  # in its own parameters

    @classmethod
    def build(cls, form: Form, parameters: Sequence[np.ndarray]) -> Numeric:
        n_own = cls.n_own(form)
        return cls(form.parts[0].of(parameters[n_own:]), *map(_unvarying, parameters[:n_own]))

    @classmethod
    def n_own(cls, form: Form) -> int:
        return len(fields(cls)) - 1

    def flattened(self) -> tuple[Form, np.ndarray] | None:
        if (inner := self.base.flattened()) is None:
            return None
        return Form(self.name, (inner[0],)), np.concatenate([*self._own(), inner[1]], axis=1)

    def select(self, pick: Pick) -> Self:
        return type(self)(self.base.select(pick), *map(pick, self._own()))

    def chart(self) -> Chart | None:
        own = [_unvarying(each) for each in self._own()]
        if not self.is_smooth and any(each.shape[2] > 1 for each in own):
            return None
        if (base := self.base.chart()) is None:
            return None
        size = len(base.coordinates)
        return Chart(
            [*base.coordinates, *own], lambda *at: type(self)(base.build(*at[:size]), *at[size:])
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.base.shape

    @property
    def is_discrete(self) -> bool:
        return self.base.is_discrete

    @property
    def sums_tails(self) -> bool:
        return self.base.sums_tails

    def has_mass_at(self, y: np.ndarray) -> np.ndarray:
        return self.base.has_mass_at(y)

    def lacks_mean(self) -> np.ndarray:
        return self.base.lacks_mean()

    def is_invalid(self) -> np.ndarray:
        return self.base.is_invalid()

    def _own(self) -> list[np.ndarray]:
        return [np.broadcast_to(getattr(self, f.name), self.shape) for f in fields(self)[1:]]


def _unvarying(values: np.ndarray) -> np.ndarray:
    """Keep one draw of a parameter that is the same under all, as most bounds are."""
    values = compact(values)
    return values[..., :1] if (values == values[..., :1]).all() else values


@dataclass(frozen=True, eq=False)
class ZeroInflated(Composed):
    """The base with probability `share`, and else zero. On a base without zeros it is a hurdle."""

    share: np.ndarray

    name, is_smooth = "zero_inflated", True

    def validated(self) -> Self:
        is_share = (self.share >= 0) & (self.share <= 1)
        return replace(self, share=np.where(is_share, self.share, np.nan))

    def has_mass_at(self, y: np.ndarray) -> np.ndarray:
        return self.base.has_mass_at(y) | (y == 0)

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        own, zero = np.log(self.share) + self.base.log_pdf(y), np.log1p(-self.share)
        return np.where(y == 0, np.logaddexp(zero, own) if self.is_discrete else zero, own)

    def tails(self, y: np.ndarray) -> Pair:
        (lower, upper), zero = self.base.tails(y), 1 - self.share
        return self.share * lower + zero * (y >= 0), self.share * upper + zero * (y < 0)

    def log_tails(self, y: np.ndarray) -> Pair:
        lower, upper = self.base.log_tails(y)
        own = np.log(self.share)
        zero = np.log1p(-self.share)
        return (
            np.logaddexp(own + lower, np.where(y >= 0, zero, -np.inf)),
            np.logaddexp(own + upper, np.where(y < 0, zero, -np.inf)),
        )

    def mean(self) -> np.ndarray:
        return self.share * self.base.mean()

    def variance(self) -> np.ndarray:
        return self.share * (self.base.variance() + (1 - self.share) * self.base.mean() ** 2)

    def partial_expectations(self, y: np.ndarray) -> Pair:
        (excess, shortfall), zero = self.base.partial_expectations(y), 1 - self.share
        return self.share * excess + zero * y.clip(0), self.share * shortfall + zero * (-y).clip(0)

    def is_invalid(self) -> np.ndarray:
        return self.base.is_invalid() | np.isnan(self.share)

    def support(self) -> Pair:
        low, high = self.base.support()
        return np.minimum(low, 0), np.maximum(high, 0)

    def location_scale(self) -> Pair:
        return self.base.location_scale()

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        return self.base.simulate(rng) * (rng.random(self.shape) < self.share)[:, 0]


@dataclass(frozen=True, eq=False)
class Truncated(Composed):
    """The base, given that low < Y ≤ high."""

    low: np.ndarray
    high: np.ndarray

    name = "truncated"

    def atoms(self) -> Any:
        if (atoms := self.base.atoms()) is None:
            return None
        masses = atoms.masses * ((self.low < atoms.values) & (atoms.values <= self.high))
        return replace(atoms, masses=np.nan_to_num(masses / masses.sum(axis=1, keepdims=True)))

    def log_pdf(self, y: np.ndarray) -> np.ndarray:
        # A density is defined at the lower end too, unless the base has a mass there.
        is_below = np.where(self.base.has_mass_at(y), y <= self.low, y < self.low)
        is_outside = (y > self.high) | is_below
        return np.where(is_outside, -np.inf, self.base.log_pdf(y)) - self._log_mass

    def tails(self, y: np.ndarray) -> Pair:
        lower, upper = self.log_tails(y)
        return np.exp(lower), np.exp(upper)

    def log_tails(self, y: np.ndarray) -> Pair:
        (at_low, at_high), here = self._at_ends, self.base.log_tails(y.clip(self.low, self.high))
        lower, upper = log_difference(at_low, here), log_difference(here, at_high)
        return (lower - self._log_mass).clip(max=0), (upper - self._log_mass).clip(max=0)

    def mean(self) -> np.ndarray:
        return self._mean

    def lacks_mean(self) -> np.ndarray:
        return self.base.lacks_mean() & np.isinf(self.low) & np.isinf(self.high)

    def partial_expectations(self, y: np.ndarray) -> Pair:
        inside = y.clip(self.low, self.high)
        excess, shortfall = self._partial_within(inside)
        # Far into a tail of the base one of the two cancels, and follows from the other.
        is_upper, is_lower = self._sides
        excess = np.where(
            is_upper & np.isfinite(shortfall), shortfall + inside - self._mean, excess
        )
        shortfall = np.where(
            is_lower & np.isfinite(excess), excess + self._mean - inside, shortfall
        )
        return excess.clip(0) + (y - inside).clip(0), shortfall.clip(0) + (inside - y).clip(0)

    def is_invalid(self) -> np.ndarray:
        return self.base.is_invalid() | ~(self._log_mass > -np.inf)

    def support(self) -> Pair:
        low, high = self.base.support()
        if self.is_discrete:
            return np.maximum(low, np.floor(self.low) + 1), np.minimum(high, np.floor(self.high))
        return np.maximum(low, self.low), np.minimum(high, self.high)

    def location_scale(self) -> Pair:
        (centre, scale), (low, high) = self.base.location_scale(), self.support()
        scale = np.minimum(scale, (high - low) / 4)
        return centre.clip(low + scale / 2, high - scale / 2), scale

    @cached_property
    def _at_ends(self) -> tuple[Pair, Pair]:
        return self._log_tails_at(self.low, -np.inf), self._log_tails_at(self.high, np.inf)

    def _log_tails_at(self, end: np.ndarray, unbounded: float) -> Pair:
        if (end == unbounded).all():
            none, whole = np.full((1, 1, 1), -np.inf), np.zeros((1, 1, 1))
            return (none, whole) if unbounded < 0 else (whole, none)
        return self.base.log_tails(end)

    @cached_property
    def _log_mass(self) -> np.ndarray:
        return np.broadcast_to(log_difference(*self._at_ends), self.shape)

    @cached_property
    def _sides(self) -> Pair:
        """Mark the ranges that lie above the base's median, and those below."""
        at_low, at_high = self._at_ends
        return at_low[1] < at_low[0], at_high[0] < at_high[1]

    @cached_property
    def _beyond_ends(self) -> Pair:
        """Return the base's excess at the lower end, and its shortfall at the upper."""
        beyond = [
            np.where(
                np.isinf(end),
                0.0,
                self.base.partial_expectations(end)[side] if np.isfinite(end).any() else 0.0,
            )
            for side, end in enumerate((self.low, self.high))
        ]
        return beyond[0], beyond[1]

    @cached_property
    def _mean(self) -> np.ndarray:
        is_upper, is_lower = self._sides
        y = np.where(is_upper, self.low, np.where(is_lower, self.high, self.location_scale()[0]))
        excess, shortfall = self._partial_within(y)
        mean = y + np.where(is_lower, 0, shortfall) - np.where(is_upper, 0, excess)
        own, is_heavy = self.base.mean(), self.base.lacks_mean()
        mean = np.where(is_heavy | np.isinf(own), np.nan, mean)  # to be integrated, if cut off
        mean = np.where((is_heavy | np.isneginf(own)) & np.isneginf(self.low), -np.inf, mean)
        return np.where((is_heavy | np.isposinf(own)) & np.isposinf(self.high), np.inf, mean)

    def _partial_within(self, y: np.ndarray) -> Pair:
        (at_low, at_high), (excess, shortfall) = self._at_ends, self.base.partial_expectations(y)
        below = np.where(np.isinf(self.low), 0.0, (y - self.low) * np.exp(at_low[0]))
        above = np.where(np.isinf(self.high), 0.0, (self.high - y) * np.exp(at_high[1]))
        mass = np.where(self._log_mass < _REMOTE, np.nan, np.exp(self._log_mass))
        return (
            (excess - self._beyond_ends[0] - below) / mass,
            (shortfall - self._beyond_ends[1] - above) / mass,
        )

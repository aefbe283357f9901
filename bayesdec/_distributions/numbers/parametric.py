"""Parametric: the base of families that a few parameters describe."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import scipy

from bayesdec._distributions.numbers.numeric import Chart, Form, Numeric, Pair, Pick, compact

_LARGEST = float(np.finfo(float).max)
REAL, POSITIVE, UNIT = (-_LARGEST, _LARGEST), (5e-324, _LARGEST), (0.0, 1.0)
NOT_NEGATIVE = (0.0, _LARGEST)


@dataclass(frozen=True, eq=False)
class Parametric(Numeric):
    """A family whose parameters are arrays (obs, 1, sample), often views of smaller ones."""

    parameters: Sequence[np.ndarray]
    bounds: ClassVar[tuple[tuple[float, float], ...]]  # of each parameter, both allowed
    ends: ClassVar[tuple[float, float]]  # of its support

    @property
    def shape(self) -> tuple[int, int, int]:
        n_obs, _, n_sample = self.parameters[0].shape
        return n_obs, 1, n_sample

    @classmethod
    def of(cls, *parameters: np.ndarray) -> Self:
        """Build it from arrays that broadcast to (obs, 1, sample)."""
        return cls(np.broadcast_arrays(*parameters))

    @classmethod
    def build(cls, form: Form, parameters: Sequence[np.ndarray]) -> Numeric:
        return cls(parameters)

    @classmethod
    def n_own(cls, form: Form) -> int:
        return len(cls.bounds)

    def flattened(self) -> tuple[Form, np.ndarray]:
        return Form(self.name), np.concatenate(self.parameters, axis=1)

    @property
    def compact(self) -> list[np.ndarray]:
        """The parameters, without the axes along which they are only repeated."""
        return list(map(compact, self.parameters))

    def select(self, pick: Pick) -> Self:
        return replace(self, parameters=list(map(pick, self.parameters)))

    def charted(self, *order: int) -> Chart:
        """Chart it by some order of its parameters, with logarithms of those that are not real."""
        is_real, own = [self.bounds[j] == REAL for j in order], self.compact

        def build(*values: np.ndarray) -> Numeric:
            parameters = [x if real else np.exp(x) for x, real in zip(values, is_real, strict=True)]
            return type(self)([parameters[j] for j in np.argsort(order)])

        pairs = zip(order, is_real, strict=True)
        return Chart([own[j] if real else np.log(own[j]) for j, real in pairs], build)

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

    def size_biased(self) -> tuple[Numeric, int] | None:
        """Return any distribution that, moved up by a number, has density y f(y) / mean."""
        return None

    def partial_expectations(self, y: np.ndarray) -> Pair:
        if (found := self.size_biased()) is None:
            return super().partial_expectations(y)
        biased, shift = found
        (lower, upper), (mass_below, mass_above) = self.tails(y), biased.tails(y - shift)
        mean = self.mean()
        return (y * lower - mean * mass_below).clip(0), (mean * mass_above - y * upper).clip(0)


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


def odds_and_size(a: np.ndarray, b: np.ndarray) -> Pair:
    """Chart a Beta's two shapes by the logarithms of their ratio and of their sum."""
    return np.log(a / b), np.log(a + b)


def beta_shapes(odds: np.ndarray, size: np.ndarray) -> Pair:
    """Undo `odds_and_size`."""
    return np.exp(size) * scipy.special.expit(odds), np.exp(size) * scipy.special.expit(-odds)

"""Finding quantiles of many distributions at once, along a line onto which their support is warped.

Levels are given as normal scores.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

REACH = 650.0  # along that line, beyond which the outcome would leave the range of floats
_SURE = 37.5  # the normal score of a tail that underflows
# From outcomes to P(Y ≤ y), P(Y > y), and the density or mass at y.
Probe = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]
_MOST_STEPS = 200
_CLOSE = 1e-5  # in normal scores; the step taken from there leaves about the square of it
_NEAR = 3e-3  # from where one more step may do
TIED = 1e-11  # levels this near are equal


class Warp(NamedTuple):
    """By a logit, a logarithm or an inverse sinh, as the support has two ends, one or none."""

    low: np.ndarray
    high: np.ndarray
    centre: np.ndarray
    scale: np.ndarray

    def to_line(self, y: np.ndarray) -> np.ndarray:
        below, above = y - self.low, self.high - y
        t = np.log(
            np.where(np.isfinite(self.low), below, 1) / np.where(np.isfinite(self.high), above, 1)
        )
        return np.where(self._is_free, np.arcsinh((y - self.centre) / self.scale), t)

    def from_line(self, t: np.ndarray) -> np.ndarray:
        if self._is_free.all():
            return self.centre + self.scale * np.sinh(t)
        has_low, has_high, rise = np.isfinite(self.low), np.isfinite(self.high), np.exp(t)
        if has_low.all() and not has_high.any():
            return self.low + rise
        span = self.high - self.low
        between = np.where(t < 0, self.low + span / (1 + 1 / rise), self.high - span / (1 + rise))
        return np.select(
            [has_low & has_high, has_low, has_high],
            [between, self.low + rise, self.high - 1 / rise],
            self.centre + self.scale * np.sinh(t),
        )

    def stretch(self, t: np.ndarray) -> np.ndarray:
        """Return dy / dt."""
        has_low, has_high, rise = np.isfinite(self.low), np.isfinite(self.high), np.exp(t)
        return np.select(
            [has_low & has_high, has_low, has_high],
            [(self.high - self.low) / (2 + rise + 1 / rise), rise, 1 / rise],
            self.scale * np.cosh(t),
        )

    def start(self) -> tuple[np.ndarray, np.ndarray]:
        """Return where on the line the mass lies, roughly, and how wide it is there."""
        t = np.nan_to_num(self.to_line(self.centre)).clip(-REACH, REACH)
        return t, np.nan_to_num(self.scale / self.stretch(t), nan=1.0).clip(1e-14, 2)

    @property
    def _is_free(self) -> np.ndarray:
        return np.isinf(self.low) & np.isinf(self.high)


def normal_score(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Return the z that has these two tails, from the smaller of them."""
    depth = scipy.special.ndtri(np.minimum(lower, upper).clip(0)).clip(-_SURE)
    return np.where(lower < upper, depth, -depth)


def normal_density(z: np.ndarray) -> np.ndarray:
    """Return the standard normal density."""
    return np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)


def real_quantile(probe: Probe, warp: Warp, z: np.ndarray, precision: float = 0.0) -> np.ndarray:
    """Use Newton's method on the normal score, which is nearly straight along the warped line."""
    start, width = warp.start()
    t = warp.to_line(warp.centre + warp.scale * z)
    t = np.where(np.isfinite(t), t, start + width * z)
    low, high, done = np.full(t.shape, -np.inf), np.full(t.shape, np.inf), np.zeros(t.shape, bool)
    before = np.zeros(t.shape)  # the miss from which a Newton step led here
    for step in range(_MOST_STEPS):
        lower, upper, density = probe(warp.from_line(t))
        here = normal_score(lower, upper)
        miss = z - here
        low, high = np.where(miss >= 0, t, low), np.where(miss < 0, t, high)
        newton = t + miss * normal_density(here) / (density * warp.stretch(t))
        # Each step squares the miss, times a factor that the last one has shown.
        is_near = (np.abs(miss) < _NEAR) & (np.abs(miss) ** 3 < precision * before**2)
        is_close = (is_near | (np.abs(miss) < _CLOSE)) & (low <= newton) & (newton <= high)
        stride = width * 2.0 ** (step + 1)
        is_sound = (low < newton) & (newton < high) & (np.abs(newton - t) < stride) & (step % 6 < 5)
        safe = np.where(
            np.isfinite(high - low), (low + high) / 2, t + np.where(miss < 0, -stride, stride)
        )
        ahead = np.where(np.isnan(miss), np.nan, np.where(is_close | is_sound, newton, safe))
        ahead, before = ahead.clip(-REACH, REACH), np.where(is_sound, miss.clip(-0.3, 0.3), 0.0)
        is_still = ~(np.abs(ahead - t) > 1e-15 * np.abs(t))
        t, done = np.where(done, t, ahead), done | is_close | is_still
        if done.all():
            break
    return np.where(t <= -REACH, warp.low, np.where(t >= REACH, warp.high, warp.from_line(t)))


def whole_quantile(probe: Probe, warp: Warp, z: np.ndarray) -> np.ndarray:
    """Find the least whole number whose level reaches `z`. Each probe also tells the one below."""
    k = np.rint(warp.centre + warp.scale * z).clip(warp.low, warp.high)
    low, high = np.broadcast_arrays(warp.low - 1, warp.high, k)[:2]
    for step in range(_MOST_STEPS):
        lower, upper, mass = probe(k)
        here, before = normal_score(lower, upper), normal_score(lower - mass, upper + mass)
        # The subtraction above is trusted only where it leaves most of the digits.
        is_next = (before < z) & (here >= z) & (lower - mass > 1e-3 * lower)
        low = np.where(here < z, np.maximum(k, low), np.where(is_next, k - 1, low))
        high = np.where(np.isnan(here), np.nan, np.where(here >= z, np.minimum(k, high), high))
        is_open = high - low > np.maximum(1, 1e-15 * np.abs(k))
        if not is_open.any():
            break
        stride = np.ceil(np.fmax(warp.scale, 1) * 2.0**step)
        guess = k + np.ceil((z - here) / (here - before))
        is_sound = (np.abs(guess - k) <= stride) & (step % 4 < 3)
        safe = np.where(
            np.isfinite(high - low),
            np.floor((low + high) / 2),
            k + np.sign(z - here - TIED) * stride,
        )
        k = np.where(is_open, np.where(is_sound, guess, safe).clip(low + 1, high - 1), high)
    return high

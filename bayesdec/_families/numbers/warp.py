"""Mapping a distribution's support onto the whole line, where searches and splines work well."""

from typing import NamedTuple

import numpy as np

REACH = 650.0  # along that line, beyond which the outcome would leave the range of floats
_SURE = 37.5  # the normal score of a tail that underflows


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
    from scipy.special import ndtri

    depth = ndtri(np.minimum(lower, upper).clip(0)).clip(-_SURE)
    return np.where(lower < upper, depth, -depth)


def normal_density(z: np.ndarray) -> np.ndarray:
    """Return the standard normal density."""
    return np.exp(-0.5 * z * z) / np.sqrt(2 * np.pi)

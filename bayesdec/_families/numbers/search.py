"""Finding quantiles, for many distributions at once. Levels are given as normal scores."""

from collections.abc import Callable

import numpy as np

from bayesdec._families.numbers.warp import REACH, Warp, normal_density, normal_score

# From outcomes to P(Y ≤ y), P(Y > y), and the density or mass at y.
Probe = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]

_MOST_STEPS = 200
_CLOSE = 1e-5  # in normal scores; the step taken from there leaves about the square of it
TIED = 1e-11  # levels this near are equal


def real_quantile(probe: Probe, warp: Warp, z: np.ndarray) -> np.ndarray:
    """Use Newton's method on the normal score, which is nearly straight along the warped line."""
    start, width = warp.start()
    t = warp.to_line(warp.centre + warp.scale * z)
    t = np.where(np.isfinite(t), t, start + width * z)
    low, high, done = np.full(t.shape, -np.inf), np.full(t.shape, np.inf), np.zeros(t.shape, bool)
    for step in range(_MOST_STEPS):
        lower, upper, density = probe(warp.from_line(t))
        here = normal_score(lower, upper)
        miss = z - here
        low, high = np.where(miss >= 0, t, low), np.where(miss < 0, t, high)
        newton = t + miss * normal_density(here) / (density * warp.stretch(t))
        is_close = (np.abs(miss) < _CLOSE) & (low <= newton) & (newton <= high)
        stride = width * 2.0 ** (step + 1)
        is_sound = (low < newton) & (newton < high) & (np.abs(newton - t) < stride) & (step % 6 < 5)
        safe = np.where(
            np.isfinite(high - low), (low + high) / 2, t + np.where(miss < 0, -stride, stride)
        )
        ahead = np.where(np.isnan(miss), np.nan, np.where(is_close | is_sound, newton, safe))
        ahead = ahead.clip(-REACH, REACH)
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

"""Numba kernels for large jobs. The families and `Loss.contest` define what they compute.

Every loop runs over one row's draws, which are contiguous, and has no branch or library call, so
the compiler vectorises it. A row's result does not depend on the rows beside it. The kernels
release the GIL, and are cached on disk; they share this file because Numba's cache notices
changes only in a function's own.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic
from scipy import special

LINKS = {"logit": 0, "softmax": 1, "cumulative": 2, "identity": 3}
# `mean` also takes scores relative to the first outcome's, if none exceeds MODERATE in size.
RELATIVE, MODERATE = 4, 300.0

_TILE = 256  # draws whose expected losses stay in the first-level cache
_ROUND = 1.5 * 2.0**52 + 1023  # adding it leaves round(x) + 1023 in a float's low bits
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10


def _kernel(*, sums: bool = False, inline: bool = False) -> Callable:
    """Compile. Only sums may be reordered: the exponential's range reduction must not be."""
    flags = {"contract", "reassoc"} if sums else {"contract"}
    options = {"nogil": True, "error_model": "numpy", "fastmath": flags, "forceinline": inline}

    def compile_(function: Callable) -> Callable:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # there is no writable folder for the cache
            return numba.njit(**options)(function)

    return compile_


@intrinsic
def _low_bits_as_exponent(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integer = context.get_value_type(numba.int64)
        bits = builder.shl(builder.bitcast(arguments[0], integer), integer(52))
        return builder.bitcast(bits, arguments[0].type)

    return numba.float64(numba.float64), generate


@_kernel(inline=True)
def _split_moderate_exp(x: float) -> tuple[float, float, float]:
    """Return s, e and o such that exp(x) = s (e + o) / (e - o), for |x| ≤ 708.

    s is a power of two, and the ratio is the [5/5] Padé approximant of what remains, good to 1e-15.
    """
    shifted = x * 1.4426950408889634 + _ROUND
    k = shifted - _ROUND
    r = (x - k * _LN2_HIGH) - k * _LN2_LOW
    r2 = r * r
    even, odd = 30240.0 + r2 * (3360.0 + r2 * 30.0), r * (15120.0 + r2 * (420.0 + r2))
    return _low_bits_as_exponent(shifted), even, odd


@_kernel(inline=True)
def _split_exp(x: float) -> tuple[float, float, float]:
    """Do the same for any x ≤ 0, or NaN. Below -708, s is 0."""
    scale, even, odd = _split_moderate_exp(-708.0 if x < -708.0 else x)
    return 0.0 if x < -708.0 else scale, even, odd


@_kernel(inline=True)
def _exp(x: float) -> float:
    scale, even, odd = _split_exp(x)
    return scale * (even + odd) / (even - odd)


@_kernel(inline=True)
def _expm1_ratio(x: float) -> tuple[float, float]:
    """Return the numerator and denominator of exp(x) - 1, with no cancellation near 0."""
    scale, even, odd = _split_exp(x)
    return (scale - 1.0) * even + (scale + 1.0) * odd, even - odd


@_kernel(inline=True)
def _tails(z: float) -> tuple[float, float]:
    """Return σ(-z) and σ(z), each to full relative precision."""
    scale, even, odd = _split_exp(-abs(z))
    small, large = scale * (even + odd), even - odd
    inverse = 1.0 / (small + large)
    return (small if z > 0 else large) * inverse, (large if z > 0 else small) * inverse


@_kernel()
def tanh(values: np.ndarray) -> None:
    """Apply tanh to a flat array, in place."""
    for i in range(len(values)):
        over, under = _expm1_ratio(-2.0 * abs(values[i]))
        values[i] = math.copysign(over / (2.0 * under + over), values[i])


@_kernel()
def _both_tails(z: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
    for s in range(len(z)):
        lower[s], upper[s] = _tails(z[s])


@_kernel(sums=True)
def _mean_tails(z: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    lower, upper = 0.0, 0.0
    for s in range(len(z)):
        a, b = _tails(z[s])
        lower += a * weights[s]
        upper += b * weights[s]
    return lower, upper


@_kernel()
def _exponentials(z: np.ndarray, p: np.ndarray, top: np.ndarray, total: np.ndarray) -> None:
    """Write exp(z - max z) and its sum over the outcomes."""
    first, second = z[0], z[1]
    for s in range(len(top)):
        top[s], total[s] = max(first[s], second[s]), 0.0
    for k in range(2, len(z)):
        own = z[k]
        for s in range(len(top)):
            top[s] = max(top[s], own[s])
    for k in range(len(z)):
        own, out = z[k], p[k]
        for s in range(len(top)):
            out[s] = _exp(own[s] - top[s])
            total[s] += out[s]


@_kernel()
def _moderate_exponentials(z: np.ndarray, p: np.ndarray, total: np.ndarray) -> None:
    """Do the same for scores relative to the first outcome's, known not to overflow."""
    p[0, :], total[:] = 1.0, 1.0
    for k in range(len(z)):
        own, out = z[k], p[k + 1]
        for s in range(len(total)):
            scale, even, odd = _split_moderate_exp(own[s])
            value = scale * (even + odd) / (even - odd)
            out[s] = value
            total[s] += value


@_kernel()
def _softmax(z: np.ndarray, p: np.ndarray, top: np.ndarray, total: np.ndarray) -> None:
    _exponentials(z, p, top, total)
    for s in range(len(top)):
        total[s] = 1.0 / total[s]
    for k in range(len(z)):
        out = p[k]
        for s in range(len(top)):
            out[s] *= total[s]


@_kernel()
def _cumulative(z: np.ndarray, p: np.ndarray, below: np.ndarray) -> None:
    _both_tails(z[0], p[1], p[0])
    for k in range(1, len(z)):
        _both_tails(z[k], p[k + 1], below)
        lower, upper, out = z[k - 1], z[k], p[k]
        for s in range(len(below)):
            gap = upper[s] - lower[s]
            over, under = _expm1_ratio(-abs(gap))
            out[s] *= below[s] * (-over / under if gap >= 0 else np.nan)


@_kernel()
def _probabilities(link: int, z: np.ndarray, buffer: np.ndarray) -> np.ndarray:
    """Return one row's probabilities (outcome, sample); `buffer` has two more lines than that."""
    p = buffer[2:]
    if link == 0:
        _both_tails(z[0], p[0], p[1])
    elif link == 1:
        _softmax(z, p, buffer[0], buffer[1])
    elif link == 2:
        _cumulative(z, p, buffer[0])
    else:
        return z
    return p


@_kernel(sums=True)
def _dot(values: np.ndarray, weights: np.ndarray) -> float:
    total = 0.0
    for s in range(len(values)):
        total += values[s] * weights[s]
    return total


@_kernel()
def mean(link: int, scores: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add up the weighted mean probabilities (obs, outcome); `weights` is (1 or obs, sample)."""
    buffer = np.empty((out.shape[1] + 2, scores.shape[2]))
    for i in range(len(scores)):
        w = weights[i % len(weights)]
        if link == 0:
            lower, upper = _mean_tails(scores[i, 0], w)
            out[i, 0] += lower
            out[i, 1] += upper
        elif link == 1 or link == RELATIVE:  # normalising is folded into the weights
            p, share = buffer[2:], buffer[1]
            if link == 1:
                _exponentials(scores[i], p, buffer[0], share)
            else:
                _moderate_exponentials(scores[i], p, share)
            for s in range(len(w)):
                share[s] = w[s] / share[s]
            for k in range(len(p)):
                out[i, k] += _dot(p[k], share)
        else:
            p = _probabilities(link, scores[i], buffer)
            for k in range(len(p)):
                out[i, k] += _dot(p[k], w)


@_kernel()
def linear_mean(
    link: int, features: np.ndarray, tiles: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """Do `mean` for the scores ``features @ tile``, a tile of draws at a time, within the cache.

    `tiles` is (tile, feature, score × draw), and `weights` (tile, draw).
    """
    size, width = weights.shape[1], tiles.shape[2] // weights.shape[1]
    step = 64
    buffer = np.empty((step, tiles.shape[2]))
    for t in range(len(tiles)):
        for start in range(0, len(features), step):
            part = features[start : start + step]
            scores = buffer[: len(part)]
            np.dot(part, tiles[t], scores)
            shaped = scores.reshape(len(part), width, size)
            mean(link, shaped, weights[t : t + 1], out[start : start + step])


@_kernel(sums=True)
def _share_at(values: np.ndarray, least: np.ndarray, weights: np.ndarray, near: float) -> Any:
    """Return the weight of the draws where `values` is the least, and how many come near it."""
    share, count = 0.0, 0.0
    for s in range(len(values)):
        share += weights[s] if values[s] == least[s] else 0.0
        count += 1.0 if values[s] <= least[s] + near else 0.0
    return share, count


@_kernel()
def spread(
    link: int,
    scores: np.ndarray,
    weights: np.ndarray,
    regret: np.ndarray,
    pairs: np.ndarray,
    near: float,
    edges: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Reduce finite regrets (1 or obs, outcome, action) for `pairs` (obs, 2) of choice and rival.

    Returns p_optimal, the value of the parameters, batch sums of the centred margin, and which
    rows had two actions within `near` of each other, and so need the exact rule for ties.
    """
    n_obs, n_sample, n_action = len(scores), scores.shape[2], regret.shape[2]
    p_optimal, saving = np.zeros((n_obs, n_action)), np.zeros(n_obs)
    sums, tied = np.empty((n_obs, len(edges) - 1)), np.zeros(n_obs, np.bool_)
    buffer, margins = np.empty((regret.shape[1] + 2, n_sample)), np.empty(n_sample)
    expected, lowest = np.empty((n_action, _TILE)), np.empty(_TILE)
    for i in range(n_obs):
        p, costs = _probabilities(link, scores[i], buffer), regret[i % len(regret)]
        w, contenders = weights[i % len(weights)], 0.0
        for start in range(0, n_sample, _TILE):
            size = min(_TILE, n_sample - start)
            least, part = lowest[:size], w[start : start + size]
            least[:] = np.inf
            for a in range(n_action):
                own = expected[a]
                own[:] = 0.0
                for k in range(len(p)):
                    cost, chance = costs[k, a], p[k, start : start + size]
                    for s in range(size if cost else 0):
                        own[s] += cost * chance[s]
                for s in range(size):
                    least[s] = own[s] if own[s] < least[s] else least[s]
            for a in range(n_action):
                share, count = _share_at(expected[a, :size], least, part, near)
                p_optimal[i, a] += share
                contenders += count
            chosen, rival = expected[pairs[i, 0]], expected[pairs[i, 1]]
            margin = margins[start : start + size]
            for s in range(size):
                margin[s] = rival[s] - chosen[s]
            for s in range(size):
                least[s] = chosen[s] - least[s]
            saving[i] += _dot(least, part)
        tied[i] = contenders != n_sample
        centre = _dot(margins, w)
        for s in range(n_sample):
            margins[s] -= centre
        for b in range(len(edges) - 1):
            sums[i, b] = _dot(margins[edges[b] : edges[b + 1]], w[edges[b] : edges[b + 1]])
    return p_optimal, saving, sums, tied


@_kernel()
def exp(values: np.ndarray) -> None:
    """Apply exp to a flat array, in place."""
    for i in range(len(values)):
        x = values[i]
        inside = -708.0 if x < -708.0 else 708.0 if x > 708.0 else x
        scale, even, odd = _split_moderate_exp(inside)
        values[i] = (
            0.0 if x < -708.0 else np.inf if x > 708.0 else scale * ((even + odd) / (even - odd))
        )


# Numbers. Means are (obs, sample); other parameters and the weights may have a single row.

_MILLS_SHIFT = 5.0


def _mills_polynomial() -> tuple[float, ...]:
    """Interpolate (x + 5) Φ(-x) exp(x² / 2) in (x - 5) / (x + 5), to about 1e-14."""

    def smooth(u: np.ndarray) -> np.ndarray:
        x = _MILLS_SHIFT * (1 + u) / (1 - u)
        return (x + _MILLS_SHIFT) * special.erfcx(x / np.sqrt(2)) / 2

    series = np.polynomial.Chebyshev.interpolate(smooth, 21)
    return tuple(np.polynomial.chebyshev.cheb2poly(series.coef))


_MILLS = _mills_polynomial()


@_kernel()
def _normal_draws(y: float, mean: np.ndarray, inverse: np.ndarray, work: np.ndarray) -> None:
    """Write each draw's thinner tail and standard density. Two short loops beat one long one."""
    tail, density, place, c = work[0], work[1], work[2], _MILLS
    for s in range(len(tail)):
        x = abs((y - mean[s]) * inverse[s])
        x = 40.0 if x > 40.0 else x
        scale, even, odd = _split_exp(-0.5 * x * x)
        shared = 1.0 / ((x + _MILLS_SHIFT) * (even - odd))
        place[s] = (x - _MILLS_SHIFT) * (even - odd) * shared
        tail[s] = scale * (even + odd) * shared
        density[s] = tail[s] * (x + _MILLS_SHIFT) * 0.3989422804014327
    for s in range(len(tail)):
        u = place[s]
        v = u * u
        w = v * v
        a = c[0] + w * (c[4] + w * (c[8] + w * (c[12] + w * (c[16] + w * c[20]))))
        b = c[1] + w * (c[5] + w * (c[9] + w * (c[13] + w * (c[17] + w * c[21]))))
        d = c[2] + w * (c[6] + w * (c[10] + w * (c[14] + w * c[18])))
        e = c[3] + w * (c[7] + w * (c[11] + w * (c[15] + w * c[19])))
        tail[s] *= a + u * b + v * (d + u * e)


@_kernel(sums=True)
def _sum_tails(
    y: float, mean: np.ndarray, inverse: np.ndarray, work: np.ndarray, weights: np.ndarray
) -> tuple[float, float, float]:
    lower, upper, height, tail, density = 0.0, 0.0, 0.0, work[0], work[1]
    for s in range(len(tail)):
        lower += weights[s] * (1.0 - tail[s] if y > mean[s] else tail[s])
        upper += weights[s] * (tail[s] if y > mean[s] else 1.0 - tail[s])
        height += weights[s] * density[s] * inverse[s]
    return lower, upper, height


@_kernel(sums=True)
def _sum_gaps(
    y: float, mean: np.ndarray, sd: np.ndarray, work: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    excess, shortfall, tail, density = 0.0, 0.0, work[0], work[1]
    for s in range(len(tail)):
        miss = y - mean[s]
        beyond = density[s] * sd[s] - abs(miss) * tail[s]
        excess += weights[s] * (beyond + (miss if miss > 0 else 0.0))
        shortfall += weights[s] * (beyond - (0.0 if miss > 0 else miss))
    return excess, shortfall


@_kernel()
def normal_tails(
    means: np.ndarray, inverses: np.ndarray, weights: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Return the averaged lower tail, upper tail and density, (3, obs, point), given 1 / sd."""
    out, work = np.empty((3, *y.shape)), np.empty((3, means.shape[1]))
    for i in range(len(y)):
        inverse, own = inverses[i % len(inverses)], weights[i % len(weights)]
        for j in range(y.shape[1]):
            _normal_draws(y[i, j], means[i], inverse, work)
            out[:, i, j] = _sum_tails(y[i, j], means[i], inverse, work, own)
    return out


@_kernel()
def normal_gaps(
    sds: np.ndarray, means: np.ndarray, inverses: np.ndarray, weights: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Return the averaged excess and shortfall, (2, obs, point)."""
    out, work = np.empty((2, *y.shape)), np.empty((3, means.shape[1]))
    for i in range(len(y)):
        sd, own = sds[i % len(sds)], weights[i % len(weights)]
        for j in range(y.shape[1]):
            _normal_draws(y[i, j], means[i], inverses[i % len(sds)], work)
            out[:, i, j] = _sum_gaps(y[i, j], means[i], sd, work, own)
    return out


@_kernel(sums=True)
def _spread_about(centre: float, values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the mean squared distance, and a bound on the largest that is at most 1.7 times it."""
    squares, powers = 0.0, 0.0
    for s in range(len(values)):
        square = (values[s] - centre) ** 2
        squares += weights[s] * square
        eighth = (square * square) * (square * square)
        powers += eighth * eighth  # unlike a maximum, a sum vectorises
    return squares, powers ** (1 / 16)


@_kernel()
def extent(means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the average of each row's means, their variance, and a bound on their distance."""
    out = np.empty((len(means), 3))
    for i in range(len(means)):
        own = weights[i % len(weights)]
        out[i, 0] = _dot(means[i], own)
        out[i, 1], out[i, 2] = _spread_about(out[i, 0], means[i], own)
    return out


@_kernel(sums=True)
def _next_masses(terms: np.ndarray, mean: np.ndarray, k: int) -> tuple[float, float, float, float]:
    """Sum the weighted masses at k to k + 3, and move `terms` on from k to k + 4."""
    a, b, c, d = 0.0, 0.0, 0.0, 0.0
    second, third = 1.0 / (k + 1), 1.0 / ((k + 1.0) * (k + 2))
    fourth, fifth = third / (k + 3), third / ((k + 3.0) * (k + 4))
    for s in range(len(terms)):
        term, square = terms[s], mean[s] * mean[s]
        ahead = term * square
        a += term
        b += term * mean[s]
        c += ahead
        d += ahead * mean[s]
        terms[s] = ahead * (square * fifth)
    return a, b * second, c * third, d * fourth


@_kernel()
def poisson_masses(
    means: np.ndarray, weights: np.ndarray, counts: np.ndarray, levels: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Write each row's averaged masses from 0 on, past its count and its level; return how far."""
    known, terms = np.empty(len(means), np.int64), np.empty(means.shape[1])
    for i in range(len(means)):
        mean, own = means[i], weights[i % len(weights)]
        for s in range(len(terms)):
            terms[s] = own[s] * _exp(-mean[s])
        k, total = 0, 0.0
        while (k <= counts[i] or total < levels[i]) and k + 4 <= out.shape[1]:
            out[i, k : k + 4] = _next_masses(terms, mean, k)
            total, k = total + out[i, k : k + 4].sum(), k + 4
        known[i] = k - 1
    return known

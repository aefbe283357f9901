"""Numba kernels for numbers. `Averaged` defines what they compute.

Means are (obs, sample); the other parameters and the weights may have a single row.
"""

import math

import numpy as np
from scipy import special

from bayesdec._distributions.kernels.compiling import dot, kernel, small_exp, split_moderate_exp

_MILLS_SHIFT = 5.0
_MOST_ORDERS, _THINNEST, _LEFT_OUT = 28, 1e-6, 1e-11  # of a series, its tail, and a share of that
_TILE = 1024  # draws whose polynomials stay in the cache
_FARTHEST = 37.5  # standard deviations, at which a tail underflows


def _mills_polynomial() -> tuple[float, ...]:
    """Interpolate (x + 5) Φ(-x) exp(x² / 2) in (x - 5) / (x + 5), to about 1e-14."""

    def smooth(u: np.ndarray) -> np.ndarray:
        x = _MILLS_SHIFT * (1 + u) / (1 - u)
        return (x + _MILLS_SHIFT) * special.erfcx(x / np.sqrt(2)) / 2

    series = np.polynomial.Chebyshev.interpolate(smooth, 21)
    return tuple(np.polynomial.chebyshev.cheb2poly(series.coef))


_MILLS = _mills_polynomial()


@kernel()
def _normal_draws(y: float, mean: np.ndarray, inverse: np.ndarray, work: np.ndarray) -> None:
    """Write each draw's thinner tail and standard density. Short loops beat one long one."""
    tail, density, place, c = work[0], work[1], work[2], _MILLS
    for s in range(len(tail)):
        x = abs((y - mean[s]) * inverse[s])
        place[s] = _FARTHEST if x > _FARTHEST else x
    for s in range(len(tail)):
        x = place[s]
        scale, even, odd = split_moderate_exp(-0.5 * x * x)
        shared = 1.0 / ((x + _MILLS_SHIFT) * (even - odd))
        place[s] = (x - _MILLS_SHIFT) * (even - odd) * shared
        tail[s] = (0.0 if x >= _FARTHEST else scale) * (even + odd) * shared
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


@kernel(sums=True)
def _sum_tails(
    y: float, mean: np.ndarray, inverse: np.ndarray, work: np.ndarray, weights: np.ndarray
) -> tuple[float, float, float]:
    lower, upper, height, tail, density = 0.0, 0.0, 0.0, work[0], work[1]
    for s in range(len(tail)):
        lower += weights[s] * (1.0 - tail[s] if y > mean[s] else tail[s])
        upper += weights[s] * (tail[s] if y > mean[s] else 1.0 - tail[s])
        height += weights[s] * density[s] * inverse[s]
    return lower, upper, height


@kernel(sums=True)
def _sum_partial_expectations(
    y: float, mean: np.ndarray, sd: np.ndarray, work: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    excess, shortfall, tail, density = 0.0, 0.0, work[0], work[1]
    for s in range(len(tail)):
        miss = y - mean[s]
        beyond = density[s] * sd[s] - abs(miss) * tail[s]
        excess += weights[s] * (beyond + (miss if miss > 0 else 0.0))
        shortfall += weights[s] * (beyond - (0.0 if miss > 0 else miss))
    return excess, shortfall


@kernel()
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


@kernel(sums=True)
def _next_moments(terms: np.ndarray, miss: np.ndarray) -> tuple[float, float, float, float]:
    """Multiply `terms` by `miss` four times, and return their sum after each."""
    a, b, c, d = 0.0, 0.0, 0.0, 0.0
    for s in range(len(terms)):
        square = miss[s] * miss[s]
        second = terms[s] * square
        a += terms[s] * miss[s]
        b += second
        c += second * miss[s]
        terms[s] = second * square
        d += terms[s]
    return a, b, c, d


@kernel()
def _taylor_shift(z: float, terms: np.ndarray, miss: np.ndarray, allowed: float) -> float:
    """Return the weighted mean of Φ(z + miss) - Φ(z), from the moments of `miss`.

    Cramér's bound on the Hermite functions limits what is left out. If that cannot be brought
    within `allowed`, the result is NaN.
    """
    shift, before, factor = 0.0, 0.0, 0.3989422804014327 * math.exp(-z * z / 2)
    reach, left_out = 0.434, np.inf  # `reach` bounds `factor`, Φ's derivative over a factorial
    for first in range(1, _MOST_ORDERS, 4):
        moments = _next_moments(terms, miss)
        for order in range(first, first + 4):
            shift += factor * moments[order - first]
            before, factor = factor, -(z * factor + before * (order - 1) / order) / (order + 1)
            reach *= math.sqrt(max(order - 1, 1)) / order
        previous, left_out = left_out, 2 * reach * moments[3]
        if left_out < allowed:
            return shift
        if not left_out < previous / 10:
            break
    return np.nan


@kernel()
def normal_series(
    means: np.ndarray, inverses: np.ndarray, weights: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Return the two tails alone, by Taylor's series wherever the draws lie close enough."""
    out, work = np.empty((2, *y.shape)), np.empty((3, means.shape[1]))
    terms, miss = work[0], work[1]
    for i in range(len(y)):
        mean, inverse, own = means[i], inverses[i % len(inverses)], weights[i % len(weights)]
        for j in range(y.shape[1]):
            at, z = y[i, j], 0.0
            for k in range(16):  # a typical score
                z += (at - mean[k * len(mean) // 16]) * inverse[k * len(mean) // 16] / 16
            thin, shift = math.erfc(abs(z) / math.sqrt(2)) / 2, np.nan
            if thin > _THINNEST:
                for s in range(len(mean)):
                    terms[s], miss[s] = own[s], (at - mean[s]) * inverse[s] - z
                shift = _taylor_shift(z, terms, miss, _LEFT_OUT * thin)
            if np.isnan(shift):
                _normal_draws(at, mean, inverse, work)
                out[0, i, j], out[1, i, j], _ = _sum_tails(at, mean, inverse, work, own)
            else:
                out[0, i, j] = (1 - thin if z > 0 else thin) + shift
                out[1, i, j] = (thin if z > 0 else 1 - thin) - shift
    return out


@kernel()
def normal_partial_expectations(
    sds: np.ndarray, means: np.ndarray, inverses: np.ndarray, weights: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """Return the averaged excess and shortfall, (2, obs, point)."""
    out, work = np.empty((2, *y.shape)), np.empty((3, means.shape[1]))
    for i in range(len(y)):
        sd, own = sds[i % len(sds)], weights[i % len(weights)]
        for j in range(y.shape[1]):
            _normal_draws(y[i, j], means[i], inverses[i % len(sds)], work)
            out[:, i, j] = _sum_partial_expectations(y[i, j], means[i], sd, work, own)
    return out


@kernel(sums=True)
def _spread_about(centre: float, values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the mean squared distance, and a bound on the largest that is at most 1.7 times it."""
    squares, powers = 0.0, 0.0
    for s in range(len(values)):
        square = (values[s] - centre) ** 2
        squares += weights[s] * square
        eighth = (square * square) * (square * square)
        powers += eighth * eighth  # unlike a maximum, a sum vectorises
    return squares, powers ** (1 / 16)


@kernel()
def extent(means: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the average of each row's means, their variance, and a bound on their distance."""
    out = np.empty((len(means), 3))
    for i in range(len(means)):
        own = weights[i % len(weights)]
        out[i, 0] = dot(means[i], own)
        out[i, 1], out[i, 2] = _spread_about(out[i, 0], means[i], own)
    return out


@kernel(sums=True)
def _next_masses(
    terms: np.ndarray, first: np.ndarray, slope: np.ndarray, k: int
) -> tuple[float, float, float, float]:
    """Sum the weighted masses at k to k + 3, and move `terms` on from k to k + 4."""
    a, b, c, d = 0.0, 0.0, 0.0, 0.0
    second, third = 1.0 / (k + 1), 1.0 / ((k + 1.0) * (k + 2))
    fourth, fifth = third / (k + 3), third / ((k + 3.0) * (k + 4))
    for s in range(len(terms)):
        rate = first[s] + k * slope[s]
        one = terms[s] * rate
        two = one * (rate + slope[s])
        three = two * (rate + 2 * slope[s])
        a += terms[s]
        b += one
        c += two
        d += three
        terms[s] = three * ((rate + 3 * slope[s]) * fifth)
    return a, b * second, c * third, d * fourth


@kernel()
def count_masses(
    depths: np.ndarray,
    firsts: np.ndarray,
    slopes: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    levels: np.ndarray,
    out: np.ndarray,
) -> np.ndarray:
    """Write each row's averaged masses from 0 on, past its count and its level; return how far.

    A draw's mass at 0 is exp(-depth), and grows by (first + k slope) / (k + 1) from k to k + 1.
    """
    known, terms = np.empty(len(depths), np.int64), np.empty(depths.shape[1])
    for i in range(len(depths)):
        depth, own = depths[i], weights[i % len(weights)]
        for s in range(len(terms)):
            terms[s] = own[s] * small_exp(-depth[s])
        k, total = 0, 0.0
        while (k <= counts[i] or total < levels[i]) and k + 4 <= out.shape[1]:
            out[i, k : k + 4] = _next_masses(terms, firsts[i], slopes[i % len(slopes)], k)
            total += out[i, k : k + 4].sum()
            k += 4
        known[i] = k - 1
    return known


@kernel(sums=True)
def _next_terms(
    twice: np.ndarray, last: np.ndarray, terms: np.ndarray
) -> tuple[float, float, float, float]:
    """Sum the weighted Chebyshev terms k to k + 3, and move them on from k - 1 and k by four."""
    a, b, c, d = 0.0, 0.0, 0.0, 0.0
    for s in range(len(terms)):
        one = twice[s] * terms[s] - last[s]
        two = twice[s] * one - terms[s]
        three = twice[s] * two - one
        a += terms[s]
        b += one
        c += two
        d += three
        last[s], terms[s] = three, twice[s] * three - two
    return a, b, c, d


@kernel()
def _chebyshev(x: np.ndarray, start: np.ndarray, out: np.ndarray) -> None:
    for s in range(len(x)):
        out[0, s], out[1, s] = start[s], start[s] * x[s]
    for k in range(2, len(out)):
        new, last, before = out[k], out[k - 1], out[k - 2]
        for s in range(len(x)):
            new[s] = 2 * x[s] * last[s] - before[s]


@kernel()
def chebyshev_moments(
    x: np.ndarray, y: np.ndarray, z: np.ndarray, masses: np.ndarray, tops: np.ndarray
) -> np.ndarray:
    """Sum mass × T_i(x) T_j(y) T_k(z), for every i up to `tops[j, k]`, as (obs, i, j, k)."""
    n_obs, (n_y, n_z) = max(len(x), len(y), len(z), len(masses)), tops.shape
    out = np.zeros((n_obs, tops.max() + 4, n_y, n_z))
    by_y, by_z = np.empty((max(n_y, 2), _TILE)), np.empty((max(n_z, 2), _TILE))
    twice, last, terms, ones = np.ones(_TILE), np.ones(_TILE), np.ones(_TILE), np.ones(_TILE)
    for row in range(n_obs):
        for start in range(0, x.shape[1], _TILE):
            part = slice(start, start + _TILE)
            own = x[row % len(x), part]
            size = len(own)
            _chebyshev(y[row % len(y), part], masses[row % len(masses), part], by_y)
            _chebyshev(z[row % len(z), part], ones, by_z)
            for s in range(size):
                twice[s] = 2 * own[s]
            for j, k in np.ndindex(n_y, n_z):
                one, other = by_y[j], by_z[k]
                for s in range(size if tops[j, k] >= 0 else 0):
                    terms[s] = one[s] * other[s]
                    last[s] = terms[s] * own[s]
                for i in range(0, tops[j, k] + 1, 4):
                    sums = _next_terms(twice[:size], last[:size], terms[:size])
                    for step in range(4):
                        out[row, i + step, j, k] += sums[step]
    return out

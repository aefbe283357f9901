"""Numba kernels for classes. The families and `Loss.contest` define what they compute."""

import math

import numpy as np

from bayesdec._distributions.kernels.compiling import (
    dot,
    kernel,
    small_exp,
    split_exp,
    split_moderate_exp,
)

# `mean` also takes scores RELATIVE to the first outcome's, if none exceeds MODERATE in size.
LOGIT, SOFTMAX, CUMULATIVE, IDENTITY, RELATIVE = range(5)
LINKS = {"logit": LOGIT, "softmax": SOFTMAX, "cumulative": CUMULATIVE, "identity": IDENTITY}
MODERATE = 300.0

_TILE = 256  # draws whose expected losses stay in the first-level cache


@kernel(inline=True)
def _expm1_ratio(x: float) -> tuple[float, float]:
    """Return the numerator and denominator of exp(x) - 1, with no cancellation near 0."""
    scale, even, odd = split_exp(x)
    return (scale - 1.0) * even + (scale + 1.0) * odd, even - odd


@kernel(inline=True)
def _tails(z: float) -> tuple[float, float]:
    """Return σ(-z) and σ(z), each to full relative precision."""
    scale, even, odd = split_exp(-abs(z))
    small, large = scale * (even + odd), even - odd
    inverse = 1.0 / (small + large)
    return (small if z > 0 else large) * inverse, (large if z > 0 else small) * inverse


@kernel()
def tanh(values: np.ndarray) -> None:
    """Apply tanh to a flat array, in place."""
    for i in range(len(values)):
        over, under = _expm1_ratio(-2.0 * abs(values[i]))
        values[i] = math.copysign(over / (2.0 * under + over), values[i])


@kernel()
def _both_tails(z: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> None:
    for s in range(len(z)):
        lower[s], upper[s] = _tails(z[s])


@kernel(sums=True)
def _mean_tails(z: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    lower, upper = 0.0, 0.0
    for s in range(len(z)):
        a, b = _tails(z[s])
        lower += a * weights[s]
        upper += b * weights[s]
    return lower, upper


@kernel()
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
            out[s] = small_exp(own[s] - top[s])
            total[s] += out[s]


@kernel()
def _moderate_exponentials(z: np.ndarray, p: np.ndarray, total: np.ndarray) -> None:
    """Do the same for scores relative to the first outcome's, known not to overflow."""
    p[0, :], total[:] = 1.0, 1.0
    for k in range(len(z)):
        own, out = z[k], p[k + 1]
        for s in range(len(total)):
            scale, even, odd = split_moderate_exp(own[s])
            value = scale * (even + odd) / (even - odd)
            out[s] = value
            total[s] += value


@kernel()
def _softmax(z: np.ndarray, p: np.ndarray, top: np.ndarray, total: np.ndarray) -> None:
    _exponentials(z, p, top, total)
    for s in range(len(top)):
        total[s] = 1.0 / total[s]
    for k in range(len(z)):
        out = p[k]
        for s in range(len(top)):
            out[s] *= total[s]


@kernel()
def _cumulative(z: np.ndarray, p: np.ndarray, below: np.ndarray) -> None:
    _both_tails(z[0], p[1], p[0])
    for k in range(1, len(z)):
        _both_tails(z[k], p[k + 1], below)
        lower, upper, out = z[k - 1], z[k], p[k]
        for s in range(len(below)):
            gap = upper[s] - lower[s]
            over, under = _expm1_ratio(-abs(gap))
            out[s] *= below[s] * (-over / under if gap >= 0 else np.nan)


@kernel()
def _probabilities(link: int, z: np.ndarray, buffer: np.ndarray) -> np.ndarray:
    """Return one row's probabilities (outcome, sample); `buffer` has two more lines than that."""
    p = buffer[2:]
    if link == LOGIT:
        _both_tails(z[0], p[0], p[1])
    elif link == SOFTMAX:
        _softmax(z, p, buffer[0], buffer[1])
    elif link == CUMULATIVE:
        _cumulative(z, p, buffer[0])
    else:
        return z
    return p


@kernel()
def mean(link: int, scores: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Add up the weighted mean probabilities (obs, outcome); `weights` is (1 or obs, sample)."""
    buffer = np.empty((out.shape[1] + 2, scores.shape[2]))
    for i in range(len(scores)):
        w = weights[i % len(weights)]
        if link == LOGIT:
            lower, upper = _mean_tails(scores[i, 0], w)
            out[i, 0] += lower
            out[i, 1] += upper
        elif link in (SOFTMAX, RELATIVE):  # normalising is folded into the weights
            p, share = buffer[2:], buffer[1]
            if link == SOFTMAX:
                _exponentials(scores[i], p, buffer[0], share)
            else:
                _moderate_exponentials(scores[i], p, share)
            for s in range(len(w)):
                share[s] = w[s] / share[s]
            for k in range(len(p)):
                out[i, k] += dot(p[k], share)
        else:
            p = _probabilities(link, scores[i], buffer)
            for k in range(len(p)):
                out[i, k] += dot(p[k], w)


@kernel()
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


@kernel()
def add_chances(
    link: int,
    scores: np.ndarray,
    n_outcome: int,
    k: int,
    factor: np.ndarray,
    group: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each row's probabilities of class `k`, times its `factor`, to (group, sample)."""
    buffer = np.empty((n_outcome + 2, scores.shape[2]))
    for i in range(len(scores)):
        own, line, times = _probabilities(link, scores[i], buffer)[k], out[group[i]], factor[i]
        for s in range(len(line)):
            line[s] += times * own[s]


@kernel()
def add_simulated(
    link: int, scores: np.ndarray, uniform: np.ndarray, table: np.ndarray, total: np.ndarray
) -> None:
    """Pick classes as `simulate` does, and add their entries of `table` (obs, outcome) by draw."""
    n_outcome, n_sample = table.shape[1], scores.shape[2]
    buffer = np.empty((n_outcome + 2, n_sample))
    left, picked = np.empty(n_sample), np.empty(n_sample)
    for i in range(len(scores)):
        p, u, costs = _probabilities(link, scores[i], buffer), uniform[i], table[i]
        for s in range(n_sample):
            left[s], picked[s] = u[s], 0.0
        for k in range(n_outcome):
            chance, cost = p[k], costs[k]
            for s in range(n_sample):
                picked[s] = cost if (left[s] >= 0) & (chance[s] > 0) else picked[s]
                left[s] -= chance[s]
        for s in range(n_sample):
            total[s] += picked[s]


@kernel(sums=True)
def _share_at(
    values: np.ndarray, least: np.ndarray, weights: np.ndarray, near: float
) -> tuple[float, float]:
    """Return the weight of the draws where `values` is the least, and how many come near it."""
    share, count = 0.0, 0.0
    for s in range(len(values)):
        share += weights[s] if values[s] == least[s] else 0.0
        count += 1.0 if values[s] <= least[s] + near else 0.0
    return share, count


@kernel()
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
            saving[i] += dot(least, part)
        tied[i] = contenders != n_sample
        centre = dot(margins, w)
        for s in range(n_sample):
            margins[s] -= centre
        for b in range(len(edges) - 1):
            sums[i, b] = dot(margins[edges[b] : edges[b + 1]], w[edges[b] : edges[b + 1]])
    return p_optimal, saving, sums, tied


@kernel()
def exp(values: np.ndarray) -> None:
    """Apply exp to a flat array, in place."""
    for i in range(len(values)):
        x = values[i]
        inside = -708.0 if x < -708.0 else 708.0 if x > 708.0 else x
        scale, even, odd = split_moderate_exp(inside)
        values[i] = (
            0.0 if x < -708.0 else np.inf if x > 708.0 else scale * ((even + odd) / (even - odd))
        )

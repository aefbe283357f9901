"""The statistician's game against nature.

A rule picks, for each observation, a distribution over actions; its risk under a truth is the
sum of the picked costs. A table of rules is the case of one observation. The optimum uses few
truths and few actions, so HiGHS only ever sees those that some best response has asked for.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from bayesdec._core.blocks import progress
from bayesdec._core.errors import InputError, warn
from bayesdec._core.numerics.highs import LP_BYTES, linear_programme
from bayesdec._core.options import require_memory

_GAP = 1e-10  # relative gap between the bounds at which the search stops
_ADDED = 8  # truths, and actions of a lone observation, that join per round
_GAIN = 1e-8  # the least improvement that counts, relative to a truth's range of risks
_ROUNDING = 1e-11


class Game(NamedTuple):
    """Access to an array of finite costs (truth, observation, action) that is never formed."""

    n_truths: int
    allowed: np.ndarray  # (observation, action)
    entries: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # → (truth, pair)
    bayes_costs: Callable[[np.ndarray], np.ndarray]  # prior → (observation, action)
    risk: Callable[[np.ndarray], np.ndarray]  # rule → (truth,)


class Solution(NamedTuple):
    """A rule and a prior, whose risks bracket the value of the game."""

    rule: np.ndarray
    risk: np.ndarray
    prior: np.ndarray
    lower_bound: float


def solve(game: Game) -> Solution:
    """Find the randomised minimax rule and a least favourable prior."""
    if not game.allowed.any(axis=1).all():
        raise InputError(
            "Every rule has infinite risk under some truth, so none is minimax. Allow an action "
            "whose loss is always finite."
        )
    everywhere = np.arange(len(game.allowed))
    prior = np.full(game.n_truths, 1 / game.n_truths)
    base = np.where(game.allowed, game.bayes_costs(prior), np.inf).argmin(axis=1)
    rule = np.zeros(game.allowed.shape)
    rule[everywhere, base] = 1
    base_risk, extra = game.risk(rule), np.zeros_like(game.allowed)
    truths = np.zeros(game.n_truths, dtype=bool)
    best = Solution(rule, base_risk, prior, -np.inf)

    with progress(None, "Solving the game", "round") as bar:
        while True:
            costs = np.where(game.allowed, game.bayes_costs(prior), np.inf)
            risk, lower = game.risk(rule), float(costs.min(axis=1).sum())
            if risk.max() < best.risk.max():
                best = best._replace(rule=rule, risk=risk)
            if lower > best.lower_bound:
                best = best._replace(prior=prior, lower_bound=lower)
            gap = best.risk.max() - best.lower_bound
            size = max(np.ptp(base_risk), 1e-4 * np.abs(base_risk).max())
            if gap <= _GAP * size:
                break
            before = truths.sum() + extra.sum()
            worse = risk > risk[truths].max(initial=-np.inf)
            truths[_spread_out(np.flatnonzero(worse), -risk)] = True
            extra[everywhere, costs.argmin(axis=1)] = True
            if len(everywhere) == 1:
                better = costs[0] < costs[0, rule[0] > 0].min()
                extra[0, _spread_out(np.flatnonzero(better), costs[0])] = True
            extra[everywhere, base] = False
            if truths.sum() + extra.sum() == before:
                break
            rule, prior = _restricted(game, np.flatnonzero(truths), extra, base, base_risk)
            bar.update()
    if gap > 1e-6 * size:
        warn(f"The minimax value is certain only to within {gap:.2g}; see `lower_bound`.")
    return best._replace(lower_bound=min(best.lower_bound, best.risk.max()))


def _spread_out(candidates: np.ndarray, badness: np.ndarray) -> np.ndarray:
    """Take the best candidate and a few lesser ones, since its neighbours add little."""
    ranked = candidates[np.argsort(badness[candidates])]
    if len(ranked) <= _ADDED:
        return ranked
    return ranked[np.geomspace(1, len(ranked), _ADDED).astype(int) - 1]


def _restricted(
    game: Game, truths: np.ndarray, extra: np.ndarray, base: np.ndarray, base_risk: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve the game in which each observation may move weight from `base` to `extra` actions."""
    x, a = np.nonzero(extra)
    require_memory(
        LP_BYTES * len(truths) * len(x),
        f"A linear programme of {len(truths):,} × {len(x):,}",
        "Use a coarser grid.",
    )
    change = game.entries(truths, x, a) - game.entries(truths, x, base[x])
    slack = base_risk[truths].max() - base_risk[truths]
    # HiGHS drops tiny coefficients, so the typical one is scaled to 1.
    scale = np.abs(change).mean() if change.any() else 1.0
    shares = scipy.sparse.coo_array((np.ones(len(x)), (x, np.arange(len(x)))), (len(base), len(x)))
    found = linear_programme(
        np.append(np.zeros(len(x)), 1),
        A_ub=scipy.sparse.block_array(
            [[change / scale, -np.ones((len(truths), 1))], [shares, None]]
        ),
        b_ub=np.append(slack / scale, np.ones(len(base))),
        bounds=[(0, 1)] * len(x) + [(None, None)],
    )
    rule, prior = np.zeros(extra.shape), np.zeros(game.n_truths)
    rule[x, a] = found.x[:-1].clip(0, 1)
    rule[np.arange(len(base)), base] = (1 - rule.sum(axis=1)).clip(0)
    prior[truths] = (-found.ineqlin.marginals[: len(truths)]).clip(0)
    return rule / rule.sum(axis=1, keepdims=True), prior / prior.sum()


def admissible(risk: np.ndarray) -> np.ndarray:
    """Mark the undominated columns of a table (truth, rule)."""
    require_memory(
        LP_BYTES * risk.size,
        f"A linear programme of {risk.shape[0]:,} × {risk.shape[1]:,}",
        "Use fewer truths or rules.",
    )
    distinct, twin = np.unique(risk, axis=1, return_inverse=True)
    keep = np.ones(distinct.shape[1], dtype=bool)
    # A rule that is the only best one under some truth needs no programme.
    best = distinct == distinct.min(axis=1, keepdims=True)
    finite = np.where(np.isfinite(distinct), np.abs(distinct), 0).max(axis=1, keepdims=True)
    close = distinct <= distinct.min(axis=1, keepdims=True) + 1e-13 * finite
    safe = best[close.sum(axis=1) == 1].any(axis=0)
    with progress(len(keep), "Checking admissibility", "rule") as bar:
        for j in range(len(keep)):
            if not safe[j]:
                keep[j] = False  # a dominated rule adds nothing as a rival
                keep[j] = not _dominated(distinct[:, j], distinct[:, keep])
            bar.update()
    return keep[twin.ravel()]


def _dominated(own: np.ndarray, rivals: np.ndarray) -> bool:
    finite = np.isfinite(own)
    rivals = rivals[:, np.isfinite(rivals[finite]).all(axis=0)]
    excess = rivals[finite] - own[finite, None]
    excess[np.abs(excess) <= 1e-13 * np.abs(own[finite, None])] = 0
    excess /= np.maximum(np.abs(excess).max(axis=1, keepdims=True, initial=0), 1e-300)
    if _best_gain(excess) > _GAIN:
        return True
    # A mixture that is no worse elsewhere, and finite where this rule is not, is better too.
    return any(_best_gain(excess[:, np.isfinite(row)]) >= 0 for row in rivals[~finite])


def _best_gain(excess: np.ndarray) -> float:
    """Return the most that a mixture saves in total while nowhere worse; -1 if there is none."""
    if not excess.shape[1]:
        return -1.0
    gains = -excess.sum(axis=0)[(excess <= 0).all(axis=0)]
    if gains.max(initial=0) > _GAIN or not len(excess):
        return float(gains.max())
    # HiGHS can fail to prove a programme infeasible, so this one never is: the weights may sum to
    # less than 1, and are paid for their sum, which then is 1 if any mixture will do and else 0.
    found = linear_programme(
        excess.sum(axis=0) - 1,
        A_ub=np.vstack([excess, np.ones(excess.shape[1])]),
        b_ub=np.append(np.zeros(len(excess)), 1),
    )
    if found.x.sum() < 0.5 or (excess @ found.x).max() > _ROUNDING:
        return -1.0
    return max(0.0, float(-excess.sum(axis=0) @ found.x))

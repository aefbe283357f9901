"""The statistician's game against nature, solved on a growing set of truths and actions.

A rule picks, for each observation, a distribution over actions; its risk under a truth is the
sum of the picked costs. A table of rules is the case of one observation. The optimum uses few
truths and few actions, so HiGHS only ever sees those that some best response has asked for.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesdec._base.blocks import progress
from bayesdec._base.errors import InputError, warn
from bayesdec._base.options import require_memory
from bayesdec._numerics.highs import LP_BYTES, linear_programme

_GAP = 1e-10  # relative gap between the bounds at which the search stops
_ADDED = 8  # truths, and actions of a lone observation, that join per round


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
    from scipy import sparse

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
    shares = sparse.coo_array((np.ones(len(x)), (x, np.arange(len(x)))), (len(base), len(x)))
    found = linear_programme(
        np.append(np.zeros(len(x)), 1),
        A_ub=sparse.block_array([[change / scale, -np.ones((len(truths), 1))], [shares, None]]),
        b_ub=np.append(slack / scale, np.ones(len(base))),
        bounds=[(0, 1)] * len(x) + [(None, None)],
    )
    rule, prior = np.zeros(extra.shape), np.zeros(game.n_truths)
    rule[x, a] = found.x[:-1].clip(0, 1)
    rule[np.arange(len(base)), base] = (1 - rule.sum(axis=1)).clip(0)
    prior[truths] = (-found.ineqlin.marginals[: len(truths)]).clip(0)
    return rule / rule.sum(axis=1, keepdims=True), prior / prior.sum()

"""The statistician's game against nature, and minimax over all rules.

A rule picks, for each observation, a distribution over actions; its risk under a truth is the
sum of the picked costs. A table of rules is the case of one observation. The optimum uses few
truths and few actions, so HiGHS only ever sees those that some best response has asked for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_floats, refuse_rows
from bayesdec._core.blocks import progress
from bayesdec._core.errors import InputError, warn
from bayesdec._core.labels import label_index, public_index, row_index, unlabelled
from bayesdec._core.numerics.highs import LP_BYTES, linear_programme
from bayesdec._core.options import require_memory
from bayesdec._core.result import Display, Displayed, state_of
from bayesdec._core.tables import as_table, to_pandas
from bayesdec._decisions.loss.argument import bind_table
from bayesdec._decisions.loss.matrices.matrix import LossMatrix
from bayesdec._evaluation.risk.truth import read_truth, truth_labels
from bayesdec._predictions.classes.predictive import Predictive, read_predictive
from bayesdec._predictions.classes.reading import SUM_TOLERANCE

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


@dataclass(frozen=True, eq=False, repr=False)
class Minimax(Displayed):
    """A rule of least worst-case risk, with the prior that certifies it.

    Attributes
    ----------
    value : float
        The rule's largest risk.
    weights : Series or DataFrame
        The rule: each listed rule's probability, or a table (observation, action).
    risk : Series
        The rule's risk under each truth.
    least_favorable_prior : Series
        A prior over the truths whose least Bayes risk is largest. It may not be unique.
    lower_bound : float
        The least Bayes risk under that prior, which no rule's largest risk can undercut. It
        equals `value` for a randomised rule; for a plain one, the gap is what a coin saves.

    Examples
    --------
    >>> import bayesdec as bd
    >>> result = bd.RiskTable([[0, 2], [8, 0]]).minimax(randomized=True)
    >>> round(result.value, 9), round(result.lower_bound, 9), result.weights.round(9).tolist()
    (1.6, 1.6, [0.2, 0.8])
    """

    value: float
    weights: pd.Series | pd.DataFrame
    risk: pd.Series
    least_favorable_prior: pd.Series
    lower_bound: float

    def _display(self) -> Display:
        weights = self.weights
        if isinstance(weights, pd.Series):
            table = weights[weights > 0].to_frame()
        else:
            table = weights.loc[:, (weights > 0).any()]
        return f"Minimax: value {self.value:.6g}, lower bound {self.lower_bound:.6g}", table, []


def as_minimax(solution: Solution, truths: pd.Index, rule: pd.Series | pd.DataFrame) -> Minimax:
    """Label a game's solution."""
    risk = pd.Series(solution.risk, truths, name="risk", copy=True)
    prior = pd.Series(solution.prior, truths, name="prior")
    return Minimax(float(risk.max()), rule, risk, prior, float(solution.lower_bound))


def minimax_rule(likelihood: ArrayLike, loss: ArrayLike | LossMatrix) -> Minimax:
    """Find the best of all randomised rules from an observation to an action.

    With classes as the truths, this is the minimax test under unknown class priors.

    Parameters
    ----------
    likelihood : array_like of shape (truth, observation)
        Each row is a distribution over the observations. A DataFrame labels both axes.
    loss : array_like of shape (truth, action), or LossMatrix
        Truths are matched by label. The rows of an unlabelled `likelihood` are the truths 0, 1, …
        or, if the loss names them otherwise, its outcomes in order.

    Returns
    -------
    Minimax
        Its ``weights`` give each action's probability for each observation.

    Examples
    --------
    >>> import bayesdec as bd
    >>> survey = [[0.3, 0.7], [0.6, 0.4]]
    >>> round(bd.minimax_rule(survey, [[0, 10, 5], [12, 1, 6]]).value, 4)
    4.4237
    """
    likelihood = as_table(to_pandas(likelihood), ("truth", "observation"))
    if not isinstance(loss, LossMatrix):
        loss = as_table(to_pandas(loss), ("truth", "action"))
    chance, truths = as_floats(likelihood, "`likelihood`").astype(float), row_index(likelihood)
    if chance.ndim != 2 or not chance.size:
        raise InputError(f"`likelihood` must have shape (truth, observation), got {chance.shape}.")
    refuse_rows(~(chance >= 0), truths, "`likelihood` is negative or NaN", "Give probabilities.")
    total = chance.sum(axis=1, keepdims=True)
    refuse_rows(
        ~(np.abs(total - 1) <= SUM_TOLERANCE * min(chance.shape[1], 10) + 1e-12),
        truths,
        "`likelihood` does not sum to 1",
        "Rows are truths and columns observations; multiply a density by the grid's spacing.",
    )
    chance /= total
    if not isinstance(loss, LossMatrix):
        loss = LossMatrix(loss, actions=None if hasattr(loss, "columns") else _numbered(loss))
    if truths is None:
        named = state_of(loss).outcomes
        if named is not None and len(named) == len(chance) and set(named) != set(range(len(named))):
            truths = named
    truths = label_index(range(len(chance))) if truths is None else truths
    bound = bind_table(loss, truths, unlabelled(1))
    forbidden = np.isinf(bound.values[0])
    cost = np.where(forbidden, 0.0, bound.values[0])
    solution = solve(
        Game(
            len(chance),
            allowed=(chance > 0).T.astype(float) @ forbidden == 0,
            entries=lambda t, x, a: chance[np.ix_(t, x)] * cost[np.ix_(t, a)],
            bayes_costs=lambda prior: (chance.T * prior) @ cost,
            risk=lambda rule: ((chance @ rule) * cost).sum(axis=1),
        )
    )
    seen = pd.Index(getattr(likelihood, "columns", range(chance.shape[1])), name="observation")
    rule = pd.DataFrame(solution.rule, seen, bound.actions.rename("action"))
    return as_minimax(solution, truths, rule)


def _numbered(loss: ArrayLike) -> range | None:
    shape = as_floats(loss, "`loss`").shape
    return range(shape[-1]) if shape else None


def minimax_decision(
    truth: Predictive, loss: LossMatrix | None = None, *, weights: ArrayLike | None = None
) -> Minimax:
    """Find the best of all randomised ways to act on these rows, if any hypothesis may be true.

    Parameters
    ----------
    truth : Predictive
        Each draw or hypothesis is one truth; their weights are ignored.
    loss : LossMatrix, optional
        By default the 0-1 loss.
    weights : array_like of shape (obs,), optional
        How often each row occurs. By default all count equally.

    Returns
    -------
    Minimax
        Its ``weights`` give each action's probability for each row.

    Examples
    --------
    >>> import bayesdec as bd
    >>> truth = bd.Predictive.from_hypotheses([[[1, 0]], [[0, 1]]], [1, 1])
    >>> bd.minimax_decision(truth, bd.LossMatrix([[0, 2], [8, 0]])).weights.values.round(9)
    array([[0.2, 0.8]])
    """
    read_predictive(truth, "truth")
    truths, share = read_truth(truth, weights)
    bound = bind_table(loss, truths.outcomes, truths.obs)
    p = truths.all_draws() * share[:, None, None]  # (obs, outcome, truth)
    values = np.broadcast_to(bound.values, (len(p), *bound.values.shape[1:]))
    forbidden = np.isinf(values)
    cost = np.where(forbidden, 0.0, values)
    solution = solve(
        Game(
            p.shape[2],
            allowed=~(forbidden & p.any(axis=2)[..., None]).any(axis=1),
            entries=lambda t, x, a: np.einsum("nkt,nk->tn", p[..., t][x], cost[x, :, a]),
            bayes_costs=lambda prior: np.einsum("nk,nka->na", p @ prior, cost),
            risk=lambda rule: np.tensordot(np.einsum("nka,na->nk", cost, rule), p),
        )
    )
    rule = pd.DataFrame(solution.rule, public_index(truths.obs), bound.actions.rename("action"))
    return as_minimax(solution, truth_labels(truths), rule)

"""Minimax: the rule of least worst-case risk, among all rules."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_floats, refuse_rows
from bayesdec._core.errors import InputError
from bayesdec._core.labels import label_index, public_index, row_index, unlabelled
from bayesdec._core.result import Display, Displayed, state_of
from bayesdec._core.tables import as_table, to_pandas
from bayesdec._decisions.loss.argument import AnyLoss, bind_loss, bind_table
from bayesdec._decisions.loss.loss import Loss
from bayesdec._decisions.loss.matrices.matrix import LossMatrix
from bayesdec._decisions.loss.matrices.tabular import require_tabular
from bayesdec._evaluation.risk.functions import by_hypothesis
from bayesdec._evaluation.risk.game import Game, Solution, solve
from bayesdec._evaluation.risk.truth import read_truth, truth_labels
from bayesdec._predictions.classes.predictive import Predictive, read_predictive
from bayesdec._predictions.classes.reading import SUM_TOLERANCE
from bayesdec._predictions.responses.response import Response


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
        equals `value` for a randomised rule; for a fixed rule, the gap between the two is what
        randomising would save.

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
    truth: Predictive | Response, loss: AnyLoss | None = None, *, weights: ArrayLike | None = None
) -> Minimax:
    """Find the best of all randomised ways to act on these rows, if any hypothesis may be true.

    Parameters
    ----------
    truth : Predictive or Response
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
    if not isinstance(truth, Response):
        read_predictive(truth, "truth")
    truths, share = read_truth(truth, weights)
    bound = bind_loss(loss, truths)
    game = (_of_response if truths.follows_action else _of_classes)(truths, share, bound)
    solution = solve(game)
    rule = pd.DataFrame(solution.rule, public_index(truths.obs), bound.actions.rename("action"))
    return as_minimax(solution, truth_labels(truths), rule)


def _of_classes(truths: Any, share: np.ndarray, loss: Loss) -> Game:
    table = require_tabular(loss).values
    p = truths.all_draws() * share[:, None, None]  # (obs, outcome, truth)
    values = np.broadcast_to(table, (len(p), *table.shape[1:]))
    forbidden = np.isinf(values)
    cost = np.where(forbidden, 0.0, values)
    return Game(
        p.shape[2],
        allowed=~(forbidden & p.any(axis=2)[..., None]).any(axis=1),
        entries=lambda t, x, a: np.einsum("nkt,nk->tn", p[..., t][x], cost[x, :, a]),
        bayes_costs=lambda prior: np.einsum("nk,nka->na", p @ prior, cost),
        risk=lambda rule: np.tensordot(np.einsum("nka,na->nk", cost, rule), p),
    )


def _of_response(truths: Any, share: np.ndarray, loss: Loss) -> Game:
    if loss.is_free:
        raise InputError("minimax_decision needs listed actions. Give the LossFunction `actions`.")
    compute = partial(by_hypothesis, truths, loss=loss)
    cost = truths.collect(compute, len(loss.actions), truths.n_sample, width=loss.width)
    forbidden = np.isinf(cost)
    cost = np.where(forbidden, 0.0, cost) * share[:, None, None]  # (obs, action, truth)
    return Game(
        truths.n_sample,
        allowed=~forbidden.any(axis=2) | (share == 0)[:, None],
        entries=lambda t, x, a: cost[x, a][:, t].T,
        bayes_costs=lambda prior: cost @ prior,
        risk=lambda rule: np.tensordot(rule, cost),
    )

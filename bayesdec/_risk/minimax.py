"""Minimax over all rules, and the result that every minimax search returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._base.arrays import as_floats, refuse_rows
from bayesdec._base.axes import as_table
from bayesdec._base.errors import InputError
from bayesdec._base.labels import label_index, public_index, row_index, unlabelled
from bayesdec._base.result import Result, state_of
from bayesdec._base.tables import to_pandas
from bayesdec._loss.argument import bind_table
from bayesdec._loss.matrix import LossMatrix
from bayesdec._predictive.predictive import Predictive, read_predictive
from bayesdec._predictive.reading import SUM_TOLERANCE
from bayesdec._risk.game import Game, Solution, solve
from bayesdec._risk.truth import read_truth, truth_labels


@dataclass(frozen=True, eq=False)
class Solved:
    """A game's solution, with the labels of its truths and of its rule."""

    solution: Solution
    truths: pd.Index
    weights: pd.Series | pd.DataFrame


class Minimax(Result[Solved]):
    """A rule of least worst-case risk, with the prior that certifies it.

    Examples
    --------
    >>> import bayesdec as bd
    >>> result = bd.RiskTable([[0, 2], [8, 0]]).minimax(randomized=True)
    >>> round(result.value, 9), round(result.lower_bound, 9), result.weights.round(9).tolist()
    (1.6, 1.6, [0.2, 0.8])
    """

    _built_by = "table.minimax(), minimax_rule or minimax_decision"

    @property
    def value(self) -> float:
        """The rule's largest risk."""
        return float(self._state.solution.risk.max())

    @property
    def weights(self) -> pd.Series | pd.DataFrame:
        """The rule: a Series of each listed rule's probability, or (observation, action)."""
        return self._state.weights.copy()

    @property
    def risk(self) -> pd.Series:
        """The rule's risk under each truth."""
        return pd.Series(self._state.solution.risk, self._state.truths, name="risk", copy=True)

    @property
    def least_favorable_prior(self) -> pd.Series:
        """A prior over the truths whose least Bayes risk is largest. It may not be unique."""
        return pd.Series(self._state.solution.prior, self._state.truths, name="prior", copy=True)

    @property
    def lower_bound(self) -> float:
        """The least Bayes risk under that prior, which no rule's largest risk can undercut.

        It equals `value` for a randomised rule; for a plain one, the gap is what a coin saves.
        """
        return float(self._state.solution.lower_bound)

    def _display(self) -> tuple[str, pd.DataFrame | None, list[str]]:
        weights = self._state.weights
        if isinstance(weights, pd.Series):
            table = weights[weights > 0].to_frame()
        else:
            table = weights.loc[:, (weights > 0).any()]
        return f"Minimax: value {self.value:.6g}, lower bound {self.lower_bound:.6g}", table, []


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
    return Minimax(Solved(solution, truths, rule))


def _numbered(loss: Any) -> range | None:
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
    return Minimax(Solved(solution, truth_labels(truths), rule))

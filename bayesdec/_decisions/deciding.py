"""Making a Decision, from a predictive and a loss or from draws of the loss itself."""

from collections.abc import Hashable

import xarray as xr

from bayesdec._core.errors import InputError, recording_warnings
from bayesdec._core.labels import labelled
from bayesdec._core.result import Result, wrap
from bayesdec._core.tables import Table
from bayesdec._decisions.decision import Decision
from bayesdec._decisions.free import FreeDecision
from bayesdec._decisions.listed import ListedDecision
from bayesdec._decisions.loss.argument import AnyLoss, bind_loss
from bayesdec._decisions.loss.drawn import read_loss_draws
from bayesdec._decisions.loss.loss import Loss
from bayesdec._decisions.screening import screened_choices
from bayesdec._decisions.state import DecisionState
from bayesdec._predictions.responses.response import AnyPredictive, read_prediction


def decide(predictive: AnyPredictive, loss: AnyLoss | None = None) -> Decision:
    """Choose, for each row, the action of least posterior expected loss.

    Ties go to the action listed last. Expected losses that differ only by the rounding of
    the inputs' dtype are tied.

    Parameters
    ----------
    predictive : Predictive, Forecast or Response
        The rows' class probabilities, or their distributions over numbers. The action is taken
        to leave the outcome alone, unless this is a Response, which `do` gives.
    loss : LossMatrix or LossFunction, optional
        A matrix must cover exactly the predictive's outcomes, and a forecast needs a function.
        By default the 0-1 loss, which chooses the most probable class.

    Returns
    -------
    Decision

    Examples
    --------
    A 10% chance of frost justifies covering the vines:

    >>> import bayesdec as bd
    >>> weather = bd.Predictive.from_point([[0.9, 0.1]], ["mild", "frost"])
    >>> loss = bd.LossMatrix.from_actions({"leave": {"mild": 0, "frost": 30}, "cover": 2})
    >>> bd.decide(weather, loss).choice.item()
    'cover'
    """
    prediction = read_prediction(predictive)
    with recording_warnings() as warnings:
        state = make_decision(predictive, bind_loss(loss, prediction))
    state.warnings = tuple(warnings)
    return wrap(Decision, state)


def choose(predictive: AnyPredictive, loss: AnyLoss | None = None) -> xr.DataArray:
    """Return the choices of `decide` and nothing else, which is often much quicker.

    In a logit or probit model with a linear predictor, group effects included, exact bounds on the
    probability decide most rows without evaluating every draw. Other rows and other models are
    evaluated in full. It always makes the same choices, and raises the same errors, as `decide`.

    Parameters
    ----------
    predictive, loss
        As in `decide`.

    Returns
    -------
    DataArray (obs)

    Examples
    --------
    >>> import bayesdec as bd
    >>> loss = bd.LossMatrix.from_actions({"leave": {0: 0, 1: 30}, "cover": 2})
    >>> bd.choose(bd.Predictive.from_point([0.1, 0.05]), loss).values.tolist()
    ['cover', 'leave']
    """
    prediction = read_prediction(predictive)
    bound = bind_loss(loss, prediction)
    if (choice := screened_choices(prediction, bound.as_table())) is None:
        return wrap(Decision, make_decision(predictive, bound)).choice
    return labelled(bound.actions.to_numpy()[choice], "choice", obs=prediction.obs)


def decide_draws(
    loss: Table | None = None, *, utility: Table | None = None, action: Hashable = "action"
) -> Decision:
    """Choose the action of least expected loss, given its loss under each posterior draw.

    This serves losses that depend on the parameters directly, as in an A/B test. The decision's
    ``value_of_parameters`` is the expected value of perfect information (EVPI).

    Parameters
    ----------
    loss : DataArray, DataFrame or mapping
        A DataArray (chain, draw, [obs,] action), a table of draws × actions, or a mapping from
        each action to its draws or to a number. There is one row unless a further dimension gives
        more. A coordinate ``weight`` weighs the draws. ``inf`` forbids an action.
    utility : DataArray, DataFrame or mapping
        Gains to maximise, given in place of `loss` and laid out like it. The decision still reports
        losses, which are the negated utilities.
    action : str, default "action"
        The dimension of the actions. If there is only one beside the draws, that is taken.

    Returns
    -------
    Decision

    Examples
    --------
    >>> import bayesdec as bd, numpy as np
    >>> rng = np.random.default_rng(0)
    >>> rates = {"old": rng.beta(80, 1420, 4000), "new": rng.beta(80, 1120, 4000)}
    >>> test = bd.decide_draws(utility=rates)
    >>> test.choice.item(), test.uncertainty().p_optimal.values.round(1)
    ('new', array([[0.1, 0.9]]))
    """
    if (loss is None) == (utility is None):
        raise InputError("Give either `loss` or `utility`, which is a negative loss.")
    given = utility if loss is None else loss
    with recording_warnings() as warnings:
        draws, bound = read_loss_draws(given, action, is_utility=loss is None)
        state = make_decision(wrap(Result, draws), bound)
    state.warnings = tuple(warnings)
    return wrap(Decision, state)


def make_decision(predictive: Result, loss: Loss) -> DecisionState:
    """Decide under a loss that is already matched to the predictive."""
    return (FreeDecision if loss.is_free else ListedDecision).solved(predictive, loss)

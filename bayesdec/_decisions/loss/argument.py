"""The `loss` argument of every tool: matching a matrix or a function to a prediction."""

from typing import cast

import pandas as pd

from bayesdec._core.errors import InputError, require_type, warn
from bayesdec._core.matching import folded
from bayesdec._core.result import state_of
from bayesdec._decisions.loss.functions.base import FunctionLoss
from bayesdec._decisions.loss.functions.custom import CustomLoss
from bayesdec._decisions.loss.functions.function import LossFunction
from bayesdec._decisions.loss.loss import LOSSES, Loss, paired_values
from bayesdec._decisions.loss.matrices.matrix import LossMatrix
from bayesdec._decisions.loss.matrices.tabular import TabularLoss, require_tabular
from bayesdec._decisions.loss.response import ResponseLoss
from bayesdec._predictions.state import PredictionState

AnyLoss = LossMatrix | LossFunction

_YES_OR_NO = [
    set(map(folded, pair)) for pair in [(0, 1), ("no", "yes"), ("false", "true"), "01", "ny"]
]


def bind_loss(loss: AnyLoss | None, prediction: PredictionState) -> Loss:
    """Match a loss to a prediction's rows, draws and any classes. None is the 0-1 loss."""
    if not prediction.follows_action:
        bound = _matched(loss, prediction).tabulated()
        _warn_if_input(loss, bound.actions, prediction)
        return bound
    if loss is None:
        raise InputError("A Response needs a `loss`, which lists or bounds the actions.")
    return ResponseLoss.of(_matched(loss, prediction), prediction).checked()


def _matched(loss: AnyLoss | None, prediction: PredictionState) -> Loss:
    if isinstance(loss, LossFunction):
        drawn = paired_values(state_of(loss).per_draw, prediction)
        return _kind_of(loss).bound(loss, prediction.classes, prediction.obs, drawn)
    if prediction.classes is None:
        raise InputError(
            f"A Forecast needs a LossFunction, such as bd.LossFunction.squared(), got "
            f"{type(loss).__name__}. For a LossMatrix, make classes with forecast.cut(edges)."
        )
    return bind_table(loss, prediction.classes, prediction.obs)


def _warn_if_input(loss: AnyLoss | None, actions: pd.Index, prediction: PredictionState) -> None:
    """Say so if the actions are plainly the values of one of the model's inputs."""
    argument = state_of(loss).action_name if isinstance(loss, LossFunction) else None
    words = {folded(label) for label in actions}
    is_telling = len(words) > 1 and words not in _YES_OR_NO
    if prediction.classes is not None:
        is_telling &= not words <= {folded(label) for label in prediction.classes}
    for column, domain in prediction.inputs.items():
        is_named = argument is not None and folded(column) == folded(argument)
        if is_named or (is_telling and domain.has_levels(actions)):
            warn(
                f"The actions seem to be values of the model's input {column!r}, but this decision "
                "assumes that the action leaves the outcome alone. If it changes the outcome, as a "
                f"treatment or a price does, pass do={column!r} when you predict."
            )
            return


def bind_table(loss: AnyLoss | None, outcomes: pd.Index, obs: pd.Index) -> TabularLoss:
    """Match a loss to classes and rows, for a tool that needs a table. None is the 0-1 loss."""
    if isinstance(loss, LossFunction):
        return require_tabular(_kind_of(loss).bound(loss, outcomes, obs, ({}, None)).tabulated())
    if loss is None:
        loss = LossMatrix.zero_one(outcomes)
    remedy = "Wrap it in bd.LossMatrix or LossMatrix.from_actions; a function in bd.LossFunction."
    require_type(loss, LossMatrix, "loss", remedy)
    return TabularLoss.bound(state_of(loss), outcomes, obs)


def _kind_of(loss: LossFunction) -> type[FunctionLoss]:
    state = state_of(loss)
    return (
        CustomLoss if state.function is not None else cast(type[FunctionLoss], LOSSES[state.name])
    )

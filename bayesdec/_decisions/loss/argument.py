"""The `loss` argument of every tool: matching a matrix or a function to a prediction."""

from typing import cast

import pandas as pd

from bayesdec._core.errors import InputError, require_type
from bayesdec._core.result import state_of
from bayesdec._decisions.loss.functions.base import FunctionLoss
from bayesdec._decisions.loss.functions.custom import CustomLoss
from bayesdec._decisions.loss.functions.function import LossFunction
from bayesdec._decisions.loss.loss import LOSSES, Loss, paired_values
from bayesdec._decisions.loss.matrices.matrix import LossMatrix
from bayesdec._decisions.loss.matrices.tabular import TabularLoss, require_tabular
from bayesdec._predictions.state import PredictionState

AnyLoss = LossMatrix | LossFunction


def bind_loss(loss: AnyLoss | None, prediction: PredictionState) -> Loss:
    """Match a loss to a prediction's rows, draws and any classes. None is the 0-1 loss."""
    if isinstance(loss, LossFunction):
        drawn = paired_values(state_of(loss).per_draw, prediction)
        return _kind_of(loss).bound(loss, prediction.classes, prediction.obs, drawn)
    if prediction.classes is None:
        raise InputError(
            f"A Forecast needs a LossFunction, such as bd.LossFunction.squared(), got "
            f"{type(loss).__name__}. For a LossMatrix, make classes with forecast.cut(edges)."
        )
    return bind_table(loss, prediction.classes, prediction.obs)


def bind_table(loss: AnyLoss | None, outcomes: pd.Index, obs: pd.Index) -> TabularLoss:
    """Do the same for a tool that needs a table."""
    if isinstance(loss, LossFunction):
        return require_tabular(_kind_of(loss).bound(loss, outcomes, obs, ({}, None)))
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

"""The `loss` argument of every tool: matching a matrix or a function to a prediction."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._base.arrays import EPS, read_only, refuse_rows
from bayesdec._base.errors import InputError, listing, require_type
from bayesdec._base.options import require_memory
from bayesdec._base.result import state_of
from bayesdec._loss.binding import bind, place_of_abstaining
from bayesdec._loss.functions.calling import Caller
from bayesdec._loss.functions.custom import Custom
from bayesdec._loss.functions.definition import Column, LossDefinition, are_numbers
from bayesdec._loss.functions.free import FreeLoss
from bayesdec._loss.functions.function import LossFunction
from bayesdec._loss.functions.listed import ListedLoss
from bayesdec._loss.functions.named import Linear, Squared
from bayesdec._loss.functions.pricing import Pricing
from bayesdec._loss.loss import Loss
from bayesdec._loss.matrix import LossMatrix
from bayesdec._loss.pairing import paired_values
from bayesdec._loss.tabular import TabularLoss, require_tabular
from bayesdec._predictive.scored import Scored

PerDraw = tuple[dict[str, np.ndarray], np.ndarray | None]  # values, and any weights of their own
AnyLoss = LossMatrix | LossFunction


def bind_loss(loss: Any, prediction: Scored) -> Loss | FreeLoss:
    """Match a loss to a prediction's rows, draws and any classes. None is the 0-1 loss."""
    if isinstance(loss, LossFunction):
        per_draw = paired_values(state_of(loss).per_draw, prediction)
        return _bind_function(loss, prediction.classes, prediction.obs, per_draw)
    if prediction.classes is None:
        raise InputError(
            f"A Forecast needs a LossFunction, such as bd.LossFunction.squared(), got "
            f"{type(loss).__name__}. For a LossMatrix, make classes with forecast.cut(edges)."
        )
    return bind_table(loss, prediction.classes, prediction.obs)


def bind_table(loss: Any, outcomes: pd.Index, obs: pd.Index) -> TabularLoss:
    """Do the same for a tool that needs a table."""
    if isinstance(loss, LossFunction):
        return require_tabular(_bind_function(loss, outcomes, obs, ({}, None)))
    if loss is None:
        loss = LossMatrix.zero_one(outcomes)
    remedy = "Wrap it in bd.LossMatrix or LossMatrix.from_actions; a function in bd.LossFunction."
    require_type(loss, LossMatrix, "loss", remedy)
    return bind(state_of(loss), outcomes, obs)


def rebound(bound: Any, lead: Scored, other: Scored, rows: Any, outcomes: Any) -> Loss | FreeLoss:
    """Move a loss from `lead` to `other`, given where that has the lead's rows and classes."""
    own_rows = rows if isinstance(rows, slice) else np.argsort(rows)
    if isinstance(bound, TabularLoss):
        return replace(bound, values=bound.of(own_rows)[:, np.argsort(outcomes)])
    if other is lead:
        return bound
    definition = state_of(bound.given)
    per_row = {
        name: Column(column.along(lead.obs, f"`{name}`")[own_rows], other.obs)
        for name, column in definition.per_row.items()
    }
    return bind_loss(LossFunction(replace(definition, per_row=per_row)), other)


def _bind_function(
    loss: LossFunction, outcomes: pd.Index | None, obs: pd.Index, per_draw: PerDraw
) -> Loss | FreeLoss:
    definition = state_of(loss)
    pricing, actions = _pricing(definition, outcomes, obs, per_draw), definition.actions
    if actions is None:
        return FreeLoss(pricing=pricing, given=loss)
    reject = None if outcomes is None else place_of_abstaining(list(actions), outcomes)
    if outcomes is None or definition.per_draw:
        return ListedLoss(actions, reject, pricing=pricing, given=loss)
    shape = (len(obs) if definition.per_row else 1, len(outcomes), len(actions))
    require_memory(
        8.0 * np.prod(shape, dtype=float), f"A table of losses of shape {shape}", "Pass fewer rows."
    )
    values, rows = np.empty(shape), slice(0, shape[0])
    y = pricing.numbers(np.arange(len(outcomes)))[None, :, None]
    if len(values):
        for a, action in enumerate(actions.tolist()):
            values[..., a] = pricing.value(y, action, rows)[..., 0]
    return TabularLoss(actions, reject, read_only(values), EPS)


def _pricing(
    definition: LossDefinition, outcomes: pd.Index | None, obs: pd.Index, per_draw: PerDraw
) -> Pricing:
    values = {name: column.along(obs, f"`{name}`") for name, column in definition.per_row.items()}
    if definition.function is not None:
        caller = Caller(definition.function, obs)
        return Custom(obs, outcomes, caller, values, *per_draw, definition.bounds)
    if outcomes is not None and not are_numbers(outcomes):
        raise InputError(
            f"The {definition.name} loss needs outcomes that are numbers, got {listing(outcomes)}. "
            "Write a function of these labels, or a LossMatrix."
        )
    if definition.name == "squared":
        return Squared(obs, outcomes)
    values |= {
        name: np.broadcast_to(value, max(len(obs), 1))
        for name, value in definition.constants.items()
    }
    is_free = (values["under"] == 0) & (values["over"] == 0)
    refuse_rows(
        is_free[: len(obs)],
        obs,
        "`under` and `over` are both zero",
        "Then no action is better than another.",
    )
    return Linear(obs, outcomes, values["under"], values["over"])

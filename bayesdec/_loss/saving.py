"""The loss of a saved decision. Of a user's function, only its actions can be kept."""

from typing import Any

from bayesdec._base.arrays import read_only
from bayesdec._base.result import state_of
from bayesdec._io.record import Record
from bayesdec._loss.argument import bind_loss
from bayesdec._loss.drawn import Certain, DrawnLoss, LossDraws
from bayesdec._loss.functions.custom import Unsaved
from bayesdec._loss.functions.definition import Column, LossDefinition
from bayesdec._loss.functions.free import FreeLoss
from bayesdec._loss.functions.function import LossFunction
from bayesdec._loss.functions.listed import ListedLoss
from bayesdec._loss.functions.named import Linear, Squared
from bayesdec._loss.loss import Loss
from bayesdec._loss.tabular import TabularLoss
from bayesdec._predictive.saving import (
    Saved,
    restore_carried,
    restore_weights,
    store_scored,
    store_scores,
)
from bayesdec._predictive.scored import Scored


def store_loss(record: Record, loss: Any) -> None:
    """Record a loss that is matched to the record's rows."""
    if isinstance(loss, Loss):
        record.put_axis("action", loss.actions)
        record.meta["reject"] = loss.reject
    if isinstance(loss, TabularLoss):
        record.meta["loss_rounding"] = loss.rounding
        if len(loss.values) == 1:
            record.put("loss", loss.values[0], "outcome", "action")
        else:
            record.put("loss", loss.values, "obs", "outcome", "action")
        return
    if isinstance(loss, DrawnLoss):
        return
    if not isinstance(loss.pricing, Squared | Linear):
        record.meta["loss"] = {"name": None, "n_draws": loss.n_draws}
        return
    definition = state_of(loss.given)
    record.meta["loss"] = {"name": definition.name, "constants": definition.constants}
    for name in definition.per_row:
        record.put(name, getattr(loss.pricing, name), "obs")


def restore_loss(record: Record, prediction: Scored) -> Loss | FreeLoss:
    """Return what `store_loss` was given."""
    actions, meta = record.axis("action"), record.meta
    if isinstance(prediction, LossDraws):
        return DrawnLoss(actions, None, prediction.source)
    if "loss" in record:
        values = read_only(record["loss"][None] if record["loss"].ndim == 2 else record["loss"])
        return TabularLoss(actions, meta["reject"], values, meta["loss_rounding"])
    if (name := meta["loss"]["name"]) is not None:
        per_row = {
            key: Column(record[key], prediction.obs) for key in ("under", "over") if key in record
        }
        definition = LossDefinition(name, None, actions, None, meta["loss"]["constants"], per_row)
        return bind_loss(LossFunction(definition), prediction)
    pricing = Unsaved(prediction.obs, prediction.classes, meta["loss"]["n_draws"])
    if actions is None:
        return FreeLoss(pricing=pricing, given=None)
    return ListedLoss(actions, meta["reject"], pricing=pricing, given=None)


def store_loss_draws(record: Record, given: LossDraws, n_action: int, *, draws: bool) -> None:
    """Record the rows and weights of a loss that came as draws and, if asked, the draws."""
    record.meta["loss_draws"] = True
    if store_scored(record, given, draws=draws):
        store_scores(record, given, lambda rows: given.source.block(rows).losses, n_action)


def restore_loss_draws(record: Record) -> LossDraws:
    """Return what `store_loss_draws` was given."""
    source = Saved.of(record, Certain if "scores" in record else None)
    return LossDraws(
        source,
        restore_weights(record),
        record.axis("obs"),
        record.axis("sample"),
        **restore_carried(record),
    )

"""A decision's state in a saved file."""

from typing import Any

import numpy as np

from bayesdec._base.result import Result, state_of
from bayesdec._decision.allocation.allocated import Allocated, Spending
from bayesdec._decision.amounts import Amounts, FreeSpread
from bayesdec._decision.choices import Choices, Overruled, Spread
from bayesdec._forecast.forecasting import Forecasting
from bayesdec._forecast.saving import store_forecasting
from bayesdec._io.record import Record
from bayesdec._loss.drawn import LossDraws
from bayesdec._loss.functions.free import FreeLoss
from bayesdec._loss.saving import restore_loss, store_loss, store_loss_draws
from bayesdec._loss.tabular import TabularLoss
from bayesdec._predictive.saving import store_prediction


def store_decided(record: Record, state: Choices | Amounts, *, draws: bool) -> None:
    """Record the prediction, the loss, the choices and their uncertainty."""
    prediction = state_of(state.predictive)
    if isinstance(prediction, LossDraws):
        store_loss_draws(record, prediction, len(state.expected.T), draws=draws)
    elif isinstance(prediction, Forecasting):
        store_forecasting(record, prediction, draws=draws)
    else:
        store_prediction(record, prediction, draws=draws)
    store_loss(record, state.loss)
    if state.doubts:
        record.meta["decision_doubts"] = state.doubts
    columns = {"choice": state.choice, "expected_loss": state.expected}
    if state.has_spread:
        columns |= state.spread()._asdict()
    if isinstance(state, Choices):
        columns["choice"] = state.choice.astype(np.int32)
        record.meta["overruled"] = isinstance(state, Overruled)
        if state.has_spread and not isinstance(state.loss, TabularLoss):
            columns["value_of_outcome"] = state.value_of_outcome()
    for name, values in columns.items():
        record.put(name, values, *("obs", "action")[: values.ndim])
    if isinstance(state, Allocated):
        record.put("shadow_price", state.prices, "action")
        record.meta["capacities"] = list(state.capacities.items())
        if state.spending is not None:
            record.put("spend", state.spending.spend, "obs", "action")
            record.meta["budget"] = state.spending[1:]


def restore_decided(record: Record, predictive: Result) -> Choices | Amounts:
    """Return what `store_decided` was given."""
    state = _restored(record, predictive)
    state.doubts = tuple(record.meta.get("decision_doubts", ()))
    return state


def _restored(record: Record, predictive: Result) -> Choices | Amounts:
    loss, has_spread = (
        restore_loss(record, state_of(predictive)),
        "value_of_parameters" in record,
    )
    if isinstance(loss, FreeLoss):
        free = FreeSpread(*(record[name] for name in FreeSpread._fields)) if has_spread else None
        return Amounts(predictive, loss, record["choice"], record["expected_loss"], free)
    known: dict[str, Any] = {}
    if has_spread:
        known["known_spread"] = Spread(*(record[name] for name in Spread._fields))
    if "value_of_outcome" in record:
        known["known_value_of_outcome"] = record["value_of_outcome"]
    fields = (predictive, loss, record["choice"].astype(np.intp), record["expected_loss"])
    if "shadow_price" in record:
        spending = Spending(record["spend"], *record.meta["budget"]) if "spend" in record else None
        capacities = dict(record.meta["capacities"])
        return Allocated(*fields, capacities, record["shadow_price"], spending, **known)
    return (Overruled if record.meta["overruled"] else Choices)(*fields, **known)

"""A decision's state in a saved file."""

from typing import Any

import numpy as np

from bayesdec._decision.allocated import Allocated
from bayesdec._decision.amounts import Amounts, FreeSpread
from bayesdec._decision.choices import Choices, Overruled, Spread
from bayesdec._decision.decided import AnyPredictive
from bayesdec._forecast.forecast import read_scored
from bayesdec._forecast.saving import store_forecasting
from bayesdec._io.record import Record
from bayesdec._loss.functions.free import FreeLoss
from bayesdec._loss.saving import restore_loss, store_loss
from bayesdec._loss.tabular import TabularLoss
from bayesdec._predictive.saving import store_prediction


def store_decided(record: Record, state: Choices | Amounts, *, draws: bool) -> None:
    """Record the prediction, the loss, the choices and their uncertainty."""
    prediction: Any = read_scored(state.predictive)
    (store_forecasting if prediction.classes is None else store_prediction)(
        record, prediction, draws=draws
    )
    store_loss(record, state.loss)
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


def restore_decided(record: Record, predictive: AnyPredictive) -> Choices | Amounts:
    """Return what `store_decided` was given."""
    loss, has_spread = (
        restore_loss(record, read_scored(predictive)),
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
        return Allocated(*fields, dict(record.meta["capacities"]), record["shadow_price"], **known)
    return (Overruled if record.meta["overruled"] else Choices)(*fields, **known)

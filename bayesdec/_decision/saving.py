"""A decision's state in a saved file."""

import numpy as np

from bayesdec._base.arrays import read_only
from bayesdec._decision.allocated import Allocated
from bayesdec._decision.choices import Choices, Overruled, Spread
from bayesdec._io.record import Record
from bayesdec._loss.tabular import TabularLoss, require_tabular
from bayesdec._predictive.predictive import Predictive
from bayesdec._predictive.saving import store_prediction


def store_choices(record: Record, choices: Choices, *, draws: bool) -> None:
    """Record the prediction, the loss, the choices and their uncertainty."""
    loss = require_tabular(choices.loss)
    store_prediction(record, choices.prediction, draws=draws)
    record.put_axis("action", loss.actions)
    record.meta |= {"loss_rounding": loss.rounding, "reject": loss.reject}
    record.meta["overruled"] = isinstance(choices, Overruled)
    if len(loss.values) == 1:
        record.put("loss", loss.values[0], "outcome", "action")
    else:
        record.put("loss", loss.values, "obs", "outcome", "action")
    record.put("choice", choices.choice.astype(np.int32), "obs")
    record.put("expected_loss", choices.expected, "obs", "action")
    if choices.has_spread:
        for name, values in zip(Spread._fields, choices.spread(), strict=True):
            record.put(name, values, *("obs", "action")[: values.ndim])
    if isinstance(choices, Allocated):
        record.put("shadow_price", choices.prices, "action")
        record.meta["capacities"] = list(choices.capacities.items())


def restore_choices(record: Record, predictive: Predictive) -> Choices:
    """Return what `store_choices` was given."""
    values, meta = record["loss"], record.meta
    values = read_only(values[None] if values.ndim == 2 else values)
    loss = TabularLoss(record.axis("action"), meta["reject"], values, meta["loss_rounding"])
    spread = Spread(*(record[name] for name in Spread._fields)) if "p_optimal" in record else None
    fields = (predictive, loss, record["choice"].astype(np.intp), record["expected_loss"])
    if "shadow_price" in record:
        capacities = dict(meta["capacities"])
        return Allocated(*fields, capacities, record["shadow_price"], known_spread=spread)
    return (Overruled if meta["overruled"] else Choices)(*fields, known_spread=spread)

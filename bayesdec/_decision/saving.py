"""A decision's own arrays in a saved file."""

from typing import Any

import numpy as np

from bayesdec._base.arrays import read_only
from bayesdec._decision.uncertainty import Spread
from bayesdec._io.record import Record
from bayesdec._loss.matrix import BoundLoss


def store_choices(
    record: Record, loss: BoundLoss, choice: np.ndarray, expected: np.ndarray, spread: Spread | None
) -> None:
    """Record the loss, the choices and their uncertainty."""
    record.put_axis("action", loss.actions)
    record.meta |= {"loss_rounding": loss.rounding, "reject": loss.reject}
    if len(loss.values) == 1:
        record.put("loss", loss.values[0], "outcome", "action")
    else:
        record.put("loss", loss.values, "obs", "outcome", "action")
    record.put("choice", choice.astype(np.int32), "obs")
    record.put("expected_loss", expected, "obs", "action")
    for name, values in spread._asdict().items() if spread else ():
        record.put(name, values, *("obs", "action")[: values.ndim])


def restore_choices(record: Record) -> tuple[BoundLoss, np.ndarray, np.ndarray, Any]:
    """Return what `store_choices` was given."""
    values, meta = record["loss"], record.meta
    values = read_only(values[None] if values.ndim == 2 else values)
    loss = BoundLoss(values, record.axis("action"), meta["loss_rounding"], meta["reject"])
    spread = Spread(*(record[name] for name in Spread._fields)) if "p_optimal" in record else None
    return loss, record["choice"].astype(np.intp), record["expected_loss"], spread

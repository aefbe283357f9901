"""Reading choices that were made elsewhere, as actions of one decision's loss."""

from typing import Any

import numpy as np
import pandas as pd

from bayesdec._base.errors import InputError, listing
from bayesdec._base.labels import (
    as_column,
    factorize,
    number_or_by_row,
    position_of,
    positions,
    row_order,
)
from bayesdec._base.result import Result
from bayesdec._base.tables import to_pandas
from bayesdec._decision.amounts import Amounts
from bayesdec._decision.choices import Choices, Overruled
from bayesdec._decision.decided import Decided
from bayesdec._loss.loss import Cost, Loss
from bayesdec._predictive.alignment import order_like
from bayesdec._predictive.scored import Scored


def read_plan(prediction: Scored, loss: Cost, given: Any, name: str) -> np.ndarray:
    """Read one action, one for each row, or another decision's, in the order of these rows."""
    obs, given = prediction.obs, to_pandas(given)
    if isinstance(given, Decided):
        given = given.labels()[order_like(given.prediction, prediction, name, classes=False)[0]]
    elif isinstance(given, Result):
        raise InputError(f"{name} must hold choices. Make them with bd.decide(predictive, loss).")
    if not isinstance(loss, Loss):
        return np.array(number_or_by_row(given, obs, name))
    if isinstance(given, tuple) or not (pd.api.types.is_list_like(given) and np.ndim(given)):
        label = given.item() if hasattr(given, "item") else given
        return np.full(len(obs), position_of(label, loss.actions, name, "actions"))
    column, index = as_column(given, name)
    order = row_order(index, len(column), obs, name)
    codes, labels = factorize(column, index, name)
    found = positions(labels, loss.actions)
    if (found < 0).any():
        strays = [label for label, at in zip(labels, found, strict=True) if at < 0]
        raise InputError(
            f"{name} takes the actions {listing(strays)}, but the loss has only "
            f"{listing(loss.actions)}. Use a loss that prices them."
        )
    return found[codes][order]


def imposed(best: Choices | Amounts, given: Decided, name: str) -> Choices | Amounts:
    """Put another decision's choices in place of those that `best` made."""
    choice = read_plan(best.prediction, best.loss, given, name)
    if np.array_equal(choice, best.choice):
        return best
    if isinstance(best, Choices):
        return Overruled(best.predictive, best.loss, choice, best.expected)
    return Amounts(best.predictive, best.loss, choice, best.expected_of(choice[:, None])[:, 0])

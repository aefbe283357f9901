"""Reading loss tables from mappings and arrays."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._core.arrays import EPS, as_floats, rounding_of
from bayesdec._core.errors import InputError
from bayesdec._core.labels import (
    as_column,
    as_labels,
    label_index,
    match_labels,
    row_index,
    row_order,
)
from bayesdec._core.matching import respelled
from bayesdec._core.tables import require_rows_axis, to_pandas
from bayesdec._decisions.loss.matrices.sheets import read_frame
from bayesdec._decisions.loss.matrices.state import LossMatrixState


def read_array(values: Any, outcomes: Any, actions: Any) -> LossMatrixState:
    """Read an array whose last axes are outcome and action."""
    values = to_pandas(values)
    if isinstance(values, Mapping):
        raise InputError("For a mapping of actions to losses, use LossMatrix.from_actions.")
    if isinstance(values, pd.DataFrame):
        numbered = all(isinstance(axis, pd.RangeIndex) for axis in values.axes)
        if not numbered or (outcomes is None and actions is None):
            return _reordered(read_frame(values), outcomes, actions)
    if isinstance(values, xr.DataArray):
        return _read_named(values, outcomes, actions)
    array = as_floats(values, "The loss")
    if array.ndim not in (2, 3):
        raise InputError(
            "A loss must have shape (outcome, action) or (obs, outcome, action), "
            f"got {array.shape}."
        )
    n_outcome, n_action = array.shape[-2:]
    if outcomes is not None:
        outcomes = as_labels(outcomes, "`outcomes` (the rows of the loss)", n_outcome)
    if actions is not None:
        actions = as_labels(actions, "`actions` (the columns of the loss)", n_action)
    else:
        actions = outcomes if n_action == n_outcome else label_index(range(n_action))
    return LossMatrixState(array.astype(float), outcomes, actions, rounding_of(array))


def _read_named(values: xr.DataArray, outcomes: Any, actions: Any) -> LossMatrixState:
    if not {"outcome", "action"} <= set(values.dims):
        raise InputError(
            f"A loss DataArray needs the dimensions 'outcome' and 'action', got {values.dims}."
        )
    values = values.transpose(..., "outcome", "action")
    own = values.indexes
    table = read_array(values.to_numpy(), own.get("outcome", outcomes), own.get("action", actions))
    if values.ndim == 3:
        require_rows_axis(values.dims[:1], "The loss")
        table = replace(table, obs=row_index(values), indexed=np.ones(values.shape[1:], bool))
    return _reordered(table, outcomes, actions)


def _reordered(table: LossMatrixState, outcomes: Any, actions: Any) -> LossMatrixState:
    """Apply label arguments to a table with labels of its own: they select, never rename."""
    if outcomes is not None and table.outcomes is not None:
        outcomes = as_labels(outcomes, "`outcomes`")
        order = match_labels(respelled(table.outcomes, outcomes), outcomes, "The loss", "outcomes")
        table = replace(table, values=table.values[..., order, :], outcomes=outcomes)
    if actions is not None and table.actions is not None:
        actions = as_labels(actions, "`actions`")
        order = match_labels(table.actions, actions, "The loss", "actions")
        table = replace(table, values=table.values[..., order], actions=actions)
    return table


def read_actions(actions: Any, name: str, sign: int = 1) -> LossMatrixState:
    """Read a mapping action → (cell, or mapping outcome → cell)."""
    if not isinstance(actions, Mapping) or not actions:
        raise InputError(f"{name} must be a non-empty mapping from actions, got {actions!r}.")
    actions = {action: _by_outcome(column) for action, column in actions.items()}
    first = next((column for column in actions.values() if isinstance(column, Mapping)), None)
    outcomes = None if first is None else as_labels(list(first), "The outcomes")
    n_outcome = 1 if outcomes is None else len(outcomes)
    cells: dict[tuple[int, int], tuple[np.ndarray, pd.Index | None, str]] = {}
    for a, (action, column) in enumerate(actions.items()):
        where = f"the loss of action {action!r}"
        if isinstance(column, pd.Series) and _names_outcomes(column.index, outcomes):
            column = column.to_dict()
        if isinstance(column, Mapping) and outcomes is not None:
            order = match_labels(
                respelled(column, outcomes), outcomes, f"Action {action!r}", "outcomes"
            )
            entries = list(column.values())
            parts = [read_cell(entries[i], where) for i in order]
        else:
            parts = [read_cell(column, where)] * n_outcome
        cells |= {(k, a): (*part, where) for k, part in enumerate(parts)}

    per_row = [cell for cell in cells.values() if cell[0].ndim]
    obs = next((index for _, index, _ in per_row if index is not None), None)
    shape = (n_outcome, len(actions))
    values = np.empty((len(per_row[0][0]), *shape) if per_row else shape)
    indexed = np.zeros(shape, dtype=bool)
    for (k, a), (numbers, index, where) in cells.items():
        if numbers.ndim:
            rows = pd.RangeIndex(len(values)) if obs is None else obs
            numbers = numbers[row_order(index, len(numbers), rows, where)]
        values[..., k, a], indexed[k, a] = numbers, index is not None
    rounding = max((rounding_of(cell[0]) for cell in cells.values()), default=EPS)
    labels = as_labels(list(actions), "The actions")
    return LossMatrixState(
        sign * values + 0.0, outcomes, labels, rounding, obs, indexed, first is None
    )


def _by_outcome(column: Any) -> Any:
    """Turn an action's losses into a mapping, if they are labelled along ``outcome``."""
    if isinstance(column, xr.DataArray) and "outcome" in column.indexes:
        labels = column.indexes["outcome"]
        return {label: column.isel(outcome=k, drop=True) for k, label in enumerate(labels)}
    if isinstance(column, pd.Series) and column.index.name == "outcome" and column.index.is_unique:
        return column.to_dict()
    return column


def _names_outcomes(index: pd.Index, outcomes: pd.Index | None) -> bool:
    """Tell whether a Series runs over the outcomes, as text labels, and not over rows."""
    if outcomes is None or len(index) != len(outcomes):
        return False
    return all(isinstance(label, str) for label in index) and set(
        respelled(index, outcomes)
    ) == set(outcomes)


def read_cell(cell: Any, name: str) -> tuple[np.ndarray, pd.Index | None]:
    """Read one number, or one per row along with their index."""
    if isinstance(cell, str) or not np.iterable(cell):
        return as_floats(cell, name), None
    column, index = as_column(cell, name)
    return as_floats(column, name), index

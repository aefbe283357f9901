"""Reading loss tables from spreadsheets as people save them, from mappings and from arrays."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._core.arrays import EPS, as_floats, rounding_of
from bayesdec._core.errors import InputError, listing, warn
from bayesdec._core.labels import (
    Labels,
    as_column,
    as_labels,
    flat_index,
    label_index,
    match_labels,
    plain,
    positions,
    row_index,
    row_order,
)
from bayesdec._core.matching import respelled
from bayesdec._core.tables import is_unnamed, require_rows_axis, to_pandas
from bayesdec._decisions.loss.matrices.state import LossMatrixState

_ACTION_WORDS = {"action", "actions", "decision", "choice", "predicted", "prediction"}
_OUTCOME_WORDS = {"outcome", "outcomes", "truth", "true", "actual", "class", "label", "state"}


def read_frame(frame: Any, sign: int = 1) -> LossMatrixState:
    """Read a table whose index holds the outcomes and whose columns are the actions."""
    array, outcomes, actions = read_sheet(frame, "loss table", "action")
    return LossMatrixState(sign * array.astype(float) + 0.0, outcomes, actions, rounding_of(array))


def read_sheet(frame: Any, name: str, column: str) -> tuple[np.ndarray, pd.Index, pd.Index]:
    """Return the numbers, the outcomes in the index, and the labels of each `column`."""
    frame = to_pandas(frame)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"`df` must be a DataFrame, got {type(frame).__name__}.")
    frame = _past_empty_columns(frame, name)
    heading = str(frame.index.name).strip().casefold()
    if heading in _ACTION_WORDS or frame.columns.name == "outcome":
        raise InputError(
            f"The index and the columns are headed {[frame.index.name, frame.columns.name]}, so "
            f"the table looks transposed: rows must be outcomes and columns {column}s. Pass df.T."
        )
    padded = any(isinstance(label, str) and label != label.strip() for label in frame.index)
    blank = frame.map(_is_blank).to_numpy(dtype=bool)
    unfilled = blank.all(axis=0)
    named = [c for c in frame.columns[unfilled] if not _is_blank(c) and not is_unnamed(c)]
    if named and not unfilled.all():
        warn(f"The {name}'s columns {listing(named)} are empty and were dropped.")
    frame = frame.iloc[~blank.all(axis=1), ~unfilled]
    _refuse_misread(frame, name, column)

    rows = [_strip(label) for label in flat_index(frame.index)]
    if all(isinstance(label, float) and label.is_integer() for label in rows):
        rows = [int(label) for label in rows]  # a blank row made pandas read them as floats
    elif padded and all(isinstance(r, str) and re.fullmatch(r"0|-?[1-9]\d*", r) for r in rows):
        rows = [int(label) for label in rows]  # spaces made pandas read them as text
    outcomes = as_labels(rows, f"The {name}'s index")
    # pandas parses a file's index but leaves its header as text.
    parsed = {str(label).casefold(): label for label in outcomes if not isinstance(label, str)}
    columns = [_strip(label) for label in frame.columns]
    columns = [parsed.get(c.casefold(), c) if isinstance(c, str) else c for c in columns]
    actions = as_labels(columns, f"The {name}'s header")
    return as_floats(frame, f"the {name}"), outcomes, actions


def _past_empty_columns(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """Take the outcomes from the first filled column, if the file began with an empty one."""
    filled = np.flatnonzero(~frame.map(_is_blank).to_numpy(dtype=bool).all(axis=0))
    if not len(frame) or not len(filled) or not all(map(_is_blank, frame.index)):
        return frame
    heading, column = frame.columns[filled[0]], frame.iloc[:, filled[0]]
    cells = [cell for cell in column if not _is_blank(cell)]
    if not (
        is_unnamed(heading)
        or _is_blank(heading)
        or str(heading).strip().casefold() in _OUTCOME_WORDS
        or all(isinstance(cell, bool) or _is_word(cell) for cell in cells)
    ):
        raise InputError(
            f"The {name}'s index is empty, and its column {heading!r} may hold outcomes or "
            f"values. If they are the outcomes, pass df.set_index({heading!r})."
        )
    return frame.iloc[:, filled[0] + 1 :].set_axis(pd.Index(column, name=heading))


def _refuse_misread(frame: pd.DataFrame, name: str, column: str) -> None:
    """Recognise the traces of a file that pandas split or headed wrongly."""
    labels = [*frame.columns, *frame.index, frame.index.name]
    if frame.shape[1] < 2 and any(isinstance(c, str) and re.search("[;\t]", c) for c in labels):
        raise InputError(
            f"The {name}'s labels hold semicolons or tabs, so its file was not split into "
            "columns. Pass that separator to pd.read_csv, as in sep=';'."
        )
    if frame.empty:
        raise InputError(f"The {name} is empty. Check the `sep` and `index_col` it was read by.")
    for header, cells in frame.items():
        if all(map(_is_word, cells)):
            raise InputError(
                f"The {name}'s column {header!r} holds the text {listing(cells)}. If these are "
                f"the outcomes, make it the index, with df.set_index({header!r}) or read_csv's "
                "index_col=0; if they are remarks, drop it."
            )
    if any(map(is_unnamed, frame.columns)):
        raise InputError(
            f"The {name} has unnamed columns: {listing(frame.columns)}. Name every {column}; "
            "read the file with index_col=0, and pass over any title lines with `skiprows`."
        )
    repeats = [c for c in frame.columns if isinstance(c, str) and re.fullmatch(r"\D.*\.\d", c)]
    if (positions([c[:-2] for c in repeats], frame.columns) >= 0).any():
        raise InputError(f"The {name}'s header repeats a name: {listing(frame.columns)}.")


def _strip(label: Hashable) -> Any:
    return label.strip() if isinstance(label, str) else plain(label)


def _is_blank(cell: object) -> bool:
    return not cell.strip() if isinstance(cell, str) else pd.isna(cell) is True


def _is_word(cell: object) -> bool:
    return isinstance(cell, str) and not re.fullmatch(r"(?i)\W*(\d.*|inf|infinity)\W*", cell)


def read_array(values: object, outcomes: Labels | None, actions: Labels | None) -> LossMatrixState:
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


def _read_named(
    values: xr.DataArray, outcomes: Labels | None, actions: Labels | None
) -> LossMatrixState:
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


def _reordered(
    table: LossMatrixState, outcomes: Labels | None, actions: Labels | None
) -> LossMatrixState:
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


def read_actions(actions: object, name: str, sign: int = 1) -> LossMatrixState:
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


def _by_outcome(column: object) -> Any:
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


def read_cell(cell: object, name: str) -> tuple[np.ndarray, pd.Index | None]:
    """Read one number, or one per row along with their index."""
    if isinstance(cell, str) or not np.iterable(cell):
        return as_floats(cell, name), None
    column, index = as_column(cell, name)
    return as_floats(column, name), index

"""Reading a loss table from a spreadsheet, as people save one."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._core.arrays import as_floats, rounding_of
from bayesdec._core.errors import InputError, listing, warn
from bayesdec._core.labels import as_labels, flat_index, plain, positions
from bayesdec._core.tables import to_pandas
from bayesdec._decisions.loss.matrices.state import LossMatrixState

_ACTION_WORDS = {"action", "actions", "decision", "choice", "predicted", "prediction"}
_OUTCOME_WORDS = {"outcome", "outcomes", "truth", "true", "actual", "class", "label", "state"}


def read_frame(frame: Any, sign: int = 1) -> LossMatrixState:
    """Read a table whose index holds the outcomes and whose columns are the actions."""
    frame = to_pandas(frame)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"`df` must be a DataFrame, got {type(frame).__name__}.")
    frame = _past_empty_columns(frame)
    heading = str(frame.index.name).strip().casefold()
    if heading in _ACTION_WORDS or frame.columns.name == "outcome":
        raise InputError(
            f"The index and the columns are headed {[frame.index.name, frame.columns.name]}, so "
            "the table looks transposed: rows must be outcomes and columns actions. Pass df.T."
        )
    padded = any(isinstance(label, str) and label != label.strip() for label in frame.index)
    blank = frame.map(_is_blank).to_numpy(dtype=bool)
    unfilled = blank.all(axis=0)
    named = [c for c in frame.columns[unfilled] if not _is_blank(c) and not _is_unnamed(c)]
    if named and not unfilled.all():
        warn(f"The loss table's columns {listing(named)} are empty and were dropped.")
    frame = frame.iloc[~blank.all(axis=1), ~unfilled]
    _refuse_misread(frame)

    rows = [_strip(label) for label in flat_index(frame.index)]
    if all(isinstance(label, float) and label.is_integer() for label in rows):
        rows = [int(label) for label in rows]  # a blank row made pandas read them as floats
    elif padded and all(isinstance(r, str) and re.fullmatch(r"0|-?[1-9]\d*", r) for r in rows):
        rows = [int(label) for label in rows]  # spaces made pandas read them as text
    outcomes = as_labels(rows, "The loss table's index")
    # pandas parses a file's index but leaves its header as text.
    parsed = {str(label).casefold(): label for label in outcomes if not isinstance(label, str)}
    columns = [_strip(label) for label in frame.columns]
    columns = [parsed.get(c.casefold(), c) if isinstance(c, str) else c for c in columns]
    actions = as_labels(columns, "The loss table's header")
    array = as_floats(frame, "the loss table")
    return LossMatrixState(sign * array.astype(float) + 0.0, outcomes, actions, rounding_of(array))


def _past_empty_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Take the outcomes from the first filled column, if the file began with an empty one."""
    filled = np.flatnonzero(~frame.map(_is_blank).to_numpy(dtype=bool).all(axis=0))
    if not len(frame) or not len(filled) or not all(map(_is_blank, frame.index)):
        return frame
    heading, column = frame.columns[filled[0]], frame.iloc[:, filled[0]]
    cells = [cell for cell in column if not _is_blank(cell)]
    if not (
        _is_unnamed(heading)
        or _is_blank(heading)
        or str(heading).strip().casefold() in _OUTCOME_WORDS
        or all(isinstance(cell, bool) or _is_word(cell) for cell in cells)
    ):
        raise InputError(
            f"The loss table's index is empty, and its column {heading!r} may hold outcomes or an "
            f"action's losses. If they are the outcomes, pass df.set_index({heading!r})."
        )
    return frame.iloc[:, filled[0] + 1 :].set_axis(pd.Index(column, name=heading))


def _refuse_misread(frame: pd.DataFrame) -> None:
    """Recognise the traces of a file that pandas split or headed wrongly."""
    labels = [*frame.columns, *frame.index, frame.index.name]
    if frame.shape[1] < 2 and any(isinstance(c, str) and re.search("[;\t]", c) for c in labels):
        raise InputError(
            "The loss table's labels hold semicolons or tabs, so its file was not split into "
            "columns. Pass that separator to pd.read_csv, as in sep=';'."
        )
    if frame.empty:
        raise InputError("The loss table is empty. Check the `sep` and `index_col` it was read by.")
    for name, column in frame.items():
        if all(map(_is_word, column)):
            raise InputError(
                f"The loss table's column {name!r} holds the text {listing(column)}. If these are "
                f"the outcomes, make it the index, with df.set_index({name!r}) or read_csv's "
                "index_col=0; if they are remarks, drop it."
            )
    if any(map(_is_unnamed, frame.columns)):
        raise InputError(
            f"The loss table has unnamed columns: {listing(frame.columns)}. Name every action; "
            "read the file with index_col=0, and pass over any title lines with `skiprows`."
        )
    repeats = [c for c in frame.columns if isinstance(c, str) and re.fullmatch(r"\D.*\.\d", c)]
    if (positions([c[:-2] for c in repeats], frame.columns) >= 0).any():
        raise InputError(f"The loss table's header repeats an action: {listing(frame.columns)}.")


def _strip(label: Any) -> Any:
    return label.strip() if isinstance(label, str) else plain(label)


def _is_blank(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else pd.isna(cell) is True


def _is_word(cell: Any) -> bool:
    return isinstance(cell, str) and not re.fullmatch(r"(?i)\W*(\d.*|inf|infinity)\W*", cell)


def _is_unnamed(label: Any) -> bool:
    return isinstance(label, str) and bool(re.fullmatch(r"Unnamed: \d+", label))

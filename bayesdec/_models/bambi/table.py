"""What a Bambi model's own table tells: its classes' labels, its `prepare` and its `units`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesdec._core.errors import InputError, listing
from bayesdec._core.labels import as_labels, label_index, match_labels, positions
from bayesdec._models.bambi.compat import BaseTerm
from bayesdec._models.bambi.design import Design
from bayesdec._predictions.numbers.units import Units
from bayesdec._scoring.rows.prepare.calling import differing
from bayesdec._scoring.rows.prepare.preparation import Preparation, learn, with_columns
from bayesdec._scoring.rows.raw.columns import Columns
from bayesdec._scoring.rows.raw.outcome import Observed, Outcome
from bayesdec._scoring.rows.raw.safeguards import suspect_constants
from bayesdec._scoring.rows.raw.training import TableOptions, read_inputs


def read_preparation(table: TableOptions, data: pd.DataFrame, design: Design) -> Preparation | None:
    """Check that `prepare` makes, of the raw table, the columns that the formula was fitted to."""
    if table.prepare is None:
        return None
    raw = data if table.inputs is None else read_inputs(table.inputs, "data", (len(data),))[0]
    preparation, made = learn(table.prepare, raw)
    if other := differing(data[design.formula.variables], with_columns(raw, made)):
        raise InputError(
            f"With `prepare`, the table's {listing(other)} are missing or differ from those that "
            "the Bambi model was given. Build the model on the prepared table. If `prepare` "
            "changes columns under their own names, also pass the raw table as `inputs`."
        )
    preparation = preparation.for_columns(design.formula.variables)
    assert preparation.trained is not None
    return replace(preparation, trained=preparation.trained[kept_rows(data, design)])


def kept_rows(data: pd.DataFrame, design: Design) -> np.ndarray:
    """Mark the rows that Bambi did not drop for a missing value."""
    return data[list(design.frame)].notna().all(axis=1).to_numpy()


def read_units(
    table: TableOptions, data: pd.DataFrame, design: Design, observed: Observed
) -> Units | None:
    """Return the units that the user names, or else those of the formula's response."""
    found = _units(table, data, design, observed)
    constants = Columns(design.frame[design.formula.variables]).constants
    if found and (names := suspect_constants([], constants, found.numbers)):
        raise InputError(
            f"The response may be computed from {found.column!r} and from {listing(names)}, which "
            "never varied but may in new rows. Add the response to the table as a column, and name "
            "that in the formula."
        )
    return found


def _units(
    table: TableOptions, data: pd.DataFrame, design: Design, observed: Observed
) -> Units | None:
    is_kept = kept_rows(data, design)
    if table.inputs is not None:  # whose columns are as they were before `prepare`
        data = with_columns(data, read_inputs(table.inputs, "data", (len(data),))[0])
    rows = data[is_kept]
    if table.units is not None:
        return Outcome(Columns(rows), observed).named_units(table.units)
    columns = Columns(rows[design.labels])
    outcome = Outcome(columns, observed)
    found = outcome.units(design.labels) if len(design.labels) > 1 or outcome.relations else None
    is_named = len(design.labels) == 1 and design.labels[0] in columns.varying
    if found is None and is_named and observed.is_count is not None:
        return outcome.named_units(design.labels[0], "The formula's response")
    return found


def read_outcomes(
    family: str, response: BaseTerm, design: Design, given: object
) -> tuple[pd.Index, bool]:
    """Return the data's own labels, and whether Bambi's success is the first of two."""
    success = 1
    if family == "multinomial":
        levels = label_index(response.levels)
        return levels if given is None else as_labels(given, "`outcomes`", len(levels)), False
    if not response.categorical:
        if given is not None:
            return as_labels(given, "`outcomes`", 2), False
        is_bool = family == "bernoulli" and design.frame[design.labels[0]].dtype.kind == "b"
        return label_index([False, True] if is_bool else [0, 1]), False
    part = response.term.components[0]
    levels = label_index(part.levels)
    if family == "bernoulli":
        # Bambi may report the level as text.
        success = {str(level): level for level in levels}.get(
            str(response.success), response.success
        )
        if len(levels) > 2 and part.reference is None:
            raise InputError(
                f"The response has the levels {listing(levels)}, which the bernoulli family turns "
                f"into {success!r} against the rest. Use family='categorical', or name the event "
                f"in the formula, as in {part.name}['{success}'] ~ ..."
            )
        if success not in set(levels):
            raise InputError(f"The formula's event {success!r} is none of {listing(levels)}.")
        if len(levels) != 2:
            levels = label_index([f"not {success}", success])
    if given is not None:
        order = match_labels(levels, as_labels(given, "`outcomes`"), "The response", "`outcomes`")
        if family != "bernoulli" and (np.diff(order) != 1).any():
            raise InputError(f"The classes are {listing(levels)}, in that order. Omit `outcomes`.")
        levels = levels[order]
    return levels, family == "bernoulli" and positions([success], levels)[0] == 0

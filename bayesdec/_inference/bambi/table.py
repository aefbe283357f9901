"""The arguments `prepare` and `units`, for a model that holds its own table."""

import pandas as pd

from bayesdec._base.errors import InputError, listing
from bayesdec._forecast.units import Units
from bayesdec._inference.bambi.design import Design
from bayesdec._rows.prepare.calling import differing
from bayesdec._rows.prepare.learning import learn
from bayesdec._rows.prepare.preparation import Preparation, with_columns
from bayesdec._rows.raw.columns import Columns
from bayesdec._rows.raw.outcome import Observed, Outcome
from bayesdec._rows.raw.safeguards import suspect_constants
from bayesdec._rows.raw.training import TableOptions, read_inputs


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
    return preparation.for_columns(design.formula.variables)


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
    is_kept = data[list(design.frame)].notna().all(axis=1).to_numpy()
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

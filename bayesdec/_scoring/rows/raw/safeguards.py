"""What the readings leave open, and a reader must watch: constants, group-level values, labels."""

from collections.abc import Hashable, Iterator, Mapping

import numpy as np

from bayesdec._scoring.rows.input import Input, by_column
from bayesdec._scoring.rows.raw import lookups
from bayesdec._scoring.rows.raw.applying import Entry, Explained
from bayesdec._scoring.rows.raw.columns import Columns
from bayesdec._scoring.rows.raw.formulas import Formulas
from bayesdec._scoring.rows.raw.ranking import Roles
from bayesdec._scoring.rows.readings import Coded, Constant, Polynomial, Reading, Scaled, columns_of

_FEWEST_IN_ORDER = 6  # groups, which a column does not order as an array does by accident


def suspect_constants(
    explained: list[Explained], constants: Mapping[Hashable, float], in_units: list[float]
) -> dict[Hashable, float]:
    """Pick the columns that never varied, and that an array or the units may rest on."""
    readings = (each for own in explained if not own.spec.groups for each in own.all_readings)
    numbers = [*in_units, *(k for each in readings for k in _numbers_in(each))]
    holds_constant = any(
        entry.readings[0].value != 0 and (entry.readings[0].value != 1 or len(own.entries) == 1)
        for own in explained
        for entry in own.entries
        if len(entry.readings) == 1 and isinstance(entry.readings[0], Constant)
    )

    def shows(c: float) -> bool:
        if abs(c) in (0, 1):
            return False
        traces = np.abs([c, 1 / c, np.log(abs(c))])
        return bool(np.isclose(np.abs(numbers)[:, None], traces, rtol=1e-9, atol=0).any())

    return {name: c for name, c in constants.items() if holds_constant or shows(c)}


def group_level(columns: Columns, roles: Roles, spec: Input, index: Explained) -> list[Entry]:
    """Tie each column that gives a group-level array to its groups: no new row can change it."""
    groups = [each for entry in index.entries for each in entry.readings if isinstance(each, Coded)]
    sources = [columns.labels(each.column) for each in groups]
    excluded = {*roles.outcome, *roles.like_outcome, *columns_of(*groups)}
    others = [name for name in columns.varying if name not in excluded]
    tied: list[Hashable] = []
    coded: list[Entry] = []
    for values in by_column(spec.trained, 0).T.astype(float):
        if np.isfinite(values).all() and np.ptp(values) > 0:
            formulas = Formulas(columns, values)
            found = columns_of(*formulas.of_one_column())
            if not found and len(formulas.levels) >= _FEWEST_IN_ORDER:
                found = lookups.thresholds(columns, values, others)
            tied += [name for name in found if name in others]
            coarser = [
                own
                for own in columns.label_columns
                if own.name not in (*excluded, *found) and sources and sources[0].is_finer_than(own)
            ]
            coded += [
                Entry((reading, *(own.reading(values[own.first]) for own in sources)))
                for labels, reading in lookups.lookups(coarser, values)
                if reading.is_one_to_one or lookups.is_dummy_or_contrast(labels, reading)
            ]
    return coded + [
        Entry((Scaled(name), *(own.reading(columns.numbers(name)[own.first]) for own in sources)))
        for name in dict.fromkeys(tied)
        if sources and sources[0].determines(columns.numbers(name))
    ]


def unconfirmed(explained: list[Explained], checks: list[Explained]) -> frozenset[Hashable]:
    """Name the label columns that are read only in case they are the source."""
    parts = [part for own in explained + checks for each in own.all_readings for part in each.parts]
    confirmed = {part.column for part in parts if isinstance(part, Scaled)}
    for spec, entries in explained:
        for readings in (entry.readings for entry in entries):
            if not spec.is_own_group:
                confirmed |= set.intersection(*(set(columns_of(each)) for each in readings))
            if spec.groups is not None:
                coded = (each for each in readings if isinstance(each, Coded))
                confirmed |= {e.column for e in coded if lookups.is_in_order(e, spec.groups.labels)}
    return frozenset(part.column for part in parts) - confirmed


def _numbers_in(reading: Reading) -> Iterator[float]:
    for part in reading.parts:
        if isinstance(part, Scaled):
            yield from (part.centre, part.scale)
        elif len(values := np.unique(part.values)) == 2:  # a dummy, times some number
            yield values[1] - values[0]
    if isinstance(reading, Polynomial):
        yield from reading.coefficients.flat
        yield reading.coefficients.flat[0] / reading.coefficients.flat[-1]

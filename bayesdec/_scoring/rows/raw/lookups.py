"""Finding the label columns that determine an array, and how much each such lookup proves.

A lookup fits anything that is constant within its labels. So it counts only where the labels
repeat enough to show it, and where no other column offers another story.
"""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from bayesdec._core.labels import label_index, positions
from bayesdec._core.matching import Vocabulary
from bayesdec._scoring.rows.group_labels import Groups
from bayesdec._scoring.rows.raw.columns import Columns, LabelColumn, allowance, is_monotone
from bayesdec._scoring.rows.readings import Coded

_CHANCE = 0.01  # a lookup that is likelier than this to fit by accident proves nothing
_DUMMY_VALUES = (-1, -0.5, 0, 0.5, 1, 2)


def lookups(candidates: list[LabelColumn], values: np.ndarray) -> list[tuple[LabelColumn, Coded]]:
    """Return the columns within whose labels the values are constant."""
    allowed = allowance(values)
    found = (labels for labels in candidates if labels.determines(values, allowed))
    return [(labels, labels.reading(values[labels.first])) for labels in found]


def is_dummy_or_contrast(labels: LabelColumn, reading: Coded) -> bool:
    """Tell whether a lookup singles out one label, or is a contrast in small round numbers."""
    table = reading.values
    levels, n_labels = np.unique(table, return_counts=True)
    if labels.counts.max() == 1:
        return False
    if len(levels) == 2 and n_labels.min() == 1:
        is_centred = abs(table @ labels.counts) < 1e-6 * np.ptp(table) * len(labels.codes)
        return bool(is_centred or np.isin(levels, _DUMMY_VALUES).all())
    return table.sum() == 0 and not (2 * table % 1).any() and np.abs(table).max() < len(table)


def is_numbering(reading: Coded) -> bool:
    """Tell whether a lookup numbers the labels, from 0 or from 1."""
    ordered = np.sort(reading.values)
    return ordered[0] in (0, 1) and bool((np.diff(ordered) == 1).all())


def is_proven(labels: LabelColumn, reading: Coded) -> bool:
    """Tell whether the labels repeat so often that a lookup could hardly fit by accident."""
    if labels.counts.min() > 1:
        return True
    level = np.unique(reading.values, return_inverse=True)[1]
    shares = np.bincount(level, labels.counts) / len(labels.codes)
    return bool((labels.counts - 1) @ np.log(shares[level]) < np.log(_CHANCE))


def could_flag_any_row(labels: LabelColumn, reading: Coded) -> bool:
    """Tell whether a dummy marks a single row, in a column where many rows have a label alone."""
    level = np.unique(reading.values, return_inverse=True)[1]
    is_alone = labels.counts == 1
    return np.bincount(level, labels.counts).min() == 1 and is_alone.sum() > len(labels.codes) / 5


def thresholds(
    columns: Columns, values: np.ndarray, others: Collection[Hashable]
) -> list[Hashable]:
    """Name the numeric columns, among `others`, with which the values only rise or only fall."""
    numeric = (name for name in others if name in columns.numeric)
    return [name for name in numeric if is_monotone(values, columns.numbers(name))]


def hidden_sources(
    columns: Columns, source: LabelColumn, values: np.ndarray, others: Collection[Hashable]
) -> list[Hashable]:
    """Name the columns, among `others`, from which a looked-up array may in truth be computed."""
    numeric = [
        name
        for name in others
        if name in columns.numeric and pd.Series(x := columns.numbers(name)).nunique() > 1
        if source.determines(x) and not _only_numbers_the_labels(columns, name, source)
    ]
    if numeric := numeric or thresholds(columns, values, others):
        return numeric
    coarser = [
        own for own in columns.label_columns if own.name in others and source.is_finer_than(own)
    ]
    if len(coarser) < 2:
        return []
    cells = pd.DataFrame({i: own.codes for i, own in enumerate(coarser)})
    n_values = pd.Series(values).groupby([cells[i] for i in cells]).nunique()
    is_joint = n_values.max() == 1 and len(n_values) < len(source)
    return [own.name for own in coarser] if is_joint else []


def with_absent_groups(labels: LabelColumn, reading: Coded, groups: Groups) -> Coded:
    """Add the groups that have an effect but no training row, if something gives their labels."""
    if len(labels) >= groups.size:
        return reading
    counted = [pd.RangeIndex(start, start + groups.size) for start in (0, 1)]
    for known in (groups.labels, labels.categories, *counted):
        if is_in_order(reading, known) and len(known) == groups.size:  # type: ignore[arg-type]
            vocabulary = Vocabulary(label_index(known))  # type: ignore[arg-type]
            return Coded(reading.column, vocabulary, np.arange(groups.size, dtype=float))
    return reading


def is_in_order(index: Coded, known: pd.Index | None) -> bool:
    """Tell whether an index gives each label its position among the `known` ones."""
    return known is not None and np.array_equal(positions(index.known.labels, known), index.values)


def _only_numbers_the_labels(columns: Columns, name: Hashable, source: LabelColumn) -> bool:
    distinct = np.unique(columns.numbers(name))
    return len(distinct) == len(source) > 2 and bool((np.diff(distinct) == 1).all())

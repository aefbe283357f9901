"""Finding how a model's arrays were made from the training table.

Every column of the table is tried on a few telling rows first, and then on all.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdec._base.labels import label_index, positions
from bayesdec._rows.group_labels import Groups
from bayesdec._rows.input import Input, by_column
from bayesdec._rows.readings import Coded, Constant, Reading, Scaled

_PROBES = 24  # rows on which a reading is tried first
_ROUNDINGS = 8  # that the arithmetic behind an array may have added up
_COARSE = 1e-3  # an allowance for rounding never exceeds this share of the array's range
_CHANCE = 0.01  # a lookup that is likelier than this to fit by accident proves nothing


class _Labels(NamedTuple):
    """A column, as labels."""

    name: Hashable
    codes: np.ndarray
    distinct: pd.Index
    first: np.ndarray  # the row in which each label first occurs
    last: np.ndarray
    probes: np.ndarray  # some rows that repeat an earlier label
    is_measured: bool  # it has fractions
    categories: pd.Index | None


class Search:
    """The columns of a table that have no missing values, as numbers and as labels."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame.loc[:, frame.notna().all().to_numpy()].infer_objects()
        numeric = {name: _numbers(column) for name, column in self.frame.items()}
        numeric = {name: x for name, x in numeric.items() if x is not None}
        self.names = list(numeric)
        self.numbers = np.array(list(numeric.values())).reshape(len(numeric), len(frame))
        self.probes = np.unique(np.linspace(0, len(frame) - 1, _PROBES).astype(int))

    def explain(self, values: np.ndarray, groups: Groups | None = None) -> tuple[Reading, ...]:
        """Return every reading that gives these values on all rows; `groups` marks an index."""
        values = np.ascontiguousarray(values, float)
        if groups is not None:
            coded = list(self._coded(values, is_index=True))
            found = [pair for pair in coded if not pair[1].is_measured] or coded
            found = found or list(self._by_identity(values))
            return tuple(_with_absent_groups(each, own, groups) for each, own in found)
        if values.min() == values.max():
            same = np.flatnonzero((self.numbers[:, self.probes] == values[0]).all(axis=1))
            equal = [Scaled(self.names[j]) for j in same if (self.numbers[j] == values[0]).all()]
            return (Constant(float(values[0])), *equal)
        scaled = sorted(self.scaled(values), key=lambda reading: not reading.is_plain)
        taken = {reading.column for reading in scaled}
        lookups = (each for each, _ in self._coded(values, is_index=False))
        return (*scaled, *(each for each in lookups if each.column not in taken))

    def scaled(self, values: np.ndarray) -> Iterator[Scaled]:
        """Yield the numeric columns of which values that vary are a straight-line function."""
        low, high, numbers = values.argmin(), values.argmax(), self.numbers
        span = values[high] - values[low]
        with np.errstate(all="ignore"):
            scales = (numbers[:, high] - numbers[:, low]) / span
            rises = (numbers[:, self.probes] - numbers[:, [low]]) / scales[:, None]
            misses = np.abs(rises - (values[self.probes] - values[low])).max(axis=1)
        for j in np.flatnonzero(misses <= _COARSE * span):
            x, name = numbers[j], self.names[j]
            allowed = min(_rounding(values) + _rounding(x) / abs(scales[j]), _COARSE * span)
            if np.abs(x - values).max() <= min(allowed, _rounding(values)):
                yield Scaled(name)
            elif ((x != x[low]) & (x != x[high])).any():  # any two values lie on a line
                reading = _tidiest(name, x, values, self.probes)
                if np.abs(reading.apply(x) - values).max() <= allowed:
                    yield reading

    def _coded(self, values: np.ndarray, *, is_index: bool) -> Iterator[tuple[Coded, _Labels]]:
        """Yield the columns whose labels determine the values, and repeat enough to show it."""
        for reading, own in self._lookups(values):
            n_labels, n_repeats = len(own.distinct), len(values) - len(own.distinct)
            if not n_repeats or (own.is_measured and not is_index and n_labels > 2):
                continue
            if n_repeats < n_labels and not reading.is_one_to_one:
                shares = np.unique(values, return_counts=True)[1] / len(values)
                if (shares @ shares) ** n_repeats > _CHANCE and n_labels > 2 * len(shares):
                    continue
            yield reading, own

    def _by_identity(self, values: np.ndarray) -> Iterator[tuple[Coded, _Labels]]:
        """Yield the columns that determine an index only because they tell the rows apart."""
        return ((each, own) for each, own in self._lookups(values) if not own.is_measured)

    def _lookups(self, values: np.ndarray) -> Iterator[tuple[Coded, _Labels]]:
        ends, allowed = np.array([values.argmin(), values.argmax()]), _rounding(values)
        allowed = min(allowed, _COARSE * np.ptp(values))
        for own in self._labels:
            rows = np.concatenate([own.probes, ends, own.last[own.codes[ends]]])
            if np.abs(values[rows] - values[own.first[own.codes[rows]]]).max() > allowed:
                continue
            table = values[own.first]
            if np.abs(table[own.codes] - values).max() <= allowed:
                yield Coded(own.name, label_index(own.distinct), table), own

    @cached_property
    def _labels(self) -> list[_Labels]:
        found = []
        for name, column in self.frame.items():
            try:
                codes, distinct = pd.factorize(column)
            except TypeError:  # it holds lists
                continue
            rows = np.arange(len(codes))
            first, last = np.empty((2, len(distinct)), np.intp)
            first[codes[::-1]], last[codes] = rows[::-1], rows
            repeats = np.flatnonzero(first[codes] != rows)
            is_measured = column.dtype.kind == "f" and bool((column % 1 != 0).any())
            if is_measured and not len(repeats):
                continue
            probes = repeats[:: max(1, len(repeats) // _PROBES)]
            categories = getattr(column.dtype, "categories", None)
            found.append(
                _Labels(name, codes, distinct, first, last, probes, is_measured, categories)
            )
        return found


def are_copies(arrays: Sequence[Input], sources: Sequence[Input]) -> bool:
    """Tell whether any column of some inputs is a column of the others, perhaps rescaled."""
    if not arrays or not sources:
        return False
    search = Search(pd.DataFrame(np.hstack([by_column(s.trained, s.axis or 0) for s in sources])))
    columns = (
        c.astype(float) for spec in arrays for c in by_column(spec.trained, spec.axis or 0).T
    )
    return any(np.ptp(column) > 0 and any(search.scaled(column)) for column in columns)


def _numbers(column: pd.Series) -> np.ndarray | None:
    dtype = getattr(column.dtype, "categories", column).dtype
    if dtype.kind not in "biuf":
        return None
    numbers = column.to_numpy(float)
    return numbers if np.isfinite(numbers).all() else None


def _rounding(values: np.ndarray) -> float:
    """Bound the error in some values, which may have passed through float32 on their way."""
    largest, some = np.abs(values).max(), values[:: max(1, len(values) // 200)]
    with np.errstate(over="ignore"):
        is_narrow = (some.astype(np.float32) == some).all() and (some % 1).any()
    return float(_ROUNDINGS * np.finfo(np.float32 if is_narrow else float).eps * largest)


def _tidiest(name: Hashable, x: np.ndarray, values: np.ndarray, probes: np.ndarray) -> Scaled:
    """Fit a line; prefer the very constants that were used, so that ties stay ties."""
    mean, level = x.mean(), values.mean()
    scale = ((x - mean) @ (values - level)) / ((values - level) @ (values - level))
    centre = mean - scale * level
    rounded = [float(f"{number:.10g}") for number in (centre, scale)]
    rows = np.append(probes, np.abs(values).argmin())
    centres = [0.0, *x[values == 0][:1], rounded[0], mean, centre]
    scales = [rounded[1], x.std(), x.std(ddof=1), 2 * x.std(), 2 * x.std(ddof=1), scale]
    for each in (Scaled(name, float(c), float(s)) for c in centres for s in scales):
        if np.array_equal(each.apply(x[rows]), values[rows]):
            return each
    is_zero = abs(centre) <= _rounding(x)
    return Scaled(name, 0.0 if is_zero else float(centre), float(scale))


def _with_absent_groups(reading: Coded, own: _Labels, groups: Groups) -> Coded:
    """Add the groups that have an effect but no training row, if something gives their labels."""
    if len(reading.labels) >= groups.size:
        return reading
    counted = [pd.RangeIndex(start, start + groups.size) for start in (0, 1)]
    for labels in (groups.labels, own.categories, *counted):
        if labels is not None and len(labels) == groups.size:
            if np.array_equal(positions(reading.labels, labels), reading.values):
                return Coded(
                    reading.column, label_index(labels), np.arange(groups.size, dtype=float)
                )
    return reading

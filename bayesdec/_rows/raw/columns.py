"""The columns of a training table, as numbers and as labels."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesdec._base.labels import label_index, positions
from bayesdec._base.matching import Vocabulary
from bayesdec._rows.clock import as_numbers
from bayesdec._rows.readings import Coded

_PROBES = 24  # rows on which a lookup is tried first


@dataclass(frozen=True, eq=False)
class Labels:
    """A column, as labels."""

    name: Hashable
    codes: np.ndarray
    distinct: pd.Index
    categories: pd.Index | None

    def __len__(self) -> int:
        return len(self.distinct)

    @cached_property
    def known(self) -> Vocabulary:
        return Vocabulary(label_index(self.distinct))

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes)

    @cached_property
    def first(self) -> np.ndarray:
        """The row in which each label first occurs."""
        first = np.empty(len(self), np.intp)
        first[self.codes[::-1]] = np.arange(len(self.codes))[::-1]
        return first

    @cached_property
    def _probes(self) -> np.ndarray:
        repeats = np.flatnonzero(self.first[self.codes] != np.arange(len(self.codes)))
        return repeats[:: max(1, len(repeats) // _PROBES)]

    def determines(self, values: np.ndarray, allowed: float = 0.0) -> bool:
        """Tell whether some values are constant within each label. Gaps are passed over."""
        return not any(
            (np.abs(values[rows] - values[self.first[self.codes[rows]]]) > allowed).any()
            for rows in (self._probes, slice(None))
        )

    def is_finer_than(self, other: "Labels") -> bool:
        """Tell whether its labels are nested in fewer others, as counties are in states."""
        return len(self) > len(other) and self.determines(other.codes)

    def reading(self, by_label: np.ndarray) -> Coded:
        """Give each label a value."""
        return Coded(self.name, self.known, np.asarray(by_label, float))


class Columns:
    """A training table, on which readings can be tried. A column with gaps explains nothing."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        found = {name: as_numbers(column) for name, column in frame.items()}
        self.numeric = {name: x for name, x in found.items() if x is not None}
        ends = {name: (x.min(), x.max()) for name, x in self.numeric.items()}
        finite = {name: pair for name, pair in ends.items() if np.isfinite(pair).all()}
        self.constants = {name: float(low) for name, (low, high) in finite.items() if low == high}
        self.varying = [name for name in finite if name not in self.constants]
        self.matrix = np.array([self.numeric[name] for name in self.varying])  # (column, obs)
        self.matrix = self.matrix.reshape(len(self.varying), len(frame))
        self.numeric |= dict(zip(self.varying, self.matrix, strict=True))
        self._labels: dict[Hashable, Labels | None] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def numbers(self, column: Hashable) -> np.ndarray:
        return self.numeric[column]

    def looked_up(self, reading: Coded) -> np.ndarray:
        labels = self.labels(reading.column)
        return reading.values[positions(labels.distinct, reading.known.labels)][labels.codes]

    def labels(self, name: Hashable) -> Labels:
        """Split a column that is known to hold labels."""
        found = self.any_labels(name)
        assert found is not None
        return found

    def any_labels(self, name: Hashable) -> Labels | None:
        """Split any column into labels, unless it has gaps or holds lists."""
        if name not in self._labels:
            column = self.frame[name]
            try:
                codes, distinct = pd.factorize(column)
            except TypeError:
                codes = np.array([-1])
            categories = getattr(column.dtype, "categories", None)
            self._labels[name] = (
                None if codes.min() < 0 else Labels(name, codes, distinct, categories)
            )
        return self._labels[name]

    @cached_property
    def label_columns(self) -> list[Labels]:
        """Those of text, categories, dates or whole numbers, and those with only two values."""
        found = (self.any_labels(name) for name in self.frame if not self.is_measured(name))
        return [labels for labels in found if labels is not None and len(labels) > 1]

    def is_measured(self, name: Hashable) -> bool:
        """Tell whether a column holds fractions, and more than two values."""
        column = self.frame[name]
        if name not in self.numeric or isinstance(column.dtype, pd.CategoricalDtype):
            return False
        if pd.api.types.infer_dtype(column) not in ("floating", "mixed-integer-float", "decimal"):
            return False
        x = self.numeric[name]
        return any((some % 1).any() and not has_two_values(some) for some in (x[:100], x))

    def is_counter(self, name: Hashable) -> bool:
        """Tell whether a column counts the rows, from 0 or from 1."""
        x = self.numeric.get(name)
        if x is None or len(x) < 3 or x[0] not in (0, 1) or x[-1] != x[0] + len(x) - 1:
            return False
        return bool((np.diff(x) == 1).all())

    def is_evenly_spaced(self, name: Hashable) -> bool:
        """Tell whether a numeric column's values look like codes: 1, 2, 3, or 10, 20, 30."""
        steps = np.diff(np.unique(self.numeric[name]))
        return len(steps) > 1 and not self.is_measured(name) and bool((steps == steps[0]).all())


def has_two_values(x: np.ndarray) -> bool:
    """Tell whether some numbers take at most two values."""
    return bool(((x == x.min()) | (x == x.max())).all())


def is_monotone(values: np.ndarray, x: np.ndarray) -> bool:
    """Tell whether some values are a function of `x` that only rises, or only falls."""
    for rows in (slice(None, None, max(1, len(x) // 100)), slice(None)):
        is_known = ~np.isnan(x[rows])
        order = np.argsort(x[rows][is_known])
        steps, rises = np.diff(x[rows][is_known][order]), np.diff(values[rows][is_known][order])
        if rises[steps == 0].any() or ((rises > 0).any() and (rises < 0).any()):
            return False
    return bool(rises.any())

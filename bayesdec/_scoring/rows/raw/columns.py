"""The columns of a training table, and whether an array is exactly a straight line of one."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdec._core.labels import label_index, positions
from bayesdec._core.matching import Vocabulary
from bayesdec._scoring.rows.input import Input, by_column
from bayesdec._scoring.rows.readings import Coded, as_numbers

_PROBES = 24  # rows on which a lookup or a line is tried first
COARSE = 1e-3  # an allowance for rounding never exceeds this share of an array's range
_ROUNDINGS = 8  # that the arithmetic behind an array may have added up


@dataclass(frozen=True, eq=False)
class LabelColumn:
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

    def is_finer_than(self, other: "LabelColumn") -> bool:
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
        self._labels: dict[Hashable, LabelColumn | None] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def numbers(self, column: Hashable) -> np.ndarray:
        return self.numeric[column]

    def looked_up(self, reading: Coded) -> np.ndarray:
        labels = self.labels(reading.column)
        return reading.values[positions(labels.distinct, reading.known.labels)][labels.codes]

    def labels(self, name: Hashable) -> LabelColumn:
        """Split a column that is known to hold labels."""
        found = self.any_labels(name)
        assert found is not None
        return found

    def any_labels(self, name: Hashable) -> LabelColumn | None:
        """Split any column into labels, unless it has gaps or holds lists."""
        if name not in self._labels:
            column = self.frame[name]
            try:
                codes, distinct = pd.factorize(column)
            except TypeError:
                codes = np.array([-1])
            categories = getattr(column.dtype, "categories", None)
            self._labels[name] = (
                None if codes.min() < 0 else LabelColumn(name, codes, distinct, categories)
            )
        return self._labels[name]

    @cached_property
    def label_columns(self) -> list[LabelColumn]:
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


class Line(NamedTuple):
    """The values are (x - centre) / scale, but for the `miss`."""

    centre: float
    scale: float
    miss: float = 0.0

    @property
    def coefficients(self) -> tuple[float, float]:
        """Its intercept and slope, such that the centre still gives exactly zero."""
        slope = 1 / self.scale
        return 0.0 - self.centre * slope, slope


def precision_of(*arrays: np.ndarray) -> float:
    """Bound the relative error in some arrays, which may have passed through float32."""
    with np.errstate(over="ignore"):
        samples = (values[:: max(1, len(values) // 200)] for values in arrays)
        is_narrow = any((x.astype(np.float32) == x).all() and (x % 1).any() for x in samples)
    return float(_ROUNDINGS * np.finfo(np.float32 if is_narrow else float).eps)


def allowance(values: np.ndarray) -> float:
    """Bound the absolute error in one array."""
    low, high = values.min(), values.max()
    return min(precision_of(values) * max(-low, high), COARSE * (high - low))


def exact_line(x: np.ndarray, values: np.ndarray, precision: float) -> Line | None:
    """Fit a line that every row lies on, if there is one. The values must vary."""
    mean, level = x.mean(), values.mean()
    scale = ((x - mean) @ (values - level)) / ((values - level) @ (values - level))
    if not np.isfinite(scale) or scale == 0:
        return None
    line = _tidiest(x, values, Line(mean - scale * level, scale), precision)
    miss = np.abs((x - line.centre) / line.scale - values).max()
    allowed = precision * (np.abs(values).max() + np.abs(x).max() / abs(scale))
    return line._replace(miss=miss) if miss <= min(allowed, COARSE * np.ptp(values)) else None


def are_copies(arrays: Sequence[Input], sources: Sequence[Input]) -> bool:
    """Tell whether any column of some inputs is a column of the others, perhaps rescaled."""
    if not arrays or not sources:
        return False
    ours, theirs = (
        np.hstack([by_column(spec.trained, spec.axis or 0) for spec in specs]).astype(float)
        for specs in (arrays, sources)
    )
    with np.errstate(all="ignore"):
        u, v = ((each - each.mean(axis=0)) / each.std(axis=0) for each in (ours, theirs))
    return bool((np.abs(u.T @ v) / len(u) > 1 - 1e-9).any())


def _tidiest(x: np.ndarray, values: np.ndarray, fitted: Line, precision: float) -> Line:
    """Prefer the very constants that were used, so that ties stay ties."""
    rounded = [float(f"{number:.10g}") for number in fitted[:2]]
    rows = np.append(np.linspace(0, len(x) - 1, _PROBES).astype(int), np.abs(values).argmin())
    spread = x.std()
    sample_spread = x.std(ddof=1)
    for centre in (0.0, *x[values == 0][:1], rounded[0], x.mean(), fitted.centre):
        for scale in (
            rounded[1],
            spread,
            sample_spread,
            2 * spread,
            2 * sample_spread,
            fitted.scale,
        ):
            if np.array_equal((x[rows] - centre) / scale, values[rows]):
                return Line(float(centre), float(scale))
    is_zero = abs(fitted.centre) <= min(precision * np.abs(x).max(), COARSE * spread) / _ROUNDINGS
    return Line(0.0 if is_zero else float(fitted.centre), float(fitted.scale))

"""Telling whether one array is exactly a straight-line function of another, up to rounding."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesdec._rows.input import Input, by_column

COARSE = 1e-3  # an allowance for rounding never exceeds this share of an array's range
_ROUNDINGS = 8  # that the arithmetic behind an array may have added up
_PROBES = 24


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

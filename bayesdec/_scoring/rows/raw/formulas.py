"""Finding the short formulas of numeric columns that give an array exactly.

Every candidate is screened on a few telling rows, all at once, and the survivors on all rows. A
formula counts only if the array has more distinct values than it has constants.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.polynomial.polynomial import polyvander, polyvander2d

from bayesdec._scoring.rows.raw.columns import (
    COARSE,
    Columns,
    Line,
    allowance,
    exact_line,
    has_two_values,
    precision_of,
)
from bayesdec._scoring.rows.readings import FUNCTIONS, Coded, Polynomial, Reading, Scaled

# From some candidates and some rows to the terms of each one's formula, each (candidate, row).
Terms = Callable[[np.ndarray, np.ndarray], list[np.ndarray]]

_STAGES = (10, 100, 2000)  # rows on which the candidates are screened
_AT_ONCE = 2**17  # candidates × rows
_FEW_LABELS = 12  # each of so few is tried as a factor of a product; of more, the likeliest
_FEWEST_ROWS = 5  # that must stand out, for a product with few values to be no accident
_EXACT = 1e-9  # of an array's range: what a polynomial that is fitted to it may miss by
_CURVES = [name for name in FUNCTIONS if name != "x"]


class Formulas:
    """The search for one array, whose values vary."""

    def __init__(self, columns: Columns, values: np.ndarray) -> None:
        self.columns, self.values = columns, values
        self._rows, self.levels = _telling_rows(values)

    def of_one_column(self) -> list[Reading]:
        """Return the simplest formula of each column that has one."""
        names, matrix = self.columns.varying, self.columns.matrix

        def screened(terms: Callable[[np.ndarray], list[np.ndarray]]) -> np.ndarray:
            return self._screened(
                len(names), lambda some, rows: terms(matrix[np.ix_(some, self._rows[rows])])
            )

        shapes: list[Callable] = [_powers, *(partial(_curve, name) for name in _CURVES)]
        with np.errstate(all="ignore"):
            survivors = map(screened, shapes if len(self.levels) > 2 else [partial(_curve, "x")])
            found = [self._simplest(names[j]) for j in np.unique(np.concatenate(list(survivors)))]
        return [reading for reading in found if reading is not None]

    def of_two_columns(self) -> list[Reading]:
        """Return the products and ratios, centred or not, of which a factor may be a dummy."""
        with np.errstate(all="ignore"):
            measures, dummies, inverses = self._factors()
            factors: list[Scaled | Coded] = [*measures, *dummies, *inverses]
            at = np.array([self._on_telling_rows(each) for each in factors])
            first, second = np.triu_indices(len(measures) + len(dummies), 1, len(factors))
            if len(self.levels) > 4:  # which two dummies cannot give
                is_possible = (first < len(measures)) | (second >= len(factors) - len(inverses))
                first, second = first[is_possible], second[is_possible]

            def terms(candidates: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
                x, z = (_centred(at[:, rows])[side[candidates]] for side in (first, second))
                return [x, z, x * z]

            pairs = [
                (factors[first[k]], factors[second[k]]) for k in self._screened(len(first), terms)
            ]
            found = [self._product(x, z) for x, z in pairs if x.column != z.column]
        return [reading for reading in found if reading is not None]

    def _screened(self, n_candidates: int, terms: Terms) -> np.ndarray:
        """Return the candidates whose terms, with a constant, nearly span the values."""
        candidates = np.arange(n_candidates)
        for size in _STAGES:
            rows = np.arange(min(size, len(self._rows)))
            if len(candidates):
                values = self.values[self._rows[rows]]
                parts = np.array_split(candidates, 1 + len(candidates) * len(rows) // _AT_ONCE)
                misses = np.concatenate([_unexplained(terms(part, rows), values) for part in parts])
                candidates = candidates[misses < COARSE]
        return candidates

    def _simplest(self, name: Hashable) -> Reading | None:
        x, values, n_levels = self.columns.numbers(name), self.values, len(self.levels)
        if np.abs(x - values).max() <= allowance(values):
            return Scaled(name)
        if n_levels < 3:  # any two values lie on a line
            return None
        precision = precision_of(values, x)
        if line := exact_line(x, values, precision):
            return _scaled(name, x, line)
        lines = {f: exact_line(FUNCTIONS[f](x), values, precision) for f in _CURVES}
        if fitting := [(line.miss, f, line) for f, line in lines.items() if line]:
            _, function, line = min(fitting)
            return Scaled(name, line.centre, line.scale, function)
        # Any odd function of five evenly spaced values is a cubic.
        is_odd = n_levels == 5 and np.ptp(self.levels + self.levels[::-1]) < COARSE * np.ptp(values)
        parts = (Scaled(name),)
        return (
            self._monomial(parts, 2)
            or self._monomial(parts, 3)
            or (self._polynomial(parts, 2) if n_levels > 3 else None)
            or (self._polynomial(parts, 3) if n_levels > 4 and not is_odd else None)
        )

    def _product(self, *parts: Scaled | Coded) -> Polynomial | None:
        if len(self.levels) > 2 and (found := self._monomial(parts, 1)):
            return found
        n_unusual = len(self.values) - pd.Series(self.values).value_counts().iloc[0]
        return self._polynomial(parts, 1) if n_unusual >= _FEWEST_ROWS else None

    def _monomial(self, parts: tuple[Scaled | Coded, ...], power: int) -> Polynomial | None:
        """Fit a + b × one term, whose factors are as they are or centred on their means."""
        for own in (parts, self._centred(parts)):
            factors = [part.apply(self.columns) for part in own]
            term = np.prod(factors, axis=0) ** power
            if line := exact_line(term, self.values, precision_of(self.values, *factors)):
                coefficients = np.zeros([power + 1] * len(parts))
                coefficients.flat[[0, -1]] = line.coefficients
                return Polynomial(own, coefficients)
        return None

    def _polynomial(self, parts: tuple[Scaled | Coded, ...], degree: int) -> Polynomial | None:
        """Fit every term. The highest must be needed, or a sum would pass for a product."""
        raw = [part.apply(self.columns) for part in parts]
        x, *z = map(_centred, raw)
        design = polyvander2d(x, z[0], [degree] * 2) if z else polyvander(x, degree)
        sizes, span = np.abs(design).max(axis=0), np.ptp(self.values)
        if not (np.isfinite(sizes) & (sizes > 0)).all():
            return None
        fitted, _, rank, _ = np.linalg.lstsq(design / sizes, self.values, rcond=_EXACT)
        allowed = allowance(self.values) + span * max(_EXACT, 10 * precision_of(self.values, *raw))
        if rank < len(fitted) or abs(fitted[-1]) <= 10 * allowed:
            return None
        if np.abs(design @ (fitted / sizes) - self.values).max() > allowed:
            return None
        fitted[np.abs(fitted) < 1e-13 * span] = 0
        return Polynomial(self._centred(parts), (fitted / sizes).reshape([degree + 1] * len(parts)))

    def _centred(self, parts: tuple[Scaled | Coded, ...]) -> tuple[Scaled | Coded, ...]:
        means = [float(part.apply(self.columns).mean()) for part in parts]
        return tuple(
            replace(part, centre=mean)
            if isinstance(part, Scaled)
            else replace(part, values=part.values - mean)
            for part, mean in zip(parts, means, strict=True)
        )

    def _factors(self) -> tuple[list[Scaled], list[Coded], list[Scaled]]:
        """List the columns, the dummies, and the columns' inverses. Two values make a dummy."""
        columns = self.columns
        names = [
            name
            for name, x in zip(columns.varying, columns.matrix, strict=True)
            if not (has_two_values(x[:100]) and has_two_values(x))
        ]
        inverses = [
            Scaled(name, function="(1 / x)") for name in names if columns.numbers(name).all()
        ]
        return list(map(Scaled, names)), list(self._dummies()), inverses

    def _dummies(self) -> Iterator[Coded]:
        for labels in self.columns.label_columns:
            if len(labels) == 2:
                chosen = [int(np.argmax(labels.distinct.astype(str)))]
            elif len(labels) <= _FEW_LABELS:
                chosen = list(range(len(labels)))
            else:
                chosen = [int(np.bincount(labels.codes[self._rows[: _STAGES[0]]]).argmax())]
            for k in chosen:
                if labels.counts[k] > 1:
                    yield labels.reading(np.arange(len(labels)) == k)

    def _on_telling_rows(self, factor: Scaled | Coded) -> np.ndarray:
        if isinstance(factor, Coded):
            return factor.values[self.columns.labels(factor.column).codes[self._rows]]
        return FUNCTIONS[factor.function](self.columns.numbers(factor.column)[self._rows])


def _telling_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return some rows, the first of which differ most in value; and the values that they show."""
    low, span = values.min(), np.ptp(values)
    for step in (max(1, len(values) // _STAGES[-1]), 1):
        rows = np.random.default_rng(0).permutation(np.arange(0, len(values), step))
        rows = np.append([values.argmin(), values.argmax()], rows)
        codes, levels = pd.factorize(np.round((values[rows] - low) / span, 9))
        if len(levels) > _STAGES[0]:
            break
    turn = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    return rows[np.argsort(turn, kind="stable")[: _STAGES[-1]]], low + span * np.sort(levels)


def _unexplained(terms: list[np.ndarray], values: np.ndarray) -> np.ndarray:
    """Return the share of the values' spread that each candidate leaves, by Gram and Schmidt."""
    rest = _centred(values)[None]
    basis: list[np.ndarray] = []
    for term in map(_centred, terms):
        size = _norm(term)
        for earlier in basis:
            term = term - _dot(term, earlier) * earlier
        left = _norm(term)
        basis.append(term * np.where(left > _EXACT * size, 1 / left, 0.0))
        rest = rest - _dot(rest, basis[-1]) * basis[-1]
    return _norm(rest)[:, 0] / _norm(_centred(values))


def _scaled(name: Hashable, x: np.ndarray, line: Line) -> Reading:
    """Write a line by its centre and scale, unless one is a row's own value, as a maximum is."""
    unround = [k for k in line[:2] if float(f"{k:.4g}") != float(f"{k:.12g}")]
    if any(
        np.isclose(k, [x.min(), x.max(), *x[x == line.centre][:1]], 1e-9, 0).any() for k in unround
    ):
        return Polynomial((Scaled(name),), np.array(line.coefficients))
    return Scaled(name, line.centre, line.scale)


def _curve(function: str, x: np.ndarray) -> list[np.ndarray]:
    return [FUNCTIONS[function](x)]


def _powers(x: np.ndarray) -> list[np.ndarray]:
    x = _centred(x)
    return [x, x * x, x * x * x]


def _centred(x: np.ndarray) -> np.ndarray:
    return x - x.mean(axis=-1, keepdims=True)


def _dot(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i", x, z)[..., None]


def _norm(x: np.ndarray) -> np.ndarray:
    return np.sqrt(_dot(x, x))

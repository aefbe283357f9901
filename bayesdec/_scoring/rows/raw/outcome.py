"""What the training table tells of the observed outcome: its column, its labels and its units."""

from collections.abc import Callable, Collection, Hashable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from bayesdec._core.errors import InputError, listing, warn
from bayesdec._core.labels import positions, spelling_hint
from bayesdec._core.matching import folded, respelled
from bayesdec._predictions.numbers.units import Units
from bayesdec._scoring.rows.raw.columns import (
    Columns,
    allowance,
    exact_line,
    is_monotone,
    precision_of,
)
from bayesdec._scoring.rows.readings import Clock

_FUNCTIONS: dict[str | None, Callable[[Any], np.ndarray]] = {
    None: lambda y: y,
    "log": np.log,
    "sqrt": np.sqrt,
    "logit": lambda y: scipy.special.logit(y),
}
_LISTED = "a + b × y, log(y + c), sqrt(y) or logit(y), or for a count ±y + a whole number"
_FEWEST_IN_ORDER = 12  # distinct values, which two columns do not order alike by accident


class Observed(NamedTuple):
    """What a model observes."""

    name: str
    values: np.ndarray
    rows: np.ndarray | None  # which of the table's have a value, if not all
    is_count: bool | None  # None if it is no number


class Outcome:
    """The columns of a table that hold what a model observes, in some form."""

    def __init__(self, columns: Columns, observed: Observed) -> None:
        self.columns = columns if observed.rows is None else Columns(columns.frame[observed.rows])
        self.observed, self.values = observed, observed.values.ravel().astype(float)
        self._is_per_row = len(self.values) == len(self.columns)
        self._n_distinct = len(pd.unique(self.values))

    @cached_property
    def relations(self) -> dict[Hashable, Units]:
        """The numeric columns that give the observed values by one of the listed formulas."""
        if not self._is_per_row:
            return {}
        numeric = (*self.columns.varying, *self.columns.constants)
        found = {name: self._relation(name) for name in numeric}
        return {name: units for name, units in found.items() if units is not None}

    @cached_property
    def lookalikes(self) -> list[Hashable]:
        """Those, and the columns that hold the observed classes under other labels."""
        if not self._is_per_row or not 1 < self._n_distinct < len(self.values):
            return list(self.relations)
        codes = pd.factorize(self.values)[0]
        same = [own.name for own in self.columns.label_columns if np.array_equal(own.codes, codes)]
        return list(dict.fromkeys([*self.relations, *same]))

    def other_orders(self, outcomes: pd.Index) -> dict[Hashable, str]:
        """Word how each column contradicts the names of the classes, unless one confirms them."""
        classes, first = np.unique(self.values, return_index=True)
        if not self._is_per_row or not np.isin(classes, np.arange(len(outcomes))).all():
            return {}
        classes, codes, found = classes.astype(int), pd.factorize(self.values)[0], {}
        for own in self.columns.label_columns:
            if np.array_equal(own.codes, codes):
                labels = own.distinct[own.codes[first]]
                at = positions(respelled(labels, outcomes), outcomes)
                if np.array_equal(at, classes):
                    return {}
                if (at >= 0).all():
                    found[own.name] = (
                        f"`outcomes` names the model's classes {listing(classes)} as "
                        f"{listing(outcomes[classes])}, but in column {own.name!r} of `inputs` the "
                        f"same rows are {listing(labels)}, so every cost would go to the wrong "
                        "class. Put `outcomes` in this order or, if that column means something "
                        "else, leave it out."
                    )
        return found

    def certain(self, units: Hashable | None) -> list[Hashable]:
        """Name the lookalikes that are surely the outcome. Others may be inputs that fit well."""
        names = {folded(self.observed.name), folded(self.observed.name.removesuffix("_observed"))}
        names |= set() if units is None else {folded(units)}
        named = [name for name in self.lookalikes if folded(name) in names]
        return named or (self._equal() if self._n_distinct > 3 and len(self._equal()) == 1 else [])

    def named_units(self, name: Hashable, argument: str = "`units`") -> Units:
        """Return the units of a column that the user has named."""
        frame = self.columns.frame
        if self.observed.is_count is None:
            raise InputError(
                f"{self.observed.name!r} is a class, which has no units. Omit `units`."
            )
        if (name := respelled([name], frame)[0]) not in frame:
            raise InputError(
                f"`units` must name a column of the training table, {listing(frame)}; got "
                f"{name!r}.{spelling_hint([name], frame)}"
            )
        if name not in self.relations:
            raise InputError(
                f"{argument} names the column {name!r}, but what the model observes is none of the "
                f"formulas of it that can be undone: {_LISTED}. Use one of those, or add the "
                "observed values to the table as a column, and decide on that scale."
            )
        return self.relations[name]

    def units(self, candidates: Collection[Hashable]) -> Units | None:
        """Return the units of the one column, among some, that the observed values come from."""
        if self.observed.is_count is None:
            return None
        if equal := self._equal():
            return Units(min(equal, key=lambda name: name not in self.certain(None)))
        ordinary = [
            n for n in self.columns.varying if n in candidates and not self.columns.is_counter(n)
        ]
        related = [name for name in ordinary if name in self.relations]
        if len(related) > 1:
            raise InputError(
                f"What the model observes as {self.observed.name!r} is a formula of each of the "
                f"columns {listing(related)}, so it is not known in whose units to forecast. Name "
                f"one, as in units={related[0]!r}."
            )
        if not related:
            self._warn_of_unlisted(ordinary)
        return self.relations[related[0]] if related else None

    def constants(self, units: Hashable | None) -> list[float]:
        """List the numbers in the formulas that may turn out to give the units."""
        names = [units] if units in self.relations else [] if self._equal() else self.relations
        return [k for own in map(self.relations.__getitem__, names) for k in own.numbers]

    def _equal(self) -> list[Hashable]:
        return [name for name, units in self.relations.items() if units == Units(name)]

    def _relation(self, name: Hashable) -> Units | None:
        y, values = self.columns.numbers(name), self.values
        if np.abs(y[:50] - values[:50]).max() <= allowance(values[:50]) and (
            np.abs(y - values).max() <= allowance(values)
        ):
            return Units(name)
        if self._n_distinct < 2 or not is_monotone(values, y) or Clock.of(self.columns.frame[name]):
            return None
        if self.observed.is_count:
            shifts = {sign: values - sign * y for sign in (1.0, -1.0)}
            whole = (
                Units(name, float(a[0]), b)
                for b, a in shifts.items()
                if not np.ptp(a) and not a[0] % 1
            )
            return next(whole, None)
        if self._n_distinct < 3:  # any two values lie on a line
            return None
        precision = precision_of(values, y)
        with np.errstate(all="ignore"):
            offsets = _offsets(y, values) if self._n_distinct > 3 else []
            forms = [*((f, 0.0) for f in _FUNCTIONS), *(("log", c) for c in (1.0, *offsets))]
            for function, offset in forms:
                looser = precision if offset in (0, 1) else max(precision, 1e-11)
                if line := exact_line(_FUNCTIONS[function](y + offset), values, looser):
                    intercept, slope = line.coefficients
                    if ((y == 0) & (values == 0)).any():  # which may have a mass of its own
                        intercept = 0.0 - slope * float(_FUNCTIONS[function](np.float64(offset)))
                    return Units(name, intercept, slope, function, offset)
        return None

    def _warn_of_unlisted(self, candidates: list[Hashable]) -> None:
        values = self.values
        if not self._is_per_row or self._n_distinct < _FEWEST_IN_ORDER:
            return
        if is_monotone(values, np.arange(len(values), dtype=float)):  # as any id or date may be
            candidates = [name for name in candidates if self.columns.is_measured(name)]
        for name in candidates:
            y = self.columns.numbers(name)
            if is_monotone(values, y) and np.abs(y - values).max() > 0.05 * np.ptp(y):
                warn(
                    f"What the model observes as {self.observed.name!r} rises or falls with the "
                    f"column {name!r}, but by none of the formulas that can be undone ({_LISTED}). "
                    f"So forecasts, losses, cuts and `observed` are not in the units of {name!r}. "
                    "If you mean the model's scale, add its values to `inputs` as a column."
                )
                return


def _offsets(y: np.ndarray, values: np.ndarray) -> list[float]:
    """Find the c that puts the ends and the middle of log(y + c) on a line; first, rounded."""
    order = np.argsort(y)
    inner = order[(y[order] > y.min()) & (y[order] < y.max())]
    rows = [order[0], inner[len(inner) // 4], order[-1]]
    rises, wanted = y[rows[1:]] - y[rows[0]], values[rows[1:]] - values[rows[0]]

    def miss(log_least: float) -> float:  # of the least y + c
        middle, top = np.log1p(rises / np.exp(log_least))
        return middle / top - wanted[0] / wanted[1]

    ends = np.log(rises[1]) + np.array([-40.0, 14.0])
    if not miss(ends[0]) * miss(ends[1]) < 0:
        return []
    offset = np.exp(scipy.optimize.brentq(miss, *ends, xtol=1e-15)) - y.min()
    return [float(f"{offset:.{digits}g}") for digits in (3, 6, 10, 17)]

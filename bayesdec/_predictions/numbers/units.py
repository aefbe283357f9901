"""Units: from the scale that a model observes to that of a table's column."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from bayesdec._distributions.numbers.composite.mixture import Mixture
from bayesdec._distributions.numbers.composite.transformed import (
    Curved,
    Exp,
    Expit,
    Square,
    affine,
    curved,
)
from bayesdec._distributions.numbers.numeric import Numeric
from bayesdec._predictions.numbers.state import ForecastState
from bayesdec._predictions.source import ALL, Draws, Wrapper

_IN_UNITS = ", in units of "
# The function that was applied to the column, and the curve that undoes it.
UNDOING: dict[str, type[Curved]] = {"log": Exp, "sqrt": Square, "logit": Expit}


@dataclass(frozen=True)
class Units:
    """The model observes intercept + slope × function(column + offset)."""

    column: Hashable
    intercept: float = 0.0
    slope: float = 1.0
    function: str | None = None  # one of `UNDOING`
    offset: float = 0.0

    @property
    def numbers(self) -> list[float]:
        """The constants of its formula, in the forms that a user may have written."""
        return [self.intercept, self.slope, self.intercept / self.slope, self.offset]

    def applied(self, forecast: ForecastState) -> ForecastState:
        """Turn a forecast of what the model observes into one of the column."""
        family, source = forecast.family, forecast.source
        if self.function is not None:
            family += f" of {self.function}({self.column}{' + c' if self.offset else ''})"
        if self != Units(self.column):
            family += "" if self.function else " rescaled"
            source = _InUnits(source, self)
        bounds = None if forecast.censoring is None else self.of(forecast.censoring)
        return replace(
            forecast,
            source=source,
            censoring=bounds,
            family=f"{family}{_IN_UNITS}{self.column!r}",
        )

    def of(self, bounds: np.ndarray) -> np.ndarray:
        """Convert pairs of bounds (obs, 2), or a column of values, to the column's units."""
        values = (bounds[:, :: 1 if self.slope > 0 else -1] - self.intercept) / self.slope
        curve = UNDOING[self.function].curve.forward if self.function else np.asarray
        return np.where(np.isinf(values), values, curve(values) - self.offset)

    def undone(self, block: Numeric) -> Numeric:
        """Convert a block of distributions to the column's units."""
        if isinstance(block, Mixture):  # whose components are turned, so that blocks still join
            form, scores_of = block.form, block.scores_of

            def flat(k: int) -> tuple:
                found = self.undone(form(scores_of(k))).flattened()
                assert found is not None
                return found

            return Mixture(flat(0)[0], lambda k: flat(k)[1], block.weights)
        scale = 1 / self.slope
        if self.function == "log" and self.offset > 0:
            if self.intercept == -self.slope * np.log(self.offset):  # so zero stays exactly zero
                block = curved(affine(block, _each(0.0), _each(scale)), Exp)
                return affine(block, _each(-self.offset), _each(self.offset))
        block = affine(block, _each(0.0 - self.intercept * scale), _each(scale))
        if self.function is not None:
            block = curved(block, UNDOING[self.function])
        return affine(block, _each(-self.offset), _each(1.0)) if self.offset else block


def named_units(family: str) -> str:
    """Return the end of a forecast's description that names its units, if any does."""
    return "".join(family.partition(_IN_UNITS)[1:])


@dataclass(frozen=True, eq=False)
class _InUnits(Wrapper):
    units: Units

    def block(self, rows: slice, draws: Draws = ALL) -> Numeric:
        return self.units.undone(self.base.block(rows, draws))


def _each(value: float) -> np.ndarray:
    return np.full((1, 1, 1), value)

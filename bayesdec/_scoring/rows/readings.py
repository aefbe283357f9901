"""The ways in which one column of a model's array can be made from a table."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.polynomial.polynomial import polyval, polyval2d

from bayesdec._core.errors import listing
from bayesdec._core.matching import Vocabulary

# By how they are written, which is also their name in saved files.
FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "x": lambda x: x,
    "log(x)": np.log,
    "log1p(x)": np.log1p,
    "sqrt(x)": np.sqrt,
    "(1 / x)": np.reciprocal,
}


class Table(Protocol):
    """Rows, as a reading asks for them."""

    def __len__(self) -> int: ...

    def numbers(self, column: Hashable) -> np.ndarray:
        """Return a column as numbers."""

    def looked_up(self, reading: "Coded") -> np.ndarray:
        """Return the value of each row's label."""


@dataclass(frozen=True)
class Constant:
    """The same for every row."""

    value: float

    @property
    def parts(self) -> tuple["Scaled | Coded", ...]:
        """The readings of single columns that it is made of."""
        return ()

    def apply(self, table: Table) -> np.ndarray:
        return np.full(len(table), self.value)

    def __str__(self) -> str:
        return f"the constant {self.value:g}"


@dataclass(frozen=True)
class Scaled:
    """One of the `FUNCTIONS` of a numeric column, less a centre, over a scale."""

    column: Hashable
    centre: float = 0.0
    scale: float = 1.0
    function: str = "x"

    @property
    def parts(self) -> tuple["Scaled | Coded", ...]:
        return (self,)

    @property
    def is_plain(self) -> bool:
        return (self.centre, self.scale, self.function) == (0, 1, "x")

    def apply(self, table: Table) -> np.ndarray:
        values = FUNCTIONS[self.function](table.numbers(self.column))
        return (
            values if (self.centre, self.scale) == (0, 1) else (values - self.centre) / self.scale
        )

    def written(self, x: str) -> str:
        """Write it as a formula, in which the column is called `x`."""
        text = self.function.replace("x", x)
        if self.centre:
            text = f"({text} {'-' if self.centre > 0 else '+'} {abs(self.centre):.6g})"
        return text if self.scale == 1 else f"{text} / {self.scale:.6g}"

    def __str__(self) -> str:
        text = self.written("x")
        is_enclosed = self.scale == 1 and text.startswith("(")
        return "as it is" if self.is_plain else text[1:-1] if is_enclosed else text


@dataclass(frozen=True, eq=False)
class Coded:
    """A value, or a line of values, for each of a column's labels."""

    column: Hashable
    known: Vocabulary
    values: np.ndarray

    @property
    def parts(self) -> tuple["Scaled | Coded", ...]:
        return (self,)

    @property
    def is_one_to_one(self) -> bool:
        return len(np.unique(self.values)) == len(self.values)

    def apply(self, table: Table) -> np.ndarray:
        return table.looked_up(self)

    def written(self, x: str) -> str:
        """Write it as a factor of a product."""
        return f"[{x}: {self}]"

    def __str__(self) -> str:
        labels = self.known.labels
        if self.known.salt is not None:
            return "by label"
        if np.isin(self.values, [0, 1]).all():
            return f"1 for {listing(labels[self.values == 1], 4)}, else 0"
        pairs = [f"{label!r}: {v:g}" for label, v in zip(labels[:3], self.values, strict=False)]
        return f"by label ({', '.join(pairs)}{', ...' if len(labels) > 3 else ''})"


@dataclass(frozen=True, eq=False)
class Polynomial:
    """A polynomial of one or two other readings. Its coefficients have an axis for each."""

    parts: tuple[Scaled | Coded, ...]
    coefficients: np.ndarray

    def apply(self, table: Table) -> np.ndarray:
        values = [part.apply(table) for part in self.parts]
        if len(values) == 1:
            return polyval(values[0], self.coefficients)
        return polyval2d(values[0], values[1], self.coefficients)

    def __str__(self) -> str:
        names = ["x"] if len(self.parts) == 1 else [str(part.column) for part in self.parts]
        factors = [part.written(name) for part, name in zip(self.parts, names, strict=True)]
        terms = []
        for powers, coefficient in np.ndenumerate(self.coefficients):
            own = [
                factor if power == 1 else f"{f'({factor})' if '/' in factor else factor}^{power}"
                for factor, power in zip(factors, powers, strict=True)
                if power
            ]
            if coefficient:
                terms.append(
                    " * ".join(own if own and coefficient == 1 else [f"{coefficient:.6g}", *own])
                )
        return " + ".join(terms).replace("+ -", "- ")


Reading = Constant | Scaled | Coded | Polynomial


def columns_of(*readings: Reading) -> list[Hashable]:
    """List the columns that some readings need, each once."""
    return list(dict.fromkeys(part.column for reading in readings for part in reading.parts))


def with_parts(reading: Reading, change: Callable[[Scaled | Coded], Scaled | Coded]) -> Reading:
    """Change each reading of a single column within a reading."""
    if isinstance(reading, Polynomial):
        return replace(reading, parts=tuple(map(change, reading.parts)))
    return reading if isinstance(reading, Constant) else change(reading)

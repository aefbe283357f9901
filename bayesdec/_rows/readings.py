"""The ways in which one column of a model's array can be made from a table."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesdec._base.errors import listing


@dataclass(frozen=True)
class Constant:
    """The same for every row."""

    value: float
    column = None

    def __str__(self) -> str:
        return f"the constant {self.value:g}"


@dataclass(frozen=True)
class Scaled:
    """A numeric column, less a centre, over a scale."""

    column: Hashable
    centre: float = 0.0
    scale: float = 1.0

    def apply(self, numbers: np.ndarray) -> np.ndarray:
        return numbers if self.is_plain else (numbers - self.centre) / self.scale

    @property
    def is_plain(self) -> bool:
        return (self.centre, self.scale) == (0, 1)

    def __str__(self) -> str:
        if self.is_plain:
            return "as it is"
        shifted = f"x {'-' if self.centre > 0 else '+'} {abs(self.centre):.6g}"
        if self.scale == 1:
            return shifted
        return f"{f'({shifted})' if self.centre else 'x'} / {self.scale:.6g}"


@dataclass(frozen=True, eq=False)
class Coded:
    """A value for each of a column's labels."""

    column: Hashable
    labels: pd.Index
    values: np.ndarray

    @property
    def is_one_to_one(self) -> bool:
        return len(np.unique(self.values)) == len(self.values)

    def __str__(self) -> str:
        if np.isin(self.values, [0, 1]).all():
            return f"1 for {listing(self.labels[self.values == 1], 4)}, else 0"
        pairs = [
            f"{label!r}: {v:g}" for label, v in zip(self.labels[:3], self.values, strict=False)
        ]
        return f"by label ({', '.join(pairs)}{', ...' if len(self.labels) > 3 else ''})"


Reading = Constant | Scaled | Coded

"""Glimpse: a few training rows, with the numbers that the model does not read."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

_ROWS, _COLUMNS = 300, 100


@dataclass(frozen=True, eq=False)
class Glimpse:
    """It shows what a column was computed from. No file and no pickle holds it."""

    rows: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(index=range(0)))  # by position

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        rows = np.random.default_rng(0).choice(len(table), min(_ROWS, len(table)), replace=False)
        columns = np.flatnonzero([dtype.kind in "biuf" for dtype in table.dtypes])[:_COLUMNS]
        return cls(table.iloc[rows, columns].set_axis(rows))

    def __reduce__(self) -> tuple[type, tuple]:
        return Glimpse, ()

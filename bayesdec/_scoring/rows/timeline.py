"""Timeline: the dates of ordered training rows, which rows that follow them must continue."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdec._core.arrays import refuse_rows
from bayesdec._core.tables import to_pandas
from bayesdec._scoring.rows.readings import Clock, as_numbers

_LONGER = 1.5  # times the longest step in training, from which on a step skips a row


class Timeline(NamedTuple):
    """Times are in days."""

    column: Hashable | None  # None for the rows' labels
    last: float
    longest: float  # of the steps; negative if the rows run backwards
    shown: str

    @staticmethod
    def of(name: Hashable | None, column: pd.Series) -> "Timeline | None":
        """Describe a column of dates that only rises, or only falls."""
        days = as_numbers(column) if len(column) > 2 and Clock.of(column) else None
        if days is None or abs(np.sign(steps := np.diff(days)).sum()) != len(steps):
            return None
        return Timeline(name, days[-1], steps[np.abs(steps).argmax()], str(column.iloc[-1]))

    def require_following(self, data: object) -> None:
        """Refuse a table whose dates go back or skip a step. It need not have any."""
        table = to_pandas(data)
        if not isinstance(table, pd.DataFrame) or self.column not in (None, *table.columns):
            return
        column = table.index.to_series() if self.column is None else table[self.column]
        if len(column) and Clock.of(column) and (days := as_numbers(column)) is not None:
            steps = np.diff(days, prepend=self.last) / self.longest
            refuse_rows(
                (steps <= 0) | (steps > _LONGER),
                table.index,
                f"With ahead=True, each row is one step on from the last training row, of "
                f"{self.shown}. But the dates go the other way, repeat or skip a step",
                "Sort both tables by time, and give a row for every step up to the last wanted.",
            )

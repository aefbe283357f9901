"""Cases: what happened to a prediction's rows, each of which may stand for several trials."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._base.arrays import as_floats, refuse_rows
from bayesdec._base.axes import as_table
from bayesdec._base.errors import InputError
from bayesdec._base.labels import match_labels, numbers_by_row, observed_codes, row_order
from bayesdec._base.matching import respelled
from bayesdec._base.tables import to_pandas


@dataclass(frozen=True, eq=False)
class Cases:
    """Arrays (case,): a row, the position of a class or a number, and how often the row had it."""

    row: np.ndarray
    outcome: np.ndarray
    count: np.ndarray
    weight: np.ndarray | None = None  # (outcome,) what a trial counts for, if classes were sampled

    @property
    def total(self) -> int:
        return int(self.count.sum())

    @property
    def mass(self) -> np.ndarray:
        """What each case counts for; the sum is `total`."""
        return self.count if self.weight is None else self.count * self.weight[self.outcome]

    def mean(self, values: np.ndarray) -> float:
        """Average a value per case over the trials."""
        return float((values * self.mass).sum() / self.count.sum())

    def error(self, values: np.ndarray) -> float:
        """Return the standard error of that mean. Sampled classes have their sizes fixed."""
        strata = np.zeros_like(self.row) if self.weight is None else self.outcome
        strata = np.unique(strata, return_inverse=True)[1]
        n = np.bincount(strata, self.count)
        if n.min() == 1 or np.isinf(values).any():
            return np.inf
        deviation = values - (np.bincount(strata, self.count * values) / n)[strata]
        variance = np.bincount(strata, self.count * deviation**2) / (n - 1)
        return float(np.sqrt((np.bincount(strata, self.mass) / self.total) ** 2 @ (variance / n)))

    def sum_by_row(self, n_obs: int, where: np.ndarray | bool = True) -> np.ndarray:
        """Sum what each row's trials count for, or those of some cases."""
        return np.bincount(self.row, self.mass * where, n_obs)

    def shares(self, n_outcome: int) -> np.ndarray:
        """Return what each class counts for, as a share."""
        return np.bincount(self.outcome, self.mass, n_outcome) / self.total

    def at(self, by_outcome: np.ndarray) -> np.ndarray:
        """Pick each case's entry from an array (1 or obs, outcome)."""
        return by_outcome[0 if len(by_outcome) == 1 else self.row, self.outcome]

    def reordered(self, rows: np.ndarray | slice, outcomes: np.ndarray | None) -> "Cases":
        """Renumber for another prediction, given where that has each row and outcome."""
        row = self.row if isinstance(rows, slice) else rows[self.row]
        if outcomes is None:  # numbers, of which each row has one
            return one_each(self.outcome[np.argsort(row)])
        weight = None if self.weight is None else self.weight[np.argsort(outcomes)]
        return replace(self, row=row, outcome=outcomes[self.outcome], weight=weight)


def one_each(outcome: np.ndarray) -> Cases:
    """Give each row a single trial."""
    return Cases(np.arange(len(outcome)), outcome, np.ones(len(outcome), np.int64))


def is_counts(observed: Any) -> bool:
    """Tell a table with a column for each outcome from a column of labels."""
    observed = to_pandas(observed)
    return (
        isinstance(observed, pd.DataFrame | xr.DataArray)
        and observed.ndim == 2
        and 1 not in observed.shape[1:]
    )


def read_cases(observed: Any, outcomes: pd.Index | None, obs: pd.Index) -> Cases:
    """Read a label for each row, or a table of counts; without `outcomes`, a number for each."""
    if outcomes is None:
        numbers = numbers_by_row(observed, obs, "`observed`")
        refuse_rows(np.isinf(numbers), obs, "`observed` is infinite", "Drop those rows.")
        return one_each(numbers)
    if not is_counts(observed):
        return one_each(observed_codes(observed, outcomes, obs))
    table = as_table(to_pandas(observed), ("obs", "outcome"))
    as_text = {str(label): label for label in outcomes}  # as a file's header holds them
    header = [as_text.get(c.strip(), c.strip()) if isinstance(c, str) else c for c in table.columns]
    columns = match_labels(respelled(header, outcomes), outcomes, "A table of counts", "outcomes")
    rows = row_order(table.index, len(table), obs, "`observed`")
    counts = as_floats(table, "`observed`")[rows][:, columns]
    with np.errstate(invalid="ignore"):
        is_count = (counts >= 0) & (counts % 1 == 0) & (counts < 2**53)
    problem = "`observed` holds a count that is missing (NaN), negative or no whole number"
    refuse_rows(~is_count, obs, problem, "Give how often each outcome occurred, and not its share.")
    if not counts.any():
        raise InputError("`observed` counts zero trials, so no mean per trial is defined.")
    row, outcome = np.nonzero(counts)
    return Cases(row, outcome, counts[row, outcome].astype(np.int64))

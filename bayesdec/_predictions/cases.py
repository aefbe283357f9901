"""Cases: what happened to a prediction's rows, each of which may stand for several trials."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_floats, refuse_rows
from bayesdec._core.errors import InputError, counted, warn
from bayesdec._core.labels import match_labels, numbers_by_row, observed_codes, row_order
from bayesdec._core.matching import respelled
from bayesdec._core.tables import as_table, to_pandas

_LOG_CHANCE = np.log(1e-3)


class Logged(NamedTuple):
    """The action that each case was given, and the chance that it had of getting it."""

    labels: list[Hashable]  # of the loss's actions, and then of any others that were taken
    taken: np.ndarray  # (case,) positions among those
    propensity: np.ndarray  # (case,)

    def weight(self, choice: np.ndarray) -> np.ndarray:
        """Return how many cases each one stands for, if these actions (case,) are judged."""
        if self.is_practice(choice):  # whose every outcome was seen
            return np.ones(len(choice))
        return (self.taken == choice) / self.propensity

    def is_practice(self, choice: np.ndarray) -> bool:
        """Tell whether some actions are those that were taken, and not just by chance."""
        return bool((self.taken == choice).all() and np.log(self.propensity).sum() < _LOG_CHANCE)


@dataclass(frozen=True, eq=False)
class Cases:
    """Arrays (case,): a row, the position of a class or a number, and how often the row had it."""

    row: np.ndarray
    outcome: np.ndarray
    count: np.ndarray
    weight: np.ndarray | None = None  # (outcome,) what a trial counts for, if classes were sampled
    group: np.ndarray | None = None  # (case,) codes, if the cases of a group are not independent
    interval: np.ndarray | None = None  # (case, 2) in which a number lies, if some are censored
    logged: Logged | None = None  # if the action changes the outcome

    @property
    def total(self) -> int:
        return int(self.count.sum())

    @property
    def n_independent(self) -> int:
        """How many groups there are, or else trials."""
        return self.total if self.group is None else len(np.unique(self.group))

    def require_exact(self, purpose: str) -> None:
        """Refuse censored outcomes."""
        if self.interval is not None:
            raise InputError(
                f"{purpose} needs exact outcomes, but the model knows that "
                f"{counted(int(np.isinf(self.interval).any(axis=1).sum()), 'row')} of these are "
                "censored. Judge by bd.evaluate(...).log_loss, which allows for that, or cut the "
                "forecast at a value by which every row's class is known."
            )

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
        if self.group is not None:
            if (size := self.n_independent) < 2:
                return np.inf
            sums = np.bincount(self.group, self.mass * deviation) / self.total
            return float(np.sqrt(sums @ sums * size / (size - 1)))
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

    def reordered(self, rows: np.ndarray | slice, outcomes: np.ndarray) -> "Cases":
        """Renumber for another prediction, given where that has each row and outcome."""
        row = self.row if isinstance(rows, slice) else rows[self.row]
        if not len(outcomes):  # numbers, of which each row has one
            order = np.argsort(row)
            group, interval = (v if v is None else v[order] for v in (self.group, self.interval))
            logged = self.logged and Logged(self.logged[0], *(v[order] for v in self.logged[1:]))
            outcome = self.outcome[order]
            return replace(self, outcome=outcome, group=group, interval=interval, logged=logged)
        weight = None if self.weight is None else self.weight[np.argsort(outcomes)]
        return replace(self, row=row, outcome=outcomes[self.outcome], weight=weight)


def one_each(outcome: np.ndarray) -> Cases:
    """Give each row a single trial."""
    return Cases(np.arange(len(outcome)), outcome, np.ones(len(outcome), np.int64))


def for_rows(bounds: np.ndarray | None, n_obs: int) -> np.ndarray | None:
    """Give each row its bounds of censoring, from a line for each or one for all."""
    if bounds is None or len(bounds) == n_obs:
        return bounds
    return np.broadcast_to(bounds if len(bounds) == 1 else np.nan, (n_obs, 2))


def censored(cases: Cases, bounds: np.ndarray) -> Cases:
    """Take a number that equals one of its row's `bounds` to lie there or beyond."""
    if np.isnan(bounds).any():
        warn(
            "The model allows for censoring, but does not know which of these rows were censored. "
            "They are judged as exact, which is wrong if any was."
        )
    y = cases.outcome[:, None]
    is_at = np.isclose(y, bounds, rtol=1e-6, atol=1e-12)
    interval = np.where(is_at, [-np.inf, np.inf], y)
    return replace(cases, interval=interval) if is_at.any() else cases


def is_counts(observed: ArrayLike) -> bool:
    """Tell a table with a column for each outcome from a column of labels."""
    observed = to_pandas(observed)
    return (
        isinstance(observed, pd.DataFrame | xr.DataArray)
        and observed.ndim == 2
        and 1 not in observed.shape[1:]
    )


def read_cases(observed: ArrayLike, outcomes: pd.Index | None, obs: pd.Index) -> Cases:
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

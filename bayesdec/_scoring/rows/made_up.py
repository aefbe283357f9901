"""Inventing rows that a model can answer for, and that are nobody's.

Each column is drawn apart from the others, and numbers between round ends.
"""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd

from bayesdec._core.labels import label_index
from bayesdec._scoring.rows.input import Input, by_column, from_columns
from bayesdec._scoring.rows.ranges import rounded_outward
from bayesdec._scoring.rows.readings import Clock, as_numbers

ColumnValues = dict[Hashable, np.ndarray | pd.Index]  # values by row, as a reader takes them

_MARGIN = 1 / 6  # of a rounded range: at least what the rounding added at either end


def made_up_arrays(inputs: Iterable[Input], n_obs: int) -> ColumnValues:
    """Invent values for the inputs that a user gives by name."""
    rng = np.random.default_rng(0)
    arrays: ColumnValues = {}
    for spec in (spec for spec in inputs if spec.origin != "plain"):
        trained = by_column(spec.trained, spec.axis or 0).astype(float)
        shares = rng.uniform(_MARGIN, 1 - _MARGIN, (n_obs, trained.shape[1]))
        arrays[spec.name] = from_columns(_along(trained, shares), spec.trained, spec.axis or 0)
    return arrays


def made_up_table(
    table: Mapping[Hashable, pd.Series], labels: Mapping[Hashable, pd.Index], n_obs: int
) -> ColumnValues:
    """Invent rows within the training ranges. Some columns take their values from `labels`."""
    rng = np.random.default_rng(0)
    return {
        name: label_index(labels[name][rng.integers(len(labels[name]), size=n_obs)])
        if name in labels
        else made_up_column(column, rng.uniform(_MARGIN, 1 - _MARGIN, n_obs))
        for name, column in table.items()
    }


def made_up_column(column: pd.Series, shares: np.ndarray) -> np.ndarray | pd.Index:
    """Invent numbers, dates or durations, at `shares` of the way along the rounded range."""
    values = _along(np.asarray(as_numbers(column))[:, None], shares[:, None])[:, 0]
    clock = Clock.of(column)
    return values if clock is None else pd.Index(clock.times(values))


def _along(trained: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Place values (obs, column) in each column's rounded range. Whole numbers stay whole."""
    known = np.where(np.isfinite(trained), trained, np.nan)
    low, high = rounded_outward(np.fmin.reduce(known), np.fmax.reduce(known))
    values = low + (high - low) * shares
    return np.where((np.nan_to_num(known) % 1).any(axis=0), values, np.rint(values))

"""Inventing rows that a model can answer for, and that are nobody's."""

from collections.abc import Collection, Hashable, Iterable, Sequence

import numpy as np
import pandas as pd

from bayesdec._base.labels import label_index
from bayesdec._rows.input import Input, by_column, from_columns
from bayesdec._rows.reader import Columns


def made_up_arrays(inputs: Iterable[Input], n_obs: int) -> Columns:
    """Invent values for the inputs that a user gives by name."""
    rng = np.random.default_rng(0)
    arrays: Columns = {}
    for spec in (spec for spec in inputs if spec.origin != "plain"):
        trained = by_column(spec.trained, spec.axis or 0).astype(float)
        arrays[spec.name] = from_columns(_within(trained, n_obs, rng), spec.trained, spec.axis or 0)
    return arrays


def made_up_table(
    frame: pd.DataFrame, labels: Collection[Hashable], n_obs: int, ties: Sequence[set] = ()
) -> Columns:
    """Invent each column apart from the others, but for `ties`: columns that must agree."""
    rng, together = np.random.default_rng(0), {name: {name} for name in frame}
    for tie in ties:
        merged = set().union(*(together[name] for name in tie))
        together |= dict.fromkeys(merged, merged)
    columns: Columns = {}
    for name in frame:
        if name in columns:
            continue
        if name in labels or len(together[name]) > 1:
            rows = rng.integers(len(frame), size=n_obs)
            columns |= {each: label_index(frame[each].iloc[rows]) for each in together[name]}
        else:
            columns[name] = _within(frame[[name]].to_numpy(float), n_obs, rng)[:, 0]
    return columns


def _within(trained: np.ndarray, n_obs: int, rng: np.random.Generator) -> np.ndarray:
    """Draw (obs, column) evenly over each column's range. Whole numbers stay whole."""
    low, high = np.nanmin(trained, axis=0), np.nanmax(trained, axis=0)
    values = rng.uniform(low, high, (n_obs, len(low)))
    return np.where((np.nan_to_num(trained) % 1).any(axis=0), values, np.rint(values))

"""Noticing that rows on which a policy is judged are those that the model learned from."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.labels import flat_index
from bayesdec._scoring.rows.readings import as_numbers

_LOG_CHANCE = np.log(1e-6)  # that so many outcomes of other rows agree with the training rows'
_ROUNDING, _MOST = 0.02, 0.95  # of a column's sd; of the evidence, that must agree


def are_same_rows(table: pd.DataFrame, trained: pd.DataFrame) -> bool:
    """Tell whether two tables agree, row for row, in the columns that both have."""
    return len(table) == len(trained) and bool(np.equal(*_digests(table, trained)).all())


def repeats_training(
    table: pd.DataFrame, trained: pd.DataFrame, outcomes: np.ndarray, seen: np.ndarray
) -> bool:
    """Tell whether the rows that look like training rows also have the outcomes `seen` in those."""
    _, codes, counts = np.unique(seen, return_inverse=True, return_counts=True)
    log_chance = np.log(counts[codes] / len(seen))
    by_position = np.where(np.arange(len(table)) < len(trained), np.arange(len(table)), -1)
    by_label = _matched(flat_index(table.index), flat_index(trained.index))
    matchings = [by_position, by_label, _matched(*_digests(table, trained))]
    for at in matchings:
        own, at = outcomes[at >= 0], at[at >= 0]
        if np.allclose(own, seen[at], rtol=1e-5, atol=1e-6 * np.abs(seen).max()):
            is_whole = len(at) == len(seen) and are_same_rows(table, trained)
            if is_whole or log_chance[at].sum() < _LOG_CHANCE:
                return True
    # A copy may have been rounded, or corrected here and there. Rare outcomes tell the most.
    telling = log_chance * ~pd.MultiIndex.from_arrays([*_digests(trained), codes]).duplicated(False)
    for at in (*matchings, _matched(outcomes, seen)):
        rows, at = np.flatnonzero(at >= 0), at[at >= 0]
        is_copy = _are_near(pd.Series(outcomes[rows]), pd.Series(seen[at]))
        for name in (name for name in table if name in trained):
            is_copy &= _are_near(table[name].iloc[rows], trained[name].iloc[at])
        if telling[at] @ is_copy < min(3 * _LOG_CHANCE, _MOST * telling[at].sum()):
            return True
    return False


def _matched(ours: ArrayLike, theirs: ArrayLike) -> np.ndarray:
    """Return where each of our keys is among theirs, if it is there just once; or -1."""
    known = pd.Index(theirs)
    unique = np.flatnonzero(~known.duplicated(keep=False))
    return np.append(unique, -1)[known[unique].get_indexer(pd.Index(ours))]


def _are_near(ours: pd.Series, theirs: pd.Series) -> np.ndarray:
    x, y = as_numbers(ours), as_numbers(theirs)
    if x is None or y is None or not len(y):
        return ours.to_numpy(str) == theirs.to_numpy(str)
    return np.isclose(x, y, 1e-6, _ROUNDING * np.nan_to_num(y).std(), equal_nan=True)


def _digests(*tables: pd.DataFrame) -> list[np.ndarray]:
    """Reduce each row to one number, whatever the dtypes of the shared columns."""
    digests = [np.zeros(len(table), np.uint64) for table in tables]
    for name in (name for name in tables[0] if name in tables[-1]):
        for digest, table in zip(digests, tables, strict=True):
            numbers = as_numbers(table[name])
            values = table[name].to_numpy(object) if numbers is None else numbers.astype("float32")
            digest *= np.uint64(1_000_003)
            digest ^= pd.util.hash_array(values)
    return digests

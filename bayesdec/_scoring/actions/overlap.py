"""Noticing that rows on which a policy is judged are those that the model learned from."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesdec._core.labels import flat_index
from bayesdec._scoring.rows.readings import as_numbers

_LOG_CHANCE = np.log(1e-6)  # that so many outcomes of other rows agree with the training rows'


def are_same_rows(table: pd.DataFrame, trained: pd.DataFrame) -> bool:
    """Tell whether two tables agree, row for row, in the columns that both have."""
    return len(table) == len(trained) and bool(np.equal(*_digests(table, trained)).all())


def repeats_training(
    table: pd.DataFrame, trained: pd.DataFrame, outcomes: np.ndarray, seen: np.ndarray
) -> bool:
    """Tell whether the rows that look like training rows also have the outcomes `seen` in those."""
    _, codes, counts = np.unique(seen, return_inverse=True, return_counts=True)
    log_chance = np.log(counts[codes] / len(seen))
    for at in _matchings(table, trained):
        own, at = outcomes[at >= 0], at[at >= 0]
        if np.allclose(own, seen[at], rtol=1e-5, atol=1e-6 * np.abs(seen).max()):
            is_whole = len(at) == len(seen) and are_same_rows(table, trained)
            if is_whole or log_chance[at].sum() < _LOG_CHANCE:
                return True
    return False


def _matchings(table: pd.DataFrame, trained: pd.DataFrame) -> Iterator[np.ndarray]:
    """Yield each row's training row, or -1: by position, by its label, and by its values."""
    yield np.where(np.arange(len(table)) < len(trained), np.arange(len(table)), -1)
    labels = flat_index(table.index), flat_index(trained.index)
    for ours, theirs in (labels, map(pd.Index, _digests(table, trained))):
        unique = np.flatnonzero(~theirs.duplicated(keep=False))
        yield np.append(unique, -1)[theirs[unique].get_indexer(ours)]


def _digests(*tables: pd.DataFrame) -> list[np.ndarray]:
    """Reduce each row to one number, whatever the dtypes of the shared columns."""
    digests = [np.zeros(len(table), np.uint64) for table in tables]
    for name in (name for name in tables[0] if name in tables[1]):
        for digest, table in zip(digests, tables, strict=True):
            numbers = as_numbers(table[name])
            values = table[name].to_numpy(object) if numbers is None else numbers.astype("float32")
            digest *= np.uint64(1_000_003)
            digest ^= pd.util.hash_array(values)
    return digests

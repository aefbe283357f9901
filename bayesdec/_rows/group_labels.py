"""Turning group labels into indices. Unseen groups are numbered on from the last known one."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesdec._base.arrays import refuse_rows
from bayesdec._base.errors import InputError, listing
from bayesdec._base.labels import as_column, factorize, label_index, positions, spelling_hint


class Groups(NamedTuple):
    """The groups that a model knows."""

    size: int
    dim: str | None
    labels: pd.Index | None


def index_by_label(
    column: Any, obs: pd.Index | None, known: pd.Index, name: str, new_groups: str
) -> np.ndarray:
    """Return each row's position among the `known` labels."""
    codes, distinct = factorize(column, obs, name)
    found = positions(distinct, known)
    unseen = [label for label, at in zip(distinct, found, strict=True) if at < 0]
    problem = f"{name} has the unseen groups {listing(unseen)}"
    spellings = {str(label).strip().casefold() for label in known}
    text = {isinstance(label, str) for label in known}
    garbled = [
        label
        for label in unseen
        if isinstance(label, str) not in text or str(label).strip().casefold() in spellings
    ]
    if garbled:
        raise InputError(
            f"{name} has {listing(garbled)}, but the model's groups are written {listing(known)}."
            f"{spelling_hint(garbled, known)} Write known and new groups in that way."
        )
    if unseen and new_groups == "error":
        remedy = 'Pass new_groups="marginalize" to integrate over their effects.'
        refuse_rows(found[codes] < 0, obs, problem, remedy + spelling_hint(unseen, known))
    found[found < 0] = len(known) + np.arange(len(unseen))
    return found[codes]


def as_group_index(
    value: Any, groups: Groups, name: str, new_groups: str, *, by_label: bool
) -> Any:
    """Read an index input. Plain numbers are indices, as in the model, unless `by_label`."""
    column, index = as_column([value] if np.ndim(value) == 0 else value, name)
    size = groups.size
    known = label_index(range(size)) if groups.labels is None else groups.labels
    numbers = pd.api.types.infer_dtype(column) in ("integer", "floating", "mixed-integer-float")
    if (numbers or not len(column)) and not by_label:
        # Numbers can only be labels where they cannot be indices.
        outside = known[positions(known, range(size)) < 0]
        as_labels = [n for n in pd.unique(pd.Series(column).dropna()) if n in set(outside)]
        if not as_labels:
            return value
        if len(outside) < size:
            raise InputError(
                f"{name} takes group indices 0 to {size - 1}, but {listing(as_labels)} look like "
                f"the labels {listing(known)}. Pass labels under the name of their dimension, or "
                "as a pandas Categorical."
            )
    codes = index_by_label(column, index, known, name, new_groups)
    return codes if index is None else pd.Series(codes, index)

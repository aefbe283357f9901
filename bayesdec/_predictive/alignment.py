"""Putting several predictives in one order of rows and outcomes."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from bayesdec._base.errors import InputError
from bayesdec._base.labels import match_labels, row_order
from bayesdec._predictive.averaging import Average
from bayesdec._predictive.predictive import Predictive, require_predictive


def read_candidates(candidates: Any) -> dict[Hashable, Predictive]:
    """Validate a mapping name → Predictive."""
    if not isinstance(candidates, Mapping) or not candidates:
        raise InputError(
            "`candidates` must be a non-empty mapping from names to Predictives, such as "
            f"fit.candidates(data); got {type(candidates).__name__}."
        )
    for name, predictive in candidates.items():
        require_predictive(predictive, f"candidates[{name!r}]")
    return dict(candidates)


def order_like(other: Predictive, reference: Predictive, name: str) -> tuple[Any, np.ndarray]:
    """Return the indexers that put `other`'s rows and outcomes in the reference's order."""
    outcomes = match_labels(other._outcomes, reference._outcomes, name, "outcomes")
    return row_order(other._obs, len(other._obs), reference._obs, name), outcomes


def average_like(other: Predictive, reference: Predictive, name: str) -> Average:
    """Return `other`'s mean probabilities in the reference's order."""
    rows, outcomes = order_like(other, reference, name)
    return Average(*(array[rows][:, outcomes] for array in other._average()))

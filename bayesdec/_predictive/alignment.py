"""Putting several predictions in one order of rows and outcomes."""

from typing import Any

import numpy as np

from bayesdec._base.labels import is_unlabelled, match_labels, row_order
from bayesdec._predictive.prediction import Prediction
from bayesdec._predictive.source import Average


def order_like(other: Prediction, reference: Prediction, name: str) -> tuple[Any, np.ndarray]:
    """Return the indexers that put `other`'s rows and outcomes in the reference's order."""
    outcomes = match_labels(other.outcomes, reference.outcomes, name, "outcomes")
    if is_unlabelled(reference.obs) and other.n_obs == reference.n_obs:  # so they go by position
        return row_order(reference.obs, reference.n_obs, other.obs, "The reference"), outcomes
    return row_order(other.obs, other.n_obs, reference.obs, name), outcomes


def average_like(other: Prediction, reference: Prediction, name: str) -> Average:
    """Return `other`'s mean probabilities in the reference's order."""
    rows, outcomes = order_like(other, reference, name)
    return Average(*(array[rows][:, outcomes] for array in other.average()))

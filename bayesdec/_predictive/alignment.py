"""Putting several predictions in one order of rows and outcomes."""

from typing import Any

from bayesdec._base.errors import InputError
from bayesdec._base.labels import is_unlabelled, match_labels, row_order
from bayesdec._predictive.prediction import Prediction
from bayesdec._predictive.scored import Scored
from bayesdec._predictive.source import Average


def order_like(
    other: Scored, reference: Scored, name: str, *, classes: bool = True
) -> tuple[Any, Any]:
    """Return the indexers that put `other`'s rows and any classes in the reference's order."""
    outcomes = None
    if classes and other.classes is not None and reference.classes is not None:
        outcomes = match_labels(other.classes, reference.classes, name, "outcomes")
    elif classes and other.classes is not reference.classes:
        raise InputError(
            f"{name} and the reference are a Predictive and a Forecast. Give all as one of the "
            "two; forecast.cut(edges) makes classes."
        )
    if is_unlabelled(reference.obs) and other.n_obs == reference.n_obs:  # so they go by position
        return row_order(reference.obs, reference.n_obs, other.obs, "The reference"), outcomes
    return row_order(other.obs, other.n_obs, reference.obs, name), outcomes


def average_like(other: Prediction, reference: Prediction, name: str) -> Average:
    """Return `other`'s mean probabilities in the reference's order."""
    rows, outcomes = order_like(other, reference, name)
    return Average(*(array[rows][:, outcomes] for array in other.average()))

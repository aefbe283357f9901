"""Correcting class probabilities for a change in the classes' shares."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._base.arrays import as_floats
from bayesdec._base.errors import InputError, listing
from bayesdec._base.labels import match_labels, positions
from bayesdec._predictive.draws_input import SUM_TOLERANCE
from bayesdec._predictive.source import Block, DerivedSource, Source


class ShiftedSource(DerivedSource):
    """Each draw's probabilities, times new share / trained share, renormalised."""

    def __init__(self, base: Source, outcomes: pd.Index, new: Any, trained: Any) -> None:
        super().__init__(base)
        old = _shares(trained, outcomes, "`trained`")
        if not old.all():
            raise InputError(
                f"`trained` gives {listing(outcomes[old == 0])} a share of zero, from which no "
                "correction is possible. Give the shares that the training data had."
            )
        with np.errstate(divide="ignore"):
            self.shift = np.log(_shares(new, outcomes, "`new`") / old)[:, None]

    def derive(self, block: Block, rows: slice) -> Block:
        if block.link == "logit":
            return Block("logit", block.scores + (self.shift[1] - self.shift[0]), block.log_weights)
        scores = block.scores if block.link == "softmax" else block.log_probabilities()
        return Block("softmax", scores + self.shift, block.log_weights)


def _shares(given: Any, outcomes: pd.Index, name: str) -> np.ndarray:
    if not isinstance(given, Mapping | pd.Series):
        raise InputError(
            f"{name} must map the outcomes {listing(outcomes)} to their shares, got {given!r}."
        )
    labels = list(given.keys())
    values = as_floats([given[label] for label in labels], name).astype(float)
    absent = outcomes[positions(outcomes, labels) < 0]
    if len(outcomes) == 2 and len(labels) == len(absent) == 1:
        labels, values = [*labels, absent[0]], np.append(values, 1 - values.sum())
    values = values[match_labels(labels, outcomes, name, "outcomes")]
    counts = (values == np.floor(values)).all() and 0 < values.sum() < np.inf
    if not (values >= 0).all() or not (
        counts or abs(values.sum() - 1) <= SUM_TOLERANCE * len(values) + 1e-12
    ):
        raise InputError(
            f"{name} must hold non-negative shares that sum to 1, or counts; got {listing(values)}."
        )
    return values / values.sum()

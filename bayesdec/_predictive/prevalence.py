"""Correcting class probabilities for a change in the classes' shares."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._base.arrays import as_floats
from bayesdec._base.errors import InputError, listing, warn
from bayesdec._base.labels import match_labels, positions
from bayesdec._families.categorical import Categorical
from bayesdec._predictive.draws_input import SUM_TOLERANCE
from bayesdec._predictive.source import ALL, Draws, Source, Wrapper


@dataclass(frozen=True, eq=False)
class ShiftedSource(Wrapper):
    """Each draw's probabilities, times new share / trained share, renormalised."""

    shift: np.ndarray  # (outcome,) the logarithm of that ratio

    def block(self, rows: slice, draws: Draws = ALL) -> Categorical:
        return self.base.block(rows, draws).tilted(self.shift)

    def simulating(self, seed: int) -> Source:
        simulating = super().simulating(seed)
        if self.shares_effects and self.shift.any():
            warn(
                "The simulation corrects each new group's own probabilities for prevalence, while "
                "the expected loss corrects their average over groups, so the two means differ."
            )
        return simulating


def read_shift(outcomes: pd.Index, new: Any, trained: Any) -> np.ndarray:
    """Return the logarithm of each class's new share over its trained one."""
    old = _shares(trained, outcomes, "`trained`")
    if not old.all():
        raise InputError(
            f"`trained` gives {listing(outcomes[old == 0])} a share of zero, from which no "
            "correction is possible. Give the shares that the training data had."
        )
    with np.errstate(divide="ignore"):
        return np.log(_shares(new, outcomes, "`new`") / old)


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

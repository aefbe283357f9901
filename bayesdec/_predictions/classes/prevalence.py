"""Another mix of the classes: correcting probabilities for it, and reweighting rows to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bayesdec._core.arrays import as_floats
from bayesdec._core.errors import InputError, NoTotalError, listing, warn
from bayesdec._core.labels import match_labels, plain, positions
from bayesdec._distributions.categorical import Categorical
from bayesdec._predictions.cases import Cases
from bayesdec._predictions.classes.reading import SUM_TOLERANCE
from bayesdec._predictions.source import ALL, Draws, Facts, Source, Wrapper
from bayesdec._predictions.state import PredictionState

Shares: TypeAlias = Mapping[Any, float] | pd.Series

_FAR_ODDS, _FAR_ERRORS = 1.5, 4.0  # a share is far from another if it exceeds both


@dataclass(frozen=True, eq=False)
class ShiftedSource(Wrapper):
    """Each draw's probabilities, times new share / trained share, renormalised."""

    shift: np.ndarray  # (outcome,) the logarithm of that ratio
    shares: np.ndarray  # (outcome,) the new ones

    @cached_property
    def facts(self) -> Facts:
        return replace(self.base.facts, has_exact_mean=False, prevalence=tuple(self.shares))

    def block(self, rows: slice, draws: Draws = ALL) -> Categorical:
        return self.base.block(rows, draws).tilted(self.shift)

    def simulating(self, seed: int) -> Source:
        if self.facts.shares_effects and self.shift.any():
            raise NoTotalError(
                "For new groups, the correction for prevalence holds only on average over their "
                "effects, so no total can be simulated. Sum `expected_loss` for its mean."
            )
        return super().simulating(seed)


def read_shift(outcomes: pd.Index, new: Shares, trained: Shares) -> tuple[np.ndarray, np.ndarray]:
    """Return the logarithm of each class's new share over its trained one, and the new shares."""
    old = _shares(trained, outcomes, "`trained`")
    if not old.all():
        raise InputError(
            f"`trained` gives {listing(outcomes[old == 0])} a share of zero, from which no "
            "correction is possible. Give the shares that the training data had."
        )
    shares = _shares(new, outcomes, "`new`")
    with np.errstate(divide="ignore"):
        return np.log(shares / old), shares


def reweighted(cases: Cases, outcomes: pd.Index | None, prevalence: Shares) -> Cases:
    """Weigh each class's cases so that it has its share of the population."""
    if outcomes is None:
        raise InputError("`prevalence` needs classes. Make them with forecast.cut(edges).")
    wanted, found = _shares(prevalence, outcomes, "`prevalence`"), cases.shares(len(outcomes))
    if (is_mismatched := (wanted > 0) != (found > 0)).any():
        raise InputError(
            f"The outcomes {listing(outcomes[is_mismatched])} have rows but no `prevalence`, or a "
            "`prevalence` but no rows to stand for it. Each class needs both, or neither: give a "
            "positive share to exactly the classes that occur in `observed`."
        )
    return replace(
        cases, weight=np.divide(wanted, found, out=np.zeros_like(found), where=found > 0)
    )


def at_own_prevalence(prediction: PredictionState, cases: Cases, *, can_weigh: bool) -> Cases:
    """Weigh the cases to any shares that a prediction was moved to. Failing that, they must fit."""
    meant, outcomes = prediction.source.facts.prevalence, prediction.classes
    if meant is None or outcomes is None:
        return cases
    found = cases.shares(len(outcomes))
    if can_weigh and np.array_equal(found > 0, np.greater(meant, 0)):
        return replace(cases, weight=np.divide(meant, found, out=0 * found, where=found > 0))
    if problem := _far(prediction, found, cases.total, "The predictive"):
        raise InputError(f"{problem} Judge it on rows of that population.")
    return cases


def warn_if_misplaced(
    prediction: PredictionState, cases: Cases, name: str = "The predictive"
) -> None:
    """Say if probabilities for one population are judged on the outcomes of another."""
    if prediction.classes is not None and prediction.source.facts.prevalence is not None:
        size = cases.total if cases.weight is None else np.inf
        remedy = "To judge it there, pass those shares as `prevalence=`."
        warn_if_far(prediction, cases.shares(len(prediction.classes)), size, name, remedy)


def warn_if_far(
    prediction: PredictionState, found: np.ndarray, size: float, name: str, remedy: str
) -> None:
    """Compare the shares that a prediction was moved to with those `found` in so many rows."""
    if problem := _far(prediction, found, size, name):
        warn(f"{problem} {remedy}")


def _far(prediction: Any, found: np.ndarray, size: float, name: str) -> str | None:
    meant = np.array(prediction.source.facts.prevalence)
    odds, other = meant * (1 - found), found * (1 - meant)
    is_far = np.maximum(odds, other) > _FAR_ODDS * np.minimum(odds, other)
    is_far &= np.abs(found - meant) > _FAR_ERRORS * np.sqrt(meant * (1 - meant) / size) + 1 / size
    if not is_far.any():
        return None
    k = np.flatnonzero(is_far)[meant[is_far].argmin()]
    return (
        f"{name} was moved to a prevalence of {100 * meant[k]:.3g}% for "
        f"{plain(prediction.classes[k])!r}, but these rows have {100 * found[k]:.3g}%, so a mean "
        "over them does not hold for that population."
    )


def _shares(given: object, outcomes: pd.Index, name: str) -> np.ndarray:
    if not isinstance(given, Mapping | pd.Series):
        raise InputError(
            f"{name} must map the outcomes {listing(outcomes)} to their shares, got {given!r}."
        )
    labels = list(given.keys())
    values = stated = as_floats([given[label] for label in labels], name).astype(float)
    absent = outcomes[positions(outcomes, labels) < 0]
    if len(outcomes) == 2 and len(labels) == len(absent) == 1:
        labels, values = [*labels, absent[0]], np.append(values, 1 - values.sum())
    values = values[match_labels(labels, outcomes, name, "outcomes")]
    counts = (values == np.floor(values)).all() and 0 < values.sum() < np.inf
    if not (values >= 0).all() or not (
        counts or abs(values.sum() - 1) <= SUM_TOLERANCE * len(values) + 1e-12
    ):
        raise InputError(
            f"{name} must hold non-negative shares that sum to 1, or counts of every outcome; "
            f"got {listing(stated)}."
        )
    return values / values.sum()

"""Measures of how confident a decision is in each row; higher is surer."""

from dataclasses import replace

import numpy as np
import scipy
from numpy.typing import ArrayLike

from bayesdec._core.errors import InputError, require_option
from bayesdec._core.labels import label_index, numbers_by_row
from bayesdec._decisions.listed import ListedDecision
from bayesdec._decisions.loss.matrices.tabular import RELATIVE_ROUNDINGS, require_tabular
from bayesdec._predictions.classes.state import PredictiveState

MEASURES = ["expected_loss", "probability", "p_optimal", "mutual_information"]


def without_rejections(choices: ListedDecision) -> ListedDecision:
    """Return what the decision would do if it could not abstain."""
    if choices.loss.reject is None:
        return choices
    if choices.limits:
        raise InputError(
            "This allocation already rejects rows under its limits. Use bd.decide, and set the "
            "coverage to match."
        )
    loss = require_tabular(choices.loss)
    actions = label_index(loss.actions.delete(loss.reject))
    acting = replace(
        loss,
        values=np.delete(loss.values, choices.loss.reject, axis=2),
        actions=actions,
        reject=None,
    )
    return ListedDecision.solved(choices.predictive, acting)


def confidence_of(choices: ListedDecision, confidence: str | ArrayLike | None) -> np.ndarray:
    """Compute a named measure, or read the user's own."""
    prediction = choices.prediction
    if not isinstance(confidence, str):
        return numbers_by_row(confidence, prediction.obs, "`confidence`")
    require_option(confidence, MEASURES, "confidence")
    if confidence == "expected_loss":
        return 0.0 - choices.own_expected()
    if confidence == "probability":
        return prediction.average().probability.max(axis=1)
    prediction.require_posterior(f"Confidence by {confidence}")
    if confidence == "p_optimal":
        return choices.of_choice(choices.spread().p_optimal)
    return 0.0 - _mutual_information(prediction)


def rounding_error(choices: ListedDecision, measure: str, values: np.ndarray) -> np.ndarray:
    """Bound how far the rounding of the probabilities can move a named measure."""
    rounding, size = 2 * choices.prediction.source.facts.rounding, np.abs(values)
    scale = 1.0
    if measure == "expected_loss":
        losses = require_tabular(choices.loss).values
        scale = np.abs(losses[np.isfinite(losses)]).max(initial=0)
    return rounding * np.minimum(scale, RELATIVE_ROUNDINGS * size)


def group_ends(descending: np.ndarray, error: np.ndarray | None) -> np.ndarray:
    """Mark the last of each run of values that are equal, or all within their `error`."""
    ends = np.append(descending[:-1] > descending[1:], True)
    if error is None:
        return ends
    apart = np.append(descending[:-1] > descending[1:] + error[1:], True)
    last = np.flatnonzero(apart)
    first = np.append(0, last[:-1] + 1)
    # A long run of close neighbours is a dense stretch of the curve, not a tie.
    dense = descending[first] > descending[last] + error[last]
    return np.where(np.repeat(dense, last - first + 1), ends, apart)


def _mutual_information(prediction: PredictiveState) -> np.ndarray:
    """Return how much each row's class would tell about the parameters, in nats."""
    mean = prediction.average().probability[..., None]

    def compute(rows: slice) -> np.ndarray:
        terms = scipy.special.rel_entr(prediction.source.block(rows).probabilities(), mean[rows])
        return prediction.weights.of(rows).mean(terms).sum(axis=1)

    return prediction.collect(compute, description="Measuring information").clip(0)

"""Measures of how confident a decision is in each row; higher is surer."""

from typing import Any

import numpy as np

from bayesdec._base.blocks import for_each_block
from bayesdec._base.errors import InputError, require_option
from bayesdec._base.labels import label_index, numbers_by_row
from bayesdec._decision.allocation import Allocation
from bayesdec._decision.decision import Decision, decide_bound, require_decision
from bayesdec._loss.expectation import RELATIVE_ROUNDINGS
from bayesdec._predictive.predictive import Predictive

MEASURES = ["expected_loss", "probability", "p_optimal", "mutual_information"]


def without_rejections(decision: Decision) -> Decision:
    """Return what the decision would do if it could not abstain."""
    require_decision(decision)
    loss = decision._loss
    if loss.reject is None:
        return decision
    if isinstance(decision, Allocation):
        raise InputError(
            "This allocation already rejects rows under a capacity. Use bd.decide, and set the "
            "coverage to match."
        )
    actions = label_index(loss.actions[:-1])
    acting = loss._replace(values=loss.values[..., :-1], actions=actions, reject=None)
    return decide_bound(decision._predictive, acting)


def confidence_of(decision: Decision, confidence: Any) -> np.ndarray:
    """Compute a named measure, or read the user's own."""
    predictive = decision._predictive
    if not isinstance(confidence, str):
        return numbers_by_row(confidence, predictive._obs, "`confidence`")
    require_option(confidence, MEASURES, "confidence")
    if confidence == "expected_loss":
        return 0.0 - decision._of_choice(decision._expected)
    if confidence == "probability":
        return predictive._average().probability.max(axis=1)
    predictive._require_posterior(f"Confidence by {confidence}")
    if confidence == "p_optimal":
        return decision._of_choice(decision.uncertainty().p_optimal.values)
    return 0.0 - _mutual_information(predictive)


def rounding_error(decision: Decision, measure: str, values: np.ndarray) -> np.ndarray:
    """Bound how far the rounding of the probabilities can move a named measure."""
    rounding, size = 2 * decision._predictive._source.rounding, np.abs(values)
    scale = 1.0
    if measure == "expected_loss":
        losses = decision._loss.values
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


def _mutual_information(predictive: Predictive) -> np.ndarray:
    """Return how much each row's class would tell about the parameters, in nats."""
    from scipy.special import rel_entr

    source, mean = predictive._source, predictive._average().probability
    information = np.empty(source.n_obs)

    def work(rows: slice) -> None:
        block = source.block(rows)
        information[rows] = block.average(rel_entr(block.probabilities(), mean[rows, :, None])).sum(
            1
        )

    for_each_block(source, work, "Measuring information")
    return information.clip(0)

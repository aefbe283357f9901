"""Pairing a loss's own draws with a prediction's."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from bayesdec._base.errors import warn
from bayesdec._loss.loss import Cost
from bayesdec._predictive.draw_arrays import DrawArray
from bayesdec._predictive.scored import Scored
from bayesdec._predictive.source import Repeated
from bayesdec._predictive.weights import Weights

State = TypeVar("State", bound=Scored)
FEW_HYPOTHESES = 20  # among which nobody takes a value for each to be a random draw


def paired_values(
    per_draw: dict[str, DrawArray], prediction: Scored
) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
    """Put values in the order of the prediction's draws. Beside a point, return any weights too."""
    if not per_draw:
        return {}, None
    draws, weights, own = prediction.draws, prediction.weights, None
    if weights.kind == "point":  # they are the only draws, and follow the one that says most
        lead = max(
            per_draw.values(),
            key=lambda each: (each.weight is not None, each.draws.all_labels is not None),
        )
        draws, own = lead.draws, lead.shared_weights()
        weights = _weights(draws.n_sample, own)
    return {
        name: each.paired_with(draws, weights, f"per_draw[{name!r}]", independent=True)
        for name, each in per_draw.items()
    }, own


def paired(prediction: State, loss: Cost) -> State:
    """Return the prediction with one draw for each of the loss's own."""
    if loss.n_draws in (None, prediction.n_sample):
        return prediction
    assert loss.n_draws is not None
    source = Repeated(prediction.source, loss.n_draws)
    weights = _weights(loss.n_draws, loss.draw_weights)
    return replace(prediction, source=source, weights=weights, draw_labels=None)  # type: ignore[call-arg]


def warn_if_exact(prediction: Scored, loss: Cost) -> None:
    """Say that random values beside an exact posterior would pass for exact."""
    if prediction.weights.kind == "exact" and FEW_HYPOTHESES < prediction.n_sample == loss.n_draws:
        warn(
            "On an exact posterior, `per_draw` is taken as a fixed function of the hypothesis. If "
            "it holds random draws, their noise passes for exact: use a sampled posterior."
        )


def _weights(n_draws: int, values: np.ndarray | None) -> Weights:
    equal = Weights("sampled", 1, n_draws)
    with np.errstate(divide="ignore"):
        return equal if values is None else equal.reweighted(np.log(values))

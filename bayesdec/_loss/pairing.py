"""Pairing a loss's own draws with a prediction's."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from bayesdec._base.errors import InputError, warn
from bayesdec._base.wording import counted
from bayesdec._loss.loss import Cost
from bayesdec._predictive.scored import Scored
from bayesdec._predictive.source import Repeated
from bayesdec._predictive.weights import Weights
from bayesdec._predictive.weights_input import require_same_order

State = TypeVar("State", bound=Scored)

FEW_HYPOTHESES = 20  # among which nobody takes a value for each to be a random draw


def paired(prediction: State, loss: Cost) -> State:
    """Return the prediction with one draw for each of the loss's own."""
    n_draws, weights, own = loss.n_draws, prediction.weights, loss.draw_weights
    if n_draws is None:
        return prediction
    if n_draws == weights.n_sample:
        for labels in loss.draw_labels:
            require_same_order(labels, prediction.hypotheses, "`per_draw`")
        if (
            own is not None
            and weights.are_shared
            and not np.allclose(own, weights.values(), atol=0)
        ):
            raise InputError(
                "`per_draw` has a coordinate `weight`, but the posterior weighs its draws "
                "otherwise. Take both from one fit."
            )
        return prediction
    if weights.kind == "point":
        source, weights = Repeated(prediction.source, n_draws), Weights("sampled", 1, n_draws)
        if own is not None:
            with np.errstate(divide="ignore"):
                weights = weights.reweighted(np.log(own))
        return replace(prediction, source=source, weights=weights)  # type: ignore[type-var]
    remedy = f"Give {weights.n_sample} values."
    if weights.kind == "exact":
        remedy = "Independent draws need a sampled posterior; an exact one takes a value per point."
    raise InputError(
        f"`per_draw` has {counted(n_draws, 'draw')}, but the posterior has {weights.n_sample:,} "
        f"({counted(weights.n_chain, 'chain')} of {weights.n_draw:,}), so they cannot be paired. "
        + remedy
    )


def warn_if_exact(prediction: Scored, loss: Cost) -> None:
    """Say that random values beside an exact posterior would pass for exact."""
    if prediction.weights.kind == "exact" and FEW_HYPOTHESES < prediction.n_sample == loss.n_draws:
        warn(
            "On an exact posterior, `per_draw` is taken as a fixed function of the hypothesis. If "
            "it holds random draws, their noise passes for exact: use a sampled posterior."
        )

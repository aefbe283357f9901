"""How much a realised loss would vary by chance, were outcomes drawn as forecast."""

import numpy as np

from bayesdec._decision.decided import Decided
from bayesdec._loss.tabular import TabularLoss

_FEWEST = 1000  # outcomes that are simulated for a row


def loss_variance(
    state: Decided, other: np.ndarray | None = None, weight: np.ndarray | None = None
) -> np.ndarray:
    """Return the variance (obs,) of each choice's loss, or of its difference from another's.

    A class whose rows have a `weight` was sampled that much less, and so adds that much more.
    """
    loss = state.loss
    if not isinstance(loss, TabularLoss):
        return _simulated(state, other, weight)
    with np.errstate(invalid="ignore"):
        by_outcome = loss.by_outcome(state.choice) - (
            0 if other is None else loss.by_outcome(other)
        )
    return _variance(
        by_outcome, state.prediction.average().probability, 1.0 if weight is None else weight
    )


def _simulated(state: Decided, other: np.ndarray | None, weight: np.ndarray | None) -> np.ndarray:
    prediction, rng = state.prediction, np.random.default_rng(0)
    repeats = -(-_FEWEST // prediction.n_sample)
    draws, variance = np.tile(np.arange(prediction.n_sample), repeats), np.empty(prediction.n_obs)

    def work(rows: slice) -> None:
        weights = prediction.weights.of(rows).values()[:, draws] / repeats
        with np.errstate(all="ignore"):
            outcome = prediction.source.block(rows, draws).simulate(rng)
            heaviest = np.take_along_axis(outcome, weights.argmax(axis=1)[:, None], axis=1)
            outcome = np.where(weights > 0, outcome, heaviest)  # the others may be undefined
            losses = state.loss.realized(outcome, rows, state.choice[rows], draws)
            if other is not None:
                losses = losses - state.loss.realized(outcome, rows, other[rows], draws)
        variance[rows] = _variance(losses, weights, 1.0 if weight is None else weight[outcome])

    prediction.for_each_block(work, "Simulating outcomes", n_sample=len(draws), is_seeded=True)
    return variance


def _variance(values: np.ndarray, p: np.ndarray, weight: np.ndarray | float) -> np.ndarray:
    values = np.where(np.isfinite(values), values, 0.0)
    return (weight * p * (values - (p * values).sum(axis=1, keepdims=True)) ** 2).sum(axis=1)

"""Whether parameters that fit the training data equally well also predict alike."""

import numpy as np

from bayesdec._base.errors import NoEstimateError, listing
from bayesdec._families.numbers.numeric import Numeric
from bayesdec._predictive.scored import Scored

# By the value of `using`.
ESTIMATES = {
    "map": "MAP",
    "mle": "MLE",
    "marginal_map": "marginal MAP",
    "marginal_mle": "marginal MLE",
}

_UNSETTLED = 1e-4  # a gap between the probabilities of equally good estimates that matters


def require_determined(name: str, equals: Scored) -> None:
    """Refuse rows on which equally good estimates, the draws of `equals`, predict differently."""
    unsettled = (disagreement(equals, logs=False)[1] > _UNSETTLED).any(axis=1)
    if unsettled.any():
        raise NoEstimateError(
            f"There is no single {name} prediction for rows {listing(equals.obs[unsettled])}: "
            "parameters that fit the training data equally well disagree there. Such rows belong "
            "to a group without training rows, or break a collinearity of the training features."
        )


def disagreement(equals: Scored, *, logs: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest value over the draws and their range, each (obs, value)."""
    width = 2 if equals.classes is None else equals.n_value
    largest, gap = (np.empty((equals.n_obs, width)) for _ in range(2))

    def work(rows: slice) -> None:
        block = equals.source.block(rows)
        if equals.classes is None:
            values = _telling_moments(block, logs=logs)
        else:
            values = block.log_probabilities() if logs else block.probabilities()
        largest[rows] = values.max(axis=2)
        with np.errstate(invalid="ignore"):
            gap[rows] = np.where(np.isfinite(values).all(axis=2), np.ptp(values, axis=2), 0.0)

    equals.for_each_block(work, "Checking the estimate")
    return largest, gap


def _telling_moments(block: Numeric, *, logs: bool) -> np.ndarray:
    """Return what stands for a number's probabilities: it moves as far, and saturates alike."""
    with np.errstate(all="ignore"):
        centre, scale = np.broadcast_arrays(*block.rough())
        at = centre[..., :1] + scale[..., :1] * np.array([[-1.0], [1.0]])
        return np.repeat(2 * np.log(scale), 2, axis=1) if logs else block.tails(at)[0]

"""Leave-one-out: each training row under the posterior that the other rows give."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesdec._base.arrays import read_only, refuse_rows
from bayesdec._base.errors import listing, warn
from bayesdec._numerics.psis import highest_k, psis, require_draws
from bayesdec._predictive.scored import Scored
from bayesdec._predictive.weights import Weights

_KEPT = 2**24  # weights that are kept; more are smoothed again on each pass


def loo_by_psis(training: Scored, codes: np.ndarray) -> Scored:
    """Reweight sampled draws, and warn where that is unreliable."""
    source, n_obs, n_sample = training.source, training.n_obs, training.n_sample
    require_draws(n_sample)
    training.validate()
    pareto_k = np.empty(n_obs)
    kept = np.empty((n_obs, n_sample)) if n_obs * n_sample <= _KEPT else None

    def work(rows: slice) -> None:
        own = source.block(rows).log_density(codes[rows])
        remedy = "So these are not draws from this model's posterior."
        refuse_rows(
            np.isinf(own), training.obs[rows], "A draw rules out the observed outcome", remedy
        )
        smoothed, pareto_k[rows] = psis(own - _logs(training))
        if kept is not None:
            kept[rows] = smoothed

    training.for_each_block(work, "Smoothing weights", in_order=True)
    limit = highest_k(n_sample)
    if (high := pareto_k > limit).any():
        warn(
            f"Pareto k exceeds {limit:.2g} for {high.sum()} rows, {listing(training.obs[high])}, "
            "so their leave-one-out predictions are unreliable. Use bd.cross_validate."
        )
    if kept is None:
        return _left_out(
            training, training.weights.by_row(partial(_smoothed, training, codes)), pareto_k
        )
    return _left_out(training, training.weights.reweighted(kept), pareto_k)


def loo_on_grid(training: Scored, codes: np.ndarray, log_rest: np.ndarray) -> Scored:
    """Reweight an exact posterior, exactly. `log_rest` is each point's mass but for these rows."""
    from scipy.special import log_softmax

    training.require_room("Use a coarser grid.", copies=3)
    training.validate()
    own = training.collect(
        lambda rows: training.source.block(rows).log_density(codes[rows]), training.n_sample
    )
    # Sums before and after each row, since a point that it alone rules out comes back.
    others = np.zeros_like(own)
    others[1:] += np.cumsum(own[:-1], axis=0)
    others[:-1] += np.cumsum(own[:0:-1], axis=0)[::-1]
    log_weights = log_softmax(log_rest + others, axis=1)
    return _left_out(training, training.weights.reweighted(log_weights), np.zeros(len(codes)))


def _left_out(training: Any, weights: Weights, pareto_k: np.ndarray) -> Scored:
    return replace(training, weights=weights, pareto_k=read_only(pareto_k))


def _smoothed(training: Scored, codes: np.ndarray, rows: slice) -> np.ndarray:
    return psis(training.source.block(rows).log_density(codes[rows]) - _logs(training))[0]


def _logs(training: Scored) -> np.ndarray | float:
    """Return the log-weights that the draws have before any row is left out."""
    return 0.0 if training.weights.are_equal else training.weights.logs()

"""Leave-one-out: each training row under the posterior that the other rows give."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesdec._base.arrays import read_only, refuse_rows
from bayesdec._base.errors import InputError, listing, warn
from bayesdec._forecast.forecasting import Forecasting
from bayesdec._predictive.prediction import LeftOut
from bayesdec._predictive.scored import Scored
from bayesdec._predictive.source import Source
from bayesdec._predictive.weights import Weights

_FEWEST_DRAWS = 25  # PSIS fits a tail of at least five draws, a fifth of all
_KEPT = 2**24  # weights that are kept; more are smoothed again on each pass


def loo_by_psis(training: Scored, codes: np.ndarray) -> Scored:
    """Reweight sampled draws, and warn where that is unreliable."""
    source, n_obs, n_sample = training.source, training.n_obs, training.n_sample
    if n_sample < _FEWEST_DRAWS:
        raise InputError(f"PSIS needs at least {_FEWEST_DRAWS} draws, got {n_sample}.")
    training.validate()
    pareto_k = np.empty(n_obs)
    kept = np.empty((n_obs, n_sample)) if n_obs * n_sample <= _KEPT else None

    def work(rows: slice) -> None:
        own = source.block(rows).log_density(codes[rows])
        remedy = "So these are not draws from this model's posterior."
        refuse_rows(
            np.isinf(own), training.obs[rows], "A draw rules out the observed outcome", remedy
        )
        smoothed, pareto_k[rows] = _psis(own)
        if kept is not None:
            kept[rows] = smoothed

    training.for_each_block(work, "Smoothing weights", in_order=True)
    limit = _highest_k(n_sample)
    if (high := pareto_k > limit).any():
        warn(
            f"Pareto k exceeds {limit:.2g} for {high.sum()} rows, {listing(training.obs[high])}, "
            "so their leave-one-out predictions are unreliable. Use bd.cross_validate."
        )
    if kept is None:
        return _left_out(
            training, training.weights.by_row(partial(_smoothed, source, codes)), pareto_k
        )
    return _left_out(training, training.weights.reweighted(kept), pareto_k)


def loo_on_grid(
    training: Scored, codes: np.ndarray, log_prior: np.ndarray, log_likelihood: np.ndarray
) -> Scored:
    """Reweight an exact posterior, exactly."""
    from scipy.special import log_softmax

    training.require_room("Use a coarser grid.", copies=3)
    training.validate()
    own = training.collect(
        lambda rows: training.source.block(rows).log_density(codes[rows]), training.n_sample
    )
    # Sums before and after each row, since a point that it alone rules out comes back.
    others, total = np.zeros_like(own), own.sum(axis=0)
    others[1:] += np.cumsum(own[:-1], axis=0)
    others[:-1] += np.cumsum(own[:0:-1], axis=0)[::-1]
    other_variables = np.subtract(
        log_likelihood, total, out=np.zeros_like(total), where=total > -np.inf
    )
    log_weights = log_softmax(log_prior + other_variables + others, axis=1)
    return _left_out(training, training.weights.reweighted(log_weights), np.zeros(len(codes)))


def _left_out(training: Scored, weights: Weights, pareto_k: np.ndarray) -> Scored:
    if isinstance(training, Forecasting):
        return replace(training, weights=weights, pareto_k=read_only(pareto_k))
    labels: Any = training.classes, training.obs
    return LeftOut(training.source, weights, *labels, pareto_k=read_only(pareto_k))


def _smoothed(source: Source, codes: np.ndarray, rows: slice) -> np.ndarray:
    return _psis(source.block(rows).log_density(codes[rows]))[0]


def _highest_k(n_sample: int) -> float:
    return min(0.7, 1 - 1 / np.log10(n_sample))


def _psis(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return normalised log-weights (obs, sample), and Pareto k.

    k describes the shape of the weights' tail, however low that tail lies. Where the largest of S
    weights is below √S / 2 times their mean, no draw dominates, so a high k is passed over.
    """
    from arviz_stats.base import array_stats
    from scipy.special import log_softmax

    n_sample = log_likelihood.shape[1]
    log_weights, pareto_k = log_softmax(-log_likelihood, axis=1), np.zeros(len(log_likelihood))
    is_bounded = np.exp(log_weights.max(axis=1)) * n_sample <= np.sqrt(n_sample) / 2
    for i in np.flatnonzero(np.ptp(log_likelihood, axis=1) > 1e-6):
        try:
            with np.errstate(all="ignore"):
                smoothed, k = array_stats.psislw(log_likelihood[i].copy(), r_eff=1.0, axis=-1)
        except ValueError:  # the largest weights are all equal, so there is no tail
            continue
        if is_bounded[i] and not k <= _highest_k(n_sample):
            continue
        pareto_k[i] = np.inf if np.isnan(k) else k
        if np.isfinite(smoothed).all():
            log_weights[i] = smoothed
    return log_softmax(log_weights, axis=1), pareto_k

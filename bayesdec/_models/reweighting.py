"""Other posteriors from the same draws: with a row left out, or the prior raised to a power."""

import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy
import xarray as xr

from bayesdec._core.arrays import read_only, refuse_rows
from bayesdec._core.errors import InputError, listing, warn
from bayesdec._core.numerics.stats import highest_k, psis, require_draws
from bayesdec._core.weights import Weights
from bayesdec._models.engine import Engine
from bayesdec._models.theta import SamplerResult, Theta, group_of
from bayesdec._predictions.state import PredictionState

if TYPE_CHECKING:
    from bayesdec._models.graph.snapshot import Snapshot

_KEPT = 2**24  # weights that are kept; more are smoothed again on each pass
_FEWEST_EFFECTIVE = 50


def loo_by_psis(training: PredictionState, codes: np.ndarray) -> PredictionState:
    """Reweight sampled draws, and warn where that is unreliable."""
    source, n_obs, n_sample = training.source, training.n_obs, training.n_sample
    require_draws(n_sample)
    training.validate()
    pareto_k = np.empty(n_obs)
    kept = np.empty((n_obs, n_sample)) if n_obs * n_sample <= _KEPT else None

    def work(rows: slice) -> None:
        own = source.block(rows).log_density(codes[rows])
        remedy = "It is simulated, and has no `logp` for one row. Use bd.cross_validate."
        refuse_rows(np.isnan(own), training.obs[rows], "The outcome has no density", remedy)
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


def loo_on_grid(
    training: PredictionState, codes: np.ndarray, log_rest: np.ndarray
) -> PredictionState:
    """Reweight an exact posterior, exactly. `log_rest` is each point's mass but for these rows."""
    training.require_room("Use a coarser grid.", copies=3)
    training.validate()
    own = training.collect(
        lambda rows: training.source.block(rows).log_density(codes[rows]), training.n_sample
    )
    # Sums before and after each row, since a point that it alone rules out comes back.
    others = np.zeros_like(own)
    others[1:] += np.cumsum(own[:-1], axis=0)
    others[:-1] += np.cumsum(own[:0:-1], axis=0)[::-1]
    log_weights = scipy.special.log_softmax(log_rest + others, axis=1)
    return _left_out(training, training.weights.reweighted(log_weights), np.zeros(len(codes)))


def _left_out(training: PredictionState, weights: Weights, pareto_k: np.ndarray) -> PredictionState:
    return replace(training, weights=weights, pareto_k=read_only(pareto_k))


def _smoothed(training: PredictionState, codes: np.ndarray, rows: slice) -> np.ndarray:
    return psis(training.source.block(rows).log_density(codes[rows]) - _logs(training))[0]


def _logs(training: PredictionState) -> np.ndarray | float:
    """Return the log-weights that the draws have before any row is left out."""
    return 0.0 if training.weights.are_equal else training.weights.logs()


class Scaling(NamedTuple):
    """What became of a fit's prior."""

    power: float
    names: list[str]  # of the parameters and Potentials whose density was raised to it
    log_prior: np.ndarray  # (sample,) their density as it was written
    log_weights: np.ndarray  # (1, sample) that the draws came with
    pareto_k: float = 0.0


def read_prior(engine: Engine, theta: Theta) -> Scaling:
    """Evaluate the top-level priors, and warn of those that cannot react."""
    from bayesdec._models.graph.density import log_terms, over_points

    model = copy.copy(engine.model)
    names, model.potentials = _top_level(model)
    read = list(
        dict.fromkeys(
            [*names, *model.parents([v for n in names for v in model.free[n].owner.inputs])]
        )
    )
    if missing := [name for name in read if name not in theta.names]:
        raise InputError(
            f"The draws lack {listing(missing)}, whose prior is to be scaled. Keep every free "
            "variable when sampling."
        )
    values = [engine.as_sampled(theta, name) for name in read]

    def terms(at: dict) -> list:
        return [t.sum() for t in log_terms(model, names, potentials=True, likelihood=False, at=at)]

    found = over_points(model, read, terms)(*values) if names else []
    logs = np.array([np.broadcast_to(each, theta.weights.n_sample) for each in found], float)
    logs, counts = logs.reshape(-1, theta.weights.n_sample), theta.weights.logs()[0] > -np.inf
    labels = [*names, *(potential.name for potential in model.potentials)]
    if bad := [
        n for n, own in zip(labels, logs, strict=True) if not np.isfinite(own[counts]).all()
    ]:
        raise InputError(
            f"The prior density of {listing(bad)} is zero or infinite at some draws, so they "
            "cannot be reweighted. Check that they are this model's, or sample again."
        )
    shaped = model.parents(model.potentials)
    flat = [
        name
        for name, own, log in zip(names, values, logs, strict=False)
        if name not in shaped and np.ptp(log[counts]) < 1e-9 and (own != own[:1]).any()
    ]
    if flat or not names:
        warn(
            f"The prior of {listing(flat or model.free)} is flat, so no power changes it. Choices "
            "that stay the same may still rest on its range or scale: refit with another."
        )
    return Scaling(
        1.0, labels, np.where(np.isfinite(logs), logs, 0.0).sum(axis=0), theta.weights.logs()
    )


def _top_level(model: "Snapshot") -> tuple[list[str], list[Any]]:
    """List the parameters whose prior has no learned scale, and the Potentials of those alone.

    Standardised effects and missing values are left out, like the centred effects that they equal.
    """
    from bayesdec._models.graph.potentials import with_likelihood
    from bayesdec._models.graph.random import unwrapped
    from bayesdec._models.optimize.hierarchy import find_hierarchies, is_only_shifted, spread_of

    def is_standard(name: str) -> bool:
        return bool(np.isin(model.evaluate(spread_of(unwrapped(model.free[name]))), [0, 1]).all())

    effects = {each.name for each in find_hierarchies(model, scalars=True)}
    missing = {f"{name}_unobserved" for name in model.imputed()}
    roots = [
        name
        for name, rv in model.free.items()
        if name not in missing
        if not model.parents(rv.owner.inputs) or is_only_shifted(model, unwrapped(rv))
    ]
    names = [name for name in roots if not (name in effects and is_standard(name))]
    with_data = with_likelihood(model)
    kept = [
        p
        for p in model.potentials
        if p.name not in with_data and set(model.parents([p])) <= set(names)
    ]
    if others := [p.name for p in model.potentials if p not in kept]:
        warn(
            f"The Potentials {listing(others)} may hold likelihood or read group effects, so they "
            'are not scaled. If they are priors, put "prior" in their names, or refit with them '
            "multiplied by the power."
        )
    return names, kept


def with_power(engine: Engine, scaling: Scaling) -> Engine:
    """Return an engine whose MAP has the scaled prior."""
    engine = copy.copy(engine)
    model = engine.model = copy.copy(engine.model)
    terms = model.free | {potential.name: potential for potential in model.potentials}
    model.powers = {terms[name]: scaling.power for name in scaling.names}
    return engine


def by_psis(theta: Theta, scaling: Scaling) -> tuple[Theta, Scaling]:
    """Weigh sampled draws for the scaled prior, and warn if they do not reach its posterior."""
    require_draws(n_sample := theta.weights.n_sample)
    (log_weights,), (pareto_k,) = psis(
        (1 - scaling.power) * scaling.log_prior[None] - scaling.log_weights
    )
    size, limit = 1 / np.exp(2 * log_weights).sum(), highest_k(n_sample)
    if pareto_k > limit or size < min(_FEWEST_EFFECTIVE, n_sample / 10):
        warn(
            f"The draws do not reach the posterior under the prior's power {scaling.power:g}: "
            f"Pareto k is {pareto_k:.2f} (reliable up to {limit:.2g}), and the effective number "
            f"of draws is {size:.0f}. Take a power nearer 1, or refit with that prior."
        )
    weights = theta.weights.reweighted(log_weights)
    return replace(theta, weights=weights, cache={}), scaling._replace(pareto_k=float(pareto_k))


def weighted_idata(idata: SamplerResult, theta: Theta) -> xr.DataTree:
    """Give the sampler's posterior the draws' weights, as a coordinate."""
    posterior: Any = group_of(idata, "posterior")
    weight = theta.weights.values().reshape([posterior.sizes[dim] for dim in theta.sample_dims])
    return xr.DataTree.from_dict(
        {"posterior": posterior.assign_coords(weight=(theta.sample_dims, weight))}
    )

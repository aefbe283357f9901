"""Leave-one-out: each training row under the posterior that the other rows give."""

import warnings
from typing import Self

import numpy as np
import xarray as xr

from bayesdec._base.arrays import read_only, refuse_rows
from bayesdec._base.blocks import for_each_block
from bayesdec._base.errors import InputError, listing, warn
from bayesdec._base.labels import labelled
from bayesdec._inference.engine import Rows
from bayesdec._io.record import Record
from bayesdec._predictive.predictive import Predictive
from bayesdec._predictive.source import Block, DerivedSource, Source

_FEWEST_DRAWS = 25  # PSIS fits a tail of at least five draws, a fifth of all
_KEPT = 2**24  # weights that are kept; more are smoothed again on each pass


class LooPredictive(Predictive):
    """A `Predictive` of the training rows, each left out. See `Fit.loo_predictive`.

    Examples
    --------
    >>> import bayesdec as bd, numpy as np, pymc as pm, xarray as xr
    >>> with pm.Model() as model:
    ...     y = pm.Bernoulli("y", pm.Beta("p", 9, 9), observed=[1, 1, 0])
    >>> p = np.random.default_rng(0).beta(11, 10, size=(4, 1000))
    >>> loo = bd.Fit(model, xr.Dataset({"p": (("chain", "draw"), p)})).loo_predictive()
    >>> bool(loo.pareto_k.max() < 0.7)
    True
    """

    _pareto_k: np.ndarray

    @property
    def pareto_k(self) -> xr.DataArray:
        """PSIS's diagnostic, (obs): unreliable above 0.7; 0 where nothing needed smoothing."""
        return labelled(self._pareto_k, "pareto_k", obs=self._obs)

    def _store(self, record: Record, *, draws: bool) -> None:
        super()._store(record, draws=draws)
        record.put("pareto_k", self._pareto_k, "obs")

    @classmethod
    def _restore(cls, record: Record) -> Self:
        self = super()._restore(record)
        self._pareto_k = read_only(record["pareto_k"])
        return self


class _Reweighted(DerivedSource):
    """The training rows, with weights for each that divide its own likelihood out."""

    def __init__(self, base: Source, codes: np.ndarray, log_weights: np.ndarray | None) -> None:
        super().__init__(base)
        self.codes, self.log_weights, self.row_weighted = codes, log_weights, True

    def derive(self, block: Block, rows: slice) -> Block:
        log_weights = self._log_weights_of(rows)
        if log_weights is None:
            log_weights = _psis(_own_log_likelihood(block, self.codes[rows]))[0]
        return Block(block.link, block.scores, log_weights)

    def take(self, samples: np.ndarray) -> Source:
        return self.base.take(samples)


def loo_by_psis(rows: Rows, codes: np.ndarray) -> LooPredictive:
    """Reweight sampled draws, and warn where that is unreliable."""
    source = rows.source
    if source.n_sample < _FEWEST_DRAWS:
        raise InputError(f"PSIS needs at least {_FEWEST_DRAWS} draws, got {source.n_sample}.")
    Predictive._new(*rows, "sampled")._average()
    pareto_k = np.empty(source.n_obs)
    keep = source.n_obs * source.n_sample <= _KEPT
    log_weights = np.empty((source.n_obs, source.n_sample)) if keep else None

    def work(part: slice) -> None:
        own = _own_log_likelihood(source.block(part), codes[part])
        remedy = "So these are not draws from this model's posterior."
        refuse_rows(np.isinf(own), rows.obs[part], "A draw rules out the observed class", remedy)
        smoothed, pareto_k[part] = _psis(own)
        if log_weights is not None:
            log_weights[part] = smoothed

    for_each_block(source, work, "Smoothing weights", in_order=True)
    limit = min(0.7, 1 - 1 / np.log10(source.n_sample))
    if (high := pareto_k > limit).any():
        warn(
            f"Pareto k exceeds {limit:.2g} for {high.sum()} rows, {listing(rows.obs[high])}, so "
            "their leave-one-out probabilities are unreliable. Use bd.cross_validate."
        )
    return _result(rows, _Reweighted(source, codes, log_weights), pareto_k, exact=False)


def loo_on_grid(
    rows: Rows, codes: np.ndarray, log_prior: np.ndarray, log_likelihood: np.ndarray
) -> LooPredictive:
    """Reweight an exact posterior, exactly."""
    from scipy.special import log_softmax

    own = Predictive._new(*rows, "exact")._materialize(logs=True)[np.arange(len(codes)), codes]
    # Sums before and after each row, since a point that it alone rules out comes back.
    others, total = np.zeros_like(own), own.sum(axis=0)
    others[1:] += np.cumsum(own[:-1], axis=0)
    others[:-1] += np.cumsum(own[:0:-1], axis=0)[::-1]
    other_variables = np.subtract(
        log_likelihood, total, out=np.zeros_like(total), where=total > -np.inf
    )
    log_weights = log_softmax(log_prior + other_variables + others, axis=1)
    source = _Reweighted(rows.source, codes, log_weights)
    return _result(rows, source, np.zeros(len(codes)), exact=True)


def _result(rows: Rows, source: Source, pareto_k: np.ndarray, *, exact: bool) -> LooPredictive:
    result = LooPredictive._new(source, rows.outcomes, rows.obs, "exact" if exact else "sampled")
    result._pareto_k = read_only(pareto_k)
    return result


def _own_log_likelihood(block: Block, codes: np.ndarray) -> np.ndarray:
    return block.log_probabilities()[np.arange(len(codes)), codes]


def _psis(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return normalised log-weights (obs, sample), and Pareto k."""
    from arviz_stats.base import array_stats
    from scipy.special import log_softmax

    log_weights, pareto_k = -log_likelihood, np.zeros(len(log_likelihood))
    for i in np.flatnonzero(np.ptp(log_likelihood, axis=1) > 1e-6):
        with warnings.catch_warnings(action="ignore"):
            try:
                smoothed, k = array_stats.psislw(log_likelihood[i].copy(), r_eff=1.0, axis=-1)
            except ValueError:  # the largest weights are all equal, so there is no tail
                continue
        pareto_k[i] = np.inf if np.isnan(k) else k
        if np.isfinite(smoothed).all():
            log_weights[i] = smoothed
    return log_softmax(log_weights, axis=1), pareto_k

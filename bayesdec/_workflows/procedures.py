"""The risk of MLE, MAP and Bayes as procedures, refitted on every training set."""

import math
from collections.abc import Iterator
from typing import cast

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from bayesdec._core.arrays import EPS, as_count, read_only
from bayesdec._core.blocks import progress
from bayesdec._core.errors import InputError, listing, require_type
from bayesdec._core.numerics.lattice import compositions
from bayesdec._core.numerics.ties import last_least
from bayesdec._core.options import require_memory
from bayesdec._core.result import state_of, wrap
from bayesdec._core.tables import Table
from bayesdec._decisions.loss.matrices.matrix import LossMatrix
from bayesdec._distributions.categorical import Categorical, Identity, Log
from bayesdec._evaluation.risk.classifiers import (
    Criterion,
    probability_costs,
    read_criterion,
    weighted_sum,
)
from bayesdec._evaluation.risk.table import RiskTable, RiskTableState
from bayesdec._evaluation.risk.truth import read_truth, truth_labels
from bayesdec._models.grid.fit import GridFit, GridFitState
from bayesdec._models.theta import Theta
from bayesdec._predictions.classes.state import PredictiveState

_PROCEDURES = ["mle", "map", "bayes"]
_PASS = 2**21  # training sets × grid points refitted at a time


def procedure_risk(
    fit: GridFit,
    loss: LossMatrix | str | None = None,
    data: Table | None = None,
    *,
    truths: xr.Dataset | None = None,
    n_sets: int = 200,
    max_enumerated: int = 20_000,
    random_seed: int | np.random.Generator | None = None,
) -> RiskTable:
    """Compute the risk of fitting by MLE, MAP or Bayes, and then deciding.

    For each truth, the labels of the model's training rows are drawn anew, all three are
    refitted on the grid, and their decisions are judged under that truth. The labels that
    the model holds play no part. Under ``fit.prior``, Bayes has the least Bayes risk.

    Parameters
    ----------
    fit : GridFit
        Supplies the training inputs, the grid and the prior.
    loss : LossMatrix, "log" or "brier", optional
        By default the 0-1 loss.
    data : mapping or DataFrame, optional
        The rows to decide on; by default the training inputs.
    truths : Dataset, optional
        The true parameter values, from `grid`; by default the fit's grid.
    n_sets : int, default 200
        Training sets simulated per truth, if there are too many to enumerate.
    max_enumerated : int, default 20000
        Up to this many distinct training sets, the risk is exact. Rows with equal inputs are
        interchangeable, so n coin tosses make only n + 1 sets.
    random_seed : int or Generator, optional
        Seeds the simulation.

    Returns
    -------
    RiskTable
        With the rules ``"mle"``, ``"map"`` and ``"bayes"``, and a ``standard_error`` if simulated.

    Examples
    --------
    >>> import bayesdec as bd, numpy as np, pymc as pm
    >>> with pm.Model() as model:
    ...     y = pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=[0, 1, 1])
    >>> fit = bd.fit_grid(model, bd.grid(p=np.linspace(0, 1, 61)))
    >>> bd.procedure_risk(fit, "brier").bayes_rule(fit.prior)
    'bayes'
    """
    require_type(fit, GridFit, "fit", "Make one with bd.fit_grid(model, thetas).")
    n_sets = as_count(n_sets, "n_sets", low=2)
    max_enumerated = as_count(max_enumerated, "max_enumerated", low=0)
    fitted = cast(GridFitState, state_of(fit))
    observed = fitted.engine.model.observed
    if len(observed) > 1:
        raise InputError(
            f"The model observes {listing(observed)}, but only class labels can be drawn anew. "
            "Use a model with one observed variable."
        )
    fitted.require_own_outcomes("Drawing the labels anew")
    truth, share = read_truth(fit.predictive(data, "bayes" if truths is None else truths), None)
    train = _training(fitted, fitted.require_posterior())
    true_train = train if truths is None else _training(fitted, fitted.read_theta(truths))
    both = np.concatenate([train, true_train], axis=2)
    _, first, kinds = np.unique(both, axis=0, return_index=True, return_inverse=True)
    seen = fitted.engine.giving("classes").labelled_rows(fitted.require_posterior())[1]
    repeats = np.bincount(kinds, seen.sum(axis=1) if seen.ndim == 2 else None).astype(int)
    train, true_train = train[first], true_train[first]

    refit = _Refit(fitted, train, fitted.predict(data, "bayes"), read_criterion(loss, truth))
    p = (truth.all_draws() * share[:, None, None]).reshape(-1, true_train.shape[2])
    n_outcome = train.shape[1]
    total = math.prod(math.comb(int(n) + n_outcome - 1, n_outcome - 1) for n in repeats)
    step = max(1, _PASS // max(train.shape[2], *p.shape))
    error = None
    n_tried = total if total <= max_enumerated else n_sets
    require_memory(
        64.0 * n_tried * n_outcome,
        f"Refitting on {n_tried:,} training sets",
        "Lower `n_sets` or `max_enumerated`.",
    )
    if total <= max_enumerated:
        risk = np.zeros((p.shape[1], len(_PROCEDURES)))
        with progress(total, "Refitting", "set") as bar:
            for counts in _all_sets(repeats, n_outcome, step):
                chance = _chances(counts, true_train)
                for j, costs in enumerate(refit(counts)):
                    mean_costs = np.where(p > 0, weighted_sum(chance, costs.T).T, 0.0)
                    risk[:, j] += (p * mean_costs).sum(axis=0)
                bar.update(len(counts))
    else:
        rng = np.random.default_rng(random_seed)
        risk, error = _simulate(refit, p, true_train, repeats, n_sets, step, rng)
    rules = pd.Index(_PROCEDURES)
    return wrap(RiskTable, RiskTableState(read_only(risk), truth_labels(truth), rules, error))


def _training(fitted: GridFitState, theta: Theta) -> np.ndarray:
    """Return the training rows' log-probabilities, (obs, outcome, point)."""
    return fitted.engine.giving("classes").labelled_rows(theta)[0].all_draws(logs=True)


class _Refit:
    """From training sets, as counts (set, row, outcome), to costs (obs × outcome, set)."""

    def __init__(
        self, fitted: GridFitState, train: np.ndarray, test: PredictiveState, criterion: Criterion
    ) -> None:
        self.train, self.criterion, self.grid = train, criterion, fitted.grid
        self.p = test.all_draws()
        self.plug_ins = self._costs(Log(test.all_draws(logs=True)))

    def _costs(self, block: Categorical) -> np.ndarray:
        costs = probability_costs(block, self.criterion, slice(None), 8 * EPS)
        return costs.reshape(-1, costs.shape[2])

    def __call__(self, counts: np.ndarray) -> list[np.ndarray]:
        likelihood = _log_likelihood(counts, self.train)
        density = likelihood + self.grid.log_prior
        # Data that no point of the grid can produce leave the prior as it was.
        density[np.isneginf(density).all(axis=1)] = self.grid.log_prior
        posterior = scipy.special.softmax(density + self.grid.log_volume, axis=1)
        return [
            self.plug_ins[:, last_least(-self.grid.within_support(likelihood))],
            self.plug_ins[:, last_least(-density)],
            self._costs(Identity(np.tensordot(self.p, posterior.T, axes=1))),
        ]


def _log_likelihood(counts: np.ndarray, log_p: np.ndarray) -> np.ndarray:
    flat = counts.reshape(len(counts), -1).astype(float)
    return -weighted_sum(flat.T, -log_p.reshape(flat.shape[1], -1))


def _chances(counts: np.ndarray, log_p: np.ndarray) -> np.ndarray:
    """Return the probability (set, truth) of each training set."""
    orderings = scipy.special.gammaln(counts.sum(axis=2) + 1).sum(axis=1) - scipy.special.gammaln(
        counts + 1
    ).sum(axis=(1, 2))
    return np.exp(orderings[:, None] + _log_likelihood(counts, log_p))


def _all_sets(repeats: np.ndarray, n_outcome: int, step: int) -> Iterator[np.ndarray]:
    """Yield every way to share each distinct row's repeats among the outcomes."""
    ways = [compositions(n, n_outcome) for n in repeats]
    total = math.prod(map(len, ways))
    for start in range(0, total, step):
        picks = np.unravel_index(np.arange(start, min(start + step, total)), list(map(len, ways)))
        yield np.stack([way[pick] for way, pick in zip(ways, picks, strict=True)], axis=1)


def _simulate(
    refit: _Refit,
    p: np.ndarray,
    true_train: np.ndarray,
    repeats: np.ndarray,
    n_sets: int,
    step: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    risk, error = (np.empty((p.shape[1], len(_PROCEDURES))) for _ in range(2))
    with progress(len(risk), "Refitting", "truth") as bar:
        for t in range(len(risk)):
            chances = np.exp(true_train[..., t])
            chances /= chances.sum(axis=1, keepdims=True)
            parts = []
            for start in range(0, n_sets, step):
                counts = rng.multinomial(
                    repeats, chances, (min(step, n_sets - start), len(repeats))
                )
                parts.append([weighted_sum(p[:, [t]], costs)[0] for costs in refit(counts)])
            risks = np.concatenate(parts, axis=1)
            risk[t] = risks.mean(axis=1)
            with np.errstate(invalid="ignore"):
                error[t] = np.where(np.isinf(risk[t]), np.inf, risks.std(axis=1, ddof=1))
            bar.update()
    return risk, error / np.sqrt(n_sets)

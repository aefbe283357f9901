"""Summarising a posterior, and warning when its draws cannot be trusted."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._core.errors import listing, warn
from bayesdec._core.numerics import stats
from bayesdec._core.numerics.convergence import (
    FEWEST_DRAWS,
    diagnostics,
    mixing_faults,
    r_hat_and_ess,
)
from bayesdec._core.weights import systematic_resample
from bayesdec._models.theta import SamplerResult, Theta, group_of


def summarize(theta: Theta, hdi_prob: float) -> pd.DataFrame:
    """Tabulate each scalar parameter."""
    labels, values = _flatten(theta)
    if theta.weights.are_equal:
        draws = values.reshape(len(values), theta.weights.n_chain, -1)
        mean, sd = values.mean(axis=1), values.std(axis=1, ddof=min(1, theta.weights.n_sample - 1))
    else:
        weights = theta.weights.values()[0]
        draws = values[:, None, systematic_resample(weights, 10_000)]
        mean = values @ weights
        sd = np.sqrt((values - mean[:, None]) ** 2 @ weights)
    low, high = stats.hdi(draws, hdi_prob).T
    columns = {"mean": mean, "sd": sd, "hdi_low": low, "hdi_high": high}
    if theta.weights.kind == "sampled" and theta.weights.are_equal:
        columns |= diagnostics(draws)
    return pd.DataFrame(columns, index=pd.Index(labels, name="parameter"))


def warn_about_sampling(
    idata: SamplerResult, theta: Theta, free: list[str], discrete: Collection[str] = ()
) -> None:
    """Give one warning for divergences, chains that never moved, high R-hat and low ESS."""
    faults, weights = [], theta.weights
    sampler: Any = group_of(idata, "sample_stats") or {}
    if "diverging" in sampler and sampler["diverging"].any():
        faults.append(f"there were {int(sampler['diverging'].sum())} divergences")
    stuck = [
        name
        for name in theta.names
        if name in free and name not in discrete and weights.n_draw > 1
        if _is_stuck(theta.array(name).reshape(weights.n_chain, weights.n_draw, -1))
    ]
    if stuck:
        faults.append(f"a chain never moved in {listing(stuck, 3)}")
    faults += _slow_mixing(theta, [name for name in theta.names if name in free] or theta.names)
    if faults:
        warn(
            f"The draws may not represent the posterior: {'; '.join(faults)}. "
            f"{_advice(sampler, is_stuck=bool(stuck))}; fit.summary() has the details."
        )


def _slow_mixing(theta: Theta, names: list[str]) -> list[str]:
    """Word any high R-hat and low ESS."""
    shape = (theta.weights.n_chain, theta.weights.n_draw, -1)
    found = [r_hat_and_ess(theta.array(name).reshape(shape).transpose(2, 0, 1)) for name in names]
    r_hat, ess = np.concatenate([np.empty((2, 0)), *found], axis=1)
    if theta.weights.n_draw < FEWEST_DRAWS:
        ess = np.where(np.ptp(_flatten(theta, names)[1], axis=1), theta.weights.n_sample, np.nan)
    return mixing_faults(r_hat, ess, lambda at: listing(np.array([*theta.scalars(names)])[at], 3))


def _is_stuck(draws: np.ndarray) -> bool:
    """Tell whether some chain of an array (chain, draw, any) repeats its first draw throughout."""
    return bool(draws.size and (draws == draws[:, :1]).all(axis=(1, 2)).any())


def _advice(sampler: Collection[str], *, is_stuck: bool) -> str:
    """Fit the remedy to the method, which the names of its statistics give away."""
    if is_stuck:
        return "Check the model's density at the start, with model.debug(), and sample again"
    if "diverging" in sampler:
        return "Sample longer, raise `target_accept` or reparametrise"
    if "log_marginal_likelihood" in sampler:
        return "Give SMC more particles, with `draws`"
    if sampler:
        return "Sample longer, or reparametrise"
    return "Use more draws: sample longer or, from an approximation, simply draw more"


def _flatten(theta: Theta, names: list[str] | None = None) -> tuple[list[str], np.ndarray]:
    columns = theta.scalars(names)
    return list(columns), np.array(list(columns.values()), float).reshape(
        -1, theta.weights.n_sample
    )

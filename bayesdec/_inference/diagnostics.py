"""Summarising a posterior, and warning when its draws cannot be trusted."""

from typing import Any

import numpy as np
import pandas as pd

from bayesdec._base.errors import listing, warn
from bayesdec._inference.theta import Theta, group_of
from bayesdec._numerics import stats
from bayesdec._predictive.weights import systematic_resample

_HIGHEST_R_HAT = 1.01
_LOWEST_ESS = 400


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
    if theta.weights.kind == "sampled":
        columns |= stats.diagnostics(draws)
    return pd.DataFrame(columns, index=pd.Index(labels, name="parameter"))


def warn_about_sampling(idata: Any, theta: Theta, free: list[str]) -> None:
    """Give one warning for divergences, high R-hat and low ESS."""
    faults = []
    sampler = group_of(idata, "sample_stats")
    if sampler is not None and "diverging" in sampler and sampler["diverging"].any():
        faults.append(f"there were {int(sampler['diverging'].sum())} divergences")
    labels, values = _flatten(theta, [name for name in theta.names if name in free] or None)
    varying = np.ptp(values, axis=1) > 0
    if varying.any():
        names = np.array(labels)[varying]
        found = stats.diagnostics(values[varying].reshape(len(names), theta.weights.n_chain, -1))
        r_hat, ess = found["r_hat"], np.nan_to_num(found["ess_bulk"], nan=theta.weights.n_sample)
        if (high := r_hat > _HIGHEST_R_HAT).any():
            faults.append(f"R-hat is up to {r_hat[high].max():.3f} for {listing(names[high], 3)}")
        if (low := ess < _LOWEST_ESS).any():
            faults.append(f"the ESS is as low as {ess.min():.0f} for {listing(names[low], 3)}")
    if faults:
        warn(
            f"The draws may not represent the posterior: {'; '.join(faults)}. Sample longer, raise "
            "`target_accept` or reparametrise; fit.summary() has the details."
        )


def _flatten(theta: Theta, names: list[str] | None = None) -> tuple[list[str], np.ndarray]:
    columns = theta.scalars(names)
    return list(columns), np.array(list(columns.values()), float).reshape(
        -1, theta.weights.n_sample
    )

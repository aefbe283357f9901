"""Cautious plans beside HiGHS and beside `decide`, and amounts under a budget."""

import numpy as np
import workloads
import xarray as xr
from scipy import optimize, sparse, special
from workloads import best_of

import bayesdec as bd

rng, LIMIT = np.random.default_rng(0), 120  # seconds that HiGHS gets


def beside_highs(n_obs=1000, n_sample=4000, *, from_draws):
    """A loan book, from draws of its losses or of its risks. HiGHS solves only the relaxation.

    It gets those losses, or as many simulated outcomes as `allocate` makes for itself.
    """
    p = special.expit(rng.normal(-2.8, 0.7, n_obs) + rng.normal(0, 0.4, (n_sample, 1)))
    stake, size = rng.uniform(50, 150, n_obs), n_sample if from_draws else 3 * n_sample
    lent = (1.15 * (rng.random((size, n_obs)) < np.resize(p, (size, n_obs))) - 0.15) * stake
    if from_draws:
        decision = bd.decide_draws({"refuse": 0, "lend": xr.DataArray(lent, dims=["draw", "obs"])})
    else:
        loss = bd.LossMatrix.from_actions({"refuse": 0, "lend": {0: -0.15 * stake, 1: stake}})
        decision = bd.decide(bd.Predictive.from_draws(np.stack([1 - p, p], axis=2)), loss)
    ours, plan = best_of(lambda: bd.allocate(decision, cvar=0.95))
    programme = {
        "c": np.r_[np.zeros(n_obs), 1, np.full(size, 20 / size)],
        "A_ub": sparse.hstack([lent, -np.ones((size, 1)), -sparse.eye(size)]),
        "b_ub": np.zeros(size),
        "bounds": [(0, 1)] * n_obs + [(None, None)] + [(0, None)] * size,
    }
    theirs, found = best_of(lambda: optimize.linprog(**programme, options={"time_limit": LIMIT}), 1)
    print(
        f"CVaR, {n_obs:,} rows × {size:,}: {ours:.3f} s, {plan.cvar:.0f}, a gap of {plan.gap:.0f}"
    )
    print(f"  HiGHS {theirs:.1f} s, {theirs / ours:.0f}×, {found.fun or 'unfinished'}")


def large_book(n_obs=50_000):
    work, stake = workloads.logit(n_obs), rng.uniform(50, 150, n_obs)
    fit = work.fit()
    loss = bd.LossMatrix.from_actions({"refuse": 0, "lend": {0: -0.5 * stake, 1: stake}})
    plain, _ = best_of(lambda: bd.decide(fit.predictive(work.data), loss))
    with workloads.Meter() as meter:
        plan = bd.allocate(fit.predictive(work.data), loss, cvar=0.95)
    print(
        f"CVaR, {n_obs:,} rows: {meter.seconds:.1f} s, {meter.seconds / plain:.0f} decides, "
        f"{meter.peak / 1e6:.0f} MB, a gap of {plan.gap / abs(plan.cvar):.3%}"
    )


def amounts(family, n_obs=100_000):
    work = workloads.regression(family, n_obs)
    fit, loss = work.fit(), bd.LossFunction.linear(rng.uniform(2, 9, n_obs), 1)
    plain, wished = best_of(lambda: bd.decide(fit.forecast(work.data), loss), 2)
    limits = {
        "budget": 0.7 * wished.choice.values.clip(0).sum(),
        "spend": rng.uniform(0.5, 1.5, n_obs),
    }
    ours, plan = best_of(lambda: bd.allocate(fit.forecast(work.data), loss, **limits), 1)
    print(
        f"{n_obs:,} {family} amounts: {ours:.0f} s, {ours / plain:.1f} decides, gap {plan.gap:.2g}"
    )


if __name__ == "__main__":
    bd.set_options(progressbar=False)
    beside_highs(from_draws=True)
    beside_highs(from_draws=False)
    large_book()
    amounts("normal")
    amounts("poisson")

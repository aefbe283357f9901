"""A Gaussian process and a random walk, beside PyMC's own route to a mean and a 90% interval."""

import logging
import warnings

import numpy as np
import pymc as pm
import xarray as xr
from speed import race
from workloads import CHAINS, Meter

import bayesdec as bd

rng = np.random.default_rng(0)


def posterior(**draws):
    def by_chain(name, values):
        dims = ["chain", "draw", *(f"{name}_dim_{i}" for i in range(values.ndim - 1))]
        return dims, values.reshape(CHAINS, -1, *values.shape[1:])

    dataset = xr.Dataset({name: by_chain(name, values) for name, values in draws.items()})
    return dataset.assign_coords({dim: np.arange(size) for dim, size in dataset.sizes.items()})


def ours(forecast):
    return np.vstack([forecast.mean(), forecast.quantile([0.05, 0.95]).T])


def theirs(draws, model):
    found = pm.sample_posterior_predictive(draws, model, var_names=["new"], progressbar=False)
    y = found.posterior_predictive["new"].stack(sample=["chain", "draw"]).to_numpy()
    return np.vstack([y.mean(1), np.quantile(y, [0.05, 0.95], axis=1)])


def show(title, routes):
    results = race(routes)
    _, base, _, expected = results["bayesdec"]
    print(title)
    for name, (_, best, peak, answer) in results.items():
        miss = (np.abs(answer - expected) / (expected[2] - expected[1])).mean()
        print(f"  {name:<9} {best:6.2f} s {best / base:5.1f}× {peak / 1e6:5.0f} MB, {miss:.1%} off")


def process(n_train=300, n_new=1000, n_sample=400):
    X, new = rng.uniform(0, 10, (n_train, 2)), rng.uniform(0, 10, (n_new, 2))
    draws = posterior(**{name: rng.uniform(0.8, 1.2, n_sample) for name in ("size", "ell", "sd")})

    def build():
        kernel = pm.HalfNormal("size") ** 2 * pm.gp.cov.Matern52(2, pm.Gamma("ell", 2, 1))
        gp = pm.gp.Marginal(cov_func=kernel)
        gp.marginal_likelihood("y", pm.Data("X", X), np.sin(X).sum(1), pm.HalfNormal("sd"))
        return gp

    with pm.Model() as model:
        build()
    with pm.Model() as extended:
        build().conditional("new", new, pred_noise=True)
    routes = {
        "bayesdec": lambda: ours(bd.Fit(model, draws).forecast({"X": new})),
        "PyMC": lambda: theirs(draws, extended),
    }
    show(f"Gaussian process: {n_train} training rows, {n_new:,} new, {n_sample} draws", routes)
    fit = bd.Fit(model, draws.isel(draw=slice(10)))
    for size in (2_000, 8_000, 32_000):
        with Meter() as meter:
            fit.forecast({"X": rng.uniform(0, 10, (size, 2))}).mean()
        print(f"  {size:,} new rows, 40 draws: {meter.seconds:.1f} s, {meter.peak / 1e6:.0f} MB")


def walk(n_train=200, n_new=12, n_sample=4000):
    scales = {name: rng.uniform(0.8, 1.2, n_sample) for name in ("step", "sd")}
    draws = posterior(level=rng.normal(size=(n_sample, n_train)), **scales)

    def build():
        step, sd, start = pm.HalfNormal("step"), pm.HalfNormal("sd"), pm.Normal.dist()
        level = pm.GaussianRandomWalk("level", 0, step, init_dist=start, shape=n_train)
        pm.Normal("y", level, sd, observed=np.zeros(n_train))
        return step, sd, level

    with pm.Model() as model:
        build()
    with pm.Model() as extended:
        step, sd, level = build()
        pm.Normal("new", level[-1] + pm.Normal("steps", 0, step, shape=n_new).cumsum(), sd)
    routes = {
        "bayesdec": lambda: ours(bd.Fit(model, draws).forecast(np.arange(n_new), ahead=True)),
        "PyMC": lambda: theirs(draws, extended),
    }
    show(f"Random walk: {n_train} training rows, {n_new} steps, {n_sample:,} draws", routes)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    bd.set_options(progressbar=False)
    walk()
    process()

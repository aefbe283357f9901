"""Building a Fit and finding plug-ins, the MLE against statsmodels.

Each job runs in a process of its own, after a small one has paid for the imports. Name jobs to run
only those.
"""

import subprocess
import sys
import time
import warnings
from contextlib import suppress

import numpy as np
import pymc as pm
import xarray as xr
from scipy.special import expit

import bayesdec as bd

rng = np.random.default_rng(0)


def made_up_draws(model):
    variables = {}
    for rv in model.free_RVs:
        values = rng.normal(size=(4, 1000, *rv.shape.eval()))
        dims = ["chain", "draw", *(f"{rv.name}_dim_{i}" for i in range(rv.ndim))]
        variables[rv.name] = (dims, np.abs(values) if rv.name == "s" else values)
    return xr.Dataset(variables)


def hierarchy(n_groups, n_rows):
    group, x = np.arange(n_rows) % n_groups, rng.normal(size=n_rows)
    y = rng.random(n_rows) < expit(x - 1 + rng.normal(size=n_groups)[group])
    with pm.Model() as model:
        effect = pm.Normal("a") + pm.HalfNormal("s") * pm.Normal("u", shape=n_groups)
        z = effect[pm.Data("g", group)] + pm.Normal("b") * pm.Data("x", x)
        pm.Bernoulli("y", logit_p=z, observed=y, shape=z.shape)
    return model


def network(n_rows=300):
    X = rng.normal(size=(n_rows, 3))
    y = rng.random(n_rows) < expit(3 * X[:, 0] * X[:, 1])
    with pm.Model() as model:
        hidden = pm.Data("X", X) @ pm.Normal("w", shape=(3, 8)) + pm.Normal("c", shape=8)
        z = pm.math.tanh(hidden) @ pm.Normal("v", shape=8)
        pm.Bernoulli("y", logit_p=z, observed=y, shape=z.shape)
    return model


def groups():
    model = hierarchy(10_000, 30_000)
    draws = made_up_draws(model)
    return lambda: bd.Fit(model, draws)


def without_mle(model):
    fit = bd.Fit(model, made_up_draws(model))

    def job():
        with suppress(bd.NoEstimateError):
            assert "mle" not in fit.candidates()

    return job


def wide_logit():
    import statsmodels.api as sm

    X = rng.normal(size=(100_000, 100))
    y = (rng.random(len(X)) < expit(X @ rng.normal(0, 0.2, 100) - 1)).astype(int)
    with pm.Model() as model:
        z = pm.Normal("a") + pm.Data("X", X) @ pm.Normal("b", shape=100)
        pm.Bernoulli("y", logit_p=z, observed=y)
    design, ours, theirs = sm.add_constant(X), [], []
    for _ in range(3):
        fit, start = bd.Fit(model), time.perf_counter()
        estimate, middle = fit.find_mle(), time.perf_counter()
        reference = sm.Logit(y, design).fit(disp=False)
        ours.append(middle - start)
        theirs.append(time.perf_counter() - middle)
    np.testing.assert_allclose(estimate.params["b"], reference.params[1:], atol=1e-8)
    print(f"find_mle, 100,000 × 100: {min(ours):.2f} s, {min(ours) / min(theirs):.2f}× statsmodels")


JOBS = {
    "groups": groups,
    "network": lambda: without_mle(network()),
    "hierarchy": lambda: without_mle(hierarchy(100, 1000)),
}


def time_job(name):
    small = hierarchy(3, 60)
    bd.Fit(small, made_up_draws(small)).candidates()
    job, start = JOBS[name](), time.perf_counter()
    job()
    print(time.perf_counter() - start)


def run(names):
    for name in (name for name in JOBS if name in names):
        seconds = float(subprocess.check_output([sys.executable, __file__, "--time", name]))
        print(f"{name}: {seconds:.2f} s")
    if "logit" in names:
        wide_logit()


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"), bd.set_options(progressbar=False):
        if sys.argv[1:2] == ["--time"]:
            time_job(sys.argv[2])
        else:
            run(sys.argv[1:] or [*JOBS, "logit"])

"""Posterior-mean probabilities for new rows, by bayesdec and by its peers, at 4,000 draws.

Routes take turns, and their answers are checked against each other. Each line gives the first
call, the best of the later ones, and the peak memory. Name workloads to run only those.
"""

import gc
import logging
import subprocess
import sys
import time
import warnings

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import workloads
import xarray as xr
from workloads import Meter

import bayesdec as bd

ROUNDS = 3
WORKLOADS = {
    "logit": workloads.logit,
    "softmax3": lambda: workloads.multinomial(3, 8_000),
    "softmax10": lambda: workloads.multinomial(10, 3_000),
    "hierarchical": workloads.hierarchical,
    "ordered": workloads.ordered,
    "network": workloads.network,
}


def as_idata(posterior):
    tree = xr.DataTree.from_dict({"posterior": posterior})
    return az.from_datatree(tree) if az.__version__.startswith("0.") else tree


def through_pymc(work, data, route):
    posterior, n_rows = work.posterior(), len(data["X"])
    with work.model:
        pm.set_data(data)
        if route == "deterministics":
            p = pm.compute_deterministics(posterior, var_names=["p"], progressbar=False)["p"]
        elif route == "labels":
            drawn = pm.sample_posterior_predictive(posterior, progressbar=False)
            labels = drawn.posterior_predictive["y"].values
            shares = [(labels == k).mean((0, 1)) for k in range(1, labels.max() + 1)]
            return np.column_stack([1 - sum(shares), *shares])
        else:
            drawn = pm.sample_posterior_predictive(posterior, var_names=["p"], progressbar=False)
            p = drawn.posterior_predictive["p"]
    assert p.shape[2] == n_rows
    return p.values.mean((0, 1))


def bambi_route(work):
    import bambi as bmb

    names = [f"x{j}" for j in range(30)]
    train = pd.DataFrame(work.data["X"][:200], columns=names).assign(y=np.arange(200) % 2)
    model = bmb.Model("y ~ " + " + ".join(names), train, family="bernoulli")
    posterior, frame = work.posterior(), pd.DataFrame(work.data["X"], columns=names)
    slopes = {name: posterior["b"][..., j] for j, name in enumerate(names)}
    idata = as_idata(xr.Dataset({"Intercept": posterior["a"], **slopes}))
    return lambda: (
        model.predict(idata, data=frame, inplace=False).posterior["p"].values.mean((0, 1))
    )


def race(routes):
    """Return each route's first time, best later time, peak memory and answer."""
    runs = {name: [] for name in routes}
    for _ in range(ROUNDS):
        for name, route in routes.items():
            gc.collect()
            with Meter() as meter:
                answer = route()
            runs[name].append((meter.seconds, meter.peak, answer))
    return {
        name: (own[0][0], min(r[0] for r in own[1:]), max(r[1] for r in own), own[-1][2])
        for name, own in runs.items()
    }


def run(key):
    work = WORKLOADS[key]()
    fit, decided = work.fit(), []

    def ours():
        decided.append(bd.decide(fit.predictive(work.data)))
        return decided[-1].outcome_probability.values

    routes = {
        "bayesdec decide": ours,
        "bayesdec uncertainty": lambda: decided.pop().uncertainty(),
        "NumPy by hand": lambda: work.by_hand(work.draws, work.data),
        "compute_deterministics": lambda: through_pymc(work, work.data, "deterministics"),
        "posterior predictive of p": lambda: through_pymc(work, work.data, "predictive"),
        "posterior predictive of y": lambda: through_pymc(work, work.data, "labels"),
    }
    if key == "logit":
        routes["Bambi predict"] = bambi_route(work)
    results = race(routes)
    _, base, _, mean = results["bayesdec decide"]
    print(f"\n{work.name}, {len(mean):,} rows")
    for name, (first, best, peak, answer) in results.items():
        if isinstance(answer, np.ndarray):
            noise = 0.05 if name.endswith("of y") else 0  # sampled labels only estimate it
            expected = mean[:, 1] if answer.ndim == 1 else mean
            np.testing.assert_allclose(answer, expected, rtol=1e-9, atol=noise)
        print(
            f"  {name:<28} first {first:5.2f} s, then {1e9 * best / len(mean) / 4000:6.1f} ns per "
            f"draw×row {best / base:5.1f}× {peak / 1e6:6.0f} MB"
        )


def one_row():
    work = workloads.logit(1)
    fit = work.fit()
    results = race(
        {
            "ours": lambda: bd.decide(fit.predictive(work.data)).choice,
            "pymc": lambda: through_pymc(work, work.data, "labels"),
        }
    )
    ours, theirs = (results[name][1] for name in results)
    print(f"\none row: {1e3 * ours:.1f} ms; sample_posterior_predictive {theirs / ours:.0f}×")


def imports():
    best = {"xarray": np.inf, "bayesdec": np.inf}
    for name in list(best) * 7:
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", f"import {name}"], check=True)
        best[name] = min(best[name], time.perf_counter() - start)
    ours, theirs = best["bayesdec"], best["xarray"]
    print(f"import bayesdec: {ours:.2f} s, {ours / theirs:.2f}× xarray")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    bd.set_options(progressbar=False)
    print(f"PyMC {pm.__version__}, NumPy {np.__version__}")
    for key in sys.argv[1:] or WORKLOADS:
        run(key)
    if not sys.argv[1:]:
        one_row()
        imports()

"""`choose` against `decide` and the bare product, and a saved fit's start from a cold process.

The posteriors are real: NUTS, 4 chains of 1,000 draws, for a logit with 30 features.
"""

import logging
import os
import subprocess
import sys
import tempfile
import time
import warnings

import numpy as np
import pymc as pm
from scipy.special import expit

import bayesdec as bd

N_ROWS, N_FEATURES, ROUNDS = 1_000_000, 30, 3
LOSSES = {"1/2": None, "1/51": bd.LossMatrix([[0, 1], [50, 0]])}

SAVED = """
import numpy as np, bayesdec as bd
print(bd.decide(bd.load("fit.nc").predictive(np.load("row.npy"))).choice.item())
"""
REBUILT = """
import arviz as az, numpy as np, pymc as pm
X, y = np.load("X.npy"), np.load("y.npy")
with pm.Model():
    x = pm.Data("X", X)
    z = pm.Normal("a") + x @ pm.Normal("b", shape=X.shape[1])
    pm.Bernoulli("y", logit_p=z, observed=y, shape=x.shape[0])
    pm.set_data({"X": np.load("row.npy")})
    drawn = pm.sample_posterior_predictive(az.from_netcdf("idata.nc"), progressbar=False)
print(int(drawn.posterior_predictive["y"].mean() > 0.5))
"""


def sampled(n_train):
    rng = np.random.default_rng(0)
    slopes, X = rng.normal(0, 0.4, N_FEATURES), rng.normal(size=(n_train, N_FEATURES))
    y = rng.binomial(1, expit(X @ slopes))
    with pm.Model() as model:
        z = pm.Normal("a") + pm.Data("X", X) @ pm.Normal("b", shape=N_FEATURES)
        pm.Bernoulli("y", logit_p=z, observed=y)
        idata = pm.sample(chains=4, cores=1, random_seed=0, progressbar=False)
    return bd.Fit(model, idata), idata, X, y


def best_times(routes, rounds=ROUNDS):
    times, answers = {name: [] for name in routes}, {}
    for _ in range(rounds):
        for name, route in routes.items():
            start = time.perf_counter()
            answers[name] = route()
            times[name].append(time.perf_counter() - start)
    return {name: min(own) for name, own in times.items()}, answers


def bare_product(rows, slopes, step=256):
    """Multiply block by block into one buffer, and throw the scores away."""
    buffer = np.empty((step, slopes.shape[1]))
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        np.matmul(part, slopes, out=buffer[: len(part)])


def choosing(fit, idata, n_train):
    rows = np.random.default_rng(1).normal(size=(N_ROWS, N_FEATURES))
    slopes = np.ascontiguousarray(idata.posterior["b"].values.reshape(-1, N_FEATURES).T)
    for threshold, loss in LOSSES.items():
        unused = [fit.predictive(rows) for _ in range(2 * ROUNDS)]  # each keeps its mean
        times, answers = best_times(
            {
                "choose": lambda own=unused, loss=loss: bd.choose(own.pop(), loss),
                "decide": lambda own=unused, loss=loss: bd.decide(own.pop(), loss).choice,
                "product": lambda: bare_product(rows, slopes),
                "reading": lambda: fit.predictive(rows),
            }
        )
        assert answers["choose"].identical(answers["decide"])
        ours, theirs, reading = times["choose"], times["decide"], times["reading"]
        print(
            f"{n_train:5,} training rows, threshold {threshold:4}: choose {ours:.2f} s; decide "
            f"{theirs / ours:.1f}×, or {(theirs + reading) / (ours + reading):.1f}× with reading "
            f"the rows; the bare product {times['product'] / ours:.1f}×"
        )


def cold_start(fit, idata, X, y):
    with tempfile.TemporaryDirectory() as folder:
        fit.to_netcdf(f"{folder}/fit.nc")
        idata.to_netcdf(f"{folder}/idata.nc")
        for name, values in {"X": X, "y": y, "row": X[:1]}.items():
            np.save(f"{folder}/{name}.npy", values)

        # Both keep their bytecode from the first round on, as installed packages have it.
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}

        def run(code):
            command = [sys.executable, "-c", code]
            return subprocess.check_output(command, cwd=folder, env=env, stderr=subprocess.DEVNULL)

        times, answers = best_times(
            {"saved": lambda: run(SAVED), "rebuilt": lambda: run(REBUILT)}, 7
        )
    assert answers["saved"] == answers["rebuilt"]
    print(
        f"cold process, one row: {times['saved']:.2f} s; rebuilding the model "
        f"{times['rebuilt'] / times['saved']:.1f}×, with PyTensor's cache warm"
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    bd.set_options(progressbar=False)
    for n_train in (200, 2000):
        fit, idata, X, y = sampled(n_train)
        choosing(fit, idata, n_train)
    cold_start(fit, idata, X, y)

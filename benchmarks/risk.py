"""A risk table of 2,500 truths × 2,500 rules × 2,000 rows, and its randomised minimax rule."""

import time

import numpy as np
import pymc as pm
from scipy.special import expit
from workloads import Meter

import bayesdec as bd

bd.set_options(progressbar=False)
rng = np.random.default_rng(0)
x = rng.normal(size=2000)
with pm.Model() as model:
    z = pm.Normal("a") + pm.Normal("b") * pm.Data("x", x[:50])
    pm.Bernoulli("y", logit_p=z, observed=np.arange(50) % 2)
thetas = bd.grid(a=np.linspace(-2, 2, 50), b=np.linspace(0.5, 4, 50))
fit, matrix = bd.Fit(model), np.array([[0.0, 1], [5, 0]])

for attempt in ("first call", "again"):
    with Meter() as meter:
        truth = fit.predictive({"x": x}, using=thetas)
        table = bd.risk_table(truth, truth, bd.LossMatrix(matrix))
        minimax = table.minimax(randomized=True)
    print(f"bayesdec, {attempt}: {meter.seconds:.2f} s, {meter.peak / 1e6:.0f} MB")
print(f"minimax value {minimax.value:.9f}, lower bound {minimax.lower_bound:.9f}")

# The loop gets every probability and every rule's costs for free, and solves no game.
p = expit(thetas["a"].values[:, None] + np.outer(thetas["b"], x))
q, (if_0, if_1) = 1 - p, matrix[:, (p >= 1 / 6).astype(int)].copy()
pairs = [(t, r) for t in rng.integers(2500, size=20) for r in range(2500)]
start = time.perf_counter()
looped = [np.mean(q[t] * if_0[r] + p[t] * if_1[r]) for t, r in pairs]
seconds = (time.perf_counter() - start) * 2500**2 / len(pairs)
np.testing.assert_allclose(table.values.to_numpy()[tuple(np.transpose(pairs))], looped)
print(
    f"NumPy loop, from {len(pairs):,} pairs: {seconds:.0f} s, {seconds / meter.seconds:.0f}× ours"
)

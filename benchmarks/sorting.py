"""Risk-coverage and allocation on a million rows, in units of one `np.argsort`.

Each call starts from a fresh Predictive, so averaging and deciding are included.
"""

import time

import numpy as np

import bayesdec as bd

N = 1_000_000
rng = np.random.default_rng(0)
p = rng.random(N)
observed = (rng.random(N) < p).astype(int)
shared = bd.LossMatrix.from_actions({"pay": {0: 0, 1: 40}, "review": 5})
by_row = bd.LossMatrix.from_actions({"pay": {0: 0, 1: rng.lognormal(3, 1, N)}, "review": 5})
stake = rng.lognormal(5, 1, N)
three = bd.LossMatrix.from_actions(
    {a: {0: 0, 1: stake * left} for a, left in {"nothing": 1, "call": 0.7, "visit": 0.3}.items()}
)
money = {
    "budget": 8.0 * N,
    "spend": {"call": rng.uniform(5, 25, N), "visit": rng.uniform(25, 70, N)},
}
jobs = {
    "np.argsort": lambda _: np.argsort(p),
    "risk_coverage": lambda f: bd.risk_coverage(bd.decide(f, shared), observed).aurc,
    "allocate": lambda f: bd.allocate(f, shared, {"review": 10_000}),
    "allocate, per-row costs": lambda f: bd.allocate(f, by_row, {"review": 10_000}),
    "budget, three actions": lambda f: bd.allocate(f, three, **money),
    "budget and a capacity": lambda f: bd.allocate(f, three, {"visit": 50_000}, **money),
}
best, results = dict.fromkeys(jobs, np.inf), {}
for _ in range(5):
    for name, job in jobs.items():
        fresh = bd.Predictive.from_point(np.column_stack([1 - p, p]))
        start = time.perf_counter()
        results[name] = job(fresh)
        best[name] = min(best[name], time.perf_counter() - start)
for name, seconds in best.items():
    print(f"{name:<24} {1e3 * seconds:5.0f} ms {seconds / best['np.argsort']:5.1f}×")
    if name.startswith("budget"):
        total = results[name].to_dataframe()["expected_loss"].sum()
        print(f"{'':<24} gap {results[name].gap / total:.1e} of the total expected loss")

"""What is asked after `decide`, in units of `decide`; and how several capacities scale."""

import time
from functools import partial

import numpy as np
import workloads

import bayesdec as bd

ROUNDS = 4


def race(jobs, rounds=ROUNDS):
    """Return each job's best time. They take turns."""
    best = dict.fromkeys(jobs, np.inf)
    for _ in range(rounds):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            best[name] = min(best[name], time.perf_counter() - start)
    return best


def after_decide(work):
    fit, loss = work.fit(), bd.LossMatrix([[0, 1], [5, 0]])
    decision = bd.decide(fit.predictive(work.data), loss)
    chance = decision.outcome_probability.values[:, 1]
    observed = (np.random.default_rng(0).random(len(chance)) < chance).astype(int)
    times = race(
        {
            "decide": lambda: bd.decide(fit.predictive(work.data), loss),
            "total_loss": decision.total_loss,
            "gain": lambda: decision.gain(over=0),
            "decision_curve": lambda: bd.decision_curve(fit.predictive(work.data), observed),
        }
    )
    print(f"{work.name}, {len(chance):,} rows")
    for name, seconds in times.items():
        print(f"  {name:<16} {seconds:5.2f} s {seconds / times['decide']:4.1f}×")


def allocation(n_rows, n_capacities, *, own_costs):
    """Each action removes a share of a row's risk, for a fee, and has slots for 5% of the rows."""
    rng, actions = np.random.default_rng(0), {"nothing": {0: 0, 1: 100}}
    for a in range(n_capacities):
        left = rng.uniform(20, 80, n_rows) if own_costs else 60 - 10 * a
        actions[f"aid {a}"] = {0: 2 + a, 1: 2 + a + left}
    predictive = bd.Predictive.from_point(rng.random(n_rows))
    capacity = dict.fromkeys(list(actions)[1:], n_rows // 20)
    return partial(bd.allocate, predictive, bd.LossMatrix.from_actions(actions), capacity)


with bd.set_options(progressbar=False):
    after_decide(workloads.logit())
    after_decide(workloads.hierarchical())
    for n_capacities in (2, 5):
        for own_costs in (False, True):
            sizes = [10**power for power in range(3, 7)]
            times = race({n: allocation(n, n_capacities, own_costs=own_costs) for n in sizes}, 2)
            print(f"{n_capacities} capacities, {'per-row' if own_costs else 'shared'} costs")
            for n in sizes:
                growth = f"{times[n] / times[n // 10]:4.1f}×" if n > sizes[0] else ""
                print(f"  {n:>9,} rows {times[n]:6.3f} s {growth}")

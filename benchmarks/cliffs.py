"""Small inputs on which a simpler method would take seconds. Name some to run only those."""

import sys
import warnings

import numpy as np
import pymc as pm
import workloads
from scipy import special, stats

import bayesdec as bd

rng, N_SAMPLE = np.random.default_rng(0), 4000


def seconds(job):
    """Take the better of two runs, unless one is slow."""
    return workloads.best_of(job, 2, patience=5)[0]


def cost(sold, order):
    return 9 * np.maximum(sold - order, 0) + np.maximum(order - sold, 0)


def crps():
    work, loss = workloads.regression("student t", 275), bd.LossFunction.linear(9, 1)
    fit, observed = work.fit(), work.by_hand(work.draws, work.data)[:, 0]
    plain = seconds(lambda: bd.decide(fit.forecast(work.data), loss))
    whole = seconds(lambda: bd.compare({"bayes": fit.forecast(work.data)}, loss, observed))
    return f"compare, Student t, 275 rows: {whole:.2f} s, {whole / plain:.1f} decides"


def trials():
    def job(n):
        a, b = rng.lognormal([[[1.0]], [[1.5]]], 0.1, (2, 1000, 1))
        forecast = bd.Forecast.from_distribution(stats.betabinom(n, a, b))
        return seconds(lambda: bd.decide(forecast, bd.LossFunction(cost, [n // 2])))

    few, many = job(1900), job(2500)
    return f"a custom loss on 2,500 beta-binomial trials: {many:.2f} s, {many / few:.1f}× 1,900"


def new_group():
    with pm.Model(coords={"shop": range(8)}) as model:
        effect = pm.HalfNormal("tau") * pm.Normal("z", dims="shop")
        rate = pm.math.exp(pm.Normal("a") + effect[pm.Data("i", np.arange(8))])
        pm.Poisson("y", rate, observed=np.full(8, 20))
    draws = {"a": rng.normal(3, 0.2, N_SAMPLE), "tau": rng.lognormal(-0.8, 0.25, N_SAMPLE)}
    draws["z"] = rng.normal(size=(N_SAMPLE, 8))
    fit = workloads.Workload("shops", model, draws, {}, None).fit()
    loss = bd.LossFunction(cost, [20, 30, 40])
    took = seconds(lambda: bd.decide(fit.forecast({"i": [9]}, new_groups="marginalize"), loss))
    return f"a custom loss on a new group's Poisson row: {took:.2f} s"


def demand(n_obs):
    means = rng.uniform(80, 120, n_obs) + rng.normal(0, 3, (N_SAMPLE, n_obs))
    return bd.Forecast.from_distribution(stats.norm(means, rng.lognormal(3, 0.05, (N_SAMPLE, 1))))


def free_action():
    forecast, loss = demand(100), bd.LossFunction(cost, bounds=(0, 300))
    return (
        f"a custom loss with bounds: {10 * seconds(lambda: bd.decide(forecast, loss)):.1f} ms a row"
    )


def many_actions():
    forecast = demand(5)
    took = seconds(lambda: bd.decide(forecast, bd.LossFunction(cost, np.linspace(0, 200, 2001))))
    return f"2,001 listed actions: {took / 5:.2f} s a row"


def loans(chance, amount):
    loss = bd.LossMatrix.from_actions({"decline": 0, "lend": {0: -0.15 * amount, 1: amount}})
    predictive = bd.Predictive.from_draws(np.stack([1 - chance, chance], axis=-1))
    return bd.allocate(predictive, loss, budget=0.4 * amount.sum(), spend={"lend": amount})


def equal_risks():
    def job(n):
        amount = rng.uniform(1000, 20_000, n)
        return f"{n:,} in {seconds(lambda: loans(np.full((1, n), 0.05), amount)):.2f} s"

    return f"a budget over loans of equal risk: {', '.join(map(job, (30, 100, 1000)))}"


def plan_uncertainty():
    def job(n):
        chance = special.expit(rng.normal(-3, 0.5, n) + rng.normal(0, 0.3, (N_SAMPLE, n)))
        amount = rng.uniform(1000, 20_000, n)
        return seconds(lambda: loans(chance, amount).uncertainty())

    few, many = job(40), job(400)
    return f"uncertainty() of a budget plan, 40 rows: {few:.2f} s, {few / many:.2f}× 400"


def summary():
    work = workloads.logit(1000)
    decision = bd.decide(work.fit().predictive(work.data))
    return f"summary(): {seconds(decision.summary):.2f} ms a row"


JOBS = [
    crps, trials, new_group, free_action, many_actions, equal_risks, plan_uncertainty, summary
]  # fmt: skip

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    bd.set_options(progressbar=False)
    for each in JOBS:
        if each.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(each(), flush=True)

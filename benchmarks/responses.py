"""Actions that change the outcome, at 4,000 draws: three arms beside the peers, and many prices."""

import logging
import warnings

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit
from speed import race, through_pymc
from workloads import CHAINS, DRAWS, TRAINING_ROWS, Meter, Workload

import bayesdec as bd

FEES, HARM = np.array([0, 0.6, 1.0]), 10
rng = np.random.default_rng(0)


def draws_of(**shapes):
    return {
        name: rng.normal(0, 0.3, shape) + rng.normal(0, 0.1, (CHAINS * DRAWS, *shape))
        for name, shape in shapes.items()
    }


def arms(n_rows=25_000):
    """A logit of 30 features, in which each arm has an intercept and a slope of its own."""
    with pm.Model() as model:
        X = pm.Data("X", rng.normal(size=(TRAINING_ROWS, 30)))
        arm = pm.Data("arm", np.arange(TRAINING_ROWS) % 3)
        z = pm.Normal("a", shape=3)[arm] + pm.Normal("c", shape=3)[arm] * X[:, 0]
        p = pm.Deterministic("p", pm.math.sigmoid(z + X @ pm.Normal("b", shape=30)))
        pm.Bernoulli("y", p=p, observed=np.arange(TRAINING_ROWS) % 2, shape=p.shape[0])
    X, t = rng.normal(size=(n_rows, 30)), draws_of(a=(3,), c=(3,), b=(30,))
    work = Workload("three arms", model, t, {"X": X}, None)
    fit, under = work.fit(), [{"X": X, "arm": np.full(n_rows, a, "int32")} for a in range(3)]
    loss = bd.LossMatrix([FEES, FEES + HARM])

    def by_hand():
        shared = X @ t["b"].T
        return [expit(shared + t["a"][:, a] + X[:, :1] * t["c"][:, a]).mean(1) for a in range(3)]

    def priced(risks):
        return lambda: FEES + HARM * np.column_stack(risks())

    def by_pymc(route):
        return priced(lambda: [through_pymc(work, data, route) for data in under])

    results = race(
        {
            "decide with do=": lambda: (
                bd.decide(fit.predictive({"X": X}, do="arm"), loss).expected_loss
            ),
            "3 plain decides": priced(
                lambda: [
                    bd.decide(fit.predictive(data)).outcome_probability[:, 1] for data in under
                ]
            ),
            "NumPy by hand": priced(by_hand),
            "compute_deterministics": by_pymc("deterministics"),
            "posterior predictive of p": by_pymc("predictive"),
        }
    )
    _, base, _, expected = results["decide with do="]
    print(f"{n_rows:,} rows × 3 arms")
    for name, (_, best, peak, answer) in results.items():
        np.testing.assert_allclose(answer, expected, rtol=1e-9)
        print(f"  {name:<28} {best:6.2f} s {best / base:5.2f}× {peak / 1e6:6.0f} MB")


def prices(n_rows=1_000_000):
    """Whether a customer buys, from a raw table of ten features, with a unit cost for each row."""
    names = [f"x{j}" for j in range(10)]
    train = pd.DataFrame(rng.normal(size=(TRAINING_ROWS, 10)), columns=names)
    train["price"] = rng.uniform(5, 15, TRAINING_ROWS)
    with pm.Model() as model:
        z = pm.Normal("a") + train[names].to_numpy() @ pm.Normal("b", shape=10)
        z += pm.Normal("c") * np.log(train["price"].to_numpy())
        pm.Bernoulli("y", logit_p=z, observed=np.arange(TRAINING_ROWS) % 2)
    t = draws_of(a=(), b=(10,), c=())
    t["a"], t["c"] = t["a"] + 6, t["c"] - 3
    with warnings.catch_warnings(action="ignore", category=bd.BayesdecWarning):
        fit = bd.Fit(model, Workload("prices", model, t, {}, None).posterior(), inputs=train)
    rows = pd.DataFrame(rng.normal(size=(n_rows, 10)), columns=names)
    rows["cost"] = rng.uniform(2, 5, n_rows)

    def decide(rows):
        loss = bd.LossFunction(
            lambda bought, price, cost: bought * (cost - price),
            np.linspace(5, 15, 20),
            per_row={"cost": rows["cost"]},
        )
        return bd.decide(fit.predictive(rows, do="price"), loss)

    decide(rows[:5000])
    with Meter() as meter:
        decision = decide(rows)
    above = meter.peak - decision.expected_loss.nbytes - 8 * n_rows
    print(
        f"{n_rows:,} rows × 20 prices: {meter.seconds:.0f} s, {above / 1e6:.0f} MB above the result"
    )


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    bd.set_options(progressbar=False)
    prices()
    arms()

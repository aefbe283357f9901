"""An event's probability and an order for new rows, by bayesdec and by simulation, at 4,000 draws.

Routes take turns. The Monte Carlo error is the standard deviation of a route's answer over fresh
posterior samples, as a root mean square over rows; PyMC's is that of NumPy.
Name families to run only those.
"""

import logging
import sys
import warnings

import numpy as np
import pymc as pm
from speed import race
from workloads import NUMBERS, regression

import bayesdec as bd

TUNED_ROWS, OTHER_ROWS = 25_000, 1000
ERROR_ROWS, ERROR_SAMPLES = 50, 12
NEWSVENDOR = bd.LossFunction.linear(under=9, over=1)


def routes(work, edge):
    fit, posterior = work.fit(), work.posterior()

    def by_pymc():
        with work.model:
            pm.set_data(work.data)
            drawn = pm.sample_posterior_predictive(posterior, progressbar=False)
        y = drawn.posterior_predictive["y"].values
        return y.reshape(-1, y.shape[-1]).T

    found = {
        ("event", "bayesdec"): lambda: fit.forecast(work.data).cut([edge]).mean().values[:, 1],
        ("order", "bayesdec"): lambda: bd.decide(fit.forecast(work.data), NEWSVENDOR).choice.values,
    }
    for name, simulate in {
        "PyMC": by_pymc,
        "NumPy": lambda: work.by_hand(work.draws, work.data),
    }.items():
        found["event", name] = lambda simulate=simulate: (simulate() > edge).mean(axis=1)
        found["order", name] = lambda simulate=simulate: np.quantile(simulate(), 0.9, axis=1)
    return dict(sorted(found.items(), key=lambda item: item[0][0]))


def run(family):
    n_rows = TUNED_ROWS if family in ("normal", "poisson") else OTHER_ROWS
    small = regression(family, ERROR_ROWS)
    edge = np.quantile(small.by_hand(small.draws, small.data), 0.8).round(1)
    results = race(routes(regression(family, n_rows), edge))
    samples = (routes(regression(family, ERROR_ROWS, seed), edge) for seed in range(ERROR_SAMPLES))
    reruns = [{key: route() for key, route in own.items() if key[1] != "PyMC"} for own in samples]
    print(f"\n{family}, {n_rows:,} rows")
    for (question, name), (_, best, peak, answer) in results.items():
        _, base, _, ours = results[question, "bayesdec"]
        assert abs(np.mean(answer - ours)) < 0.02 * np.mean(ours)
        error = np.sqrt(
            np.var(
                [rerun[question, name.replace("PyMC", "NumPy")] for rerun in reruns], axis=0, ddof=1
            ).mean()
        )
        print(
            f"  {question} by {name:<9}{1e9 * best / n_rows / 4000:7.1f} ns per draw×row "
            f"{best / base:5.1f}× {peak / 1e6:5.0f} MB, Monte Carlo error {error:.2g}"
        )
    wide = routes(regression(family, OTHER_ROWS, spread=4), edge)
    results = race({key: route for key, route in wide.items() if key[1] != "PyMC"})
    for question in ("event", "order"):
        ratio = results[question, "NumPy"][1] / results[question, "bayesdec"][1]
        print(f"  {question} under a wide posterior, by NumPy {ratio:5.2f}×")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    bd.set_options(progressbar=False)
    print(f"PyMC {pm.__version__}, NumPy {np.__version__}")
    for family in sys.argv[1:] or NUMBERS:
        run(family)

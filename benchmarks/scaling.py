"""Every public call at a usual size, and at ten times the rows, draws, actions or groups.

It prints how many times as long each then takes. More than ten means that time outgrows the job.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from workloads import best_of

import bayesdec as bd

USUAL = {"rows": 300, "draws": 500, "actions": 3, "groups": 10}
FOLDER = Path(tempfile.mkdtemp())


def calls(rows, draws, actions, groups):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=rows), "dose": rng.uniform(0, 2, rows)})
    table["g"], table["y"] = np.arange(rows) % groups, rng.integers(0, 2, rows)
    values = {name: (("chain", "draw"), rng.normal(0.4, 0.1, (2, draws // 2))) for name in "bcs"}
    values["u"] = ("chain", "draw", "group"), rng.normal(0, 0.2, (2, draws // 2, groups))

    def fit_of(observe):
        with pm.Model() as model:
            z = pm.Normal("b") * table["x"].to_numpy() + pm.Normal("c") * table["dose"].to_numpy()
            observe(z + pm.Normal("u", 0, 0.3, shape=groups)[table["g"].to_numpy()], pm.Normal("s"))
        return bd.Fit(model, xr.Dataset(values), inputs=table)

    y, new = table["y"], table.assign(x=rng.normal(size=rows))
    fit = fit_of(lambda z, s: pm.Bernoulli("y", logit_p=z + s, observed=y))
    numbers = fit_of(lambda z, s: pm.StudentT("y", nu=5, mu=z, sigma=pm.math.exp(s), observed=y))
    fees = np.linspace(0, 1, actions)
    loss, linear = bd.LossMatrix([fees, 2 - 2 * fees**0.5 + fees]), bd.LossFunction.linear(3, 1)
    own = bd.LossFunction(lambda y, a: np.abs(y - a), fees)
    dosing = bd.LossFunction(lambda y, dose: dose**2 - 5 * y, fees)

    def predictive():
        return fit.predictive(new)

    def decision():
        return bd.decide(predictive(), loss)

    def forecast():
        return numbers.forecast(new)

    def saved(result, **options):
        result.to_netcdf(FOLDER / "saved.nc", **options)
        return bd.load(FOLDER / "saved.nc")

    budget = {"budget": rows / 8, "spend": {actions // 2: rng.uniform(0.5, 1.5, rows)}}
    slope = values["b"][1]
    return {
        "Fit": lambda: fit_of(lambda z, s: pm.Bernoulli("y", logit_p=z + s, observed=y)),
        "candidates": lambda: fit.candidates(new, ["bayes", "map", "mean"]),
        "loo_predictive": lambda: fit.loo_predictive().mean(),
        "power_scaled": lambda: fit.power_scaled(prior=1.1),
        "new groups": lambda: fit.predictive(
            new.assign(g=-1 - new["g"]), new_groups="marginalize"
        ).mean(),
        "decide": decision,
        "choose": lambda: bd.choose(predictive(), loss),
        "uncertainty": lambda: decision().uncertainty(),
        "summary": lambda: decision().summary(),
        "total_loss, gain": lambda: (decision().total_loss(), decision().gain(0)),
        "to_datatree": lambda: decision().to_datatree(),
        "sensitivity, value_of_test": lambda: (
            decision().sensitivity(0, 1),
            decision().value_of_test(np.eye(2)),
        ),
        "value_of_information": lambda: bd.value_of_information(decision(), {"b": slope}),
        "compare": lambda: repr(bd.compare({"a": predictive(), "b": predictive()}, loss, y)),
        "calibration, decision_curve": lambda: (
            bd.calibration(predictive(), y),
            bd.decision_curve(predictive(), y),
        ),
        "risk_coverage": lambda: bd.risk_coverage(decision(), y).aurc,
        "risk_table": lambda: bd.risk_table(predictive(), {"bayes": decision()}, loss).minimax(),
        "minimax_decision": lambda: bd.minimax_decision(predictive(), loss),
        "prevalence_risk": lambda: bd.prevalence_risk(predictive(), loss, [0.1, 0.5], observed=y),
        "allocate, capacity": lambda: bd.allocate(
            decision(), capacity={actions // 2: rows // 9}
        ).uncertainty(),
        "allocate, budget": lambda: bd.allocate(decision(), **budget),
        "allocate, cvar": lambda: bd.allocate(decision(), cvar=0.95),
        "allocate, amounts": lambda: bd.allocate(forecast(), linear, budget=rows / 2),
        "mix, stacking_weights": lambda: bd.decide(
            bd.mix(m := {0: forecast(), 1: forecast()}, bd.stacking_weights(m, y)), linear
        ),
        "an order's uncertainty": lambda: bd.decide(forecast(), linear).uncertainty(),
        "a custom loss": lambda: bd.decide(forecast(), own),
        "crps, calibration": lambda: (
            bd.evaluate(bd.decide(forecast(), linear), y).crps,
            bd.calibration(forecast(), y),
        ),
        "sum, simulate": lambda: (forecast().sum().mean(), forecast().simulate()),
        "do=, gain_curve": lambda: bd.gain_curve(fit.predictive(new, do="dose"), dosing, 0.0),
        "report": lambda: bd.report(decision(), FOLDER / "page.html"),
        "save and load": lambda: (saved(fit), saved(decision(), draws=True)),
    }


def seconds(job):
    return best_of(job, 2, patience=2)[0]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    bd.set_options(progressbar=False)
    usual = calls(**USUAL)
    larger = {size: calls(**USUAL | {size: 10 * USUAL[size]}) for size in USUAL}
    print(f"{'':<30}{'seconds':>8}", *(f"{size:>8}" for size in USUAL))
    for name in sys.argv[1:] or usual:
        usual[name]()
        base = seconds(usual[name])
        growth = (f"{seconds(jobs[name]) / base:7.1f}×" for jobs in larger.values())
        print(f"{name:<30}{base:8.3f}", *growth, flush=True)

"""Small models with fixed draws, and their answers worked out in NumPy.

The files in tests/scoring/format_* were saved from these, so none may ever change.
`python -m tests.scoring.models FOLDER` saves them in the newest format.
"""

import sys
from pathlib import Path

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from scipy.special import expit, softmax

import bayesdec as bd
from tests.fits import fit_with
from tests.helpers import binary, quietly

N_DRAW = 8


def wavy(*shape, phase=0.0):
    """Numbers in (-1, 1) that are the same under every version of NumPy."""
    return np.sin(phase + 1.7 * np.arange(np.prod(shape)) ** 1.3).reshape(shape)


def draws(*shape, phase):
    return wavy(N_DRAW, *shape, phase=phase)


TRAIN = pd.DataFrame(
    {
        "age": 45 + 20 * wavy(24),
        "debt": 3000 + 2500 * wavy(24, phase=1),
        "town": np.tile(["Ely", "Rye", "Wem"], 8),
        "owner": np.repeat(["no", "yes"], 12),
        "y": (np.arange(24) % 5 < 2).astype(int),
        "k": np.arange(24) % 3,
    },
    index=[f"client {i}" for i in range(24)],
)
NEW = pd.DataFrame(
    {
        "age": [30.0, 44.5, 61.0],
        "debt": [900.0, 5200.0, 2500.0],
        "town": ["Wem", "Ely", "Ely"],
        "owner": ["yes", "no", "yes"],
    },
    index=["u", "v", "w"],
)
TOWN, NEW_TOWN = np.arange(24) % 3, [2, 0, 0]
A, B, W, U = draws(phase=3), draws(2, phase=4), draws(2, 3, phase=5), draws(3, phase=6)
SD = 1 + draws(phase=7) / 2


def scaled(table):
    columns = ["age", "debt"]
    return ((table[columns] - TRAIN[columns].mean()) / TRAIN[columns].std()).to_numpy()


X, Z = scaled(TRAIN), scaled(NEW)
ETA = A[:, None] + B @ Z.T  # (draw, obs)


def linear():
    with pm.Model() as model:
        eta = pm.Normal("a") + X @ pm.Normal("b", shape=2)
        pm.Bernoulli("y", logit_p=eta, observed=TRAIN["y"])
    return fit_with(model, ["repaid", "default"], inputs=TRAIN, a=A, b=B), binary(expit(ETA))


def named():
    with pm.Model(coords={"feature": ["age", "debt"]}) as model:
        x = pm.Data("X", TRAIN[["age", "debt"]].to_numpy(), dims=("row", "feature"))
        z = (x - TRAIN[["age", "debt"]].mean().values) / TRAIN[["age", "debt"]].std().values
        p = pm.math.invprobit(pm.Normal("a") + z @ pm.Normal("b", shape=2))
        pm.Bernoulli("y", p, observed=TRAIN["y"])
    return fit_with(model, a=A, b=B), binary(stats.norm.cdf(ETA))


def hierarchical():
    with pm.Model() as model:
        effect = pm.HalfNormal("sd") * pm.Normal("u", shape=3)
        eta = pm.Normal("a") + X @ pm.Normal("b", shape=2) + effect[TOWN]
        pm.Bernoulli("y", logit_p=eta, observed=TRAIN["y"])
    fit = fit_with(model, inputs=TRAIN, a=A, b=B, u=U, sd=SD)
    return fit, binary(expit(ETA + SD[:, None] * U[:, NEW_TOWN]))


def ordered():
    cuts = np.sort(U[:, :2])
    with pm.Model() as model:
        eta = pm.Normal("a") + X @ pm.Normal("b", shape=2)
        pm.OrderedLogistic("k", eta, pm.Normal("cuts", shape=2), observed=TRAIN["k"])
    below = expit(cuts[:, None] - ETA[..., None])
    expected = np.diff(below, prepend=0, append=1)
    return fit_with(model, ["low", "mid", "high"], inputs=TRAIN, a=A, b=B, cuts=cuts), expected


def multiclass():
    with pm.Model() as model:
        own = X @ pm.Normal("w", shape=(2, 2))
        scores = pt.stack([np.zeros(24), own[:, 0], own[:, 1]], axis=1)
        pm.Categorical("k", pt.special.softmax(scores, axis=1), observed=TRAIN["k"])
    scores = np.pad(Z @ W[..., :2], [(0, 0), (0, 0), (1, 0)])
    return fit_with(model, inputs=TRAIN, w=W[..., :2]), softmax(scores, axis=-1)


def network():
    with pm.Model() as model:
        eta = pt.tanh(X @ pm.Normal("w", shape=(2, 3))) @ pm.Normal("u", shape=3)
        pm.Bernoulli("y", logit_p=eta, observed=TRAIN["y"])
    expected = binary(expit(np.einsum("snh,sh->sn", np.tanh(Z @ W), U)))
    return fit_with(model, inputs=TRAIN, w=W, u=U), expected


def grid():
    points = np.linspace(-4, 4, 9)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("b") * X[:, 0], observed=TRAIN["y"])
    with quietly():
        fit = bd.fit_grid(model, bd.grid(b=points), inputs=TRAIN)
    return fit, binary(expit(np.outer(points, Z[:, 0])))


def formula():
    text = "y ~ scale(age) * owner + (1 | town)"
    values = {"Intercept": A, "scale(age)": B[:, 0], "owner": B[:, 1:], "1|town": U}
    values |= {"scale(age):owner": W[:, 0, :1], "1|town_sigma": SD}
    age = (NEW["age"].to_numpy() - TRAIN["age"].mean()) / TRAIN["age"].std(ddof=0)
    owns = np.array([1, 0, 1])
    eta = A[:, None] + B @ [age, owns] + W[:, 0, :1] * age * owns + U[:, NEW_TOWN]
    return fit_with(bmb.Model(text, TRAIN, family="bernoulli"), **values), binary(expit(eta))


def counts():
    """Its answer is the probability of at most one, and of more."""
    with pm.Model() as model:
        mu = pt.exp(pm.Normal("a") + X @ pm.Normal("b", shape=2))
        pm.NegativeBinomial("k", mu=mu, alpha=pm.HalfNormal("sd"), observed=TRAIN["k"])
    more = stats.nbinom(SD[:, None], SD[:, None] / (SD[:, None] + np.exp(ETA))).sf(1)
    return fit_with(model, inputs=TRAIN, a=A, b=B, sd=SD), binary(more)


MODELS = [linear, named, hierarchical, ordered, multiclass, network, grid, formula, counts]


def probabilities(fit, model):
    """Return what a model's answer is compared with, (draw, obs, outcome)."""
    found = fit.forecast(NEW).cut([1]) if model is counts else fit.predictive(NEW)
    return found.draws().values[0]


def tolerance(model):
    """PyMC 5 writes the probit's √2 in float32."""
    return 1e-6 if model is named else 1e-12


def results():
    """Make one of each other type that format 2 added."""
    forecast = bd.Forecast.from_distribution(stats.norm(ETA, SD[:, None]))
    offer = bd.LossMatrix.from_actions({"nothing": {0: 0, 1: 10}, "offer": 1})
    predictive = bd.Predictive.from_draws(binary(expit(ETA)))
    return {
        "forecast": forecast,
        "order": bd.decide(forecast, bd.LossFunction.linear(under=9, over=1)),
        "arms": bd.decide_draws({"old": A, "new": SD - 1}),
        "budget": bd.allocate(predictive, offer, budget=2, spend={"offer": 2}),
    }


def newer_results():
    """Do the same for format 3."""
    forecast = bd.Forecast.from_distribution(stats.norm(ETA + 5, SD[:, None]))
    other = bd.Forecast.from_distribution(stats.gamma(np.exp(ETA[:2])))
    order, (fit, rows, _) = bd.LossFunction.linear(9, 1), prepared()
    response = fit.forecast(rows, do="age")
    return {
        "mix": bd.decide(bd.mix({"a": forecast, "b": other}, [0.7, 0.3]), order),
        "amounts": bd.allocate(forecast, order, budget=8),
        "cautious": bd.allocate(bd.decide_draws({"old": A, "new": SD - 1}), cvar=0.8),
        "response": bd.decide(response, bd.LossFunction.absolute(actions=[35, 45])),
    }


def wave(rows):
    return {"wave": np.sin(rows["age"] / 9)}


def prepared():
    """What format 3 added: formulas, dates, `prepare` and units. Its answer is the mean."""

    def design(rows):
        days = (rows["day"] - pd.Timestamp("2026-01-01")).dt.days
        return np.c_[wave(rows)["wave"], rows["age"] * (rows["owner"] == "yes") / 50, days / 30]

    def dated(rows):
        return rows.assign(day=pd.date_range("2026-01-05", periods=len(rows), freq="2D"))

    with pm.Model() as model:
        mu = design(dated(TRAIN)) @ pm.Normal("u", shape=3)
        pm.Normal("y", mu, pm.HalfNormal("sd"), observed=np.log(TRAIN["debt"]))
    fit = fit_with(model, inputs=dated(TRAIN), prepare=wave, u=U, sd=SD)
    return fit, dated(NEW), np.exp(design(dated(NEW)) @ U.T + SD**2 / 2).mean(axis=1)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True)
    for model in [*MODELS, prepared]:
        model()[0].to_netcdf(folder / f"{model.__name__}.nc")
    for name, result in (results() | newer_results()).items():
        result.to_netcdf(folder / f"{name}.nc", **({} if name == "forecast" else {"draws": True}))

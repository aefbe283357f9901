"""Models written with plain arrays, on raw tables, against PyMC on a model rebuilt for new rows."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import bayesdec as bd
from tests.fits import fit_with
from tests.helpers import refuses

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
TOWNS = {"Ely": 0.3, "Rye": -1.2, "Wells": 0.8, "Deal": 1.9, "Bude": -0.4}


def table(n, seed):
    rng = np.random.default_rng(seed)
    town = rng.choice(list(TOWNS), n)
    columns = {
        "age": rng.integers(20, 80, n),
        "income": rng.lognormal(10, 0.3, n),
        "sex": rng.choice(["F", "M"], n),
        "job": rng.choice(["clerk", "farmer", "nurse"], n),
        "town": town,
        "radon": [TOWNS[name] for name in town],
        "person": rng.integers(101, 109, n),
        "item": rng.choice(["q1", "q2", "q3", "q4"], n),
        "school": rng.choice(["none", "primary", "secondary", "college"], n),
        **{f"cost_{mode}": rng.uniform(1, 9, n) for mode in ("bus", "car")},
    }
    return pd.DataFrame(columns, index=rng.permutation(n) + 1000 * seed)


TRAIN, NEW = table(60, 1), table(9, 2)


def z(rows, name):
    return (rows[name] - TRAIN[name].mean()) / TRAIN[name].std()


def codes(rows, name):
    return pd.factorize(TRAIN[name])[1].get_indexer(rows[name])


def features(rows):
    jobs = pd.get_dummies(
        pd.Categorical(rows["job"], ["clerk", "farmer", "nurse"]), drop_first=True
    )
    return np.c_[np.ones(len(rows)), z(rows, "age"), z(rows, "income"), rows["sex"] == "M", jobs]


def logistic(rows):
    return pm.math.sigmoid(pm.math.dot(features(rows), pm.Normal("b", shape=6)))


def series(rows):
    score = (
        pm.Normal("a") + pm.Normal("b") * z(rows, "age") + pm.Normal("c") * (rows["income"] / 1e4)
    )
    return pm.Deterministic("p", pm.math.invlogit(score))


def centred(rows):
    a = pm.Normal("a", pm.Normal("mu"), pm.HalfNormal("sd"), shape=5)
    return pm.math.sigmoid(a[codes(rows, "town")] + pm.Normal("b") * z(rows, "age").to_numpy())


def non_centred(rows):
    a = pm.Deterministic("a", pm.Normal("mu") + pm.HalfNormal("sd") * pm.Normal("u", dims="town"))
    return pm.math.sigmoid(a[codes(rows, "town")])


def lkj_slopes(rows):
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1, shape=2))
    ab = pt.dot(chol, pm.Normal("u", shape=(2, 5))).T + pm.Normal("mu", shape=2)
    town = codes(rows, "town")
    return pm.math.sigmoid(ab[town, 0] + ab[town, 1] * z(rows, "age").to_numpy())


def group_level_predictor(rows):
    radon = TRAIN.groupby("town", sort=False)["radon"].first().to_numpy()
    a = pm.Normal("g") * radon + pm.HalfNormal("sd") * pm.Normal("u", shape=5)
    return pm.math.sigmoid(a[codes(rows, "town")])


def item_response(rows):
    person, item = rows["person"].to_numpy() - 101, codes(rows, "item")
    gap = pm.Normal("ability", shape=8)[person] - pm.Normal("difficulty", shape=4)[item]
    return pm.math.sigmoid(pm.LogNormal("slope", shape=4)[item] * gap)


def softmax(rows):
    x, a, b = z(rows, "income").to_numpy(), pm.Normal("a", shape=2), pm.Normal("b", shape=2)
    scores = pm.math.stack([a[0] + b[0] * x, a[1] + b[1] * x, np.zeros(len(rows))])
    return pm.math.softmax(scores.T, axis=1)


def discrete_choice(rows):
    b, a = pm.Normal("b"), pm.Normal("a", shape=2)
    bus, car = (a[i] + b * rows[name] for i, name in enumerate(["cost_bus", "cost_car"]))
    return pm.math.softmax(pt.stack([pt.zeros(len(rows)), bus, car], axis=1), axis=1)


def monotone(rows):
    school = rows["school"].map({"none": 0, "primary": 1, "secondary": 2, "college": 3}).to_numpy()
    steps = pt.concatenate([pt.zeros(1), pm.Dirichlet("delta", np.ones(3))]).cumsum()
    cuts = pm.Normal("cuts", [-1, 1], transform=pm.distributions.transforms.ordered)
    return pm.OrderedLogistic.compute_p(pm.Normal("b") * steps[school], cuts)


def network(rows):
    X = features(rows)[:, 1:4].astype("float32")
    hidden = pm.math.tanh(pt.dot(pm.Normal("W", shape=(4, 3)), X.T) + pm.Normal("c", shape=(4, 1)))
    return pm.math.sigmoid(pm.Normal("v", shape=4) @ hidden)


MODELS = [
    *(logistic, series, centred, non_centred, lkj_slopes, group_level_predictor, item_response),
    *(softmax, discrete_choice, monotone, network),
]


def built(write, rows):
    with pm.Model(coords={"town": pd.unique(TRAIN["town"])}) as model:
        p = write(rows)
        y = np.arange(len(rows)) % (p.ndim + 1)
        (pm.Bernoulli if p.ndim == 1 else pm.Categorical)("y", p, observed=y)
    return model, p


def by_pymc(write, rows, draws):
    model, p = built(write, rows)
    function = pytensor.function(model.free_RVs, p, mode="FAST_COMPILE", on_unused_input="ignore")
    found = np.array([function(*point) for point in zip(*draws.values(), strict=True)])
    return found if found.ndim == 3 else np.stack([1 - found, found], axis=-1)


def fitted(write, inputs=TRAIN):
    model, rng = built(write, TRAIN)[0], np.random.default_rng(0)
    shapes = {rv.name: rv.shape.eval(mode="FAST_COMPILE") for rv in model.free_RVs}
    draws = {name: np.sort(rng.uniform(0.1, 1, (3, *shape))) for name, shape in shapes.items()}
    return fit_with(model, inputs=inputs, **draws), draws


@pytest.mark.parametrize("write", MODELS)
def test_new_rows_get_what_pymc_computes(write):
    fit, draws = fitted(write)
    for rows in (NEW, NEW.iloc[:1, ::-1], TRAIN.iloc[::-1]):
        predictive = (
            pickle.loads(pickle.dumps(fit)).predictive(rows)
            if rows is NEW
            else fit.predictive(rows)
        )
        assert predictive.obs.equals(rows.index)
        assert "general route" not in repr(predictive)
        assert_allclose(predictive.draws()[0], by_pymc(write, rows, draws), atol=1e-7)
    assert fit.predictive(NEW[:0]).sizes["obs"] == 0
    assert fit.predictive().obs.equals(TRAIN.index)
    assert_allclose(fit.predictive().draws()[0], by_pymc(write, TRAIN, draws), atol=1e-7)


@pytest.mark.parametrize("write", [logistic, non_centred, softmax])
def test_the_map_takes_raw_tables_too(write):
    fit = fitted(write)[0]
    point = {name: [value.values] for name, value in fit.find_map().params.items()}
    assert_allclose(fit.predictive(NEW, "map").draws()[0], by_pymc(write, NEW, point), atol=1e-9)


@pytest.mark.parametrize("write", MODELS)
def test_without_inputs_the_refusal_names_an_array_and_the_remedy(write):
    for rows in (NEW, table(60, 3)):
        with refuses(r"plain array at .*, of shape \(.*60.*inputs=train"):
            fitted(write, None)[0].predictive(rows)


@pytest.mark.parametrize("write", [centred, non_centred, lkj_slopes])
def test_a_new_group_is_integrated(write):
    fit, draws = fitted(write)
    row = NEW[:1].assign(town="York").drop(columns="radon")
    with refuses(r"'town' has the unseen groups \['York'\].*marginalize"):
        fit.predictive(row)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    x, first = z(row, "age").item(), {name: values[0] for name, values in draws.items()}
    if write is lkj_slopes:
        chol = np.array([[first["chol"][0], 0], first["chol"][1:]])
        mean, sd = first["mu"] @ [1, x], np.linalg.norm([1, x] @ chol)
    else:
        mean, sd = first["mu"] + first.get("b", 0) * x, first["sd"]
    expected = weights @ (1 / (1 + np.exp(-mean - sd * nodes))) / weights.sum()
    for new_groups in ("marginalize", {"town": "marginalize"}):
        found = fit.predictive(row, new_groups=new_groups).draws()[0, 0, 0, 1]
        assert_allclose(found, expected, atol=1e-6)


def test_a_group_level_predictor_cannot_be_changed_in_silence():
    with refuses(r"\['radon', 'town'\].*disagree"):
        fitted(group_level_predictor)[0].predictive(NEW.assign(radon=0.0))


def test_the_readings_are_shown():
    shown = fitted(logistic)[0].inputs
    assert shown["column"].tolist()[1:] == ["age", "income", "sex", "job", "job"]
    assert shown["reading"].tolist()[:2] == [
        "the constant 1",
        f"(x - {TRAIN['age'].mean():.6g}) / {TRAIN['age'].std():.6g}",
    ]
    assert shown["reading"][5] == "1 for ['nurse'], else 0"


def test_grids_cross_validation_plots_and_dask():
    import dask.dataframe as dd

    def learner(rows, y):
        x = (rows["age"] - rows["age"].mean()) / rows["age"].std()
        with pm.Model() as model:
            pm.Bernoulli("y", logit_p=pm.Normal("b") * x + (rows["income"] / 3e4), observed=y)
        return bd.fit_grid(model, bd.grid(b=np.linspace(-5, 5, 41)), inputs=rows)

    y, first = np.arange(60) % 2, np.arange(60) < 30
    folds = [(np.flatnonzero(own), np.flatnonzero(~own)) for own in (first, ~first)]
    held_out = bd.cross_validate(learner, TRAIN, y, cv=folds)["bayes"]
    fit, rest = learner(TRAIN[first], y[first]), TRAIN[~first]
    x = (rest["age"] - TRAIN["age"][first].mean()) / TRAIN["age"][first].std()
    scores = np.outer(x, fit.posterior.index) + rest[["income"]].to_numpy() / 3e4
    expected = 1 / (1 + np.exp(-scores)) @ fit.posterior.to_numpy()
    assert_allclose(held_out.mean()[30:, 1], expected)
    lazy = bd.decide_dask(fit, dd.from_pandas(rest, 3, sort=False))
    assert_allclose(lazy.compute(scheduler="sync")["probability[1]"], expected)
    assert bd.plot.decision_regions(fit, TRAIN[["age", "income"]]).get_xlabel() == "age"

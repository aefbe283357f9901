"""Setting an input: whatever was made from it follows, or there is an error."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayesdec as bd
from tests.fits import fit_with, reloaded
from tests.helpers import posterior, quietly, refuses, warns

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")


def rows_of(size, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "price": rng.uniform(5, 15, size),
            "age": rng.normal(50, 10, size),
            "arm": rng.choice(["placebo", "drug"], size),
            "shop": rng.choice(list("abcd"), size),
        }
    )
    return table.assign(treated=(table["arm"] == "drug") * 1, y=rng.normal(size=size))


TRAIN, NEW = rows_of(80, 0), rows_of(7, 1)


def summing(make, inputs=TRAIN, **options):
    """A fit whose mean is the sum of some columns that are made from the table."""
    X = np.column_stack(make(TRAIN)).astype(float)
    with pm.Model() as model:
        pm.Normal("y", (X * pm.Normal("b", shape=X.shape[1])).sum(1), observed=TRAIN["y"].values)
    return fit_with(model, inputs=inputs, b=np.ones((1, X.shape[1])), **options)


def mean_at(fit, rows, column, value, **options):
    return fit.forecast(rows, do=column, **options).at(value).mean()


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("held", [NEW, NEW.drop(columns="price"), NEW.assign(price=np.nan), None])
def test_formulas_of_the_column_follow_it(held, saved, tmp_path):
    def make(t):
        return [np.log(t["price"]), t["price"] ** 2, t["price"] * t["age"], t["age"]]

    fit = summing(make)
    fit = reloaded(fit, tmp_path) if saved and held is not None else fit
    expected = sum(make((TRAIN if held is None else NEW).assign(price=9.0)))
    assert_allclose(mean_at(fit, held, "price", 9), expected)


@pytest.mark.parametrize("saved", [False, True])
def test_the_column_overrides_its_rivals(saved, tmp_path):
    fit = summing(lambda t: [t["treated"], t["age"]])
    fit = reloaded(fit, tmp_path) if saved else fit
    assert_allclose(mean_at(fit, NEW, "arm", "drug"), 1 + NEW["age"])
    assert_allclose(mean_at(fit, NEW, "treated", False), NEW["age"])
    with refuses("no level of 'treated'"):
        mean_at(fit, NEW, "treated", 0.5)
    table = TRAIN.assign(log_price=np.log(TRAIN["price"]))
    fit = summing(lambda t: [np.log(t["price"])], table)
    assert_allclose(mean_at(fit, table, "price", 9), np.log(9))


def bent(table):
    return {"bend": np.maximum(table["price"] - 10, 0)}


def test_prepare_runs_for_each_action(tmp_path):
    fit = summing(lambda t: [bent(t)["bend"], t["age"]], prepare=bent)
    assert_allclose(mean_at(fit, None, "price", 13), 3 + TRAIN["age"])
    for own in (fit, reloaded(fit, tmp_path, prepare=bent)):
        assert_allclose(mean_at(own, NEW[["age"]], "price", 13), 3 + NEW["age"])
        with warns("outside that range"):
            mean_at(own, NEW, "price", 18)
        with refuses("`prepare` makes it"):
            own.forecast(NEW, do="bend")
    with refuses(r"bd.load\(path, prepare"):
        reloaded(fit, tmp_path).forecast(NEW.assign(**bent(NEW)), do="price")


@pytest.mark.parametrize(
    ("column", "tied"),
    [
        ("treated", TRAIN["treated"] * TRAIN["age"]),
        ("arm", TRAIN["treated"] * (TRAIN["age"] - 50)),
        ("price", (TRAIN["price"] / TRAIN["age"]).round(6)),
        ("price", TRAIN["price"] * (TRAIN["shop"] == "b")),
        ("shop", TRAIN["shop"].map({"a": 1.5, "b": 2.5, "c": 7.1, "d": 0.2})),
    ],
)
def test_a_ready_column_that_would_stay_behind_is_refused(column, tied):
    def make(t):
        return [t["treated"], t["price"], t["age"], t["shop"] == "b", t["shop"] == "c", tied]

    with refuses(r"also reads \[.*'ready'.*\], which in the data follow from"):
        summing(make, TRAIN.assign(ready=tied)).forecast(do=column)


def test_named_actions_may_set_both_and_a_mere_pattern_warns():
    dose = TRAIN["treated"] * np.random.default_rng(7).uniform(1, 3, 80)
    fit = summing(lambda t: [t["treated"], dose], TRAIN.assign(dose=dose))
    with warns(r"\['dose'\] never vary at some values of 'treated'"):
        fit.forecast(do="treated")
    response = fit.forecast(do={"keep": {}, "treat": {"treated": 1, "dose": 2}})
    assert_allclose(response.at("treat").mean(), 3)
    assert_allclose(response.at("keep").mean(), TRAIN["treated"] + dose)


@pytest.mark.parametrize(
    ("rows", "do", "message"),
    [
        (NEW, "shop", r"`do` names 'shop', which the model does not read.*\['price', 'age'\]"),
        (NEW, "prize", "meant to be 'price'"),
        (NEW, "y", "does not read"),
        (NEW, ["price", "age"], "one input, or map actions"),
        (NEW, {"price": [8, 9]}, "list the prices"),
        (NEW, {"keep": {}}, "No action in `do` sets"),
        (NEW, {"cut": {"price": [8, 9]}}, "has 2 rows"),
        (NEW, {"cut": {"price": np.nan}}, "missing"),
        (NEW[["age"]], {"keep": {}, "cut": {"price": 8}}, r"lacks the columns \['price'\]"),
        (TRAIN[["price"]], "price", r"lacks the columns \['age'\]"),
        (NEW.assign(age=np.nan), "price", "'age' is missing"),
    ],
)
def test_errors_name_the_cause(rows, do, message):
    with refuses(message):
        summing(lambda t: [t["price"], t["age"]]).forecast(rows, do=do)


def test_zero_rows():
    response = summing(lambda t: [t["price"], t["age"]]).forecast(NEW[:0], do="price")
    for options in ({"actions": [8, 9]}, {"bounds": (8, 9)}):
        assert bd.decide(response, bd.LossFunction(np.multiply, **options)).choice.shape == (0,)


def by_name(**extra):
    coords = {"arm": ["placebo", "drug"], "feature": ["price", "age"]}
    with pm.Model(coords=coords) as model:
        X = pm.Data("X", TRAIN[["price", "age"]].to_numpy(), dims=("obs", "feature"))
        mean = X.sum(1) + pm.Normal("u", dims="arm")[pm.Data("arm_at", TRAIN["treated"].values)]
        pm.Normal("y", mean + sum(pm.Data(n, v) for n, v in extra.items()), observed=TRAIN["y"])
    return fit_with(model, u=[[0.0, 100.0]])


@pytest.mark.parametrize("saved", [False, True])
def test_the_models_own_data_are_set_by_name(saved, tmp_path):
    fit = reloaded(by_name(), tmp_path) if saved else by_name()
    X, total = NEW[["price", "age"]], NEW["price"] + NEW["age"]
    for rows in (X, {"X": X}, {"X": X.to_numpy()}, NEW[["price", "age", "arm"]]):
        for column, value in [("arm", "drug"), ("arm_at", "drug"), ("arm_at", 1)]:
            assert_allclose(mean_at(fit, rows, column, value), total + 100)
    for rows in (NEW[["age", "arm"]], {"X": NEW[["age"]], "arm_at": NEW["treated"]}):
        assert_allclose(mean_at(fit, rows, "price", 9), 9 + NEW["age"] + 100 * NEW["treated"])
    with refuses("no level of 'arm'"):
        mean_at(fit, X, "arm", "tea", new_groups="marginalize")


def test_data_that_were_made_from_the_input_in_numpy_are_refused():
    with refuses(r"also reads \['log_price'\]"):
        by_name(log_price=np.log(TRAIN["price"].to_numpy())).forecast(do="price")


def test_a_new_groups_effect_is_shared_by_its_rows_and_by_both_plans():
    shop = pd.factorize(TRAIN["shop"])[0]
    with pm.Model(coords={"shops": TRAIN["shop"].unique()}) as model:
        effect = pm.Normal("u", 0, pm.HalfNormal("tau"), dims="shops")
        pm.Normal("y", effect[shop] + TRAIN["price"].values, 0.1, observed=TRAIN["y"].values)
    fit = fit_with(model, inputs=TRAIN, tau=np.full(50, 3.0), u=np.zeros((50, 4)))
    response = fit.forecast(NEW.assign(shop="z"), do="price", new_groups="marginalize")
    decision = bd.decide(response, bd.LossFunction(lambda y, price: y**2, [8, 9]))
    assert_allclose(decision.expected_loss, [[64 + 9.01, 81 + 9.01]] * 7)
    decision = bd.decide(response, bd.LossFunction(lambda y, price: y, [8, 9]))
    options = {"draws": 4000, "random_seed": 0}
    assert_allclose(decision.total_loss(**options).std(), 7 * 3, rtol=0.05)
    assert_allclose(decision.gain(9, **options).std(), 0.1 * np.sqrt(14), rtol=0.05)


@pytest.mark.parametrize("saved", [False, True])
def test_a_bambi_formula(saved, tmp_path):
    bmb = pytest.importorskip("bambi")
    model = bmb.Model("y ~ arm * age + np.log(price)", TRAIN)
    model.build()
    values = {"Intercept": [1.0], "age": [0.1], "np.log(price)": [2.0], "sigma": [1.0]}
    draws = posterior(**values, **{"arm": [[3.0]], "arm:age": [[0.5]]})
    draws = draws.rename({"arm_dim_0": "arm_dim", "arm:age_dim_0": "arm:age_dim"})
    with quietly():
        fit = bd.Fit(model, draws.assign_attrs(modeling_interface="bambi"))
    assert_allclose(
        mean_at(fit, None, "arm", "drug"), 1 + 0.1 * TRAIN["age"] + 2 * np.log(TRAIN["price"])
    )
    fit = reloaded(fit, tmp_path) if saved else fit
    expected = 4 + 0.6 * NEW["age"] + 2 * np.log(9)
    do = {"both": {"arm": "placebo", "price": 9}}
    assert_allclose(fit.forecast(NEW[["age"]], do=do).at("both").mean(), expected)
    assert_allclose(mean_at(fit, NEW.assign(arm="placebo"), "price", 9), expected)
    with refuses("no level of 'arm'"):
        mean_at(fit, NEW, "arm", "tea")


RIVAL = np.random.default_rng(3).uniform(5, 15, 80)


@pytest.mark.parametrize("formula", [np.subtract, np.divide, np.multiply])
def test_a_formula_with_a_column_that_the_model_does_not_read(formula):
    table = TRAIN.assign(rival=RIVAL, ready=formula(TRAIN["price"], RIVAL))
    with refuses(r"also reads \['ready'\]"):
        summing(lambda t: [t["price"], table["ready"]], table).forecast(
            NEW.assign(ready=1), do="price"
        )
    fit = summing(lambda t: [t["price"], RIVAL], table)  # here the spare column is the formula
    assert_allclose(mean_at(fit, None, "price", 9), 9 + RIVAL)
    assert table["ready"].to_numpy()[5].tobytes() not in pickle.dumps(fit)


@pytest.mark.parametrize("ready", [TRAIN["price"] > 8, np.log(TRAIN["price"]).round(2)])
def test_a_column_that_rises_with_the_action_warns(ready):
    with warns(r"\['ready'\] never vary"):
        summing(lambda t: [t["price"], ready], TRAIN.assign(ready=ready)).forecast(do="price")


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("unknown", [np.nan, 0])
def test_numbers_that_prepare_takes_as_labels_are_levels(unknown, saved, tmp_path):
    def prepare(t):
        return {"effect": t["dose"].map({0: 4.5, 10: 3.1, 20: 2.7, 40: 1.3}).fillna(unknown)}

    table = TRAIN.assign(dose=np.resize([0, 10, 20, 40], 80))
    fit = summing(lambda t: [prepare(table)["effect"], t["age"]], table, prepare=prepare)
    if saved:
        fit.to_netcdf(tmp_path / "fit.nc")
        fit = bd.load(tmp_path / "fit.nc", prepare=prepare)
    assert_allclose(mean_at(fit, NEW, "dose", 20), 2.7 + NEW["age"])
    with refuses("no level of 'dose'"):
        mean_at(fit, NEW, "dose", 15)

"""What explains an array, what does not, and what-ifs."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

import bayesdec as bd
from tests.fits import fit_with
from tests.helpers import p1, refuses, warns

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
rng = np.random.default_rng(0)
TRAIN = pd.DataFrame(
    {
        "id": np.arange(40) + 500,
        "x": rng.uniform(1, 9, 40),
        "dose": np.arange(40) % 5 * 10,
        "county": np.tile(list("abcdefgh"), 5),
        "state": np.tile(list("SSSSTTUU"), 5),
    }
)
Y = np.arange(40) % 2
COUNTY, STATE = (pd.factorize(TRAIN[name])[0] for name in ("county", "state"))


def line(array, inputs=TRAIN):
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("b") * np.asarray(array), observed=Y)
    return fit_with(model, inputs=inputs, b=[0.1])


def read(fit, rows):
    return logit(p1(fit.predictive(rows))) / 0.1


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: 3 - 2 * x,
        lambda x: (x - TRAIN["x"].min()) / np.ptp(TRAIN["x"]),
        lambda x: ((x - 5.1) / 2.3).astype("float32"),
        lambda x: (x.astype("float32") - 5.1) / 2.3,
    ],
)
def test_a_rescaled_column(change):
    new = pd.DataFrame({"x": [0.5, 4.0, 10.0]})
    assert_allclose(read(line(change(TRAIN["x"])), new), change(new["x"]), atol=1e-5)


def test_a_tie_stays_a_tie():
    z = (TRAIN["dose"] - TRAIN["dose"].mean()) / TRAIN["dose"].std()
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("b") * pt.sign(z.to_numpy()), observed=Y)
    assert_allclose(
        read(fit_with(model, inputs=TRAIN, b=[0.1]), {"dose": [15, 20, 25]}), [-1, 0, 1]
    )


@pytest.mark.parametrize(
    "array",
    [
        np.exp(TRAIN["x"]),
        TRAIN["x"] + TRAIN["dose"],
        TRAIN["x"].round(3),
        TRAIN["x"][::-1],
        np.where(TRAIN.index == 17, 0, TRAIN["x"]),
        TRAIN["id"] % 7,
    ],
)
def test_what_nothing_explains_is_refused_at_once(array):
    with refuses(r"No column .* array at b, of shape \(40,\) and starting \[.*add it to the table"):
        line(array)
    assert_allclose(read(line(array, TRAIN.assign(own=np.asarray(array))), {"own": [2.0]}), 2)


def test_every_unexplained_entry_is_named_at_once():
    x = TRAIN["x"].to_numpy()
    with pm.Model() as model:
        score = np.column_stack([x, np.sin(x), x**4, x**1.5]) @ pm.Normal("b", shape=4)
        pm.Bernoulli("y", logit_p=score, observed=Y)
    with refuses(r"entry 1, .*Nor its entries \[2, 3\].*inside the model"):
        fit_with(model, inputs=TRAIN, b=[[0.1] * 4])


def test_a_logarithm_and_a_product_inside_the_model_need_no_new_column(tmp_path):
    logs = pm.math.log(TRAIN["x"].to_numpy())
    with pm.Model() as model:
        product = pm.Data("dose", (TRAIN["dose"] - 20) / 10) * (logs - 1.5)
        pm.Bernoulli("y", logit_p=pm.Normal("b") * product, observed=Y)
    fit = fit_with(model, inputs=TRAIN, b=[0.1])
    fit.to_netcdf(tmp_path / "fit.nc")
    for each in (fit, bd.load(tmp_path / "fit.nc")):
        assert_allclose(read(each, {"x": [2.5], "dose": [35]}), 1.5 * (np.log(2.5) - 1.5))


def test_the_outcome_is_no_input_though_it_happens_to_determine_one():
    train = pd.DataFrame({"kind": list("aaaaaabb"), "count": [0, 0, 0, 1, 1, 1, 50, 60]})
    with pm.Model() as model:
        rate = pm.math.exp(pm.Normal("b") * (train["kind"] == "b").to_numpy(float))
        pm.Poisson("y", rate, observed=train["count"])
    new = pd.DataFrame({"kind": ["a", "b"], "count": [50, 0]})
    forecast = fit_with(model, inputs=train, b=[4.0]).forecast(new)
    assert_allclose(forecast.mean(), np.exp([0, 4]))


def test_a_lookup_knows_only_its_labels():
    fit = line(np.sin(TRAIN["dose"]), TRAIN[["x", "dose"]])
    assert_allclose(read(fit, {"dose": [30.0, 0]}), np.sin([30, 0]), atol=1e-12)
    for new_groups in ("error", "marginalize"):
        with refuses(r"'dose' has the unseen labels \[25\]"):
            fit.predictive({"dose": [25]}, new_groups=new_groups)


def test_columns_that_all_explain_an_array_must_agree():
    fit = line(TRAIN["x"], TRAIN.assign(twice=2 * TRAIN["x"]))
    for rows in ({"x": [3.0]}, {"twice": [6.0]}, {"x": [3.0], "twice": [6.0]}):
        assert_allclose(read(fit, rows), 3)
    with refuses(r"each of \['x', 'twice'\] explains.*disagree in rows \[1\]"):
        fit.predictive({"x": [3.0, 4.0], "twice": [6.0, 6.0]})


def test_a_column_that_never_varied_may_or_may_not_be_the_intercept():
    fit = line(np.ones(40), TRAIN.assign(adult=1))
    assert_allclose(read(fit, {"x": [1.0, 2.0]}), [1, 1])
    with refuses("'the constant 1', 'adult'.*disagree"):
        fit.predictive({"adult": [0]})


@pytest.fixture(scope="module")
def nested():
    with pm.Model() as model:
        sd = pm.HalfNormal("sd")
        a, c = pm.Normal("a", 0, sd, shape=8), pm.Normal("c", 0, sd, shape=3)
        pm.Bernoulli("y", logit_p=a[COUNTY] + c[STATE], observed=Y)
    return fit_with(model, inputs=TRAIN, sd=[1.5], a=[np.arange(8.0)], c=[[-1.0, 0, 2]])


def test_new_groups_by_column(nested):
    counties = {"county": "marginalize"}
    found = nested.predictive({"county": ["z", "b"], "state": ["U", "S"]}, new_groups=counties)
    assert_allclose(p1(found), [stats.norm(2, 1.5).expect(expit), 0.5], atol=1e-6)
    for rows, new_groups, match in [
        ({"county": ["z"], "state": ["V"]}, counties, r"'state' has the unseen groups \['V'\]"),
        ({"county": ["z"]}, "marginalize", r"'county' has the unseen labels \['z'\]"),
        ({"county": ["A "]}, "marginalize", "letter case or spaces"),
        ({"county": [None]}, "marginalize", "missing"),
        ({"county": ["a"]}, {"conty": "marginalize"}, "meant to be 'county'"),
        ({"county": ["a"]}, {"county": True}, "must be one of"),
    ]:
        with refuses(match):
            nested.predictive(rows, new_groups=new_groups)


def test_the_coarser_of_nested_columns_is_the_source_and_the_finer_stands_in(nested):
    assert_allclose(p1(nested.predictive({"county": ["a"], "state": ["U"]})), expit(0 + 2))
    assert_allclose(p1(nested.predictive({"county": ["h"]})), expit(7 + 2))


def test_a_group_without_training_rows_keeps_its_own_effect():
    levels = pd.Categorical(TRAIN["state"], ["R", "S", "T", "U"])
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("c", shape=4)[levels.codes], observed=Y)
    fit = fit_with(model, inputs={"state": levels}, c=[[0.7, 0, 0, 0]])
    assert_allclose(p1(fit.predictive({"state": ["R"]})), expit(0.7))


def test_containers_and_matrices():
    X = rng.normal(size=(40, 3))
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("b") * X[:, 2] + pm.Data("rate", 0.0), observed=Y)
    for inputs, new in [(X, X[:4]), ({"X": X}, {"X": X[:4].tolist()}), ({"X": X}, X[:4])]:
        assert_allclose(read(fit_with(model, inputs=inputs, b=[0.1]), new), X[:4, 2])
    fit = fit_with(model, inputs={"X": X}, b=[0.1])
    assert_allclose(read(fit, {"X": X[:4], "rate": 1}), X[:4, 2] + 10)
    with refuses("must have the columns that it had"):
        fit.predictive({"X": np.c_[X, X]})
    polars = line(TRAIN["x"], pl.DataFrame(TRAIN[["x", "dose"]].to_dict("list")))
    assert_allclose(read(polars, pl.DataFrame({"x": ["2.5"]})), 2.5)


@pytest.mark.parametrize(
    ("rows", "match"),
    [
        (TRAIN.drop(columns="x"), r"lacks the columns \['x'\]"),
        (TRAIN.rename(columns={"x": "X "}).assign(X=1.0), "repeats the columns"),
        (TRAIN.assign(x=np.nan), r"'x' is missing \(NaN\)"),
        (TRAIN.assign(x="1,5"), "decimal comma"),
        (TRAIN[["x", "x"]], "repeats the columns"),
        (np.ones(3), "must be a DataFrame"),
    ],
)
def test_bad_tables_are_refused(rows, match):
    with refuses(match):
        line(TRAIN["x"] - 5).predictive(rows)


def test_a_table_of_other_rows_is_refused_and_scaled_rows_warn():
    with refuses("`inputs` has 39 rows"):
        line(TRAIN["x"], TRAIN[1:])
    with warns("Column 'x' lay between"):
        line(TRAIN["x"] / 9).predictive({"x": TRAIN["x"] * 100})


def test_a_fit_keeps_a_copy_of_the_columns_that_it_needs_and_no_others():
    table = TRAIN.assign(name="a patient's name")
    fit = line(table["x"], table)
    table["x"] = 0.0
    assert b"patient's name" not in pickle.dumps(fit)
    assert_allclose(p1(fit.predictive(TRAIN, {"b": 1.0})), expit(TRAIN["x"]))


def two_inputs(inputs):
    with pm.Model() as model:
        dose = pm.Data("dose", TRAIN["dose"].to_numpy())
        pm.Bernoulli("y", logit_p=pm.Normal("b") * (dose + TRAIN["x"].to_numpy()), observed=Y)
    return fit_with(model, inputs=inputs, b=[0.1])


def test_a_what_if_keeps_the_other_inputs():
    named = TRAIN.set_index("id")
    assert_allclose(read(two_inputs(named), {"dose": 5}), TRAIN["x"] + 5)
    assert_allclose(read(two_inputs(named), named[["dose"]] / 2), TRAIN["x"] + TRAIN["dose"] / 2)
    for inputs in (TRAIN, None):  # nothing shows that these are the training rows
        with refuses("pass all of their inputs|fixed to its 40 training rows"):
            two_inputs(inputs).predictive({"dose": np.ones(40)})
    for rows in ({"dose": np.ones(39)}, TRAIN[["dose"]] / 2):
        with refuses(r"lacks the columns \['x'\]"):
            two_inputs(named).predictive(rows)


def test_a_reference_class_of_zeros_needs_no_table():
    with pm.Model() as model:
        scores = pt.stack([np.zeros(40), pm.Normal("b") * pm.Data("x", TRAIN["x"])], axis=1)
        pm.Categorical("y", logit_p=scores, observed=Y)
    assert_allclose(read(fit_with(model, b=[0.1]), {"x": [2.0, 3.0]}), [2, 3])


ROW_EFFECTS = {
    "added": lambda mean, sd: mean + pm.Normal("e", 0, sd, shape=40),
    "non-centred": lambda mean, sd: mean + sd * pm.Normal("e", shape=40),
    "indexed": lambda mean, sd: mean + pm.Normal("e", 0, sd, shape=40)[np.arange(40)],
    "centred": lambda mean, sd: pm.Normal("e", mean, sd, shape=40),
}


@pytest.mark.parametrize("form", ROW_EFFECTS)
def test_a_row_level_effect_is_integrated_like_a_new_group(form):
    with pm.Model() as model:
        mean = pm.Normal("b") * TRAIN["x"].to_numpy()
        pm.Bernoulli("y", logit_p=ROW_EFFECTS[form](mean, pm.HalfNormal("sd")), observed=Y)
    fit = fit_with(model, inputs=TRAIN[["x"]], b=[0.5], sd=[2.0], e=np.ones((1, 40)))
    with refuses(r"\['e'\] may hold a latent.*marginalize"):
        fit.predictive({"x": [2.0]})
    found = fit.predictive({"x": [2.0] * 50}, new_groups="marginalize")
    p = stats.norm(1, 2).expect(expit)
    assert_allclose(p1(found), p, atol=1e-6)
    total = bd.decide(found).total_loss(draws=4000, random_seed=0)
    assert_allclose(total.var(), 50 * p * (1 - p), rtol=0.1)  # the rows share nothing


def test_a_column_that_never_repeats_explains_an_index():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("e", shape=40)[np.arange(40)], observed=Y)
    fit = fit_with(model, inputs=TRAIN, e=[np.arange(40) / 10])
    assert_allclose(p1(fit.predictive({"id": [507]})), expit(0.7))


@pytest.mark.filterwarnings("ignore:Data in")
@pytest.mark.parametrize("has_inputs", [True, False])
def test_complete_rows_for_a_model_that_imputes(has_inputs):
    raw = TRAIN["x"].mask(TRAIN.index % 9 == 0)
    with pm.Model() as model:
        x = pm.Normal("x", pm.Normal("mu"), observed=(raw.to_numpy() - 5) / 2)
        pm.Bernoulli("y", logit_p=pm.Normal("b") * x, observed=Y)
    inputs = TRAIN.assign(x=raw) if has_inputs else None
    fit = fit_with(model, target="y", inputs=inputs, b=[0.1], mu=[0.0], x_unobserved=[[3.0] * 5])
    assert_allclose(read(fit, {"x": [2.0, 1.0]}), [-1.5, -2] if has_inputs else [2, 1])
    assert_allclose(read(fit, None), ((raw - 5) / 2).fillna(3))
    with refuses("missing"):
        fit.predictive({"x": [np.nan]})


def test_an_observed_variable_is_an_input_under_its_own_name():
    with pm.Model() as model:
        m = pm.Normal("m", pm.Normal("mu"), observed=np.sqrt(TRAIN["x"].to_numpy()))
        pm.Bernoulli("y", logit_p=pm.Normal("b") * m, observed=Y)
    for inputs in (None, TRAIN):
        assert_allclose(read(fit_with(model, target="y", inputs=inputs, b=[0.1]), {"m": [2.0]}), 2)


def test_a_table_with_several_outcomes_in_a_row_is_told_to_melt():
    wide = pd.DataFrame({"north": [1.0, 2, 4], "south": [3.0, 5, 6]})
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("level"), 1, observed=wide.to_numpy())
    with refuses("several outcomes for each row.*melt"):
        bd.Fit(model, inputs=wide)

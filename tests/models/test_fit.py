import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import beta

import bayesdec as bd
from tests.fits import coin_model, fit_with, line_model
from tests.helpers import p1, posterior, quietly, refuses

QUICK = {"chains": 2, "cores": 1, "progressbar": False, "random_seed": 1, "tune": 500}


def slope_model(x):
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("b") * pm.Data("x", x), observed=[0, 1, 0, 1, 1])
    return model


def test_new_rows_need_not_have_the_old_shape_or_dtype():
    model = slope_model([1, 2, 3, 4, 5])
    fit = fit_with(model, b=[1.0, 2.0])
    assert_allclose(p1(fit.predictive({"x": [-1, 0, 2]})), [0.1941, 0.5, 0.9314], atol=5e-5)
    assert_allclose(p1(fit.predictive({"x": [0.5]})), expit([0.5, 1]).mean())
    assert fit.predictive({"x": []}).mean().shape == (0, 2)
    assert_array_equal(model["x"].get_value(), [1, 2, 3, 4, 5])


def test_later_changes_to_the_model_draws_or_rows_change_nothing():
    x, new, draws = np.arange(5.0), np.array([1.0]), posterior(b=[1.0, 2.0])
    model = slope_model(x)
    with quietly():
        fit = bd.Fit(model, draws)
    lazy = fit.predictive({"x": new})
    x[:], new[:], draws["b"].values[:] = 9, 9, 9
    with model:
        pm.set_data({"x": -np.arange(5.0)})
        pm.Potential("late", 100 * model["b"])
    assert_allclose(p1(lazy), expit([1, 2]).mean())
    assert_allclose(p1(fit.predictive()), expit(np.outer([1, 2], np.arange(5))).mean(0))
    assert fit.find_map().params["b"] == bd.Fit(slope_model(np.arange(5.0))).find_map().params["b"]


@pytest.fixture(scope="module")
def dose_fit():
    with pm.Model(coords={"feature": ["dose", "age"]}) as model:
        x = pm.Data("X", np.arange(8.0).reshape(4, 2), dims=("row", "feature"))
        pm.Bernoulli("y", logit_p=x @ pm.Normal("b", dims="feature"), observed=[0, 1, 0, 1])
    b = xr.DataArray([[[-1.0, 2.0]]], {"feature": ["age", "dose"]}, ("chain", "draw", "feature"))
    return bd.Fit(model, xr.Dataset({"b": b}))


def test_columns_and_coefficients_are_matched_by_name(dose_fit):
    frame = pd.DataFrame({"age": [3], "name": ["Ada"], "dose": [1]}, index=["p7"])
    for data in (frame, {"X": frame}):
        mean = dose_fit.predictive(data).mean()
        assert mean.sel(obs="p7", outcome=1) == pytest.approx(0.2689, abs=5e-5)
    with refuses(r"lacks the columns \['dose'\]"):
        dose_fit.predictive(frame.drop(columns="dose"))


@pytest.mark.parametrize(
    ("data", "match"),
    [
        (pd.DataFrame({"dose": [1, None], "age": 1}, index=["a", "b"]), r"NaN.*rows \['b'\]"),
        ({"X": [[1, np.inf]]}, "infinite"),
        ({"X": [[1, 2, 3]]}, r"shape \(n, 2\)"),
        ({"Z": [[1, 2]]}, r"names \['Z'\], but"),
        ({}, r"lacks \['X'\]"),
    ],
)
def test_bad_rows_are_named(dose_fit, data, match):
    with refuses(match):
        dose_fit.predictive(data)


def test_unnamed_columns_that_are_seen_to_be_swapped_are_refused():
    table = pd.DataFrame({"age": np.linspace(20, 80, 20), "dose": np.linspace(0, 1, 20)})
    with pm.Model() as model:
        z = pm.Data("X", table.to_numpy()) @ pm.Normal("b", shape=2)
        pm.Bernoulli("y", logit_p=z, observed=np.arange(20) % 2)
    with refuses("out of order"):
        fit_with(model, b=[[0.0, 1.0]]).predictive(table[["dose", "age"]])


@pytest.fixture(scope="module")
def group_fit():
    with pm.Model() as model:
        a = pm.Normal("a", shape=3)[pm.Data("g", [0, 1, 2])]
        pm.Bernoulli("y", logit_p=a + pm.Data("x", [0.0, 0, 0]), observed=[0, 1, 0])
    return fit_with(model, a=[[-1.0, 0.0, 1.0]])


@pytest.mark.parametrize("index", [-1, 3, 1.7, 2**32])
def test_a_group_index_must_be_a_known_group(group_fit, index):
    with refuses(rf"'g'.*{index}.*rows \[1\]"):
        group_fit.predictive({"g": [0, index], "x": [0, 0]})


def test_every_per_row_input_is_needed_and_series_are_aligned(group_fit):
    with refuses(r"lacks \['x'\]"):
        group_fit.predictive({"g": [0, 1, 2]})
    data = {"g": pd.Series({"u": 0.0, "v": 2.0}), "x": pd.Series({"v": 5, "u": 0})}
    assert_allclose(
        group_fit.predictive(data).mean().sel(obs=["u", "v"], outcome=1), expit([-1, 6])
    )


@pytest.mark.parametrize(
    ("labels", "outcomes", "fail"),
    [
        (["pass"] * 8 + ["fail"] * 2, ["fail", "pass"], "fail"),
        (pd.Categorical(["pass"] * 8 + ["fail"] * 2, ["pass", "fail"]), ["pass", "fail"], "fail"),
        ([True] * 8 + [False] * 2, [False, True], False),
        (np.array([1] * 8 + [0] * 2, dtype=object), [0, 1], 0),
    ],
)
def test_the_event_keeps_its_label(labels, outcomes, fail):
    y = np.array([outcomes.index(label) for label in labels])
    quantiles = (np.arange(2000) + 0.5) / 2000
    fit = fit_with(coin_model(1, 1, y), outcomes, p=beta(1 + y.sum(), 11 - y.sum()).ppf(quantiles))
    p = fit.predictive().mean()
    assert p.sel(outcome=fail).item() == pytest.approx(0.25, abs=1e-4)
    rows = bd.Predictive.from_point(p.values.repeat(10, axis=0), outcomes)
    assert bd.evaluate(bd.decide(rows), labels).error_rate == 0.2


def test_three_estimates_take_three_actions():
    fit = bd.sample(coin_model(2, 2, [0] * 7 + [1]), draws=2000, **QUICK)
    loss = bd.LossMatrix([[0, 4, 13], [60, 39, 8]])
    result = bd.compare(fit.candidates(), loss)
    assert {n: d.choice.item() for n, d in result.decisions.items()} == {
        "mle": 0,
        "map": 1,
        "bayes": 2,
    }
    assert_allclose(result.decisions["mle"].expected_loss, [[7.5, 8.375, 12.375]])
    assert_allclose(result.decisions["map"].expected_loss, [[12, 11, 12]])
    assert_allclose(result.table["expected_loss"][:3], [11.75, 12.75, 15], atol=0.5)
    assert fit.summary().loc["p", "mean"] == pytest.approx(0.25, abs=0.01)


def test_tiny_logit_matches_quadrature():
    fit = bd.sample(line_model(), draws=3000, **QUICK)
    candidates = fit.candidates({"x": [-1, 0.5, 3]})
    assert_allclose(p1(candidates["mle"]), [0.131461458639, 0.700971799986, 0.995586408394], 1e-9)
    assert_allclose(p1(candidates["map"]), [0.16197317728, 0.680194033428, 0.991437824906], 1e-9)
    assert_allclose(p1(candidates["bayes"]), [0.1536001713, 0.6961515707, 0.9788285814], atol=0.01)
    decisions = bd.compare(candidates, bd.LossMatrix([[0, 99], [1, 0]])).decisions
    assert [d.choice.values.tolist() for d in decisions.values()] == [
        [0, 0, 0],
        [0, 0, 1],
        [0, 0, 1],
    ]


def test_separated_rows_leave_the_mle_out_with_one_warning():
    model = line_model([-2.0, -1.0, -0.5, 0.5, 1.5, 2.0], [0, 0, 0, 1, 1, 1])
    fit = bd.sample(model, draws=3000, **QUICK)
    with pytest.warns(bd.BayesdecWarning, match="no MLE") as caught:
        candidates = fit.candidates({"x": [-1, 0.25, 3]})
    assert len(caught) == 1 and list(candidates) == ["bayes", "map"]
    assert_allclose(p1(candidates["map"]), [0.0764845088348, 0.625044120457, 0.999188377258], 1e-9)
    assert_allclose(p1(candidates["bayes"]), [0.0978481005, 0.6268093077, 0.9877856112], atol=0.015)


def test_poor_draws_give_a_warning():
    stuck = np.random.default_rng(0).normal([[0], [3]], size=(2, 100))
    tree = xr.DataTree.from_dict(
        {
            "posterior": xr.Dataset({"b": (("chain", "draw"), stuck)}),
            "sample_stats": xr.Dataset({"diverging": (("chain", "draw"), stuck > 4)}),
        }
    )
    with pytest.warns(bd.BayesdecWarning, match="divergences.*R-hat.*ESS"):
        bd.Fit(slope_model(np.arange(5.0)), tree)


def test_misuse_is_explained():
    model = slope_model(np.arange(5.0))
    with refuses("no posterior draws"):
        bd.Fit(model).predictive()
    with refuses("3 labels"):
        bd.Fit(model, outcomes=["a", "b", "c"])
    with refuses("`using`"):
        bd.Fit(model).predictive(using="mean")
    with refuses("NaN"):
        fit_with(model, b=[1.0, np.nan]).predictive()
    with model:
        pm.Normal("other", observed=[1.0])
    with refuses("`target`"):
        bd.Fit(model)


def test_labelled_parameters_and_constants_are_matched_by_name():
    with pm.Model(coords={"f": ["dose", "age"]}) as model:
        x = pm.Data("X", np.ones((3, 2)), dims=("row", "f")) - pm.Data("centre", [0.0, 0], dims="f")
        pm.Bernoulli("y", logit_p=x @ pm.Normal("b", dims="f"), observed=[0, 1, 0])
    data = {"X": [[1, 8]], "centre": pd.Series({"age": 5, "dose": 0})}
    predictive = bd.Fit(model).predictive(data, {"b": pd.Series({"age": -1.0, "dose": 2})})
    assert_allclose(p1(predictive), expit(2 - 3))


def test_coupling_through_an_extreme_that_many_rows_share_is_refused():
    with pm.Model() as model:
        x = pm.Data("x", [1.0, 2, 3, 1, 2, 1])
        pm.Bernoulli("y", logit_p=pm.Normal("b") * (x - x.min()), observed=[0, 1, 1, 0, 0, 0])
    with refuses("depend on the other rows"):
        fit_with(model, b=[1.0]).predictive({"x": [3.0]})


def test_a_column_of_labels_beside_a_vector_of_probabilities_is_refused():
    with refuses("pairs every label with every row"):
        bd.sample(line_model([1.0, 2, 3], [[0], [1], [1]]))


def test_sample_takes_the_model_of_the_enclosing_block():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 1, 1), observed=[0] * 8 + [1] * 2)
        fit = bd.sample(outcomes=["a", "b"], chains=2, cores=1, random_seed=0, progressbar=False)
        assert fit.predictive().mean().sel(outcome="b").item() == pytest.approx(3 / 12, abs=0.02)
        assert fit.find_mle().params["p"] == pytest.approx(0.2)
    assert set(model.named_vars) == {"p", "y"}
    with pytest.raises(ValueError, match="no `model`"):
        bd.sample()

"""Draws that are not the model's, and results that leave part of the model out."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import expit

import bayesdec as bd
from tests.fits import fit_with, line_model
from tests.helpers import TINY_X, TINY_Y, p1, posterior, quietly, refuses, warns

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
TABLE = pd.DataFrame({"age": 50 + 8 * TINY_X, "ill": TINY_Y})


def draws(*names):
    rng = np.random.default_rng(0)
    return xr.Dataset({name: (("chain", "draw"), rng.normal(size=(2, 600))) for name in names})


def tree(posterior, **groups):
    groups = {
        group: xr.Dataset({name: (f"{name}_row", values) for name, values in arrays.items()})
        for group, arrays in groups.items()
    }
    return xr.DataTree.from_dict({"posterior": posterior, **groups})


@pytest.mark.parametrize(
    ("idata", "match"),
    [
        (tree(draws("b0", "b1"), observed_data={"y": 1 - TINY_Y}), r"other values of \['y'\]"),
        (tree(draws("b0", "b1"), observed_data={"y": TINY_Y[:8]}), r"other values of \['y'\]"),
        (draws("b0", "b1", "b2"), r"hold \['b2'\], which this one lacks"),
        (draws("b0", "b1") * 0, "never moved"),
    ],
)
def test_draws_that_may_be_another_models(idata, match):
    with warns(match):
        bd.Fit(line_model(), idata)


def test_the_models_own_draws_pass():
    own = tree(draws("b0", "b1"), observed_data={"y": TINY_Y}, constant_data={"x": TINY_X})
    assert bd.Fit(line_model(), own).idata is own


def test_draws_of_another_bambi_model():
    model = bmb.Model("ill ~ age", TABLE, family="bernoulli")
    with warns(r"hold \['sex'\]"):
        bd.Fit(model, draws("Intercept", "age", "sex"))
    with warns("other values"):
        bd.Fit(model, tree(draws("Intercept", "age"), observed_data={"ill": 1 - TINY_Y}))


def test_bambis_variational_draws_have_their_intercept_moved():
    model = bmb.Model("ill ~ age", TABLE, family="bernoulli")
    model.build()
    start = {"Intercept": np.array(0.5), "age": np.array(0.1)}
    with pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"):
        tight = dict.fromkeys(start, np.array(1e-5))
        advi = pm.ADVI(model=model.backend.model, start=start, start_sigma=tight)
        idata = advi.approx.sample(50, random_seed=0)
    with warns("simply draw more"):
        fit = bd.Fit(model, idata)
    expected = expit(0.5 + 0.1 * (np.array([40, 60]) - TABLE["age"].mean()))
    assert_allclose(p1(fit.predictive({"age": [40.0, 60.0]})), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("statistic", "advice"), [("diverging", "target_accept"), ("log_marginal_likelihood", "SMC")]
)
def test_advice_fits_the_method(statistic, advice):
    few = draws("b0", "b1").isel(draw=slice(20))
    with warns(advice):
        bd.Fit(line_model(), tree(few, sample_stats={statistic: np.zeros(3, bool)}))


@pytest.mark.parametrize(
    "potential",
    [
        lambda p: (8 * TINY_Y * pm.logp(pm.Bernoulli.dist(p), TINY_Y)).sum(),
        lambda p: np.ones(3) * pm.math.log(p),
        lambda p: 3 * pm.math.log(p),
    ],
)
def test_what_would_leave_out_a_potentials_likelihood_is_refused(potential):
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1)
        pm.Bernoulli("y", p, observed=TINY_Y)
        pm.Potential("more", potential(p))
    fit = fit_with(model, p=np.random.default_rng(0).beta(55, 7, 1000))
    assert fit.find_map().params["p"] > 0.59
    with pytest.raises(bd.NoEstimateError, match=r"Potentials \['more'\] may hold likelihood"):
        fit.find_mle()
    with refuses("Leave-one-out is not possible"):
        fit.loo_predictive()


def test_a_constraint_and_a_penalty_are_no_likelihood():
    with line_model() as model:
        pm.Potential("rising", pm.math.switch(model["b1"] > -9, 0, -np.inf))
        pm.Potential("ridge", -(model["b1"] ** 2))
    plain = bd.Fit(line_model()).find_mle().params
    assert_allclose(bd.Fit(model).find_mle().params["b1"], plain["b1"])


def test_draws_that_show_another_model_are_refused():
    with pm.Model() as model:
        p = pm.Deterministic("p", pm.math.sigmoid(pm.Normal("b") * pm.Data("x", [1.0, 2.0])))
        pm.Bernoulli("y", p, observed=[0, 1])
    own = posterior(b=[1.0, 1.0])
    for idata, match in [
        (posterior(b=[1.0, 1.0], p=[[0.84, 0.98]] * 2, extra=[0, 1]), r"their \['p'\] differ"),
        (posterior(b=[[1.0, 1.0]]), "must have shape"),
        (tree(own, observed_data={"z": [0, 1]}), r"sampled on \['z'\]"),
        (tree(own, observed_data={"y": [1, 1]}, constant_data={"x": [3, 4]}), "values of 'x'"),
    ]:
        with quietly(), refuses(f"come from another model.*{match}"):
            bd.Fit(model, idata)


def test_a_deterministic_in_using_is_not_passed_over():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Deterministic("p", pm.math.sigmoid(pm.Normal("a"))), observed=[0, 1])
    with refuses("Drop one of the two"):
        bd.Fit(model).predictive(using={"a": 0.0, "p": 0.9})


def test_no_plug_in_and_no_leave_one_out_on_other_outcomes():
    with quietly():
        fit = bd.Fit(line_model(), tree(draws("b0", "b1"), observed_data={"y": 1 - TINY_Y}))
        assert list(fit.candidates()) == ["bayes"]
    with refuses(r"sampled on other values of \['y'\]"):
        fit.loo_predictive()


def test_what_set_data_left_behind_is_restored():
    with pm.Model(coords={"patient": list("abcdefghijkl")}) as model:
        x, y = pm.Data("x", TINY_X, dims="patient"), pm.Data("seen", TINY_Y, dims="patient")
        pm.Bernoulli("y", logit_p=pm.Normal("b") * x, observed=y, dims="patient")
        prior = pm.sample_prior_predictive(1, var_names=["b"], random_seed=0)
        expected = bd.Fit(model).find_mle().params["b"]
        pm.set_data({"x": [9.0, 8.0], "seen": [0, 0]}, coords={"patient": ["y", "z"]})
    groups = {
        name: xr.Dataset(dict(prior[name].data_vars)) for name in ("constant_data", "observed_data")
    }
    fit = bd.Fit(model, xr.DataTree.from_dict({"posterior": draws("b"), **groups}))
    assert list(fit.predictive().obs) == list("abcdefghijkl")
    assert_allclose(fit.find_mle().params["b"], expected)
    assert list(model["x"].get_value()) == [9, 8]


def test_axes_that_arviz_numbered_are_placed_by_their_numbers():
    with pm.Model() as model:
        scores = pm.Data("X", np.eye(3)) @ pm.Normal("W", shape=(3, 3))
        pm.Categorical("y", logit_p=scores, observed=[0, 1, 2])
    W = np.log([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3], [0.2, 0.3, 0.5]])
    with quietly():
        assert_allclose(bd.Fit(model, posterior(W=[W]).transpose()).predictive().mean(), np.exp(W))


def test_a_formula_that_overflowed_in_training_is_refused():
    table = TABLE.assign(age=TABLE["age"].astype("int8"))
    with refuses("overflowed"):
        bd.Fit(bmb.Model("ill ~ I(age ** 2)", table, family="bernoulli"))


def test_constants_and_deterministics_of_named_dimensions():
    pmd = pytest.importorskip("pymc.dims")
    with pm.Model(coords={"row": range(12)}) as model:
        slope = pmd.Deterministic("slope", 2 * pmd.Normal("b"))
        mu = pmd.Deterministic("mu", slope * pmd.Data("x", TINY_X, dims="row"))
        pmd.Normal("y", mu, 1, observed=pmd.as_xtensor(3 * TINY_X, dims=("row",)))
    fit = fit_with(model, b=[1.0], slope=[2.0])
    assert_allclose(fit.forecast({"x": [1.0, 2.0]}).cdf(2), [0.5, 0.02275], rtol=1e-3)
    assert_allclose(fit.find_mle().params["b"], 1.5)


def test_a_potential_on_the_parameters_alone_is_a_prior():
    with line_model() as model:
        pm.Potential("ridge", -(model["b1"] ** 2))
    assert_allclose(bd.Fit(model).find_mle().logp, bd.Fit(line_model()).find_mle().logp)


def test_bounded_weights_are_not_called_unreliable():
    with pm.Model() as model:
        pm.Bernoulli(
            "y", 0.3 + 0.4 * pm.Bernoulli("high", 0.5) + pm.Normal("e") / 1e3, observed=[1, 0]
        )
    rng = np.random.default_rng(0)
    fit = fit_with(model, high=(rng.random(2000) < 0.97).astype(int), e=rng.normal(size=2000))
    assert fit.loo_predictive().pareto_k.max() < 0.7


def test_a_float32_model_keeps_its_thresholds_and_has_a_map():
    ltv = np.tile([0.7, 0.8, 0.9], 4)
    with pytensor.config.change_flags(floatX="float32"):
        with pm.Model() as model:
            high = pm.Data("ltv", ltv) >= 0.8
            pm.Bernoulli("y", logit_p=pm.Normal("b") * high, observed=TINY_Y)
        fit = fit_with(model, b=np.float32([2]))
        assert_allclose(p1(fit.predictive({"ltv": [0.7, 0.8]})), expit([0, 2]))
        found = fit.find_map().params["b"]
    right = optimize.brentq(lambda b: (TINY_Y - expit(b))[ltv > 0.75].sum() - b, -5, 5)
    assert_allclose(found, right, atol=1e-6)


def test_a_model_that_overflows_on_its_own_data_is_refused():
    with pm.Model() as model:
        visits = pm.Data("visits", np.arange(12, dtype="uint8") * 10)
        pm.Bernoulli("y", logit_p=pm.Normal("b") * (visits * visits), observed=TINY_Y)
    with refuses("overflows.*int8"):
        fit_with(model, b=[0.001]).predictive()


def test_frozen_observed_and_intervened_models():
    from pymc.model.transform.optimization import freeze_dims_and_data

    expected = expit(0.3 + TINY_X)
    frozen = fit_with(freeze_dims_and_data(line_model()), b0=[0.3], b1=[1.0])
    assert_allclose(p1(frozen.predictive()), expected)
    for change in (pm.observe, pm.do):
        fit = fit_with(change(line_model(), {"b0": 0.3}), target="y", b1=[1.0])
        assert_allclose(p1(fit.predictive({"x": TINY_X[:3]})), expected[:3])


@pytest.mark.parametrize("dim", ["sample", "point", "obs", "outcome"])
def test_a_dimension_may_have_any_name(dim):
    with pm.Model(coords={dim: ["s", "t"]}) as model:
        effect = pm.Normal("a", dims=dim)[pm.Data("i", np.arange(12) // 6)]
        pm.Bernoulli("y", logit_p=effect, observed=TINY_Y)
    with quietly():
        fit = bd.Fit(model, xr.Dataset({"a": (("chain", "draw", dim), [[[-1.0, 1.0]]])}))
    assert_allclose(p1(fit.predictive({"i": [1]})), expit(1))
    assert_allclose(p1(fit.predictive({dim: ["s", "t"]}, "mle")), [1 / 6, 5 / 6])


@pytest.mark.parametrize("name", ["x", "y", "groups", "sample", "point"])
def test_a_bambi_column_may_have_any_name(name):
    table = pd.DataFrame({name: TINY_X, "z": np.cos(9 * TINY_X), "ill": TINY_Y})
    values = {"Intercept": [0.0], name: [1.0], "z": [-1.0], f"{name}:z": [0.5]}
    fit = fit_with(bmb.Model(f"ill ~ {name} * z", table, family="bernoulli"), **values)
    assert_allclose(p1(fit.predictive({name: [2.0], "z": [1.0]})), expit(2))


def test_a_collapsing_scale_of_cutpoints_is_named():
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        cuts = pm.Normal("cuts", [-1, 1], pm.HalfNormal("s"), transform=ordered)
        pm.OrderedLogistic("y", pt.zeros(12), cuts, observed=np.arange(12) % 3, compute_p=False)
    with pytest.raises(bd.NoEstimateError, match=r"\['s'\] collapses.*\['cuts'\]") as caught:
        bd.Fit(model).find_map()
    assert "group" not in str(caught.value)


def test_bart_is_named_with_its_route():
    class Trees(pt.random.basic.NormalRV):
        name = "BART"  # as in pymc-bart, which is no dependency

    with pm.Model() as model:
        mu = model.register_rv(Trees()(0, 1, size=12), "mu")
        pm.Bernoulli("y", logit_p=mu + pm.Data("x", TINY_X), observed=TINY_Y)
    fit = fit_with(model, mu=np.zeros((2, 12)))
    with refuses(r"\['mu'\] is BART.*from_draws"):
        fit.predictive({"x": [0.0]})
    with pytest.raises(bd.NoEstimateError, match="is BART"):
        fit.find_map()


def test_a_later_bambi_is_refused_by_its_version(monkeypatch):
    model = bmb.Model("ill ~ age", TABLE, family="bernoulli")
    monkeypatch.setattr(bmb, "__version__", "0.22.0")
    with pytest.raises(bd.BayesdecError, match=r"cannot read this one, of Bambi 0\.22"):
        bd.Fit(model)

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
from tests.helpers import TINY_X, TINY_Y, fit_with, line_model, p1, quietly, refuses, warns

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
        (tree(draws("b0", "b1"), observed_data={"z": TINY_Y}), r"sampled on \['z'\]"),
        (tree(draws("b0", "b1"), constant_data={"x": -TINY_X}), r"data \['x'\] differ"),
        (draws("b0", "b1", "b2"), r"hold \['b2'\], which the model lacks"),
        (draws("b0", "b1") * 0, "never moved"),
    ],
)
def test_draws_of_another_pymc_model(idata, match):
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


def test_a_potential_that_reads_the_labels_is_said_to_be_left_out():
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1)
        pm.Bernoulli("y", p, observed=TINY_Y)
        pm.Potential("weights", (8 * TINY_Y * pm.logp(pm.Bernoulli.dist(p), TINY_Y)).sum())
    fit = fit_with(model, p=np.random.default_rng(0).beta(55, 7, 1000))
    assert_allclose(fit.find_map().params["p"], 54 / 60)
    with warns(r"The MLE takes the Potentials \['weights'\]"):
        assert_allclose(fit.find_mle().params["p"], 0.5)
    with warns("Leave-one-out takes the Potentials"):
        fit.loo_predictive()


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

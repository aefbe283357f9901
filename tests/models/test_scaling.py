"""Raising the prior to a power."""

import pickle

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesdec as bd
from tests.fits import coin_model, fit_with
from tests.helpers import even_draws, p1, posterior, quietly, refuses, warns

Y = [1] * 6 + [0] * 14
CUT = bd.LossMatrix.from_actions({"wait": {0: 0, 1: 0.77}, "act": {0: 0.23, 1: 0}})
BY_POWER = {0.5: 0.2419354839, 0.8: 0.2142857143, 1: 0.2, 1.25: 0.1853932584, 2: 0.1551724138}


def coin(a=2, b=18):
    model = coin_model(a, b, Y)
    name = model.free_RVs[0].name
    return model, name, fit_with(model, **{name: even_draws(stats.beta(a + 6, b + 14), 20_000)})


def weights_of(fit):
    return fit.idata["posterior"]["weight"].values.ravel()


def normalized(log):
    return np.exp(log - log.max()) / np.exp(log - log.max()).sum()


@pytest.mark.parametrize(("power", "p"), BY_POWER.items())
def test_it_equals_the_conjugate_refit(power, p):
    model, name, fit = coin()
    with quietly():
        scaled = fit.power_scaled(prior=power)
    assert_allclose(p1(scaled.predictive()), p, rtol=4e-3)
    assert_allclose(scaled.summary()["mean"], p, rtol=4e-3)
    assert_allclose(p1(scaled.predictive(using="mean")), p, rtol=4e-3)
    assert_allclose(scaled.find_map().params[name], (power + 6) / (18 * power + 20), rtol=1e-6)
    assert_allclose(scaled.find_mle().params[name], 0.3, rtol=1e-6)
    left_out = (power + 7 - np.array(Y)) / (18 * power + 21)
    assert_allclose(p1(scaled.loo_predictive()), left_out, rtol=6e-3)
    assert scaled.pareto_k < 0.7
    assert_allclose(p1(fit.predictive()), 0.2, rtol=1e-4)
    assert_allclose(fit.find_map().params[name], 7 / 38, rtol=1e-6)

    on_grid = bd.fit_grid(model, bd.grid(**{name: np.linspace(0, 1, 2001)})).power_scaled(
        prior=power
    )
    assert_allclose(p1(on_grid.predictive()), p, rtol=1e-6)
    assert_allclose(p1(on_grid.loo_predictive()), left_out, rtol=1e-6)
    assert_allclose(on_grid.posterior @ on_grid.posterior.index, p, rtol=1e-6)


def test_compare_shows_the_choices_that_rest_on_the_prior():
    fit = coin()[2]
    candidates = {power: fit.power_scaled(prior=power).predictive() for power in (1, 0.65, 0.58)}
    assert list(bd.compare(candidates, CUT).table["n_differ"][:3]) == [0, 0, 1]


def test_powers_multiply_and_reach_other_tools():
    model, name, fit = coin()
    twice = pickle.loads(pickle.dumps(fit.power_scaled(prior=2))).power_scaled(prior=0.25)
    assert_allclose(weights_of(twice), weights_of(fit.power_scaled(prior=0.5)))
    assert "power 0.5" in repr(twice)
    decision = bd.decide_draws({"own": twice.idata["posterior"][name], "other": 1})
    assert_allclose(decision.expected_loss[0, 0], BY_POWER[0.5], rtol=4e-3)
    on_grid = bd.fit_grid(model, bd.grid(**{name: np.linspace(0, 1, 2001)}))
    again = on_grid.power_scaled(prior=2).power_scaled(prior=0.25)
    assert_allclose(p1(again.predictive()), BY_POWER[0.5], rtol=1e-6)


@pytest.mark.parametrize("centred", [True, False])
def test_only_the_top_of_a_hierarchy_is_scaled(centred):
    rng = np.random.default_rng(0)
    mu, sd, z = rng.normal(size=500), rng.gamma(4, 0.2, 500), rng.normal(size=(500, 3))
    with pm.Model() as model:
        top, spread = pm.Normal("mu", 0, 2), pm.HalfNormal("sd", 1)
        if centred:
            effect = pm.Normal("u", top, spread, shape=3)
        else:
            effect = top + spread * pm.Normal("u", shape=3)
        pm.Normal("y", effect[[0, 1, 2, 2]], 1, observed=[0.1, 0.5, -1, 0])
    fit = fit_with(model, mu=mu, sd=sd, u=mu[:, None] + sd[:, None] * z if centred else z)
    scaled = fit.power_scaled(prior=1.2)
    assert_allclose(weights_of(scaled), normalized(-0.1 * (mu**2 / 4 + sd**2)), rtol=0.02)
    assert "['mu', 'sd']" in repr(scaled)


def test_a_prior_of_its_own_is_told_from_standardised_steps():
    rng, t = np.random.default_rng(0), np.arange(4.0)
    with pm.Model() as model:
        decay = pm.Normal("size", 0, 0.1, shape=2)[[0, 1, 0, 1]] * pm.math.exp(
            -pm.HalfNormal("k") * t
        )
        walk = pm.HalfNormal("s") * pm.Normal("z", shape=4).cumsum()
        pm.Normal("y", decay + walk, 1, observed=t)
    draws = {"size": rng.normal(0, 0.1, (99, 2)), "z": rng.normal(size=(99, 4))}
    scaled = fit_with(model, k=rng.random(99), s=rng.random(99), **draws).power_scaled(prior=1.1)
    assert "['size', 'k', 's'] are raised" in repr(scaled)
    assert "['z'] count as lower-level" in repr(scaled)
    with quietly():
        assert_allclose(bd.Fit(model, scaled.idata).forecast().mean(), scaled.forecast().mean())


def test_a_potential_is_scaled_unless_it_reads_data():
    draws = even_draws(stats.norm(0.5, 0.5**0.5))
    with pm.Model() as model:
        mu = pm.Flat("mu")
        pm.Potential("prior", -(mu**2) / 2)
        pm.Normal("y", mu, 1, observed=[1.0])
    with quietly(), np.errstate(all="ignore"):
        scaled = fit_with(model, mu=draws).power_scaled(prior=3)
    assert_allclose([scaled.forecast().mean()[0], scaled.find_map().params["mu"]], 0.25, rtol=2e-3)
    with model:
        pm.Potential("more", -((mu - np.array([1.0, 2.0])) ** 2).sum())
    with warns("'more'.*not scaled"):
        fit_with(model, mu=draws).power_scaled(prior=3)


def test_bambis_prior_is_on_the_intercept_at_the_predictors_mean():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(10, 1, 30), "y": rng.integers(2, size=30)})
    data["g"] = rng.choice(list("abc"), 30)
    priors = {
        "Intercept": bmb.Prior("Normal", mu=1, sigma=2),
        "x": bmb.Prior("Normal", mu=0, sigma=1),
        "1|g": bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=1)),
    }
    model = bmb.Model("y ~ x + (1|g)", data, family="bernoulli", priors=priors)
    centred, slope, sd = rng.normal(size=500), rng.normal(0, 0.5, 500), rng.gamma(4, 0.2, 500)
    draws = posterior(Intercept=centred - slope * data["x"].mean(), x=slope, **{"1|g_sigma": sd})
    draws["1|g"] = ("chain", "draw", "g__factor_dim"), rng.normal(size=(1, 500, 3))
    with quietly():
        scaled = bd.Fit(model, draws.assign_coords(g__factor_dim=list("abc"))).power_scaled(
            prior=1.2
        )
    expected = normalized(-0.1 * ((centred - 1) ** 2 / 4 + slope**2 + sd**2))
    assert_allclose(weights_of(scaled), expected, rtol=0.02)


def test_a_flat_prior_warns():
    with warns("flat"):
        scaled = coin(1, 1)[2].power_scaled(prior=0.5)
    assert_allclose(p1(scaled.predictive()), 7 / 22, rtol=1e-4)


def test_a_power_that_the_draws_do_not_reach_warns():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 0.1), 1, observed=[30.0])
    fit = fit_with(model, mu=even_draws(stats.norm(30 / 101, 101**-0.5)))
    with warns("Pareto k"):
        assert fit.power_scaled(prior=0.05).pareto_k > 0.7


@pytest.mark.parametrize("power", [0, -1, np.nan, np.inf, "weak"])
def test_a_bad_power_is_refused(power):
    with refuses("prior"):
        coin()[2].power_scaled(prior=power)


def test_it_needs_draws_of_this_model():
    model, name, _ = coin()
    with refuses("no posterior draws"):
        bd.Fit(model).power_scaled(prior=0.5)
    with refuses("zero or infinite"):
        fit_with(model, **{name: np.linspace(0, 0.9, 50)}).power_scaled(prior=0.5)


def test_effects_of_a_fixed_scale_are_scaled_alike_centred_or_not():
    axis = np.linspace(-12, 16, 36)
    for mean in (
        lambda: pm.Normal("t", pm.Normal("mu"), 1, shape=2),
        lambda: pm.Normal("mu") + pm.Normal("t", shape=2),
    ):
        with pm.Model() as model:
            pm.Normal("y", mean(), 1, observed=[4.0, 4.0])
        fit = bd.fit_grid(model, bd.grid(mu=axis, t={0: axis, 1: axis})).power_scaled(prior=0.25)
        # Each variance is now 4, so the effects' average has 4 + 4 / 2, and its noise 1 / 2.
        assert_allclose(fit.forecast().mean(), 4 * 6 / 6.5, rtol=1e-3)

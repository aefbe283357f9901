"""Every family of PyMC's, against PyMC's own log-density and log-cdf."""

from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.graph.replace import graph_replace
from scipy import integrate, stats

import bayesdec as bd
from bayesdec._core.result import state_of
from tests.fits import fit_with, reloaded
from tests.helpers import posterior, quietly, refuses

X, NEW, B = np.linspace(0.1, 0.9, 6), np.array([0.3, 0.8]), np.array([0.8, 1.1])
REAL, POSITIVE, SHARES, COUNTS = [-4.0, 0.3, 2.5], [1.6, 2.2, 7.0], [0.1, 0.5, 0.9], [1, 2, 4]
PYTHON = pytensor.compile.Mode("py", None)


def mixture(weights, components):
    return lambda t: (pm.Mixture, weights(t), components(t))


# From a value between 0 and 1, to a family and its parameters; and some outcomes.
FAMILIES = {
    "asymmetric Laplace": (lambda t: (pm.AsymmetricLaplace, 1 + t, t, 2.0), REAL),
    "Cauchy": (lambda t: (pm.Cauchy, t, 2.0), REAL),
    "chi-squared": (lambda t: (pm.ChiSquared, 1 + t), POSITIVE),
    "discrete uniform": (lambda t: (pm.DiscreteUniform, 1, pt.floor(4 + 5 * t)), COUNTS),
    "discrete Weibull": (lambda t: (pm.DiscreteWeibull, t, 1.3), COUNTS),
    "ex-Gaussian": (lambda t: (partial(pm.ExGaussian, nu=1 + t), t, 1.5), REAL),
    "geometric": (lambda t: (pm.Geometric, t), COUNTS),
    "Gumbel": (lambda t: (pm.Gumbel, t, 2.0), REAL),
    "half Cauchy": (lambda t: (pm.HalfCauchy, t), POSITIVE),
    "half Normal": (lambda t: (pm.HalfNormal, 2 + t), POSITIVE),
    "half t": (lambda t: (pm.HalfStudentT, 4.0, 1 + t), POSITIVE),
    "hypergeometric": (lambda t: (pm.HyperGeometric, 20, pt.floor(5 + 9 * t), 6), COUNTS),
    "inverse Gamma": (lambda t: (pm.InverseGamma, 3 + t, 4.0), POSITIVE),
    "Kumaraswamy": (lambda t: (pm.Kumaraswamy, 1 + t, 2.5), SHARES),
    "Laplace": (lambda t: (pm.Laplace, t, 2.0), REAL),
    "logistic": (lambda t: (pm.Logistic, t, 2.0), REAL),
    "logit-Normal": (lambda t: (pm.LogitNormal, t, 0.7), SHARES),
    "Moyal": (lambda t: (pm.Moyal, t, 2.0), REAL),
    "Pareto": (lambda t: (pm.Pareto, 3 + t, 1.5), POSITIVE),
    "Rice": (lambda t: (pm.Rice, 1 + t, 1.5), POSITIVE),
    "skew Normal": (lambda t: (partial(pm.SkewNormal, mu=t, sigma=1.5, alpha=t),), REAL),
    "skew t": (lambda t: (partial(pm.SkewStudentT, mu=t, sigma=2), 3, 5), REAL),
    "triangular": (lambda t: (pm.Triangular, -5.0, 3.0, t), REAL),
    "uniform": (lambda t: (pm.Uniform, -5 - t, 3 + t), REAL),
    "von Mises": (lambda t: (pm.VonMises, 3 * t, 2.0), [-3.0, 0.3, 2.5]),
    "Wald": (lambda t: (pm.Wald, 1 + t, 1.0, None, 0.5), POSITIVE),  # pm.logcdf inverts other lam
    "truncated Gumbel": (lambda t: (pm.Truncated, pm.Gumbel.dist(t, 2.0), 1.0, 9.0), POSITIVE),
    "mixture of two families": (
        mixture(
            lambda t: pt.stack([t, 1 - t], axis=-1),
            lambda t: [pm.Laplace.dist(t, 1.0), pm.StudentT.dist(5, mu=2, sigma=1 + t)],
        ),
        REAL,
    ),
    "mixture along an axis": (
        mixture(lambda t: [0.2, 0.3, 0.5], lambda t: pm.Gamma.dist(t[..., None] + [1, 4, 9], 2.0)),
        POSITIVE,
    ),
    "mixture with one count": (
        mixture(lambda t: [0.3, 0.7], lambda t: [pm.DiracDelta.dist(2), pm.Poisson.dist(3 * t)]),
        COUNTS,
    ),
}


def by_pymc(function, variable, b, values):
    """(obs, value, draw)"""
    at = pytensor.function([b], [function(variable, np.full(2, v)) for v in values], mode=PYTHON)
    return np.array([at(each) for each in B]).T


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_agrees_with_pymc_and_saves(name, tmp_path):
    make, values = FAMILIES[name]
    with pm.Model() as model:
        family, *parameters = make(pm.Normal("b") * pm.Data("x", X))
        family("y", *parameters, observed=np.resize(values, 6))
    b = pt.scalar()
    with pm.Model():
        family, *parameters = make(b * NEW)
        variable = family("y", *parameters, shape=2)
        y = pt.vector(dtype=variable.dtype)
        many = family("many", *parameters, shape=(y.shape[0], 2))
    fit = fit_with(model, b=B)
    for own in (fit, reloaded(fit, tmp_path)):
        forecast = own.forecast({"x": NEW})
        block = state_of(forecast).source.block(slice(0, 2))
        with np.errstate(all="ignore"):
            found = block.log_pdf(np.array(values, float)[None, :, None])
        assert_allclose(found, by_pymc(pm.logp, variable, b, values), rtol=1e-6)

    density = pytensor.function([b, y], pt.exp(pm.logp(many, pt.tile(y[:, None], 2))), mode=PYTHON)
    if variable.dtype == "int64":
        grid, add = np.arange(400), lambda terms: terms.sum(axis=0)
        below = add(np.mean([density(each, grid[:3]) for each in B], axis=0))
        assert_allclose(forecast.cdf(2), below, rtol=1e-6)
        mean = add(grid[:, None] * np.mean([density(each, grid) for each in B], axis=0))
        assert_allclose(forecast.mean(), mean, rtol=1e-5)
        return
    try:
        cdf = np.exp(by_pymc(pm.logcdf, variable, b, values)).mean(axis=2)
    except NotImplementedError:
        pass
    else:
        assert_allclose(np.transpose([forecast.cdf(v) for v in values]), cdf, rtol=1e-5)
    low, high = forecast.quantile([0.2, 0.7]).to_numpy().T
    grid = np.linspace(low[0], high[0], 201)
    mass = integrate.simpson(np.mean([density(each, grid)[:, 0] for each in B], axis=0), x=grid)
    assert_allclose(mass, 0.5, rtol=1e-3)
    if "Cauchy" not in name:
        simulated = pm.draw(
            graph_replace(variable, {b: pt.constant(0.8, dtype="float64")}),
            2000,
            random_seed=0,
            mode=PYTHON,
        )
        mean = forecast.draws()[0, 0]
        assert (np.abs(simulated.mean(0) - mean) < 4 * stats.sem(simulated)).all()


def test_the_skew_normal_keeps_its_thin_tail():
    with pm.Model() as model:
        pm.SkewNormal("y", alpha=pm.Normal("a"), mu=0, sigma=1, observed=[0.5])
    forecast = bd.Fit(model).forecast(using={"a": 5})
    for y in (-0.5, -1.2, -3):
        assert_allclose(forecast.cdf(y), stats.skewnorm.cdf(y, 5), rtol=1e-3)


def test_a_mixture_counts_components_that_only_its_dims_tell():
    with pm.Model(coords={"k": list("abc")}) as model:
        w = pm.Dirichlet("w", pt.ones(model.dim_lengths["k"]), dims="k")
        pm.NormalMixture("y", w, pm.Normal("mu", dims="k"), sigma=1, observed=X)
    forecast = fit_with(model, w=[[0.2, 0.3, 0.5]], mu=[[-40, 0, 9.0]]).forecast()
    assert "mixture of normal, normal, normal" in repr(forecast)
    assert_allclose(bd.decide(forecast, bd.LossFunction.absolute()).choice, 4.486444, 1e-6)
    assert_allclose(forecast.quantile(0.1), -40)
    loss = bd.LossFunction(lambda y, a: np.abs(y), [0])
    assert_allclose(
        bd.decide(forecast, loss).expected_loss, 12.5 + 0.3 * np.sqrt(2 / np.pi), rtol=1e-3
    )


def test_a_bounded_mixture_still_has_classes(tmp_path):
    with pm.Model() as model:
        parts = [pm.Binomial.dist(2, pm.Beta("p", 1, 1)), pm.Binomial.dist(2, 0.5)]
        pm.Mixture("y", [0.5, 0.5], parts, observed=[0, 1, 2])
    fit = reloaded(fit_with(model, p=[1.0]), tmp_path)
    assert_allclose(fit.predictive({}).mean(), [[0.125, 0.25, 0.625]])
    assert_allclose(fit.forecast({}).mean(), 1.5)


@pytest.mark.parametrize(
    ("family", "own", "law"),
    [
        ("laplace", {"b": 2.0}, lambda mu: stats.laplace(mu, 2)),
        (
            "asymmetriclaplace",
            {"b": 2.0, "kappa": 0.7},
            lambda mu: stats.laplace_asymmetric(0.7, mu, 0.5),
        ),
        ("wald", {"lam": 2.0}, lambda mu: stats.invgauss(mu**-0.5 / 2, scale=2)),
    ],
)
def test_bambis_families(family, own, law, tmp_path):
    bmb = pytest.importorskip("bambi")
    table = pd.DataFrame({"x": X, "y": [0.5, 0.9, 0.7, 1.4, 1.1, 1.8]})
    draws = posterior(Intercept=[0.5, 0.5], x=[1.0, 1.0], **{k: [v, v] for k, v in own.items()})
    with quietly():
        fit = bd.Fit(bmb.Model("y ~ x", table, family=family), draws)
    assert_allclose(reloaded(fit, tmp_path).forecast({"x": NEW}).cdf(1), law(0.5 + NEW).cdf(1))


def test_a_vector_outcome_says_what_it_is():
    with pm.Model() as model:
        pm.Dirichlet("y", pm.Gamma("a", 2, 1, shape=2), observed=[[0.2, 0.8], [0.5, 0.5]])
    for call in (bd.Fit(model).forecast, bd.Fit(model).predictive):
        with refuses("is a dirichlet, in which each outcome is a vector.*from_draws"):
            call(using={"a": [1, 2]})

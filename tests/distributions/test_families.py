"""Every family, in each of PyMC's parametrisations, against PyMC's own density and cdf."""

from itertools import pairwise

import numpy as np
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import bayesdec as bd
from bayesdec._core.result import state_of
from tests.fits import fit_with
from tests.helpers import refuses

X, B = np.array([0.2, 0.5, 0.9]), np.array([0.8, 1.0])


def truncated(name, *args, lower=None, upper=None):
    return pm.Truncated, {"dist": getattr(pm, name).dist(*args), "lower": lower, "upper": upper}


# From a number between 0 and 1 for each row, to a distribution and its arguments.
REAL = {
    "normal": lambda u: (pm.Normal, {"mu": u, "sigma": 2 * u}),
    "normal by tau": lambda u: (pm.Normal, {"mu": 1, "tau": u}),
    "t": lambda u: (pm.StudentT, {"nu": 4 + u, "mu": u, "sigma": 2}),
    "t by lam": lambda u: (pm.StudentT, {"nu": 5, "lam": u}),
    "lognormal": lambda u: (pm.LogNormal, {"mu": u, "sigma": u}),
    "lognormal by tau": lambda u: (pm.LogNormal, {"mu": u, "tau": 4}),
    "gamma": lambda u: (pm.Gamma, {"alpha": 3 * u, "beta": u}),
    "gamma by mu": lambda u: (pm.Gamma, {"mu": 3 * u, "sigma": 0.5}),
    "exponential": lambda u: (pm.Exponential, {"lam": u}),
    "exponential by scale": lambda u: (pm.Exponential, {"scale": u}),
    "weibull": lambda u: (pm.Weibull, {"alpha": 1 + u, "beta": 3 * u}),
    "beta": lambda u: (pm.Beta, {"alpha": 4 * u, "beta": 2}),
    "beta by nu": lambda u: (pm.Beta, {"mu": u, "nu": 12}),
    "beta by sigma": lambda u: (pm.Beta, {"mu": u, "sigma": 0.1}),
    "hurdle gamma": lambda u: (pm.HurdleGamma, {"psi": u, "alpha": 2, "beta": u}),
    "hurdle lognormal": lambda u: (pm.HurdleLogNormal, {"psi": u, "mu": u, "sigma": 0.5}),
    "truncated normal": lambda u: (pm.TruncatedNormal, {"mu": u, "sigma": 1, "lower": 0}),
    "normal, truncated": lambda u: truncated("Normal", u, 1, lower=-1, upper=2),
    "gamma, truncated": lambda u: truncated("Gamma", 2, u, lower=0.1, upper=3),
    "weibull, truncated": lambda u: truncated("Weibull", 2, u, upper=1),
}
COUNTS = {
    "poisson": lambda u: (pm.Poisson, {"mu": 5 * u}),
    "negative binomial": lambda u: (pm.NegativeBinomial, {"mu": 5 * u, "alpha": 3}),
    "negative binomial by p": lambda u: (pm.NegativeBinomial, {"n": 2.5, "p": u}),
    "binomial": lambda u: (pm.Binomial, {"n": 9, "p": u}),
    "binomial by logit": lambda u: (pm.Binomial, {"n": [4, 9, 20], "logit_p": u}),
    "beta binomial": lambda u: (pm.BetaBinomial, {"n": [4, 9, 20], "alpha": 3 * u, "beta": 2}),
    "zero-inflated poisson": lambda u: (pm.ZeroInflatedPoisson, {"psi": u, "mu": 4}),
    "zero-inflated binomial": lambda u: (pm.ZeroInflatedBinomial, {"psi": 0.7, "n": 9, "p": u}),
    "zero-inflated negative binomial": lambda u: (
        pm.ZeroInflatedNegativeBinomial,
        {"psi": u, "mu": 3, "alpha": 2},
    ),
    "hurdle poisson": lambda u: (pm.HurdlePoisson, {"psi": u, "mu": 2 * u}),
    "hurdle negative binomial": lambda u: (
        pm.HurdleNegativeBinomial,
        {"psi": u, "mu": 3, "alpha": 2},
    ),
    "poisson, truncated": lambda u: truncated("Poisson", 5 * u, lower=1, upper=6),
}
FAMILIES = REAL | COUNTS


def forecast_of(name):
    with pm.Model() as model:
        distribution, arguments = FAMILIES[name](pm.Beta("b", 2, 2) * pm.Data("x", X))
        distribution("y", **arguments, observed=[1, 2, 1] if name in COUNTS else [0.3, 0.4, 0.5])
    return fit_with(model, b=B).forecast()


def by_pymc(name, function, y):
    """Average a function of PyMC's over the draws, (point, obs)."""
    at = np.repeat(y[:, None], len(X), axis=1)  # PyMC 5.26 does not broadcast it in a mixture
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        built = (FAMILIES[name](b * X) for b in B)
        logs = [function(dist.dist(**arguments), at).eval() for dist, arguments in built]
    return np.exp(logs).mean(axis=0)


@pytest.mark.parametrize("name", FAMILIES)
def test_it_agrees_with_pymc_and_with_its_own_density(name):
    forecast = forecast_of(name)
    y = np.arange(-1, 12) if name in COUNTS else np.array([-0.5, 0.05, 0.3, 0.7, 1.5, 2.5, 8])
    y = np.append(y, 0.0) if name.startswith("hurdle") and name in REAL else y
    block = state_of(forecast).averaged(slice(0, 3))

    def density(at):
        with np.errstate(all="ignore"):
            return block.density(np.array(at, float, ndmin=2))

    assert_allclose(density(y).T, by_pymc(name, pm.logp, y), rtol=1e-6, atol=1e-300)
    if not name.startswith("hurdle"):  # PyMC gives those no cdf
        cdf = (
            by_pymc(name, pm.logp, y).cumsum(0)
            if name == "beta binomial"
            else by_pymc(name, pm.logcdf, y)
        )
        assert_allclose([forecast.cdf(each) for each in y], cdf, rtol=1e-6, atol=1e-300)

    def expectation(f):
        if name in COUNTS:
            return (density(np.arange(400)) * f(np.arange(400.0))).sum(axis=1)
        edges = [-np.inf, -1, 0, 0.1, 0.6, 1, 2, 3, np.inf]
        parts = [
            integrate.quad_vec(lambda v: density(v)[:, 0] * f(v), *ends, epsrel=1e-7)[0]
            for ends in pairwise(edges)
        ]
        return sum(parts) + (density(0)[:, 0] * f(0.0) if name.startswith("hurdle") else 0)

    def kinked(y, a):
        return np.maximum(3 * (y - a), a - y)

    assert_allclose(forecast.mean(), expectation(lambda y: y), rtol=1e-5, atol=1e-7)
    expected = expectation(lambda y: kinked(y, 0.6))
    for loss in (bd.LossFunction.linear(3, 1, [0.6]), bd.LossFunction(kinked, [0.6])):
        assert_allclose(bd.decide(forecast, loss).expected_loss[:, 0], expected, rtol=1e-4)
    squared = bd.decide(forecast, bd.LossFunction.squared([1])).expected_loss[:, 0]
    assert_allclose(squared, expectation(lambda y: (y - 1) ** 2), rtol=1e-4)
    for q in (1e-6, 0.4, 1 - 1e-6):
        at = forecast.quantile(q)
        step = 1 if name in COUNTS else 1e-7 * np.abs(at) + 1e-300
        assert (forecast.cdf(at - step) < q + 1e-13).all()
        assert (forecast.cdf(at + (name in REAL) * step) >= q - 1e-13).all()
    decision = bd.decide(forecast, bd.LossFunction.linear(3, 1, [0.6]))
    total = decision.total_loss(draws=20_000, random_seed=0)
    assert abs(total.mean() - expected.sum()) < 4 * total.std() / np.sqrt(total.size)


@pytest.mark.parametrize(
    ("distribution", "edge", "expected"),
    [
        (stats.norm(0, 1), 60, stats.norm.logsf(60)),
        (stats.gamma(1, scale=2), 4000, -2000),
        (stats.weibull_min(2), 50, -2500),
        (stats.lognorm(1), np.exp(50), stats.norm.logsf(50)),
        (stats.poisson(2), 400, np.logaddexp.reduce(stats.poisson(2).logpmf(range(401, 500)))),
        (
            stats.binom(2000, 0.1),
            1500,
            np.logaddexp.reduce(stats.binom(2000, 0.1).logpmf(range(1501, 2001))),
        ),
        (
            stats.nbinom(3, 0.5),
            2000,
            np.logaddexp.reduce(stats.nbinom(3, 0.5).logpmf(range(2001, 2200))),
        ),
    ],
)
def test_a_tail_keeps_its_digits_beyond_the_range_of_floats(distribution, edge, expected):
    event = bd.Forecast.from_distribution(distribution).cut([edge])
    assert_allclose(-bd.evaluate(bd.decide(event), [1]).log_loss, expected, rtol=1e-7)


@pytest.mark.parametrize("accelerate", [True, False])
@pytest.mark.parametrize("family", ["norm", "poisson", "nbinom"])
@pytest.mark.usefixtures("kernels_for_any_job")
def test_many_rows_agree_with_scipy_with_and_without_the_kernels(family, accelerate):
    rng = np.random.default_rng(0)
    mean = np.exp(rng.normal(2, 1, 400) + rng.normal(0, 0.2, (400, 1)))
    spread = rng.gamma(20, 0.1, (400, 1))
    arguments = {
        "norm": (mean, spread),
        "poisson": (mean,),
        "nbinom": (spread, spread / (spread + mean)),
    }
    frozen = getattr(stats, family)(*arguments[family])
    with bd.set_options(accelerate=accelerate):
        forecast = bd.Forecast.from_distribution(frozen)
        p = forecast.cut([1, 30]).mean().values
        decision = bd.decide(forecast, bd.LossFunction.linear(9, 1))
        far = forecast.quantile(1 - 1e-9).values
    assert (frozen.sf(far + 1e-5).mean(0) <= 1e-9).all()
    assert (frozen.sf(far - 1e-5).mean(0) > 1e-9).all()
    exact = [frozen.cdf(1).mean(0), frozen.sf(30).mean(0)]
    assert_allclose(
        p[:, [0, 2]].T, exact, 1e-5 if accelerate and family != "norm" else 1e-9, 1e-290
    )
    order = decision.choice.values
    assert (frozen.cdf(order + 1e-7).mean(0) >= 0.9).all()
    assert (frozen.cdf(order - 1e-7).mean(0) < 0.9).all()
    y = np.arange(-50, 500)[:, None] if family != "norm" else np.linspace(-50, 500, 20_001)[:, None]
    own = getattr(stats, family)(*(v[:, 0] for v in frozen.args))
    mass = (own.pmf(y) if family != "norm" else own.pdf(y) * (y[1] - y[0])).mean(axis=1)
    assert_allclose(
        decision.expected_loss[0], mass @ np.maximum(9 * (y - order[0]), order[0] - y), 1e-4
    )


@pytest.mark.parametrize("spread", [0.001, 0.1, 0.3, 0.6, 3])
@pytest.mark.usefixtures("kernels_for_any_job")
def test_the_normal_series_is_exact_or_steps_aside(spread):
    rng = np.random.default_rng(0)
    frozen = stats.norm(np.linspace(-8, 8, 500) + spread * rng.standard_t(9, (1001, 1)), 1)
    weights = rng.random(1001)
    found = bd.Forecast.from_distribution(frozen, weights=weights).cut([0]).mean().values.T
    assert_allclose(found, np.average([frozen.cdf(0), frozen.sf(0)], 1, weights), 1e-10)


def test_each_call_refuses_the_others_models_by_naming_the_right_one():
    with pm.Model() as classes:
        pm.Bernoulli("y", pm.Beta("b", 2, 2), observed=[0, 1])
    with pm.Model() as numbers:
        pm.Poisson("y", 10 * pm.Beta("b", 2, 2), observed=[7, 9])
    for call in ("forecast", "forecasts", "loo_forecast"):
        with refuses("fit.predictive"):
            getattr(fit_with(classes, b=B), call)()
    for call in ("predictive", "candidates", "loo_predictive"):
        with refuses("fit.forecast"):
            getattr(fit_with(numbers, b=B), call)()
    both = fit_with(numbers, range(60), b=B)
    assert_allclose(
        both.predictive().mean()[0], both.forecast().cut(np.arange(59)).mean()[0], atol=1e-12
    )


@pytest.mark.parametrize(
    "given", [stats.poisson(3, loc=0.5), stats.rv_discrete(values=([0.5, 1.5], [0.2, 0.8]))()]
)
def test_masses_between_whole_numbers_are_refused(given):
    with refuses("whole numbers"):
        bd.Forecast.from_distribution(given).quantile(0.5)

"""Compressed draws, against SciPy's distributions averaged over every draw."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayesdec as bd
from bayesdec._distributions.averaging.compressed import USUAL, Compressed, compressed
from bayesdec._distributions.kernels import numbers
from bayesdec._distributions.numbers.numeric import Form

N, S = 5, 1500
# From a linear predictor and two shapes: SciPy's distribution, and our parameters.
FAMILIES = {
    "t": lambda z, s, u: (stats.t(6 * u, z, s), [6 * u, z, s]),
    "lognormal": lambda z, s, u: (stats.lognorm(s, scale=np.exp(z)), [z, s]),
    "gamma": lambda z, s, u: (stats.gamma(3 * s, scale=np.exp(z) / s), [3 * s, np.exp(z) / s]),
    "weibull": lambda z, s, u: (stats.weibull_min(2 * s, scale=np.exp(z)), [2 * s, np.exp(z)]),
    "beta": lambda z, s, u: (stats.beta(*(ab := 12 * s * special.expit([z, -z]))), ab),
    "poisson": lambda z, s, u: (stats.poisson(30 * np.exp(z)), [30 * np.exp(z)]),
    "negative_binomial": lambda z, s, u: (
        stats.nbinom(5 * s, special.expit(-z)),
        [5 * s, *special.expit([-z, z])],
    ),
    "binomial": lambda z, s, u: (
        stats.binom(40, special.expit(z)),
        [40.0, *special.expit([z, -z])],
    ),
    "beta_binomial": lambda z, s, u: (
        stats.betabinom(12, *(ab := 9 * s * special.expit([z, -z]))),
        [12.0, *ab],
    ),
}
POSTERIORS = ["narrow", "20 rows", "far outside", "two modes", "weighted", "outliers"]


def posterior(kind, n_sample=S):
    rng = np.random.default_rng(POSTERIORS.index(kind))
    spread = 0.25 if kind in ("20 rows", "far outside") else 0.05
    a, b, s, u = spread * (
        rng.standard_t(3, (4, n_sample)) if kind == "outliers" else rng.normal(size=(4, n_sample))
    )
    a = a + (kind == "two modes") * 1.5 * (np.arange(n_sample) % 3 == 0)
    x = np.linspace(-1, 1, N)[:, None] * (4 if kind == "far outside" else 1)
    weights = (
        rng.dirichlet(np.full(n_sample, 0.05), N)
        if kind == "weighted"
        else np.full((1, n_sample), 1 / n_sample)
    )
    return (a + (0.3 + b) * x, np.exp(s + a / 2), np.exp(u)), weights


def both_routes(name, kind):
    draws, weights = posterior(kind)
    theirs, parameters = FAMILIES[name](*draws)
    family = Form(name).of([np.broadcast_to(each, (N, S))[:, None] for each in parameters])
    kernel = numbers.chebyshev_moments if kind != "two modes" else None
    return compressed(family, weights, USUAL._replace(kernel=kernel)), theirs


def tails_of(theirs, y):
    if theirs.dist.name != "betabinom":
        return theirs.cdf(y), theirs.sf(y)
    counts = np.arange(13)[:, None, None]  # SciPy would sum them for one draw at a time
    masses = theirs.pmf(counts)
    return (masses * (counts <= y)).sum(axis=0), (masses * (counts > y)).sum(axis=0)


@pytest.mark.parametrize("kind", POSTERIORS)
@pytest.mark.parametrize("name", FAMILIES)
@np.errstate(all="ignore")
def test_it_agrees_with_every_draw_and_thin_tails_keep_their_digits(name, kind):
    block, theirs = both_routes(name, kind)
    family, weights, levels = block.family, block.weights, np.array([[-6, -3.2, -0.4, 1.3, 3.5, 7]])
    y = block.quantile(levels)
    (lower, upper), density = block.tails(y), block.density(y)
    for j, at in enumerate(y.T[..., None]):
        below, above = (np.vecdot(each, weights) for each in tails_of(theirs, at))
        for ours, tail in ((lower[:, j], below), (upper[:, j], above)):
            assert_allclose(ours, tail, rtol=0, atol=2e-6)
            assert_allclose(ours[tail < 1e-3], tail[tail < 1e-3], rtol=1e-5)
        height = getattr(theirs, "pmf" if family.is_discrete else "pdf")(at)
        is_inside = (at[:, 0] < 1 - 1e-9) | (name != "beta")
        assert_allclose(density[is_inside, j], np.vecdot(height, weights)[is_inside], rtol=1e-5)
        if not family.is_discrete:
            assert_allclose(below[is_inside], special.ndtr(levels[0, j]), atol=2e-6)
    exact = [block.average(each) for each in family.partial_expectations(y[..., None])]
    assert_allclose(block.partial_expectations(y), exact, rtol=1e-5, atol=1e-13)


@pytest.mark.parametrize("name", FAMILIES)
@np.errstate(all="ignore")
def test_a_narrow_posterior_needs_no_single_draw(name, monkeypatch):
    block, theirs = both_routes(name, "narrow")
    monkeypatch.delattr(Compressed, "_draws_of")
    y = block.quantile(np.array([[0.5]]))
    assert (tails_of(theirs, y)[0].mean(axis=1) > special.ndtr(0.5) - 1e-6).all()


@pytest.mark.parametrize("n_sample", [8000, 20_001])
def test_a_small_job_keeps_ten_digits_also_in_chunks_and_beside_a_draw_without_weight(n_sample):
    (z, s, _), _ = posterior("20 rows", n_sample)
    theirs = stats.gamma(3 * s[:, None], scale=np.exp(z.T))
    forecast = bd.Forecast.from_distribution(theirs)
    assert_allclose(forecast.cdf(2.5), theirs.cdf(2.5).mean(axis=0), rtol=1e-10)
    later = (theirs.cdf(2.5) - theirs.cdf(1)).mean(axis=0) / theirs.sf(1).mean(axis=0)
    assert_allclose(forecast.given(above=1).cdf(2.5), later, rtol=1e-9)
    scale = np.where(np.arange(n_sample)[:, None] == 3, np.nan, np.exp(z.T))
    weights = 1.0 * (np.arange(n_sample) != 3)
    holed = bd.Forecast.from_distribution(stats.gamma(3 * s[:, None], scale=scale), weights=weights)
    assert_allclose(holed.cdf(2.5), weights @ theirs.cdf(2.5) / weights.sum(), rtol=1e-10)

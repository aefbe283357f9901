"""Forecast's constructors and methods."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import bayesdec as bd
from tests.helpers import refuses, warns

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
RNG = np.random.default_rng(0)
MU, SD = RNG.normal([5, 9, 20], 1, (2, 50, 3)), RNG.gamma(20, 0.1, (2, 50, 1))
of = bd.Forecast.from_distribution


@pytest.mark.parametrize(
    "frozen",
    [
        stats.norm(MU, SD),
        stats.t(5, loc=MU, scale=SD),
        stats.lognorm(SD / 4, scale=MU),
        stats.gamma(MU, scale=SD),
        stats.gamma(MU, loc=-3),
        stats.expon(scale=MU),
        stats.weibull_min(SD, scale=MU),
        stats.beta(MU, SD, scale=10),
        stats.laplace(MU, SD),
        stats.uniform(MU, SD),
        stats.poisson(MU),
        stats.poisson(MU, loc=2),
        stats.nbinom(MU, 1 / (1 + SD)),
        stats.binom(30, MU / 30),
        stats.betabinom(30, MU, SD),
        stats.geom(1 / MU),
    ],
    ids=lambda frozen: frozen.dist.name,
)
def test_any_of_scipys_distributions(frozen):
    forecast = of(frozen)
    assert forecast.sizes == {"chain": 2, "draw": 50, "obs": 3}
    assert_allclose(forecast.mean(), frozen.mean().mean((0, 1)))
    assert_allclose(forecast.cdf([4, 8, 9]), frozen.cdf([4, 8, 9]).mean((0, 1)), atol=1e-14)
    median = forecast.quantile(0.5).values
    assert (frozen.cdf(median + 1e-7).mean((0, 1)) >= 0.5).all()
    assert (frozen.cdf(median - 1e-7).mean((0, 1)) < 0.5).all()
    is_count = hasattr(frozen.dist, "pmf")
    if is_count:
        y = np.arange(31 if frozen.dist.name == "betabinom" else 400)
        miss = np.abs([frozen.cdf(each).mean((0, 1)) - (each >= 7) for each in y])
        assert_allclose(
            bd.decide(forecast, bd.LossFunction.absolute([7])).expected_loss[:, 0],
            miss.sum(0),
            1e-4,
        )
        score = bd.evaluate(bd.decide(forecast, bd.LossFunction.squared()), [7] * 3)
        assert_allclose(score.crps, (miss**2).sum(0).mean(), 1e-4)


@pytest.mark.parametrize("frozen", [stats.laplace(MU, SD), stats.gamma(MU / 9), stats.t(3, MU, SD)])
def test_the_crps_of_a_real_outcome_is_its_integral(frozen):
    def squared_miss(y):
        return (frozen.cdf(y).mean((0, 1)) - (y >= 7)) ** 2

    parts = [(-np.inf, 0), (0, 7), (7, np.inf)]
    expected = sum(integrate.quad_vec(squared_miss, *ends, epsrel=1e-6)[0] for ends in parts)
    score = bd.evaluate(bd.decide(of(frozen), bd.LossFunction.absolute()), [7] * 3)
    assert_allclose(score.crps, expected.mean(), 1e-4)
    assert_allclose(score.log_loss, -np.log(frozen.pdf(7).mean((0, 1))).mean())


def test_labelled_parameters_broadcast_by_name():
    mu = xr.DataArray(MU, {"shop": list("abc")}, ("chain", "draw", "shop"))
    sd = xr.DataArray(SD[..., 0], dims=("chain", "draw"))
    expected = of(stats.norm(MU, SD)).quantile([0.1, 0.9])
    found = of(stats.norm(mu.transpose("shop", ...), sd)).quantile([0.1, 0.9])
    assert_allclose(found, expected)
    assert found.dims == ("obs", "quantile") and list(found.obs) == list("abc")
    table = pd.DataFrame(MU[0], columns=list("abc"))
    assert_allclose(
        of(stats.poisson(table)).cdf(pd.Series({"c": 3, "a": 1, "b": 2})),
        of(stats.poisson(MU[0])).cdf([1, 2, 3]),
    )


def test_weights_count():
    forecast = of(stats.poisson([[1.0], [3.0], [np.nan]]), weights=[3, 1, 0])
    assert_allclose(forecast.mean(), 1.5)
    assert_allclose(forecast.cut([0]).mean()[0, 0], (3 * np.exp(-1) + np.exp(-3)) / 4)


def test_simulated_outcomes_are_their_own_distribution():
    y = RNG.gamma(2, 1, (2, 500, 4))
    forecast, flat = bd.Forecast.from_draws(y), y.reshape(-1, 4)
    assert_allclose(forecast.mean(), flat.mean(0))
    assert_array_equal(
        forecast.quantile([0.1, 0.5]).T, np.quantile(flat, [0.1, 0.5], 0, method="inverted_cdf")
    )
    assert_allclose(
        forecast.given(above=2).mean(), [column[column > 2].mean() for column in flat.T]
    )
    decision = bd.decide(forecast, bd.LossFunction(lambda y, a: np.abs(y - a) ** 1.5, [1, 2]))
    assert_allclose(decision.expected_loss[:, 1], (np.abs(flat - 2) ** 1.5).mean(0))
    assert_allclose(
        decision.total_loss().values.ravel(), (np.abs(flat - decision.choice.values) ** 1.5).sum(1)
    )
    score = bd.evaluate(decision, [1] * 4)
    pairs = np.abs(flat[:, None] - flat).mean((0, 1))
    assert_allclose(score.crps, (np.abs(flat - 1).mean(0) - pairs / 2).mean())
    assert np.isnan(score.log_loss)
    for each in (decision, bd.decide(forecast.cut([2]))):
        assert "p_optimal" not in each.summary()
        with refuses("simulated outcomes do not tell"):
            each.uncertainty()


def test_survival_so_far_is_a_ratio_of_posterior_means():
    frozen, age = stats.weibull_min(SD, scale=MU), np.array([0, 12, 60])
    lasted = of(frozen).given(above=age)
    survival = frozen.sf(age).mean((0, 1))
    assert_allclose(1 - lasted.cdf(age + 1), frozen.sf(age + 1).mean((0, 1)) / survival)
    left = integrate.quad_vec(lambda t: frozen.sf(age + t).mean((0, 1)) / survival, 0, np.inf)[0]
    assert_allclose(lasted.mean(), age + left, 1e-6)
    assert_allclose(lasted.given(above=age + 1).mean(), of(frozen).given(above=age + 1).mean())
    assert_allclose(of(stats.poisson(2)).given(above=0).mean(), 2 / -np.expm1(-2))
    assert_allclose(of(stats.expon(scale=2)).given(above=5000).mean(), 5002, 1e-7)
    ruled_out = of(stats.uniform(0, [[1], [4]])).given(above=2)
    assert_allclose(bd.decide(ruled_out.cut([3.5])).uncertainty().p_optimal, [[1, 0]])
    with refuses("No draw gives any probability"):
        of(stats.uniform(0, [[1], [4]])).given(above=5).mean()
    with refuses("one posterior that all rows share"):
        bd.decide(lasted, bd.LossFunction.absolute()).total_loss()


def test_a_cut_is_a_predictive_like_any_other():
    cdf = stats.norm(MU, SD).cdf(np.array([-np.inf, 6, 10, np.inf])[:, None, None, None])
    direct = bd.Predictive.from_draws(np.moveaxis(np.diff(cdf, axis=0), 0, -1))
    cut = of(stats.norm(MU, SD)).cut([6, 10])
    assert_allclose(cut.draws(), direct.draws(), atol=1e-15)
    pd.testing.assert_frame_equal(bd.decide(cut).summary(), bd.decide(direct).summary(), rtol=1e-3)
    assert_allclose(
        of(stats.poisson(3)).cut([2, 2.5, 3]).mean()[0, 1:3], [0, stats.poisson(3).pmf(3)]
    )
    between = of(stats.norm([[-20], [20]])).cut([-1, 1]).mean()[0, 1]
    assert_allclose(between, stats.norm.sf(19) - stats.norm.sf(21))


def test_one_draw_without_a_mean_leaves_quantiles_alone():
    cauchy = of(stats.t([[1], [5]], 3))
    with refuses("has no mean"):
        cauchy.mean()
    with warns("may be infinite"):
        decision = bd.decide(cauchy, bd.LossFunction.absolute())
    assert_allclose([decision.choice, decision.expected_loss], [[3], [np.inf]])
    with refuses("heavy tails"):
        bd.decide(cauchy, bd.LossFunction(lambda y, a: np.abs(y - a), [3]))
    with refuses("tails are too heavy"):
        bd.decide(cauchy, bd.LossFunction.squared([2, 3]))


def test_no_rows():
    forecast = of(stats.norm(np.zeros((5, 0)), 1))
    assert forecast.quantile([0.1, 0.2]).shape == (0, 2) and forecast.cut([1]).mean().shape == (
        0,
        2,
    )
    assert len(bd.decide(forecast, bd.LossFunction.linear(1, 2)).summary()) == 0


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda: of(stats.norm), "frozen"),
        (lambda: of(stats.norm([1, 2, 3])), "may be draws or rows"),
        (lambda: of(stats.norm(np.zeros((3, 3)), np.ones(3))), "may be draws or rows"),
        (lambda: of(stats.norm(MU, SD[..., 0])), "do not broadcast"),
        (lambda: of(stats.norm([[0, 0]], [[1, -1]])).mean(), r"no distribution in rows \[1\]"),
        (
            lambda: of(stats.laplace([[0, np.nan]])).cut([0]).mean(),
            r"no distribution in rows \[1\]",
        ),
        (lambda: bd.Forecast.from_draws([[1, np.nan]]), r"NaN\) or infinite in rows \[1\]"),
        (lambda: of(stats.norm()).quantile(95), "between 0 and 1"),
        (lambda: of(stats.norm()).cdf([1, 2]), "2 rows"),
        (lambda: of(stats.norm()).cut([2, 1]), "rising"),
        (lambda: of(stats.norm()).cut([1], ["only"]), "outcomes"),
        (lambda: of(stats.norm()).given(above=np.nan), "NaN"),
        (lambda: bd.decide(of(stats.norm())), "needs a LossFunction"),
        (lambda: bd.decision_curve(of(stats.norm()), [1]), "cut"),
    ],
)
def test_bad_input_is_named(call, match):
    with refuses(match):
        call()

"""Conjugate problems, whose answers are closed forms checked by quadrature."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesdec as bd
from tests.fits import fit_with
from tests.helpers import even_draws, quietly, warns

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
SQUARED, ABSOLUTE, linear = (
    bd.LossFunction.squared(),
    bd.LossFunction.absolute(),
    bd.LossFunction.linear,
)


def linex(c, bounds):
    return bd.LossFunction(lambda y, a: np.exp(c * (a - y)) - c * (a - y) - 1, bounds=bounds)


def best(forecast, loss):
    decision = bd.decide(forecast, loss)
    return decision.choice.item(), decision.expected_loss.item()


def normal_inverse_gamma(y, m0, k0, a0, b0, size=2**14):
    """Draws of the mean and the variance, from Sobol points."""
    n, k = len(y), k0 + len(y)
    rate = b0 + n * np.var(y) / 2 + k0 * n * (np.mean(y) - m0) ** 2 / (2 * k)
    u = stats.qmc.Sobol(2, rng=0).random(size)
    variance = stats.invgamma(a0 + n / 2, scale=rate).ppf(u[:, 0])
    return stats.norm((k0 * m0 + np.sum(y)) / k, np.sqrt(variance / k)).ppf(u[:, 1]), variance


def test_the_poisson_newsvendor_orders_50_where_the_map_orders_44():
    with pm.Model() as model:
        pm.Poisson(
            "y", pm.Gamma("rate", 2, 0.2) * pm.Data("periods", np.ones(3)), observed=[7, 12, 9]
        )
    fit = fit_with(model, rate=even_draws(stats.gamma(30, scale=1 / 3.2), 20_000))
    forecasts = fit.forecasts({"periods": [4]})
    result = bd.compare(forecasts, linear(9, 1), [50])
    assert [d.choice.item() for d in result.decisions.values()] == [50, 44, 45]
    assert_allclose(result.table.expected_loss[:3], [17.37409788, 20.60124777, 19.45604426], 1e-4)
    assert_allclose(result.table.crps["bayes"], 8.317847023, 1e-4)
    assert_allclose(result.table.log_loss["bayes"], -stats.nbinom(30, 3.2 / 7.2).logpmf(50), 1e-4)
    bayes = forecasts["bayes"]
    assert_allclose([bayes.cdf(49), bayes.cdf(50)], [[0.8986578623], [0.9142506313]], 1e-5)
    assert_allclose(bd.decide(bayes, linear(9, 1, range(100))).margin, 0.01342137686, 1e-3)
    assert_allclose(best(bayes, SQUARED), [37.5, 84.375], 1e-4)
    assert_allclose(best(bayes, ABSOLUTE), [37, 7.286944766], 1e-4)
    with quietly():  # its expectation rests on the lowest rates, of which draws hold few
        assert_allclose(best(bayes, linex(0.5, (0, 100))), [24.00048173, 6.749759134], 1e-2)


def test_the_normal_newsvendor_has_a_student_t_predictive():
    y = [104, 87, 121, 95, 113]
    with pm.Model() as model:
        v = pm.InverseGamma("v", 1, 50)
        pm.Normal("y", pm.Normal("m", 100, (v / 0.1) ** 0.5), v**0.5, observed=y)
    m, v = normal_inverse_gamma(y, 100, 0.1, 1, 50)
    with quietly():
        forecasts = fit_with(model, m=m, v=v).forecasts()
    result, bayes = bd.compare(forecasts, linear(19, 1), [130]), forecasts["bayes"]
    orders = [d.choice.item() for d in result.decisions.values()]
    assert_allclose(orders, [126.6405161, 119.0109705, 124.010508], 1e-4)
    assert_allclose(result.table.expected_loss[:3], [31.11573416, 36.00251593, 31.58729977], 1e-3)
    assert_allclose(result.table.crps["bayes"], 18.8667151, 2e-4)
    assert_allclose(best(bayes, SQUARED), [103.9215686, 201.3164168], 2e-3)
    assert_allclose(best(bayes, ABSOLUTE), [103.9215686, 10.77217621], 1e-3)
    assert_allclose(best(bayes, linear(0.9, 0.1)), [120.8887096, 2.532498172], 1e-3)
    assert_allclose(bayes.cut([130]).mean()[0, 1], 0.03307658172, 1e-3)
    with warns("few draws or the farthest tails dominate"):  # the true one is infinite
        best(bayes, linex(0.1, (-200, 200)))


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (SQUARED, [10, 4]),
        (ABSOLUTE, [10, 1.59576912161]),
        (linear(0.9, 0.1), [12.5631031311, 0.350996663865]),
        (linear(5, 2), [11.1318976439, 4.75867734954]),
        (linex(0.5, (0, 20)), [9, 0.5]),
        (linex(-0.25, (0, 20)), [10.5, 0.125]),
        (
            bd.LossFunction(lambda y, a: np.maximum(5 * (y - a), 2 * (a - y)), bounds=(-1e3, 1e3)),
            [11.1318976439, 4.75867734954],
        ),
    ],
)
def test_the_best_actions_for_a_normal_outcome(loss, expected):
    assert_allclose(best(bd.Forecast.from_distribution(stats.norm(10, 2)), loss), expected, 1e-4)


def test_a_batch_is_rejected_where_the_map_accepts_it():
    with pm.Model() as model:
        pm.Binomial("y", pm.Data("n", [40]), pm.Beta("p", 1, 1), observed=[2])
    fit = fit_with(model, p=even_draws(stats.beta(3, 39), 20_000))
    forecasts = fit.forecasts({"n": [50]}, ["bayes", "map"])
    events = {name: forecast.cut([8], ["few", "many"]) for name, forecast in forecasts.items()}
    assert_allclose(
        [e.mean()[0, 1] for e in events.values()], [0.05309994145, 0.0007559846912], 2e-4
    )
    assert_allclose(forecasts["bayes"].cut([7]).mean()[0, 1], 0.08608127155, 2e-4)
    loss = bd.LossMatrix.from_actions({"accept": {"few": 0, "many": 40}, "reject": 1})
    result = bd.compare(events, loss)
    assert [d.choice.item() for d in result.decisions.values()] == ["reject", "accept"]
    assert_allclose(np.diff(result.table.expected_loss[:2]), 1.123997658, 1e-3)
    assert_allclose(np.log(forecasts["map"].cut([40]).mean()[0, 1]), -101.63361, 1e-6)
    assert_allclose(fit.predictive().mean()[0, 1], 3 / 42, 1e-4)  # and one trial, as ever


def test_a_censored_lifetime_is_forecast_beyond_its_cutoff():
    times = np.array([0.9, 1.6, 2.1, 2.4, 2.8, *[3.0] * 7])
    with pm.Model() as model:
        life = pm.Weibull.dist(2, pm.Gamma("lam", 1, 5) ** -0.5)
        pm.Censored("t", life, lower=None, upper=3, observed=times)
    posterior = stats.gamma(6, scale=1 / (5 + times @ times))
    forecast = fit_with(model, lam=even_draws(posterior, 20_000)).forecast()
    assert_allclose([1 - forecast.cdf(t)[0] for t in (2, 4)], [0.7689867989, 0.3722999145], 1e-4)
    assert_allclose(forecast.given(above=3).cut([4]).mean()[0, 1], 0.6620514543, 1e-4)
    assert_allclose(
        [forecast.mean()[0], forecast.quantile(0.5)[0]], [3.654606618, 3.308422264], 1e-4
    )


def test_a_log_t_predictive_has_quantiles_and_no_mean():
    y = [1.2, 0.4, 9.5, 3.1, 0.8, 22.0]
    with pm.Model() as model:
        v = pm.InverseGamma("v", 1, 1)
        pm.LogNormal("y", pm.Normal("m", 0, (v / 0.1) ** 0.5), v**0.5, observed=y)
    m, v = normal_inverse_gamma(np.log(y), 0, 0.1, 1, 1)
    fit = fit_with(model, m=m, v=v)
    forecast = fit.forecast()
    assert_allclose(forecast.quantile([0.5, 0.9])[0], [2.470361585, 17.92539053], 1e-3)
    assert_allclose(forecast.cut([50]).mean()[0, 1], 0.03342273646, 1e-3)
    capped = bd.LossFunction(lambda y, _: np.minimum(y, 100), ["any"])
    assert_allclose(bd.decide(forecast, capped).expected_loss, 7.863581987, 1e-3)
    with warns("mean is unreliable"):
        forecast.mean()
    with warns("may be infinite"):
        best(forecast, SQUARED)
    with warns("may be infinite"):
        result = bd.compare(fit.forecasts(using=["bayes", "mle"]), linear(0.9, 0.1))
    assert_allclose(
        [d.choice.item() for d in result.decisions.values()], [17.92539053, 15.07598473], 1e-3
    )
    assert_allclose(np.diff(result.table.expected_loss[:2]), 0.02571831364, 1e-2)

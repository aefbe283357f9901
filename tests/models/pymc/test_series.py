"""Rows that follow the training rows, against closed forms."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayesdec as bd
from tests.fits import fit_with, scan
from tests.helpers import quietly, refuses

rng, N, M, S = np.random.default_rng(0), 24, 5, 6
TABLE = pd.DataFrame(
    {"day": pd.date_range("2024-01-01", periods=N + M), "x": rng.uniform(0, 3, N + M)}
)
TABLE["y"] = rng.normal(size=N + M).cumsum()
TRAIN, NEXT = TABLE[:N], TABLE[N:].drop(columns="y")
X, Y, STEPS = TABLE["x"].to_numpy(), TRAIN["y"].to_numpy(), np.arange(1, M + 1)
SD, NOISE, RHO, DRIFT = (
    rng.uniform(*ends, S) for ends in [(0.2, 0.6), (0.3, 0.5), (0.3, 0.9), (0, 0.2)]
)
PATH = rng.normal(size=(S, N))
START = {"init_dist": pm.Normal.dist(0, 5)}
PLAIN = bd.LossFunction(lambda y, a: y, [0])


def decay(rho):
    """How each step's innovation (column) enters each later step (row), for every draw."""
    lags = STEPS[:, None] - STEPS
    return np.where(lags >= 0, np.asarray(rho)[..., None, None] ** lags.clip(0), 0)


def agrees(forecast, mean, loadings, noise=NOISE):
    """Compare each step, and their total, with a Normal's."""
    loadings = np.broadcast_to(loadings, (S, M, M))
    sd = np.sqrt((loadings**2).sum(2) + noise[:, None] ** 2)
    assert_allclose(forecast.draws()[0], mean, atol=1e-9)
    assert_allclose(forecast.cdf(0.4), stats.norm.cdf(0.4, mean, sd).mean(0), atol=1e-9)
    total = stats.norm(mean.sum(1), np.sqrt((loadings.sum(1) ** 2).sum(1) + M * noise**2))
    y = total.ppf(0.8).mean()
    assert_allclose(forecast.sum().cdf(y), total.cdf(y).mean(), atol=0.004)
    spread = np.sqrt(total.var().mean() + total.mean().var())
    assert_allclose(
        bd.decide(forecast, PLAIN).total_loss(draws=20_000, random_seed=0).std(), spread, rtol=0.03
    )


def local_level(level, inputs=TRAIN, **draws):
    with pm.Model() as model:
        pm.Normal("y", level(pm.HalfNormal("sd")), pm.HalfNormal("noise"), observed=Y)
    return fit_with(model, inputs=inputs, sd=SD, noise=NOISE, **draws)


def walk(sd):
    return pm.GaussianRandomWalk("path", 0, sd, **START, shape=N)


@pytest.mark.parametrize("inputs", [TRAIN, None])
@pytest.mark.parametrize(
    ("level", "size", "last"),
    [
        (walk, N, PATH[:, -1]),
        (lambda sd: walk(sd)[np.arange(N)], N, PATH[:, -1]),
        (lambda sd: sd * pm.Normal("path", shape=N).cumsum(), N, SD * PATH.sum(1)),
        (lambda sd: pm.Normal("path", 0, sd, shape=N).cumsum()[np.arange(N)], N, PATH.sum(1)),
        (
            lambda sd: pt.concatenate([[0.0], pm.Normal("path", 0, sd, shape=N - 1)]).cumsum(),
            N - 1,
            PATH[:, :-1].sum(1),
        ),
    ],
)
def test_a_latent_walk(level, size, last, inputs):
    fit = local_level(level, inputs, path=PATH[:, :size])
    forecast = fit.forecast(NEXT, ahead=True)
    assert forecast.obs.equals(NEXT.index)
    agrees(forecast, np.tile(last[:, None], M), SD[:, None, None] * decay(1.0))
    with refuses("ahead=True"):
        fit.forecast(NEXT)
    with refuses("ahead=True"):
        fit.forecast(NEXT, new_groups="marginalize")


def by_scan(sd):
    shocks, rho = sd * pm.Normal("path", shape=N), pm.Normal("rho")
    return scan(
        lambda e, last, rho: rho * last + e,
        sequences=shocks,
        outputs_info=pt.zeros(()),
        non_sequences=rho,
    )


@pytest.mark.parametrize(
    ("level", "last"),
    [
        (lambda sd: pm.AR("path", pm.Normal("rho")[None], sd, **START, shape=N), PATH[:, -1]),
        (by_scan, SD * (PATH * RHO[:, None] ** np.arange(N)[::-1]).sum(1)),
    ],
)
def test_a_latent_autoregression(level, last):
    forecast = local_level(level, path=PATH, rho=RHO).forecast(NEXT, ahead=True)
    agrees(forecast, last[:, None] * RHO[:, None] ** STEPS, SD[:, None, None] * decay(RHO))


def test_an_observed_walk_in_the_tables_units():
    with pm.Model() as model:
        pm.GaussianRandomWalk(
            "y", pm.Normal("drift"), pm.HalfNormal("sd"), **START, observed=(Y - 2) / 3
        )
    fit = fit_with(model, inputs=TRAIN, drift=DRIFT, sd=SD)
    loadings = 3 * SD[:, None, None] * decay(1.0)
    agrees(fit.forecast(NEXT, ahead=True), Y[-1] + 3 * DRIFT[:, None] * STEPS, loadings, 0 * NOISE)
    with refuses("depend on each other.*ahead=True"):
        fit.forecast()


def test_an_observed_autoregression_equals_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    with pm.Model() as model:
        pm.AR(
            "y", pm.Normal("rho", shape=3), pm.HalfNormal("sd"), constant=True, **START, observed=Y
        )
    rho, fit = [0.3, 0.6, -0.25], bd.Fit(model)
    forecast = fit.forecast(NEXT, using={"rho": rho, "sd": 0.5}, ahead=True)
    theirs = sm.tsa.SARIMAX(Y, order=(2, 0, 0), trend="c").filter([*rho, 0.25]).get_forecast(M)
    assert_allclose(forecast.quantile([0.05, 0.95]), theirs.conf_int(alpha=0.1))
    assert list(fit.forecasts(NEXT, ahead=True)) == ["map", "mle"]


def test_a_garch_series_has_the_variances_of_its_recursion():
    with pm.Model() as model:
        pm.GARCH11("y", pm.HalfNormal("omega"), 0.1, 0.7, 1.0, observed=Y)
    forecast = fit_with(model, inputs=TRAIN, omega=SD).forecast(NEXT, ahead=True)
    variance = 1.0
    for y in Y:
        variance = SD + 0.1 * y**2 + 0.7 * variance
    assert_allclose(forecast.cdf(1)[0], stats.norm.cdf(1, 0, variance**0.5).mean())
    level = SD / 0.2
    ahead = (level + 0.8 ** (STEPS[:, None] - 1) * (variance - level)).mean(axis=1)
    squares = bd.LossFunction.squared(actions=[0])
    assert_allclose(bd.decide(forecast, squares).expected_loss[:, 0], ahead, rtol=0.01)
    assert_allclose(bd.decide(forecast.sum(), squares).expected_loss, [[ahead.sum()]], rtol=0.03)


def test_walks_side_by_side_and_walks_of_vectors():
    paths = rng.normal(size=(S, N, 2))
    mean = paths[:, -1, :1] + paths[:, -1, 1:] * X[N:]

    def apart(sd):
        both = pm.GaussianRandomWalk("path", 0, sd * np.array([1, 2]), **START, shape=(2, N))
        return both[0] + both[1] * X[:N]

    def together(sd):
        start = pm.MvNormal.dist(np.zeros(2), np.eye(2))
        both = pm.MvGaussianRandomWalk(
            "path", np.zeros(2), cov=sd**2 * np.diag([1, 4.0]), init_dist=start, shape=(N, 2)
        )
        return (both * np.column_stack([np.ones(N), X[:N]])).sum(1)

    for level, path in ((apart, paths.swapaxes(1, 2)), (together, paths)):
        forecast = local_level(level, path=path).forecast(NEXT, ahead=True)
        sd = np.sqrt(SD[:, None] ** 2 * STEPS * (1 + 4 * X[N:] ** 2) + NOISE[:, None] ** 2)
        assert_allclose(forecast.cdf(0.4), stats.norm.cdf(0.4, mean, sd).mean(0), atol=1e-9)


def test_counts_and_classes_on_a_walk():
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    levels = PATH[:, -1, None, None] + (SD[:, None] * STEPS**0.5)[..., None] * nodes
    with pm.Model() as model:
        level = walk(pm.HalfNormal("sd"))
        pm.Poisson("count", pt.exp(level), observed=np.arange(N) % 3)
        pm.Bernoulli("event", pm.math.invprobit(level), observed=np.arange(N) % 2)
    counts, events = (fit_with(model, target=name, sd=SD, path=PATH) for name in ("count", "event"))
    expected = stats.poisson.cdf(1, np.exp(levels)).mean(0) @ weights / weights.sum()
    assert_allclose(counts.forecast(NEXT, ahead=True).cdf(1), expected, atol=1e-4)
    expected = stats.norm.cdf(PATH[:, -1:] / np.sqrt(1 + SD[:, None] ** 2 * STEPS))
    assert_allclose(events.predictive(NEXT, ahead=True).draws()[0, ..., 1], expected, atol=1e-6)


def test_other_steps_are_simulated_by_the_seed():
    def level(sd):
        return pm.RandomWalk("path", innovation_dist=pm.Laplace.dist(0, sd), **START, shape=N)

    fit = local_level(level, path=PATH)
    first, again, other = (
        fit.forecast(NEXT, ahead=True, random_seed=s).cdf(0.4) for s in (1, 1, 2)
    )
    paths = PATH[:, -1:] + rng.laplace(0, SD[:, None], (50_000, S, M)).cumsum(2)
    assert_allclose(first, stats.norm.cdf(0.4, paths, NOISE[:, None]).mean((0, 1)), atol=0.006)
    assert_array_equal(first, again)
    assert (first != other).all()


def adstock(x, rate, size):
    lagged = [pt.concatenate([pt.zeros(lag), x[: size - lag]]) for lag in range(4)]
    return pt.stack(lagged, axis=1) @ rate ** pt.arange(4)


def carried(x):
    return np.array([np.convolve(x, rate ** np.arange(4))[N : N + M] for rate in SD])


@pytest.mark.parametrize("hold", [np.asarray, pt.as_tensor, lambda x: pm.Data("x", x)])
def test_an_input_that_carries_over(hold):
    fit = local_level(lambda rate: adstock(hold(X[:N]), rate, N))
    agrees(fit.forecast(NEXT, ahead=True), carried(X), np.zeros(1))


def test_an_action_that_carries_over_is_chosen_for_the_total(tmp_path):
    fit = local_level(lambda rate: pt.log1p(adstock(pm.Data("x", X[:N]), rate, N)))
    response = fit.forecast(NEXT, ahead=True, do="x")
    sales = {a: np.log1p(carried(np.append(X[:N], [a] * M))).mean(0) for a in (0.5, 1.0, 2.0)}
    assert_allclose(response.at(2).mean(), sales[2])
    assert_allclose(response.at(NEXT["x"]).mean(), np.log1p(carried(X)).mean(0))

    costs = {"cost": [0, 9, 0, 0, 9]}
    with refuses(r"carries over.*response.sum\(\)"):
        bd.decide(
            response, bd.LossFunction(lambda y, a, cost: cost * a - y, list(sales), per_row=costs)
        )
    with refuses("carries over"):
        bd.decide(response, bd.LossFunction(lambda y, a: a - y, bounds=(1, 2)))
    decision = bd.decide(response.sum(), bd.LossFunction(lambda y, a: 2.5 * a - y, list(sales)))
    assert_allclose(decision.expected_loss[0], [2.5 * a - own.sum() for a, own in sales.items()])
    assert decision.uncertainty()["p_optimal"].sum() == pytest.approx(1)


def test_an_action_beside_a_walk_shares_its_path():
    fit = local_level(lambda sd: walk(sd) - 2 * X[:N], path=PATH)
    response = fit.forecast(NEXT, ahead=True, do="x")
    loss = bd.LossFunction(
        lambda y, a, c: c * a**2 + y, bounds=(0.2, 2.5), per_row={"c": 0.4 + STEPS / 5}
    )
    decision = bd.decide(response, loss)
    assert_allclose(decision.choice, 1 / (0.4 + STEPS / 5), rtol=1e-5)
    gain = decision.gain(over=2.2, draws=20_000, random_seed=0)
    assert_allclose(gain.std(), np.sqrt(2 * M * np.mean(NOISE**2)), rtol=0.03)


def test_a_trend_and_a_weekday_go_on_by_themselves():
    days = rng.normal(size=(S, 4))

    def level(sd):
        return walk(sd) + 0.1 * np.arange(N) + pm.Normal("days", shape=4)[np.arange(N) % 4]

    t = N + np.arange(M)
    for inputs in (TRAIN, None):
        forecast = local_level(level, inputs, path=PATH, days=days).forecast(NEXT, ahead=True)
        assert_allclose(forecast.draws()[0], PATH[:, -1:] + 0.1 * t + days[:, t % 4])


@pytest.mark.parametrize(
    "rows", [NEXT[1:], NEXT[::-1], TRAIN, NEXT.iloc[[0, 0, 1]], NEXT[1:].astype({"day": str})]
)
def test_dates_must_follow(rows):
    with refuses("go the other way, repeat or skip"):
        local_level(walk, path=PATH).forecast(rows, ahead=True)


def test_what_cannot_go_on_is_refused(tmp_path):
    with refuses(r"'path' \(ZeroSumNormal.*does not say how it goes on"):
        local_level(lambda sd: pm.ZeroSumNormal("path", sd, shape=N).cumsum(), path=PATH)
    with refuses("depend on the other rows"):
        fit = local_level(lambda sd: (own := walk(sd)) - own.mean(), None, path=PATH)
        fit.forecast(NEXT, ahead=True)
    fit = local_level(walk, path=PATH)
    with refuses("needs its training rows"):
        fit.to_netcdf(tmp_path / "fit.nc", using="bayes")
    with refuses("a row for each step"):
        fit.forecast(ahead=True)


def test_the_map_of_a_walk_has_a_forecast_that_widens():
    with pm.Model() as model:
        pm.Normal("y", 0.5 * pm.Normal("steps", shape=N).cumsum(), 0.4, observed=Y)
    with quietly():
        forecast = bd.Fit(model).forecast(NEXT, using="map", ahead=True)
    walks = np.tril(np.ones((N, N))) / 2
    last = walks[-1] @ np.linalg.solve(walks.T @ walks + 0.16 * np.eye(N), walks.T @ Y)
    assert_allclose(
        forecast.quantile(0.9), stats.norm.ppf(0.9, last, np.sqrt(0.16 + STEPS / 4)), atol=1e-4
    )

"""Mixes of models and their weights, against the models' own answers and direct optimisation."""

import pickle
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from scipy.special import softmax

import bayesdec as bd
from tests.helpers import binary, point, refuses

rng, ROWS = np.random.default_rng(0), pd.Index(list("abcd"), name="obs")
WEIGHTS, SHUFFLE = {"one": 0.3, "other": 0.7}, [2, 0, 3, 1]


def labelled(values, order=slice(None)):
    return xr.DataArray(values, dims=["draw", "obs"], coords={"obs": ROWS}).isel(obs=order)


def test_classes_are_matched_by_label_and_keep_their_draws(tmp_path):
    a, b = rng.beta(2, 5, (30, 4)), rng.beta(5, 2, (7, 4))
    one = bd.Predictive.from_draws(labelled(a), ["no", "yes"])
    other = bd.Predictive.from_draws(labelled(1 - b, SHUFFLE), ["yes", "no"])
    both = bd.mix({"one": one, "other": other}, pd.Series(WEIGHTS)[::-1])
    both.to_netcdf(tmp_path / "mix.nc")
    for each in (both, bd.load(tmp_path / "mix.nc"), pickle.loads(pickle.dumps(both))):
        assert_allclose(each.mean().sel(outcome="yes"), 0.3 * a.mean(0) + 0.7 * b.mean(0))
        assert_allclose(each.draws().sel(outcome="yes")[0], np.vstack([a, b]))
        sure = bd.decide(each).uncertainty().p_optimal.sel(action="yes")
        assert_allclose(sure, 0.3 * (a > 0.5).mean(0) + 0.7 * (b > 0.5).mean(0))
    again = bd.mix({"both": both, "one": one}, [0.5, 0.5])
    assert_allclose(again.mean(), (both.mean() + one.mean()) / 2)


def test_the_monte_carlo_error_is_the_spread_over_seeds_and_not_the_disagreement():
    margins, errors = [], []
    for seed in range(60):
        own = np.random.default_rng(seed)
        draws = own.beta(20, 180, (2, 300, 1)), own.beta(120, 80, (4, 250, 1))
        models = dict(
            zip(WEIGHTS, (bd.Predictive.from_draws(binary(p)) for p in draws), strict=True)
        )
        decision = bd.decide(bd.mix(models, WEIGHTS))
        margins.append(decision.margin.item())
        errors.append(decision.uncertainty().margin_mcse.item())
    assert np.mean(errors) == pytest.approx(np.std(margins), rel=0.25)
    which = bd.value_of_information(decision, {"model": np.repeat([0, 1], [600, 1000])})
    assert which["value"].item() == pytest.approx(0.7 * 0.2, abs=0.01)
    assert which["standard_error"].item() < 0.005


MU, NU = rng.normal(8, 0.5, (6, 4)), rng.normal(12, 1, (3, 4))
PAIRS = {
    "real": (lambda m: stats.norm(m, 2), lambda m: stats.gamma(m, scale=1.0)),
    "counts": (stats.poisson, lambda m: stats.nbinom(m, 0.5)),
    "both": (stats.poisson, lambda m: stats.t(8, m, 2)),
}


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("pair", PAIRS)
def test_forecasts_of_any_two_families(pair, is_saved, tmp_path):
    first, second = PAIRS[pair]
    one = bd.Forecast.from_distribution(first(labelled(MU)))
    other = bd.Forecast.from_distribution(second(labelled(NU, SHUFFLE)))
    both = bd.mix({"one": one, "other": other}, WEIGHTS)
    if is_saved:
        both.to_netcdf(tmp_path / "mix.nc")
        both = bd.load(tmp_path / "mix.nc")

    def cdf(y):
        return 0.3 * first(MU).cdf(y).mean(0) + 0.7 * second(NU).cdf(y).mean(0)

    assert_allclose(both.mean(), 0.3 * MU.mean(0) + 0.7 * NU.mean(0))
    assert_allclose(both.cdf(9), cdf(9))
    assert_allclose(both.cut([9]).mean()[:, 0], cdf(9))
    assert_allclose(both.given(above=7).cdf(9), (cdf(9) - cdf(7)) / (1 - cdf(7)))
    orders = bd.decide(both, bd.LossFunction.linear(1, 3))
    assert (cdf(orders.choice.values - 1e-6) < 0.25).all() and (
        cdf(orders.choice.values + 1e-6) > 0.25
    ).all()
    assert (orders.uncertainty().value_of_parameters > 0).all()
    step = bd.decide(both, bd.LossFunction(lambda y, a: 1.0 * (y > a), [9, 11]))
    assert_allclose(step.expected_loss, 1 - np.c_[cdf(9), cdf(11)], atol=1e-4)
    assert_allclose(
        step.to_datatree().posterior["expected_loss"].mean("draw")[0], step.expected_loss, atol=1e-3
    )
    assert_allclose(both.sum().mean(), both.mean().sum(), rtol=0.003)
    assert_allclose(both.simulate().mean("draw")[0], both.mean(), rtol=0.03)
    grid = np.arange(-10, 60, 0.01) + 0.005
    crps = integrate.trapezoid([(cdf(y) - (y > 10)) ** 2 for y in grid[::5]], grid[::5], axis=0)
    assert_allclose(bd.evaluate(orders, [10] * 4).crps, crps.mean(), rtol=0.02)
    by_draw = np.vstack([first(MU).sf(11), second(NU).sf(11)])
    with refuses("Pass each model alone") if pair == "both" else nullcontext():
        risks = bd.risk_table(both, {"step": step}, step.loss)
        assert_allclose(np.ravel(risks.values), by_draw.mean(axis=1), atol=1e-4)


def test_values_per_draw_follow_the_draws_end_to_end_and_a_model_may_have_no_weight():
    models = {
        "one": bd.Forecast.from_distribution(stats.norm(MU, 1)),
        "other": bd.Forecast.from_distribution(stats.t(30, NU)),
    }
    price = np.arange(9.0)
    loss = bd.LossFunction(lambda y, a, price: price * np.abs(y), [0], per_draw={"price": price})
    by_draw = price[:, None] * np.vstack([MU, NU])
    for share in (0.3, 0, 1):
        expected = share * by_draw[:6].mean(0) + (1 - share) * by_draw[6:].mean(0)
        assert_allclose(
            bd.decide(bd.mix(models, [share, 1 - share]), loss).expected_loss[:, 0],
            expected,
            rtol=1e-4,
        )


@pytest.mark.parametrize("seed", range(12))
def test_weights_equal_a_direct_optimisation(seed):
    own, size = np.random.default_rng(seed), 2 + seed % 4
    y, centres, scales = own.standard_t(4, 80), own.normal(size=size), own.lognormal(0, 1, size)
    scales[0] = 3
    models = {
        k: bd.Forecast.from_distribution(stats.norm(np.full((1, 80), centres[k]), scales[k]))
        for k in range(size)
    }
    densities, best = stats.norm.pdf(y[:, None], centres, scales), np.full(size, 1 / size)
    for _ in range(5000):
        best = best * (densities.T @ (1 / (densities @ best))) / 80
    assert_allclose(bd.stacking_weights(models, y), best, atol=2e-5)


def test_weights_of_classes_follow_labels_and_counts():
    p = rng.beta(2, 2, (3, 1, 4))
    models = {
        k: bd.Predictive.from_draws(labelled(p[k], SHUFFLE if k else slice(None))) for k in range(3)
    }
    counts = pd.DataFrame(rng.integers(0, 9, (4, 2)), ROWS)

    def score(logits):
        return -(counts.to_numpy() * np.log(binary(softmax(logits) @ p[:, 0]))).sum()

    best = softmax(optimize.minimize(score, np.zeros(3), method="Nelder-Mead", tol=1e-12).x)
    assert_allclose(bd.stacking_weights(models, counts[::-1]), best, atol=1e-4)
    assert_allclose(bd.stacking_weights({"a": models[0], "b": models[0]}, counts), 0.5)


ONE = point([0.2, 0.4])
NUMBERS = bd.Forecast.from_distribution(stats.norm([[1.0, 2.0]], 1))


@pytest.mark.parametrize(
    ("other", "weights", "message"),
    [
        (ONE, [0.5, 0.6], "must sum to 1.*1.1"),
        (ONE, [1.5, -0.5], "not negative"),
        (ONE, [1], "each of the models"),
        (ONE, {"one": 0.5, "another": 0.5}, "lacks"),
        (point([0.2]), WEIGHTS, "'other' has 1 rows"),
        (point([0.2, 0.4], ["no", "yes"]), WEIGHTS, "exactly the outcomes"),
        (NUMBERS, WEIGHTS, "a Predictive and a Forecast"),
        (ONE.with_prevalence({1: 0.1}, trained={1: 0.5}), WEIGHTS, "different prevalences"),
    ],
)
def test_what_cannot_be_mixed_is_named(other, weights, message):
    with refuses(message):
        bd.mix({"one": ONE, "other": other}, weights)


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        (NUMBERS, bd.Forecast.from_distribution(stats.poisson([[1.0, 2.0]])), "different units"),
        (NUMBERS, bd.Forecast.from_draws(MU[:, :2]), r"\['other'\] give some outcomes no"),
        (point([0.0, 0.5]), point([0.0, 0.1]), "Every model rules out the outcome"),
    ],
)
def test_what_cannot_be_stacked_is_named(one, other, message):
    with refuses(message):
        bd.stacking_weights({"one": one, "other": other}, [1, 1])


def test_values_per_draw_serve_each_model_if_they_fit_each():
    p = np.array([[[0.1], [0.3]], [[0.5], [0.9]]])
    both = bd.mix({k: bd.Predictive.from_draws(binary(p[k])) for k in (0, 1)}, [0.5, 0.5])

    def loss(values):
        return bd.LossFunction(lambda y, a, harm: y * harm, ["wait"], per_draw={"harm": values})

    assert_allclose(bd.decide(both, loss([1.0, 5.0])).expected_loss, (p[..., 0] * [1, 5]).mean())
    with refuses("Give 4: those for each model"):
        bd.decide(both, loss([1.0, 2.0, 3.0]))


def test_the_total_of_a_distribution_keeps_its_spread_beside_simulated_outcomes(tmp_path):
    exact = bd.Forecast.from_distribution(stats.norm([[10.0, 10.0]], 1))
    simulated = bd.Forecast.from_draws([[1.5, 2.0], [30.5, 40.0]])
    total = bd.mix({"one": exact, "other": simulated}, WEIGHTS).sum()
    total.to_netcdf(tmp_path / "total.nc")
    expected = 0.3 * stats.norm(20, np.sqrt(2)).cdf(21) + 0.7 * 0.5  # only 1.5 + 2 lies below
    for each in (total, bd.load(tmp_path / "total.nc"), total.sum()):
        assert_allclose(each.cdf(21), expected, atol=0.01)

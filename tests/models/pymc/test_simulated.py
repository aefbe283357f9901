"""Families that only the model's own code can draw."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayesdec as bd
from tests.fits import fit_with
from tests.helpers import quietly, refuses

rng = np.random.default_rng(0)
TRAIN = pd.DataFrame({"x": rng.uniform(0, 2, 30), "g": np.resize(list("abc"), 30)})
TRAIN["y"] = 3 + rng.exponential(1, 30)
NEW = pd.DataFrame({"x": [0.5, 1.5]})
B, S = rng.normal(1, 0.3, 200).clip(0, 1.49), rng.uniform(0.8, 1.2, 200)
TRUTH = stats.expon(np.outer(NEW["x"], B), S)
WAYS = {
    "dist": {"dist": lambda start, s, size: start + pm.Exponential.dist(1 / s, size=size)},
    "random": {
        "random": lambda start, s, rng, size: start + rng.exponential(s, size),
        "logp": lambda y, start, s: pt.switch(y > start, (start - y) / s - pt.log(s), -np.inf),
    },
}


def shifted(observed=TRAIN["y"], inputs=TRAIN, **code):
    with pm.Model() as model:
        start = pm.Normal("b") * TRAIN["x"].to_numpy()
        pm.CustomDist("y", start, pm.HalfNormal("s"), **code, observed=observed.to_numpy())
    return fit_with(model, inputs=inputs, b=B, s=S)


@pytest.mark.parametrize("way", WAYS)
def test_it_agrees_with_the_closed_form(way):
    fit = shifted(**WAYS[way])
    forecast = fit.forecast(NEW, random_seed=1)
    assert "simulated from the model, 1,310 times a draw" in repr(forecast)
    assert_allclose(forecast.mean(), TRUTH.mean().mean(1), atol=0.01)
    assert_allclose(forecast.cdf(2), TRUTH.cdf(2).mean(1), atol=0.004)
    assert_array_equal(forecast.mean()[1], fit.forecast(NEW[1:], random_seed=1).mean())
    assert (forecast.mean() != fit.forecast(NEW, random_seed=2).mean()).all()

    decision = bd.decide(forecast, bd.LossFunction(lambda y, a: y if a else 2.0, [0, 1]))
    found = decision.uncertainty()["p_optimal"].sel(action=1)
    assert_allclose(found, (TRUTH.mean() < 2).mean(1), atol=0.03)
    score = bd.evaluate(decision, [2.5, 3.0])
    assert_allclose(score.log_loss, -np.log(TRUTH.pdf([[2.5], [3.0]]).mean(1)).mean())
    assert np.isfinite(fit.loo_forecast().pareto_k).all()


def test_the_monte_carlo_error_holds_the_simulation():
    with pm.Model() as model:
        pm.CustomDist("y", pm.Normal("b"), 1.0, **WAYS["dist"], observed=[2.0])
    fit, loss = (
        fit_with(model, b=np.zeros(200)),
        bd.LossFunction(lambda y, a: y + a * 9 - a * y, [0, 1]),
    )
    decisions = [bd.decide(fit.forecast(random_seed=seed), loss) for seed in range(30)]
    errors = [each.uncertainty()["margin_mcse"].item() for each in decisions]
    actual = np.sqrt(np.mean([(each.expected_loss[0, 0].item() - 1) ** 2 for each in decisions]))
    assert 0.7 < actual / np.mean(errors) < 1.4


def test_rows_are_independent_in_a_total():
    rows = pd.DataFrame({"x": np.zeros(400)})
    loss = bd.LossFunction(lambda y, a: y, [0])
    with pm.Model() as model:
        pm.CustomDist(
            "y", pm.Normal("b") * pm.Data("x", [0.0, 1]), 1.0, **WAYS["dist"], observed=[2.0, 3]
        )
    fit = fit_with(model, b=np.zeros(300))
    total = fit.forecast(rows).simulate(0).sum("obs")
    assert_allclose([total.mean(), total.std()], [400, 20], rtol=0.1)
    assert bd.decide(fit.forecast(rows[:2]), loss).total_loss(random_seed=0).size == 300


def test_counts_in_a_tables_units_and_new_groups():
    def dist(rate, size):
        return 1 + pm.Poisson.dist(rate, size=size)

    g = pd.factorize(TRAIN["g"])[0]
    with pm.Model() as model:
        rate = pt.exp(2 + (pm.HalfNormal("tau") * pm.Normal("z", shape=3))[g])
        pm.CustomDist("y", rate, dist=dist, observed=np.arange(30) % 9 + 1)
    fit = fit_with(model, inputs=TRAIN[["g"]], tau=np.full(1000, 0.3), z=np.zeros((1000, 3)))
    forecast = fit.forecast({"g": ["a", "new"]}, new_groups="marginalize")
    assert_allclose(forecast.mean(), 1 + np.exp([2, 2.045]), rtol=0.01)
    assert forecast.quantile(0.5)[0] == 1 + stats.poisson.median(np.exp(2))

    logged = shifted(
        np.log(TRAIN["y"]), dist=lambda m, s, size: pm.Normal.dist(m, s / 5, size=size)
    )
    expected = np.exp(np.outer(NEW["x"], B) + S**2 / 50).mean(1)
    assert_allclose(logged.forecast(NEW).mean(), expected, rtol=0.01)
    assert (logged.forecast(NEW).given(above=1.5).quantile(0.01) > 1.5).all()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ({"logp": WAYS["random"]["logp"]}, "needs `dist` or `random`"),
        (
            {"random": lambda m, s, rng, size: m + rng.normal(0, s, size).cumsum()},
            "not independent",
        ),
        (
            {"random": lambda m, s, rng, size: rng.normal(m + rng.normal(), s, size)},
            "not independent",
        ),
        ({"random": lambda m, s, rng, size: rng.normal(0, 1, 30)}, "as many outcomes"),
    ],
)
def test_what_cannot_be_simulated_is_refused(code, message):
    with refuses(message):
        shifted(**code).forecast(NEW)


def test_saving(tmp_path):
    fit = shifted(**WAYS["dist"])
    with refuses("a file holds no code"):
        fit.to_netcdf(tmp_path / "fit.nc", using="bayes")
    with quietly():
        decision = bd.decide(fit.forecast(NEW), bd.LossFunction.absolute())
    decision.to_netcdf(tmp_path / "decision.nc")
    assert_array_equal(bd.load(tmp_path / "decision.nc").choice, decision.choice)


def test_code_that_needs_single_numbers():
    def dist(share, size):
        return pm.Mixture.dist(
            [share, 1 - share], [pm.Normal.dist(0), pm.Normal.dist(10)], size=size
        )

    with pm.Model() as model:
        pm.CustomDist("y", pm.Beta("share", 1, 1), dist=dist, observed=[0.5, 9, 11])
    assert_allclose(
        fit_with(model, share=[0.2, 0.6]).forecast().draws().squeeze(), [8, 4], rtol=0.02
    )

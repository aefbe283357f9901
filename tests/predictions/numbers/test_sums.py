"""A forecast's draws, simulated outcomes and totals."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayesdec as bd
from tests.fits import fit_with
from tests.helpers import refuses

LEVELS = np.random.default_rng(0).uniform(2, 6, (50, 1)) * [1, 2, 3]
of = bd.Forecast.from_distribution


def test_draws_are_each_draws_mean_with_any_weights():
    draws = of(stats.gamma(LEVELS, scale=2), weights=np.arange(1, 51)).draws()
    assert draws.dims == ("chain", "draw", "obs")
    assert_allclose(draws[0], 2 * LEVELS)
    assert_allclose(draws["weight"][0], np.arange(1, 51) / 1275)


def test_simulated_outcomes_share_their_draw():
    forecast = of(stats.norm(LEVELS, 0.01))
    assert_allclose(forecast.simulate(0)[0], LEVELS, atol=0.05)
    assert_array_equal(forecast.simulate(1), forecast.simulate(1))
    weighted = of(stats.norm([[0.0], [10.0]], 0.01), weights=[1, 3]).simulate(0)
    assert weighted.shape == (1, 4000, 1) and abs(weighted.mean() - 7.5) < 0.01


@pytest.mark.parametrize(
    ("each", "total", "atol"),
    [
        (stats.norm(LEVELS, 2), stats.norm(LEVELS.sum(1), 2 * 3**0.5), 1e-12),
        (stats.poisson(LEVELS), stats.poisson(LEVELS.sum(1)), 1e-12),
        (stats.gamma(LEVELS), stats.gamma(LEVELS.sum(1)), 0.003),
        (stats.nbinom(LEVELS, 0.5), stats.nbinom(LEVELS.sum(1), 0.5), 0.003),
    ],
)
def test_a_total_equals_its_closed_form_and_saves(each, total, atol, tmp_path):
    found = of(each).sum()
    assert_allclose(found.cdf(25), total.cdf(25).mean(), atol=atol)
    order = bd.decide(found, bd.LossFunction.linear(under=3, over=1))
    assert_allclose(order.choice, found.quantile(0.75), atol=0.01)
    assert order.uncertainty()["value_of_parameters"] > 0
    found.to_netcdf(tmp_path / "total.nc")
    assert_allclose(bd.load(tmp_path / "total.nc").cdf(25), found.cdf(25))


def test_totals_by_label_and_of_simulated_draws():
    by = pd.Series(["b", "a", "b"])
    totals = of(stats.poisson(LEVELS)).sum(by)
    assert totals.obs.tolist() == ["b", "a"]
    assert_allclose(totals.mean(), LEVELS.mean(0) @ [[1, 0], [0, 1], [1, 0]])
    assert_allclose(bd.Forecast.from_draws(LEVELS).sum().draws().squeeze(), LEVELS.sum(1))
    with refuses("`by`"):
        totals.sum(["a", "b", "c"])
    with refuses("one posterior that all rows share"):
        of(stats.poisson(LEVELS)).given(above=1).sum()


def test_rows_of_a_new_group_share_its_effect():
    with pm.Model(coords={"shop": list("ab")}) as model:
        own = pm.Normal("own", 0, pm.HalfNormal("tau"), dims="shop")
        pm.Normal("y", own[pm.Data("g", [0, 1, 1])], 1, observed=np.zeros(3))
    fit = fit_with(model, tau=np.full(2000, 2.0), own=np.zeros((2000, 2)))
    forecast = fit.forecast({"shop": ["c", "c", "d"]}, new_groups="marginalize")
    assert_allclose(forecast.sum().cdf(5), stats.norm.cdf(5, 0, np.sqrt(16 + 4 + 3)), atol=0.003)
    assert_allclose(np.cov(forecast.simulate(0)[0].T), [[5, 4, 0], [4, 5, 0], [0, 0, 5]], atol=0.4)
    apart = forecast.sum(["first", "second", "second"]).simulate(0)[0]
    assert_allclose(np.cov(apart.T), [[5, 4], [4, 10]], atol=0.7)

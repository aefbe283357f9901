"""A moment that does not exist is never a finite number, and SciPy's newer classes are read."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesdec as bd
from tests.helpers import quietly, refuses

of, Loss = bd.Forecast.from_distribution, bd.LossFunction
Pareto, Cauchy = map(stats.make_distribution, (stats.pareto, stats.cauchy))


@pytest.mark.parametrize(
    ("distribution", "mean"),
    [
        (stats.halfcauchy(), np.inf),
        (stats.invweibull(0.7), np.inf),  # for this and the next, SciPy gives a finite number
        (stats.burr12(2, 0.3), np.inf),
        (stats.fisk(1), np.inf),
        (stats.levy_l(), -np.inf),
        (stats.genextreme(-1.5), np.inf),
        (stats.yulesimon(0.8), np.inf),
        (Pareto(b=0.9), np.inf),
        (stats.pareto(1.02), 51),
    ],
)
def test_one_heavy_tail_makes_the_mean_infinite(distribution, mean):
    assert_allclose(of(distribution).mean(), mean)


@pytest.mark.parametrize(
    "distribution", [stats.cauchy(5), stats.t(0.8), stats.tukeylambda(-1.5), 5 + Cauchy()]
)
def test_two_leave_no_mean_and_an_infinite_linear_loss(distribution):
    forecast = of(distribution)
    with refuses("no mean"):
        forecast.mean()
    with quietly():
        assert bd.decide(forecast, Loss.linear(4, 1)).expected_loss.item() == np.inf
    with refuses("does not exist"):
        bd.decide(forecast, Loss(lambda y, a: y * a, [1, 2]))


def test_a_condition_removes_one_of_them():
    assert of(stats.t(1)).given(above=0).mean().item() == np.inf
    with quietly():
        decision = bd.decide(of(stats.t(1.9)).given(above=0), Loss.squared())
    assert decision.expected_loss.item() == np.inf


@pytest.mark.parametrize(("power", "expected"), [(0.5, np.inf), (1, np.inf), (1.1, 11), (3, 1.5)])
def test_a_functions_expectation_is_infinite_or_has_its_farthest_tail(power, expected):
    loss = Loss(lambda y, a: {"bear": y, "cap": np.minimum(y, 1), "insure": 20}[a], ["bear", "cap"])
    with quietly():
        found = bd.decide(of(stats.pareto(power)), loss).expected_loss
    assert_allclose(found, [[expected, 1]], rtol=2e-3)


MU = np.array([[1.0, 4.0], [2.0, 3.0], [1.5, 5.0]])


@pytest.mark.parametrize(
    ("new", "old"),
    [
        (stats.Normal(mu=MU, sigma=2), stats.norm(MU, 2)),
        (stats.Uniform(a=0, b=MU), stats.uniform(0, MU)),
        (stats.Binomial(n=5, p=MU / 9), stats.binom(5, MU / 9)),
        (stats.exp(stats.Normal(mu=MU, sigma=0.5)), stats.lognorm(0.5, scale=np.exp(MU))),
        (stats.truncate(stats.Normal(mu=MU, sigma=1), lb=0), stats.truncnorm(-MU, np.inf, MU)),
        (Pareto(b=4) * MU, stats.pareto(4, scale=MU)),
    ],
)
def test_scipys_newer_classes(new, old):
    with bd.set_options(block_size=3):
        forecast = of(new)
        assert_allclose(forecast.mean(), old.mean().mean(0), rtol=1e-6)
        assert_allclose(forecast.cdf(2.5), old.cdf(2.5).mean(0), atol=1e-9)
        assert_allclose(forecast.quantile(0.9), of(old).quantile(0.9), rtol=1e-6)


def test_scipys_mixture():
    mixture = stats.Mixture([stats.Normal(), stats.Normal(mu=4.0, sigma=1.0)], weights=[0.75, 0.25])
    assert_allclose([of(mixture).mean(), of(mixture).cdf(2)], [[1], [mixture.cdf(2)]])

"""A loss that is a line or a parabola in the outcome is averaged exactly, and no other one so."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesdec as bd
from tests.helpers import quietly

SIZE = np.random.default_rng(0).uniform(0.8, 1.2, (40, 1)) * [3, 30, 300]
FAMILIES = [
    stats.norm(SIZE, 2),
    stats.t(5, SIZE),
    stats.lognorm(1, scale=SIZE),
    stats.gamma(2, scale=SIZE),
    stats.poisson(SIZE),
    stats.nbinom(4, 4 / (4 + SIZE)),
]


def expected(distribution, function, **options):
    loss = bd.LossFunction(function, [2.0], **options)
    return bd.decide(bd.Forecast.from_distribution(distribution), loss).expected_loss[:, 0]


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.dist.name)
def test_lines_and_parabolas_are_exact(family):
    mean, variance, share = family.mean(), family.var(), np.linspace(1, 2, 40)
    assert_allclose(expected(family, lambda y, a: 7 - a * y), (7 - 2 * mean).mean(0), rtol=1e-11)
    found = expected(family, lambda y, a, k: k * (y - a) ** 2, per_draw={"k": share})
    assert_allclose(found, share @ (variance + (mean - 2) ** 2) / 40, rtol=1e-10)


@pytest.mark.parametrize("count", [0, 31, 317])
def test_a_bonus_at_one_count_is_no_line(count):
    found = expected(FAMILIES[4], lambda y, a: y + 1000 * (y == count))
    assert_allclose(found, (SIZE + 1000 * FAMILIES[4].pmf(count)).mean(0), rtol=1e-9)


def test_nor_is_a_band_or_a_far_cliff():
    normal = FAMILIES[0]
    found = expected(normal, lambda y, a: y + 100 * ((y > 3.1) & (y < 3.4)))
    assert_allclose(found, (SIZE + 100 * (normal.cdf(3.4) - normal.cdf(3.1))).mean(0), rtol=1e-4)
    loss = bd.LossFunction(lambda y, a: np.where((y > 5000) & (a == 1), np.inf, y - a), [0, 1])
    with quietly():
        assert not bd.choose(bd.Forecast.from_distribution(normal), loss).any()

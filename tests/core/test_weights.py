"""Draws of several fits, as strata."""

import numpy as np
from numpy.testing import assert_allclose

from bayesdec._core.weights import Weights, stratified


def test_that_fits_disagree_is_no_monte_carlo_error():
    weights = stratified([Weights("sampled", 4, 500), Weights("sampled", 2, 400)], [0.3, 0.7])
    rng = np.random.default_rng(0)
    values = np.hstack([rng.normal(0, 1, (300, 2000)), rng.normal(50, 2, (300, 800))])
    assert_allclose(weights.mean(values[:, None]).mean(), 0.7 * 50, atol=0.01)
    exact = np.sqrt(0.3**2 * 1 / 2000 + 0.7**2 * 4 / 800)
    assert_allclose(np.sqrt((weights.mcse(values) ** 2).mean()), exact, rtol=0.1)


def test_an_exact_stratum_adds_no_error():
    weights = stratified([Weights("exact", 1, 100), Weights("point")], [0.5, 0.5])
    assert weights.kind == "exact"
    assert_allclose(weights.mcse(np.arange(101.0)[None]), 0)

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.dummy import DummyClassifier

import bayesdec as bd
from tests.fits import coin_model, line_model
from tests.helpers import LOPSIDED, TINY_X, TINY_Y, quietly


def test_procedures_for_a_coin_match_the_closed_form():
    fit = bd.fit_grid(coin_model(1, 1, [0, 1] * 5), bd.grid(p=np.linspace(0, 1, 1001)))
    theta = np.array([0, 0.1, 0.25, 0.5, 0.9])
    table = bd.procedure_risk(fit, "brier", truths=bd.grid(p=theta))
    error = table.values.sub(theta * (1 - theta), axis=0)
    assert table.standard_error is None
    assert_allclose(error["mle"], [0, 0.009, 0.01875, 0.025, 0.009], atol=1e-12)
    laplace = [0.00694444444444, 0.0106944444444, 0.0147569444444, 0.0173611111111, 0.0106944444444]
    assert_allclose(error["bayes"], laplace, atol=1e-5)


@pytest.fixture(scope="module")
def fit():
    axis = np.linspace(-4, 4, 9)
    with quietly():
        return bd.fit_grid(line_model(TINY_X[::2], TINY_Y[::2], 1.5), bd.grid(b0=axis, b1=axis))


@pytest.mark.parametrize("loss", ["log", "brier", bd.LossMatrix(LOPSIDED)])
def test_under_its_own_prior_bayes_has_the_least_bayes_risk(fit, loss):
    risks = bd.procedure_risk(fit, loss).bayes_risk(fit.prior)
    assert risks["bayes"] < min(risks["map"], risks["mle"])


def test_simulation_agrees_with_enumeration_within_its_errors(fit):
    exact = bd.procedure_risk(fit, "brier", truths=bd.grid(b0=[-1, 0, 1], b1=[-1, 0, 0.5]))
    options = {"max_enumerated": 0, "n_sets": 1000, "random_seed": 0}
    drawn = bd.procedure_risk(
        fit, "brier", truths=bd.grid(b0=[-1, 0, 1], b1=[-1, 0, 0.5]), **options
    )
    z = ((drawn.values - exact.values) / drawn.standard_error).to_numpy()
    assert np.abs(z).max() < 4 and 0.5 < z.std() < 1.6


def test_bias_and_variance_are_taken_over_training_sets():
    counts = [(i, j) for i in range(5) for j in range(5)]
    weights = [stats.binom.pmf(pair, 4, [0.2, 0.8]).prod() for pair in counts]
    parts = bd.bias_variance(
        lambda _, k, X: (np.array(k) + 1) / 6,
        [(None, pair) for pair in counts],
        [[0], [1]],
        [0.2, 0.8],
        weights=weights,
    )
    assert_allclose(parts.mean(), [0.01, 0.0177777777778, 0.16, 0.187777777778])


def test_bias_and_variance_of_an_estimator_that_sometimes_sees_one_class():
    sets = [([[0], [0]], y) for y in ([0, 0], [0, 1], [1, 0], [1, 1])]
    parts = bd.bias_variance(DummyClassifier(), sets, [[0]], [0.5])
    assert_allclose(parts.loc[0], [0, 0.125, 0.25, 0.375])

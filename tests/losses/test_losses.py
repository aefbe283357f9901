from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

import bayesdec as bd
from bayesdec import losses
from tests.helpers import binary, refuses

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 2))
Y = (rng.random(200) < expit(0.5 + X @ [1, -1])).astype(int)
Y3 = np.digitize(X @ [1, -1] + rng.logistic(size=200), [-1, 1])
SIGN = 2 * Y - 1


def test_margin_losses_have_their_values_and_bound_zero_one():
    assert_allclose(losses.squared_margin([0, 1, 3]), [1, 0, 4])
    assert_allclose(losses.logistic_margin([0, 1, 3]), [1, 0.451941083083, 0.0700967311654])
    m = np.linspace(-30, 30, 601)
    for name in ("logistic", "squared", "hinge", "exponential"):
        assert (getattr(losses, f"{name}_margin")(m) >= losses.zero_one_margin(m)).all()


def test_cross_entropy_is_entropy_plus_kl():
    p, q = [0.3, 0.7], [0.5, 0.5]
    found = [losses.cross_entropy(p, q), losses.entropy(p), losses.kl_divergence(p, q)]
    assert_allclose(found, [0.69314718056, 0.610864302055, 0.0822828785051])
    assert losses.kl_divergence([1, 0], [1, 0]) == 0
    assert losses.kl_divergence(q, [1, 0]) == np.inf


def test_the_softmax_jacobian_is_a_full_matrix():
    jacobian = losses.softmax_jacobian([0, 1, 2])
    assert_allclose(jacobian[0], [0.081925069065, -0.0220330445202, -0.0598920245448])
    assert_allclose(jacobian[2], [-0.0598920245448, -0.16280340199, 0.222695426535])


@pytest.mark.parametrize("k", [2, 3, 5])
def test_log_and_brier_are_proper_and_other_powers_are_not(k):
    assert losses.check_proper(losses.log_loss, k).strict
    assert losses.check_proper(losses.brier, k).strict
    for power in (1, 3):
        rule = partial(losses.lp_loss, power=power)
        verdict = losses.check_proper(rule, k)
        honest, lying = (
            rule([p] * k, range(k)) @ verdict.truth for p in (verdict.truth, verdict.forecast)
        )
        assert not verdict and honest - lying == pytest.approx(verdict.gain) and lying < honest


def test_bad_forecasts_are_refused():
    with refuses("not a class"):
        losses.brier([[0.5, 0.5]], [-1])
    with refuses("NaN"):
        losses.log_loss([np.nan], [1])
    with refuses("shape"):
        losses.log_loss([0.1, 0.2, 0.3], [1, 0])


@pytest.mark.parametrize("loss", ["log", "logistic"])
def test_log_loss_gives_the_mle(loss):
    raw = X * [0.01, 1e5]
    found = losses.erm_linear(raw, Y, loss)
    assert_allclose(
        [found.intercept, *found.coef], sm.Logit(Y, sm.add_constant(raw)).fit(disp=0).params, 1e-7
    )


@pytest.mark.parametrize("l2", [0, 0.05])
def test_multinomial_log_loss_matches_scikit_learn(l2):
    oracle = LogisticRegression(C=1 / (400 * l2) if l2 else np.inf, tol=1e-12, max_iter=999).fit(
        X, Y3
    )
    assert_allclose(losses.erm_linear(X, Y3, l2=l2).coef, oracle.coef_.T, atol=1e-6)


def test_squared_and_hinge_match_least_squares_and_the_svm():
    least = np.linalg.lstsq(np.c_[X, np.ones(200)], SIGN)[0]
    assert_allclose(losses.erm_linear(X, Y, "squared").coef, least[:2])
    svm = SVC(kernel="linear", C=1 / (400 * 0.05), tol=1e-9).fit(X, Y)
    assert_allclose(losses.erm_linear(X, Y, "hinge", l2=0.05).coef, svm.coef_[0], atol=1e-5)


def simplex_search(risk, size):
    options = {"xatol": 1e-9, "fatol": 1e-13, "maxfev": 20_000, "maxiter": 20_000}
    return optimize.minimize(risk, np.full(size, 0.1), method="Nelder-Mead", options=options).fun


@pytest.mark.parametrize("name", ["hinge", "exponential"])
def test_convex_fits_match_a_direct_search(name):
    loss = getattr(losses, f"{name}_margin")
    direct = simplex_search(lambda w: loss(SIGN * (X @ w[:2] + w[2])).mean(), 3)
    assert_allclose(losses.erm_linear(X, Y, name).risk, direct, atol=1e-6)


@pytest.mark.parametrize(("y", "power"), [(Y, 2), (Y, 3), (Y3, 2), (Y3, 1.7)])
def test_a_non_convex_fit_says_that_it_is_local(y, power):
    def risk(w):
        scores = np.c_[np.zeros(200), X @ w.reshape(2, -1)]
        return losses.lp_loss(softmax(scores, 1), y, power=power).mean()

    with pytest.warns(bd.BayesdecWarning, match="local"):
        found = losses.erm_linear(X, y, "lp", power=power, intercept=False)
    assert found.local and found.risk == pytest.approx(simplex_search(risk, 2 * y.max()), abs=1e-9)


@pytest.mark.parametrize("loss", ["log", "brier", "lp", "logistic", "exponential"])
def test_separable_rows_have_no_minimiser_without_a_penalty(loss):
    with pytest.raises(bd.NoEstimateError, match="separable"):
        losses.erm_linear(X, X[:, 0] > 0, loss)
    assert losses.erm_linear(X, X[:, 0] > 0, "hinge").risk == pytest.approx(0, abs=1e-9)


def test_on_a_misspecified_grid_the_mle_tends_to_the_kl_minimiser():
    x, slopes = np.tile([-1, 0.5, 2], 20_000), np.linspace(0, 2, 21)
    truth = np.tile([0.4, 0.9, 0.7], 20_000)
    forecasts = binary(expit(np.outer(slopes, x)))
    observed = np.random.default_rng(0).random(len(x)) < truth
    best = losses.erm_grid(bd.Predictive.from_hypotheses(forecasts, np.ones(21)), observed)
    assert best.point == losses.kl_divergence(binary(truth[:3]), forecasts[:, :3]).sum(1).argmin()


@pytest.mark.parametrize("name", ["zero_one", "logistic", "squared", "hinge", "exponential"])
def test_grid_margins_are_the_log_odds(name):
    scores = np.outer([0.3, 1, -2], X[:, 0])
    grid = bd.Predictive.from_hypotheses(binary(expit(scores)), np.ones(3))
    expected = getattr(losses, f"{name}_margin")(SIGN * scores).mean(1)
    assert_allclose(losses.erm_grid(grid, Y, name).risks, expected)

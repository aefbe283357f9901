from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn.calibration import calibration_curve

import bayesdec as bd
from tests.helpers import binary, point, refuses


@pytest.mark.parametrize("order", list(permutations(range(4)))[::5])
def test_tied_confidences_enter_together(order):
    confidence, errors = np.array([[0.9, 0.7, 0.7, 0.6], [0, 0, 1, 1]])[:, order]
    curve = bd.risk_coverage(bd.decide(point([0.1] * 4)), errors, confidence)
    assert_allclose([curve.aurc, curve.augrc], [7 / 24, 0.15625])


def test_chows_rule_on_two_gaussians():
    x = stats.norm.ppf((np.arange(50_000) + 0.5) / 50_000)
    predictive = point(expit(2 * np.append(x, x + 2) - 2))
    observed = np.repeat([0, 1], 50_000)
    for cost, *expected in [
        (0.05, 0.325098917254, 0.0206517215449, 0.040458906451),
        (0.2, 0.66573602667, 0.0679153988652, 0.112066522456),
        (0.4, 0.901892054726, 0.126999584278, 0.153783094123),
    ]:
        decision = bd.decide(predictive, bd.LossMatrix.zero_one([0, 1]).with_reject(cost))
        score = bd.evaluate(decision, observed)
        assert_allclose(
            [score.coverage, score.selective_risk, score.realized_loss], expected, atol=5e-5
        )
    for outcomes in (None, observed):
        curve = bd.risk_coverage(decision, outcomes)
        assert_allclose([curve.aurc, curve.augrc], [0.0535500250438, 0.0393248017626], atol=5e-5)


def test_confidence_is_the_larger_probability():
    scores = np.array([0.05, 0.4, 0.55, 0.9])
    for confidence, risk in [("probability", 0.075), (np.minimum(scores, 1 - scores), 0.425)]:
        table = bd.risk_coverage(bd.decide(point(scores)), confidence=confidence).table
        assert_allclose(table.set_index("coverage").loc[0.5, "selective_risk"], risk)


def test_with_costs_the_more_probable_row_may_be_the_one_to_reject():
    loss = bd.LossMatrix([[0, 1], [9, 0]])
    decision = bd.decide(point([0.1, 0.75]), loss.with_reject(0.5))
    assert decision.choice.values.tolist() == ["reject", 1]
    assert_allclose(bd.risk_coverage(decision).table["threshold"], [-0.25, -0.9])


def test_posterior_confidence_tells_doubt_from_noise():
    decision = bd.decide(bd.Predictive.from_hypotheses(binary([[0.4, 0], [0.4, 0.8]]), [1, 1]))
    information = stats.entropy([0.4, 0.6]) - stats.entropy([0.8, 0.2]) / 2
    for measure, expected in [("p_optimal", [1, 0.5]), ("mutual_information", [0, -information])]:
        assert_allclose(
            bd.risk_coverage(decision, None, measure).table["threshold"], expected, atol=1e-15
        )
    with refuses("no parameter uncertainty"):
        bd.risk_coverage(bd.decide(point([0.4])), confidence="p_optimal")


def test_thresholds_on_a_curve_that_is_not_monotone():
    decision = bd.decide(point([0.1] * 5))
    curve = bd.risk_coverage(decision, [1, 0, 0, 0, 1], [5, 4, 3, 2, 1])
    assert curve.threshold_for(coverage=0.4) == curve.threshold_for(risk=0.34) == 2
    assert curve.threshold_for(risk=0.4) == curve.threshold_for(coverage=0.9) == 1
    with refuses("zero coverage"):
        curve.threshold_for(risk=0.1)
    applied = curve.apply(decision, 2, confidence=[2, 1.9, 9, 0, 2], cost=0.3)
    assert applied.choice.values.tolist() == [0, "reject", 0, "reject", 0]
    assert_allclose(bd.evaluate(applied, [0] * 5).realized_loss, 0.12)


@pytest.mark.parametrize("miss", [1, 3])
def test_the_guarantee_holds_at_its_rate_where_the_plain_threshold_does_not(miss):
    rng, broken, coverage = np.random.default_rng(0), [], []
    decision = bd.decide(point(np.zeros(1500)), bd.LossMatrix([[0, 1], [miss, 0]]))
    for _ in range(300):
        u = rng.random(1500)  # a row errs with probability u / 2, so accepting u ≤ c risks c / 4
        curve = bd.risk_coverage(decision, rng.random(1500) < u / 2, -u)
        cuts = [-curve.threshold_for(risk=0.15 * miss, guarantee=g) for g in (0.9, None)]
        broken.append(np.array(cuts) / 4 > 0.15)
        coverage.append(cuts[0])
    guaranteed, plain = np.mean(broken, axis=0)
    assert guaranteed <= 0.1 and plain > 0.3 and np.mean(coverage) > 0.35


def test_a_guarantee_needs_outcomes_bounds_and_enough_rows():
    decision = bd.decide(point([0.1, 0.2]))
    with refuses("needs outcomes"):
        bd.risk_coverage(decision).threshold_for(risk=0.1, guarantee=0.9)
    with refuses("more rows"):
        bd.risk_coverage(decision, [0, 0]).threshold_for(risk=0.1, guarantee=0.9)
    by_row = bd.decide(point([0.1, 0.2]), bd.LossMatrix(np.ones((2, 2, 2))))
    with refuses("bounded loss"):
        bd.risk_coverage(by_row, [0, 0]).threshold_for(risk=0.1, guarantee=0.9)


def test_constant_confidence_and_one_class_give_defined_results():
    predictive = point([0.3] * 4)
    curve = bd.risk_coverage(bd.decide(predictive), [1] * 4)
    assert (len(curve.table), curve.aurc, curve.augrc) == (1, 1, 0.5)
    assert bd.decision_curve(predictive, [0] * 4).notna().all(axis=None)
    assert bd.calibration(predictive, [0] * 4).notna().all(axis=None)


def test_the_best_candidate_depends_on_the_coverage():
    candidates = {"sharp": point([0.01, 0.02, 0.6, 0.6]), "even": point([0.4, 0.4, 0.9, 0.4])}
    best = [bd.compare_selective(candidates, None, [0] * 4, coverage=c).index[0] for c in (0.5, 1)]
    assert best == ["sharp", "even"]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_net_benefit_treats_at_the_threshold(dtype):
    risk = np.array([0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.55, 0.7, 0.8, 0.9], dtype)
    y = [0, 0, 0, 1, 0, 0, 1, 0, 1, 0, 1, 1]
    table = bd.decision_curve(point(risk), y, [0.1, 0.2, 0.25, 0.35, 0.5, 0.75])
    assert_allclose(
        table["net_benefit"], [0.361111111111, 1 / 3, 2 / 9, 0.24358974359, 1 / 12, 1 / 6]
    )
    assert_allclose(
        table["treat_all"], [0.351851851852, 0.270833333333, 2 / 9, 0.102564102564, -1 / 6, -4 / 3]
    )
    assert_allclose(
        table["interventions_avoided"], [1 / 12, 0.25, 0, 0.261904761905, 0.25, 0.5], atol=1e-12
    )
    assert "hdi_low" not in table


def test_the_band_is_the_posterior_of_the_expected_net_benefit():
    p = stats.norm.ppf((np.arange(4000) + 0.5) / 4000, 0.6, 0.05)
    predictive = bd.Predictive.from_draws(binary(np.c_[p, p / 10]))
    band = bd.decision_curve(predictive, [1, 0], [0.5], hdi_prob=0.95).iloc[0]
    assert_allclose(
        band[["hdi_low", "expected_net_benefit", "hdi_high"]], [0.002, 0.1, 0.198], atol=2e-3
    )


def test_calibration_matches_scikit_learn_and_prices_the_choices():
    rng = np.random.default_rng(0)
    p = rng.random(5000)
    y = rng.random(5000) < p
    table = bd.calibration(point(p), y)
    assert_allclose(
        table[["realized", "expected"]].T, calibration_curve(y, p, n_bins=10, strategy="quantile")
    )
    losses = bd.loss_calibration(bd.decide(point(p)), y)
    assert_array_equal(losses["n"], 500)
    assert_allclose(losses["realized"].mean(), np.mean((p >= 0.5) != y))
    assert ((losses["realized"] - losses["expected"]).abs() < 3.5 * losses["se"]).all()


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_confidences_that_differ_only_by_rounding_are_tied(dtype):
    curve = bd.risk_coverage(bd.decide(point(np.array([0.9, 0.7, 0.3, 0.6], dtype))), [1, 1, 1, 0])
    assert_allclose([curve.aurc, curve.augrc], [7 / 24, 0.15625])
    assert len(bd.risk_coverage(bd.decide(point([1e-20, 1e-18]))).table) == 2
    dense = (0.25 + 1e-7 * np.arange(1000)).astype(dtype)
    assert len(bd.risk_coverage(bd.decide(point(dense))).table) == 1000

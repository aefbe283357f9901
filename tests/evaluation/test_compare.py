import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import metrics

import bayesdec as bd
from tests.helpers import LOPSIDED, binary, point, refuses

rng = np.random.default_rng(0)
P = rng.random(400)
Y = (rng.random(400) < P).astype(int)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_scores_match_scikit_learn(n_classes):
    rng = np.random.default_rng(1)
    p, y = rng.dirichlet([1] * n_classes, 60), rng.integers(n_classes, size=60)
    score = bd.evaluate(bd.decide(bd.Predictive.from_point(p)), y)
    assert_allclose(score.log_loss, metrics.log_loss(y, p))
    assert_allclose(score.brier, metrics.brier_score_loss(y, p))
    assert_allclose([score.error_rate, score.realized_loss], np.mean(p.argmax(1) != y))
    assert_array_equal(score.confusion, metrics.confusion_matrix(y, p.argmax(1)))


@pytest.mark.parametrize("logit", [20, 900])
def test_log_loss_does_not_saturate(logit):
    predictive = bd.Predictive.from_logits(np.float32([[[0, logit]]]))
    assert bd.evaluate(bd.decide(predictive), [0]).log_loss == pytest.approx(logit, abs=1e-6)


def test_rejections_lower_coverage_but_a_declined_loan_does_not():
    predictive, observed = point([0.1, 0.2, 0.5, 0.8, 0.9]), [0, 0, 1, 1, 0]
    loss = bd.LossMatrix.zero_one([0, 1]).with_reject(0.2)
    score = bd.evaluate(bd.decide(predictive, loss), observed)
    figures = [score.coverage, score.selective_risk, score.error_rate, score.realized_loss]
    assert_allclose(figures, [0.4, 0.5, 0.2, 1.6 / 5])
    by_hand = bd.LossMatrix([[0, 1, 0.2], [1, 0, 0.2]], actions=[0, 1, "Reject"])
    decision = bd.decide(predictive, by_hand)
    assert bd.evaluate(decision, observed).coverage == 0.4 and decision.loss.actions[-1] == "Reject"
    loans = bd.LossMatrix(LOPSIDED, actions=["approve", "reject"])
    assert bd.evaluate(bd.decide(predictive, loans), observed).coverage == 1


def test_selective_risk_at_zero_coverage_is_an_error():
    score = bd.evaluate(bd.decide(point([0.5]), bd.LossMatrix(LOPSIDED).with_reject(0)), [1])
    assert "coverage 0" in repr(score)
    with refuses("zero coverage"):
        _ = score.selective_risk


def test_observed_is_matched_by_index_and_by_label():
    frame = pd.DataFrame(binary([0.1, 0.9, 0.8]), index=[10, 20, 30], columns=["no", "yes"])
    decision = bd.decide(bd.Predictive.from_point(frame))
    assert bd.evaluate(decision, pd.Series({30: "yes", 10: "no", 20: "yes"})).error_rate == 0
    with refuses(r"labels \[40\]"):
        bd.evaluate(decision, pd.Series({40: "yes", 10: "no", 20: "yes"}))
    with refuses(r"NaN.*rows \[20\]"):
        bd.evaluate(decision, pd.Series({30: "yes", 10: "no", 20: None}))
    with refuses(r"unknown labels \[0, 1\]"):
        bd.evaluate(decision, [0, 1, 1])


def test_a_shuffled_series_beside_unlabelled_rows_is_ambiguous():
    decision, shuffled = bd.decide(point([0.1, 0.9])), pd.Series({1: 1, 0: 0})
    with refuses("may number them or not"):
        bd.evaluate(decision, shuffled)
    assert bd.evaluate(decision, shuffled.sort_index()).error_rate == 0
    assert bd.evaluate(decision, shuffled.to_numpy()).error_rate == 1


def test_the_table_has_paired_errors_and_a_baseline():
    result = bd.compare({"map": point(P**3), "bayes": point(P)}, bd.LossMatrix(LOPSIDED), Y)
    bayes, plug_in = (np.array(LOPSIDED)[Y, (q >= 0.2).astype(int)] for q in (P, P**3))
    line = result.table.loc["map"]
    assert list(result.table.index) == ["map", "bayes", "always 1"]
    assert_allclose(line["loss_diff"], (plug_in - bayes).mean())
    assert_allclose(line["loss_diff_se"], stats.sem(plug_in - bayes))
    assert_allclose(line["expected_loss"], np.where(P**3 >= 0.2, 2 * (1 - P), 8 * P).mean())
    assert_allclose(result.table.loc["always 1", "realized_loss"], 2 * (1 - Y.mean()))
    assert_array_equal(result.disagreements.index, np.flatnonzero((P >= 0.2) & (P**3 < 0.2)))
    assert line["n_differ"] == len(result.disagreements)
    assert "map costs more than bayes" in repr(result)
    assert "far from" not in repr(result)


def test_the_text_says_when_a_difference_is_noise_and_when_the_model_is_surprised():
    assert "within noise" in repr(bd.compare({"a": point(P), "b": point(P**1.05)}, None, Y))
    assert "far from" in repr(bd.compare({"a": point(P)}, None, 1 - Y))


def test_candidates_may_order_rows_and_outcomes_differently():
    frame = pd.DataFrame(binary(P), columns=["no", "yes"])
    shuffled = frame.sample(frac=1, random_state=0)[["yes", "no"]]
    candidates = {"a": bd.Predictive.from_point(frame), "b": bd.Predictive.from_point(shuffled)}
    loss = bd.LossMatrix(np.array(LOPSIDED) * np.random.default_rng(2).random((400, 2, 2)))
    table = bd.compare(candidates, loss, np.array(["no", "yes"])[Y]).table
    assert_allclose(table.loc["a"], table.loc["b"])
    with refuses("2 rows"):
        bd.compare({"a": point(P), "b": point(P[:2])})


def test_a_saving_that_only_means_a_rare_outcome_did_not_occur_is_qualified():
    candidates = {"bayes": point([0.03] * 20), "bold": point([0.01] * 20)}
    text = repr(bd.compare(candidates, bd.LossMatrix([[0, 1], [50, 0]]), [0] * 20))
    assert "bold costs less" in text and "rare, costly outcomes" in text
    assert f"{2 * 51 * np.sqrt(0.03 * 0.97 / 20):.3g}," in text  # two sd, which hide the saving


@pytest.mark.parametrize(("spread", "is_surprising"), [(0.1, False), (0.001, True)])
def test_a_loss_surprises_only_beyond_what_the_posterior_allows(spread, is_surprising):
    # All 2,000 rows share one risk, 0.2 ± spread. Chance alone moves their share by 0.009.
    risks = np.repeat(0.2 + spread * np.tile([-1.0, 1.0], 50)[:, None], 2000, axis=1)
    result = bd.compare({"bayes": bd.Predictive.from_draws(risks)}, observed=np.arange(2000) < 600)
    assert ("is far from" in " ".join(repr(result).split())) == is_surprising

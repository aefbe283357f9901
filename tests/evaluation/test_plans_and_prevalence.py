"""Judging decisions already made, and judging on rows that were sampled by class."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import bayesdec as bd
from tests.helpers import point, quietly, refuses, warns

RNG = np.random.default_rng(0)
P = RNG.random(60)
Y = (RNG.random(60) < P).astype(int)
LOSS = bd.LossMatrix.from_actions({"wait": {0: 0, 1: 4}, "act": {0: 1, 1: 0}})
COSTS = np.array([[0, 1], [4, 0]])


def test_a_plan_keeps_its_choices_and_gets_a_paired_error():
    plan = bd.allocate(point(P), LOSS, {"act": 10})
    result = bd.compare({"plan": plan, "free": point(P)}, LOSS, Y)
    capped, free = (COSTS[Y, 1 * acts] for acts in (np.sort(P)[-10] <= P, P >= 0.2))
    assert_allclose(result.table["realized_loss"][:2], [capped.mean(), free.mean()])
    assert_allclose(result.table.loc["free", "loss_diff_se"], stats.sem(free - capped))
    assert result.decisions["plan"] is plan
    assert len(result.disagreements) == (P >= 0.2).sum() - 10
    pd.testing.assert_frame_equal(
        bd.compare({"plan": plan, "free": point(P)}, None, Y).table, result.table
    )
    assert "free costs less than plan" in repr(result)


def test_a_decision_under_another_loss_and_order_is_priced_by_the_comparisons():
    risks = pd.Series(P, [f"r{i}" for i in range(60)])
    other = bd.LossMatrix.from_actions({"act": {0: 1, 1: 0}, "wait": {0: 0, 1: 1}})
    made = bd.decide(bd.Predictive.from_point(risks[::-1]), other)
    table = bd.compare({"made": made, "bayes": bd.Predictive.from_point(risks)}, LOSS, Y).table
    assert_allclose(table.loc["made", "realized_loss"], COSTS[Y, 1 * (P >= 0.5)].mean())
    with refuses("takes the actions"):
        bd.compare({"made": bd.decide(point(P))}, LOSS)


def test_free_actions_already_made():
    forecast = bd.Forecast.from_distribution(stats.norm(np.array([[1.0, 5.0]]), 1))
    listed = bd.decide(forecast, bd.LossFunction.squared(actions=[0, 4]))
    table = bd.compare({"free": forecast, "listed": listed}, bd.LossFunction.squared()).table
    assert_allclose(table["expected_loss"][:2], [1, 2])


def test_a_decision_curve_takes_the_same_mapping():
    flipped = bd.Predictive.from_point(np.column_stack([P**2, 1 - P**2]), [1, 0])
    plan = bd.allocate(point(P), LOSS, {"act": 10})
    curves = bd.decision_curve({"bayes": point(P), "other": flipped, "plan": plan}, Y)
    pd.testing.assert_frame_equal(curves["bayes"], bd.decision_curve(point(P), Y))
    pd.testing.assert_frame_equal(curves["other"], bd.decision_curve(point(P**2), Y))
    hits, t = Y[np.argsort(-P)[:10]].sum(), curves["plan"].index
    assert_allclose(
        curves["plan"]["net_benefit"], (hits - (10 - hits) * t / (1 - t)) / 60, atol=1e-12
    )
    with refuses("only treating"):
        bd.decision_curve({"three": bd.decide(point(P), LOSS.with_reject(0.5))}, Y)


def test_the_treatment_is_found_although_waiting_is_forbidden_for_a_row():
    loss = bd.LossMatrix.from_actions({"treat": 2, "wait": {0: [0, 0, np.inf], 1: [9, 9, np.inf]}})
    curves = bd.decision_curve({"made": bd.decide(point([0.9, 0.1, 0.9]), loss)}, [1, 0, 1], 0.2)
    assert_allclose(curves["made"]["net_benefit"], 2 / 3)


def test_prevalence_equals_repeating_the_controls():
    repeats = np.where(Y, 1, 5)
    p, y = np.repeat(P, repeats), np.repeat(Y, repeats)
    shares = {"prevalence": {1: y.mean()}}
    ours, theirs = (
        bd.evaluate(bd.decide(point(P), LOSS), Y, **shares),
        bd.evaluate(bd.decide(point(p), LOSS), y),
    )
    for name in ("realized_loss", "log_loss", "brier", "error_rate", "selective_risk"):
        assert_allclose(getattr(ours, name), getattr(theirs, name))
    assert_allclose(ours.confusion / 60, theirs.confusion / len(y))
    assert "weighted to the prevalence" in repr(ours)

    def candidates(p):
        return {
            "a": point(p),
            "b": bd.Predictive.from_point(np.column_stack([p**2, 1 - p**2]), [1, 0]),
        }

    for ours, theirs, errors in [
        (
            bd.compare(candidates(P), LOSS, Y, **shares).table,
            bd.compare(candidates(p), LOSS, y).table,
            ["n_differ", "loss_diff_se"],
        ),
        (
            bd.decision_curve(point(P), Y, **shares),
            bd.decision_curve(point(p), y),
            ["net_benefit_se"],
        ),
        (
            bd.calibration(point(P), Y, bins=1, **shares),
            bd.calibration(point(p), y, bins=1),
            ["n", "se"],
        ),
    ]:
        pd.testing.assert_frame_equal(ours.drop(columns=errors), theirs.drop(columns=errors))


def case_control(rng, n=150):
    """Return scores that are Normal about ±1, as probabilities for a prevalence of 10%."""
    y = np.repeat([0, 1], n)
    return special.expit(2 * rng.normal(2 * y - 1) + special.logit(0.1)), y


@pytest.mark.slow
def test_the_errors_are_the_spread_over_case_control_samples():
    found, shares = [], {"prevalence": {1: 0.1}}
    for seed in range(150):
        p, y = case_control(np.random.default_rng(seed))
        line = bd.compare({"a": point(p), "b": point(p**2)}, LOSS, y, **shares).table.loc["b"]
        curve = bd.decision_curve(point(p), y, [0.2], **shares).iloc[0]
        top = bd.calibration(point(p), y, bins=3, **shares).iloc[1]
        found.append(
            [
                line[["loss_diff", "loss_diff_se"]],
                curve[["net_benefit", "net_benefit_se"]],
                [top["realized"] - top["expected"], top["se"]],
            ]
        )
    values, errors = np.array(found, float).T
    assert_allclose(errors[:2].mean(axis=1), values[:2].std(axis=1), rtol=0.15)
    assert 0.9 < errors[2].mean() / values[2].std() < 1.5  # it does not count on fixed class sizes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bd.evaluate(bd.decide(point(P)), Y * 0, prevalence={1: 0.1}), "no rows"),
        (lambda: bd.evaluate(bd.decide(point(P)), Y, prevalence={1: 0}), "no `prevalence`"),
        (lambda: bd.evaluate(bd.decide(point(P)), Y, prevalence=0.1), "must map"),
        (lambda: bd.evaluate(bd.decide(point(P)), Y, prevalence={1: 5}), "sum to 1"),
        (lambda: bd.compare({"a": point(P)}, prevalence={1: 0.1}), "needs `observed`"),
        (lambda: bd.prevalence_risk(point(P), LOSS, [5, 20]), r"in \[0, 1\]"),
        (lambda: bd.prevalence_risk(point(P), LOSS, {1: 0.1}), "must list"),
        (lambda: bd.prevalence_risk(point(P), LOSS, 0.1, thresholds=[]), "empty"),
        (lambda: bd.prevalence_risk(point(P), LOSS, 0.1, observed=Y * 0), "need both"),
    ],
)
def test_a_bad_prevalence_is_refused(call, message):
    with refuses(message):
        call()


def test_a_moved_predictive_is_judged_at_its_own_prevalence(tmp_path):
    point(P).with_prevalence({1: 0.05}, trained={1: 0.5}).to_netcdf(tmp_path / "moved.nc")
    moved = bd.load(tmp_path / "moved.nc")
    for call in [
        lambda **given: bd.evaluate(bd.decide(moved, LOSS), Y, **given),
        lambda **given: bd.compare({"moved": moved}, LOSS, Y, **given),
        lambda **given: bd.calibration(moved, Y, **given),
        lambda **given: bd.decision_curve(moved, Y, **given),
    ]:
        assert repr(call()) == repr(call(prevalence={1: 0.05}))
    with refuses("Judge it on rows of that population"):
        bd.risk_coverage(bd.decide(moved), Y)
    for call in [
        lambda: bd.evaluate(bd.decide(moved), Y, prevalence={1: 0.3}),
        lambda: bd.compare({"bayes": point(P), "moved": moved}, LOSS, Y),
        lambda: bd.bayes_error(point(np.tile(P, 20)).with_prevalence({1: 0.05}, trained={1: 0.5})),
    ]:
        with warns("prevalence of 5% for 1"):
            call()


@pytest.mark.filterwarnings("error")
def test_a_moved_predictive_on_its_own_rows_is_quiet():
    moved = point(P).with_prevalence({1: 0.05}, trained={1: 0.5})
    for observed, shares in [(Y, {1: 0.05}), (np.arange(60) < 5, None)]:
        assert bd.evaluate(bd.decide(moved), observed * 1, prevalence=shares).log_loss > 0


@pytest.mark.parametrize("has_labels", [True, False])
def test_the_risk_by_prevalence_has_its_closed_form(has_labels):
    y = np.repeat([0, 1], 5000)
    score = np.tile(stats.norm.ppf((np.arange(5000) + 0.5) / 5000), 2) + 2 * y - 1
    shares, t = np.array([0.02, 0.1, 0.2]), np.arange(1, 100) / 100
    table = bd.prevalence_risk(
        point(special.expit(2 * score)),
        LOSS,
        shares,
        observed=y if has_labels else None,
        thresholds=t,
    )
    cut = special.logit(t) / 2
    exact = 4 * shares[:, None] * stats.norm.cdf(cut - 1) + (1 - shares[:, None]) * stats.norm.sf(
        cut + 1
    )
    assert_allclose(table.values, exact, atol=3e-4)
    assert_array_equal(table.values.index, shares)
    assert table.minimax(randomized=False).weights.idxmax() == pytest.approx(
        t[exact.max(axis=0).argmin()], abs=0.011
    )


def test_the_risk_by_prevalence_with_three_classes_and_costs_per_row():
    rng = np.random.default_rng(0)
    p, losses, y = rng.dirichlet([1] * 3, 40), rng.random((40, 3, 3)), rng.integers(3, size=40)
    with quietly():
        table = bd.prevalence_risk(
            bd.Predictive.from_point(p),
            bd.LossMatrix(losses),
            0.3,
            observed=y,
            event=0,
            thresholds=[0, 0.4, 1],
        )
    without = np.einsum("nk,nka->na", p[:, 1:], losses[:, 1:]).argmin(axis=1)
    for t, risk in zip([0, 0.4, 1], table.values.iloc[0], strict=True):
        own = losses[np.arange(40), y, np.where(p[:, 0] >= t, losses[:, 0].argmin(axis=1), without)]
        assert_allclose(risk, 0.3 * own[y == 0].mean() + 0.7 * own[y > 0].mean())

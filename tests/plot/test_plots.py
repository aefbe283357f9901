import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.stats.proportion import proportion_confint

import bayesdec as bd
from tests.fits import line_model
from tests.helpers import LOPSIDED, point, refuses


def legend(ax):
    ax.figure.canvas.draw()
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_compare_marks_the_threshold_and_the_changed_rows():
    outcomes = ["<$5", r"$\bad$"]
    candidates = {"bayes": point([0.1, 0.25, 1], outcomes), "map": point([0, 0.15, 1], outcomes)}
    given = plt.subplots()[1]
    ax = bd.plot.compare(bd.compare(candidates, bd.LossMatrix(LOPSIDED)), ax=given)
    assert ax is given
    assert legend(ax) == ["same choice (2)", "choices differ (1)", "cost threshold 0.2"]
    assert_allclose(np.asarray(ax.collections[1].get_offsets()), [[0.15, 0.25]])


def test_curves_show_their_tables():
    predictive = bd.Predictive.from_draws([[0.1, 0.3, 0.8], [0.2, 0.5, 0.9]])
    observed = [0, 1, 1]
    curve = bd.risk_coverage(bd.decide(predictive), observed)
    ax = bd.plot.risk_coverage({r"_$\a$": curve})
    assert_allclose(ax.lines[0].get_ydata()[1:], curve.table["selective_risk"])
    assert len(legend(ax)) == 1
    table = bd.decision_curve(predictive, observed)
    ax = bd.plot.decision_curve(table)
    assert_allclose(ax.lines[0].get_ydata(), table["net_benefit"])
    assert legend(ax)[1:] == ["model, posterior expectation", "treat all", "treat none"]
    ax = bd.plot.calibration(bd.loss_calibration(bd.decide(predictive), observed))
    assert ax.get_ylabel() == "realised loss"


def test_one_rows_losses_name_the_chosen_and_the_forbidden_action():
    loss = bd.LossMatrix([[0, 2], [np.inf, 0]], actions=["wait", "act"]).with_reject(3)
    ax = bd.plot.expected_loss(
        bd.decide(bd.Predictive.from_draws([[0.1, 0.3], [0.2, 0.5]]), loss), 1
    )
    names = [tick.get_text() for tick in ax.get_yticklabels()]
    assert names == ["wait (forbidden)", "act (chosen)", "reject"]
    assert_allclose(ax.lines[1].get_xdata(), 1.2)


def test_the_boundary_lies_at_the_cost_threshold():
    def model(rows):
        return point(rows["u"].clip(0, 1))

    data = pd.DataFrame({"u": [0.0, 1], "kind": "a", "v": [0.0, 1]})
    ax = bd.plot.decision_regions(model, data, bd.LossMatrix(LOPSIDED), features=["u", "v"])
    assert_allclose(ax.collections[-1].get_paths()[0].vertices[:, 0], 0.2)
    assert legend(ax) == ["choose 0", "choose 1"]


def test_risk_plots_mark_the_bayes_and_minimax_rules():
    table = bd.RiskTable(pd.DataFrame({"bold": [0, 8], "wary": [2, 0]}, ["calm", "storm"]))
    assert legend(bd.plot.risk_functions(table, [9, 1])) == ["bold (Bayes rule)", "wary (minimax)"]
    assert "randomised minimax, 1.6" in legend(bd.plot.risk_set(table, [1, 0]))
    truth = bd.Fit(line_model()).predictive(using=bd.grid(b0=[-1, 0, 1], b1=[1, 2]))
    ax = bd.plot.risk_functions(bd.risk_table(truth, truth, "brier"), [1, 0, 0, 0, 0, 0])
    assert "b0=-1, b1=1 (Bayes rule)" in legend(ax)


def test_a_pipelines_regions_follow_its_estimators_loss_and_draws():
    X = np.random.default_rng(0).normal(size=(60, 2))
    bayes = bd.estimators.BayesianNaiveBayes(loss=bd.LossMatrix(LOPSIDED).with_reject(0.5))
    model = make_pipeline(StandardScaler(), bayes).fit(X, (X.sum(1) > 0) * 1)
    names = legend(bd.plot.decision_regions(model, X, resolution=20))
    assert names[2:] == ["choose reject", "posterior draws", "map", "bayes"]


def test_a_constant_risk_is_one_colour():
    truths = pd.MultiIndex.from_product([[0.0, 1], [0.0, 1]], names=["a", "b"])
    table = bd.RiskTable(pd.DataFrame({"even": 0.7 + 1e-15 * np.arange(4)}, truths))
    assert_allclose(bd.plot.risk_functions(table).collections[0].get_clim(), [0, 1.4], atol=1e-12)


def test_the_gain_shows_the_chance_of_a_loss():
    values = np.append(np.full(95, -3.5), np.random.default_rng(0).uniform(0, 50, 905))
    ax = bd.plot.gain(xr.DataArray(values, dims="draw"))
    assert ax.get_title() == "Chance of a loss: 9.5%"
    below = [bar.get_height() for bar in ax.patches if bar.get_x() + bar.get_width() / 2 < 0]
    assert sum(below) == pytest.approx(0.095)
    assert bd.plot.gain(xr.DataArray(np.zeros(9), dims="draw")).get_title().endswith(" 0.0%")
    with refuses("finite"):
        bd.plot.gain(xr.DataArray([1, np.inf], dims="draw"))


def test_information_is_drawn_by_name_or_against_the_size_of_a_study():
    table = pd.DataFrame({"value": [3, 1], "standard_error": 0.1, "share": [0.75, 0.25]})
    ax = bd.plot.value_of_information(table.set_axis(["$a$", "b"]))
    assert [bar.get_width() for bar in ax.patches] == [1, 3]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["b", r"\$a\$"]
    ax = bd.plot.value_of_information(table.set_axis([200, 50]))
    assert ax.lines[0].get_xydata().tolist() == [[50, 1], [200, 3]]
    assert ax.get_legend().get_texts()[0].get_text() == "perfect information: 4"
    with refuses("must come from"):
        bd.plot.value_of_information(table[["value"]])


def band(ax, x):
    """Return the ends of the first shaded band, just left of `x`."""
    vertices = ax.collections[0].get_paths()[0].vertices
    left = vertices[vertices[:, 0] < x - 1e-9, 0].max()
    at, before = (set(vertices[np.isclose(vertices[:, 0], own), 1]) for own in (x, left))
    return sorted(at & before)


def test_a_sure_choice_shows_no_overlap_however_much_the_losses_move_together():
    p = np.linspace(0.1, 0.9, 101)[:, None]
    loss = bd.LossMatrix([[0, 1], [100, 102]], actions=["a", "b"])  # b costs 1 + p more
    ax = bd.plot.expected_loss(bd.decide(bd.Predictive.from_draws(p), loss), hdi_prob=0.999)
    assert_allclose(ax.lines[0].get_xdata(), 50)
    assert_allclose(ax.lines[-1].get_xdata(), [51.1, 51.9])
    assert len(ax.collections) == 1


def test_of_sixty_actions_the_chosen_and_its_nearest_rivals_are_named():
    costs = {f"plan {k}": {0: abs(k - 40), 1: abs(k - 40) + k / 99} for k in range(60)}
    decision = bd.decide(
        bd.Predictive.from_draws([[0.2], [0.6]]), bd.LossMatrix.from_actions(costs)
    )
    ax = bd.plot.expected_loss(decision)
    names = [tick.get_text() for tick in ax.get_yticklabels()]
    assert names[:3] == ["plan 40 (chosen)", "plan 39", "plan 41"]
    assert len(names) == 12 and ax.get_ylabel() == "12 of 60 actions"


@pytest.mark.parametrize("scale", ["logit", "linear"])
def test_a_crowd_of_changed_choices_is_enlarged(scale):
    p = np.append(np.linspace(0.201, 0.22, 130), [0.01, 0.99])
    candidates = {"bayes": point(p), "map": point(p * 0.9)}
    ax = bd.plot.compare(bd.compare(candidates, bd.LossMatrix(LOPSIDED)), scale=scale)
    (inset,) = ax.child_axes
    low, high = inset.get_ylim()
    assert 0.19 < low < 0.201 and 0.22 < high < 0.23
    assert legend(ax)[1] == "choices differ (130)"


@pytest.mark.parametrize("errors", [0, 7])
def test_the_band_of_an_error_rate_is_agresti_and_coulls(errors):
    curve = bd.risk_coverage(bd.decide(point([0.1] * 50)), 1 * (np.arange(50) < errors))
    expected = proportion_confint(errors, 50, 0.1, "agresti_coull")
    assert_allclose(band(bd.plot.risk_coverage(curve, hdi_prob=0.9), 1), expected, atol=1e-12)


def test_the_band_of_expected_losses_follows_the_draws():
    draws = np.array([[0.3, 0.1], [0.4, 0.2], [0.2, 0.0]])[..., None]
    curve = bd.risk_coverage(bd.decide(bd.Predictive.from_draws(draws)))
    ax = bd.plot.risk_coverage(curve, hdi_prob=0.99)
    assert_allclose(band(ax, 0.5), [0, 0.2], atol=1e-12)  # the surer row alone
    assert_allclose(band(ax, 1), [0.1, 0.3])
    assert not bd.plot.risk_coverage(bd.risk_coverage(bd.decide(point([0.1])))).collections


def test_a_decision_curve_ends_before_its_spikes_but_not_before_the_users_threshold():
    p = np.linspace(0.01, 0.995, 100)
    table = bd.decision_curve(point(p), 1 * (np.random.default_rng(0).random(100) < 0.9 * p))
    end = bd.plot.decision_curve(table).get_xlim()[1]
    assert 0.5 <= end <= 0.9
    assert table["net_benefit"][:end].diff().abs().max() < table["net_benefit"].diff().max() / 2
    ax = bd.plot.decision_curve(table, threshold=0.95)
    assert ax.get_xlim()[1] > 0.95 and legend(ax)[-1] == "your threshold, 0.95"
    with refuses("probabilities"):
        bd.plot.decision_curve(table, threshold=5)


@pytest.mark.filterwarnings("error:constrained_layout not applied")
def test_a_long_name_leaves_room_for_the_plot():
    name, x = "a pilot that offers a discount " * 6, np.random.default_rng(0).normal(size=1000)
    table = bd.value_of_information(bd.decide_draws({"go": x, "stop": 0}), {name: x})
    curve = bd.decision_curve({name: bd.Predictive.from_point([0.2, 0.7, 0.6])}, [0, 1, 0])
    for ax in (bd.plot.value_of_information(table), bd.plot.decision_curve(curve)):
        ax.figure.canvas.draw()
        assert ax.get_position().width > 0.5

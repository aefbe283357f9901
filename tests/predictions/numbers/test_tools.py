"""The tools after `decide`, on forecasts."""

from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import bayesdec as bd
from tests.helpers import refuses

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
RNG = np.random.default_rng(0)
MU = pd.DataFrame(RNG.normal([4, 6, 9, 5], 0.6, (100, 4)), columns=list("abcd"))
of, Loss = bd.Forecast.from_distribution, bd.LossFunction
COUNTS, REALS = of(stats.poisson(MU)), of(stats.norm(MU, 2))
Y = pd.Series([3, 9, 9, 5], list("abcd"))


def shortage(y, action, price):
    return 2 + 0 * y if action == "refill" else price * np.maximum(y - 5, 0)


LISTED = Loss(
    shortage, ["leave", "refill"], per_row={"price": pd.Series([9, 2, 1, 4], list("abcd"))}
)


def test_allocation_equals_brute_force():
    queue = bd.allocate(COUNTS, LISTED, {"refill": 2})
    y = np.arange(60)[:, None, None]
    leave = [9, 2, 1, 4] * (stats.poisson(MU).pmf(y) * np.maximum(y - 5, 0)).sum(0).mean(0)
    plans = [plan for plan in product([0, 1], repeat=4) if sum(plan) <= 2]
    best = min(plans, key=lambda plan: np.where(plan, 2, leave).sum())
    assert_array_equal(queue.choice == "refill", best)
    assert_allclose(queue.uncertainty().p_optimal.sel(action="refill").sum(), 2, atol=0.05)


@pytest.mark.parametrize(
    "loss", [LISTED, Loss.linear(pd.Series([9, 2, 1, 4], list("abcd")), 1), Loss.squared()]
)
def test_a_comparison_matches_rows_by_label(loss):
    result = bd.compare({"one": COUNTS, "same": of(stats.poisson(MU[list("dbac")]))}, loss, Y[::-1])
    assert_allclose(result.table.iloc[0], result.table.iloc[1], atol=1e-12)
    assert result.disagreements.empty and "crps" in repr(result) and "brier" not in result.table
    assert "crps" in repr(bd.evaluate(result.decisions["one"], Y))


def test_the_baseline_of_a_free_action_is_the_best_single_number():
    pooled = optimize.brentq(lambda a: stats.norm(MU, 2).cdf(a).mean() - 0.75, 0, 20)
    result = bd.compare({"bayes": REALS}, Loss.linear(3, 1), Y)
    assert_allclose(float(result.table.index[-1].split()[1]), pooled, 1e-3)
    assert_allclose(
        result.table.realized_loss.iloc[-1], np.maximum(3 * (Y - pooled), pooled - Y).mean(), 1e-3
    )
    whole = np.argmax([stats.poisson(MU).cdf(a).mean() >= 0.75 for a in range(30)])
    assert bd.compare({"bayes": COUNTS}, Loss.linear(3, 1)).table.index[-1] == f"always {whole}"
    assert "different units" in repr(bd.compare({"a": REALS, "b": COUNTS}, Loss.squared(), Y))
    with refuses("a Predictive and a Forecast"):
        bd.compare({"a": REALS, "b": REALS.cut([1])}, Loss.squared())


@pytest.mark.slow
@pytest.mark.parametrize("family", [stats.poisson, stats.expon])
def test_intervals_of_a_right_forecast_hold_at_their_levels(family):
    frozen = family(RNG.gamma(2, 1, (1, 4000)))
    y = frozen.rvs(random_state=1).ravel()
    table = bd.calibration(of(frozen), y)
    assert_allclose(table.expected, [*np.arange(1, 10) / 10, 0.95])
    assert (abs(table.realized - table.expected) < 3 * table.se).all()
    assert bd.calibration(of(frozen), y + 2).above.iloc[-1] > 0.1
    losses = bd.loss_calibration(bd.decide(of(frozen), Loss.linear(4, 1)), y, bins=3)
    assert (abs(losses.realized - losses.expected) < 3 * losses.se).all()


@pytest.mark.parametrize(
    "loss",
    [
        Loss.squared(),
        Loss(lambda y, a: (y - a) ** 2, bounds=(-99, 199)),
        Loss.squared([0, 10, 100]),
    ],
)
def test_risks_over_truths_far_apart(loss):
    means = np.array([0.0, 10, 100])
    truths = of(stats.norm(means[:, None], 0.5), weights=[1, 1e-200, 1])
    table = bd.risk_table(truths, truths, loss)
    assert_allclose(table.values, (means[:, None] - means) ** 2 + 0.25, 1e-4)
    rules = {
        "low": of(stats.norm(0, 1)),
        "fixed": bd.decide(of(stats.norm(9, 1)), Loss.absolute([10])),
    }
    assert_allclose(bd.risk_table(truths, rules, loss).values, table.values.iloc[:, :2], 1e-4)
    assert_allclose(bd.bayes_error(of(stats.norm(10, 2)), loss), 4, 1e-4)
    assert_allclose(table.bayes_risk(truths)[0], 5000.25, 1e-4)


@pytest.mark.parametrize(
    "forecast",
    [
        COUNTS,
        REALS.given(above=3),
        of(stats.laplace(MU)),
        of(stats.norm(MU[:1])),
        bd.Forecast.from_draws(MU),
    ],
)
def test_a_forecast_is_saved_whole(forecast, tmp_path):
    forecast.to_netcdf(path := tmp_path / "saved.nc")
    again = bd.load(path)
    xr.testing.assert_allclose(again.quantile([0.1, 0.9]), forecast.quantile([0.1, 0.9]))
    assert repr(again) == repr(forecast)
    assert xr.load_dataset(path, engine="h5netcdf").attrs["bayesdec_format"] == 3
    forecast.cut([5]).to_netcdf(path)
    pd.testing.assert_frame_equal(
        bd.decide(bd.load(path)).summary(), bd.decide(forecast.cut([5])).summary()
    )


@pytest.mark.parametrize("draws", [False, True])
@pytest.mark.parametrize("name", ["listed", "free", "linear", "squared", "allocated"])
def test_a_decision_is_saved_with_its_uncertainty(name, draws, tmp_path):
    free = Loss(lambda y, a: np.abs(y - a), bounds=(0, 20))
    losses = {"free": free, "linear": Loss.linear([1, 2, 3, 4], 1), "squared": Loss.squared([4, 6])}
    decision = (
        bd.allocate(COUNTS, LISTED, {"refill": 1})
        if name == "allocated"
        else bd.decide(COUNTS, losses.get(name, LISTED))
    )
    decision.to_netcdf(path := tmp_path / "saved.nc", draws=draws)
    bd.load(path).to_netcdf(path, draws=draws)
    again = bd.load(path)
    pd.testing.assert_frame_equal(again.to_dataframe(), decision.to_dataframe())
    xr.testing.assert_equal(again.uncertainty(), decision.uncertainty())
    assert repr(again) == repr(decision) and "value_of_outcome" in again.summary()
    if draws and name in ("linear", "squared"):
        assert_array_equal(again.total_loss(random_seed=0), decision.total_loss(random_seed=0))
        assert repr(again.loss) == repr(decision.loss)
    else:
        with refuses("holds no code" if draws else "saved without"):
            again.total_loss()


def test_the_plots_show_the_choices_and_the_curve():
    result = bd.compare({"bayes": COUNTS, "map": of(stats.poisson(MU[:1]))}, Loss.linear(9, 1), Y)
    ax = bd.plot.compare(result, row="c")
    choices = [decision.choice.sel(obs="c").item() for decision in result.decisions.values()]
    assert [line.get_xdata()[0] for line in ax.lines] == [*choices, 9]
    heights, edges, _ = ax.patches[0].get_data()
    assert_allclose(heights, stats.poisson(MU[["c"]]).pmf(edges[1:] - 0.5).mean(0))
    for loss in (
        Loss.squared(),
        Loss.squared(range(12)),
        Loss(lambda y, a: (y - a) ** 2, bounds=(0, 12)),
    ):
        ax = bd.plot.expected_loss(bd.decide(REALS, loss), "b")
        x, y = ax.lines[0].get_data()
        assert_allclose(y, 4 + ((MU[["b"]].to_numpy() - x) ** 2).mean(0), 1e-4)
        assert len(ax.collections) == 1
    shown = np.vstack([points.get_offsets() for points in bd.plot.compare(result).collections])
    chosen = zip(*(decision.choice.values for decision in result.decisions.values()), strict=True)
    assert sorted(map(tuple, shown[:, ::-1].tolist())) == sorted(chosen)
    with refuses("Say which"):
        bd.plot.expected_loss(bd.decide(REALS, loss))
    plt.close("all")


def test_numbers_observed_for_a_cut_are_shown_the_way():
    classes, y = REALS.cut([4], ["low", "high"]), np.linspace(3.5, 5.5, len(MU.columns))
    with refuses(r"pd\.cut\(observed"):
        bd.evaluate(bd.decide(classes), y)
    cut = pd.cut(y, [-np.inf, 4, np.inf], labels=classes.outcomes)
    decision = bd.decide(classes)
    wrong = decision.choice.values != np.where(y > 4, "high", "low")
    assert_allclose(bd.evaluate(decision, cut).realized_loss, wrong.mean())


def test_the_best_single_amount_does_not_depend_on_the_choices_that_are_compared():
    forecast = bd.Forecast.from_distribution(stats.norm([[10.0, 11.0]], 5))
    means = bd.decide(forecast, bd.LossFunction.squared())
    table = bd.compare({"old": means}, loss=bd.LossFunction.linear(9, 1)).table
    best = optimize.brentq(lambda x: stats.norm([10, 11], 5).cdf(x).mean() - 0.9, 0, 30)
    assert table.index[-1] == f"always {best:.6g}"

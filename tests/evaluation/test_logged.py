"""Judging a policy on logged rows, and its gain curve."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib.collections import PolyCollection
from numpy.testing import assert_allclose
from scipy.special import expit

import bayesdec as bd
from tests.fits import fit_with
from tests.helpers import point, quietly, refuses, warns
from tests.trials import (
    ARMS,
    BASE,
    COSTS,
    FEES,
    HARM,
    NEW,
    PAST,
    SHOPS,
    SLOPE,
    TRAIN,
    forgone,
    patients,
    pricing,
    risks,
    shop_losses,
    shops,
    trial,
    trial_losses,
    trial_model,
)

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
LOG = {"taken": NEW["arm"], "propensity": 1 / 3}
CHOICE = trial_losses(NEW).mean(2).argmin(1)


def scores(rows=NEW, propensity=1 / 3, expected=None):
    """Every row's doubly robust score under every arm."""
    expected = trial_losses(rows).mean(2) if expected is None else expected
    incurred = FEES + HARM * rows[["ill"]].to_numpy()
    weight = (rows[["arm"]].to_numpy() == ARMS) / np.reshape(propensity, (-1, 1))
    return expected + weight * (incurred - expected)


def chosen(by_arm, choice=CHOICE):
    return by_arm[np.arange(len(by_arm)), choice]


def decided(rows=NEW, loss=COSTS):
    return bd.decide(trial().predictive(rows, do="arm"), loss)


CHANCES = {"none": 0.3, "pill": 0.34, "shot": 0.36}
BY_ROW = NEW["arm"].map(CHANCES).astype(float)


@pytest.mark.parametrize("given", [CHANCES, pd.Series(CHANCES), BY_ROW[::-1], BY_ROW.to_numpy()])
def test_scores_equal_the_formula(given):
    score = bd.evaluate(decided(), NEW["ill"], taken=NEW["arm"][::-1], propensity=given)
    own = chosen(scores(propensity=BY_ROW))
    assert_allclose(score.realized_loss, own.mean(), rtol=1e-12)
    assert_allclose(score.realized_loss_se, own.std(ddof=1) / np.sqrt(90))
    p = chosen(risks(NEW).mean(2), pd.Categorical(NEW["arm"], ARMS).codes)
    assert_allclose(score.brier, ((p - NEW["ill"]) ** 2).mean())
    assert "doubly robustly" in repr(score) and not hasattr(score, "confusion")


def test_compare_scores_every_line_by_the_reference_and_pairs_the_errors():
    only_pill = bd.LossMatrix.from_actions({"pill": 0})
    candidates = {
        "bayes": trial().predictive(NEW, do="arm"),
        "map": trial().predictive(NEW[::-1], "map", do="arm"),
        "all": decided(loss=only_pill),
    }
    result = bd.compare(candidates, COSTS, NEW["ill"], **LOG)
    by_map = pd.Categorical(result.decisions["map"].choice.values[::-1], ARMS).codes
    for name, choice in {"map": by_map, "all": 1}.items():
        gap = chosen(scores(), choice) - chosen(scores())
        line = result.table.loc[name, ["loss_diff", "loss_diff_se"]]
        assert_allclose(line, [gap.mean(), gap.std(ddof=1) / np.sqrt(90)])
    alone = bd.evaluate(bd.decide(trial().predictive(NEW, "map"), None), NEW["ill"])
    assert_allclose(result.table.loc["map", "log_loss"], alone.log_loss)
    assert result.disagreements["taken"].tolist() == NEW["arm"][result.disagreements.index].tolist()
    assert "cannot tell" in repr(result)


def test_an_arm_that_the_loss_leaves_out_is_still_an_arm():
    decision = decided(loss=bd.LossMatrix.from_actions({"pill": {0: 0.6, 1: 10.6}}))
    assert_allclose(bd.evaluate(decision, NEW["ill"], **LOG).realized_loss, scores()[:, 1].mean())


def test_prices_are_judged():
    rows, prices = shops(300, 3), np.arange(6.0, 18, 2)
    candidates = {
        "bayes": pricing().forecast(rows, do="price"),
        "mean": pricing().forecast(rows[::-1], "mean", do="price"),
    }
    log = {"taken": rows["price"].astype("float32"), "propensity": 1 / 6}
    result = bd.compare(candidates, forgone(rows, prices), rows["sold"], **log)
    expected = shop_losses(rows, prices).mean(2)
    choice = expected.argmin(1)
    error = (rows["cost"] - rows["price"]) * rows["sold"] - chosen(expected, choice)
    score = chosen(expected, choice) + 6 * (rows["price"] == prices[choice]) * error
    assert_allclose(result.table["realized_loss"][:2], score.mean())
    plain = bd.decide(pricing().forecast(rows, "mean"), bd.LossFunction.squared())
    assert_allclose(result.table.loc["mean", "crps"], bd.evaluate(plain, rows["sold"]).crps)
    assert "doubly robustly" in repr(result)
    with refuses(r"`taken` has \[.*\], which is no action of the loss"):
        bd.compare(candidates, forgone(rows, [8, 10]), rows["sold"], **log)
    with refuses("free action cannot be judged"):
        bd.compare(candidates, forgone(rows, bounds=(6, 16)), rows["sold"], **log)


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ({"taken": None}, "needs `taken`"),
        ({"propensity": None}, "needs `taken`.*`propensity`"),
        ({"propensity": 0}, "not above 0"),
        ({"propensity": 33}, "at most 1"),
        ({"propensity": BY_ROW.mask(NEW["age"] > 60)}, "missing"),
        ({"propensity": {"none": 0.5, "pill": 0.5}}, r"lacks the actions \['shot'\]"),
        ({"propensity": dict.fromkeys(ARMS, 0.5)}, "at most 1 in all"),
        ({"taken": NEW["arm"].replace("pill", "tea")}, r"\['tea'\], which is no level"),
        ({"taken": NEW["arm"].mask(NEW["age"] > 60)}, "missing"),
    ],
)
def test_a_faulty_log_is_refused(log, message):
    with refuses(message):
        bd.evaluate(decided(), NEW["ill"], **(LOG | log))


def test_a_log_needs_a_response_and_outcomes():
    with refuses("Make it with `do`"):
        bd.evaluate(bd.decide(trial().predictive(NEW)), NEW["ill"], **LOG)
    with refuses("pass `observed` too"):
        bd.compare({"bayes": decided()}, **LOG)
    with refuses("needs `taken`"):
        bd.loss_calibration(decided(), NEW["ill"])


def test_doubtful_weights_warn():
    uneven = BY_ROW.mask(NEW.index == NEW.index[0], 0.001)
    size = (1 / uneven).sum() ** 2 / (uneven**-2).sum()
    with warns(f"effective number of rows is ({size:.0f}|1), of 90"):
        bd.evaluate(decided(), NEW["ill"], taken=NEW["arm"], propensity=uneven)
    with warns("stand for 30 rows, but there are 90"):
        bd.evaluate(decided(), NEW["ill"], taken=NEW["arm"], propensity=1)
    two = NEW[NEW["arm"] != "shot"]
    with warns(r"No row was given \['shot'\]"):
        bd.evaluate(decided(two), two["ill"], taken=two["arm"], propensity=0.5)


@pytest.mark.parametrize(
    "rows",
    [
        TRAIN,
        TRAIN.sample(60, random_state=0),
        TRAIN.sample(60, random_state=0).reset_index(drop=True),
        pd.concat([NEW, TRAIN], ignore_index=True),
        None,
    ],
)
def test_training_rows_are_refused(rows):
    known = TRAIN if rows is None else rows
    decision = decided(rows if rows is None else rows.drop(columns="arm"))
    with refuses("trained on.*loo_predictive"):
        bd.evaluate(decision, known["ill"], taken=known["arm"], propensity=1 / 3)


def test_the_same_design_with_new_outcomes_is_held_out():
    rows = TRAIN.assign(ill=patients(150, 5)["ill"].to_numpy())
    score = bd.evaluate(decided(rows), rows["ill"], taken=rows["arm"], propensity=1 / 3)
    choice = trial_losses(rows).mean(2).argmin(1)
    assert_allclose(score.realized_loss, chosen(scores(rows), choice).mean())


@pytest.mark.parametrize(
    "rows",
    [
        PAST.assign(sold=PAST["sold"].round(1)),
        PAST.assign(sold=PAST["sold"].mask(np.arange(80) == 7, 0)),
        PAST.sample(frac=1, random_state=0, ignore_index=True).round({"size": 1}),
    ],
)
def test_training_rows_are_known_though_rounded_or_corrected(rows):
    loss = forgone(rows, [6.0, 8, 10, 12, 14, 16])
    decision = bd.decide(pricing().forecast(rows, do="price"), loss)
    with refuses("trained on"):
        bd.evaluate(decision, rows["sold"], taken=rows["price"], propensity=1 / 6)


def test_totals_of_training_rows_are_refused():
    response = pricing().forecast(PAST, do="price").sum(by=np.arange(len(PAST)))
    decision = bd.decide(response, bd.LossFunction(lambda y, price: -price * y, actions=[6.0, 8]))
    with refuses("trained on"):
        bd.evaluate(decision, PAST["sold"].to_numpy(), taken=6.0, propensity=1 / 2)


def test_what_the_rows_were_given_is_judged_by_its_observed_loss(tmp_path):
    response, practice = trial().predictive(NEW, do="arm"), NEW["arm"]
    observed = NEW["arm"].map(dict(zip(ARMS, FEES, strict=True))) + HARM * NEW["ill"]
    result = bd.compare({"bayes": response}, COSTS, NEW["ill"], **LOG)
    bd.report(result, tmp_path / "page.html", baseline=practice)
    gain = observed.sum() - chosen(scores()).sum()
    assert f"{abs(gain):.3g}" in (tmp_path / "page.html").read_text("utf-8")
    with refuses("`over` is what the rows were given"):
        bd.gain_curve(response, COSTS, practice, NEW["ill"], **LOG)
    with warns("effective number"), warns("agrees with `taken` far more or less often"):
        bd.gain_curve(response, COSTS, practice.mask(NEW["age"] > 62, "none"), NEW["ill"], **LOG)


def test_an_action_that_keeps_what_each_row_was_given_cannot_be_judged():
    rows = NEW[NEW["arm"] != "shot"]
    response = trial().predictive(rows, do={"keep": {}, "pill": {"arm": "pill"}})
    decision = bd.decide(response, bd.LossFunction(lambda ill, plan: ill, ["keep", "pill"]))
    with refuses("values from after the action"):
        bd.evaluate(
            decision, rows["ill"], taken=rows["arm"].replace("none", "keep"), propensity=0.5
        )


def test_a_saved_decision_is_judged_without_its_draws(tmp_path):
    decided().to_netcdf(tmp_path / "new.nc")
    loaded = bd.load(tmp_path / "new.nc")
    live, saved = (bd.compare({"a": d}, observed=NEW["ill"], **LOG) for d in (decided(), loaded))
    assert_allclose(saved.table, live.table)
    assert repr(saved)
    decided(TRAIN).to_netcdf(tmp_path / "old.nc")
    with refuses("trained on"):
        bd.evaluate(bd.load(tmp_path / "old.nc"), TRAIN["ill"], taken=TRAIN["arm"], propensity=0.3)


def test_leave_one_out_reweights_every_arm_by_the_rows_own_outcome(monkeypatch):
    monkeypatch.setattr("bayesdec._decisions.loss.response.WINDOW", 40)
    weights = trial().loo_predictive().draws()["weight"].values[0].T
    expected = (trial_losses(TRAIN) * weights[:, None]).sum(2)
    decision = bd.decide(trial().loo_predictive(do="arm"), COSTS)
    assert_allclose(decision.expected_loss, expected)
    is_best = trial_losses(TRAIN) == trial_losses(TRAIN).min(1, keepdims=True)
    assert_allclose(
        decision.uncertainty().p_optimal, (is_best * weights[:, None]).sum(2), atol=1e-9
    )
    score = bd.evaluate(decision, TRAIN["ill"], taken=TRAIN["arm"], propensity=1 / 3)
    own = chosen(scores(TRAIN, expected=expected), expected.argmin(1))
    assert_allclose(score.realized_loss, own.mean())


@pytest.mark.parametrize("do", ["arm", {arm: {"arm": [arm] * 90} for arm in ARMS}])
def test_cross_validation_takes_each_rows_own_fold(do):
    def learner(table, _):
        shift = table["age"].mean() - 50
        return fit_with(trial_model(table), inputs=table, base=BASE + shift, slope=SLOPE)

    parts = [np.arange(start, 90, 2) for start in (0, 1)]
    held_out = bd.cross_validate(learner, NEW, NEW["ill"], cv=[parts, parts[::-1]], do=do)
    shift = np.resize([NEW["age"].iloc[part].mean() - 50 for part in parts[::-1]], 90)
    z = np.log(risks(NEW) / (1 - risks(NEW))) + shift[:, None, None]
    expected = FEES + HARM * expit(z).mean(2)
    result = bd.compare(held_out, COSTS, NEW["ill"], **LOG)
    own = chosen(scores(expected=expected), expected.argmin(1))
    assert_allclose(result.table.loc["bayes", "realized_loss"], own.mean())
    assert_allclose(result.decisions["bayes"].summary()["expected_loss"], expected.min(1))


def test_dask_takes_do():
    dd = pytest.importorskip("dask.dataframe")
    rows = dd.from_pandas(NEW, npartitions=3)
    for do in ("arm", lambda part: {arm: {"arm": [arm] * len(part)} for arm in ARMS}):
        found = bd.decide_dask(trial(), rows, COSTS, do=do, uncertainty=True).compute()
        assert found["choice"].tolist() == [ARMS[a] for a in CHOICE]
    with refuses("cannot follow the partitions"):
        bd.decide_dask(trial(), rows, COSTS, do={"keep": {"arm": NEW["arm"]}})


@pytest.mark.slow
def test_held_out_intervals_hold_though_the_model_is_wrong():
    def truth(age):  # no arm's risk is a logistic curve, and the draws overrate the drugs
        return expit(np.sin(age[:, None] / 6 + np.arange(3)) - [0, 0.1, 0.2])

    rng, held, chances = np.random.default_rng(0), [], np.array([0.5, 0.3, 0.2])
    ages = rng.normal(50, 10, 400_000)
    policy = np.concatenate(
        [
            bd.choose(decided(pd.DataFrame({"age": ages})).predictive, COSTS) == ARMS[a]
            for a in range(3)
        ]
    ).reshape(3, -1)
    true = FEES + HARM * truth(ages)
    gain = (true[:, 0] - (true * policy.T).sum(1)).mean()
    for _ in range(600):
        age, arm = rng.normal(50, 10, 600), rng.choice(3, 600, p=chances)
        ill = rng.binomial(1, chosen(truth(age), arm))
        response = trial().predictive({"age": age}, do="arm")
        candidates = {
            "bayes": response,
            "none": bd.decide(response, bd.LossMatrix.from_actions({"none": 0})),
        }
        with quietly():
            result = bd.compare(
                candidates, COSTS, ill, taken=np.array(ARMS)[arm], propensity=chances[arm]
            )
        line = result.table.loc["none"]
        held.append(abs(line["loss_diff"] - gain) < 1.96 * line["loss_diff_se"])
    print(f"held in {np.mean(held):.1%}")
    assert 0.92 <= np.mean(held) <= 0.98


def test_the_gain_curve_equals_sums_by_hand():
    table = bd.gain_curve(trial().predictive(NEW, do="arm"), COSTS, "none", NEW["ill"], **LOG)
    losses = trial_losses(NEW)
    other = 1 + losses.mean(2)[:, 1:].argmin(1)
    gains = losses[:, 0] - chosen(losses, other)
    order = np.argsort(-gains.mean(1))
    assert table.index.tolist() == list(range(91)) and not table.loc[0].any()
    assert_allclose(table["expected_gain"][1:], gains.mean(1)[order].cumsum())
    realized = (scores()[:, 0] - chosen(scores(), other))[order]
    assert_allclose(table["realized_gain"][1:], realized.cumsum())
    for k in (1, 30, 90):
        total = gains[order[:k]].sum(0)
        low, high = table.loc[k, ["hdi_low", "hdi_high"]]
        assert_allclose(((total >= low - 1e-9) & (total <= high + 1e-9)).mean(), 0.94, atol=0.01)
        error = np.sqrt(90) * np.where(np.arange(90) < k, realized, 0).std(ddof=1)
        assert_allclose(table.loc[k, "realized_gain_se"], error)


def test_the_band_of_a_long_curve_is_interpolated(monkeypatch):
    response = trial().predictive(patients(900, 3), do="arm")
    exact = bd.gain_curve(response, COSTS, "none")
    monkeypatch.setattr("bayesdec._evaluation.gain_curve._HELD", 1)
    assert_allclose(
        bd.gain_curve(response, COSTS, "none"), exact, atol=0.02 * exact["hdi_high"].max()
    )


@pytest.mark.parametrize("options", [{"actions": [8, 11, 13]}, {"bounds": (6, 16)}])
def test_the_gain_curve_of_prices_over_todays(options):
    response, loss = pricing().forecast(SHOPS, do="price"), forgone(**options)
    prices = np.column_stack([SHOPS["price"] + 0.5, bd.choose(response, loss)])
    gains = -np.diff(shop_losses(SHOPS, prices).mean(2))[:, 0]
    table = bd.gain_curve(response, loss, prices[:, 0])
    assert_allclose(table["expected_gain"][1:], np.sort(gains)[::-1].cumsum())


def test_the_gain_curve_of_a_plain_predictive():
    loss = bd.LossMatrix.from_actions({"leave": {0: 0, 1: 30}, "cover": [2, 2, np.inf, 2]})
    table = bd.gain_curve(point([0.05, 0.5, 0.9, 0.2]), loss, "leave", [1, 0, 1, 1])
    assert_allclose(table["expected_gain"], [0, 13, 17, 16.5, 16.5])
    assert_allclose(table["realized_gain"], [0, -2, 26, 54, 54])
    assert table["hdi_low"].isna().all()


def test_the_trials_of_one_row_are_judged_together():
    table = pd.DataFrame({"dose": [0.0, 1, 2] * 10, "x": np.linspace(-1, 1, 30), "k": 2})
    with pm.Model() as model:
        score = pm.Normal("b") * table["dose"].values + table["x"].values
        pm.Binomial("y", 9, logit_p=score, observed=table["k"].values)
    rng = np.random.default_rng(0)
    rows = table.assign(x=rng.normal(size=30) / 2, k=rng.integers(10, size=30))
    response = fit_with(model, inputs=table, b=[-1.0]).predictive(rows, do="dose")
    loss, log = (
        bd.LossFunction(lambda y, dose: y, [0, 1, 2]),
        {"taken": rows["dose"], "propensity": 1 / 3},
    )
    counts = pd.DataFrame({0: 9 - rows["k"], 1: rows["k"]})
    by_dose = [
        (p := expit(rows["x"] - d)) + 3 * (rows["dose"] == d) * (rows["k"] / 9 - p) for d in (0, 2)
    ]
    gain, last = (
        9 * (by_dose[0] - by_dose[1]),
        bd.gain_curve(response, loss, 0, counts, **log).iloc[-1],
    )
    assert_allclose(last[["realized_gain", "realized_gain_se"]], [gain.sum(), gain.std() * 30**0.5])
    score = bd.evaluate(bd.decide(response, loss), counts, **log)
    assert_allclose(score.realized_loss_se, by_dose[1].sem())


def test_the_page_leads_with_the_judged_gain(tmp_path):
    def page(result, **options):
        bd.report(result, tmp_path / "page.html", **options)
        return " ".join((tmp_path / "page.html").read_text("utf8").split())

    gain = (scores()[:, 0] - chosen(scores())).sum()
    judged = page(bd.compare({"bayes": decided()}, observed=NEW["ill"], **LOG), baseline="none")
    assert f"<strong>gains {gain:.0f}</strong>" in judged
    assert "own claim" not in judged and "the action changes the outcome" in judged
    assert "own claim" in page(decided())
    prices = bd.decide(pricing().forecast(SHOPS, do="price"), forgone(actions=[10, 11, 12]))
    amounts = page(prices, baseline=9.5)
    assert (
        "price differs among" in amounts and "“11”" not in amounts and "they add up" not in amounts
    )
    assert "does not change the outcome" in page(bd.decide(point([0.1, 0.7])))


def test_the_plots_draw_the_numbers():
    response, row = pricing().forecast(SHOPS, do="price"), SHOPS.index[3]
    x, y = bd.plot.response(response, row).lines[0].get_data()
    assert_allclose(y, response.at(10).mean()[3].item() + (x - 10) * np.diff(y)[0] / np.diff(x)[0])
    for options in ({"actions": [13, 9, 11]}, {"bounds": (6, 16)}):
        decision = bd.decide(response, loss := forgone(**options))
        for ax in (bd.plot.response(response, row, loss), bd.plot.expected_loss(decision, row)):
            x, y = ax.lines[0].get_data()
            assert_allclose(y, shop_losses(SHOPS, x)[3].mean(1))
            assert_allclose(ax.lines[1].get_xdata(), decision.choice[3], rtol=1e-6)
            assert ax.get_xlabel() == "price" and ax.findobj(PolyCollection)
    with refuses("action that is a number"):
        bd.plot.response(decided().predictive, NEW.index[0])
    result = bd.compare(trial().candidates(NEW, ["bayes", "mean"], do="arm"), COSTS)
    heights = np.concatenate(
        [each.get_offsets()[:, 1] for each in bd.plot.compare(result).collections]
    )
    losses = trial_losses(NEW).mean(2)
    assert_allclose(np.sort(heights), np.sort(losses[:, 0] - losses[:, 1:].min(1)))
    table = bd.gain_curve(decided().predictive, COSTS, "none", NEW["ill"], **LOG)
    lines = bd.plot.gain_curve(table).lines
    assert_allclose(lines[2].get_ydata(), table["realized_gain"])
    assert lines[3].get_xdata() == [(CHOICE > 0).sum()]

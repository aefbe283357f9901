"""Deciding where the action changes the outcome."""

import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.special import expit

import bayesdec as bd
from tests.fits import fit_with
from tests.helpers import refuses, warns
from tests.trials import (
    ARMS,
    BASE,
    COSTS,
    FEES,
    HARM,
    LEVEL,
    NEW,
    NOISE,
    SHOPS,
    SLANT,
    TRAIN,
    demand,
    forgone,
    pricing,
    risks,
    shop_losses,
    trial,
    trial_losses,
    trial_model,
)

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
PRICES = [8, 10, 11.5, 13]


def treating(**options):
    return trial().predictive(NEW.drop(columns="arm"), do="arm", **options)


def selling(**options):
    return pricing().forecast(SHOPS, do="price", **options)


def assert_agrees(decision, losses):
    assert_allclose(decision.expected_loss, losses.mean(2), rtol=1e-9)
    assert_array_equal(
        decision.choice, decision.expected_loss.action.values[losses.mean(2).argmin(1)]
    )
    sureness, is_best = decision.uncertainty(), losses == losses.min(1, keepdims=True)
    assert_allclose(sureness.p_optimal, is_best.mean(2), atol=1e-9)
    saving = losses.mean(2).min(1) - losses.min(1).mean(1)
    assert_allclose(sureness.value_of_parameters, saving, atol=1e-9)
    assert "value_of_outcome" not in sureness


@pytest.fixture(params=[False, True])
def _any_window(request, monkeypatch):
    if request.param:
        monkeypatch.setattr("bayesdec._decisions.loss.response.WINDOW", 7)
    with bd.set_options(block_size=1500 if request.param else 2**18):
        yield


@pytest.mark.usefixtures("_any_window")
def test_arms_and_prices_agree_with_numpy():
    assert_agrees(bd.decide(treating(), COSTS), trial_losses(NEW))
    assert_agrees(bd.decide(selling(), forgone(actions=PRICES)), shop_losses(SHOPS, PRICES))


def test_at_gives_an_ordinary_prediction():
    response = treating()
    assert isinstance(response, bd.Response) and response.obs.equals(NEW.index)
    assert_allclose(response.at(" Pill").mean()[:, 1], risks(NEW)[:, 1].mean(1))
    assert response.at(NEW["arm"]).mean().equals(trial().predictive(NEW).mean())
    assert_allclose(selling().at(9).mean(), demand(SHOPS, [9])[:, 0].mean(1))
    assert "Response (sampled) to 'arm'" in repr(response)


def test_later_changes_to_the_rows_change_nothing():
    rows = NEW.copy()
    response = trial().predictive(rows, do="arm")
    rows.loc[:, "age"] = 0.0
    assert_allclose(bd.decide(response, COSTS).expected_loss, trial_losses(NEW).mean(2))


@pytest.mark.usefixtures("_any_window")
def test_a_free_price_equals_its_closed_form():
    decision = bd.decide(selling(), forgone(bounds=(0, 40)))
    size, cost = SHOPS["size"].to_numpy()[:, None], SHOPS["cost"].to_numpy()[:, None]
    best = (cost - (LEVEL.mean() + size) / SLANT.mean()) / 2
    assert_allclose(decision.choice, best[:, 0], rtol=1e-6)
    assert_allclose(decision.expected_loss, shop_losses(SHOPS, best)[:, 0].mean(1), rtol=1e-9)


def test_the_uncertainty_of_a_free_price():
    decision = bd.decide(selling(), forgone(bounds=(0, 40)))
    own = (SHOPS["cost"].to_numpy()[:, None] - (LEVEL + SHOPS[["size"]].to_numpy()) / SLANT) / 2
    miss, sureness = own - decision.choice.values[:, None], decision.uncertainty()
    assert_allclose(sureness.value_of_parameters, (-SLANT * miss**2).mean(1), rtol=0.01)
    assert_allclose(sureness.choice_mcse, own.std(1) / np.sqrt(300), rtol=0.3)
    assert set(sureness) == {"value_of_parameters", "choice_mcse"}
    assert (decision.summary().eval("hdi_low < expected_loss < hdi_high")).all()


def test_a_price_under_constant_elasticity_may_be_bounded_by_zero():
    table = pd.DataFrame({"price": np.linspace(2, 9, 30), "sold": np.arange(30) % 7})
    with pm.Model() as model:
        rate = pm.math.exp(5 + pm.Normal("b") * np.log(table["price"].to_numpy()))
        pm.Poisson("y", rate, observed=table["sold"].to_numpy())
    response = fit_with(model, inputs=table, b=[-2.0]).forecast(table[:2], do="price")
    loss = bd.LossFunction(lambda sold, price: (2.5 - price) * sold, bounds=(0, 20))
    assert_allclose(bd.decide(response, loss).choice, 2.5 * 2 / (2 - 1), rtol=1e-6)


def test_a_free_price_for_a_purchase_finds_the_better_of_two_peaks():
    table = pd.DataFrame({"price": np.linspace(0, 20, 40), "bought": np.arange(40) % 2})
    with pm.Model() as model:
        score = 3 * (pm.Normal("worth") - table["price"].to_numpy())
        pm.Bernoulli("y", logit_p=score, observed=table["bought"].to_numpy())
    worth = np.repeat([4.0, 16.0], [39, 11])
    response = fit_with(model, inputs=table, worth=worth).predictive({}, do="price")

    def revenue(price):
        return price * expit(3 * (worth - price)).mean()

    peaks = [optimize.fminbound(lambda p: -revenue(p), *ends) for ends in [(0, 8), (8, 20)]]
    loss = bd.LossFunction(lambda bought, price: -price * bought, bounds=(0, 20))
    assert_allclose(bd.decide(response, loss).choice, max(peaks, key=revenue), rtol=1e-5)


def test_a_kinked_loss_is_integrated():
    loss = bd.LossFunction(lambda sold, price: -price * np.minimum(sold, 50), PRICES)
    z = (demand(SHOPS, PRICES) - 50) / NOISE
    capped = 50 - NOISE * (stats.norm.pdf(z) - z * stats.norm.sf(z))
    assert_allclose(bd.decide(selling(), loss).expected_loss, -capped.mean(2) * PRICES, rtol=1e-5)


def test_named_actions_set_values_by_row():
    cut = (0.9 * SHOPS["price"]).clip(6)
    do = {"keep": {}, "cut": {"price": cut[::-1], "size": 3}, "unused": {"price": 7}}
    response = pricing().forecast(SHOPS, do=do)
    loss = bd.LossFunction(lambda sold, action: 20 * (action == "cut") - sold, ["cut", "keep"])
    kept, changed = demand(SHOPS, SHOPS[["price"]]), demand(SHOPS.assign(size=3), cut.to_frame())
    assert_agrees(bd.decide(response, loss), np.hstack([20 - changed, -kept]))
    assert_allclose(response.at("cut").mean(), changed[:, 0].mean(1))


@pytest.mark.parametrize("using", ["bayes", "mean"])
def test_uncertain_costs(using):
    harm = np.random.default_rng(1).gamma(10, 1, 300)
    fees = dict(zip(ARMS, FEES, strict=True))
    loss = bd.LossFunction(lambda y, a, harm: fees[a] + harm * y, ARMS, per_draw={"harm": harm})
    response = treating(using=using)
    p = np.stack([response.at(arm).draws()[0, :, :, 1].T for arm in ARMS], axis=1)
    assert_agrees(bd.decide(response, loss), FEES[:, None] + harm * p)


def test_choose_and_the_tables():
    decision, losses = bd.decide(treating(), COSTS), trial_losses(NEW)
    assert bd.choose(treating(), COSTS).equals(decision.choice)
    assert_allclose(decision.to_dataframe()["expected_loss[pill]"], losses[:, 1].mean(1))
    assert_allclose(decision.summary()["expected_loss"], losses.mean(2).min(1))
    assert_allclose(decision.to_datatree().posterior.expected_loss[0], losses.transpose(2, 0, 1))
    assert pickle.loads(pickle.dumps(decision)).total_loss(random_seed=0).mean() > 0


def test_totals_and_gains_have_the_right_mean_and_spread():
    decision, p, rows = bd.decide(treating(), COSTS), risks(NEW), np.arange(len(NEW))
    choice = trial_losses(NEW).mean(2).argmin(1)
    own, noise = trial_losses(NEW)[rows, choice], HARM**2 * p * (1 - p)
    total = decision.total_loss(draws=20_000, random_seed=0)
    assert_allclose(total.mean(), own.sum(0).mean(), rtol=0.005)
    assert_allclose(total.var(), own.sum(0).var() + noise[rows, choice].sum(0).mean(), rtol=0.04)
    gain, saved = decision.gain("pill", draws=20_000, random_seed=0), trial_losses(NEW)[:, 1] - own
    apart = (noise[:, 1] + noise[rows, choice])[choice != 1].sum(0).mean()
    assert_allclose(gain.mean(), saved.sum(0).mean(), atol=1.5)
    assert_allclose(gain.var(), saved.sum(0).var() + apart, rtol=0.04)
    assert not decision.gain(decision).any()


@pytest.mark.parametrize("over", [9.25, 10, SHOPS["price"], np.linspace(7, 15, 12)])
@pytest.mark.parametrize("options", [{"actions": PRICES}, {"bounds": (6, 16)}])
def test_a_gain_is_over_any_price(over, options, monkeypatch):
    monkeypatch.setattr("bayesdec._decisions.state._MOST_EXTRA", 8)
    decision = bd.decide(selling(), forgone(**options))
    prices = np.column_stack([np.broadcast_to(over, len(SHOPS)), decision.choice])
    expected = -np.diff(shop_losses(SHOPS, prices).mean(2).sum(0))
    assert_allclose(decision.gain(over, draws=30_000, random_seed=0).mean(), expected, atol=6)


def test_allocation_and_the_value_of_information():
    losses = trial_losses(NEW)[:, :2]
    two = bd.LossMatrix.from_actions({"none": {0: 0, 1: HARM}, "pill": {0: 0.6, 1: HARM + 0.6}})
    plan = bd.allocate(treating(), two, {"pill": 7})
    best = np.argsort(np.diff(losses.mean(2))[:, 0])[:7]
    assert set(np.flatnonzero(plan.choice == "pill")) == set(best)
    gaps = losses[:, 0] - losses[:, 1]
    gets_one = (gaps > 0) & (gaps >= np.sort(gaps, axis=0)[-7])
    assert_allclose(plan.uncertainty().p_optimal.sel(action="pill"), gets_one.mean(1), atol=1e-9)
    one = bd.decide(trial().predictive(NEW[:1], do="arm"), two)
    gap = losses[0, 0] - losses[0, 1]
    worth = bd.value_of_information(one, {"gap": gap})["value"]
    assert_allclose(worth, gap.clip(0).mean() - max(gap.mean(), 0), rtol=1e-6)


def test_compare_shows_where_the_map_treats_otherwise():
    result = bd.compare(trial().candidates(NEW, ["bayes", "map"], do="arm"), COSTS)
    mode = trial().find_map().params
    p = expit(mode["base"].values + np.outer((NEW["age"] - 50) / 10, mode["slope"]))
    by_map, losses = (FEES + HARM * p).argmin(1), trial_losses(NEW).mean(2)
    differ = by_map != losses.argmin(1)
    assert differ.any() and result.disagreements.index.equals(NEW.index[differ])
    assert_allclose(result.table.loc["map", "expected_loss"], losses[range(90), by_map].mean())
    assert_allclose(result.table["expected_loss"].iloc[-1], losses.mean(0).min())


def test_compare_free_prices_with_the_best_single_one():
    table = bd.compare(
        pricing().forecasts(SHOPS, ["bayes"], do="price"), forgone(bounds=(6, 16))
    ).table
    best = optimize.minimize_scalar(lambda price: shop_losses(SHOPS, [price]).mean())
    assert_allclose(table["expected_loss"].iloc[-1], best.fun, rtol=1e-6)


def test_risks_and_minimax_over_a_grid():
    with pm.Model() as model:
        score = pm.Normal("b") * pm.Data("dose", [0.0, 1, 2]) * pm.Data("x", [1.0, 2, 1])
        pm.Bernoulli("y", logit_p=score, observed=[0, 1, 1])
    b, x, doses = np.linspace(-2, 1, 7), np.array([0.5, 1, 3]), np.array([0, 1, 2])
    truth = bd.Fit(model).predictive({"x": x}, using=bd.grid(b=b), do="dose")
    loss = bd.LossFunction(lambda ill, dose: ill + 0.1 * dose, doses)
    cost = expit(x[:, None, None] * doses[:, None] * b) + 0.1 * doses[:, None]  # obs, dose, b
    by_rule = np.take_along_axis(cost[..., None], cost.argmin(1)[:, None, None], axis=1)
    assert_allclose(bd.risk_table(truth, truth, loss).values, by_rule[:, 0].mean(0))
    table = bd.risk_table(truth, {"bayes": bd.decide(truth, loss), "again": truth}, loss).values
    assert_allclose(table.T, [cost[range(3), cost.mean(2).argmin(1)].mean(0)] * 2)
    programme = optimize.linprog(
        np.eye(10)[9],
        np.column_stack([cost.reshape(9, 7).T / 3, -np.ones(7)]),
        np.zeros(7),
        np.column_stack([np.kron(np.eye(3), np.ones(3)), np.zeros(3)]),
        np.ones(3),
    )
    assert_allclose(bd.minimax_decision(truth, loss).value, programme.fun)


@pytest.mark.parametrize("draws", [False, True])
def test_a_decision_is_saved(draws, tmp_path):
    for decision in (
        bd.decide(treating(), COSTS),
        bd.allocate(treating(), COSTS, {"pill": 5}),
        bd.decide(selling(), forgone(actions=PRICES)),
        bd.decide(pricing().forecast(SHOPS[:1], do="price"), forgone(SHOPS[:1], bounds=(6, 16))),
    ):
        decision.to_netcdf(tmp_path / "first.nc", draws=draws)
        bd.load(tmp_path / "first.nc").to_netcdf(tmp_path / "second.nc", draws=draws)
        loaded = bd.load(tmp_path / "second.nc")
        assert type(loaded) is type(decision) and isinstance(loaded.predictive, bd.Response)
        assert loaded.to_dataframe().equals(decision.to_dataframe())
        assert loaded.uncertainty().equals(decision.uncertainty())
        bd.report(loaded, tmp_path / "page.html")


def test_a_response_is_saved(tmp_path):
    treating().to_netcdf(tmp_path / "response.nc")
    decision = bd.decide(bd.load(tmp_path / "response.nc"), COSTS)
    assert_agrees(decision, trial_losses(NEW))
    live = bd.decide(treating(), COSTS).gain("none", random_seed=0)
    assert_allclose(decision.gain("none", random_seed=0), live)
    with refuses("every value of 'price'"):
        selling().to_netcdf(tmp_path / "response.nc")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bd.decide(treating()), "needs a `loss`"),
        (lambda: treating().at("pil"), "no level of 'arm'.*meant to be 'pill'"),
        (lambda: bd.decide(treating(), COSTS.with_reject(1)), r"\['reject'\], which is no level"),
        (lambda: bd.decide(treating(), bd.LossFunction(max, bounds=(0, 1))), "has levels"),
        (lambda: bd.decide(selling(), bd.LossFunction.squared()), "list or bound"),
        (lambda: bd.decide(selling(), bd.LossFunction(max, ["low"])), "must hold numbers"),
        (lambda: bd.calibration(treating(), NEW["ill"]), r"response.at\(action\)"),
        (lambda: bd.decide(treating(), COSTS).sensitivity("pill"), "each action has its own"),
        (lambda: bd.risk_coverage(bd.decide(treating(), COSTS), NEW["ill"]), "outcome alone"),
        (lambda: bd.decide(treating(), COSTS).gain("tea"), "takes the actions"),
        (lambda: bd.compare({"a": treating(), "b": treating().at("pill")}, COSTS), "same `do`"),
    ],
)
def test_errors_name_the_cause(call, message):
    with refuses(message):
        call()


def test_an_action_outside_the_training_range_warns():
    for call in (
        lambda: selling().at(30),
        lambda: bd.decide(selling(), forgone(actions=[10, 30])),
        lambda: bd.decide(selling(), forgone(SHOPS.assign(cost=25), bounds=(0, 40))),
        lambda: bd.decide(selling(), forgone(actions=PRICES)).gain(30),
        lambda: pricing().forecast(SHOPS, do={"dear": {"price": 30}}),
    ):
        with warns("'price' lay between 4 and 18 in training"):
            call()


def test_an_action_that_is_plainly_an_input_warns(tmp_path):
    with warns("do='arm'"):
        decision = bd.decide(trial().predictive(NEW), COSTS)
    bd.report(decision, tmp_path / "page.html")
    assert "seem to be values" in (tmp_path / "page.html").read_text("utf8")
    with warns("do='arm'"):
        bd.compare(trial().candidates(using=["bayes"]), COSTS)
    for loss in (forgone(actions=[9, 11]), bd.LossFunction(np.subtract, range(6, 18, 2))):
        with warns("do='price'"):
            bd.choose(pricing().forecast(SHOPS), loss)


def test_ordinary_actions_do_not():
    table = TRAIN.assign(smokes=np.where(TRAIN["age"] % 2 > 1, "yes", "no"))
    with trial_model(table) as model:
        pm.Bernoulli(
            "z", logit_p=pm.Normal("b") * (table["smokes"] == "yes").values, observed=table["ill"]
        )
    fit = bd.Fit(model, target="z", inputs=table)
    for actions in (["yes", "no"], [0, 1], ["call", "wait"]):
        assert len(
            bd.choose(fit.predictive(table, "mle"), bd.LossMatrix(np.eye(2), actions=actions))
        )


def test_a_mix_of_responses_has_the_mixed_losses_under_every_action(tmp_path):
    flat = {"base": BASE.mean(0) * [1, 0, 2], "slope": np.zeros(3)}
    models = {
        "full": trial().predictive(NEW, do="arm"),
        "flat": trial().predictive(NEW[::-1], using=flat, do="arm"),
    }
    both = bd.mix(models, [0.6, 0.4])
    risk = 0.6 * risks(NEW).mean(axis=2) + 0.4 * expit(flat["base"])
    both.to_netcdf(tmp_path / "mix.nc")
    for each in (both, bd.load(tmp_path / "mix.nc")):
        decision = bd.decide(each, COSTS)
        assert_allclose(decision.expected_loss, FEES + HARM * risk)
        assert decision.uncertainty().p_optimal.max("action").min() < 0.9
        gain = decision.gain(over="none", random_seed=0).mean()
        assert_allclose(gain, (HARM * risk[:, 0] - (FEES + HARM * risk).min(1)).sum(), atol=5)
    taken = {name: own.at(NEW["arm"]) for name, own in models.items()}
    weights = bd.stacking_weights(models, NEW["ill"], taken=NEW["arm"])
    assert_allclose(weights, bd.stacking_weights(taken, NEW["ill"]))


def test_caution_and_a_budget_serve_responses():
    plan = bd.allocate(trial().predictive(NEW, do="arm"), COSTS, cvar=0.9)
    totals = np.sort(plan.total_loss(draws=20_000, random_seed=1).values[0])
    assert_allclose(plan.cvar, totals[-2000:].mean(), rtol=0.01)
    demand = pricing().forecast(SHOPS, do="price")
    revenue = bd.LossFunction(lambda sold, price: -price * sold, bounds=(6, 16))
    prices = bd.allocate(bd.mix({"a": demand, "b": demand}, [0.5, 0.5]), revenue, budget=9 * 12)
    alone = bd.decide(demand, revenue).choice  # each has the same curvature, so all drop alike
    assert_allclose(prices.choice, alone - alone.mean() + 9, atol=1e-3)

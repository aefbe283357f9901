"""Plans of least CVaR, against brute force and closed forms."""

import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.special import expit

import bayesdec as bd
from tests.helpers import point, quietly, refuses


def cvar(totals, level, p=None):
    """Rockafellar and Uryasev's minimum, which lies at one of the totals."""
    p = np.full(len(totals), 1 / len(totals)) if p is None else p
    return (totals + (totals - totals[:, None]).clip(0) @ p / (1 - level)).min()


def from_draws(losses, weights=None):
    array = xr.DataArray(losses, dims=["draw", "obs", "action"])
    with quietly():
        return bd.decide_draws(
            array if weights is None else array.assign_coords(weight=("draw", weights))
        )


def book(n_obs, n_draw, seed=0):
    """Loans whose defaults share an uncertain economy: chances, stakes and the loss."""
    rng = np.random.default_rng(seed)
    p = expit(rng.normal(-2.8, 0.7, n_obs) + rng.normal(0, 0.4, (n_draw, 1)))
    stake = rng.uniform(50, 150, n_obs)
    return p, stake, bd.LossMatrix.from_actions({"refuse": 0, "lend": {0: -0.15 * stake, 1: stake}})


@pytest.mark.parametrize("seed", range(60))
def test_a_plan_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    n_obs, n_action, n_draw = rng.integers(1, 7), rng.integers(1, 4), rng.integers(5, 60)
    losses = rng.normal(size=(n_draw, n_obs, n_action)) + rng.normal(size=(n_draw, 1, n_action))
    losses = losses.round() if seed % 2 else losses * 10.0 ** rng.integers(-6, 7)  # atoms, or scale
    p = rng.dirichlet(np.ones(n_draw)) if seed % 3 == 0 else np.full(n_draw, 1 / n_draw)
    level, weight = rng.choice([0.5, 0.8, 0.95, 0.999]), rng.choice([1, 1, 0.4])
    spend, limits = rng.uniform(0, 3, n_obs), {}
    if n_action > 1:
        losses[:, 0, 1] = np.inf if seed % 7 == 0 else losses[:, 0, 1]
        limits |= {"capacity": {1: 2}} if seed % 5 < 2 else {}
        limits |= {"budget": 3, "spend": {n_action - 1: spend}} if seed % 4 < 2 else {}

    def value(plan):
        totals = losses[:, np.arange(n_obs), plan].sum(axis=1)
        is_over = "budget" in limits and spend @ (plan == n_action - 1) > 3
        if np.isinf(totals).any() or is_over or ("capacity" in limits and (plan == 1).sum() > 2):
            return np.inf
        return weight * cvar(totals, level, p) + (1 - weight) * p @ totals

    plan = bd.allocate(from_draws(losses, p), cvar=level, cvar_weight=weight, **limits)
    best = min(value(np.array(each)) for each in itertools.product(range(n_action), repeat=n_obs))
    choice, scale = plan.choice.values, np.abs(losses[np.isfinite(losses)]).max()
    assert_allclose(value(choice), best, atol=1e-9 * scale)
    assert plan.gap == 0
    totals = losses[:, np.arange(n_obs), choice].sum(axis=1)
    assert_allclose(plan.cvar, cvar(totals, level, p), atol=1e-9 * scale)


def test_the_gap_of_a_large_plan_reaches_down_to_the_linear_programme():
    p, stake, _ = book(300, 400)
    lent = (np.random.default_rng(1).random(p.shape) < p) * 1.15 * stake - 0.15 * stake
    plan = bd.allocate(from_draws(np.stack([0 * lent, lent], axis=2)), cvar=0.9)
    relaxed = optimize.linprog(
        np.r_[np.zeros(300), 1, np.full(400, 1 / 40)],
        np.hstack([lent, -np.ones((400, 1)), -np.eye(400)]),
        np.zeros(400),
        bounds=[(0, 1)] * 300 + [(None, None)] + [(0, None)] * 400,
    ).fun
    assert relaxed <= plan.cvar <= relaxed + 0.03 * abs(relaxed)
    assert 0 <= plan.gap < 0.04 * abs(relaxed)


def test_two_groups_that_hedge_each_other_are_both_taken():
    shock = np.random.default_rng(0).normal(size=(500, 1))
    taken = np.hstack([np.repeat(3 * shock - 1, 100, 1), np.repeat(-shock - 0.1, 100, 1)])
    plan = bd.allocate(from_draws(np.stack([0 * taken, taken], axis=2)), cvar=0.95)
    sizes = range(95, 101)  # a CVaR scales with the plan, so the best is nearly as large as can be
    worst_cases = np.array(
        [[cvar(k * taken[:, 0] + m * taken[:, -1], 0.95) for k in range(101)] for m in sizes]
    )
    assert plan.cvar - plan.gap - 1e-9 <= worst_cases.min() <= plan.cvar + 1e-9
    assert plan.cvar <= worst_cases[-1].min() + 1e-9  # the best that takes all the second group


def exact_totals(p, stake, lends):
    """List every pattern of defaults: its total, and its probability."""
    patterns = np.array(list(itertools.product([0, 1], repeat=len(stake))))
    chance = np.where(patterns[:, None], p, 1 - p).prod(axis=2).mean(axis=1)
    return (1.15 * patterns - 0.15) @ (stake * lends), chance


def test_outcomes_noise_counts_and_the_reported_cvar_is_unbiased():
    p, stake, loss = book(6, 20)
    predictive, errors = bd.Predictive.from_draws(p[..., None] * [-1, 1] + [1, 0]), []

    def value(lends):
        totals, chance = exact_totals(p, stake, np.array(lends))
        return 0.1 * cvar(totals, 0.9, chance) + 0.9 * chance @ totals

    best = min(map(value, itertools.product([0, 1], repeat=6)))
    for seed in range(12):
        plan = bd.allocate(predictive, loss, cvar=0.9, cvar_weight=0.1, random_seed=seed)
        lends = plan.choice.values == "lend"
        assert value(lends) < best + 0.3 and lends.any()
        totals, chance = exact_totals(p, stake, lends)
        errors.append(plan.cvar - cvar(totals, 0.9, chance))
    assert abs(np.mean(errors)) < 3 * stats.sem(errors) and np.std(errors) > 0


@pytest.mark.parametrize("kind", ["matrix", "per draw", "forecast"])
def test_a_rare_disaster_is_insured_against_only_with_caution(kind):
    predictive, loss = (
        bd.Predictive.from_point([[0.9, 0.07, 0.03]]),
        bd.LossMatrix([[0, 6], [10, 6], [100, 6]]),
    )
    if kind == "per draw":
        values = {"size": np.repeat([90, 110], 50)}
        loss = bd.LossFunction(
            lambda y, a, size: 6 if a else [0, 10, size][y], [0, 1], per_draw=values
        )
    if kind == "forecast":
        predictive = bd.Forecast.from_distribution(stats.norm(0, 1))
        loss = bd.LossFunction(lambda y, a: 6 if a else 5 + y, [0, 1])
    assert bd.decide(predictive, loss).choice == 0
    plan = bd.allocate(predictive, loss, cvar=0.95)
    assert plan.choice == 1 and plan.cvar == pytest.approx(6)
    bold = bd.allocate(predictive, loss, cvar=0.95, cvar_weight=0)
    worst = 5 + stats.norm.pdf(stats.norm.ppf(0.95)) / 0.05 if kind == "forecast" else 64
    assert bold.choice == 0 and bold.cvar == pytest.approx(worst, rel=0.05)


def test_a_cautious_plan_saves_reports_and_repeats(tmp_path):
    p, _, loss = book(200, 100)
    predictive = bd.Predictive.from_draws(np.stack([1 - p, p], axis=2))
    plan = bd.allocate(predictive, loss, {"lend": 150}, cvar=0.95)
    with bd.set_options(block_size=1000, threads=1):
        assert plan.cvar == bd.allocate(predictive, loss, {"lend": 150}, cvar=0.95).cvar
    neutral = bd.allocate(predictive, loss, {"lend": 150})
    assert plan.gap < 0.1 * abs(plan.cvar)
    assert plan.cvar < cvar(neutral.total_loss(draws=3000, random_seed=0).values[0], 0.95)
    cost = (plan.to_dataframe()["expected_loss"] - neutral.to_dataframe()["expected_loss"]).sum()
    bd.report(plan, tmp_path / "page.html")
    assert f"caution costs {cost:,.0f} on average" in (tmp_path / "page.html").read_text("utf8")
    plan.to_netcdf(tmp_path / "plan.nc")
    loaded = bd.load(tmp_path / "plan.nc")
    assert repr(loaded) == repr(plan) and (loaded.cvar, loaded.gap) == (plan.cvar, plan.gap)
    pd.testing.assert_frame_equal(loaded.to_dataframe(), plan.to_dataframe())
    assert "hdi_low" in plan.summary()
    with refuses("cautious plan has no uncertainty"):
        plan.uncertainty()
    with refuses("without `cvar`"):
        bd.value_of_information(plan, {"economy": p[:, 0]})


def test_a_decision_gets_the_limits_that_its_prediction_would():
    p, stake, loss = book(30, 50)
    predictive = bd.Predictive.from_draws(np.stack([1 - p, p], axis=2))
    drawn = bd.decide_draws(
        {"refuse": 0, "lend": xr.DataArray((1.15 * p - 0.15) * stake, dims=["draw", "obs"])}
    )
    for limits in ({"capacity": {"lend": 9}}, {"budget": 700, "spend": {"lend": stake}}):
        plan = bd.allocate(predictive, loss, **limits)
        for decision in (
            drawn,
            bd.decide(predictive, loss),
            bd.allocate(drawn, capacity={"lend": 1}),
        ):
            assert_array_equal(bd.allocate(decision, **limits).choice, plan.choice)
    own = bd.allocate(drawn, **limits)
    assert_allclose(own.uncertainty().p_optimal, plan.uncertainty().p_optimal)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cvar": 95}, r"`cvar` must be a number in \(0, 1\)"),
        ({"cvar": 0.9, "cvar_weight": 2}, "`cvar_weight` must be"),
        ({"capacity": {1: 1}, "cvar_weight": 0.5}, "needs `cvar`"),
        ({"cvar": 0.9, "capacity": {0: 0, 1: 1}}, "infeasible"),
        ({"loss": {1: 1}}, "brings its own loss"),
    ],
)
def test_bad_limits_are_named(options, message):
    with refuses(message):
        bd.allocate(bd.decide(point([0.2, 0.7])), **options)


def test_only_a_cautious_plan_has_a_cvar():
    with refuses("made with `cvar`"):
        _ = bd.allocate(point([0.2, 0.7]), capacity={1: 1}).cvar

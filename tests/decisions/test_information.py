"""The value of information, against closed forms and quadrature."""

import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import signal, stats

import bayesdec as bd
from tests.helpers import point, refuses, warns

N = 10_000


def of_utility(utility, information):
    return bd.value_of_information(bd.decide_draws(utility={"old": 0, "new": utility}), information)


def over_seeds(make, seeds):
    tables = [of_utility(*make(np.random.default_rng(seed))) for seed in range(seeds)]
    return pd.concat(tables).groupby("information", sort=False)


def check(make, expected, evpi, seeds=8):
    found = over_seeds(make, seeds)["value"].mean()
    for name, value in expected.items():
        assert found[name] == pytest.approx(value, rel=0.04, abs=0.01 * evpi), name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("k", "evpi", "values"),
    [
        (10_000, 153.4473, [39.5593, 91.4652, 53.9393, 10.0573, 32.2342]),
        (20_000, 142.5060, [90.6718, 0.8256, 54.3863, 16.3183, 70.9581]),
        (30_000, 128.0433, [100.4311, 0.0, 36.4225, 10.1691, 73.6397]),
    ],
)
def test_correlated_parameters_and_a_study(k, evpi, values):
    def make(rng):
        correlation = [[1, 0.4, 0.6], [0.4, 1, 0], [0.6, 0, 1]]
        z = rng.multivariate_normal(np.zeros(3), correlation, N)
        effect, cost, marker = (z * [0.04, 500, 1] + [0.05, 600, 0]).T
        studies = {f"n={n}": rng.normal(effect, 0.2 / n**0.5) for n in (10, 100)}
        known = {"effect": effect, "cost": cost, "marker": marker}
        return k * effect - cost, known | studies | {"all": [effect, cost]}

    names = ["effect", "cost", "marker", "n=10", "n=100", "all"]
    check(make, dict(zip(names, [*values, evpi], strict=True)), evpi)


def interaction(rng):
    u, v, w, z = rng.normal(size=(4, N))
    return 0.1 + u * v + w, {"u": u, "z": z, "u,v": [u, v], "u,v,z": [u, v, z], "w": w}


@pytest.mark.slow
def test_inputs_that_count_only_together():
    expected = {"u": 0, "z": 0, "u,v": 0.274549, "u,v,z": 0.274549, "w": 0.350935}
    check(interaction, expected, 0.491954)


@pytest.mark.slow
def test_four_inputs():
    def make(rng):
        a, b, c, d, w = rng.normal(size=(5, N))
        sets = {"a": a, "a,b": [a, b], "c": c, "c,d": [c, d], "a,b,c,d": [a, b, c, d]}
        return 0.3 + a + 0.5 * b + c * d + 1.5 * w, sets

    expected = {"a": 0.266761, "a,b": 0.311992, "c": 0, "c,d": 0.208858, "a,b,c,d": 0.441164}
    check(make, expected, 0.696927)


@pytest.mark.slow
def test_a_binomial_study():
    sizes, values = [2, 5, 10, 20, 100], [1.428571, 2.142857, 3.076923, 3.608696, 4.195562]

    def make(rng):
        theta = rng.beta(2, 3, N)
        return 100 * theta - 50, {n: rng.binomial(n, theta) for n in sizes}

    check(make, dict(zip(sizes, values, strict=True)), 4.375)


@pytest.mark.slow
def test_at_an_exact_tie_only_noise_has_value():
    """After one success both actions are worth 0, so the estimate is a noise's positive part."""

    def make(rng):
        theta = rng.beta(2, 3, N)
        return 100 * theta - 50, {"one trial": rng.binomial(1, theta)}

    found = over_seeds(make, 40)
    assert found["value"].min().item() == 0
    assert found["value"].mean().item() < 0.4 * stats.norm.pdf(0) * 20 / (0.4 * N) ** 0.5 * 1.5


@pytest.mark.parametrize(
    ("shape", "seen", "value"),
    [
        (lambda x: x**2 - 1, lambda x: x, 2 * stats.norm.pdf(1)),
        (lambda x: np.where(x > 0.5, 1, -1), lambda x: x, stats.norm.sf(0.5)),
        (lambda x: x, lambda x: 1e9 + np.exp(3 * x), stats.norm.pdf(0)),
    ],
)
def test_curves_steps_and_skewed_inputs(shape, seen, value):
    def make(rng):
        x, noise = rng.normal(size=(2, N))
        return shape(x) + noise, {"x": seen(x)}

    check(make, {"x": value}, 0)


@pytest.mark.slow
def test_an_input_that_only_scales_the_noise_has_no_value():
    def make(rng):
        u = rng.lognormal(0, 1.5, N)
        return u * rng.normal(size=N) - 1, {"u": u}

    assert over_seeds(make, 20)["share"].mean().item() < 0.01


def test_a_small_study_is_not_called_worthless():
    def make(rng):
        new = rng.beta(80, 1420, 4000)
        old = rng.permutation(new)  # so that the arms are tied in the draws too
        return 1e6 * (new - old), {"pilot": rng.binomial(10, new)}

    k = np.arange(11)
    exact = stats.betabinom(10, 80, 1420).pmf(k) @ (1e6 * ((80 + k) / 1510 - 80 / 1500)).clip(0)
    found = over_seeds(make, 30)["value"]
    assert_allclose(found.mean(), exact, rtol=0.15)
    assert found.agg(lambda values: (values == 0).mean()).item() <= 0.1


@pytest.mark.slow
@pytest.mark.parametrize("rho", [0, 0.9])
def test_the_standard_error_is_the_spread_over_seeds(rho):
    def make(rng):
        u, v, w, z = signal.lfilter([(1 - rho**2) ** 0.5], [1, -rho], rng.normal(size=(4, 4000)))
        return 0.5 + u * v + 2 * w + u, {"u": u, "u,v": [u, v], "w": w, "z": z}

    found = over_seeds(make, 50)
    assert_allclose(found["standard_error"].mean()[:3], found["value"].std()[:3], rtol=0.25)
    assert found["share"].mean()["z"] < 0.01


def rows_and_actions():
    rng = np.random.default_rng(0)
    x, noise = rng.integers(3, size=(2, 1500)), rng.normal(size=(2, 1500, 4, 3))
    means = rng.normal(size=(3, 4, 3))
    return x, means, xr.DataArray(means[x] + noise, dims=("chain", "draw", "obs", "action"))


def test_rows_are_summed_and_the_bounds_hold():
    x, means, losses = rows_and_actions()
    decision = bd.decide_draws(losses)
    with bd.set_options(block_size=10_000):
        table = bd.value_of_information(decision, {"x": x, "same": np.ones(3000)})
    exact = (means.mean(axis=0).min(axis=1) - means.min(axis=2).mean(axis=0)).sum()
    assert (
        abs(table.loc["x", "value"] - exact) < 3 * table.loc["x", "standard_error"] < 0.15 * exact
    )
    assert_allclose(
        table["share"] * decision.uncertainty().value_of_parameters.sum().item(), table["value"]
    )
    assert list(table.loc["same"]) == [0, 0, 0]


def test_inputs_may_come_in_any_container():
    x, _, losses = rows_and_actions()
    named = xr.DataArray(x, dims=("chain", "draw"))
    forms = [x, x.ravel(), x.ravel().tolist(), x[..., None], named.T, named.to_dataset(name="x")]
    forms += [named.stack(sample=("chain", "draw")), pd.Series(x.ravel()), [x, 2 * x], {"x": x}]
    table = bd.value_of_information(bd.decide_draws(losses), dict(enumerate(forms)))
    assert_allclose(table["value"], table["value"].iloc[0])


def test_weighted_draws_count_by_their_weight():
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 100_000))
    utility = xr.DataArray(x + noise, {"weight": ("draw", np.exp(x / 2))}, "draw")
    exact = stats.norm.pdf(0.5) - 0.5 * stats.norm.sf(0.5)
    assert_allclose(of_utility(utility, {"x": x})["value"], exact, rtol=0.03)


def test_an_exact_posterior_gives_the_exact_value():
    risks = bd.Predictive.from_hypotheses([[0.1], [0.6], [0.7], [0.9]], [0.4, 0.2, 0.2, 0.2])
    table = bd.value_of_information(bd.decide(risks), {"half": [0, 0, 1, 1]})
    assert_allclose(table.loc["half"], [0.24, 0, 0.24 / 0.28])
    many = bd.Predictive.from_hypotheses(np.linspace(0, 1, 50)[:, None], np.ones(50))
    with warns("simulated study"):
        bd.value_of_information(bd.decide(many), {"pilot": np.arange(50) % 7})


@pytest.mark.parametrize("limit", [{"capacity": {1: 1}}, {"budget": 3, "spend": {1: 2}}])
def test_an_allocation_is_solved_again(limit):
    signs = np.array(list(itertools.product([-1, 1], repeat=2)) * 75)
    p = np.column_stack([0.7 + 0.1 * signs[:, 0] + 0.1 * signs[:, 1], np.full(300, 0.75)])
    plan = bd.allocate(bd.Predictive.from_draws(np.stack([1 - p, p], axis=-1)), **limit)
    table = bd.value_of_information(plan, {"first": signs[:, 0], "both": signs})
    assert_allclose(table["value"], [0.5 * 2 * 0.05, 0.25 * 2 * 0.15])
    assert_allclose(table["share"], [2 / 3, 1])


def test_a_forbidden_action_is_never_taken():
    x = np.linspace(-1, 1, 2001)
    decision = bd.decide_draws({"old": 0, "new": x, "never": np.inf})
    assert_allclose(bd.value_of_information(decision, {"x": x})["value"], 0.25, rtol=1e-3)
    with refuses("some draws only"):
        bd.value_of_information(
            bd.decide_draws({"old": 0, "new": np.where(x > 0, np.inf, x)}), {"x": x}
        )


@pytest.mark.parametrize(
    ("information", "message"),
    [
        ({}, "must map"),
        (np.ones(3000), "must map"),
        ({"x": np.ones(2999)}, "2,999.*3,000"),
        ({"x": np.ones((1500, 2))}, "2 chains of 1,500"),
        ({"x": xr.DataArray(np.ones((4, 750)), dims=("chain", "draw"))}, "2 chains"),
        ({"x": 3}, "needs a value"),
        ({"x": []}, "empty"),
        ({"x": np.ones((3000, 9))}, "at most 8"),
        ({"x": np.full(3000, np.nan)}, "missing"),
        ({"x": ["high"] * 3000}, "high"),
    ],
)
def test_bad_information_is_refused(information, message):
    with refuses(message):
        bd.value_of_information(bd.decide_draws(rows_and_actions()[2]), information)


def test_a_decision_that_it_cannot_serve_is_refused():
    forecast = bd.Forecast.from_distribution(stats.norm(np.arange(200.0)[:, None]))
    for decision, message in [
        (bd.decide(point([0.5])), "needs a posterior"),
        (bd.decide(forecast, bd.LossFunction.squared()), "listed actions"),
        (bd.decide_draws({"old": 0, "new": np.arange(20.0) - 9}), "at least 100"),
    ]:
        with refuses(message):
            bd.value_of_information(decision, {"x": np.arange(20)})


def test_an_unlabelled_chain_has_a_larger_error_and_a_sorted_sheet_has_not():
    u = signal.lfilter([0.19**0.5], [1, -0.9], np.random.default_rng(0).normal(size=4000))
    orders = [np.arange(4000), np.random.default_rng(1).permutation(4000), np.argsort(u)]
    chain, shuffled, ordered = (
        of_utility(0.5 + u[order], {"u": u[order]})["standard_error"].item() for order in orders
    )
    assert_allclose(shuffled, (0.5 + u).clip(max=0).std() / 4000**0.5, rtol=0.05)
    assert_allclose(ordered, shuffled)
    assert 3 < chain / shuffled < 6  # the root of (1 + 0.9) / (1 - 0.9) is 4.4

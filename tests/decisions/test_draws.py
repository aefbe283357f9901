"""Decisions from draws of a loss or a utility."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayesdec as bd
from tests.helpers import quietly, refuses, warns

ARMS = ["a", "b", "c"]


def losses(n_obs=5, seed=0):
    values = np.random.default_rng(seed).normal(size=(2, 200, n_obs, 3))
    coords = {"obs": [f"r{i}" for i in range(n_obs)], "action": ARMS}
    return xr.DataArray(values, coords, ("chain", "draw", "obs", "action"))


def test_an_abc_test_agrees_with_quadrature():
    rng = np.random.default_rng(0)
    counts = {"A": (80, 1500), "B": (80, 1200), "C": (50, 1000)}
    rates = [rng.beta(0.5 + k, 0.5 + n - k, (4, 50_000)) for k, n in counts.values()]
    utility = xr.DataArray(rates, {"arm": list(counts)}, ("arm", "chain", "draw"))
    test = bd.decide_draws(utility=utility, action="arm")
    doubt = test.uncertainty()
    assert test.choice.item() == "B"
    assert_allclose(doubt.p_optimal[0], [0.0654187, 0.8933483, 0.0412330], atol=2e-3)
    assert_allclose(doubt.value_of_parameters, 0.00045885, rtol=0.02)
    regret = test.expected_loss - test.expected_loss.min() + doubt.value_of_parameters
    assert_allclose(regret[0], [0.0138554, 0.00045885, 0.0170368], rtol=0.02)


COMMUTE = {
    "walk": (
        "1.019 .98 1.101 1.016 .923 1.056 1.216 1.153 .9 .827 .911 1.006 .706 .968 .83",
        ".4 .42 .45 .57 .68 .48 .75 .41 .56 .66 .51 .4 .38 .44 .53",
    ),
    "bike": (
        ".388 .475 .48 .572 .528 .546 .425 .484 .608 .726 .365 .73 .7 .608 .534",
        "3.29 4.69 5.18 5.02 4.55 3.76 2.75 3.5 3.99 2.7 3.79 3.81 4.02 2.76 3.07",
    ),
    "transit": (
        ".385 .248 1.42 .371 .609 .428 1.293 1.104 .731 .133 .516 .754 .913 .345 1.492",
        "2.41 2.57 3.02 2.76 3.36 2.8 2.58 2.65 2.47 2.42 2.93 2.91 3.13 2.55 3.26",
    ),
    "cab": (
        ".267 .563 .252 .224 .332 .453 .32 .237 .175 .171 .367 .446 .281 .195 .425",
        "9.53 11.3 16.87 7.13 15.72 11.76 14.47 13.69 14.88 17.24 11.15 21.44 17.41 18.03 19.86",
    ),
}


def lognormal_means(text, rng, size=40_000):
    """Sample the posterior under mu ~ Normal(0, 5) and sigma ~ LogNormal(0, 1) below 3."""
    y, grid = np.log(np.array(text.split(), float)), np.linspace(0.02, 3, 600)
    likelihood = [stats.multivariate_normal(cov=s**2 * np.eye(len(y)) + 25).pdf(y) for s in grid]
    mass = stats.lognorm(1).pdf(grid) * likelihood
    sigma = rng.choice(grid, size, p=mass / mass.sum())
    variance = 1 / (len(y) / sigma**2 + 1 / 25)
    return np.exp(rng.normal(variance * y.sum() / sigma**2, np.sqrt(variance)) + sigma**2 / 2)


@pytest.mark.slow
def test_a_commute_whose_loss_uses_two_outcomes():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            mode: 25 * lognormal_means(hours, rng) + lognormal_means(dollars, rng)
            for mode, (hours, dollars) in COMMUTE.items()
        }
    )
    decision = bd.decide_draws(table)
    assert decision.choice.item() == "bike"
    assert_allclose(decision.expected_loss[0], [24.99822, 17.60145, 22.88664, 23.09231], rtol=4e-3)


def test_every_member_follows_from_the_draws():
    given = losses()
    decision = bd.decide_draws(given)
    mean = given.mean(("chain", "draw"))
    chosen = given.sel(action=decision.choice)
    assert_allclose(decision.expected_loss, mean)
    assert_array_equal(decision.choice, mean.idxmin("action"))
    doubt = decision.uncertainty()
    assert_allclose(doubt.p_optimal, (given == given.min("action")).mean(("chain", "draw")))
    assert_allclose(
        doubt.value_of_parameters, (chosen - given.min("action")).mean(("chain", "draw"))
    )
    assert_allclose(doubt.value_of_outcome, doubt.value_of_parameters)
    assert_allclose(decision.total_loss(), chosen.sum("obs"))
    assert_allclose(decision.gain(over="a"), (given.sel(action="a") - chosen).sum("obs"))
    assert_allclose(decision.to_datatree().posterior["expected_loss"], given)
    assert list(decision.summary().index) == list(decision.to_dataframe().index) == list(given.obs)
    assert "Decision (sampled): 5 rows" in repr(decision)


ONE = losses(1).isel(obs=0, drop=True)
FLAT = ONE.stack(sample=("chain", "draw")).T


@pytest.mark.parametrize(
    "given",
    [
        ONE.transpose("action", "draw", "chain"),
        ONE.rename(action="mode"),
        ONE.to_dataset("action"),
        FLAT,
        FLAT.to_pandas(),
        FLAT.to_pandas().T,
        FLAT.to_pandas().reset_index(drop=True).astype(str),
        {arm: ONE.sel(action=arm) for arm in ARMS},
        {arm: ONE.sel(action=arm).values for arm in ARMS},
    ],
)
def test_draws_may_come_in_any_container(given):
    decision = bd.decide_draws(given)
    assert list(decision.expected_loss.action) == ARMS
    assert_allclose(decision.expected_loss[0], ONE.mean(("chain", "draw")))


def test_a_mapping_may_mix_numbers_draws_and_rows():
    given = losses()
    decision = bd.decide_draws({"stay": 0, "a": given.sel(action="a"), "b": ONE.sel(action="b")})
    assert_allclose(decision.expected_loss.sel(action="stay"), 0)
    assert_allclose(decision.expected_loss[:, 1], given[..., 0].mean(("chain", "draw")))
    assert_allclose(decision.expected_loss[:, 2], ONE[..., 1].mean())


@pytest.mark.parametrize("dim", ["draw", "hypothesis"])
def test_a_coordinate_weighs_the_draws(dim):
    given = xr.DataArray(
        [[0, 4], [10, 4], [np.inf, 0]], {"weight": (dim, [3, 1, 0])}, (dim, "action")
    )
    decision = bd.decide_draws(given)
    assert_allclose(decision.expected_loss, [[2.5, 4]])
    doubt = decision.uncertainty()
    assert_allclose([doubt.value_of_parameters, doubt.value_of_outcome], 1.5)
    assert (doubt.margin_mcse == 0) == (dim == "hypothesis")


def test_the_input_is_copied():
    given = losses()
    decision, before = bd.decide_draws(utility=given), given.copy()
    xr.testing.assert_identical(given, before)
    given[:] = 0
    assert_allclose(decision.to_datatree().posterior["expected_loss"], -before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either"),
        ({"loss": ONE, "utility": ONE}, "either"),
        ({"loss": ONE, "action": "arm"}, "needs one for the actions"),
        ({"loss": losses().isel(action=0)}, "needs one for the actions"),
        ({"loss": losses().expand_dims(k=2)}, "only one dimension"),
        ({"loss": ONE.mean("draw")}, "none of which is 'draw'"),
        ({"loss": ONE.where(ONE < 2)}, "missing"),
        ({"utility": ONE.where(ONE < 2, np.inf)}, "infinitely good"),
        ({"loss": ONE + np.inf}, "forbidden"),
        ({"loss": ONE.values}, "cannot be told"),
        ({"loss": ONE.values[..., 0]}, "cannot be told"),
        ({"loss": ONE[:, :0]}, "at least one draw"),
        ({"loss": ONE.assign_coords(action=list("aab"))}, "'a'"),
        ({"loss": FLAT.to_pandas().reset_index()}, "number the draws"),
        ({"loss": pd.DataFrame(FLAT.values).reset_index()}, "number the draws"),
        ({"loss": pd.DataFrame(FLAT.values.T, ARMS)}, "transposed"),
        ({"loss": FLAT.to_pandas().assign(weight=1)}, "'weight'"),
        ({"loss": {"a": pd.Series([1, 2]), "b": pd.Series([1, 2], [7, 3])}}, "cannot be paired"),
        ({"loss": {"a": np.ones(5), "b": np.ones(6)}}, "same draws"),
        ({"loss": {"a": np.ones(5), "b": np.ones((2, 5))}}, "same draws"),
    ],
)
def test_bad_draws_are_refused(arguments, message):
    with refuses(message):
        bd.decide_draws(**arguments)


def test_rows_that_pass_for_chains_are_refused():
    with refuses("those chains disagree"):
        bd.decide_draws({"a": ONE.values[0].T + np.array([[-5], [0], [8]]), "b": 0})


def test_a_loss_without_a_mean_warns():
    rng = np.random.default_rng(0)
    with warns("a few draws dominate"):
        bd.decide_draws({"a": np.exp(rng.normal(0, 5, 4000)), "b": 3})
    with quietly():
        bd.decide_draws({"a": rng.normal(0, 5, 4000), "b": 3})


def test_tools_that_need_outcomes_say_so():
    decision = bd.decide_draws(losses())
    assert not any(
        hasattr(decision, name) for name in ("predictive", "loss", "outcome_probability")
    )
    for call in (bd.evaluate, bd.loss_calibration, lambda d, y: bd.compare({"own": d}, None, y)):
        with refuses("decide_draws"):
            call(decision, [0] * 5)


@pytest.mark.parametrize("draws", [False, True])
def test_it_is_saved(tmp_path, draws):
    decision = bd.decide_draws(losses())
    decision.to_netcdf(tmp_path / "d.nc", draws=draws)
    loaded = bd.load(tmp_path / "d.nc")
    xr.testing.assert_identical(loaded.uncertainty(), decision.uncertainty())
    pd.testing.assert_frame_equal(loaded.to_dataframe(), decision.to_dataframe())
    if draws:
        assert_allclose(loaded.gain("a"), decision.gain("a"))
    else:
        with refuses("saved without"):
            loaded.gain("a")

"""`choose` gives the choices and the errors of `decide`, and spares most rows the full pass."""

from functools import cache

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, ndtr

import bayesdec as bd
from bayesdec._core.result import state_of
from bayesdec._decisions.screening import probability_bounds
from bayesdec._predictions.classes.state import PredictiveState
from tests.fits import fit_with
from tests.helpers import LOPSIDED, p1, point, quietly, refuses

N_TRAIN = 12
SCORES = {
    "plain": lambda x, g, b, u: x @ b,
    "groups": lambda x, g, b, u: x @ b + u[g, 0],
    "slopes": lambda x, g, b, u: b[0] - u[g, 0] / 2 + (b[1] + u[g, 1]) * x[:, 1] - x[:, 2],
    "summed": lambda x, g, b, u: -(u[g] * x[:, :2]).sum(axis=1),
    "curved": lambda x, g, b, u: (x @ b) * u[g, 0],
}


@cache
def model_of(score, link):
    rng = np.random.default_rng(0)
    with pm.Model() as model:
        x, g = pm.Data("X", rng.normal(size=(N_TRAIN, 3))), pm.Data("g", np.arange(N_TRAIN) % 4)
        z = SCORES[score](x, g, pm.Normal("b", shape=3), pm.Normal("u", shape=(4, 2)))
        p = pm.math.sigmoid(z) if link is expit else pm.math.invprobit(z)
        pm.Bernoulli("y", p, observed=np.arange(N_TRAIN) % 2)
    return model


@cache
def case(score, link=expit, width=0.2, shape="normal"):
    """Return a fit, new rows, and their mean probabilities by NumPy."""
    rng, size = np.random.default_rng(1), 64
    noise = rng.normal(size=(size, 11))
    if shape == "skewed":
        noise = np.exp(1.5 * noise[:, :1]) * noise[0] + 1e-9 * noise  # and nearly singular
    values = rng.normal(size=11) + width * noise
    if shape == "mirrored":  # every row is a tie under the 0-1 loss
        values[size // 2 :] = -values[: size // 2]
    b, u = values[:, :3], values[:, 3:].reshape(size, 4, 2)
    fit, weights = fit_with(model_of(score, link), b=b, u=u), np.ones(size)
    if shape == "weighted":
        weights, theta = (
            rng.exponential(size=size) ** 3 * (np.arange(size) > 4),
            state_of(fit).posterior,
        )
        with np.errstate(divide="ignore"):
            theta.weights = theta.weights.reweighted(np.log(weights / weights.sum()))
    rows = {"X": rng.normal(size=(400, 3)).clip(-2, 2), "g": rng.integers(4, size=400)}
    rows["X"][:3] = 0
    z = [SCORES[score](rows["X"], rows["g"], *draw) for draw in zip(b, u, strict=True)]
    return fit, rows, np.average(link(z), axis=0, weights=weights)


CASES = st.tuples(
    st.sampled_from(list(SCORES)[:4]),
    st.sampled_from([expit, ndtr]),
    st.sampled_from([0.0, 0.2, 30.0]),
    st.sampled_from(["normal", "skewed", "mirrored", "weighted"]),
)


def loss_of(kind, rng, p):
    n = len(p)
    if kind == "zero-one":
        return None
    if kind == "rejection":
        return bd.LossMatrix(LOPSIDED).with_reject(rng.uniform(0.2, 2))
    if kind == "shared":  # whole numbers, so that actions repeat; some are forbidden
        table = rng.choice([0, 1, 2, 50, np.inf], (2, 5))
        return bd.LossMatrix(np.column_stack([[1, 30], table]), actions=list("abcdef"))
    if kind == "per row":
        amount = rng.lognormal(0, 2, n) * (rng.random(n) > 0.1)
        hold = np.where(rng.random(n) < 0.5, np.inf, 0.3 * amount)
        actions = {"lend": {0: -0.2 * amount, 1: amount}, "refuse": 0, "hold": hold}
        return bd.LossMatrix.from_actions(actions)
    # Each row lies within a few roundings of where the rule for ties gives way.
    cost = p * (1 + np.finfo(float).eps * rng.integers(-300, 300, n))
    return bd.LossMatrix.from_actions({"wait": {0: 0, 1: 1}, "act": cost})


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    CASES,
    st.sampled_from(["zero-one", "rejection", "shared", "per row", "near ties"]),
    st.sampled_from([2**10, 2**17]),
    st.integers(0, 1000),
)
def test_it_equals_decide(which, kind, block_size, seed):
    fit, rows, p = case(*which)
    with quietly(), bd.set_options(block_size=block_size):
        loss = loss_of(kind, np.random.default_rng(seed), p)
        ours = bd.choose(fit.predictive(rows), loss)
        xr.testing.assert_identical(ours, bd.decide(fit.predictive(rows), loss).choice)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(CASES)
def test_the_bounds_hold_the_mean_probability(which):
    fit, rows, p = case(*which)
    with quietly():
        prediction = state_of(fit.predictive(rows))
    envelope = prediction.source.shortcuts.envelope(prediction.weights.values()[0])
    low, high = probability_bounds(envelope.family, envelope.of(slice(0, len(p))))
    error = 1e-7 if which[1] is ndtr else 0  # PyMC 5 writes its √2 in float32
    assert (low <= p + error).all() and (p - error <= high).all()


@pytest.fixture
def passes(monkeypatch):
    """The numbers of rows that are averaged over the draws."""
    counts, mean = [], PredictiveState._mean
    monkeypatch.setattr(PredictiveState, "_mean", lambda *a: counts.append(a[0].n_obs) or mean(*a))
    return counts


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("link", [expit, ndtr])
def test_few_rows_of_a_linear_score_take_the_full_pass(passes, score, link):
    fit, rows, p = case(score, link)
    with quietly():
        choice = bd.choose(fit.predictive(rows), bd.LossMatrix(LOPSIDED))
    assert (choice == (p > 0.2)).all()
    assert sum(passes) == 400 if score == "curved" else sum(passes) < 60


def test_a_saved_formula_with_group_slopes_is_bounded_too(passes, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=300), "g": [*"abc"] * 100, "y": [0, 1] * 150})
    draws = {"Intercept": (), "x": (), "1|g": (3,), "x|g": (3,), "1|g_sigma": (), "x|g_sigma": ()}
    draws = {name: rng.normal(0.5, 0.05, (50, *shape)) for name, shape in draws.items()}
    fit = fit_with(bmb.Model("y ~ x + (x | g)", table, family="bernoulli"), **draws)
    fit.to_netcdf(tmp_path / "fit.nc")
    expected = p1(fit.predictive(table)) > 0.5
    for each in (fit, bd.load(tmp_path / "fit.nc")):
        passes.clear()
        assert (bd.choose(each.predictive(table)) == expected).all() and sum(passes) < 15


def test_near_ties_in_a_large_job_are_settled_by_the_same_kernels():
    rng = np.random.default_rng(0)
    draws = {"b": rng.normal(1, 0.3, (4000, 3)), "u": np.zeros((4000, 4, 2))}
    fit = fit_with(model_of("plain", expit), **draws)
    rows = {"X": rng.normal(size=(5000, 3)).clip(-2, 2), "g": np.zeros(5000, int)}
    p = np.where(np.arange(5000) % 700 < 40, p1(fit.predictive(rows)), 0.3)
    loss = loss_of("near ties", rng, p)
    ours = bd.choose(fit.predictive(rows), loss)
    xr.testing.assert_identical(ours, bd.decide(fit.predictive(rows), loss).choice)


def test_it_raises_the_errors_of_decide():
    with pm.Model() as model:
        z = pm.Normal("b") * pm.math.log(pm.Data("x", [1.0, 2.0, 3.0]))
        pm.Bernoulli("y", logit_p=z, observed=[0, 1, 1])
    fit = fit_with(model, b=np.linspace(1, 2, 20))
    fine = pd.DataFrame({"x": [1.0, 2.0, 3.0]}, index=list("uvw"))
    nothing = bd.LossMatrix.from_actions(
        {"a": {0: 0, 1: np.array([1, np.inf, 1])}, "b": {0: np.array([1, np.inf, 1]), 1: 0}}
    )
    for rows, loss, match in [
        (fine.assign(x=[1.0, -0.5, 3.0]), None, r"NaN\) in rows \['v'\]"),
        (fine, nothing, r"forbidden.*\['v'\]"),
        (fine, bd.LossMatrix.zero_one(["a", "b"]), "outcomes"),
        (fine, LOPSIDED, "must be a LossMatrix"),
    ]:
        messages = set()
        for call in (bd.decide, bd.choose):
            with quietly(), refuses(match) as refusal:
                call(fit.predictive(rows), loss)
            messages.add(str(refusal.value))
        assert len(messages) == 1


def test_it_serves_all_that_decide_does():
    assert bd.choose(point([0.1, 0.5, 0.9], ["no", "yes"])).values.tolist() == ["no", "yes", "yes"]
    forecast = bd.Forecast.from_draws([[1.0], [2.0], [6.0]])
    assert bd.choose(forecast, bd.LossFunction.squared()).item() == pytest.approx(3)
    fit, rows, _ = case("groups")
    assert bd.choose(fit.predictive({name: v[:0] for name, v in rows.items()})).shape == (0,)

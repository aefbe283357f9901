"""What must hold for any input."""

import copy
import tempfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from xarray.testing import assert_identical

import bayesdec as bd
from tests.fits import line_model
from tests.helpers import quietly

check = settings(max_examples=60, deadline=None, derandomize=True, database=None)


@st.composite
def problems(draw):
    """Draws (draw, obs, outcome), whole weights and per-row losses, coarse enough to tie often."""
    s, n, k, a = (draw(st.integers(low, 4)) for low in (1, 1, 2, 1))
    counts = draw(arrays(int, (s, n, k), elements=st.integers(0, 9), fill=st.nothing()))
    counts[..., 0] += counts.sum(axis=2) == 0
    weights = draw(arrays(int, s, elements=st.integers(1, 4)))
    losses = draw(arrays(float, (n, k, a), elements=st.integers(-5, 5), fill=st.nothing()))
    return counts / counts.sum(axis=2, keepdims=True), weights, losses


def decided(p, weights, losses):
    loss = bd.LossMatrix(losses, actions=range(losses.shape[2]))
    return bd.decide(bd.Predictive.from_draws(p, weights=weights), loss)


def assert_alike(found, expected, rows=slice(None), scale=1):
    assert_array_equal(found.choice, expected.choice[rows])
    assert_allclose(found.margin / scale, expected.margin[rows], atol=1e-9)
    ours, theirs = found.uncertainty(), expected.uncertainty().isel(obs=rows)
    assert_allclose(ours.p_optimal, theirs.p_optimal, atol=1e-12)
    for name in ("value_of_parameters", "value_of_outcome"):
        assert_allclose(ours[name] / scale, theirs[name], atol=1e-9)


@check
@given(problems(), st.integers(0, 99))
def test_permuting_draws_rows_and_outcomes_changes_nothing(problem, seed):
    p, weights, losses = problem
    s, n, k = map(np.random.default_rng(seed).permutation, p.shape)
    permuted = decided(p[s][:, n][..., k], weights[s], losses[n][:, k])
    assert_alike(permuted, decided(*problem), n)


@check
@given(problems(), st.floats(1e-2, 1e6), st.floats(-100, 100))
def test_a_positive_affine_change_of_the_loss_changes_nothing(problem, scale, shift):
    p, weights, losses = problem
    assert_alike(decided(p, weights, scale * losses + shift), decided(*problem), scale=scale)


@check
@given(problems())
def test_repeated_draws_equal_whole_weights(problem):
    p, weights, losses = problem
    assert_alike(decided(p.repeat(weights, axis=0), None, losses), decided(*problem))


@check
@given(problems())
def test_no_rule_beats_the_bayes_choice_and_information_has_value(problem):
    p, weights, losses = problem
    decision = decided(*problem)
    expected = np.einsum("s,snk,nka->na", weights / weights.sum(), p, losses)
    assert (expected[range(len(losses)), decision.choice] <= expected.min(1) + 1e-12).all()
    doubt = decision.uncertainty()
    assert (doubt.value_of_parameters >= 0).all()
    assert (doubt.value_of_parameters <= doubt.value_of_outcome + 1e-12).all()
    assert_allclose(doubt.p_optimal.sum("action"), 1)


LABELS = st.text(max_size=3) | st.integers() | st.booleans() | st.dates() | st.floats(-9, 9)


@settings(check, max_examples=25)
@given(problems(), st.lists(LABELS, min_size=4, max_size=4, unique=True))
def test_every_saved_field_loads_unchanged(problem, labels):
    p, weights, losses = problem
    outcomes, actions = labels[: p.shape[2]], labels[: losses.shape[2]]
    predictive = bd.Predictive.from_draws(p, outcomes, weights)
    decision = bd.decide(predictive, bd.LossMatrix(losses, outcomes, actions).with_reject(1))
    with tempfile.TemporaryDirectory() as folder:
        decision.to_netcdf(f"{folder}/d.nc", draws=True)
        loaded = bd.load(f"{folder}/d.nc")
    for field in ("choice", "outcome_probability", "expected_loss", "margin"):
        assert_identical(getattr(loaded, field), getattr(decision, field))
    assert_identical(loaded.uncertainty(), decision.uncertainty())
    assert_identical(loaded.loss.values, decision.loss.values)
    assert_identical(loaded.predictive.draws(), predictive.draws())
    assert list(map(type, loaded.predictive.outcomes)) == list(map(type, outcomes))


@settings(check, max_examples=25)
@given(problems())
def test_inputs_are_never_changed(problem):
    inputs = (*problem, pd.Series(np.zeros(len(problem[2]), int)))
    before = copy.deepcopy(inputs)
    decision, observed = decided(*problem), inputs[3]
    decision.summary(), decision.total_loss(draws=5), bd.risk_coverage(decision, observed)
    bd.compare({"a": decision.predictive}, decision.loss, observed)
    bd.allocate(decision.predictive, decision.loss.with_reject(9), {0: 1}).uncertainty()
    bd.minimax_decision(decision.predictive, decision.loss)
    for now, then in zip(inputs, before, strict=True):
        assert_array_equal(now, then)
    assert all(array.flags.writeable for array in problem)


@pytest.mark.slow
def test_over_data_sets_from_the_prior_expected_and_total_losses_are_calibrated():
    rng, axis = np.random.default_rng(0), np.linspace(-5, 5, 41)
    thetas, loss = bd.grid(b0=axis, b1=axis), bd.LossMatrix([[0, 1], [4, 0]])
    gaps, covered = [], []
    for _ in range(80):
        x, (b0, b1) = rng.normal(size=70), rng.normal(0, 1.2, 2)
        y = (rng.random(70) < expit(b0 + b1 * x)).astype(int)
        with quietly():
            fit = bd.fit_grid(line_model(x[:10], y[:10], sd=1.2), thetas)
        decision = bd.decide(fit.predictive({"x": x[10:]}), loss)
        realized = round(60 * bd.evaluate(decision, y[10:]).realized_loss)
        gaps.append(realized - decision.to_dataframe()["expected_loss"].sum())
        low, high = decision.total_loss(draws=1000, random_seed=rng).quantile([0.1, 0.9])
        covered.append(low <= realized <= high)
    assert np.mean(gaps) == pytest.approx(0, abs=3 * np.std(gaps) / np.sqrt(80))
    # Two standard errors below 80%.
    assert np.mean(covered) >= 0.8 - 2 * np.sqrt(0.8 * 0.2 / 80)

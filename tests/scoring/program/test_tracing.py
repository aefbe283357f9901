"""Rows by structure: what is row by row is answered, and what mixes rows is refused."""

import pickle
import tracemalloc

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import bayesdec as bd
from tests.fits import fit_with, scan
from tests.helpers import p1, refuses

B = np.array([[0.5, -1.0, 0.2], [1.5, 0.3, -0.4]])
NEW = np.array([[0.3, 2.0, -1.0], [-4.0, 0.1, 0.5], [1.0, 1.5, 3.0], [0.7, -0.2, 0.0]])


def fit_of(score, n_train=10, b=B):
    with pm.Model() as model:
        X = pm.Data("X", np.random.default_rng(0).normal(size=(n_train, 3)))
        z = score(pt, X, pm.Normal("b", shape=3))
        pm.Bernoulli("y", logit_p=z, observed=np.arange(n_train) % 2)
    return fit_with(model, b=b)


def over_rows(step, X, b):
    return scan(step, sequences=X, non_sequences=b)


# Each is written once, for NumPy and for PyTensor.
ROW_BY_ROW = {
    "mean": lambda xp, X, b: (X * b).mean(axis=1),
    "sd": lambda xp, X, b: (X + b).std(axis=1),
    "reshape": lambda xp, X, b: (X.reshape((-1, 3, 1)) * b).reshape((X.shape[0], 9)).max(axis=1),
    "flatten": lambda xp, X, b: (X @ b[:, None]).flatten(),
    "flatten and split": lambda xp, X, b: xp.tanh((X * b).flatten()).reshape((-1, 3))[:, 1],
    "einsum": lambda xp, X, b: xp.einsum("j,ij,ik->i", b, X, X),
    "tensordot": lambda xp, X, b: xp.tensordot(xp.stack([X, X**2], axis=1), b, 1).sum(axis=1),
    "transposed": lambda xp, X, b: (b[:, None] * X.T).sum(axis=0),
    "zeros": lambda xp, X, b: xp.stack([xp.zeros(X.shape[0]), X @ b], axis=1).max(axis=1),
    "tiled": lambda xp, X, b: (xp.tile(b, (X.shape[0], 1)) * X).sum(axis=1),
    "own line": lambda xp, X, b: (X * b)[xp.arange(X.shape[0]), (X[:, 0] > 0).astype("int64")],
    "running sum": lambda xp, X, b: xp.cumsum(X * b, axis=1)[:, 1],
    "scaled sum": lambda xp, X, b: -(b[0] + (b[1] * X[:, 0] - X @ b) * X[:, 2] / b[2]) / 3,
    "over the columns": lambda xp, X, b: X @ b / X.shape[1],
}


@pytest.mark.parametrize("n_train", [2, 3, 10])
@pytest.mark.parametrize("name", ROW_BY_ROW)
def test_ordinary_operations_make_a_program_that_holds_nothing_of_pytensor(name, n_train):
    predictive = fit_of(ROW_BY_ROW[name], n_train).predictive({"X": NEW})
    expected = np.mean([expit(ROW_BY_ROW[name](np, NEW, b)) for b in B], axis=0)
    assert_allclose(p1(predictive), expected)
    assert "general route" not in repr(predictive)
    assert b"pytensor" not in pickle.dumps(predictive)


def test_a_single_training_row_is_enough():
    for name in ("mean", "zeros", "scaled sum", "own line"):
        expected = np.mean([expit(ROW_BY_ROW[name](np, NEW, b)) for b in B], axis=0)
        assert_allclose(p1(fit_of(ROW_BY_ROW[name], 1).predictive({"X": NEW})), expected)


GENERAL = {
    "SortOp": (lambda xp, X, b: xp.sort(X * b, axis=1)[:, 0], (NEW * B[:, None]).min(axis=2)),
    "Scan": (lambda xp, X, b: over_rows(pt.dot, X, b), B @ NEW.T),
}


@pytest.mark.parametrize("name", GENERAL)
def test_the_general_route_says_why_it_was_taken(name):
    score, logits = GENERAL[name]
    predictive = fit_of(score).predictive({"X": NEW})
    assert_allclose(p1(predictive), expit(logits).mean(axis=0))
    assert f"general route: PyTensor runs ['{name}']" in repr(predictive)


def carried(xp, X, b):
    return scan(lambda z, total: total + z, X @ b, outputs_info=np.float64(0))


COUPLED = {
    "centred": lambda xp, X, b: (X - X.mean(axis=0)) @ b,
    "beyond the training range": lambda xp, X, b: X @ b / xp.maximum(X.max(), 1000),
    "over the rows": lambda xp, X, b: X @ b / X.shape[0],
    "running sum": lambda xp, X, b: xp.cumsum(X @ b),
    "reversed": lambda xp, X, b: (X @ b)[::-1],
    "first row": lambda xp, X, b: (X - X[0]) @ b,
    "kernel": lambda xp, X, b: (X @ X.T) @ (X @ b),
    "softmax": lambda xp, X, b: pt.special.softmax(X @ b, axis=0),
    "refolded": lambda xp, X, b: X.reshape((3, -1)).T @ b,
    "sorted": lambda xp, X, b: xp.sort(X @ b),
    "carried": carried,
}


@pytest.mark.parametrize("name", COUPLED)
def test_rows_that_meet_are_refused_even_if_few_draws_show_it(name):
    b = np.zeros((200, 3))
    b[5] = B[0]
    fit = fit_of(COUPLED[name], b=b)
    for rows in (NEW, NEW[:1]):
        is_causal = name in ("running sum", "first row", "carried")
        with refuses("ahead=True" if is_causal else r"depend on the other rows.*\['X'\]"):
            fit.predictive({"X": rows}, ahead=not is_causal)
    X = pt.as_tensor(np.random.default_rng(0).normal(size=(10, 3)))
    expected = COUPLED[name](pt, X, pt.as_tensor(B[0])).eval(mode="FAST_COMPILE")
    assert_allclose(fit.predictive().draws()[0, 5, :, 1], expit(expected))


def test_a_trend_over_the_rows_positions_is_fixed_to_them():
    fit = fit_of(lambda xp, X, b: X @ b + b[0] * xp.arange(X.shape[0]))
    with refuses("fixed to its 10 training rows"):
        fit.predictive({"X": NEW})


def test_a_new_group_has_every_effect_whichever_training_rows_come_first():
    with pm.Model(coords={"g": list("ABCD")}) as model:
        i, t = pm.Data("i", np.arange(80) % 4), pm.Data("t", np.repeat([0.0, 1], 40))
        score = pm.Normal("a", dims="g")[i] + pm.Normal("s", shape=4)[i] * t
        pm.Bernoulli("y", logit_p=score, observed=np.arange(80) % 2)
    fit = fit_with(model, a=[[0.0] * 4], s=[[3.0, 0, -1, -2]])
    new = fit.predictive({"g": ["E"], "t": [1.0]}, new_groups="marginalize")
    assert_allclose(p1(new), 0.5)


def test_effects_that_two_inputs_share_are_not_marginalised():
    with pm.Model(coords={"team": list("ABC")}) as model:
        skill = pm.Normal("skill", dims="team")
        z = skill[pm.Data("home", [0, 1, 2, 0])] - skill[pm.Data("away", [1, 2, 0, 2])]
        pm.Bernoulli("y", logit_p=z, observed=[0, 1, 1, 0])
    fit = fit_with(model, skill=[[0.0, 1, 3]])
    assert_allclose(p1(fit.predictive({"home": ["C"], "away": ["B"]})), expit(2))
    with refuses("more than its own"):
        fit.predictive({"home": ["D"], "away": ["B"]}, new_groups="marginalize")


def test_a_new_row_needs_no_memory_for_the_training_rows_hidden_units():
    x = np.random.default_rng(0).normal(size=(50_000, 4))
    with pm.Model() as model:
        hidden = pt.tanh(pm.Data("X", x) @ pm.Normal("W", shape=(4, 100)))
        pm.Bernoulli("y", logit_p=hidden @ pm.Normal("v", shape=100), observed=x[:, 0] > 0)
    fit = fit_with(model, W=np.ones((30, 4, 100)), v=np.ones((30, 100)))
    tracemalloc.start()
    mean = p1(fit.predictive(np.zeros((1, 4))))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert mean == 0.5 and peak < 50_000 * 100 * 8 / 2


def test_a_new_groups_variance_survives_a_wrapper_and_a_point_estimate():
    with pm.Model(coords={"g": range(4)}) as model:
        effect = pm.Normal("u", 0, 2, dims="g")[pm.Data("i", np.arange(8) % 4)]
        pm.Bernoulli("y", logit_p=effect, observed=np.arange(8) % 2)
    rows = bd.Fit(model).predictive({"i": [4] * 200}, {"u": np.zeros(4)}, new_groups="marginalize")
    unchanged = rows.with_prevalence({1: 0.5}, trained={1: 0.5})
    total = bd.decide(unchanged, bd.LossMatrix([[0, 9], [1, 9]])).total_loss(random_seed=0)
    p = expit(2 * np.random.default_rng(0).standard_normal(10**6))
    sd = np.sqrt(200**2 * p.var() + 200 * (p * (1 - p)).mean())
    assert_allclose([total.mean(), total.std()], [100, sd], atol=3)

"""The fast route against PyTensor's own vectorisation."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import bayesdec as bd
from bayesdec._core.result import state_of
from tests.fits import fit_with

rng = np.random.default_rng(0)
SHAPES = {"a": (), "b": (3,), "w": (3, 4), "u": (5, 3)}
DRAWS = {name: rng.normal(size=(9, *shape)) for name, shape in SHAPES.items()}


def reused(X, g, a, b, w, u):
    z = X @ b
    return (z + a) * z - pt.tanh(z) + z[:, None][:, 0]


SCORES = {
    "linear": lambda X, g, a, b, w, u: a + X @ b,
    "by column": lambda X, g, a, b, w, u: b[0] * X[:, 0] - pt.exp(X[:, 1]) / (1 + a**2),
    "summed": lambda X, g, a, b, w, u: (X * b).sum(axis=1),
    "transposed": lambda X, g, a, b, w, u: pt.dot(b, X.T),
    "varying slopes": lambda X, g, a, b, w, u: ((b + a * u)[g] * X).sum(axis=-1) + u[g, 1],
    "network": lambda X, g, a, b, w, u: pt.maximum(pt.tanh(X @ w + a) @ w.T, 0) @ b,
    "joined": lambda X, g, a, b, w, u: pt.concatenate([X[:, :1], X @ w[:, 1:3]], axis=1) @ b,
    "reused": reused,
}


@pytest.mark.parametrize("name", SCORES)
def test_common_graphs_take_the_fast_route_and_agree(name):
    rng = np.random.default_rng(1)
    with pm.Model() as model:
        X, g = pm.Data("X", rng.normal(size=(10, 3))), pm.Data("g", np.arange(10) % 5)
        parameters = [pm.Normal(key, shape=shape) for key, shape in SHAPES.items()]
        pm.Bernoulli("y", logit_p=SCORES[name](X, g, *parameters), observed=np.arange(10) % 2)
    fit, data = (
        fit_with(model, **DRAWS),
        {"X": 9 * rng.normal(size=(40, 3)), "g": np.arange(40) % 5},
    )
    assert "general route" not in repr(fit.predictive(data))
    with bd.set_options(accelerate=False):
        general = fit.predictive(data).draws()
    for block_size in (1, 10**6):
        with bd.set_options(block_size=block_size, threads=2):
            assert_allclose(fit.predictive(data).draws(), general, rtol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_fused_product_agrees_with_the_general_route(n_classes, monkeypatch):
    rng = np.random.default_rng(1)
    with pm.Model() as model:
        X = pm.Data("X", rng.normal(size=(10, 3)))
        z = pm.Normal("a") - X @ pm.Normal("w", shape=(3, 4))
        if n_classes == 2:
            pm.Bernoulli("y", logit_p=X @ model["w"][:, 0] - 2 * model["a"], observed=[0] * 10)
        else:
            pm.Categorical("y", logit_p=z, observed=[0] * 10)
    fit = fit_with(model, a=rng.normal(size=1001), w=rng.normal(DRAWS["w"][0], 0.01, (1001, 3, 4)))
    rows = rng.normal(size=(1500, 3)) * np.geomspace(0.1, 500, 1500)[:, None]
    monkeypatch.setattr("bayesdec._distributions.kernels.dispatch._WORTHWHILE", 0)
    fused = fit.predictive(rows)
    assert state_of(fused).source.shortcuts.linear() is not None
    with bd.set_options(accelerate=False):
        general = fit.predictive(rows).mean()
    assert_allclose(fused.mean(), general, rtol=1e-12, atol=1e-300)

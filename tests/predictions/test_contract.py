"""Every source, behind every wrapper, keeps one contract for any selection of rows and draws.

Each case pairs a Predictive with its probabilities (draw, obs, outcome) and its weights
(draw, obs), both worked out here in NumPy.
"""

import pickle
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, softmax
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeClassifier

import bayesdec as bd
from bayesdec._core.result import state_of
from tests.fits import fit_with, scan
from tests.helpers import binary, quietly, refuses

N, S = 7, 30
X = np.linspace(-2, 2, N)
Y = np.array([0, 0, 1, 0, 1, 1, 1])
B = np.linspace(0.2, 1.5, S)
LOSS = np.array([[0.0, 2, 0.83], [5, 0, 1.07]])


class Case(NamedTuple):
    predictive: bd.Predictive
    p: np.ndarray
    weights: np.ndarray | None = None  # (draw,) or (draw, obs)
    mean: np.ndarray | None = None  # where it is no average of the draws

    @property
    def share(self):
        weights = np.ones(len(self.p)) if self.weights is None else self.weights
        weights = np.broadcast_to(weights.reshape(len(self.p), -1), self.p.shape[:2])
        return weights / weights.sum(axis=0)

    @property
    def rows_share_a_posterior(self):
        return self.weights is None or self.weights.ndim == 1


def line(x=X):
    return binary(expit(np.outer(B, x)))


def slope_model(feature=lambda: pm.Data("x", X), link=lambda z: z, y=Y):
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=link(pm.Normal("b") * feature()), observed=y)
    return model


def weighted(shape):
    weights = np.random.default_rng(0).random(shape)
    return Case(bd.Predictive.from_draws(line(), weights=weights), line(), weights)


def by_scan():
    def doubled(z):
        return scan(lambda s: 2 * s, outputs_info=z, n_steps=1)[-1]

    return Case(fit_with(slope_model(link=doubled), b=B).predictive({"x": X}), line(2 * X))


def coupled():
    def centred():
        x = pm.Data("x", X + 3)
        return x - x.mean()

    return Case(fit_with(slope_model(centred), b=B).predictive(), line())


def new_groups():
    with pm.Model(coords={"g": range(2)}) as model:
        effect = pm.Normal("u", 0, 0.7, dims="g")[pm.Data("i", Y)]
        pm.Bernoulli("y", logit_p=pm.Normal("b") * pm.Data("x", X) + effect, observed=Y)
    fit = fit_with(model, b=B, u=np.zeros((S, 2)))
    group = np.array([0, 5, 1, 5, 6, 0, 7])
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    z = np.outer(B, X)[..., None] + 0.7 * nodes * (group > 1)[:, None]
    predictive = fit.predictive({"x": X, "i": group}, new_groups="marginalize")
    return Case(predictive, binary(expit(z) @ weights / weights.sum()))


def on_grid(x, y):
    with slope_model(lambda: pm.Data("x", x), y=y) as model:
        half = np.diff(np.sort(B))[0] / 2  # so that the outer cells are whole
        is_within = pm.math.abs(model["b"] - B.mean()) < np.ptp(B) / 2 + 0.9 * half
        pm.Potential("bounds", pm.math.switch(is_within, 0, -np.inf))
    fit = bd.fit_grid(model, bd.grid(b=B))
    return fit, stats.norm.pdf(B) * line(x)[:, np.arange(len(y)), y].prod(axis=1)


def grid():
    fit, posterior = on_grid(X, Y)
    return Case(fit.predictive(), line(), posterior)


def left_out():
    fit, posterior = on_grid(X, Y)
    return Case(fit.loo_predictive(), line(), posterior[:, None] / line()[:, np.arange(N), Y])


def folds():
    splitter, weights = KFold(2, shuffle=True, random_state=0), np.empty((S, N))
    for train, test in splitter.split(X):
        weights[:, test] = on_grid(X[train], Y[train])[1][:, None]
    with quietly():
        found = bd.cross_validate(lambda d, y: on_grid(d["x"], y)[0], {"x": X}, Y, cv=splitter)
    return Case(found["bayes"], line(), weights)


def bootstrap():
    tree = DecisionTreeClassifier(max_depth=1, min_weight_fraction_leaf=0.3)
    model = bd.estimators.BayesianBootstrap(tree, draws=S, random_state=0).fit(X[:, None], Y)
    p = np.array([member.predict_proba(X[:, None]) for member in model.estimators_])
    return Case(model.predictive(X[:, None]), p)


def naive_bayes():
    """Its draws are its own, so only its mean has an outside value: add one to every count."""
    rows = pd.DataFrame({"sign": X > 0})
    model = bd.estimators.BayesianNaiveBayes(draws=S, random_state=0).fit(rows, Y)
    counts, sizes = pd.crosstab(X > 0, Y).to_numpy(), np.bincount(Y)
    joint = ((counts + 1) / (sizes + 2) * (sizes + 1))[(X > 0).astype(int)]
    draws, mean = model.predictive(rows).draws()[0], joint / joint.sum(axis=1, keepdims=True)
    return Case(model.predictive(rows), draws.values, draws.weight.values, mean)


SOURCES = {
    "draws": lambda: Case(bd.Predictive.from_draws(line().reshape(2, -1, N, 2)), line()),
    "logits": lambda: Case(bd.Predictive.from_logits(line()), softmax(line(), axis=-1)),
    "weighted": lambda: weighted(S),
    "weighted by row": lambda: weighted((S, N)),
    "hypotheses": lambda: Case(bd.Predictive.from_hypotheses(line(), B), line(), B),
    "point": lambda: Case(bd.Predictive.from_point(line()[3]), line()[3:4]),
    "model": lambda: Case(fit_with(slope_model(), b=B).predictive({"x": -X}), line(-X)),
    "plain array": lambda: Case(fit_with(slope_model(lambda: X), b=B).predictive(), line()),
    "scan": by_scan,
    "coupled": coupled,
    "new groups": new_groups,
    "grid": grid,
    "left out": left_out,
    "folds": folds,
    "bootstrap": bootstrap,
    "naive Bayes": naive_bayes,
}


def shifted(case, folder):
    p = case.p * [0.8, 0.2]
    predictive = case.predictive.with_prevalence({1: 0.2}, trained={1: 0.5})
    return Case(predictive, p / p.sum(axis=-1, keepdims=True), case.weights)


def saved(case, folder):
    case.predictive.to_netcdf(folder / "saved.nc")
    return case._replace(predictive=bd.load(folder / "saved.nc"))


def pickled(case, folder):
    return case._replace(predictive=pickle.loads(pickle.dumps(case.predictive)))


WRAPPERS = {
    "bare": [],
    "shifted": [shifted],
    "shifted twice": [shifted, shifted],
    "saved": [saved],
    "shifted, saved": [shifted, saved],
    "saved, shifted": [saved, shifted],
    "pickled": [pickled],
}


@cache
def source(name):
    return SOURCES[name]()


@pytest.fixture(scope="module", params=[(s, w) for s in SOURCES for w in WRAPPERS], ids=" | ".join)
def case(request, tmp_path_factory):
    name, wrapper = request.param
    found = source(name)
    for wrap in WRAPPERS[wrapper]:
        found = wrap(found, tmp_path_factory.mktemp("case"))
    return found


@pytest.mark.parametrize("block_size", [1, 10**6])
def test_every_block_of_rows_gives_the_same_draws_and_decision(case, block_size):
    with bd.set_options(block_size=block_size, threads=2):
        draws = case.predictive.draws()
        decision = bd.decide(case.predictive, bd.LossMatrix(LOSS))
        doubt = None if case.predictive.kind == "point" else decision.uncertainty()
    assert_allclose(draws.values.reshape(case.p.shape), case.p, atol=1e-7)
    if case.weights is not None:
        weights = draws.weight.broadcast_like(draws.isel(outcome=0))
        assert_allclose(weights.values.reshape(case.share.shape), case.share)
    mean = np.einsum("sn,snk->nk", case.share, case.p) if case.mean is None else case.mean
    assert_allclose(decision.expected_loss, mean @ LOSS, atol=1e-7)
    if doubt is not None:
        best = np.eye(3)[(case.p @ LOSS).argmin(axis=-1)]
        assert_allclose(doubt.p_optimal, np.einsum("sn,sna->na", case.share, best), atol=1e-12)


def test_a_selection_of_draws_keeps_them_whole(case, request):
    """`total_loss` repeats draws by their weight, and `allocate` visits them one by one."""
    decision = bd.decide(case.predictive, bd.LossMatrix(LOSS))
    if not case.rows_share_a_posterior:
        with refuses("all rows share"):
            decision.total_loss()
        return
    if case.predictive.kind != "point":
        queue = bd.allocate(case.predictive, bd.LossMatrix(LOSS), {1: N}).uncertainty()
        assert_allclose(queue.p_optimal, decision.uncertainty().p_optimal, atol=1e-12)
    name = request.node.name
    if "new groups" in name and ("saved" in name or "shifted" in name):
        with refuses("not saved|no total can be simulated"):
            decision.total_loss()
        return
    with bd.set_options(block_size=20_000):
        total = decision.total_loss(draws=9000, random_seed=0)
    expected = decision.expected_loss.min("action").sum().item()
    assert total.mean().item() == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("draws", [[0], [0, 0, 0], [29, 3, 3, 17]], ids=str)
def test_a_source_takes_any_rows_under_any_draws(case, draws):
    draws = np.array(draws) % len(case.p)
    for rows in (slice(0, N), slice(2, 3), slice(4, N)):
        block = state_of(case.predictive).source.block(rows, draws)
        expected = case.p[draws, rows].transpose(1, 2, 0)
        assert_allclose(block.probabilities(), expected, atol=1e-7)
        with np.errstate(divide="ignore"):
            assert_allclose(
                block.log_density(Y[rows]),
                np.log(expected[range(len(expected)), Y[rows]]),
                atol=1e-6,
            )


def test_draws_go_back_in_with_their_weights(case):
    again = bd.Predictive.from_draws(case.predictive.draws())
    assert_allclose(again.mean(), np.einsum("sn,snk->nk", case.share, case.p), atol=1e-7)

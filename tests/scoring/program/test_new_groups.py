import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

import bayesdec as bd
from tests.fits import fit_with
from tests.helpers import p1, refuses

NAMES = ["north", "south", "west"]
EFFECTS = np.array([-1.0, 0.0, 2.0])
DRAWS = {"mu": np.ones(8), "sd": np.full(8, 2.0), "a": np.tile(EFFECTS, (8, 1))}


def centred(mu, sd):
    return pm.Normal("a", mu, sd, dims="region")


def hierarchy(effects=centred, labels=NAMES):
    with pm.Model(coords={"region": labels}) as model:
        table = effects(pm.Normal("mu"), pm.HalfNormal("sd"))
        pm.Bernoulli("y", logit_p=table[pm.Data("g", [0, 1, 2, 0])], observed=[0, 1, 1, 0])
    return fit_with(model, **DRAWS)


def test_groups_may_be_given_by_label():
    fit, labels = hierarchy(), ["west", "north"]
    for data in ({"g": labels}, {"g": [2, 0]}, pd.DataFrame({"region": pd.Categorical(labels)})):
        assert_allclose(p1(fit.predictive(data)), expit([2, -1]))
    with refuses(r"unseen groups \['east'\] in rows \[1\].*marginalize"):
        fit.predictive({"g": ["west", "east"]})


@pytest.mark.parametrize(
    ("effects", "law"),
    [
        (centred, stats.norm(1, 2)),
        (lambda mu, sd: mu + sd * pm.Normal("a", dims="region"), stats.norm(1, 2)),
        (lambda mu, sd: pm.StudentT("a", 4, mu=mu, sigma=sd, dims="region"), stats.t(4, 1, 2)),
    ],
)
def test_a_new_groups_effect_is_integrated_within_each_draw(effects, law):
    fit = hierarchy(effects)
    predictive = fit.predictive({"g": ["east", "west"]}, new_groups="marginalize")
    assert_allclose(predictive.draws()[0, :, 0, 1], law.expect(expit), atol=1e-5)
    assert_allclose(p1(predictive)[1], p1(fit.predictive({"g": ["west"]})))
    assert_allclose(p1(fit.predictive({"g": [7]}, new_groups="marginalize")), p1(predictive)[0])
    assert stats.norm(1, 2).expect(expit) == pytest.approx(0.6477, abs=5e-5)


@pytest.mark.parametrize("n_groups", [1, 10])
def test_rows_of_one_new_group_share_its_effect_and_others_do_not(n_groups):
    data = {"g": [f"new {i % n_groups}" for i in range(40)]}
    decision = bd.decide(hierarchy().predictive(data, new_groups="marginalize"))
    with bd.set_options(block_size=30_000):
        total = decision.total_loss(draws=6000, random_seed=0)
    mean, square = (stats.norm(1, 2).expect(lambda z, k=k: expit(z) ** k) for k in (1, 2))
    variance = 40 * (mean - square) + 40 * (40 / n_groups) * (square - mean**2)
    assert total.var().item() == pytest.approx(variance, rel=0.07)


@pytest.mark.parametrize("is_centred", [True, False])
def test_correlated_intercepts_and_slopes(is_centred):
    factor = np.array([[1.0, 0], [0.8, 0.6]])
    with pm.Model(coords={"region": NAMES, "term": ["one", "x"]}) as model:
        chol = pm.HalfNormal("sd") * factor
        if is_centred:
            table = pm.MvNormal("a", [1, 0], chol=chol, dims=("region", "term"))
        else:
            table = (chol @ pm.Normal("a", dims=("term", "region"))).T + np.array([1, 0])
        g, x = pm.Data("g", [0, 1, 2, 0]), pm.Data("x", np.zeros(4))
        pm.Bernoulli("y", logit_p=table[g, 0] + table[g, 1] * x, observed=[0, 1, 1, 0])
    fit = fit_with(model, sd=[0.9], a=np.zeros((1, 3, 2) if is_centred else (1, 2, 3)))
    expected = stats.norm(1, 0.9 * np.linalg.norm([1, 2] @ factor)).expect(expit)
    assert_allclose(
        p1(fit.predictive({"g": ["east"], "x": [2]}, new_groups="marginalize")), expected, 1e-5
    )


def demeaned(mu, sd):
    a = centred(mu, sd)
    return a - a.mean()


@pytest.mark.parametrize(
    ("effects", "match"),
    [
        (lambda mu, sd: pm.Normal("a", mu, sd, shape=3), "no `dims`"),
        (lambda mu, sd: pm.ZeroSumNormal("a", sd, dims="region"), "not independent"),
        (lambda mu, sd: pm.Normal("a", mu * EFFECTS, sd, dims="region"), "differs between groups"),
        (lambda mu, sd: centred(mu, sd) + EFFECTS, "more than its own"),
        (demeaned, "more than its own"),
    ],
)
def test_groups_that_are_not_exchangeable_are_refused(effects, match):
    with refuses(match):
        hierarchy(effects).predictive({"g": [3]}, new_groups="marginalize")


@pytest.mark.parametrize("new_groups", ["error", "marginalize"])
def test_a_garbled_known_group_is_never_new(new_groups):
    numbered = hierarchy(labels=[1, 2, 3])
    for fit, data, match in [
        (numbered, {"region": ["1", "2"]}, "in another way or type"),
        (numbered, {"g": [1, 3]}, "look like the labels"),
        (hierarchy(), {"g": [-1]}, "-1 is not"),
    ]:
        with refuses(match):
            fit.predictive(data, new_groups=new_groups)
    assert_allclose(p1(numbered.predictive({"region": [3.0]}, new_groups=new_groups)), expit(2))
    assert_allclose(p1(hierarchy(labels=[10, 20, 30]).predictive({"g": [30]})), expit(2))


@pytest.mark.parametrize("x", [0.1, 20, 60])
def test_a_random_slope_on_a_raw_feature(x):
    with pm.Model(coords={"region": NAMES}) as model:
        g = pm.Data("g", [0, 1, 2, 0])
        a, b = (pm.Normal(name, 0, sd, dims="region")[g] for name, sd in [("a", 0.1), ("b", 1)])
        pm.Bernoulli("y", logit_p=a - 3 + b * pm.Data("x", np.ones(4)), observed=[0, 1, 1, 0])
    fit = fit_with(model, a=[EFFECTS], b=[EFFECTS])
    expected = stats.logistic.expect(stats.norm(-3, np.hypot(0.1, x)).sf)
    assert_allclose(
        p1(fit.predictive({"g": [3], "x": [x]}, new_groups="marginalize")), expected, atol=5e-4
    )

"""The shortcuts for many parameters change no answer."""

import numpy as np
import pymc as pm
import pytest
import statsmodels.api as sm
from scipy.special import expit

import bayesdec as bd
from bayesdec._core.result import state_of
from bayesdec._models.optimize.objective import ModelObjective

rng = np.random.default_rng(0)
X = rng.normal(size=(6000, 45)) * np.geomspace(0.01, 100, 45)
SCORE = X @ (rng.normal(0, 0.1, 45) / X.std(0))
LABELS = 1 * (rng.random(len(X)) < expit(SCORE))
COUNTS, REALS = rng.poisson(np.exp(SCORE)), rng.normal(SCORE)
FAMILIES = {
    "logit": (lambda z: pm.Bernoulli("y", logit_p=z, observed=LABELS), sm.Logit, LABELS),
    "poisson": (lambda z: pm.Poisson("y", pm.math.exp(z), observed=COUNTS), sm.Poisson, COUNTS),
    "normal": (lambda z: pm.Normal("y", z, pm.HalfNormal("s"), observed=REALS), sm.OLS, REALS),
}


def regression(design, observe=FAMILIES["logit"][0]):
    with pm.Model() as model:
        observe(pm.Normal("a") + pm.Data("X", design) @ pm.Normal("b", shape=design.shape[1]))
    return model


@pytest.mark.parametrize("family", FAMILIES)
def test_a_large_design_gives_the_estimate_of_statsmodels(family):
    observe, theirs, y = FAMILIES[family]
    expected = theirs(y, sm.add_constant(X)).fit(disp=False).params[1:]
    found = bd.Fit(regression(X, observe)).find_mle().params["b"]
    np.testing.assert_allclose(found * X.std(0), expected * X.std(0), atol=1e-9)


def test_a_repeated_column_is_still_found_unidentified():
    estimate = bd.Fit(regression(np.column_stack([X, X[:, 20]]))).find_mle()
    assert "not identified" in repr(estimate)


def test_a_column_that_separates_a_few_rows_is_still_refused():
    rare = LABELS * (np.arange(len(X)) < 9)
    with pytest.raises(bd.NoEstimateError, match="separate"):
        bd.Fit(regression(np.column_stack([X, rare]))).find_mle()


@pytest.mark.parametrize("kind", ["scaled slopes", "rows that meet", "slopes read twice"])
def test_the_hessian_equals_differences_of_the_gradient(kind):
    with pm.Model() as model:
        b = pm.Normal("b", shape=45)
        z = (X / X.std(0)) @ (b * pm.HalfNormal("s"))
        z = {"rows that meet": z - z.mean() ** 2, "slopes read twice": z * b[0]}.get(kind, z)
        pm.Bernoulli("y", logit_p=z + pm.Normal("a"), observed=LABELS)
    f = ModelObjective(state_of(bd.Fit(model)).engine.model, prior=True)
    x = np.random.default_rng(1).normal(0, 0.1, 47)
    expected = [(f.gradient(x + h) - f.gradient(x - h)) / 2e-5 for h in 1e-5 * np.eye(47)]
    for _ in range(10):  # the last ones come in batches
        np.testing.assert_allclose(f.hessian(x), expected, atol=1e-5)


def test_a_hierarchy_with_a_pure_group_has_no_mle():
    group = np.arange(400) % 50
    y = LABELS[:400] * (group > 0)
    with pm.Model() as model:
        effect = pm.Normal("a") + pm.HalfNormal("s") * pm.Normal("u", shape=50)
        pm.Bernoulli("y", logit_p=effect[group], observed=y)
    with pytest.raises(bd.NoEstimateError, match="separate"):
        bd.Fit(model).find_mle()

"""Grids that touch or cross the ends of a parameter's support."""

import numpy as np
import pymc as pm
import pytest

import bayesdec as bd

pytestmark = pytest.mark.filterwarnings("ignore::bayesdec.BayesdecWarning")


def test_leaving_out_a_row_keeps_the_other_observed_variables():
    def fit(y):
        with pm.Model() as model:
            p = pm.Uniform("p")
            pm.Bernoulli("y", p, observed=y)
            pm.Bernoulli("z", p, observed=[1] * 8 + [0] * 2)
        return bd.fit_grid(model, bd.grid(p=np.linspace(0, 1, 11)), target="y")

    p = np.linspace(0, 1, 11)
    posterior = p**8 * (1 - p) ** 4  # without the first row
    found = fit([1, 0, 0]).loo_predictive().mean().values[0, 1]
    assert found == pytest.approx(posterior @ p / posterior.sum())


def test_the_mle_keeps_to_the_support_and_may_lie_on_its_boundary():
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.HalfNormal("b"), observed=[0, 0, 0, 1])
    assert bd.fit_grid(model, bd.grid(b=np.linspace(-2, 4, 13))).find_mle().params["b"] == 0
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=[1, 1])
    assert bd.fit_grid(model, bd.grid(p=np.linspace(0, 1, 11))).find_mle().params["p"] == 1

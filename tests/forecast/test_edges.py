"""Models at the edge of what a family or a workflow assumes."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesdec as bd


def test_a_zero_inflated_outcome_may_be_negative():
    with pm.Model() as model:
        parts = [pm.DiracDelta.dist(0.0), pm.Normal.dist(pm.Normal("mu"), 1)]
        pm.Mixture("y", [0.3, 0.7], parts, observed=[0.0, -1.5])
    found = bd.Fit(model).forecast(using={"mu": -2.0}).quantile([0.1, 0.5])
    np.testing.assert_allclose(found[0], stats.norm(-2).ppf([1 / 7, 5 / 7]), atol=1e-6)


@pytest.mark.filterwarnings("ignore::bayesdec.BayesdecWarning")
def test_rare_counts_are_cross_validated_as_counts():
    def learner(data, y):
        with pm.Model() as model:
            pm.Poisson("y", pm.Exponential("rate", 1), observed=y)
        return bd.fit_grid(model, bd.grid(rate=np.linspace(0.001, 0.06, 20)))

    y, seed = 1 * (np.arange(400) % 40 == 0), np.random.default_rng(0)
    held_out = bd.cross_validate(learner, np.zeros((400, 1)), y, cv=2, random_seed=seed)
    assert all(isinstance(each, bd.Forecast) for each in held_out.values())

"""The recipes of docs/architecture.md work through the public calls."""

import re
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import bayesdec as bd
from bayesdec._decisions.loss.loss import LOSSES
from bayesdec._distributions.categorical import _LINKS
from bayesdec._distributions.numbers.numeric import FAMILIES
from bayesdec._models.graph import links
from bayesdec._models.graph.translation import RULES
from bayesdec._scoring.format import OPERATION
from tests.fits import reloaded
from tests.helpers import quietly

PAGE = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text("utf8")
RECIPES = dict(re.findall(r"^#+ (Recipes|An? [\w ]+)\n.*?```python\n(.*?)```", PAGE, re.S | re.M))


@pytest.fixture(autouse=True, scope="module")  # so that it outlasts any round trip
def _restore_the_tables():
    with ExitStack() as stack:
        for table in (FAMILIES, LOSSES, _LINKS, RULES, OPERATION.cases):
            stack.enter_context(mock.patch.dict(table))
        yield


def follow(recipe):
    namespace = {"__name__": __name__}
    with quietly():
        exec(RECIPES["Recipes"] + RECIPES[recipe], namespace)
    return SimpleNamespace(**namespace)


@pytest.mark.parametrize("recipe", [name for name in RECIPES if name != "Recipes"])
def test_the_decision_is_saved_with_all_that_it_can_do(recipe, tmp_path):
    decision = follow(recipe).decision
    decision.to_netcdf(tmp_path / "decision.nc", draws=True)
    loaded = bd.load(tmp_path / "decision.nc")
    for copy in (loaded, bd.decide(loaded.predictive, loaded.loss)):
        xr.testing.assert_allclose(copy.choice, decision.choice)
        xr.testing.assert_allclose(copy.uncertainty(), decision.uncertainty())
        assert_allclose(copy.total_loss(random_seed=0), decision.total_loss(random_seed=0))


def test_a_family(tmp_path):
    made = follow("A family")
    mu = np.outer(made.x, made.slope)
    orders = [
        optimize.brentq(lambda y, m=m: stats.gumbel_r.cdf(y, m, 2).mean() - 0.9, -9, 19) for m in mu
    ]
    assert_allclose(made.decision.choice, orders, 1e-7)
    assert_allclose(
        reloaded(made.fit, tmp_path).forecast({"x": made.x}).quantile(0.9), orders, 1e-7
    )

    y = stats.gumbel_r.ppf((np.arange(20_000) + 0.5) / 20_000, 0, 2)

    def cost(order):
        return np.maximum(9 * (y - order), order - y).mean()

    regret = np.mean([cost(orders[2] - m) for m in mu[2]]) - cost(stats.gumbel_r.ppf(0.9, 0, 2))
    assert_allclose(made.decision.uncertainty().value_of_parameters[2], regret, 0.01)


def test_a_family_of_counts():
    made = follow("A family of counts")
    exact = stats.geom(special.expit(np.outer(made.x, made.slope)))
    forecast = made.decision.predictive
    for y in (0, 0.5, 1, 2.5):
        assert_allclose(forecast.cdf(y), exact.cdf(y).mean(axis=1))
    levels = np.array([exact.cdf(k).mean(axis=1) for k in range(99)])
    assert_allclose(made.decision.choice, (levels < 0.9).sum(axis=0))


def test_a_link_that_a_model_is_read_with_is_taken_for_no_other(monkeypatch):
    made = follow("A link")
    with pm.Model() as model:
        z = pm.Normal("slope") * pm.Data("x", made.x)
        pm.Binomial("y", 5, 1 - pm.math.exp(-pm.math.exp(z)), observed=[1, 3, 5])

    def answers():
        fit = bd.Fit(model, made.posterior)
        return [*fit.forecast().mean().values, fit.find_mle().params["slope"].item()]

    with quietly():
        expected = answers()
        monkeypatch.setattr(
            links, "_symmetric_link", lambda p: (made.CLogLog, pm.math.log(-pm.math.log(1 - p)))
        )
        assert_allclose(answers(), expected, 1e-6)


def test_a_loss():
    made = follow("A loss")
    mu, rate = np.outer(made.x, made.slope), 0.5
    best = -np.log(np.exp(-rate * mu + rate**2 / 2).mean(axis=1)) / rate
    assert_allclose(made.decision.choice, best, atol=1e-4)
    # Knowing the draw leaves a loss of rate² / 2.
    regret = rate * (mu.mean(axis=1) - best) - rate**2 / 2
    assert_allclose(made.decision.uncertainty().value_of_parameters, regret, 0.02)


@pytest.mark.parametrize(
    ("recipe", "chance"),
    [
        ("A source", lambda x, slope: special.expit(np.outer(x, slope))),
        ("A link", lambda x, slope: stats.gumbel_l.cdf(np.outer(x, slope))),
        ("An operation", lambda x, slope: special.expit(np.outer(np.minimum(x, x[::-1]), slope))),
    ],
)
def test_class_probabilities(recipe, chance):
    made = follow(recipe)
    p = chance(made.x, made.slope)
    assert_allclose(made.decision.outcome_probability[:, 1], p.mean(axis=1))
    assert_allclose(made.decision.uncertainty().p_optimal[:, 1], (p >= 0.5).mean(axis=1))


def test_a_fit_with_the_operation_is_saved(tmp_path):
    made = follow("An operation")
    saved = reloaded(made.fit, tmp_path).predictive({"pairs": made.pairs})
    assert_allclose(saved.mean(), made.decision.outcome_probability)

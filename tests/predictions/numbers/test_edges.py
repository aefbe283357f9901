"""Models at the edge of what a family or a workflow assumes."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayesdec as bd
from tests.fits import fit_with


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


@pytest.mark.parametrize("accelerate", [True, False])
@pytest.mark.usefixtures("kernels_for_any_job")
def test_many_zero_inflated_counts_agree_with_their_summed_masses(accelerate):
    rng, x = np.random.default_rng(0), np.linspace(-2, 2, 80)
    b, c = rng.normal(1, 0.1, (2, 400))
    with pm.Model() as model:
        data = pm.Data("x", x)
        share, mean = pm.math.sigmoid(pm.Normal("c") * data), pm.math.exp(1 + pm.Normal("b") * data)
        pm.ZeroInflatedNegativeBinomial("y", share, mean, 8, observed=np.zeros(80))
    counts = np.arange(400)[:, None, None]
    shares, means = 1 / (1 + np.exp(-np.outer(c, x))), np.exp(1 + np.outer(b, x))
    own = stats.nbinom.pmf(counts, 8, 8 / (8 + means))
    masses = (shares * own + (1 - shares) * (counts == 0)).mean(axis=1)  # (count, row)
    order = (masses.cumsum(0) < 0.8).sum(0)
    miss = counts[:, 0] - order

    with bd.set_options(accelerate=accelerate):
        forecast = fit_with(model, b=b, c=c).forecast()
        decision = bd.decide(forecast, bd.LossFunction.linear(under=4, over=1))
        listed = bd.decide(forecast, bd.LossFunction(lambda y, a: np.abs(y - a) ** 1.5, [0, 3]))
        np.testing.assert_allclose(forecast.cdf(2), masses[:3].sum(0), 1e-10)
    np.testing.assert_array_equal(decision.choice, order)
    np.testing.assert_allclose(
        decision.expected_loss, (masses * np.maximum(4 * miss, -miss)).sum(0), 1e-9
    )
    np.testing.assert_allclose(listed.expected_loss[:, 0], counts[:, 0, 0] ** 1.5 @ masses, 1e-9)


@pytest.mark.parametrize("law", [stats.poisson, stats.norm])
def test_the_best_amount_for_all_rows_balances_their_priced_tails(law):
    means, under = np.array([[3.0, 40, 11, 25]]), np.array([1.0, 0.5, 9, 2])
    forecast = bd.Forecast.from_distribution(law(means))
    table = bd.compare({"bayes": forecast}, bd.LossFunction.linear(under, 1)).table
    tried = np.arange(0, 50, 1 if law is stats.poisson else 1e-4)[:, None]
    slope = (law(means).cdf(tried) - under * law(means).sf(tried)).sum(axis=1)
    found = float(table.index[-1].removeprefix("always "))
    assert found == pytest.approx(tried[np.argmax(slope > 0), 0], abs=2e-4)


def test_the_best_amount_for_all_rows_may_lie_between_whole_choices():
    forecast = bd.Forecast.from_distribution(stats.norm(np.array([[3.0, 4.0]])))
    table = bd.compare({"bayes": forecast}, bd.LossFunction.linear(1, 1)).table
    assert table.index[-1] == "always 3.5"

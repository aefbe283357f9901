import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesdec as bd
from tests.fits import coin_model, line_model
from tests.helpers import TINY_X, TINY_Y, p1, refuses

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
AXIS = np.linspace(-8, 10, 91)
NEW = [-1, 0.5, 3]
PREDICTIVE = [0.153600171269, 0.696151570672, 0.978828581392]


def test_a_grid_posterior_matches_quadrature():
    fit = bd.fit_grid(line_model(), bd.grid(b0=AXIS, b1=AXIS))
    assert_allclose(p1(fit.predictive({"x": NEW})), PREDICTIVE, atol=1e-6)
    assert_allclose(fit.summary()["mean"], [-0.0648127514672, 2.13686612768], atol=1e-6)
    assert_allclose(fit.find_map().params.to_array(), [0, 1.6], atol=1e-12)
    assert_allclose(fit.find_mle().params.to_array(), [0, 1.8], atol=1e-12)
    assert fit.predictive().kind == "exact"


def test_vector_parameters_are_matched_by_component():
    with pm.Model(coords={"term": ["one", "x"]}) as model:
        x = pm.Data("X", np.c_[np.ones(12), TINY_X])
        pm.Bernoulli("y", logit_p=x @ pm.Normal("b", 0, 2.5, dims="term"), observed=TINY_Y)
    uneven = np.sinh(np.linspace(-2.5, 3, 150))
    fit = bd.fit_grid(model, bd.grid(b={"x": uneven, "one": AXIS}))
    assert_allclose(p1(fit.predictive(np.c_[np.ones(3), NEW])), PREDICTIVE, atol=1e-4)
    listed = fit.predictive([[1, 2]], using=bd.grid(b=[[0, 0], [-2, 1]]))
    assert_allclose(listed.draws(), 0.5)


def test_uneven_spacing_moves_neither_the_mean_nor_the_map():
    fit = bd.fit_grid(coin_model(2, 2, [1, 1, 1, 0]), bd.grid(p=np.linspace(0, 1, 1001) ** 3))
    assert_allclose(p1(fit.predictive()), 0.625, atol=1e-5)
    assert_allclose(fit.find_map().params["p"], 2 / 3, atol=2e-3)


def test_the_end_of_the_support_is_no_edge():
    fit = bd.fit_grid(coin_model(1, 1, [1, 1, 1]), bd.grid(p=np.linspace(0, 1, 51)))
    assert_allclose(p1(fit.predictive()), 0.8, atol=5e-4)
    assert fit.find_mle().params["p"] == 1


def test_a_discrete_hypothesis():
    with pm.Model() as model:
        h = pm.Categorical("h", [0.5, 0.3, 0.2])
        pm.Bernoulli("y", pt.as_tensor([0.1, 0.5, 0.9])[h], observed=[1, 1])
    fit = bd.fit_grid(model, bd.grid(h=[0, 1, 2]))
    assert_allclose(fit.posterior, np.array([0.005, 0.075, 0.162]) / 0.242)
    assert fit.find_map().params["h"] == 2


def test_mass_on_the_edge_of_a_few_values_gives_a_warning():
    with pytest.warns(bd.BayesdecWarning, match=r"edge in \['b1'\]"):
        fit = bd.fit_grid(line_model(), bd.grid(b0=AXIS, b1=np.linspace(-1, 1, 5)))
    with pytest.warns(bd.BayesdecWarning, match="MLE lies on the grid's edge"):
        fit.find_mle()


@pytest.mark.parametrize(
    ("axis", "match"),
    [
        (np.linspace(-3, 3, 61), "above the grid's edge at 3"),
        (np.linspace(9.9, 14, 4001), "below the grid's edge at 9.9"),
        (np.linspace(-93, 107, 11), "too coarse"),
    ],
)
def test_a_grid_that_misses_the_posterior_is_refused(axis, match):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, 100), 1, observed=[9.0, 10.0, 11.0])
    with refuses(match):
        bd.fit_grid(model, bd.grid(mu=axis))


def test_truths_are_labelled_by_their_parameters():
    fit = bd.fit_grid(line_model(), bd.grid(b0=AXIS[::5], b1=AXIS[::5]))
    table = bd.risk_table(fit.predictive(), fit.candidates(), "log")
    assert table.values.index.names == ["b0", "b1"]
    assert table.bayes_rule(fit) == "bayes"
    normal = stats.norm(0, 2.5)
    for prior in ({"b1": normal, "b0": normal}, stats.multivariate_normal([0, 0], 6.25)):
        assert_allclose(table.bayes_risk(prior), table.bayes_risk(fit.prior))


def test_bad_grids_are_named():
    with refuses(r"lacks \['b1'\]"):
        bd.fit_grid(line_model(), bd.grid(b0=AXIS))
    with refuses(r"no parameters \['c'\]"):
        bd.Fit(line_model()).predictive(using=bd.grid(b0=0, b1=1, c=[2, 3]))
    with refuses("zero at every point"):
        bd.fit_grid(coin_model(2, 2, [1]), bd.grid(p=[2.0, 3.0]))
    with refuses("repeats"):
        bd.grid(a=[1, 1])
    with refuses("1,000,000,000,000 points.*max_memory"):
        bd.grid(**{name: np.arange(1000) for name in "abcd"})

"""A fit keeps the labels and weights of its draws."""

import pymc as pm
import pytest
import xarray as xr

import bayesdec as bd
from tests.core.test_labelled_draws import SHUFFLED, P, times_p
from tests.fits import reloaded
from tests.helpers import quietly


def test_a_fit_uses_the_weights_of_its_draws():
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=[0, 1])
    draws = xr.Dataset({"p": ("draw", [0.2, 0.4])}, {"weight": ("draw", [0.9, 0.1])})
    with quietly():
        for predictive in (
            bd.Fit(model).predictive(using=draws),
            bd.Fit(model, draws).predictive(),
        ):
            assert predictive.mean()[0, 1] == pytest.approx(0.22)


def test_a_fits_draws_keep_their_labels_also_when_saved(tmp_path):
    with pm.Model() as model:
        pm.Bernoulli("y", pm.Beta("p", 2, 2), observed=[0, 1])
    with quietly():
        fit = bd.Fit(model, P.to_dataset(name="p"))
    for each in (fit, reloaded(fit, tmp_path)):
        assert times_p(each.predictive(), SHUFFLED) == pytest.approx((P**2).mean().item())
    assert fit.predictive().draws()["draw"].equals(P["draw"])

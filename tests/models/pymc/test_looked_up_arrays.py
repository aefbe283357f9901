"""Arrays that the rows look up: group-level predictors, nested groups, and censored rows."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayesdec as bd
from tests.fits import fit_with
from tests.helpers import refuses, warns

rng, S = np.random.default_rng(0), 5
COUNTY, STATE, URANIUM = np.arange(48) % 8, np.array([0, 0, 1, 1, 1, 2, 2, 0]), rng.uniform(1, 4, 8)
HOUSES = pd.DataFrame(
    {
        "county": np.array(list("abcdefgh"))[COUNTY],
        "state": np.array(["MN", "WI", "IA"])[STATE[COUNTY]],
        "uranium": URANIUM[COUNTY],
        "radon": rng.normal(size=48),
    }
)
SLOPE, TAU, OUTER = rng.uniform(0.3, 1, (3, S))
OWN, OF_STATE = rng.normal(size=(S, 8)), rng.normal(size=(S, 3))


def radon(mean, centred, inputs=HOUSES, **draws):
    with pm.Model() as model:
        mean, tau = mean(), pm.HalfNormal("tau")
        level = (
            pm.Normal("own", mean, tau, shape=8)
            if centred
            else mean + tau * pm.Normal("own", shape=8)
        )
        pm.Normal("y", level[COUNTY], 0.5, observed=HOUSES["radon"])
    return fit_with(model, inputs=inputs, tau=TAU, own=OWN, **draws)


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("hold", [np.log, lambda u: pm.math.log(pm.Data("u", u))])
def test_a_group_level_predictor(hold, centred, saved, tmp_path):
    fit = radon(lambda: pm.Normal("slope") * hold(URANIUM), centred, slope=SLOPE)
    if saved:
        fit.to_netcdf(tmp_path / "fit.nc", using="bayes")
        fit = bd.load(tmp_path / "fit.nc")
    known = OWN[:, 2] if centred else SLOPE * np.log(URANIUM[2]) + TAU * OWN[:, 2]
    rows = pd.DataFrame({"county": ["c", "new"], "uranium": [URANIUM[2], 2.5]})
    expected = [
        stats.norm.cdf(1, known, 0.5),
        stats.norm.cdf(1, SLOPE * np.log(2.5), np.hypot(TAU, 0.5)),
    ]
    assert_allclose(fit.forecast(rows, new_groups="marginalize").cdf(1), np.mean(expected, axis=1))
    assert_allclose(fit.forecast({"county": ["c"]}).mean(), known.mean())
    with refuses("disagree"):
        fit.forecast(rows.assign(uranium=2.5), new_groups="marginalize")
    with refuses("unseen"):
        fit.forecast(rows[["county"]], new_groups="marginalize")
    with refuses("marginalize"):
        fit.forecast(rows)


@pytest.mark.parametrize("centred", [False, True])
def test_nested_groups(centred):
    def mean():
        return pm.Normal("of_state", 0, pm.HalfNormal("outer"), shape=3)[STATE]

    fit = radon(mean, centred, outer=OUTER, of_state=OF_STATE)
    rows = pd.DataFrame({"county": ["c", "new", "newer"], "state": ["WI", "IA", "OH"]})
    known = OWN[:, 2] if centred else OF_STATE[:, 1] + TAU * OWN[:, 2]
    means, variances = (
        [known, OF_STATE[:, 2], 0 * TAU],
        np.array([0 * TAU, TAU**2, TAU**2 + OUTER**2]),
    )
    expected = stats.norm.cdf(1, means, np.sqrt(variances + 0.25)).mean(1)
    assert_allclose(fit.forecast(rows, new_groups="marginalize").cdf(1), expected)
    with refuses("disagree"):
        fit.forecast({"county": ["c"], "state": ["MN"]})


def test_a_predictor_that_the_table_lacks_is_asked_for():
    fit = radon(lambda: pm.Normal("slope") * URANIUM, True, HOUSES[["county"]], slope=SLOPE)
    with refuses("has that predictor or the outer group as a column"):
        fit.forecast({"county": ["new"]}, new_groups="marginalize")


@pytest.mark.parametrize("early", [False, True])
def test_censored_rows_in_a_potential(early):
    table = HOUSES.assign(
        load=rng.uniform(0, 2, 48), hours=rng.weibull(2, 48), running=np.arange(48) % 5 == 0
    )
    load, hours, running = (table[name].to_numpy() for name in ("load", "hours", "running"))
    with pm.Model() as model:
        b, own = pm.Normal("slope"), pm.Normal("own", shape=8)

        def location(rows):
            return b * load[rows] + own[COUNTY[rows]] if early else (b * load + own[COUNTY])[rows]

        pm.Gumbel("y", location(~running), 0.5, observed=np.log(hours[~running]))
        pm.Potential(
            "later",
            pm.math.log1mexp(
                pm.logcdf(pm.Gumbel.dist(location(running), 0.5), np.log(hours[running]))
            ),
        )
    fit = fit_with(model, inputs=table, slope=SLOPE, own=OWN)
    forecast = fit.forecast({"load": [1.2], "county": ["d"]})
    assert_allclose(
        forecast.cdf(2), stats.gumbel_r.cdf(np.log(2), 1.2 * SLOPE + OWN[:, 3], 0.5).mean()
    )
    assert fit.forecast().obs.equals(table.index[~running])
    with warns("which of these rows were censored"):
        bd.evaluate(bd.decide(forecast, bd.LossFunction.absolute()), [1.0])


def test_the_flag_of_the_observed_rows_is_not_taken_for_the_intercept():
    table = pd.DataFrame(
        {"x": rng.normal(size=30), "y": rng.normal(size=30), "seen": [1, 1, 0] * 10}
    )
    X, seen = np.column_stack([np.ones(30), table["x"]]), table["seen"].to_numpy() == 1
    with pm.Model() as model:
        mean = (X * pm.Normal("b", shape=2)).sum(axis=1)
        pm.Logistic("y", mean[seen], 1, observed=table["y"][seen])
        pm.Potential("later", -pm.math.log1pexp(table["y"].to_numpy()[~seen] - mean[~seen]))
    forecast = fit_with(model, inputs=table, b=np.array([[1.0, 2.0]] * 4)).forecast(table)
    assert_allclose(forecast.mean(), 1 + 2 * table["x"])

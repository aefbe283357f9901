"""Forecasts come in the units of the table's column, through every tool."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit

import bayesdec as bd
from tests.fits import echo, fit_with, means, reloaded
from tests.helpers import quietly, refuses

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
rng = np.random.default_rng(0)
TRAIN = pd.DataFrame({"x": rng.uniform(1, 2, 30), "rent": rng.uniform(0.1, 0.9, 30)})
NEW = pd.DataFrame({"x": [1.2, 1.9]})
B = np.array([0.1, 0.2, 0.4])
MU = np.outer(B, NEW.x)  # (draw, obs)
MEAN, SD = TRAIN.rent.mean(), TRAIN.rent.std()

# What the model observes, and the way back.
SCALES = {
    "z-score": (lambda y: (y - MEAN) / SD, lambda v: MEAN + SD * v),
    "negated": (lambda y: 3 - 2 * y, lambda v: (3 - v) / 2),
    "log": (np.log, np.exp),
    "log10": (lambda y: np.log10(y) + 2, lambda v: 10 ** (v - 2)),
    "log1p": (np.log1p, np.expm1),
    "shifted log": (lambda y: np.log(y + 0.37), lambda v: np.exp(v) - 0.37),
    "root": (np.sqrt, lambda v: np.maximum(v, 0) ** 2),
    "logit": (logit, expit),
}


def regression(y, family=None, inputs=TRAIN, **options):
    with pm.Model() as model:
        mu = pm.Normal("b") * TRAIN.x.to_numpy()
        family(mu, np.asarray(y)) if family else pm.Normal("y", mu, 0.3, observed=np.asarray(y))
    return fit_with(model, inputs=inputs, b=B, **options)


def outcomes(back, noise):
    """Evenly spread outcomes of every draw, (sample, obs)."""
    quantiles = noise.ppf((np.arange(100_000) + 0.5) / 100_000)
    return back(MU + quantiles[:, None, None]).reshape(-1, 2)


@pytest.mark.parametrize("scale", SCALES)
def test_a_listed_scale_is_undone_live_and_saved(scale, tmp_path):
    forward, back = SCALES[scale]
    fit, y = regression(forward(TRAIN.rent)), outcomes(back, stats.norm(0, 0.3))
    forecast = fit.forecast(NEW)
    forecast.to_netcdf(tmp_path / "forecast.nc")
    for each in (
        forecast,
        reloaded(fit, tmp_path).forecast(NEW),
        bd.load(tmp_path / "forecast.nc"),
    ):
        assert "in units of 'rent'" in repr(each)
        assert_allclose(each.mean(), y.mean(0), rtol=1e-3)
        assert_allclose(each.quantile(0.9), np.quantile(y, 0.9, axis=0), rtol=1e-3)
        assert_allclose(each.cut([0.5]).mean()[:, 0], (y <= 0.5).mean(0), atol=1e-4)
    order = bd.decide(forecast, bd.LossFunction.linear(under=4, over=1))
    miss = y - np.quantile(y, 0.8, axis=0)
    expected = np.maximum(4 * miss, -miss).mean(0)
    assert_allclose(order.to_dataframe()["expected_loss"], expected, rtol=1e-3)


def test_a_root_below_zero_is_an_outcome_of_zero():
    forecast = regression(np.sqrt(TRAIN.rent)).forecast(NEW)
    assert_allclose(forecast.cdf(0), stats.norm(MU, 0.3).cdf(0).mean(0))
    assert_allclose(forecast.quantile(0.01), 0, atol=1e-12)


def student(mu, y):
    pm.StudentT("y", nu=5, mu=mu, sigma=0.3, observed=y)


def test_the_exponential_of_a_student_t_has_quantiles_but_no_mean():
    forecast = regression(np.log(TRAIN.rent), student).forecast(NEW)
    y = outcomes(np.exp, stats.t(5, 0, 0.3))
    assert_allclose(forecast.quantile(0.9), np.quantile(y, 0.9, axis=0), rtol=1e-3)
    with quietly():
        assert np.isposinf(forecast.mean()).all()
    with refuses("has no mean"):
        bd.decide(forecast, bd.LossFunction.squared())


def test_a_count_may_be_shifted_or_negated():
    train = TRAIN.assign(nights=np.arange(30) % 7 + 1)

    def poisson(mu, y):
        pm.Poisson("y", 9 * mu, observed=y)

    rate = stats.poisson(9 * MU)
    forecast = regression(train.nights - 1, poisson, train).forecast(NEW)
    assert_allclose(forecast.cdf(3), rate.cdf(2).mean(0))
    forecast = regression(10 - train.nights, poisson, train).forecast(NEW)
    assert_allclose(forecast.cdf(6), rate.sf(3).mean(0))
    assert not (forecast.quantile(0.7) % 1).any()
    with refuses("for a count"):
        regression(2 * train.nights, poisson, train, units="nights")


def test_a_column_that_equals_the_observed_values_gives_the_units_unless_another_is_named():
    train = TRAIN.assign(logged=np.log(TRAIN.rent))
    assert_allclose(means(regression(train.logged, inputs=train), NEW), MU.mean(0))
    named = regression(train.logged, inputs=train, units="rent")
    assert_allclose(means(named, NEW), np.exp(MU + 0.045).mean(0))


@pytest.mark.parametrize(
    ("y", "units", "match"),
    [
        (np.log(TRAIN.rent), None, r"\['rent', 'cents'\].*units='rent'"),
        (TRAIN.rent**0.3, "rent", "none of the formulas"),
        (TRAIN.rent, "rnet", "must name a column"),
        (TRAIN.rent, ["rent"], "must name one column"),
    ],
)
def test_units_that_are_not_known_are_refused(y, units, match):
    with refuses(match):
        regression(y, inputs=TRAIN.assign(cents=100 * TRAIN.rent), units=units)


def test_a_class_has_no_units_and_units_need_a_table():
    with refuses("is a class"):
        regression(
            TRAIN.rent > 0.5, lambda mu, y: pm.Bernoulli("y", logit_p=mu, observed=y), units="rent"
        )
    with refuses("`units`.*`inputs`"):
        echo(TRAIN.x, None, units="rent")


def test_a_new_group(tmp_path):
    train = TRAIN.assign(town=list("abc") * 10)
    with pm.Model() as model:
        effect = pm.Normal("u", 1, pm.HalfNormal("sd"), shape=3)
        pm.Normal("y", effect[np.arange(30) % 3], 0.3, observed=np.log(train.rent))
    fit = fit_with(model, inputs=train, u=[[0.0, 1, 2]], sd=[0.4])
    expected = stats.lognorm([0.5, 0.3], scale=np.exp([1, 2]))
    for each in (fit, reloaded(fit, tmp_path)):
        forecast = each.forecast({"town": ["z", "c"]}, new_groups="marginalize")
        assert_allclose(forecast.mean(), expected.mean(), rtol=1e-5)
        assert_allclose(forecast.quantile(0.9), expected.ppf(0.9), rtol=1e-5)


def on_grid(data, rent):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), 0.5, observed=np.log(rent))
    return bd.fit_grid(model, bd.grid(mu=np.linspace(-3, 2, 201)), inputs=data)


def test_plug_ins_leave_one_out_and_folds_are_judged_on_the_raw_column():
    fit, logs = on_grid(TRAIN, TRAIN.rent), np.log(TRAIN.rent)
    assert_allclose(fit.forecast(NEW, using="mle").quantile(0.5), np.exp(logs.mean()), rtol=0.013)
    medians = np.exp((logs.sum() - logs) / 29)
    decision = bd.decide(fit.loo_forecast(), bd.LossFunction.absolute())
    assert_allclose(decision.choice, medians, rtol=1e-6)
    realized = bd.evaluate(decision, TRAIN.rent).realized_loss
    assert_allclose(realized, np.abs(TRAIN.rent - medians).mean(), rtol=1e-5)
    first, second = np.arange(15), np.arange(15, 30)
    folds = bd.cross_validate(on_grid, TRAIN, TRAIN.rent, cv=[(first, second), (second, first)])
    expected = np.exp([logs[15:].mean(), logs[:15].mean()]).repeat(15)
    assert_allclose(folds["bayes"].quantile(0.5), expected, rtol=1e-6)


def test_a_formula_names_its_units_and_its_listed_terms_are_saved(tmp_path):
    model = bmb.Model("np.log(rent) ~ 0 + log(x) + I(x ** 2) + offset(np.sqrt(x))", TRAIN)
    fit = fit_with(model, sigma=[0.2], **{"log(x)": [2.0], "I(x ** 2)": [-1.0]})
    expected = np.exp(2 * np.log(NEW.x) - NEW.x**2 + np.sqrt(NEW.x) + 0.02)
    for each in (fit, reloaded(fit, tmp_path)):
        assert_allclose(means(each, NEW), expected)
    with refuses("formula's response"):
        bd.Fit(bmb.Model("np.cbrt(rent) ~ x", TRAIN))


def test_units_for_a_formula_on_a_computed_column():
    model = bmb.Model("logged ~ 0 + x", TRAIN.assign(logged=np.log(TRAIN.rent)))
    fit = fit_with(model, units="rent", x=B, sigma=[0.3] * 3)
    assert_allclose(means(fit, NEW), np.exp(MU + 0.045).mean(0))


@pytest.mark.parametrize(
    "scale", [lambda y: np.log10(y + 1), lambda y: np.log1p(y / 0.37), np.sqrt]
)
def test_the_zeros_of_a_hurdle_stay_zeros(scale):
    def hurdle(mu, y):
        pm.HurdleGamma("y", 0.7, alpha=4, beta=8 / mu, observed=y)

    train = TRAIN.assign(rent=TRAIN.rent * (np.arange(30) % 3 > 0))
    forecast = regression(scale(train.rent), hurdle, train).forecast(NEW)
    assert_allclose(forecast.cdf(0), 0.3)
    score = bd.evaluate(bd.decide(forecast, bd.LossFunction.absolute()), [0, 0])
    assert_allclose(score.log_loss, -np.log(0.3))


def test_units_that_may_rest_on_a_constant_column_hold_only_while_it_does():
    train = TRAIN[["x"]].assign(n=20, passed=np.arange(30) % 9)

    def binomial(mu, y):
        pm.Binomial("failed", train.n.to_numpy(), logit_p=mu, observed=y)

    fit = regression(20 - train.passed, binomial, train)
    assert_allclose(means(fit, NEW.assign(n=20)), 20 * expit(-MU).mean(0))
    with refuses("'n' was the same in every training row"):
        fit.forecast(NEW.assign(n=10))


def test_folds_take_their_units_from_the_outcomes_that_they_are_given():
    first, second = np.arange(15), np.arange(15, 30)
    folds = bd.cross_validate(
        on_grid, TRAIN[["x"]], TRAIN.rent, cv=[(first, second), (second, first)]
    )
    assert_allclose(folds["bayes"].quantile(0.5)[0], np.exp(np.log(TRAIN.rent[15:]).mean()), 1e-6)


def test_a_formula_whose_response_was_prepared():
    def logged(rows):
        return rows.assign(rent=np.log(rows["rent"]))

    model = bmb.Model("rent ~ 0 + x", logged(TRAIN))
    fit = fit_with(model, inputs=TRAIN, prepare=logged, x=B, sigma=[0.3] * 3)
    assert_allclose(means(fit, NEW), np.exp(MU + 0.045).mean(0))

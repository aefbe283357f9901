"""Forecasts of fitted models: raw tables, new groups, grids, held-out rows and Bambi."""

import bambi as bmb
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.api as sm
import xarray as xr
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from sklearn.model_selection import KFold

import bayesdec as bd
from tests.fits import fit_with
from tests.helpers import even_draws, quietly, refuses

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {"x": RNG.normal(2, 1, 40), "g": np.tile(list("abcd"), 10), "n": RNG.integers(9, 20, 40)}
)
TABLE["y"] = RNG.poisson(np.exp(0.5 * TABLE.x)).clip(max=9)
NEW = pd.DataFrame({"x": [1.0, 3.0], "g": ["b", "d"], "n": [10, 30]}, index=["p", "q"])
CODES = np.tile(np.arange(4), 10)


def regression(table=TABLE):
    with pm.Model() as model:
        b, z = pm.Normal("b", 0, 5, shape=2), ((table.x - 2) / 3).to_numpy()
        pm.Poisson("y", table.n.to_numpy() * pm.math.exp(b[0] + b[1] * z), observed=table.y)
    return model


def test_the_mle_of_a_raw_table_is_statsmodels():
    glm = sm.GLM(TABLE.y, sm.add_constant(TABLE.x), sm.families.Poisson(), exposure=TABLE.n).fit()
    forecast = bd.Fit(regression(), inputs=TABLE).forecast(NEW, "mle")
    assert_allclose(forecast.mean(), glm.predict(sm.add_constant(NEW.x), exposure=NEW.n), 1e-6)
    assert list(forecast.obs) == ["p", "q"]


@pytest.mark.parametrize("trials", [TABLE.n, 12])
def test_a_binomial_needs_its_trials_only_for_a_forecast(trials):
    table = TABLE.assign(n=trials)
    with pm.Model() as model:
        pm.Binomial(
            "y", table.n.to_numpy(), logit_p=pm.Normal("b") * table.x.to_numpy(), observed=table.y
        )
    fit = fit_with(model, inputs=table, b=[0.3])
    assert_allclose(fit.predictive(NEW[["x"]]).mean()[:, 1], special.expit(0.3 * NEW.x))
    with quietly():
        assert_allclose(fit.forecast(NEW).mean(), NEW.n * special.expit(0.3 * NEW.x))
    with refuses("'n'"):
        fit.forecast(NEW[["x"]])


def test_a_rate_that_the_data_drive_to_zero_has_no_mle():
    with pm.Model() as model:
        pm.Poisson(
            "y",
            pm.math.exp(pm.Normal("a", shape=2)[pm.Data("g", [0, 0, 1, 1])]),
            observed=[0, 0, 3, 4],
        )
    with pytest.raises(bd.NoEstimateError):
        bd.Fit(model).forecast(using="mle")
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", shape=2)[pm.Data("g", [0, 0])], 1, observed=[1, 2])
    assert_allclose(bd.Fit(model).forecast({"g": [0]}, "mle").mean(), 1.5)
    with pytest.raises(bd.NoEstimateError, match="no single MLE prediction"):
        bd.Fit(model).forecast({"g": [1]}, "mle")


@pytest.mark.parametrize(
    ("observed", "frozen"),
    [
        (lambda eta: (pm.Normal, eta, 0.1), lambda eta: stats.norm(eta, 0.1)),
        (lambda eta: (pm.Normal, pm.math.exp(eta), 1), lambda eta: stats.norm(np.exp(eta), 1)),
        (lambda eta: (pm.Poisson, pm.math.exp(eta)), lambda eta: stats.poisson(np.exp(eta))),
        (
            lambda eta: (pm.Gamma, 3, pm.math.exp(-eta)),
            lambda eta: stats.gamma(3, scale=np.exp(eta)),
        ),
    ],
)
def test_a_new_groups_effect_is_integrated(observed, frozen):
    with pm.Model() as model:
        effects = pm.Normal("u", 0, pm.HalfNormal("tau"), shape=4)
        distribution, *arguments = observed(effects[CODES] + pm.Normal("b") * TABLE.x.to_numpy())
        distribution("y", *arguments, observed=TABLE.y + 1)
    tau, u = np.array([0.4, 0.8]), RNG.normal(size=(2, 4))
    fit = fit_with(model, inputs=TABLE.assign(y=TABLE.y + 1), tau=tau, u=u, b=[0.5, 0.5])
    forecast = fit.forecast(NEW.assign(g=["b", "new"]), new_groups="marginalize")

    def averaged(f):
        new = integrate.quad(
            lambda z: stats.norm.pdf(z) * f(frozen(1.5 + tau * z)).mean(), -9, 9, limit=200
        )
        return [f(frozen(0.5 + u[:, 1])).mean(), new[0]]

    assert_allclose(forecast.cdf(2), averaged(lambda d: d.cdf(2)), 1e-4)
    assert_allclose(forecast.mean(), averaged(lambda d: d.mean()), 1e-4)
    decision = bd.decide(forecast, bd.LossFunction.squared())
    assert_allclose(
        decision.expected_loss + decision.choice**2,
        averaged(lambda d: d.var() + d.mean() ** 2),
        1e-4,
    )
    together = fit.forecast(NEW.iloc[[1] * 30].assign(g="new"), new_groups="marginalize")
    total = bd.decide(together, bd.LossFunction(lambda y, _: y, ["sum"])).total_loss(
        draws=4000, random_seed=0
    )
    assert_allclose(total.mean(), 30 * forecast.mean()[1], 0.06)
    assert total.std() > 10 * np.sqrt(decision.expected_loss[1])  # the rows share their effect


def rate_model(y):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 0.2), observed=y)
    return model


def test_left_out_rows_have_the_conjugate_forecast():
    y, grid = np.array([7, 12, 9, 10, 8, 11, 14, 6]), bd.grid(rate=np.linspace(0.01, 30, 600))
    exact = stats.nbinom(2 + y.sum() - y, 7.2 / 8.2)
    assert_allclose(bd.fit_grid(rate_model(y), grid).loo_forecast().cdf(y), exact.cdf(y), 1e-6)
    loo = fit_with(
        rate_model(y), rate=even_draws(stats.gamma(2 + y.sum(), scale=1 / 8.2))
    ).loo_forecast()
    assert_allclose(loo.cdf(y), exact.cdf(y), 0.01)
    assert loo.pareto_k.max() < 0.7 and isinstance(loo.cut([9]), bd.LooPredictive)
    held_out = bd.cross_validate(
        lambda _, y: bd.fit_grid(rate_model(y), grid), np.zeros((8, 1)), y, cv=KFold(8)
    )
    assert_allclose(held_out["bayes"].cdf(y), exact.cdf(y), 1e-6)
    assert_allclose(held_out["mle"].mean(), (y.sum() - y) / 7, atol=0.03)


def test_a_censored_row_is_left_out_as_what_was_known_of_it():
    t, failed = np.array([0.5, 1, 2, 2, 1.5]), np.array([1, 1, 0, 0, 1])
    with pm.Model() as model:
        pm.Censored("t", pm.Exponential.dist(pm.Gamma("rate", 4, 2)), None, 2, observed=t)
    loo = bd.fit_grid(model, bd.grid(rate=np.linspace(0.001, 5, 2000))).loo_forecast()
    assert_allclose(loo.mean(), (2 + t.sum() - t) / (4 + failed.sum() - failed - 1), 1e-4)


def test_folds_of_real_outcomes_and_of_new_groups():
    def learner(rows, y):
        with pm.Model() as model:
            u = pm.Normal("u", 0, pm.HalfNormal("tau"), shape=rows.g.nunique())
            pm.Gamma("y", 2, pm.math.exp(-u[pd.factorize(rows.g)[0]]), observed=y)
        return fit_with(model, inputs=rows, tau=[0.5], u=np.zeros((1, rows.g.nunique())))

    with quietly():
        options = {"new_groups": "marginalize", "cv": 2, "random_seed": 0}
        known = bd.cross_validate(learner, TABLE[["g"]], np.exp(TABLE.x), **options)
        new = bd.cross_validate(learner, TABLE[["g"]], np.exp(TABLE.x), groups=TABLE.g, **options)
    assert_allclose(known["bayes"].mean(), 2)
    assert_allclose(new["bayes"].mean(), 2 * np.exp(0.125), 1e-6)


def test_dask_decides_as_one_table_does():
    fit = fit_with(regression(), inputs=TABLE, b=RNG.normal(-1, 0.1, (50, 2)))

    def loss(rows):
        return bd.LossFunction.linear(rows.n, 1)

    found = bd.decide_dask(
        fit, dd.from_pandas(TABLE, npartitions=3), loss, uncertainty=True
    ).compute()
    expected = bd.decide(fit.forecast(TABLE), loss(TABLE)).summary()
    assert_allclose(found, expected[list(found)])
    with refuses("cannot follow the partitions"):
        bd.decide_dask(fit, dd.from_pandas(TABLE, npartitions=3), loss(TABLE))


BAMBI = TABLE.assign(
    r=np.exp(TABLE.x / 2) * RNG.gamma(4, 0.25, 40),
    share=RNG.beta(2, 3, 40),
    cut=np.tile(["none", "right"], 20),
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "family", "mean"),
    [
        ("r ~ x + (1 | g)", "gaussian", lambda p: p["mu"]),
        (bmb.Formula("r ~ x", "sigma ~ x"), "gaussian", lambda p: p["mu"]),
        ("r ~ scale(x)", "t", lambda p: p["mu"]),
        ("r ~ x", "gamma", lambda p: p["mu"]),
        ("r ~ x", "exponential", lambda p: p["mu"]),
        ("censored(r, cut) ~ x", "weibull", lambda p: p["mu"]),
        ("share ~ x", "beta", lambda p: p["mu"]),
        ("y ~ x + offset(np.log(n))", "poisson", lambda p: p["mu"]),
        ("y ~ x + g", "negativebinomial", lambda p: p["mu"]),
        ("p(y, n) ~ x", "binomial", lambda p: p["p"] * NEW.n.to_numpy()),
        ("p(y, 25) ~ x", "beta_binomial", lambda p: p["mu"] * 25),
        (bmb.Formula("y ~ x", "psi ~ g"), "zero_inflated_poisson", lambda p: p["psi"] * p["mu"]),
        ("p(y, n) ~ x", "zero_inflated_binomial", lambda p: p["psi"] * p["p"] * NEW.n.to_numpy()),
        ("y ~ x", "hurdle_poisson", lambda p: p["psi"] * p["mu"] / -np.expm1(-p["mu"])),
        ("y ~ x", "hurdle_gamma", lambda p: p["psi"] * p["mu"]),
        ("y ~ x", "hurdle_lognormal", lambda p: p["psi"] * np.exp(p["mu"] + p["sigma"] ** 2 / 2)),
        (
            "truncated(r, lb=0, ub=1000) ~ x",
            "gaussian",
            lambda p: stats.truncnorm(-p["mu"] / p["sigma"], np.inf, p["mu"], p["sigma"]).mean(),
        ),
    ],
)
def test_bambis_families_agree_with_its_own_predict(formula, family, mean):
    link = {"link": "log"} if family == "gamma" else {}
    model = bmb.Model(formula, BAMBI, family=family, **link)
    with quietly():
        params = bd.Fit(model).find_map(marginal="|" in str(formula)).params
        draws = params.expand_dims(chain=[0], draw=[0])
        forecast = bd.Fit(model, draws).forecast(NEW)
    model.build()
    theirs = model.predict(as_idata(draws), data=NEW, inplace=False).posterior
    found = {name: np.squeeze(theirs[name].values) for name in model.family.likelihood.params}
    assert_allclose(forecast.mean(), mean(found), 1e-6)


def as_idata(draws):
    import arviz as az

    return (
        xr.DataTree.from_dict({"posterior": draws})
        if az.__version__[0] != "0"
        else az.InferenceData(posterior=draws)
    )


def test_bambis_classes_are_shown_the_way():
    with refuses("fit.predictive"):
        bd.Fit(bmb.Model("cut ~ x", BAMBI, family="bernoulli")).forecast(using="map")

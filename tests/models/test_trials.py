"""Aggregated trials give the results of the same trials one a row; so do a matrix's cells."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from scipy.special import expit, softmax

import bayesdec as bd
from tests.fits import fit_with
from tests.helpers import p1, refuses

X = np.array([-1.5, -0.5, 0.0, 0.7, 2.0, 1.0])
COUNTS = {
    2: pd.DataFrame([[9, 1], [5, 3], [2, 2], [3, 9], [0, 6], [0, 0]], columns=["no", "yes"]),
    3: pd.DataFrame(
        [[6, 2, 1], [3, 3, 0], [1, 1, 2], [2, 3, 5], [0, 1, 6], [0, 0, 0]], columns=list("abc")
    ),
}
GRID = bd.grid(b=np.linspace(-3, 5, 33))


def repeated(counts):
    row, outcome = np.nonzero(counts.to_numpy())
    return (np.repeat(each, counts.to_numpy()[row, outcome]) for each in (row, outcome))


def model_of(x, y, k):
    with pm.Model() as model:
        z = pm.Normal("b", 0, 2) * pm.Data("x", x)
        p = pm.math.sigmoid(z) if k == 2 else pm.math.softmax(z[:, None] * np.arange(3), axis=1)
        if y.ndim == 1:
            (pm.Bernoulli if k == 2 else pm.Categorical)("y", p, observed=y)
        elif k == 2:
            pm.Binomial("y", pm.Data("n", y.sum(axis=1)), p, observed=y[:, 1])
        else:
            pm.Multinomial("y", y.sum(axis=1), p, observed=y)
    return model


@pytest.fixture(scope="module", params=[2, 3])
def both(request):
    k, counts = request.param, COUNTS[request.param]
    row, outcome = repeated(counts)
    models = model_of(X, counts.to_numpy(), k), model_of(X[row], outcome, k)
    return counts, models, [bd.fit_grid(model, GRID, counts.columns) for model in models]


def test_predictives_and_estimates(both):
    _, models, fits = both
    assert_allclose(*(fit.predictive({"x": [0.3, -1]}).mean() for fit in fits))
    for find in (bd.Fit.find_map, bd.Fit.find_mle):
        assert_allclose(*(find(bd.Fit(model)).params["b"] for model in models), rtol=1e-9)


def test_the_likelihood_counts_the_orders():
    mle, counts = bd.Fit(model_of(X, COUNTS[2].to_numpy(), 2)).find_mle(), COUNTS[2]
    p = expit(mle.params["b"].item() * X)
    assert_allclose(mle.logp, stats.binom.logpmf(counts["yes"], counts.sum(axis=1), p).sum())


def test_leaving_out_a_row_leaves_out_all_of_its_trials(both):
    counts, _, (fit, _) = both
    rest = model_of(X[1:], counts.to_numpy()[1:], counts.shape[1])
    expected = bd.fit_grid(rest, GRID).predictive({"x": X[:1]}).mean()[0]
    assert_allclose(fit.loo_predictive().mean()[0], expected)
    draws = np.random.default_rng(0).choice(GRID["b"], 8000, p=fit.posterior)
    assert_allclose(fit_with(both[1][0], b=draws).loo_predictive().mean()[0], expected, atol=0.01)


def test_judging_against_a_table_of_counts(both):
    counts, _, fits = both
    (row, outcome), k = repeated(counts), counts.shape[1]
    labels = counts.columns[outcome]
    stakes = np.arange(1.0, 7)[:, None, None] * (1 - np.eye(k)) * [[1], [3], [2]][:k]
    results = []
    for fit, observed, losses in zip(
        fits, [counts.iloc[:, ::-1], labels], [stakes, stakes[row]], strict=True
    ):
        loss, event = bd.LossMatrix(losses).with_reject(1.7), counts.columns[-1]
        candidates = {"bayes": fit.predictive(), "other": fit.predictive(using={"b": 3.0})}
        comparison, decision = (
            bd.compare(candidates, loss, observed),
            bd.decide(fit.predictive(), loss),
        )
        score, curve = bd.evaluate(decision, observed), bd.risk_coverage(decision, observed)
        figures = [score.error_rate, score.coverage, score.selective_risk, curve.aurc, curve.augrc]
        figures.append(curve.threshold_for(risk=12, guarantee=0.8, bounds=(0, 18)))
        results.append(
            [
                *(comparison.table, score.confusion, curve.table, pd.DataFrame(figures)),
                bd.calibration(fit.predictive(), observed, event, bins=3),
                bd.loss_calibration(decision, observed, bins=3),
                bd.decision_curve(fit.predictive(), observed, [0.1, 0.4, 0.7], event),
                bd.compare_selective(candidates, loss, observed, coverage=0.5),
                bd.losses.erm_grid(fit.predictive(), observed).risks.to_frame(),
                pd.DataFrame(repr(comparison).split("\n")[1:]),
            ]
        )
    for aggregated, one_a_row in zip(*results, strict=True):
        assert_frame_equal(aggregated, one_a_row)


def test_procedure_risk_draws_every_trial_anew():
    counts, thetas = np.array([[2, 1], [1, 3]]), bd.grid(b=[-1.0, 0.5, 2])
    row, outcome = repeated(pd.DataFrame(counts))
    with pytest.warns(bd.BayesdecWarning, match="edge"):
        fits = [
            bd.fit_grid(model_of(x, y, 2), thetas) for x, y in [(X[:2], counts), (X[row], outcome)]
        ]
    assert_allclose(*(bd.procedure_risk(fit, data={"x": [1.0]}).values for fit in fits))


def test_counts_are_never_expanded_and_may_have_a_files_header():
    decision = bd.decide(bd.Predictive.from_point([0.2, 0.9]))
    counts = pd.DataFrame({" 1": [10**12, 3 * 10**12], "0": [4 * 10**12, 0]})
    assert bd.evaluate(decision, counts).realized_loss == 1 / 8
    for bad, match in [
        (counts / counts.sum(), "no whole number"),
        (-counts, "negative"),
        (0 * counts, "zero trials"),
        (counts.set_axis(["k", "n"], axis=1), "must cover exactly the outcomes"),
    ]:
        with refuses(match):
            bd.evaluate(decision, bad)


def test_cross_validation_on_counts():
    def learner(data, counts):
        return bd.fit_grid(model_of(data["x"], counts.to_numpy(), 2), GRID, counts.columns)

    held_out = bd.cross_validate(learner, {"x": X}, COUNTS[2], cv=6)["bayes"]
    assert_allclose(held_out.mean(), learner({"x": X}, COUNTS[2]).loo_predictive().mean())


def test_bambis_binomial_and_multinomial():
    table = COUNTS[3][:5].rename(columns={"c": "d"}).assign(x=X[:5], n=COUNTS[3].sum(axis=1))
    row, outcome = repeated(COUNTS[3])
    long = pd.DataFrame({"x": X[row], "y": np.array(list("abc"))[outcome], "c": outcome // 2})
    for formula, family, one_a_row, its_family in [
        ("p(d, n) ~ x", "binomial", "c ~ x", "bernoulli"),
        ("c(a, b, d) ~ x", "multinomial", "y ~ x", "categorical"),
    ]:
        fits = (
            bd.Fit(bmb.Model(formula, table, family=family)),
            bd.Fit(bmb.Model(one_a_row, long, family=its_family)),
        )
        assert_allclose(*(fit.predictive({"x": [0.4]}, "mle").mean() for fit in fits), atol=1e-8)
    assert fits[0].predictive(using="mle").outcomes == ["a", "b", "d"]


@pytest.mark.parametrize("k", [2, 3])
def test_a_matrix_of_labels(k):
    rng = np.random.default_rng(0)
    ability, ease, y = (
        rng.normal(size=(40, 3)),
        rng.normal(size=(40, 2)),
        rng.integers(k, size=(3, 2)),
    )
    with pm.Model(coords={"person": ["Ann", "Bo", "Cy"], "item": ["q1", "q2"]}) as model:
        z = pm.Normal("ability", dims="person")[:, None] + pm.Normal("ease", dims="item")
        family, z = (pm.Bernoulli, z) if k == 2 else (pm.Categorical, z[..., None] * np.arange(3))
        family("y", logit_p=z, observed=y, dims=("person", "item"))
    fit = fit_with(model, ability=ability / 9, ease=ease / 9)
    p = softmax((ability[:, :, None] + ease[:, None])[..., None] / 9 * np.arange(k), axis=-1)
    table = bd.decide(fit.predictive()).to_dataframe()
    assert table.index.names == ["person", "item"]
    assert_allclose(table.loc[("Bo", "q2"), "probability[1]"], p[:, 1, 1, 1].mean())
    weights = 1 / p[:, 0, 1, y[0, 1]]
    assert_allclose(p1(fit.loo_predictive())[1], weights @ p[:, 0, 1, 1] / weights.sum(), atol=0.01)
    with refuses("labels are a matrix"):
        fit.predictive({"person": ["Ann"], "item": ["q1"]})

"""A saved fit answers as the live one does, or is refused when it is saved."""

import pickle
import subprocess
import sys

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import integrate, stats
from scipy.special import expit

import bayesdec as bd
from tests.fits import fit_with
from tests.helpers import LOPSIDED, p1, quietly, refuses, warns
from tests.scoring import models
from tests.scoring.models import ETA, NEW, SD, TOWN, TRAIN, A, B, U, X


@pytest.fixture
def reload(tmp_path):
    def save_and_load(fit, **options):
        fit.to_netcdf(tmp_path / "fit.nc", **options)
        return bd.load(tmp_path / "fit.nc")

    return save_and_load


def in_file(path):
    with xr.open_dataset(path, engine="h5netcdf") as dataset:
        return dataset["numbers"].values, dataset.attrs["bayesdec_meta"]


@pytest.mark.parametrize("model", models.MODELS)
def test_it_gives_the_models_answers_and_holds_no_training_row(reload, tmp_path, model):
    fit, expected = model()
    saved = reload(fit)
    assert_allclose(models.probabilities(saved, model), expected, rtol=models.tolerance(model))
    assert_frame_equal(saved.inputs, fit.inputs)
    assert_allclose(models.probabilities(pickle.loads(pickle.dumps(saved)), model), expected, 1e-6)
    numbers, text = in_file(tmp_path / "fit.nc")
    assert "client" not in text
    for column in (TRAIN["age"], TRAIN["debt"], *X.T):
        assert not np.isin(np.sort(column)[1:-1], numbers).any()  # the ends are its range


@pytest.mark.parametrize("model", [models.hierarchical, models.formula, models.grid])
def test_decisions_keep_their_uncertainty_and_new_groups(reload, model):
    fit, rows = model()[0], NEW.assign(town=["Wem", "Hay", "Hay"])
    ours, theirs = (
        bd.decide(each.predictive(rows, new_groups="marginalize"), bd.LossMatrix(LOPSIDED))
        for each in (reload(fit), fit)
    )
    assert_frame_equal(ours.summary(), theirs.summary(), rtol=1e-12)
    xr.testing.assert_identical(ours.total_loss(random_seed=0), theirs.total_loss(random_seed=0))


def test_a_new_group_is_integrated_over_or_refused(reload):
    saved, row = reload(models.hierarchical()[0]), NEW[:1].assign(town="Hay")
    expected = [
        integrate.quad(lambda u, m=m, s=s: expit(m + s * u) * stats.norm.pdf(u), -9, 9)[0]
        for m, s in zip(ETA[:, 0], SD, strict=True)
    ]
    assert_allclose(
        p1(saved.predictive(row, new_groups={"town": "marginalize"})), np.mean(expected)
    )
    with refuses("unseen groups .*'Hay'"):
        saved.predictive(row)


def test_an_effect_for_each_training_row_is_left_behind(reload, tmp_path):
    own = models.draws(24, phase=8)
    with pm.Model() as model:
        eta = pm.Normal("a") * X[:, 0] + pm.Normal("e", 0, pm.HalfNormal("sd"), shape=24)
        pm.Bernoulli("y", logit_p=eta, observed=TRAIN["y"])
    fit = fit_with(model, inputs=TRAIN, a=A, e=own, sd=SD)
    ours, theirs = (p1(f.predictive(NEW, new_groups="marginalize")) for f in (reload(fit), fit))
    assert_allclose(ours, theirs, rtol=1e-12)
    assert not np.isin(own, in_file(tmp_path / "fit.nc")[0]).any()


def test_it_holds_the_plug_ins_that_are_named_and_no_others(reload):
    fit = models.linear()[0]
    saved = reload(fit, using=["bayes", "map", "mle", "mean"])
    assert list(saved.candidates(NEW)) == ["bayes", "map", "mle", "mean"]
    for name, predictive in saved.candidates(NEW).items():
        assert_allclose(p1(predictive), p1(fit.predictive(NEW, name)), rtol=1e-12)
    with refuses(r"among \['bayes'\].*got 'map'.*using="):
        reload(fit).predictive(NEW, "map")
    with refuses("got a Dataset"):
        saved.predictive(NEW, xr.Dataset({"a": 0}))


def test_a_plug_in_that_does_not_exist_is_not_quietly_left_out(reload, tmp_path):
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Normal("b") * pm.Data("x", [-1.0, 1.0]), observed=[0, 1])
    with pytest.raises(bd.NoEstimateError, match="no MLE"):
        reload(bd.Fit(model), using=["map", "mle"])
    with refuses("no posterior draws"):
        reload(bd.Fit(model))
    assert not list(tmp_path.iterdir())


def test_an_estimate_that_is_not_identified_still_refuses_the_rows_it_cannot_tell(reload):
    x = np.column_stack([X[:, 0], 2 * X[:, 0]])
    with pm.Model() as model:
        eta = pm.Data("X", x) @ pm.Normal("b", shape=2)
        pm.Bernoulli("y", logit_p=eta, observed=TRAIN["y"])
    saved = reload(fit := bd.Fit(model), using="mle")
    assert_allclose(p1(saved.predictive(x[:2], "mle")), p1(fit.predictive(x[:2], "mle")))
    with pytest.raises(bd.NoEstimateError, match="no single MLE"):
        saved.predictive([[1.0, 0.0]], "mle")


def test_a_power_scaled_fit_keeps_its_weights(reload):
    p = np.random.default_rng(0).beta(8, 32, 4000)
    with pm.Model() as model:
        pm.Binomial("y", 20, pm.Beta("p", 2, 18), observed=[6])
    saved = reload(fit_with(model, p=p).power_scaled(prior=1.5))
    assert_allclose(p1(saved.predictive()), 8.5 / 49, atol=0.002)  # Beta(2.5 + 6, 26.5 + 14)


def test_a_binomial_has_classes_and_a_forecast_and_others_name_the_right_call(reload):
    table = TRAIN.assign(n=5 + np.arange(24))
    with pm.Model() as model:
        eta = pm.Normal("a") + X @ pm.Normal("b", shape=2)
        pm.Binomial("k", table["n"].to_numpy(), logit_p=eta, observed=TRAIN["k"])
    saved = reload(fit_with(model, inputs=table, a=A, b=B))
    assert_allclose(p1(saved.predictive(NEW)), expit(ETA).mean(axis=0))
    assert_allclose(saved.forecast(NEW.assign(n=7)).mean(), 7 * expit(ETA).mean(axis=0))
    with refuses("no forecast. Use its predictive"):
        reload(models.linear()[0]).forecast(NEW)
    with refuses("no classes. Use its forecast"):
        reload(models.counts()[0]).predictive(NEW)


@pytest.mark.parametrize("model", [models.linear, models.named, models.formula])
def test_bad_tables_meet_the_same_guards(reload, model):
    saved = reload(model()[0])
    with refuses("holds no training rows"):
        saved.predictive()
    for rows in (NEW.drop(columns="age"), TRAIN.drop(columns="age"), {"debt": 100.0}):
        with refuses("lacks|inputs are"):
            saved.predictive(rows)
    with refuses("missing"):
        saved.predictive(NEW.assign(age=[1, np.nan, 2]))
    with warns("far outside"):
        saved.predictive(NEW.assign(age=NEW["age"] * 365))
    assert saved.predictive(NEW[:0]).mean().shape == (0, 2)
    assert_allclose(p1(saved.predictive(NEW.iloc[:, ::-1])), p1(saved.predictive(NEW)))


def random_fit(model):
    model.build()
    rng = np.random.default_rng(0)
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        point = model.backend.model.initial_point()
    names = [name.removesuffix("_log__").removesuffix("_offset") for name in point]
    shapes = [value.shape for value in point.values()]
    return fit_with(
        model, **{n: rng.uniform(0.1, 0.3, (4, *s)) for n, s in zip(names, shapes, strict=True)}
    )


WIDE = TRAIN.assign(
    size=np.arange(24) // 6, narrow=X[:, 0].astype(np.float32), flag=TRAIN["k"] > 0, n=9
)


@pytest.mark.parametrize(
    ("text", "family"),
    [
        ("y ~ 0 + town + center(age):scale(narrow) + flag", "bernoulli"),
        ("y ~ C(size) + S(town) + T(owner, 'yes') + (center(narrow) | town:owner)", "bernoulli"),
        ("town ~ scale(debt) + size", "categorical"),
        ("p(k, n) ~ narrow + (0 + owner | size)", "binomial"),
        ("p(k, 4) ~ 1", "binomial"),
        ("k ~ standardize(age) + offset(narrow)", "poisson"),
    ],
)
def test_formulas_of_columns_interactions_and_groups(reload, text, family):
    fit = random_fit(bmb.Model(text, WIDE, family=family))
    saved, rows = reload(fit), WIDE[::-3].assign(narrow=0.123456789)
    for call in {"binomial": ["predictive", "forecast"], "poisson": ["forecast"]}.get(
        family, ["predictive"]
    ):
        assert_allclose(*(getattr(f, call)(rows).mean() for f in (saved, fit)), rtol=1e-12)


def test_an_unseen_category_of_a_formula_is_named(reload):
    with refuses(r"'owner' has the unseen labels \['maybe'\].*\['no', 'yes'\]"):
        reload(models.formula()[0]).predictive(NEW.assign(owner="maybe"))


@pytest.mark.parametrize("term", ["np.sin(age)", "np.clip(age, 0, 100)", "I(age > 50)"])
def test_a_term_that_is_code_is_refused_with_its_remedy(reload, tmp_path, term):
    fit = random_fit(bmb.Model(f"y ~ {term}", TRAIN, family="bernoulli"))
    with refuses("cannot be saved.*with code.*as columns") as refusal:
        reload(fit)
    assert term in str(refusal.value) and not list(tmp_path.iterdir())


def test_other_models_are_refused_with_their_remedies(reload):
    def fit_of(eta, **options):
        with pm.Model() as model:
            pm.Bernoulli("y", logit_p=eta(pm.Normal("b", shape=2)), observed=TRAIN["y"])
        return fit_with(model, b=B, **options)

    with refuses("cannot be saved.*inputs=train"):
        reload(fit_of(lambda b: X @ b))
    with refuses("needs PyTensor to run .*Sort.*bd.Fit"):
        reload(fit_of(lambda b: pt.sort(pm.Data("X", X) * b, axis=1)[:, 0]))
    with refuses("compares each new row with its training rows"):
        reload(
            fit_of(lambda b: pt.exp(-b[0] * (pm.Data("x", X[:, 0])[:, None] - X[:, 0]) ** 2).sum(1))
        )


def test_any_operation_on_the_parameters_alone_is_computed_beforehand(reload):
    with pm.Model() as model:
        eta = X @ pt.sort(pm.Normal("b", shape=2)) + pt.cumsum(pm.Normal("u", shape=3))[TOWN]
        pm.Bernoulli("y", logit_p=eta, observed=TRAIN["y"])
    saved = reload(fit_with(model, inputs=TRAIN, b=B, u=U))
    expected = expit(np.sort(B) @ models.Z.T + U.cumsum(axis=1)[:, models.NEW_TOWN])
    assert_allclose(p1(saved.predictive(NEW)), expected.mean(axis=0), rtol=1e-12)
    with refuses("cannot be marginalised"):
        saved.predictive(NEW.assign(town="Hay"), new_groups="marginalize")


def test_it_remembers_what_was_said_of_the_draws(reload):
    assert "Warning: The draws may not represent the posterior" in repr(reload(models.linear()[0]))


def test_a_fresh_process_and_its_dask_workers_import_no_modelling_library(tmp_path):
    pytest.importorskip("distributed")
    for model in (models.formula, models.counts):
        model()[0].to_netcdf(tmp_path / f"{model.__name__}.nc")
    NEW.to_parquet(tmp_path / "new.parquet")
    code = """
import sys, bayesdec as bd, dask.dataframe as dd, distributed
def libraries():
    return [name for name in ("pymc", "pytensor", "bambi", "formulae") if name in sys.modules]
if __name__ == "__main__":
    options = dict(host="127.0.0.1", dashboard_address=None, silence_logs=50, n_workers=1)
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        rows = dd.read_parquet("new.parquet")
        bd.decide_dask(bd.load("formula.nc"), rows, uncertainty=True).to_parquet("classes")
        bd.decide_dask(bd.load("counts.nc"), rows, bd.LossFunction.squared()).to_parquet("numbers")
        print(libraries(), *client.run(libraries).values())
"""
    (tmp_path / "job.py").write_text(code)
    run = subprocess.run([sys.executable, "job.py"], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout.strip() == "[] []", run.stderr
    found = pd.read_parquet(tmp_path / "classes")["probability[1]"]
    with quietly():
        assert_allclose(found, models.formula()[1].mean(axis=0)[:, 1])
    assert_allclose(pd.read_parquet(tmp_path / "numbers")["choice"], np.exp(ETA).mean(axis=0))

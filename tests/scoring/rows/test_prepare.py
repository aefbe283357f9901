"""`prepare` says how an array was made: live, on grids, in folds, on Dask and after loading."""

import datetime as dt
from decimal import Decimal

import bambi as bmb
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

import bayesdec as bd
from tests.fits import echo, file_contents, fit_with, means, reloaded
from tests.helpers import quietly, refuses

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")


def table(seed, n):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "name": [f"person {seed}-{i}" for i in range(n)],
            "x": rng.uniform(1, 9, n),
            "ward": rng.choice(list("ABC"), n),
            "day": pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.integers(0, 300, n), "D"),
            "y": rng.normal(size=n),
        }
    )


TRAIN, NEW = table(0, 40), table(1, 6).set_index("name")


def wave(rows):
    return {"wave": np.sin(rows["x"])}


FORMS = {
    "mapping": wave,
    "whole table": lambda rows: rows.assign(wave=np.sin(rows["x"])),
    "Series": lambda rows: np.sin(rows["x"]),
    "array": lambda rows: np.sin(rows[["x"]].to_numpy()),
    "polars": lambda rows: pl.DataFrame({"wave": np.sin(rows["x"].to_numpy())}),
    "sorted": lambda rows: rows.sort_values("x").assign(wave=lambda t: np.sin(t["x"])),
}


@pytest.mark.parametrize("form", FORMS)
def test_whatever_it_returns_live_and_loaded(form, tmp_path):
    fit = echo(np.sin(TRAIN.x), TRAIN, prepare=FORMS[form])
    for each in (fit, reloaded(fit, tmp_path, prepare=FORMS[form])):
        for rows in (NEW, pl.DataFrame({"X ": NEW.x.to_numpy()})):
            assert_allclose(means(each, rows), np.sin(NEW.x))
        assert means(each, NEW[:0]).shape == (0,)
    assert list(fit.forecast(NEW).mean()["obs"]) == list(NEW.index)


def test_it_changes_no_table_and_outranks_the_tables_own_columns():
    def clipped(rows):
        rows["x"] = rows["x"].clip(upper=9)  # which no training row shows
        return rows

    def capped(rows):
        return {"capped": rows["x"].clip(upper=9)}

    for prepare in (clipped, capped):
        new = pd.DataFrame({"x": [5.0, 12.0], "capped": 0.0})
        assert_allclose(means(echo(TRAIN.x, TRAIN, prepare=prepare), new), [5, 9])
        assert list(new.x) == [5, 12]


def test_it_gets_dates_and_labels_as_they_were_in_training(tmp_path):
    def calendar(rows):
        staff = rows["ward"].map({"A": 1, "B": 2, "C": 5})
        return {"busy": (rows["day"].dt.day_of_week < 5) * staff}

    fit = echo(calendar(TRAIN)["busy"], TRAIN, prepare=calendar)
    typed = NEW.assign(day=NEW.day.dt.strftime("%Y-%m-%d"), ward=" " + NEW.ward)
    for each in (fit, reloaded(fit, tmp_path, prepare=calendar)):
        assert_allclose(means(each, typed), calendar(NEW)["busy"])


@pytest.mark.parametrize(
    "transformer",
    [
        make_column_transformer((SplineTransformer(), ["x"]), (OneHotEncoder(), ["ward"])),
        make_column_transformer((StandardScaler(), ["x"]), verbose_feature_names_out=False),
    ],
)
def test_a_fitted_transformer(transformer, tmp_path):
    X = transformer.fit(TRAIN.drop(columns="y")).transform(TRAIN)
    b = np.arange(X.shape[1]) + 1.0
    with pm.Model() as model:
        pm.Normal("y", X @ pm.Normal("b", shape=len(b)), observed=TRAIN.y)
    fit = fit_with(model, inputs=TRAIN, prepare=transformer, b=[b])
    assert set(fit.inputs["column"]) == set(transformer.get_feature_names_out())
    for each in (fit, reloaded(fit, tmp_path, prepare=transformer)):
        assert_allclose(means(each, NEW), transformer.transform(NEW) @ b)


@pytest.mark.parametrize(
    ("prepare", "match"),
    [
        (lambda rows: {"z": rows["x"] - rows["x"].mean()}, "each row alone"),
        (lambda rows: {"z": rows["x"] / rows["x"].max()}, "each row alone"),
        (lambda rows: {"z": rows["x"].shift().fillna(0)}, "each row alone"),
        (lambda rows: pd.get_dummies(rows["ward"]), "each row alone"),
        (lambda rows: {"z": TRAIN.x}, "each row alone"),
        (lambda rows: rows[rows["x"] > 3], "must keep every row"),
        (lambda rows: rows["size"], "failed.*KeyError"),
        (lambda rows: None, "end with a return"),
        (StandardScaler(), "not been fitted"),
        ("log", "must be a function"),
    ],
)
def test_a_step_that_cannot_serve_is_refused(prepare, match):
    with refuses(match):
        echo(TRAIN.x, TRAIN, prepare=prepare)


def test_it_needs_a_table():
    with refuses("`prepare`.*`inputs`"):
        echo(TRAIN.x, None, prepare=wave)


def test_loading_checks_it_and_without_it_asks_for_its_columns(tmp_path):
    fit = echo(np.sin(TRAIN.x), TRAIN, prepare=wave)
    for drifted in (lambda rows: {"wave": np.sin(1.001 * rows["x"])}, lambda rows: rows):
        with refuses("not what this fit was saved with"):
            reloaded(fit, tmp_path, prepare=drifted)
    bare = reloaded(fit, tmp_path)
    with refuses(r"lacks the columns \['wave'\].*prepare="):
        bare.forecast(NEW)
    assert_allclose(means(bare, wave(NEW)), np.sin(NEW.x))
    with refuses("saved without"):
        reloaded(echo(TRAIN.x, TRAIN), tmp_path, prepare=wave)


def test_a_step_that_keeps_a_columns_name_must_be_loaded(tmp_path):
    fit = echo(np.sin(TRAIN.x), TRAIN, prepare=FORMS["Series"])
    with refuses(r"changes \['x'\] under the same names"):
        reloaded(fit, tmp_path).forecast(NEW)


def test_the_check_rows_are_nobodys(tmp_path):
    def initial(rows):
        return rows.assign(z=rows["name"].str.len() * np.sin(rows["x"]))

    numbers, text = file_contents(echo(initial(TRAIN).z, TRAIN, prepare=initial), tmp_path)
    assert not any(word in text for word in ["person", '"B"', "2026"])
    assert not np.isin(TRAIN.x, numbers).any() and not any(str(x) in text for x in TRAIN.x)


def on_grid(data, y):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("b") * np.sin(data["x"].to_numpy()), observed=y)
    return bd.fit_grid(model, bd.grid(b=np.linspace(-3, 3, 121)), inputs=data, prepare=wave)


def slope(rows):
    x = np.sin(rows.x)
    return x @ rows.y / (x @ x)


def test_on_a_grid_in_folds_and_on_dask():
    fit = on_grid(TRAIN, TRAIN.y)
    expected = slope(TRAIN) * np.sin(NEW.x)
    assert_allclose(means(fit, NEW), expected, rtol=1e-6)
    choices = bd.decide_dask(fit, dd.from_pandas(NEW, 2, sort=False), bd.LossFunction.squared())
    assert_allclose(choices["choice"].compute(), expected, rtol=1e-6)
    first, second = np.arange(20), np.arange(20, 40)
    folds = bd.cross_validate(on_grid, TRAIN, TRAIN.y, cv=[(first, second), (second, first)])
    slopes = np.repeat([slope(TRAIN[20:]), slope(TRAIN[:20])], 20)
    assert_allclose(folds["bayes"].mean(), slopes * np.sin(TRAIN.x), rtol=1e-6)


def test_a_what_if_runs_it_again():
    with pm.Model() as model:
        mean = pm.Normal("b") * np.sin(TRAIN.x.to_numpy()) + (TRAIN.ward == "A").to_numpy()
        pm.Normal("y", mean, observed=TRAIN.y)
    fit = fit_with(model, inputs=TRAIN, prepare=wave, b=[1.0])
    with quietly():
        assert_allclose(means(fit, {"x": 2.0}), np.sin(2) + (TRAIN.ward == "A"))


def test_a_formula_on_prepared_columns(tmp_path):
    model = bmb.Model("y ~ 0 + wave", TRAIN.assign(**wave(TRAIN)))
    fit = fit_with(model, prepare=wave, wave=[2.0], sigma=[1.0])
    for each in (fit, reloaded(fit, tmp_path, prepare=wave)):
        assert_allclose(means(each, NEW), 2 * np.sin(NEW.x))
    with refuses("differ from those that the Bambi model was given"):
        bd.Fit(model, inputs=TRAIN, prepare=lambda rows: {"wave": np.cos(rows["x"])})


@pytest.mark.parametrize(
    "make",
    [lambda t: t["x"].fillna(t["x"].mean()), lambda t: t["x"].clip(upper=t["x"].median() * 9)],
)
def test_mixing_of_rows_that_no_training_row_triggers_is_found(make):
    with refuses("each row alone"):
        echo(TRAIN.x, TRAIN, prepare=lambda rows: {"made": make(rows)})


def test_a_changed_cap_beyond_the_training_range_is_found(tmp_path):
    fit = echo(TRAIN.x, TRAIN, prepare=lambda rows: {"capped": rows["x"].clip(upper=12)})
    with refuses("not what this fit was saved with"):
        reloaded(fit, tmp_path, prepare=lambda rows: {"capped": rows["x"].clip(upper=50)})


@pytest.mark.parametrize(
    ("column", "make"),
    [
        (pd.array(10**17 + np.arange(40) ** 2 // 3, "Int64"), lambda c: c % 2),
        (TRAIN.day.dt.date, lambda c: c > dt.date(2026, 6, 1)),
        (TRAIN.x.map(lambda x: Decimal(f"{x:.2f}")), lambda c: c * Decimal("1.5") > 7),
        (pd.array([True, False, None, True] * 10, "boolean"), lambda c: (~c).fillna(True)),
        (np.tile([0.5, 1, 2, 4], 10), lambda c: c.map({0.5: 3, 1: 1, 2: 4, 4: 1}).astype(int)),
    ],
)
def test_it_gets_a_column_in_its_own_type(column, make, tmp_path):
    def prepare(rows):
        return {"made": make(rows["c"])}

    train = pd.DataFrame({"c": column})
    expected = make(train["c"]).astype(float)
    fit = echo(expected, train, prepare=prepare)
    for each in (fit, reloaded(fit, tmp_path, prepare=prepare)):
        assert_allclose(means(each, train), expected)


def test_codes_that_were_read_as_numbers_are_refused():
    def east(rows):
        return {"east": rows["zip"].astype(str).str[0] < "5"}

    train = pd.DataFrame({"zip": [f"{2417 * i:05d}" for i in range(40)]})
    with refuses("held text in training"):
        echo(east(train)["east"], train, prepare=east).forecast({"zip": [7030]})


def test_columns_that_serve_only_unused_ones_are_neither_asked_for_nor_saved(tmp_path):
    train = TRAIN.assign(name=[f"person {i % 10}" for i in range(40)])
    scaler = make_column_transformer((StandardScaler(), ["x"]), remainder="passthrough").fit(train)
    fit = echo(scaler.transform(train)[:, 0], train, prepare=scaler)
    assert "person" not in file_contents(fit, tmp_path)[1]
    expected = (NEW.x - TRAIN.x.mean()) / TRAIN.x.std(ddof=0)
    assert_allclose(means(reloaded(fit, tmp_path, prepare=scaler), NEW[["x"]]), expected)
    fit = echo(np.sin(TRAIN.x), TRAIN, prepare=lambda t: t.assign(e=np.exp(t["y"]), **wave(t)))
    assert_allclose(means(fit, NEW[["x"]]), np.sin(NEW.x))


def test_a_lookup_by_person_is_not_saved_and_nor_are_a_few_amounts(tmp_path):
    score = dict(zip(TRAIN.name, TRAIN.x, strict=True))
    fit = echo(TRAIN.x, TRAIN, prepare=lambda t: {"s": [score[name] for name in t["name"]]})
    with refuses("fails on every made-up row"):
        fit.to_netcdf(tmp_path / "fit.nc")
    train = pd.DataFrame({"claim": (TRAIN.x * 1000).round(2).where(TRAIN.index % 5 == 0, 0)})
    fit = echo(train.claim > 4000, train, prepare=lambda t: {"large": t["claim"] > 4000})
    numbers, text = file_contents(fit, tmp_path)
    assert not [claim for claim in train.claim[::5] if claim in numbers or str(claim) in text]

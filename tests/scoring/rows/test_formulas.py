"""The listed formulas are found and applied to rows that training never saw, in any dtype."""

import datetime as dt
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit

from tests.fits import echo, fit_with, means, reloaded
from tests.helpers import refuses

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")


def table(seed, n):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": rng.uniform(1, 9, n),
            "z": rng.integers(20, 70, n),
            "smokes": rng.choice(["no", "yes"], n),
            "ward": rng.choice(list("ABC"), n),
        }
    )


TRAIN, NEW = table(0, 60), table(1, 9)
LOGS = np.log(TRAIN.x)
FORMULAS = {
    "log": lambda t: np.log(t.x),
    "standardised log": lambda t: (np.log(t.x) - LOGS.mean()) / LOGS.std(),
    "log10 in float32": lambda t: np.log10(t.x).astype("float32"),
    "log1p": lambda t: np.log1p(t.z),
    "root": lambda t: 3 - np.sqrt(t.z),
    "inverse": lambda t: 100 / t.x,
    "square": lambda t: t.z**2,
    "square of a z-score": lambda t: ((t.x - TRAIN.x.mean()) / TRAIN.x.std()) ** 2,
    "cubic": lambda t: 2 - t.x + 0.1 * (t.x - 4) ** 3,
    "product": lambda t: t.x * t.z,
    "centred product": lambda t: (t.x - TRAIN.x.mean()) * (t.z - 40) / 7,
    "ratio": lambda t: t.x / t.z,
    "product with a flag": lambda t: (t.smokes == "yes") * (t.z - TRAIN.z.mean()),
    "product with one of three labels": lambda t: (t.ward == "B") * t.x,
    "product of two dummies": lambda t: (t.ward == "B") & (t.smokes == "no"),
}


@pytest.mark.parametrize("name", FORMULAS)
def test_a_listed_formula_live_and_saved(name, tmp_path):
    make = FORMULAS[name]
    fit = echo(make(TRAIN), TRAIN)
    for each in (fit, reloaded(fit, tmp_path)):
        assert_allclose(means(each, NEW), make(NEW).astype(float), rtol=1e-5, atol=1e-9)


def test_a_row_for_which_a_formula_is_undefined_is_named():
    with refuses(r"reads \['x'\] as log\(x\), which is undefined in rows \[1\]"):
        echo(LOGS, TRAIN).forecast({"x": [2.0, 0.0]})


def test_a_formula_needs_more_values_than_constants():
    train = pd.DataFrame({"dose": [1.0, 2.0, 4.0] * 10})  # any three points lie on a parabola
    fit = echo(train.dose.map({1: 0.3, 2: 0.9, 4: 0.7}), train)
    with refuses("unseen labels"):
        fit.forecast({"dose": [3.0]})


CENTS = np.random.default_rng(0).integers(100, 9000, 40)
NUMBERS = {
    "Decimal": [Decimal(int(c)) / 100 for c in CENTS],
    "nullable": pd.array(CENTS / 100, "Float64"),
    "Arrow": pd.array(CENTS / 100, "double[pyarrow]"),
    "Arrow decimal": pd.array(
        [Decimal(int(c)) / 100 for c in CENTS], pd.ArrowDtype(pa.decimal128(6, 2))
    ),
    "objects": (CENTS / 100).astype(object),
}


@pytest.mark.parametrize("kind", NUMBERS)
def test_numbers_of_any_dtype(kind):
    train = pd.DataFrame({"price": NUMBERS[kind]})
    for inputs in (train, pa.Table.from_pandas(train)):
        fit = echo(np.log(CENTS / 100), inputs)
        assert_allclose(means(fit, {"price": [Decimal("12.50")]}), np.log(12.5))
        assert_allclose(means(fit, inputs), np.log(CENTS / 100))


DAYS = pd.date_range("2026-02-01", periods=40)
LATER = pd.to_datetime(["2026-03-23", "2026-03-28"])  # 50 and 55 days after the first
DATES = {
    "nanoseconds": lambda days: pd.DataFrame({"day": days.as_unit("ns")}),
    "seconds": lambda days: pd.DataFrame({"day": days.as_unit("s")}),
    "dates": lambda days: pd.DataFrame({"day": days.date}),
    "text": lambda days: pd.DataFrame({"day": days.strftime("%Y-%m-%d")}),
    "periods": lambda days: pd.DataFrame({"day": days.to_period("D")}),
    "polars": lambda days: pl.DataFrame({"day": list(days.date)}),
    "Arrow": lambda days: pa.table({"day": list(days.date)}),
}


@pytest.mark.parametrize("trained", DATES)
def test_a_trend_from_dates_of_any_kind(trained, tmp_path):
    fit = reloaded(echo(np.arange(40) / 10, DATES[trained](DAYS)), tmp_path)
    for given in DATES.values():
        assert_allclose(means(fit, given(LATER)), [5.0, 5.5])


def test_a_moment_is_the_same_in_any_zone_and_needs_one(tmp_path):
    hours = np.random.default_rng(0).uniform(0, 99, 40).round()
    start = pd.Timestamp("2026-03-27", tz="Europe/Berlin")  # the clocks change on the 29th
    fit = reloaded(echo(hours, {"at": start + pd.to_timedelta(hours, "h")}), tmp_path)
    later = pd.Series([start + pd.Timedelta(hours=70)])
    for at in (later, later.dt.tz_convert("Asia/Tokyo")):
        assert_allclose(means(fit, {"at": at}), 70)
        assert_allclose(means(fit, pl.DataFrame({"at": at})), 70)
    with refuses("had the time zone Europe/Berlin in training"):
        fit.forecast({"at": later.dt.tz_localize(None)})


def test_durations():
    waits = pd.to_timedelta(CENTS, "min")
    fit = echo(np.log(CENTS / 60), {"wait": waits})
    assert_allclose(means(fit, {"wait": [dt.timedelta(hours=5)]}), np.log(5))
    with refuses("held durations in training"):
        fit.forecast({"wait": [5.0]})


@pytest.mark.parametrize(
    ("day", "match"), [("03/04/2026", "pd.to_datetime"), ("2026-03-04 18:00", "part of a day")]
)
def test_a_date_that_can_be_read_in_two_ways_is_refused(day, match):
    with refuses(match):
        echo(np.arange(40), {"day": DAYS}).forecast({"day": [day]})


def through_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv()))


def test_a_counter_is_a_source_only_if_nothing_else_is_and_a_files_own_never():
    trend, days = np.arange(40) / 10, pd.DataFrame({"day": DAYS})
    fit = echo(trend, through_csv(days).assign(row=np.arange(40) + 1))
    assert_allclose(means(fit, through_csv(pd.DataFrame({"day": LATER, "row": [1, 2]}))), [5, 5.5])
    assert_allclose(means(echo(trend, {"week": np.arange(40)}), {"week": [44]}), 4.4)
    with refuses("No column of `inputs` explains"):
        echo(trend, through_csv(TRAIN[:40]))


@pytest.mark.parametrize(
    "make",
    [
        lambda t: np.log(t.days),
        lambda t: t.x / t.days,
        lambda t: t.x * t.days,
        lambda t: (t.ward == "A") * t.days,
    ],
)
def test_a_column_that_never_varied_may_not_change_if_the_model_may_have_read_it(make):
    train = TRAIN.assign(days=7.0)
    fit = echo(make(train), train)
    assert_allclose(means(fit, NEW.assign(days=7)), make(NEW.assign(days=7)))
    with refuses("'days' was the same in every training row"):
        fit.forecast(NEW.assign(days=28))


def test_otherwise_such_a_column_is_read_or_ignored():
    train = TRAIN.assign(year=2025)
    assert_allclose(means(echo(LOGS, train), NEW.assign(year=2026)), np.log(NEW.x))
    assert_allclose(means(echo(train.year, train), NEW.assign(year=2026)), 2026)


def test_one_number_of_trials_follows_the_column_that_equals_it(tmp_path):
    train = TRAIN.assign(sown=20)
    with pm.Model() as model:
        score = pm.Normal("b") * TRAIN.x.to_numpy()
        pm.Binomial("up", 20, logit_p=score, observed=np.arange(60) % 13)
    fit, new = fit_with(model, inputs=train, b=[0.1]), {"x": np.array([2.0, 5.0])}
    for each in (fit, reloaded(fit, tmp_path)):
        expected = stats.binom([5, 60], expit(0.1 * new["x"]))
        assert_allclose(each.forecast(new | {"sown": [5, 60]}).cdf(3), expected.cdf(3))
        assert_allclose(means(each, new), 20 * expit(0.1 * new["x"]))

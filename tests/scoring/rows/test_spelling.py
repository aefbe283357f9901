"""Headers and labels are matched however a file has spelled them, unless that is ambiguous."""

import datetime as dt
import io
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pymc as pm
import pytest
from numpy.testing import assert_allclose

from tests.fits import echo, fit_with, means, reloaded
from tests.helpers import refuses

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
MONTHS = pd.to_datetime(["2026-01-01", "2026-02-01", "2026-03-01"])
TOWNS = ["Besançon", "Los Ángeles", "Köln"]


def grouped(labels, inputs=None):
    """Three groups with the means 10, 20 and 30. An unseen one has the mean 0."""
    with pm.Model() as model:
        effect = pm.Normal("effect", 0, pm.HalfNormal("spread"), shape=3)
        pm.Normal("y", effect[np.arange(12) % len(labels)], observed=np.sin(np.arange(12)))
    inputs = pd.DataFrame({"key": list(labels) * 4}) if inputs is None else inputs
    return fit_with(model, inputs=inputs, effect=[[10.0, 20, 30]], spread=[2.0])


def read(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (TOWNS, [unicodedata.normalize("NFD", town) for town in TOWNS]),
        (TOWNS, [" Besançon", "Los\xa0Ángeles", "Köln\0"]),
        (MONTHS, MONTHS.date),
        (MONTHS.date, MONTHS.as_unit("s")),
        (MONTHS.to_period("M"), MONTHS),
        ([0.1, 0.2, 0.7], np.float32([0.1, 0.2, 0.7])),
        ([11, 12, 15], [11.0, 12.0, 15.0]),
    ],
)
@pytest.mark.parametrize("new_groups", ["error", "marginalize"])
def test_a_known_group_in_another_form_is_known(trained, given, new_groups, tmp_path):
    fit = grouped(trained)
    for each in (fit, reloaded(fit, tmp_path)):
        assert_allclose(means(each, {"key": given}, new_groups=new_groups), [10, 20, 30])


def test_letter_case_is_forgiven_unless_it_may_be_a_new_code():
    assert_allclose(means(grouped("abc"), {"KEY": ["B"]}), 20)
    with refuses("letter case"):
        grouped("abc").forecast({"key": ["B"]}, new_groups="marginalize")


def test_an_exact_match_wins_where_known_labels_collide():
    fit = grouped(["ab", "AB", "c"])
    assert_allclose(means(fit, {"key": ["AB", "ab", "C"]}), [20, 10, 30])
    with refuses("may be known labels"):
        fit.forecast({"key": ["Ab"]})


def test_an_exact_match_wins_where_known_headers_collide():
    train = pd.DataFrame({"rate": np.arange(9) ** 1.5, "Rate": np.sin(np.arange(9))})
    fit = echo(train["rate"], train)
    assert_allclose(means(fit, {"Rate": [1.0], "rate": [2.0]}), 2)
    with refuses(r"lacks the columns \['rate'\]"):
        fit.forecast({"Rate": [1.0]})


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (["0412", "0733", "1200"], "412"),
        (["0412", "0733", "1200"], 412),
        ([11, 12, 15], "12"),
        (MONTHS, "2026-02-01"),
        (MONTHS.strftime("%Y-%m-%d"), "01/02/2026"),
    ],
)
def test_a_label_that_is_known_only_once_parsed_is_no_new_group(trained, given):
    with refuses("may be known labels"):
        grouped(trained).forecast({"key": [given]}, new_groups="marginalize")


def test_spaces_round_headers_and_empty_rows():
    rows = read("\ufeffid, key \n1, b\n,\n2, c\n,\n")
    forecast = grouped("abc").forecast(rows).mean()
    assert_allclose(forecast, [20, 30])
    assert list(forecast["obs"]) == [0, 2]


def test_a_flag_that_spaces_have_left_as_text():
    fit = echo([0, 1] * 5, {"owner": [False, True] * 5})
    assert_allclose(means(fit, read("id, owner\n1, True\n2, FALSE\n")), [1, 0])


@pytest.mark.parametrize(
    ("text", "match"),
    [("id;key\n1;b\n", "sep=';'"), ("id\tkey\n1\tb\n", "sep="), ("Report,\nid,key\n", "skiprows")],
)
def test_a_misread_file_names_the_option(text, match):
    with refuses(match):
        grouped("abc").forecast(read(text))


def test_polars_and_arrow_keep_a_time_zone():
    fit, days = grouped(MONTHS.tz_localize("Europe/Berlin")), [dt.datetime(2026, 2, 1)]
    new = pl.DataFrame({"key": pl.Series(days).dt.replace_time_zone("Europe/Berlin")})
    for rows in (new, new.to_arrow()):
        assert_allclose(means(fit, rows, new_groups="marginalize"), 20)


def test_polars_and_arrow_keep_a_category_that_no_row_has():
    codes = pa.array(np.arange(12) % 2)
    for inputs in (
        pl.DataFrame({"key": pl.Series(list("ba") * 6, dtype=pl.Enum(["b", "a", "c"]))}),
        pa.table({"key": pa.DictionaryArray.from_arrays(codes, ["b", "a", "c"])}),
    ):
        assert_allclose(means(grouped("ba", inputs), {"key": ["c"]}), 30)

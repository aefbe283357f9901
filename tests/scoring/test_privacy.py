"""A saved fit holds no person's label and no training row's value."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

from tests.fits import echo, file_contents, fit_with, means, reloaded
from tests.helpers import refuses

rng = np.random.default_rng(0)
TRAIN = pd.DataFrame(
    {
        "patient": [f"Person {i // 2}" for i in range(20)],
        "hiv": np.repeat([0, 1, 0, 0, 1, 0, 0, 0, 1, 1], 2),
        "income": np.append(rng.uniform(2e4, 9e4, 19), 987_654.32),
        "y": rng.uniform(1, 9, 20),
    }
)
INCOME = TRAIN.income


def named():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * pm.Data("income", INCOME), observed=TRAIN.y)
    return fit_with(model, b=[1.0])


FITS = {
    "flag": lambda: echo(TRAIN.hiv, TRAIN),
    "rescaled": lambda: echo(INCOME / 1e5, TRAIN),
    "min-max": lambda: echo((INCOME - INCOME.min()) / np.ptp(INCOME), TRAIN),
    "share of the largest": lambda: echo(INCOME / INCOME.max(), TRAIN, np.log(TRAIN.y)),
    "named": named,
    "formula": lambda: fit_with(
        bmb.Model("y ~ 0 + log(income)", TRAIN), sigma=[1.0], **{"log(income)": [1.0]}
    ),
}


@pytest.mark.parametrize("name", FITS)
def test_no_label_and_no_value_is_in_the_file(name, tmp_path):
    numbers, text = file_contents(FITS[name](), tmp_path)
    values = np.append(INCOME, TRAIN.y)
    assert "Person" not in text
    assert not np.isclose(numbers[:, None], values, rtol=1e-7).any()
    assert [value for value in values if f"{value:.6f}"[:7] in text] == []


def test_a_column_that_only_matches_the_source_answers_without_being_listed(tmp_path):
    train = TRAIN.assign(clinic=[f"clinic {i // 2}" for i in range(20)])
    with pm.Model(coords={"clinic": train.clinic.unique()}) as model:
        pm.Normal("y", pm.Normal("a", dims="clinic")[np.arange(20) // 2], observed=train.y)
    fit = fit_with(model, inputs=train, a=[np.arange(10.0)])
    assert "Person" not in file_contents(fit, tmp_path)[1]
    saved = reloaded(fit, tmp_path)
    assert_allclose(means(saved, {"patient": ["Person 3"]}), 3)
    with refuses("disagree"):
        saved.forecast({"patient": ["Person 3"], "clinic": ["clinic 4"]})

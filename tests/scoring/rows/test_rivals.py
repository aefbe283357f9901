"""Columns that explain an array by coincidence never answer for it."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayesdec as bd
from tests.fits import echo, fit_with, means
from tests.helpers import refuses

pytestmark = pytest.mark.filterwarnings("error::bayesdec.BayesdecWarning")
SHOP = pd.DataFrame({"sku": list("ABCDEF") * 8, "price": [1.99, 4.49, 9.99, 2.49, 6.25, 3.1] * 8})
CUT = pd.DataFrame({"sku": ["C", "new"], "price": [4.99, 3.0]})
LOANS = pd.DataFrame(
    {
        "amount": np.r_[np.linspace(1e3, 9e4, 59), 5e5],
        "town": ["Aach", "Bonn", "Celle"] * 19 + ["Aach", "Bonn", "Zell"],
    }
)


def test_a_formula_outranks_a_lookup():
    fit = echo(np.log(SHOP.price), SHOP)
    assert_allclose(means(fit, CUT), np.log(CUT.price))
    with refuses(r"lacks the columns \['price'\]"):
        fit.forecast(CUT.rename(columns={"price": "cost"}))


@pytest.mark.parametrize(
    ("train", "make", "names"),
    [
        (SHOP, lambda t: t.price**0.3, r"'sku'.*\['price'\]"),
        (SHOP, lambda t: t.price > 4, r"'sku'.*\['price'\]"),
        (SHOP, lambda t: t.price > 9, r"'sku'.*\['price'\]"),
        (SHOP.assign(n=np.arange(48) % 7), lambda t: (t.price > 9) * t.n, r"'sku'.*\['price'\]"),
        (LOANS, lambda t: t.amount > 1e5, r"'town'.*\['amount'\]"),
    ],
)
def test_two_possible_sources_are_named_with_a_remedy_that_works(train, make, names):
    with refuses(f"{names}.*prepare="):
        echo(make(train), train)
    new = train.assign(
        **{name: train[name][::-1].to_numpy() for name in train.select_dtypes(float)}
    )
    fit = echo(make(train), train, prepare=lambda rows: {"made": make(rows)})
    assert_allclose(means(fit, new), make(new).astype(float))


def test_the_refusal_comes_before_sampling(monkeypatch):
    monkeypatch.setattr(pm, "sample", lambda *args, **options: pytest.fail("it sampled"))
    with pm.Model() as model:
        pm.Poisson("y", pm.HalfNormal("b") * SHOP.price.to_numpy() ** 0.3, observed=np.ones(48))
    with refuses("prepare="):
        bd.sample(model, inputs=SHOP)


def test_a_full_set_of_dummies_is_read_from_its_labels():
    dummies = pd.get_dummies(SHOP.sku, drop_first=True).to_numpy(float)
    with pm.Model() as model:
        pm.Normal("y", dummies @ pm.Normal("b", shape=5), observed=np.sin(np.arange(48)))
    fit = fit_with(model, inputs=SHOP, b=[[1.0, 2, 3, 4, 5]])
    assert_allclose(means(fit, {"sku": ["C", "A"], "price": [0.5, 20]}), [2, 0])


def test_a_lookup_answers_where_nothing_else_can():
    is_fresh = SHOP.sku.isin(["A", "D", "E"])
    assert_allclose(means(echo(is_fresh, SHOP[["sku"]]), {"sku": ["D", "B"]}), [1, 0])


def test_labels_that_match_a_flag_one_to_one_may_answer_and_must_agree():
    train = pd.DataFrame({"treated": [0, 1, 1] * 9, "arm": ["none", "pill", "pill"] * 9})
    fit = echo(train.treated, train)
    assert_allclose(means(fit, {"arm": ["pill", "none"]}), [1, 0])
    with refuses("'treated', 'arm'.*disagree"):
        fit.forecast({"treated": [0], "arm": ["pill"]})


def test_a_returning_customer_may_have_a_new_income():
    train = pd.DataFrame({"email": list("abcdefgh") * 3, "income": np.tile(np.arange(8) ** 1.7, 3)})
    assert_allclose(means(echo(train.income, train), {"email": ["b"], "income": [25.0]}), 25)


def test_a_rows_own_effect_is_not_looked_up_from_its_outcome():
    train = pd.DataFrame({"gain": [14, -6, 3, 22, 9, -1], "se": [4.5, 6.5, 3.5, 8.5, 4.5, 5.5]})
    with pm.Model() as model:
        true = pm.Normal("true", pm.Normal("mu"), pm.HalfNormal("tau"), shape=6)
        pm.Normal("y", true, train.se.to_numpy(), observed=train.gain)
    fit = fit_with(model, inputs=train, mu=[7.0], tau=[8.0], true=[train.gain * 1.0])
    for rows in (train, train[["se"]]):
        assert_allclose(means(fit, rows, new_groups="marginalize"), 7)


def test_an_array_made_from_the_outcome_is_refused():
    train = SHOP.assign(y=np.sin(np.arange(48)) + 2)
    with refuses(r"The outcome, \['y'\], is never an input"):
        echo(np.log(train.y), train, train.y)


def test_a_value_that_the_model_holds_per_group_cannot_change_by_row():
    codes, prices = pd.factorize(SHOP.sku)[0], SHOP.price[:6].to_numpy()
    with pm.Model() as model:
        by_sku = pm.Normal("a", shape=6) + pm.Normal("b") * np.log(prices)
        pm.Normal("y", by_sku[codes], observed=np.sin(np.arange(48)))
    fit = fit_with(model, inputs=SHOP, a=[np.zeros(6)], b=[1.0])
    assert_allclose(means(fit, SHOP[:2]), np.log(prices[:2]))
    with refuses("disagree"):
        fit.forecast(CUT[:1])


def test_nor_can_a_label_that_it_holds_per_group():
    train = SHOP[["sku"]].assign(kind=SHOP.sku.isin(["A", "D"]).map({True: "fresh", False: "dry"}))
    with pm.Model() as model:
        by_sku = pm.Normal("a", shape=6) + pm.Normal("b") * (train.kind[:6] == "dry").to_numpy()
        pm.Normal("y", by_sku[np.arange(48) % 6], observed=np.sin(np.arange(48)))
    fit = fit_with(model, inputs=train, a=[np.zeros(6)], b=[1.0])
    assert_allclose(means(fit, train[:2]), [0, 1])
    with refuses("disagree"):
        fit.forecast({"sku": ["A"], "kind": ["dry"]})


def test_a_dummy_of_a_few_doses():
    train = pd.DataFrame({"dose": [0.5, 1, 2] * 9})
    assert_allclose(means(echo(train.dose == 2, train), {"dose": [2.0, 0.5]}), [1, 0])

"""On tables with the traps of real ones, each answer is right or refused, and no file leaks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesdec as bd
from tests.fits import echo, file_contents, means
from tests.helpers import quietly

SKUS, TOWNS = [f"sku-{c}" for c in "abcdefg"], [f"town-{c}" for c in "abcde"]
LABELLED = ["id", "email", "sku", "town", "region", "arm"]


def rows(rng, n, *, is_new):
    """In training, many columns follow others. In new rows, all but `arm` are drawn afresh."""

    def following(codes, values):
        return values[rng.integers(len(values), size=n) if is_new else codes]

    def amounts(codes, low, high):
        return following(codes, rng.uniform(low, high, n).round(2))

    person, sku = rng.permutation(n) // 3, rng.permutation(n) % len(SKUS)
    amount = rng.lognormal(8, 1, n)
    town = rng.permutation(n) % len(TOWNS)
    if not is_new:  # the last town is rare, and has the one large amount
        town = np.where(amount == amount.max(), 4, town % 4)
    treated = rng.permutation(n) % 2
    days = rng.integers(40, 400, n) if is_new else np.arange(n)
    return pd.DataFrame(
        {
            "row": np.arange(n) + rng.integers(2),
            "id": [f"id-{k}" for k in rng.permutation(10 * n)[:n]],
            "email": [f"person{k}@example.org" for k in person],
            "income": amounts(person, 20, 90),
            "sku": np.array(SKUS)[sku],
            "price": amounts(sku, 1, 20),
            "town": np.array(TOWNS)[town],
            "region": following(town, np.array([f"region-{c}" for c in "nnsse"])),
            "amount": amount,
            "visits": rng.permutation(n) % 7,
            "x": rng.uniform(0.5, 9, n),
            "treated": treated,
            "arm": np.array(["arm-none", "arm-pill"])[treated],
            "day": pd.Timestamp("2026-01-01") + pd.to_timedelta(days, "D"),
            "weeks": rng.integers(2, 9, n) if is_new else 4,
            "y": rng.normal(size=n),
        }
    )


def transforms(rng, train):
    """Yield (whether it is listed, the label columns that it uses, the function)."""
    u, v = rng.choice(["income", "price", "amount", "x"], 2, replace=False)
    mean, sd, a = train[u].mean(), train[u].std(), rng.normal()
    cut = train[u].quantile(rng.choice([0.3, 0.5, 0.9, 0.999]))
    for make in [
        lambda t: t[u],
        lambda t: (t[u] - mean) / sd,
        lambda t: a + np.log(t[u]) / 3,
        lambda t: np.log1p(t["visits"]),
        lambda t: np.sqrt(t[u]),
        lambda t: a / t[u],
        lambda t: ((t[u] - mean) / sd) ** 2,
        lambda t: (t[u] / sd - a) ** 3,
        lambda t: t[u] * t[v],
        lambda t: (t[u] - mean) * (t[v] - train[v].mean()),
        lambda t: t[u] / t[v],
        lambda t: t[u] * t["visits"],
        lambda t: (t["day"] - train["day"].min()).dt.days / 7,
    ]:
        yield True, [], make
    yield True, ["arm"], lambda t: t["treated"]
    yield True, ["arm"], lambda t: (t["arm"] == "arm-pill") * (t[u] - mean)
    middling = train["sku"][train["price"] == np.unique(train["price"])[3]].iloc[0]
    yield True, ["sku"], lambda t: (t["sku"] == middling) * t["x"]
    yield False, ["sku"], lambda t: (t["price"] > np.unique(train["price"])[-2]) * t["x"]
    yield False, ["region"], lambda t: t["region"] == "region-n"
    yield False, ["sku"], lambda t: t["sku"] == SKUS[0]
    yield False, ["sku"], lambda t: t["sku"].isin(SKUS[:3])
    yield False, ["town"], lambda t: t["town"] == TOWNS[4]
    yield False, ["town"], lambda t: t["town"].isin(TOWNS[:3:2]) * 1.7
    for make in [
        lambda t: t[u] > cut,
        lambda t: np.sin(t[u]),
        lambda t: t[u] ** 0.3,
        lambda t: np.minimum(t[u], train[u].median()),
        lambda t: np.abs(t[u] - mean),
        lambda t: (t[u] / sd).round(),
        lambda t: np.log(t[u] + 5),
        lambda t: t[u] + t[v],
        lambda t: np.log(t[u] / t[v]),
        lambda t: t["visits"] >= 6,
        lambda t: t["visits"] % 3,
        lambda t: np.log(t["weeks"]),
        lambda t: t[u] / t["weeks"],
        lambda t: np.log(t[u] * t["weeks"]),
        lambda t: t["day"].dt.day_of_week >= 5,
    ]:
        yield False, [], make


def check(seed, folder, share):
    rng = np.random.default_rng(seed)
    train, new = rows(rng, rng.choice([30, 60, 150]), is_new=False), rows(rng, 24, is_new=True)
    for k, (is_listed, used, make) in enumerate(transforms(rng, train)):
        if (k + seed) % share or not make(train).any():  # zeros show nothing, to a model either
            continue
        case, fit = f"transform {k}", None
        try:
            fit = echo(make(train), train, train["y"])
            with quietly():
                found = means(fit, new)
        except bd.BayesdecError as error:
            assert not is_listed, f"{case}: {error}"
        else:
            assert_allclose(found, make(new).astype(float), rtol=1e-6, atol=1e-7, err_msg=case)
        if fit is not None:
            text = file_contents(fit, folder)[1]
            unused = train[[name for name in LABELLED if name not in used]]
            assert not [label for label in np.unique(unused) if f'"{label}"' in text], case


@pytest.mark.parametrize("seed", range(8))
def test_each_answer_is_right_or_refused(seed, tmp_path):
    check(seed, tmp_path, share=4)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8, 20))
def test_the_same_on_more_tables(seed, tmp_path):
    check(seed, tmp_path, share=1)

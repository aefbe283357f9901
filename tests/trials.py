"""A drug trial and a price experiment with hand-made draws, and their answers in NumPy."""

from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import expit

import bayesdec as bd
from tests.fits import fit_with

ARMS, FEES, HARM = ["none", "pill", "shot"], np.array([0, 0.6, 1.0]), 10
_rng = np.random.default_rng(0)
BASE = _rng.normal([0, -0.4, -0.6], 0.2, (300, 3))
SLOPE = _rng.normal([0.5, 0.1, 0.9], 0.2, (300, 3))
LEVEL, SLANT, NOISE = _rng.normal(100, 3, 300), _rng.normal(-5, 0.3, 300), _rng.uniform(4, 6, 300)
COSTS = bd.LossMatrix.from_actions(
    {arm: {0: fee, 1: fee + HARM} for arm, fee in zip(ARMS, FEES, strict=True)}
)


def patients(size, seed):
    rng = np.random.default_rng(seed)
    age, arm = rng.normal(50, 10, size), rng.permutation(np.arange(size) % 3)
    risk = expit(BASE.mean(0)[arm] + SLOPE.mean(0)[arm] * (age - 50) / 10)
    table = {"age": age, "arm": np.array(ARMS)[arm], "ill": rng.binomial(1, risk)}
    return pd.DataFrame(table, index=1000 * seed + np.arange(size))


def trial_model(table):
    arm = pd.Categorical(table["arm"], ARMS).codes
    with pm.Model(coords={"arms": ARMS}) as model:
        base, slope = pm.Normal("base", dims="arms"), pm.Normal("slope", dims="arms")
        score = base[arm] + slope[arm] * ((table["age"].to_numpy() - 50) / 10)
        pm.Bernoulli("y", logit_p=score, observed=table["ill"].to_numpy())
    return model


TRAIN, NEW = patients(150, 1), patients(90, 2)


@cache
def trial():
    return fit_with(trial_model(TRAIN), inputs=TRAIN, base=BASE, slope=SLOPE)


def risks(rows):
    """(obs, arm, draw)"""
    return expit(BASE.T + SLOPE.T * ((rows["age"].to_numpy() - 50) / 10)[:, None, None])


def trial_losses(rows):
    return FEES[:, None] + HARM * risks(rows)


def shops(size, seed):
    rng = np.random.default_rng(seed)
    price, size_ = rng.choice([6.0, 8, 10, 12, 14, 16], size), rng.normal(0, 8, size)
    sold = 100 + size_ - 5 * price + rng.normal(0, 5, size)
    table = {"price": price, "size": size_, "sold": sold, "cost": rng.uniform(1, 3, size)}
    return pd.DataFrame(table, index=1000 * seed + np.arange(size))


PAST, SHOPS = shops(80, 1), shops(12, 2)


@cache
def pricing():
    with pm.Model() as model:
        mean = pm.Normal("level", 100, 20) + pm.Normal("slant", 0, 10) * PAST["price"].to_numpy()
        noise = pm.HalfNormal("noise", 10)
        pm.Normal("y", mean + PAST["size"].to_numpy(), noise, observed=PAST["sold"].to_numpy())
    return fit_with(model, inputs=PAST, level=LEVEL, slant=SLANT, noise=NOISE)


def forgone(rows=SHOPS, actions=None, **options):
    def cost(sold, price, cost):
        return (cost - price) * sold

    return bd.LossFunction(cost, actions, per_row={"cost": rows["cost"]}, **options)


def demand(rows, prices):
    """(obs, price, draw), for prices (price,) or (obs, price)"""
    return LEVEL + rows["size"].to_numpy()[:, None, None] + SLANT * np.asarray(prices)[..., None]


def shop_losses(rows, prices):
    margin = np.asarray(prices) - rows["cost"].to_numpy()[:, None]
    return -margin[..., None] * demand(rows, prices)

"""Scoring a Parquet data set on a Dask cluster, with each loan's amount as its cost.

Without an argument it starts a cluster on this machine. Pass a scheduler's address to use
another; its workers need bayesdec installed, and access to the same folder.
"""

import sys
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

import bayesdec as bd


def loans(size, rng):
    return pd.DataFrame({"debt": rng.normal(size=size), "amount": rng.lognormal(8, 1, size)})


def loss_of(rows):
    gains = {"repaid": 0.1 * rows["amount"], "default": -0.6 * rows["amount"]}
    return bd.LossMatrix.from_utilities({"lend": gains, "decline": 0})


if __name__ == "__main__":
    rng, folder = np.random.default_rng(0), Path("output").resolve()
    past = loans(400, rng)
    outcome = np.where(past["debt"] + rng.logistic(size=400) > 2, "default", "repaid")
    model = bd.estimators.BayesianLogisticRegression(random_state=0).fit(past, outcome)
    dd.from_pandas(loans(200_000, rng), npartitions=8).to_parquet(folder / "loans")

    local = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with Client(sys.argv[1]) if sys.argv[1:] else Client(host="127.0.0.1", **local):
        decisions = bd.decide_dask(model, dd.read_parquet(folder / "loans"), loss_of)
        decisions.to_parquet(folder / "decisions")
        print(dd.read_parquet(folder / "decisions")["choice"].compute().value_counts())

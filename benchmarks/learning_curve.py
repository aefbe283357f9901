"""What deciding by the MAP and by Bayes costs, over many random splits, by the training set's size.

Data: the Wisconsin diagnostic breast-cancer set (Wolberg, Street and Mangasarian), as shipped with
scikit-learn. The model is a logistic regression on ten features, and a missed cancer costs 50
biopsies. Split s shuffles the 569 patients with seed s, holds out the last 285, and trains on the
first so many. It draws docs/learning.png. Its 600 posteriors need `pip install nutpie`.
"""

import logging
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from sklearn.datasets import load_breast_cancer

import bayesdec as bd

SIZES, SPLITS, HELD_OUT = (10, 20, 40, 80, 160, 284), 100, 285
LOSS = bd.LossMatrix.from_actions({"discharge": {0: 0, 1: 50}, "biopsy": 1})


def costs_in(splits):
    logging.disable(logging.ERROR)
    warnings.simplefilter("ignore")
    table, benign = load_breast_cancer(return_X_y=True, as_frame=True)
    X, y = table.filter(like="mean").to_numpy(), 1.0 - benign.to_numpy()
    with pm.Model() as model:
        inputs = pm.Data("X", X)
        score = pm.Normal("a", 0, 2.5) + (inputs * pm.Normal("b", 0, 2.5, shape=10)).sum(axis=1)
        pm.Bernoulli("y", logit_p=score, observed=pm.Data("seen", y))
    sampler = nutpie.compile_pymc_model(model)
    lines = []
    for split in splits:
        order = np.random.default_rng(split).permutation(len(y))
        for size in SIZES:
            train, test = order[:size], order[-HELD_OUT:]
            scaled = (X - X[train].mean(axis=0)) / X[train].std(axis=0)
            data = {"X": scaled[train], "seen": y[train]}
            pm.set_data(data, model=model)
            draws = nutpie.sample(
                sampler.with_data(**data), tune=500, chains=1, seed=split, progress_bar=False
            )
            candidates = bd.Fit(model, draws).candidates({"X": scaled[test]}, ["bayes", "map"])
            for name, predictive in candidates.items():
                score = bd.evaluate(bd.decide(predictive, LOSS), y[test])
                missed = score.confusion.loc[1, "discharge"]
                lines.append((split, size, name, 100 * score.realized_loss, missed))
    return pd.DataFrame(lines, columns=["split", "size", "method", "cost", "missed"])


def draw(by_split):
    figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    for method, label, color in [("map", "MAP", "#D55E00"), ("bayes", "Bayes", "#0072B2")]:
        own = by_split["cost", method].groupby("size")
        ax.errorbar(SIZES, own.mean(), 2 * own.sem(), marker="o", color=color, label=label)
    ax.axhline(100, color="grey", linestyle="--", label="biopsy everyone")
    ax.set(xscale="log", xlabel="patients in the training set", ylim=(0, None))
    ax.set_ylabel("cost per 100 new patients")
    ax.set_xticks(SIZES, SIZES)
    ax.minorticks_off()
    ax.legend()
    figure.savefig(Path(__file__).parents[1] / "docs" / "learning.png", dpi=110)


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        lines = pd.concat(pool.map(costs_in, [range(first, SPLITS, 2) for first in (0, 1)]))
    by_split = lines.pivot(index=["size", "split"], columns="method", values=["cost", "missed"])
    saved = (by_split["cost", "map"] - by_split["cost", "bayes"]).groupby("size")
    summary = by_split.groupby("size").mean()
    summary.columns = summary.columns.map(" ".join)
    summary["saved"], summary["error"] = saved.mean(), saved.sem()
    summary["Bayes won"], summary["MAP won"] = (
        saved.agg(lambda own, sign=sign: (sign * own > 0).sum()) for sign in (1, -1)
    )
    print(summary.round(1).to_string())
    draw(by_split)

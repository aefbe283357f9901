"""Whom to biopsy, by the posterior and by the MAP, after few patients and after many?

Data: the Wisconsin diagnostic breast-cancer set (Wolberg, Street and Mangasarian), as shipped with
scikit-learn. A missed cancer costs 50, and a biopsy 1. Both fits are judged on the same held-out
patients. An MLE exists only where the ten features do not separate the classes, and is otherwise
left out with a warning.

Pitfall: One split cannot tell you which method is better. If none of the patients whom the MAP
discharges has cancer, it looks cheaper, and one miss would reverse that. Compare over many splits,
as the README does.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import pymc as pm
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import bayesdec as bd

SEED, FEW = 0, 20

table = load_breast_cancer(as_frame=True).frame
table["diagnosis"] = table.pop("target").map({0: "malignant", 1: "benign"})
known, new = train_test_split(table, test_size=0.5, random_state=SEED)
loss = bd.LossMatrix.from_actions({"discharge": {"benign": 0, "malignant": 50}, "biopsy": 1})


def fit_on(train):
    X = train.filter(like="mean")
    X = ((X - X.mean()) / X.std()).to_numpy()
    with pm.Model() as model:
        score = pm.Normal("a", 0, 2.5) + (X * pm.Normal("b", 0, 2.5, shape=10)).sum(axis=1)
        pm.Bernoulli("y", logit_p=score, observed=train["diagnosis"] == "malignant")
    options = {"chains": 4, "cores": 1, "random_seed": SEED, "progressbar": False}
    return bd.sample(model, ["benign", "malignant"], inputs=train, **options)


figure, panels = plt.subplots(1, 2, figsize=(11, 4.8), layout="constrained")
for train, ax in zip([known[:FEW], known], panels, strict=True):
    result = bd.compare(fit_on(train).candidates(new), loss, observed=new["diagnosis"])
    print(f"\nAfter {len(train)} patients\n{result}")
    for name, decision in result.decisions.items():
        missed = (decision.choice.values == "discharge") & (new["diagnosis"] == "malignant")
        print(f"{name} discharges {missed.sum()} of the patients with cancer.")
    bd.plot.compare(result, ax=ax).set_title(f"After {len(train)} patients")

Path("output").mkdir(exist_ok=True)
figure.savefig("output/map_vs_bayes.png", dpi=100)
print("\nSaved output/map_vs_bayes.png")

"""Whom to biopsy: the MLE, the MAP and the full posterior, compared on held-out patients.

Data: the Wisconsin diagnostic breast-cancer set (Wolberg, Street and Mangasarian), as shipped
with scikit-learn. All 30 features separate the classes, so that no MLE exists; five do not.
"""

from pathlib import Path

import pymc as pm
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import bayesdec as bd

SEED = 0
FEATURES = ["mean radius", "mean texture", "mean smoothness", "mean concavity", "mean symmetry"]

cancer = load_breast_cancer(as_frame=True)
diagnosis = cancer.target.map({0: "malignant", 1: "benign"})
X_train, X_test, y_train, y_test = train_test_split(
    cancer.data[FEATURES], diagnosis, test_size=0.5, stratify=diagnosis, random_state=SEED
)
centre, spread = X_train.mean().to_numpy(), X_train.std().to_numpy()

with pm.Model(coords={"feature": FEATURES}) as model:
    X = pm.Data("X", X_train, dims=("patient", "feature"))
    intercept = pm.Normal("intercept", 0, 2.5)
    slope = pm.Normal("slope", 0, 2.5, dims="feature")
    score = intercept + ((X - centre) / spread) @ slope
    pm.Bernoulli("malignant", logit_p=score, observed=y_train == "malignant")

fit = bd.sample(
    model, ["benign", "malignant"], chains=4, cores=1, random_seed=SEED, progressbar=False
)
loss = bd.LossMatrix.from_actions(
    {"discharge": {"benign": 0, "malignant": 50}, "biopsy": {"benign": 1, "malignant": 0}}
)
result = bd.compare(fit.candidates(X_test), loss, observed=y_test)
print(result)

disputed = result.disagreements[["mle", "map", "bayes", "observed", "probability[malignant]"]]
doubt = result.decisions["bayes"].summary()[["p_optimal", "value_of_parameters", "settled"]]
print(f"\nThey disagree on {len(disputed)} patients. The last columns describe the Bayes choice.")
print(disputed.join(doubt).round(3).to_string())

Path("output").mkdir(exist_ok=True)
bd.plot.compare(result).figure.savefig("output/map_vs_bayes.png", dpi=120)
print("\nSaved output/map_vs_bayes.png")

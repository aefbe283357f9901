"""When does averaging pay? MAP against Bayes by cross-validation, as the training set shrinks.

Data: scikit-learn's breast-cancer set, all 30 features. A missed cancer costs 50 and a false
alarm 1. Negative differences favour Bayes; errors are paired over the 569 patients.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import bayesdec as bd

X, benign = load_breast_cancer(return_X_y=True)
malignant = benign == 0
loss = bd.LossMatrix([[0, 1], [50, 0]])
# These rows are separable, so there is no MLE; and the chains are kept short.
warnings.filterwarnings("ignore", "In .* folds|The draws may not", bd.BayesdecWarning)


def learner(X, y, size, prior_scale):
    X, _, y, _ = train_test_split(X, y, train_size=size, stratify=y, random_state=0)
    model = bd.estimators.BayesianLogisticRegression(
        prior_scale=prior_scale, draws=400, tune=300, chains=1, random_state=0
    )
    return model.fit(X, y)


def log_losses(predictive):
    return bd.losses.log_loss(predictive.mean().values, malignant)


lines = []
for size, prior_scale in [(370, 1), (370, 2.5), (60, 1), (60, 2.5), (60, 10)]:
    fold_learner = partial(learner, size=size, prior_scale=prior_scale)
    held_out = bd.cross_validate(fold_learner, X, malignant, cv=3, random_seed=0)
    cost = bd.compare(held_out, loss, malignant).table.loc["map"]
    gap = log_losses(held_out["bayes"]) - log_losses(held_out["map"])
    lines.append(
        {
            "training rows": size,
            "prior sd": prior_scale,
            "Bayes - MAP, log loss": f"{gap.mean():+.3f} ± {gap.std() / np.sqrt(len(gap)):.3f}",
            "cost per 100": f"{-100 * cost['loss_diff']:+.1f} ± {100 * cost['loss_diff_se']:.1f}",
        }
    )
print(pd.DataFrame(lines).to_string(index=False))

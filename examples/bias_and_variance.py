"""The bias and variance of k nearest neighbours, and the margin losses that linear fits use."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.neighbors import KNeighborsClassifier

import bayesdec as bd


def truth(X):
    return expit(3 * np.sin(2 * X[:, 0]))


rng = np.random.default_rng(0)
inputs = rng.uniform(-3, 3, size=(100, 150, 1))
training_sets = [(X, (rng.random(len(X)) < truth(X)).astype(int)) for X in inputs]
X = np.linspace(-3, 3, 200)[:, None]

parts = pd.DataFrame(
    {
        k: bd.bias_variance(KNeighborsClassifier(k), training_sets, X, truth(X)).mean()
        for k in (1, 3, 9, 27, 81)
    }
).T.rename_axis("neighbours")
print(parts.round(4))
least = bd.bayes_error(bd.Predictive.from_point(truth(X)))
print(
    "\nWith unlimited data, 1-NN would err between {:.3f} and {:.3f}.".format(
        *bd.cover_hart_bounds(least)
    )
)

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
parts.plot(ax=left, logx=True, style=["o-", "s--", ":", "k^-"], ylabel="squared error")
bd.plot.margin_losses(ax=right)
Path("output").mkdir(exist_ok=True)
figure.savefig("output/bias_and_variance.png", dpi=110)

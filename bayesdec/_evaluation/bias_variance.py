"""Splitting a learner's squared error into bias, variance and noise."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdec._core.arrays import as_floats, as_weights, refuse_rows
from bayesdec._core.blocks import progress
from bayesdec._core.errors import InputError, listing
from bayesdec._core.labels import numbers_by_row, positions, public_index, row_index, unlabelled
from bayesdec._core.tables import Table


def bias_variance(
    learner: Any,
    training_sets: Iterable[tuple[Any, Any]],
    X: Any,
    truth: ArrayLike,
    *,
    noise: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> pd.DataFrame:
    """Decompose a learner's expected squared error at each input.

    With moments taken over the training sets, the error of a score s at an input whose true
    mean is η is (E s - η)² + Var s + noise. From m simulated sets, about ``variance / m`` of
    the variance is booked as bias; the sum is unbiased.

    Parameters
    ----------
    learner : scikit-learn estimator or callable
        An estimator is cloned and fitted; a classifier scores by its probability of class 1.
        A callable is called as ``learner(X_train, y_train, X)``, and returns the scores.
    training_sets : iterable of (X_train, y_train)
        Drawn from the truth.
    X : array_like of shape (obs, ...)
        The inputs at which to measure.
    truth : array_like of shape (obs,)
        The true mean there, η: for 0/1 labels, the probability of class 1.
    noise : float or array_like of shape (obs,), optional
        The variance of a label around η; by default η (1 - η).
    weights : array_like, optional
        The probability of each training set, if they are enumerated.

    Returns
    -------
    DataFrame
        ``squared_bias``, ``variance``, ``noise`` and their sum ``mse``, a line per input.

    Examples
    --------
    Guessing the one label seen is unbiased, and doubles the error:

    >>> import bayesdec as bd
    >>> bd.bias_variance(lambda _, y, X: y, [(None, [0]), (None, [1])], [[0]], truth=[0.5])
         squared_bias  variance  noise  mse
    obs
    0             0.0      0.25   0.25  0.5
    """
    obs = row_index(X)
    obs = unlabelled(np.shape(X)[0]) if obs is None else obs
    mean = numbers_by_row(truth, obs, "`truth`")
    if noise is None:
        remedy = "For labels other than 0 and 1, give their variance as `noise`."
        refuse_rows((mean < 0) | (mean > 1), obs, "`truth` is no probability", remedy)
        noise = mean * (1 - mean)
    spread = numbers_by_row(noise if np.ndim(noise) else np.full(len(obs), noise), obs, "`noise`")
    refuse_rows(spread < 0, obs, "`noise` is negative", "It is a variance.")

    fitted = []
    with progress(None, "Refitting", "set") as bar:
        for X_train, y_train in training_sets:
            scores = _scores(learner, X_train, y_train, X)
            fitted.append(numbers_by_row(scores, obs, "The learner's score"))
            bar.update()
    if len(fitted) < 2:
        raise InputError(f"A variance needs at least two training sets, got {len(fitted)}.")
    share = as_weights(np.ones(len(fitted)) if weights is None else weights, "`weights`")
    if share.shape != (len(fitted),):
        raise InputError(
            f"`weights` has shape {share.shape}, for {len(fitted)} training sets. Pass one weight "
            "for each set."
        )
    centre = share @ fitted
    parts = {"squared_bias": (centre - mean) ** 2, "variance": share @ (fitted - centre) ** 2}
    parts["noise"] = spread
    return pd.DataFrame(parts | {"mse": sum(parts.values())}, public_index(obs))


def _scores(learner: Any, X_train: Table, y_train: ArrayLike, X: Table) -> np.ndarray:
    if not hasattr(learner, "fit"):
        return as_floats(learner(X_train, y_train, X), "The learner's score")
    from sklearn.base import clone

    model = clone(learner).fit(X_train, y_train)
    if not hasattr(model, "predict_proba"):
        return model.predict(X)
    classes = positions(model.classes_, [0, 1])
    if (classes < 0).any():
        raise InputError(f"The labels must be 0 and 1, got {listing(model.classes_)}.")
    return model.predict_proba(X) @ classes

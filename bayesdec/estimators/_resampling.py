"""Keeping the copies of a resampled row on one side of a classifier's own cross-validation."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv


def inner_splits(classifier: Any) -> tuple[list[str], list[str]]:
    """Name the parameters ``cv`` whose folds can be set from outside, and those that cannot.

    One inside another splits only some of the rows, and a transformer may take only a number.
    """
    parameters = classifier.get_params()
    names = [
        name
        for name, value in parameters.items()
        if name.rpartition("__")[2] == "cv"
        and not isinstance(value, str)  # "prefit" splits nothing
    ]
    prefixes = [name.removesuffix("cv") for name in names]
    settable = []
    for name, prefix in zip(names, prefixes, strict=True):
        owner = parameters[prefix.removesuffix("__")] if prefix else classifier
        is_nested = any(prefix != outer and prefix.startswith(outer) for outer in prefixes)
        if not is_nested and (hasattr(owner, "predict") or isinstance(owner, SelectorMixin)):
            settable.append(name)
    return settable, [name for name in names if name not in settable]


def folds_of_copies(cv: Any, y: np.ndarray, picks: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """Split the original rows as `cv` would, and send each copy in `picks` where its row went."""
    rows = np.arange(len(y)) if isinstance(cv, Iterable) else np.unique(picks)
    splits = check_cv(cv, y[rows], classifier=True).split(rows[:, None], y[rows])
    folds = [
        tuple(np.flatnonzero(np.isin(picks, rows[side])) for side in split) for split in splits
    ]
    return [fold for fold in folds if all(map(len, fold))]

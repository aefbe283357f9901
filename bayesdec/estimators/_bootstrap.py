"""The Bayesian bootstrap of any classifier."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectorMixin
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, get_tags
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter, validate_data

from bayesdec._core.arrays import as_count
from bayesdec._core.errors import listing, warn
from bayesdec._core.options import require_memory
from bayesdec._core.tables import Table, rows_of, to_pandas
from bayesdec._core.weights import Weights
from bayesdec._decisions.loss.matrices.matrix import LossMatrix
from bayesdec._distributions.categorical import Categorical, Identity
from bayesdec._predictions.source import ALL, Draws, Facts, Source
from bayesdec.estimators._base import BayesianClassifier, as_input_error

_LEAST_BYTES = 1000.0  # that a fitted classifier takes


class BayesianBootstrap(MetaEstimatorMixin, BayesianClassifier):
    """Posterior draws for any classifier, by refitting it under Dirichlet weights.

    A classifier without ``sample_weight``, such as k nearest neighbours or a Pipeline, gets rows
    resampled by those weights, which spreads the draws somewhat more; a search inside it keeps the
    copies of a row in one fold. It has no MAP or MLE: its plug-in,
    ``using="plug_in"``, is the ordinary fit.

    Parameters
    ----------
    classifier : scikit-learn classifier
        One without ``predict_proba`` votes with its predictions.
    draws : int, default 101
        The number of refits.
    n_jobs : int, optional
        Refits to run in parallel, with joblib. Results do not depend on it.
    loss : LossMatrix, optional
        What `predict` minimises.
    random_state : int or RandomState, optional
        Seeds the weights, and any classifier that has no seed of its own.

    Attributes
    ----------
    classes_ : ndarray of shape (outcome,)
    plug_in_ : classifier
        The ordinary fit.
    estimators_ : list of classifiers
        The refits.

    Examples
    --------
    >>> from bayesdec.estimators import BayesianBootstrap
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> model = BayesianBootstrap(KNeighborsClassifier(1), random_state=0)
    >>> list(model.fit([[0], [1], [5], [6]], ["a", "a", "b", "b"]).candidates([[2]]))
    ['bayes', 'plug_in']
    """

    _estimates = ("bayes", "plug_in")

    def __init__(
        self,
        classifier: BaseEstimator,
        *,
        draws: int = 101,
        n_jobs: int | None = None,
        loss: LossMatrix | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.classifier = classifier
        self.draws = draws
        self.n_jobs = n_jobs
        self.loss = loss
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.classifier).input_tags
        return tags

    def _read(self, X: Table, *, reset: bool) -> Any:
        """Leave a table's contents to the classifier, which may take text or NaN."""
        X = to_pandas(X)
        if isinstance(X, pd.DataFrame):
            return validate_data(self, X, reset=reset, skip_check_array=True).copy()
        if sparse.issparse(X):
            return validate_data(self, X, reset=reset, skip_check_array=True).tocsr(copy=True)
        options = {"dtype": None, "ensure_all_finite": False, "ensure_min_samples": int(reset)}
        return validate_data(self, X, reset=reset, copy=True, **options)

    def _learn(
        self, rows: Any, codes: np.ndarray, classes: np.ndarray, rng: np.random.Generator
    ) -> None:
        n_draws = as_count(self.draws, "draws")
        require_memory(_LEAST_BYTES * n_draws, f"{n_draws:,} refits", "Ask for fewer `draws`.")
        leaking = inner_splits(self.classifier)[1]
        if leaking and not has_fit_parameter(self.classifier, "sample_weight"):
            warn(
                f"The classifier cross-validates in {listing(leaking)}, where copies of a "
                "resampled row fall into different folds, which favours overfitting. Tune it "
                "once, and bootstrap the tuned classifier."
            )
        seeds = rng.integers(2**31, size=n_draws + 1)
        self.plug_in_ = _seeded(self.classifier, seeds[0]).fit(rows, classes[codes])
        refits = (
            delayed(_refit)(self.classifier, rows, classes[codes], seed) for seed in seeds[1:]
        )
        self.estimators_ = Parallel(n_jobs=self.n_jobs)(refits)

    def _score(self, rows: Any, obs: pd.Index, using: str) -> tuple[Source, Weights]:
        if using == "plug_in":
            return _Ensemble([self.plug_in_], rows, self.classes_), Weights("point")
        members = list(self.estimators_)
        return _Ensemble(members, rows, self.classes_), Weights("sampled", 1, len(members))


def _seeded(classifier: BaseEstimator, seed: int) -> BaseEstimator:
    fresh = clone(classifier)
    unset = [k for k, v in fresh.get_params().items() if k.endswith("random_state") and v is None]
    return fresh.set_params(**dict.fromkeys(unset, int(seed)))


def _refit(classifier: BaseEstimator, rows: Any, y: np.ndarray, seed: int) -> BaseEstimator:
    rng, fresh = np.random.default_rng(seed), _seeded(classifier, seed)
    weights = rng.dirichlet(np.ones(len(y)))
    if has_fit_parameter(fresh, "sample_weight"):
        return fresh.fit(rows, y, sample_weight=weights * len(y))
    picks = rng.choice(len(y), len(y), p=weights)
    if (y[picks] == y[picks[0]]).all():  # many classifiers refuse a single class
        fresh = DummyClassifier()
    for name in inner_splits(fresh)[0]:
        fresh.set_params(**{name: folds_of_copies(fresh.get_params()[name], y, picks)})
    return fresh.fit(rows_of(rows, picks), y[picks])


@dataclass(frozen=True, eq=False)
class _Ensemble(Source):
    """One draw per fitted classifier."""

    members: list
    rows: Any
    classes: np.ndarray

    @cached_property
    def facts(self) -> Facts:
        return Facts(is_thread_safe=False)

    def block(self, rows: slice, draws: Draws = ALL) -> Categorical:
        X = rows_of(self.rows, rows)
        needed, repeats = np.unique(np.arange(len(self.members))[draws], return_inverse=True)
        with as_input_error():
            p = np.stack([self._votes(self.members[i], X) for i in needed], axis=-1)
        return Identity((p / p.sum(axis=1, keepdims=True))[..., repeats])

    def _votes(self, member: BaseEstimator, X: Any) -> np.ndarray:
        p = np.zeros((X.shape[0], len(self.classes)))
        if hasattr(member, "predict_proba"):
            p[:, np.searchsorted(self.classes, member.classes_)] = member.predict_proba(X)
        else:
            p[np.arange(len(p)), np.searchsorted(self.classes, member.predict(X))] = 1
        return p


def inner_splits(classifier: BaseEstimator) -> tuple[list[str], list[str]]:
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


def folds_of_copies(cv: object, y: np.ndarray, picks: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    """Split the original rows as `cv` would, and send each copy in `picks` where its row went."""
    rows = np.arange(len(y)) if isinstance(cv, Iterable) else np.unique(picks)
    splits = check_cv(cv, y[rows], classifier=True).split(rows[:, None], y[rows])
    folds = [
        tuple(np.flatnonzero(np.isin(picks, rows[side])) for side in split) for split in splits
    ]
    return [fold for fold in folds if all(map(len, fold))]

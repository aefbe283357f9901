"""What the estimators share: validation, and predicting through a Predictive."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from bayesdec._core.arrays import refuse_rows
from bayesdec._core.errors import (
    BayesdecError,
    InputError,
    listing,
    recording_warnings,
    require_option,
    require_type,
)
from bayesdec._core.labels import label_index, plain, positions, row_index, row_order, unlabelled
from bayesdec._core.result import wrap
from bayesdec._core.tables import Table
from bayesdec._core.weights import Weights
from bayesdec._decisions.deciding import decide
from bayesdec._decisions.decision import read_tabular
from bayesdec._decisions.loss.matrices.matrix import LossMatrix
from bayesdec._predictions.classes.predictive import Predictive
from bayesdec._predictions.classes.state import PredictiveState
from bayesdec._predictions.source import Source
from bayesdec._scoring.base_fit import existing
from bayesdec._scoring.rows.ranges import Ranges


@contextlib.contextmanager
def as_input_error() -> Iterator[None]:
    """Let scikit-learn's complaints about the data count as the package's own."""
    try:
        yield
    except ValueError as error:
        if isinstance(error, BayesdecError):
            raise
        raise InputError(str(error)) from error


def _numbers(rows: Any) -> np.ndarray:
    """Return dense rows (obs, feature) as numbers, with NaN in columns that hold other things."""
    if isinstance(rows, pd.DataFrame):
        numbers = np.full(rows.shape, np.nan)
        numeric = [dtype.kind in "iuf" for dtype in rows.dtypes]
        numbers[:, numeric] = rows.loc[:, numeric].to_numpy(float, na_value=np.nan)
        return numbers
    is_dense = isinstance(rows, np.ndarray) and rows.dtype.kind in "iuf" and rows.ndim == 2
    return rows if is_dense else np.empty((rows.shape[0], 0))


def _by_index(values: object, X: Table, name: str) -> Any:
    """Put a pandas column in the order of a DataFrame that has the same labels."""
    if isinstance(X, pd.DataFrame) and isinstance(values, pd.Series | pd.DataFrame):
        if set(X.index) == set(values.index):
            return values.iloc[row_order(values.index, len(values), X.index, name)]
    return values


class BayesianClassifier(ClassifierMixin, BaseEstimator):
    """Base of the estimators. A subclass learns from rows and classes, and supplies a source."""

    loss: LossMatrix | None
    random_state: int | np.random.RandomState | None
    _estimates: tuple[str, ...] = ("bayes", "map", "mle")

    def fit(self, X: Table, y: ArrayLike) -> Any:
        """Learn the posterior.

        Parameters
        ----------
        X : array_like of shape (obs, feature)
            Training rows.
        y : array_like of shape (obs,)
            Class labels.

        Returns
        -------
        self

        Examples
        --------
        >>> from bayesdec.estimators import BayesianNaiveBayes
        >>> BayesianNaiveBayes().fit([[0], [1], [5], [6]], ["a", "a", "b", "b"]).classes_.tolist()
        ['a', 'b']
        """
        if self.loss is not None:
            require_type(self.loss, LossMatrix, "loss", "Wrap it in bd.LossMatrix.")
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        y = _by_index(y, X, "`y`")
        with as_input_error():
            rows = self._read(X, reset=True)
            index, y = row_index(y), column_or_1d(y, warn=True)
            refuse_rows(pd.isna(y), index, "`y` is missing (NaN)", "Drop those rows.")
            check_consistent_length(rows, y)
            check_classification_targets(y)
            classes, codes = np.unique(y, return_inverse=True)
            if len(classes) < 2:
                raise InputError(f"`y` has only one class, {listing(classes)}; two are needed.")
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            with recording_warnings() as warnings:
                self._learn(rows, codes, classes, np.random.default_rng(seed))
        self._warnings = tuple(warnings)
        self.classes_, self._ranges = classes, Ranges.of(self._measured(rows))
        return self

    def predictive(self, X: Table, using: str = "bayes") -> Predictive:
        """Give the class probabilities under the posterior, or under a plug-in estimate.

        Parameters
        ----------
        X : array_like of shape (obs, feature)
            A DataFrame's index labels the rows.
        using : str, default "bayes"
            Or ``"map"`` or ``"mle"``; for `BayesianBootstrap`, ``"plug_in"``.

        Returns
        -------
        Predictive

        Examples
        --------
        >>> from bayesdec.estimators import BayesianNaiveBayes
        >>> model = BayesianNaiveBayes().fit([[0], [1], [5], [6]], ["a", "a", "b", "b"])
        >>> model.predictive([[3]], using="mle").mean().values
        array([[0.5, 0.5]])
        """
        check_is_fitted(self, "classes_")
        require_option(using, self._estimates, "using")
        with as_input_error():
            rows, obs = self._read(X, reset=False), row_index(X)
        obs = unlabelled(rows.shape[0]) if obs is None else obs
        numbers = self._measured(rows)
        with recording_warnings() as warnings:
            if numbers.shape[1] == len(self._ranges.low):
                names = getattr(self, "feature_names_in_", range(numbers.shape[1]))
                self._ranges.check(numbers, obs, [f"Feature {plain(name)!r}" for name in names])
            source, weights = self._score(rows, obs, using)
        said = (*(self._warnings if using == "bayes" else ()), *warnings)
        return wrap(
            Predictive,
            PredictiveState(source, weights, obs, label_index(self.classes_), warnings=said),
        )

    def candidates(self, X: Table) -> dict[str, Predictive]:
        """Give the posterior's and the plug-ins' predictives, for `bayesdec.compare`.

        An estimate that does not exist is left out, with one warning.

        Parameters
        ----------
        X : array_like of shape (obs, feature)
            The rows.

        Returns
        -------
        dict of str to Predictive

        Examples
        --------
        >>> from bayesdec.estimators import BayesianNaiveBayes
        >>> list(BayesianNaiveBayes().fit([[0], [1], [5], [6]], [0, 0, 1, 1]).candidates([[3]]))
        ['bayes', 'map', 'mle']
        """
        return existing(self._estimates, lambda name: self.predictive(X, name))

    def predict_proba(self, X: Table) -> np.ndarray:
        """Average the class probabilities over the posterior.

        Parameters
        ----------
        X : array_like of shape (obs, feature)
            The rows.

        Returns
        -------
        ndarray of shape (obs, outcome)
            In the order of ``classes_``.

        Examples
        --------
        >>> from bayesdec.estimators import BayesianNaiveBayes
        >>> BayesianNaiveBayes().fit([[0], [1], [5], [6]], [0, 0, 1, 1]).predict_proba([[3]])
        array([[0.5, 0.5]])
        """
        return self.predictive(X).mean().to_numpy()

    def predict(self, X: Table) -> np.ndarray:
        """Choose the action of least expected ``loss``; without one, the most probable class.

        Parameters
        ----------
        X : array_like of shape (obs, feature)
            The rows.

        Returns
        -------
        ndarray of shape (obs,)

        Examples
        --------
        >>> import bayesdec as bd
        >>> model = bd.estimators.BayesianNaiveBayes(loss=bd.LossMatrix([[0, 9], [1, 0]]))
        >>> model.fit([[0], [1], [5], [6]], ["a", "a", "b", "b"]).predict([[3.1], [6]]).tolist()
        ['a', 'b']
        """
        decision = decide(self.predictive(X), self.loss)
        choices = read_tabular(decision)
        classes = positions(choices.loss.actions, self.classes_)
        if (classes >= 0).all():
            return self.classes_[classes[choices.choice]]
        return decision.choice.to_numpy().copy()

    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Give the accuracy of `predict`. Labels are matched to rows as in `fit`.

        Parameters
        ----------
        X : array_like of shape (obs, feature)
            The rows.
        y : array_like of shape (obs,)
            Their class labels.
        sample_weight : array_like of shape (obs,), optional
            How much each row counts.

        Returns
        -------
        float

        Examples
        --------
        >>> from bayesdec.estimators import BayesianNaiveBayes
        >>> BayesianNaiveBayes().fit([[0], [1], [5], [6]], [0, 0, 1, 1]).score([[1], [2]], [0, 1])
        0.5
        """
        weights = _by_index(sample_weight, X, "`sample_weight`")
        return super().score(X, _by_index(y, X, "`y`"), weights)

    def _read(self, X: Table, *, reset: bool) -> Any:
        """Validate rows as finite numbers, and copy them."""
        options = {"ensure_all_finite": False, "ensure_min_samples": int(reset), "copy": True}
        rows = validate_data(self, X, reset=reset, dtype=np.float64, **options)
        problem = "`X` is missing (NaN) or infinite"
        refuse_rows(~np.isfinite(rows), row_index(X), problem, "Fill or drop those rows.")
        return rows

    def _measured(self, rows: Any) -> np.ndarray:
        """Return the columns whose training range new rows should keep near."""
        return _numbers(rows)

    def _learn(
        self, rows: Any, codes: np.ndarray, classes: np.ndarray, rng: np.random.Generator
    ) -> None:
        raise NotImplementedError

    def _score(self, rows: Any, obs: pd.Index, using: str) -> tuple[Source, Weights]:
        raise NotImplementedError

"""Classifiers that are sampled with PyMC."""

import contextlib
import logging
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr
from sklearn.preprocessing import StandardScaler

from bayesdec._core.arrays import as_count, as_number
from bayesdec._core.errors import NoEstimateError, warn
from bayesdec._core.options import require_memory
from bayesdec._core.result import state_of, wrap
from bayesdec._core.weights import Weights
from bayesdec._decisions.loss.matrices.matrix import LossMatrix
from bayesdec._models.diagnostics import warn_about_sampling
from bayesdec._models.fit import Fit
from bayesdec._models.models import make_engine
from bayesdec._models.optimize.estimate import PointEstimateState, optimize
from bayesdec._models.state import FitState
from bayesdec._models.theta import as_theta
from bayesdec._predictions.source import Source
from bayesdec._scoring.rows.raw.training import TableOptions
from bayesdec._scoring.rows.reader import Rows
from bayesdec.estimators._base import BayesianClassifier


class _Sampled(BayesianClassifier):
    """Standardises the features, and samples a model of scores on them."""

    fit_: Fit
    prior_scale: float
    draws: int
    tune: int
    chains: int
    target_accept: float

    def _scores(self, X: Any, n_features: int, width: int, scale: float) -> Any:
        """Add the parameters to the current model; return the scores (obs, width)."""
        raise NotImplementedError

    def _sample(
        self, rows: np.ndarray, codes: np.ndarray, n_classes: int, rng: np.random.Generator
    ) -> tuple[Any, Any]:
        import pymc as pm

        scale = as_number(self.prior_scale, "prior_scale", low=0, strict=True)
        options: dict[str, Any] = {
            name: as_count(getattr(self, name), name) for name in ("draws", "tune", "chains")
        }
        options["target_accept"] = as_number(self.target_accept, "target_accept", low=0, high=1)
        n_draws = (options["draws"] + options["tune"]) * options["chains"]
        require_memory(
            8.0 * n_draws * (rows.shape[1] + 20) * n_classes, f"{n_draws:,} draws", "Ask for fewer."
        )
        self.scaler_ = StandardScaler().set_output(transform="default").fit(rows)
        with pm.Model(model=None) as model:
            X, y = pm.Data("X", self.scaler_.transform(rows)), pm.Data("labels", codes)
            scores = self._scores(X, rows.shape[1], n_classes - 1, scale)
            if n_classes == 2:
                pm.Bernoulli("y", logit_p=scores[:, 0], observed=y)
            else:
                pm.Categorical("y", logit_p=scores @ _contrasts(n_classes), observed=y)
        options |= {"cores": 1, "progressbar": False, "compute_convergence_checks": False}
        with _quiet_pymc():
            return model, pm.sample(model=model, random_seed=int(rng.integers(2**31)), **options)

    def _score(self, rows: np.ndarray, obs: pd.Index, using: str) -> tuple[Source, Weights]:
        scaled = (rows - self.scaler_.mean_) / self.scaler_.scale_
        prediction = state_of(self.fit_).predict(Rows({"X": scaled}, obs), using)
        return prediction.source, prediction.weights


class BayesianLogisticRegression(_Sampled):
    """Logistic regression, binary or multinomial, sampled with PyMC.

    It is also the perceptron with a sigmoid activation. The features are standardised, so the
    priors adapt to their scales; no class is a reference.

    Parameters
    ----------
    prior_scale : float, default 2.5
        The prior standard deviation of the log-odds between two classes: at the features'
        mean, and per standard deviation of each feature.
    draws, tune, chains : int, default 1000, 1000 and 2
        For ``pm.sample``. Chains run one after another.
    target_accept : float, default 0.9
        Raise it if there are divergences.
    loss : LossMatrix, optional
        What `predict` minimises.
    random_state : int or RandomState, optional
        Seeds the sampler.

    Attributes
    ----------
    classes_ : ndarray of shape (outcome,)
    coef_, intercept_ : ndarray of shape (1 or outcome, feature) and (1 or outcome,)
        Posterior means, in the features' own units. Predictions do not use them.
    fit_ : Fit
        The posterior, on the features as ``scaler_`` standardises them.

    Examples
    --------
    >>> from bayesdec.estimators import BayesianLogisticRegression
    >>> model = BayesianLogisticRegression(random_state=0)
    >>> model.fit([[1], [2], [8], [9]], ["low", "low", "high", "high"]).predict([[0]]).tolist()
    ['low']
    """

    def __init__(
        self,
        *,
        prior_scale: float = 2.5,
        draws: int = 1000,
        tune: int = 1000,
        chains: int = 2,
        target_accept: float = 0.9,
        loss: LossMatrix | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.prior_scale = prior_scale
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.target_accept = target_accept
        self.loss = loss
        self.random_state = random_state

    def _scores(self, X: Any, n_features: int, width: int, scale: float) -> Any:
        return _layer(X, "", n_features, width, scale, scale)

    def _learn(
        self, rows: np.ndarray, codes: np.ndarray, classes: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.fit_ = Fit(*self._sample(rows, codes, len(classes), rng))
        theta = state_of(self.fit_).require_posterior()
        to_classes = np.ones((1, 1)) if len(classes) == 2 else _contrasts(len(classes))
        self.coef_ = (theta.array("weight").mean(axis=0) @ to_classes).T / self.scaler_.scale_
        self.intercept_ = (
            theta.array("bias").mean(axis=0) @ to_classes - self.coef_ @ self.scaler_.mean_
        )


class BayesianMLP(_Sampled):
    """A network with one hidden tanh layer, sampled with PyMC. It suits small data.

    Its posterior has many modes. The MAP is the best of several restarts, and so one mode
    among others; a warning says so. It offers no MLE, since a network's likelihood almost always
    keeps rising as weights grow. Convergence is judged on predictions, not on the weights.

    Parameters
    ----------
    hidden_units : int, default 5
        The width of the hidden layer.
    prior_scale : float, default 2.0
        The prior standard deviation of a hidden unit's input, and of each output weight.
    restarts : int, default 5
        Random starts in the search for the MAP.
    draws, tune, chains : int, default 500, 500 and 2
        For ``pm.sample``. Chains run one after another.
    target_accept : float, default 0.9
        Raise it if there are divergences.
    loss : LossMatrix, optional
        What `predict` minimises.
    random_state : int or RandomState, optional
        Seeds the sampler.

    Attributes
    ----------
    classes_ : ndarray of shape (outcome,)
    fit_ : Fit
        The posterior, on the features as ``scaler_`` standardises them.

    Examples
    --------
    >>> from bayesdec.estimators import BayesianMLP
    >>> model = BayesianMLP(hidden_units=3, draws=100, tune=100, random_state=0)
    >>> model.fit([[-2], [0], [2]] * 9, [1, 0, 1] * 9).predict([[-2], [0], [2]]).tolist()
    [1, 0, 1]
    """

    _estimates = ("bayes", "map")

    def __init__(
        self,
        *,
        hidden_units: int = 5,
        prior_scale: float = 2.0,
        restarts: int = 5,
        draws: int = 500,
        tune: int = 500,
        chains: int = 2,
        target_accept: float = 0.9,
        loss: LossMatrix | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.hidden_units = hidden_units
        self.prior_scale = prior_scale
        self.restarts = restarts
        self.draws = draws
        self.tune = tune
        self.chains = chains
        self.target_accept = target_accept
        self.loss = loss
        self.random_state = random_state

    def _scores(self, X: Any, n_features: int, width: int, scale: float) -> Any:
        import pytensor.tensor as pt

        units = as_count(self.hidden_units, "hidden_units")
        n_bytes = 8.0 * units * (n_features + width) * self.draws * self.chains
        require_memory(n_bytes, f"The draws of {units:,} hidden units", "Use fewer.")
        hidden = _layer(X, "hidden_", n_features, units, scale / np.sqrt(n_features), scale / 2)
        return _layer(pt.tanh(hidden), "", units, width, scale, scale)

    def _learn(
        self, rows: np.ndarray, codes: np.ndarray, classes: np.ndarray, rng: np.random.Generator
    ) -> None:
        restarts = as_count(self.restarts, "restarts")
        model, idata = self._sample(rows, codes, len(classes), rng)
        engine = make_engine(model, None, None, TableOptions())
        posterior = engine.read_posterior(idata)
        self.fit_ = wrap(Fit, _FittedNetwork(engine, posterior, idata, restarts=restarts))
        some = rows[:: max(1, len(rows) // 10)]
        draws = self.fit_.predictive(self.scaler_.transform(some)).draws()
        warn_about_sampling(idata, as_theta(xr.Dataset({"p": draws[..., 1:]})), ["p"])


@dataclass(eq=False, kw_only=True)
class _FittedNetwork(FitState):
    restarts: int

    def optimize(self, name: str) -> PointEstimateState:
        if name.endswith("MLE"):
            raise NoEstimateError(f"There is no {name}: a network's weights grow without limit.")
        estimate = optimize(self.engine, name, restarts=self.restarts)
        warn(f"A network's MAP is one mode of several: the best of {self.restarts} restarts.")
        return estimate


def _layer(X: Any, name: str, n_in: int, n_out: int, weight_sd: float, bias_sd: float) -> Any:
    import pymc as pm

    # Sizes held as data let PyTensor reuse its compiled code for any number of features.
    n_in, n_out = (
        pm.Data(f"{name}{key}", np.array(size)) for key, size in (("in", n_in), ("out", n_out))
    )
    weight = pm.Normal(f"{name}weight", 0, weight_sd, shape=(n_in, n_out))
    return X @ weight + pm.Normal(f"{name}bias", 0, bias_sd, shape=(n_out,))


def _contrasts(n_classes: int) -> np.ndarray:
    """Map K - 1 independent scores to K that sum to zero and differ pairwise with unit variance."""
    return scipy.linalg.helmert(n_classes) / np.sqrt(2)


@contextlib.contextmanager
def _quiet_pymc() -> Iterator[None]:
    """Hold back PyMC's notices about this thread's sampling."""
    thread = threading.get_ident()

    def is_wanted(record: logging.LogRecord) -> bool:
        return record.thread != thread or record.levelno >= logging.ERROR

    handlers = logging.getLogger("pymc").handlers or logging.getLogger().handlers
    for handler in handlers:
        handler.addFilter(is_wanted)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(is_wanted)

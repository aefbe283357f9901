"""Naive Bayes with conjugate priors.

Log-densities come as (obs, outcome, sample); an estimate has one sample.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn.utils.validation import validate_data

from bayesdec._core.arrays import as_count, as_floats, as_number, refuse_rows
from bayesdec._core.errors import InputError, NoEstimateError, listing
from bayesdec._core.labels import factorize, label_index, position_of, positions, spelling_hint
from bayesdec._core.options import require_memory
from bayesdec._core.tables import Table, to_pandas
from bayesdec._core.weights import Weights
from bayesdec._decisions.loss.matrices.matrix import LossMatrix
from bayesdec._distributions.categorical import Categorical, Softmax
from bayesdec._predictions.source import ALL, ArraySource, Average, Draws, Facts, Shortcuts, Source
from bayesdec.estimators._base import BayesianClassifier

MEAN_STRENGTH = 0.01  # the prior mean counts as this many rows
VARIANCE_SHAPE = 1.0  # the prior variance counts as twice this many


class BayesianNaiveBayes(BayesianClassifier):
    """Naive Bayes for categorical and Gaussian features, with conjugate priors.

    The MLE, the MAP and the predictive mean are in closed form; draws serve only for the
    uncertainty. The model is generative, so a new row's features reweight the draws: each row
    has its own weights, and there is no joint ``total_loss``.

    Class and category probabilities have Dirichlet(`alpha`) priors. Within a class, a Gaussian
    feature has variance σ² ~ InverseGamma(1, v) and mean ~ Normal(m, 100 σ²), where m is the
    feature's overall mean and v its variance within classes.

    Parameters
    ----------
    categorical : "auto", "all" or list of labels, default "auto"
        The categorical columns, by name or position. ``"auto"`` takes a DataFrame's text,
        boolean and categorical columns. A category unknown in training is an error.
    alpha : float, default 1
        The Dirichlet concentration.
    draws : int, default 1000
        Posterior draws.
    loss : LossMatrix, optional
        What `predict` minimises.
    random_state : int or RandomState, optional
        Seeds the draws.

    Attributes
    ----------
    classes_ : ndarray of shape (outcome,)
    categories_ : dict
        The categories of each categorical column, by its position.

    Examples
    --------
    >>> from bayesdec.estimators import BayesianNaiveBayes
    >>> model = BayesianNaiveBayes(categorical="all").fit([["red"], ["green"]], ["stop", "go"])
    >>> model.predict_proba([["red"]]).round(3)
    array([[0.333, 0.667]])
    """

    def __init__(
        self,
        *,
        categorical: Any = "auto",
        alpha: float = 1.0,
        draws: int = 1000,
        loss: LossMatrix | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.categorical = categorical
        self.alpha = alpha
        self.draws = draws
        self.loss = loss
        self.random_state = random_state

    def _read(self, X: Table, *, reset: bool) -> np.ndarray:
        X = to_pandas(X)
        if reset:
            self.categories_ = self._find_categories(X)
        if not self.categories_:
            return super()._read(X, reset=reset)
        frame = _as_frame(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        rows = np.empty(frame.shape)
        for j, (label, column) in enumerate(frame.items()):
            name = f"Column {label!r}"
            if j not in self.categories_:
                rows[:, j] = as_floats(column, name)
                problem = f"{name} is missing (NaN) or infinite"
                refuse_rows(~np.isfinite(rows[:, j]), frame.index, problem, "Fill or drop them.")
                continue
            codes, distinct = factorize(column, frame.index, name)
            known = self.categories_[j]
            found = positions(distinct, known)
            unseen = [value for value, at in zip(distinct, found, strict=True) if at < 0]
            remedy = (
                f"It knows {listing(known)}; declare others in a pandas Categorical when fitting."
            )
            problem = f"{name} has the unseen categories {listing(unseen)}"
            refuse_rows(
                found[codes] < 0, frame.index, problem, remedy + spelling_hint(unseen, known)
            )
            rows[:, j] = found[codes]
        return rows

    def _find_categories(self, X: Table) -> dict[int, list]:
        auto = isinstance(self.categorical, str) and self.categorical == "auto"
        if auto and not isinstance(X, pd.DataFrame):
            return {}
        frame = _as_frame(X)
        if auto:
            chosen = [j for j, dtype in enumerate(frame.dtypes) if dtype.kind not in "iufcmM"]
        elif isinstance(self.categorical, str):
            if self.categorical != "all":
                raise InputError(
                    f"`categorical` must be 'auto', 'all' or a list, got {self.categorical!r}."
                )
            chosen = list(range(frame.shape[1]))
        elif np.asarray(self.categorical).dtype == bool:
            chosen = np.flatnonzero(self.categorical).tolist()
        else:
            numbers = pd.RangeIndex(frame.shape[1])
            chosen = [
                position_of(
                    c, frame.columns if isinstance(c, str) else numbers, "`categorical`", "columns"
                )
                for c in self.categorical
            ]
        columns = {j: frame.iloc[:, j] for j in chosen}
        return {
            j: list(label_index(c.cat.categories if c.dtype == "category" else c.dropna().unique()))
            for j, c in columns.items()
        }

    def _measured(self, rows: np.ndarray) -> np.ndarray:
        return np.where(np.isin(range(rows.shape[1]), list(self.categories_)), np.nan, rows)

    def _learn(
        self, rows: np.ndarray, codes: np.ndarray, classes: np.ndarray, rng: np.random.Generator
    ) -> None:
        alpha = as_number(self.alpha, "alpha", low=0, strict=True)
        n_draws = as_count(self.draws, "draws")
        n_values = 2 * rows.shape[1] + sum(map(len, self.categories_.values()))
        require_memory(
            32.0 * n_draws * len(classes) * n_values, f"{n_draws:,} draws", "Ask for fewer."
        )
        self._shares = Counts(np.bincount(codes)[None], alpha, n_draws, rng)
        self._features: list[Counts | Gaussian] = []
        for j, x in enumerate(rows.T):
            if j in self.categories_:
                counts = np.zeros((len(classes), len(self.categories_[j])))
                np.add.at(counts, (codes, x.astype(int)), 1)
                self._features.append(Counts(counts, alpha, n_draws, rng))
            else:
                name = f"feature {getattr(self, 'feature_names_in_', range(j + 1))[j]!r}"
                self._features.append(Gaussian(x, codes, name, n_draws, rng))

    def _score(self, rows: np.ndarray, obs: pd.Index, using: str) -> tuple[Source, Weights]:
        source = _Generative(self._shares, self._features, rows)
        if using == "bayes":
            n_draws = self._shares.log_draws.shape[-1]
            return source, Weights("sampled", 1, n_draws).by_row(source.log_weights)
        joint = source.log_joint(slice(None), using)
        impossible = np.isneginf(joint).all(axis=(1, 2))
        if impossible.any():
            raise NoEstimateError(
                f"The {using.upper()} gives the rows {listing(obs[impossible])} probability zero "
                "under every class, since each lacks one of their categories in training. Use "
                'using="bayes", which gives every known category some probability.'
            )
        return ArraySource(Softmax, joint), Weights("point")


def _as_frame(X: Table) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    array = np.asarray(X, dtype=object)
    if array.ndim != 2:
        raise InputError(
            f"`X` must have shape (obs, feature), got {array.shape}. Reshape your data."
        )
    return pd.DataFrame(array)


class Counts:
    """Dirichlet-categorical, from counts (outcome, category)."""

    def __init__(self, counts: np.ndarray, alpha: float, n_draws: int, rng: np.random.Generator):
        self.counts, self.alpha = counts, alpha
        shape = np.broadcast_to((counts + alpha).T[..., None], (*counts.T.shape, n_draws))
        # Gamma(a) = Gamma(a + 1) U^(1/a), whose logarithm stays finite for a small `alpha`.
        log_gamma = np.log(rng.gamma(shape + 1)) - rng.standard_exponential(shape.shape) / shape
        self.log_draws = special.log_softmax(log_gamma, axis=0)

    def log_density(self, x: np.ndarray, using: str, draws: Draws = ALL) -> np.ndarray:
        """Evaluate under "draws", the "bayes" predictive, the "map" or the "mle"."""
        if using == "draws":
            return self.log_draws[..., draws][x.astype(int)]
        mass = self.counts + {"bayes": self.alpha, "map": self.alpha - 1, "mle": 0}[using]
        if (mass < 0).any():
            raise NoEstimateError(
                "There is no MAP: with `alpha` below 1, a count of 0 makes the density unbounded. "
                'Set `alpha` to at least 1, or use using="bayes".'
            )
        with np.errstate(divide="ignore"):
            return np.log(mass / mass.sum(axis=1, keepdims=True)).T[x.astype(int), :, None]


class Gaussian:
    """Normal-inverse-gamma, centred on the feature's mean and its variance within classes."""

    def __init__(
        self, x: np.ndarray, codes: np.ndarray, name: str, n_draws: int, rng: np.random.Generator
    ) -> None:
        n = np.bincount(codes)
        mean = np.bincount(codes, x) / n
        squares = np.bincount(codes, (x - mean[codes]) ** 2)
        constant = np.array([np.ptp(x[codes == k]) == 0 for k in range(len(n))])
        typical = x.var() if constant.all() else squares.sum() / len(x)
        self.name, self.informative, self.degenerate = name, np.ptp(x) > 0, constant.any()
        self.mle = mean, squares / n
        self.strength = MEAN_STRENGTH + n
        self.centre = (MEAN_STRENGTH * x.mean() + n * mean) / self.strength
        self.shape = VARIANCE_SHAPE + n / 2
        shift = MEAN_STRENGTH * n / self.strength * (mean - x.mean()) ** 2
        self.rate = VARIANCE_SHAPE * typical + (squares + shift) / 2
        variance = self.rate[:, None] / rng.gamma(self.shape[:, None], size=(len(n), n_draws))
        self.draws = (
            rng.normal(self.centre[:, None], np.sqrt(variance / self.strength[:, None])),
            variance,
        )

    def log_density(self, x: np.ndarray, using: str, draws: Draws = ALL) -> np.ndarray:
        """Evaluate under "draws", the "bayes" predictive, the "map" or the "mle"."""
        if not self.informative:  # constant in training, so it says nothing about the class
            return np.zeros((len(x), 1, 1))
        if using == "bayes":
            scale = np.sqrt(self.rate * (1 + 1 / self.strength) / self.shape)
            return stats.t.logpdf(x[:, None], 2 * self.shape, self.centre, scale)[..., None]
        if using == "mle" and self.degenerate:
            raise NoEstimateError(
                f"There is no MLE: {self.name} is constant within a class, so its variance "
                "collapses to zero. Drop that feature, or use the MAP or the posterior."
            )
        mode = self.centre, self.rate / (self.shape + 1.5)
        drawn = self.draws[0][:, draws], self.draws[1][:, draws]
        mean, variance = {"draws": drawn, "map": mode, "mle": self.mle}[using]
        mean, variance = mean.reshape(len(mean), -1), variance.reshape(len(mean), -1)
        return -0.5 * ((x[:, None, None] - mean) ** 2 / variance + np.log(2 * np.pi * variance))


@dataclass(frozen=True, eq=False)
class _Generative(Source, Shortcuts):
    """P(class | x, θ). Each draw is to be weighted by P(x | θ)."""

    shares: Counts
    features: list[Counts | Gaussian]
    rows: np.ndarray

    @cached_property
    def facts(self) -> Facts:
        return Facts(has_exact_mean=True)

    def log_joint(self, rows: slice, using: str, draws: Draws = ALL) -> np.ndarray:
        x, classes = self.rows[rows], np.arange(self.shares.counts.size)
        joint = np.tile(self.shares.log_density(classes, using, draws)[:, 0], (len(x), 1, 1))
        for feature, column in zip(self.features, x.T, strict=True):
            joint += feature.log_density(column, using, draws)
        return joint

    def block(self, rows: slice, draws: Draws = ALL) -> Categorical:
        return Softmax(self.log_joint(rows, "draws", draws))

    def log_weights(self, rows: slice) -> np.ndarray:
        evidence = special.logsumexp(self.log_joint(rows, "draws"), axis=1)
        return special.log_softmax(evidence, axis=1)

    def known_mean(self) -> Average:
        logs = special.log_softmax(self.log_joint(slice(None), "bayes")[..., 0], axis=1)
        return Average(np.exp(logs), logs)

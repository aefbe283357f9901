"""The categorical family, with a class for each link from a model's scores to probabilities.

Keeping the scores, and not the probabilities, keeps both tails exact. Scores have shape
(obs, score, sample) and probabilities (obs, outcome, sample). An outcome is a class's position.
"""

from abc import abstractmethod
from dataclasses import dataclass
from itertools import accumulate
from typing import ClassVar, Self

import numpy as np
import scipy

from bayesdec._core.errors import InputError
from bayesdec._distributions.family import Family

_LINKS: dict[str, type["Categorical"]] = {}  # each one that has been defined
_SUM_TOLERANCE = 1e-5  # what float32 draws of a Dirichlet need
_BELOW_ZERO = -1e-12  # what a difference of two cumulative probabilities may round to


@dataclass(frozen=True, eq=False)
class Categorical(Family):
    """A distribution over classes."""

    scores: np.ndarray
    link: ClassVar[str]  # its name in saved files

    def __init_subclass__(cls) -> None:
        if "link" in vars(cls):
            _LINKS[cls.link] = cls

    @staticmethod
    def n_outcomes(width: int) -> int:
        """Return the number of classes that `width` scores describe."""
        return width

    @abstractmethod
    def probabilities(self) -> np.ndarray:
        """Apply the link."""

    @abstractmethod
    def log_probabilities(self) -> np.ndarray:
        """Apply the link and take logs, without underflow in between."""

    def tilted(self, log_factors: np.ndarray) -> "Categorical":
        """Multiply each class's probability by a factor (outcome,), and renormalise."""
        return Softmax(self.log_probabilities() + log_factors[:, None])

    def log_density(self, outcome: np.ndarray) -> np.ndarray:
        """Take counts (obs, outcome) too, as so many separate trials."""
        if outcome.ndim == 1:
            return self.log_probabilities()[np.arange(len(outcome)), outcome]
        counts = outcome[..., None]
        return (np.where(counts > 0, self.log_probabilities(), 0.0) * counts).sum(axis=1)

    def simulate(self, rng: np.random.Generator) -> np.ndarray:
        cumulative = self.probabilities().cumsum(axis=1)
        n_obs, _, n_sample = cumulative.shape
        uniform = rng.random((n_obs, 1, n_sample)) * cumulative[:, -1:]
        return (uniform >= cumulative[:, :-1]).sum(axis=1)

    def simulate_often(self, rng: np.random.Generator, times: int) -> np.ndarray:
        p = self.probabilities()
        uniform = rng.random((len(p), times, p.shape[2]))
        classes = np.zeros(uniform.shape, np.min_scalar_type(p.shape[1]))
        for above in accumulate(p[:, :0:-1, None].swapaxes(0, 1)):  # the chance of a higher class
            classes += uniform < above
        return classes.reshape(len(p), -1)


class Identity(Categorical):
    """The scores are the probabilities."""

    link = "identity"

    def probabilities(self) -> np.ndarray:
        return self.scores

    def log_probabilities(self) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(self.scores)

    def validated(self) -> Self:
        return type(self)(np.maximum(self.scores, 0) / _valid_total(self.scores))


class Log(Categorical):
    """The scores are the log-probabilities."""

    link = "log"

    def probabilities(self) -> np.ndarray:
        return np.exp(self.scores)

    def log_probabilities(self) -> np.ndarray:
        return self.scores

    def validated(self) -> Self:
        return type(self)(self.scores - np.log(_valid_total(self.probabilities())))


class Softmax(Categorical):
    """The scores are the log-probabilities, up to a constant."""

    link = "softmax"

    def probabilities(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return scipy.special.softmax(self.scores, axis=1)

    def log_probabilities(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return scipy.special.log_softmax(self.scores, axis=1)

    def tilted(self, log_factors: np.ndarray) -> Categorical:
        return Softmax(self.scores + log_factors[:, None])


class _Thresholds(Categorical):
    """Links with a score for each boundary between two classes."""

    @staticmethod
    def n_outcomes(width: int) -> int:
        return width + 1

    def _both_signs(self) -> np.ndarray:
        return np.concatenate([-self.scores, self.scores], axis=1)


class Logit(_Thresholds):
    """The one score is the log-odds of class 1."""

    link = "logit"

    def probabilities(self) -> np.ndarray:
        return logistic(self._both_signs())

    def log_probabilities(self) -> np.ndarray:
        return scipy.special.log_expit(self._both_signs())

    def tilted(self, log_factors: np.ndarray) -> Categorical:
        return Logit(self.scores + (log_factors[1] - log_factors[0]))


class Probit(_Thresholds):
    """The one score is the normal quantile of the probability of class 1."""

    link = "probit"

    def probabilities(self) -> np.ndarray:
        return scipy.special.ndtr(self._both_signs())

    def log_probabilities(self) -> np.ndarray:
        return scipy.special.log_ndtr(self._both_signs())


class Cumulative(_Thresholds):
    """Score k is the log-odds of a class no higher than k."""

    link = "cumulative"

    def probabilities(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            below, above = logistic(self.scores), logistic(-self.scores)
            inner = below[:, 1:] * above[:, :-1] * self._gap_factor()
        return np.concatenate([below[:, :1], inner, above[:, -1:]], axis=1)

    def log_probabilities(self) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            below = scipy.special.log_expit(self.scores)
            above = scipy.special.log_expit(-self.scores)
            inner = below[:, 1:] + above[:, :-1] + np.log(self._gap_factor())
        return np.concatenate([below[:, :1], inner, above[:, -1:]], axis=1)

    def _gap_factor(self) -> np.ndarray:
        """σ(b) - σ(a) = σ(b) σ(-a) (1 - exp(a - b)): the last factor; NaN for unordered cuts."""
        gap = np.diff(self.scores, axis=1)
        return np.where(gap >= 0, -np.expm1(-np.abs(gap)), np.nan)


def logistic(z: np.ndarray) -> np.ndarray:
    """Return σ(z) as SciPy's expit does. A cold process is spared the import of that."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-z))


def family_of_link(link: str) -> type[Categorical]:
    """Find the class that a saved file names."""
    if link not in _LINKS:
        raise InputError(f"The link {link!r} is unknown to this release. Upgrade bayesdec.")
    return _LINKS[link]


def _valid_total(p: np.ndarray) -> np.ndarray:
    """Sum over the classes; NaN where they hold no distribution."""
    total = p.sum(axis=1, keepdims=True)
    valid = (np.abs(total - 1) <= _SUM_TOLERANCE) & (p.min(axis=1, keepdims=True) >= _BELOW_ZERO)
    return np.where(valid, total, np.nan)


def brier_table(p: np.ndarray, axis: int = -1) -> np.ndarray:
    """Score forecasts under each outcome: (s - c)² for two classes, a sum for more."""
    if p.shape[axis] == 2:
        return np.flip(p, axis) ** 2
    return (p**2).sum(axis=axis, keepdims=True) - p**2 + (1 - p) ** 2

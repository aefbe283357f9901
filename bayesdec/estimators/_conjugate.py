"""Conjugate posteriors of one feature within each class.

Log-densities come as (obs, outcome, sample); an estimate has one sample.
"""

import numpy as np
from scipy import special, stats

from bayesdec._base.errors import NoEstimateError
from bayesdec._predictive.source import ALL, Draws

MEAN_STRENGTH = 0.01  # the prior mean counts as this many rows
VARIANCE_SHAPE = 1.0  # the prior variance counts as twice this many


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
                "There is no MAP: with `alpha` below 1, a count of 0 makes the density unbounded."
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
                "collapses to zero."
            )
        mode = self.centre, self.rate / (self.shape + 1.5)
        drawn = self.draws[0][:, draws], self.draws[1][:, draws]
        mean, variance = {"draws": drawn, "map": mode, "mle": self.mle}[using]
        mean, variance = mean.reshape(len(mean), -1), variance.reshape(len(mean), -1)
        return -0.5 * ((x[:, None, None] - mean) ** 2 / variance + np.log(2 * np.pi * variance))

"""The mean of a loss given a few inputs, by least squares on the basis that BIC prefers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from typing import Any, Protocol

import numpy as np
import scipy

_DEGREES = {1: 7, 2: 5}  # of polynomials, by the number of inputs; otherwise 3
_INTERVALS = {1: (3, 6, 12, 24), 2: (3, 6, 12)}  # of splines; otherwise 3 and 6
_SLOPE_PENALTY = 4.0  # in place of BIC's, so that a slope of two standard errors is kept
_DRAWS_PER_TERM = 10


class Smoother(Protocol):
    """A conditional mean, for curves (any, sample) over the draws."""

    def fit(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the means, and which model gave each curve's."""

    def project(self, y: np.ndarray, models: np.ndarray) -> np.ndarray:
        """Return the means under given models."""


@dataclass(frozen=True, eq=False)
class Regression:
    """Bases (sample, term), each orthonormal under the weights, and the constant left out."""

    bases: list[Any]  # the last is sparse if it has a term for each value
    weights: np.ndarray
    size: float  # of an independent sample that tells as much

    @staticmethod
    def on(x: np.ndarray, weights: np.ndarray, mcse: Callable) -> "Regression":
        """Prepare for inputs (sample, input), none of which is constant."""
        x = x / np.abs(x).max(axis=0)
        x = x - weights @ x
        x = x / np.sqrt(weights @ x**2)
        errors = mcse(x.T)  # large if the chains mix slowly
        size = 1 / (errors**2).max(initial=weights @ weights)
        designs = (d for d in _designs(x) if d.shape[1] <= max(size / _DRAWS_PER_TERM, x.shape[1]))
        bases = [np.empty((len(x), 0)), *(_orthonormal(design, weights) for design in designs)]
        if x.shape[1] and (cells := _indicators(x, weights)).shape[1] <= size / 2:
            bases.append(cells)
        return Regression(bases, weights, size)

    def fit(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centred = y - (y @ self.weights)[:, None]
        weighted = centred * self.weights
        variance = (weighted * centred).sum(axis=1)
        explained = np.array([((weighted @ basis) ** 2).sum(axis=1) for basis in self.bases])
        unexplained = (1 - explained / np.where(variance > 0, variance, 1)).clip(1e-12)
        # A term that rests on the noisiest draws explains more by chance, and is charged for that.
        leverage = np.array([(basis**2).sum(axis=1) for basis in self.bases])
        terms = leverage @ (weighted * centred).T / np.where(variance > 0, variance, 1)
        terms = np.maximum(terms, [[basis.shape[1]] for basis in self.bases])
        penalty = terms * np.log(self.size)
        if not isinstance(self.bases[-1], np.ndarray):
            # Values need not lie on any curve, so many means must only stand out from chance.
            own = terms[-1] * self.size / (self.size - self.bases[-1].shape[1])
            penalty[-1] = np.minimum(penalty[-1], 2 * own + np.sqrt(own) * np.log(self.size))
        if len(self.bases) > 1:  # to miss a slight slope is to call a small study worthless
            penalty[0] = terms[1] * max(np.log(self.size) - _SLOPE_PENALTY, 0)
        models = (self.size * np.log(unexplained) + penalty).argmin(axis=0)
        return self.project(y, models), models

    def project(self, y: np.ndarray, models: np.ndarray) -> np.ndarray:
        fitted = np.repeat((y @ self.weights)[:, None], y.shape[1], axis=1)
        for model in np.unique(models):
            own, basis = models == model, self.bases[model]
            fitted[own] += (((y[own] - fitted[own]) * self.weights) @ basis) @ basis.T
        return fitted


@dataclass(frozen=True, eq=False)
class CellMeans:
    """The exact mean over the hypotheses that share each value of the inputs."""

    cell: np.ndarray  # (sample,)
    weights: np.ndarray

    @staticmethod
    def on(x: np.ndarray, weights: np.ndarray) -> "CellMeans":
        return CellMeans(np.unique(x, axis=0, return_inverse=True)[1].ravel(), weights)

    def fit(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        models = np.zeros(len(y), np.intp)
        return self.project(y, models), models

    def project(self, y: np.ndarray, models: np.ndarray) -> np.ndarray:
        mass = np.bincount(self.cell, self.weights)[self.cell]
        shares = np.divide(self.weights, mass, out=np.zeros(len(mass)), where=mass > 0)
        means = scipy.sparse.csr_array((shares, (self.cell, np.arange(len(mass))))) @ y.T
        return means[self.cell].T


def _designs(x: np.ndarray) -> Iterator[np.ndarray]:
    """List the candidates: polynomials and splines."""
    n_input = x.shape[1]
    if not n_input:
        return
    powers: list[np.ndarray] = []
    for degree in range(1, _DEGREES.get(n_input, 3) + 1):
        picks = combinations_with_replacement(range(n_input), degree)
        powers += [x[:, pick].prod(axis=1) for pick in picks]
        yield np.column_stack(powers)
    # On ranks, the knots lie at quantiles and no outlier has a term to itself.
    ranks = (scipy.stats.rankdata(x, axis=0) - 0.5) / len(x)
    products = [x[:, i] * x[:, j] for i, j in combinations(range(n_input), 2)]
    for intervals in _INTERVALS.get(n_input, (3, 6)):
        splines = [_spline(rank, intervals) for rank in ranks.T]
        yield np.column_stack([x, *splines, *products])
        if n_input == 2 and intervals <= 6:
            tensor = np.einsum("si,sj->sij", *splines).reshape(len(x), -1)
            yield np.column_stack([x, tensor, *products])


def _indicators(x: np.ndarray, weights: np.ndarray) -> Any:
    """Return a sparse orthonormal basis that gives each distinct value a mean of its own."""
    cell = np.unique(x, axis=0, return_inverse=True)[1].ravel()
    mass = np.bincount(cell, weights)[cell]
    heights = np.divide(1, np.sqrt(mass), out=np.zeros(len(x)), where=mass > 0)
    return scipy.sparse.csr_array((heights, (np.arange(len(x)), cell)))


def _spline(rank: np.ndarray, intervals: int) -> np.ndarray:
    knots = np.pad(np.linspace(0, 1, intervals + 1), 3, mode="edge")
    return scipy.interpolate.BSpline.design_matrix(rank, knots, 3).toarray()


def _orthonormal(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Span the same centred functions, without those that others already give."""
    design = design - weights @ design
    norms = np.sqrt(weights @ design**2)
    design = design[:, norms > 1e-10] / norms[norms > 1e-10]
    values, vectors = np.linalg.eigh((design.T * weights) @ design)
    kept = values > 1e-10 * values.max(initial=0)
    return design @ (vectors[:, kept] / np.sqrt(values[kept]))

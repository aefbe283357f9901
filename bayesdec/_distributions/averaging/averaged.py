"""Averaged: each row's predictive distribution, which is a mixture over the draws.

Outcomes and results have the shape (obs, point). Callers silence NumPy's floating-point warnings.
"""

from functools import cached_property

import numpy as np

from bayesdec._core.options import BLOCK_SIZE
from bayesdec._distributions.numbers.given import Atoms, sorted_quantile
from bayesdec._distributions.numbers.numeric import Numeric, Pair
from bayesdec._distributions.numbers.quantiles import Warp, real_quantile, whole_quantile


class Averaged:
    """A block, and weights (1 or obs, sample) that sum to one."""

    precision = 0.0  # in normal scores, beyond which a quantile need not be searched for

    def __init__(self, family: Numeric, weights: np.ndarray) -> None:
        self.family, self.weights = family, weights
        self._are_all_counted = bool(weights.all())

    @property
    def is_tame(self) -> bool:
        """Whether it is known that no few draws dominate a moment."""
        return False

    @property
    def is_of_one_kind(self) -> bool:
        """Whether all draws are of counts, all of atoms, or all of real numbers."""
        return True

    @property
    def points_at_once(self) -> int:
        """How many outcomes of each row it can be asked about in one call."""
        return max(1, BLOCK_SIZE // int(np.prod(self.family.shape)))

    def average(self, values: np.ndarray) -> np.ndarray:
        """Reduce (obs, point, sample) over the draws. One without weight may hold anything."""
        if not self._are_all_counted:
            values = np.where(self.weights[:, None] > 0, values, 0.0)
        n_obs, _, n_sample = self.family.shape
        values = np.broadcast_to(values, (n_obs, values.shape[1], n_sample))
        return (values @ self.weights[..., None])[..., 0]

    def tails(self, y: np.ndarray) -> Pair:
        """Return P(Y ≤ y) and P(Y > y)."""
        lower, upper = self.family.tails(y[..., None])
        return self.average(lower), self.average(upper)

    def density(self, y: np.ndarray) -> np.ndarray:
        """Return the density or mass."""
        return self.average(np.exp(self.family.log_pdf(y[..., None])))

    def probe(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the lower tail, the upper tail, and the density or mass."""
        return *self.tails(y), self.density(y)

    def partial_expectations(self, y: np.ndarray) -> Pair:
        """Return E max(y - Y, 0) and E max(Y - y, 0)."""
        excess, shortfall = self.family.partial_expectations(y[..., None])
        return self.average(excess), self.average(shortfall)

    def quantile(self, z: np.ndarray) -> np.ndarray:
        """Return the least outcome whose level reaches each normal score."""
        if self.held_atoms is not None:
            return sorted_quantile(*self.pooled(self.held_atoms), z)
        if self.family.is_discrete:
            return whole_quantile(self._probe_distinct, self.warp, z)
        return real_quantile(self.probe, self.warp, z, self.precision)

    def _probe_distinct(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Probe each of a row's counts once, since nearby levels lead to the same few."""
        order = np.argsort(y, axis=1)
        rising = np.take_along_axis(y, order, axis=1)
        ranks, place = np.zeros((2, *y.shape), np.intp)
        ranks[:, 1:] = np.cumsum(rising[:, 1:] != rising[:, :-1], axis=1)
        distinct = np.repeat(rising[:, :1], ranks.max(initial=0) + 1, axis=1)
        np.put_along_axis(distinct, ranks, rising, axis=1)
        np.put_along_axis(place, order, ranks, axis=1)
        lower, upper, mass = (np.take_along_axis(v, place, axis=1) for v in self.probe(distinct))
        return lower, upper, mass

    @cached_property
    def held_atoms(self) -> Atoms | None:
        """The atoms, if the draws are such. Those that a condition rules out have no mass."""
        return self.family.atoms()

    def pooled(self, atoms: Atoms) -> Pair:
        """Return every draw's values and their masses, (obs, atom)."""
        values, masses = np.broadcast_arrays(atoms.values, atoms.masses * self.weights[:, None])
        return values.reshape(len(values), -1), masses.reshape(len(values), -1)

    @cached_property
    def warp(self) -> Warp:
        """The support and the rough extent of each row."""
        (low, high), (centres, scales) = self.family.support(), self.family.location_scale()
        centre = self.average(centres)
        scale = np.sqrt(self.average(scales**2 + (centres - centre[..., None]) ** 2))
        scale = np.where(np.isinf(scale), self.average(scales), scale).clip(1e-300)
        ends = np.fmin.reduce(low, axis=2), np.fmax.reduce(high, axis=2)
        return Warp(*np.broadcast_arrays(*ends, centre, scale))

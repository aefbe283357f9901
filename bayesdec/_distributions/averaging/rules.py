"""Rules for the expectation of any function of the outcome, kinks and jumps included.

All draws of a row share one set of cells. The function is averaged within each cell, which takes
no pass over the draws, and each draw then weighs the cells by its own exact masses.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from bayesdec._distributions.averaging.averaged import Averaged
from bayesdec._distributions.numbers.given import Atoms

# From outcomes (obs, point, 1 or sample) to values (obs, point, 1 or sample).
Integrand = Callable[[np.ndarray], np.ndarray]

RULE_SIZE, COUNT_RULE_SIZE = 2000, 6000  # values held for a row, however few its draws are
_MOST_KEPT = 2**23  # masses of rows × cells × draws; more are computed again for each function
REMOTE = 7.0  # normal scores, beyond which a share of the result shows that it may not exist


class Expectation(NamedTuple):
    """A mean, and how much of the function's size comes from the tails, each (obs,)."""

    mean: np.ndarray
    rare: np.ndarray  # from tails so thin that one draw could fill them; inf if unknown
    remote: np.ndarray  # from the farthest tails that are integrated


class Rule(ABC):
    """Expectations under one averaged block."""

    def __init__(self, block: Averaged) -> None:
        self.block = block

    @abstractmethod
    def per_draw(self, functions: Sequence[Integrand]) -> np.ndarray:
        """Return each function's expectation under each draw, (obs, function, sample)."""

    def mean(self, function: Integrand) -> np.ndarray:
        """Return its expectation (obs,) under the average of the draws."""
        return self.block.average(self.per_draw([function]))[:, 0]

    def quick_mean(self, function: Integrand) -> np.ndarray:
        """Do the same to about two digits at a jump and five at a kink, as a search needs it."""
        return self.mean(function)

    def assess(self, function: Integrand) -> Expectation:
        """Return the `mean`, with the signs that it may not be trusted."""
        mean = self.mean(function)
        return Expectation(mean, np.full(len(mean), np.inf), np.zeros(len(mean)))

    @abstractmethod
    def crps(self, outcome: np.ndarray) -> np.ndarray:
        """Return the continuous ranked probability score of one outcome per row."""

    @abstractmethod
    def quantiles(self, z: np.ndarray) -> np.ndarray:
        """Return outcomes (obs, point) at rising normal scores (point,), cheaply and roughly."""


class OverAtoms(Rule):
    """Sums over the few values that make up each draw's distribution."""

    def __init__(self, block: Averaged, atoms: Atoms) -> None:
        super().__init__(block)
        self._atoms = atoms

    def per_draw(self, functions: Sequence[Integrand]) -> np.ndarray:
        atoms = self._atoms
        return np.concatenate([np.broadcast_to(atoms.expect(f), atoms.shape) for f in functions], 1)

    def crps(self, outcome: np.ndarray) -> np.ndarray:
        values, masses = self.block.pooled(self._atoms)
        order = np.argsort(values, axis=1)
        values, masses = (np.take_along_axis(each, order, 1) for each in (values, masses))
        return _summed_crps(values, masses, outcome)

    def quantiles(self, z: np.ndarray) -> np.ndarray:
        return self.block.quantile(z[None])


class Shared(Rule):
    """A rule whose cells all draws share."""

    masses: np.ndarray  # (obs, cell) averaged

    @abstractmethod
    def _cell_means(self, function: Integrand) -> np.ndarray:
        """Return (obs, cell, 1 or sample)."""

    @abstractmethod
    def _draw_masses(self) -> Iterator[np.ndarray]:
        """Yield each cell's masses, (obs, 1, sample)."""

    @cached_property
    def _by_draw(self) -> np.ndarray:
        masses = np.empty((*self.masses.shape, self.block.family.shape[2]))
        for j, own in enumerate(self._draw_masses()):
            masses[:, j : j + 1] = own
        return masses

    @cached_property
    def _in_tails(self) -> np.ndarray:
        """Marks (2, obs, cell) of the rare cells, and of the remote ones."""
        nearer_end = np.minimum(self.masses.cumsum(1), self.masses[:, ::-1].cumsum(1)[:, ::-1])
        limits = 1 / self.block.family.shape[2], scipy.special.ndtr(-REMOTE)
        return np.array([1.0 * (nearer_end < mass) for mass in limits])

    def mean(self, function: Integrand) -> np.ndarray:
        return self._total(self._cell_means(function))

    def _total(self, means: np.ndarray) -> np.ndarray:
        if means.shape[2] > 1:  # the function itself differs between draws
            return self.block.average(self._weighed_by_draw(means))[:, 0]
        return weighed(means, self.masses[..., None])[:, 0, 0]

    def per_draw(self, functions: Sequence[Integrand]) -> np.ndarray:
        return np.concatenate([self._weighed_by_draw(self._cell_means(f)) for f in functions], 1)

    def _weighed_by_draw(self, means: np.ndarray) -> np.ndarray:
        if self.masses.size * self.block.family.shape[2] <= _MOST_KEPT:
            return weighed(means, self._by_draw)
        parts = enumerate(self._draw_masses())
        return sum(weighed(means[:, j : j + 1], masses) for j, masses in parts)  # type: ignore[return-value]

    def assess(self, function: Integrand) -> Expectation:
        means = self._cell_means(function)
        sizes = np.where(self.masses > 0, np.abs(means).mean(axis=2) * self.masses, 0.0)
        rare, remote = np.vecdot(sizes.clip(max=1e300), self._in_tails)
        if means.shape[2] > 1:
            rare[:] = np.inf
        return Expectation(self._total(means), rare, remote)


class OverCounts(Shared):
    """Sums over every count between each row's two `ends`, (obs, 2)."""

    def __init__(self, block: Averaged, ends: np.ndarray) -> None:
        super().__init__(block)
        counts = ends[:, :1] + np.arange(np.diff(ends).max() + 1)
        self._is_within, self._counts = counts <= ends[:, 1:], np.minimum(counts, ends[:, 1:])
        step = block.points_at_once
        parts = np.split(self._counts, range(step, counts.shape[1], step), axis=1)
        self.masses = np.hstack([block.density(part) for part in parts]) * self._is_within

    def crps(self, outcome: np.ndarray) -> np.ndarray:
        return _summed_crps(self._counts, self.masses, outcome)

    def quantiles(self, z: np.ndarray) -> np.ndarray:
        at = first_reaching(self.masses.cumsum(axis=1), scipy.special.ndtr(z))
        return np.take_along_axis(self._counts, at, 1)

    def _cell_means(self, function: Integrand) -> np.ndarray:
        values = function(self._counts[..., None])
        return np.broadcast_to(values, (*self._counts.shape, values.shape[2]))

    def _draw_masses(self) -> Iterator[np.ndarray]:
        for counts, is_within in zip(self._counts.T, self._is_within.T, strict=True):
            yield (
                np.exp(self.block.family.log_pdf(counts[:, None, None])) * is_within[:, None, None]
            )


def first_reaching(rising: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return where each row of (obs, any) first reaches each level."""
    return np.array([np.searchsorted(row, levels.clip(max=row[-1])) for row in rising])


def weighed(means: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Sum over the cells to (obs, 1, sample), with 0 × inf = 0."""
    if means.shape[2] == 1 and np.isfinite(means).all():
        return means.swapaxes(1, 2) @ masses
    return np.where(masses == 0, 0.0, means * masses).sum(axis=1, keepdims=True)


def _summed_crps(values: np.ndarray, masses: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """Use CRPS = 2 × the pinball loss of each quantile, averaged over the levels."""
    miss, level = values - outcome[:, None], masses.cumsum(axis=1) - masses / 2
    return 2 * (masses * miss * ((miss > 0) - level)).sum(axis=1)

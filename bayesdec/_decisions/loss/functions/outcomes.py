"""Outcomes: the distribution of some rows' outcomes, as a loss function meets it.

Callers silence NumPy's floating-point warnings.
"""

from functools import cached_property, partial

import numpy as np

from bayesdec._core.weights import systematic_resample
from bayesdec._distributions.averaging.choice import rule_for
from bayesdec._distributions.averaging.moments import is_dominated, means
from bayesdec._distributions.averaging.rules import Rule
from bayesdec._distributions.kernels.dispatch import kernels_for
from bayesdec._distributions.numbers.given import Atoms
from bayesdec._distributions.numbers.numeric import Pair
from bayesdec._distributions.numbers.quantiles import REACH, normal_density
from bayesdec._predictions.numbers.state import checked
from bayesdec._predictions.state import Part

HEAVIEST = 0.01  # a draw's share of the row's largest expected loss, from which on it matters
_ROUGH = np.linspace(-4.5, 4.5, 61)  # normal scores of the outcomes by which actions are scanned
_DENSE = np.linspace(-9, 9, 2001)  # and of those at which inf is looked for
_FAR = [np.geomspace(*ends, 16) for ends in [(2, 5), (5, 20), (20, 200), (200, 1e6)]]  # in widths
FEW_DRAWS = 16


class Outcomes:
    """One block, and what is computed of it once for all actions."""

    def __init__(self, part: Part, classes: np.ndarray | None, effort: int) -> None:
        """Classes stand for these numbers. `effort` is the least that a row and draw will take."""
        family, whole = part.family, part.whole
        if classes is not None:
            values = classes[None, :, None].astype(float)
            family = Atoms(values, family.probabilities(), are_whole=bool((values % 1 == 0).all()))
        self.part, self._has_classes = part, classes is not None
        self._weights = part.weights
        kernels = whole.kernels() or kernels_for(whole.n_obs * effort, whole.n_sample)
        self.block = checked(family, self._weights.values(), bool(kernels), whole.obs, part.rows)

    @cached_property
    def rule(self) -> Rule:
        return rule_for(self.block)

    @cached_property
    def moments(self) -> Pair:
        """Each draw's mean and variance."""
        return means(self.block), self.block.family.variance()

    @cached_property
    def probes(self) -> list[np.ndarray]:
        """Possible outcomes, in sets (obs, point): densely, and then ever farther out."""
        block = self.block
        if block.held_atoms is not None:
            return []
        dense, (centre, width) = self.rule.quantiles(_DENSE), block.warp.start()
        probes = [dense]
        for distances in _FAR:
            t = (centre + width * np.append(distances, -distances)).clip(-REACH, REACH)
            y = block.warp.from_line(t)
            y = np.rint(y) if block.family.is_discrete else y
            heaviest = np.argsort(-block.weights, axis=1, kind="stable")[:, None, :1]
            family = block.family.select(partial(np.take_along_axis, indices=heaviest, axis=2))
            is_possible = family.log_pdf(y[..., None])[..., 0] > -np.inf
            probes.append(np.where(is_possible, y, dense[:, len(_DENSE) // 2, None]))
        return probes

    @cached_property
    def all_probes(self) -> np.ndarray:
        """The same as one array (obs, point, 1)."""
        return np.hstack(self.probes)[..., None]

    @cached_property
    def few_draws(self) -> np.ndarray:
        """Positions of equally weighted draws, which stand for all values of `per_draw`."""
        if not isinstance(self.part.draws, slice):
            return self.part.draws[:FEW_DRAWS]
        return systematic_resample(self.part.whole.weights.of_all.values()[0], FEW_DRAWS)

    @cached_property
    def scanned(self) -> Pair:
        """A few outcomes (obs, point) and their weights, by which many actions are compared."""
        if self._has_classes:
            atoms = self.block.held_atoms
            assert atoms is not None
            return atoms.values[..., 0], self.block.average(atoms.masses)
        weights = normal_density(_ROUGH)[None]
        return self.rule.quantiles(_ROUGH), weights / weights.sum()

    def largest_term(self, by_draw: np.ndarray) -> np.ndarray:
        """Return the most that one draw adds to the size of an expected loss, (obs,)."""
        weights = self.block.weights
        return np.where(weights > 0, np.abs(by_draw[:, 0]) * weights, 0).max(axis=1)

    def is_dominated(self, by_draw: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """Mark where a few draws dominate an expected loss, by an amount that could matter."""
        values, weights = by_draw[:, 0], self.block.weights
        matters = self.largest_term(by_draw) > HEAVIEST * scale[:, 0]
        rows = np.flatnonzero(matters)
        matters[rows] = is_dominated(values[rows], weights if len(weights) == 1 else weights[rows])
        return matters

    def mcse(self, by_draw: np.ndarray) -> np.ndarray:
        """Return the Monte Carlo error (obs,) of the average of (obs, 1, sample)."""
        shape = self.block.family.shape
        if not self.part.whole.has_monte_carlo_error:
            return np.zeros(shape[0])
        return self._weights.mcse(np.broadcast_to(by_draw, shape)[:, 0])

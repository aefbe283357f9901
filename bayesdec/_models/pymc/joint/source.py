"""JointSource: the distributions of rows that were appended to the training rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesdec._core.options import require_memory
from bayesdec._core.result import PickledWithCode
from bayesdec._distributions.categorical import Identity
from bayesdec._distributions.numbers.composite.mixture import Mixture
from bayesdec._distributions.numbers.given import Atoms
from bayesdec._distributions.numbers.numeric import Form
from bayesdec._models.pymc.joint.marginals import Marginals, marginals_of
from bayesdec._models.pymc.joint.paths import Paths
from bayesdec._models.pymc.joint.stretching import Mode
from bayesdec._predictions.source import ALL, Draws, Facts, Source
from bayesdec._scoring.program.integrating import COMPONENTS, Pieces, assembled, integrated
from bayesdec._scoring.program.source import block_of, with_simulations

_WINDOW = 1024  # rows that are appended at a time, unless they are ordered
_SCORES = 2**25  # that simulated paths may hold, unless that leaves too few
_KEPT = 2**22  # rows × draws whose distributions are kept for the next question
_PATHS, _FEWEST_PATHS, _IN_ALL = 32, 4, 2**15  # under each draw: usually, at least; under all

Window = Callable[[np.ndarray, Draws], Pieces]  # from positions within it to their distributions


@dataclass(eq=False)
class JointSource(Source, PickledWithCode):
    """A block holds each row's own distribution. What rows share shows only when `simulating`."""

    family: Any
    paths_of: Callable[[slice, Mode], Paths]
    first: Paths  # of the first window
    is_ordered: bool
    n_obs: int
    seed: int
    _windows: dict[int, Window] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, family: Any, paths_of: Callable, n_obs: int, seed: int, *, is_ordered: bool
    ) -> "JointSource":
        """Append the first rows now, so that a refusal comes at once."""
        rows = slice(0, n_obs if is_ordered else min(n_obs, _WINDOW))
        first = paths_of(rows, "ordered" if is_ordered else "apart")
        return cls(family, paths_of, first, is_ordered, n_obs, seed)

    @cached_property
    def facts(self) -> Facts:
        is_number, first = isinstance(self.family, Form), self.first
        is_shared = bool(first.normals)
        width = COMPONENTS if is_number and is_shared else first.draft.shapes[first.scores][1]
        facts = Facts(width, is_thread_safe=False, shares_effects=is_shared)
        return with_simulations(facts, self.family, first.n_sample)

    def block(self, rows: slice, draws: Draws = ALL) -> Any:
        size, pieces = self.first.n_new, []
        for start in range(rows.start - rows.start % size, rows.stop, size):
            own = np.arange(max(rows.start, start), min(rows.stop, start + size)) - start
            found = self._window(start)(own, draws)
            pieces += [(start + at - rows.start, block) for at, block in found]
        return assembled(pieces, rows.stop - rows.start)

    def simulating(self, seed: int) -> Source:
        return _OnePath(self, seed) if self.first.normals else self

    @cached_property
    def joint(self) -> Paths:
        return self.paths_of(slice(0, self.n_obs), "joint")

    def _window(self, start: int) -> Window:
        if start not in self._windows:
            size = self.first.n_new
            if len(self._windows) * size * self.first.n_sample > _KEPT:
                self._windows.popitem()
            rows = slice(start, min(start + size, self.n_obs))
            paths = self.paths_of(rows, "apart") if start else self.first
            marginals = marginals_of(paths, self.family, is_apart=not self.is_ordered)
            self._windows[start] = (
                self._simulated(paths, start) if marginals is None else partial(_exact, marginals)
            )
        return self._windows[start]

    def _simulated(self, paths: Paths, start: int) -> Window:
        """Average over a few paths, of which every draw has its own."""
        n_sample, width = paths.n_sample, paths.draft.shapes[paths.scores][1]
        room = _SCORES // (paths.n_new * width * n_sample)
        size = max(_FEWEST_PATHS, min(max(_PATHS, _IN_ALL // n_sample), room)) // 2 * 2
        rng = np.random.default_rng([self.seed, start])
        scores = _simulated(paths, paths.scores, np.arange(n_sample).repeat(size), rng)
        return partial(_averaged, self.family, scores.reshape(*scores.shape[:2], n_sample, size))


def _exact(marginals: Marginals, rows: np.ndarray, draws: Draws) -> Pieces:
    if marginals.size:
        return integrated(marginals, rows, draws)
    return [(rows, block_of(marginals.family, marginals.conditional(rows, draws)(np.empty(0))))]


def _averaged(family: Any, scores: np.ndarray, rows: np.ndarray, draws: Draws) -> Pieces:
    own, size = scores[rows][:, :, draws], scores.shape[-1]
    if isinstance(family, Form):
        return [(rows, Mixture(family, lambda k: own[..., k], np.full((1, size, 1), 1 / size)))]
    p = block_of(family, own.reshape(*own.shape[:2], -1)).probabilities()
    return [(rows, Identity(p.reshape(*p.shape[:2], -1, size).mean(axis=3)))]


def _simulated(paths: Paths, output: int, draws: np.ndarray, rng: np.random.Generator) -> Any:
    size = np.prod(paths.draft.shapes[output][1:]) * paths.n_new * len(draws)
    what = f"Simulating {len(draws):,} paths of {paths.n_new:,} rows"
    require_memory(8.0 * size, what, "Pass fewer rows, or use fewer draws.")
    return paths.simulated(output, draws, rng)


@dataclass(eq=False)
class _OnePath(Source):
    """All rows under one path for each draw that is asked for."""

    base: JointSource
    seed: int
    _held: tuple[np.ndarray, np.ndarray] | None = field(default=None, init=False)

    @cached_property
    def facts(self) -> Facts:
        return self.base.facts

    def block(self, rows: slice, draws: Draws = ALL) -> Any:
        paths = self.base.joint
        picks = np.arange(paths.n_sample)[draws]
        if self._held is None or not np.array_equal(self._held[0], picks):
            output = paths.scores if paths.outcome is None else paths.outcome
            self._held = picks, _simulated(paths, output, picks, np.random.default_rng(self.seed))
        own = self._held[1][rows]
        if paths.outcome is None:
            return block_of(self.base.family, own)
        return Atoms(own[:, None], np.ones((1, 1, 1)), are_whole=bool((own % 1 == 0).all()))

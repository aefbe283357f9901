"""Paths: a program for some new rows, which lacks the parameters and standard normal values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesdec._core.blocks import split
from bayesdec._scoring.program.analysis.tracing import Draft
from bayesdec._scoring.program.program import Lent, Program, Values, select_draws
from bayesdec._scoring.program.source import explaining

_PASS = 2**19  # values of the largest array that is computed at a time

At = Callable[..., list[np.ndarray]]  # from normal values (value, 1 or sample), to some outputs


@dataclass(frozen=True, eq=False)
class Paths:
    """The new rows are the last ones of its `scores`."""

    draft: Draft
    lent: Lent
    parameters: Values
    normals: list[int]
    scores: int
    outcome: int | None  # if that is a process itself
    n_new: int
    n_sample: int

    @cached_property
    def sizes(self) -> list[int]:
        """How many values each of the `normals` holds."""
        return [int(np.prod(self.draft.shapes[value])) for value in self.normals]

    def chunks(self, outputs: Sequence[int], draws: np.ndarray) -> Iterator[tuple[slice, At]]:
        """Yield a few of the `draws` at a time, with all done that needs no normal value."""
        whole = Program.of(self.draft.steps, self.draft.known, outputs).given({}, self.lent)
        for chunk in split(slice(0, len(draws)), self._step(whole)):
            with explaining(slice(0, self.n_new)):
                program = whole.given(select_draws(self.parameters, draws[chunk]), self.lent)

            def at(
                z: np.ndarray, own: np.ndarray | None = None, program: Program = program
            ) -> list:
                parts = zip(self.normals, np.split(z, np.cumsum(self.sizes)), strict=False)
                values = {v: part.reshape(*self.draft.shapes[v], z.shape[1]) for v, part in parts}
                with explaining(slice(0, self.n_new)):
                    return (program if own is None else program.of_draws(own)).run(
                        values, self.lent
                    )

            yield chunk, at

    def simulated(self, output: int, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return the new rows under a path for each of the `draws`. Repeats are mirrored pairs."""
        distinct, codes = np.unique(draws, return_inverse=True)
        order = np.argsort(codes, kind="stable")
        starts = np.searchsorted(codes[order], np.arange(len(distinct) + 1))
        found = np.empty((self.n_new, *self.draft.shapes[output][1:], len(draws)))
        program = Program.of(self.draft.steps, self.draft.known, [output])
        for chunk, at in self.chunks([output], distinct):
            step = self._step(program, by_normals=chunk.stop - chunk.start == 1)
            for batch in split(slice(starts[chunk.start], starts[chunk.stop]), step + step % 2):
                own = codes[order[batch]]
                z = rng.standard_normal((sum(self.sizes), len(own)))
                mirrored = 2 * np.flatnonzero(own[1::2] == own[:-1:2]) + 1
                z[:, mirrored] = -z[:, mirrored - 1]
                found[..., order[batch]] = at(z, own - chunk.start)[0][-self.n_new :]
        return found

    def _step(self, program: Program, *, by_normals: bool = False) -> int:
        drawn = program.dependents(
            self.normals if by_normals else [*self.parameters, *self.normals]
        )
        largest = max((np.prod(self.draft.shapes[value]) for value in drawn), default=1)
        return max(1, int(_PASS // max(largest, 1)))

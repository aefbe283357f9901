"""Program: numbered values, and the steps that compute some from others."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from bayesdec._scoring.program.operations import Operation

Values = Mapping[int, np.ndarray]
Lent = Mapping[int, Callable[..., np.ndarray]]  # functions that take the place of some steps
NOTHING: Mapping = MappingProxyType({})


class Step(NamedTuple):
    """An operation, and the numbers of its inputs."""

    operation: Operation
    inputs: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Program:
    """Plain data, and thread-safe. A value that is neither known nor computed is an input."""

    steps: dict[int, Step]  # in the order in which they run
    known: dict[int, np.ndarray]
    outputs: tuple[int, ...]

    @cached_property
    def _readers(self) -> dict[int, int]:
        """How often each value is read."""
        read = [value for step in self.steps.values() for value in step.inputs]
        return dict(Counter([*read, *self.outputs]))

    @staticmethod
    def of(steps: Mapping[int, Step], known: Values, outputs: Iterable[int]) -> "Program":
        """Keep what the outputs need, and put it in order. A known value is not computed."""
        outputs, ordered, seen = tuple(outputs), {}, set()
        pending = [(value, False) for value in outputs]
        while pending:
            value, inputs_done = pending.pop()
            if inputs_done:
                ordered[value] = steps[value]
            elif value not in seen:
                seen.add(value)
                if value in steps and value not in known:
                    pending.append((value, True))
                    pending += [(each, False) for each in reversed(steps[value].inputs)]
        return Program(ordered, {v: array for v, array in known.items() if v in seen}, outputs)

    @property
    def leaves(self) -> set[int]:
        """The values that no step computes: the inputs and the known ones."""
        read = {value for step in self.steps.values() for value in step.inputs}
        return read.union(self.outputs) - set(self.steps)

    def towards(self, outputs: Iterable[int], stops: Iterable[int] = ()) -> "Program":
        """Return the part that computes other outputs, with the `stops` turned into inputs."""
        stops = set(stops)
        steps = {value: step for value, step in self.steps.items() if value not in stops}
        known = {value: array for value, array in self.known.items() if value not in stops}
        return Program.of(steps, known, outputs)

    def dependents(self, sources: Iterable[int]) -> set[int]:
        """Return these values and all that are computed from them."""
        found = set(sources)
        for value, step in self.steps.items():
            if not found.isdisjoint(step.inputs):
                found.add(value)
        return found

    def given(self, values: Values, lent: Lent = NOTHING) -> "Program":
        """Fix some inputs, and compute now whatever needs no others."""
        program = Program.of(self.steps, {**self.known, **values}, self.outputs)
        waiting = program.dependents(program.leaves - set(program.known))
        rest = {value: step for value, step in program.steps.items() if value in waiting}
        ready = list(Program(rest, {}, self.outputs).leaves - waiting)
        arrays = map(np.ascontiguousarray, program.towards(ready).run({}, lent))
        return Program(rest, dict(zip(ready, arrays, strict=True)), self.outputs)

    def of_draws(self, draws: slice | np.ndarray) -> "Program":
        """Keep some draws of the known values."""
        return Program(self.steps, select_draws(self.known, draws), self.outputs)

    def run(self, values: Values, lent: Lent = NOTHING) -> list[np.ndarray]:
        """Compute the outputs. A result is dropped, or overwritten, once its last reader has it."""
        held, readers = {**self.known, **values}, dict(self._readers)
        spare: set[int] = set()  # results that nothing but their one reader can see
        with np.errstate(all="ignore"):
            for value, (operation, inputs) in self.steps.items():
                arguments = [held[each] for each in inputs]
                if value in lent:
                    result = lent[value](*arguments)
                elif spare.isdisjoint(inputs):
                    result = operation(*arguments)
                else:
                    result = operation.overwriting(
                        arguments, [held[v] for v in inputs if v in spare]
                    )
                held[value] = result
                if result.shape[-1] > 1 and readers[value] == 1 and result.flags.writeable:
                    if not any(
                        np.may_share_memory(result, held[v]) for v in inputs if v not in spare
                    ):
                        spare.add(value)
                for each in inputs:
                    readers[each] -= 1
                    if not readers[each]:
                        del held[each]
        return [held[value] for value in self.outputs]


def select_draws(values: Values, draws: slice | np.ndarray) -> dict[int, np.ndarray]:
    """Keep some draws of those values that have any."""
    return {
        value: array if array.shape[-1] == 1 else np.ascontiguousarray(array[..., draws])
        for value, array in values.items()
    }

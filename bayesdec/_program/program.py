"""The fast route from rows to scores, for graphs made of common operations.

The graph falls into three parts. What depends on the parameters alone is computed once, for all
draws. What depends on the data alone is computed per block, without a draw axis. The few
operations that mix the two run on NumPy with the draws last.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph import ancestors
from pytensor.graph.traversal import toposort

from bayesdec._inference.graph.compat import Variable
from bayesdec._inference.graph.evaluator import Arrays, Evaluator
from bayesdec._inference.graph.interpreter import Interpreter, over_draws
from bayesdec._inference.pymc.layout import Layout, agree, probe_draws, take_rows
from bayesdec._inference.pymc.links import op_name
from bayesdec._program.folding import folded
from bayesdec._program.operations import Step, step_for


class Program:
    """A score graph's mixed operations, in order. Thread-safe."""

    def __init__(self, evaluate: Evaluator) -> None:
        self._evaluate = evaluate
        self.output, self._parameters, self._data = evaluate.widened()
        self.output = folded(self.output, *self._dependents())
        drawn, rowwise = self._dependents()
        mixed = drawn & rowwise
        if self.output not in mixed or evaluate.graph.n_rows in ancestors([self.output]):
            raise NotImplementedError

        steps: dict[Variable, Step] = {}
        order = [node.outputs[0] for node in toposort([self.output])]
        needed = {self.output}
        for variable in reversed(order):
            if variable in needed and variable in mixed:
                steps[variable] = step_for(variable, drawn)
                needed.update(steps[variable].inputs)
        if not (needed & mixed) <= set(steps):
            raise NotImplementedError
        readers = Counter(v for step in steps.values() for v in step.inputs)
        self._table_variables = [v for v in readers if v in drawn and v not in mixed]
        self._row_variables = [v for v in readers if v not in drawn]
        self._rows = Interpreter(list(self._data.values()), self._row_variables)

        self._steps, spare = [], set()  # spare: results that their one reader may overwrite
        for variable, step in reversed(steps.items()):
            self._steps.append((variable, step, tuple(v in spare for v in step.inputs)))
            if readers[variable] == 1 and (not step.view or step.inputs[0] in spare):
                spare.add(variable)

    def _dependents(self) -> list[set[Variable]]:
        """Return the variables that depend on the parameters, and those that depend on data."""
        sets = [set(self._parameters.values()), set(self._data.values())]
        for node in toposort([self.output]):
            for found in sets:
                if not found.isdisjoint(node.inputs):
                    found.update(node.outputs)
        return sets

    def product(self) -> tuple[int, int] | None:
        """If the scores are one product of data and a table, give the position of each."""
        (variable, step, _), *rest = self._steps
        if rest or op_name(variable) != "Dot" or step.inputs[0] not in self._row_variables:
            return None
        return self._row_variables.index(step.inputs[0]), self._table_variables.index(
            step.inputs[1]
        )

    def row_values(self, data: Arrays) -> list[np.ndarray]:
        """Compute what depends on the data alone."""
        return self._rows(*map(data.get, self._data))

    def __reduce__(self) -> tuple:
        return Program, (self._evaluate,)

    def tables(self, theta: Arrays) -> list[np.ndarray]:
        """Compute what depends on the parameters alone, with the draws last."""
        given = [theta[name] for name in self._parameters]
        arrays = over_draws(self._table_variables, list(self._parameters.values()), given)
        shapes = [(len(given[0]), *array.shape[1:]) for array in arrays]
        return [
            np.ascontiguousarray(np.moveaxis(np.broadcast_to(array, shape), 0, -1))
            for array, shape in zip(arrays, shapes, strict=True)
        ]

    def run(self, tables: list[np.ndarray], data: Arrays, kernels: Any = None) -> dict:
        """Compute every mixed variable; the scores are under `output`."""
        known = dict(zip(self._table_variables, tables, strict=True))
        known.update(zip(self._row_variables, self.row_values(data), strict=True))
        with np.errstate(all="ignore"):
            for variable, step, spare in self._steps:
                known[variable] = step.function(spare, kernels, *(known[v] for v in step.inputs))
        return known


class BoundProgram(NamedTuple):
    """A program and its tables for one set of draws."""

    program: Program
    tables: list[np.ndarray]
    width: int  # of its widest intermediate result, per row and draw

    def __call__(self, data: Arrays, kernels: Any) -> np.ndarray:
        return np.asarray(self.program.run(self.tables, data, kernels)[self.program.output], float)

    def take(self, samples: np.ndarray) -> "BoundProgram":
        return self._replace(tables=[table.take(samples, axis=-1) for table in self.tables])


def fast_route(
    evaluate: Evaluator, layout: Layout, theta: Arrays, trained: Arrays
) -> BoundProgram | None:
    """Return a program, if there is one and it agrees with the general route on some rows."""
    if layout.refusal is not None or not layout.axes:
        return None
    name, axis = next(iter(layout.axes.items()))
    rows = np.linspace(0, trained[name].shape[axis] - 1, 13).astype(int)
    data, some = take_rows(trained, layout.axes, rows), probe_draws(theta)
    try:
        program = Program(evaluate)
        known = program.run(program.tables(some), data)
    except Exception:  # the general route serves every graph
        return None
    scores = known[program.output]
    if not agree(scores, evaluate(some, data, len(rows))):
        return None
    widest = max(known[variable].size for variable, _, _ in program._steps)
    return BoundProgram(program, program.tables(theta), widest // (len(rows) * scores.shape[-1]))

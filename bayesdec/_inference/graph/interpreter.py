"""Running a PyTensor graph on NumPy, so that nothing has to be compiled.

PyTensor's own Python mode loops over the elements for a sum of three terms, a softplus or a
cast. Here elementwise operations are whole-array calls; all others use PyTensor's code.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial, reduce
from importlib import import_module
from typing import Any

import numpy as np
from pytensor.compile.mode import Mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Constant, FunctionGraph, graph_inputs, vectorize_graph
from pytensor.tensor import TensorType
from pytensor.tensor.elemwise import Elemwise

from bayesdec._inference.graph.compat import Variable, without_compiler


def _fold(operation: np.ufunc, *terms: Any) -> Any:
    return reduce(operation, terms)


def _second(like: Any, value: Any) -> np.ndarray:
    return np.full(np.broadcast_shapes(np.shape(like), np.shape(value)), value)


def _log1mexp(x: Any) -> np.ndarray:
    return np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


_UFUNCS: dict[str, Callable] = {
    "Add": partial(_fold, np.add),
    "Mul": partial(_fold, np.multiply),
    "Softplus": partial(np.logaddexp, 0.0),
    "Log1mexp": _log1mexp,
    "Second": _second,
    "Cast": np.asarray,
    "Identity": np.asarray,
    "Clip": np.clip,
}


def elementwise(node: Any) -> Callable | None:
    """Return the whole-array function of an elementwise node, if NumPy or SciPy has one."""
    if not isinstance(node.op, Elemwise) or len(node.outputs) > 1:
        return None
    scalar = node.op.scalar_op
    function = _UFUNCS.get(type(scalar).__name__)
    path, n_inputs, _ = getattr(scalar, "nfunc_spec", None) or ("", 0, 0)
    if function is None and n_inputs == len(node.inputs):
        module, _, name = path.rpartition(".")
        function = getattr(import_module(module or "numpy"), name)
    return function and partial(_typed, function, node.outputs[0].dtype)


def _typed(function: Callable, dtype: str, *arguments: Any) -> np.ndarray:
    if dtype == "float64":  # NumPy would compute exp(int8) in float16
        arguments = tuple(np.asarray(argument, dtype) for argument in arguments)
    return np.asarray(function(*arguments), dtype)


class Interpreter:
    """A function from the values of `inputs` to the list of the values of `outputs`."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self._graph = list(inputs), list(outputs)
        shared = [v for v in graph_inputs(outputs) if isinstance(v, SharedVariable)]
        with without_compiler():
            graph = FunctionGraph([*inputs, *shared], list(outputs), clone=True)
            Mode(linker="py", optimizer="fast_compile").optimizer.rewrite(graph)
            self._steps = [(_step(node), node.inputs, node.outputs) for node in graph.toposort()]
        self._inputs, self._outputs = graph.inputs[: len(inputs)], graph.outputs
        self._fixed = {v: v.data for v in graph.variables if isinstance(v, Constant)}
        self._fixed |= {v: v.data for v in graph.outputs if isinstance(v, Constant)}
        for twin, variable in zip(graph.inputs[len(inputs) :], shared, strict=True):
            self._fixed[twin] = variable.get_value(borrow=hasattr(variable, "ndim"))

    def __reduce__(self) -> tuple:
        return Interpreter, self._graph

    def __call__(self, *arguments: Any) -> list[np.ndarray]:
        known = dict(self._fixed)
        for variable, argument in zip(self._inputs, arguments, strict=True):
            known[variable] = np.asarray(argument, variable.dtype)
        with np.errstate(all="ignore"):
            for step, inputs, outputs in self._steps:
                known.update(zip(outputs, step(*(known[v] for v in inputs)), strict=True))
        return [known[v] for v in self._outputs]


def _step(node: Any) -> Callable[..., list]:
    function = elementwise(node)
    if function is not None:
        return lambda *arguments: [function(*arguments)]
    cells: dict[Variable, list] = {v: [None] for v in (*node.inputs, *node.outputs)}
    computed = {v: [True] for v in cells}
    thunk, lock = node.op.make_thunk(node, cells, computed, [], impl="py"), threading.Lock()
    # An operation with a graph inside it builds its own function on its first call.
    nested = hasattr(node.op, "fgraph") or hasattr(node.op, "core_op")

    def step(*arguments: Any) -> list:
        with lock, without_compiler() if nested else nullcontext():
            for variable, argument in zip(node.inputs, arguments, strict=True):
                cells[variable][0] = argument
            try:
                thunk()
                return [cells[v][0] for v in node.outputs]
            finally:
                for cell in cells.values():
                    cell[0] = None

    return step


def over_draws(graphs: list[Variable], inputs: list[Variable], given: list) -> list[np.ndarray]:
    """Compute graphs for inputs with a first axis of draws; each result has that axis, or 1."""
    many = {v: TensorType(v.dtype, (None, *v.type.shape))() for v in inputs}
    with without_compiler():
        batched = vectorize_graph(graphs, many) if many else graphs
    arrays = map(np.asarray, Interpreter(list(many.values()), batched)(*given))
    return [a if a.ndim > graph.ndim else a[None] for a, graph in zip(arrays, graphs, strict=True)]

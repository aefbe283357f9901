"""Running a PyTensor graph on NumPy, so that nothing has to be compiled.

PyTensor's own Python mode loops over the elements for a sum of three terms, a softplus or a
cast. Here elementwise operations are whole-array calls; all others use PyTensor's code.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph import Apply, Constant, graph_inputs, vectorize_graph

from bayesdec._core.errors import InputError, first_line
from bayesdec._models.graph import compat
from bayesdec._models.graph.compat import Variable
from bayesdec._scoring.program.elementwise import function_named


def _fold(operation: np.ufunc, *terms: np.ndarray) -> np.ndarray:
    return reduce(operation, sorted(terms, key=lambda term: term.size))  # few results are large


def _second(like: ArrayLike, value: Any) -> np.ndarray:
    return np.full(np.broadcast_shapes(np.shape(like), np.shape(value)), value)


# Those for which PyTensor names no function of whole arrays.
_OWN_FUNCTIONS: dict[str, Callable] = {
    "Add": partial(_fold, np.add),
    "Mul": partial(_fold, np.multiply),
    "Second": _second,
    "Identity": np.asarray,
    **{name: function_named(name.lower()) for name in ("Cast", "Clip", "Softplus", "Log1mexp")},
}


class Interpreter:
    """A function from the values of `inputs` to the list of the values of `outputs`."""

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], *, simplify: bool = True
    ) -> None:
        self._graph = list(inputs), list(outputs)
        shared = [v for v in graph_inputs(outputs, blockers=inputs) if compat.is_shared(v)]
        shared = [v for v in shared if v not in inputs]
        graph = (compat.simplified if simplify else compat.copied)([*inputs, *shared], outputs)
        with compat.graph_work():
            self._steps = [(_step(node), node.inputs, node.outputs) for node in graph.toposort()]
        self._inputs, self._outputs = graph.inputs[: len(inputs)], graph.outputs
        last_reader = {v: i for i, (_, read, _) in enumerate(self._steps) for v in read}
        self._spent = [
            {v for v in read if last_reader[v] == i and v not in self._outputs}
            for i, (_, read, _) in enumerate(self._steps)
        ]
        variables = [*graph.variables, *graph.outputs]
        self._fixed = {v: v.data for v in variables if isinstance(v, Constant)}
        self._fixed.update(
            zip(graph.inputs[len(inputs) :], map(compat.held_value, shared), strict=True)
        )

    def __reduce__(self) -> tuple:
        return Interpreter, self._graph

    def __call__(self, *arguments: ArrayLike) -> list[np.ndarray]:
        return self._run(arguments, lambda results: None)

    def footprint(self, *arguments: ArrayLike) -> int:
        """Count the bytes that a call computes, leaving out views."""
        computed: list = []
        self._run(arguments, computed.extend)
        return sum(a.nbytes for a in computed if isinstance(a, np.ndarray) and a.base is None)

    def _run(self, arguments: Sequence[Any], watch: Callable[[list], None]) -> list[np.ndarray]:
        known = dict(self._fixed)
        for variable, argument in zip(self._inputs, arguments, strict=True):
            is_array = compat.is_array(variable)
            known[variable] = np.asarray(argument, variable.dtype) if is_array else argument
        with np.errstate(all="ignore"):
            for (step, inputs, outputs), spent in zip(self._steps, self._spent, strict=True):
                watch(results := step(*[known[v] for v in inputs]))
                known.update(zip(outputs, results, strict=True))
                for variable in spent:
                    del known[variable]
        return [known[v] for v in self._outputs]


def _step(node: Apply) -> Callable[..., list]:
    if compat.is_elementwise(node):
        name = compat.op_name(node.outputs[0])
        function = _OWN_FUNCTIONS.get(name) or compat.library_function(node)
        if function is not None:
            return partial(_typed, function, node.outputs[0].dtype)
    if (inner := compat.inner_graph(node)) is not None:
        return Interpreter(*inner, simplify=False)  # which might give back this very node
    return compat.python_function(node)


def _typed(function: Callable, dtype: str, *arguments: ArrayLike) -> list[np.ndarray]:
    if dtype.startswith("float"):  # NumPy would compute exp(int8) in float16
        arguments = tuple(np.asarray(argument, float) for argument in arguments)
    elif dtype != "bool" and function is not np.where:  # and the sum of two booleans as one
        arguments = tuple(np.asarray(argument).astype(dtype, copy=False) for argument in arguments)
    return [np.asarray(function(*arguments)).astype(dtype, copy=False)]


def vectorized(outputs: Sequence[Variable], types: Mapping[Variable, Any]) -> Interpreter:
    """Rebuild graphs on inputs of other types, which may have a further, leading axis."""
    inputs = {variable: new_type() for variable, new_type in types.items()}
    with compat.graph_work():
        rebuilt = vectorize_graph(list(outputs), inputs) if inputs else outputs
    return Interpreter(list(inputs.values()), rebuilt)


def over_draws(outputs: Sequence[Variable], inputs: Sequence[Variable]) -> Interpreter:
    """Rebuild graphs for inputs with a first axis of draws. Results that read none lack it."""
    return vectorized(outputs, {v: pt.TensorType(v.dtype, (None, *v.type.shape)) for v in inputs})


class BorrowedStep:
    """One node, as a function of a Program's values: floats, with the draws last."""

    def __init__(self, output: Variable, inputs: list[Variable], drawn: list[bool]) -> None:
        self._name, self._drawn = compat.op_name(output), drawn
        output = pt.as_tensor(output)
        try:
            # In float64, so that a feature that was whole or float32 in training need not be so.
            self._types = [_loose_type(v, d) for v, d in zip(inputs, drawn, strict=True)]
            self._function = vectorized([output], dict(zip(inputs, self._types, strict=True)))
        except Exception:  # each operation has its own way to insist on its types
            self._types = [
                pt.TensorType(v.dtype, (None, *v.type.shape) if d else v.type.shape)
                for v, d in zip(inputs, drawn, strict=True)
            ]
            try:
                self._function = vectorized([output], dict(zip(inputs, self._types, strict=True)))
            except Exception as error:
                raise InputError(
                    f"The model's {self._name} cannot be evaluated for many draws "
                    f"({first_line(error)}). Compute the draws yourself, and use "
                    "Predictive.from_draws or Forecast.from_distribution."
                ) from error

    def __call__(self, *values: np.ndarray) -> np.ndarray:
        (n_sample,) = np.broadcast_shapes((1,), *(value.shape[-1:] for value in values))
        arguments = []
        for value, drawn, kind in zip(values, self._drawn, self._types, strict=True):
            if "int" in kind.dtype and (value % 1).any():
                raise ValueError(f"the model's {self._name} takes only whole numbers")
            every = np.broadcast_to(value, (*value.shape[:-1], n_sample))
            arguments.append(np.moveaxis(every, -1, 0) if drawn else value[..., 0])
        result = np.asarray(self._function(*arguments)[0])
        result = result if result.dtype == bool else result.astype(float)
        return np.moveaxis(result, 0, -1) if any(self._drawn) else result[..., None]


def _loose_type(variable: Variable, drawn: bool) -> pt.TensorType:
    """Return the variable's type with any lengths, and as float64 unless it is a size."""
    keeps = variable.dtype == "bool" or ("int" in variable.dtype and not variable.ndim)
    shape = [1 if length == 1 else None for length in variable.type.shape]
    return pt.TensorType(variable.dtype if keeps else "float64", (None, *shape) if drawn else shape)

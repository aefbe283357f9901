"""NumPy forms of the operations that combine data with parameters, for all draws at once.

A value that depends on the parameters has a last axis of draws; one that does not lacks it. So
``X @ beta`` becomes one matrix product, and ``a[group]`` a copy of whole lines.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesdec._inference.graph.compat import Variable, indices_of
from bayesdec._inference.graph.interpreter import elementwise
from bayesdec._inference.pymc.links import op_name

_IN_PLACE: dict[str, Callable] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "TrueDiv": np.divide,
}


class Step(NamedTuple):
    """``function(spare, kernels, *values of inputs)``; `spare` marks inputs it may overwrite."""

    function: Callable[..., np.ndarray]
    inputs: list[Variable]
    view: bool = False  # its result shares the first input's memory


def step_for(variable: Variable, drawn: set[Variable]) -> Step:
    """Translate the operation that makes `variable`, or raise NotImplementedError."""
    node, name = variable.owner, op_name(variable)
    inputs, first = list(node.inputs), node.inputs[0]
    batched = [v in drawn for v in inputs]
    if name in ("ViewOp", "SpecifyShape", "Identity") and batched[0]:
        return Step(lambda spare, kernels, x: x, [first], view=True)
    if name == "DimShuffle":
        return Step(_dimshuffle(node.op.new_order, first.ndim), inputs, view=True)
    if name == "Dot" and [v.ndim for v in inputs] == [2, 2]:
        return Step(_dot(*batched), inputs)
    if name == "Sum":
        axes = tuple(range(first.ndim)) if node.op.axis is None else tuple(node.op.axis)
        factors = (
            sorted(first.owner.inputs, key=drawn.__contains__) if op_name(first) == "Mul" else []
        )
        if [v in drawn for v in factors] == [False, True] and (first.ndim, axes) == (2, (1,)):
            if factors[1].broadcastable == (True, False) and not factors[0].broadcastable[1]:
                return Step(lambda spare, kernels, x, b: x @ b[0], factors)  # (X * b).sum(1)
        return Step(lambda spare, kernels, x: x.sum(axis=axes), inputs)
    if name == "Join":
        return _join(node, drawn)
    if (indices := indices_of(node)) is not None and not any(batched[1:]):
        return _index(first, indices)
    if (function := elementwise(node)) is not None and variable.dtype != "float32":
        return Step(_elementwise(name, function, batched, variable.dtype), inputs)
    raise NotImplementedError(name)


def _dimshuffle(order: tuple, ndim: int) -> Callable:
    kept = [axis for axis in order if axis != "x"]
    dropped = [axis for axis in range(ndim) if axis not in kept]
    index = (0,) * len(dropped) + tuple(None if axis == "x" else slice(None) for axis in order)
    return lambda spare, kernels, x: x.transpose(*dropped, *kept, ndim)[index]


def _dot(left_drawn: bool, right_drawn: bool) -> Callable:
    def by_data(x: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (x @ b.reshape(len(b), -1)).reshape(len(x), *b.shape[1:])

    if left_drawn and right_drawn:
        return lambda spare, kernels, x, b: np.einsum("nds,dms->nms", x, b)
    if right_drawn:
        return lambda spare, kernels, x, b: by_data(x, b)
    return lambda spare, kernels, b, x: by_data(x.T, b.swapaxes(0, 1)).swapaxes(0, 1)


def _join(node: Any, drawn: set[Variable]) -> Step:
    parts = list(node.inputs)
    axis = node.op.axis if hasattr(node.op, "axis") else getattr(parts.pop(0), "data", None)
    if axis is None:
        raise NotImplementedError("Join")
    axis, batched = int(axis) % parts[0].ndim, [v in drawn for v in parts]

    def join(spare: tuple, kernels: Any, *values: np.ndarray) -> np.ndarray:
        n_sample = values[batched.index(True)].shape[-1]
        return np.concatenate(
            [
                v if has_draws else np.broadcast_to(v[..., None], (*v.shape, n_sample))
                for v, has_draws in zip(values, batched, strict=True)
            ],
            axis=axis,
        )

    return Step(join, parts)


def _index(table: Variable, indices: tuple) -> Step:
    entries = [
        e for i in indices for e in ([i.start, i.stop, i.step] if isinstance(i, slice) else [i])
    ]
    symbols = list(dict.fromkeys(entry for entry in entries if hasattr(entry, "owner")))

    def index(spare: tuple, kernels: Any, x: np.ndarray, *values: Any) -> np.ndarray:
        known = dict(zip(symbols, values, strict=True))

        def resolve(entry: Any) -> Any:
            if isinstance(entry, slice):
                return slice(*map(resolve, (entry.start, entry.stop, entry.step)))
            value = known.get(entry, entry)
            return value if value is None or np.ndim(value) else int(value)

        return x[tuple(map(resolve, indices))]

    return Step(index, [table, *symbols], view=not any(getattr(v, "ndim", 0) for v in symbols))


def _elementwise(name: str, function: Callable, batched: list[bool], dtype: str) -> Callable:
    in_place = _IN_PLACE.get(name) if len(batched) == 2 and dtype == "float64" else None

    def apply(spare: tuple, kernels: Any, *values: np.ndarray) -> np.ndarray:
        arrays = [v if drawn else v[..., None] for v, drawn in zip(values, batched, strict=True)]
        if name == "Tanh" and kernels is not None:
            result = np.array(arrays[0], float, order="C", copy=None if spare[0] else True)
            kernels.tanh(result.reshape(-1))
            return result
        if in_place is not None:
            shape = np.broadcast(*arrays).shape
            for array, free in zip(arrays, spare, strict=True):
                if free and array.shape == shape and array.dtype == float:
                    return in_place(*arrays, out=array)
        result = function(*arrays)
        return result.copy() if result is arrays[0] else result

    return apply

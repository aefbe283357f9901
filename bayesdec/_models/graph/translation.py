"""From a PyTensor graph to a Program, with one rule for each kind of node."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import count
from string import ascii_letters

import numpy as np
from pytensor.graph import Apply

from bayesdec._core.errors import InputError
from bayesdec._models.graph import compat
from bayesdec._models.graph.builder import Builder, Unsupported
from bayesdec._models.graph.compat import Variable
from bayesdec._scoring.program import operations as ops
from bayesdec._scoring.program.elementwise import FUNCTIONS, Elementwise, Precision
from bayesdec._scoring.program.indexing import EVERY, Entry, Index, Update


def translate(builder: Builder, outputs: Sequence[Variable]) -> tuple[int, ...]:
    """Add the steps that lead to some variables, borrowing those for which there is no rule."""
    for node in compat.toposort(outputs):
        if not any(map(compat.is_array, node.outputs)):
            continue  # such as a slice, which the node that uses it reads for itself
        try:
            builder.scope.update(zip(node.outputs, _node(builder, node), strict=True))
        except Unsupported:
            for variable in filter(compat.is_array, node.outputs):
                builder.scope[variable] = builder.borrow(variable)
        for variable in filter(compat.is_array, node.outputs):
            _refuse_overflow(builder, variable)
    return tuple(map(builder.value, outputs))


def _refuse_overflow(builder: Builder, variable: Variable) -> None:
    """A Program computes whole numbers exactly; refuse a graph whose dtype could not hold them."""
    values = builder.measured[builder.value(variable)]
    if "int" not in variable.dtype or not values.size:
        return
    limits = np.iinfo(variable.dtype)
    for extreme in (values.min(), values.max()):
        if np.isfinite(extreme) and not limits.min <= extreme <= limits.max:
            raise InputError(
                f"On its training rows the model overflows: a {compat.op_name(variable)} gives "
                f"{extreme:g}, which its dtype {variable.dtype} cannot hold. So PyMC samples "
                "another model than the one written. Convert the inputs to float, and sample again."
            )


def _node(builder: Builder, node: Apply) -> Sequence[int]:
    if (own := builder.own_steps(node)) is not None:
        return own
    name = compat.op_name(node.outputs[0])
    if compat.is_blockwise(node) and name != "Dot":
        raise Unsupported
    if name in RULES:
        return [RULES[name](builder, node)]
    if name.lower() in FUNCTIONS:
        return [_elementwise(builder, name.lower(), node.inputs, node.outputs[0])]
    if compat.is_assertion(node):
        return [_check(builder, node)]
    inner = compat.inner_graph(node)
    if inner is None:
        raise Unsupported
    scope = dict(zip(inner[0], map(builder.value, node.inputs), strict=True))
    outer, builder.scope = builder.scope, scope
    try:
        return translate(builder, inner[1])
    finally:
        builder.scope = outer


def _unchanged(builder: Builder, node: Apply) -> int:
    return builder.value(node.inputs[0])


def _check(builder: Builder, node: Apply) -> int:
    value, *conditions = map(builder.value, node.inputs)
    if all(map(builder.is_fixed, conditions)):  # on shapes, which the training rows have passed
        return value
    return builder.add(ops.Check(str(node.op.msg)), value, *conditions)


def _elementwise(builder: Builder, function: str, inputs: list[Variable], result: Variable) -> int:
    values = [builder.padded(builder.value(variable), result.type.ndim) for variable in inputs]
    precision: Precision = "bool" if result.dtype == "bool" else "float64"
    if result.dtype == "float32" and not any(map(builder.is_drawn, values)):
        precision = "float32"
    operation = Elementwise(function, precision)
    if function in ("add", "mul", "maximum", "minimum"):  # which take any number of terms
        return reduce(lambda total, term: builder.add(operation, total, term), values)
    return builder.add(operation, *values)


def _cast(builder: Builder, node: Apply) -> int:
    (old,), (new,) = node.inputs, node.outputs
    if "int" in new.dtype and "float" in old.dtype:
        return _elementwise(builder, "trunc", [old], new)
    if "bool" in (old.dtype, new.dtype) or new.dtype == "float32":
        return _elementwise(builder, "cast", [old], new)
    return builder.value(old)


def _fill(builder: Builder, node: Apply) -> int:
    like, value = map(builder.value, node.inputs)
    return _broadcast(
        builder, value, np.broadcast_shapes(builder.shape(like), builder.shape(value))
    )


def _alloc(builder: Builder, node: Apply) -> int:
    value, *shape = node.inputs
    return _broadcast(builder, builder.value(value), tuple(map(builder.fixed, shape)))


def _empty(builder: Builder, node: Apply) -> int:
    return _broadcast(builder, builder.constant(0.0), tuple(map(builder.fixed, node.inputs)))


def _broadcast(builder: Builder, value: int, shape: ops.Shape) -> int:
    return builder.add(ops.Broadcast(shape), builder.padded(value, len(shape)))


def _arange(builder: Builder, node: Apply) -> int:
    value = builder.constant(np.arange(*map(builder.fixed, node.inputs)))
    builder.draft.ranges.add(value)
    return value


def _shape(builder: Builder, node: Apply) -> int:
    return builder.add(ops.ShapeOf(), builder.value(node.inputs[0]))


def _length(builder: Builder, node: Apply) -> int:
    return builder.add(Index((node.op.i,)), _shape(builder, node))


def _transpose(builder: Builder, node: Apply) -> int:
    order = tuple(None if axis == "x" else int(axis) for axis in node.op.new_order)
    return builder.add(ops.Transpose(order), builder.value(node.inputs[0]))


def _reshape(builder: Builder, node: Apply) -> int:
    value, wanted = builder.value(node.inputs[0]), builder.fixed(node.inputs[1])
    rest = math.prod(builder.shape(value)) // max(math.prod(n for n in wanted if n != -1), 1)
    return builder.add(ops.Reshape(tuple(rest if n == -1 else n for n in wanted)), value)


def _join(builder: Builder, node: Apply) -> int:
    axis, parts = compat.joined(node)
    return builder.add(ops.Join(builder.fixed(axis) % parts[0].ndim), *map(builder.value, parts))


def _vector(builder: Builder, node: Apply) -> int:
    parts = [builder.padded(builder.value(part), 1) for part in node.inputs]
    return builder.add(ops.Join(0), *parts) if parts else builder.constant([])


def _reduce(builder: Builder, node: Apply) -> int:
    function, axes = compat.op_name(node.outputs[0]).lower(), compat.axes_of(node)
    if function == "argmax" and len(axes) != 1:
        raise Unsupported
    value = builder.value(node.inputs[0])
    step = builder.draft.steps.get(value)
    if function == "sum" and step and step.operation == Elementwise("mul"):  # never form it
        every = tuple(range(len(builder.shape(value))))
        return _contract(builder, step.inputs, [every, every], [i for i in every if i not in axes])
    return builder.add(ops.Reduce(function, axes), value)


def _sweep(builder: Builder, node: Apply) -> int:
    function, axes = compat.op_name(node.outputs[0]).lower(), compat.axes_of(node)
    if function == "cumop":
        function = "cumsum" if node.op.mode == "add" else "cumprod"
    if len(axes) != 1:
        raise Unsupported
    return builder.add(ops.Sweep(function, axes[0]), builder.value(node.inputs[0]))


def _dot(builder: Builder, node: Apply) -> int:
    left, right = node.inputs
    batch = tuple(range(3, max(left.ndim, right.ndim) + 1))
    first = (*batch, 0, 1) if left.ndim > 1 else (1,)
    second = (*batch, 1, 2) if right.ndim > 1 else (1,)
    output = [label for label in (*batch, 0, 2) if label in first + second]
    return _contract(builder, [builder.value(left), builder.value(right)], [first, second], output)


def _einsum(builder: Builder, node: Apply) -> int:
    terms, output = _spelled_out(node.op.subscripts, [variable.ndim for variable in node.inputs])
    numbers = {letter: i for i, letter in enumerate(dict.fromkeys("".join(terms)))}
    labels = [tuple(numbers[letter] for letter in term) for term in terms]
    values = list(map(builder.value, node.inputs))
    return _contract(builder, values, labels, [numbers[letter] for letter in output])


def _spelled_out(subscripts: str, ndims: list[int]) -> tuple[list[str], str]:
    """Give einsum's subscripts an explicit result, and letters in place of ellipses."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    counts = [ndim - len(term.replace("...", "")) for term, ndim in zip(terms, ndims, strict=True)]
    dots = "".join(letter for letter in ascii_letters if letter not in subscripts)[: max(counts)]
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    inputs = [t.replace("...", dots[len(dots) - n :]) for t, n in zip(terms, counts, strict=True)]
    return inputs, right.replace("...", dots)


def _contract(
    builder: Builder, values: Sequence[int], labels: list[tuple[int, ...]], output: list[int]
) -> int:
    """Add an Einsum, giving each axis that is merely broadcast a label of its own."""
    axes = [
        list(zip(own, builder.shape(value), strict=True))
        for value, own in zip(values, labels, strict=True)
    ]
    long = {label for own in axes for label, length in own if length != 1}
    unused = count(1 + max(sum(labels, ()), default=0))
    inputs = tuple(
        tuple(next(unused) if length == 1 and label in long else label for label, length in own)
        for own in axes
    )
    return builder.add(ops.Einsum(inputs, tuple(output)), *values)


def _index(builder: Builder, node: Apply) -> int:
    table, entries, indices = _brackets(builder, node)
    return builder.add(Index(entries), table, *indices)


def _update(builder: Builder, node: Apply) -> int:
    table, entries, indices = _brackets(builder, node)
    adds = not node.op.set_instead_of_inc
    if len(entries) != node.inputs[0].ndim or (
        adds and getattr(node.op, "ignore_duplicates", False)
    ):
        raise Unsupported
    part = builder.add(Index(entries), table, *indices)
    value = builder.padded(builder.value(node.inputs[1]), len(builder.shape(part)))
    return builder.add(Update(entries, adds), table, value, *indices)


def _brackets(builder: Builder, node: Apply) -> tuple[int, tuple[Entry, ...], list[int]]:
    """Return the table, with any new axes; an entry for each of its axes; and the index arrays."""
    table, axes = builder.value(node.inputs[0]), iter(range(node.inputs[0].ndim))
    order: list[int | None] = []
    entries: list[Entry] = []
    indices: list[int] = []
    for item in compat.indices_of(node):
        if item is None:
            order.append(None)
            entries.append(EVERY)
        elif isinstance(item, slice):
            order.append(axis := next(axes))
            part = slice(*map(builder.fixed, (item.start, item.stop, item.step)))
            every = range(builder.shape(table)[axis])
            entries.append(EVERY if every[part] == every else part)
        else:
            for entry, index in _picks(builder, item):
                order.append(next(axes))
                entries.append(entry)
                indices += index
    order += axes
    entries += [EVERY] * (len(order) - len(entries))
    if None in order:
        table = builder.add(ops.Transpose(tuple(order)), table)
    ndim = max((len(builder.shape(index)) for index in indices), default=0)
    return table, tuple(entries), [builder.padded(index, ndim) for index in indices]


def _picks(builder: Builder, item: Variable) -> list[tuple[Entry, list[int]]]:
    """Read a number, an array or a mask: an entry for each axis that it takes, and its array."""
    value = builder.value(item)
    if builder.is_drawn(value):
        raise Unsupported
    if item.dtype == "bool":
        return [("array", [builder.constant(at)]) for at in np.nonzero(builder.fixed(item))]
    if builder.is_fixed(value) and not builder.shape(value):
        return [(builder.fixed(item), [])]
    return [("array", [value])]


RULES: dict[str, Callable[[Builder, Apply], int]] = {
    "Cast": _cast,
    "Second": _fill,
    "Alloc": _alloc,
    "AllocEmpty": _empty,
    "ARange": _arange,
    "Shape": _shape,
    "Shape_i": _length,
    "DimShuffle": _transpose,
    "Reshape": _reshape,
    "Join": _join,
    "MakeVector": _vector,
    "Dot": _dot,
    "Einsum": _einsum,
    **dict.fromkeys(["Sum", "Prod", "Max", "Min", "All", "Any", "Argmax", "LogSumExp"], _reduce),
    **dict.fromkeys(["CumOp", "Softmax", "LogSoftmax"], _sweep),
    **dict.fromkeys(compat.UNCHANGING, _unchanged),
    **dict.fromkeys(compat.INDEXING, _index),
    **dict.fromkeys(compat.UPDATING, _update),
}

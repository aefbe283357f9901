"""Every use of PyMC's and PyTensor's internals, and all that differs between their versions."""

import contextlib
import copy
import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.data import MinibatchOp
from pymc.distributions.shape_utils import _change_dist_size, change_dist_size
from pymc.initial_point import make_initial_point_expression
from pymc.logprob import utils as logprob_utils
from pymc.logprob.abstract import _logprob
from pymc.logprob.basic import transformed_conditional_logp
from pymc.model.transform.basic import remove_minibatched_nodes
from pymc.pytensorf import rewrite_pregrad
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import (
    Apply,
    Constant,
    FunctionGraph,
    Variable,
    ancestors,
    clone_replace,
    rewrite_graph,
)
from pytensor.graph.basic import equal_computations
from pytensor.graph.rewriting.basic import in2out
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import ScalarType
from pytensor.tensor import subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.rewriting.math import local_div_switch_sink, local_mul_switch_sink
from pytensor.tensor.type_other import NoneTypeT

__all__ = ["Variable", "equal_computations", "toposort"]


# Operations, by `op_name`.
UNCHANGING = (
    *("ViewOp", "Identity", "SpecifyShape", "DeepCopyOp", "DisconnectedGrad", "ZeroGrad"),
    *("ScalarFromTensor", "TensorFromScalar"),
)
INDEXING = ("Subtensor", "AdvancedSubtensor", "AdvancedSubtensor1")
UPDATING = ("IncSubtensor", "AdvancedIncSubtensor", "AdvancedIncSubtensor1")
_RENAMED = {"ScalarMaximum": "Maximum", "ScalarMinimum": "Minimum"}  # in PyTensor 2.36

_GRAPHS = threading.RLock()


@contextlib.contextmanager
def graph_work() -> Iterator[None]:
    """Rewrite graphs in one thread at a time, since PyTensor sets and restores global state."""
    with _GRAPHS, np.errstate(all="ignore"):
        yield


# Variables


def is_named(variable: Variable) -> bool:
    """Tell whether a variable comes from ``pymc.dims``."""
    return hasattr(variable.type, "dims")


def is_array(variable: Variable) -> bool:
    """Tell whether a variable holds a dense array or a number."""
    return _is_dense(variable) or isinstance(variable.type, ScalarType)


def _is_dense(variable: Variable) -> bool:
    return isinstance(variable.type, pt.TensorType) and not hasattr(variable.type, "format")


def is_shared(variable: Variable) -> bool:
    """Tell whether a variable holds a value that can be set, as ``pm.Data`` does."""
    return isinstance(variable, SharedVariable)


def is_generator(variable: Variable) -> bool:
    """Tell whether a variable holds a source of random numbers."""
    return isinstance(variable.type, RandomType)


def held_value(variable: Variable) -> np.ndarray:
    """Return what a constant or a shared variable holds; an array is not copied."""
    if isinstance(variable, Constant):
        return variable.data
    return variable.get_value(borrow=not is_generator(variable))


def private_copy(variable: Variable) -> Variable | None:
    """Copy a variable whose array the user could change; None for any other."""
    if is_shared(variable) and isinstance(variable.get_value(borrow=True), np.ndarray | np.generic):
        return holding(variable, np.array(held_value(variable)))
    if isinstance(variable, Constant) and isinstance(variable.data, np.ndarray):
        if variable.data.size > 1:
            return type(variable)(variable.type, variable.data.copy())
    return None


def holding(shared: Variable, value: np.ndarray) -> Variable:
    """Return a new shared variable of another's type."""
    twin = pytensor.shared(value, shared.name, shape=shared.type.shape)
    if twin.type == shared.type:
        return twin
    return type(shared)(type=shared.type, value=value, strict=False)


def float64_twins(inputs: Sequence[Variable]) -> dict[Variable, Variable]:
    """Return a float64 input for each that is a narrower float."""
    narrow = [v for v in inputs if v.dtype in ("float32", "float16")]
    return {v: pt.TensorType("float64", v.type.shape)(v.name) for v in narrow}


def stand_in(variable: Variable) -> tuple[Variable, Variable]:
    """Return a new plain input, and the expression of it that can replace `variable`."""
    plain = pt.TensorType(variable.type.dtype, variable.type.shape)(variable.name)
    if not is_named(variable):
        return plain, plain
    from pytensor.xtensor import as_xtensor

    return plain, as_xtensor(plain, dims=variable.type.dims)


# Nodes


def op_name(variable: Variable) -> str:
    """Name the operation that made a variable, looking inside elementwise wrappers."""
    if variable.owner is None:
        return ""
    op = variable.owner.op
    name = type(op.scalar_op if isinstance(op, Elemwise) else getattr(op, "core_op", op)).__name__
    return _RENAMED.get(name, name)


def is_blockwise(node: Apply) -> bool:
    """Tell whether a node repeats another operation over leading axes."""
    return isinstance(node.op, Blockwise)


def is_assertion(node: Apply) -> bool:
    """Tell whether a node passes its first input on, if the others are true."""
    return isinstance(node.op, CheckAndRaise)


def n_batch_axes(node: Apply) -> int:
    """Count the leading axes along which a node works entry by entry."""
    if isinstance(node.op, Elemwise):
        return node.outputs[0].ndim
    return node.op.batch_ndim(node) if is_blockwise(node) else 0


def inner_graph(node: Apply) -> tuple[list[Variable], list[Variable]] | None:
    """Return the inputs and outputs of the graph that a node stands for, if it is one."""
    if not isinstance(node.op, OpFromGraph) or not all(
        is_array(v) or is_generator(v) for v in node.outputs
    ):
        return None
    return graph_within(node)


def graph_within(node: Apply) -> tuple[list[Variable], list[Variable]]:
    """Return the inputs and outputs of the graph that a node holds, as a scan does."""
    graph = node.op.fgraph
    if hasattr(graph, "unfreeze"):  # PyTensor 3 holds it in a form that cannot be copied
        graph = graph.unfreeze()
    return list(graph.inputs), list(graph.outputs)


def tensor_inputs(node: Apply) -> list[Variable]:
    """Return the nearest tensors that a node reads, other than single constant numbers."""
    found: dict[Variable, None] = {}
    pending = list(reversed(node.inputs))
    while pending:
        variable = pending.pop()
        if not _is_dense(variable):
            pending += reversed(variable.owner.inputs) if variable.owner else []
        elif variable.ndim or not isinstance(variable, Constant):
            found[variable] = None
    return list(found)


def axes_of(node: Apply) -> tuple[int, ...]:
    """Return the axes that a reduction, a running sum or a softmax works along."""
    ndim, axis = node.inputs[0].ndim, node.op.axis
    axes = range(ndim) if axis is None else np.atleast_1d(axis)
    return tuple(sorted(int(each) % ndim for each in axes))


def joined(node: Apply) -> tuple[Any, list[Variable]]:
    """Return a concatenation's axis, which PyTensor 2 holds as a variable, and its parts."""
    if hasattr(node.op, "axis"):
        return node.op.axis, list(node.inputs)
    return node.inputs[0], list(node.inputs[1:])


def indices_of(node: Apply) -> tuple[Any, ...]:
    """Return what stands in the brackets of a node that is `INDEXING` or `UPDATING`."""
    start = 2 if op_name(node.outputs[0]) in UPDATING else 1
    indices = subtensor.indices_from_subtensor(
        node.inputs[start:], getattr(node.op, "idx_list", None)
    )
    return tuple(map(_as_python_index, indices))


def _as_python_index(index: Any) -> Any:
    """PyTensor 2 holds slices and None as variables of their own types."""
    if isinstance(getattr(index, "type", None), NoneTypeT):
        return None
    if type(getattr(index, "type", None)).__name__ != "SliceType":
        return index
    return index.data if index.owner is None else slice(*map(_as_python_index, index.owner.inputs))


def library_function(node: Apply) -> Callable | None:
    """Return the NumPy or SciPy function that PyTensor names for an elementwise node."""
    path, n_inputs, _ = getattr(node.op.scalar_op, "nfunc_spec", None) or ("", 0, 0)
    if n_inputs != len(node.inputs):
        return None
    module, _, name = path.rpartition(".")
    return getattr(import_module(module or "numpy"), name)


def is_elementwise(node: Apply) -> bool:
    """Tell whether a node applies a function of numbers to whole arrays, with one result."""
    return isinstance(node.op, Elemwise) and len(node.outputs) == 1


def python_function(node: Apply) -> Callable[..., list]:
    """Return PyTensor's own Python code for a node, as a thread-safe function of its inputs."""
    node = _without_compiler(node)
    cells: dict[Variable, list] = {v: [None] for v in (*node.inputs, *node.outputs)}
    computed = {v: [True] for v in cells}
    thunk, lock = node.op.make_thunk(node, cells, computed, [], impl="py"), threading.Lock()
    # An operation with a graph inside it may build its own function on its first call.
    nested = hasattr(getattr(node.op, "core_op", node.op), "fgraph")

    def function(*arguments: object) -> list:
        with lock, graph_work() if nested else contextlib.nullcontext():
            for variable, argument in zip(node.inputs, arguments, strict=True):
                cells[variable][0] = argument
            try:
                thunk()
                return [cells[v][0] for v in node.outputs]
            finally:
                for cell in cells.values():
                    cell[0] = None

    return function


def _without_compiler(node: Apply) -> Apply:
    """Copy a node that would compile code of its own, with Python mode in its place."""
    op = getattr(node.op, "core_op", node.op)
    if hasattr(op, "fgraph"):
        op = copy.copy(op)
        if hasattr(op, "link_mode"):  # PyTensor 3 follows the mode that its caller asks for
            op._fn = None
        elif isinstance(op, OpFromGraph):
            op._fn, op.kwargs = None, op.kwargs | {"mode": "FAST_COMPILE"}
        else:
            op._fn, op.mode = None, "FAST_COMPILE"
    if not is_blockwise(node):
        return Apply(op, node.inputs, [output.type() for output in node.outputs])
    node = Apply(
        Blockwise(op, signature=node.op.signature), node.inputs, [v.type() for v in node.outputs]
    )
    node.tag.gufunc = node.op._create_node_gufunc(node, impl="py")
    return node


# Rewrites


def copied(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> FunctionGraph:
    """Copy a graph, as a FunctionGraph."""
    return FunctionGraph(list(inputs), list(outputs), clone=True)


def simplified(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> FunctionGraph:
    """Copy a graph, with equal nodes merged and constants folded."""
    with graph_work():
        graph = copied(inputs, outputs)
        Mode(linker="py", optimizer="fast_compile").optimizer.rewrite(graph)
    return graph


def stabilized(graph: Variable) -> Variable:
    """Apply PyTensor's numerical rewrites, such as log(sigmoid(x)) → -softplus(-x)."""
    with graph_work():
        return rewrite_pregrad(clone_replace(graph))  # rewrites work in place


def lowered(variable: Variable) -> Variable:
    """Rewrite any operations on named dimensions into plain tensor operations."""
    if not any(map(is_named, ancestors([variable]))):
        return variable
    with graph_work():
        plain = variable.values if is_named(variable) else variable
        # A Deterministic leaves a view, which no rewrite lowers.
        while views := [v for v in ancestors([plain]) if is_named(v) and op_name(v) == "ViewOp"]:
            plain = clone_replace(plain, {views[0]: views[0].owner.inputs[0]})
        return rewrite_graph(clone_replace(plain), include=("lower_xtensor",))


def in_float64(graphs: Sequence[Variable], inputs: dict[Variable, Variable]) -> list[Variable]:
    """Rebuild graphs on new `inputs`, with all that depends on those in float64.

    What depends on the data alone keeps its precision, and so its thresholds.
    """
    new = dict(inputs)
    for node in toposort(graphs):
        if any(variable in new for variable in node.inputs):
            arguments = [_as_float64(new.get(variable, variable)) for variable in node.inputs]
            new.update(zip(node.outputs, _remade(node, arguments), strict=True))
    return [new.get(graph, graph) for graph in graphs]


def _as_float64(variable: Variable) -> Variable:
    is_narrow = getattr(variable, "dtype", "") in ("float32", "float16")
    return variable.astype("float64") if is_narrow else variable


def _remade(node: Apply, arguments: list[Variable]) -> list[Variable]:
    op, name = node.op, op_name(node.outputs[0])
    if getattr(node.outputs[0], "dtype", "").startswith("float"):  # some hold a dtype of their own
        if name == "Cast":
            return [arguments[0].astype("float64")]
        if name in ("Sum", "Prod"):
            op = type(op)(axis=op.axis)
        elif name == "MakeVector":
            op = type(op)("float64")
    if (inner := inner_graph(node)) is not None:
        return in_float64(inner[1], dict(zip(inner[0], arguments, strict=True)))
    try:
        return op.make_node(*arguments).outputs
    except (TypeError, ValueError):  # it insists on its types, as a scan does
        narrow = [
            a.astype(v.dtype) if is_array(v) else a
            for a, v in zip(arguments, node.inputs, strict=True)
        ]
        return op.make_node(*narrow).outputs


def without_checks(density: Variable) -> Variable:
    """Let invalid parameters give NaN, and not an exception."""
    return stabilized(_rewritten(density, logprob_utils.local_remove_check_parameter))


def with_soft_checks(density: Variable) -> Variable:
    """Let invalid parameters give a density of zero, and not an exception."""
    return stabilized(_rewritten(density, logprob_utils.local_check_parameter_to_ninf_switch))


def with_switches_outermost(graphs: list[Variable]) -> list[Variable]:
    """Keep 0 × inf, in the branch that a switch did not take, from giving NaN."""
    return _rewritten(clone_replace(graphs), local_mul_switch_sink, local_div_switch_sink)


def _rewritten(graph: Variable, *rewrites: object) -> Any:
    with graph_work():
        return rewrite_graph(graph, include=(), custom_rewrite=in2out(*rewrites))


# Random variables and models


def resized(rv: Variable, size: tuple) -> Variable:
    """Return the same distribution in another size."""
    with graph_work():
        return change_dist_size(rv, size)


def with_parameters(
    rv: Variable, parameters: Sequence[Variable], size: Variable
) -> tuple[Variable, Callable[[Variable], Variable]]:
    """Return a vector of the same family, from parameters of any types, and its log-density."""
    node, op = rv.owner, rv.owner.op
    # A CustomDist keeps its `dist` only there, and resizing it would bring back the old parameters.
    held = inspect.getclosurevars(_change_dist_size.dispatch(type(op))).nonlocals
    if "dist" in held:
        with graph_work(), pm.Model(model=None):
            own = held["dist"](*parameters, pt.stack([size]))
        if not op.inline_logprob:
            return own, lambda y: _logprob(op, [y], pt.stack([size]), *parameters)
    else:
        places = op.dist_params(SimpleNamespace(inputs=list(range(len(node.inputs)))))
        inputs = dict(enumerate(node.inputs)) | dict(zip(places, parameters, strict=True))
        unchecked = Apply(op, list(inputs.values()), [output.type() for output in node.outputs])
        own = resized(unchecked.outputs[rv.index], (size,))
    return own, lambda y: pm.logp(own, y)


def log_densities(rvs: list[Variable], values: dict, transforms: dict) -> list[Variable]:
    """Return each variable's log-density, with no Jacobian, as a graph of the `values`."""
    if not rvs:
        return []
    with graph_work():
        return transformed_conditional_logp(
            rvs, jacobian=False, rvs_to_values=values, rvs_to_transforms=transforms
        )


def at_values(graphs: list[Variable], values: dict, transforms: dict) -> list[Variable]:
    """Rebuild graphs of random variables as graphs of their `values`."""
    if not graphs:
        return []
    with graph_work():
        return logprob_utils.replace_rvs_by_values(
            graphs, rvs_to_values=values, rvs_to_transforms=transforms
        )


def initial_point(
    rvs: list[Variable], transforms: dict, given: dict, *, transformed: bool
) -> list[Variable]:
    """Return the graphs of the point at which PyMC starts."""
    with graph_work():
        return make_initial_point_expression(
            free_rvs=rvs,
            rvs_to_transforms=transforms,
            initval_strategies=given,
            return_transformed=transformed,
        )


def all_variables(model: pm.Model) -> list[Variable]:
    """Return every variable in a model's graphs."""
    return list(ancestors([*model.named_vars.values(), *model.rvs_to_values.values()]))


def without_minibatches(model: pm.Model) -> pm.Model:
    """Return the model on all of its data."""
    if any(isinstance(v.owner.op, MinibatchOp) for v in all_variables(model) if v.owner):
        return remove_minibatched_nodes(model)
    return model

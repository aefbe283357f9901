"""Everything that differs between PyMC 5 and 6, and the PyTensor plumbing around it."""

import contextlib
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import ancestors, clone_replace, rewrite_graph
from pytensor.tensor import subtensor
from pytensor.tensor.type_other import NoneTypeT

Variable = Any  # a PyTensor variable

_FLAGS = threading.RLock()  # PyTensor's flags are global


@contextlib.contextmanager
def without_compiler() -> Iterator[None]:
    """Keep PyTensor from compiling C, which takes seconds, to fold a constant."""
    with (
        _FLAGS,
        pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "PyTensor could not link to a BLAS")
        with np.errstate(all="ignore"):
            yield


def stabilized(graph: Any) -> Any:
    """Apply PyTensor's numerical rewrites, such as log(sigmoid(x)) → -softplus(-x)."""
    with without_compiler():
        return rewrite_pregrad(clone_replace(graph))  # rewrites work in place


def is_named(variable: Variable) -> bool:
    """Tell whether a variable comes from ``pymc.dims``."""
    return hasattr(variable.type, "dims")


def stand_in(variable: Variable) -> tuple[Variable, Variable]:
    """Return a new plain input, and the expression of it that can replace `variable`."""
    plain = pt.TensorType(variable.type.dtype, variable.type.shape)(variable.name)
    if not is_named(variable):
        return plain, plain
    from pytensor.xtensor import as_xtensor

    return plain, as_xtensor(plain, dims=variable.type.dims)


def lowered(variable: Variable) -> Variable:
    """Rewrite any operations on named dimensions into plain tensor operations."""
    if not any(map(is_named, ancestors([variable]))):
        return variable
    with without_compiler():
        plain = variable.values if is_named(variable) else variable
        return rewrite_graph(clone_replace(plain), include=("lower_xtensor",))


def indices_of(node: Any) -> tuple[Any, ...] | None:
    """Return what stands in the brackets of an indexing node; None for other nodes."""
    if not type(node.op).__name__.startswith(("Subtensor", "AdvancedSubtensor")):
        return None
    indices = subtensor.indices_from_subtensor(node.inputs[1:], getattr(node.op, "idx_list", None))
    return tuple(map(_as_python_index, indices))


def _as_python_index(index: Any) -> Any:
    """PyTensor 2 holds slices and None as variables of their own types."""
    if isinstance(getattr(index, "type", None), NoneTypeT):
        return None
    if type(getattr(index, "type", None)).__name__ != "SliceType":
        return index
    return index.data if index.owner is None else slice(*map(_as_python_index, index.owner.inputs))


def is_last_axis(axis: Any, ndim: int) -> bool:
    """Tell whether a Softmax's `axis`, a number or a tuple, is the last one alone."""
    axes = range(ndim) if axis is None else np.atleast_1d(axis)
    return [int(a) % ndim for a in axes] == [ndim - 1]

"""A cost's second derivatives: along one direction, along many at once, and through a design."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import ancestors, clone_replace

from bayesdec._core.blocks import row_blocks, split
from bayesdec._models.graph import compat
from bayesdec._models.graph.compat import Variable
from bayesdec._models.graph.interpreter import Interpreter, vectorized
from bayesdec._models.optimize.coordinates import along, call_flat, derivative

_BATCH_BYTES = 2**26  # that the directions of one call may take
_ONE_BY_ONE = 400  # directions, which take about as long as preparing for batches does
_LARGE_DESIGN, _FEW_COLUMNS = 2**18, 8

Values = Sequence[np.ndarray | float]


class Products:
    """The Hessian by some `parameters` times directions. `Values` are those of all `inputs`."""

    def __init__(
        self, gradient: list[Variable], inputs: list[Variable], parameters: list[Variable]
    ) -> None:
        self._inputs, self._directions = inputs, [v.type() for v in parameters]
        self._graphs = derivative(along(gradient, self._directions), parameters)
        self._one = Interpreter([*inputs, *self._directions], self._graphs)
        self._positions = [inputs.index(v) for v in parameters]
        self._asked = 0
        self._batch: int | None = None

    def times(self, values: Values, direction: np.ndarray) -> np.ndarray:
        found = call_flat(self._one, *values, *self._shaped(values, direction))
        return np.resize(found, len(direction))

    def times_each(self, values: Values, directions: np.ndarray) -> np.ndarray:
        """Multiply the Hessian with each line of `directions`."""
        self._asked += len(directions)
        is_many = len(directions) > 1 and self._asked > _ONE_BY_ONE
        if is_many and (step := self._batch_size(values, directions)) > 1:
            with suppress(ArithmeticError, np.linalg.LinAlgError):
                parts = split(slice(0, len(directions)), step)
                return np.concatenate([self._together(values, directions[part]) for part in parts])
        return np.array([self.times(values, each) for each in directions]).reshape(directions.shape)

    def _batch_size(self, values: Values, directions: np.ndarray) -> int:
        """Find out once how many directions fit into a call, if PyTensor can batch them."""
        if self._batch is None:
            self._batch = 1
            probes = np.random.default_rng(0).normal(size=(2, directions.shape[1]))
            with suppress(Exception):  # each operation has its own way to refuse a further axis
                size = self._one.footprint(*values, *self._shaped(values, probes[0]))
                alone = np.array([self.times(values, probe) for probe in probes])
                if 2 * size < _BATCH_BYTES and are_alike(self._together(values, probes), alone):
                    self._batch = _BATCH_BYTES // max(size, 1)
        return self._batch

    @cached_property
    def _many(self) -> Interpreter:
        types = {v: v.type for v in self._inputs}
        types |= {v: pt.TensorType(v.dtype, (None, *v.type.shape)) for v in self._directions}
        return vectorized(self._graphs, types)

    def _together(self, values: Values, directions: np.ndarray) -> np.ndarray:
        shaped = self._shaped(values, directions)
        found = zip(self._many(*values, *shaped), shaped, strict=True)
        return np.hstack(
            [np.broadcast_to(a, like.shape).reshape(len(like), -1) for a, like in found]
        )

    def _shaped(self, values: Values, directions: np.ndarray) -> list[np.ndarray]:
        shapes = [np.shape(values[i]) for i in self._positions]
        parts = np.split(directions, np.cumsum([np.prod(s, dtype=int) for s in shapes])[:-1], -1)
        return [a.reshape(directions.shape[:-1] + s) for a, s in zip(parts, shapes, strict=True)]


class DesignHessian:
    """The Hessian by the parameters behind w, where the cost reads a large, fixed X as u = X @ w.

    If each row's term reads its own u alone, the rows add Xᵀ diag(∂²cost/∂u²) X to the Hessian by
    w. That stands in for them in a small graph, which gives the rest. Callers check the result.
    """

    def __init__(self, cost: Variable, inputs: list[Variable], u: Variable, X: np.ndarray) -> None:
        w, given, self._X = u.owner.inputs[1], u.type(), X
        self.parameters = [v for v in inputs if v in set(ancestors([w]))]
        cut = clone_replace(cost, {u: given})
        (slope,) = derivative(cut, [given])
        (bend,) = derivative(slope.sum(), [given])
        self._w = Interpreter(inputs, [w], simplify=False)
        self._by_row = Interpreter([*inputs, given], [slope, bend], simplify=False)

        here, gradient, hessian = pt.dvector(), pt.dvector(), pt.dmatrix()
        move = w.ravel() - here
        rows = (gradient * move).sum() + (hessian * move * move[:, None]).sum() / 2
        slopes = [derivative(part, self.parameters) for part in (cut, rows)]
        self._products = Products(
            [a + b for a, b in zip(*slopes, strict=True)],
            [*inputs, given, here, gradient, hessian],
            self.parameters,
        )

    @staticmethod
    def find(cost: Variable, inputs: list[Variable]) -> "DesignHessian | None":
        """Take the largest such product, if there is one."""
        found = []
        for u in (v for v in ancestors([cost]) if compat.op_name(v) == "Dot"):
            X, w = u.owner.inputs
            reads = [not set(inputs).isdisjoint(ancestors([v])) for v in (X, w)]
            if reads == [False, True] and X.ndim == 2 and w.type.shape[1:] in ((), (1,)):
                found.append((u, np.asarray(Interpreter([], [X], simplify=False)()[0], float)))
        u, X = max(found, key=lambda pair: pair[1].size, default=(None, np.empty(0)))
        if X.size >= _LARGE_DESIGN and X.shape[1] > _FEW_COLUMNS:
            with suppress(AttributeError, TypeError, NotImplementedError):
                return DesignHessian(cost, inputs, u, X)
        return None

    def hessian(self, values: Values, size: int) -> np.ndarray:
        X, (w,) = self._X, self._w(*values)
        u = X @ w
        slope, bend = (each.ravel() for each in self._by_row(*values, u))
        gradient, hessian = slope @ X, np.zeros((X.shape[1],) * 2)
        for rows in row_blocks(*X.shape):
            if (bend[rows] >= 0).all():  # BLAS takes half the time for a symmetric product
                root = X[rows] * np.sqrt(bend[rows, None])
                hessian += root.T @ root
            else:
                hessian += (X[rows].T * bend[rows]) @ X[rows]
        return self._products.times_each([*values, u, w.ravel(), gradient, hessian], np.eye(size))


def are_alike(found: np.ndarray, expected: np.ndarray) -> bool:
    """Tell whether two products differ by rounding alone."""
    return bool(np.abs(found - expected).max() <= 1e-9 * np.abs(expected).max())

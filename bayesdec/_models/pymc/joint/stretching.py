"""Translating a model's graph as if it had more rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pytensor.graph import Apply

from bayesdec._models.graph import compat, random
from bayesdec._models.graph.builder import Builder
from bayesdec._models.graph.compat import Variable
from bayesdec._models.graph.translation import translate
from bayesdec._models.pymc.joint import gaussian
from bayesdec._models.pymc.joint.latents import Extension, Process, process_of
from bayesdec._models.pymc.joint.scans import scanned
from bayesdec._scoring.program.elementwise import Elementwise
from bayesdec._scoring.program.operations import Broadcast, Join, Transpose
from bayesdec._scoring.program.program import Program

# Each new row by itself; with the latent values together; or with the outcomes together too.
Mode = Literal["apart", "ordered", "joint"]
_CYCLES = 4  # that show an array's steps to repeat


@dataclass(frozen=True, eq=False)
class JointGraph:
    """The graph of the scores or else of the outcome, with a stand-in for each named variable."""

    scores: Variable | None
    outcome: tuple[Process, np.ndarray] | None  # if it is a process itself, with its known part
    names: dict[Variable, str]
    data: dict[str, np.ndarray]
    draws: Callable[[str], np.ndarray]  # of a parameter, (sample, ...)
    prior: Callable[[str], Variable | None]  # unless something else shapes it too
    n_rows: Variable | None
    n_train: int


class Stretched(Builder):
    """An axis is long if its length is within a `margin` of the training rows' number.

    Long axes grow by `n_new`, and so do such numbers where the graph uses them as sizes.
    """

    def __init__(
        self,
        graph: JointGraph,
        margin: int,
        n_new: int = 0,
        arrays: Sequence[tuple[np.ndarray, np.ndarray]] = (),
        mode: Mode = "apart",
    ) -> None:
        """`arrays` are the inputs with a value per row, each as it was and with the new rows."""
        super().__init__()
        self.graph, self.margin, self.n_new, self.mode = graph, margin, n_new, mode
        self.normals: list[int] = []  # inputs (new row, ...), by which the processes go on
        self.processes: dict[str, tuple[Process, tuple[int, ...]]] = {}  # with what each is given
        self.kernels: dict[int, tuple[int, ...]] = {}  # a factor's product → covariance, operand
        self.obstacles: list[str] = []  # long parameters that cannot go on
        self._arrays, self._named = arrays, dict[str, int]()
        self._exact: set[int] = set()  # known values that are already of the new size

    def outputs(self) -> tuple[int, int | None]:
        """Add the scores (row, score), and any path (row,) of the outcome itself."""
        if self.graph.outcome is None:
            return translate(self, [self.graph.scores])[0], None
        process, known = self.graph.outcome
        path, own = self._extended("", process, self.constant(known), is_joint=self.mode == "joint")
        wide = Broadcast((self.n_new, 1))
        columns = [self.add(wide, self.add(Transpose((0, None)), each)) for each in own]
        return self.add(Join(1), *columns) if own else path, path

    def is_long(self, length: Any) -> Any:
        return abs(length - self.graph.n_train) <= self.margin

    def long_axes(self, shape: Sequence[int]) -> list[int]:
        return [axis for axis, length in enumerate(shape) if self.is_long(length)]

    def value(self, variable: Variable) -> int:
        if variable not in self.scope and variable.owner is None and compat.is_array(variable):
            if variable is self.graph.n_rows:
                self.scope[variable] = self._sized(self.graph.n_train + self.n_new)
            elif (name := self.graph.names.get(variable)) is None:
                self.scope[variable] = self._array(np.asarray(compat.held_value(variable)))
            else:
                if name not in self._named:
                    self._named[name] = self._input(name, variable)
                self.scope[variable] = self._named[name]
        return super().value(variable)

    def fixed(self, variable: Variable) -> Any:
        plain = super().fixed(variable)
        if isinstance(variable, int | np.integer):
            return plain + self.n_new * self.is_long(plain)
        if plain is None or variable.dtype == "bool":
            return plain
        program = Program.of(self.draft.steps, self.draft.known, [self.value(variable)])
        written = program.known.keys() - self._exact - self.draft.ranges
        sizes = {v: program.known[v] + self.n_new * self.is_long(program.known[v]) for v in written}
        return program.run(sizes, self.lent)[0][..., 0].astype(np.asarray(plain).dtype).tolist()

    def own_steps(self, node: Apply) -> Sequence[int] | None:
        name, inputs = compat.op_name(node.outputs[0]), node.inputs
        if name in ("Shape", "Shape_i"):
            shape = self.shape(self.value(inputs[0]))
            return [self._sized(shape if name == "Shape" else shape[node.op.i])]
        if name == "Eye":
            return [self._eye(*map(self.fixed, inputs))]
        if name == "AllocDiag" and inputs[0].ndim == 1 and not node.op.offset:
            (size,) = self.shape(diagonal := self.value(inputs[0]))
            return [self.add(Elementwise("mul"), self._eye(size, size), self.padded(diagonal, 2))]
        if name == "Scan":
            return scanned(self, node)
        if name == "Cholesky" and self._is_kernel(node.outputs[0]):
            size = self.shape(self.value(inputs[0]))[0]
            return [self.lend(name, _cholesky, [self.value(inputs[0])], (size, size))]
        if name == "Dot" and self._is_kernel(inputs[0]) and inputs[1].ndim <= 2:
            return [self._coloured(self.value(inputs[0].owner.inputs[0]), self.value(inputs[1]))]
        return None

    def _is_kernel(self, factor: Variable) -> bool:
        if compat.op_name(factor) != "Cholesky" or factor.ndim != 2:
            return False
        is_lower = getattr(factor.owner.op, "core_op", factor.owner.op).lower
        size = self.shape(self.value(factor.owner.inputs[0]))[0]
        return is_lower and size == self.graph.n_train + self.n_new

    def _coloured(self, covariance: int, white: int) -> int:
        n, is_joint = self.graph.n_train, self.mode != "apart" or not self.n_new
        factor = gaussian.factor_of(self, covariance, n, is_joint=is_joint)
        is_vector = len(self.shape(white)) == 1
        column = self.add(Transpose((0, None)), white) if is_vector else white
        product = gaussian.coloured(self, factor, column, n, is_joint=is_joint)
        self.kernels[product] = covariance, column
        return self.add(Transpose((0,)), product) if is_vector else product

    def _eye(self, n_rows: int, n_columns: int, offset: int = 0) -> int:
        rows, columns = np.arange(n_rows)[:, None] + offset, np.arange(n_columns)[None]
        ends = [self._sized(each) for each in (rows, columns)]
        self.draft.ranges.update(ends)
        return self.add(Elementwise("cast"), self.add(Elementwise("eq", "bool"), *ends))

    def _sized(self, array: Any) -> int:
        self._exact.add(value := self.constant(array))
        return value

    def _input(self, name: str, variable: Variable) -> int:
        if name in self.graph.data:
            if self.n_new or not self.long_axes(self.graph.data[name].shape):
                return self._array(self.graph.data[name])
            self.add_data(name, variable, self.graph.data[name])
            return self.draft.data[name]
        self.add_parameter(name, variable, self.graph.draws(name)[0])
        known = self.draft.parameters[name]
        if not (axes := self.long_axes(self.shape(known))):
            return known
        prior = self.graph.prior(name) if len(axes) == 1 else None
        if prior is None or (process := process_of(prior, axes[0])) is None:
            family = "" if prior is None else f" ({random.distribution_name(prior)})"
            self.obstacles.append(f"{name!r}{family}")
            return known
        return self._extended(name, process, known, is_joint=self.mode != "apart").path

    def _extended(self, name: str, process: Process, known: int, *, is_joint: bool) -> Extension:
        given = translate(self, process.graphs)
        self.processes[name] = process, given
        if not self.n_new:
            return Extension(known, [])
        order = [process.axis, *np.delete(range(len(self.shape(known))), process.axis).tolist()]
        known = self.add(Transpose(tuple(order)), known)
        self.normals.append(self.drawn_leaf(np.zeros((self.n_new, *self.shape(known)[1:]))))
        found = process.extended(self, given, known, self.normals[-1], is_joint=is_joint)
        back = Transpose(tuple(np.argsort(order).tolist()))
        return found._replace(path=self.add(back, found.path))

    def _array(self, array: np.ndarray) -> int:
        """Lengthen an input, a part of one as a lag leaves it, an identity, or a pattern."""
        axes = self.long_axes(array.shape)
        if array.ndim == len(axes) == 2 and np.array_equal(
            array, array[0, 0] * np.eye(*array.shape)
        ):
            eye = self._eye(*np.add(array.shape, self.n_new))
            return self.add(Elementwise("mul"), eye, self.constant(array[:1, :1]))
        if len(axes) != 1 or not self.n_new:
            return self.constant(array)
        (axis,), length = axes, array.shape[axes[0]]
        for old, new in self._arrays:
            if (
                old.ndim == array.ndim
                and old.shape[axis] >= length
                and old.shape[axis] != new.shape[axis]
            ):
                for start in range(old.shape[axis] - length + 1):
                    if np.array_equal(old.take(range(start, start + length), axis), array):
                        return self._sized(
                            new.take(range(start, start + length + self.n_new), axis)
                        )
        longer = continued(array, axis, self.n_new)
        return self.constant(array) if longer is None else self._sized(longer)


def continued(array: np.ndarray, axis: int, n_new: int) -> np.ndarray | None:
    """Lengthen an array whose steps repeat, as those of a count or a weekday do; None if not."""
    values = np.moveaxis(array, axis, 0).astype(float)
    steps, tolerance = np.diff(values, axis=0), 1e-9 * np.abs(values).max(axis=0)
    for period in range(1, max(len(steps) // _CYCLES, len(steps) > 1) + 1):
        if (np.abs(steps[period:] - steps[:-period]) <= tolerance).all():
            further = values[-1] + steps[-period:][np.arange(n_new) % period].cumsum(axis=0)
            return np.concatenate([array, np.moveaxis(further, 0, axis).astype(array.dtype)], axis)
    return None


def _cholesky(covariance: np.ndarray) -> np.ndarray:
    return np.moveaxis(np.linalg.cholesky(np.moveaxis(covariance, -1, 0)), 0, -1)

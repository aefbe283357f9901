"""Building a draft of a Program from PyTensor variables.

Each step is run on the training rows as it is added, with no draws at all. That costs no more than
the data, and gives every shape, so that sizes and slices become plain numbers.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pytensor.graph import Apply

from bayesdec._models.graph import compat
from bayesdec._models.graph.compat import Variable
from bayesdec._models.graph.interpreter import BorrowedStep
from bayesdec._scoring.program.analysis.tracing import Draft
from bayesdec._scoring.program.operations import Borrowed, Operation, Shape, ShapeOf, Transpose
from bayesdec._scoring.program.program import Program


class Unsupported(Exception):
    """A Program has no operation for a node, or for this use of it."""


class Builder:
    """A draft, and the functions that PyTensor lends for its borrowed steps."""

    def __init__(self) -> None:
        self.draft = Draft()
        self.lent: dict[int, Callable[..., np.ndarray]] = {}
        self.scope: dict[Variable, int] = {}
        self.measured: dict[int, np.ndarray] = {}  # on the training rows, with none of the draws
        self._inputs: dict[int, np.ndarray] = {}  # with one draw
        self._varying: set[int] = set()  # values that depend on an input's, not just on its shape

    def add_parameter(self, name: str, variable: Variable, first_draw: np.ndarray) -> None:
        """Declare an input that differs between draws."""
        self.draft.parameters[name] = value = self._add_input(variable, first_draw)
        self.measured[value] = self._inputs[value][..., :0]

    def add_data(self, name: str, variable: Variable, trained: np.ndarray) -> None:
        """Declare an input that new rows may replace."""
        self.draft.data[name] = self._add_input(variable, trained)

    def constant(self, array: ArrayLike) -> int:
        """Add a known value."""
        value = self.draft.constant(np.asarray(array))
        self.measured[value] = self.draft.known[value]
        return value

    def add(self, operation: Operation, *inputs: int) -> int:
        """Add a step."""
        with np.errstate(all="ignore"):
            return self._record(
                operation, inputs, operation(*map(self.measured.__getitem__, inputs))
            )

    def borrow(self, variable: Variable) -> int:
        """Leave a node to PyTensor, with any before it whose results are no tensors."""
        arguments = compat.tensor_inputs(variable.owner)
        inputs = tuple(map(self.value, arguments))
        drawn = list(map(self.is_drawn, inputs))
        function = BorrowedStep(variable, arguments, drawn)
        if any(drawn):  # PyTensor's operations may need a draw to tell their shape
            program = Program.of(self.draft.steps, self.draft.known, inputs)
            result = function(*program.run(self._inputs, self.lent))[..., :0]
        else:
            result = function(*(self.measured[value] for value in inputs))
        operation = Borrowed(compat.op_name(variable), compat.n_batch_axes(variable.owner))
        value = self._record(operation, inputs, result)
        self.lent[value] = function
        return value

    def lend(self, name: str, function: Callable, inputs: Sequence[int], shape: Shape) -> int:
        """Add a step that a function computes, whose result has this shape."""
        if any(map(self.is_drawn, inputs)):
            result = np.empty((*shape, 0))
        else:
            result = function(*(self.measured[value] for value in inputs))
        value = self._record(Borrowed(name, 0), tuple(inputs), result)
        self.lent[value] = function
        return value

    def own_steps(self, node: Apply) -> Sequence[int] | None:
        """Translate a node in a way of its own, if it has one for it."""
        return None

    def value(self, variable: Variable) -> int:
        """Return the number of a variable that has been translated, or is a constant."""
        if variable not in self.scope:
            if variable.owner is not None or not compat.is_array(variable):
                raise Unsupported
            self.scope[variable] = self.constant(compat.held_value(variable))
        return self.scope[variable]

    def shape(self, value: int) -> Shape:
        return self.draft.shapes[value]

    def is_drawn(self, value: int) -> bool:
        return self.measured[value].shape[-1] == 0

    def is_fixed(self, value: int) -> bool:
        """Tell whether a value depends on shapes and constants alone."""
        return value not in self._varying

    def fixed(self, variable: Variable) -> Any:
        """Return such a variable's numbers as Python objects, which may be given already."""
        if not hasattr(variable, "owner"):
            return variable
        value = self.value(variable)
        if not self.is_fixed(value):
            raise Unsupported
        array = self.measured[value][..., 0]
        return (array if variable.dtype.startswith("float") else array.astype(int)).tolist()

    def padded(self, value: int, ndim: int) -> int:
        """Put axes of length 1 in front."""
        own = len(self.shape(value))
        if own == ndim:
            return value
        return self.add(Transpose((*[None] * (ndim - own), *range(own))), value)

    def drawn_leaf(self, first_draw: np.ndarray) -> int:
        """Add an input that differs between draws, and stands for no variable."""
        value = self._leaf(first_draw, float)
        self.measured[value] = self._inputs[value][..., :0]
        return value

    def _add_input(self, variable: Variable, array: np.ndarray) -> int:
        self.scope[variable] = self._leaf(array, bool if variable.dtype == "bool" else float)
        return self.scope[variable]

    def _leaf(self, array: np.ndarray, dtype: type) -> int:
        value = self.draft.leaf(np.shape(array))
        self._inputs[value] = self.measured[value] = np.asarray(array, dtype)[..., None]
        self._varying.add(value)
        return value

    def _record(self, operation: Operation, inputs: tuple[int, ...], result: np.ndarray) -> int:
        value = self.draft.add(operation, inputs, result.shape[:-1])
        self.measured[value] = result
        if not (self._varying.isdisjoint(inputs) or isinstance(operation, ShapeOf)):
            self._varying.add(value)
        return value

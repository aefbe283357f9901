"""The operations of a Program: how each is run, and how it passes an axis on.

Every value is an array of floats or booleans with one more axis than the model gave it. That
last axis runs over the draws, and has length 1 if the value is the same under all. Shapes and
axes in this package never count it.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

import numpy as np
import scipy

Shape = tuple[int, ...]


class Read(Enum):
    """How an input is read, other than along one of its axes."""

    WHOLE = "whole"  # every entry of the result may depend on all of it
    POSITION = "position"  # it counts 0, 1, … and only says which entry is meant
    ASIDE = "aside"  # its values do not enter the result


Reads = list[int | Read]


class Operand(NamedTuple):
    """What tracing knows of an input."""

    shape: Shape
    counts: int | None = None  # the axis along which it holds 0, 1, …
    is_data: bool = True  # it may hold something of each row, and not only of the parameters


class Operation(ABC):
    """A function of some values. Subclasses are frozen dataclasses of plain options."""

    @abstractmethod
    def __call__(self, *values: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def trace(self, axis: int, operands: list[Operand], shape: Shape) -> Reads | None:
        """Say how each input is read for one entry along an axis of the result, of this `shape`.

        An axis means that only the same entry along it is read. None means that entries mix.
        """

    def opened(self, axis: int) -> "Operation":
        """Return the operation for any length of that axis."""
        return self

    def overwriting(self, values: list[np.ndarray], spare: list[np.ndarray]) -> np.ndarray:
        """Run, with leave to put the result in one of the `spare` values."""
        return self(*values)


def aligned(axis: int, operands: list[Operand], length: int) -> Reads:
    """Trace an axis along which the inputs are lined up, or else broadcast."""
    return [axis if operand.shape[axis] == length else Read.WHOLE for operand in operands]


@dataclass(frozen=True)
class Transpose(Operation):
    """Reorder axes. None inserts one of length 1, and those left out are dropped."""

    order: tuple[int | None, ...]

    def __call__(self, *values: np.ndarray) -> np.ndarray:
        (x,) = values
        kept = [axis for axis in self.order if axis is not None]
        dropped = [axis for axis in range(x.ndim - 1) if axis not in kept]
        shape = [1 if axis is None else x.shape[axis] for axis in self.order]
        return x.transpose(*dropped, *kept, -1).reshape(*shape, x.shape[-1])

    def trace(self, axis: int, operands: list[Operand], shape: Shape) -> Reads:
        origin = self.order[axis]
        return [Read.WHOLE if origin is None else origin]


@dataclass(frozen=True)
class Reshape(Operation):
    """Give a value another shape. A traced axis may merge with later ones, and split again."""

    shape: Shape

    def __call__(self, *values: np.ndarray) -> np.ndarray:
        return values[0].reshape(*self.shape, values[0].shape[-1])

    def trace(self, axis: int, operands: list[Operand], shape: Shape) -> Reads | None:
        old, before = operands[0].shape, math.prod(shape[:axis])
        starts = [i for i in range(len(old)) if math.prod(old[:i]) == before]
        if shape[axis] == 1:
            return [next((i for i in starts if old[i] == 1), Read.WHOLE)]
        origin = next((i for i in starts if old[i] > 1), None)
        return None if origin is None else [origin]

    def opened(self, axis: int) -> Operation:
        return replace(self, shape=(*self.shape[:axis], -1, *self.shape[axis + 1 :]))


@dataclass(frozen=True)
class Broadcast(Operation):
    """Repeat a value to fill a shape. A length of -1 leaves that axis as it is."""

    shape: Shape

    def __call__(self, *values: np.ndarray) -> np.ndarray:
        x = values[0]
        own = np.broadcast_shapes(*(value.shape for value in values))  # others lend a length
        shape = [own[i] if length == -1 else length for i, length in enumerate(self.shape)]
        return np.broadcast_to(x, (*shape, x.shape[-1]))

    def trace(self, axis: int, operands: list[Operand], shape: Shape) -> Reads:
        return aligned(axis, operands, shape[axis])

    def opened(self, axis: int) -> Operation:
        return replace(self, shape=(*self.shape[:axis], -1, *self.shape[axis + 1 :]))


@dataclass(frozen=True)
class Join(Operation):
    """Concatenate."""

    axis: int

    def __call__(self, *values: np.ndarray) -> np.ndarray:
        lengths = {value.shape[-1] for value in values}
        if len(lengths) > 1:
            (n_sample,) = lengths - {1}
            values = tuple(np.broadcast_to(v, (*v.shape[:-1], n_sample)) for v in values)
        return np.concatenate(values, axis=self.axis)

    def trace(self, axis: int, operands: list[Operand], shape: Shape) -> Reads | None:
        if axis == self.axis and len(operands) > 1:
            return None
        return aligned(axis, operands, shape[axis])


REDUCTIONS: dict[str, Callable] = {
    "sum": np.sum,
    "prod": np.prod,
    "max": np.max,
    "min": np.min,
    "all": np.all,
    "any": np.any,
    "logsumexp": lambda x, axis: scipy.special.logsumexp(x, axis=axis),
    "argmax": lambda x, axis: x.argmax(*axis),
}


@dataclass(frozen=True)
class Reduce(Operation):
    """Remove some axes by one of the `REDUCTIONS`."""

    function: str
    axes: tuple[int, ...]

    def __call__(self, *values: np.ndarray) -> np.ndarray:
        result = REDUCTIONS[self.function](values[0], axis=self.axes)
        return result if result.dtype == bool else np.asarray(result, float)

    def trace(self, axis: int, operands: list[Operand], shape: Shape) -> Reads:
        return [[i for i in range(len(operands[0].shape)) if i not in self.axes][axis]]


SWEEPS: dict[str, Callable] = {
    "cumsum": np.cumsum,
    "cumprod": np.cumprod,
    "softmax": lambda x, axis: scipy.special.softmax(x, axis=axis),
    "logsoftmax": lambda x, axis: scipy.special.log_softmax(x, axis=axis),
}


@dataclass(frozen=True)
class Sweep(Operation):
    """Apply one of the `SWEEPS` along an axis, keeping the shape."""

    function: str
    axis: int

    def __call__(self, *values: np.ndarray) -> np.ndarray:
        return SWEEPS[self.function](np.asarray(values[0], float), axis=self.axis)

    def trace(self, axis: int, operands: list[Operand], shape: Shape) -> Reads | None:
        return None if axis == self.axis else [axis]


@dataclass(frozen=True)
class Einsum(Operation):
    """Multiply and sum, with each axis of the inputs and of the result labelled by a number."""

    inputs: tuple[tuple[int, ...], ...]
    output: tuple[int, ...]

    def __call__(self, *values: np.ndarray) -> np.ndarray:
        draw = 1 + max((label for labels in self.inputs for label in labels), default=0)
        arguments: list = []
        for value, labels in zip(values, self.inputs, strict=True):
            value = np.asarray(value, float)
            arguments += (
                [value[..., 0], labels] if value.shape[-1] == 1 else [value, (*labels, draw)]
            )
        n_drawn = sum(value.shape[-1] != 1 for value in values)
        if not n_drawn:
            return np.asarray(np.einsum(*arguments, self.output, optimize=True))[..., None]
        # With draws on one side only this is a matrix product; otherwise NumPy's loop is faster.
        return np.einsum(*arguments, (*self.output, draw), optimize=n_drawn == 1)

    def trace(self, axis: int, operands: list[Operand], shape: Shape) -> Reads | None:
        label = self.output[axis]
        if any(labels.count(label) > 1 for labels in self.inputs):
            return None
        return [labels.index(label) if label in labels else Read.WHOLE for labels in self.inputs]


@dataclass(frozen=True)
class Dot(Operation):
    """Features (obs, feature), alike under all draws, times coefficients (feature, width)."""

    def __call__(self, *values: np.ndarray) -> np.ndarray:
        features, coefficients = values
        product = features[..., 0] @ coefficients.reshape(len(coefficients), -1)
        return product.reshape(len(features), *coefficients.shape[1:])

    def trace(self, axis: int, operands: list[Operand], shape: Shape) -> Reads:
        return [0, Read.WHOLE] if axis == 0 else [Read.WHOLE, 1]


@dataclass(frozen=True)
class ShapeOf(Operation):
    """The lengths of a value's axes."""

    def __call__(self, *values: np.ndarray) -> np.ndarray:
        return np.array(values[0].shape[:-1], float)[:, None]

    def trace(self, axis: int, operands: list[Operand], shape: Shape) -> Reads:
        return [Read.ASIDE]


@dataclass(frozen=True)
class Check(Operation):
    """Pass the first value on if all others are true."""

    message: str

    def __call__(self, *values: np.ndarray) -> np.ndarray:
        if not all(condition.all() for condition in values[1:]):
            raise ValueError(self.message)
        return values[0]

    def trace(self, axis: int, operands: list[Operand], shape: Shape) -> Reads:
        return [axis, *[Read.ASIDE] * (len(operands) - 1)]


@dataclass(frozen=True)
class Borrowed(Operation):
    """A place for an operation that is not among these. Whoever runs the program supplies it."""

    name: str
    n_batch: int  # leading axes along which it is known to work entry by entry

    def __call__(self, *values: np.ndarray) -> np.ndarray:
        raise NotImplementedError(f"No function was lent for {self.name}.")

    def trace(self, axis: int, operands: list[Operand], shape: Shape) -> Reads:
        """Beyond the batch axes this is a guess, by length, that an experiment must confirm."""
        if axis < self.n_batch:
            return aligned(axis, operands, shape[axis])
        reads: Reads = []
        for operand in operands:
            fitting = [i for i, length in enumerate(operand.shape) if length == shape[axis]]
            if operand.counts in fitting:
                reads.append(Read.POSITION)
            elif fitting and operand.is_data:
                reads.append(axis if axis in fitting else fitting[0])
            else:
                reads.append(Read.WHOLE)
        return reads

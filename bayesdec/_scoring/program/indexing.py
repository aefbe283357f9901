"""The operations of a Program that read or write part of a table, by NumPy's rules."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from bayesdec._scoring.program.operations import Operand, Operation, Read, Reads, Shape, aligned

# One for each axis of the table. "array" stands for the next of the index inputs, which all have
# equally many axes, and are alike under all draws.
Entry = int | slice | Literal["array"]
EVERY = slice(None)


class _Origin(NamedTuple):
    """Where an axis of ``table[entries]`` comes from."""

    of_table: bool  # or else of the index arrays
    axis: int


@dataclass(frozen=True, eq=False)
class _Indexing(Operation):
    entries: tuple[Entry, ...]

    @property
    def indexed_axes(self) -> list[int]:
        """The table's axis for each index input."""
        return [axis for axis, entry in enumerate(self.entries) if entry == "array"]

    def _key(self, indices: tuple[np.ndarray, ...]) -> tuple:
        arrays = (index[..., 0].astype(np.intp) for index in indices)
        return tuple(next(arrays) if entry == "array" else entry for entry in self.entries)

    def _origins(self, indices: list[Operand]) -> list[_Origin]:
        sliced = [_Origin(True, i) for i, e in enumerate(self.entries) if isinstance(e, slice)]
        if not indices:
            return sliced
        picked = [i for i, entry in enumerate(self.entries) if not isinstance(entry, slice)]
        adjacent = picked[-1] - picked[0] == len(picked) - 1
        at = picked[0] if adjacent else 0
        own = [_Origin(False, i) for i in range(len(indices[0].shape))]
        return sliced[:at] + own + sliced[at:]


class Index(_Indexing):
    """``table[entries]``."""

    def __call__(self, *values: np.ndarray) -> np.ndarray:
        key = self._key(values[1:])
        if self.entries[:1] == ("array",) and all(entry == EVERY for entry in self.entries[1:]):
            return values[0].take(key[0], axis=0)  # which copies whole lines
        return values[0][key]

    def trace(self, axis: int, operands: list[Operand], shape: Shape) -> Reads | None:
        table, *indices = operands
        origin = self._origins(indices)[axis]
        if origin.of_table:
            if self.entries[origin.axis] != EVERY:
                return None
            return [origin.axis, *[Read.WHOLE] * len(indices)]
        reads: Reads = [Read.WHOLE, *aligned(origin.axis, indices, shape[axis])]
        for i, (index, indexed) in enumerate(zip(indices, self.indexed_axes, strict=True)):
            if index.counts == origin.axis and table.shape[indexed] == shape[axis]:
                reads[0], reads[1 + i] = indexed, Read.POSITION  # each entry picks its own line
                break
        return reads


@dataclass(frozen=True, eq=False)
class Update(_Indexing):
    """A copy of a table in which ``table[entries]`` is set to a value, or has it added."""

    adds: bool

    def __call__(self, *values: np.ndarray) -> np.ndarray:
        table, value, *indices = values
        draws = np.broadcast_shapes(table.shape[-1:], value.shape[-1:])
        result = np.broadcast_to(table, table.shape[:-1] + draws).astype(
            np.result_type(table, value)
        )
        if self.adds:
            np.add.at(result, self._key(tuple(indices)), value)
        else:
            result[self._key(tuple(indices))] = value
        return result

    def trace(self, axis: int, operands: list[Operand], shape: Shape) -> Reads | None:
        _, value, *indices = operands
        reads: Reads = [Read.WHOLE] * len(indices)
        if self.entries[axis] == EVERY:
            origin = _Origin(True, axis)
        elif axis in self.indexed_axes:
            slot = self.indexed_axes.index(axis)
            counts = indices[slot].counts
            if counts is None or indices[slot].shape[counts] != shape[axis]:
                return None
            origin, reads = _Origin(False, counts), aligned(counts, indices, shape[axis])
            reads[slot] = Read.POSITION
        else:
            return None
        return [axis, *aligned(self._origins(indices).index(origin), [value], shape[axis]), *reads]

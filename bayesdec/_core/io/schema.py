"""Schemas: declarations that turn nested plain data into JSON and one array, and back.

Reading builds only what a schema names, and refuses a value of any other type.
"""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdec._core.io.label_codec import Json, decode_index, encode_index, tagged, untagged

_DTYPES = {np.dtype(code).name for code in "?bBhHiIlLqQefd"}


class Heap:
    """Arrays laid end to end, as float64. Equal ones are held once."""

    def __init__(self, numbers: np.ndarray | None = None) -> None:
        self._parts = [np.empty(0) if numbers is None else numbers]
        self._starts: dict[bytes, int] = {}
        self._size = 0

    @property
    def numbers(self) -> np.ndarray:
        if len(self._parts) > 1:
            self._parts = [np.concatenate(self._parts)]
        return self._parts[0]

    def add(self, array: np.ndarray) -> int:
        """Return where an array starts."""
        flat = np.ascontiguousarray(array, float).reshape(-1)
        key = hashlib.sha256(flat.data).digest()
        if key not in self._starts:
            self._starts[key] = self._size
            self._parts.append(flat)
            self._size += flat.size
        return self._starts[key]


class Schema(ABC):
    """How one kind of value is held."""

    @abstractmethod
    def pack(self, value: Any, heap: Heap) -> Json:
        """Express a value in JSON's types, with its arrays on the heap."""

    @abstractmethod
    def unpack(self, packed: Any, heap: Heap) -> Any:
        """Undo `pack`. Anything else raises some error, of no particular type."""

    def copy(self, value: object) -> Any:
        """Return a value as it would come back from a file."""
        heap = Heap()
        return self.unpack(json.loads(json.dumps(self.pack(value, heap))), heap)


@dataclass(frozen=True)
class Plain(Schema):
    """A bool, int, float or str; if there are `options`, one of those."""

    kind: type
    options: Collection | None = None

    def pack(self, value: object, heap: Heap) -> Json:
        return self.kind(value)

    def unpack(self, packed: Json, heap: Heap) -> Any:
        if type(packed) is not self.kind or not (self.options is None or packed in self.options):
            raise ValueError(f"{packed!r:.60} is not allowed there")
        return packed


@dataclass(frozen=True)
class Maybe(Schema):
    """A value, or None."""

    inner: Schema

    def pack(self, value: object, heap: Heap) -> Json:
        return None if value is None else self.inner.pack(value, heap)

    def unpack(self, packed: Json, heap: Heap) -> Any:
        return None if packed is None else self.inner.unpack(packed, heap)


@dataclass(frozen=True)
class Many(Schema):
    """A tuple, or a list."""

    inner: Schema
    container: Callable = tuple

    def pack(self, value: Iterable, heap: Heap) -> Json:
        return [self.inner.pack(each, heap) for each in value]

    def unpack(self, packed: list, heap: Heap) -> Any:
        return self.container(self.inner.unpack(each, heap) for each in packed)


@dataclass(frozen=True)
class Pairs(Schema):
    """A dict, in its order."""

    key: Schema
    value: Schema

    def pack(self, value: Any, heap: Heap) -> Json:
        return [[self.key.pack(k, heap), self.value.pack(v, heap)] for k, v in value.items()]

    def unpack(self, packed: list, heap: Heap) -> Any:
        return {self.key.unpack(k, heap): self.value.unpack(v, heap) for k, v in packed}


class Fields(Schema):
    """An object that `build` makes from some of its attributes."""

    def __init__(self, build: Callable, /, **fields: Schema) -> None:
        self.build, self.fields = build, fields

    def pack(self, value: object, heap: Heap) -> Json:
        return {n: own.pack(getattr(value, n), heap) for n, own in self.fields.items()}

    def unpack(self, packed: dict, heap: Heap) -> Any:
        if packed.keys() != self.fields.keys():
            raise ValueError(f"it has the fields {list(packed)!r:.200}")
        return self.build(**{n: own.unpack(packed[n], heap) for n, own in self.fields.items()})


class Either(Schema):
    """A value of one of several types, under a tag that tells which."""

    def __init__(self, **cases: tuple[Any, Schema]) -> None:
        self.cases: Mapping[str, tuple[Any, Schema]] = cases

    def pack(self, value: object, heap: Heap) -> Json:
        tag = next(tag for tag, (kind, _) in self.cases.items() if isinstance(value, kind))
        return [tag, self.cases[tag][1].pack(value, heap)]

    def unpack(self, packed: list, heap: Heap) -> Any:
        tag, content = packed
        if tag not in self.cases:
            raise ValueError(f"{tag!r:.60} is none of {list(self.cases)}")
        return self.cases[tag][1].unpack(content, heap)


@dataclass(frozen=True)
class Via(Schema):
    """A value that is held as another."""

    inner: Schema
    to_inner: Callable[[Any], Any]
    from_inner: Callable[[Any], Any]

    def pack(self, value: object, heap: Heap) -> Json:
        return self.inner.pack(self.to_inner(value), heap)

    def unpack(self, packed: Json, heap: Heap) -> Any:
        return self.from_inner(self.inner.unpack(packed, heap))


class _Array(Schema):
    def pack(self, value: Any, heap: Heap) -> Json:
        return [heap.add(value), list(value.shape), value.dtype.name]

    def unpack(self, packed: list, heap: Heap) -> Any:
        start, shape, dtype = packed
        if dtype not in _DTYPES or min(start, *shape, 0) < 0:
            raise ValueError(f"{packed!r:.60} is no array")
        array = heap.numbers[start : start + math.prod(shape)].reshape(shape)
        array.flags.writeable = False  # several parts may share it
        return array.astype(dtype, copy=False)


class _Label(Schema):
    def pack(self, value: object, heap: Heap) -> Json:
        return tagged(value)

    def unpack(self, packed: Json, heap: Heap) -> Any:
        label = untagged(packed)
        hash(label)
        return label


class _Index(Schema):
    """Labels. Only fractions go on the heap, which would round large whole numbers."""

    def pack(self, value: pd.Index, heap: Heap) -> Json:
        description, columns = encode_index(value, "labels")
        held = {
            name: ARRAY.pack(values, heap) if values.dtype.kind == "f" else values.tolist()
            for name, (values, _) in columns.items()
        }
        return [description, held, {name: v.dtype.str for name, (v, _) in columns.items()}]

    def unpack(self, packed: list, heap: Heap) -> Any:
        description, held, dtypes = packed

        def read(name: str) -> np.ndarray:
            dtype = np.dtype(dtypes[name])
            if dtype.kind == "f":
                return ARRAY.unpack(held[name], heap)
            return np.array(held[name], dtype if dtype.kind in "iu" else object)

        return decode_index(description, read)


BOOL, INT, FLOAT, TEXT = map(Plain, (bool, int, float, str))
ARRAY, LABEL, INDEX = _Array(), _Label(), _Index()

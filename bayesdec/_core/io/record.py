"""The netCDF container that saved results share. The format is described in docs/saving.md."""

import copy
import hashlib
import io
import json
import math
import os
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from bayesdec._core.errors import InputError, TooLargeError, first_line
from bayesdec._core.io.files import FilePath, MissingFileError, replace_file, seal, verify
from bayesdec._core.io.label_codec import decode_index, encode_index
from bayesdec._core.io.migration import migrate
from bayesdec._core.options import require_room_to_read

Arrays = TypeVar("Arrays", bound=NamedTuple)
FORMAT = 3  # which this release writes; it reads every earlier one too


class Record:
    """Named arrays, labelled axes, and a JSON object of everything else."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.meta: dict[str, Any] = {"axes": {}}
        self._variables: dict[str, tuple[tuple, np.ndarray]] = {}
        self._attributes: dict[str, dict] = {}
        self._prefix = ""

    def part(self, name: str) -> "Record":
        """Return a record within this one, whose variables and axes start with the name."""
        part = copy.copy(self)
        part.meta = self.meta.setdefault("parts", {}).setdefault(name, {"axes": {}})
        part._prefix = f"{self._prefix}{name}_"  # noqa: SLF001
        return part

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._variables

    def __getitem__(self, name: str) -> np.ndarray:
        return self._variables[self._prefix + name][1]

    def put(self, name: str, values: np.ndarray, *dims: str) -> None:
        """Store an array."""
        own = tuple(self._prefix + dim for dim in dims)
        self._variables[self._prefix + name] = (own, np.asarray(values))

    def put_fields(self, arrays: NamedTuple, *dims: str) -> None:
        """Store each field of a result, along as many of the `dims` as it has axes."""
        for name, values in arrays._asdict().items():
            self.put(name, values, *dims[: values.ndim])

    def fields(self, kind: type[Arrays]) -> Arrays:
        """Return such a result. A field that is newer than the file takes its default."""
        return kind(**{name: self[name] for name in kind._fields if name in self})  # type: ignore[call-overload]

    def put_axis(self, dim: str, labels: pd.Index | None) -> None:
        """Store an axis's labels, if it has any."""
        if labels is not None:
            self.meta["axes"][dim], columns = encode_index(labels, dim)
            for name, (values, attributes) in columns.items():
                self._attributes[self._prefix + name] = attributes
                self.put(name, values, dim)

    def axis(self, dim: str) -> Any:
        """Return an axis's labels, or None."""
        description = self.meta["axes"].get(dim)
        return None if description is None else decode_index(description, self.__getitem__)

    def write(self, path: FilePath) -> None:
        """Write the file. A failure leaves any old one whole."""
        meta = json.dumps(self.meta)
        dataset = xr.Dataset(
            {n: (dims, v, self._attributes.get(n)) for n, (dims, v) in self._variables.items()},
            attrs={
                "bayesdec_format": FORMAT,
                "bayesdec_type": self.kind,
                "bayesdec_meta": meta,
                "bayesdec_sha256": self._digest(meta),
            },
        )
        encoding = {name: {"_FillValue": None} for name in dataset.variables}
        # HDF5 writes to memory, since a write that fails under it can crash the process.
        content = io.BytesIO()
        dataset.to_netcdf(content, engine="h5netcdf", encoding=encoding)
        checksum = seal(content.getbuffer())
        content.seek(0, io.SEEK_END)
        content.write(checksum)
        replace_file(path, content.getbuffer())

    @classmethod
    def read(cls, path: FilePath) -> "Record":
        """Read a whole file, verify it, and bring it to the newest format."""
        name, file = repr(os.fspath(path)), os.path.expanduser(path)
        if not os.path.isfile(file):
            raise MissingFileError(f"There is no file {name}.")
        damaged = f"{name} is damaged, or is no netCDF file"
        try:
            verify(Path(file))
            dataset = _loaded(Path(file), name)
        except TooLargeError:
            raise
        except Exception as error:
            raise InputError(f"{damaged} ({first_line(error)}). Restore it from a copy.") from error
        version = dataset.attrs.get("bayesdec_format")
        if not isinstance(version, int | np.integer):
            raise InputError(f"{name} was not saved by bayesdec. Open it with xarray or ArviZ.")
        if version > FORMAT or (version > 1 and "bayesdec_type" not in dataset.attrs):
            raise InputError(
                f"{name} has format {version}, in a layout newer than any that this release reads "
                f"(formats 1 to {FORMAT}). Upgrade bayesdec."
            )
        record = cls(dataset.attrs.get("bayesdec_type", ""))
        meta = dataset.attrs.get("bayesdec_meta")
        record._variables = {str(n): (v.dims, v.to_numpy()) for n, v in dataset.variables.items()}
        if record._digest(str(meta)) != dataset.attrs.get("bayesdec_sha256"):
            raise InputError(f"{name} is damaged or was edited: its checksum is wrong.")
        record.meta = json.loads(str(meta))
        try:
            migrate(record.meta, int(version), record._variables.keys())
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{name} is damaged or was edited ({first_line(error)}).") from error
        return record

    def _digest(self, meta: str) -> str:
        digest = hashlib.sha256(f"{self.kind}\n{meta}".encode(errors="replace"))
        for name, (_, values) in sorted(self._variables.items()):
            digest.update(f"\n{name} {values.size}\n".encode())
            if values.dtype.kind in "OUT":
                if values.size:
                    digest.update(json.dumps(list(map(str, values.ravel()))).encode())
            else:
                digest.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)
        return digest.hexdigest()


def _loaded(file: Path, name: str) -> xr.Dataset:
    """Read the sizes first, since a small file may declare large arrays."""
    options: Any = {"engine": "h5netcdf", "decode_cf": False, "create_default_indexes": False}
    with xr.open_dataset(file, **options) as dataset:
        n_bytes = sum(math.prod(v.shape) * v.dtype.itemsize for v in dataset.variables.values())
        require_room_to_read(n_bytes, f"The arrays in {name}", "It may be damaged.")
        return dataset.load()

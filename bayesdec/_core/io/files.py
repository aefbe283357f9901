"""Keeping files whole: each is written at once or not at all, and sealed with a checksum.

The seal is checked before HDF5 sees a file, since that can loop for ever on damaged bytes.
"""

import contextlib
import hashlib
import mmap
import os
import stat
import struct
import uuid
from functools import partial
from pathlib import Path

from bayesdec._core.errors import BayesdecError, first_line

FilePath = str | os.PathLike[str]
_MARK = b"\nbayesdec sha256\n"  # after the end of the HDF5 file, which its readers ignore
_DIGEST = 32
_HEAP = b"GCOL\x01\0\0\0"  # the start of one of HDF5's global heaps
_HEADER = 16  # bytes, of a heap and of each object in it


class FileError(BayesdecError, OSError):
    """A file could not be written or found."""


class MissingFileError(FileError, FileNotFoundError):
    """There is no such file."""


def replace_file(path: FilePath, content: bytes | memoryview) -> None:
    """Write beside the target and then rename, so that a failure leaves the old file whole."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        old = target.stat() if target.exists() else None
        if old is not None and not stat.S_ISREG(old.st_mode):
            raise OSError("it is a folder, a pipe or a device, and no ordinary file")
        mode = 0o666 if old is None else stat.S_IMODE(old.st_mode) & 0o600
        with open(temporary, "xb", opener=partial(os.open, mode=mode)) as file:
            if old is not None:
                _copy_access(old, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else first_line(error)
        raise FileError(
            f"Cannot save to {os.fspath(path)!r}: {cause}. Nothing was changed."
        ) from error
    finally:
        with contextlib.suppress(OSError):  # it is gone, or could never be made
            temporary.unlink()


def _copy_access(old: os.stat_result, path: Path) -> None:
    """Give a file another's group and mode. If the group cannot be kept, it gets no access."""
    mode = stat.S_IMODE(old.st_mode)
    if path.stat().st_gid != old.st_gid:
        try:
            os.chown(path, -1, old.st_gid)
        except PermissionError:
            mode &= ~stat.S_IRWXG
    path.chmod(mode)


def seal(content: bytes | memoryview) -> bytes:
    """Return the checksum that is to follow a file's content."""
    return _MARK + hashlib.sha256(content).digest()


def verify(path: Path) -> None:
    """Raise a ValueError if its checksum is wrong or, where it has none, a heap is broken."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        end = len(content) - len(_MARK) - _DIGEST
        if content[end:-_DIGEST] == _MARK:
            with memoryview(content) as whole, whole[:end] as sealed:
                if seal(sealed) != content[end:]:
                    raise ValueError("its checksum is wrong")
            return
        start = content.find(_HEAP)
        while start >= 0:
            _verify_heap(content, start)
            start = content.find(_HEAP, start + 1)


def _verify_heap(content: mmap.mmap, start: int) -> None:
    """Walk over its objects, as HDF5 does. Object 0 is the free space, and ends the heap."""
    at, end = start + _HEADER, start + struct.unpack_from("<Q", content, start + 8)[0]
    while at + _HEADER <= end <= len(content):
        index, size = struct.unpack_from("<H6xQ", content, at)
        if index == 0 and at + size != end:
            break
        at += _HEADER + -(-size // 8) * 8 if index else size
    else:
        if at <= end <= len(content):
            return
    raise ValueError("one of its heaps is broken")

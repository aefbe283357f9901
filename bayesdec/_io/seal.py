"""Checking a file's bytes before HDF5 sees them, since it can loop for ever on damaged ones."""

import hashlib
import mmap
import struct
from pathlib import Path

_MARK = b"\nbayesdec sha256\n"  # after the end of the HDF5 file, which its readers ignore
_DIGEST = 32
_HEAP = b"GCOL\x01\0\0\0"  # the start of one of HDF5's global heaps
_HEADER = 16  # bytes, of a heap and of each object in it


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

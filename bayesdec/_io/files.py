"""Writing a file so that it is either whole or untouched."""

import contextlib
import os
import shutil
import uuid
from pathlib import Path

from bayesdec._base.errors import BayesdecError, first_line

FilePath = str | os.PathLike[str]


class FileError(BayesdecError, OSError):
    """A file could not be written or found."""


class MissingFileError(FileError, FileNotFoundError):
    """There is no such file."""


def replace_file(path: FilePath, content: bytes | memoryview) -> None:
    """Write beside the target and then rename, so that a failure leaves the old file whole."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(temporary, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else first_line(error)
        raise FileError(
            f"Cannot save to {os.fspath(path)!r}: {cause}. Nothing was changed."
        ) from error
    finally:
        with contextlib.suppress(OSError):  # it is gone, or could never be made
            temporary.unlink()

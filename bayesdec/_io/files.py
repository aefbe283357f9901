"""Writing a file so that it is either whole or untouched."""

import contextlib
import os
import stat
import uuid
from functools import partial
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

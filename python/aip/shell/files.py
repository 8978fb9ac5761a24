"""Small files read within a limit or written whole, and trees removed without following links."""

import errno
import os
import stat

from aip.core import limits
from aip.core.errors import AipError, Code, printable


def read_regular(
    path: str, limit: int, code: Code, *, dir_fd: int | None = None, follow: bool = False
) -> bytes | None:
    """The bytes of a regular file, or None if nothing is there. Anything else raises `code`."""
    irregular = AipError(code, f"{printable(path)} is not a regular file")
    flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | (0 if follow else os.O_NOFOLLOW)
    try:
        fd = os.open(path, flags, dir_fd=dir_fd)
    except FileNotFoundError:
        return None
    except OSError as cause:
        if cause.errno in (errno.ELOOP, errno.ENXIO):
            raise irregular from None
        raise AipError(code, f"cannot read {printable(path)}: {cause.strerror}") from None
    try:
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            raise irregular
        with open(fd, "rb", closefd=False) as file:
            content = file.read(limit + 1)
    finally:
        os.close(fd)
    if len(content) > limit:
        raise limits.exceeded(printable(path), limit, "bytes")
    return content


def write_atomically(path: str, data: bytes, mode: int = 0o644) -> None:
    """Write, sync, rename, sync: after a crash the file holds its old bytes or the new ones."""
    temporary = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        if os.path.lexists(temporary):
            os.unlink(temporary)
        raise
    sync_directory(os.path.dirname(path) or ".")


def sync_directory(path: str) -> None:
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def describe(cause: OSError) -> str:
    reason = cause.strerror or str(cause)
    if isinstance(cause.filename, str | bytes):
        return f"{printable(os.fsdecode(cause.filename))}: {reason}"
    return reason

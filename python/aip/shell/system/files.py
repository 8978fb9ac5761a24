"""Small files, read within a limit or written whole."""

import errno
import fcntl
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import BinaryIO

from msgspec import Struct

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
    with descriptor(fd):
        if not stat.S_ISREG((found := os.fstat(fd)).st_mode):
            raise irregular
        if found.st_size > limit:
            raise limits.exceeded(printable(path), limit, "bytes")
        with open(fd, "rb", closefd=False) as file:
            return file.read(found.st_size)


def write_atomically(path: str, data: bytes, mode: int = 0o644) -> None:
    with naming(path), replacing(path, mode) as file:
        file.write(data)


@contextmanager
def replacing(path: str, mode: int) -> Iterator[BinaryIO]:
    """Write, sync, rename, sync: after a crash the file holds its old bytes or the new ones."""
    temporary = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            yield file
            with naming(path):
                file.flush()
                sync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        if os.path.lexists(temporary):
            os.unlink(temporary)
        raise
    sync_directory(os.path.dirname(path) or ".")


def sync(fd: int) -> None:
    if sys.platform == "darwin":
        # There, fsync leaves the data in the drive's cache.
        try:
            fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
            return
        except OSError as cause:
            # A network share has no such call.
            if cause.errno not in (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY):
                raise
    os.fsync(fd)


def sync_directory(path: str) -> None:
    with naming(path), open_directory(path) as fd:
        sync(fd)


class FileIdentity(Struct, frozen=True):
    inode: int
    size: int
    modified: int
    changed: int


def identity(path: str) -> FileIdentity | None:
    """Changes when the file is written or replaced. None if nothing is there."""
    try:
        found = os.lstat(path)
    except FileNotFoundError, NotADirectoryError:
        return None
    return FileIdentity(found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def backdate(path: str) -> None:
    """Makes a write within the same clock tick change the file's identity too."""
    found = os.lstat(path)
    os.utime(path, ns=(found.st_atime_ns, found.st_mtime_ns - 2 * 10**9), follow_symlinks=False)


@contextmanager
def naming(path: str) -> Iterator[None]:
    """A call on a descriptor fails without a path, or with only its last segment."""
    try:
        yield
    except OSError as cause:
        cause.strerror, cause.filename = cause.strerror or str(cause), path
        raise


def describe(cause: OSError) -> str:
    reason = cause.strerror or str(cause)
    if isinstance(cause.filename, str | bytes):
        return f"{printable(os.fsdecode(cause.filename))}: {reason}"
    return reason


@contextmanager
def descriptor(fd: int) -> Iterator[int]:
    try:
        yield fd
    finally:
        os.close(fd)


def open_directory(path: str) -> AbstractContextManager[int]:
    return descriptor(os.open(path, os.O_RDONLY | os.O_DIRECTORY))


def is_inside(directory: str, root: str) -> bool:
    """By identity, not by spelling. `directory` has no links in it."""
    inside = os.stat(root)
    while not os.path.samestat(os.stat(directory), inside):
        if directory == (directory := os.path.dirname(directory)):
            return False
    return True


def hand_back(directory: str) -> None:
    """Under `sudo`, gives what root has made in a directory to that directory's owner."""
    if os.geteuid() != 0:
        return
    with suppress(OSError):
        if (owner := os.stat(directory)).st_uid == 0:
            return
        for _, subdirectories, names, fd in os.fwalk(directory):
            for name in [*subdirectories, *names]:
                with suppress(FileNotFoundError):
                    found = os.lstat(name, dir_fd=fd)
                    if found.st_uid == 0 and (found.st_nlink == 1 or name in subdirectories):
                        own_like(owner, name, fd)


def own_like(model: os.stat_result, name: str | bytes, dir_fd: int | None = None) -> None:
    """Only root can give a file away, and only root's would lock their owner out."""
    if os.geteuid() == 0 and model.st_uid != 0:
        with suppress(PermissionError):
            os.chown(name, model.st_uid, model.st_gid, dir_fd=dir_fd, follow_symlinks=False)


def write_disposable(path: str, data: bytes) -> None:
    """Whole or not at all, but not synced."""
    temporary = f"{path}.{os.urandom(4).hex()}.new"
    try:
        with open(temporary, "wb") as file:
            file.write(data)
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def read_list(path: str) -> list[str]:
    content = read_regular(path, limits.CONFIG_BYTES, "storage")
    return os.fsdecode(content).split("\0") if content else []


def add_to_list(path: str, item: str) -> None:
    """If it can."""
    with suppress(OSError):
        if item not in (known := read_list(path)):
            write_disposable(path, os.fsencode("\0".join([*known, item])))

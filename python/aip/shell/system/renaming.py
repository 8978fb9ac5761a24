"""Renames that never destroy what they replace."""

import errno
import os
import shutil
import stat
from typing import NamedTuple

from aip.shell.system import engine

_UNSUPPORTED = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)
"""NFS and many FUSE filesystems have only the plain rename."""


class Name(NamedTuple):
    directory: int
    name: bytes

    def lstat(self) -> os.stat_result:
        return os.lstat(self.name, dir_fd=self.directory)

    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.lstat().st_mode)

    def rename_over(self, other: Name) -> None:
        os.rename(self.name, other.name, src_dir_fd=self.directory, dst_dir_fd=other.directory)


def swap(new: Name, old: Name) -> Name:
    """Puts `new` in the place of `old`, and gives where that is now: beside where `new` was."""
    try:
        engine.rename(new, old, True)
    except OSError as cause:
        if cause.errno not in _UNSUPPORTED:
            raise
        aside = Name(new.directory, new.name + b".old")
        old.rename_over(aside)
        rename_new(new, old)
        return aside
    return new


def rename_new(source: Name, target: Name) -> None:
    """Raises `FileExistsError` rather than replace anything."""
    try:
        engine.rename(source, target, False)
    except OSError as cause:
        if cause.errno not in _UNSUPPORTED:
            raise
        try:
            target.lstat()
        except FileNotFoundError:
            source.rename_over(target)
        else:
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST)) from None


def move_across(source: Name, target: Name) -> None:
    """Moves a file or a link to another filesystem."""
    mode = source.lstat().st_mode
    if stat.S_ISLNK(mode):
        text = os.readlink(source.name, dir_fd=source.directory)
        os.symlink(text, target.name, dir_fd=target.directory)
    else:
        reading = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        writing = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with (
            open(os.open(source.name, reading, dir_fd=source.directory), "rb") as old,
            open(os.open(target.name, writing, mode & 0o700, dir_fd=target.directory), "wb") as new,
        ):
            shutil.copyfileobj(old, new)
    os.unlink(source.name, dir_fd=source.directory)

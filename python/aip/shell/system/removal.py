"""Removes or measures a directory tree of any depth, never following a link or a mount."""

import errno
import os
import stat
from contextlib import suppress
from functools import partial

from aip.shell.system import engine, files

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_THREADS, _MANY_BRANCHES, _BRANCH_DEPTH = 16, 128, 12


def remove_tree(path: str, *, dir_fd: int | None = None) -> None:
    if stat.S_ISDIR(os.lstat(path, dir_fd=dir_fd).st_mode):
        _traverse(path, dir_fd, remove=True, measure=False)
    else:
        os.unlink(path, dir_fd=dir_fd)


def remove_large(path: str, *, measure: bool = False) -> int:
    """For a private directory. Its branches go side by side, since a removal mostly waits for the
    disk. Gives the space that it took, if it is to `measure`."""
    remove = partial(_traverse, dir_fd=None, remove=True, measure=measure)
    space = 0
    if branches := _branches(path):
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_THREADS) as pool:
            space = sum(pool.map(remove, branches))
    return space + remove(path)


def reclaim(path: str, *, dry_run: bool) -> int:
    """Removes a private directory, or pretends to, and gives the space that it took."""
    if dry_run:
        return _traverse(path, None, remove=False, measure=True)
    return remove_large(path, measure=True)


def _branches(path: str) -> list[str]:
    """The first level that has many directories, if any has. A locked directory is not entered."""
    level, device = [path], os.lstat(path).st_dev
    for _ in range(_BRANCH_DEPTH):
        if len(level) >= _MANY_BRANCHES:
            return level
        below = []
        for directory in (each for each in level if os.access(each, os.R_OK | os.W_OK | os.X_OK)):
            with os.scandir(directory) as listing:
                below += [entry.path for entry in listing if entry.is_dir(follow_symlinks=False)]
        level = [each for each in below if os.lstat(each).st_dev == device]
    return []


def size_of(path: str) -> int:
    """Nothing, if it cannot be measured."""
    with suppress(OSError):
        found = os.lstat(path)
        return reclaim(path, dry_run=True) if stat.S_ISDIR(found.st_mode) else found.st_size
    return 0


def _traverse(path: str, dir_fd: int | None, *, remove: bool, measure: bool) -> int:
    """Holds one descriptor, and climbs back through `..`, checking where it arrives."""
    space, fd = 0, _enter(path, dir_fd, remove)
    try:
        trail: list[tuple[os.stat_result, list[str]]] = []
        while True:
            here = os.fstat(fd)
            if trail and here.st_dev != trail[0][0].st_dev:
                raise OSError(errno.EXDEV, "another filesystem is mounted inside", path)
            with files.naming(path):
                own, below = engine.sweep_files(fd, remove, measure)
            space += own + here.st_blocks * 512
            trail.append((here, list(map(os.fsdecode, below))))
            while not trail[-1][1] and len(trail) > 1:
                trail.pop()
                fd = _swap(fd, os.open("..", _DIRECTORY, dir_fd=fd))
                if not os.path.samestat(os.fstat(fd), trail[-1][0]):
                    raise OSError(errno.ESTALE, "it was moved while being removed", path)
                finished = trail[-1][1].pop()
                if remove:
                    os.rmdir(finished, dir_fd=fd)
            if not trail[-1][1]:
                break
            fd = _swap(fd, _enter(trail[-1][1][-1], fd, remove))
    finally:
        os.close(fd)
    if remove:
        os.rmdir(path, dir_fd=dir_fd)
    return space


def _enter(name: str, parent: int | None, unlock: bool) -> int:
    """Build tools leave directories that even their owner cannot write."""
    mode = os.lstat(name, dir_fd=parent).st_mode
    if unlock and stat.S_ISDIR(mode) and mode & 0o700 != 0o700:
        os.chmod(name, 0o700, dir_fd=parent)
    return os.open(name, _DIRECTORY, dir_fd=parent)


def _swap(old: int, new: int) -> int:
    os.close(old)
    return new

"""Calls on paths below a directory descriptor, which never follow a link and reach any depth."""

import os
import stat
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress

from aip.core import paths
from aip.shell.system import engine, files


@contextmanager
def parent_of(root: int, path: str) -> Iterator[tuple[int, bytes]]:
    """The directory that holds `path`, and its name there. Names in a state are UTF-8, and `os`
    would encode them for the locale."""
    directory, name = paths.split(path)
    with files.descriptor(engine.open_dir(root, directory)) as parent:
        yield parent, name.encode(errors="surrogateescape")


def lstat(root: int, path: str) -> os.stat_result | None:
    try:
        with files.naming(path), parent_of(root, path) as (parent, name):
            return os.lstat(name, dir_fd=parent)
    except FileNotFoundError, NotADirectoryError:
        return None


def make_directory(root: int, path: str, mode_of: Callable[[str], int]) -> None:
    """Makes it and those above it, unless they exist. `mode_of` is asked about each new one."""
    with suppress(FileNotFoundError), files.descriptor(engine.open_dir(root, path)):
        return
    for directory in [*paths.ancestors(path), path]:
        if lstat(root, directory) is None:
            with parent_of(root, directory) as (parent, name), suppress(FileExistsError):
                os.mkdir(name, mode_of(directory), dir_fd=parent)
                files.own_like(os.fstat(parent), name, parent)


def prune(root: int, directory: str, spared: Container[str] = ()) -> None:
    """Removes a directory if it is empty, and those above it that this leaves empty."""
    with suppress(OSError):
        while directory and directory not in spared:
            _rmdir(root, directory)
            directory, _ = paths.split(directory)


def is_empty(root: int, path: str) -> bool:
    with files.descriptor(engine.open_dir(root, path)) as fd, os.scandir(fd) as listing:
        return next(listing, None) is None


def names_in(root: int, path: str) -> dict[str, bool]:
    """Each with whether it is a directory."""
    with files.descriptor(engine.open_dir(root, path)) as fd, os.scandir(fd) as listing:
        kinds = {os.fsencode(each.name): each.is_dir(follow_symlinks=False) for each in listing}
    return {name.decode(errors="surrogateescape"): kind for name, kind in kinds.items()}


def walk(root: int, path: str) -> Iterator[tuple[str, dict[str, bool]]]:
    """A directory and those below it, parents first, each with its paths and which of those are
    directories."""
    pending = [path]
    while pending:
        directory = pending.pop()
        below = {f"{directory}/{name}": kind for name, kind in names_in(root, directory).items()}
        yield directory, below
        pending += [each for each, is_directory in below.items() if is_directory]


def remove_empty(root: int, path: str) -> None:
    """Removes a directory that holds only directories, and fails on anything else."""
    for directory, _ in reversed(list(walk(root, path))):
        _rmdir(root, directory)


def _rmdir(root: int, path: str) -> None:
    with parent_of(root, path) as (parent, name):
        os.rmdir(name, dir_fd=parent)


def is_directory(found: os.stat_result | None) -> bool:
    return found is not None and stat.S_ISDIR(found.st_mode)

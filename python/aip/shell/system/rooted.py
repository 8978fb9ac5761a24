"""Calls on paths below a directory descriptor, which never follow a link and reach any depth."""

import os
from collections.abc import Iterator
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
    except (FileNotFoundError, NotADirectoryError):
        return None


def make_parents(root: int, path: str) -> None:
    with suppress(FileNotFoundError), parent_of(root, path):
        return
    for directory in paths.ancestors(path):
        with parent_of(root, directory) as (parent, name), suppress(FileExistsError):
            os.mkdir(name, dir_fd=parent)


def prune(root: int, directory: str) -> None:
    """Removes a directory if it is empty, and those above it that this leaves empty."""
    with suppress(OSError):
        while directory:
            _rmdir(root, directory)
            directory, _ = paths.split(directory)


def walk(root: int, path: str) -> Iterator[tuple[str, dict[str, bool]]]:
    """A directory and those below it, parents first, each with its paths and which of those are
    directories."""
    pending = [path]
    while pending:
        directory = pending.pop()
        with files.descriptor(engine.open_dir(root, directory)) as fd, os.scandir(fd) as listing:
            kinds = {os.fsencode(e.name): e.is_dir(follow_symlinks=False) for e in listing}
        below = {f"{directory}/{n.decode(errors='surrogateescape')}": k for n, k in kinds.items()}
        yield directory, below
        pending += [each for each, is_directory in below.items() if is_directory]


def remove_empty(root: int, path: str) -> None:
    """Removes a directory that holds only directories, and fails on anything else."""
    for directory, _ in reversed(list(walk(root, path))):
        _rmdir(root, directory)


def _rmdir(root: int, path: str) -> None:
    with parent_of(root, path) as (parent, name):
        os.rmdir(name, dir_fd=parent)

"""Reads and writes the files of search paths. Those are full of places that are missing or
unreadable, and Python passes over such places too."""

import os
from collections.abc import Callable, Iterator
from os.path import basename, dirname, isfile, lexists


def entries_of(directory: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(directory))
    except OSError:
        return []


def names_in(directory: str) -> list[str]:
    return [entry.name for entry in entries_of(directory)]


def children_of(directory: str) -> list[str]:
    return sorted(entry.path for entry in entries_of(directory))


def packages_in(directory: str) -> list[str]:
    """Its children, with those of Node's scopes in place of the scopes."""
    return [
        each
        for child in children_of(directory)
        for each in (children_of(child) if basename(child).startswith("@") else [child])
    ]


def files_below(
    top: str, skips: Callable[[str], object] = lambda _: False, *, links: bool = True
) -> Iterator[str]:
    """But for those in the directories that it `skips`. Links to files count if it wants them."""
    pending = [top]
    while pending:
        directory = pending.pop()
        for entry in () if skips(directory) else entries_of(directory):
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
            elif entry.is_file(follow_symlinks=False) or (links and isfile(entry)):
                yield entry.path


def read_text(path: str, size: int = -1) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(size))
    except OSError:
        return ""


def write_text(path: str, text: str, mode: int = 0o600) -> None:
    os.makedirs(dirname(path), exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
        file.write(os.fsencode(text))


def make_link(target: str, path: str) -> None:
    os.makedirs(dirname(path), exist_ok=True)
    if not lexists(path):
        os.symlink(target, path)

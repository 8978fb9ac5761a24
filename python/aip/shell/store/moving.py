"""Moves a store. At every moment one of the two places holds all of it."""

import errno
import os
import shutil
from contextlib import closing, suppress

from aip.shell.store.index import Index
from aip.shell.store.layout import Layout
from aip.shell.system import files
from aip.shell.system.removal import remove_tree


def move(old: Layout, new: Layout) -> None:
    """The caller holds the old store's lock."""
    os.makedirs(os.path.dirname(new.directory), exist_ok=True)
    try:
        os.rename(old.directory, new.directory)
    except OSError as cause:
        if cause.errno != errno.EXDEV:
            raise
        _copy(old, new)
        # What is left of a store in Git's directory would be found first.
        doomed = old.directory
        if doomed != Layout(old.root).directory:
            os.rename(doomed, doomed := f"{doomed}.{os.urandom(4).hex()}.old")
        remove_tree(doomed)
    for each in (new, old):
        files.sync_directory(os.path.dirname(each.directory))


def _copy(old: Layout, new: Layout) -> None:
    partial = Layout(new.root, new.directory + ".new")
    with suppress(FileNotFoundError):
        remove_tree(partial.directory)
    skipped = shutil.ignore_patterns("index.sqlite*", "stamps*", "watch")
    shutil.copytree(old.directory, partial.directory, True, skipped, _copy_durably)
    with closing(Index(old.index)) as index, closing(Index(partial.index, create=True)) as copy:
        index.copy_to(copy)
    for directory in (partial.packs, partial.directory):
        files.sync_directory(directory)
    os.rename(partial.directory, new.directory)
    files.sync_directory(os.path.dirname(new.directory))


def _copy_durably(source: str, target: str) -> None:
    shutil.copy2(source, target)
    with files.descriptor(os.open(target, os.O_RDONLY)) as fd:
        files.sync(fd)

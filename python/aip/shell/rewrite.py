"""Applies changes to an existing directory tree, never writing through a link.

New files are unpacked and hash-checked in a staging directory before anything is touched, and then
renamed into place, so that every path always holds its whole old bytes or its whole new ones.
"""

import errno
import os
import stat
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from aip.core import paths
from aip.core.objects import Entry
from aip.core.trees import Delta
from aip.shell import engine, files
from aip.shell.materialize import require_space, unpack
from aip.shell.progress import phase
from aip.shell.removal import remove_tree
from aip.shell.store import Store

_SECOND = 10**9
_NEAR_FUTURE = 3600 * _SECOND
_SETTINGS = (paths.CONFIG_FILE, paths.RULES_FILE)


def rewrite(
    store: Store,
    root: str,
    private: str,
    deltas: Sequence[Delta],
    ready: Callable[[], None] = lambda: None,
) -> None:
    """`private` is a directory of the caller's, beside the tree and locked. `ready` is called
    once everything is staged, before the first write."""
    # The rules go last: an interrupted run must leave those in force under which it was planned.
    writes = sorted(((p, e) for p, _, e in deltas if e), key=lambda write: write[0] in _SETTINGS)
    deletions = [path for path, _, after in deltas if after is None]
    staging = f"{private}/staging"
    if os.path.lexists(staging):
        remove_tree(staging)
    require_space(private, [entry.size for _, entry in writes])
    os.mkdir(staging, 0o700)
    try:
        with files.open_directory(staging) as staged, files.open_directory(root) as top:
            numbered = [
                replace(entry, name=str(number)) for number, (_, entry) in enumerate(writes)
            ]
            _unpack(store, staged, numbered)
            ready()
            writer = _Writer(store, top, staged, f"{private}/rewritten")
            with phase("rewriting files", len(deltas)) as tick:
                for path in deletions:
                    if path not in _SETTINGS:
                        writer.delete(path)
                for number, (path, entry) in enumerate(writes):
                    writer.place(str(number), path, entry)
                    tick(len(deletions) + number)
                for path in set(_SETTINGS).intersection(deletions):
                    writer.delete(path)
    finally:
        with suppress(OSError):
            remove_tree(staging)


def _unpack(store: Store, directory: int, entries: list[Entry]) -> None:
    identities = [entry.id for entry in entries]
    places = dict(zip(identities, store.places(identities), strict=True))
    unpack(store, directory, {"": entries}, places, rehash=True)


class _Writer:
    """Python trusts bytecode while its source keeps its size and the whole second of its mtime.
    So a file gets an mtime in a later second than the one that it replaces. For a path that was
    deleted in between, the mtime of the file `marker` remembers that second."""

    def __init__(self, store: Store, root: int, staged: int, marker: str) -> None:
        self._store, self._root, self._staged, self._marker = store, root, staged, marker
        self._deleted_at = os.stat(marker).st_mtime_ns if os.path.exists(marker) else 0
        self._newest_deleted = self._deleted_at

    def delete(self, path: str) -> None:
        directory, name = paths.split(path)
        with files.descriptor(engine.open_dir(self._root, directory)) as parent:
            modified = os.lstat(name, dir_fd=parent).st_mtime_ns
            if self._newest_deleted < modified < time.time_ns() + _NEAR_FUTURE:
                self._newest_deleted = modified
                with open(self._marker, "ab") as marker:
                    os.utime(marker.fileno(), ns=(modified, modified))
            os.unlink(name, dir_fd=parent)
        prune(self._root, directory)

    def place(self, staged_name: str, path: str, entry: Entry) -> None:
        directory, name = paths.split(path)
        with files.descriptor(self._open_making(directory)) as parent:
            try:
                old = os.lstat(name, dir_fd=parent)
            except FileNotFoundError:
                old = None
            if old and stat.S_ISDIR(old.st_mode):
                _remove_empty(name, parent)
                old = None
            self._inherit(self._staged, staged_name, entry, old)
            try:
                os.rename(staged_name, name, src_dir_fd=self._staged, dst_dir_fd=parent)
            except OSError as cause:
                if cause.errno != errno.EXDEV:
                    raise OSError(cause.errno, cause.strerror, path) from None
                # Another filesystem is mounted here. The old bytes are already in the store.
                if old:
                    os.unlink(name, dir_fd=parent)
                _unpack(self._store, parent, [entry])
                self._inherit(parent, name, entry, old)

    def _inherit(self, directory: int, name: str, entry: Entry, old: os.stat_result | None) -> None:
        if entry.kind == "link":
            return
        if old and stat.S_ISREG(old.st_mode):
            # A private file stays private.
            access = old.st_mode & 0o666
            runnable = old.st_mode & 0o111 or access >> 2 & 0o111 | 0o100
            os.chmod(name, access | (runnable if entry.kind == "exec" else 0), dir_fd=directory)
        now = time.time_ns()
        earliest = ((old.st_mtime_ns if old else self._deleted_at) // _SECOND + 1) * _SECOND
        os.utime(name, ns=(now, max(now, earliest)), dir_fd=directory)

    def _open_making(self, directory: str) -> int:
        with suppress(FileNotFoundError):
            return engine.open_dir(self._root, directory)
        for path in [*paths.ancestors(directory), directory]:
            above, name = paths.split(path)
            with (
                files.descriptor(engine.open_dir(self._root, above)) as fd,
                suppress(FileExistsError),
            ):
                os.mkdir(name, dir_fd=fd)
        return engine.open_dir(self._root, directory)


def prune(root: int, directory: str) -> None:
    """Removes a directory if it is empty, and those above it that this leaves empty."""
    with suppress(OSError):
        while directory:
            directory, name = paths.split(directory)
            with files.descriptor(engine.open_dir(root, directory)) as parent:
                os.rmdir(name, dir_fd=parent)


def _remove_empty(name: str, parent: int) -> None:
    """Removes a directory that holds only directories, and fails on anything else."""
    for _, below, _, fd in os.fwalk(name, topdown=False, dir_fd=parent):
        for each in below:
            os.rmdir(each, dir_fd=fd)
    os.rmdir(name, dir_fd=parent)

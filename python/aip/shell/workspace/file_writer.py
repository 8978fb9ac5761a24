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
from aip.core.model import validity
from aip.core.model.objects import Entry
from aip.core.model.trees import Delta
from aip.shell.store.store import Store
from aip.shell.system import files, rooted
from aip.shell.system.progress import phase
from aip.shell.system.removal import remove_tree
from aip.shell.system.space import require_space
from aip.shell.workspace.unpacking import Columns, unpack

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
    writes = [(path, after) for path, _, after in deltas if after]
    steps: list[tuple[str, int | None]] = [(path, None) for path, _, after in deltas if not after]
    steps += [(path, number) for number, (path, _) in enumerate(writes)]
    # The rules go last: an interrupted run must leave those in force under which it was planned.
    steps = sorted(steps, key=_is_of_settings)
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
            _unpack(store, staged, numbered, [path for path, _ in writes])
            entries = [entry for _, entry in writes]
            ready()
            writer = _Writer(store, top, staged, f"{private}/rewritten")
            with phase("rewriting files", len(deltas)) as tick:
                for done, (path, number) in enumerate(steps):
                    with files.naming(path):
                        if number is None:
                            writer.delete(path)
                        else:
                            writer.place(str(number), path, entries[number])
                    tick(done)
            # Only now, so that a directory whose files are all replaced keeps its identity.
            for directory in {paths.split(path)[0] for path, number in steps if number is None}:
                rooted.prune(top, directory)
    finally:
        with suppress(OSError):
            remove_tree(staging)


def _is_of_settings(step: tuple[str, int | None]) -> bool:
    path, _ = step
    return path in _SETTINGS


def _unpack(store: Store, directory: int, entries: list[Entry], shown: list[str]) -> None:
    """`shown` is what an error calls each entry."""
    columns = Columns.of(entries)
    artifacts = store.locate_artifacts(columns.ids)
    for entry, size in zip(entries, artifacts.reach(columns.ids), strict=True):
        if size != entry.size:
            reason = "it is not of type artifact, or a tree misstates the size of it"
            raise validity.invalid(entry.id, reason)
    aliases = {entry.name: path for entry, path in zip(entries, shown, strict=True)}
    unpack(store, directory, {"": columns}, artifacts, rehash=True, aliases=aliases)


class _Writer:
    """Python trusts bytecode while its source keeps its size and the whole second of its mtime.
    So a file gets an mtime in a later second than the one that it replaces. For a path that was
    deleted in between, the mtime of the file `marker` remembers that second."""

    def __init__(self, store: Store, root: int, staged: int, marker: str) -> None:
        self._store, self._root, self._staged, self._marker = store, root, staged, marker
        self._deleted_at = os.stat(marker).st_mtime_ns if os.path.exists(marker) else 0
        self._newest_deleted = self._deleted_at

    def delete(self, path: str) -> None:
        with rooted.parent_of(self._root, path) as (parent, name):
            modified = os.lstat(name, dir_fd=parent).st_mtime_ns
            if self._newest_deleted < modified < time.time_ns() + _NEAR_FUTURE:
                self._newest_deleted = modified
                with open(self._marker, "ab") as marker:
                    os.utime(marker.fileno(), ns=(modified, modified))
            os.unlink(name, dir_fd=parent)

    def place(self, staged_name: str, path: str, entry: Entry) -> None:
        rooted.make_parents(self._root, path)
        with rooted.parent_of(self._root, path) as (parent, name):
            try:
                old = os.lstat(name, dir_fd=parent)
            except FileNotFoundError:
                old = None
            if old and stat.S_ISDIR(old.st_mode):
                rooted.remove_empty(self._root, path)
                old = None
            self._inherit(self._staged, staged_name, entry, old)
            try:
                os.rename(staged_name, name, src_dir_fd=self._staged, dst_dir_fd=parent)
            except OSError as cause:
                if cause.errno != errno.EXDEV:
                    raise
                self._place_from_beside(parent, entry, old)

    def _place_from_beside(self, parent: int, entry: Entry, old: os.stat_result | None) -> None:
        """For a directory on another filesystem than the staging one. The name is always the
        same, so that a second run removes what a killed one left."""
        beside = f".aip-{entry.id}.tmp"
        with suppress(FileNotFoundError):
            os.unlink(beside, dir_fd=parent)
        try:
            _unpack(self._store, parent, [replace(entry, name=beside)], [entry.name])
            self._inherit(parent, beside, entry, old)
            os.rename(beside, entry.name.encode(), src_dir_fd=parent, dst_dir_fd=parent)
        except BaseException:
            with suppress(OSError):
                os.unlink(beside, dir_fd=parent)
            raise

    def _inherit(self, directory: int, name: str, entry: Entry, old: os.stat_result | None) -> None:
        if entry.kind == "link":
            return
        if old and stat.S_ISREG(old.st_mode):
            # A private file stays private.
            access = old.st_mode & 0o666
            runnable = old.st_mode & 0o111 or ((access >> 2) & 0o111) | 0o100
            os.chmod(name, access | (runnable if entry.kind == "exec" else 0), dir_fd=directory)
        now = time.time_ns()
        earliest = ((old.st_mtime_ns if old else self._deleted_at) // _SECOND + 1) * _SECOND
        os.utime(name, ns=(now, max(now, earliest)), dir_fd=directory)

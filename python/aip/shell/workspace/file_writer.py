"""Applies changes to an existing directory tree, never writing through a link.

New files are unpacked and hash-checked in a staging directory before anything is touched, and then
renamed into place, so that every path always holds its whole old bytes or its whole new ones.
"""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from aip.core import paths
from aip.core.model import validity
from aip.core.model.objects import Entry
from aip.core.model.trees import Delta
from aip.core.workspace.observation import Settings
from aip.shell.store.store import Store
from aip.shell.system import engine, files
from aip.shell.system.progress import phase, silent
from aip.shell.system.removal import remove_tree
from aip.shell.workspace.materialize import require_space, unpack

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
    steps.sort(key=lambda step: step[0] in _SETTINGS)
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
            ready()
            writer = _Writer(store, top, staged, f"{private}/rewritten")
            with phase("rewriting files", len(deltas)) as tick:
                for done, (path, number) in enumerate(steps):
                    with files.naming(path):
                        if number is None:
                            writer.delete(path)
                        else:
                            writer.place(str(number), path, writes[number][1])
                    tick(done)
            # Only now, so that a directory whose files are all replaced keeps its identity.
            for directory in {paths.split(path)[0] for path, number in steps if number is None}:
                prune(top, directory)
    finally:
        with suppress(OSError):
            remove_tree(staging)


def _unpack(store: Store, directory: int, entries: list[Entry], shown: list[str]) -> None:
    """`shown` is what an error calls each entry."""
    identities = [entry.id for entry in entries]
    artifacts = engine.Artifacts()
    artifacts.add(store.places(identities))
    for entry, size in zip(entries, artifacts.reach(identities), strict=True):
        if size != entry.size:
            reason = "it is not of type artifact, or a tree misstates the size of it"
            raise validity.invalid(entry.id, reason)
    aliases = {entry.name: path for entry, path in zip(entries, shown, strict=True)}
    unpack(store, directory, {"": entries}, artifacts, rehash=True, aliases=aliases)


class Ground:
    """What lies on disk where new files are to go. Whatever is there and is not about to be
    deleted was not observed, so one of `rules` ignores it."""

    def __init__(self, root: str, rules: Sequence[Settings]) -> None:
        self.root, self._rules = root, rules

    def survey(self, deltas: Sequence[Delta]) -> tuple[dict[str, str], set[str]]:
        """The paths in the way, each with a remark, and the new files that are there already."""
        deleted = {path for path, _, after in deltas if not after}
        added = {path: after for path, before, after in deltas if after and not before}
        obstacles, present = {}, set()
        with files.open_directory(self.root) as top:
            look = cache(lambda path: None if path in deleted else _look(top, path))
            store = look(paths.STORE_DIR)
            for path, entry in added.items():
                steps = [*paths.ancestors(path), path]
                first = look(steps[0])
                step = next((each for each in steps if not _is_directory(look(each))), path)
                found = look(step)
                if first and store and os.path.samestat(first, store):
                    obstacles[path] = ": this filesystem takes it for the store"
                elif _is_directory(found):
                    left = set(self._contents(top, path)) - deleted
                    obstacles |= dict.fromkeys(left, f": it is ignored, and {path} must be a file")
                elif found and step == path and _holds(top, path, entry):
                    present.add(path)
                elif found and not _is_renamed(top, step, found, deleted):
                    obstacles[step] = ": it is ignored"
        return obstacles, present

    def _contents(self, root: int, path: str) -> Iterator[str]:
        """The files below a directory, and the empty directories there that are ignored."""
        for directory, below in _walk(root, path):
            if not below and any(each.ignores(directory, True) for each in self._rules):
                yield directory
            yield from (each for each, is_directory in below.items() if not is_directory)


def _split(path: str) -> tuple[str, bytes]:
    """Names in a state are UTF-8, and `os` would encode them for the locale."""
    directory, name = paths.split(path)
    return directory, name.encode(errors="surrogateescape")


def _look(root: int, path: str) -> os.stat_result | None:
    directory, name = _split(path)
    try:
        with files.naming(path), files.descriptor(engine.open_dir(root, directory)) as parent:
            return os.lstat(name, dir_fd=parent)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _is_directory(found: os.stat_result | None) -> bool:
    return found is not None and stat.S_ISDIR(found.st_mode)


def _is_renamed(root: int, path: str, found: os.stat_result, deleted: set[str]) -> bool:
    """On a filesystem that folds case, a file that is being renamed seems to be in its own way."""
    twins = (_look(root, each) for each in deleted if each.casefold() == path.casefold())
    return found.st_nlink == 1 and any(twin and os.path.samestat(twin, found) for twin in twins)


def _holds(root: int, path: str, entry: Entry) -> bool:
    job = (paths.split(path)[0], [entry.name])
    [(_, kinds, ids, _, _)] = engine.read_files(root, [job], None, None, silent)
    return (kinds, ids) == ([entry.kind], [entry.id])


class _Writer:
    """Python trusts bytecode while its source keeps its size and the whole second of its mtime.
    So a file gets an mtime in a later second than the one that it replaces. For a path that was
    deleted in between, the mtime of the file `marker` remembers that second."""

    def __init__(self, store: Store, root: int, staged: int, marker: str) -> None:
        self._store, self._root, self._staged, self._marker = store, root, staged, marker
        self._deleted_at = os.stat(marker).st_mtime_ns if os.path.exists(marker) else 0
        self._newest_deleted = self._deleted_at

    def delete(self, path: str) -> None:
        directory, name = _split(path)
        with files.descriptor(engine.open_dir(self._root, directory)) as parent:
            modified = os.lstat(name, dir_fd=parent).st_mtime_ns
            if self._newest_deleted < modified < time.time_ns() + _NEAR_FUTURE:
                self._newest_deleted = modified
                with open(self._marker, "ab") as marker:
                    os.utime(marker.fileno(), ns=(modified, modified))
            os.unlink(name, dir_fd=parent)

    def place(self, staged_name: str, path: str, entry: Entry) -> None:
        directory, name = _split(path)
        with files.descriptor(self._open_making(directory)) as parent:
            try:
                old = os.lstat(name, dir_fd=parent)
            except FileNotFoundError:
                old = None
            if old and stat.S_ISDIR(old.st_mode):
                _remove_empty(self._root, path)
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
            runnable = old.st_mode & 0o111 or access >> 2 & 0o111 | 0o100
            os.chmod(name, access | (runnable if entry.kind == "exec" else 0), dir_fd=directory)
        now = time.time_ns()
        earliest = ((old.st_mtime_ns if old else self._deleted_at) // _SECOND + 1) * _SECOND
        os.utime(name, ns=(now, max(now, earliest)), dir_fd=directory)

    def _open_making(self, directory: str) -> int:
        with suppress(FileNotFoundError):
            return engine.open_dir(self._root, directory)
        for path in [*paths.ancestors(directory), directory]:
            above, name = _split(path)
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
            directory, name = _split(directory)
            with files.descriptor(engine.open_dir(root, directory)) as parent:
                os.rmdir(name, dir_fd=parent)


def _walk(root: int, path: str) -> Iterator[tuple[str, dict[str, bool]]]:
    """A directory and those below it, parents first, each with its paths and which of those are
    directories. Unlike `os.walk`, it reaches any depth."""
    pending = [path]
    while pending:
        directory = pending.pop()
        with files.descriptor(engine.open_dir(root, directory)) as fd, os.scandir(fd) as listing:
            kinds = {os.fsencode(e.name): e.is_dir(follow_symlinks=False) for e in listing}
        below = {f"{directory}/{n.decode(errors='surrogateescape')}": k for n, k in kinds.items()}
        yield directory, below
        pending += [each for each, is_directory in below.items() if is_directory]


def _remove_empty(root: int, path: str) -> None:
    """Removes a directory that holds only directories, and fails on anything else."""
    for directory, _ in reversed(list(_walk(root, path))):
        above, name = _split(directory)
        with files.descriptor(engine.open_dir(root, above)) as parent:
            os.rmdir(name, dir_fd=parent)

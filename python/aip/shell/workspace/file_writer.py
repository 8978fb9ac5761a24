"""Applies changes to an existing directory tree, never writing through a link.

New files are unpacked and hash-checked in a staging directory before anything is touched. Each then
swaps places with the old one, so that every path always holds its whole old bytes or its whole new
ones, and nothing is unlinked: what was there lies in `displaced` until the caller has looked at it.
"""

import errno
import os
import stat
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from aip.core import paths
from aip.core.model import encoding, validity
from aip.core.model.objects import Entry
from aip.core.model.trees import Delta
from aip.shell.store.store import Store
from aip.shell.system import files, rooted
from aip.shell.system.progress import phase
from aip.shell.system.removal import remove_tree
from aip.shell.system.renaming import Name, move_across, rename_new, swap
from aip.shell.system.space import require_space
from aip.shell.workspace import scan
from aip.shell.workspace.bytecode import RecentSources
from aip.shell.workspace.traits import Traits
from aip.shell.workspace.unpacking import Columns, unpack

_SETTINGS = (paths.CONFIG_FILE, paths.RULES_FILE)


def staged_name(path: str) -> str:
    """Under which a path's new file is staged. Its old one's name starts with the same."""
    return encoding.artifact_id(path.encode())[:32]


class FileWriter:
    """`private` is a directory of the caller's, which has it locked."""

    def __init__(self, store: Store, root: str, private: str) -> None:
        self._store, self._root, self._private = store, root, private
        self._staging, self.displaced = f"{private}/staging", f"{private}/displaced"

    def stage(self, deltas: Sequence[Delta]) -> None:
        writes = {path: after for path, _, after in deltas if after}
        self.unstage()
        require_space(self._private, [entry.size for entry in writes.values()])
        # Inside a private directory it may be open to all, and its mode then shows the umask.
        os.mkdir(self._staging, 0o777)
        with files.open_directory(self._staging) as staged:
            _unpack(
                self._store, staged, {p: replace(e, name=staged_name(p)) for p, e in writes.items()}
            )

    def unstage(self) -> None:
        with suppress(FileNotFoundError):
            remove_tree(self._staging)

    def write(self, deltas: Sequence[Delta], traits: Traits | None) -> None:
        """Without `traits`, new files get the protocol's modes whatever the umask."""
        os.rename(self._staging, self.displaced)
        recent = RecentSources(f"{self._private}/recent-sources")
        with (
            files.open_directory(self.displaced) as staged,
            files.open_directory(self._root) as top,
        ):
            placer = _Placer(self._store, top, staged, traits, recent)
            try:
                with phase("rewriting files", len(deltas)) as tick:
                    for done, (path, before, after) in enumerate(sorted(deltas, key=_turn)):
                        with files.naming(path):
                            if after:
                                placer.place(path, before, after)
                            elif before:
                                placer.delete(path, before)
                        tick(done)
            finally:
                with suppress(OSError):
                    recent.save()
            # Only now, so that a directory whose files are all replaced keeps its identity.
            placer.tidy({path for path, _, after in deltas if not after})

    def discard_displaced(self) -> None:
        with suppress(FileNotFoundError):
            remove_tree(self.displaced)


def _turn(delta: Delta) -> tuple[bool, bool]:
    """Deletions make room first. The rules go last: an interrupted run must leave those in force
    under which it was planned."""
    path, _, after = delta
    return path in _SETTINGS, after is not None


def _unpack(store: Store, directory: int, entries: dict[str, Entry]) -> None:
    """The keys are what an error calls each entry."""
    columns = Columns.of(list(entries.values()))
    artifacts = store.locate_artifacts(columns.ids)
    for entry, size in zip(entries.values(), artifacts.reach(columns.ids), strict=True):
        if size != entry.size:
            reason = "it is not of type artifact, or a tree misstates the size of it"
            raise validity.invalid(entry.id, reason)
    aliases = {entry.name: path for path, entry in entries.items()}
    unpack(store, directory, {"": columns}, artifacts, rehash=True, aliases=aliases)


class _Placer:
    def __init__(
        self, store: Store, root: int, staged: int, traits: Traits | None, recent: RecentSources
    ) -> None:
        self._store, self._root, self._staged, self._recent = store, root, staged, recent
        self._traits = traits or Traits()
        self._allowed = os.fstat(staged).st_mode & 0o777 if traits else 0o755

    def delete(self, path: str, before: Entry) -> None:
        with suppress(FileNotFoundError), rooted.parent_of(self._root, path) as (parent, name):
            self._recent.replaced(path, before, os.lstat(name, dir_fd=parent))
            live, aside = Name(parent, name), Name(self._staged, staged_name(path).encode())
            try:
                _take(path, live, aside)
            except OSError as cause:
                if cause.errno != errno.EXDEV:
                    raise
                _take(path, live, beside := _beside(path, parent))
                move_across(beside, aside)

    def place(self, path: str, before: Entry | None, entry: Entry) -> None:
        rooted.make_directory(self._root, paths.split(path)[0], self._directory_mode)
        with rooted.parent_of(self._root, path) as (parent, name):
            live, old = Name(parent, name), rooted.lstat(parent, entry.name)
            if old and stat.S_ISDIR(old.st_mode):
                rooted.remove_empty(self._root, path)
                old = None
            if old and before:
                self._recent.replaced(path, before, old)
            staged = Name(self._staged, staged_name(path).encode())
            try:
                self._put(path, entry, staged, live, old if before else None)
            except OSError as cause:
                if cause.errno != errno.EXDEV:
                    raise
                self._put_from_beside(path, entry, live, old if before else None)

    def tidy(self, deleted: set[str]) -> None:
        """Removes the directories that this has emptied, but for those that were empty before."""
        empty = self._traits.empty
        for directory in {paths.split(path)[0] for path in deleted}:
            rooted.prune(self._root, directory, empty)
        for directory in empty:
            if not deleted.isdisjoint([*paths.ancestors(directory), directory]):
                with suppress(OSError):
                    rooted.make_directory(self._root, directory, self._directory_mode)

    def _put(
        self, path: str, entry: Entry, new: Name, live: Name, old: os.stat_result | None
    ) -> Name | None:
        """Gives where the old file is now."""
        files.own_like(old or os.fstat(live.directory), new.name, new.directory)
        if entry.kind != "link":
            os.chmod(new.name, self._file_mode(path, entry, old), dir_fd=new.directory)
            now = self._recent.time_for(path, entry)
            os.utime(new.name, ns=(now, now), dir_fd=new.directory)
        if old:
            with suppress(FileNotFoundError):
                displaced = swap(new, live)
                if displaced.is_directory():
                    swap(displaced, live)
                    raise scan.changed_meanwhile([path])
                return displaced
        try:
            rename_new(new, live)
        except FileExistsError:
            raise scan.changed_meanwhile([path]) from None
        return None

    def _put_from_beside(
        self, path: str, entry: Entry, live: Name, old: os.stat_result | None
    ) -> None:
        """For a directory on another filesystem than the staging one."""
        beside = _beside(path, live.directory)
        with suppress(FileNotFoundError):
            os.unlink(beside.name, dir_fd=beside.directory)
        try:
            _unpack(
                self._store, beside.directory, {path: replace(entry, name=beside.name.decode())}
            )
            displaced = self._put(path, entry, beside, live, old)
        except Exception:
            with suppress(OSError):
                os.unlink(beside.name, dir_fd=beside.directory)
            raise
        if displaced:
            move_across(displaced, Name(self._staged, f"{staged_name(path)}.beside".encode()))

    def _file_mode(self, path: str, entry: Entry, old: os.stat_result | None) -> int:
        if old and stat.S_ISREG(old.st_mode):
            access = old.st_mode & 0o666
            runnable = old.st_mode & 0o111 or ((access >> 2) & 0o111) | 0o100
            return access | (runnable if entry.kind == "exec" else 0)
        wanted = 0o777 if entry.kind == "exec" else 0o666
        return wanted & self._allowed & ~self._traits.denied.get(path, 0)

    def _directory_mode(self, path: str) -> int:
        return 0o777 & ~self._traits.denied.get(path, 0)


def _take(path: str, live: Name, aside: Name) -> None:
    live.rename_over(aside)
    if aside.is_directory():
        aside.rename_over(live)
        raise scan.changed_meanwhile([path])


def _beside(path: str, directory: int) -> Name:
    """The name is always the same, so that a second run finds what a killed one left."""
    return Name(directory, f".aip-{staged_name(path)}.tmp".encode())

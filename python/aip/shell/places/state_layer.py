"""The layer that makes the workspace look like a state."""

import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from aip.core import paths
from aip.core.model import trees
from aip.core.model.ids import TreeId
from aip.core.model.objects import Entry
from aip.shell.places.layers import Layer
from aip.shell.store.store import Store
from aip.shell.system import files
from aip.shell.workspace import scan
from aip.shell.workspace.bytecode import caches_of
from aip.shell.workspace.unpacking import Columns, unpack


class StateLayer(Layer):
    """`top` is the workspace, or the checkout around it: Git looks past no mount point."""

    def __init__(self, store: Store, tree: TreeId, home: str, top: str) -> None:
        super().__init__(top, home, root=store.layout.root)
        self._store, self._tree = store, tree
        self.laid: dict[str, tuple[int, ...]] = {}

    def lay(self, wanted: Iterable[str]) -> None:
        """Makes these paths as the state has them. Its files are newer than any build output."""
        written: dict[str, list[Entry]] = {}
        for path in sorted(set(wanted)):
            if (entry := self._find(path)) is None:
                self._drop(path)
            elif entry.kind != "dir":
                self.clear(path)
                written.setdefault(paths.split(path)[0], []).append(entry)
            for cache in caches_of(self.root, path) if entry else ():
                self.hide(cache)
        columns = {directory: Columns.of(entries) for directory, entries in written.items()}
        artifacts = self._store.locate_artifacts([e.id for each in written.values() for e in each])
        with files.open_directory(self.upper) as upper:
            unpack(self._store, upper, columns, artifacts, rehash=True)
        self.date(paths.join(d, entry.name) for d, each in written.items() for entry in each)

    def date(self, laid: Iterable[str]) -> None:
        now = time.time_ns()
        for path in laid:
            os.utime(f"{self.upper}/{path}", ns=(now, now), follow_symlinks=False)
            self.laid[path] = _identity(os.lstat(f"{self.upper}/{path}"))

    def pin(self, pinned: Iterable[str], is_ignored: Callable[[str, bool], bool]) -> list[str]:
        """Cuts these paths off from the workspace, where somebody is at work on them. An ignored
        one stays as it is now. Gives the files to `lay`."""
        recorded, pinned = [], set(pinned)
        for path in sorted(each for each in pinned if pinned.isdisjoint(paths.ancestors(each))):
            entry, source = self._find(path), f"{self.root}/{path}"
            if entry and entry.kind == "dir":
                self.make_directory(path)
                self.make_opaque(path)
            if entry:
                recorded += self.files_at(path)
            elif not (is_ignored(path, os.path.isdir(source)) and self._freeze(path)):
                self.hide(path)
        return recorded

    def files_at(self, path: str) -> list[str]:
        """The state's, at or below a path."""
        if (entry := self._find(path)) is None or entry.kind != "dir":
            return [path] if entry else []
        below = trees.directories_below(self._store.forest, path, entry)
        return [paths.join(at, each.name) for at, contents in below for each in contents.files]

    def written(self, is_ignored: Callable[[str, bool], bool]) -> list[str]:
        """Where commands have made it differ from the state."""
        changed, doubtful = [], {}
        for path, found in self._contents(is_ignored):
            entry = self._find(path)
            if found and self.laid.get(path) == _identity(found):
                continue
            if found is None or stat.S_ISCHR(found.st_mode):
                changed += [path] if entry else []
            elif entry:
                doubtful[path] = entry
            elif not is_ignored(path, False):
                changed.append(path)
        with files.open_directory(self.upper) as upper:
            now, _ = scan.read_paths(upper, doubtful, None, "reading files")
        return sorted([*changed, *(p for p, entry in doubtful.items() if now.get(p) != entry)])

    def _contents(
        self, is_ignored: Callable[[str, bool], bool]
    ) -> Iterator[tuple[str, os.stat_result | None]]:
        """All but directories. A path of the state that went with its directory has no stat."""
        pending = [("", False)]
        while pending:
            directory, is_opaque = pending.pop()
            with os.scandir(f"{self.upper}/{directory}") as listing:
                there = {each.name: each.stat(follow_symlinks=False) for each in listing}
            if is_opaque:
                recorded = trees.entries_at(self._store.forest, self._tree, directory)
                yield from (
                    (paths.join(directory, e.name), None) for e in recorded if e.name not in there
                )
            for name, found in there.items():
                path = paths.join(directory, name)
                if not stat.S_ISDIR(found.st_mode):
                    yield path, found
                elif self._find(path) or not is_ignored(path, True):
                    pending.append((path, is_opaque or self.is_opaque(path)))

    def _find(self, path: str) -> Entry | None:
        return self._store.forest.find(self._tree, path)

    def _drop(self, path: str) -> None:
        """A directory that the state lacks goes with its ignored output: a `__pycache__` left in
        it would keep a deleted package importable."""
        for step in [*paths.ancestors(path), path]:
            if (entry := self._find(step)) is None:
                self.hide(step)
            if entry is None or entry.kind != "dir":
                return

    def _freeze(self, path: str) -> bool:
        source, frozen = f"{self.root}/{path}", f"{self.upper}/{path}"
        self.clear(path)
        # Whatever goes meanwhile is left out.
        with suppress(FileNotFoundError, shutil.Error, shutil.SpecialFileError):
            if stat.S_ISDIR(os.lstat(source).st_mode):
                self.make_directory(path)
                self.make_opaque(path)
                shutil.copytree(source, frozen, symlinks=True, dirs_exist_ok=True)
            else:
                shutil.copy2(source, frozen, follow_symlinks=False)
        return os.path.lexists(frozen)


def _identity(found: os.stat_result) -> tuple[int, ...]:
    return found.st_ino, found.st_mode, found.st_size, found.st_mtime_ns

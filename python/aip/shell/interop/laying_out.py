"""Puts files of a state on a workbench, where Git can work on them."""

import os
import shutil
from collections.abc import Collection, Sequence
from contextlib import suppress

from aip.core import paths
from aip.core.diff.representations import object_id
from aip.core.errors import storable
from aip.core.git.entries import MODES, GitEntry, Listing
from aip.core.model.ids import TreeId
from aip.core.model.objects import Entry
from aip.shell.git.conversion import Workbench
from aip.shell.interop.site import Site
from aip.shell.store.store import Store
from aip.shell.system import files
from aip.shell.workspace.unpacking import Columns, unpack

_SMALL = 1 << 20
_STEERING = (paths.GIT_ATTRIBUTES_FILE, paths.GIT_RULES_FILE)


def lay_out(
    store: Store,
    site: Site | None,
    bench: Workbench,
    tree: TreeId,
    wanted: Collection[str],
    *,
    unsaved: bool = False,
) -> None:
    """Those of the `wanted` paths that are files, with the attributes and rules that bear on
    them. An `unsaved` tree is the workspace's."""
    way = site.way if site else ""
    steering = {path for name in _STEERING for path in paths.on_the_way(name, wanted)}
    every = {path: store.forest.find(tree, path) for path in {*wanted, *steering}}
    found = {path: entry for path, entry in every.items() if entry and entry.kind != "dir"}
    directories: dict[str, list[Entry]] = {}
    for path, entry in found.items():
        directories.setdefault(paths.split(path)[0], []).append(entry)
    os.makedirs(root := os.path.join(bench.top, way), exist_ok=True)
    if unsaved:
        for path in found:
            os.makedirs(os.path.dirname(copy := os.path.join(root, path)), exist_ok=True)
            shutil.copy(f"{store.layout.root}/{path}", copy, follow_symlinks=False)
    else:
        artifacts = store.locate_artifacts([entry.id for entry in found.values()])
        with files.open_directory(root) as fd:
            columns = {path: Columns.of(entries) for path, entries in directories.items()}
            unpack(store, fd, columns, artifacts, rehash=True)
    for name in _STEERING if site and way else ():
        for path in paths.on_the_way(name, [way]):
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{site and site.git.top}/{path}", f"{bench.top}/{path}")


class Staging:
    """A tree's files as `git add` would store them. Paths count from the checkout's top."""

    def __init__(
        self, store: Store, site: Site, tree: TreeId, scratch: str, *, unsaved: bool = False
    ) -> None:
        self._unsaved = unsaved
        self._store, self._site, self._tree, self._scratch = store, site, tree, scratch

    def has(self, path: str) -> bool:
        return self._file(path) is not None

    def identical(self, wanted: Collection[str], tracked: Listing) -> Listing:
        """Those that Git has byte for byte, which is known without starting it."""
        found = {}
        for path in tracked.keys() & wanted:
            if (entry := self._file(path)) and entry.size <= _SMALL:
                blob = object_id("blob", self._store.read(entry.id), self._site.git.hash_name)
                found[path] = GitEntry(MODES[entry.kind], blob)
        return {path: each for path, each in found.items() if each == tracked[path]}

    def add(self, wanted: Collection[str], tracked: Listing, *, writes: bool = False) -> Listing:
        """Git keeps the CRLF of a file that it has so, and is therefore told what is `tracked`."""
        if not (there := list(filter(self.has, wanted))):
            return {}
        self._bench = self._laid_out(there, writes=writes)
        self._bench.stage({path: tracked[path] for path in there if path in tracked})
        return self._bench.add(there)

    def read(self, added: Sequence[GitEntry]) -> list[bytes]:
        """Of those that were just added."""
        return self._bench.read(entry.id for entry in added) if added else []

    def ignored(self, wanted: Collection[str]) -> set[str]:
        """By the tree's own `.gitignore` files, and the checkout's other rules."""
        return self._laid_out(wanted, writes=False).ignored(wanted) if wanted else set()

    def _file(self, path: str) -> Entry | None:
        own = self._site.own(path)
        entry = self._store.forest.find(self._tree, own) if own and storable(own) == own else None
        return entry if entry and entry.kind != "dir" else None

    def _laid_out(self, wanted: Collection[str], *, writes: bool) -> Workbench:
        bench = Workbench(self._site.git, self._scratch, writes=writes)
        own = {self._site.own(path) or "" for path in wanted}
        lay_out(self._store, self._site, bench, self._tree, own, unsaved=self._unsaved)
        return bench

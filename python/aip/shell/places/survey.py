"""How the workspace stands when a command is about to run."""

import os
from collections.abc import Mapping, Sequence

from msgspec import Struct

from aip.core import paths
from aip.core.errors import AipError, storable
from aip.core.model.ids import TreeId
from aip.core.model.objects import Entry
from aip.core.model.trees import Delta
from aip.core.run.ignored_paths import Role, is_litter, role_of
from aip.shell.places.redirection.search_paths import entries_of
from aip.shell.store.store import Store
from aip.shell.system import files
from aip.shell.workspace import listings, scopes
from aip.shell.workspace.workspace import ScanResult, Workspace


class Survey(Struct, frozen=True, kw_only=True):
    """Its files are those of the stored `tree`, amended by `unsaved`. `ignored` has the outermost
    ignored paths, marked. `empty` are the `directories` with no file to record. If the workspace
    could not be read, `problem` says why, and only the top level's `ignored` is known."""

    tree: TreeId | None = None
    unsaved: Mapping[str, Entry | None] = {}
    ignored: Mapping[str, Role] = {}
    directories: Mapping[str, listings.CachedDirectory] = {}
    empty: Sequence[str] = ()
    problem: str | None = None

    def differences(self, store: Store, tree: TreeId) -> list[Delta]:
        """From the workspace to `tree`."""
        if self.tree is None:
            return []
        found = {path: (old, new) for path, old, new in store.forest.deltas(self.tree, tree)}
        for path, entry in self.unsaved.items():
            wanted = store.forest.find(tree, path)
            found[path] = (entry, wanted if wanted and wanted.kind != "dir" else None)
        return [(path, old, new) for path, (old, new) in found.items() if old != new]

    def having(self, *roles: Role) -> list[str]:
        """Without their marks."""
        return [path.removesuffix("/") for path, role in self.ignored.items() if role in roles]


def take_survey(store: Store, workspace: Workspace) -> Survey:
    def roles(found: Sequence[str]) -> dict[str, Role]:
        return {
            path: role_of(path, lambda each: os.path.exists(f"{workspace.root}/{each}"))
            for path in sorted(found)
            if storable(path) == path
        }

    try:
        seen = workspace.observe(store, scopes.for_restoring(store))
    except (AipError, OSError) as error:
        if isinstance(error, AipError) and error.code == "interrupted":
            raise
        cause = files.describe(error) if isinstance(error, OSError) else error.message
        known = roles(
            [paths.marked(each.name, each.is_dir()) for each in entries_of(workspace.root)]
        )
        ignored = {p: role for p, role in known.items() if role not in ("other", "module")}
        return Survey(ignored=ignored, problem=cause.replace("\n  ", ": "))
    tree, deltas = workspace.anchor(store, seen)
    left_out, empty = unrecorded(seen)
    return Survey(
        tree=tree,
        unsaved={path: after for path, _, after in deltas},
        ignored=roles(left_out),
        directories=seen.cache.directories,
        empty=empty,
    )


def unrecorded(seen: ScanResult) -> tuple[list[str], list[str]]:
    """The outermost ignored paths, marked, and the empty directories."""
    left_out, empty = [], []
    for path, directory in seen.cache.directories.items():
        if listings.is_plain(directory):
            continue
        names = listings.left_out_of(directory)
        is_empty = bool(path) and listings.is_empty(directory)
        if is_empty and (paths.GIT_RULES_FILE in names or paths.GIT_DIR in names):
            # It ignores itself, as virtualenvs and build directories do, or is another worktree.
            left_out.append(path + "/")
            continue
        left_out += [paths.join(path, name) for name in names]
        if is_empty and not (names and all(is_litter(n.removesuffix("/")) for n in names)):
            empty.append(path)
    return left_out, empty

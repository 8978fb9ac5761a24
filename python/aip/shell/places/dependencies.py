"""Chooses the ignored paths, such as `node_modules`, that a copy gets from the workspace."""

import os
from collections.abc import Sequence

from aip.core import paths
from aip.core.errors import path_error
from aip.core.model.ids import TreeId
from aip.core.workspace.observation import Settings
from aip.shell.places.survey import Survey
from aip.shell.store.store import Store
from aip.shell.workspace.ignores import Ignores


def choose(
    store: Store, tree: TreeId, settings: Settings, ignores: Ignores, asked: Sequence[str]
) -> tuple[str, ...]:
    """The paths to bring: those asked for, and those of `aip.toml` that the workspace has."""
    source = store.layout.root
    listed = [path.strip("/") for path in settings.config.run.with_paths]
    wanted = {
        *asked,
        *(p for p in listed if not paths.is_valid(p) or os.path.exists(f"{source}/{p}")),
    }
    problems = {}
    for path in wanted:
        if not paths.is_valid(path) or paths.within(path, paths.STORE_DIR):
            problems[path] = ": not a path inside the workspace"
        elif not os.path.exists(f"{source}/{path}"):
            problems[path] = ": the workspace has no such path"
        elif not ignores(path, os.path.isdir(f"{source}/{path}")):
            problems[path] = ": it is not ignored"
        elif (entry := store.forest.find(tree, path)) and entry.kind != "dir":
            problems[path] = ": the state records it"
        elif any(_is_file(store, tree, above) for above in paths.ancestors(path)):
            problems[path] = ": the state has a file or link on the way to it"
    if problems:
        hint = (
            "`with_paths`, and `with` under [run] in aip.toml, take ignored paths of the workspace"
        )
        raise path_error("invalid-argument", "cannot bring into the copy", problems, hint)
    return tuple(sorted(p for p in wanted if wanted.isdisjoint(paths.ancestors(p))))


def _is_file(store: Store, tree: TreeId, path: str) -> bool:
    entry = store.forest.find(tree, path)
    return entry is not None and entry.kind != "dir"


def evident(store: Store, tree: TreeId, survey: Survey, *, with_output: bool) -> list[str]:
    """What a command needs although nobody named it. `with_output` includes built extensions."""
    found = survey.having("git", "virtualenv", "dependency", "module")
    programs = (os.path.realpath(entry) for entry in os.get_exec_path() if os.path.isabs(entry))
    inside = [os.path.relpath(path, store.layout.root) for path in programs if os.path.isdir(path)]
    others = set(survey.having("other")) if with_output else set()
    found += [path for path in inside if not others.isdisjoint([*paths.ancestors(path), path])]
    return [
        path
        for path in found
        if (with_output or not path.endswith(".so"))
        and has_room(store, tree, survey, path)
        and os.path.exists(f"{store.layout.root}/{path}")
    ]


def has_room(store: Store, tree: TreeId, survey: Survey, path: str) -> bool:
    """Whether the state has kept the directories on the way to a path that it does not record."""
    for above in paths.ancestors(path):
        entry = store.forest.find(tree, above)
        was_recorded = survey.tree and store.forest.find(survey.tree, above)
        if entry.kind != "dir" if entry else was_recorded:
            return False
    return not _is_file(store, tree, path)

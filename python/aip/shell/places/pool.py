"""A small pool of copies that are brought from one state to the next, keeping ignored output."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec
from msgspec.structs import replace

from aip.core import paths
from aip.core.errors import AipError
from aip.core.model import encoding
from aip.core.model.ids import TreeId
from aip.core.model.trees import EMPTY_ID, Delta
from aip.core.workspace.observation import Scope
from aip.shell.places import homes
from aip.shell.places.homes import CopyHome
from aip.shell.store.store import Store
from aip.shell.system import files, rooted
from aip.shell.system.removal import remove_tree
from aip.shell.workspace import listings
from aip.shell.workspace.file_writer import FileWriter
from aip.shell.workspace.settings import read_settings
from aip.shell.workspace.workspace import Workspace

_SIZE = max(4, os.cpu_count() or 1)


def _key(scope: Scope) -> str:
    return encoding.artifact_id(scope.digest.encode())


class _LastUse(msgspec.Struct, frozen=True, kw_only=True):
    key: str = ""
    tree: TreeId = EMPTY_ID
    links: Sequence[str] = ()


def _ready(home: CopyHome) -> str:
    return f"{home.path}/ready"


@contextmanager
def take(
    store: Store, parent: str, tree: TreeId, scope: Scope
) -> Iterator[tuple[CopyHome, list[str] | None]]:
    """A locked home, and the links of its copy, which equals `tree`; or None if it has no copy yet.

    Only a copy made under the same rules will do: under others, a file that one state recorded
    could pass for build output in the next.
    """
    pooled = [home for home in homes.existing_in(parent) if home.pooled]
    count = len(pooled)
    for home in sorted(pooled, key=lambda home: _last_use(home).key != _key(scope)):
        with homes.held(home) as locked:
            if not locked:
                continue
            last = _last_use(home)
            if last.key == _key(scope):
                os.unlink(_ready(home))
                if (links := _bring_to(store, home, last, tree, scope)) is not None:
                    yield home, links
                    return
            elif last.key and count < _SIZE:
                continue
            home.remove()
            count -= 1
    with homes.new_home(parent, homes.POOL if count < _SIZE else "spare") as home:
        yield home, None


def give_back(home: CopyHome, tree: TreeId, scope: Scope, links: list[str]) -> None:
    """A copy that is not given back, after a crash or with a process still in it, is discarded."""
    with suppress(OSError), open(_ready(home), "wb") as file:
        file.write(msgspec.json.encode(_LastUse(key=_key(scope), tree=tree, links=links)))


def _last_use(home: CopyHome) -> _LastUse:
    with suppress(OSError, ValueError, msgspec.DecodeError), open(_ready(home), "rb") as file:
        return msgspec.json.decode(file.read(), type=_LastUse)
    return _LastUse()


def _bring_to(
    store: Store, home: CopyHome, last: _LastUse, tree: TreeId, scope: Scope
) -> list[str] | None:
    """The tree's links, or None if the last run left what is simpler to discard than to undo."""
    copy = Workspace(home.work, home.stamps, persistent=True)
    try:
        if (
            os.path.islink(home.work)
            or replace(scope, settings=read_settings(home.work)).digest != scope.digest
        ):
            return None
        seen = copy.observe(store, replace(scope, any_links=True, recorded=(last.tree,)))
        between = list(store.forest.diff(last.tree, tree))
        deltas = list(store.forest.diff(seen.tree, tree))
        changed = [paths.split(path)[1] for path, _, _ in [*between, *deltas]]
        if any(scope.hides(path) for path, _, _ in between) or (
            scope.git and paths.GIT_RULES_FILE in changed
        ):
            return None
        writer = FileWriter(store, home.work, home.path)
        writer.stage(deltas)
        writer.write(deltas, None)
        writer.discard_displaced()
        with files.open_directory(home.work) as root:
            _remove_leftovers(store, root, tree, between)
            for path, directory in seen.cache.directories.items():
                if listings.is_empty(directory):
                    rooted.prune(root, path)
        copy.remember(seen, tree, store.forest.diff(tree, seen.tree))
    except AipError as error:
        if error.code == "interrupted":
            raise
        return None
    except OSError:
        return None
    links = set(last.links).difference(path for path, _, _ in between)
    return [*links, *(path for path, _, after in between if after and after.kind == "link")]


def _remove_leftovers(store: Store, root: int, tree: TreeId, deltas: list[Delta]) -> None:
    """A directory that the state has dropped goes with its ignored output: a `__pycache__` left
    in it would keep a deleted package importable."""
    dropped = {above for path, _, after in deltas if not after for above in paths.ancestors(path)}
    for path in sorted(dropped):
        if not store.forest.find(tree, path):
            with (
                suppress(FileNotFoundError, NotADirectoryError),
                rooted.parent_of(root, path) as (parent, name),
            ):
                remove_tree(os.fsdecode(name), dir_fd=parent)

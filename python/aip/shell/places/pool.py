"""Small pools of copies that are brought from one state to the next.

A reused copy keeps its ignored output. A recycled one loses it, and so passes for a fresh one.
"""

import os
from collections.abc import Container, Iterator, MutableMapping, Sequence
from contextlib import contextmanager, suppress

import msgspec
from msgspec.structs import replace

from aip.core import paths
from aip.core.errors import AipError
from aip.core.model import encoding
from aip.core.model.ids import TreeId
from aip.core.model.trees import EMPTY_ID, Delta
from aip.core.run.languages import leaves_output
from aip.core.workspace.observation import Scope
from aip.shell.places import homes
from aip.shell.places.homes import CopyHome
from aip.shell.store.store import Store
from aip.shell.system import files, rooted
from aip.shell.system.removal import remove_tree
from aip.shell.workspace import listings
from aip.shell.workspace.file_writer import FileWriter
from aip.shell.workspace.settings import read_settings
from aip.shell.workspace.workspace import ScanResult, Workspace

_SIZE = max(4, os.cpu_count() or 1)


def _key(scope: Scope) -> str:
    return encoding.artifact_id(scope.digest.encode())


class _LastUse(msgspec.Struct, frozen=True, kw_only=True):
    key: str = ""
    tree: TreeId = EMPTY_ID
    links: Sequence[str] = ()
    token: str = ""


def _ready(home: CopyHome) -> str:
    return f"{home.path}/ready"


@contextmanager
def take(
    store: Store,
    parent: str,
    tree: TreeId,
    scope: Scope,
    *,
    way: str,
    keep_output: bool,
    scans: MutableMapping[str, ScanResult],
) -> Iterator[tuple[CopyHome, list[str] | None]]:
    """A locked home, and the links of its copy, which equals `tree`; or None if it has no copy yet.

    To keep output, only a copy made under the same rules will do: under others, a file that one
    state recorded could pass for build output in the next. `scans` are those that still hold, by
    the token that `give_back` gave.
    """
    prefix = homes.POOL if keep_output else homes.RECYCLED
    pooled = [
        home for home in homes.existing_in(parent) if home.path.startswith(f"{parent}/{prefix}")
    ]
    count = len(pooled)

    def fits(last: _LastUse) -> bool:
        return last.key == _key(scope) if keep_output else bool(last.key)

    for found in sorted(pooled, key=lambda home: not fits(_last_use(home))):
        with homes.held(found) as locked:
            if not locked:
                continue
            home, last = CopyHome(found.path), _last_use(found)
            if os.path.exists(home.unsaved):
                count -= 1
                continue
            if fits(last) and home.is_nested(way):
                os.unlink(_ready(home))
                seen = scans.pop(last.token, None)
                if (
                    links := _bring_to(store, home, last, tree, scope, keep_output, seen)
                ) is not None:
                    yield home, links
                    return
            elif last.key and not fits(last) and count < _SIZE:
                continue
            home.remove()
            count -= 1
    with homes.new_home(parent, prefix if count < _SIZE else "spare") as home:
        home.nest(way)
        yield home, None


def give_back(home: CopyHome, tree: TreeId, scope: Scope, links: list[str]) -> str:
    """A copy that is not given back, after a crash or with a process still in it, is discarded."""
    last = _LastUse(key=_key(scope), tree=tree, links=links, token=os.urandom(8).hex())
    with suppress(OSError), open(_ready(home), "wb") as file:
        file.write(msgspec.json.encode(last))
    return last.token


def _last_use(home: CopyHome) -> _LastUse:
    with suppress(OSError, ValueError, msgspec.DecodeError), open(_ready(home), "rb") as file:
        return msgspec.json.decode(file.read(), type=_LastUse)
    return _LastUse()


def _bring_to(
    store: Store,
    home: CopyHome,
    last: _LastUse,
    tree: TreeId,
    scope: Scope,
    keep_output: bool,
    seen: ScanResult | None,
) -> list[str] | None:
    """The tree's links, or None if the last run left what is simpler to discard than to undo."""
    copy = Workspace(home.work, home.stamps, persistent=True)
    try:
        if os.path.realpath(home.work) != home.work:
            return None
        own = replace(scope, settings=read_settings(home.work))
        if keep_output and own.digest != scope.digest:
            return None
        seen = seen or copy.observe(store, replace(own, any_links=True, recorded=(last.tree,)))
        between = list(store.forest.diff(last.tree, tree))
        deltas = list(store.forest.diff(seen.tree, tree))
        changed = [paths.split(path)[1] for path, _, _ in [*between, *deltas]]
        if keep_output and (
            any(scope.hides(path) for path, _, _ in between)
            or (scope.git and paths.GIT_RULES_FILE in changed)
        ):
            return None
        if not keep_output or any(leaves_output(path) for path, _, new in between if not new):
            _remove_output(
                home, seen, spared={p for p in scope.hidden if not store.forest.find(tree, p)}
            )
        writer = FileWriter(store, home.work, home.path)
        writer.stage(deltas)
        writer.write(deltas, None)
        writer.discard_displaced()
        with files.open_directory(home.work) as root:
            _remove_leftovers(store, root, tree, between)
            for path, directory in seen.cache.directories.items():
                if path and listings.is_empty(directory):
                    rooted.prune(root, path)
        copy.remember(seen, tree, store.forest.diff(tree, seen.tree))
    except AipError as error:
        if error.code == "interrupted":
            raise
        return None
    except OSError:
        return None
    return links_after(last.links, between)


def links_after(links: Sequence[str], deltas: Sequence[Delta]) -> list[str]:
    kept = set(links).difference(path for path, _, _ in deltas)
    return [*kept, *(path for path, _, after in deltas if after and after.kind == "link")]


def _remove_output(home: CopyHome, seen: ScanResult, spared: Container[str]) -> None:
    with suppress(FileNotFoundError):
        remove_tree(home.output)
    for directory, cached in seen.cache.directories.items():
        for name in listings.left_out_of(cached):
            if (path := paths.join(directory, name.removesuffix("/"))) not in spared:
                with suppress(FileNotFoundError):
                    remove_tree(f"{home.work}/{path}")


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

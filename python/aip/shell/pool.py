"""A small pool of copies that are brought from one state to the next, keeping ignored output."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from aip.core import encoding, paths
from aip.core.errors import AipError
from aip.core.observation import Scope
from aip.core.trees import Delta
from aip.shell import copies, engine, files
from aip.shell.copies import Home
from aip.shell.removal import remove_tree
from aip.shell.rewrite import prune, rewrite
from aip.shell.store import Store
from aip.shell.workspace import Workspace

_SIZE = max(4, os.cpu_count() or 1)


def _key(scope: Scope) -> str:
    return encoding.artifact_id(scope.digest.encode())


def _ready(home: Home) -> str:
    return f"{home.path}/ready"


@contextmanager
def take(store: Store, parent: str, tree: str, scope: Scope) -> Iterator[tuple[Home, bool]]:
    """A locked home, and whether its copy already equals `tree`. If not, it has no copy yet.

    Only a copy made under the same rules will do: under others, a file that one state recorded
    could pass for build output in the next.
    """
    pooled = [home for home in copies.homes(parent) if home.pooled]
    count = len(pooled)
    for home in sorted(pooled, key=lambda home: _last_use(home)[0] != _key(scope)):
        with copies.held(home) as locked:
            if not locked:
                continue
            key, previous = _last_use(home)
            if key == _key(scope):
                os.unlink(_ready(home))
                if _bring_to(store, home, previous, tree, scope):
                    yield home, True
                    return
            elif key and count < _SIZE:
                continue
            home.remove()
            count -= 1
    with copies.new_home(parent, copies.POOL if count < _SIZE else "spare") as home:
        yield home, False


def give_back(home: Home, tree: str, scope: Scope) -> None:
    """A copy that is not given back, after a crash or with a process still in it, is discarded."""
    with suppress(OSError), open(_ready(home), "w") as file:
        file.write(f"{_key(scope)} {tree}")


def _last_use(home: Home) -> tuple[str, str]:
    with suppress(OSError, ValueError), open(_ready(home)) as file:
        key, tree = file.read().split()
        return key, tree
    return "", ""


def _bring_to(store: Store, home: Home, previous: str, tree: str, scope: Scope) -> bool:
    """False if the last run left something that is simpler to discard than to undo."""
    copy = Workspace(home.work, home.stamps, persistent=True)
    try:
        if os.path.islink(home.work) or copy.scope(scope.hidden).digest != scope.digest:
            return False
        seen = copy.observe(store, scope._replace(any_links=True))
        between = list(store.forest.diff(previous, tree))
        if scope.settings and any(scope.settings.ignores(path) for path, _, _ in between):
            return False
        with files.open_directory(home.work) as root:
            rewrite(store, home.work, home.path, list(store.forest.diff(seen.tree, tree)))
            _remove_leftovers(store, root, tree, between)
            for path, (_, names, _, below) in seen.cache.directories.items():
                if not names and not below:
                    prune(root, path)
        copy.remember(seen, tree, store.forest.diff(tree, seen.tree))
    except AipError as error:
        if error.code == "interrupted":
            raise
        return False
    except OSError:
        return False
    return True


def _remove_leftovers(store: Store, root: int, tree: str, deltas: list[Delta]) -> None:
    """A directory that the state has dropped goes with its ignored output: a `__pycache__` left
    in it would keep a deleted package importable."""
    dropped = {above for path, _, after in deltas if not after for above in paths.ancestors(path)}
    for path in sorted(dropped):
        if not store.forest.find(tree, path):
            above, name = paths.split(path)
            with (
                suppress(FileNotFoundError, NotADirectoryError),
                files.descriptor(engine.open_dir(root, above)) as parent,
            ):
                remove_tree(name, dir_fd=parent)

"""Brings ignored paths, such as `node_modules`, from the workspace into a copy."""

import fcntl
import os
import shutil
import stat
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from aip.core import paths
from aip.core.errors import AipError, path_error
from aip.core.model.ids import TreeId
from aip.core.workspace.observation import Settings
from aip.shell.store.store import Store
from aip.shell.system.progress import phase
from aip.shell.system.removal import remove_tree
from aip.shell.system.space import require_space
from aip.shell.workspace.ignores import Ignores

_FICLONE = 0x40049409
_FILES_PER_TASK = 256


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


def bring(store: Store, tree: TreeId, copy: str, wanted: Sequence[str]) -> None:
    """Makes each path of the copy equal the workspace's, but for files that the state records.
    What an earlier run left there is kept only if its size, mode and mtime still match."""
    # If a path is itself a link, the copy gets what it leads to, and so cannot alter that.
    origins = {path: os.path.realpath(f"{store.layout.root}/{path}") for path in wanted}
    twins = {origin: f"{copy}/{path}" for path, origin in origins.items()}
    mirror = _Mirror(store, tree, copy, twins | {store.layout.root: copy})
    with phase("comparing dependencies") as tick:
        for path, origin in origins.items():
            os.makedirs(os.path.dirname(f"{copy}/{path}"), exist_ok=True)
            pending = [(path, origin)]
            while pending:
                pending += mirror.step(*pending.pop())
                tick(len(mirror.files))
    files = mirror.files
    require_space(copy, [found.st_size for _, _, found in files])
    tasks = [files[at : at + _FILES_PER_TASK] for at in range(0, len(files), _FILES_PER_TASK)]
    with phase("copying dependencies", len(files)) as tick:
        pool = ThreadPoolExecutor(os.cpu_count())
        try:
            for number, _ in enumerate(pool.map(_copy_files, tasks), 1):
                tick(min(number * _FILES_PER_TASK, len(files)))
        finally:
            pool.shutdown(cancel_futures=True)


class _Mirror:
    def __init__(self, store: Store, tree: TreeId, copy: str, twins: dict[str, str]) -> None:
        self.files: list[tuple[str, str, os.stat_result]] = []
        self._store, self._tree, self._copy = store, tree, copy
        self._twins = twins
        self._unrecorded: set[str] = set()
        self._made: set[str] = set()

    def step(self, path: str, origin: str) -> list[tuple[str, str]]:
        """Mirrors one path, and returns what lies directly inside it."""
        target, found, parent = f"{self._copy}/{path}", os.lstat(origin), paths.split(path)[0]
        entry = None if parent in self._unrecorded else self._store.forest.find(self._tree, path)
        if entry and not (entry.kind == "dir" and stat.S_ISDIR(found.st_mode)):
            return []
        old = os.lstat(target) if parent not in self._made and os.path.lexists(target) else None
        if stat.S_ISDIR(found.st_mode):
            if paths.within(self._copy, origin):
                raise AipError("invalid-argument", f"the copy lies inside {path}")
            return self._directory(path, origin, old, recorded=entry is not None)
        if old and stat.S_ISREG(found.st_mode) and _metadata(old) == _metadata(found):
            return []
        if old:
            remove_tree(target)
        if stat.S_ISLNK(found.st_mode):
            os.symlink(self._link_text(path, origin), target)
        elif stat.S_ISREG(found.st_mode):
            self.files.append((origin, target, found))
        return []

    def _directory(
        self, path: str, origin: str, old: os.stat_result | None, *, recorded: bool
    ) -> list[tuple[str, str]]:
        target, names = f"{self._copy}/{path}", os.listdir(origin)
        if not recorded:
            self._unrecorded.add(path)
        if old and stat.S_ISDIR(old.st_mode):
            for name in set(os.listdir(target)).difference(names):
                if not self._store.forest.find(self._tree, f"{path}/{name}"):
                    remove_tree(f"{target}/{name}")
        else:
            if old:
                os.unlink(target)
            os.mkdir(target, 0o755)
            self._made.add(path)
        return [(f"{path}/{name}", f"{origin}/{name}") for name in names]

    def _link_text(self, path: str, origin: str) -> str:
        """A link to anything that the copy has a twin of leads there; any other, where it led."""
        leads = os.path.normpath(os.path.join(os.path.dirname(origin), os.readlink(origin)))
        above, name = os.path.split(leads)
        for spelling in (leads, os.path.join(os.path.realpath(above), name)):
            for original, twin in self._twins.items():
                if paths.within(spelling, original):
                    here = os.path.dirname(f"{self._copy}/{path}")
                    return os.path.relpath(twin + spelling[len(original) :], here)
        return leads


def _metadata(found: os.stat_result) -> tuple[int, int, int]:
    return found.st_mode, found.st_size, found.st_mtime_ns


def _copy_files(files: list[tuple[str, str, os.stat_result]]) -> None:
    for origin, target, found in files:
        if not _clone(origin, target):
            shutil.copyfile(origin, target)
        os.chmod(target, stat.S_IMODE(found.st_mode))
        os.utime(target, ns=(found.st_atime_ns, found.st_mtime_ns))


def _clone(origin: str, target: str) -> bool:
    if sys.platform == "linux":
        with open(origin, "rb", 0) as source, open(target, "xb", 0) as copy, suppress(OSError):
            fcntl.ioctl(copy, _FICLONE, source.fileno())
            return True
    return False

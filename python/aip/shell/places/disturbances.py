"""Notices what changes below a view, whose lower layers are live."""

import errno
import os
import select
import threading
import time
from collections.abc import Iterable
from itertools import compress

from inotify_simple import INotify, flags

from aip.core import paths
from aip.core.errors import storable
from aip.core.run.ignored_paths import is_litter
from aip.core.run.languages import language_of
from aip.shell.system import engine, files
from aip.shell.system.git_directories import is_linked_worktree
from aip.shell.system.progress import phase, silent
from aip.shell.workspace.listings import Listing, split

_NAMES = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
_MASK = _NAMES | flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.MOVE_SELF | flags.ONLYDIR
_SAVE_SECONDS = 0.05


def _matters(name: str) -> bool:
    return name != paths.GIT_DIR and not is_litter(name)


class Disturbances:
    """Paths are absolute. Where events were lost, `root` stands for anything. Adding raises
    `OSError` if there are too many directories."""

    def __init__(self, root: str) -> None:
        self._root, self._inotify = root, INotify()
        self._known: set[str] = set()
        self._directories: dict[int, str] = {}
        self._changed: dict[str, int] = {}
        self._born: set[str] = set()
        self._clock, self._lock = 0, threading.Lock()
        self._stop, self._stopper = os.pipe()
        self._reader = threading.Thread(target=self._keep_up, daemon=True)
        self._reader.start()

    def close(self) -> None:
        os.write(self._stopper, b"\0")
        self._reader.join()
        for fd in (self._stop, self._stopper):
            os.close(fd)
        self._inotify.close()

    def mark(self) -> int:
        with self._lock:
            self._drain()
            self._clock += 1
            return self._clock

    def since(self, mark: int) -> list[str]:
        """An editor's temporary file does not count, once it has gone again."""
        with self._lock:
            self._drain()
            changed = [path for path, when in self._changed.items() if when >= mark]
            passing = {path for path in self._born.intersection(changed) if _is_temporary(path)}
        if any(map(os.path.lexists, passing)):
            time.sleep(_SAVE_SECONDS)
        return sorted(path for path in changed if path not in passing or os.path.lexists(path))

    def add(self, directories: Iterable[str]) -> bool:
        """These count from the root. Says whether any was new."""
        every = (f"{self._root}/{path}" for path in directories)
        with self._lock, phase("watching for changes"):
            return any(self._watch([path for path in every if path not in self._known]))

    def add_tree(self, top: str) -> None:
        """Another worktree is left out: its agent's work is no part of any state here."""
        if os.path.islink(top) or not os.path.isdir(top):
            return
        level = [""]
        with self._lock, files.open_directory(top) as root:
            while level:
                level = list(compress(level, self._watch([os.path.join(top, p) for p in level])))
                answers, below = engine.list_dirs(root, level, None, silent), []
                for path, ((_, groups), _) in zip(level, answers, strict=True):
                    listing, full = Listing(*groups), paths.join(top, path).rstrip("/")
                    if full != self._root and listing.holds(b".git") and is_linked_worktree(full):
                        self._inotify.rm_watch(self._inotify.add_watch(full, _MASK))
                    elif listing.subdirectories:
                        names = filter(_matters, split(listing.subdirectories))
                        below += [paths.join(path, n) for n in names if storable(n) == n]
                level = below

    def _watch(self, directories: list[str]) -> list[bool]:
        """Says of each whether it is there to be watched."""
        handles = engine.add_watches(self._inotify.fileno(), directories, _MASK)
        for handle, directory in zip(handles, directories, strict=True):
            if -handle in (errno.ENOSPC, errno.ENOMEM):
                raise OSError(-handle, os.strerror(-handle))
            if handle > 0:
                self._directories[handle] = directory.rstrip("/")
        self._known.update(directories)
        return [handle > 0 for handle in handles]

    def _keep_up(self) -> None:
        """The kernel's queue is short."""
        waiting = select.poll()
        for fd in (self._stop, self._inotify.fileno()):
            waiting.register(fd, select.POLLIN)
        while self._stop not in dict(waiting.poll()):
            with self._lock:
                self._drain()
            time.sleep(0.005)

    def _drain(self) -> None:
        for handle, mask, _, name in self._inotify.read(timeout=0):
            directory = self._directories.get(handle, "")
            if mask & flags.Q_OVERFLOW or (mask & flags.MOVE_SELF and directory == self._root):
                self._changed[self._root] = self._clock
            elif name and _matters(name) and (mask & _NAMES or not mask & flags.ISDIR):
                path = f"{directory}/{name}"
                if mask & flags.CREATE and path not in self._changed:
                    self._born.add(path)
                self._changed[path] = self._clock


def _is_temporary(path: str) -> bool:
    return paths.split(path)[1].startswith((".", "tmp")) or not language_of(path)

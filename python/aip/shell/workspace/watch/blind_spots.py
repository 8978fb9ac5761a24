"""Finds the files that could change without an event in their directory.

A write through a shared mapping makes no event at all, and one through another hard link makes it
in that link's directory. So a file is vouched for only once it has a watch of its own, to report a
new link, and a lease has shown that nobody holds it open for writing. Opening it ends that.
"""

import errno
import fcntl
import os
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress

from inotify_simple import INotify, flags

from aip.core import paths
from aip.shell.system import files

_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class BlindSpots:
    """`drain` takes in the events that are waiting, and `touch` has a directory checked once."""

    def __init__(
        self,
        root: str,
        inotify: INotify,
        drain: Callable[[], object],
        touch: Callable[[str], None],
    ) -> None:
        self._root, self._inotify, self._drain, self._touch = root, inotify, drain, touch
        self._watched: dict[int, set[str]] = {}
        self._unlisted: set[str] = set()
        self._doubted: set[str] = set()
        self._hopeless: set[str] = set()
        self._queue: list[str] = []
        with open("/proc/sys/fs/inotify/max_user_watches") as limit:
            # Editors and build tools need the rest.
            self._most = int(limit.read()) * 3 // 4

    @property
    def directories(self) -> set[str]:
        """Those that a scan must check for itself."""
        return {paths.split(path)[0] for path in self._doubted} | self._unlisted | self._hopeless

    @property
    def backlog(self) -> int:
        return len(self._unlisted) + len(self._queue)

    @property
    def is_full(self) -> bool:
        return len(self._watched) >= self._most

    def doubt(self, path: str) -> None:
        self._doubted.add(path)

    def doubt_all_in(self, directories: Iterable[str]) -> None:
        self._unlisted.update(directories)

    def notice(self, handle: int, mask: int) -> None:
        """Takes in an event, if it is about a file's own watch."""
        for path in self._watched.get(handle, ()):
            self._touch(paths.split(path)[0])
            self.doubt(path)
        if mask & flags.IGNORED:
            self._watched.pop(handle, None)

    def plan(self) -> None:
        """Doubts are taken up only when a scan has asked, so a build costs little."""
        self._queue = list(self._doubted)

    def work(self, steps: int) -> None:
        for _ in range(steps):
            if self._queue:
                self._examine(self._queue.pop())
            elif self._unlisted:
                self._list(self._unlisted.pop())

    def _list(self, directory: str) -> None:
        self._hopeless.discard(directory)
        try:
            with os.scandir(os.path.join(self._root, directory)) as listing:
                names = [each.name for each in listing if each.is_file(follow_symlinks=False)]
        except OSError as cause:
            self._give_up(directory, cause)
            return
        self._queue = [paths.join(directory, name) for name in names]
        self._doubted.update(self._queue)

    def _examine(self, path: str) -> None:
        if paths.split(path)[0] in self._hopeless:
            self._doubted.discard(path)
            return
        full = f"{self._root}/{path}"
        try:
            if not stat.S_ISREG(os.lstat(full).st_mode) or self._vouch(path, full):
                self._doubted.discard(path)
        except OSError as cause:
            self._doubted.discard(path)
            self._give_up(paths.split(path)[0], cause)

    def _vouch(self, path: str, full: str) -> bool:
        with files.descriptor(os.open(full, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)) as fd:
            self._watch(path, full)
            with suppress(BlockingIOError):
                fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
                # No writer can open it during the lease, so these events hide none.
                self._drain()
                return os.path.samestat(os.fstat(fd), os.lstat(full))
        return False

    def _watch(self, path: str, full: str) -> None:
        handle = self._inotify.add_watch(full, flags.ATTRIB | flags.DONT_FOLLOW | flags.MASK_ADD)
        if handle not in self._watched and self.is_full:
            self._inotify.rm_watch(handle)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if path not in (known := self._watched.setdefault(handle, set())):
            known.add(path)
            # A link that was made before now shows in the file's stamp.
            self._touch(paths.split(path)[0])

    def _give_up(self, directory: str, cause: OSError) -> None:
        if cause.errno not in _GONE:
            self._hopeless.add(directory)

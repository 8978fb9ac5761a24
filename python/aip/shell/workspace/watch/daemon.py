"""The watcher process: it notes in which directories something happened, and nothing more.

Scans tell it what to watch, so it knows no rules and never enters an ignored directory. Whenever
it may have missed an event it starts a new epoch, and tokens from older ones earn a full scan.
"""

import errno
import marshal
import os
import select
import signal
import socket
import sys
from contextlib import suppress

from inotify_simple import INotify, flags

from aip.core import paths
from aip.shell.store.layout import Layout
from aip.shell.system import files, lock
from aip.shell.workspace.watch.blind_spots import BlindSpots
from aip.shell.workspace.watch.client import address

_RENAMES = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
_ITSELF = flags.DELETE_SELF | flags.MOVE_SELF
_WRITES = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE
_ARRIVALS = flags.OPEN | flags.CREATE | flags.MOVED_TO
_MASK = _RENAMES | _ITSELF | _WRITES | flags.OPEN | flags.ONLYDIR | flags.DONT_FOLLOW
_IDLE_MS = 1000
_STEPS_AT_A_TIME = 32
_PATIENCE_SECONDS = 5
_MOST_REMEMBERED = 1_000_000


class Watcher:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._root = os.stat(layout.root)
        self._inotify = INotify()
        self._own = self._inotify.add_watch(layout.watch, flags.CREATE | flags.DELETE | _ITSELF)
        self._watched: dict[int, set[str]] = {}
        self._problem: str | None = None
        self._marker_seen = False
        self._blind = BlindSpots(layout.root, self._inotify, lambda: self._drain(0), self._touch)
        self._restart()

    def _touch(self, directory: str) -> None:
        self._touched[directory] = self._clock

    def _restart(self) -> None:
        self._epoch, self._clock = os.urandom(8).hex(), 0
        self._touched: dict[str, int] = {}
        self._replaced: dict[str, int] = {}

    def serve(self, listener: socket.socket) -> None:
        home = self._socket_inode()
        with open("/proc/self/mountinfo", "rb") as mounts:
            self._mounts = select.poll()
            self._mounts.register(mounts, select.POLLPRI)
            waiting = select.poll()
            waiting.register(listener, select.POLLIN)
            waiting.register(self._inotify, select.POLLIN)
            while home and self._socket_inode() == home and self._is_in_place():
                ready = [fd for fd, _ in waiting.poll(0 if self._blind.backlog else _IDLE_MS)]
                self._drain(0)
                if listener.fileno() in ready and not self._answer(listener):
                    return
                self._blind.work(_STEPS_AT_A_TIME)

    def _is_in_place(self) -> bool:
        with suppress(OSError):
            return os.path.samestat(os.stat(self._layout.root), self._root)
        return False

    def _socket_inode(self) -> int | None:
        found = files.identity(f"{self._layout.watch}/socket")
        return found.inode if found else None

    def _answer(self, listener: socket.socket) -> bool:
        with suppress(OSError, EOFError, ValueError, TypeError), listener.accept()[0] as peer:
            peer.settimeout(_PATIENCE_SECONDS)
            kind, *arguments = marshal.loads(b"".join(iter(lambda: peer.recv(1 << 16), b"")))
            answer = self._changes(*arguments) if kind == "changes" else self._status()
            peer.sendall(marshal.dumps(answer))
            return bool(kind != "stop")
        return True

    def _status(self) -> tuple[int, int, str | None, int]:
        crowded = "there are more files than fs.inotify.max_user_watches leaves room for"
        problem = self._problem or (crowded if self._blind.is_full else None)
        return os.getpid(), len(self._watched), problem, self._blind.backlog

    def _changes(
        self, root: tuple[int, int], token: str, unwatched: list[str]
    ) -> tuple[str, list[str] | None, list[str]] | None:
        if (
            root != (self._root.st_dev, self._root.st_ino)
            or not self._is_in_place()
            or self._problem
        ):
            return None
        for path in unwatched:
            self._watch(path)
        self._blind.doubt_all_in(unwatched)
        self._synchronize()
        self._blind.plan()
        if self._blind.backlog <= _STEPS_AT_A_TIME:
            self._blind.work(_STEPS_AT_A_TIME)
        if self._problem:
            return None
        epoch, _, since = token.partition(" ")
        self._clock += 1
        now = f"{self._epoch} {self._clock}"
        if epoch != self._epoch:
            return now, None, []
        touched, replaced = (
            [path for path, when in noted.items() if when >= int(since)]
            for noted in (self._touched, self._replaced)
        )
        return now, [*self._blind.directories.union(touched)], replaced

    def _watch(self, path: str) -> None:
        try:
            handle = self._inotify.add_watch(os.path.join(self._layout.root, path), _MASK)
            self._watched.setdefault(handle, set()).add(path)
        except OSError as cause:
            if cause.errno == errno.ENOSPC:
                self._problem = "there are more directories than fs.inotify.max_user_watches allows"
            # It is gone or unreadable, or its path is too long: every scan will look for itself.
            self._replaced[path] = self._clock
            if not path:
                self._restart()

    def _synchronize(self) -> None:
        """Events queue in order, so once the marker's has come, so has every earlier one."""
        marker, epoch = f"{self._layout.watch}/marker", self._epoch
        self._marker_seen = False
        with suppress(FileNotFoundError):
            os.unlink(marker)
        os.close(os.open(marker, os.O_CREAT | os.O_EXCL, 0o600))
        while not self._marker_seen and epoch == self._epoch:
            if not self._drain(_PATIENCE_SECONDS * 1000):
                self._restart()
        # The rest of an overflowed queue, this marker included, must not pass for the next one.
        while not self._marker_seen and self._drain(0):
            pass
        if self._mounts.poll(0):
            self._restart()

    def _drain(self, patience_ms: int) -> bool:
        events = self._inotify.read(timeout=patience_ms)
        for handle, mask, _, name in events:
            if mask & (flags.Q_OVERFLOW | flags.UNMOUNT):
                self._restart()
            elif handle == self._own:
                self._marker_seen |= bool(mask & flags.CREATE) and name == "marker"
            self._blind.notice(handle, mask)
            for path in self._watched.get(handle, ()):
                if mask & _ARRIVALS and not mask & flags.ISDIR:
                    self._blind.doubt(paths.join(path, name))
                if not mask & flags.OPEN:
                    self._touch(path)
                if mask & (_ITSELF | flags.IGNORED):
                    self._replaced[path] = self._clock
                elif mask & flags.ISDIR and mask & _RENAMES:
                    self._replaced[paths.join(path, name)] = self._clock
            if mask & flags.IGNORED:
                self._watched.pop(handle, None)
        if len(self._touched) + len(self._replaced) > _MOST_REMEMBERED:
            self._restart()
        return bool(events)


def main(root: str, private: str) -> None:
    """Returns to the caller once a detached child listens, or another watcher does."""
    layout = Layout(root, private=private)
    os.chdir("/")
    os.umask(0o077)
    # It comes when a writer waits for a lease, and would end the process.
    signal.signal(signal.SIGIO, signal.SIG_IGN)
    if not lock.try_lock(lock.open_lock(f"{layout.watch}/lock")):
        return
    watcher = Watcher(layout)
    with socket.socket(socket.AF_UNIX) as listener, files.open_directory(layout.watch) as directory:
        with suppress(FileNotFoundError):
            os.unlink("socket", dir_fd=directory)
        listener.bind(address(directory))
        listener.listen(128)
        if os.fork():
            os._exit(0)
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 1)
            os.dup2(nowhere.fileno(), 2)
        try:
            watcher.serve(listener)
        finally:
            with suppress(OSError):
                os.unlink("socket", dir_fd=directory)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Tells which files a run has read, in any language: by their access times."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inotify_simple import INotify


class ReadCheck:
    """`twins` has, for each watched path, the files that stand for it. `scratch` is a private
    directory on their filesystem."""

    def __init__(self, twins: Mapping[str, Sequence[str]], scratch: str, stack: ExitStack) -> None:
        self._twins = twins
        self._inotify: INotify | None = None
        self._handles: dict[int, str] = {}
        self._read: set[str] = set()
        if twins and sys.platform == "linux" and not _keeps_access_times(scratch):
            import inotify_simple

            self._inotify = stack.enter_context(inotify_simple.INotify())

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Only reads inside such a block count."""
        for path in self.unread:
            for file in self._twins[path]:
                with suppress(FileNotFoundError):
                    self._arm(path, file)
        yield
        for event in self._inotify.read(timeout=0) if self._inotify else ():
            self._read.update(
                [self._handles[event.wd]] if event.wd in self._handles else self._twins
            )
        self._read.update(path for path in self.unread if any(map(_was_read, self._twins[path])))

    def _arm(self, path: str, file: str) -> None:
        os.utime(file, ns=(0, os.stat(file).st_mtime_ns))
        if self._inotify:
            from inotify_simple import flags

            self._inotify.read(timeout=0)
            self._handles[self._inotify.add_watch(file, flags.OPEN | flags.ONESHOT)] = path

    @property
    def unread(self) -> list[str]:
        return sorted(self._twins.keys() - self._read)


def _was_read(file: str) -> bool:
    """One that was replaced or removed has been dealt with too."""
    with suppress(OSError):
        return os.lstat(file).st_atime_ns != 0
    return True


def _keeps_access_times(directory: str) -> bool:
    with open(path := f"{directory}/access-time", "w+b", buffering=0) as file:
        file.write(b"?")
        os.utime(path, ns=(0, os.stat(path).st_mtime_ns))
        os.pread(file.fileno(), 1, 0)
        return _was_read(path)

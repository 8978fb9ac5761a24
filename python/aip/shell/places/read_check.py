"""Tells which files a run has read, in any language.

Access times can be off, and miss a file that is cloned. inotify is Linux's alone, and before 6.5 it
misses what is opened through an overlay. So either one counts.
"""

import os
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress


class ReadCheck:
    """`twins` has, for each watched path, the files that stand for it."""

    def __init__(self, twins: Mapping[str, Sequence[str]]) -> None:
        self._twins = dict(twins)
        self.passed_over: set[str] = set()
        """The tests used another version of these, whoever else has read them."""

    @property
    def unread(self) -> list[str]:
        return sorted(self.passed_over.union(self._twins))

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Only reads inside such a block count."""
        files = [file for twins in self._twins.values() for file in twins]
        for file in files:
            with suppress(FileNotFoundError):
                os.utime(file, ns=(0, os.stat(file).st_mtime_ns))
        with _opened_among(files) as opened:
            yield
        self._twins = {
            path: twins
            for path, twins in self._twins.items()
            if opened.isdisjoint(twins) and not any(map(_was_accessed, twins))
        }


def _was_accessed(file: str) -> bool:
    """One that was replaced or removed has been dealt with too."""
    with suppress(OSError):
        return os.lstat(file).st_atime_ns != 0
    return True


@contextmanager
def _opened_among(files: Sequence[str]) -> Iterator[set[str]]:
    """The set is filled when the block ends."""
    opened: set[str] = set()
    inotify, handles = None, {}
    if files and sys.platform == "linux":
        from inotify_simple import INotify, flags

        with suppress(OSError):
            inotify = INotify()
            for file in files:
                handles[inotify.add_watch(file, flags.OPEN | flags.ONESHOT)] = file
    try:
        yield opened
        events = inotify.read(timeout=0) if inotify else ()
        opened.update(handles[event.wd] for event in events if event.wd in handles)
    finally:
        if inotify:
            # Closing waits some ten milliseconds for the kernel.
            threading.Thread(target=inotify.close, daemon=True).start()

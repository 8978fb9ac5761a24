"""The pass that finds which cached stamps went stale, on native threads.

This module imports almost nothing: the CLI starts the pass here before it loads anything else.
"""

import os
import time

from aip.shell.store.layout import Layout, discover
from aip.shell.system import engine, lock
from aip.shell.workspace import stamps
from aip.shell.workspace.stamps import StampCache

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

_HEAD_START_SECONDS = 1.0


class StatPass:
    """Under way from the start: over every cached directory, or those that a watcher points to."""

    def __init__(self, root: str, cache: StampCache, watch: str | None) -> None:
        self.root, self.cache, self.started = root, cache, time.monotonic()
        self.token = ""
        self.unwatched: set[str] = set()
        self.paths = list(cache.directories)
        self.complete = True
        fd = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            if watch and os.path.exists(watch + "/socket"):
                self._narrow(watch, fd)
            self.check = engine.Check(fd, self.paths, [cache.directories[p] for p in self.paths])
        finally:
            os.close(fd)

    def _narrow(self, watch: str, root: int) -> None:
        from aip.shell.workspace.watch.client import changes

        cache = self.cache
        token, touched, replaced = changes(watch, root, cache.token, sorted(cache.unwatched))
        self.complete = touched is None
        if token and touched is None:
            # The token is from another epoch. Watch everything first, then check everything.
            token, touched, replaced = changes(watch, root, token, sorted(self.paths))
        if touched is None:
            return
        self.token = token
        if prefixes := tuple(f"{path}/" for path in replaced):
            self.unwatched = {path for path in self.paths if f"{path}/".startswith(prefixes)}
        if not self.complete:
            suspects = {*touched, *self.unwatched, *cache.unwatched, *cache.unsettled}
            self.paths = [path for path in suspects if path in cache.directories]


_head_starts: dict[str, tuple[int, StatPass]] = {}


def start_early(directory: str, first: Callable[[Iterable[str]], object] | None = None) -> None:
    """Starts nothing while a writer holds the workspace, and may be rewriting files. One that comes
    later commits before it rewrites any, which the size of the packs will show. `first` is given
    the directories before the pass looks at them."""
    try:
        if layout := discover(directory):
            packed = layout.packed_bytes()
            if not lock.is_held(layout.workspace_lock):
                cache = stamps.load(layout.stamps, StampCache())
                if first:
                    first(cache.directories)
                started = StatPass(layout.root, cache, layout.watch)
                _head_starts[layout.private] = packed, started
    except OSError:
        # The command scans for itself, and reports any error that lasts.
        return


def claim_head_start(layout: Layout) -> StatPass | None:
    """The pass that the CLI started, unless it is too old or a writer has been at work since."""
    if layout.private not in _head_starts:
        return None
    packed, started = _head_starts.pop(layout.private)
    recent = time.monotonic() - started.started < _HEAD_START_SECONDS
    return started if recent and layout.packed_bytes() == packed else None

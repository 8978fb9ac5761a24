"""The stamp cache on disk, and the stat pass over it.

The cache may make a scan faster and never changes its answer, so any doubt discards it. This
module imports almost nothing: the CLI starts the stat pass here before it loads anything else.
"""

import fcntl
import marshal
import os
import time
from itertools import compress
from operator import is_not

from aip.shell.store.layout import Layout
from aip.shell.system import engine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MAGIC = b"AIP stamps 1\n"
_HEADER = len(_MAGIC) + 8
_RECENT = ".recent"
_MOST_AMENDED = 32
"""The whole cache is written again once one directory in this many has changed."""
_UNSAVED = ("headers", "whole")
_PLAIN = 2
"""The last version of marshal that does not track references, which is slow."""
_HEAD_START_SECONDS = 1.0


class Cache:
    """What the last scan saw. The files' hashes are those of the stored tree `anchor`, as amended
    by `overlay`; `scope` says under which rules the listings were filtered, and
    `refusable_links` that they hold links which those rules alone would refuse."""

    def __init__(self) -> None:
        self.directories: dict[str, tuple[bytes, bytes, bytes, bytes]] = {}
        self.anchor = ""
        self.overlay: list[tuple[str, tuple[Any, ...] | None]] = []
        self.scope = ""
        self.refusable_links = False
        self.token = ""
        self.unsettled: set[str] = set()
        self.unwatched: set[str] = set()
        self.headers = (b"", b"")
        """Of the two files that it was loaded from or saved to."""
        self.whole = self.directories
        """The directories as the first of those files has them."""


def load(path: str, known: Cache) -> Cache:
    """The cache on disk, or an empty one. `known` saves decoding the same bytes again.

    One file holds the whole cache. A second may amend it, so that a small change is a small write.
    """
    whole, recent = _read(path, _HEADER), _read(path + _RECENT, _HEADER)
    if whole and (whole, recent) == known.headers:
        return known
    cache = Cache()
    recent, fields = _decode(path + _RECENT)
    if whole and whole == known.headers[0] == fields.get("amends"):
        cache.whole = known.whole
    else:
        whole, older = _decode(path)
        vars(cache).update(older)
        cache.whole = cache.directories
    if whole and fields.pop("amends", None) == whole:
        vars(cache).update(fields)
        cache.directories = cache.whole | cache.directories
        for removed in vars(cache).pop("removed"):
            del cache.directories[removed]
    cache.headers = whole, recent
    return cache


def _read(path: str, size: int = -1) -> bytes:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            return file.read(size) or b""
    except OSError:
        return b""


def _decode(path: str) -> "tuple[bytes, dict[str, Any]]":
    content = _read(path)
    header, body = content[:_HEADER], memoryview(content)[_HEADER:]
    sound = header == _MAGIC + engine.checksum(content, _HEADER)
    return (header, marshal.loads(body)) if sound else (b"", {})


def save(path: str, cache: Cache) -> None:
    """The caller holds the lock that guards the temporary name."""
    fields = {name: value for name, value in vars(cache).items() if name not in _UNSAVED}
    now, whole, header = cache.directories, cache.whole, cache.headers[0]
    changed = dict(compress(now.items(), map(is_not, now.values(), map(whole.get, now))))
    if len(changed) < len(whole) // _MOST_AMENDED and header and header == _read(path, _HEADER):
        fields |= {"directories": changed, "removed": list(whole.keys() - now), "amends": header}
        cache.headers = header, _write(path + _RECENT, fields)
    else:
        discard(path)
        cache.headers, cache.whole = (_write(path, fields), b""), now


def discard(path: str) -> None:
    for each in (path + _RECENT, path):
        if os.path.lexists(each):
            os.unlink(each)


def _write(path: str, fields: "dict[str, Any]") -> bytes:
    body, temporary = marshal.dumps(fields, _PLAIN), path + ".new"
    header = _MAGIC + engine.checksum(body, 0)
    try:
        with open(temporary, "wb") as file:
            file.write(header)
            file.write(body)
        # Renaming over a file makes ext4 flush it first, which a disposable file does not need.
        if os.path.lexists(path):
            os.unlink(path)
        os.rename(temporary, path)
    except OSError:
        if os.path.isfile(temporary):
            os.unlink(temporary)
        raise
    return header


class Sweep:
    """A stat pass under way: over every cached directory, or those that a watcher points to."""

    def __init__(self, root: str, cache: Cache, watch: str | None) -> None:
        self.root, self.cache, self.started = root, cache, time.monotonic()
        self.token = ""
        self.unwatched: set[str] = set()
        self.paths = list(cache.directories)
        self.complete = True
        fd = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
        try:
            if watch and os.path.exists(watch + "/socket"):
                self._narrow(watch, fd)
            cached = list(map(cache.directories.__getitem__, self.paths))
            self.check = engine.Check(fd, self.paths, cached)
        finally:
            os.close(fd)

    def _narrow(self, watch: str, root: int) -> None:
        from aip.shell.workspace.watch.client import changes

        cache = self.cache
        answer = changes(watch, root, cache.token, sorted(cache.unwatched))
        if answer and answer[1] is None:
            # The token is from another epoch. Watch everything first, then check everything.
            answer = changes(watch, root, answer[0], sorted(self.paths))
        elif answer:
            self.complete = False
        if not answer or answer[1] is None:
            return
        self.token, touched, replaced = answer[0], answer[1], tuple(f"{p}/" for p in answer[2])
        if replaced:
            self.unwatched = {path for path in self.paths if f"{path}/".startswith(replaced)}
        if not self.complete:
            suspects = {*touched, *self.unwatched, *cache.unwatched, *cache.unsettled}
            self.paths = [path for path in suspects if path in cache.directories]


_head_start: list[tuple[Layout, int, Sweep]] = []


def start_early(layout: Layout) -> None:
    """Raises `OSError` if a writer holds the lock, and may be rewriting files. One that comes later
    commits before it rewrites any, which the size of the packs will show."""
    packed = layout.packed_bytes()
    with open(os.open(layout.lock, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as lock:
        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    sweep = Sweep(layout.root, load(layout.stamps, Cache()), layout.watch)
    _head_start.append((layout, packed, sweep))


def claim_head_start(root: str) -> Sweep | None:
    """The pass that the CLI started, unless it is too old or a writer has been at work since."""
    if not _head_start or _head_start[0][0].root != root:
        return None
    layout, packed, sweep = _head_start.pop()
    recent = time.monotonic() - sweep.started < _HEAD_START_SECONDS
    return sweep if recent and layout.packed_bytes() == packed else None

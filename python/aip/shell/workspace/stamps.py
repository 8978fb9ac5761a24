"""The stamp cache on disk.

The cache may make a scan faster and never changes its answer, so any doubt discards it. This
module imports almost nothing: the CLI loads the cache before anything else.
"""

import marshal
import os

from aip.shell.system import engine

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from aip.core.model.ids import TreeId
    from aip.shell.workspace.listings import CachedDirectory

_RECENT = ".recent"
_MAGIC = b"AIP stamps 3\n"
_HEADER = len(_MAGIC) + 8
_MOST_AMENDED = 32
"""The whole cache is written again once one directory in this many has changed."""
_UNSAVED = ("whole_header", "recent_header", "whole")
_PLAIN = 2
"""The last version of marshal that does not track references, which is slow."""


class StampCache:
    """What the last scan saw. The files' hashes are those of the stored tree `anchor`, as amended
    by `overlay`; `scope` says under which rules the listings were filtered, and
    `refusable_links` that they hold links which those rules alone would refuse."""

    def __init__(self) -> None:
        self.directories: dict[str, CachedDirectory] = {}
        self.anchor: TreeId | None = None
        self.overlay: list[tuple[str, tuple[Any, ...] | None]] = []
        self.scope = ""
        self.generation = ""
        """The store's. It changes whenever an object may have been lost."""
        self.refusable_links = False
        self.withheld: dict[str, list[str]] = {}
        self.git: dict[str, Any] = {}
        """What `GitFollower` needs, to tell whether Git would still answer as it did."""
        self.token = ""
        self.unsettled: set[str] = set()
        self.unwatched: set[str] = set()
        self.whole_header = self.recent_header = b""
        """Of the two files that it was loaded from or saved to."""
        self.whole = self.directories
        """The directories as the first of those files has them."""


def load(path: str, known: StampCache) -> StampCache:
    """The cache on disk, or an empty one. `known` saves decoding the same bytes again.

    One file holds the whole cache. A second may amend it, so that a small change is a small write.
    """
    whole, recent = _read(path, _HEADER), _read(path + _RECENT, _HEADER)
    if whole and (whole, recent) == (known.whole_header, known.recent_header):
        return known
    cache = StampCache()
    recent, amendment = _decode(path + _RECENT)
    if whole and whole == known.whole_header == amendment.get("amends"):
        cache.whole = known.whole
    else:
        whole, fields = _decode(path)
        vars(cache).update(fields)
        cache.whole = cache.directories
    if whole and amendment.pop("amends", None) == whole:
        removed = amendment.pop("removed")
        vars(cache).update(amendment)
        cache.directories = cache.whole | cache.directories
        for directory in removed:
            del cache.directories[directory]
    cache.whole_header, cache.recent_header = whole, recent
    return cache


def _read(path: str, size: int = -1) -> bytes:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
            return file.read(size) or b""
    except OSError:
        return b""


def _decode(path: str) -> tuple[bytes, dict[str, Any]]:
    content = _read(path)
    header, body = content[:_HEADER], memoryview(content)[_HEADER:]
    sound = header == _MAGIC + engine.checksum(content, _HEADER)
    return (header, marshal.loads(body)) if sound else (b"", {})


def save(path: str, cache: StampCache) -> None:
    """The caller holds the lock that guards the temporary name."""
    fields = {name: value for name, value in vars(cache).items() if name not in _UNSAVED}
    now, whole, header = cache.directories, cache.whole, cache.whole_header
    changed = {path: each for path, each in now.items() if each is not whole.get(path)}
    if len(changed) < len(whole) // _MOST_AMENDED and header and header == _read(path, _HEADER):
        fields |= {"directories": changed, "removed": list(whole.keys() - now), "amends": header}
        cache.recent_header = _write(path + _RECENT, fields)
    else:
        discard(path)
        cache.whole_header, cache.recent_header, cache.whole = _write(path, fields), b"", now


def discard(path: str) -> None:
    for each in (path + _RECENT, path):
        if os.path.lexists(each):
            os.unlink(each)


def _write(path: str, fields: dict[str, Any]) -> bytes:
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

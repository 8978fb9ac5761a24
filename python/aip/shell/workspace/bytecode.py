"""Keeps an interpreter from running the cached bytecode of a file that was replaced.

Python trusts its cache while the source keeps its size and the whole second of its mtime, and the
caches of Ruby and PHP do no better. Dating a file ahead would break Ninja and Meson. So a file that
could pass for an earlier one of the same second waits for the next.
"""

import os
import time
from contextlib import suppress

import msgspec

from aip.core import paths
from aip.core.model.objects import Entry
from aip.shell.system import files

_CACHED = (".py", ".rb", ".php")
_SECOND = 10**9


class _Version(msgspec.Struct, frozen=True, array_like=True):
    id: str
    size: int
    second: int


class RecentSources:
    """The versions replaced within their own second. `path` keeps them between commands."""

    def __init__(self, path: str) -> None:
        self._path, self._changed = path, False
        self._versions: dict[str, list[_Version]] = {}
        with suppress(OSError, ValueError, msgspec.DecodeError), open(path, "rb") as file:
            self._versions = msgspec.json.decode(file.read(), type=dict[str, list[_Version]])

    def replaced(self, path: str, entry: Entry, found: os.stat_result) -> None:
        second = found.st_mtime_ns // _SECOND
        if path.endswith(_CACHED) and second >= time.time_ns() // _SECOND:
            self._versions.setdefault(path, []).append(_Version(entry.id, entry.size, second))
            self._changed = True

    def time_for(self, path: str, entry: Entry) -> int:
        """The present, once it is safe as this file's mtime."""
        twins = [
            v for v in self._versions.get(path, ()) if v.size == entry.size and v.id != entry.id
        ]
        while (now := time.time_ns()) // _SECOND in {version.second for version in twins}:
            time.sleep((_SECOND - now % _SECOND) / _SECOND)
        return now

    def save(self) -> None:
        if self._changed:
            now = time.time_ns() // _SECOND
            recent = {
                path: versions
                for path, versions in self._versions.items()
                if any(version.second >= now for version in versions)
            }
            files.write_disposable(self._path, msgspec.json.encode(recent))


def caches_of(root: str, path: str) -> list[str]:
    """The bytecode that Python has cached for a module."""
    directory, name = paths.split(path)
    cache = paths.join(directory, "__pycache__")
    with suppress(OSError):
        found = os.listdir(f"{root}/{cache}") if name.endswith(".py") else []
        return [f"{cache}/{each}" for each in found if each.startswith(name.removesuffix("py"))]
    return []

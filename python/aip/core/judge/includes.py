"""Follows `#include` lines without knowing the compiler's search path, so it errs toward more."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from posixpath import dirname, join, normpath

from aip.core import paths
from aip.core.judge.products import object_names

_INCLUDE = re.compile(r"""include[ \t]*(["'<])([^"'>\n]+)""")


class Includes:
    """Toward the `targets`, among directories that are given with the names of their files. Angle
    brackets are followed only toward a header: in Linux they lead to 7,000 files."""

    def __init__(
        self,
        targets: Collection[str],
        directories: Iterable[tuple[str, Iterable[str]]],
        read: Callable[[str], str],
    ) -> None:
        self._targets, self._read = targets, read
        self._wants_header = not all(map(object_names, targets))
        self._anywhere = cache(self._search)
        self._holders: dict[str, list[str]] = defaultdict(list)
        self._cleared: set[str] = set()
        for directory, names in [*directories, *((d, [n]) for d, n in map(paths.split, targets))]:
            for name in names:
                self._holders[name].append(directory)

    def lead_to_target(self, names: Iterable[str]) -> bool:
        """Whether a file with one of these names is a target, or includes one at any depth."""
        pending, reached = {path for name in names for path in self._anywhere(name)}, set[str]()
        while pending := pending - reached - self._cleared:
            if not pending.isdisjoint(self._targets):
                return True
            reached |= pending
            pending = {found for path in pending for found in self._included_by(path)}
        self._cleared |= reached
        return False

    def _included_by(self, path: str) -> Iterator[str]:
        for mark, written in _INCLUDE.findall(self._read(path)):
            directory, name = paths.split(beside := normpath(join(dirname(path), written)))
            if mark != "<" and directory in self._holders.get(name, ()):
                yield beside
            elif mark != "<" or self._wants_header:
                yield from self._anywhere(written)

    def _search(self, written: str) -> list[str]:
        above, name = paths.split(written.rpartition("./")[2])
        holders = self._holders.get(name, ())
        return [
            paths.join(at, name) for at in holders if not above or f"/{at}".endswith(f"/{above}")
        ]

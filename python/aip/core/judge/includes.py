"""Follows `#include` lines without knowing the compiler's search path, so it errs toward more."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from aip.core import paths
from aip.core.model.ids import ObjectId
from aip.core.model.trees import Contents

_INCLUDE = re.compile(r'include[ \t]*["<\']([^">\'\n]+)')


class Includes:
    """Among the files of these directories. `read` gives the contents of several."""

    def __init__(
        self,
        directories: Iterable[tuple[str, Contents]],
        read: Callable[[Sequence[ObjectId]], Iterable[bytes]],
    ) -> None:
        self._read = read
        self._named: dict[str, list[tuple[str, ObjectId]]] = defaultdict(list)
        self._included: dict[str, set[str]] = {}
        for directory, contents in directories:
            for entry in contents.files:
                self._named[entry.name].append((directory, entry.id))

    def reached_from(self, names: Iterable[str]) -> set[str]:
        """The files with these names, and all that those include."""
        reached: set[str] = set()
        asked, pending = set(), set(names)
        while pending:
            asked |= pending
            found = dict(file for name in pending for file in self._matching(name))
            new = [path for path in found if path not in self._included]
            for path, text in zip(new, self._read([found[path] for path in new]), strict=True):
                self._included[path] = set(_INCLUDE.findall(text.decode(errors="replace")))
            reached.update(found)
            pending = {name for path in found for name in self._included[path]} - asked
        return reached

    def _matching(self, written: str) -> Iterator[tuple[str, ObjectId]]:
        above, name = paths.split(written.rpartition("./")[2])
        for directory, identity in self._named.get(name, ()):
            if not above or f"/{directory}".endswith(f"/{above}"):
                yield paths.join(directory, name), identity

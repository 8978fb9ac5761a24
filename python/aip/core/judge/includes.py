"""Follows `#include` lines without knowing the compiler's search path, so it errs toward more."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from posixpath import dirname, join, normpath

from aip.core import paths
from aip.core.judge.products import object_names

_INCLUDE = re.compile(r"""include[ \t]*(["'<])([^"'>\n]+)""")
_WORD = re.compile(r"[A-Za-z_]\w*")
_DEFINITION = re.compile(r"^(?!static)(?:\w[^\n(;=]*?)?\b(\w+)\s*\([^;{]*\{", re.MULTILINE)


def _names_in(symbols: Iterable[str]) -> set[str]:
    """C++ puts each name after its length, and a copy of a function has an ending."""
    text = "\0".join(symbols)
    mangled = (text[n.end() : n.end() + int(n[0])] for n in re.finditer(r"\d{1,3}", text))
    return {*re.findall(r"(?<![^\0])\w+", text), *mangled}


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

    def lead_to_target(self, names: Collection[str], symbols: Collection[str] = ()) -> bool:
        """Whether a file with one of these names is a target, or includes one at any depth. The
        `symbols` of the program that was made of them tell files of one name apart."""
        if not self._reach_target({path for name in names for path in self._anywhere(name)}):
            return False
        linked = _names_in(symbols)
        return self._reach_target({p for n in names for p in self._in_program(n, linked)})

    def _in_program(self, name: str, symbols: set[str]) -> list[str]:
        """A file is out if a namesake is surely in, and no word of its own is among the symbols."""
        if len(found := set(self._anywhere(name))) < 2:
            return list(found)
        texts = {path: self._read(path) for path in found}
        words = {path: symbols.intersection(_WORD.findall(text)) for path, text in texts.items()}
        counts = Counter(word for each in words.values() for word in each)
        own = {path: {word for word in each if counts[word] == 1} for path, each in words.items()}
        is_one_in = any(own[p].intersection(_DEFINITION.findall(texts[p])) for p in found)
        return [p for p in found if own[p] or not (is_one_in and texts[p])]

    def _reach_target(self, pending: set[str]) -> bool:
        reached: set[str] = set()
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

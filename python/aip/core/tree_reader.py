"""Parses the trees of a history, in which each mostly repeats the entries of another."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import compress, count
from operator import not_
from typing import cast

from aip.core import validity
from aip.core.errors import AipError
from aip.core.objects import Entry, Tree

_START, _BETWEEN, _END = b'{"entries":[[', b"],[", b']],"type":"tree","version":1}'
_MOST_KNOWN = 250_000
_END_BYTES = 80


class TreeReader:
    """Accepts exactly what `validity.parse` does, but decodes and checks an entry about once.

    A tree's bytes are cut at each `],[`. A piece is known if it was a whole entry of a valid tree.
    A name may hold those characters too: then there are more pieces than entries, and none is kept.
    """

    def __init__(self) -> None:
        self._known: dict[bytes, Entry] = {}
        self._ends: set[bytes] = set()

    def read(self, identity: str, data: bytes) -> tuple[Tree, Sequence[Entry]]:
        """The tree, and among its entries at least those that no earlier tree had."""
        framed = self._resembles_another(data) and data.startswith(_START) and data.endswith(_END)
        pieces = data[len(_START) : -len(_END)].split(_BETWEEN) if framed else []
        entries = list(map(self._known.get, pieces))
        if any(entries):
            with suppress(AipError, ValueError):
                return self._complete(identity, pieces, entries)
        tree = validity.parse(identity, data, Tree)
        if len(pieces) == len(tree.entries):
            self._learn(pieces, tree.entries)
        return tree, tree.entries

    def _resembles_another(self, data: bytes) -> bool:
        """Most directories have one version, and remembering those would only cost."""
        ends = data[:_END_BYTES], data[-_END_BYTES:]
        resembles = not self._ends.isdisjoint(ends)
        self._ends.update(ends)
        return resembles

    def _complete(
        self, identity: str, pieces: list[bytes], entries: list[Entry | None]
    ) -> tuple[Tree, Sequence[Entry]]:
        gaps = list(compress(count(), map(not_, entries)))
        unknown = [pieces[gap] for gap in gaps]
        alone = _START + _BETWEEN.join(unknown) + _END
        new = validity.parse(identity, alone, Tree).entries if unknown else ()
        for gap, entry in zip(gaps, new, strict=True):
            entries[gap] = entry
        tree = Tree(cast("tuple[Entry, ...]", tuple(entries)))
        validity.check_arrangement(tree)
        self._learn(unknown, new)
        return tree, new

    def _learn(self, pieces: list[bytes], entries: Sequence[Entry]) -> None:
        if len(self._known) > _MOST_KNOWN:
            self._known.clear()
        self._known.update(zip(pieces, entries, strict=True))

"""Parses the trees of a history, in which each mostly repeats the entries of another."""

from collections.abc import Sequence
from itertools import compress, count
from operator import ne, not_
from typing import cast

from aip.core.errors import AipError
from aip.core.model import validity
from aip.core.model.objects import Entry, Tree

_START, _BETWEEN, _END = b'{"entries":[[', b"],[", b']],"type":"tree","version":1}'
_END_BYTES = 80
_MOST_KNOWN = 500_000

_Pieces = tuple[list[bytes], Sequence[Entry]]
"""A valid tree's bytes, cut into its entries, and those entries."""


class TreeReader:
    """Accepts exactly what `validity.parse` does, but skips the entries that a tree shares with the
    last one that began or ended alike, which is usually another version of the same directory.

    A tree's bytes are cut at each `],[`. A name may hold those characters too: then there are more
    pieces than entries, and none is kept.
    """

    def __init__(self) -> None:
        self._alike: dict[bytes, _Pieces | None] = {}
        self._known = 0

    def read(self, identity: str, data: bytes) -> tuple[Tree, Sequence[Entry]]:
        """The tree, and among its entries at least those that no earlier tree had."""
        alike, head, tail = self._alike, data[:_END_BYTES], data[-_END_BYTES:]
        # Most directories have one version, and cutting those up would only cost.
        worth_cutting = head in alike or tail in alike
        framed = worth_cutting and data.startswith(_START) and data.endswith(_END)
        pieces = data[len(_START) : -len(_END)].split(_BETWEEN) if framed else []
        other = pieces and (alike.get(tail) or alike.get(head))
        if not (found := other and _amend(identity, pieces, other)):
            tree = validity.parse(identity, data, Tree)
            found = tree, tree.entries
        if not (alike.get(head) and alike.get(tail)):
            self._known += len(pieces)
        if self._known > _MOST_KNOWN:
            self._alike, self._known = {}, 0
        entries = found[0].entries
        alike[head] = alike[tail] = (pieces, entries) if 0 < len(pieces) == len(entries) else None
        return found


def _amend(
    identity: str, pieces: list[bytes], other: _Pieces
) -> tuple[Tree, Sequence[Entry]] | None:
    """None on any doubt, so that the plain parse decides."""
    entries: list[Entry | None]
    if len(pieces) == len(other[0]):
        entries, unknown = list(other[1]), map(ne, pieces, other[0])
    else:
        entries = list(map(dict(zip(*other, strict=True)).get, pieces))
        unknown = map(not_, entries)
    gaps = list(compress(count(), unknown))
    try:
        alone = _START + _BETWEEN.join([pieces[gap] for gap in gaps]) + _END
        new = validity.parse(identity, alone, Tree).entries if gaps else ()
        for gap, entry in zip(gaps, new, strict=True):
            entries[gap] = entry
        tree = Tree(cast("tuple[Entry, ...]", tuple(entries)))
        validity.check_arrangement(tree)
    except (AipError, ValueError):
        return None
    return tree, new

"""Parses the trees of a history, remembering the last version of each directory."""

from collections.abc import Sequence

from aip.core.model import tree_versions, validity
from aip.core.model.ids import ObjectId
from aip.core.model.objects import Entry, Tree
from aip.core.model.tree_versions import Version

_END_BYTES = 80
_MOST_KNOWN = 500_000


class TreeReader:
    """Accepts exactly what `validity.parse` does, but skips the entries that a tree shares with the
    last one that began or ended alike, which is usually another version of the same directory."""

    def __init__(self) -> None:
        self._alike: dict[bytes, Version | None] = {}
        self._known = 0

    def read(self, identity: ObjectId, data: bytes) -> tuple[Tree, Sequence[Entry]]:
        """The tree, and among its entries at least those that no earlier tree had."""
        alike, head, tail = self._alike, data[:_END_BYTES], data[-_END_BYTES:]
        # Most directories have one version, and cutting those up would only cost.
        pieces = tree_versions.cut(data) if head in alike or tail in alike else ()
        other = alike.get(tail) or alike.get(head)
        if pieces and other and (found := tree_versions.parse_beside(identity, pieces, other)):
            tree, new = found
        else:
            tree = validity.parse(identity, data, Tree)
            new = tree.entries
        if not (alike.get(head) and alike.get(tail)):
            self._known += len(pieces)
        if self._known > _MOST_KNOWN:
            self._alike, self._known = {}, 0
        usable = 0 < len(pieces) == len(tree.entries)
        alike[head] = alike[tail] = Version(pieces, tree.entries) if usable else None
        return tree, new

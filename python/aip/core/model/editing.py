"""Edits a Merkle tree. The result is the new trees, and nothing that was there changes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import groupby

from msgspec import Struct

from aip.core import limits, paths
from aip.core.model import encoding, validity
from aip.core.model.encoding import Encoded
from aip.core.model.ids import ObjectId, TreeId
from aip.core.model.objects import Entry, Tree, TreePage
from aip.core.model.trees import (
    BY_NAME,
    Edits,
    Trees,
    all_entries,
    child,
    name_hash,
    page_tree,
    pages_of,
    root_entry,
    tree_at,
)
from aip.core.model.validity import PAGE_NAMES

_Changes = Mapping[str, Entry | None]


class NewTrees(Struct, frozen=True):
    """`made` are the trees that `root` needs beyond those that were edited."""

    root: TreeId
    made: tuple[Encoded[Tree], ...] = ()


def edit(trees: Trees, root: TreeId, edits: Edits) -> NewTrees:
    """A file replaces a directory, and the reverse."""
    found, builder = _affected(trees, root, edits), _Builder(trees)
    rebuilt: dict[str, dict[str, Entry | None]] = defaultdict(dict)
    for path in sorted(found, key=len, reverse=True):
        changes = edits.get(path, {})
        if below := rebuilt.pop(path, None):
            changes = {**changes, **{name: e or changes.get(name) for name, e in below.items()}}
        tree = builder.edited(tree_at(trees, found[path]), changes, "", {})
        identity, size = builder.add(tree), validity.size(tree)
        parent, name = paths.split(path)
        if size:
            rebuilt[parent][name] = Entry(name=name, kind="dir", id=identity, size=size)
        elif found[path]:
            rebuilt[parent][name] = None
    if size > limits.STATE_PATHS:
        raise limits.exceeded("the number of paths", limits.STATE_PATHS, "in one state")
    return NewTrees(identity, builder.needed_by(identity))


def _affected(trees: Trees, root: TreeId, edits: Edits) -> dict[str, Entry | None]:
    """Each edited directory and those above it, with its entry if it exists."""
    found: dict[str, Entry | None] = {"": root_entry(trees, root)}
    wanted = {""}
    for directory in edits:
        wanted.update(paths.descent(directory, wanted))
    for _, level in groupby(sorted(wanted - {""}, key=paths.depth), key=paths.depth):
        existing = []
        for path in level:
            parent, name = paths.split(path)
            entry = child(trees, found[parent], name)
            found[path] = None
            if entry and entry.kind == "dir":
                found[path] = entry
                existing.append(entry.id)
        trees.expect(existing)
    return found


class _Builder:
    """The trees of one call of `edit`: those that it was given, and those that it has made."""

    def __init__(self, given: Trees) -> None:
        self._given = given
        self._made: dict[ObjectId, Encoded[Tree]] = {}

    def expect(self, identities: Iterable[ObjectId]) -> None:
        self._given.expect(identity for identity in identities if identity not in self._made)

    def tree(self, identity: ObjectId) -> Tree:
        return self._made[identity].value if identity in self._made else self._given.tree(identity)

    def size(self, identity: ObjectId) -> int:
        return validity.size(self.tree(identity))

    def page(self, page: TreePage, prefix: str) -> Tree:
        return self.tree(page.id) if page.id in self._made else self._given.page(page, prefix)

    def add(self, tree: Tree) -> TreeId:
        made = encoding.encoded(tree)
        self._made[made.id] = made
        return TreeId(made.id)

    def edited(self, tree: Tree, changes: _Changes, prefix: str, hashes: Mapping[str, str]) -> Tree:
        """`hashes` has the `name_hash` of the names for which it is known already."""
        if not tree.pages:
            changes = {**{entry.name: entry for entry in tree.entries}, **changes}
            entries = [entry for entry in changes.values() if entry]
            if len(entries) <= PAGE_NAMES:
                return _leaf(entries)
        hashes = {name: hashes.get(name) or name_hash(name) for name in changes}
        groups: dict[str, dict[str, Entry | None]] = defaultdict(dict)
        for name, entry in changes.items():
            groups[hashes[name][len(prefix)]][name] = entry
        pages = pages_of(tree)
        for digit, group in groups.items():
            at = prefix + digit
            part = self.edited(page_tree(self, pages.pop(digit, None), at), group, at, hashes)
            if names := validity.name_count(part):
                pages[digit] = TreePage(
                    digit=digit, id=self.add(part), names=names, size=validity.size(part)
                )
        split = Tree(pages=tuple(pages[digit] for digit in sorted(pages)))
        if validity.name_count(split) > PAGE_NAMES:
            return split
        return _leaf(all_entries(self, split, prefix))

    def needed_by(self, root: TreeId) -> tuple[Encoded[Tree], ...]:
        """Leaves out emptied directories, and pages that were merged again."""
        needed: dict[ObjectId, Encoded[Tree]] = {}
        pending: list[ObjectId] = [root]
        while pending:
            identity = pending.pop()
            if identity in self._made and identity not in needed:
                needed[identity] = made = self._made[identity]
                pending += [entry.id for entry in made.value.entries if entry.kind == "dir"]
                pending += [page.id for page in made.value.pages]
        return tuple(needed.values())


def _leaf(entries: Iterable[Entry]) -> Tree:
    return Tree(entries=tuple(sorted(entries, key=BY_NAME)))

"""A state's path map as a Merkle tree: look-up, traversal and comparison.

A large directory is a trie on the hashes of its names, so its pages depend on its contents alone,
and an edit rewrites a few small pages. Nothing here recurses on the depth of a path.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Protocol

from blake3 import blake3
from msgspec import Struct

from aip.core import paths
from aip.core.model import encoding, validity
from aip.core.model.ids import ObjectId, TreeId
from aip.core.model.objects import Entry, Tree, TreePage

Delta = tuple[str, Entry | None, Entry | None]
"""A file's path, and its entries before and after."""

Edits = Mapping[str, Mapping[str, Entry | None]]
"""By directory and name: a file's new entry, or None if it is gone."""

EMPTY = Tree()
EMPTY_ID = TreeId(encoding.identify(EMPTY))
BY_NAME = attrgetter("name")
_HASH_DIGITS = 16


class Contents(Struct, frozen=True):
    files: Sequence[Entry]
    subdirectories: Sequence[str]


class Trees(Protocol):
    """Trees by ID, to read. An ID names its content, so no answer ever changes."""

    def expect(self, identities: Iterable[ObjectId]) -> None:
        """Says that these are wanted next, so that they can be fetched together."""

    def tree(self, identity: ObjectId) -> Tree: ...

    def size(self, identity: ObjectId) -> int:
        """`validity.size` of that tree."""

    def page(self, page: TreePage, prefix: str) -> Tree:
        """The page's tree, which has passed `check_page`."""


def find(trees: Trees, root: TreeId, path: str) -> Entry | None:
    entry: Entry | None = root_entry(trees, root)
    for name in path.split("/"):
        entry = child(trees, entry, name)
    return entry


def entries_at(trees: Trees, root: TreeId, directory: str) -> Sequence[Entry]:
    entry = find(trees, root, directory) if directory else root_entry(trees, root)
    return all_entries(trees, tree_at(trees, entry), "")


def directories(trees: Trees, root: TreeId) -> Iterator[tuple[str, Contents]]:
    """Every directory with its contents, each after its parent."""
    return directories_below(trees, "", root_entry(trees, root))


def directories_below(trees: Trees, top: str, entry: Entry) -> Iterator[tuple[str, Contents]]:
    level = [(top, entry)]
    while level:
        trees.expect(entry.id for _, entry in level)
        below = []
        for path, directory in level:
            entries = all_entries(trees, tree_at(trees, directory), "")
            _check_paths(path, entries)
            inner = [entry for entry in entries if entry.kind == "dir"]
            below += [(paths.join(path, entry.name), entry) for entry in inner]
            files = [entry for entry in entries if entry.kind != "dir"] if inner else entries
            yield path, Contents(files, [entry.name for entry in inner])
        level = below


def diff(trees: Trees, old: TreeId, new: TreeId) -> Iterator[Delta]:
    """The files that differ, in the order of their paths' bytes. Equal subtrees are skipped."""
    if old == new:
        return
    pending: list[Delta] = [("", root_entry(trees, old), root_entry(trees, new))]
    while pending:
        delta = path, before, after = pending.pop()
        if path and path[-1] != "/":
            yield delta
            continue
        steps = _steps(trees, path, before, after)
        if below := [step for step in steps if step[0][-1] == "/"]:
            trees.expect(entry.id for _, *sides in below for entry in sides if entry)
            first = steps.index(below[0])
            pending += reversed(steps[first:])
            steps = steps[:first]
        yield from steps


def edits_from(files: Iterable[tuple[str, Entry | None]]) -> Edits:
    edits: dict[str, dict[str, Entry | None]] = {}
    for path, entry in files:
        directory, name = paths.split(path)
        edits.setdefault(directory, {})[name] = entry
    return edits


def root_entry(trees: Trees, identity: TreeId) -> Entry:
    root = Entry(name="", kind="dir", id=identity, size=trees.size(identity))
    if child(trees, root, paths.STORE_DIR):
        raise validity.invalid(identity, f"it records a top-level {paths.STORE_DIR}")
    return root


def tree_at(trees: Trees, entry: Entry | None) -> Tree:
    """The tree of a directory's entry. Anything else counts as an empty directory."""
    if entry is None or entry.kind != "dir":
        return EMPTY
    if trees.size(entry.id) != entry.size or (entry.name and not entry.size):
        raise validity.invalid(entry.id, "it is empty, or not of the size its parent states")
    return trees.tree(entry.id)


def child(trees: Trees, directory: Entry | None, name: str) -> Entry | None:
    tree, prefix = tree_at(trees, directory), ""
    while tree.pages:
        prefix = name_hash(name)[: len(prefix) + 1]
        tree = page_tree(trees, pages_of(tree).get(prefix[-1]), prefix)
    at = bisect_left(tree.entries, name, key=BY_NAME)
    if at < len(tree.entries) and tree.entries[at].name == name:
        return tree.entries[at]
    return None


def all_entries(trees: Trees, tree: Tree, prefix: str) -> Sequence[Entry]:
    """The entries of a tree, or of all its pages."""
    if not tree.pages:
        return tree.entries
    trees.expect(page.id for page in tree.pages)
    entries: list[Entry] = []
    for page in tree.pages:
        entries += all_entries(trees, trees.page(page, prefix + page.digit), prefix + page.digit)
    return entries


def name_hash(name: str) -> str:
    """The digits that place a name among pages."""
    return blake3(name.encode()).hexdigest(_HASH_DIGITS // 2)


def pages_of(tree: Tree) -> dict[str, TreePage]:
    return {page.digit: page for page in tree.pages}


def page_tree(trees: Trees, page: TreePage | None, prefix: str) -> Tree:
    return trees.page(page, prefix) if page else EMPTY


def check_page(page: TreePage, prefix: str, tree: Tree) -> None:
    placed = all(name_hash(entry.name).startswith(prefix) for entry in tree.entries)
    sized = (validity.name_count(tree), validity.size(tree)) == (page.names, page.size)
    if not placed or not sized or (tree.pages and len(prefix) >= _HASH_DIGITS):
        raise validity.invalid(page.id, "it does not fit its place among the pages")


def _steps(trees: Trees, path: str, before: Entry | None, after: Entry | None) -> list[Delta]:
    """What differs in one directory. A subdirectory's path ends in "/", which puts it where its
    files' paths sort."""
    left, right = _differing(trees, tree_at(trees, before), tree_at(trees, after), "")
    _check_paths(path[:-1], right)
    olds, news = _by_path(path, left), _by_path(path, right)
    if not olds:
        return [(key, None, news[key]) for key in sorted(news)]
    steps = [(key, olds.get(key), news.get(key)) for key in sorted(olds | news)]
    return [(key, old, new) for key, old, new in steps if old != new]


def _by_path(prefix: str, entries: Iterable[Entry]) -> dict[str, Entry]:
    return {f"{prefix}{e.name}/" if e.kind == "dir" else prefix + e.name: e for e in entries}


def _differing(
    trees: Trees, old: Tree, new: Tree, prefix: str
) -> tuple[Sequence[Entry], Sequence[Entry]]:
    """The entries of two directories, less those that they are seen to share."""
    if old.entries and len(old.entries) == len(new.entries):
        pairs = zip(old.entries, new.entries, strict=True)
        unequal = [(one, other) for one, other in pairs if one is not other and one != other]
        return [one for one, _ in unequal], [other for _, other in unequal]
    if not (old.pages and new.pages):
        return all_entries(trees, old, prefix), all_entries(trees, new, prefix)
    olds, news = pages_of(old), pages_of(new)
    left: list[Entry] = []
    right: list[Entry] = []
    for digit in olds.keys() | news.keys():
        if olds.get(digit) != news.get(digit):
            at = prefix + digit
            one, other = (
                page_tree(trees, olds.get(digit), at),
                page_tree(trees, news.get(digit), at),
            )
            gone, come = _differing(trees, one, other, at)
            left += gone
            right += come
    return left, right


def _check_paths(directory: str, entries: Sequence[Entry]) -> None:
    if entries:
        paths.check_limits(paths.join(directory, max(map(BY_NAME, entries), key=len)))

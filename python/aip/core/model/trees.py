"""A state's path map as a Merkle tree: look-up, traversal, comparison and editing.

A large directory is a trie on the hashes of its names, so its pages depend on its contents alone,
and an edit rewrites a few small pages. Nothing here recurses on the depth of a path.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import compress, groupby
from operator import attrgetter, ne

from blake3 import blake3

from aip.core import limits, paths
from aip.core.model import encoding, validity
from aip.core.model.objects import Entry, Page, Tree
from aip.core.model.validity import PAGE_NAMES

Edits = dict[str, dict[str, Entry | None]]
"""By directory and name: a file's new entry, or None if it is gone."""

Delta = tuple[str, Entry | None, Entry | None]
"""A file's path, and its entries before and after."""

Contents = tuple[list[Entry], list[str]]
"""A directory's files, and the names of its subdirectories."""

EMPTY = Tree()
EMPTY_ID = encoding.identify(EMPTY)
_BY_NAME = attrgetter("name")


class _NameHashes(dict[str, str]):
    def __missing__(self, name: str) -> str:
        self[name] = digits = blake3(name.encode()).hexdigest(8)
        return digits


class Forest:
    """Trees by ID: those that `load` can fetch, and drafts made here and not yet stored."""

    def __init__(self, load: Callable[[list[str]], Iterable[Tree]]) -> None:
        self._load = load
        self._trees: dict[str, Tree] = {EMPTY_ID: EMPTY}
        self._drafts: dict[str, bytes] = {EMPTY_ID: encoding.encode(EMPTY)}
        self._sizes: dict[str, int] = {}
        self._fitting: set[tuple[Page, str]] = set()

    def remember(self, trees: Mapping[str, Tree]) -> None:
        self._trees.update(trees)

    def forget(self) -> None:
        """Let go of loaded trees, so that a long traversal holds a bounded number."""
        self._trees = {identity: self._trees[identity] for identity in self._drafts}
        self._sizes, self._fitting = {}, set()

    def fetch(self, identities: Iterable[str]) -> None:
        missing = list({identity for identity in identities if identity not in self._trees})
        if missing:
            self._trees.update(zip(missing, self._load(missing), strict=True))

    def find(self, root: str, path: str) -> Entry | None:
        entry: Entry | None = self._root(root)
        for name in path.split("/"):
            entry = self._child(entry, name)
        return entry

    def directories(self, root: str) -> Iterator[tuple[str, Contents]]:
        """Every directory with its contents, each after its parent."""
        level = [("", self._root(root))]
        while level:
            self.fetch(entry.id for _, entry in level)
            below = []
            for path, directory in level:
                entries = self._entries(self._directory(directory), "")
                _check_paths(path, entries)
                inner = [entry for entry in entries if entry.kind == "dir"]
                below += [(paths.join(path, entry.name), entry) for entry in inner]
                files = [entry for entry in entries if entry.kind != "dir"] if inner else entries
                yield path, (files, list(map(_BY_NAME, inner)))
            level = below

    def diff(self, old: str, new: str) -> Iterator[Delta]:
        """The files that differ, in the order of their paths' bytes. Equal subtrees are skipped."""
        pending: list[Delta] = [("", self._root(old), self._root(new))] if old != new else []
        while pending:
            delta = path, before, after = pending.pop()
            if path and path[-1] != "/":
                yield delta
                continue
            steps = self._steps(path, before, after)
            if below := [step for step in steps if step[0][-1] == "/"]:
                self.fetch(entry.id for step in below for entry in step[1:] if entry)
                first = steps.index(below[0])
                pending += reversed(steps[first:])
                del steps[first:]
            yield from steps

    def patch(self, root: str, edits: Edits) -> str:
        """The tree that results from `edits`. A file replaces a directory, and the reverse."""
        found: dict[str, Entry | None] = {"": self._root(root)}
        wanted = set(found)
        for directory in edits:
            wanted.update(paths.descent(directory, wanted))
        for _, level in groupby(sorted(wanted - {""}, key=paths.depth), key=paths.depth):
            inner = []
            for path in level:
                parent, name = paths.split(path)
                entry = self._child(found[parent], name)
                found[path] = entry = entry if entry and entry.kind == "dir" else None
                inner += [entry.id] if entry else []
            self.fetch(inner)
        below: Edits = defaultdict(dict)
        for path in sorted(found, key=len, reverse=True):
            changes = edits.get(path, {})
            if path in below:
                changes = dict(changes)
                for name, entry in below.pop(path).items():
                    changes[name] = entry or changes.get(name)
            tree = self._edit(self._directory(found[path]), changes, "", _NameHashes())
            size = self._size(identity := self._draft(tree))
            parent, name = paths.split(path)
            if size or found[path]:
                below[parent][name] = Entry(name, "dir", identity, size) if size else None
        if size > limits.STATE_PATHS:
            raise limits.exceeded("the number of paths", limits.STATE_PATHS, "in one state")
        return identity

    def drafts(self, root: str) -> dict[str, bytes]:
        """The bytes of the drafted trees that `root` needs."""
        needed, pending = {}, [root]
        while pending:
            identity = pending.pop()
            if identity in self._drafts and identity not in needed:
                needed[identity] = self._drafts[identity]
                tree = self._trees[identity]
                pending += [entry.id for entry in tree.entries if entry.kind == "dir"]
                pending += [page.id for page in tree.pages]
        return needed

    def _steps(self, path: str, before: Entry | None, after: Entry | None) -> list[Delta]:
        """What differs in one directory. A subdirectory's path ends in "/", which puts it where
        its files' paths sort."""
        left, right = self._differing(self._directory(before), self._directory(after), "")
        _check_paths(path[:-1], right)
        olds, news = (
            {f"{path}{e.name}/" if e.kind == "dir" else path + e.name: e for e in entries}
            for entries in (left, right)
        )
        if not olds:
            return [(key, None, news[key]) for key in sorted(news)]
        steps = [(key, olds.get(key), news.get(key)) for key in sorted(olds | news)]
        return [step for step in steps if step[1] != step[2]]

    def _tree(self, identity: str) -> Tree:
        if identity not in self._trees:
            self.fetch([identity])
        return self._trees[identity]

    def _size(self, identity: str) -> int:
        if identity not in self._sizes:
            self._sizes[identity] = validity.size(self._tree(identity))
        return self._sizes[identity]

    def _root(self, identity: str) -> Entry:
        root = Entry("", "dir", identity, self._size(identity))
        if self._child(root, paths.STORE_DIR):
            raise validity.invalid(identity, f"it records a top-level {paths.STORE_DIR}")
        return root

    def _directory(self, entry: Entry | None) -> Tree:
        if entry is None or entry.kind != "dir":
            return EMPTY
        if self._size(entry.id) != entry.size or (entry.name and not entry.size):
            raise validity.invalid(entry.id, "it is empty, or not of the size its parent states")
        return self._tree(entry.id)

    def _page(self, page: Page | None, prefix: str) -> Tree:
        if page is None:
            return EMPTY
        tree = self._tree(page.id)
        if page.id not in self._drafts and (page, prefix) not in self._fitting:
            hashes, stated = _NameHashes(), (page.names, page.size)
            placed = all(hashes[entry.name].startswith(prefix) for entry in tree.entries)
            sized = (validity.name_count(tree), validity.size(tree)) == stated
            if not placed or not sized or (tree.pages and len(prefix) >= len(hashes[""])):
                raise validity.invalid(page.id, "it does not fit its place among the pages")
            self._fitting.add((page, prefix))
        return tree

    def _child(self, directory: Entry | None, name: str) -> Entry | None:
        tree, prefix = self._directory(directory), ""
        while tree.pages:
            prefix = _NameHashes()[name][: len(prefix) + 1]
            tree = self._page(_pages(tree).get(prefix[-1]), prefix)
        at = bisect_left(tree.entries, name, key=_BY_NAME)
        return next((entry for entry in tree.entries[at : at + 1] if entry.name == name), None)

    def _entries(self, tree: Tree, prefix: str) -> list[Entry]:
        entries = list(tree.entries)
        self.fetch(page.id for page in tree.pages)
        for page in tree.pages:
            entries += self._entries(self._page(page, prefix + page.digit), prefix + page.digit)
        return entries

    def _differing(self, old: Tree, new: Tree, prefix: str) -> tuple[list[Entry], list[Entry]]:
        """The entries of two directories, less those that they are seen to share."""
        if old.entries and len(old.entries) == len(new.entries):
            unequal = list(map(ne, old.entries, new.entries))
            return list(compress(old.entries, unequal)), list(compress(new.entries, unequal))
        if not (old.pages and new.pages):
            return self._entries(old, prefix), self._entries(new, prefix)
        olds, news = _pages(old), _pages(new)
        left: list[Entry] = []
        right: list[Entry] = []
        for digit in olds.keys() | news.keys():
            if olds.get(digit) != news.get(digit):
                at = prefix + digit
                found = self._differing(
                    self._page(olds.get(digit), at), self._page(news.get(digit), at), at
                )
                left += found[0]
                right += found[1]
        return left, right

    def _edit(
        self, tree: Tree, changes: Mapping[str, Entry | None], prefix: str, hashes: _NameHashes
    ) -> Tree:
        if not tree.pages:
            changes = {entry.name: entry for entry in tree.entries} | dict(changes)
            entries = list(filter(None, changes.values()))
            if len(entries) <= PAGE_NAMES:
                return Tree(entries=tuple(sorted(entries, key=_BY_NAME)))
        groups: dict[str, dict[str, Entry | None]] = defaultdict(dict)
        for name, entry in changes.items():
            groups[hashes[name][len(prefix)]][name] = entry
        pages = _pages(tree)
        for digit, group in groups.items():
            at = prefix + digit
            child = self._edit(self._page(pages.pop(digit, None), at), group, at, hashes)
            if names := validity.name_count(child):
                pages[digit] = Page(digit, self._draft(child), names, validity.size(child))
        split = Tree(pages=tuple(pages[digit] for digit in sorted(pages)))
        if validity.name_count(split) > PAGE_NAMES:
            return split
        return Tree(entries=tuple(sorted(self._entries(split, prefix), key=_BY_NAME)))

    def _draft(self, tree: Tree) -> str:
        data = encoding.encode(tree)
        identity = encoding.object_id(data)
        self._trees[identity], self._drafts[identity] = tree, data
        return identity


def edits_from(files: Iterable[tuple[str, Entry | None]]) -> Edits:
    edits: Edits = defaultdict(dict)
    for path, entry in files:
        directory, name = paths.split(path)
        edits[directory][name] = entry
    return edits


def _pages(tree: Tree) -> dict[str, Page]:
    return {page.digit: page for page in tree.pages}


def _check_paths(directory: str, entries: list[Entry]) -> None:
    if entries:
        paths.check_limits(paths.join(directory, max(map(_BY_NAME, entries), key=len)))

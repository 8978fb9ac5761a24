"""The trees that one command has loaded or made, kept so that each is decoded once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from aip.core.model import trees, validity
from aip.core.model.ids import ObjectId, TreeId
from aip.core.model.objects import Entry, Tree, TreePage
from aip.core.model.trees import EMPTY, EMPTY_ID, Contents, Delta, Edits

if TYPE_CHECKING:
    from aip.core.model.editing import NewTrees


class Forest:
    """The core's `Trees`, over a store. Being here does not make a tree stored."""

    def __init__(self, load: Callable[[Sequence[ObjectId]], Iterable[Tree]]) -> None:
        self._load = load
        self.forget()

    def forget(self) -> None:
        """Lets go of every tree, so that a long traversal holds a bounded number."""
        self._trees: dict[ObjectId, Tree] = {EMPTY_ID: EMPTY}
        self._deltas: dict[tuple[TreeId, TreeId], Sequence[Delta]] = {}
        self._sizes: dict[ObjectId, int] = {}
        self._made_here: set[ObjectId] = set()
        self._checked_pages: set[tuple[TreePage, str]] = set()

    def share(self, other: Forest) -> None:
        """From now on, what either decodes the other has too. They may serve different threads."""
        self._trees, self._deltas = other._trees, other._deltas

    def remember(self, identity: ObjectId, tree: Tree) -> None:
        self._trees[identity] = tree

    def adopt(self, new: NewTrees) -> NewTrees:
        """Makes the result of an edit readable."""
        self._trees.update((made.id, made.value) for made in new.made)
        self._made_here.update(made.id for made in new.made)
        return new

    def expect(self, identities: Iterable[ObjectId]) -> None:
        if missing := list({identity for identity in identities if identity not in self._trees}):
            self._trees.update(zip(missing, self._load(missing), strict=True))

    def tree(self, identity: ObjectId) -> Tree:
        if identity not in self._trees:
            self.expect([identity])
        return self._trees[identity]

    def size(self, identity: ObjectId) -> int:
        if identity not in self._sizes:
            self._sizes[identity] = validity.size(self.tree(identity))
        return self._sizes[identity]

    def page(self, page: TreePage, prefix: str) -> Tree:
        tree = self.tree(page.id)
        if page.id not in self._made_here and (page, prefix) not in self._checked_pages:
            trees.check_page(page, prefix, tree)
            self._checked_pages.add((page, prefix))
        return tree

    def find(self, root: TreeId, path: str) -> Entry | None:
        return trees.find(self, root, path)

    def directories(self, root: TreeId) -> Iterator[tuple[str, Contents]]:
        return trees.directories(self, root)

    def diff(self, old: TreeId, new: TreeId) -> Iterator[Delta]:
        return trees.diff(self, old, new)

    def deltas(self, old: TreeId, new: TreeId) -> Sequence[Delta]:
        """The whole `diff`, kept for those who ask again."""
        if (old, new) not in self._deltas:
            self._deltas[old, new] = list(self.diff(old, new))
        return self._deltas[old, new]

    def edit(self, root: TreeId, edits: Edits) -> NewTrees:
        from aip.core.model.editing import edit

        return self.adopt(edit(self, root, edits))

"""Decides which names of the directories that a scan lists it goes on to observe."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from aip.core import paths
from aip.core.errors import storable
from aip.core.model import trees
from aip.core.workspace.observation import Scope
from aip.shell.store.store import Store
from aip.shell.system.git_directories import is_git_data, is_linked_worktree
from aip.shell.workspace.git_follower import GitFollower
from aip.shell.workspace.listings import Listing, Names, split

if TYPE_CHECKING:
    from aip.shell.workspace.ignores import Ignores


class Sifted(Struct, frozen=True, kw_only=True):
    """`left_out` is as the cache has it, and `withheld` the marked names that former rules hide."""

    names: Names
    left_out: Sequence[str]
    withheld: Sequence[str]


class Sieve:
    """Serves one scan, and gathers the paths that it must refuse."""

    def __init__(
        self, store: Store, root: str, scope: Scope, git: GitFollower | None, stack: ExitStack
    ) -> None:
        self.scope, self.git = scope, git
        self._store, self._root, self._stack = store, root, stack
        self._is_copy = root != store.layout.root
        self.links: list[str] = []
        self.specials: list[str] = []
        self.misnamed: list[str] = []

    def sift(self, level: Mapping[str, Listing]) -> dict[str, Sifted]:
        """Git is asked about a whole level at once."""
        names = {path: self._by_own_rules(path, listing) for path, listing in level.items()}
        ignored: Mapping[str, set[str]] = {}
        if self.git and self.scope.settings:
            asked = {
                path: self._unrecorded(path, each) if self._is_copy else each.marked()
                for path, each in names.items()
            }
            ignored = self.git.ignored(asked, self.scope.settings.rules)
            names = {
                path: self._as_git_shows(path, each, ignored[path]) for path, each in names.items()
            }
        withheld: dict[str, set[str]] = {path: set() for path in names}
        if self.scope.former:
            asked = {path: self._unrecorded(path, each) for path, each in names.items()}
            for rules in self._former:
                for path, hidden in rules.among(asked).items():
                    withheld[path] |= hidden
        sifted = {}
        for path, each in names.items():
            observed, by_git = (
                self._checked(path, each.without(withheld[path])),
                ignored.get(path, ()),
            )
            left_out = list(by_git)
            if observed.count + len(by_git) != level[path].count:
                others = set(level[path].marked()).difference(observed.marked(), by_git)
                left_out += ["/" + name for name in others]
            sifted[path] = Sifted(
                names=observed, left_out=left_out, withheld=sorted(withheld[path])
            )
        return sifted

    def permits_links(self, directory: str) -> bool:
        in_checkout = self.git is not None and self.git.is_in_checkout(directory)
        return self.scope.permits_links(in_checkout=in_checkout)

    def refuses_links(self, directory: str) -> bool:
        """Of a file that became a link after it was listed."""
        return not (self.scope.any_links or self._is_copy or self.permits_links(directory))

    @cached_property
    def _former(self) -> list[Ignores]:
        from aip.shell.workspace.ignores import ignores_of_tree

        return [
            ignores_of_tree(self._store, each.settings, each.tree, self._stack)
            for each in self.scope.former
        ]

    def _by_own_rules(self, path: str, listing: Listing) -> Names:
        if path and self._is_foreign(path, listing):
            return Names()

        def observed(group: bytes, directories: bool = False) -> Sequence[str]:
            return self.scope.observed(path, split(group), directories=directories) if group else ()

        links = observed(listing.links)
        return Names(
            files=[*observed(listing.files), *links],
            subdirectories=observed(listing.subdirectories, directories=True),
            links=links,
            specials=observed(listing.specials),
        )

    def _is_foreign(self, path: str, listing: Listing) -> bool:
        """Inside a checkout, Git itself shows the files of a bare repository."""
        if not self.git:
            return False
        full = f"{self._root}/{path}"
        if listing.holds(b"HEAD") and is_git_data(full):
            return not self.git.is_in_checkout(path)
        return listing.holds(b".git") and is_linked_worktree(full)

    def _as_git_shows(self, path: str, names: Names, ignored: set[str]) -> Names:
        if names.specials and self.git and self.git.is_in_checkout(path):
            names = replace(names, specials=())
        return names.without(ignored)

    def _unrecorded(self, path: str, names: Names) -> list[str]:
        forest = self._store.forest
        recorded = {
            paths.marked(entry.name, entry.kind == "dir")
            for root in self.scope.recorded
            for entry in trees.entries_at(forest, root, path)
        }
        return [name for name in names.marked() if name not in recorded]

    def _checked(self, path: str, names: Names) -> Names:
        links = (
            self._unrecorded(path, Names(files=names.links))
            if self._is_copy and names.links
            else names.links
        )
        if links and not self.permits_links(path):
            self.links += [paths.join(path, name) for name in links]
        self.specials += [paths.join(path, name) for name in names.specials]
        every = [*names.files, *names.subdirectories]
        if not "".join(every).isascii():
            misnamed = [name for name in every if storable(name) != name]
            self.misnamed += [paths.join(path, name) for name in misnamed]
            names = names.without({*misnamed, *(name + "/" for name in misnamed)})
        if every:
            paths.check_limits(paths.join(path, max(every, key=len)))
        return names

"""What lies in a workspace but is no part of it: Git's data, other stores and other worktrees."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import cache

from aip.core import paths
from aip.core.model.trees import Delta
from aip.shell.store.layout import Layout, locate
from aip.shell.system.git_directories import (
    git_data_inside,
    git_directory,
    is_git_data,
    is_linked_worktree,
)


class Boundaries:
    """Under bare rules there are none. Of `submodules`, those that are not checked out count."""

    def __init__(self, layout: Layout, submodules: Iterable[str] = ()) -> None:
        self._vacant = {path for path in submodules if not git_directory(f"{layout.root}/{path}")}
        self._root, self._apply = layout.root, layout.follows_git()
        self._git_data = git_data_inside(layout.root)
        self._is_foreign = cache(self._is_foreign_uncached)

    def around(self, path: str, is_directory: bool = False) -> str | None:
        """The start of `path` that AIP never records, writes or deletes, if it has one."""
        if not self._apply:
            return None
        above = paths.ancestors(paths.marked(path, is_directory))
        return paths.metadata_in(path, is_directory) or next(filter(self._is_foreign, above), None)

    def within(self, deltas: Iterable[Delta]) -> tuple[Sequence[Delta], list[str]]:
        """The changes that may be written, and the boundaries that the others lie beyond."""
        found = [(self.around(path), (path, before, after)) for path, before, after in deltas]
        beyond = sorted({boundary for boundary, _ in found if boundary})
        return [delta for boundary, delta in found if not boundary], beyond

    def is_project(self, directory: str) -> bool:
        """Whether it is the top of a submodule, another checkout or another AIP repository."""
        full = os.path.join(self._root, directory)
        return self._apply and bool(git_directory(full) or locate(full))

    def _is_foreign_uncached(self, directory: str) -> bool:
        full = f"{self._root}/{directory}"
        if directory in self._git_data or directory in self._vacant or is_linked_worktree(full):
            return True
        return is_git_data(full) and not self._is_tracked(directory)

    def _is_tracked(self, directory: str) -> bool:
        """A repository that is checked in is some test's data."""
        from aip.shell.git.rules import GitRules

        with ExitStack() as stack:
            checkout = GitRules(self._root, stack).checkout_of(directory)
            return checkout is not None and directory + "/" in checkout.index.tracked

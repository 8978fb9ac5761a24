"""What Git ignores below AIP's root, where each path belongs to the innermost checkout."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property

from aip.core import paths
from aip.core.rules.ignore import Rules
from aip.shell.git.checkout import Checkout, Elsewhere, Match
from aip.shell.system.git_directories import git_directory, is_linked_worktree, is_sound, upward

_ALWAYS_RECORDED = (paths.RULES_FILE, paths.CONFIG_FILE)


class GitRules:
    """Answers as of its first look at each file, so it serves one command. `stack` ends it."""

    def __init__(self, root: str, stack: ExitStack, elsewhere: Elsewhere | None = None) -> None:
        self._root, self._stack, self._elsewhere = root, stack, elsewhere
        self._checkouts: dict[str, Checkout | None] = {}

    @cached_property
    def enclosing(self) -> Checkout | None:
        """The nearest checkout at or above the root. If it is damaged, Git will say so."""
        for top in upward(self._root):
            if git := git_directory(top):
                return Checkout(self._root, top, git, self._elsewhere, self._stack)
        return None

    def assume_root(self, *, is_ignored: bool) -> None:
        """For a caller who knows that `enclosing` says of the root what it said before."""
        self._checkouts[""] = None if is_ignored else self.enclosing

    def checkout_of(self, directory: str) -> Checkout | None:
        """The one that a directory's contents belong to. A root that Git ignores is in none."""
        if not self._checkouts:
            self.assume_root(is_ignored=bool(self.enclosing and self.enclosing.ignores_root))
        for path in paths.descent(directory, self._checkouts):
            outer, top = self._checkouts[paths.split(path)[0]], os.path.join(self._root, path)
            git = git_directory(top)
            # Inside a checkout, Git itself takes a broken repository for a plain directory.
            if git and (outer is None or is_sound(git)) and not is_linked_worktree(top):
                self._checkouts[path] = Checkout(self._root, top, git, self._elsewhere, self._stack)
            else:
                self._checkouts[path] = outer
        return self._checkouts[directory]

    def ignored(self, names: Mapping[str, Sequence[str]], own: Rules) -> dict[str, Match]:
        """`names` are marked, by directory. Gives the marked paths of those that Git ignores, less
        AIP's two files and the exceptions of `own`."""
        asked: dict[Checkout, list[str]] = {}
        for directory, inside in names.items():
            if inside and (checkout := self.checkout_of(directory)):
                start = paths.join(directory, "")
                asked.setdefault(checkout, []).extend([start + name for name in inside])
        found: dict[str, Match] = {}
        for checkout, marked in asked.items():
            ignored = checkout.ignored(marked)
            spared = _kept(checkout, list(ignored), own) if own.has_exceptions else set()
            spared.update(_ALWAYS_RECORDED)
            found |= {path: match for path, match in ignored.items() if path not in spared}
        return found


def _kept(checkout: Checkout, ignored: Sequence[str], own: Rules) -> set[str]:
    ways = {
        path: [
            each + "/" for each in paths.ancestors(path[:-1]) if len(each) > len(checkout.directory)
        ]
        for path in ignored
    }
    excluded = checkout.matches(sorted({each for way in ways.values() for each in way}))
    return {
        path
        for path, way in ways.items()
        if own.rescues(path, next((each for each in way if each in excluded), path))
    }

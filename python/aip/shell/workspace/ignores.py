"""Answers, outside a scan, whether a path of the workspace is ignored."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache

from aip.core import limits, paths
from aip.core.errors import storable
from aip.core.model.ids import TreeId
from aip.core.results.types import IgnoreVerdict
from aip.core.workspace.observation import Settings
from aip.shell.git.checkout import Elsewhere, Match
from aip.shell.git.rules import GitRules
from aip.shell.store.layout import Layout
from aip.shell.store.store import Store
from aip.shell.workspace.boundaries import Boundaries
from aip.shell.workspace.settings import read_settings


class Ignores:
    """AIP's own rules, and Git's unless the rules are bare."""

    def __init__(self, layout: Layout, settings: Settings, git: GitRules | None) -> None:
        self._root, self._settings, self._git = layout.root, settings, git
        self._boundaries = Boundaries(layout)
        self.match = cache(self._match)

    def __call__(self, path: str, is_directory: bool = False) -> bool:
        return self.match(path, is_directory) is not None

    def among(self, names: Mapping[str, Sequence[str]]) -> dict[str, set[str]]:
        """Of each directory's marked names, those that are ignored."""
        by_git = self._git.ignored(names, self._settings.rules) if self._git else {}
        found = {}
        for directory, marked in names.items():
            files = [name for name in marked if not name.endswith("/")]
            inner = [name[:-1] for name in marked if name.endswith("/")]
            observed = self._settings.rules.observed
            shown = {*observed(directory, files, directories=False)}
            shown.update(name + "/" for name in observed(directory, inner, directories=True))
            found[directory] = {
                name
                for name in marked
                if name not in shown or paths.join(directory, name) in by_git
            }
        return found

    def files_among(self, files: Iterable[str]) -> list[str]:
        names: dict[str, list[str]] = {}
        for directory, name in map(paths.split, files):
            names.setdefault(directory, []).append(name)
        return [
            paths.join(path, name) for path, found in self.among(names).items() for name in found
        ]

    def verdict(self, path: str, is_directory: bool) -> IgnoreVerdict:
        """`is_directory` counts only for a path that is not on disk."""
        if os.path.lexists(full := f"{self._root}/{path}"):
            is_directory = os.path.isdir(full) and not os.path.islink(full)
        found = self.match(path, is_directory)
        match = found or Match()
        return IgnoreVerdict(
            path=storable(path) or ".",
            ignored=found is not None,
            source=match.source and storable(match.source),
            line=match.line,
            pattern=match.pattern and storable(match.pattern),
        )

    def _match(self, path: str, is_directory: bool) -> Match | None:
        if not path:
            return None
        rules = self._settings.rules
        if line := rules.line(path, is_directory=is_directory):
            return Match(source=paths.RULES_FILE, line=line, pattern=rules.lines[line])
        if line is not None or self._boundaries.around(path, is_directory):
            return Match()
        return self._by_git(self._git, path, is_directory) if self._git else None

    def _by_git(self, git: GitRules, path: str, is_directory: bool) -> Match | None:
        directory, name = paths.split(path)
        for above in paths.ancestors(path):
            # Git looks beyond no link, and into no checkout that an outer one ignores.
            if os.path.islink(f"{self._root}/{above}"):
                return self.match(above, False)
            inner = git.checkout_of(above)
            if inner and inner.directory == above and (found := self.match(above, True)):
                return found
        asked = {directory: [paths.marked(name, is_directory)]}
        found = git.ignored(asked, self._settings.rules).get(paths.marked(path, is_directory))
        return found or (self._by_itself(git, path) if is_directory else None)

    def _by_itself(self, git: GitRules, path: str) -> Match | None:
        """A virtualenv or a cache says `*` in a `.gitignore` of its own."""
        own_rules, full = f"{path}/{paths.GIT_RULES_FILE}", f"{self._root}/{path}"
        if os.path.islink(full) or not os.path.isfile(f"{self._root}/{own_rules}"):
            return None
        checkout = git.checkout_of(path)
        if checkout is None or path + "/" in checkout.index.tracked:
            return None
        found = git.ignored({path: [paths.GIT_RULES_FILE]}, self._settings.rules).get(own_rules)
        return found if found and (found.source, found.pattern) == (own_rules, "*") else None


@contextmanager
def open_ignores(layout: Layout, settings: Settings | None = None) -> Iterator[Ignores]:
    """The rules as they are now. `settings` take the place of the workspace's own."""
    with ExitStack() as stack:
        git = GitRules(layout.root, stack) if layout.follows_git() else None
        yield Ignores(layout, settings or read_settings(layout.root), git)


def ignores_of_tree(
    store: Store, settings: Settings, tree: TreeId | None, stack: ExitStack
) -> Ignores:
    """The rules as they would be with the `.gitignore` files of `tree`; without one, only AIP's."""
    layout, git = store.layout, None
    if tree and layout.follows_git():
        elsewhere = Elsewhere(
            read=lambda path: store.read_file(tree, path, limits.RULES_BYTES),
            scratch=layout.private,
            uses_index=True,
        )
        git = GitRules(layout.root, stack, elsewhere)
    return Ignores(layout, settings, git)

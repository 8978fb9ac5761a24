"""A copy of a state, from its making to its inspection."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

from aip.core import names, paths
from aip.core.errors import AipError, printable
from aip.core.model.ids import (
    StateId,
)
from aip.core.model.objects import Inspection, State
from aip.core.model.trees import EMPTY_ID
from aip.core.run.command import CopyOptions
from aip.core.run.redirect import Roots
from aip.core.workspace.observation import Scope, Settings
from aip.shell.places import homes
from aip.shell.places.homes import CopyHome
from aip.shell.places.redirection.environment import Redirection, redirect
from aip.shell.places.redirection.links import redirected_links
from aip.shell.store.store import Store
from aip.shell.system import files
from aip.shell.system.progress import phase
from aip.shell.system.removal import remove_tree
from aip.shell.workspace import scopes
from aip.shell.workspace.ignores import Ignores, open_ignores
from aip.shell.workspace.materialize import verify_graph, write_out
from aip.shell.workspace.settings import read_settings, settings_of
from aip.shell.workspace.workspace import Workspace


class Aftermath(NamedTuple):
    """How a copy stands after a run: the paths that changed, or why there is no telling."""

    inspection: Inspection
    changed: Sequence[str] = ()
    failure: str = ""


class StateCopy:
    """`links` are the paths of the state's links, and `brought` those of its dependencies."""

    home: CopyHome
    workspace: Workspace
    source_ignores: Ignores

    def __init__(
        self, store: Store, source: Workspace, state: StateId, options: CopyOptions
    ) -> None:
        self.store, self.source, self.state, self.options = store, source, state, options
        self.record = store.load(state, State)
        self.brought: tuple[str, ...] = ()
        self.links: list[str] = []
        self.reused = False
        self.reusable = True
        self.discarded = False

    @cached_property
    def settings(self) -> Settings:
        return settings_of(self.store, self.record.tree)

    @cached_property
    def source_settings(self) -> Settings:
        """The workspace's rules, or the state's while those are being edited and do not parse."""
        with suppress(AipError):
            settings = read_settings(self.source.root)
            _ = settings.rules
            return settings
        return self.settings

    def prepare(self, stack: ExitStack) -> None:
        """The copy's home stays locked until `stack` closes."""
        store, tree, asked = self.store, self.record.tree, self.options.with_paths
        self.source_ignores = stack.enter_context(open_ignores(store.layout, self.source_settings))
        if asked or self.source_settings.config.run.with_paths:
            from aip.shell.places import dependencies

            self.brought = dependencies.choose(
                store, tree, self.source_settings, self.source_ignores, asked
            )
        parent, links = homes.parent_of(store.layout.root), None
        if self.options.reuse:
            from aip.shell.places import pool

            taking = pool.take(store, parent, tree, self._scope(self.settings))
            self.home, links = stack.enter_context(taking)
        else:
            self.home = stack.enter_context(homes.new_home(parent, names.short(self.state)))
        self.workspace = Workspace(self.home.work, self.home.stamps, persistent=self.home.pooled)
        self.reused = links is not None
        try:
            self.links = self._write_out() if links is None else links
            if self.brought:
                dependencies.bring(store, tree, self.home.work, self.brought)
        except BaseException:
            self.discard()
            raise
        self._identity = os.lstat(self.home.work)

    def own_scope(self) -> Scope:
        """Under the rules that the copy has now."""
        return self._scope(read_settings(self.home.work))

    def _scope(self, settings: Settings) -> Scope:
        return scopes.of_copy(self.store.layout, settings, self.record.tree, self.brought)

    def _write_out(self) -> list[str]:
        checked = verify_graph(self.store, self.state)
        write_out(self.store, checked, self.workspace)
        return [
            paths.join(path, entry.name)
            for path, contents in checked.listing.items()
            for entry in contents.files
            if entry.kind == "link"
        ]

    def finish(self) -> None:
        if self.discarded:
            return
        if self.home.pooled and self.reusable:
            from aip.shell.places import pool

            pool.give_back(self.home, self.record.tree, self._scope(self.settings), self.links)
        with suppress(OSError):
            os.utime(self.home.path)

    def discard(self) -> None:
        """Removes the copy. If that fails it stays, for `aip clean`."""
        with suppress(OSError):
            self.home.remove()
            self.discarded = True

    def kept(self, error: AipError, consequence: str) -> AipError:
        """The error, saying what it led to and where the copy is."""
        message = f"{error.message}\n{consequence}; the copy is kept at {printable(self.home.work)}"
        details = {**error.details, "directory": self.home.work}
        return AipError(error.code, message, error.hint, details)

    @property
    def directory(self) -> str | None:
        return None if self.discarded else self.home.work

    @contextmanager
    def scratch(self) -> Iterator[str]:
        """A private directory beside the copy, for the length of one command."""
        path = f"{self.home.path}/scratch-{os.urandom(3).hex()}"
        os.makedirs(path, 0o700)
        try:
            yield path
        finally:
            with suppress(OSError):
                remove_tree(path)

    def inspect(self) -> Aftermath:
        """Compares the copy with the state under the copy's own rules."""
        try:
            if not os.path.samestat(os.lstat(self.home.work), self._identity):
                raise AipError("workspace-changed", "the directory was replaced")
            seen = self.workspace.observe(self.store, self.own_scope())
        except (AipError, OSError) as error:
            cause = files.describe(error) if isinstance(error, OSError) else error.message
            failure = "the copy could not be inspected: " + cause.replace("\n  ", ": ")
            return Aftermath("unknown", failure=failure)
        deltas = list(self.store.forest.diff(self.record.tree, seen.tree))
        self.workspace.remember(seen, self.record.tree, deltas)
        changed = [path for path, _, after in deltas if after or not seen.scope.hides(path)]
        return Aftermath("changed" if changed else "unchanged", changed=changed)

    @contextmanager
    def redirected(
        self, argv: Sequence[str], environment: Mapping[str, str]
    ) -> Iterator[Redirection | None]:
        """What the environment must become, so as not to lead back to the workspace."""
        if not self.options.redirect:
            yield None
            return
        roots = Roots(source=self.source.root, copy=self.home.work, is_ignored=self._is_ignored)
        with self.scratch() as scratch, redirected_links(self.links, roots) as relinked:
            with phase("redirecting the environment"):
                found = redirect(environment, argv[0], roots, scratch, argv[1:])
            if relinked:
                found.names = tuple(sorted([*found.names, "links"]))
            yield found

    def _is_ignored(self, path: str, is_directory: bool) -> bool:
        """By the workspace's rules, unless they have come to hide what the state records."""
        ignores = self.source_ignores
        if not ignores(path, is_directory):
            return False
        hidden = next((above for above in paths.ancestors(path) if ignores(above, True)), path)
        recorded = self.store.forest.find(self.record.tree, hidden)
        return not recorded or self.settings.ignores(path, is_directory)

    def differing_paths(self) -> list[str]:
        """Where the state differs from the workspace."""
        try:
            tree = self.source.observe(self.store, scopes.for_restoring(self.store)).tree
        except (AipError, OSError):
            # A workspace that cannot be observed may differ anywhere.
            tree = EMPTY_ID
        return [path for path, _, _ in self.store.forest.diff(tree, self.record.tree)]

"""A copy of a state, from its making to its inspection."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property

from aip.core import names, paths
from aip.core.errors import AipError
from aip.core.model.objects import Inspection, State
from aip.core.run.command import CopyOptions
from aip.core.workspace.observation import Scope, Settings
from aip.shell.places import homes
from aip.shell.places.homes import Home
from aip.shell.store.store import Store
from aip.shell.system import files
from aip.shell.system.removal import remove_tree
from aip.shell.workspace.materialize import verify_graph, write_out
from aip.shell.workspace.workspace import Workspace, read_settings, settings_of


class StateCopy:
    """`links` are the paths of the state's links, and `brought` those of its dependencies."""

    home: Home
    copy: Workspace

    def __init__(self, store: Store, source: Workspace, state: str, options: CopyOptions) -> None:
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
        if asked or self.source_settings.config.run.with_paths:
            from aip.shell.places import dependencies

            self.brought = dependencies.choose(store, tree, self.source_settings, asked)
        parent, links = homes.parent_of(store.layout.root), None
        if self.options.reuse:
            from aip.shell.places import pool

            taking = pool.take(store, parent, tree, Scope(self.settings, self.brought))
            self.home, links = stack.enter_context(taking)
        else:
            self.home = stack.enter_context(homes.new_home(parent, names.short(self.state)))
        self.copy = Workspace(self.home.work, self.home.stamps, persistent=self.home.pooled)
        self.reused = links is not None
        try:
            self.links = self._write_out() if links is None else links
            if self.brought:
                dependencies.bring(store, tree, self.home.work, self.brought)
        except BaseException:
            self.discard()
            raise
        self._identity = os.lstat(self.home.work)

    def _write_out(self) -> list[str]:
        written = write_out(self.store, verify_graph(self.store, self.state), self.copy).items()
        return [
            paths.join(path, e.name) for path, found in written for e in found if e.kind == "link"
        ]

    def finish(self) -> None:
        if self.discarded:
            return
        if self.home.pooled and self.reusable:
            from aip.shell.places import pool

            pool.give_back(
                self.home, self.record.tree, Scope(self.settings, self.brought), self.links
            )
        with suppress(OSError):
            os.utime(self.home.path)

    def discard(self) -> None:
        """Removes the copy. If that fails it stays, for `aip clean`."""
        with suppress(OSError):
            self.home.remove()
            self.discarded = True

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

    def inspect(self) -> tuple[Inspection, list[str], str]:
        """Compares the copy with the state under the copy's own rules. Gives the changed paths,
        or why there is no telling."""
        try:
            if not os.path.samestat(os.lstat(self.home.work), self._identity):
                raise AipError("workspace-changed", "the directory was replaced")
            seen = self.copy.observe(self.store, self.copy.scope(self.brought))
        except (AipError, OSError) as error:
            cause = files.describe(error) if isinstance(error, OSError) else error.message
            return "unknown", [], "the copy could not be inspected: " + cause.replace("\n  ", ": ")
        deltas = list(self.store.forest.diff(self.record.tree, seen.tree))
        self.copy.remember(seen, self.record.tree, deltas)
        changed = [path for path, _, after in deltas if after or not seen.scope.hides(path)]
        return "changed" if changed else "unchanged", changed, ""

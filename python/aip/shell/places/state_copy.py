"""A copy of a state, from its making to its inspection."""

import os
import stat
import time
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress

from aip.core import names, paths
from aip.core.errors import AipError, printable
from aip.core.model.ids import TreeId
from aip.core.model.trees import EMPTY_ID, Delta, Edits
from aip.core.run.placement import Mount
from aip.core.workspace.observation import Scope, Settings
from aip.shell.places import ancestry, dependencies, homes, pool
from aip.shell.places.furnishing import Furnishing
from aip.shell.places.layers import Layer
from aip.shell.places.old_output import OldOutput
from aip.shell.places.place import Aftermath, Place, Route
from aip.shell.places.read_check import ReadCheck
from aip.shell.places.redirection.routing import Router
from aip.shell.places.redirection.search_paths import names_in
from aip.shell.places.state_layer import StateLayer
from aip.shell.places.survey import unrecorded
from aip.shell.system import files
from aip.shell.system.removal import remove_tree, size_of
from aip.shell.workspace import scopes
from aip.shell.workspace.bytecode import caches_of
from aip.shell.workspace.file_writer import FileWriter
from aip.shell.workspace.materialize import verify_graph, write_out
from aip.shell.workspace.settings import read_settings
from aip.shell.workspace.workspace import ScanResult, Workspace

_MODES = {"file": 0o644, "exec": 0o755}


class StateCopy(Place):
    """`links` are the paths of the state's links, and `brought` those that came from the workspace.
    With private mounts, the workspace's own path leads to the state too."""

    workspace: Workspace

    def prepare(self) -> None:
        """The copy's home stays locked until the stack closes."""
        stage, options = self.stage, self.stage.options
        self.name = "reused" if options.reuse else "fresh"
        self.tree: TreeId = self.record.tree
        self._changes: list[Delta] = []
        self._seen: ScanResult | None = None
        self._layers: list[Layer] = []
        self._binds: list[Mount] = []
        self._overlay: StateLayer | None = None
        self._choose_dependencies()
        way = ancestry.way_down(stage.source.root) if self._is_surrounded else ""
        links = None
        if options.reuse or not stage.keeps_to_protocol:
            scope = self._scope(self.settings)
            keep = options.reuse and not self.subject.without_output
            taking = pool.take(
                self.store,
                stage.parent,
                self.tree,
                scope,
                way=way,
                keep_output=keep,
                scans=stage.last_scans,
            )
            self.home, links = self.stack.enter_context(taking)
        else:
            making = homes.new_home(stage.parent, names.short(self.subject.state))
            self.home = self.stack.enter_context(making)
            self.home.nest(way)
        self.root, self.reused = self.home.work, options.reuse and links is not None
        self.workspace = Workspace(self.root, self.home.stamps, persistent=self.home.pooled)
        try:
            self.links = self._write_out() if links is None else links
            self._furnish()
        except BaseException:
            self.discard()
            raise
        self._identity = os.lstat(self.root)

    def own_scope(self) -> Scope:
        """Under the rules that the copy has now."""
        return self._scope(read_settings(self.root))

    def route(
        self, argv: Sequence[str], environment: Mapping[str, str]
    ) -> AbstractContextManager[Route]:
        mounts = [*(layer.mount() for layer in self._layers), *self._binds]
        router = Router(self, self.links, self._stand_ins, self._differing_paths)
        return router.route(argv, environment, mounts)

    def written_to(self, path: str) -> str:
        source = self.stage.source.root
        if not paths.within(path, source):
            return path
        if self._overlay:
            return self._overlay.written_to(path)
        return path if self.stage.purpose == "probe" else self.root + path[len(source) :]

    def private_twin(self, path: str) -> str | None:
        for origin, twin in {**self._stand_ins, self.stage.source.root: self.root}.items():
            if paths.within(path, origin):
                found = twin + path[len(origin) :]
                directory = os.path.realpath(os.path.dirname(found))
                is_own = paths.within(directory, self.home.path) and os.path.isdir(directory)
                return found if is_own else None
        layers = (layer for layer in self._layers if paths.within(path, layer.target))
        return next((layer.room_for(path) for layer in layers), None)

    def output_paths(self) -> list[str]:
        ignored = unrecorded(self._seen)[0] if self._seen else []
        inside = [*ignored, *(path for path, _, after in self._changes if after)]
        return [
            *(f"{self.root}/{path.removesuffix('/')}" for path in inside),
            *(layer.written_to(layer.target) for layer in self._layers),
            self.home.output,
        ]

    def inspect(self) -> Aftermath:
        """Compares the copy with the state under its own rules, and readies it for recycling."""
        self._seen = None
        try:
            if not os.path.samestat(os.lstat(self.root), self._identity):
                raise AipError("workspace-changed", "the directory was replaced")
            seen = self.workspace.observe(self.store, self.own_scope())
            if self.home.pooled:
                self._reset_modes(seen.revisited)
        except (AipError, OSError) as error:
            cause = files.describe(error) if isinstance(error, OSError) else error.message
            failure = "the copy could not be inspected: " + cause.replace("\n  ", ": ")
            return Aftermath("unknown", failure=failure)
        self._seen, self._changes = seen, list(self.store.forest.diff(self.record.tree, seen.tree))
        self.workspace.remember(seen, self.record.tree, self._changes)
        changed = [path for path, _, after in self._changes if after or not seen.scope.hides(path)]
        return Aftermath("changed" if changed else "unchanged", changed=changed)

    def put_back(self, changed: Sequence[str]) -> None:
        wanted = set(changed)
        deltas = [(path, new, old) for path, old, new in self._changes if old and path in wanted]
        writer = FileWriter(self.store, self.root, self.home.path)
        writer.stage(deltas)
        writer.write(deltas, None)
        writer.discard_displaced()

    def finish(self) -> None:
        if self.discarded:
            return
        with suppress(OSError):
            remove_tree(self._private)
        if self.home.pooled and self.reusable:
            token = pool.give_back(self.home, self.tree, self._scope(self.settings), self.links)
            if self._seen and self._seen.tree == self.tree and self.stage.purpose == "check":
                self.stage.last_scans[token] = self._seen
        elif not self.stage.keeps_to_protocol:
            self.discard()
            return
        with suppress(OSError):
            if self.stage.keeps_to_protocol or self.stage.options.reuse:
                self.home.note_size("output", sum(map(size_of, self.output_paths())))
            os.utime(self.home.path)

    def adopt(self, seen: ScanResult) -> None:
        """The copy has been recorded as this scan saw it."""
        deltas = list(self.store.forest.diff(self.tree, seen.tree))
        self.tree, self.links = seen.tree, pool.links_after(self.links, deltas)
        try:
            self._reset_modes(seen.revisited)
        except OSError:
            self.reusable = False

    def kept(self, error: AipError, consequence: str) -> AipError:
        """The error, saying what it led to and where the copy is."""
        message = f"{error.message}\n{consequence}; the copy is kept at {printable(self.root)}"
        details = {**error.details, "directory": self.root}
        return AipError(error.code, message, error.hint, details)

    @property
    def _private(self) -> str:
        """For what lasts only as long as this use of the copy."""
        return f"{self.home.path}/private"

    @property
    def _is_surrounded(self) -> bool:
        return self.stage.options.redirect and self.stage.purpose != "worker"

    def _scope(self, settings: Settings) -> Scope:
        return scopes.of_copy(self.store.layout, settings, self.record.tree, self.brought)

    def _choose_dependencies(self) -> None:
        store, survey, asked = self.store, self.survey, self.stage.options.with_paths
        named = dependencies.choose(
            store, self.tree, self.source_settings, self.source_ignores, asked
        )
        plain = {*survey.having("git", "virtualenv", "dependency")}
        if self.subject.without_output:
            named = tuple(path for path in named if path in plain)
        wanted, self.with_paths = set(named), named
        if not self.stage.keeps_to_protocol:
            with_output = not self.subject.without_output
            wanted.update(dependencies.evident(store, self.tree, survey, with_output=with_output))
        self.brought = tuple(sorted(p for p in wanted if wanted.isdisjoint(paths.ancestors(p))))
        absent = survey.having("git", "virtualenv", "dependency", "module", "other")
        self.lacking = [
            path for path in absent if wanted.isdisjoint([*paths.ancestors(path), path])
        ]
        outputs = [path for path in wanted - plain if not path.endswith((".py", ".egg-info"))]
        self.old = OldOutput(self, outputs)

    def _write_out(self) -> list[str]:
        checked = verify_graph(self.store, self.subject.state, with_history=False)
        write_out(self.store, checked, self.workspace)
        size = sum(entry.size for contents in checked.listing.values() for entry in contents.files)
        self.home.note_size("state", size)
        return [
            paths.join(path, entry.name)
            for path, contents in checked.listing.items()
            for entry in contents.files
            if entry.kind == "link"
        ]

    def _furnish(self) -> None:
        stage, source = self.stage, self.stage.source.root
        is_covered = stage.can_mount and stage.options.redirect
        if self._is_surrounded:
            ancestry.surround(source, self.root, stage.belongings.builds)
            configured = set(stage.belongings.builds).difference(stage.belongings.cargo.values())
            self.lacking += [os.path.relpath(p, source) for p in sorted(configured) if names_in(p)]
        furnishing = Furnishing(self, self._private, is_covered=is_covered)
        self._stand_ins = furnishing.bring(self.brought)
        for file in () if self.subject.without_output else self.subject.stale:
            with suppress(FileNotFoundError):
                os.unlink(f"{self.root}/{file}")
        self._binds = furnishing.mounts
        installed = [*self.brought, *stage.belongings.virtualenvs]
        self.shows_output = (
            self.reused
            or bool(self.old.outputs)
            or any(not paths.split(path)[1].startswith((".env", ".git")) for path in installed)
        )
        twins = {path: [f"{self.root}/{path}"] for path in self.watched}
        if self.shows_output or self.home.pooled:
            self._freshen()
        self._overlay = self._cover() if is_covered else None
        if cover := self._overlay:
            twins = {path: [own, f"{cover.upper}/{path}"] for path, [own] in twins.items()}
        self.reads = ReadCheck(twins)

    def _cover(self) -> StateLayer | None:
        """Makes the workspace's own path show the copy, or the layer that this gives."""
        stage, source = self.stage, self.stage.source.root
        self._layers = stage.layers_in(self._private, without_output=True)
        if not stage.keeps_to_protocol or self.survey.problem:
            self._layers += (
                [Layer(stage.top, f"{self._private}/top")] if stage.top != source else []
            )
            self._binds.append(Mount(source, (self.root,)))
            return None
        # This copy has no dependencies, so the workspace's must stay where they are.
        cover = StateLayer(self.store, self.tree, f"{self._private}/state", stage.top)
        cover.lay([*(path for path, _, _ in self.deltas), *self.watched])
        self._layers.append(cover)
        self._binds += [
            Mount(f"{source}/{path}", (f"{self.root}/{path}",))
            for path in self.brought
            if os.path.isdir(f"{source}/{path}") and paths.split(path)[1] != paths.GIT_DIR
        ]
        return cover

    def _freshen(self) -> None:
        """What differs must be newer than any build output, and be read again."""
        now = time.time_ns()
        differing = {path for path, _, new in self.deltas if new and new.kind != "link"}
        keys = self.stage.belongings.uv_keys(if_it_would_build=False)
        for path in differing.union(
            self.watched, (key for key in keys if os.path.isfile(f"{self.root}/{key}"))
        ):
            os.utime(f"{self.root}/{path}", ns=(now, now))
            for cache in caches_of(self.root, path):
                os.unlink(f"{self.root}/{cache}")

    def _reset_modes(self, revisited: Edits) -> None:
        """States do not hold permissions, so no later use would mend those that a run changed."""
        for directory, entries in revisited.items():
            for name, entry in entries.items():
                path, mode = (
                    os.path.join(self.root, directory, name),
                    entry and _MODES.get(entry.kind),
                )
                if mode and stat.S_IMODE(os.lstat(path).st_mode) != mode:
                    os.chmod(path, mode)

    def _differing_paths(self) -> list[str]:
        """From the workspace. One that cannot be read may differ anywhere."""
        if self.survey.tree is None:
            return [path for path, _, _ in self.store.forest.diff(EMPTY_ID, self.record.tree)]
        return [path for path, _, _ in self.survey.differences(self.store, self.record.tree)]

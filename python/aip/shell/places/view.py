"""A view: the state at the workspace's own path, among its ignored files. Writes are private."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from aip.core import paths
from aip.core.errors import AipError
from aip.core.run.languages import is_compiled
from aip.shell.places import dependencies, homes
from aip.shell.places.layers import Layer
from aip.shell.places.old_output import OldOutput
from aip.shell.places.place import Aftermath, Place, Route
from aip.shell.places.read_check import ReadCheck
from aip.shell.places.redirection.search_paths import names_in
from aip.shell.places.state_layer import StateLayer
from aip.shell.system import files
from aip.shell.system.git_directories import head_files
from aip.shell.system.progress import phase
from aip.shell.workspace.ignores import ignores_of_tree

_TRACKING_BUILDS = ("build.ninja", "CMakeCache.txt")
_BUILD_WORDS = {"--build", "ninja", "meson"}
_BUILD_RECORDS = {"CMakeFiles", ".ninja_log"}
"""A build writes these, and a test runner alone does not."""


class View(Place):
    name = "view"
    is_cheap = True

    def prepare(self) -> None:
        store, stage, subject = self.store, self.stage, self.subject
        self.root, tree = stage.source.root, self.record.tree
        # Everything is here already, but a wrong path is an error in any place.
        dependencies.choose(
            store, tree, self.source_settings, self.source_ignores, stage.options.with_paths
        )
        self.home = self.stack.enter_context(homes.new_home(stage.parent, "view"))
        self._layers: list[Layer] = []
        self.stack.callback(self.finish)
        self._mark, self.survey, pinned = stage.unsettled(store)
        built = [p for p in self.survey.having("other", "module") if not p.endswith(".py")]
        with phase("laying out a view"):
            self._outer = stage.layers_in(self.home.path, without_output=subject.without_output)
            self._layer = layer = StateLayer(store, tree, f"{self.home.path}/state", stage.top)
            self._layers = [layer, *self._outer]
            recorded = layer.pin(pinned, self.source_ignores)
            if subject.without_output:
                self.lacking = built
                for path in built:
                    layer.hide(path)
            laid = {
                *(path for path, _, _ in self.deltas),
                *self.watched,
                *recorded,
            }
            laid.update(stage.belongings.uv_keys(if_it_would_build=True))
            layer.lay(laid)
            # Git's directory is not watched, since editors write there all the time.
            for file in head_files(self.root) if store.layout.follows_git() else ():
                if holder := self._layer_of(file):
                    holder.freeze_file(file)
            base = store.tree_of(subject.bases[0]) if subject.contested else None
            self._below = [stage.contested_layer(store, base, subject.contested)] if base else []
        self._shielded = laid.union(pinned, *(each.laid for each in self._below))
        if len(recorded) < len(pinned):
            # Output that is frozen here may have been built from somebody's edit.
            self.watched = sorted({*self.watched, *filter(is_compiled, recorded)})
        twins = {path: [f"{layer.upper}/{path}"] for path in self.watched}
        self.reads = ReadCheck(twins)
        if not subject.without_output:
            self.old = OldOutput(self, [*built, *filter(names_in, stage.belongings.builds)])
            for file in map(self.old.origin, subject.stale):
                if holder := self._layer_of(file):
                    holder.hide(os.path.relpath(file, holder.root))
        installed = [*self.survey.having("dependency"), *stage.belongings.virtualenvs]
        self.shows_output = bool(self.old.outputs) or any(".env" not in path for path in installed)

    @contextmanager
    def route(self, argv: Sequence[str], environment: Mapping[str, str]) -> Iterator[Route]:
        if environment.get("PYTHONPYCACHEPREFIX"):
            # There, every state's bytecode for a path would have one name.
            environment = {**environment, "PYTHONPYCACHEPREFIX": self.home.output}
        mounts = [*(layer.mount() for layer in self._outer), self._layer.mount(self._below)]
        yield Route(argv=argv, environment=environment, mounts=mounts)

    def written_to(self, path: str) -> str:
        return layer.written_to(path) if (layer := self._layer_of(path)) else path

    def private_twin(self, path: str) -> str | None:
        return layer.room_for(path) if (layer := self._layer_of(path)) else None

    def output_paths(self) -> list[str]:
        return [layer.written_to(layer.target) for layer in self._layers]

    def inspect(self) -> Aftermath:
        try:
            ignores = ignores_of_tree(self.store, self.settings, self.record.tree, self.stack)
            changed = self._layer.written(ignores)
        except (AipError, OSError) as error:
            cause = files.describe(error) if isinstance(error, OSError) else error.message
            return Aftermath("unknown", failure=f"the view could not be inspected: {cause}")
        return Aftermath("changed" if changed else "unchanged", changed=changed)

    def put_back(self, changed: Sequence[str]) -> None:
        self._layer.lay(file for path in changed for file in self._layer.files_at(path))

    def resume(self) -> bool:
        # The last run may have built into a directory that is not known to be the workspace's.
        self._layer.date(list(self._layer.laid))
        return not self.disturbed_by()

    def disturbed_by(self) -> list[str]:
        used = list(filter(self._was_written, self.stage.belongings.builds))
        found = []
        for full in self.stage.disturbances.since(self._mark):
            if not paths.within(full, self.root):
                found += [full] if any(paths.within(full, target) for target in used) else []
            elif not self._is_shielded(path := full[len(self.root) + 1 :]):
                found.append(path or ".")
        return found

    def build_tracks_inputs(self) -> bool:
        is_named = not _BUILD_WORDS.isdisjoint(self.stage.words)
        builds = [f"{self.root}/{path}" for path in self.survey.having("other")]
        builds += [f"{top}/{name}" for top in builds for name in names_in(self.written_to(top))]
        return any(
            os.path.isfile(f"{build}/{name}")
            for build in [*builds, *self.stage.belongings.builds]
            if is_named or not _BUILD_RECORDS.isdisjoint(names_in(self.written_to(build)))
            for name in _TRACKING_BUILDS
        )

    def finish(self) -> None:
        if not self.discarded:
            self.discarded = True
            self.stage.later(self._remove)

    def _remove(self) -> None:
        for layer in self._layers:
            layer.drop()
        self.discard()

    def _layer_of(self, path: str) -> Layer | None:
        return next((layer for layer in self._layers if paths.within(path, layer.target)), None)

    def _was_written(self, directory: str) -> bool:
        return bool(names_in(self.written_to(directory)))

    def _is_shielded(self, path: str) -> bool:
        return not self._shielded.isdisjoint([*paths.ancestors(path), path])

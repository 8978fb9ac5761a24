"""Tells which of the old files that a run used may hold an earlier version of changed source."""

from collections.abc import Sequence
from functools import cached_property
from os.path import basename, dirname, splitext

from aip.core import paths
from aip.core.judge import products
from aip.core.judge.go_imports import GoImports
from aip.core.judge.includes import Includes
from aip.core.run import placement
from aip.shell.places import binaries
from aip.shell.places.place import Place
from aip.shell.places.redirection.search_paths import read_text
from aip.shell.system import files
from aip.shell.workspace.listings import files_in

_INCLUDING = ("C", "Fortran")


def stale_files(place: Place, began: int) -> list[str]:
    """After the commands that have run since that time."""
    used = place.old.used
    inquiry = _Inquiry(place, list(place.old.written_since(began)))
    toolchains = {output for file, output in used.items() if placement.names_compiler([file])}
    toolchains = {output for output in toolchains if not inquiry.has_built_in(output)}
    return [
        file
        for file, output in used.items()
        if output not in toolchains and not inquiry.is_current(file)
        if inquiry.may_hold_change(file, output)
    ]


class _Inquiry:
    """Source is read in the workspace, from which the old files were built."""

    def __init__(self, place: Place, written: Sequence[str]) -> None:
        self._place, self._old, self._written = place, place.old, written
        self._changed: dict[str, list[str]] = {}
        for source in place.watched:
            self._changed.setdefault(products.language_name(source), []).append(source)

    def is_current(self, file: str) -> bool:
        """Whether it was built when the workspace had all the changed source already."""
        edited, found = self._last_edit, files.identity(self._old.origin(file))
        return bool(edited and found and min(found.modified, found.changed) > edited)

    def may_hold_change(self, file: str, output: str) -> bool:
        path = self._old.origin(file)
        if products.is_script(file):
            return self._is_emitted_from_change(file, output)
        if file.endswith((".class", ".jar")):
            return self._holds_changed_class(path)
        if file.endswith(".a"):
            # An archive ends each member's name with a slash.
            return binaries.contains(path, [f"{name}/" for name in self._missing_objects])
        return basename(file) in self._missing_objects or (
            binaries.is_linked(path)
            and any(
                self._may_link(path, output, language, sources)
                for language, sources in self._changed.items()
                if products.is_native(sources[0])
            )
        )

    def has_built_in(self, output: str) -> bool:
        return any(map(binaries.is_binary, self._written_in(output)))

    def _is_emitted_from_change(self, file: str, output: str) -> bool:
        """If nothing there is new, it may be a bundle of any of the package's source."""
        if output not in self._with_new_scripts:
            return True
        changed = self._changed["TypeScript"]
        package, stem = dirname(output), splitext(basename(file))[0]
        if all(splitext(basename(source))[0] != stem for source in changed):
            return False
        namesakes = [
            paths.join(directory, name)
            for directory, names in self._directories.items()
            if paths.within(directory, package)
            for name in names
            if splitext(name)[0] == stem
        ]
        return products.source_of_script(file, [*changed, *namesakes]) in changed

    def _holds_changed_class(self, path: str) -> bool:
        """A constant is copied into each class that uses it, which then names the owner."""
        own = [name for s in self._changed.get("Java", ()) for name in products.object_names(s)]
        owners = [splitext(basename(source))[0] for source in self._place.changed_constants]
        if path.endswith(".jar"):
            return binaries.contains(path, own) or binaries.members_contain(path, owners)
        return basename(path) in self._missing_objects or binaries.contains(path, owners)

    def _may_link(self, path: str, output: str, language: str, sources: Sequence[str]) -> bool:
        is_surveyed = not self._place.survey.problem
        if language == "Go":
            if (package := binaries.go_package_of(path)) and is_surveyed:
                if package == "command-line-arguments":
                    return binaries.contains(
                        path, [self._old.origin(""), *self._go.modules.values()]
                    )
                return not self._go.reached_from(package).isdisjoint(map(dirname, sources))
            return bool(package) or binaries.contains(path, map(self._old.origin, sources))
        if language == "Rust":
            # Cargo lists a program's source beside it, with a backslash before each space.
            if listed := read_text(splitext(path)[0] + ".d").replace("\\ ", " "):
                return any(source in listed for source in sources)
            if not binaries.contains(path, ["/rustc/"]):
                return False
        if language in (*_INCLUDING, "Cython") and is_surveyed:
            symbols = binaries.symbols_of(path)
            if (names := products.sources_among(symbols)) and language in _INCLUDING:
                return self._includes.lead_to_target(names, symbols)
            if modules := {splitext(name)[0] + ".pyx" for name in names}:
                return any(basename(s) in modules or not s.endswith(".pyx") for s in sources)
        return not self._is_from_elsewhere(path, output)

    def _is_from_elsewhere(self, path: str, output: str) -> bool:
        """As a downloaded tool is: the commands built in another place, with another compiler."""
        if not self._built or self.has_built_in(output):
            return False
        own = binaries.compilers_of(path)
        return not own or all(own.isdisjoint(binaries.compilers_of(new)) for new in self._built)

    def _written_in(self, output: str) -> list[str]:
        top = self._old.written_to(output)
        return [file for file in self._written if paths.within(file, top)]

    def _read(self, path: str) -> str:
        return read_text(self._old.origin(path))

    @cached_property
    def _last_edit(self) -> int | None:
        """When the workspace got the changed source, if it has just the state's."""
        place = self._place
        differing = place.survey.differences(place.store, place.record.tree)
        if place.survey.problem or any(products.language_name(path) for path, _, _ in differing):
            return None
        # A neighbour stands in for a deleted file, whose time is in the directory's.
        every = [*place.watched, *map(dirname, place.deleted_source)]
        found = [files.identity(self._old.origin(path)) for path in every]
        return max(each.changed for each in found if each) if all(found) else None

    @cached_property
    def _with_new_scripts(self) -> set[str]:
        used = self._old.used
        outputs = {output for file, output in used.items() if products.is_script(file)}
        found = {each for each in outputs if any(map(products.is_script, self._written_in(each)))}
        return found.union(output for file, output in used.items() if self.is_current(file))

    @cached_property
    def _built(self) -> list[str]:
        return list(filter(binaries.is_binary, self._written))

    @cached_property
    def _missing_objects(self) -> set[str]:
        """The names for the changed files of which the commands made no object."""
        made = set(map(basename, self._written))
        each = map(products.object_names, self._place.watched)
        return {name for names in each if made.isdisjoint(names) for name in names}

    @cached_property
    def _directories(self) -> dict[str, list[str]]:
        return {path: files_in(each) for path, each in self._place.survey.directories.items()}

    @cached_property
    def _includes(self) -> Includes:
        sources = [source for name in _INCLUDING for source in self._changed.get(name, ())]
        return Includes(sources, self._directories.items(), self._read)

    @cached_property
    def _go(self) -> GoImports:
        return GoImports(self._directories, self._read)

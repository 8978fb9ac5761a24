"""Tells which of the old files that a run used may hold an earlier version of changed source."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from posixpath import basename, dirname, join, splitext
from typing import Protocol

from msgspec import Struct

from aip.core import paths
from aip.core.judge import products
from aip.core.judge.go_imports import GoImports
from aip.core.judge.includes import Includes
from aip.core.run import placement
from aip.core.run.languages import is_native, language_name

_INCLUDING = ("C", "Fortran")


class Reader(Protocol):
    """Says what the files at absolute paths hold. One that is gone holds nothing."""

    def read_text(self, path: str) -> str: ...
    def is_binary(self, path: str) -> bool: ...
    def is_linked(self, path: str) -> bool: ...
    def contains(self, path: str, texts: Iterable[str]) -> bool: ...
    def members_contain(self, archive: str, texts: Collection[str]) -> bool: ...
    def go_package_of(self, path: str) -> str | None: ...
    def symbols_of(self, path: str) -> list[str]: ...
    def compilers_of(self, path: str) -> set[str]: ...


class Use(Struct, frozen=True, kw_only=True):
    """What a run did with the output of the workspace at `root`, where it differs in `changed`.

    `used` has the old files that it opened, each with its output. `written` are the absolute paths
    of the files that it made, and `written_to` says where those of an output would be. A file
    `is_current` if it was built when the workspace had all the changed source already.
    `directories` gives the names of the workspace's files, which are whole if it `is_surveyed`.
    `generated` has the old output's own source files, by name."""

    root: str
    changed: Sequence[str]
    changed_constants: Collection[str]
    used: Mapping[str, str]
    written: Sequence[str]
    written_to: Callable[[str], str]
    is_current: Callable[[str], bool]
    directories: Callable[[], Mapping[str, Sequence[str]]]
    is_surveyed: bool
    generated: Mapping[str, Sequence[str]]


def stale_files(use: Use, reader: Reader) -> list[str]:
    inquiry = _Inquiry(use, reader)
    toolchains = {output for file, output in use.used.items() if placement.names_compiler([file])}
    toolchains = {output for output in toolchains if not inquiry.has_built_in(output)}
    return [
        file
        for file, output in use.used.items()
        if output not in toolchains and not use.is_current(file)
        if inquiry.may_hold_change(file, output)
    ]


class _Inquiry:
    """Source is read in the workspace, from which the old files were built."""

    def __init__(self, use: Use, reader: Reader) -> None:
        self._use, self._reader = use, reader
        self._changed: dict[str, list[str]] = {}
        for source in use.changed:
            self._changed.setdefault(language_name(source), []).append(source)

    def may_hold_change(self, file: str, output: str) -> bool:
        path = self._origin(file)
        if products.is_script(file):
            return self._is_emitted_from_change(file, output)
        if file.endswith((".class", ".jar")):
            return self._holds_changed_class(path)
        if file.endswith(".dll") and self._is_assembly_of_change(path):
            return True
        if file.endswith(".a"):
            # An archive ends each member's name with a slash.
            return self._reader.contains(path, [f"{name}/" for name in self._missing_objects])
        return basename(file) in self._missing_objects or (
            self._reader.is_linked(path)
            and any(
                self._may_link(path, output, language, sources)
                for language, sources in self._changed.items()
                if is_native(sources[0])
            )
        )

    def has_built_in(self, output: str) -> bool:
        return any(map(self._reader.is_binary, self._written_in(output)))

    def _is_emitted_from_change(self, file: str, output: str) -> bool:
        """If nothing there is new, it may be a bundle of any of the package's source."""
        if output not in self._with_new_scripts:
            return True
        changed = self._changed["TypeScript"]
        if self._is_bundle_of(file, changed):
            return True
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

    def _is_bundle_of(self, file: str, sources: Sequence[str]) -> bool:
        parts = products.bundled_sources(self._read(file), self._read(file + ".map"))
        return any(f"/{source}".endswith(f"/{part}") for source in sources for part in parts)

    def _is_assembly_of_change(self, path: str) -> bool:
        """Its debug file lists the names of its source."""
        names = map(basename, self._changed.get(".NET", ()))
        return self._reader.contains(splitext(path)[0] + ".pdb", names)

    def _holds_changed_class(self, path: str) -> bool:
        """A constant is copied into each class that uses it, which then names the owner."""
        own = [name for s in self._changed.get("Java", ()) for name in products.object_names(s)]
        owners = [splitext(basename(source))[0] for source in self._use.changed_constants]
        if path.endswith(".jar"):
            return self._reader.contains(path, own) or self._reader.members_contain(path, owners)
        return basename(path) in self._missing_objects or self._reader.contains(path, owners)

    def _may_link(self, path: str, output: str, language: str, sources: Sequence[str]) -> bool:
        is_surveyed = self._use.is_surveyed
        if language == "Go":
            if (package := self._reader.go_package_of(path)) and is_surveyed:
                if package == "command-line-arguments":
                    return self._reader.contains(
                        path, [self._origin(""), *self._go.modules.values()]
                    )
                return not self._go.reached_from(package).isdisjoint(map(dirname, sources))
            return bool(package) or self._reader.contains(path, map(self._origin, sources))
        if language == "Rust":
            # Cargo lists a program's source beside it, with a backslash before each space.
            if listed := self._reader.read_text(splitext(path)[0] + ".d").replace("\\ ", " "):
                return any(source in listed for source in sources)
            if not self._reader.contains(path, ["/rustc/"]):
                return False
        if language in (*_INCLUDING, "Cython") and is_surveyed:
            symbols = self._reader.symbols_of(path)
            if (names := products.sources_among(symbols)) and language in _INCLUDING:
                names = names.union(*map(self._parts_of, names))
                return self._includes.lead_to_target(names, symbols)
            if modules := {splitext(name)[0] + ".pyx" for name in names}:
                return any(basename(s) in modules or not s.endswith(".pyx") for s in sources)
        return not self._is_from_elsewhere(path, output)

    def _parts_of(self, name: str) -> set[str]:
        """The names of the files that went into generated source of this name."""
        found = set()
        for text in map(self._read, self._use.generated.get(name, ())):
            found |= products.sources_named_in(text)
            found.update(basename(s) for s, own in self._changed_texts.items() if own in text)
        return found

    def _is_from_elsewhere(self, path: str, output: str) -> bool:
        """As a downloaded tool is: the commands built in another place, with another compiler."""
        if not self._built or self.has_built_in(output) or path.endswith(".wasm"):
            return False
        own = self._reader.compilers_of(path)
        return not own or all(own.isdisjoint(self._reader.compilers_of(new)) for new in self._built)

    def _written_in(self, output: str) -> list[str]:
        top = self._use.written_to(output)
        return [file for file in self._use.written if paths.within(file, top)]

    def _origin(self, path: str) -> str:
        return join(self._use.root, path)

    def _read(self, path: str) -> str:
        return self._reader.read_text(self._origin(path))

    @cached_property
    def _with_new_scripts(self) -> set[str]:
        used = self._use.used
        outputs = {output for file, output in used.items() if products.is_script(file)}
        found = {each for each in outputs if any(map(products.is_script, self._written_in(each)))}
        return found.union(output for file, output in used.items() if self._use.is_current(file))

    @cached_property
    def _built(self) -> list[str]:
        return list(filter(self._reader.is_binary, self._use.written))

    @cached_property
    def _missing_objects(self) -> set[str]:
        """The names for the changed files of which the commands made no object."""
        made = set(map(basename, self._use.written))
        each = map(products.object_names, self._use.changed)
        return {name for names in each if made.isdisjoint(names) for name in names}

    @cached_property
    def _directories(self) -> Mapping[str, Sequence[str]]:
        return self._use.directories()

    @cached_property
    def _changed_texts(self) -> dict[str, str]:
        return {source: text for source in self._includable if (text := self._read(source).strip())}

    @cached_property
    def _includable(self) -> list[str]:
        return [source for name in _INCLUDING for source in self._changed.get(name, ())]

    @cached_property
    def _includes(self) -> Includes:
        return Includes(self._includable, self._directories.items(), self._read)

    @cached_property
    def _go(self) -> GoImports:
        return GoImports(self._directories, self._read)

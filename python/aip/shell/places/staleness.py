"""Tells which of the old files that a run used may hold an earlier version of changed source."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from os.path import basename, splitext

from aip.core import paths
from aip.core.judge import products
from aip.core.judge.includes import Includes
from aip.core.run import placement
from aip.shell.places import binaries
from aip.shell.places.place import Place
from aip.shell.places.redirection.search_paths import read_text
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
        if output not in toolchains and inquiry.may_be_stale(place.old.origin(file), output)
    ]


class _Inquiry:
    def __init__(self, place: Place, written: Sequence[str]) -> None:
        self._place, self._written = place, written
        self._changed: dict[str, list[str]] = {}
        for source in place.watched:
            self._changed.setdefault(products.language_name(source), []).append(source)

    def may_be_stale(self, file: str, output: str) -> bool:
        if products.is_script(file):
            return not any(map(products.is_script, self._written_in(output)))
        if file.endswith(".jar"):
            classes = map(products.object_names, self._changed.get("Java", ()))
            return binaries.contains(file, [name for names in classes for name in names])
        if file.endswith(".a"):
            # An archive ends each member's name with a slash.
            return binaries.contains(file, [f"{name}/" for name in self._missing_objects])
        if basename(file) in self._missing_objects:
            return True
        return binaries.is_linked(file) and any(
            self._may_link(file, output, language, sources)
            for language, sources in self._changed.items()
            if products.is_native(sources[0])
        )

    def has_built_in(self, output: str) -> bool:
        return any(map(binaries.is_binary, self._written_in(output)))

    def _may_link(self, file: str, output: str, language: str, sources: Sequence[str]) -> bool:
        if language == "Go":
            return binaries.contains(file, [name for s in sources for name in self._go_names(s)])
        if language == "Rust":
            # Cargo lists a program's source beside it, with a backslash before each space.
            if listed := read_text(splitext(file)[0] + ".d").replace("\\ ", " "):
                return any(source in listed for source in sources)
            if not binaries.contains(file, ["/rustc/"]):
                return False
        can_follow = language in _INCLUDING and not self._place.survey.problem
        if can_follow and (names := binaries.sources_of(file)):
            return self._includes.lead_to_target(names)
        if language == "Cython" and (names := binaries.sources_of(file)):
            modules = {splitext(name)[0] + ".pyx" for name in names}
            return any(basename(s) in modules or not s.endswith(".pyx") for s in sources)
        return not self._is_from_elsewhere(file, output)

    def _is_from_elsewhere(self, file: str, output: str) -> bool:
        """As a downloaded tool is: the commands built in another place, with another compiler."""
        if not self._built or self.has_built_in(output):
            return False
        own = binaries.compilers_of(file)
        return not own or all(own.isdisjoint(binaries.compilers_of(new)) for new in self._built)

    def _go_names(self, source: str) -> list[str]:
        """A Go program has the full path of each file, or with `-trimpath` its import path."""
        root = self._place.stage.source.root
        found = [f"{root}/{source}"]
        for top in ["", *paths.ancestors(source)]:
            text = read_text(os.path.join(root, top, "go.mod"))
            if module := re.search(r'^module\s+"?([^\s"]+)', text, re.MULTILINE):
                found.append(f"{module[1]}/{source[len(top) :].removeprefix('/')}")
        return found

    def _written_in(self, output: str) -> list[str]:
        top = self._place.old.written_to(output)
        return [file for file in self._written if paths.within(file, top)]

    @cached_property
    def _built(self) -> list[str]:
        return list(filter(binaries.is_binary, self._written))

    @cached_property
    def _missing_objects(self) -> set[str]:
        """The names for the changed files of which the commands made no object."""
        made, each = (
            set(map(basename, self._written)),
            map(products.object_names, self._place.watched),
        )
        return {name for names in each if made.isdisjoint(names) for name in names}

    @cached_property
    def _includes(self) -> Includes:
        """In the workspace, from which the old files were built."""
        place, sources = (
            self._place,
            [s for name in _INCLUDING for s in self._changed.get(name, ())],
        )
        directories = ((path, files_in(each)) for path, each in place.survey.directories.items())
        return Includes(sources, directories, lambda path: read_text(place.old.origin(path)))

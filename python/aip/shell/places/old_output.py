"""What the workspace built earlier, and which of it a run used as it found it."""

import fnmatch
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from os.path import basename, dirname, join
from typing import TYPE_CHECKING

from aip.core import paths
from aip.core.judge import products
from aip.core.run import placement
from aip.core.run.languages import is_native, language_name, language_of
from aip.shell.places import binaries
from aip.shell.system import files
from aip.shell.workspace.listings import files_in

if TYPE_CHECKING:
    from aip.shell.places.place import Place


class OldOutput:
    """`outputs` are the ignored paths that a place's commands can see, and build directories
    outside the workspace. They and their files go by paths from the root, or by absolute ones.
    `used` has the files that a command opened and did not rebuild, each with its output."""

    def __init__(self, place: Place, outputs: Sequence[str]) -> None:
        self._place, self.outputs = place, outputs
        self._tops = [self.origin(output) for output in outputs]
        self.used: dict[str, str] = {}
        self._generated: dict[str, list[str]] = {}

    def origin(self, path: str) -> str:
        return join(self._place.stage.source.root, path)

    def written_to(self, path: str) -> str:
        return self._place.written_to(join(self._place.root, path))

    def has(self, patterns: Collection[str]) -> bool:
        below = (names for top in self._tops for _, _, names in os.walk(top))
        every = chain([list(map(basename, self._tops))], below) if patterns else ()
        return any(fnmatch.filter(names, pattern) for names in every for pattern in patterns)

    def has_the_only_binaries(self, written: Iterable[str]) -> bool:
        """Whether it has any, and none is among what the commands have written."""
        if not self.outputs or placement.names_compiler(self._place.stage.words):
            return False
        old = (file for top in self._tops for file in binaries.files_below(top))
        is_built = any(map(binaries.is_binary, written))
        return not is_built and any(map(binaries.is_binary, old))

    def written_since(self, began: int) -> Iterator[str]:
        """Where this process finds the files that the commands wrote."""
        for top in self._place.output_paths():
            yield from (
                file for file in binaries.files_below(top) if binaries.is_newer(file, began)
            )

    def stale_files(self, written: Iterable[str]) -> list[str]:
        """Those `used` that may hold an earlier version of changed source."""
        if not self.used:
            return []
        from aip.core.judge import staleness

        place, directories = self._place, self._place.survey.directories
        use = staleness.Use(
            root=place.stage.source.root,
            changed=place.watched,
            changed_constants=place.changed_constants,
            used=self.used,
            written=list(written),
            written_to=self.written_to,
            is_current=self._is_current,
            directories=lambda: {path: files_in(each) for path, each in directories.items()},
            is_surveyed=not place.survey.problem,
            generated=self._generated,
        )
        return staleness.stale_files(use, binaries)

    @property
    def watched(self) -> list[str]:
        """Where commands see the files that could hold changed source."""
        return list(self._candidates)

    def note_use(self, opened: Collection[str], began: int) -> None:
        """Of `watched` files, by a command that began at that time."""
        found = (self._candidates[path] for path in opened)
        self.used.update(each for each in found if not self.is_rebuilt(each[0], began))

    def is_rebuilt(self, file: str, began: int) -> bool:
        return binaries.is_newer(self.written_to(file), began)

    def _is_current(self, file: str) -> bool:
        edited, found = self._last_edit, files.identity(self.origin(file))
        return bool(edited and found and min(found.modified, found.changed) > edited)

    @cached_property
    def _last_edit(self) -> int | None:
        """When the workspace got the changed source, if it has just the state's."""
        place = self._place
        differing = place.survey.differences(place.store, place.record.tree)
        if place.survey.problem or any(language_of(path) for path, _, _ in differing):
            return None
        # A neighbour stands in for a deleted file, whose time is in the directory's.
        every = [*place.watched, *map(dirname, place.deleted_source)]
        found = [files.identity(self.origin(path)) for path in every]
        # A file that comes back with its directory keeps its times. The renaming shows in those
        # of the directory, which then differ.
        above = {directory for path in place.watched for directory in paths.ancestors(path)}
        directories = filter(None, (files.identity(self.origin(path)) for path in above))
        found += [each for each in directories if each.changed != each.modified]
        return max(each.changed for each in found if each) if all(found) else None

    @cached_property
    def _candidates(self) -> dict[str, tuple[str, str]]:
        """The same walk notes the generated source."""
        place, found = self._place, {}
        objects = {name for source in place.watched for name in products.object_names(source)}
        has_native = any(map(is_native, place.watched))
        has_dotnet = ".NET" in map(language_name, place.watched)
        for output, top in zip(self.outputs, self._tops, strict=True):
            is_emitted = any(products.is_emitted_to(output, source) for source in place.watched)
            is_searched = is_emitted or has_native or has_dotnet or objects
            for path in binaries.files_below(top, without_cargos=True) if is_searched else ():
                file = output + path[len(top) :]
                if has_native and is_native(file):
                    self._generated.setdefault(basename(file), []).append(file)
                if file not in place.subject.stale and (
                    (is_emitted and products.is_script(file))
                    or (objects and (basename(file) in objects or products.is_archive(file)))
                    or (file.endswith(".class") and place.changed_constants)
                    or (has_dotnet and file.endswith(".dll"))
                    or (has_native and binaries.is_linked(path))
                ):
                    found[join(place.root, file)] = file, output
        return found

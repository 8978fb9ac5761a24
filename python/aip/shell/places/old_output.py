"""What the workspace built earlier, and which of it a run used as it found it."""

import fnmatch
import os
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import chain
from os.path import basename, join
from typing import TYPE_CHECKING

from aip.core.judge import products
from aip.core.run import placement
from aip.shell.places import binaries

if TYPE_CHECKING:
    from aip.shell.places.place import Place


class OldOutput:
    """`outputs` are the ignored paths that a place's commands can see, and build directories
    outside the workspace. They and their files go by paths from the root, or by absolute ones.
    `used` has the files that a command opened and did not rebuild, each with its output."""

    def __init__(self, place: "Place", outputs: Sequence[str]) -> None:
        self._place, self.outputs = place, outputs
        self._tops = [self.origin(output) for output in outputs]
        self.used: dict[str, str] = {}

    def origin(self, path: str) -> str:
        return join(self._place.stage.source.root, path)

    def written_to(self, path: str) -> str:
        return self._place.written_to(join(self._place.root, path))

    def has(self, patterns: Collection[str]) -> bool:
        below = (names for top in self._tops for _, _, names in os.walk(top))
        every = chain([list(map(basename, self._tops))], below) if patterns else ()
        return any(fnmatch.filter(names, pattern) for names in every for pattern in patterns)

    def has_the_only_binaries(self, began: int) -> bool:
        """Whether it has any, and since that time the commands have made none."""
        if not self.outputs or placement.names_compiler(self._place.stage.words):
            return False
        old = (file for top in self._tops for file in binaries.files_below(top))
        is_built = any(map(binaries.is_binary, self.written_since(began)))
        return not is_built and any(map(binaries.is_binary, old))

    def written_since(self, began: int) -> Iterator[str]:
        """Where this process finds the files that the commands wrote."""
        files = (file for top in self._place.output_paths() for file in binaries.files_below(top))
        return (file for file in files if binaries.is_newer(file, began))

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

    @cached_property
    def _candidates(self) -> dict[str, tuple[str, str]]:
        place, found = self._place, {}
        objects = {name for source in place.watched for name in products.object_names(source)}
        is_native = any(map(products.is_native, place.watched))
        for output, top in zip(self.outputs, self._tops, strict=True):
            is_emitted = any(products.is_emitted_to(output, source) for source in place.watched)
            is_searched = is_emitted or is_native or objects
            for path in binaries.files_below(top, without_cargos=True) if is_searched else ():
                file = output + path[len(top) :]
                if file not in place.subject.stale and (
                    (is_emitted and products.is_script(file))
                    or (objects and (basename(file) in objects or products.is_archive(file)))
                    or (file.endswith(".class") and place.changed_constants)
                    or (is_native and binaries.is_linked(path))
                ):
                    found[join(place.root, file)] = file, output
        return found

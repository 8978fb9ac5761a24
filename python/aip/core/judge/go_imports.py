"""Follows the imports of Go packages. What is inlined or constant leaves no trace in a program."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from aip.core import paths

_MODULE = re.compile(r'^module\s+"?([^\s"]+)', re.MULTILINE)
_IMPORTS = re.compile(r"^import\s*(\((?://.*|/\*(?s:.*?)\*/|[^)])*|.*)", re.MULTILINE)


class GoImports:
    """Among directories that are given with the names of their files."""

    def __init__(
        self, directories: Mapping[str, Sequence[str]], read: Callable[[str], str]
    ) -> None:
        self._directories, self._read = directories, read
        tops = (top for top, names in directories.items() if "go.mod" in names)
        found = ((top, _MODULE.search(read(paths.join(top, "go.mod")))) for top in tops)
        self.modules = {top: module[1] for top, module in found if module}

    def reached_from(self, package: str) -> set[str]:
        """The directories that go into a program, or with the ending `.test` into a test's."""
        start = set(self._directories_of(package.removesuffix(".test")))
        tested = start if package.endswith(".test") else set()
        pending, reached = start, set[str]()
        while pending := pending - reached:
            reached |= pending
            imported = {name for at in pending for name in self._imports(at, at in tested)}
            pending = {at for name in imported for at in self._directories_of(name)}
        return reached

    def _imports(self, directory: str, with_tests: bool) -> Iterator[str]:
        for name in self._directories[directory]:
            if name.endswith(".go") and (with_tests or not name.endswith("_test.go")):
                for block in _IMPORTS.findall(self._read(paths.join(directory, name))):
                    yield from re.findall(r'"([^"]+)"', block)

    def _directories_of(self, package: str) -> Iterator[str]:
        for top, module in self.modules.items():
            below = (
                package[len(module) :] if paths.within(package, module) else f"/vendor/{package}"
            )
            if (directory := (top + below).removeprefix("/")) in self._directories:
                yield directory

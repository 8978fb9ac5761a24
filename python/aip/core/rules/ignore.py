"""Which paths observation leaves out: `.aipignore`, and the `keep` list of `aip.toml`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from aip.core import limits, paths
from aip.core.errors import AipError, printable, storable
from aip.core.rules.path_patterns import Patterns, Position, descend, match, segments
from aip.core.rules.segment_glob import is_literal

BUILT_IN = 0
"""The line number given for the top-level `.aip`, which no line ignores."""


class _Scope(NamedTuple):
    ignore: Position
    keep: Position
    inherited: int | None
    """The line that ignores this directory, if one does."""


class Rules:
    """Ignore patterns by line number, and the exceptions to them.

    A `keep` pattern rescues a name that a rule matches, but nothing inside an ignored directory,
    which is never read. A `keep` entry that is an exact path also opens the way down to itself.
    """

    def __init__(self, lines: dict[int, str], keep: Sequence[str] = ()) -> None:
        if len(lines) + len(keep) > limits.RULES:
            raise limits.exceeded("the number of ignore rules", limits.RULES, "rules")
        self.lines = lines
        ignore, kept = Patterns(), Patterns()
        self._exact: dict[str, bool] = {}
        self._passages: set[str] = set()
        for number, pattern in lines.items():
            try:
                ignore.add(pattern, number)
            except ValueError as cause:
                raise _malformed(number, pattern, str(cause)) from None
        for pattern in keep:
            try:
                kept.add(pattern, 0)
            except ValueError as cause:
                message = f"{paths.CONFIG_FILE}: snapshot.keep: {cause}: {printable(pattern[:200])}"
                raise AipError("invalid-config", message) from None
            if is_literal(path := "/".join(segments(pattern))):
                self._exact[path] = pattern.endswith("/") and self._exact.get(path, True)
                self._passages.update(paths.ancestors(path))
        self._scopes = {"": _Scope(ignore.start, kept.start, None)}

    def ignored(self, directory: str, names: list[str], *, directories: bool) -> dict[str, int]:
        """Those of the files (or subdirectories) in `directory` that are ignored, with the line."""
        scope = self._scope(directory)
        if scope.inherited is not None:
            return {
                name: scope.inherited
                for name in names
                if not self._is_kept_exactly(paths.join(directory, name), directories)
            }
        found = match(scope.ignore, names, directories=directories)
        for name in match(scope.keep, list(found), directories=directories):
            del found[name]
        if not directory:
            found.pop(paths.RULES_FILE, None)
            found.pop(paths.CONFIG_FILE, None)
            if paths.STORE_DIR in names:
                found[paths.STORE_DIR] = BUILT_IN
        return found

    def observed(self, directory: str, names: list[str], *, directories: bool) -> list[str]:
        """Those of the files to record, or of the subdirectories to enter."""
        ignored = self.ignored(directory, names, directories=directories)
        if directories and self._passages:
            ignored = {
                name: line
                for name, line in ignored.items()
                if line == BUILT_IN or paths.join(directory, name) not in self._passages
            }
        return [name for name in names if name not in ignored] if ignored else names

    def line(self, path: str, *, is_directory: bool = False) -> int | None:
        """The number of the line that ignores `path` or a directory above it, if there is one."""
        directory, name = paths.split(path)
        return self.ignored(directory, [name], directories=is_directory).get(name)

    def _is_kept_exactly(self, path: str, is_directory: bool) -> bool:
        wants_directory = self._exact.get(path)
        if wants_directory is None or paths.within(path, paths.STORE_DIR):
            return False
        return is_directory or not wants_directory

    def _scope(self, directory: str) -> _Scope:
        for path in paths.descent(directory, self._scopes):
            parent, name = paths.split(path)
            ignore, keep, _ = self._scopes[parent]
            inherited = self.line(path, is_directory=True)
            self._scopes[path] = _Scope(descend(ignore, name), descend(keep, name), inherited)
        return self._scopes[directory]


def read_lines(content: bytes) -> dict[int, str]:
    """The patterns in the bytes of an `.aipignore`, by line number."""
    if b"\0" in content or content.startswith((b"\xff\xfe", b"\xfe\xff")):
        message = f"{paths.RULES_FILE} is saved as UTF-16 or UTF-32, or is not text"
        raise AipError("invalid-ignore", message, "save it as UTF-8")
    lines = {}
    text = content.decode("utf-8-sig", "surrogateescape")
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        pattern = line.strip()
        if pattern and not pattern.startswith("#"):
            if storable(pattern) != pattern:
                raise _malformed(number, pattern, "the pattern is not UTF-8")
            lines[number] = pattern
    return lines


def _malformed(number: int, pattern: str, cause: str) -> AipError:
    hint = None
    if pattern.startswith("!"):
        hint = f"list exceptions as keep = [...] under [snapshot] in {paths.CONFIG_FILE}"
    message = f"{paths.RULES_FILE} line {number}: {cause}: {printable(pattern[:200])}"
    return AipError("invalid-ignore", message, hint, {"line": number})

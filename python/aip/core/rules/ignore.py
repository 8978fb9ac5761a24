"""Which paths observation leaves out: `.aipignore`, and the `keep` list of `aip.toml`."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from aip.core import limits, paths
from aip.core.errors import AipError, printable, storable
from aip.core.rules.path_patterns import (
    MalformedPattern,
    Patterns,
    Position,
    descend,
    match,
    segments,
)
from aip.core.rules.segment_glob import is_literal

BUILT_IN = 0
"""The line number given for the top-level `.aip`, which no line ignores."""


class _Cursor(NamedTuple):
    """How the rules stand inside one directory."""

    ignore: Position
    keep: Position
    inherited: int | None
    """The line that ignores this directory, if one does."""


class Rules:
    """Ignore patterns by line number, and the exceptions to them.

    A `keep` pattern rescues a name that a rule matches, but nothing inside an ignored directory,
    which is never read. A `keep` entry that is an exact path also opens the way down to itself.
    """

    def __init__(self, lines: Mapping[int, str], keep: Sequence[str] = ()) -> None:
        if len(lines) + len(keep) > limits.RULES:
            raise limits.exceeded("the number of ignore rules", limits.RULES, "rules")
        self.lines, self.has_exceptions = lines, bool(keep)
        try:
            ignore = Patterns(lines)
        except MalformedPattern as cause:
            raise _malformed(cause.number, cause.pattern, str(cause)) from None
        try:
            kept = Patterns(dict(enumerate(keep)))
        except MalformedPattern as cause:
            shown = printable(cause.pattern[:200])
            message = f"{paths.CONFIG_FILE}: snapshot.keep: {cause}: {shown}"
            raise AipError("invalid-config", message) from None
        self._exact = _exact_paths(keep)
        self._passages = frozenset(above for path in self._exact for above in paths.ancestors(path))
        self._top = _Cursor(ignore.start, kept.start, None)
        # A scan asks about every directory, and each shares most of its way down with the last.
        self._enter = cache(self._enter_uncached)

    def ignored(self, directory: str, names: Sequence[str], *, directories: bool) -> dict[str, int]:
        """Those of the files (or subdirectories) in `directory` that are ignored, with the line."""
        return self._ignored_at(self._cursor(directory), directory, names, directories)

    def rescues(self, marked: str, outermost: str) -> bool:
        """Whether `keep` overrules Git on a marked path. Git's patterns match `outermost`, which
        is that path or the first directory on the way to it."""
        directory, name = paths.split(outermost.removesuffix("/"))
        if match(self._cursor(directory).keep, [name], directories=outermost.endswith("/")):
            return True
        path, is_directory = marked.removesuffix("/"), marked.endswith("/")
        inside = [each for each in paths.ancestors(path) if len(each) >= len(outermost)]
        return (
            self._is_kept_exactly(path, is_directory)
            or (is_directory and path in self._passages)
            or any(self._is_kept_exactly(each, True) for each in inside)
        )

    def _cursor(self, directory: str) -> _Cursor:
        cursor = self._top
        for path in [*paths.ancestors(directory), directory] if directory else []:
            cursor = self._enter(cursor, path)
        return cursor

    def _ignored_at(
        self, cursor: _Cursor, directory: str, names: Sequence[str], directories: bool
    ) -> dict[str, int]:
        if cursor.inherited is not None:
            return {
                name: cursor.inherited
                for name in names
                if not self._is_kept_exactly(paths.join(directory, name), directories)
            }
        found = match(cursor.ignore, names, directories=directories)
        for name in match(cursor.keep, list(found), directories=directories):
            del found[name]
        if not directory:
            found.pop(paths.RULES_FILE, None)
            found.pop(paths.CONFIG_FILE, None)
            if paths.STORE_DIR in names:
                found[paths.STORE_DIR] = BUILT_IN
        return found

    def observed(self, directory: str, names: Sequence[str], *, directories: bool) -> Sequence[str]:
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

    def _enter_uncached(self, above: _Cursor, path: str) -> _Cursor:
        parent, name = paths.split(path)
        inherited = self._ignored_at(above, parent, [name], True).get(name)
        return _Cursor(descend(above.ignore, name), descend(above.keep, name), inherited)


def _exact_paths(keep: Sequence[str]) -> Mapping[str, bool]:
    """The entries that name one path, and whether each wants only a directory."""
    exact: dict[str, bool] = {}
    for pattern in keep:
        if is_literal(path := "/".join(segments(pattern))):
            exact[path] = pattern.endswith("/") and exact.get(path, True)
    return exact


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

"""Path patterns in the syntax of `.aipignore`, matched one directory at a time."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from aip.core import limits
from aip.core.rules.segment_glob import Glob, GlobSet, is_literal


class _Node:
    """A position in the trie of all the patterns' segments. Only `Patterns.__init__` adds to it."""

    def __init__(self, *, repeats: bool = False) -> None:
        self.repeats = repeats
        self.literals: dict[str, _Node] = {}
        self.globs: dict[str, tuple[Glob, _Node]] = {}
        self.any_depth: _Node | None = None
        self.ends: list[tuple[int, bool]] = []
        """The patterns that end here: their numbers, and whether they want a directory."""

    @cached_property
    def glob_set(self) -> GlobSet[_Node]:
        return GlobSet(list(self.globs.values()))

    def child(self, segment: str) -> _Node:
        if segment == "**":
            if self.repeats:
                return self
            self.any_depth = self.any_depth or _Node(repeats=True)
            return self.any_depth
        if is_literal(segment):
            return self.literals.setdefault(segment, _Node())
        if segment not in self.globs:
            self.globs[segment] = (Glob(segment), _Node())
        return self.globs[segment][1]

    def closure(self) -> tuple[_Node, ...]:
        return (self, self.any_depth) if self.any_depth else (self,)


Position = frozenset[_Node]
"""How far every pattern has got on the way down to some directory."""


def segments(pattern: str) -> list[str]:
    """The pattern's segments as seen from the root. Raises `ValueError` with the cause."""
    if pattern.startswith("!"):
        raise ValueError("negation with ! is not supported")
    if "\\" in pattern:
        raise ValueError("backslashes are not supported")
    if "\0" in pattern:
        raise ValueError("a pattern cannot hold NUL")
    if len(pattern) > limits.PATTERN_CHARS:
        raise ValueError(f"the pattern is over the limit of {limits.PATTERN_CHARS:,} characters")
    body = pattern.removesuffix("/")
    parts = body.removeprefix("/").split("/")
    if "" in parts:
        raise ValueError("a path segment is empty")
    if "." in parts or ".." in parts:
        raise ValueError("the segments . and .. are not allowed")
    return parts if "/" in body else ["**", *parts]


class MalformedPattern(ValueError):
    def __init__(self, cause: str, number: int, pattern: str) -> None:
        super().__init__(cause)
        self.number, self.pattern = number, pattern


class Patterns:
    """A set of numbered patterns. Raises `MalformedPattern` for the first that is."""

    def __init__(self, numbered: Mapping[int, str]) -> None:
        root = _Node()
        for number, pattern in numbered.items():
            node = root
            try:
                for segment in segments(pattern):
                    node = node.child(segment)
            except ValueError as cause:
                raise MalformedPattern(str(cause), number, pattern) from None
            node.ends.append((number, pattern.endswith("/")))
        self.start: Position = frozenset(root.closure())

    def covers(self, path: str) -> bool:
        """Whether a pattern matches this file or a directory above it."""
        position, (*directories, name) = self.start, path.split("/")
        for directory in directories:
            if match(position, [directory], directories=True):
                return True
            position = descend(position, directory)
        return bool(match(position, [name], directories=False))


def descend(position: Position, name: str) -> Position:
    """The position inside the subdirectory `name`."""
    reached = [node for node in position if node.repeats]
    for _, node in _steps(position, [name]):
        reached += node.closure()
    return frozenset(reached)


def match(position: Position, names: Sequence[str], *, directories: bool) -> dict[str, int]:
    """Those `names` that a pattern matches, each with the lowest such pattern's number."""
    steps = list(_steps(position, names))
    steps += [(name, node) for node in position if node.repeats and node.ends for name in names]
    found: dict[str, int] = {}
    for name, step in steps:
        for node in step.closure():
            for number, wants_directory in node.ends:
                if directories or not wants_directory:
                    found[name] = min(number, found.get(name, number))
    return found


def _steps(position: Position, names: Sequence[str]) -> Iterable[tuple[str, _Node]]:
    for node in position if names else ():
        if node.literals:
            for name in filter(node.literals.__contains__, names):
                yield name, node.literals[name]
        if node.globs:
            yield from node.glob_set.matches(names)

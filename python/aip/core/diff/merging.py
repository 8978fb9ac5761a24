"""Three-way merges: what is settled without looking at lines, and where a conflict lies."""

from collections.abc import Sequence
from typing import NamedTuple

from aip.core.diff import linediff
from aip.core.errors import AipError, path_error, plural, storable
from aip.core.model.changes import Conflict
from aip.core.model.objects import Kind

MARKER_SIZE = 61
"""For finding conflicts. A file may well have markers of the usual size as its content."""


class Version(NamedTuple):
    """A file's kind, and what names its content."""

    kind: Kind
    id: str | None


def is_settled[T](base: T, ours: T, theirs: T) -> bool:
    """Whether at most one side has changed a value, or both alike."""
    return base in (ours, theirs) or ours == theirs


def pick[T](base: T, ours: T, theirs: T) -> T:
    return theirs if ours == base else ours


def combine(base: Version | None, ours: Version | None, theirs: Version | None) -> Version | str:
    """Of a file that is not settled. The result has no `id` if the lines must be merged, and is the
    cause if nothing can be."""
    if not ours:
        return "it is missing or ignored"
    if not theirs:
        return "it was edited, and the change deletes it"
    if any(side and side.kind == "link" for side in (base, ours, theirs)):
        return "it was changed, and a link cannot be merged"
    if not base and ours.kind != theirs.kind:
        return "it was added with another mode"
    kind = pick(base.kind, ours.kind, theirs.kind) if base else ours.kind
    contents = base and base.id, ours.id, theirs.id
    return Version(kind, pick(*contents) if is_settled(*contents) else None)


def conflict_lines(marked: bytes, ours: bytes) -> list[tuple[int, int]]:
    """`marked` is a merge with markers of `MARKER_SIZE`. It has their other changes too, which
    shift its lines."""
    kept: list[bytes] = []
    places, is_ours = [], True
    for line in linediff.lines(marked):
        if line.startswith(b"<" * MARKER_SIZE):
            start = len(kept)
        elif line.startswith((b"|" * MARKER_SIZE, b"=" * MARKER_SIZE)):
            is_ours = False
        elif line.startswith(b">" * MARKER_SIZE):
            places.append((start, max(len(kept) - 1, start)))
            is_ours = True
        elif is_ours:
            kept.append(line)
    own = linediff.lines(ours)
    if kept and own and kept[-1].rstrip(b"\r\n") == own[-1]:
        kept[-1] = own[-1]
    spans = linediff.spans(kept, own)

    def number(at: int) -> int:
        passed = [span.new_end - span.old_end for span in spans if span.old_end <= at]
        return max(1, min(at + (passed[-1] if passed else 0) + 1, len(own)))

    return [(number(first), number(last)) for first, last in places]


def conflicts_refused(conflicts: Sequence[Conflict], where: str, hint: str) -> AipError:
    headline = f"{plural(len(conflicts), 'path')} of {where} cannot take the change"
    error = path_error("conflict", headline, {c.path: f": {c.remark}" for c in conflicts}, hint)
    error.details["lines"] = {storable(c.path): c.lines for c in conflicts if c.lines}
    return error

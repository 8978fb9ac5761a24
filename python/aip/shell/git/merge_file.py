"""Merges three versions of a file by line, with Git's own merge."""

from collections.abc import Sequence
from typing import NamedTuple

from aip.core.diff import merging
from aip.core.model.changes import Conflict
from aip.shell.git import program

_SIDES = ("ours", "base", "theirs")
_MOST_CONFLICTS = 127
_SNIFFED_BYTES = 8000


class Merged(NamedTuple):
    """`content` has the usual markers at a conflict's lines. It is None if there are no lines."""

    content: bytes | None
    conflict: Conflict | None


def merge_lines(scratch: str, path: str, versions: Sequence[bytes], theirs: str) -> Merged:
    """`versions` are ours, the base and `theirs`. `scratch` is a directory of the caller's."""
    if any(b"\0" in content[:_SNIFFED_BYTES] for content in versions):
        return Merged(None, Conflict(path=path, cause="it was changed, and is binary"))
    for name, content in zip(_SIDES, versions, strict=True):
        with open(f"{scratch}/{name}", "wb") as file:
            file.write(content)

    def merge(*options: str) -> program.Answer:
        answer = program.run(scratch, ["merge-file", "--stdout", *options, *_SIDES])
        if not 0 <= answer.status <= _MOST_CONFLICTS:
            raise program.failed(scratch, answer.complaint)
        return answer

    merged = merge("-L", "workspace", "-L", "base", "-L", theirs)
    if not merged.status:
        return Merged(merged.output, None)
    marked = merge(f"--marker-size={merging.MARKER_SIZE}").output
    lines = merging.conflict_lines(marked, versions[0])
    return Merged(merged.output, Conflict(path=path, lines=lines))

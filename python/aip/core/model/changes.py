"""Files and changes as users see them."""

from collections.abc import Iterable, Sequence
from typing import Literal

from msgspec import Struct

from aip.core.errors import listed
from aip.core.model.ids import ArtifactId
from aip.core.model.objects import Entry
from aip.core.model.trees import Delta

_SPANS_SHOWN = 10

ChangeKind = Literal["added", "deleted", "modified", "mode"]
DiffStyle = Literal["text", "patch", "stat"]


class File(Struct, frozen=True, omit_defaults=True, gc=False):
    path: str
    artifact: ArtifactId
    executable: bool
    symlink: bool = False


class Change(Struct, frozen=True, omit_defaults=True, gc=False):
    """`ignored` marks a deletion of a path that is still on disk, but that a rule now hides."""

    path: str
    change: ChangeKind
    before: File | None
    after: File | None
    ignored: bool = False


class Counts(Struct, frozen=True):
    added: int = 0
    deleted: int = 0
    modified: int = 0
    mode: int = 0


def file(path: str, entry: Entry) -> File:
    return File(
        path=path,
        artifact=ArtifactId(entry.id),
        executable=entry.kind == "exec",
        symlink=entry.kind == "link",
    )


def kind(before: Entry | None, after: Entry | None) -> ChangeKind:
    if before is None or after is None:
        return "deleted" if before else "added"
    relinked = (before.kind == "link") != (after.kind == "link")
    return "modified" if before.id != after.id or relinked else "mode"


def describe(deltas: Iterable[Delta], ignored: Iterable[str] = ()) -> list[Change]:
    hidden = set(ignored)
    return [
        Change(
            path=path,
            change=kind(before, after),
            before=file(path, before) if before else None,
            after=file(path, after) if after else None,
            ignored=path in hidden,
        )
        for path, before, after in deltas
    ]


class Conflict(Struct, frozen=True, kw_only=True):
    """`lines` are the first and last of each place that both sides changed, as the file had them
    before the merge. Without any, `cause` says why it cannot be merged at all."""

    path: str
    lines: Sequence[tuple[int, int]] = ()
    cause: str = ""

    @property
    def remark(self) -> str:
        spans = [str(first) if first == last else f"{first}-{last}" for first, last in self.lines]
        noun = "line" if len(spans) == 1 and "-" not in spans[0] else "lines"
        return self.cause or f"{noun} {listed(spans, _SPANS_SHOWN)}"

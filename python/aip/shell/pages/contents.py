"""Gathers what a page shows. It will be shared, so it holds no secret, and it is bounded."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from aip.core.diff import linediff
from aip.core.diff.representations import Binary, Representation, Text, TooLarge, is_text
from aip.core.errors import AipError, printable
from aip.core.judge import matrix, remarks
from aip.core.judge.comparison import Comparison, Row
from aip.core.judge.matrix import Band
from aip.core.model.changes import Change
from aip.core.model.ids import EvidenceId, StateId
from aip.core.model.objects import ExecutedEvidence, Judgement
from aip.core.reports.report import NO_TESTS, report_of
from aip.core.secrets import credentials
from aip.core.secrets.redaction import Redactor
from aip.shell.reports.gathering import stored_listings
from aip.shell.store import diffing
from aip.shell.store.diffing import Extent
from aip.shell.store.store import Store

_COLOUR = r"\x1b\[[0-9;]*[A-Za-z]"
_UNSHOWN = {"binary": "binary", "too-large": "too large to show", "purged": "purged"}


class Room(NamedTuple):
    """How much of each state's part is shown."""

    files: int
    diff_bytes: int
    log_chars: int


class FileChange(NamedTuple):
    """If it has no `lines`, the `note` says why."""

    path: str
    change: str
    lines: Sequence[str]
    note: str


class Output(NamedTuple):
    title: str
    evidence: EvidenceId
    lines: Sequence[str]
    is_cut: bool


class Part(Struct, frozen=True, kw_only=True):
    """About one state."""

    row: Row
    name: str
    title: str
    remarks: Sequence[str]
    files: Sequence[FileChange]
    outputs: Sequence[Output]


class Column(NamedTuple):
    name: str
    detail: str


class Contents(Struct, frozen=True, kw_only=True):
    """The `bands` have an outcome for each of the `columns`."""

    comparison: Comparison
    command: str
    notes: Sequence[str]
    parts: Sequence[Part]
    columns: Sequence[Column]
    bands: Sequence[Band]

    @property
    def names(self) -> dict[StateId, str]:
        return {part.row.state: part.name for part in self.parts}

    @property
    def winners(self) -> list[str]:
        base = self.comparison.base
        return [p.name for p in self.parts if p.row.result == "pass" and p.row is not base]


def gather(
    store: Store, found: Comparison, argv: Sequence[str], redactor: Redactor, rooms: Sequence[Room]
) -> Iterator[Contents]:
    """For each of the `rooms` in turn."""
    by_state = {row.state: row for row in found.candidates}
    rows = [("base", found.base)] if found.base else []
    rows += [(remarks.name_of(by_state[state]), by_state[state]) for state in found.ranking]
    runs = [
        (Column(name, detail), store.load(evidence, ExecutedEvidence))
        for name, row in rows
        for detail, evidence in _runs(row)
    ]
    bands = matrix.bands([report_of(stored_listings(store, run)) or NO_TESTS for _, run in runs])
    for room in rooms:
        parts = [
            Part(
                row=row,
                name=name,
                title=redactor.text(row.title or ""),
                remarks=list(remarks.about(row, found.base)),
                files=[] if row is found.base else _files(store, row, redactor, room),
                outputs=[_output(store, *each, redactor, room) for each in _runs(row)],
            )
            for name, row in rows
        ]
        yield Contents(
            comparison=found,
            command=shlex.join(redactor.texts(argv)),
            notes=[*_waivers(store, found), *(note.text for note in remarks.notes(found))],
            parts=parts,
            columns=[column for column, _ in runs],
            bands=bands,
        )


def _runs(row: Row) -> list[tuple[str, EvidenceId]]:
    runs = {"": row.evidence, "with the base's tests": row.rerun}
    return [(detail, evidence) for detail, evidence in runs.items() if evidence]


def _waivers(store: Store, found: Comparison) -> list[str]:
    """A reader has not seen the command line."""
    judged = store.load_many(
        [row.judgement for row in found.candidates if row.judgement], Judgement
    )
    waived = dict.fromkeys(name for each in judged for name in each.waived)
    return [f"the judge was loosened by {', '.join(waived)}"] if waived else []


def _files(store: Store, row: Row, redactor: Redactor, room: Room) -> list[FileChange]:
    left, withheld = room.diff_bytes, {}

    def show(change: Change, old: bytes, new: bytes, _: object) -> Representation:
        nonlocal left
        if why := credentials.suspicion(change.path, b"\n".join([old, new])):
            withheld[change.path] = f"not shown, as {why}"
            return Text("")
        if not (is_text(old) and is_text(new)):
            return Binary()
        old, new = redactor.data(old), redactor.data(new)
        if not left or len(hunks := linediff.hunks(old, new, linediff.changes(old, new))) > left:
            return TooLarge()
        left -= len(hunks)
        return Text(hunks.decode(errors="replace"))

    base = row.base or store.parent_of(row.state)
    extent, found = Extent(store.tree_of(base), store.tree_of(row.state)), []
    for each in islice(diffing.diff(store, extent, "patch", show), room.files):
        [shown] = each.representations
        note = withheld.get(each.path) or _UNSHOWN.get(str(shown.__struct_config__.tag), "")
        lines = _lines(shown.text) if isinstance(shown, Text) else []
        found.append(FileChange(redactor.text(each.path), each.change, lines, note))
    return found


def _output(
    store: Store,
    detail: str,
    identity: EvidenceId,
    redactor: Redactor,
    room: Room,
) -> Output:
    """The end of each stream."""
    run, texts = store.load(identity, ExecutedEvidence), []
    with suppress(AipError):
        streams = store.read_many([run.stdout.artifact, run.stderr.artifact])
        texts = [redactor.data(data).decode(errors="replace") for data in streams if data.strip()]
    plain = [re.sub(_COLOUR, "", text) for text in texts]
    share = room.log_chars // max(1, len(plain))
    lines = [line for text in plain for line in _lines(text[-share:] if share else "")]
    is_cut = any(len(text) > share for text in plain)
    return Output(f"Output {detail}".strip(), identity, lines, is_cut)


def _lines(text: str) -> list[str]:
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
    return ["\t".join(map(printable, line.split("\t"))) for line in lines]

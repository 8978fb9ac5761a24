"""What the API's recording and inspecting calls return. The CLI prints these as its JSON `data`."""

from typing import Any, Literal

from msgspec import Struct

from aip.core.model.changes import Change, Counts, File
from aip.core.model.objects import Result


class Snapshot(Struct, frozen=True):
    """`ignored` lists deleted paths that are still on disk; `healed` counts mended objects."""

    state: str
    operation: str
    base: str
    intent: str
    label: str | None
    counts: Counts
    ignored: list[str]
    healed: int


class Status(Struct, frozen=True):
    head: str
    changes: list[Change]


class Materialization(Struct, frozen=True):
    state: str
    destination: str
    files: int


class IntentInfo(Struct, frozen=True):
    id: str
    title: str
    rationale: str
    constraints: tuple[str, ...]
    reserved: str | None
    states: list[str]


class EvidenceInfo(Struct, frozen=True):
    """`origin` is where the evidence was pulled from, or null if it was recorded here."""

    id: str
    state: str
    provenance: Literal["reported", "executed"]
    profile: str | None
    kind: str
    result: Result
    command: str
    recorded_at: str
    origin: str | None


class DecisionInfo(Struct, frozen=True):
    id: str
    chosen: str
    reason: str
    rivals: tuple[str, ...]
    evidence: tuple[str, ...]


class HistoryEntry(Struct, frozen=True):
    """`verdict` is the result of the latest local evaluate, compare or verify."""

    id: str
    parents: tuple[str, ...]
    intents: tuple[str, ...]
    operations: tuple[str, ...]
    tree: str
    title: str | None
    labels: list[str]
    verdict: Result | None
    head: bool
    chosen: bool


class StateInfo(HistoryEntry, frozen=True):
    evidence: list[EvidenceInfo]
    decisions: list[DecisionInfo]


class StateFiles(Struct, frozen=True):
    id: str
    files: list[File]


class ObjectInfo(Struct, frozen=True):
    """`object` is the canonical JSON of a structured object, and the size of an artifact."""

    id: str
    type: str
    object: dict[str, Any]


class Log(Struct, frozen=True):
    """Retained output. If some is missing, `cut` is the index in `text` where it belongs."""

    id: str
    text: str
    bytes: int
    truncated: bool
    cut: int | None


class IgnoreVerdict(Struct, frozen=True):
    path: str
    ignored: bool
    line: int | None
    pattern: str | None


class Verified(Struct, frozen=True):
    objects: int


class CopyInfo(Struct, frozen=True):
    """A removed copy with its size, or a skipped one with the reason."""

    directory: str
    bytes: int | None
    reason: str | None


class Cleaning(Struct, frozen=True):
    removed: list[CopyInfo]
    skipped: list[CopyInfo]
    bytes: int
    dry_run: bool


class Repair(Struct, frozen=True):
    """What `repair` found. `damaged_states` maps states to those of their paths that are lost."""

    objects: int
    states: int
    head: str
    unreadable_bytes: int
    lost_objects: list[str]
    lost_names: list[str]
    damaged_states: dict[str, list[str]]


class WatchStatus(Struct, frozen=True):
    """While `problem` is set, every scan checks everything."""

    running: bool
    pid: int | None = None
    directories: int = 0
    problem: str | None = None


class Transfer(Struct, frozen=True):
    """What a push or a pull moved. `labels` are those that it carried or set."""

    url: str
    objects: int
    bytes: int
    states: list[str]
    evidence: list[str]
    labels: dict[str, str]

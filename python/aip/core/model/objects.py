"""The canonical objects. `docs/format.md` describes their bytes.

A field at its default is left out of those bytes, so a new optional field changes no ID. Defaults
are limited to None, False, "" and (), which msgspec recognizes by identity.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from aip.core.model.ids import (
    ArtifactId,
    EvidenceId,
    IntentId,
    ObjectId,
    OperationId,
    StateId,
    TreeId,
)

_WHOLE = Meta(min_length=64, max_length=64)
_ObjectRef = Annotated[ObjectId, _WHOLE]
_ArtifactRef = Annotated[ArtifactId, _WHOLE]
_TreeRef = Annotated[TreeId, _WHOLE]
_IntentRef = Annotated[IntentId, _WHOLE]
_OperationRef = Annotated[OperationId, _WHOLE]
_StateRef = Annotated[StateId, _WHOLE]
_EvidenceRef = Annotated[EvidenceId, _WHOLE]
Count = Annotated[int, Meta(ge=0, le=2**53 - 1)]

Result = Literal["pass", "fail", "unknown"]
Termination = Literal["exited", "signaled", "timeout", "cancelled", "start-failed", "capture-error"]
Inspection = Literal["unchanged", "changed", "unknown"]
Profile = Literal["evaluate", "verify", "probe"]
CommandSource = Literal["cli", "user_allowlist", "repo_config", "policy", "compile_gate"]
PlaceName = Literal["view", "fresh", "reused"]
Kind = Literal["file", "exec", "link", "dir"]


class Object(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="type", gc=False):
    # A factory, since a plain default would be left out of the bytes.
    version: Literal[1, 2] = field(default_factory=lambda: 1)


class Entry(Struct, frozen=True, array_like=True, gc=False):
    """A name in a directory. `size` counts a file's bytes, or all the paths below a directory."""

    name: str
    kind: Kind
    id: _ObjectRef
    size: Count


class TreePage(Struct, frozen=True, array_like=True, gc=False):
    """The part of a large directory whose names' hashes continue with `digit`."""

    digit: str
    id: _TreeRef
    names: Count
    size: Count


class Tree(Object, frozen=True, tag="tree"):
    """A directory, or a page of one: either entries, or pages."""

    entries: tuple[Entry, ...] = ()
    pages: tuple[TreePage, ...] = ()


class Intent(Object, frozen=True, tag="intent"):
    """Why states are made. AIP's own saved and derived states have `reserved` intents."""

    title: str
    rationale: str = ""
    constraints: tuple[str, ...] = ()
    reserved: Literal["saved", "derived"] | None = None


class Image(Struct, frozen=True, array_like=True, gc=False):
    kind: Literal["file", "exec", "link"]
    artifact: _ArtifactRef


class Effect(Struct, frozen=True, array_like=True, gc=False):
    path: str
    before: Image | None
    after: Image | None


class Effects(Object, frozen=True, tag="effects"):
    """One page of an operation's effects."""

    effects: tuple[Effect, ...]


class Inputs(Object, frozen=True, tag="inputs"):
    """One page of an operation's before-image artifacts."""

    artifacts: tuple[_ArtifactRef, ...]


class Operation(Object, frozen=True, tag="operation"):
    base: _StateRef
    intent: _IntentRef
    effects: tuple[_ObjectRef, ...] = ()
    inputs: tuple[_ObjectRef, ...] = ()


class State(Object, frozen=True, tag="state"):
    tree: _TreeRef
    parents: tuple[_StateRef, ...] = ()
    operations: tuple[_OperationRef, ...] = ()
    intents: tuple[_IntentRef, ...] = ()


class Evidence(Object, frozen=True, kw_only=True, tag="evidence"):
    """What both versions of evidence hold."""

    state: _StateRef
    operations: tuple[_OperationRef, ...]
    kind: str
    result: Result
    directory: str
    platform: str
    recorded_at: str


class ReportedEvidence(Evidence, frozen=True, kw_only=True, tag="evidence"):
    """Somebody's claim about a command. AIP ran nothing."""

    provenance: Literal["reported"] = field(default_factory=lambda: "reported")
    command: str
    reporter: str
    notes: str = ""


class Stream(Struct, frozen=True, omit_defaults=True, gc=False):
    """Retained output. `bytes` is how much the command wrote; `cut` is where some is missing."""

    artifact: _ArtifactRef
    bytes: Count
    truncated: bool
    cut: Count | None = None


class Attachment(Struct, frozen=True, gc=False):
    name: str
    artifact: _ArtifactRef


class ExecutedEvidence(Evidence, frozen=True, kw_only=True, tag="evidence"):
    """What AIP observed when it ran a command on a state."""

    version: Literal[1, 2] = field(default_factory=lambda: 2)
    provenance: Literal["executed"] = field(default_factory=lambda: "executed")
    profile: Profile
    source: CommandSource
    argv: tuple[str, ...]
    executable: str | None
    termination: Termination
    exit_code: Count | None
    signal: Count | None = None
    cause: str = ""
    started_at: str
    duration_ms: Count
    timeout_ms: Count
    output_limit: Count
    stdout: Stream
    stderr: Stream
    incomplete_output: bool = False
    workspace: Inspection
    changed_paths: tuple[str, ...] = ()
    redacted: bool
    redirected: tuple[str, ...] = ()
    with_paths: tuple[str, ...] = field(default=(), name="with")
    reused: bool = False
    attachments: tuple[Attachment, ...] = ()
    place: PlaceName | None = None
    unread: tuple[str, ...] = ()
    lacked: tuple[str, ...] = ()


class Decision(Object, frozen=True, kw_only=True, tag="decision"):
    """Structured rationale: what was chosen, over what, on which evidence, and why."""

    chosen: _ObjectRef
    reason: str
    rivals: tuple[_ObjectRef, ...] = ()
    evidence: tuple[_EvidenceRef, ...] = ()
    forced: bool = False


class Judgement(Object, frozen=True, kw_only=True, tag="judgement"):
    """What the judge made of a state. The first `evidence` decided it, and `waived` is how it was
    loosened."""

    state: _StateRef
    base: _StateRef | None = None
    commands: tuple[str, ...]
    directory: str
    result: Result
    reason: str = ""
    cause: str = ""
    evidence: tuple[_EvidenceRef, ...]
    waived: tuple[str, ...] = ()
    recorded_at: str


def type_name(value: Object | type[Object]) -> str:
    return str(value.__struct_config__.tag)

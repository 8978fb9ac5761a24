"""The tools. Each one's schemas come from its annotations, and its description from its text."""

import os
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

from msgspec import Meta, Struct, structs

from aip.core.diff.representations import FileDiff
from aip.core.judge.comparison import Comparison
from aip.core.judge.verification import Verification, VerifyOptions
from aip.core.model.changes import Change, DiffStyle, File
from aip.core.model.objects import Result
from aip.core.results import types
from aip.core.results.types import Restoration
from aip.core.run import probe as probes
from aip.core.run.command import CopyOptions, Evaluation
from aip.repository import Cancel, Repository

T = TypeVar("T")
Offset = Annotated[int, Meta(ge=0, description="The next_offset of the previous page.")]
Limit = Annotated[int, Meta(ge=1, le=1000)]
Bytes = Annotated[int, Meta(ge=1, le=1 << 20)]
StateName = Annotated[
    str,
    Meta(
        description="HEAD, a label, or 4 or more digits of an ID, with ~N for an ancestor; "
        "or git:REV, dir:PATH or patch:FILE."
    ),
]
Access = Literal["read", "record", "run", "write"]


class Grants(NamedTuple):
    """What the start-up flags allow."""

    policy: bytes | None = None
    trust_repo_config: bool = False
    run: bool = False
    write: bool = False


class Page(Struct, Generic[T], frozen=True, kw_only=True):
    """Part of a list. `next_offset` is null on the last page."""

    items: Sequence[T]
    total: int
    next_offset: int | None


class StatusPage(Page[Change], frozen=True, kw_only=True):
    head: str
    unignored: Sequence[str]


class Excerpt(Struct, frozen=True, kw_only=True):
    """Part of a text. `total` and `next_offset` count bytes for an object, characters for a log."""

    text: str
    total: int
    next_offset: int | None


def _next(total: int, offset: int, limit: int) -> int | None:
    return offset + limit if offset + limit < total else None


def _page(items: Sequence[T], offset: int, limit: int) -> Page[T]:
    return Page(
        items=items[offset : offset + limit],
        total=len(items),
        next_offset=_next(len(items), offset, limit),
    )


ACCESS: dict[str, Access] = {}
Method = TypeVar("Method", bound=Callable[..., Any])


def _tool(access: Access) -> Callable[[Method], Method]:
    def register(method: Method) -> Method:
        ACCESS[method.__name__] = access
        return method

    return register


def offered(grants: Grants) -> list[str]:
    allowed = {"read": True, "record": True, "run": grants.run, "write": grants.write}
    return [
        name
        for name, access in ACCESS.items()
        if allowed[access] and (name != "probe" or grants.policy is not None)
    ]


class Tools:
    """One instance serves one call, which `cancel` stops."""

    def __init__(self, repository: Repository, grants: Grants, cancel: Cancel) -> None:
        self._repository, self._grants, self._cancel = repository, grants, cancel

    @_tool("read")
    def status(self, offset: Offset = 0, limit: Limit = 200) -> StatusPage:
        """How the workspace differs from HEAD."""
        found = self._repository.status()
        return StatusPage(
            **structs.asdict(_page(found.changes, offset, limit)),
            head=found.head,
            unignored=found.unignored[:limit],
        )

    @_tool("read")
    def history(
        self, intent: str | None = None, offset: Offset = 0, limit: Limit = 100
    ) -> Page[types.HistoryEntry]:
        """Every state, or those of one intent, with labels and verdicts; parents come first."""
        return _page(self._repository.history(intent=intent), offset, limit)

    @_tool("read")
    def intent_list(self, offset: Offset = 0, limit: Limit = 100) -> Page[types.IntentInfo]:
        """Every intent, oldest first."""
        return _page(self._repository.intents(), offset, limit)

    @_tool("read")
    def state_show(self, state: StateName = "HEAD") -> types.StateInfo:
        """A state, with its evidence and decisions."""
        return self._repository.state(state)

    @_tool("read")
    def state_files(
        self, state: StateName = "HEAD", offset: Offset = 0, limit: Limit = 200
    ) -> Page[File]:
        """A state's files, sorted by path. Read one by giving its artifact to object_cat."""
        return _page(self._repository.files(state).files, offset, limit)

    @_tool("read")
    def diff(
        self,
        a: StateName,
        b: StateName | None = None,
        style: DiffStyle = "patch",
        paths: tuple[str, ...] = (),
        offset: Offset = 0,
        limit: Limit = 20,
    ) -> Page[FileDiff]:
        """The changes from state a to b, or those of a from its parent."""
        return _page(self._repository.diff(a, b, style=style, paths=paths).changes, offset, limit)

    @_tool("read")
    def evidence_list(
        self, state: StateName | None = None, offset: Offset = 0, limit: Limit = 100
    ) -> Page[types.EvidenceInfo]:
        """The evidence about one state, or about all. Reported evidence is only a claim."""
        return _page(self._repository.evidence(state), offset, limit)

    @_tool("read")
    def evidence_log(
        self,
        evidence: str,
        stderr: bool = False,
        tail: int | None = None,
        offset: Offset = 0,
        limit: Bytes = 20_000,
    ) -> Excerpt:
        """The output of a run, or its last `tail` lines. Give a state for the run behind its
        verdict."""
        found = self._repository.log(evidence, stderr=stderr, tail=tail)
        text = found.text + (f"\n--- stderr ---\n{found.stderr}" if found.stderr else "")
        return Excerpt(
            text=text[offset : offset + limit],
            total=len(text),
            next_offset=_next(len(text), offset, limit),
        )

    @_tool("read")
    def decision_list(self, offset: Offset = 0, limit: Limit = 100) -> Page[types.DecisionInfo]:
        """Every decision, oldest first."""
        return _page(self._repository.decisions(), offset, limit)

    @_tool("read")
    def object_show(self, id: str) -> types.ObjectInfo:
        """Any stored object's type and fields."""
        return self._repository.show_object(id)

    @_tool("read")
    def object_cat(self, id: str, offset: Offset = 0, limit: Bytes = 20_000) -> Excerpt:
        """An object's bytes as text, such as a recorded file's."""
        window, total = bytearray(), 0

        def keep(part: bytes) -> None:
            nonlocal total
            window.extend(part[max(0, offset - total) : max(0, offset + limit + 3 - total)])
            total += len(part)

        self._repository.stream(id, keep)
        # A page ends after a whole character: up to three continuation bytes come along.
        rest = window[limit:]
        end = limit + len(rest) - len(rest.lstrip(bytes(range(0x80, 0xC0))))
        return Excerpt(
            text=window[:end].decode(errors="replace"),
            total=total,
            next_offset=_next(total, offset, end),
        )

    @_tool("read")
    def object_verify(self, id: str | None = None) -> types.Verified:
        """Check an object and all that it refers to, or the whole store."""
        return self._repository.verify_objects(id)

    @_tool("read")
    def ignore_check(self, paths: list[str]) -> Page[types.IgnoreVerdict]:
        """Whether paths are ignored, and by which line of which file."""
        return _page(self._repository.check_ignored(paths), 0, len(paths))

    @_tool("record")
    def intent_create(
        self, title: str, rationale: str = "", constraints: tuple[str, ...] = ()
    ) -> types.IntentInfo:
        """Declare what the next states are for."""
        return self._repository.create_intent(title, rationale=rationale, constraints=constraints)

    @_tool("record")
    def snapshot(
        self,
        title: str | None = None,
        intent: str | None = None,
        base: StateName | None = None,
        label: str | None = None,
    ) -> types.Snapshot:
        """Record the workspace as a child of base (default HEAD). Give a title or an intent."""
        return self._repository.snapshot(title, intent=intent, base=base, label=label)

    @_tool("record")
    def evidence_add(
        self,
        command: str,
        result: Result,
        state: StateName = "HEAD",
        reporter: str = "unspecified",
        notes: str = "",
    ) -> types.EvidenceInfo:
        """Report a result that was obtained elsewhere. It never counts as a verdict."""
        return self._repository.add_evidence(
            command, result, state=state, reporter=reporter, notes=notes
        )

    @_tool("record")
    def choose(self, state: StateName, reason: str, force: bool = False) -> types.DecisionInfo:
        """Record the decision for a state, over the other candidates of its intent. One that
        failed needs force."""
        return self._repository.choose(state, reason, force=force)

    @_tool("record")
    def verify(self, state: StateName, no_baseline: bool = False) -> Verification:
        """Judge a state by the repository's own checks, and by its base's tests.
        Use no_baseline for a bug fix. Commands that the user has not approved are refused."""
        options = VerifyOptions(
            no_baseline=no_baseline,
            trust_repo_config=self._grants.trust_repo_config,
        )
        return self._repository.verify(state, options, cancel=self._cancel)

    @_tool("record")
    def probe(self, state: StateName, request: dict[str, Any]) -> probes.Probe:
        """Run a request in a fresh copy of a state, if the server's policy names it. A request is
        {kind: "cli", probeId, interfaceId, operationId, executable, subcommandPath: [], channels:
        {argument: {}, option: {}, environment: {}, stdin: {kind: "absent"}}}."""
        return self._repository.probe(state, self._grants.policy, request, cancel=self._cancel)

    @_tool("run")
    def evaluate(
        self,
        state: StateName,
        argv: list[str],
        timeout: str = "5m",
        with_paths: tuple[str, ...] = (),
        reuse: bool = False,
    ) -> Evaluation:
        """Run a program, without a shell, in a fresh copy of a state. Read its output with
        evidence_log."""
        copy = CopyOptions(with_paths=with_paths, reuse=reuse)
        return self._repository.evaluate(
            state, argv, timeout=timeout, copy=copy, cancel=self._cancel
        )

    @_tool("run")
    def compare(
        self,
        argv: list[str],
        intent: str | None = None,
        states: tuple[StateName, ...] = (),
        base: StateName | None = None,
        cross: bool = False,
        jobs: int = 1,
        repeat: int = 1,
        tests_from: StateName | None = None,
        protect: tuple[str, ...] = (),
        timeout: str = "5m",
        with_paths: tuple[str, ...] = (),
        reuse: bool = False,
        fresh: bool = False,
        cwd: str | None = None,
    ) -> Comparison:
        """Judge an intent's candidates, or the given states, by their base's tests. With cross,
        each one's new tests also run on the base and on its rivals, to rank them."""
        return self._repository.compare(
            argv,
            intent=intent,
            states=states,
            base=base,
            cross=cross,
            jobs=jobs,
            repeat=repeat,
            tests_from=tests_from,
            protect=protect,
            timeout=timeout,
            copy=CopyOptions(with_paths=with_paths, reuse=reuse, fresh=fresh, cwd=cwd),
            cancel=self._cancel,
        )

    @_tool("run")
    def attempt(
        self,
        argv: list[str],
        base: StateName | None = None,
        title: str | None = None,
        intent: str | None = None,
        label: str | None = None,
    ) -> types.Snapshot:
        """Run a program that edits a copy of base, and record the outcome as a child of base.
        That is by default HEAD, or the workspace if Git has moved on since."""
        with open(os.devnull, "rb") as nothing:
            return self._repository.attempt(
                argv,
                title,
                base=base,
                intent=intent,
                label=label,
                stdin=nothing.fileno(),
                stdout=2,
                cancel=self._cancel,
            )

    @_tool("write")
    def restore(self, state: StateName, dry_run: bool = False) -> Restoration:
        """Make the workspace equal a state, and move HEAD. Unsaved work is saved first."""
        return self._repository.restore(state, dry_run=dry_run)

    @_tool("write")
    def apply(self, state: StateName, markers: bool = False, dry_run: bool = False) -> Restoration:
        """Merge a candidate's whole change into the workspace. A conflict writes nothing, unless
        markers is set."""
        return self._repository.apply(state, markers=markers, dry_run=dry_run)

    @_tool("write")
    def commit(self, state: StateName, branch: str, message: str | None = None) -> types.Commit:
        """Write a candidate as one Git commit on a new branch. The checkout stays as it is."""
        return self._repository.commit(state, branch, message)

    @_tool("write")
    def undo(self, dry_run: bool = False) -> Restoration:
        """Take back what the last restore, apply or undo wrote. Later work stays."""
        return self._repository.undo(dry_run=dry_run)

    @_tool("write")
    def materialize(self, state: StateName, destination: str) -> types.Materialization:
        """Rebuild a state in a new directory outside the repository."""
        return self._repository.materialize(state, destination)

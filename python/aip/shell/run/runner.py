"""Runs commands on a state, and turns each run into evidence."""

import os
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from aip.core.errors import storable
from aip.core.judge.reasons import Reason, reason_of
from aip.core.model import encoding
from aip.core.model.ids import EvidenceId
from aip.core.model.objects import Attachment, ExecutedEvidence, Stream
from aip.core.run.command import (
    ATTENDED,
    STOP_POLICIES,
    Command,
    CopyOptions,
    ProcessResult,
    head_and_tail,
    result_of,
)
from aip.core.run.path_moves import redirected
from aip.core.run.placement import Purpose
from aip.core.secrets.redaction import Captured, Redactor
from aip.shell.places.place import Place, Route, Subject
from aip.shell.places.stage import Stage
from aip.shell.run import process
from aip.shell.run.process import Inherited, Launch, Piped
from aip.shell.store.store import Store
from aip.shell.store.transaction import Transaction
from aip.shell.system.host import now, platform
from aip.shell.system.progress import Cancel, cancellable, phase
from aip.shell.workspace.workspace import Workspace

_PATHS_NAMED = 20
_CUT_MARKER = b"\n[output_truncated]\n"


class RunContext(Struct, frozen=True, kw_only=True):
    """What all the runs of one call share. `source` is the repository's workspace. `turn` waits
    until commands may start, and gives the number that tells apart those that run at once."""

    store: Store
    source: Workspace
    options: CopyOptions
    cancel: Cancel | None
    turn: Callable[[], int] = lambda: 1
    standby: process.Standby | None = None

    @property
    def cancelled(self) -> bool:
        return bool(self.cancel and self.cancel.is_set())


class Run(Struct, frozen=True, kw_only=True):
    """Evidence that is not yet published, with the bytes of its artifacts."""

    evidence: ExecutedEvidence
    artifacts: tuple[bytes, ...]
    ended: ProcessResult
    changed: Sequence[str]
    doubt: Reason | None

    @property
    def output(self) -> str:
        return b"\n".join(self.artifacts).decode(errors="replace")

    @property
    def reason(self) -> Reason | None:
        ended = self.ended
        number = next((each for each in signal.Signals if each == ended.signal), None)
        own = reason_of(ended.termination, ended.exit_code, number.name if number else "")
        return self.doubt or own if own in (None, "command_failed") else own


def publish(
    store: Store, run: Run, then: Callable[[Transaction, EvidenceId], None] | None = None
) -> EvidenceId:
    """Of a whole run, only this takes the lock. `then` adds to the same transaction."""
    with store.transaction() as txn:
        for content in run.artifacts:
            txn.put_artifact(content)
        identity = EvidenceId(txn.put(run.evidence))
        if then:
            then(txn, identity)
        return identity


@contextmanager
def open_stage(
    context: RunContext, purpose: Purpose, argvs: Sequence[Sequence[str]]
) -> Iterator[Stage]:
    process.require_supported()
    with ExitStack() as stack:
        stage = Stage(context.source, context.options, purpose, argvs)
        with cancellable(context.cancel):
            stage.prepare(context.store, partial(process.mount_problem, context.standby), stack)
        yield stage


@contextmanager
def open_check(
    context: RunContext, argvs: Sequence[Sequence[str]]
) -> Iterator[tuple[RunContext, Stage]]:
    """For the many runs that lead to a verdict. They take the context that this gives."""
    with ExitStack() as stack:
        context = replace(context, standby=process.Standby(stack))
        yield context, stack.enter_context(open_stage(context, "check", argvs))


@contextmanager
def open_runner[P: Place](
    context: RunContext, stage: Stage, subject: Subject, kind: type[P]
) -> Iterator[Runner[P]]:
    """A copy stays if the block raises. A view is laid out while the run before it goes on."""

    def prepared() -> P:
        with cancellable(context.cancel):
            place = kind(context.store, stage, subject, stack)
            place.prepare()
        return place

    with ExitStack() as stack:
        early = prepared() if kind.is_cheap else None
        with context.store.presence.away():
            job = context.turn()
        if early and not early.resume():
            stack.close()
            early = None
        place = early or prepared()
        yield Runner(place, context, job)
        place.finish()


class Runner[P: Place]:
    """`runs` are those of the user's commands so far."""

    def __init__(self, place: P, context: RunContext, job: int) -> None:
        self.place, self._context = place, context
        self.runs: list[Run] = []
        self.environment = dict(os.environ)
        if not place.stage.keeps_to_protocol:
            self.environment["AIP_JOB"] = str(job)

    def recordable(self, text: str, redactor: Redactor) -> str:
        """Text without secrets or the place's own path, which differs in every run."""
        return self.recordable_each([text], redactor)[0]

    def recordable_each(self, texts: Sequence[str], redactor: Redactor) -> list[str]:
        moves, joined = {self.place.root: ".", self.place.home.path: ".."}, "\n".join(texts)
        has_paths = any(origin in joined for origin in moves)
        return redactor.texts([redirected(text, moves) for text in texts] if has_paths else texts)

    def directory(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.place.root, path))

    def attend(self, argv: Sequence[str], streams: Inherited) -> ProcessResult:
        """Runs a program on the caller's terminal, with no time limit and no evidence."""
        directory = self.directory(self.place.stage.cwd)
        with self.place.route(argv, self.environment) as route:
            launch = Launch(
                name=argv[0],
                argv=route.argv,
                search_path=route.environment.get("PATH"),
                directory=directory,
                environment={**route.environment, "PWD": directory},
                streams=streams,
                policy=ATTENDED,
                mounts=route.mounts,
            )
            return self._launch(launch, route)

    def run(
        self,
        command: Command,
        environment: Mapping[str, str],
        *,
        declared: Mapping[str, str] | None = None,
        attach: Callable[[Redactor], Mapping[str, bytes]] = lambda _: {},
        equip: Callable[[Route], Route] = lambda route: route,
    ) -> Run:
        """`declared` is added to the environment after the program has been found. `attach` is
        called when the command has ended, for the named artifacts that go with its evidence."""
        place, argv, is_users = self.place, command.argv, command.source != "compile_gate"
        redactor = place.stage.redactor(declared or {})
        directory = self.directory(command.directory)
        with place.route(argv, environment) as plain:
            route = equip(plain)
            launch = Launch(
                name=argv[0],
                argv=route.argv,
                search_path=route.environment.get("PATH"),
                directory=directory,
                environment={
                    **route.environment,
                    **({"PWD": directory} if declared is None else declared),
                },
                streams=Piped(
                    stdin=command.stdin, limit=command.output_limit, margin=redactor.margin
                ),
                policy=STOP_POLICIES[command.profile],
                timeout=command.timeout,
                mounts=route.mounts,
                watched=place.old.watched if is_users and place.stage.purpose == "check" else (),
            )
            started, began = now(), time.time_ns()
            with (
                phase("running the command"),
                place.reads.watching() if is_users else nullcontext(),
            ):
                ended = self._launch(launch, route)
            wrong_code = route.obstacle or route.wrong_code()
        place.reusable &= ended.drained
        place.old.note_use(ended.opened, began)
        after, attachments = place.inspect(), attach(redactor)
        stdout, stdout_bytes = _retain(command, ended.stdout, redactor)
        stderr, stderr_bytes = _retain(command, ended.stderr, redactor)
        recordable = partial(self.recordable, redactor=redactor)
        causes = dict.fromkeys(filter(None, (ended.cause, wrong_code, after.failure)))

        def named(found: Sequence[str]) -> tuple[str, ...]:
            return tuple(redactor.texts(found[:_PATHS_NAMED]))

        evidence = ExecutedEvidence(
            state=place.subject.state,
            operations=place.record.operations,
            kind=storable(command.kind),
            result=result_of(ended, wrong_code or after.failure),
            directory=command.directory or ".",
            platform=platform(),
            recorded_at=now(),
            profile=command.profile,
            source=command.source,
            argv=tuple(self.recordable_each(argv, redactor)),
            executable=recordable(route.original(ended.executable)) if ended.executable else None,
            termination=ended.termination,
            exit_code=ended.exit_code,
            signal=ended.signal,
            cause=recordable("; ".join(causes)),
            started_at=started,
            duration_ms=round(ended.seconds * 1000),
            timeout_ms=max(1, round(command.timeout * 1000)),
            output_limit=command.output_limit,
            stdout=stdout,
            stderr=stderr,
            incomplete_output=not ended.drained,
            workspace=after.inspection,
            changed_paths=named(after.changed),
            redacted=redactor.enabled,
            redirected=route.names,
            with_paths=place.with_paths,
            reused=place.reused,
            attachments=tuple(
                Attachment(name=name, artifact=encoding.artifact_id(attachments[name]))
                for name in sorted(attachments)
            ),
            place=place.name,
            unread=named(place.reads.unread) if is_users else (),
            lacked=() if place.name == "view" else named(place.lacked),
        )
        run = Run(
            evidence=evidence,
            artifacts=(stdout_bytes, stderr_bytes, *attachments.values()),
            ended=ended,
            changed=after.changed,
            doubt="wrong_code" if wrong_code else "not_inspected" if after.failure else None,
        )
        self.runs += [run] if is_users else []
        return run

    def _launch(self, launch: Launch, route: Route) -> ProcessResult:
        if route.obstacle:
            return ProcessResult(termination="start-failed", cause=route.obstacle)
        with self._context.store.presence.away():
            return process.run(launch, self._context.cancel, self._context.standby)


def _retain(command: Command, captured: Captured, redactor: Redactor) -> tuple[Stream, bytes]:
    data, cut = redactor.retain(captured, *head_and_tail(command.output_limit))
    if cut is not None and command.profile == "verify":
        data = data[:cut] + _CUT_MARKER + data[cut:]
    artifact = encoding.artifact_id(data)
    return Stream(artifact=artifact, bytes=captured.total, truncated=cut is not None, cut=cut), data

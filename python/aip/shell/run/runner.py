"""Runs commands in a copy of a state, and turns each run into evidence."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from msgspec import Struct

from aip.core import names
from aip.core.errors import storable
from aip.core.model import encoding
from aip.core.model.ids import EvidenceId, StateId
from aip.core.model.objects import Attachment, ExecutedEvidence, Result, Stream
from aip.core.run.command import (
    ATTENDED,
    STOP_POLICIES,
    Command,
    CopyOptions,
    ProcessResult,
    head_and_tail,
    result_of,
)
from aip.core.secrets.redaction import Captured, Redactor
from aip.shell.places.redirection.environment import Redirection
from aip.shell.places.state_copy import StateCopy
from aip.shell.run import process
from aip.shell.run.process import Inherited, Launch, Piped
from aip.shell.store.store import Store
from aip.shell.system.host import now, platform
from aip.shell.system.progress import Cancel, cancellable, phase
from aip.shell.workspace.workspace import Workspace

_CHANGES_NAMED = 20
_CUT_MARKER = b"\n[output_truncated]\n"


class RunContext(Struct, frozen=True, kw_only=True):
    """What all the runs of one call share. `source` is the repository's workspace."""

    store: Store
    source: Workspace
    options: CopyOptions
    cancel: Cancel | None

    @property
    def cancelled(self) -> bool:
        return bool(self.cancel and self.cancel.is_set())


class Run(Struct, frozen=True, kw_only=True):
    """Evidence that is not yet published, with the bytes of its artifacts."""

    evidence: ExecutedEvidence
    artifacts: tuple[bytes, ...]
    ended: ProcessResult
    wrong_code: bool


def publish(store: Store, run: Run, *, as_verdict: bool = False) -> EvidenceId:
    """Of a whole run, only this takes the lock."""
    with store.transaction() as txn:
        if as_verdict:
            txn.set_name(names.VERDICT + run.evidence.state, run.evidence.result)
        for content in run.artifacts:
            txn.put_artifact(content)
        return EvidenceId(txn.put(run.evidence))


def publish_verdicts(store: Store, verdicts: Mapping[StateId, Result]) -> None:
    with store.transaction() as txn:
        for state, verdict in verdicts.items():
            txn.set_name(names.VERDICT + state, verdict)


@contextmanager
def open_runner(context: RunContext, state: StateId) -> Iterator["Runner"]:
    """The copy stays when the block ends, unless it is discarded."""
    process.require_supported()
    with ExitStack() as stack:
        with cancellable(context.cancel):
            copy = StateCopy(context.store, context.source, state, context.options)
            copy.prepare(stack)
        yield Runner(copy, context.cancel)
        copy.finish()


class Runner:
    def __init__(self, copy: StateCopy, cancel: Cancel | None) -> None:
        self.copy, self._cancel = copy, cancel

    def recordable(self, text: str, redactor: Redactor) -> str:
        """Text without secrets or the copy's own path, which differs in every run."""
        home = self.copy.home
        return redactor.text(text.replace(home.work, ".").replace(home.path, ".."))

    def attend(self, argv: Sequence[str], streams: Inherited) -> ProcessResult:
        """Runs a program on the caller's terminal, with no time limit and no evidence."""
        work = self.copy.home.work
        with self.copy.redirected(argv, os.environ) as redirection:
            program, executable, environment = _locate(argv, os.environ, work, redirection)
            launch = Launch(
                argv=argv,
                program=program,
                executable=executable,
                directory=work,
                environment={**environment, "PWD": work},
                streams=streams,
                policy=ATTENDED,
            )
            return process.run(launch, self._cancel)

    def run(
        self,
        command: Command,
        environment: Mapping[str, str],
        *,
        declared: Mapping[str, str] | None = None,
        attach: Callable[[Redactor], Mapping[str, bytes]] = lambda _: {},
    ) -> Run:
        """`declared` is added to the environment after the program has been found. `attach` is
        called when the command has ended, for the named artifacts that go with its evidence."""
        copy, argv = self.copy, command.argv
        redactor = Redactor({**os.environ, **(declared or {})}, enabled=copy.options.redact)
        directory = os.path.normpath(os.path.join(copy.home.work, command.directory))
        with copy.redirected(argv, environment) as redirection:
            program, executable, environment = _locate(argv, environment, directory, redirection)
            launch = Launch(
                argv=argv,
                program=program,
                executable=executable,
                directory=directory,
                environment={
                    **environment,
                    **({"PWD": directory} if declared is None else declared),
                },
                streams=Piped(
                    stdin=command.stdin, limit=command.output_limit, margin=redactor.margin
                ),
                policy=STOP_POLICIES[command.profile],
                timeout=command.timeout,
            )
            started = now()
            with phase("running the command"):
                ended = process.run(launch, self._cancel)
            wrong_code = redirection.wrong_code(copy.differing_paths) if redirection else None
        copy.reusable &= ended.drained
        attachments, after = attach(redactor), copy.inspect()
        if redirection and executable:
            executable = redirection.original(executable)
        stdout, stdout_bytes = _retain(command, ended.stdout, redactor)
        stderr, stderr_bytes = _retain(command, ended.stderr, redactor)
        recordable = partial(self.recordable, redactor=redactor)
        evidence = ExecutedEvidence(
            state=copy.state,
            operations=copy.record.operations,
            kind=storable(command.kind),
            result=result_of(ended, wrong_code or after.failure),
            directory=command.directory or ".",
            platform=platform(),
            recorded_at=now(),
            profile=command.profile,
            source=command.source,
            argv=tuple(map(recordable, argv)),
            executable=recordable(executable) if executable else None,
            termination=ended.termination,
            exit_code=ended.exit_code,
            signal=ended.signal,
            cause=recordable("; ".join(filter(None, (ended.cause, wrong_code, after.failure)))),
            started_at=started,
            duration_ms=round(ended.seconds * 1000),
            timeout_ms=max(1, round(command.timeout * 1000)),
            output_limit=command.output_limit,
            stdout=stdout,
            stderr=stderr,
            incomplete_output=not ended.drained,
            workspace=after.inspection,
            changed_paths=tuple(map(redactor.text, after.changed[:_CHANGES_NAMED])),
            redacted=redactor.enabled,
            redirected=redirection.names if redirection else (),
            with_paths=copy.brought,
            reused=copy.reused,
            attachments=tuple(
                Attachment(name=name, artifact=encoding.artifact_id(attachments[name]))
                for name in sorted(attachments)
            ),
        )
        artifacts = (stdout_bytes, stderr_bytes, *attachments.values())
        return Run(evidence=evidence, artifacts=artifacts, ended=ended, wrong_code=bool(wrong_code))


def _locate(
    argv: Sequence[str], environment: Mapping[str, str], directory: str, to: Redirection | None
) -> tuple[str, str | None, Mapping[str, str]]:
    """The program, its executable and its environment, after any redirection."""
    program, environment = (to.program, to.environment) if to else (argv[0], environment)
    return program, process.find_program(program, environment.get("PATH"), directory), environment


def _retain(command: Command, captured: Captured, redactor: Redactor) -> tuple[Stream, bytes]:
    data, cut = redactor.retain(captured, *head_and_tail(command.output_limit))
    if cut is not None and command.profile == "verify":
        data = data[:cut] + _CUT_MARKER + data[cut:]
    artifact = encoding.artifact_id(data)
    return Stream(artifact=artifact, bytes=captured.total, truncated=cut is not None, cut=cut), data

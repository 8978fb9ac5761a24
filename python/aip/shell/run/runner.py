"""Runs commands in a copy of a state, and turns each run into evidence."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from aip.core import names, paths
from aip.core.errors import AipError, storable
from aip.core.model import encoding
from aip.core.model.objects import Attachment, ExecutedEvidence, Result, Stream
from aip.core.model.trees import EMPTY_ID
from aip.core.run.command import Command, CopyOptions, Outcome, result_of
from aip.core.run.redirect import Spaces
from aip.core.secrets.redaction import Captured, Redactor
from aip.shell.places.redirection.environment import Redirection, redirect
from aip.shell.places.redirection.links import recorded_links_led
from aip.shell.places.state_copy import StateCopy
from aip.shell.run import process
from aip.shell.store.store import Store
from aip.shell.store.transaction import transaction
from aip.shell.system.host import now, platform
from aip.shell.system.progress import Cancel, cancellable, phase
from aip.shell.workspace.workspace import Workspace

_CHANGES_NAMED = 20
_CUT_MARKER = b"\n[output_truncated]\n"


class Run(NamedTuple):
    """Evidence that is not yet published, with the bytes of its artifacts."""

    evidence: ExecutedEvidence
    artifacts: list[bytes]
    outcome: Outcome
    wrong_code: bool


def publish(store: Store, done: Sequence[Run], verdicts: Mapping[str, Result]) -> list[str]:
    """Saves runs, and the verdicts of states. Only this takes the lock."""
    with transaction(store) as txn:
        for state, verdict in verdicts.items():
            txn.set_name(names.VERDICT + state, verdict)
        for content in (content for run in done for content in run.artifacts):
            txn.put_artifact(content)
        return [txn.put(run.evidence) for run in done]


@contextmanager
def open_runner(
    store: Store, source: Workspace, state: str, options: CopyOptions, cancel: Cancel | None
) -> Iterator["Runner"]:
    """The copy stays when the block ends, unless it is discarded."""
    process.require_supported()
    with ExitStack() as stack:
        with cancellable(cancel):
            runner = Runner(store, source, state, options)
            runner.cancel = cancel
            runner.prepare(stack)
        yield runner
        runner.finish()


class Runner(StateCopy):
    cancel: Cancel | None = None

    @contextmanager
    def led(
        self, argv: Sequence[str], environment: Mapping[str, str]
    ) -> Iterator[Redirection | None]:
        """What the environment must become, so as not to lead back to the workspace."""
        if not self.options.redirect:
            yield None
            return
        space = Spaces(self.source.root, self.home.work, self._is_ignored)
        with self.scratch() as scratch, recorded_links_led(self.links, space) as relinked:
            with phase("redirecting the environment"):
                found = redirect(environment, argv[0], space, scratch, argv[1:])
            found.names = tuple(sorted([*found.names, *["links"] * relinked]))
            yield found

    def _is_ignored(self, path: str, is_directory: bool) -> bool:
        """By the workspace's rules, unless they have come to hide what the state records."""
        rules = self.source_settings
        if not rules.ignores(path, is_directory):
            return False
        if rules.digest == self.settings.digest:
            return True
        hidden = next(
            (above for above in paths.ancestors(path) if rules.ignores(above, True)), path
        )
        recorded = self.store.forest.find(self.record.tree, hidden)
        return not recorded or self.settings.ignores(path, is_directory)

    def recordable(self, text: str, redactor: Redactor) -> str:
        """Text without secrets or the copy's own path, which differs in every run."""
        return redactor.text(text.replace(self.home.work, ".").replace(self.home.path, ".."))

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
        redactor = Redactor({**os.environ, **(declared or {})}, enabled=self.options.redact)
        directory = os.path.normpath(os.path.join(self.home.work, command.directory))
        with self.led(command.argv, environment) as led:
            environment = led.environment if led else environment
            program = led.program if led else command.argv[0]
            executable = process.find_program(program, environment.get("PATH"), directory)
            extra = {"PWD": directory} if declared is None else declared
            started = now()
            with phase("running the command"):
                outcome = process.run(
                    command, program, executable, directory, {**environment, **extra},
                    redactor.margin, self.cancel,
                )  # fmt: skip
            wrong_code = (led.wrong_code(self._differing_paths) if led else None) or ""
        self.reusable &= outcome.drained
        attachments = attach(redactor)
        inspection, changed, failure = self.inspect()
        if led and executable:
            executable = led.original(executable)
        stdout, stderr = (
            _retain(command, each, redactor) for each in (outcome.stdout, outcome.stderr)
        )

        recordable = partial(self.recordable, redactor=redactor)
        evidence = ExecutedEvidence(
            state=self.state,
            operations=self.record.operations,
            kind=storable(command.kind),
            result=result_of(outcome, wrong_code or failure),
            directory=command.directory or ".",
            platform=platform(),
            recorded_at=now(),
            profile=command.profile,
            source=command.source,
            argv=tuple(map(recordable, command.argv)),
            executable=recordable(executable) if executable else None,
            termination=outcome.termination,
            exit_code=outcome.exit_code,
            signal=outcome.signal,
            cause=recordable("; ".join(filter(None, (outcome.cause, wrong_code, failure)))),
            started_at=started,
            duration_ms=round(outcome.seconds * 1000),
            timeout_ms=max(1, round(command.timeout * 1000)),
            output_limit=command.output_limit,
            stdout=stdout[0],
            stderr=stderr[0],
            incomplete_output=not outcome.drained,
            workspace=inspection,
            changed_paths=tuple(map(redactor.text, changed[:_CHANGES_NAMED])),
            redacted=redactor.enabled,
            redirected=led.names if led else (),
            with_paths=self.brought,
            reused=self.reused,
            attachments=tuple(
                Attachment(name, encoding.artifact_id(attachments[name]))
                for name in sorted(attachments)
            ),
        )
        return Run(
            evidence, [stdout[1], stderr[1], *attachments.values()], outcome, bool(wrong_code)
        )

    def _differing_paths(self) -> list[str]:
        try:
            tree = self.source.observe(self.store, self.source.scope(any_links=True)).tree
        except (AipError, OSError):
            # A workspace that cannot be observed may differ anywhere.
            tree = EMPTY_ID
        return [path for path, _, _ in self.store.forest.diff(tree, self.record.tree)]


def _retain(command: Command, captured: Captured, redactor: Redactor) -> tuple[Stream, bytes]:
    head = command.output_limit // 4
    data, cut = redactor.retain(captured, head, command.output_limit - head)
    if cut is not None and command.profile == "verify":
        data = data[:cut] + _CUT_MARKER + data[cut:]
    return Stream(encoding.artifact_id(data), captured.total, cut is not None, cut), data

"""A copy of a state that commands run in, and the evidence of each run."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

from aip.core import encoding, names, paths, runs
from aip.core.errors import AipError, storable
from aip.core.objects import Attachment, ExecutedEvidence, Inspection, Result, State, Stream
from aip.core.observation import Scope, Settings
from aip.core.redaction import Captured, Redactor
from aip.core.runs import Command, CopyOptions, Outcome
from aip.core.trees import EMPTY_ID
from aip.shell import copies, files, process
from aip.shell.copies import Home
from aip.shell.host import now, platform
from aip.shell.materialize import verify_graph, write_out
from aip.shell.progress import Cancel, cancellable, phase
from aip.shell.redirection.environment import Redirection, redirect
from aip.shell.removal import remove_tree
from aip.shell.store import Store
from aip.shell.transaction import transaction
from aip.shell.workspace import Workspace, read_settings, settings_of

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
            runner = Runner(store, source, state, options, cancel)
            runner.prepare(stack)
        yield runner
        runner.finish()


class Runner:
    home: Home
    copy: Workspace

    def __init__(
        self,
        store: Store,
        source: Workspace,
        state: str,
        options: CopyOptions,
        cancel: Cancel | None,
    ) -> None:
        self.store, self.state, self.options = store, state, options
        self.record = store.load(state, State)
        self.brought: tuple[str, ...] = ()
        self.reused = False
        self.discarded = False
        self._source, self._cancel = source, cancel
        self._reusable = True

    @cached_property
    def source_settings(self) -> Settings:
        """The workspace's rules, or the state's while those are being edited and do not parse."""
        with suppress(AipError):
            settings = read_settings(self._source.root)
            _ = settings.rules
            return settings
        return settings_of(self.store, self.record.tree)

    def prepare(self, stack: ExitStack) -> None:
        store, tree = self.store, self.record.tree
        if self.options.with_paths or self.source_settings.config.run.with_paths:
            from aip.shell import dependencies

            self.brought = dependencies.choose(
                store, tree, self.source_settings, self.options.with_paths
            )
        parent = copies.parent_of(store.layout.root)
        if self.options.reuse:
            from aip.shell import pool

            self.home, self.reused = stack.enter_context(
                pool.take(store, parent, tree, self._scope())
            )
        else:
            self.home = stack.enter_context(copies.new_home(parent, names.short(self.state)))
        self.copy = Workspace(self.home.work, self.home.stamps, persistent=self.home.pooled)
        try:
            if not self.reused:
                write_out(store, verify_graph(store, self.state), self.copy)
            if self.brought:
                dependencies.bring(store, tree, self.home.work, self.brought)
        except BaseException:
            self.discard()
            raise
        self._identity = os.lstat(self.home.work)

    def finish(self) -> None:
        if self.discarded:
            return
        if self.home.pooled and self._reusable:
            from aip.shell import pool

            pool.give_back(self.home, self.record.tree, self._scope())
        with suppress(OSError):
            os.utime(self.home.path)

    def discard(self) -> None:
        """Removes the copy. If that fails it stays, for `aip clean`."""
        with suppress(OSError):
            self.home.remove()
            self.discarded = True

    @property
    def directory(self) -> str | None:
        return None if self.discarded else self.home.work

    def _scope(self) -> Scope:
        return Scope(settings_of(self.store, self.record.tree), self.brought)

    @contextmanager
    def scratch(self) -> Iterator[str]:
        """A private directory beside the copy, for the length of one command."""
        path = f"{self.home.path}/scratch-{os.urandom(3).hex()}"
        os.makedirs(path, 0o700)
        try:
            yield path
        finally:
            with suppress(OSError):
                remove_tree(path)

    def lead(
        self, argv: Sequence[str], environment: Mapping[str, str], scratch: str
    ) -> Redirection | None:
        """What the environment must become, so as not to lead back to the workspace."""
        if not self.options.redirect:
            return None
        with phase("redirecting the environment"):
            return redirect(
                environment,
                argv[0],
                arguments=argv[1:],
                source=self._source.root,
                copy=self.home.work,
                scratch=scratch,
                is_ignored=self.source_settings.ignores,
            )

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
        with self.scratch() as scratch:
            led = self.lead(command.argv, environment, scratch)
            environment = led.environment if led else environment
            program = led.program if led else command.argv[0]
            executable = process.find_program(program, environment.get("PATH"), directory)
            extra = {"PWD": directory} if declared is None else declared
            started = now()
            with phase("running the command"):
                outcome = process.run(
                    command, program, executable, directory, {**environment, **extra},
                    redactor.margin, self._cancel,
                )  # fmt: skip
            wrong_code = (led.wrong_code(self._differing_paths) if led else None) or ""
        self._reusable &= outcome.drained
        attachments = attach(redactor)
        inspection, changed, failure = self._inspect()
        if led and executable:
            executable = led.original(executable)
        stdout, stderr = (
            _retain(command, each, redactor) for each in (outcome.stdout, outcome.stderr)
        )

        def recordable(text: str) -> str:
            return redactor.text(text.replace(self.home.work, ".").replace(self.home.path, ".."))

        evidence = ExecutedEvidence(
            state=self.state,
            operations=self.record.operations,
            kind=storable(command.kind),
            result=runs.result_of(outcome, wrong_code or failure),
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
            tree = self._source.observe(self.store, self._source.scope(any_links=True)).tree
        except (AipError, OSError):
            # A workspace that cannot be observed may differ anywhere.
            tree = EMPTY_ID
        return [path for path, _, _ in self.store.forest.diff(tree, self.record.tree)]

    def _inspect(self) -> tuple[Inspection, list[str], str]:
        """Compares the copy with the state under the copy's own rules."""
        try:
            if not os.path.samestat(os.lstat(self.home.work), self._identity):
                raise AipError("workspace-changed", "the directory was replaced")
            seen = self.copy.observe(self.store, self.copy.scope(self.brought))
        except (AipError, OSError) as error:
            cause = files.describe(error) if isinstance(error, OSError) else error.message
            return "unknown", [], "the copy could not be inspected: " + cause.replace("\n  ", ": ")
        deltas = list(self.store.forest.diff(self.record.tree, seen.tree))
        self.copy.remember(seen, self.record.tree, deltas)
        settings = seen.scope.settings
        changed = [
            path
            for path, _, after in deltas
            if after or not ((settings and settings.ignores(path)) or self._was_brought(path))
        ]
        return "changed" if changed else "unchanged", changed, ""

    def _was_brought(self, path: str) -> bool:
        return any(paths.within(path, brought) for brought in self.brought)


def _retain(command: Command, captured: Captured, redactor: Redactor) -> tuple[Stream, bytes]:
    head = command.output_limit // 4
    data, cut = redactor.retain(captured, head, command.output_limit - head)
    if cut is not None and command.profile == "verify":
        data = data[:cut] + _CUT_MARKER + data[cut:]
    return Stream(encoding.artifact_id(data), captured.total, cut is not None, cut), data

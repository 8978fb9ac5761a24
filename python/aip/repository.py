"""The public Python API, which the CLI and every other front end call.

A method checks its arguments, resolves names, and hands over to the shell. It imports what it needs
when it runs, so that a command loads only its own code; for the same reason, annotations reach the
larger result types through `aip`, whose names load on first use.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

import aip
from aip.core import limits, names
from aip.core.errors import AipError, printable
from aip.core.model.changes import DiffStyle
from aip.core.model.ids import ObjectId, StateId
from aip.core.model.intents import new_intent
from aip.core.model.objects import Decision, Intent, Object, ReportedEvidence, Result
from aip.core.paths import within
from aip.core.results.types import (
    Cleaning,
    Commit,
    DecisionInfo,
    Dropping,
    EvidenceInfo,
    HistoryEntry,
    Hooks,
    IgnoreVerdict,
    IntentInfo,
    Log,
    Materialization,
    ObjectInfo,
    Purging,
    Reclaiming,
    Repair,
    Restoration,
    Snapshot,
    StateFiles,
    StateInfo,
    Status,
    Transfer,
    Verified,
    WatchStatus,
)
from aip.shell.interop.resolver import Resolver
from aip.shell.store import references
from aip.shell.store.faults import read_only, translated_errors
from aip.shell.store.layout import Layout, discover, locate, stray_store
from aip.shell.store.store import Store, open_store
from aip.shell.system import files
from aip.shell.system.progress import WAITING, Cancel, Listener, listener, log_phases

if TYPE_CHECKING:
    from aip.core.agents.turns import Objection
    from aip.shell.run.runner import RunContext
    from aip.shell.workspace.workspace import Workspace

__all__ = ["WAITING", "Cancel", "Repository", "log_phases"]

StrPath = str | os.PathLike[str]


class Repository:
    """An AIP repository. Get one from `Repository.open` or `Repository.init`.

    A state may be given as `HEAD`, a label, an ID or a unique prefix of one, with an optional `~N`;
    or as `git:REV`, `dir:PATH` or `patch:FILE`, which records it. Paths count from the directory
    where the repository was opened. Every failure is an `AipError`. One instance can serve many
    threads, and holds nothing that needs closing.

    No method that runs a command is a sandbox. Its `cancel` is any object with an `is_set()`
    method, such as a `threading.Event`: setting it stops the command's process group.
    """

    def __init__(
        self, root: str, start: str, progress: Listener | None, confined: bool = False
    ) -> None:
        self.root = root
        """The workspace's real absolute path."""
        self._start, self._progress, self._confined = start, progress, confined
        self._workspaces: dict[str, Workspace] = {}

    @classmethod
    def open(
        cls, path: StrPath = ".", *, progress: Listener | None = None, confined: bool = False
    ) -> Self:
        """Finds the repository at or above `path`. `progress` hears of long phases of work. If it
        is `confined`, `dir:` names only its worktrees, and `patch:` only files of the workspace."""
        start = _directory(path)
        if (layout := discover(start)) is None:
            raise _no_repository(start)
        return cls(layout.root, start, progress, confined)

    @classmethod
    def init(
        cls, path: StrPath = ".", *, bare_rules: bool = False, progress: Listener | None = None
    ) -> Self:
        """Creates a repository whose HEAD is the empty root state. It ignores what Git ignores,
        unless `bare_rules`: then only `.aipignore` counts."""
        from aip.shell.workspace import housing

        root = _directory(path)
        with translated_errors():
            housing.create(root, bare_rules=bare_rules)
        return cls(root, root, progress)

    @property
    def store_directory(self) -> str:
        """Where the states are kept: in Git's directory, or else in `.aip`."""
        return self._layout().directory

    @property
    def bare_rules(self) -> bool:
        """Whether Git's rules and Git's data are treated like any other files."""
        return not self._layout().follows_git()

    def set_bare_rules(self, bare: bool) -> None:
        """Stops following Git's rules, or starts again. The store moves to where it belongs."""
        from aip.shell.workspace import housing

        with self._listening() as layout:
            with open_store(layout):
                pass
            housing.set_bare_rules(layout, bare)

    # Recording and restoring

    def status(self, *, rehash: bool = False) -> Status:
        """How the workspace differs from HEAD. `rehash` reads every file, whatever its stamp."""
        from aip.shell.workspace import recording

        with self._store() as store:
            return recording.status(store, self._workspace(store), rehash=rehash)

    def snapshot(
        self,
        title: str | None = None,
        *,
        intent: str | None = None,
        base: str | None = None,
        label: str | None = None,
        rehash: bool = False,
        record_unignored: bool = False,
    ) -> Snapshot:
        """Records the workspace as a child of `base` (by default HEAD), and moves HEAD to it.

        Give the `title` of a new intent, or an existing `intent`. `rehash` reads every file, and
        stores again any whose stored copy is damaged. If rules went away without anybody editing
        them, what they hid is an `unignored` error, unless `record_unignored`.
        """
        from aip.shell.workspace import recording

        if label is not None:
            names.check_label(label)
        with self._store(writes=True) as store:
            request = recording.SnapshotRequest(
                intent=_intent(store, intent, title),
                base=self._resolver(store).optional(base),
                label=label,
                rehash=rehash,
                record_unignored=record_unignored,
            )
            return recording.snapshot(store, self._workspace(store), request)

    def materialize(self, state: str, destination: StrPath) -> Materialization:
        """Rebuilds a state in a new directory outside the repository. A relative `destination`
        counts from the process's working directory."""
        from aip.shell.workspace.materialize import materialize

        with self._store() as store:
            return materialize(store, self._resolver(store).state(state), os.fspath(destination))

    def create_intent(
        self, title: str, *, rationale: str = "", constraints: Sequence[str] = ()
    ) -> IntentInfo:
        """Equal text is the same intent."""
        made = new_intent(title, rationale, _strings(constraints, "constraints"))
        return self.intent(self.put(made))

    def put(self, value: Intent | ReportedEvidence | Decision) -> ObjectId:
        """Stores an object whose references are whole IDs of stored objects, and returns its ID."""
        from aip.shell.store import publishing

        with self._store(writes=True) as store:
            return publishing.put(store, value)

    def add_evidence(
        self,
        command: str,
        result: Result,
        *,
        state: str = "HEAD",
        kind: str = "test",
        reporter: str = "unspecified",
        notes: str = "",
        redact: bool = True,
    ) -> EvidenceInfo:
        """Records a claim about a command. Nothing is run, and the state gains no verdict."""
        from aip.shell.store import publishing

        if redact:
            command, notes = self.redact([command, notes])
        with self._store(writes=True) as store:
            return publishing.report(
                store,
                state=self._resolver(store).state(state),
                command=command,
                result=result,
                kind=kind,
                reporter=reporter,
                notes=notes,
                directory=self._relative("."),
            )

    def redact(self, texts: Sequence[str]) -> list[str]:
        """Takes out the secrets that stored output would lose."""
        from aip.shell.workspace.dotenv import redactor_for

        with self._store() as store:
            directories = self._workspace(store).known_directories()
            return redactor_for(self.root, directories).texts(_strings(texts, "texts"))

    def choose(
        self, state: str, reason: str, *, rivals: Sequence[str] | None = None, force: bool = False
    ) -> DecisionInfo:
        """Records a decision for a state, over its rivals, with the evidence about them all. For a
        state that failed, that is a `failed-state` error, unless `force`."""
        from aip.shell.store import publishing

        with self._store(writes=True) as store:
            others = (
                None if rivals is None else self._resolver(store).states(_strings(rivals, "rivals"))
            )
            return publishing.choose(
                store, self._resolver(store).state(state), reason, others, force=force
            )

    def restore(
        self, state: str, *, paths: Sequence[StrPath] | None = None, dry_run: bool = False
    ) -> Restoration:
        """Makes the observed paths equal a state and moves HEAD; or only what is at or below
        `paths`, and then HEAD stays. Unsaved work is saved first."""
        from aip.shell.workspace.restore import RestoreRequest, change_workspace

        only = [self._relative(path) for path in _strings(paths or (), "paths")]
        if paths is not None and not (only and all(map(os.fspath, paths))):
            raise AipError("invalid-argument", "the paths to restore cannot be empty")
        with self._store(writes=not dry_run) as store:
            source = self._resolver(store).state(state)
            request = RestoreRequest(state=source, paths=only, dry_run=dry_run)
            return change_workspace(store, self._workspace(store), request)

    def apply(
        self, state: str, *, start: str | None = None, markers: bool = False, dry_run: bool = False
    ) -> Restoration:
        """Merges into the workspace a candidate's whole change from its base, less what HEAD
        already has; or its change from `start`. HEAD stays. A conflict writes nothing, unless
        `markers`."""
        from aip.shell.workspace.restore import change_workspace

        with self._store(writes=not dry_run) as store:
            resolver = self._resolver(store)
            request = resolver.to_apply(state, start, markers=markers, dry_run=dry_run)
            return change_workspace(store, self._workspace(store), request)

    def commit(
        self, state: str, branch: str, message: str | None = None, *, start: str | None = None
    ) -> Commit:
        """Writes a candidate's change, or its change from `start`, as one Git commit on a new
        branch. The checkout and Git's index stay as they are. The message is by default the
        intent."""
        from aip.shell.interop.committing import CommitRequest, commit

        with self._store(writes=True) as store:
            named = (resolver := self._resolver(store)).optional(start)
            request = CommitRequest(
                state=resolver.state(state, named), branch=branch, message=message, start=named
            )
            return commit(store, self._workspace(store), resolver.bases, request)

    def undo(self, *, dry_run: bool = False) -> Restoration:
        """Takes back what the last restore, apply or undo wrote, and nothing else. If one of those
        files was edited since, that is a conflict, and nothing is written."""
        from aip.shell.workspace.undo import undo

        with self._store(writes=not dry_run) as store:
            return undo(store, dry_run=dry_run)

    def start_watching(self) -> WatchStatus:
        """Starts a process that tells scans where to look, and shows it the tree."""
        from aip.shell.workspace.watch import control

        with self._store(writes=True) as store:
            control.start(store.layout)
        for _ in range(3):
            self.status()
            control.wait_until_ready(store.layout)
        return self.watch_status()

    def stop_watching(self) -> WatchStatus:
        """Stops the watcher, if one runs."""
        from aip.shell.workspace.watch import control

        with translated_errors():
            return control.stop(locate(self.root) or Layout(self.root))

    def watch_status(self) -> WatchStatus:
        """Whether a watcher runs, and whether it is of use."""
        from aip.shell.workspace.watch import control

        return control.status(locate(self.root) or Layout(self.root))

    # Running commands

    def evaluate(
        self,
        state: str,
        argv: Sequence[StrPath],
        *,
        kind: str = "test",
        timeout: float | str = "5m",
        output_limit: int = 1 << 20,
        remove: bool = False,
        copy: aip.CopyOptions | None = None,
        cancel: Cancel | None = None,
    ) -> aip.Evaluation:
        """Runs a program in a fresh copy of a state, and saves the evidence. A failing program
        is a result, not an error. The copy is kept unless `remove`."""
        from aip.core.run.command import typed_command
        from aip.shell.checks.evaluate import evaluate

        words = _strings(argv, "argv")
        command = typed_command(words, timeout=timeout, output_limit=output_limit, kind=kind)
        with self._running(copy, cancel) as context:
            return evaluate(
                context, self._resolver(context.store).state(state), command, remove=remove
            )

    def attempt(
        self,
        argv: Sequence[StrPath],
        title: str | None = None,
        *,
        base: str | None = None,
        intent: str | None = None,
        label: str | None = None,
        stdin: int | None = None,
        stdout: int | None = None,
        stderr: int | None = None,
        copy: aip.CopyOptions | None = None,
        cancel: Cancel | None = None,
    ) -> Snapshot:
        """`aip try`: runs a program in a copy of `base`, and records what it leaves as a child.

        That is by default HEAD, or the workspace as it is if Git has moved on since. The workspace
        and HEAD are untouched. The program inherits the standard streams, unless `stdin`, `stdout`
        or `stderr` names a descriptor. If it fails, the error names the copy, now kept.
        """
        from aip.core.run.command import checked_argv
        from aip.shell.checks.attempt import attempt
        from aip.shell.run.process import Inherited

        words = checked_argv(_strings(argv, "argv"))
        streams = Inherited(stdin=stdin, stdout=stdout, stderr=stderr)
        if label is not None:
            names.check_label(label)
        if copy and (copy.reuse or copy.view):
            raise AipError("invalid-argument", "an attempt needs a copy of its own")
        with self._running(copy, cancel) as context:
            purpose = _intent(context.store, intent, title)
            resolver = self._resolver(context.store)
            return attempt(
                context, resolver, base, words, intent=purpose, label=label, streams=streams
            )

    def compare(
        self,
        argv: Sequence[StrPath],
        *,
        intent: str | None = None,
        states: Sequence[str] = (),
        base: str | None = None,
        cross: bool = False,
        report: StrPath | None = None,
        accept_test_changes: bool = False,
        known_failures: Sequence[str] = (),
        jobs: int = 1,
        repeat: int = 1,
        tests_from: str | None = None,
        protect: Sequence[str] = (),
        junit: StrPath | Sequence[StrPath] | None = None,
        kind: str = "test",
        timeout: float | str = "5m",
        output_limit: int = 1 << 20,
        cluster: str | None = None,
        via: str | None = None,
        allow: Sequence[str] = (),
        copy: aip.CopyOptions | None = None,
        cancel: Cancel | None = None,
    ) -> aip.Comparison:
        """Judges an intent's candidates, or the given `states`, against their `base`.

        Each runs in a view of the workspace, or in a copy where there is none or `copy` says so. It
        is held to the base's tests, unless `accept_test_changes`. Tests that match `known_failures`
        and fail in the base too are left out. `cross` runs each one's new tests on the others.
        `report` is a file to write it all to, which ends in `.html` or `.md`.
        `junit` names report files, their directories or globs, for a runner that AIP does not know.
        Paths that match `protect` are taken from the state `tests_from`. With `cluster`, the
        address of a Dask scheduler, the runs happen there; states travel `via` a remote, with
        `allow` as in `push`.
        """
        from aip.core.run.command import typed_command
        from aip.shell.checks.compare import CompareRequest, compare
        from aip.shell.checks.judging import Asked

        states, protect = _strings(states, "states"), _strings(protect, "protect")
        _require_together(tests_from=tests_from is not None, protect=bool(protect))
        _require_together(cluster=cluster is not None, via=via is not None)
        if jobs < 1 or repeat < 1:
            raise AipError("invalid-argument", "the numbers of jobs and repeats must be positive")
        if repeat > limits.REPEATS:
            raise limits.exceeded("the number of repeats", limits.REPEATS, "runs")
        words = _strings(argv, "argv")
        reports = [junit] if isinstance(junit, str | os.PathLike) else junit or ()
        request = CompareRequest(
            command=typed_command(words, timeout=timeout, output_limit=output_limit, kind=kind),
            intent=intent,
            states=states,
            base=base,
            asked=Asked(
                junit=_strings(reports, "junit"),
                accept_test_changes=accept_test_changes,
                known_failures=_strings(known_failures, "known_failures"),
            ),
            cross=cross,
            jobs=jobs,
            repeat=repeat,
            tests_from=tests_from,
            protect=protect,
            report=None if report is None else os.fspath(report),
        )
        with self._running(copy, cancel) as context:
            if not (cluster and via):
                return compare(context, self._resolver(context.store), request)
            from aip.shell.checks.cluster import cluster_executor

            allow = _strings(allow, "allow")
            elsewhere = partial(cluster_executor, context, address=cluster, via=via, allow=allow)
            return compare(context, self._resolver(context.store), request, elsewhere)

    def verify(
        self,
        state: str,
        options: aip.VerifyOptions | None = None,
        *,
        copy: aip.CopyOptions | None = None,
        cancel: Cancel | None = None,
    ) -> aip.Verification:
        """Runs the repository's own checks on a state's base, and then judges the state by them."""
        from aip.shell.checks.verify import verify

        asked = _verify_options(options)
        with self._running(copy, cancel) as context:
            return verify(context, self._resolver(context.store), state, asked)

    def apply_verified(
        self,
        state: str,
        options: aip.VerifyOptions | None = None,
        *,
        start: str | None = None,
        dry_run: bool = False,
        copy: aip.CopyOptions | None = None,
        cancel: Cancel | None = None,
    ) -> aip.VerifiedApplication:
        """Verifies the workspace plus a state's change, and applies the change only on a pass."""
        from aip.shell.checks.apply_verified import apply_verified

        asked = _verify_options(options)
        with self._running(copy, cancel) as context:
            resolver = self._resolver(context.store)
            request = resolver.to_apply(state, start, markers=False, dry_run=dry_run)
            return apply_verified(context, resolver, request, asked)

    def bisect(
        self,
        argv: Sequence[StrPath],
        *,
        good: str,
        bad: str,
        test: str | None = None,
        known_failures: Sequence[str] = (),
        junit: Sequence[StrPath] = (),
        timeout: float | str = "5m",
        copy: aip.CopyOptions | None = None,
        cancel: Cancel | None = None,
    ) -> aip.Bisection:
        """Finds the state or Git commit after `good`, and up to `bad`, that made a program fail;
        or the tests that match `test`. It passes over states with no verdict, and changes none."""
        from aip.core.run.command import typed_command
        from aip.shell.checks.bisect import BisectRequest, bisect
        from aip.shell.checks.judging import Asked

        words = _strings(argv, "argv")
        request = BisectRequest(
            command=typed_command(words, timeout=timeout, output_limit=1 << 20, kind="test"),
            good=good,
            bad=bad,
            test=test,
            asked=Asked(
                junit=_strings(junit, "junit"),
                accept_test_changes=True,
                known_failures=_strings(known_failures, "known_failures"),
            ),
        )
        with self._running(copy, cancel) as context:
            return bisect(context, self._resolver(context.store), request)

    def probe(
        self,
        state: str,
        policy: object,
        request: object,
        *,
        copy: aip.CopyOptions | None = None,
        cancel: Cancel | None = None,
    ) -> aip.Probe:
        """Runs a request that a policy admits. Both are JSON, as bytes or as decoded values."""
        from aip.core.run import probe
        from aip.shell.checks.probe import run_probe

        if copy and (copy.view or copy.cwd):
            raise AipError("invalid-argument", "a probe runs in a copy, where its policy says")
        rules, asked = probe.parse_policy(policy), probe.parse_request(request)
        with self._running(copy, cancel) as context:
            return run_probe(context, self._resolver(context.store).state(state), rules, asked)

    def clean(
        self, *, older_than: float | str = 0, dry_run: bool = False, unsaved: bool = False
    ) -> Cleaning:
        """Removes this repository's finished copies. One that may hold someone's only edits is
        skipped, unless `unsaved`."""
        from aip.core import durations
        from aip.shell.places.homes import clean, of_workspace

        with self._listening():
            return clean(
                of_workspace(self.root),
                older_than=durations.seconds(older_than),
                dry_run=dry_run,
                unsaved=unsaved,
            )

    def kept_bytes(self) -> int:
        """About how much this repository's copies take, without walking them."""
        from aip.shell.places.homes import kept_bytes

        with self._listening():
            return kept_bytes(self.root)

    # Agents

    def install_hooks(self, agent: str, *, prompt: Callable[[str], bool] | None = None) -> Hooks:
        """Has `claude`, `codex`, `cursor` or `gemini` call AIP as each turn starts and ends.
        `prompt` is asked about each of the repository's checks that is not approved."""
        from aip.shell.agents.installing import install

        with self._listening() as layout:
            return install(layout, agent, prompt)

    def remove_hooks(self, agent: str) -> Hooks:
        """Takes AIP out of an agent's settings."""
        from aip.shell.agents.installing import remove

        with self._listening() as layout:
            return remove(layout, agent)

    def start_turn(self, session: str, prompt: str) -> StateId:
        """Records any edits so far, and gives the base of the turn that an agent now begins."""
        from aip.shell.agents import checkpoints

        with self._store(writes=True) as store:
            return checkpoints.start(store, self._workspace(store), session, prompt)

    def end_turn(
        self,
        session: str,
        *,
        judge: bool = True,
        resumed: bool = False,
        hook: str = "",
        cancel: Cancel | None = None,
    ) -> aip.TurnEnd:
        """Records the agent's edits, and judges them by the repository's approved checks. It is
        `resumed` if the agent was sent back before. One event may come through more than one
        `hook`, and counts once."""
        from aip.shell.agents import checkpoints

        with self._store(writes=True) as store:

            def gate(base: StateId, state: StateId, began: float | None) -> Objection | None:
                from aip.shell.agents.gate import examine

                context = self._context(store, None, cancel)
                return examine(context, self._resolver(store).bases, base, state, began)

            workspace = self._workspace(store)
            return checkpoints.end(
                store, workspace, session, gate if judge else None, hook=hook, resumed=resumed
            )

    # Reading

    def resolve(self, state: str = "HEAD") -> StateId:
        """A state's whole ID."""
        with self._store() as store:
            return self._resolver(store).state(state)

    def complete(self, start: str, kind: str | None = "state") -> list[str]:
        """The names and short IDs of objects of a type that begin with `start`."""
        with self._store() as store:
            return references.completions(store, start, kind)

    def labels(self) -> dict[str, StateId]:
        """Each label's state."""
        with self._store() as store:
            return store.labels()

    def intents(self) -> list[IntentInfo]:
        """Every intent, oldest first."""
        from aip.shell.store import queries

        with self._store() as store:
            return queries.intents(store, store.intents())

    def intent(self, intent: str) -> IntentInfo:
        """One intent, with the states that were made for it."""
        from aip.shell.store import queries

        with self._store() as store:
            return queries.intents(store, [references.intent(store, intent)])[0]

    def history(self, *, intent: str | None = None, last: int | None = None) -> list[HistoryEntry]:
        """Every stored state, or those of one intent, parents first in the protocol's order. With
        `last`, only so many of the latest, and HEAD, oldest first."""
        from aip.shell.store import queries

        if last is not None and last < 1:
            raise AipError("invalid-argument", "the number of states must be positive")
        with self._store() as store:
            wanted = None if intent is None else references.intent(store, intent)
            if last:
                return queries.recent_entries(store, wanted, last)
            return queries.history_entries(store, wanted)

    def state(self, state: str = "HEAD") -> StateInfo:
        """A state, with the evidence and decisions that refer to it."""
        from aip.shell.store import queries

        with self._store() as store:
            return queries.state(store, self._resolver(store).state(state))

    def files(self, state: str = "HEAD") -> StateFiles:
        """A state's files, sorted by path."""
        from aip.shell.store import queries

        with self._store() as store:
            return queries.files(store, self._resolver(store).state(state))

    def diff(
        self,
        a: str | None = None,
        b: str | None = None,
        *,
        style: DiffStyle = "text",
        paths: Sequence[StrPath] = (),
        each: Callable[[aip.FileDiff], object] | None = None,
    ) -> aip.Diff:
        """The changes from `a` to `b`, those of `a` from its parent, or with neither the unsaved
        work; at or below `paths`. If `each` takes them as they come, the result keeps none, which
        bounds the memory."""
        from aip.shell.interop.differences import diff

        only = [self._relative(path) for path in _strings(paths, "paths")]
        with self._store() as store:
            return diff(store, self._resolver(store), (a, b), style, only, each)

    def evidence(self, state: str | None = None) -> list[EvidenceInfo]:
        """The reported and executed evidence about one state, or all; oldest first."""
        from aip.shell.store import queries

        with self._store() as store:
            return queries.evidence(store, self._resolver(store).optional(state))

    def log(self, evidence: str, *, stderr: bool = False, tail: int | None = None) -> Log:
        """The retained output of a run, or its last `tail` lines. For a state, the run is the one
        behind its verdict."""
        from aip.shell.store import queries

        with self._store() as store:
            if (resolver := self._resolver(store)).is_outside(evidence):
                evidence = resolver.state(evidence)
            return queries.log(
                store, references.evidence_or_state(store, evidence), stderr=stderr, tail=tail
            )

    def decisions(self) -> list[DecisionInfo]:
        """Every decision, oldest first."""
        from aip.shell.store import queries

        with self._store() as store:
            return queries.decisions(store)

    def show_object(self, identity: str) -> ObjectInfo:
        """Any object as plain data."""
        from aip.shell.store import queries

        with self._store() as store:
            return queries.show_object(store, self._resolver(store).object(identity))

    def get(self, identity: str) -> Object:
        """A structured object as its typed value."""
        with self._store() as store:
            return store.load(self._resolver(store).object(identity), Object)

    def read(self, identity: str) -> bytes:
        """An object's bytes."""
        with self._store() as store:
            return store.read(self._resolver(store).object(identity))

    def stream(self, identity: str, write: Callable[[bytes], object]) -> None:
        """Hands `write` an object's bytes in parts, once all of them are known to be right."""
        with self._store() as store:
            store.stream(self._resolver(store).object(identity), write)

    def check_ignored(self, paths: Sequence[StrPath]) -> list[IgnoreVerdict]:
        """Whether each path is ignored, and by which line. End one in / to mean a directory."""
        from aip.shell.workspace.ignores import open_ignores

        with self._store() as store, open_ignores(store.layout) as ignores:
            given = _strings(paths, "paths")
            return [ignores.verdict(self._relative(path), path.endswith("/")) for path in given]

    def verify_objects(self, identity: str | None = None) -> Verified:
        """Unpacks and checks an object and all that it refers to, or the whole store. Damage is
        a `damaged` error whose details name the objects, and the states and paths affected."""
        from aip.shell.store import integrity

        with self._store() as store:
            return integrity.verify(
                store, None if identity is None else self._resolver(store).object(identity)
            )

    def repair(self) -> Repair:
        """Rebuilds the index from the packs, and reports what could not be brought back."""
        from aip.shell.store.repair import repair

        with self._listening() as layout:
            return repair(layout)

    # Forgetting

    def drop(self, states: Sequence[str], *, dry_run: bool = False) -> Dropping:
        """Removes states, with their descendants, evidence and labels. HEAD's line and a chosen
        state are refused. `gc` then gives back the space."""
        from aip.shell.forgetting.states import drop

        with self._store(writes=not dry_run) as store:
            found = self._resolver(store).states(_strings(states, "states"))
            return drop(store, found, dry_run=dry_run)

    def gc(self, *, now: bool = False, dry_run: bool = False) -> Reclaiming:
        """Gives back the space of what nothing refers to, and of saved and derived states that
        nothing needs: after 30 days, or `now`."""
        from aip.shell.forgetting.states import collect

        with self._store(writes=not dry_run) as store:
            return collect(store, at_once=now, dry_run=dry_run)

    def purge(self, paths: Sequence[StrPath], *, dry_run: bool = False) -> Purging:
        """Removes every recorded version of these files or directories, for good and without
        asking. No ID changes, and the workspace stays as it is."""
        from aip.shell.forgetting.purging import purge

        with self._store(writes=not dry_run) as store:
            wanted = [self._relative(path) for path in _strings(paths, "paths")]
            return purge(store, wanted, dry_run=dry_run)

    # Sharing

    def push(
        self, url: StrPath, *, states: Sequence[str] = (), allow: Sequence[str] = ()
    ) -> Transfer:
        """Sends what the remote lacks: of everything but saved work, or of `states`. Files that
        look like credentials are refused, unless each one's recorded path is in `allow`."""
        from aip.shell.remote.push import push

        with self._store() as store:
            return push(
                store,
                os.fspath(url),
                self._resolver(store).states(_strings(states, "states")),
                _strings(allow, "allow"),
            )

    def pull(self, url: StrPath) -> Transfer:
        """Fetches and verifies what this store lacks. HEAD and the workspace stay as they are."""
        from aip.shell.remote.pull import pull

        with self._store(writes=True) as store:
            return pull(store, os.fspath(url))

    # What the calls share

    def _layout(self) -> Layout:
        """Looked up for each call, since another may have moved the store."""
        if (layout := locate(self.root)) is None:
            raise _no_repository(self.root)
        return layout

    def _workspace(self, store: Store) -> Workspace:
        from aip.shell.workspace.workspace import Workspace

        layout = store.layout
        workspace = Workspace(self.root, layout.stamps, persistent=True, watch=layout.watch)
        return self._workspaces.setdefault(layout.private, workspace)

    def _resolver(self, store: Store) -> Resolver:
        workspace = partial(self._workspace, store)
        return Resolver(store, workspace, self._start, confined=self._confined)

    @contextmanager
    def _listening(self, *, writes: bool = False) -> Iterator[Layout]:
        token, layout = listener.set(self._progress), None
        try:
            with translated_errors():
                layout = self._layout()
                if writes and layout.is_read_only():
                    raise read_only(layout.directory)
                if writes or (layout.is_guest and not layout.is_read_only()):
                    from aip.shell.workspace import housing

                    layout = housing.admit(layout) if layout.is_guest else housing.settle(layout)
                yield layout
        finally:
            listener.reset(token)
            for directory in {layout.directory, layout.private} if layout else ():
                files.hand_back(directory)

    @contextmanager
    def _store(self, *, writes: bool = False) -> Iterator[Store]:
        with self._listening(writes=writes) as layout, open_store(layout) as store:
            if layout.is_guest and not (store.name(store.own(names.HEAD)) or layout.is_read_only()):
                self._resolver(store).bases.start_worktree()
            yield store

    @contextmanager
    def _running(self, copy: aip.CopyOptions | None, cancel: Cancel | None) -> Iterator[RunContext]:
        with self._store(writes=True) as store:
            yield self._context(store, copy, cancel)

    def _context(
        self, store: Store, copy: aip.CopyOptions | None, cancel: Cancel | None
    ) -> RunContext:
        from aip.shell.run.runner import RunContext

        given = copy or aip.CopyOptions()
        with_paths = tuple(map(self._relative, _strings(given.with_paths, "with_paths")))
        cwd = None if given.cwd is None else self._relative(given.cwd)
        options = replace(given, with_paths=with_paths, cwd=cwd)
        return RunContext(
            store=store, source=self._workspace(store), options=options, cancel=cancel
        )

    def _relative(self, path: StrPath) -> str:
        """A path as a state would record it; "" is the root."""
        given = os.fspath(path)
        if "\0" not in given:
            full = os.path.normpath(os.path.join(self._start, given))
            above, name = os.path.split(full)
            for spelling in (
                full,
                os.path.join(os.path.realpath(above), name),
                os.path.realpath(full),
            ):
                if within(spelling, self.root.rstrip("/")):
                    return spelling[len(self.root) :].lstrip("/")
        raise AipError("invalid-path", f"{printable(given)} is outside the repository")


def _no_repository(start: str) -> AipError:
    message = f"there is no AIP repository at or above {printable(start)}"
    hint = "create one with `aip init`"
    if stray := stray_store(start):
        hint += f"; or, if this directory was renamed, move {printable(stray)} into it"
    return AipError("not-a-repository", message, hint)


def _strings(values: Iterable[StrPath], name: str) -> tuple[str, ...]:
    """A bare string is a sequence too, and would be taken apart into its characters."""
    if isinstance(values, str | bytes | os.PathLike):
        raise AipError("invalid-argument", f"{name} must be a list, not a single value")
    return tuple(os.fspath(value) for value in values)


def _intent(store: Store, intent: str | None, title: str | None) -> Intent:
    if intent is not None and title is None:
        return store.load(references.intent(store, intent), Intent)
    if title is not None and intent is None:
        return new_intent(title)
    hint = "use `title` for a new intent, or `intent` for one from `aip intent list`"
    raise AipError("usage", "give either an intent or a title", hint)


def _verify_options(given: aip.VerifyOptions | None) -> aip.VerifyOptions:
    options = given or aip.VerifyOptions()
    lists = ("run", "junit", "known_failures")
    return replace(options, **{name: _strings(getattr(options, name), name) for name in lists})


def _require_together(**given: bool) -> None:
    if len(set(given.values())) > 1:
        message = " and ".join(f"`{name}`" for name in given) + " go together"
        raise AipError("usage", message, arguments=tuple(given))


def _directory(path: StrPath) -> str:
    if not os.path.isdir(path):
        raise AipError("invalid-argument", f"{printable(os.fspath(path))} is not a directory")
    with translated_errors():
        return os.path.realpath(path)

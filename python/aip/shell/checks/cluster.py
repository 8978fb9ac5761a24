"""Runs a comparison's evaluations on the workers of a Dask scheduler."""

import os
import shutil
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from msgspec.structs import replace

from aip import __version__
from aip.core.errors import AipError, printable
from aip.core.judge.case import Trial
from aip.core.model import encoding, validity
from aip.core.model.ids import EvidenceId, ObjectId, StateId
from aip.core.model.objects import Attachment, ExecutedEvidence, Object, Stream
from aip.core.run.command import CopyOptions
from aip.core.secrets.redaction import Redactor
from aip.shell.checks.execution import saved
from aip.shell.checks.trials import CANCELLED, Executor, Job, run_job
from aip.shell.git import program
from aip.shell.git.rules import GitRules
from aip.shell.places.place import Subject
from aip.shell.remote import remote
from aip.shell.remote.pull import pull
from aip.shell.remote.push import push
from aip.shell.run.runner import RunContext, open_stage
from aip.shell.store import creation
from aip.shell.store.faults import translated_errors
from aip.shell.store.layout import Layout
from aip.shell.store.store import Store, open_store
from aip.shell.system import extras
from aip.shell.system.lock import WriterLock
from aip.shell.system.progress import phase
from aip.shell.workspace.settings import read_settings
from aip.shell.workspace.workspace import Workspace

_WorkerReply = tuple[Trial, bytes, dict[ObjectId, bytes]]
"""A trial, its evidence's bytes, and that evidence's artifacts."""

_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 60
_CANCEL_SECONDS = 10
_POLL_SECONDS = 0.25
_NANNYS_SEED = "6640"
"""Dask sets it for itself. A test that inherited it could pass by the luck of that order."""
_LOST = Trial(reason="did_not_run", cause="its workers were lost, or the scheduler was")


@dataclass(frozen=True, kw_only=True)
class _Assignment:
    """What every worker is told. Dask takes tuples in a task's arguments apart, but not this."""

    stop_event: str
    via: str
    job: Job
    options: CopyOptions
    bare_rules: bool
    in_checkout: bool


def cluster_executor(
    context: RunContext,
    job: Job,
    redactor: Redactor,
    *,
    address: str,
    via: str,
    allow: Sequence[str],
) -> Executor:
    extras.require("distributed", "cluster")
    if context.options.with_paths or read_settings(context.source.root).config.run.with_paths:
        message = (
            "ignored paths (`with_paths`, or `with` in aip.toml) cannot be brought to a cluster"
        )
        hint = "install the dependencies on the workers"
        raise AipError("invalid-argument", message, hint, arguments=("with_paths",))

    layout = context.store.layout
    with ExitStack() as stack:
        in_checkout = layout.follows_git() and bool(GitRules(layout.root, stack).checkout_of(""))

    def execute(subjects: Sequence[Subject]) -> list[Trial]:
        if not (states := [subject.state for subject in subjects]):
            return []
        assignment = _Assignment(
            stop_event=f"aip-{os.urandom(8).hex()}",
            via=remote.absolute(via),
            job=job,
            options=context.options,
            bare_rules=not layout.follows_git(),
            in_checkout=in_checkout,
        )
        with _connect(address) as client, client.as_current():
            _require_aip(client)
            push(context.store, via, [*states, *(b for s in subjects for b in s.bases)], allow)
            return _gather(context, client, assignment, subjects, redactor)

    return execute


def _connect(address: str) -> Any:
    import distributed

    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as cause:
        message = f"cannot reach a Dask scheduler at {printable(address)}: {cause}"
        raise AipError("cluster", message) from None


def _require_aip(client: Any) -> None:
    """A scheduler unpickles the tasks that it passes on."""
    # A lambda travels by value, and so needs nothing of AIP's there.
    if not client.run_on_scheduler(lambda: find_spec("aip") is not None):
        message = "the Dask scheduler lacks AIP"
        raise AipError("cluster", message, "install it there, as on the workers")


def _gather(
    context: RunContext,
    client: Any,
    assignment: _Assignment,
    subjects: Sequence[Subject],
    redactor: Redactor,
) -> list[Trial]:
    """Dask runs a lost worker's task again elsewhere. Each result is published as it arrives."""
    import distributed

    stop = distributed.Event(assignment.stop_event, client=client)
    futures = [client.submit(_work, __version__, assignment, each, pure=False) for each in subjects]
    states = [subject.state for subject in subjects]
    results: dict[int, Trial] = {}
    deadline, why = time.monotonic() + _WORKERLESS_SECONDS, _LOST
    try:
        with phase("evaluating", len(states)) as tick:
            while len(results) < len(futures) and time.monotonic() < deadline:
                waiting = [future for number, future in enumerate(futures) if number not in results]
                with suppress(TimeoutError, CancelledError), context.store.presence.away():
                    distributed.wait(waiting, _POLL_SECONDS, "FIRST_COMPLETED")
                for number, future in enumerate(futures):
                    if number not in results and future.done() and future.status != "lost":
                        results[number] = _receive(context.store, future, states[number], redactor)
                if why == _LOST and context.cancelled:
                    stop.set()
                    deadline, why = time.monotonic() + _CANCEL_SECONDS, CANCELLED
                elif why == _LOST and len(results) < len(futures) and _has_workers(client):
                    deadline = time.monotonic() + _WORKERLESS_SECONDS
                tick(len(results))
    finally:
        if len(results) < len(futures) and client.status == "running":
            with suppress(OSError):
                stop.set()
    return [results.get(number, why) for number in range(len(futures))]


def _has_workers(client: Any) -> bool:
    with suppress(OSError, RuntimeError):
        return client.status == "running" and bool(client.nthreads())
    return False


def _receive(store: Store, future: Any, state: StateId, redactor: Redactor) -> Trial:
    import distributed

    try:
        report: _WorkerReply | Trial = future.result(_WORKERLESS_SECONDS)
    except distributed.KilledWorker, CancelledError, TimeoutError:
        return _LOST
    except Exception as cause:
        return replace(_LOST, cause=f"the worker failed: {printable(str(cause))}")
    if isinstance(report, Trial):
        return report
    trial, data, artifacts = report
    evidence = validity.parse(trial.evidence[0], data, ExecutedEvidence)
    if evidence.state != state:
        return replace(_LOST, cause="the worker answered about another state")
    # The worker does not know this machine's secrets, which the arguments may have carried there.
    with store.transaction() as txn:

        def stored(stream: Stream) -> Stream:
            content, cut = artifacts[stream.artifact], stream.cut
            head = redactor.data(content, 0, cut)
            tail = b"" if cut is None else redactor.data(content, cut)
            return replace(stream, artifact=txn.put_artifact(head + tail), cut=cut and len(head))

        local = replace(
            evidence,
            argv=tuple(map(redactor.text, evidence.argv)),
            cause=redactor.text(evidence.cause),
            stdout=stored(evidence.stdout),
            stderr=stored(evidence.stderr),
            attachments=tuple(
                Attachment(
                    name=each.name,
                    artifact=txn.put_artifact(redactor.data(artifacts[each.artifact])),
                )
                for each in evidence.attachments
            ),
        )
        return replace(trial, evidence=(EvidenceId(txn.put(local)),), cause=local.cause)


class _SchedulerCancel:
    """A cancel token that asks the scheduler, but not too often."""

    def __init__(self, event: Any) -> None:
        self._event, self._asked, self._set = event, 0.0, False

    def is_set(self) -> bool:
        if not self._set and time.monotonic() - self._asked > _POLL_SECONDS:
            self._asked = time.monotonic()
            with suppress(OSError):
                self._set = bool(self._event.is_set())
        return self._set


def _work(version: str, assignment: _Assignment, subject: Subject) -> _WorkerReply | Trial:
    """Runs on a worker, which keeps one store for each remote in its own directory."""
    import distributed

    if version != __version__:
        return replace(_LOST, cause=f"the worker has AIP {__version__}, not {version}")
    if os.environ.get("PYTHONHASHSEED") == _NANNYS_SEED:
        del os.environ["PYTHONHASHSEED"]
    stop = _SchedulerCancel(distributed.Event(assignment.stop_event))
    if stop.is_set():
        return CANCELLED
    home = os.path.realpath(distributed.get_worker().local_directory)
    key = os.fsencode(f"{assignment.via} {assignment.bare_rules} {assignment.in_checkout}")
    layout = Layout(f"{home}/aip-{encoding.artifact_id(key)[:16]}")
    try:
        with translated_errors():
            os.makedirs(layout.root, 0o700, exist_ok=True)
            with WriterLock(layout.root + ".lock", patient=True):
                if not layout.exists():
                    if assignment.in_checkout and shutil.which("git"):
                        # So that a copy is inspected under its own `.gitignore` files here too.
                        program.init(layout.root)
                    creation.create(layout, bare_rules=assignment.bare_rules)
                with open_store(layout) as store:
                    if not all(map(store.has, [subject.state, *subject.bases])):
                        pull(store, assignment.via)
        with open_store(layout) as store:
            workspace = Workspace(layout.root, None, persistent=False)
            context = RunContext(
                store=store, source=workspace, options=assignment.options, cancel=stop
            )
            with open_stage(context, "worker", [c.argv for c in assignment.job.commands]) as stage:
                trial = saved(store, run_job(context, stage, subject, assignment.job))
            [evidence] = trial.evidence
            wanted = validity.references(store.load(evidence, Object))["artifact"]
            return trial, store.read(evidence), {key: store.read(key) for key in wanted}
    except AipError as error:
        failed = replace(_LOST, cause=f"the worker failed: {error.message}")
        return CANCELLED if error.code == "interrupted" else failed

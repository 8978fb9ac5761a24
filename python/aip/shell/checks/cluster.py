"""Runs a comparison's evaluations on the workers of a Dask scheduler."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from aip import __version__
from aip.core.errors import AipError, printable
from aip.core.judge.comparison import Trial
from aip.core.model import encoding, validity
from aip.core.model.objects import Attachment, ExecutedEvidence, Object, Stream
from aip.core.secrets.redaction import Redactor
from aip.shell.checks.compare import CANCELLED, Executor, Job, run_trial
from aip.shell.remote import remote
from aip.shell.remote.pull import pull
from aip.shell.remote.push import push
from aip.shell.store import creation
from aip.shell.store.layout import Layout
from aip.shell.store.store import Store, open_store, translated_errors
from aip.shell.store.transaction import transaction
from aip.shell.system import extras
from aip.shell.system.lock import writer_lock
from aip.shell.system.progress import Cancel, phase
from aip.shell.workspace.workspace import Workspace, read_settings

_Report = tuple[Trial, bytes, dict[str, bytes]]
"""A trial, its evidence's bytes, and that evidence's artifacts."""

_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 60
_CANCEL_SECONDS = 10
_POLL_SECONDS = 0.25
_LOST = "its workers were lost, or the scheduler was"


def cluster_executor(
    store: Store, job: Job, address: str, via: str, allow: Sequence[str], cancel: Cancel | None
) -> Executor:
    extras.require("distributed", "cluster")
    if job.options.with_paths or read_settings(store.layout.root).config.run.with_paths:
        message = "ignored paths (--with, or `with` in aip.toml) cannot be brought to a cluster"
        raise AipError("invalid-argument", message, "install the dependencies on the workers")

    def execute(states: Sequence[str]) -> list[Trial | str]:
        if not states:
            return []
        with _connect(address) as client, client.as_current():
            push(store, via, states, allow)
            return _gather(store, client, job, remote.absolute(via), states, cancel)

    return execute


def _connect(address: str) -> Any:
    import distributed

    try:
        return distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as cause:
        message = f"cannot reach a Dask scheduler at {printable(address)}: {cause}"
        raise AipError("cluster", message) from None


def _gather(
    store: Store, client: Any, job: Job, via: str, states: Sequence[str], cancel: Cancel | None
) -> list[Trial | str]:
    """Dask runs a lost worker's task again elsewhere. Each result is published as it arrives."""
    import distributed

    name = f"aip-{os.urandom(8).hex()}"
    stop = distributed.Event(name, client=client)
    futures = [
        client.submit(_work, __version__, name, via, state, _Sealed(job), pure=False)
        for state in states
    ]
    results: dict[int, Trial | str] = {}
    deadline, why = time.monotonic() + _WORKERLESS_SECONDS, _LOST
    try:
        with phase("evaluating", len(states)) as tick:
            while len(results) < len(futures) and time.monotonic() < deadline:
                waiting = [future for number, future in enumerate(futures) if number not in results]
                with suppress(TimeoutError, CancelledError):
                    distributed.wait(waiting, _POLL_SECONDS, "FIRST_COMPLETED")
                for number, future in enumerate(futures):
                    if number not in results and future.done() and future.status != "lost":
                        results[number] = _receive(store, future, states[number])
                if why == _LOST and cancel and cancel.is_set():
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


def _receive(store: Store, future: Any, state: str) -> Trial | str:
    import distributed

    try:
        report: _Report | str = future.result(_WORKERLESS_SECONDS)
    except (distributed.KilledWorker, CancelledError, TimeoutError):
        return _LOST
    except Exception as cause:
        return f"the worker failed: {printable(str(cause))}"
    if isinstance(report, str):
        return report
    trial, data, artifacts = report
    evidence = validity.parse(trial.evidence, data, ExecutedEvidence)
    if evidence.state != state:
        return "the worker answered about another state"
    # The worker does not know this machine's secrets, which the arguments may have carried there.
    redactor = Redactor(os.environ, enabled=evidence.redacted)
    with transaction(store) as txn:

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
                Attachment(each.name, txn.put_artifact(redactor.data(artifacts[each.artifact])))
                for each in evidence.attachments
            ),
        )
        return trial._replace(evidence=txn.put(local), cause=local.cause, directory=None)


class _Sealed:
    """Dask takes tuples in a task's arguments apart, but leaves other objects whole."""

    def __init__(self, job: Job) -> None:
        self.job = job


class _Stop:
    """A cancel token that asks the scheduler, but not too often."""

    def __init__(self, event: Any) -> None:
        self._event, self._asked, self._set = event, 0.0, False

    def is_set(self) -> bool:
        if not self._set and time.monotonic() - self._asked > _POLL_SECONDS:
            self._asked = time.monotonic()
            with suppress(OSError):
                self._set = bool(self._event.is_set())
        return self._set


def _work(version: str, name: str, via: str, state: str, sealed: _Sealed) -> _Report | str:
    """Runs on a worker, which keeps one store for each remote in its own directory."""
    import distributed

    if version != __version__:
        return f"the worker has AIP {__version__}, not {version}"
    stop = _Stop(distributed.Event(name))
    if stop.is_set():
        return CANCELLED
    home = os.path.realpath(distributed.get_worker().local_directory)
    layout = Layout(f"{home}/aip-{encoding.artifact_id(os.fsencode(via))[:16]}")
    try:
        with translated_errors():
            os.makedirs(layout.root, 0o700, exist_ok=True)
            with writer_lock(layout.root + ".lock", patient=True):
                if not layout.exists():
                    creation.create(layout)
                with open_store(layout) as store:
                    if not store.index.places([state]):
                        pull(store, via)
        with open_store(layout) as store:
            workspace = Workspace(layout.root, None, persistent=False)
            trial = run_trial(store, workspace, state, sealed.job, stop, keep_failed=False)
            wanted = validity.references(store.load(trial.evidence, Object))["artifact"]
            return trial, store.read(trial.evidence), {key: store.read(key) for key in wanted}
    except AipError as error:
        return CANCELLED if error.code == "interrupted" else f"the worker failed: {error.message}"

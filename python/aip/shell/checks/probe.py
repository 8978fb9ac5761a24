"""`probe`: runs, in a copy of a state, only what a policy names."""

import os
from collections.abc import Callable

from msgspec.structs import replace

from aip.core import durations, paths
from aip.core.errors import AipError, Code, printable
from aip.core.model.ids import StateId
from aip.core.model.objects import Termination
from aip.core.run import probe
from aip.core.run.command import Command
from aip.core.run.probe import Authorization, Observation, Policy, Probe, Request
from aip.core.secrets.redaction import Redactor
from aip.shell.places.place import Subject
from aip.shell.places.state_copy import StateCopy
from aip.shell.run.runner import RunContext, Runner, open_runner, open_stage, publish
from aip.shell.store.layout import Layout
from aip.shell.store.store import Store
from aip.shell.system import files
from aip.shell.workspace.ignores import open_ignores

_REQUEST = "CommandProbeRequest"
_FAULTS: dict[Termination, tuple[Code, str]] = {
    "timeout": ("budget-exhausted", _REQUEST),
    "cancelled": ("aborted", "ProbeRequest"),
    "start-failed": ("port-failure", "ProbeRequest"),
    "capture-error": ("port-failure", "ProbeRequest"),
}


def run_probe(context: RunContext, state: StateId, policy: Policy, request: Request) -> Probe:
    allowed = probe.authorize(policy, request)
    directory = _in_copy(context.store.layout, allowed.cwd, "", is_directory=True)
    if directory is None or not _is_real_directory(context.store, state, directory):
        detail = f"cwd {printable(allowed.cwd)} is not a recorded directory of the repository"
        raise probe.denial("cwd-not-authorized", detail)
    try:
        if context.cancelled:
            raise AipError("interrupted", "cancelled before it started")
        with (
            open_stage(context, "probe", [[allowed.target]]) as stage,
            open_runner(context, stage, Subject(state=state), StateCopy) as runner,
        ):
            try:
                return _run(runner, allowed, request, directory)
            finally:
                runner.place.discard()
    except AipError as error:
        if error.code == "interrupted":
            raise probe.fault("aborted", "ProbeRequest", error.message) from None
        raise


def _in_copy(
    layout: Layout, path: str, directory: str, *, is_directory: bool = False
) -> str | None:
    """The path within the copy that a policy's path means, or None if it lies outside."""
    if os.path.isabs(path):
        above, name = (path, "") if is_directory else os.path.split(path)
        path = os.path.relpath(os.path.join(os.path.realpath(above), name), layout.root)
        with open_ignores(layout) as ignores:
            if path != "." and paths.is_valid(path) and ignores(path, is_directory):
                return None
    else:
        path = os.path.normpath(os.path.join(directory, path))
    if path == ".":
        return ""
    return path if paths.is_valid(path) else None


def _is_real_directory(store: Store, state: StateId, directory: str) -> bool:
    """A link on the way could lead out of the copy. What is missing fails the start instead."""
    tree = store.tree_of(state)
    found = (store.forest.find(tree, path) for path in [*paths.ancestors(directory), directory])
    return not any(entry and entry.kind == "link" for entry in found)


def _run(
    runner: Runner[StateCopy], allowed: Authorization, request: Request, directory: str
) -> Probe:
    layout, work = runner.place.store.layout, runner.place.home.work

    def locate(path: str) -> str:
        inside = _in_copy(layout, path, directory)
        return os.path.join(work, directory, path) if inside is None else f"{work}/{inside}"

    target = locate(allowed.target) if os.path.isabs(allowed.target) else allowed.target
    command = Command(
        argv=(target, *request.subcommand_path, *probe.arguments(request.channels)),
        timeout=min(allowed.max_elapsed_ms / 1000, durations.LONGEST),
        output_limit=allowed.max_output_bytes,
        profile="probe",
        source="policy",
        kind="probe",
        directory=directory,
        stdin=probe.stdin_bytes(request.channels.stdin),
    )
    readers = {
        name: _reader(name, runner.place.written_to(locate(path)), work, allowed.max_output_bytes)
        for name, path in allowed.artifacts.items()
    }
    written: dict[str, bytes | None] = {}
    faults: list[AipError] = []

    def attach(redactor: Redactor) -> dict[str, bytes]:
        for name, read in readers.items():
            try:
                written[name] = read()
            except AipError as error:
                faults.append(error)
        return {name: redactor.data(data) for name, data in written.items() if data is not None}

    host = {"PATH": os.environ["PATH"]} if "PATH" in os.environ else {}
    run = runner.run(command, host, declared=request.channels.environment, attach=attach)
    identity, ended = publish(runner.place.store, run), run.ended
    if max(ended.stdout.total, ended.stderr.total) > allowed.max_output_bytes:
        message = f"the output passed maxOutputBytes ({allowed.max_output_bytes})"
        faults.insert(0, probe.fault("budget-exhausted", _REQUEST, message))
    elif ended.termination in _FAULTS:
        faults.insert(0, probe.fault(*_FAULTS[ended.termination], run.evidence.cause))
    if faults:
        faults[0].details["evidence"] = identity
        raise faults[0]
    observation = Observation(
        kind="cli",
        probe_id=request.probe_id,
        interface_id=request.interface_id,
        operation_id=request.operation_id,
        exit_code=ended.status,
        stdout=probe.body(ended.stdout.head + ended.stdout.tail),
        stderr=probe.body(ended.stderr.head + ended.stderr.tail),
        artifacts={name: probe.body(data) for name, data in written.items()},
    )
    return Probe(id=identity, observation=observation)


def _written(path: str) -> files.FileIdentity | None:
    """A file's identity without its ctime, which `chmod` and `ln` change too."""
    found = files.identity(path)
    return replace(found, changed=0) if found else None


def _reader(name: str, path: str, work: str, limit: int) -> Callable[[], bytes | None]:
    """Reads an artifact after the run, if the run wrote it."""
    inside = paths.within(os.path.normpath(path), work)
    before = _written(path)
    if before and inside and paths.within(os.path.realpath(path), work):
        files.backdate(path)
        before = _written(path)

    def read() -> bytes | None:
        try:
            if inside and not paths.within(os.path.realpath(os.path.dirname(path)), work):
                raise AipError("io", "a link on the way leads out of the copy")
            if os.path.isfile(path) and not os.path.islink(path) and _written(path) == before:
                return None
            return files.read_regular(path, limit, "io") if files.identity(path) else None
        except (AipError, OSError) as error:
            if isinstance(error, AipError) and error.code == "limit-exceeded":
                message = f"artifact {name} passed maxOutputBytes ({limit})"
                raise probe.fault("budget-exhausted", _REQUEST, message) from None
            message = f"artifact {name} cannot be read: {error}".replace(work, ".")
            raise probe.fault("port-failure", "ProbeRequest", message) from None

    return read

"""`try`: runs a program in a copy of a state, and records what it leaves as a child."""

import os
import signal
from collections.abc import Sequence

from msgspec.structs import replace

from aip.core.errors import AipError, printable
from aip.core.model.objects import Intent
from aip.core.results.types import Snapshot
from aip.core.run.command import ProcessResult
from aip.shell.interop.resolver import Resolver
from aip.shell.places.place import Subject
from aip.shell.places.state_copy import StateCopy
from aip.shell.run.process import Inherited
from aip.shell.run.runner import RunContext, open_runner, open_stage
from aip.shell.store.circumstances import Circumstances
from aip.shell.store.faults import translated_errors
from aip.shell.workspace import recording
from aip.shell.workspace.recording import SnapshotRequest


def attempt(
    context: RunContext,
    resolver: Resolver,
    named: str | None,
    argv: Sequence[str],
    *,
    intent: Intent,
    label: str | None,
    streams: Inherited,
) -> Snapshot:
    head = context.store.head()
    base, moved = resolver.bases.for_attempt() if named is None else (resolver.state(named), None)
    found = Circumstances.of_state(context.store, base)
    found = replace(found, commit=moved.commit, stash=moved.stash) if moved else found
    with (
        open_stage(context, "attempt", [argv]) as stage,
        open_runner(context, stage, Subject(state=base), StateCopy) as runner,
    ):
        copy = runner.place
        with open(copy.home.unsaved, "w"):
            pass
        ended = runner.attend(argv, streams)
        if ended.termination == "start-failed":
            copy.discard()
            raise AipError("program-not-found", ended.cause)
        request = SnapshotRequest(intent=intent, base=base, label=label)
        try:
            _require_success(argv[0], ended)
            with translated_errors():
                result, seen = recording.snapshot_copy(
                    context.store, copy.workspace, copy.own_scope(), request, found
                )
        except AipError as error:
            raise copy.kept(error, "nothing was recorded") from error
        os.unlink(copy.home.unsaved)
        copy.adopt(seen)
    return replace(result, from_workspace=bool(moved) and base != head)


def _require_success(program: str, ended: ProcessResult) -> None:
    if ended.exit_code == 0:
        return
    # A program that was told to stop has not finished its work, whatever its exit status.
    status = ended.status or -signal.SIGTERM
    ending = f"exited with {status}" if status > 0 else f"was ended by signal {-status}"
    if ended.termination == "capture-error":
        ending = f"ran, but {ended.cause}"
    message = f"{printable(program)} {ending}"
    raise AipError("program-failed", message, details={"exit_code": status})

"""`try`: runs a program in a copy of a state, and records what it leaves as a child."""

import os
import signal
from collections.abc import Sequence

from aip.core.errors import AipError, printable
from aip.core.model.ids import StateId
from aip.core.model.objects import Intent
from aip.core.results.types import Snapshot
from aip.core.run.command import ProcessResult
from aip.shell.places.place import Subject
from aip.shell.places.state_copy import StateCopy
from aip.shell.run.process import Inherited
from aip.shell.run.runner import RunContext, open_runner, open_stage
from aip.shell.store.faults import translated_errors
from aip.shell.workspace import recording
from aip.shell.workspace.recording import SnapshotRequest


def attempt(
    context: RunContext,
    base: StateId,
    argv: Sequence[str],
    *,
    intent: Intent,
    label: str | None,
    streams: Inherited,
) -> Snapshot:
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
                result, seen = recording.snapshot(
                    context.store, copy.workspace, request, copy.own_scope()
                )
        except AipError as error:
            raise copy.kept(error, "nothing was recorded") from error
        os.unlink(copy.home.unsaved)
        copy.adopt(seen)
    return result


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

"""`evaluate`, and `try`: the two ways to run a typed command in a copy of a state."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from aip.core.errors import AipError, printable
from aip.core.model.objects import Intent
from aip.core.results.types import Snapshot
from aip.core.run.command import Command, CopyOptions, Evaluation
from aip.shell.places.redirection.environment import Redirection
from aip.shell.run import process
from aip.shell.run.runner import Runner, open_runner, publish
from aip.shell.store.store import Store, translated_errors
from aip.shell.system.progress import Cancel
from aip.shell.workspace import recording
from aip.shell.workspace.workspace import Workspace

Streams = tuple[int | None, int | None]
"""Descriptors for stdin and stdout, or None to inherit one."""

_POLL_SECONDS = 0.05


def evaluate(
    store: Store,
    workspace: Workspace,
    state: str,
    command: Command,
    options: CopyOptions,
    remove: bool,
    cancel: Cancel | None,
) -> Evaluation:
    with open_runner(store, workspace, state, options, cancel) as runner:
        run = runner.run(command, os.environ)
        evidence = run.evidence
        try:
            with translated_errors():
                [identity] = publish(store, [run], {state: evidence.result})
        except AipError as error:
            raise _kept(error, "the command ran, but no evidence was saved", runner) from error
        if remove:
            runner.discard()
    return Evaluation(
        id=identity,
        state=state,
        result=evidence.result,
        termination=evidence.termination,
        exit_code=evidence.exit_code,
        workspace=evidence.workspace,
        directory=runner.directory,
        cause=evidence.cause or None,
        duration_ms=evidence.duration_ms,
        truncated=evidence.stdout.truncated or evidence.stderr.truncated,
        changed_paths=evidence.changed_paths,
        redirected=evidence.redirected,
        with_paths=evidence.with_paths,
        reused=evidence.reused,
    )


def attempt(
    store: Store,
    workspace: Workspace,
    base: str,
    argv: Sequence[str],
    intent: Intent,
    label: str | None,
    options: CopyOptions,
    streams: Streams,
    cancel: Cancel | None,
) -> Snapshot:
    """Runs a program on the caller's terminal, and records what it leaves as a child of `base`."""
    with open_runner(store, workspace, base, options, cancel) as runner:
        with runner.led(argv, os.environ) as led, process.reaping():
            try:
                child = _start(runner, argv, led, streams)
            except AipError:
                runner.discard()
                raise
            status = _wait(child, cancel)
        try:
            if status:
                ending = f"exited with {status}" if status > 0 else f"was ended by signal {-status}"
                message = f"{printable(argv[0])} {ending}"
                raise AipError("program-failed", message, details={"exit_code": status})
            with translated_errors():
                result = recording.snapshot(
                    store, runner.copy, intent, base, label, hidden=runner.brought, move_head=False
                )
        except AipError as error:
            raise _kept(error, "nothing was recorded", runner) from error
        runner.discard()
    return result


def _start(
    runner: Runner, argv: Sequence[str], led: Redirection | None, streams: Streams
) -> "subprocess.Popen[bytes]":
    work = runner.home.work
    environment = {**(led.environment if led else os.environ), "PWD": work}
    program = led.program if led else argv[0]
    executable = process.find_program(program, environment.get("PATH"), work)
    if executable is None:
        raise AipError("program-not-found", f"{printable(argv[0])} was not found on PATH")
    with open(runner.home.unsaved, "w"):
        pass
    try:
        return process.start(
            lambda reset: subprocess.Popen(
                [program, *argv[1:]],
                executable=executable,
                cwd=work,
                env=environment,
                stdin=streams[0],
                stdout=streams[1],
                preexec_fn=reset,
            )
        )
    except OSError as cause:
        reason = process.start_failure(argv[0], executable, cause)
        raise AipError("program-not-found", reason) from None


def _wait(child: "subprocess.Popen[bytes]", cancel: Cancel | None) -> int:
    """A program that was told to stop has not finished its work, whatever its exit status."""
    while not (cancel and cancel.is_set()):
        with suppress(subprocess.TimeoutExpired):
            return child.wait(_POLL_SECONDS)
    child.terminate()
    with suppress(subprocess.TimeoutExpired):
        child.wait(5)
    child.kill()
    return child.wait() or -signal.SIGTERM


def _kept(error: AipError, outcome: str, runner: Runner) -> AipError:
    directory = runner.home.work
    message = f"{error.message}\n{outcome}; the copy is kept at {printable(directory)}"
    return AipError(error.code, message, error.hint, {**error.details, "directory": directory})

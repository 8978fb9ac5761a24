"""The one runner: starts a process in a session of its own, captures its output, and stops it."""

import errno
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from aip.core import durations
from aip.core.errors import AipError, printable
from aip.core.model.objects import Termination
from aip.core.run.command import MANNERS, Command, Outcome
from aip.core.secrets.redaction import Captured
from aip.shell.system import engine
from aip.shell.system.progress import Cancel

_SLICE = 0.02
_BUSY_RETRIES = 50


def require_supported() -> None:
    if sys.platform not in ("linux", "darwin"):
        raise AipError("unsupported-runner", f"commands cannot be run on {sys.platform}")


def find_program(program: str, search_path: str | None, directory: str) -> str | None:
    """Relative names and PATH entries count from `directory`. Links stay unresolved, as
    following one would step out of a virtualenv."""
    if "/" in program:
        return os.path.join(directory, program.removeprefix("./"))
    for entry in (os.defpath if search_path is None else search_path).split(":"):
        candidate = os.path.join(directory, entry.removeprefix("./") or ".", program)
        if is_runnable(candidate):
            return candidate
    return None


def is_runnable(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def run(
    command: Command,
    program: str,
    executable: str | None,
    directory: str,
    environment: Mapping[str, str],
    margin: int,
    cancel: Cancel | None,
) -> Outcome:
    """Keeps enough of each stream to cut it to the command's limit with `margin` to spare."""
    manner = MANNERS[command.profile]
    if cancel and cancel.is_set():
        return Outcome("cancelled", cause="it was cancelled before it started")
    if executable is None:
        return Outcome("start-failed", cause=f"{printable(command.argv[0])} was not found on PATH")
    with reaping(), ExitStack() as stack:
        stdin = _stdin(command.stdin, stack)
        started = time.monotonic()
        try:
            child = start(
                lambda reset: subprocess.Popen(
                    [program, *command.argv[1:]],
                    executable=executable,
                    cwd=directory,
                    env=environment,
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT if manner.merge_streams else subprocess.PIPE,
                    start_new_session=True,
                    preexec_fn=reset,
                )
            )
        except OSError as cause:
            return Outcome("start-failed", cause=start_failure(command.argv[0], executable, cause))
        pipes = [
            stack.enter_context(pipe).fileno() for pipe in (child.stdout, child.stderr) if pipe
        ]
        head = command.output_limit // 4
        cap = command.output_limit if manner.kill_over_limit else None
        capture = engine.Capture(pipes, head + margin, command.output_limit - head + margin, cap)
        return _Supervisor(child, command, capture, cancel).finish(started)


def start(
    spawn: Callable[[Callable[[], None] | None], "subprocess.Popen[bytes]"],
) -> "subprocess.Popen[bytes]":
    """`spawn` is given what the child must run to begin with default signals, if anything."""
    restored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    ignored = [
        number
        for number in signal.valid_signals()
        if number not in restored_by_python and signal.getsignal(number) == signal.SIG_IGN
    ]

    def reset() -> None:
        for number in ignored:
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])

    needed = ignored or signal.pthread_sigmask(signal.SIG_BLOCK, [])
    for _ in range(_BUSY_RETRIES):
        try:
            return spawn(reset if needed else None)
        except OSError as cause:
            # Another thread's child may still hold a file of this copy open for writing.
            if cause.errno != errno.ETXTBSY:
                raise
            time.sleep(_SLICE)
    return spawn(reset if needed else None)


@contextmanager
def reaping() -> Iterator[None]:
    """While SIGCHLD is ignored the kernel discards exit statuses. Only the main thread can undo
    that; elsewhere a lost status makes the result unknown."""
    on_main = threading.current_thread() is threading.main_thread()
    undo = on_main and signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN
    if undo:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        yield
    finally:
        if undo:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)


def _stdin(data: bytes | None, stack: ExitStack) -> int:
    """A nameless file, so that input which is never read blocks nobody."""
    if data is None:
        return subprocess.DEVNULL
    import tempfile

    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file.fileno()


def start_failure(program: str, executable: str, cause: OSError) -> str:
    reason = cause.strerror
    if cause.errno == errno.ENOEXEC:
        reason = "it is not a program for this machine, and has no #! line"
    elif cause.errno == errno.ENOENT and os.path.isfile(executable):
        reason = "its interpreter was not found"
        with suppress(OSError), open(executable, "rb") as file:
            line = file.readline(512).removesuffix(b"\n")
            if line.startswith(b"#!"):
                interpreter = os.fsdecode(line[2:].lstrip(b" ").partition(b" ")[0])
                reason = f"its interpreter '{printable(interpreter)}' was not found"
                reason += " (the #! line ends in CRLF)" if line.endswith(b"\r") else ""
    return f"{printable(program)} could not be started: {reason}"


class _Supervisor:
    def __init__(
        self,
        child: "subprocess.Popen[bytes]",
        command: Command,
        capture: engine.Capture,
        cancel: Cancel | None,
    ) -> None:
        self._child, self._command, self._capture, self._cancel = child, command, capture, cancel
        self._manner = MANNERS[command.profile]

    def finish(self, started: float) -> Outcome:
        capture, ended = self._capture, None
        try:
            stopped = self._watch(started + self._command.timeout)
            ended = time.monotonic()
            if stopped and self._manner.grace:
                self._signal(signal.SIGTERM)
                self._wait(self._exited, self._manner.grace)
            if stopped or self._manner.kill_at_exit:
                self._signal(signal.SIGKILL)
            self._wait(lambda: capture.closed or capture.over_cap, self._manner.drain)
            if capture.over_cap:
                stopped = "capture-error", f"it wrote more than {self._command.output_limit} bytes"
        except OSError as cause:
            stopped = "capture-error", f"its output or status was lost: {cause.strerror}"
        finally:
            # The leader is reaped last: until then, the group's number cannot be reused.
            self._signal(signal.SIGKILL)
            status = self._child.wait()
        streams = [Captured(*stream) for stream in capture.streams()]
        number = -status if status < 0 else None
        termination, why = stopped or ("exited", "")
        if number and not stopped:
            termination, why = (
                "signaled",
                f"it was ended by signal {number} ({signal.strsignal(number)})",
            )
        code = status if termination == "exited" else None
        seconds = (ended or time.monotonic()) - started
        stdout, stderr, *_ = *streams, Captured(b"", b"", 0)
        return Outcome(termination, code, number, why, seconds, stdout, stderr, capture.closed)

    def _watch(self, deadline: float) -> tuple[Termination, str] | None:
        """Waits for the leader to exit. Returns why it must be stopped instead, if it must."""
        cancel, capture = self._cancel, self._capture
        self._wait(
            lambda: self._exited() or capture.over_cap or bool(cancel and cancel.is_set()),
            deadline - time.monotonic(),
        )
        if self._exited() or capture.over_cap:
            return None
        if cancel and cancel.is_set():
            return "cancelled", "it was cancelled"
        return "timeout", f"it ran for more than {durations.show(self._command.timeout)}"

    def _wait(self, done: Callable[[], bool], seconds: float) -> None:
        deadline, pause = time.monotonic() + seconds, 0.0002
        while not done() and (left := deadline - time.monotonic()) > 0:
            if self._capture.closed:
                time.sleep(min(pause, left))
                pause = min(pause * 1.5, _SLICE)
            else:
                self._capture.pump(min(_SLICE, left))

    def _exited(self) -> bool:
        return engine.has_exited(self._child.pid)

    def _signal(self, number: int) -> None:
        # macOS answers EPERM for a group that holds only a zombie.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, number)

"""The one launcher: it starts every command, captures its output, and stops it."""

import errno
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

from msgspec import Struct

from aip.core import durations
from aip.core.errors import AipError, printable
from aip.core.model.objects import Termination
from aip.core.run.command import ProcessResult, StopPolicy, head_and_tail
from aip.core.secrets.redaction import NOTHING, Captured
from aip.shell.system import engine
from aip.shell.system.progress import Cancel

_SLICE = 0.02
_BUSY_RETRIES = 50


class Piped(Struct, frozen=True, kw_only=True):
    """The command gets a session of its own. Enough of each stream is kept to cut it to `limit`
    with `margin` to spare."""

    stdin: bytes | None
    limit: int
    margin: int


class Inherited(Struct, frozen=True, kw_only=True):
    """The command shares the caller's terminal, and its streams unless a descriptor is given."""

    stdin: int | None
    stdout: int | None


class Launch(Struct, frozen=True, kw_only=True):
    """`argv` is as it was typed. `program` takes the place of its first word, and `executable` is
    where that was found."""

    argv: Sequence[str]
    program: str
    executable: str | None
    directory: str
    environment: Mapping[str, str]
    streams: Piped | Inherited
    policy: StopPolicy
    timeout: float = math.inf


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


def run(launch: Launch, cancel: Cancel | None) -> ProcessResult:
    if cancel and cancel.is_set():
        return ProcessResult(termination="cancelled", cause="it was cancelled before it started")
    if launch.executable is None:
        cause = f"{printable(launch.argv[0])} was not found on PATH"
        return ProcessResult(termination="start-failed", cause=cause)
    with reaping(), ExitStack() as stack:
        spawn = _spawner(launch, stack)
        started = time.monotonic()
        try:
            child = _start(spawn)
        except OSError as error:
            cause = _start_failure(launch.argv[0], launch.executable, error)
            return ProcessResult(termination="start-failed", cause=cause)
        pipes = [stack.enter_context(pipe) for pipe in (child.stdout, child.stderr) if pipe]
        capture = _capture([pipe.fileno() for pipe in pipes], launch)
        return _Supervisor(child, launch, capture, cancel).finish(started)


def _spawner(launch: Launch, stack: ExitStack) -> Callable[[], "subprocess.Popen[bytes]"]:
    streams = launch.streams
    if isinstance(streams, Inherited):
        stdin, stdout, stderr = streams.stdin, streams.stdout, None
    else:
        stdin, stdout = _stdin(streams.stdin, stack), subprocess.PIPE
        stderr = subprocess.STDOUT if launch.policy.merge_streams else subprocess.PIPE
    reset = _signal_reset()
    return lambda: subprocess.Popen(
        [launch.program, *launch.argv[1:]],
        executable=launch.executable,
        cwd=launch.directory,
        env=launch.environment,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        start_new_session=isinstance(streams, Piped),
        preexec_fn=reset,
    )


def _signal_reset() -> Callable[[], None] | None:
    """What a child must run to begin with default signals, if anything."""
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

    return reset if ignored or signal.pthread_sigmask(signal.SIG_BLOCK, []) else None


def _start(spawn: Callable[[], "subprocess.Popen[bytes]"]) -> "subprocess.Popen[bytes]":
    for _ in range(_BUSY_RETRIES):
        try:
            return spawn()
        except OSError as cause:
            # Another thread's child may still hold a file of this copy open for writing.
            if cause.errno != errno.ETXTBSY:
                raise
            time.sleep(_SLICE)
    return spawn()


def _capture(pipes: Sequence[int], launch: Launch) -> engine.Capture:
    if isinstance(streams := launch.streams, Inherited):
        return engine.Capture(pipes, 0, 0, None)
    head, tail = head_and_tail(streams.limit)
    cap = streams.limit if launch.policy.kill_over_limit else None
    return engine.Capture(pipes, head + streams.margin, tail + streams.margin, cap)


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


def _start_failure(program: str, executable: str, cause: OSError) -> str:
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
                if line.endswith(b"\r"):
                    reason += " (the #! line ends in CRLF)"
    return f"{printable(program)} could not be started: {reason}"


class _Supervisor:
    def __init__(
        self,
        child: "subprocess.Popen[bytes]",
        launch: Launch,
        capture: engine.Capture,
        cancel: Cancel | None,
    ) -> None:
        self._child, self._launch, self._capture, self._cancel = child, launch, capture, cancel
        self._policy = launch.policy

    def finish(self, started: float) -> ProcessResult:
        capture, ended = self._capture, None
        try:
            stopped = self._watch(started + self._launch.timeout)
            ended = time.monotonic()
            if stopped and self._policy.grace:
                self._signal(signal.SIGTERM)
                self._wait(self._exited, self._policy.grace)
            if stopped or self._policy.kill_at_exit:
                self._signal(signal.SIGKILL)
            self._wait(lambda: capture.closed or capture.over_cap, self._policy.drain)
            if capture.over_cap and isinstance(streams := self._launch.streams, Piped):
                stopped = "capture-error", f"it wrote more than {streams.limit} bytes"
        except OSError as cause:
            stopped = "capture-error", f"its output or status was lost: {cause.strerror}"
        finally:
            # The leader is reaped last: until then, the group's number cannot be reused.
            self._signal(signal.SIGKILL)
            status = self._child.wait()
        if status < 0 and not stopped:
            stopped = "signaled", f"it was ended by signal {-status} ({signal.strsignal(-status)})"
        termination, why = stopped or ("exited", "")
        captured = (Captured(*stream) for stream in capture.streams())
        return ProcessResult(
            termination=termination,
            status=status,
            cause=why,
            seconds=(ended or time.monotonic()) - started,
            stdout=next(captured, NOTHING),
            stderr=next(captured, NOTHING),
            drained=capture.closed,
        )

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
        return "timeout", f"it ran for more than {durations.show(self._launch.timeout)}"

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
        kill = os.killpg if isinstance(self._launch.streams, Piped) else os.kill
        # macOS answers EPERM for a group that holds only a zombie.
        with suppress(ProcessLookupError, PermissionError):
            kill(self._child.pid, number)

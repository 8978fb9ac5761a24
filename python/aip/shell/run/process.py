"""The one launcher: it starts every command, captures its output, and stops it."""

import errno
import math
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from msgspec import Struct

from aip.core import durations
from aip.core.errors import AipError, printable
from aip.core.model.objects import Termination
from aip.core.run.command import ProcessResult, StopPolicy, head_and_tail
from aip.core.run.placement import Mount
from aip.core.secrets.redaction import NOTHING, Captured
from aip.shell.run import warden
from aip.shell.system import engine, files
from aip.shell.system.progress import Cancel

_SLICE = 0.02
# Imported, and not run as a script, so that its bytecode is cached: that saves a fifth of its time.
_START_WARDEN = (
    *(sys.executable, "-I", "-S", "-c"),
    "import os, sys; sys.path.append(sys.argv[1]); import warden;"
    "getattr(warden, sys.argv[2])(*map(int, sys.argv[3:])); os._exit(0)",
    os.path.dirname(__file__),
)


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
    stderr: int | None


class Launch(Struct, frozen=True, kw_only=True):
    """The program is looked for after `mounts` are in place. Messages call it `name`. The
    result says which of the `watched` files it opened."""

    name: str
    argv: Sequence[str]
    search_path: str | None
    directory: str
    environment: Mapping[str, str]
    streams: Piped | Inherited
    policy: StopPolicy
    timeout: float = math.inf
    mounts: Sequence[Mount] = ()
    watched: Sequence[str] = ()


def require_supported() -> None:
    if sys.platform not in ("linux", "darwin"):
        raise AipError("unsupported-runner", f"commands cannot be run on {sys.platform}")


def mount_problem(standby: Standby | None, mounts: Sequence[Mount]) -> str | None:
    """Tries them, with no program to start."""
    streams = Piped(stdin=None, limit=1, margin=0)
    launch = Launch(
        name="",
        argv=[""],
        search_path="",
        directory="/",
        environment={},
        streams=streams,
        policy=StopPolicy(),
        mounts=mounts,
    )
    with ExitStack() as stack:
        step, *facts = _Warden(launch, stack, standby).start(launch)
    return None if step == "find" else str(facts[2])


class Standby:
    """An interpreter that forks wardens, which spares each its start: a quarter of a quick
    comparison. It serves piped launches with no input, until `stack` closes."""

    def __init__(self, stack: ExitStack) -> None:
        self._channel, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [*_START_WARDEN, "serve", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        stack.callback(process.wait)
        stack.enter_context(self._channel)

    def fork(self, launch: Launch, orders: int, reports: int, stack: ExitStack) -> list[int]:
        """Gives the new warden's pipes."""
        pipes = [os.pipe() for _ in range(1 if launch.policy.merge_streams else 2)]
        own = [stack.enter_context(files.descriptor(fd)) for fd, _ in pipes]
        # If the interpreter is gone, no report comes, and the launch says so.
        with ExitStack() as sending, suppress(OSError):
            its = [sending.enter_context(files.descriptor(fd)) for _, fd in pipes]
            socket.send_fds(self._channel, [b"!"], [its[0], its[-1], orders, reports])
        return own


def run(launch: Launch, cancel: Cancel | None, standby: Standby | None = None) -> ProcessResult:
    if cancel and cancel.is_set():
        return ProcessResult(termination="cancelled", cause="it was cancelled before it started")
    with ExitStack() as stack:
        parent = _Warden(launch, stack, standby)
        step, executable, *facts = parent.start(launch)
        if step != "started":
            cause = _start_failure(launch, step, *facts)
            return ProcessResult(termination="start-failed", cause=cause, executable=executable)
        supervisor = _Supervisor(parent, launch, _capture(parent.pipes, launch), cancel)
        return supervisor.finish(executable)


class _Warden:
    """The process of `warden.py`. When `stack` closes, it is gone with all that it started."""

    def __init__(self, launch: Launch, stack: ExitStack, standby: Standby | None = None) -> None:
        self._has_own_session, self._leader = isinstance(launch.streams, Piped), 0
        self.status: int | None = None
        self.opened = launch.watched
        self._process: subprocess.Popen[bytes] | None = None
        (its_orders, orders), (reports, its_reports) = os.pipe(), os.pipe()
        self._orders = stack.enter_context(open(orders, "wb", buffering=0))  # noqa: SIM115
        self._reports = stack.enter_context(open(reports, "rb", buffering=0))  # noqa: SIM115
        with files.descriptor(its_orders), files.descriptor(its_reports):
            if standby and isinstance(launch.streams, Piped) and launch.streams.stdin is None:
                self.pipes = standby.fork(launch, its_orders, its_reports, stack)
            else:
                self.pipes = self._boot(launch, its_orders, its_reports, stack)
        stack.callback(self.dismiss)

    def _boot(self, launch: Launch, orders: int, reports: int, stack: ExitStack) -> list[int]:
        if isinstance(streams := launch.streams, Inherited):
            stdin, stdout, stderr = streams.stdin, streams.stdout, streams.stderr
        else:
            stdin, stdout = _stdin(streams.stdin, stack), subprocess.PIPE
            stderr = subprocess.STDOUT if launch.policy.merge_streams else subprocess.PIPE
        self._process = subprocess.Popen(
            [*_START_WARDEN, "main", str(orders), str(reports)],
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=(orders, reports),
            start_new_session=self._has_own_session,
        )
        both = (self._process.stdout, self._process.stderr)
        return [stack.enter_context(pipe).fileno() for pipe in both if pipe]

    def start(self, launch: Launch) -> Any:
        """The step that it got to, and the facts that `warden._start` gives."""
        plan = {
            "argv": list(launch.argv),
            "environment": dict(launch.environment),
            "search_path": launch.search_path,
            "directory": launch.directory,
            "mounts": [tuple(mount) for mount in launch.mounts],
            "watched": list(launch.watched),
            "own_session": self._has_own_session,
        }
        with (
            suppress(BrokenPipeError),
            files.naming("the pipe to the supervising process"),
            open(self._orders.fileno(), "wb", closefd=False) as file,
        ):
            file.write(warden.encode(plan))
        if not (line := self._reports.readline()):
            return "lost", None, 0, "its supervising process did not start", None
        report = warden.decode(line)
        self._leader = report[2] if report[0] == "started" else 0
        return report

    def has_exited(self, patience: float = 0) -> bool:
        waiting = select.poll()
        waiting.register(self._reports, select.POLLIN)
        if self.status is None and waiting.poll(patience * 1000):
            if not (line := self._reports.readline()):
                with suppress(OSError):
                    kill = os.killpg if self._has_own_session else os.kill
                    kill(self._leader, signal.SIGKILL)
                self.status = -signal.SIGKILL
                raise OSError(errno.ESRCH, "its supervising process was killed")
            _, self.status, self.opened = warden.decode(line)
        return self.status is not None

    def signal(self, number: int) -> None:
        with suppress(BrokenPipeError):
            self._orders.write(bytes([number]))

    def dismiss(self) -> None:
        """Waits until it has gone."""
        if self._orders.closed:
            return
        # The end of the pipe dismisses it too.
        with suppress(OSError):
            self.signal(warden.DISMISSED)
        self._orders.close()
        if self._process:
            if not self._leader:
                self._process.kill()
            self._process.wait()
        else:
            # No child of this process, but its reports end when it does.
            waiting = select.poll()
            waiting.register(self._reports, select.POLLHUP)
            waiting.poll()


def _capture(pipes: Sequence[int], launch: Launch) -> engine.Capture:
    if isinstance(streams := launch.streams, Inherited):
        return engine.Capture(pipes, 0, 0, None)
    head, tail = head_and_tail(streams.limit)
    cap = streams.limit if launch.policy.kill_over_limit else None
    return engine.Capture(pipes, head + streams.margin, tail + streams.margin, cap)


def _stdin(data: bytes | None, stack: ExitStack) -> int:
    """A nameless file, so that input which is never read blocks nobody."""
    if data is None:
        return subprocess.DEVNULL
    import tempfile

    file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file.fileno()


def _start_failure(launch: Launch, step: str, number: int, reason: str, line: bytes | None) -> str:
    """`line` is the first of the program's file, if it has one."""
    name = printable(launch.name)
    if step == "find":
        return f"{name} was not found on PATH"
    if step != "spawn":
        reason = {"enter": "its directory: ", "mount": "its mounts: "}.get(step, "") + reason
    elif number == errno.ENOEXEC:
        reason = "it is not a program for this machine, and has no #! line"
    elif number == errno.ENOENT and line is not None:
        reason, line = "its interpreter was not found", line.removesuffix(b"\n")
        if line.startswith(b"#!"):
            interpreter = os.fsdecode(line[2:].lstrip(b" ").partition(b" ")[0])
            reason = f"its interpreter '{printable(interpreter)}' was not found"
            if line.endswith(b"\r"):
                reason += " (the #! line ends in CRLF)"
    return f"{name} could not be started: {reason}"


class _Supervisor:
    def __init__(
        self, parent: _Warden, launch: Launch, capture: engine.Capture, cancel: Cancel | None
    ) -> None:
        self._parent, self._launch, self._capture, self._cancel = parent, launch, capture, cancel
        self._policy, self._exited = launch.policy, parent.has_exited

    def finish(self, executable: str) -> ProcessResult:
        capture, parent, started, ended = self._capture, self._parent, time.monotonic(), None
        try:
            stopped = self._watch(started + self._launch.timeout)
            ended = time.monotonic()
            if stopped and self._policy.grace:
                parent.signal(signal.SIGTERM)
                self._wait(self._exited, self._policy.grace)
            if stopped or self._policy.kill_at_exit:
                parent.signal(signal.SIGKILL)
            self._wait(lambda: capture.closed or capture.over_cap, self._policy.drain)
            if capture.over_cap and isinstance(streams := self._launch.streams, Piped):
                stopped = "capture-error", f"it wrote more than {streams.limit} bytes"
            parent.dismiss()
            self._exited()
        except OSError as cause:
            stopped = "capture-error", f"its output or status was lost: {cause.strerror}"
        status = parent.status or 0
        if status < 0 and not stopped:
            stopped = "signaled", f"it was ended by signal {-status} ({signal.strsignal(-status)})"
        termination, why = stopped or ("exited", "")
        captured = (Captured(*stream) for stream in capture.streams())
        return ProcessResult(
            termination=termination,
            status=status,
            cause=why,
            executable=executable,
            seconds=(ended or time.monotonic()) - started,
            stdout=next(captured, NOTHING),
            stderr=next(captured, NOTHING),
            drained=capture.closed,
            opened=parent.opened,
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
        deadline = time.monotonic() + seconds
        while not done() and (left := deadline - time.monotonic()) > 0:
            if self._capture.closed:
                self._exited(min(_SLICE, left))
            else:
                self._capture.pump(min(_SLICE, left))

"""The parent of every command: it mounts what the command should see, and outlives all it starts.

AIP runs this module in an interpreter of its own, so it imports little and nothing of AIP. A plan
comes in as one line, and then signal numbers as bytes. When those end, because AIP is finished or
dead, everything below this process is killed.
"""

import errno
import marshal
import os
import select
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Sequence
    from typing import Any
else:
    # `signal` imports `enum`, which takes a third as long as the interpreter's whole start.
    import _signal as signal

DISMISSED = 0
_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_BIND, _RECURSIVE, _SLAVE = 0x1000, 0x4000, 0x80000
_SET_CHILD_SUBREAPER = 36
_OPEN, _OVERFLOW, _ONCE = 0x20, 0x4000, 0x80000000
_BUSY_RETRIES = 50
_SWEEP_SECONDS = 5


def encode(message: Any) -> bytes:
    return marshal.dumps(message).hex().encode() + b"\n"


def decode(line: bytes) -> Any:
    return marshal.loads(bytes.fromhex(line.decode()))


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


def _libc(name: str, *arguments: bytes | int | None) -> int:
    import ctypes

    typed = [ctypes.c_ulong(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(ctypes.CDLL(None, use_errno=True), name)(*typed)
    if result < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def _enter_namespace() -> None:
    user, group = os.geteuid(), os.getegid()
    try:
        _libc("unshare", _NEW_MOUNTS)
    except PermissionError:
        _libc("unshare", _NEW_USERS | _NEW_MOUNTS)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                file.write(text.encode())
    _libc("mount", None, b"/", None, _RECURSIVE | _SLAVE, None)


def _mount_all(mounts: Sequence[tuple[str, Sequence[str], str]]) -> None:
    """Each is a target, its sources and its options, as `Mount` describes. All sources are opened
    first, since one mount may hide the next one's; that also spares their names any escaping."""
    _enter_namespace()
    opened = [
        [f"/proc/self/fd/{os.open(source, os.O_PATH)}" for source in sources]
        for _, sources, _ in mounts
    ]
    for (target, _, options), sources in zip(mounts, opened, strict=True):
        if len(sources) == 1:
            _libc("mount", sources[0].encode(), os.fsencode(target), None, _BIND, None)
        else:
            *lower, upper, work = sources
            data = f"lowerdir={':'.join(lower)},upperdir={upper},workdir={work},{options}"
            _libc("mount", b"aip", os.fsencode(target), b"overlay", 0, data.encode())


class _Watch:
    """Sees which files are opened. Only a watch that is set from inside the mounts sees that on
    every kernel, and of this command alone. A file that cannot be watched counts as opened."""

    def __init__(self, files: Sequence[str]) -> None:
        self._files, self._fd = files, -1
        self._handles: dict[str, int] = {}

    def start(self) -> None:
        for file in self._files if sys.platform == "linux" else ():
            try:
                if self._fd < 0:
                    self._fd = _libc("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
                arguments = (self._fd, os.fsencode(file), _OPEN | _ONCE)
                self._handles[file] = _libc("inotify_add_watch", *arguments)
            except FileNotFoundError, NotADirectoryError:
                self._handles[file] = 0
            except OSError:
                return

    def opened(self) -> list[str]:
        quiet = set(self._handles.values())
        # A watch gives two events at most. Each is four numbers, the handle and the mask first.
        if quiet and select.select([self._fd], [], [], 0)[0]:
            events = memoryview(os.read(self._fd, 32 * len(self._handles) + 16)).cast("i")
            for handle, mask in zip(events[::4], events[1::4], strict=True):
                if mask & _OVERFLOW:
                    quiet.clear()
                elif mask & _OPEN:
                    quiet.discard(handle)
        return [file for file in self._files if self._handles.get(file) not in quiet]


def _spawn(executable: str, plan: dict[str, Any]) -> int:
    """By `fork`, since in portable builds of Python `posix_spawn` cannot start a session."""
    heard, told = os.pipe()
    if not (child := os.fork()):
        try:
            _become(executable, plan)
        except Exception as cause:
            os.write(told, b"%d" % getattr(cause, "errno", errno.EINVAL))
        finally:
            os._exit(1)
    os.close(told)
    with open(heard, "rb", buffering=0) as pipe:
        if number := pipe.readall():
            os.waitpid(child, 0)
            raise OSError(int(number), os.strerror(int(number)))
    return child


def _become(executable: str, plan: dict[str, Any]) -> None:
    if plan["own_session"]:
        os.setsid()
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    for retries_left in range(_BUSY_RETRIES, -1, -1):
        try:
            os.execve(executable, plan["argv"], plan["environment"])
        except OSError as cause:
            # Another run's starting process may still hold a file of this copy open for writing.
            if cause.errno != errno.ETXTBSY or not retries_left:
                raise
            time.sleep(0.02)


def _start(plan: dict[str, Any], watch: _Watch, reports: int) -> int | None:
    """Reports how it went, and gives the command's process if there is one."""
    executable, step = None, "mount"
    try:
        if sys.platform == "linux":
            _libc("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        if plan["mounts"]:
            _mount_all(plan["mounts"])
        step, search = "enter", plan["search_path"]
        os.chdir(plan["directory"])
        step = "find"
        if not (executable := find_program(plan["argv"][0], search, plan["directory"])):
            raise FileNotFoundError(errno.ENOENT, "")
        step = "spawn"
        watch.start()
        leader = _spawn(executable, plan)
    except OSError as cause:
        line = _first_line(executable) if executable else None
        os.write(reports, encode((step, executable, cause.errno, cause.strerror, line)))
        return None
    os.write(reports, encode(("started", executable, leader)))
    return leader


def _first_line(path: str) -> bytes | None:
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return file.readline(512)
    except OSError:
        return None


def _reap() -> tuple[dict[int, int], bool]:
    """The children that have ended, with their statuses, and whether any is left."""
    ended = {}
    try:
        while (found := os.waitpid(-1, os.WNOHANG))[0]:
            ended[found[0]] = os.waitstatus_to_exitcode(found[1])
    except ChildProcessError:
        return ended, False
    return ended, True


def _signal(target: int, number: int) -> bool:
    try:
        os.kill(target, number)
    except OSError:
        return False
    return True


def _children() -> list[int]:
    found = []
    for name in filter(str.isdecimal, os.listdir("/proc") if sys.platform == "linux" else ()):
        line = _first_line(f"/proc/{name}/stat") or b""
        if line.rpartition(b") ")[2].split()[1:2] == [b"%d" % os.getpid()]:
            found.append(int(name))
    return found


class _Ward:
    """`_target` is the command's group, or its process; None once that number could be reused."""

    def __init__(self, leader: int, own_session: bool, watch: _Watch, reports: int) -> None:
        self._leader, self._watch, self._reports = leader, watch, reports
        self._target: int | None = -leader if own_session else leader

    def collect(self) -> bool:
        """Reports the command's end. Says whether any process is left."""
        ended, any_left = _reap()
        if self._target and not _signal(self._target, 0):
            self._target = None
        if self._leader in ended:
            report = encode(("exited", ended[self._leader], self._watch.opened()))
            try:
                with open(self._reports, "wb", closefd=False) as file:
                    file.write(report)
            except BrokenPipeError:
                return any_left
        return any_left

    def pass_on(self, number: int) -> None:
        if self._target:
            _signal(self._target, number)
        deadline = time.monotonic() + _SWEEP_SECONDS
        # Orphans become children of this process, so each round reaches one more generation.
        while number == signal.SIGKILL and self.collect() and time.monotonic() < deadline:
            for child in _children():
                _signal(child, signal.SIGKILL)
            time.sleep(0.001)


def main(orders: int, reports: int) -> None:
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP, signal.SIGTSTP):
        signal.signal(number, signal.SIG_IGN)
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda number, frame: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for fd in (orders, reports):
        os.set_inheritable(fd, False)
    with open(orders, "rb", closefd=False) as file:
        if not (line := file.readline()).endswith(b"\n"):
            return
    plan = decode(line)
    watch = _Watch(plan["watched"])
    if (leader := _start(plan, watch, reports)) is None:
        return
    ward, waiting = _Ward(leader, plan["own_session"], watch, reports), select.poll()
    try:
        if not plan["own_session"]:
            # The command stays in the terminal's group. This must survive that group's death.
            os.setpgid(0, 0)
        for fd in range(3):
            os.dup2(os.open(os.devnull, os.O_RDWR), fd)
        for fd in (orders, woken):
            waiting.register(fd, select.POLLIN)
        while True:
            ward.collect()
            for fd, _ in waiting.poll():
                order = os.read(fd, 1)
                if fd == orders and order in (b"", bytes([DISMISSED])):
                    return
                if fd == orders:
                    ward.pass_on(order[0])
    finally:
        ward.pass_on(signal.SIGKILL)


def serve(requests: int) -> None:
    """Forks a warden for each message on a socket, which brings its descriptors: standard output
    and error, orders and reports."""
    import _socket
    import ctypes  # noqa: F401

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    channel = _socket.socket(fileno=requests)
    while ancillary := channel.recvmsg(1, 256)[1]:
        output, errors, orders, reports = fds = memoryview(ancillary[0][2]).cast("i").tolist()
        if not os.fork():
            try:
                channel.close()
                os.setsid()
                for fd, stream in ((output, 1), (errors, 2)):
                    os.dup2(fd, stream)
                    os.close(fd)
                main(orders, reports)
            finally:
                os._exit(0)
        for fd in fds:
            os.close(fd)

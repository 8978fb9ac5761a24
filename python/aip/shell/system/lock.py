"""`flock` on files that are never unlinked. The kernel lets go when the holder dies.

It imports almost nothing until it must wait, since the CLI's head start uses it.
"""

import fcntl
import os
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def open_lock(path: str) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def try_lock(fd: int, *, shared: bool = False) -> bool:
    try:
        fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def take(fd: int, *, shared: bool = False) -> None:
    """Waits for as long as it takes."""
    fcntl.flock(fd, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)


def unlock(fd: int) -> None:
    fcntl.flock(fd, fcntl.LOCK_UN)


def release(fd: int) -> None:
    # A child between fork and exec shares the descriptor, so closing alone might not unlock.
    try:
        unlock(fd)
    finally:
        os.close(fd)


def is_held(path: str, *, even_shared: bool = False) -> bool:
    fd = open_lock(path)
    try:
        return not try_lock(fd, shared=not even_shared)
    finally:
        release(fd)


class WriterLock:
    """Held for a `with` block. Unless `patient`, it gives up after AIP_LOCK_TIMEOUT."""

    def __init__(self, path: str, *, patient: bool = False) -> None:
        self._path, self._patient = path, patient

    def __enter__(self) -> None:
        self._fd = open_lock(self._path)
        try:
            if self._patient:
                take(self._fd)
            else:
                wait_until(lambda: try_lock(self._fd))
        except BaseException:
            release(self._fd)
            raise

    def __exit__(self, *failure: object) -> None:
        release(self._fd)


def wait_until(is_taken: Callable[[], bool]) -> None:
    """Gives up after AIP_LOCK_TIMEOUT."""
    if is_taken():
        return
    from aip.core import durations
    from aip.core.errors import AipError
    from aip.shell.system.progress import WAITING, phase

    setting = os.environ.get("AIP_LOCK_TIMEOUT") or "60s"
    patience = durations.parse(setting + "s" if setting[-1].isdigit() else setting)
    started, pause = time.monotonic(), 0.001
    with phase(WAITING) as tick:
        while not is_taken():
            waited = time.monotonic() - started
            if waited >= patience:
                message = f"another AIP command held the repository lock for {setting}"
                hint = "try again when it has finished, or raise AIP_LOCK_TIMEOUT"
                raise AipError("lock-timeout", message, hint)
            tick(int(waited * 1000))
            time.sleep(pause)
            pause = min(pause * 1.5, 0.025)

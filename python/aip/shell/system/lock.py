"""`flock` on files that are never unlinked. The kernel lets go when the holder dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from aip.core import durations
from aip.core.errors import AipError
from aip.shell.system.progress import WAITING, phase


def open_lock(path: str) -> int:
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def try_lock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def release(fd: int) -> None:
    # A child between fork and exec shares the descriptor, so closing alone might not unlock.
    try:
        fcntl.flock(fd, fcntl.LOCK_UN)
    finally:
        os.close(fd)


@contextmanager
def writer_lock(path: str, *, patient: bool = False) -> Iterator[None]:
    """Unless `patient`, gives up after AIP_LOCK_TIMEOUT."""
    fd = open_lock(path)
    try:
        if patient:
            fcntl.flock(fd, fcntl.LOCK_EX)
        elif not try_lock(fd):
            _wait(fd)
        yield
    finally:
        release(fd)


def _wait(fd: int) -> None:
    setting = os.environ.get("AIP_LOCK_TIMEOUT") or "60s"
    patience = durations.parse(setting + "s" if setting[-1].isdigit() else setting)
    started, pause = time.monotonic(), 0.001
    with phase(WAITING) as tick:
        while not try_lock(fd):
            waited = time.monotonic() - started
            if waited >= patience:
                message = f"another AIP command held the repository lock for {setting}"
                hint = "try again when it has finished, or raise AIP_LOCK_TIMEOUT"
                raise AipError("lock-timeout", message, hint)
            tick(int(waited * 1000))
            time.sleep(pause)
            pause = min(pause * 1.5, 0.025)

"""Starts, stops and queries the watcher."""

import os
import subprocess
import sys
import time

from aip.core.errors import AipError, printable
from aip.core.results.types import WatchStatus
from aip.shell.store.layout import Layout
from aip.shell.system.lock import WriterLock
from aip.shell.workspace.watch.client import ask

_PATIENCE_SECONDS = 5


def status(layout: Layout) -> WatchStatus:
    answer = ask(layout.watch, "status")
    if not isinstance(answer, tuple):
        return WatchStatus(running=False)
    pid, directories, problem, *_ = answer
    return WatchStatus(running=True, pid=pid, directories=directories, problem=problem)


def start(layout: Layout) -> None:
    if sys.platform != "linux":
        raise AipError("watch-failed", "the watcher needs inotify, which only Linux has")
    os.makedirs(layout.watch, 0o700, exist_ok=True)
    # -P keeps the workspace's own modules off the watcher's path.
    argv = [
        sys.executable,
        "-P",
        "-m",
        "aip.shell.workspace.watch.daemon",
        layout.root,
        layout.private,
    ]
    started = subprocess.run(
        argv, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True
    )
    deadline = time.monotonic() + (0 if started.returncode else _PATIENCE_SECONDS)
    while not status(layout).running:
        if time.monotonic() > deadline:
            cause = started.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise AipError("watch-failed", f"the watcher did not start: {printable(cause)}")
        time.sleep(0.01)


def wait_until_ready(layout: Layout) -> None:
    """Until it has looked at every file that it was shown. Scans are right before, but slower."""
    while isinstance(answer := ask(layout.watch, "status"), tuple) and any(answer[3:]):
        time.sleep(0.02)


def stop(layout: Layout) -> WatchStatus:
    if ask(layout.watch, "stop"):
        # The watcher holds this lock for as long as it lives.
        with WriterLock(f"{layout.watch}/lock"):
            pass
    return status(layout)

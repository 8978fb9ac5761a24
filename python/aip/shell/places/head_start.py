"""Watches and then scans the workspace, as views need, while the CLI loads the rest of its code."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

from aip.shell.store.layout import discover
from aip.shell.workspace import stat_pass

if TYPE_CHECKING:
    from aip.shell.places.disturbances import Disturbances

_started: dict[str, tuple[Disturbances, Future[None]]] = {}


def start_early(directory: str) -> None:
    """For Linux. The command meets any error again, and reports it."""
    from aip.shell.places.disturbances import Disturbances

    with suppress(OSError):
        if layout := discover(directory):
            watch = Disturbances(layout.root)
            work = ThreadPoolExecutor(1).submit(stat_pass.start_early, layout.root, watch.add)
            _started[layout.root] = watch, work


def claim(root: str) -> Disturbances | None:
    """The caller closes it, and scans before any command runs, which uses up the early pass."""
    if root not in _started:
        return None
    watch, work = _started.pop(root)
    work.result()
    return watch

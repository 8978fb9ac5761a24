"""The command line: parsing, rendering and exit codes, over `aip.Repository`."""

import atexit
import gc
import os
import sys

_SCANNING = ("status", "snapshot", "restore", "apply", "try")
_VIEWING = ("compare", "verify", "bisect")
_LATER = {"--rehash", "--help", "--verify"}
"""These need no pass, or one that starts after the workspace is watched."""


def main() -> None:
    if sys.getfilesystemencoding() != "utf-8":
        # Recorded names are UTF-8 in any locale, so arguments must be read as that too.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if sys.flags.utf8_mode and "LC_CTYPE" in os.environ and sys.platform == "linux":
        _restore_locale()
    # A command makes no cycles worth finding, and collecting during imports costs milliseconds.
    gc.set_threshold(1_000_000, 20, 100)
    # Exit handlers run last to first, so this skips only the slow teardown of modules after them.
    status = 1
    atexit.register(lambda: os._exit(status))
    _start_scanning(sys.argv[1:])
    from aip.cli.running import run

    status = run(sys.argv[1:])
    sys.exit(status)


def _restore_locale() -> None:
    """In the C locale Python sets LC_CTYPE for itself, but commands must get the caller's."""
    with open("/proc/self/environ", "rb") as file:
        given = dict(pair.partition(b"=")[::2] for pair in file.read().split(b"\0"))
    del os.environ["LC_CTYPE"]
    if b"LC_CTYPE" in given:
        os.environb[b"LC_CTYPE"] = given[b"LC_CTYPE"]


def _start_scanning(arguments: list[str]) -> None:
    """Lets the stat pass run on native threads while Python imports everything else."""
    start = "."
    if len(arguments) > 2 and arguments[0] == "-C":
        _, start, *arguments = arguments
    first, second, *_ = *arguments, "-", "-"
    is_unsaved_diff = first == "diff" and second.startswith("-")
    scans = first in _SCANNING or is_unsaved_diff or (first, second) == ("hook", "run")
    if not _LATER.isdisjoint(arguments):
        return
    if scans:
        from aip.shell.workspace import stat_pass

        stat_pass.start_early(start)
    elif first in _VIEWING and sys.platform == "linux":
        from aip.shell.places import head_start

        head_start.start_early(start)

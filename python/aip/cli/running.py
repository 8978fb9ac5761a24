"""Runs one command line: its signals, its failure and its exit code."""

import os
import signal
import sys
from types import FrameType


def run(arguments: list[str]) -> int:
    """Never prints a traceback."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    try:
        try:
            status = _plain_status() if arguments == ["status"] else _parsed(arguments)
        except BrokenPipeError:
            raise
        except (Exception, KeyboardInterrupt) as failure:
            from aip.cli.failures import report

            status = report(failure, arguments)
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        # Nobody is reading. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        from aip.cli.exit_codes import ERROR

        return ERROR
    return status


def _interrupt(number: int, frame: FrameType | None) -> None:
    raise KeyboardInterrupt


def _parsed(arguments: list[str]) -> int:
    from aip.cli.app import invoke

    return invoke(arguments)


def _plain_status() -> int:
    """The commonest command line has nothing to parse, and saves about 12 ms without click."""
    from aip.cli.opened import repository
    from aip.cli.render.changes import status_lines
    from aip.cli.terminal import write_lines

    write_lines(status_lines(repository().status()), sys.stdout.buffer)
    return 0

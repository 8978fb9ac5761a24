"""Runs a command so that its JUnit report, if it writes one, goes with its evidence."""

import os
import shlex
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Literal

from msgspec.structs import replace

from aip.core import limits
from aip.core.errors import AipError
from aip.core.judge import junit
from aip.core.run.command import Command
from aip.core.secrets.redaction import Redactor
from aip.shell.places.place import Place
from aip.shell.run.runner import Run, Runner
from aip.shell.system import files

ReportPolicy = Literal["never", "directly", "also indirectly"]
"""When to ask pytest for a report: if it is the command, or also if a script starts it."""


def run_with_report(
    runner: Runner[Place], command: Command, wanted: ReportPolicy, path: str | None = None
) -> tuple[Run, junit.Tests | None]:
    """`path` is where the command writes a report of its own accord."""
    environment = dict(runner.environment)
    attached: dict[str, bytes] = {}
    is_pytest = junit.is_pytest(command.argv)
    path = path or (junit.own_report(command.argv) if is_pytest and wanted != "never" else None)
    with ExitStack() as stack:
        if path:
            read = _fresh_file(
                runner.place.written_to(runner.directory(os.path.join(command.directory, path)))
            )
        elif is_pytest and wanted != "never":
            path = stack.enter_context(runner.place.scratch()) + "/junit.xml"
            command = replace(command, argv=junit.asking_for_report(command.argv, path))
            read = _fresh_file(path)
        elif wanted == "also indirectly":
            path = stack.enter_context(runner.place.scratch()) + "/junit.xml"
            options = [shlex.quote(f"--junitxml={path}"), environment.get("PYTEST_ADDOPTS")]
            environment["PYTEST_ADDOPTS"] = " ".join(filter(None, options))
            read = stack.enter_context(_gathering(path))
        else:
            return runner.run(command, environment), None

        def attach(redactor: Redactor) -> dict[str, bytes]:
            if report := junit.sanitize(read(), lambda text: runner.recordable(text, redactor)):
                attached[junit.ATTACHMENT] = report
            return attached

        run = runner.run(command, environment, attach=attach)
    return run, junit.read(attached[junit.ATTACHMENT]) if attached else None


def _fresh_file(path: str) -> Callable[[], bytes]:
    """Reads a file later, unless it is still the one that is there now."""
    before = files.identity(path)

    def read() -> bytes:
        with suppress(AipError, OSError):
            if files.identity(path) != before:
                return files.read_regular(path, limits.REPORT_BYTES, "io") or b""
        return b""

    return read


@contextmanager
def _gathering(path: str) -> Iterator[Callable[[], bytes]]:
    """A FIFO, so that when a script runs pytest several times no report overwrites another."""
    os.mkfifo(path, 0o600)
    gathered = bytearray()

    def gather() -> None:
        while True:
            part = os.read(fd, 1 << 16)
            gathered.extend(part[: limits.REPORT_BYTES - len(gathered)])
            if finishing.is_set() and b"\0" in part:
                return

    def finish() -> bytes:
        if not finishing.is_set():
            finishing.set()
            os.write(fd, b"\0")
            reader.join()
        return bytes(gathered).partition(b"\0")[0]

    finishing, reader = threading.Event(), threading.Thread(target=gather, daemon=True)
    with files.descriptor(os.open(path, os.O_RDWR)) as fd:
        reader.start()
        try:
            yield finish
        finally:
            finish()

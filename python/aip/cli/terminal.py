"""Lines, colour, columns and the progress bar."""

import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import IO, TextIO

from aip.core.errors import printable
from aip.core.names import short
from aip.repository import WAITING

_QUIET_SECONDS = 1.0
_QUIET_WAIT_MS = 250
_BAR_WIDTH = 24
_LINES_PER_WRITE = 1000
_started = time.monotonic()
_showing: set[str] = set()


class Palette:
    """Colours text for a terminal, unless NO_COLOR is set."""

    def __init__(self, stream: TextIO | None) -> None:
        self.is_terminal = bool(stream and stream.isatty())
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._enabled = self.is_terminal and not plain

    def _paint(self, code: int, text: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self._enabled and text else text

    def bold(self, text: str) -> str:
        return self._paint(1, text)

    def dim(self, text: str) -> str:
        return self._paint(2, text)

    def red(self, text: str) -> str:
        return self._paint(31, text)

    def green(self, text: str) -> str:
        return self._paint(32, text)

    def yellow(self, text: str) -> str:
        return self._paint(33, text)

    def cyan(self, text: str) -> str:
        return self._paint(36, text)

    def id(self, identity: str) -> str:
        return self._paint(35, short(identity))

    def result(self, result: str) -> str:
        return {"pass": self.green, "fail": self.red}.get(result, self.yellow)(result)

    def content(self, line: str) -> str:
        """A line of somebody's file or output: as it is in a pipe, harmless on a terminal."""
        return "\t".join(map(printable, line.split("\t"))) if self.is_terminal else line


paint = Palette(sys.stdout)


def write_lines(lines: Iterable[str], out: IO[bytes]) -> None:
    rest = iter(lines)
    while some := list(islice(rest, _LINES_PER_WRITE)):
        out.write("\n".join([*some, ""]).encode(errors="backslashreplace"))


def width_of(text: str) -> int:
    return len(re.sub(r"\x1b\[\d+m", "", text))


def table(rows: Sequence[Sequence[str]], indent: str = "") -> Iterator[str]:
    """Aligns columns, leaving out those that are empty."""
    widths = [list(map(width_of, row)) for row in rows]
    columns = [max(column) for column in zip(*widths, strict=True)]
    for row, own in zip(rows, widths, strict=True):
        cells = [
            cell + " " * (most - width)
            for cell, width, most in zip(row, own, columns, strict=True)
            if most
        ]
        yield (indent + "  ".join(cells)).rstrip()


def size(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000 or unit == "GB":
            break
        count /= 1000
    return f"{count:.0f} {unit}" if unit == "B" else f"{count:.1f} {unit}"


def show_progress(phase: str, done: int, total: int | None) -> None:
    if not phase:
        clear_progress()
    elif phase == WAITING:
        if WAITING not in _showing and done > _QUIET_WAIT_MS:
            clear_progress()
            print(f"{WAITING}, which another AIP command holds", file=sys.stderr)
            _showing.add(WAITING)
    elif time.monotonic() - _started > _QUIET_SECONDS and _can_draw():
        text = f"{phase} {done:,}" if done else phase
        if total:
            filled = _BAR_WIDTH * min(done, total) // total
            text = f"{phase} [{'#' * filled:{_BAR_WIDTH}}] {done:,}/{total:,}"
        width = os.get_terminal_size(2).columns or 80
        print(f"\r{text[: width - 1]}\x1b[K", end="", file=sys.stderr, flush=True)
        _showing.add("bar")


def _can_draw() -> bool:
    return bool(sys.stderr and sys.stderr.isatty()) and os.environ.get("TERM") != "dumb"


def clear_progress() -> None:
    if "bar" in _showing:
        _showing.discard("bar")
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def is_attended() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def confirms(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.buffer.readline().strip().lower() in (b"y", b"yes")

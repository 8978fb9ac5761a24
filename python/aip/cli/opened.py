"""The repository that a command works on."""

import sys
from contextlib import suppress

from aip.cli import terminal
from aip.core.errors import AipError
from aip.repository import Repository

_MUCH_BYTES = 5 * 10**9

_opened: list[Repository] = []
"""Kept until the process ends, which is quicker than freeing a large stamp cache."""


def repository(path: str = ".") -> Repository:
    _opened.append(Repository.open(path, progress=terminal.show_progress))
    return _opened[-1]


def remark_on_copies() -> None:
    with suppress(AipError):
        if _opened and (kept := _opened[-1].kept_bytes()) > _MUCH_BYTES:
            remark = f"kept copies take {terminal.size(kept)}; `aip clean` removes them"
            print(f"{terminal.Palette(sys.stderr).yellow('note:')} {remark}", file=sys.stderr)

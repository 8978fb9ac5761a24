"""What a checkout's index says of all its files. Git works that out while the caller goes on."""

import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from functools import cached_property

from aip.shell.git.database import Database
from aip.shell.git.program import Background
from aip.shell.system import engine

_PLAIN = "H "
"""Before each path that Git looks at on disk."""


class Tracked:
    """`stack` ends the processes that this starts."""

    def __init__(self, git: Database, stack: ExitStack) -> None:
        self._git, self._stack = git, stack
        self._listing = self._start("ls-files", "-z", "-v")

    @cached_property
    def overlooked(self) -> list[str]:
        """Git never looks at these on disk."""
        found = re.findall(rb"\0[Ssh] ([^\0]*)", b"\0" + self._rows)
        return [path.decode(errors="surrogateescape") for path in found]

    def lacks(self, directories: Iterable[tuple[str, bytes]]) -> set[str]:
        """At least those of these files that are not tracked. Each directory has its path, marked,
        and NUL-terminated names. Sets of paths in Python would take a fifth of a commit's time."""
        groups = [
            (f"{_PLAIN}{start}".encode(errors="surrogateescape"), names)
            for start, names in directories
        ]
        found = _split(engine.unlisted(groups, self._rows))
        return {row.removeprefix(_PLAIN) for row in found}.difference(self.overlooked)

    def edited_since(self, commit: str | None) -> Callable[[], list[str]]:
        """What this gives waits for at least the paths in which the checkout differs from it."""
        since = commit or self._git.empty_tree()
        git = self._start("diff-index", "--name-only", "-z", "--no-renames", since)
        return lambda: _split(git.answer())

    def _start(self, *arguments: str) -> Background:
        return self._stack.enter_context(closing(Background(self._git.top, *arguments)))

    @cached_property
    def _rows(self) -> bytes:
        return self._listing.answer()


def _split(rows: bytes) -> list[str]:
    return rows.decode(errors="surrogateescape").split("\0")[:-1]

"""Opening a repository, and what every call on it shares."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Self

from aip.core import paths
from aip.core.errors import AipError, printable
from aip.shell.store.layout import Layout, discover
from aip.shell.store.store import Store, open_store, translated_errors
from aip.shell.system import progress as phases

if TYPE_CHECKING:
    from aip.core.rules.gitignore import RulesImport
    from aip.shell.workspace.workspace import Workspace

Path = str | os.PathLike[str]


class Base:
    def __init__(self, layout: Layout, start: str, progress: phases.Listener | None) -> None:
        self.root = layout.root
        """The workspace's real absolute path."""
        self.imported: RulesImport | None = None
        """The starter rules that `init` wrote, if it wrote any."""
        self._layout, self._start, self._progress = layout, start, progress

    @cached_property
    def _workspace(self) -> Workspace:
        from aip.shell.workspace.workspace import Workspace

        return Workspace(self.root, self._layout.stamps, persistent=True, watch=self._layout.watch)

    @classmethod
    def open(cls, path: Path = ".", *, progress: phases.Listener | None = None) -> Self:
        """Finds the repository at or above `path`. `progress` hears of long phases of work."""
        start = _directory(path)
        if (layout := discover(start)) is None:
            message = f"there is no AIP repository at or above {printable(start)}"
            raise AipError("not-a-repository", message, "create one with `aip init`")
        return cls(layout, start, progress)

    @classmethod
    def init(
        cls, path: Path = ".", *, bare_rules: bool = False, progress: phases.Listener | None = None
    ) -> Self:
        """Creates a repository whose HEAD is the empty root state. In a Git checkout without an
        `.aipignore` it also imports Git's ignore rules, unless `bare_rules`."""
        from aip.shell.git import git_rules
        from aip.shell.store import creation

        layout = Layout(_directory(path))
        repository = cls(layout, layout.root, progress)
        with translated_errors():
            creation.refuse_existing(layout)
            has_rules = os.path.lexists(f"{layout.root}/{paths.RULES_FILE}")
            if not bare_rules and not has_rules and git_rules.in_checkout(layout.root):
                repository.imported = git_rules.import_rules(layout.root)
            creation.create(layout)
        return repository

    @contextmanager
    def _listening(self) -> Iterator[None]:
        token = phases.listener.set(self._progress)
        try:
            with translated_errors():
                yield
        finally:
            phases.listener.reset(token)

    @contextmanager
    def _store(self) -> Iterator[Store]:
        with self._listening(), open_store(self._layout) as store:
            yield store

    def _relative(self, path: Path) -> str:
        """A path as a state would record it; "" is the root."""
        given = os.fspath(path)
        if "\0" not in given:
            full = os.path.normpath(os.path.join(self._start, given))
            above, name = os.path.split(full)
            for spelling in (
                full,
                os.path.join(os.path.realpath(above), name),
                os.path.realpath(full),
            ):
                if paths.within(spelling, self.root.rstrip("/")):
                    return spelling[len(self.root) :].lstrip("/")
        raise AipError("invalid-path", f"{printable(given)} is outside the repository")


def strings(values: Iterable[Path], name: str) -> tuple[str, ...]:
    """A bare string is a sequence too, and would be taken apart into its characters."""
    if isinstance(values, str | bytes | os.PathLike):
        raise AipError("invalid-argument", f"{name} must be a list, not a single value")
    return tuple(os.fspath(value) for value in values)


def _directory(path: Path) -> str:
    if not os.path.isdir(path):
        raise AipError("invalid-argument", f"{printable(os.fspath(path))} is not a directory")
    with translated_errors():
        return os.path.realpath(path)

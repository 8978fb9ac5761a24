"""A place where one state's commands run: a view or a copy."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from aip.core.errors import AipError
from aip.core.judge import build_files, products, watching
from aip.core.model.ids import StateId
from aip.core.model.objects import Entry, Inspection, PlaceName, State
from aip.core.model.trees import Delta
from aip.core.run.languages import language_name, language_of
from aip.core.run.placement import Mount
from aip.core.workspace.observation import Settings
from aip.shell.places.homes import CopyHome
from aip.shell.places.old_output import OldOutput
from aip.shell.places.read_check import ReadCheck
from aip.shell.places.stage import Stage
from aip.shell.store.store import Store
from aip.shell.system.removal import remove_tree
from aip.shell.workspace.ignores import open_ignores
from aip.shell.workspace.settings import settings_of
from aip.shell.workspace.unsaved import read_seen


class Subject(Struct, frozen=True, kw_only=True):
    """A run must read where `state` differs from its `bases`. `contested` are the paths that any
    rival changes. `without_output` hides the workspace's build output, and `stale` are files of
    it to hide."""

    state: StateId
    bases: Sequence[StateId] = ()
    contested: Sequence[str] = ()
    without_output: bool = False
    stale: Sequence[str] = ()


class Aftermath(NamedTuple):
    """How a place stands after a run: the paths that changed, or why there is no telling."""

    inspection: Inspection
    changed: Sequence[str] = ()
    failure: str = ""


class Route(Struct, frozen=True, kw_only=True):
    """How a command gets to the state. `names` says what was changed for that. After the run,
    `wrong_code` tells whether it got elsewhere. It must not start if there is an `obstacle`."""

    argv: Sequence[str]
    environment: Mapping[str, str]
    mounts: Sequence[Mount] = ()
    names: tuple[str, ...] = ()
    obstacle: str | None = None
    wrong_code: Callable[[], str | None] = lambda: None
    original: Callable[[str], str] = str


class Place(ABC):
    """Commands see the state at `root`. `lacking` are the workspace's ignored paths that they do
    not see. `shows_output` says that anything built earlier is in sight, and `old` is what
    `Subject.without_output` would hide."""

    name: PlaceName
    home: CopyHome
    root: str
    reads: ReadCheck
    is_cheap = False
    """Whether one more at a time takes next to no room."""

    def __init__(self, store: Store, stage: Stage, subject: Subject, stack: ExitStack) -> None:
        self.store, self.stage, self.subject, self.stack = store, stage, subject, stack
        self.record, self.survey = store.load(subject.state, State), stage.survey
        self.with_paths: tuple[str, ...] = ()
        self.lacking: list[str] = []
        self.reused = self.shows_output = self.discarded = False
        self.old = OldOutput(self, [])
        self.reusable = True
        self.source_settings = stage.settings or self.settings
        self.source_ignores = stack.enter_context(open_ignores(store.layout, self.source_settings))

    @abstractmethod
    def prepare(self) -> None: ...

    @abstractmethod
    def route(
        self, argv: Sequence[str], environment: Mapping[str, str]
    ) -> AbstractContextManager[Route]: ...

    @abstractmethod
    def inspect(self) -> Aftermath: ...

    @abstractmethod
    def put_back(self, changed: Sequence[str]) -> None:
        """Undoes what the last run did to these files of the state."""

    def written_to(self, path: str) -> str:
        """Where this process finds what a command writes to an absolute path."""
        return path

    @abstractmethod
    def private_twin(self, path: str) -> str | None:
        """Where to write a new file of a virtualenv so that only this place's commands see it."""

    @abstractmethod
    def output_paths(self) -> list[str]:
        """After `inspect`: where this process finds all that commands may have written."""

    def resume(self) -> bool:
        """After it has waited for its turn. Says whether it can still be used."""
        return True

    def disturbed_by(self) -> list[str]:
        """What has changed under it from outside."""
        return []

    def build_tracks_inputs(self) -> bool:
        """Whether the runs used a build tool that notices headers, flags and deleted source."""
        return False

    @abstractmethod
    def finish(self) -> None: ...

    @cached_property
    def settings(self) -> Settings:
        return settings_of(self.store, self.record.tree)

    @cached_property
    def deltas(self) -> Sequence[Delta]:
        """From the workspace, and from each base. A path may have several."""
        found = self.survey.differences(self.store, self.record.tree)
        return [*self.stage.boundaries.within(found)[0], *self._own_deltas]

    @cached_property
    def _own_deltas(self) -> Sequence[Delta]:
        store, tree = self.store, self.record.tree
        # The empty root state is no base.
        bases = map(store.tree_of, filter(store.parent_of, self.subject.bases))
        found = [delta for base in bases for delta in store.forest.deltas(base, tree)]
        return self.stage.boundaries.within(found)[0]

    @cached_property
    def own(self) -> list[str]:
        """The source that stands for the state's own change."""
        return watching.witnesses(self.store.forest, self.record.tree, self._own_deltas)

    @cached_property
    def watched(self) -> list[str]:
        return sorted({*self.own, *watching.edited_source(self.deltas)})

    @property
    def edited_data(self) -> list[str]:
        return watching.edited_data(self._own_deltas or self.deltas)

    @property
    def changed_defaults(self) -> list[str]:
        """The build files whose change an existing build directory would not take up."""
        return self._edited(build_files.sets_cached_options, build_files.changes_cached_default)

    @cached_property
    def changed_constants(self) -> list[str]:
        """The Java files whose change other classes would not take up."""
        return self._edited(
            lambda path: language_name(path) == "Java",
            lambda _, old, new: products.changes_constant(old, new),
        )

    def _edited(
        self, is_wanted: Callable[[str], bool], matters: Callable[[str, bytes, bytes], bool]
    ) -> list[str]:
        """Without old output no edit matters, and any may if the bytes before it are gone."""
        found = set()
        for path, old, new in self.deltas if self.old.outputs else ():
            if old and new and is_wanted(path):
                before = self._read_earlier(path, old)
                if before is None or matters(path, before, self.store.read(new.id)):
                    found.add(path)
        return sorted(found)

    def _read_earlier(self, path: str, entry: Entry) -> bytes | None:
        if self.survey.unsaved.get(path) != entry:
            return self.store.read(entry.id)
        with suppress(AipError, OSError):
            return read_seen(self.stage.source.root, path, entry)
        return None

    @property
    def deleted_source(self) -> list[str]:
        return sorted({path for path, _, new in self.deltas if not new and language_of(path)})

    @property
    def lacked(self) -> list[str]:
        """Of `lacking`, what no command has made for itself."""
        here = {path: self.written_to(f"{self.root}/{path}") for path in self.lacking}
        return [path for path, at in here.items() if not (os.path.isfile(at) or os.path.isdir(at))]

    @property
    def directory(self) -> str | None:
        """Where a person can look at it afterwards."""
        return None if self.discarded else self.home.work

    def kept(self, error: AipError, consequence: str) -> AipError:
        """The error, saying what it led to."""
        return AipError(error.code, f"{error.message}\n{consequence}", error.hint, error.details)

    def discard(self) -> None:
        """Removes it. If that fails it stays, for `aip clean`."""
        with suppress(OSError):
            self.home.remove()
            self.discarded = True

    @contextmanager
    def scratch(self, name: str = "") -> Iterator[str]:
        """A private directory, for the length of one command. A reused copy's build may remember a
        path in it, so it can have the same `name` each time."""
        path = f"{self.home.path}/scratch-{name or os.urandom(3).hex()}"
        os.makedirs(path, 0o700)
        try:
            yield path
        finally:
            with suppress(OSError):
                remove_tree(path)

"""The calls that answer questions about what is stored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from aip.core import names
from aip.core.model.objects import Object
from aip.repository.base import Base, Path, strings

if TYPE_CHECKING:
    from aip.core.diff.representations import Diff, Style
    from aip.core.results.types import (
        DecisionInfo,
        EvidenceInfo,
        HistoryEntry,
        IgnoreVerdict,
        IntentInfo,
        Log,
        ObjectInfo,
        Repair,
        StateFiles,
        StateInfo,
        Verified,
    )


class Reading(Base):
    def resolve(self, state: str = "HEAD") -> str:
        """A state's whole ID."""
        with self._store() as store:
            return store.resolve(state)

    def complete(self, start: str, kind: str | None = "state") -> list[str]:
        """The names and short IDs of objects of a type that begin with `start`."""
        from aip.shell.store import queries

        with self._store() as store:
            return queries.completions(store, start, kind)

    def labels(self) -> dict[str, str]:
        """Each label's state."""
        with self._store() as store:
            return store.index.names(names.LABEL)

    def intents(self) -> list[IntentInfo]:
        """Every intent, oldest first."""
        from aip.shell.store import queries

        with self._store() as store:
            return queries.intents(store, store.index.linked("intent"))

    def intent(self, intent: str) -> IntentInfo:
        """One intent, with the states that were made for it."""
        from aip.shell.store import queries

        with self._store() as store:
            return queries.intents(store, [store.resolve(intent, "intent")])[0]

    def history(self, *, intent: str | None = None) -> list[HistoryEntry]:
        """Every stored state, or those of one intent, parents first in the protocol's order."""
        from aip.shell.store import queries

        with self._store() as store:
            wanted = None if intent is None else store.resolve(intent, "intent")
            return queries.history_entries(store, wanted)

    def state(self, state: str = "HEAD") -> StateInfo:
        """A state, with the evidence and decisions that refer to it."""
        from aip.shell.store import queries

        with self._store() as store:
            return queries.state(store, store.resolve(state))

    def files(self, state: str = "HEAD") -> StateFiles:
        """A state's files, sorted by path."""
        from aip.shell.store import queries

        with self._store() as store:
            return queries.files(store, store.resolve(state))

    def diff(
        self, a: str, b: str | None = None, *, style: Style = "text", paths: Sequence[Path] = ()
    ) -> Diff:
        """The changes from `a` to `b`, or those of `a` from its parent, at or below `paths`."""
        from aip.shell.store.diffing import diff

        with self._store() as store:
            first, only = (
                store.resolve(a),
                [self._relative(path) for path in strings(paths, "paths")],
            )
            if b is None:
                return diff(store, store.parent_of(first), first, style, only)
            return diff(store, first, store.resolve(b), style, only)

    def evidence(self, state: str | None = None) -> list[EvidenceInfo]:
        """The reported and executed evidence about one state, or all; oldest first."""
        from aip.shell.store import queries

        with self._store() as store:
            return queries.evidence(store, "" if state is None else store.resolve(state))

    def log(self, evidence: str, *, stderr: bool = False, tail: int | None = None) -> Log:
        """The retained output of a run, or its last `tail` lines."""
        from aip.shell.store import queries

        with self._store() as store:
            return queries.log(store, store.resolve(evidence, "evidence"), stderr, tail)

    def decisions(self) -> list[DecisionInfo]:
        """Every decision, oldest first."""
        from aip.shell.store import queries

        with self._store() as store:
            return queries.decisions(store, "")

    def show_object(self, identity: str) -> ObjectInfo:
        """Any object as plain data."""
        from aip.shell.store import queries

        with self._store() as store:
            return queries.show_object(store, store.resolve(identity, None))

    def get(self, identity: str) -> Object:
        """A structured object as its typed value."""
        with self._store() as store:
            return store.load(store.resolve(identity, None), Object)

    def read(self, identity: str) -> bytes:
        """An object's bytes."""
        with self._store() as store:
            return store.read(store.resolve(identity, None))

    def stream(self, identity: str, write: Callable[[bytes], object]) -> None:
        """Hands `write` an object's bytes in parts, once all of them are known to be right."""
        with self._store() as store:
            store.stream(store.resolve(identity, None), write)

    def check_ignored(self, paths: Sequence[Path]) -> list[IgnoreVerdict]:
        """Whether each path is ignored, and by which line. End one in / to mean a directory."""
        from aip.shell.store import queries

        with self._store():
            asked = [(self._relative(path), path.endswith("/")) for path in strings(paths, "paths")]
            return queries.check_ignored(self.root, asked)

    def verify_objects(self, identity: str | None = None) -> Verified:
        """Unpacks and checks an object and all that it refers to, or the whole store. Damage is
        a `damaged` error whose details name the objects, and the states and paths affected."""
        from aip.shell.store import integrity

        with self._store() as store:
            return integrity.verify(
                store, None if identity is None else store.resolve(identity, None)
            )

    def repair(self) -> Repair:
        """Rebuilds the index from the packs, and reports what could not be brought back."""
        from aip.shell.store.repair import repair

        with self._listening():
            return repair(self._layout)

"""A store, as the rest of the shell sees it. One `Store` serves one thread for one call."""

import os
import sqlite3
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from typing import TYPE_CHECKING, cast

from aip.core import limits, names
from aip.core.errors import AipError, printable
from aip.core.model import encoding, validity
from aip.core.model.ids import (
    DecisionId,
    EvidenceId,
    IntentId,
    JudgementId,
    ObjectId,
    StateId,
    TreeId,
)
from aip.core.model.objects import Object, State, Tree
from aip.core.model.trees import EMPTY_ID
from aip.shell.store.faults import (
    MISREAD,
    REPAIR,
    closed_to_this_user,
    damaged,
    purged,
    read_only,
    translated_errors,
)
from aip.shell.store.forest import Forest
from aip.shell.store.index import Index
from aip.shell.store.layout import FORMAT, Layout
from aip.shell.store.notes import GENERATION
from aip.shell.store.packs import BATCH_BYTES, Packs
from aip.shell.store.presence import Presence
from aip.shell.store.records import TYPE_NAMES, RecordPlace, named
from aip.shell.system import engine, files
from aip.shell.system.lock import WriterLock
from aip.shell.system.progress import Tick

if TYPE_CHECKING:
    from aip.shell.store.graph import Graph
    from aip.shell.store.parts import PartsWalk
    from aip.shell.store.sweeping import Sweeper
    from aip.shell.store.transaction import Transaction


def read_format(layout: Layout) -> int | None:
    """The store's format, or None if that is unreadable. A newer format is refused untouched."""
    if layout.is_closed():
        raise closed_to_this_user(layout.directory)
    content = (files.read_regular(layout.format, 1 << 20, "storage") or b"").strip()
    found = int(content) if content.isdigit() and len(content) < 10 else None
    if found and found > FORMAT:
        message = f"this store has format {found}, and this AIP reads format {FORMAT}"
        raise AipError("unsupported-format", message, "upgrade AIP")
    return found


@contextmanager
def open_store(layout: Layout) -> Iterator[Store]:
    with translated_errors():
        if not read_format(layout):
            raise AipError("damaged", "the store's format file is damaged or missing", REPAIR)
        if not os.path.exists(layout.index) or not os.path.exists(layout.packs):
            raise AipError("damaged", "the store's index or packs are missing", REPAIR)
        try:
            with store_over(layout, _open_index(layout)) as store:
                yield store
        except MISREAD as cause:
            # Checking every row on every read would slow every command, so it is done only now.
            if _index_is_sound(layout):
                raise
            raise AipError("damaged", "the store's index is damaged", REPAIR) from cause


@contextmanager
def store_over(layout: Layout, index: Index) -> Iterator[Store]:
    """The store that an index describes. The index is closed with it."""
    with closing(index), closing(Packs(layout, index.places)) as packs:
        store = Store(layout, index, packs)
        store.presence.enter()
        try:
            yield store
        finally:
            store.presence.leave()
            store.forest.forget()


def _open_index(layout: Layout) -> Index:
    if not layout.is_read_only():
        return Index(layout.index)
    from aip.shell.store.read_only import copy_of_index

    return copy_of_index(layout)


def _index_is_sound(layout: Layout) -> bool:
    with suppress(sqlite3.Error, *MISREAD), closing(Index(layout.index)) as index:
        return index.is_sound() and index.lists_everything()
    return False


class Store:
    def __init__(self, layout: Layout, index: Index, packs: Packs) -> None:
        self.layout = layout
        self.forest = Forest(lambda identities: self.load_many(identities, Tree))
        self.presence = Presence(layout, packs.fd)
        self._index, self._packs = index, packs
        self._held: dict[ObjectId, bytes] = {}

    # Objects

    def sizes(self, identities: Collection[ObjectId]) -> dict[ObjectId, int]:
        """Of those that are stored."""
        return {key: place.size for key, place in self._index.places(identities).items()}

    def has(self, identity: ObjectId) -> bool:
        return bool(self._index.places([identity]))

    def purged(self, identities: Collection[ObjectId]) -> dict[ObjectId, str]:
        """Those that were purged and not stored again, each with a path that it had."""
        absent = set(identities) - self._index.places(identities).keys()
        return {key: path for key in absent if (path := self.name(names.PURGED + key))}

    def is_given_up(self, absent: ObjectId, kind: str | None) -> bool:
        """Whether an object that is wanted as this type, and is not stored, was removed on purpose.
        Only a decision, which wants any type or evidence, can refer to what was dropped."""
        tombstones = [names.PURGED] if kind in ("artifact", None) else []
        tombstones += [names.DROPPED] if kind in ("evidence", None) else []
        return any(self.name(prefix + absent) for prefix in tombstones)

    def size_of(self, identity: ObjectId) -> int:
        return self._place(identity).size

    def type_of(self, identity: ObjectId) -> str:
        return TYPE_NAMES[self._place(identity).code]

    def read(self, identity: ObjectId) -> bytes:
        return next(self.read_many([identity]))

    def read_many(self, identities: Sequence[ObjectId]) -> Iterator[bytes]:
        yield from self._read(self._places(identities))

    def hold(self, content: bytes) -> ObjectId:
        """Lets `read_file` find a file of a tree that is only planned."""
        self._held[identity := encoding.artifact_id(content)] = content
        return identity

    def read_file(self, tree: TreeId, path: str, limit: int) -> bytes:
        """The bytes of a regular file of a tree; none if there is no such file."""
        entry = self.forest.find(tree, path)
        if entry is None or entry.kind not in ("file", "exec"):
            return b""
        if entry.id in self._held:
            return self._held[entry.id]
        if self.size_of(entry.id) > limit:
            raise limits.exceeded(printable(path), limit, "bytes")
        return self.read(entry.id)

    def stream(self, identity: ObjectId, write: Callable[[bytes], object]) -> None:
        """Writes an object's bytes, but none of them unless all are right."""
        place = self._place(identity)
        if place.size <= BATCH_BYTES or not place.is_artifact:
            write(self.read(identity))
        elif self._packs.find_damaged([place], rehash=True):
            raise damaged(identity)
        else:
            self._packs.stream(place, write)

    def load[T: Object](self, identity: ObjectId, expected: type[T]) -> T:
        return self.load_many([identity], expected)[0]

    def load_many[T: Object](self, identities: Sequence[ObjectId], expected: type[T]) -> list[T]:
        places = self._places(identities)
        for place in places:
            if place.is_artifact:
                raise validity.invalid(place.id, "an artifact stands in for an object")
        contents = zip(identities, self._read(places), strict=True)
        return [validity.parse(identity, data, expected) for identity, data in contents]

    def load_by_id[K: ObjectId, T: Object](
        self, identities: Sequence[K], expected: type[T]
    ) -> dict[K, T]:
        return dict(zip(identities, self.load_many(identities, expected), strict=True))

    def state(self, state: StateId) -> State:
        return self.load(state, State)

    def tree_of(self, state: StateId | None) -> TreeId:
        """No state has no files."""
        return self.load(state, State).tree if state else EMPTY_ID

    def parent_of(self, state: StateId) -> StateId | None:
        return next(iter(self.load(state, State).parents), None)

    # Names and listings. Objects are listed oldest first.

    def consistent(self) -> AbstractContextManager[None]:
        """Every question inside is answered as of one commit."""
        return self._index.reading()

    def name(self, name: str) -> str | None:
        return self._index.name(name)

    def names(self, prefix: str) -> dict[str, str]:
        """The names that start with `prefix`, without it."""
        return self._index.names(prefix)

    def own(self, name: str) -> str:
        """What HEAD or the undo checkpoint of this workspace is called."""
        return prefix_of(self.layout) + name

    def head(self) -> StateId:
        """A guest's is the root state until it has one."""
        value = self.name(self.own(names.HEAD))
        if value is None and self.layout.is_guest:
            return StateId(encoding.identify(State(tree=EMPTY_ID)))
        return _named_state(value)

    def heads(self) -> set[StateId]:
        """Of every worktree, removed ones too."""
        guests = self.names(names.WORKTREE).items()
        found = [value for name, value in guests if name.endswith(f"/{names.HEAD}")]
        return set(map(_named_state, [self.name(names.HEAD), *found]))

    def generation(self) -> str:
        return self.name(GENERATION) or ""

    def label(self, label: str) -> StateId | None:
        value = self.name(names.LABEL + label)
        return _named_state(value) if value else None

    def labels(self) -> dict[str, StateId]:
        return cast("dict[str, StateId]", self.names(names.LABEL))

    def listed(self, kind: str) -> list[ObjectId]:
        return self._index.linked(kind)

    def states(self, intent: IntentId | None = None) -> list[StateId]:
        return list(map(StateId, self._index.linked("state", intent)))

    def intents(self) -> list[IntentId]:
        return list(map(IntentId, self._index.linked("intent")))

    def evidence(self, state: StateId | None = None) -> list[EvidenceId]:
        return list(map(EvidenceId, self._index.linked("evidence", state)))

    def decisions(self, subject: ObjectId | None = None) -> list[DecisionId]:
        return list(map(DecisionId, self._index.linked("decision", subject)))

    def judgements(self, state: StateId | None = None) -> list[JudgementId]:
        return list(map(JudgementId, self._index.linked("judgement", state)))

    def starting_with(self, prefix: str, kind: str | None, most: int) -> list[ObjectId]:
        return self._index.starting_with(prefix, kind, most)

    def listings_match(self, catalogued: Mapping[ObjectId, Object]) -> bool:
        """Whether the listings are sound, and hold exactly these objects."""
        return self._index.is_sound() and self._index.links_exactly(catalogued)

    # Work in bulk

    def graph(self, trusted: Container[ObjectId] = (), given_up: Container[ObjectId] = ()) -> Graph:
        """What is `given_up` may be missing, like what was purged or dropped here."""
        from aip.shell.store.graph import Graph
        from aip.shell.store.locator import Locator

        def may_lack(key: ObjectId, kind: str | None) -> bool:
            return (kind == "artifact" and key in given_up) or self.is_given_up(key, kind)

        return Graph(Locator(self._index), self._packs, self.forest, trusted, may_lack)

    def parts_of(self, artifacts: Collection[ObjectId]) -> PartsWalk:
        from aip.shell.store.parts import PartsWalk

        walk = PartsWalk(self._packs.parts, self._index.places)
        for place in self._index.places(artifacts).values():
            if place.is_parted:
                walk.visit(place)
        return walk

    def sweeper(self) -> Sweeper:
        """For a caller who is alone in the store."""
        from aip.shell.store.sweeping import Sweeper

        return Sweeper(self, self._index, self._packs)

    def locate_artifacts(self, identities: Sequence[ObjectId]) -> engine.Artifacts:
        artifacts = engine.Artifacts()
        artifacts.add(self._places(identities))
        artifacts.reach_all()
        self._packs.parts.attach_chunks(artifacts, named(artifacts.parted()))
        return artifacts

    def unpack(
        self,
        root: int,
        jobs: Sequence[tuple[str, Sequence[str], Sequence[int], Sequence[ObjectId]]],
        artifacts: engine.Artifacts,
        *,
        rehash: bool,
        tick: Tick,
    ) -> tuple[str, str, engine.Fault] | None:
        """Creates files below a directory descriptor, as `engine.unpack_files` describes."""
        return engine.unpack_files(self._packs.fd, root, jobs, artifacts, rehash, tick)

    def copy_records(
        self, places: Sequence[RecordPlace], appender: engine.Appender, tick: Tick
    ) -> None:
        appender.copy(self._packs.fd, places, tick)

    # Writing

    def lock_workspace(self) -> WriterLock:
        """For whoever moves this workspace's HEAD or writes its files. Taken before the store's."""
        return WriterLock(self.layout.workspace_lock)

    @contextmanager
    def transaction(self, *, heal: bool = False) -> Iterator[Transaction]:
        """Takes the lock. Everything put is published at the end of the block, or nothing is."""
        with self._lock(), self.locked_transaction(heal=heal) as txn:
            yield txn

    def locked_transaction(self, *, heal: bool = False) -> AbstractContextManager[Transaction]:
        """A transaction for a caller that holds the lock."""
        from aip.shell.store.transaction import begin

        return begin(self.layout, self._index, self._packs, heal=heal)

    def long_transaction(self, *, heal: bool = False) -> AbstractContextManager[Transaction]:
        """One that takes the lock only to publish, so that others can write meanwhile."""
        from aip.shell.store.spool import begin_spooled

        return begin_spooled(self.layout, self._index, self._packs, self._lock(), heal=heal)

    @contextmanager
    def _lock(self) -> Iterator[None]:
        if self.layout.is_read_only():
            raise read_only(self.layout.directory)
        with WriterLock(self.layout.lock):
            if (read_format(self.layout) or FORMAT) < FORMAT:
                # Format 2 only adds to format 1, but its readers must know that.
                files.write_atomically(self.layout.format, b"%d\n" % FORMAT)
            yield

    def _place(self, identity: ObjectId) -> RecordPlace:
        return self._places([identity])[0]

    def _places(self, identities: Sequence[ObjectId]) -> list[RecordPlace]:
        found = self._index.places(identities)
        try:
            return [found[identity] for identity in identities]
        except KeyError as missing:
            gone = self.purged(identities)
            raise purged(set(gone.values())) if gone else damaged(missing.args[0]) from None

    def _read(self, places: Sequence[RecordPlace]) -> Iterator[bytes]:
        for place, data in zip(places, self._packs.read(places), strict=True):
            if data is None:
                raise damaged(place.id)
            yield data


def prefix_of(layout: Layout) -> str:
    """Of the names that are a workspace's own."""
    if not layout.is_guest:
        return ""
    token = files.read_regular(layout.token, 1 << 20, "storage") or b""
    return f"{names.WORKTREE}{token.hex()}/"


def _named_state(value: str | None) -> StateId:
    if not value or len(value) != 64 or not names.is_prefix(value):
        raise AipError("damaged", "HEAD or a label is damaged or missing", REPAIR)
    return StateId(ObjectId(value))

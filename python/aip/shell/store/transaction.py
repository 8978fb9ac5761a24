"""Writes to the store. The order is: append, fsync the pack, commit the index.

Each transaction ends with a note that repeats the names it set, so the packs alone can give back
HEAD and the labels. Bytes past a pack's committed length do not exist.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

import msgspec

from aip.core.errors import AipError
from aip.core.model import encoding, validity
from aip.core.model.objects import TYPE_NAMES, Object, type_name
from aip.shell.store.index import CATALOGUED
from aip.shell.store.store import REPAIR, Store, is_oversized
from aip.shell.system import engine, files
from aip.shell.system.engine import Place
from aip.shell.system.lock import writer_lock
from aip.shell.system.progress import phase, silent

NOTE = 255
RECORD_HEADER = 64
LAST_NOTE = "last-note"
_PACK_BYTES = 1 << 30
_BUFFER_BYTES = 8 << 20
_ROWS = 50_000


class Note(msgspec.Struct):
    """`at` is the note's own position. A stored file may hold another store's pack, and after
    damage its notes would otherwise pass for this store's."""

    names: list[tuple[str, str]]
    at: int


def position(pack: int, offset: int) -> int:
    """A number that grows with every record written."""
    return (pack << 44) + offset


def read_notes(store: Store, records: Iterable[Place]) -> dict[Place, Note]:
    places = [place for place in records if place[1] == NOTE and not is_oversized(place)]
    notes = {}
    for place, data in zip(places, store.read_places(places), strict=True):
        with suppress(ValueError, msgspec.DecodeError):
            note = msgspec.json.decode(data or b"", type=Note)
            if note.at == position(place[2], place[3]):
                notes[place] = note
    return notes


class Transaction:
    """With `heal`, an object counts as stored only if its stored copy is sound."""

    def __init__(self, store: Store, fd: int, pack: int, start: int, heal: bool) -> None:
        self.store = store
        self.appender = engine.Appender(fd, pack, start)
        self.heal = heal
        self.healed: set[str] = set()
        self._fd, self._pack, self._start = fd, pack, start
        self._buffer: dict[str, tuple[int, bytes]] = {}
        self._buffered = 0
        self._roots: set[str] = set()
        self._names: dict[str, str] = {}
        self._catalogued: dict[str, Object] = {}

    def put(self, value: Object) -> str:
        data = encoding.encode(value)
        identity = encoding.object_id(data)
        if isinstance(value, CATALOGUED):
            self.catalogue({identity: validity.parse(identity, data, Object)})
        self._add(identity, type_name(value), data)
        return identity

    def put_artifact(self, content: bytes) -> str:
        identity = encoding.artifact_id(content)
        self._add(identity, "artifact", content)
        return identity

    def put_trees(self, root: str) -> None:
        if root not in self._roots:
            self._roots.add(root)
            for identity, data in self.store.forest.drafts(root).items():
                self._add(identity, "tree", data)

    def catalogue(self, values: Mapping[str, Object]) -> None:
        self._catalogued.update(values)

    def set_name(self, name: str, value: str) -> None:
        self._names[name] = value

    def missing(self, identities: Iterable[str]) -> set[str]:
        wanted = set(identities)
        stored = self.store.index.places(wanted)
        if self.heal:
            for identity in self.store.find_damaged(list(stored.values()), rehash=True):
                del stored[identity]
                self.healed.add(identity)
        return wanted.difference(stored)

    def _add(self, identity: str, kind: str, data: bytes) -> None:
        self._buffer[identity] = (TYPE_NAMES.index(kind), data)
        self._buffered += len(data)
        if self._buffered >= _BUFFER_BYTES:
            self._flush()

    def _flush(self) -> None:
        missing = self.missing(self._buffer)
        records = [
            (bytes.fromhex(key), *item) for key, item in self._buffer.items() if key in missing
        ]
        if records:
            with files.naming(self.store.layout.pack(self._pack)):
                self.appender.add(records, silent)
        self._buffer, self._buffered = {}, 0

    def _seal(self) -> Place | None:
        """Makes the appended records durable, and gives the place of the note that ends them."""
        self._flush()
        if self.appender.end == self._start and not self._names:
            return None
        offset = self.appender.end
        note = msgspec.json.encode(Note(list(self._names.items()), position(self._pack, offset)))
        closer = engine.Appender(self._fd, self._pack, offset)
        with files.naming(self.store.layout.pack(self._pack)):
            closer.add([(bytes.fromhex(encoding.object_id(note)), NOTE, note)], silent)
            if os.fstat(self._fd).st_size > closer.end:
                os.ftruncate(self._fd, closer.end)
            with phase("syncing the pack", bytes=closer.end - self._start):
                files.sync(self._fd)
        return closer.take(1)[0]

    def _commit(self, note: Place) -> None:
        index = self.store.index
        with phase("committing the index"), index.writing():
            while places := self.appender.take(_ROWS):
                index.add_places(places)
            index.add_links(self._catalogued, position(self._pack, self._start))
            index.set_names([*self._names.items(), (LAST_NOTE, describe_note(note))])
            index.set_pack(self._pack, end_of(note))


def end_of(place: Place) -> int:
    return place[3] + RECORD_HEADER + place[4]


def describe_note(note: Place) -> str:
    return " ".join([note[0].hex(), *map(str, note[1:])])


@contextmanager
def transaction(store: Store, *, heal: bool = False) -> Iterator[Transaction]:
    """Takes the lock. Everything put is published at the end of the block, or nothing is."""
    with writer_lock(store.layout.lock), locked_transaction(store, heal=heal) as txn:
        yield txn


@contextmanager
def locked_transaction(store: Store, *, heal: bool = False) -> Iterator[Transaction]:
    """A transaction for a caller that holds the lock."""
    if store.index.was_replaced():
        message = "the store's index was rebuilt while this command ran"
        raise AipError("storage", message, "run the command again")
    pack, start = _choose_pack(store)
    fd = os.open(store.layout.pack(pack), os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        if not start:
            files.sync_directory(store.layout.packs)
        txn = Transaction(store, fd, pack, start, heal)
        try:
            yield txn
            note = txn._seal()
        except BaseException:
            with suppress(OSError):
                os.ftruncate(fd, start)
            raise
        # A commit that reports failure may still have reached the disk, so its records stay.
        if note:
            txn._commit(note)
    finally:
        os.close(fd)


def _choose_pack(store: Store) -> tuple[int, int]:
    """The pack to append to and its committed length. Bytes in doubt are never overwritten."""
    index, layout = store.index, store.layout
    packs = index.packs()
    if packs:
        number, length = packs.popitem()
        size = os.path.getsize(layout.pack(number)) if os.path.exists(layout.pack(number)) else 0
        if size > length and _ends_with_note(store, number, length):
            _refuse_stale_index(store, number, length)
            # A failed commit may linger in SQLite's log, and a later recovery would accept it.
            # This commit replaces it there before its records are dropped.
            with index.writing():
                index.set_names([("reclaimed", os.urandom(8).hex())])
            os.truncate(layout.pack(number), size := length)
        if size == length < _PACK_BYTES:
            return number, length
    number = max([0, *index.packs(), *layout.pack_numbers()]) + 1
    with index.writing():
        index.set_pack(number, 0)
    return number, 0


def _refuse_stale_index(store: Store, pack: int, length: int) -> None:
    """A crash leaves at most one transaction past the committed length. Any more were committed,
    to an index that has since lost its log or been replaced by an older copy."""
    tail = [place for place in engine.survey(store.packs, pack, silent) if place[3] >= length]
    if read_notes(store, tail[:-1]):
        raise AipError("damaged", "the store's index is older than its packs", REPAIR)


def _ends_with_note(store: Store, pack: int, length: int) -> bool:
    """Whether the index's word on where a pack ends is borne out by the pack."""
    try:
        identity, *numbers = (store.index.name(LAST_NOTE) or "").split()
        kind, number, offset, packed, size = map(int, numbers)
        note = (bytes.fromhex(identity), kind, number, offset, packed, size)
    except ValueError:
        return length == 0
    if number != pack:
        return length == 0
    return end_of(note) == length and not store.find_damaged([note], rehash=False)

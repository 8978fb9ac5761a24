"""Writes to the store. The order is: append, fsync the pack, commit the index.

Bytes past a pack's committed length do not exist.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import msgspec

from aip.core.errors import AipError
from aip.core.model import encoding, validity
from aip.core.model.encoding import Encoded
from aip.core.model.ids import ArtifactId, ObjectId
from aip.core.model.objects import Object, type_name
from aip.shell.store.faults import REPAIR
from aip.shell.store.index import Index
from aip.shell.store.layout import Layout
from aip.shell.store.notes import (
    LAST_NOTE,
    RECLAIMED,
    Note,
    describe_place,
    parse_place,
    read_notes,
)
from aip.shell.store.packs import Packs
from aip.shell.store.parts import split_ids
from aip.shell.store.records import CATALOGUED, NOTE_CODE, TYPE_CODES, RecordPlace, named, position
from aip.shell.system import engine, files
from aip.shell.system.progress import phase, silent

_PACK_BYTES = 1 << 30
_BUFFER_BYTES = 8 << 20
_ROWS = 50_000


class Transaction:
    """With `heal`, an object counts as stored only if its stored copy is sound. `appender` is where
    the engine puts the files that it reads."""

    def __init__(self, index: Index, packs: Packs, tail: Tail, *, heal: bool) -> None:
        self.appender = engine.Appender(
            tail.fd, tail.pack, tail.start, partial(_stored_among, index, packs, heal)
        )
        self.heal = heal
        self.healed: set[ObjectId] = set()
        self._index, self._packs, self._tail = index, packs, tail
        self._buffer: dict[ObjectId, tuple[int, bytes]] = {}
        self._buffered = 0
        self._names: dict[str, str] = {}
        self._removed: list[ObjectId] = []
        self._unreferenced: list[ObjectId] = []
        self._catalogued: dict[ObjectId, Object] = {}

    def put(self, value: Object) -> ObjectId:
        encoded = encoding.encoded(value)
        self.put_all([encoded])
        return encoded.id

    def put_all(self, objects: Iterable[Encoded[Any]]) -> None:
        for each in objects:
            if isinstance(each.value, CATALOGUED):
                self.catalogue({each.id: validity.parse(each.id, each.data, Object)})
            self._add(each.id, TYPE_CODES[type_name(each.value)], each.data)

    def put_artifact(self, content: bytes) -> ArtifactId:
        identity = encoding.artifact_id(content)
        self._add(identity, engine.ARTIFACT_CODE, content)
        return identity

    def catalogue(self, values: Mapping[ObjectId, Object]) -> None:
        self._catalogued.update(values)

    def set_name(self, name: str, value: str) -> None:
        """An empty value deletes it."""
        self._names[name] = value

    def remove(self, listed: Iterable[ObjectId], others: Iterable[ObjectId] = ()) -> None:
        """The objects stop being stored. Only the `listed` ones are noted: `repair` can tell that
        nothing refers to the others."""
        self._removed += listed
        self._unreferenced += others

    def missing(self, identities: Iterable[ObjectId]) -> set[ObjectId]:
        wanted = set(identities)
        stored = self._index.places(wanted)
        if self.heal:
            for identity in self._packs.find_damaged(list(stored.values()), rehash=True):
                del stored[identity]
                self.healed.add(identity)
        return wanted.difference(stored)

    def prepare_for_files(self, count: int) -> bool:
        """Tells `appender` what is stored, so that the engine can hash and store a file in one
        read; but only if that pays for so many files. Says whether it did."""
        if self.heal or self._index.estimated_count() > 2 * count:
            return False
        self.appender.skip(self._index.keys())
        return True

    def _add(self, identity: ObjectId, code: int, data: bytes) -> None:
        self._buffer[identity] = (code, data)
        self._buffered += len(data)
        if self._buffered >= _BUFFER_BYTES:
            self.flush()

    def flush(self) -> None:
        missing = self.missing(self._buffer)
        records = [
            (bytes.fromhex(key), code, data)
            for key, (code, data) in self._buffer.items()
            if key in missing
        ]
        if records:
            with files.naming(self._tail.path):
                self.appender.add(records, silent)
        self._buffer, self._buffered = {}, 0

    @property
    def is_empty(self) -> bool:
        pending = (self._buffer, self._names, self._removed, self._unreferenced)
        return not any(pending) and self.appender.end == self._tail.start

    def seal(self, tail: Tail) -> RecordPlace:
        """Makes the records durable, which now lie at `tail`. Gives the note that ends them."""
        offset = tail.start + self.appender.end - self._tail.start
        note = Note(
            names=tuple(self._names.items()),
            at=position(tail.pack, offset),
            removed=tuple(self._removed),
        )
        data, closer = msgspec.json.encode(note), engine.Appender(tail.fd, tail.pack, offset)
        with files.naming(tail.path):
            closer.add([(bytes.fromhex(encoding.object_id(data)), NOTE_CODE, data)], silent)
            if os.fstat(tail.fd).st_size > closer.end:
                os.ftruncate(tail.fd, closer.end)
            with phase("syncing the pack", bytes=closer.end - tail.start):
                files.sync(tail.fd)
        return named(closer.take(1))[0]

    def commit(self, tail: Tail, note: RecordPlace) -> None:
        """One that reports failure may still have reached the disk, so its records must stay."""
        index = self._index
        with phase("committing the index"), index.writing():
            index.remove([*self._removed, *self._unreferenced])
            while places := self.appender.take(_ROWS):
                index.add_places(places, pack=tail.pack, shift=tail.start - self._tail.start)
            index.add_links(self._catalogued, position(tail.pack, tail.start))
            index.set_names([*self._names.items(), (LAST_NOTE, describe_place(note))])
            index.set_pack(tail.pack, note.end)


def _stored_among(index: Index, packs: Packs, heal: bool, keys: bytes) -> set[bytes]:
    """The engine's thread calls this while the transaction's own waits for it."""
    places = list(index.places(split_ids(keys)).values())
    plain = [place for place in places if place.is_artifact and not place.is_parted]
    if heal:
        return {p.key for p, data in zip(plain, packs.read(plain), strict=True) if data is not None}
    return {place.key for place in plain}


class Tail(msgspec.Struct, frozen=True, kw_only=True):
    """An open pack that is appended to, and its committed length."""

    path: str
    fd: int
    pack: int
    start: int

    @contextmanager
    def cut_back_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with suppress(OSError):
                os.ftruncate(self.fd, self.start)
            raise


@contextmanager
def begin(layout: Layout, index: Index, packs: Packs, *, heal: bool) -> Iterator[Transaction]:
    """The caller holds the lock."""
    with open_tail(layout, *choose_pack(layout, index, packs)) as tail:
        txn = Transaction(index, packs, tail, heal=heal)
        with tail.cut_back_on_failure():
            yield txn
            txn.flush()
            if txn.is_empty:
                return
            note = txn.seal(tail)
        txn.commit(tail, note)


@contextmanager
def open_tail(layout: Layout, pack: int, start: int) -> Iterator[Tail]:
    path = layout.pack(pack)
    with files.descriptor(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)) as fd:
        if not start:
            files.sync_directory(layout.packs)
        yield Tail(path=path, fd=fd, pack=pack, start=start)


def choose_pack(
    layout: Layout, index: Index, packs: Packs, *, empty: bool = False
) -> tuple[int, int]:
    """The pack to append to and its committed length. Bytes in doubt are never overwritten."""
    if index.was_replaced():
        raise rebuilt_meanwhile()
    if lengths := index.packs():
        number, length = lengths.popitem()
        size = os.path.getsize(layout.pack(number)) if os.path.exists(layout.pack(number)) else 0
        if size > length and _ends_with_note(index, packs, number, length):
            _refuse_stale_index(packs, number, length)
            # A failed commit may linger in SQLite's log, and a later recovery would accept it.
            # This commit replaces it there before its records are dropped.
            with index.writing():
                index.set_names([(RECLAIMED, os.urandom(8).hex())])
            os.truncate(layout.pack(number), length)
            size = length
        if size == length < _PACK_BYTES and not (empty and length):
            return number, length
    number = max([0, *index.packs(), *layout.pack_numbers()]) + 1
    with index.writing():
        index.set_pack(number, 0)
    return number, 0


def rebuilt_meanwhile() -> AipError:
    message = "the store's index was rebuilt while this command ran"
    return AipError("storage", message, "run the command again")


def _refuse_stale_index(packs: Packs, pack: int, length: int) -> None:
    """A crash leaves at most one transaction past the committed length. Any more were committed,
    to an index that has since lost its log or been replaced by an older copy."""
    beyond = [place for place in packs.survey(pack, silent) if place.offset >= length]
    if read_notes(packs, beyond[:-1]):
        raise AipError("damaged", "the store's index is older than its packs", REPAIR)


def _ends_with_note(index: Index, packs: Packs, pack: int, length: int) -> bool:
    """Whether the index's word on where a pack ends is borne out by the pack."""
    note = parse_place(index.name(LAST_NOTE) or "")
    if note is None or note.pack != pack:
        return length == 0
    return note.end == length and not packs.find_damaged([note], rehash=False)

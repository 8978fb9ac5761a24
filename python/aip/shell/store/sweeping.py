"""Removes objects, and gives back their space. Its caller is alone in the store.

Removal is one transaction. Compaction then empties packs from the oldest on, so that a record is
gone before the note that removed it, and a name before the note that deleted it.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice

from msgspec import Struct

from aip.core.errors import AipError
from aip.core.model.ids import ObjectId
from aip.shell.store import integrity, retention, spool
from aip.shell.store.faults import REPAIR
from aip.shell.store.graph import DAMAGED, INCOMPLETE, MISSING, Graph
from aip.shell.store.index import Index
from aip.shell.store.notes import COMPACT, EMPTIED, UNSWEPT, is_noted, read_notes
from aip.shell.store.packs import Packs
from aip.shell.store.records import RecordPlace
from aip.shell.store.store import Store
from aip.shell.store.transaction import Transaction, choose_pack
from aip.shell.system import files
from aip.shell.system.progress import phase
from aip.shell.system.space import require_space

_NAMES_PER_NOTE = 50_000
_SMALL_PACK = 16 << 20
_PACK_BYTES = 256 << 20
"""Compaction needs about this much room, beyond a pack that it is emptying."""


class Removal(Struct, frozen=True, kw_only=True):
    """Objects to remove although they are listed or referred to, and names to set or, with an empty
    value, to delete."""

    objects: Collection[ObjectId] = ()
    names: Mapping[str, str] = {}


class Marked(Struct, frozen=True, kw_only=True):
    """What a removal leaves `live`, and all that is stored now."""

    removal: Removal
    graph: Graph
    live: Mapping[ObjectId, RecordPlace]
    stored: Mapping[ObjectId, RecordPlace]

    @property
    def dead_bytes(self) -> int:
        return sum(place.bytes_taken for key, place in self.stored.items() if key not in self.live)


class Sweeper:
    def __init__(self, store: Store, index: Index, packs: Packs) -> None:
        self._store, self._layout, self._index, self._packs = store, store.layout, index, packs

    def mark(self, removal: Removal) -> Marked:
        """It changes nothing."""
        store, gone = self._store, set(removal.objects)
        named = {k: v for k, v in {**store.names(""), **removal.names}.items() if v}
        stored = self._index.every_place()
        listed = [key for key, place in stored.items() if place.is_listed and key not in gone]
        graph = store.graph(trusted=gone)
        graph.visit([*listed, *retention.named_objects(store, named)], None)
        live = {key: place for key, place in graph.places().items() if key not in gone}
        return Marked(removal=removal, graph=graph, live=live, stored=stored)

    def is_due(self) -> bool:
        """Whether the packs still have something that was removed."""
        return bool(self._index.name(UNSWEPT))

    def to_free(self, marked: Marked) -> int:
        """About what `compact` would give back."""
        live = self._live_bytes(marked)
        spare = sum(self._size(pack) - live.get(pack, 0) for pack in self._wasteful(marked))
        return max(marked.dead_bytes, spare - self._restated_bytes())

    def check(self, marked: Marked, *, deep: bool) -> None:
        """Nothing is deleted on the word of an index that the packs do not bear out. Unless `deep`,
        they are not read, which is enough while `repair` could still bring everything back."""
        index, graph = self._index, marked.graph
        if not (index.is_sound() and index.lists_everything()):
            raise _index_in_doubt()
        if not index.packs().keys() >= set(self._layout.pack_numbers()):
            raise _index_in_doubt()
        if deep:
            self._compare_with_packs(marked)
        # What `repair` has given up for lost can hide nothing that is of use.
        if set(graph.faults.values()) - {MISSING, INCOMPLETE}:
            hint = "heal, drop or purge what is affected; or `aip repair` gives it up for lost"
            integrity.require_sound(self._store, graph, hint)

    def _compare_with_packs(self, marked: Marked) -> None:
        """Every note lies in a pack that is to be emptied."""
        index, graph = self._index, marked.graph
        unlisted, noted = set[ObjectId](), dict[str, str]()
        for pack in self._wasteful(marked):
            with phase("reading packs") as tick:
                records = self._packs.survey(pack, tick) if self._size(pack) else []
            notes, sound = read_notes(self._packs, records), set(records)
            closed = [place for place in notes if place.end <= index.packs()[pack]]
            if len(closed) < len(notes) - 1:
                raise _index_in_doubt()
            for place in records[: records.index(closed[-1]) + 1] if closed else ():
                if place in notes:
                    noted.update(notes[place].names)
                    unlisted.difference_update(notes[place].removed)
                elif place.id not in marked.stored and (
                    place.is_listed or place.id in graph.faults
                ):
                    unlisted.add(place.id)
            unsound = (key for key, p in marked.live.items() if p.pack == pack and p not in sound)
            graph.faults |= dict.fromkeys(graph.with_wholes(list(unsound)), DAMAGED)
        if unlisted or any((index.name(name) or "") != value for name, value in noted.items()):
            raise _index_in_doubt()

    def remove(self, marked: Marked) -> None:
        removal, dead = marked.removal, marked.stored.keys() - marked.live.keys()
        if not (dead or removal.names):
            return
        with self._index.writing():
            self._index.set_names([(UNSWEPT, "yes")])
        # More than fits one note goes in several. A tombstone must be there before its object goes.
        *first, last = _batches({k: v for k, v in removal.names.items() if v}) or [{}]
        for some in first:
            with self._transaction(some):
                pass
        with self._transaction(last | {k: v for k, v in removal.names.items() if not v}) as txn:
            noted = dead.intersection(removal.objects)
            txn.remove(sorted(noted), dead - noted)

    def compact(self, marked: Marked, *, always: bool = False) -> None:
        """After `remove`. What is listed gets a pack of its own, in order, and so do the names."""
        spool.sweep(self._layout)
        if not (always or self.to_free(marked) or self.is_due()):
            return
        wasteful = self._wasteful(marked)
        moving = sorted(
            (p for p in marked.live.values() if p.pack in wasteful), key=lambda p: p.position
        )
        self._new_pack()
        for some in _batches({k: v for k, v in self._index.names("").items() if is_noted(k)}):
            with self._transaction(some):
                pass
        self._move([place for place in moving if place.is_listed], is_compact=False)
        batch: list[RecordPlace] = []
        emptied = []
        for pack in wasteful:
            batch += [place for place in moving if place.pack == pack and not place.is_listed]
            emptied.append(pack)
            if pack == wasteful[-1] or sum(place.bytes_taken for place in batch) >= _PACK_BYTES:
                self._move(batch, is_compact=True)
                self._delete(emptied)
                batch, emptied = [], []
        self._new_pack()
        with self._index.writing():
            self._index.set_names([(UNSWEPT, "")])
        self._index.shrink()

    def _wasteful(self, marked: Marked) -> list[int]:
        """Every pack but the large ones that hold just what was last compacted into them."""
        live, written = self._live_bytes(marked), self._index.names(COMPACT)
        return [
            pack
            for pack in self._index.packs()
            if live.get(pack, 0) < _SMALL_PACK or written.get(str(pack)) != str(live[pack])
        ]

    def _live_bytes(self, marked: Marked) -> dict[int, int]:
        live: dict[int, int] = {}
        for place in marked.live.values():
            live[place.pack] = live.get(place.pack, 0) + place.bytes_taken
        return live

    def _restated_bytes(self) -> int:
        """At least what the notes of a compaction take."""
        return sum(len(k) + len(v) + 8 for k, v in self._index.names("").items()) + 1024

    def _size(self, pack: int) -> int:
        path = self._layout.pack(pack)
        return os.path.getsize(path) if os.path.exists(path) else 0

    def _move(self, places: Sequence[RecordPlace], *, is_compact: bool) -> None:
        if not places:
            return
        size = sum(place.bytes_taken for place in places)
        require_space(self._layout.packs, [size])
        pack = self._new_pack() if is_compact else None
        with (
            self._transaction({}) as txn,
            phase("compacting", len(places)) as tick,
            files.naming(self._layout.packs),
        ):
            self._store.copy_records(places, txn.appender, tick)
        if pack:
            with self._index.writing():
                self._index.set_names([(f"{COMPACT}{pack}", str(size))])

    def _delete(self, packs: Sequence[int]) -> None:
        """No row leads into them any more."""
        with self._index.writing():
            self._index.set_names((f"{COMPACT}{pack}", EMPTIED) for pack in packs)
        for pack in packs:
            with suppress(FileNotFoundError):
                os.unlink(self._layout.pack(pack))
            files.sync_directory(self._layout.packs)
            with self._index.writing():
                self._index.forget_pack(pack)
                self._index.set_names([(f"{COMPACT}{pack}", "")])

    def _new_pack(self) -> int:
        """The next transaction begins it. A number is never used twice."""
        last, _ = choose_pack(self._layout, self._index, self._packs)
        with self._index.writing():
            self._index.set_pack(number := last + 1, 0)
        return number

    @contextmanager
    def _transaction(self, named: Mapping[str, str]) -> Iterator[Transaction]:
        with self._store.transaction() as txn:
            for name, value in named.items():
                txn.set_name(name, value)
            yield txn


def _batches(named: Mapping[str, str]) -> list[dict[str, str]]:
    rows = iter(named.items())
    return list(iter(lambda: dict(islice(rows, _NAMES_PER_NOTE)), {}))


def _index_in_doubt() -> AipError:
    return AipError(
        "damaged", "nothing was removed: the store's index disagrees with its packs", REPAIR
    )

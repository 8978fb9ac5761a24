"""Rebuilds the index from the packs."""

import os
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from aip.core import names
from aip.core.model import effects
from aip.core.model.ids import ObjectId
from aip.core.results.types import Repair
from aip.shell.store import creation, integrity, retention
from aip.shell.store.faults import MISREAD, translated_errors
from aip.shell.store.graph import Graph
from aip.shell.store.index import Index
from aip.shell.store.layout import Layout
from aip.shell.store.locator import Locator
from aip.shell.store.notes import (
    COMPACT,
    EMPTIED,
    GENERATION,
    LAST_NOTE,
    UNSWEPT,
    describe_place,
    is_noted,
    read_notes,
)
from aip.shell.store.packs import Packs
from aip.shell.store.records import CLASSES, RecordPlace, by_id
from aip.shell.store.store import Store, read_format, store_over
from aip.shell.system.lock import WriterLock
from aip.shell.system.progress import phase

_NOT_THE_FILES_FAULT = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_PROTOCOL,
)


class _Salvage(NamedTuple):
    """What the old index still tells. It has no checksums, so it only fills gaps in the packs."""

    names: dict[str, str]
    packs: dict[int, int]
    listed: set[ObjectId]


def repair(layout: Layout) -> Repair:
    """No byte of a pack is changed, and the old index stands until the new one is complete."""
    with translated_errors():
        read_format(layout)
        os.makedirs(layout.packs, 0o700, exist_ok=True)
        index = Index(None, create=True)
        with store_over(layout, index) as rebuilt, WriterLock(layout.lock):
            with closing(Packs(layout, index.places)) as packs:
                result, unnoted = _Rebuild(rebuilt, index, packs).run()
            _install(index, layout)
            with (
                closing(Index(layout.index)) as installed,
                closing(Packs(layout, installed.places)) as packs,
                Store(layout, installed, packs).locked_transaction() as txn,
            ):
                creation.put_root(txn)
                for name, value in unnoted.items():
                    txn.set_name(name, value)
            creation.mark(layout)
    return result


def _salvage(layout: Layout) -> _Salvage:
    with suppress(sqlite3.Error, *MISREAD), closing(Index(layout.index)) as index:
        if index.is_sound():
            marks = index.names(COMPACT)
            packs = {
                n: length for n, length in index.packs().items() if marks.get(str(n)) != EMPTIED
            }
            return _Salvage(names=index.names(""), packs=packs, listed=index.every_listed())
    return _Salvage(names={}, packs={}, listed=set())


def _install(rebuilt: Index, layout: Layout) -> None:
    """In place if possible, since other commands may have the old index open."""
    try:
        with closing(Index(layout.index)) as index:
            rebuilt.copy_to(index)
            if index.is_sound():
                return
    except (sqlite3.Error, *MISREAD) as cause:
        if getattr(cause, "sqlite_errorcode", 0) & 0xFF in _NOT_THE_FILES_FAULT:
            raise
    _remove(layout.index, f"{layout.index}-wal", f"{layout.index}-shm")
    with closing(Index(layout.index, create=True)) as index:
        rebuilt.copy_to(index)


def _remove(*doomed: str) -> None:
    for path in doomed:
        with suppress(FileNotFoundError):
            os.unlink(path)


def _is_pointer(name: str) -> bool:
    return names.is_own(name, names.HEAD) or name.startswith(
        (names.LABEL, names.REVISION, names.DIRECTORY)
    )


class _Rebuild:
    """Fills an empty index."""

    def __init__(self, store: Store, index: Index, packs: Packs) -> None:
        self._layout, self._index, self._packs = store.layout, index, packs
        self._store, self._old = store, _salvage(store.layout)
        self._has_removed = False

    def run(self) -> tuple[Repair, dict[str, str]]:
        """Also returns the names that no note in the packs sets yet."""
        index, old = self._index, self._old
        with index.writing():
            unreadable = sum(map(self._replay, self._layout.pack_numbers()))
            sizes = index.packs()
            unreadable += sum(max(0, length - sizes.get(n, 0)) for n, length in old.packs.items())
            if self._has_removed:
                index.remove(self._unreferenced())
            places = index.every_place()
            graph = self._walk(places, list(places.values()))
            for identity, value in graph.catalogued.items():
                index.add_links({identity: value}, places[identity].position)
            noted, states = index.names(""), graph.states
            known, lost = dict(noted), set(graph.faults)
            if unreadable:
                # A note may be among the damage, and then the old index knows more than the packs.
                known = (
                    {k: v for k, v in old.names.items() if is_noted(k)}
                    | noted
                    | {k: v for k, v in old.names.items() if v in states}
                )
                lost |= old.listed - places.keys()
            kept = {k: v for k, v in known.items() if v in states or not _is_pointer(k)}
            lost_names = {names.HEAD, *known} - kept.keys()
            if unreadable:
                lost_names |= {
                    k for k, v in old.names.items() if _is_pointer(k) and v not in states
                }
            kept.setdefault(names.HEAD, self._store.states()[-1] if states else effects.ROOT_ID)
            index.forget_names()
            is_intact = old.packs and not (unreadable or lost or self._has_removed)
            generation = old.names.get(GENERATION, "") if is_intact else os.urandom(8).hex()
            unswept = "yes" if self._has_removed else ""
            index.set_names([*kept.items(), (GENERATION, generation), (UNSWEPT, unswept)])
        result = Repair(
            objects=len(places),
            states=len(states),
            head=self._store.head(),
            unreadable_bytes=unreadable,
            lost_objects=sorted(lost),
            lost_names=sorted(lost_names),
            damaged_states=integrity.affected_states(self._store, graph) if graph.faults else {},
        )
        unnoted = kept.items() - noted.items()
        return result, {k: v for k, v in sorted(unnoted) if is_noted(k)}

    def _walk(self, known: Mapping[ObjectId, RecordPlace], roots: Sequence[RecordPlace]) -> Graph:
        store = self._store
        graph = Graph(Locator(self._index, known), self._packs, store.forest, (), store.is_given_up)
        graph.visit([place.id for place in roots if place.is_parted or not place.is_artifact], None)
        return graph

    def _unreferenced(self) -> set[ObjectId]:
        """What was removed left its trees and operations behind, and those may be incomplete."""
        places = self._index.every_place()
        listed = [place for place in places.values() if place.is_listed]
        graph = self._walk(places, listed)
        graph.visit(retention.named_objects(self._store), None)
        return places.keys() - graph.places().keys()

    def _replay(self, pack: int) -> int:
        """Indexes one pack's records and names. Returns how many of its bytes were of no use."""
        index, packs, size = self._index, self._packs, os.path.getsize(self._layout.pack(pack))
        with phase("reading packs") as tick:
            records = packs.survey(pack, tick)
        notes = read_notes(packs, records)
        objects = [place for place in records if place.code in CLASSES]
        objects += [place for place in records if place.is_parted]
        artifacts = [place for place in records if place.is_artifact and not place.is_parted]
        forged = set(packs.find_damaged(artifacts, rehash=True))
        # A record that was healed appears twice under one ID, and only one of the two is bad.
        objects += [
            place
            for place in artifacts
            if place.id not in forged or not packs.find_damaged([place], rehash=True)
        ]
        closed = max((note.end for note in notes), default=0)
        committed = max(closed, self._old.packs.get(pack, 0))
        removals = {key: place.offset for place, note in notes.items() for key in note.removed}
        self._has_removed |= bool(removals)
        index.remove(removals)
        index.add_places([p for p in objects if removals.get(p.id, -1) < p.offset < committed])
        for place, note in notes.items():
            index.set_names([*note.names, (LAST_NOTE, describe_place(place))])
        # Records that no note closes are from a crashed writer, or have lost their note. They count
        # only if all that they refer to is there, so a crash is never reported as a loss.
        tail = [place for place in objects if place.offset >= committed]
        if tail and not self._walk(index.every_place() | by_id(tail), tail).faults:
            index.add_places(tail)
            committed = size
        index.set_pack(pack, min(committed, size))
        if closed != size:
            # The next note must not seem to close what is left of an unfinished transaction.
            index.set_pack(pack + 1, 0)
        return size - sum(place.end - place.offset for place in [*objects, *notes])

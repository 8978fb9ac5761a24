"""Rebuilds the index from the packs."""

import os
import sqlite3
from contextlib import closing, suppress
from typing import NamedTuple

from aip.core import names
from aip.core.model import effects, encoding
from aip.core.model.objects import CLASSES
from aip.core.results.types import Repair
from aip.shell.store import creation, integrity
from aip.shell.store.graph import Graph
from aip.shell.store.index import Index, by_id
from aip.shell.store.layout import Layout
from aip.shell.store.store import MISREAD, Store, read_format, translated_errors
from aip.shell.store.transaction import (
    LAST_NOTE,
    describe_note,
    end_of,
    locked_transaction,
    position,
    read_notes,
)
from aip.shell.system import engine
from aip.shell.system.engine import Place
from aip.shell.system.lock import writer_lock
from aip.shell.system.progress import phase
from aip.shell.workspace import stamps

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
    listed: set[str]


def repair(layout: Layout) -> Repair:
    """No byte of a pack is changed, and the old index stands until the new one is complete."""
    with translated_errors():
        read_format(layout)
        with writer_lock(layout.lock):
            os.makedirs(layout.packs, 0o700, exist_ok=True)
            with closing(Store(layout, Index(None, create=True))) as store:
                result, unnoted = _rebuild(store, _salvage(layout))
                stamps.discard(layout.stamps)
                _install(store.index, layout)
            with (
                closing(Store(layout, Index(layout.index))) as store,
                locked_transaction(store) as txn,
            ):
                creation.put_root(txn)
                for name, value in unnoted.items():
                    txn.set_name(name, value)
            creation.mark(layout)
    return result


def _salvage(layout: Layout) -> _Salvage:
    with suppress(sqlite3.Error, *MISREAD), closing(Index(layout.index)) as index:
        if index.is_sound():
            return _Salvage(index.names(""), index.packs(), {link[2] for link in index.links()})
    return _Salvage({}, {}, set())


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


def _rebuild(store: Store, old: _Salvage) -> tuple[Repair, dict[str, str]]:
    """Fills an empty index. Also returns the names that no note in the packs sets yet."""
    index = store.index
    with index.writing():
        unreadable = sum(_replay(store, pack, old) for pack in store.layout.pack_numbers())
        sizes = index.packs()
        unreadable += sum(max(0, length - sizes.get(n, 0)) for n, length in old.packs.items())
        places = index.every_place()
        graph = Graph(store, places)
        graph.visit([identity for identity, place in places.items() if place[1]], None)
        for identity, value in graph.catalogued.items():
            index.add_links({identity: value}, position(*places[identity][2:4]))
        noted, states = index.names(""), graph.states
        known, lost = dict(noted), set(graph.faults)
        if unreadable:
            # A note may be among the damage, and then the old index knows more than the packs.
            known = old.names | noted | {k: v for k, v in old.names.items() if v in states}
            lost |= old.listed - places.keys()
        kept = {k: v for k, v in known.items() if v in states or not _is_pointer(k)}
        lost_names = {names.HEAD, *known} - kept.keys()
        if unreadable:
            lost_names |= {k for k, v in old.names.items() if _is_pointer(k) and v not in states}
        newest = index.linked("state")[-1] if states else encoding.identify(effects.ROOT)
        head = kept.setdefault(names.HEAD, newest)
        index.forget_names()
        index.set_names(kept.items())
    affected = integrity.affected_states(graph) if graph.faults else {}
    result = Repair(
        len(places), len(states), head, unreadable, sorted(lost), sorted(lost_names), affected
    )
    return result, {k: v for k, v in kept.items() if noted.get(k) != v and k != LAST_NOTE}


def _is_pointer(name: str) -> bool:
    return name == names.HEAD or name.startswith(names.LABEL)


def _replay(store: Store, pack: int, old: _Salvage) -> int:
    """Indexes one pack's records and names. Returns how many of its bytes were of no use."""
    index, size = store.index, os.path.getsize(store.layout.pack(pack))
    with phase("reading packs") as tick:
        records = engine.survey(store.packs, pack, tick)
    notes = read_notes(store, records)
    objects = [place for place in records if place[1] in CLASSES]
    artifacts = [place for place in records if not place[1]]
    forged = set(store.find_damaged(artifacts, rehash=True))
    # A record that was healed appears twice under one ID, and only one of the two is bad.
    objects += [
        place
        for place in artifacts
        if place[0].hex() not in forged or not store.find_damaged([place], rehash=True)
    ]
    closed = max(map(end_of, notes), default=0)
    committed = max(closed, old.packs.get(pack, 0))
    index.add_places([place for place in objects if place[3] < committed])
    tail = [place for place in objects if place[3] >= committed]
    if _is_complete(store, tail):
        index.add_places(tail)
        committed = size
    for place, note in notes.items():
        index.set_names([*note.names, (LAST_NOTE, describe_note(place))])
    index.set_pack(pack, min(committed, size))
    if closed != size:
        # The next note must not seem to close what is left of an unfinished transaction.
        index.set_pack(pack + 1, 0)
    return size - sum(end_of(place) - place[3] for place in [*objects, *notes])


def _is_complete(store: Store, tail: list[Place]) -> bool:
    """Records that no note closes are from a crashed writer, or have lost their note. They count
    only if all that they refer to is there, so a crash is never reported as a loss."""
    if not tail:
        return False
    graph = Graph(store, store.index.every_place() | by_id(tail))
    graph.visit([place[0].hex() for place in tail if place[1]], None)
    return not graph.faults

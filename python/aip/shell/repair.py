"""Rebuilds the index from the packs."""

import os
import sqlite3
from contextlib import closing, suppress

import msgspec

from aip.core import names, validity
from aip.core.errors import AipError
from aip.core.objects import CLASSES, Object
from aip.core.results import Repair
from aip.shell import creation, engine, files, integrity
from aip.shell.engine import Place
from aip.shell.graph import Graph
from aip.shell.index import CATALOGUED, Index
from aip.shell.layout import Layout
from aip.shell.lock import writer_lock
from aip.shell.progress import phase
from aip.shell.store import Store, read_format, translated_errors
from aip.shell.transaction import (
    LAST_NOTE,
    NOTE,
    Note,
    describe_note,
    end_of,
    locked_transaction,
    position,
)


def repair(layout: Layout) -> Repair:
    """No byte of a pack is changed, and the old index stands until the new one is complete."""
    with translated_errors():
        read_format(layout)
        with writer_lock(layout.lock):
            os.makedirs(layout.packs, 0o700, exist_ok=True)
            rebuilt = layout.index + ".new"
            _remove(
                rebuilt, f"{rebuilt}-wal", f"{rebuilt}-shm", f"{rebuilt}-journal", layout.stamps
            )
            with closing(Store(layout, Index(rebuilt, create=True))) as store:
                result = _rebuild(store, _salvaged_names(layout))
            _remove(f"{layout.index}-wal", f"{layout.index}-shm")
            os.replace(rebuilt, layout.index)
            files.sync_directory(layout.directory)
            creation.mark(layout)
    return result


def _remove(*doomed: str) -> None:
    for path in doomed:
        with suppress(FileNotFoundError):
            os.unlink(path)


def _salvaged_names(layout: Layout) -> dict[str, str]:
    with suppress(sqlite3.Error, TypeError), closing(Index(layout.index)) as index:
        return index.names("")
    return {}


def _rebuild(store: Store, salvaged: dict[str, str]) -> Repair:
    index, unreadable = store.index, 0
    replayed: dict[str, str] = {}
    with index.writing():
        for pack in store.layout.pack_numbers():
            with phase("reading packs") as tick:
                records = engine.survey(store.packs, pack, tick)
            size = os.path.getsize(store.layout.pack(pack))
            unreadable += size - sum(end_of(place) - place[3] for place in records)
            replayed |= _replay(store, records)
            index.set_pack(pack, size)
    graph = Graph(store)
    graph.visit([place[0].hex() for place in index.every_place() if place[1]], None)
    states = graph.states
    known = salvaged | replayed if unreadable or not replayed else replayed
    if unreadable:
        # A note may be among the damage, and then the old index knows more than the packs.
        known |= {name: value for name, value in salvaged.items() if value in states}
    pointers = [name for name in known if name == names.HEAD or name.startswith(names.LABEL)]
    lost = [name for name in pointers if known[name] not in states]
    kept = {name: value for name, value in known.items() if name not in lost}
    with index.writing():
        index.set_names(kept.items())
    with locked_transaction(store) as txn:
        root = creation.put_root(txn)
        head = kept.get(names.HEAD) or next(
            reversed([s for s in index.linked("state") if s in states]), root
        )
        for name, value in (kept | {names.HEAD: head}).items():
            if replayed.get(name) != value:
                txn.set_name(name, value)
    return Repair(
        objects=len(index.every_place()),
        states=len(states),
        head=head,
        unreadable_bytes=unreadable,
        lost_objects=sorted(graph.faults),
        lost_names=sorted({*lost, *([] if names.HEAD in kept else [names.HEAD])}),
        damaged_states=integrity.affected_states(graph) if graph.faults else {},
    )


def _replay(store: Store, records: list[Place]) -> dict[str, str]:
    """Indexes one pack's records, and returns the names that its notes set."""
    store.index.add_places([place for place in records if not place[1] or place[1] in CLASSES])
    found: dict[str, str] = {}
    wanted = [
        p for p in records if p[1] == NOTE or issubclass(CLASSES.get(p[1], Object), CATALOGUED)
    ]
    for place, data in zip(wanted, store.read_places(wanted), strict=True):
        identity = place[0].hex()
        with suppress(AipError, msgspec.DecodeError):
            if data and place[1] == NOTE:
                found |= dict(msgspec.json.decode(data, type=Note).names)
                found[LAST_NOTE] = describe_note(place)
            elif data:
                value = validity.parse(identity, data, CLASSES[place[1]])
                store.index.add_links({identity: value}, position(place[2], place[3]))
    return found

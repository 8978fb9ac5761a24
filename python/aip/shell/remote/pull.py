"""Fetches what a remote has and this store lacks, and publishes it once all of it verifies."""

import os
from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from itertools import chain
from typing import BinaryIO

from aip.core import names
from aip.core.errors import AipError, itemize, printable
from aip.core.model.objects import CLASSES, Evidence, State
from aip.core.results.types import Transfer
from aip.shell.places import homes
from aip.shell.remote.remote import Manifest, Remote
from aip.shell.store import integrity
from aip.shell.store.graph import Graph
from aip.shell.store.index import CATALOGUED, Index
from aip.shell.store.layout import Layout
from aip.shell.store.store import Store
from aip.shell.store.transaction import RECORD_HEADER, transaction
from aip.shell.system import engine
from aip.shell.system.engine import Place
from aip.shell.system.progress import phase
from aip.shell.workspace.materialize import require_space

_STAGED = 0
"""No pack of a store has this number."""
_READ_BYTES = 32 << 20
_GAP_BYTES = 64 << 10


class _StagedIndex(Index):
    """The store's index, as it would be with the fetched records."""

    def __init__(self, path: str, staged: dict[str, Place]) -> None:
        super().__init__(path)
        self._staged = staged

    def places(self, identities: Collection[str]) -> dict[str, Place]:
        wanted = set(identities)
        found = {key: self._staged[key] for key in wanted if key in self._staged}
        return found | super().places(wanted.difference(found))

    def scan(self, *, artifacts: bool) -> Iterable[Place]:
        staged = (place for place in self._staged.values() if (place[1] == 0) == artifacts)
        stored = super().scan(artifacts=artifacts)
        return chain(staged, (place for place in stored if place[0].hex() not in self._staged))


def pull(store: Store, url: str) -> Transfer:
    remote = Remote(url, store.layout)
    manifests = remote.manifests()
    if manifests is None:
        raise AipError("remote", f"nothing has been pushed to {printable(remote.name)}")
    with homes.temporary(store.layout.root) as directory:
        layout = Layout(store.layout.root, directory)
        os.mkdir(layout.packs)
        with open(layout.pack(_STAGED), "wb") as file:
            staged = _fetch(store, remote, manifests, file)
        for number in store.layout.pack_numbers():
            os.symlink(store.layout.pack(number), layout.pack(number))
        with closing(Store(layout, _StagedIndex(store.layout.index, staged))) as incoming:
            graph = _verify(incoming, staged, remote)
            offered = {label: state for each in manifests for label, state in each.labels.items()}
            return _publish(store, incoming, graph, offered, remote)


def _fetch(
    store: Store, remote: Remote, manifests: list[Manifest], file: BinaryIO
) -> dict[str, Place]:
    """Reads runs of missing records with one request each, and lays them end to end."""
    offered = {row[0]: (each.pack, row) for each in manifests for row in each.objects}
    for identity in store.index.places(offered):
        del offered[identity]
    require_space(os.path.dirname(file.name), [sum(row[3] for _, row in offered.values())])
    runs: list[tuple[str, int, int]] = []
    staged: dict[str, Place] = {}
    laid = 0
    for pack, (identity, code, offset, length, size) in sorted(
        offered.values(), key=lambda each: (each[0], each[1][2])
    ):
        if not runs or runs[-1][0] != pack or not 0 <= offset - runs[-1][2] <= _GAP_BYTES:
            laid += runs[-1][2] - runs[-1][1] if runs else 0
            runs.append((pack, offset, offset))
        start = runs[-1][1]
        runs[-1] = (pack, start, offset + RECORD_HEADER + length)
        staged[identity] = (
            bytes.fromhex(identity),
            code,
            _STAGED,
            laid + offset - start,
            length,
            size,
        )
    with phase("downloading megabytes", sum(end - start for _, start, end in runs) >> 20) as tick:
        for pack, start, end in runs:
            for at in range(start, end, _READ_BYTES):
                wanted = min(end - at, _READ_BYTES)
                if file.write(remote.read(f"{pack}.pack", at, at + wanted)) != wanted:
                    raise AipError("remote", f"{printable(remote.name)}: {pack}.pack is cut short")
                tick(file.tell() >> 20)
    return staged


class _Unstaged:
    def __init__(self, staged: dict[str, Place]) -> None:
        self._staged = staged

    def __contains__(self, identity: object) -> bool:
        return identity not in self._staged


def _verify(incoming: Store, staged: dict[str, Place], remote: Remote) -> Graph:
    """Only what a state, intent, evidence or decision refers to is taken."""
    graph = Graph(incoming, trusted=_Unstaged(staged))
    roots = [
        k for k, place in staged.items() if place[1] and issubclass(CLASSES[place[1]], CATALOGUED)
    ]
    graph.visit(roots, None, keep_trees=True)
    fetched = [place for place in graph.artifacts.reached() if place[2] == _STAGED]
    graph.finish_audit(engine.Audit(incoming.packs, fetched, True))
    integrity.check_operations(graph)
    if graph.faults:
        headline = f"nothing was pulled: objects from {printable(remote.name)} failed verification"
        lines = [f"{names.short(key)}: {reason}" for key, reason in sorted(graph.faults.items())]
        raise AipError(
            "damaged", itemize(headline, lines), details={"objects": sorted(graph.faults)}
        )
    return graph


def _publish(
    store: Store, incoming: Store, graph: Graph, offered: dict[str, str], remote: Remote
) -> Transfer:
    with transaction(store) as txn:
        reached = graph.places()
        new = txn.missing(reached)
        places = sorted((reached[key] for key in new), key=lambda place: (bool(place[1]), place[3]))
        with phase("storing objects", len(places)) as tick:
            txn.appender.copy(incoming.packs, places, tick)
        arrived = {key: value for key, value in graph.catalogued.items() if key in new}
        txn.catalogue(arrived)
        evidence = sorted(key for key, value in arrived.items() if isinstance(value, Evidence))
        for identity in evidence:
            txn.set_name(names.ORIGIN + identity, remote.name)
        states = sorted(key for key, value in arrived.items() if isinstance(value, State))
        known, taken, labels = (
            {*states, *store.index.linked("state")},
            store.index.names(names.LABEL),
            {},
        )
        for label, state in offered.items():
            with suppress(AipError):
                names.check_label(label)
                if label not in taken and state in known:
                    labels[label] = state
                    txn.set_name(names.LABEL + label, state)
    size = sum(RECORD_HEADER + place[4] for place in places)
    return Transfer(remote.name, len(new), size, states, evidence, labels)

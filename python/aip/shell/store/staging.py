"""A store as it would be with some fetched records, to check them before they count."""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import AbstractContextManager
from itertools import chain

from aip.core.model.ids import ObjectId
from aip.shell.store.index import Index
from aip.shell.store.layout import Layout
from aip.shell.store.records import RecordPlace
from aip.shell.store.store import Store, store_over
from aip.shell.system.engine import PlaceRow

STAGED_PACK = 0
"""No pack of a store has this number."""


class _StagedIndex(Index):
    def __init__(self, path: str, staged: Mapping[ObjectId, RecordPlace]) -> None:
        super().__init__(path)
        self._staged = staged

    def places(self, identities: Collection[ObjectId]) -> dict[ObjectId, RecordPlace]:
        wanted = set(identities)
        found = {key: self._staged[key] for key in wanted if key in self._staged}
        return found | super().places(wanted.difference(found))

    def scan(self, *, artifacts: bool) -> Iterable[PlaceRow]:
        staged = (place for place in self._staged.values() if place.is_artifact == artifacts)
        stored = map(RecordPlace._make, super().scan(artifacts=artifacts))
        return chain(staged, (place for place in stored if place.id not in self._staged))


class Staging:
    """`directory` is an empty one of the caller's. Fetched records go to the file `pack`."""

    def __init__(self, store: Store, directory: str) -> None:
        self._real, self._layout = store.layout, Layout(store.layout.root, f"{directory}/store")
        os.makedirs(self._layout.packs)
        self.pack = self._layout.pack(STAGED_PACK)

    def open(self, staged: Mapping[ObjectId, RecordPlace]) -> AbstractContextManager[Store]:
        for number in self._real.pack_numbers():
            os.symlink(self._real.pack(number), self._layout.pack(number))
        return store_over(self._layout, _StagedIndex(self._real.index, staged))

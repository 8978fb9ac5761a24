"""Finds records for a long walk: by searching the index, or by one scan once that is quicker."""

from collections.abc import Collection, Iterable, Mapping

from aip.core.model.ids import ObjectId
from aip.shell.store.index import Index
from aip.shell.store.records import RecordPlace, by_id
from aip.shell.system.engine import PlaceRow

_SCAN_SHARE = 0.25
"""A walk that has searched for this share of the index's rows is likely to want most of them."""
_FEW_ROWS = 1000
_QUERY_ROWS = 10
"""A query costs about as much as this many more rows."""


class Locator:
    """`known` has places to use before the index's, which is then never scanned."""

    def __init__(self, index: Index, known: Mapping[ObjectId, RecordPlace] | None = None) -> None:
        self._index, self._known = index, known
        self._searched, self._gave_artifacts = 0, known is not None
        self._worth_a_scan = max(_FEW_ROWS, index.estimated_count() * _SCAN_SHARE)

    def objects(self, identities: Collection[ObjectId]) -> dict[ObjectId, RecordPlace]:
        self._searched += len(identities) + _QUERY_ROWS
        if self._known is None and self._searched > self._worth_a_scan:
            self.every_object()
        return self.search(identities)

    def search(self, identities: Collection[ObjectId]) -> dict[ObjectId, RecordPlace]:
        known = self._known or {}
        found = {key: known[key] for key in identities if key in known}
        if len(found) < len(identities):
            found |= self._index.places([key for key in identities if key not in found])
        return found

    def every_object(self) -> Collection[ObjectId]:
        """Takes in the places of all structured objects, and gives their IDs."""
        self._known = by_id(self._index.scan(artifacts=False))
        return self._known

    def every_artifact(self) -> Iterable[PlaceRow]:
        self._gave_artifacts = True
        return self._index.scan(artifacts=True)

    def artifacts_in_bulk(self, wanted: int) -> Iterable[PlaceRow]:
        """Every artifact, the first time that so many are wanted; otherwise none."""
        if self._gave_artifacts or wanted <= self._worth_a_scan:
            return ()
        return self.every_artifact()

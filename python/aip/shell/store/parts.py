"""Reads artifacts that are stored in parts: their record lists pages, and those list chunks."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import batched, chain
from typing import cast

from blake3 import blake3

from aip.core.model.ids import ObjectId
from aip.shell.store.faults import damaged
from aip.shell.store.records import RecordPlace
from aip.shell.system import engine

Locate = Callable[[Collection[ObjectId]], Mapping[ObjectId, RecordPlace]]
Read = Callable[[Sequence[RecordPlace]], Iterator[bytes | None]]

_ID_BYTES = 32
_PAGE_BYTES = 256 * _ID_BYTES
_CHUNK_BYTES = 1 << 20
_SMALLEST_USUAL = 1024
_PAGES_AT_ONCE = 256
_HASHED_BYTES = 1 << 20


class Unsound(Exception):
    """A part is missing or damaged, or the parts do not make up the artifact."""


def split_ids(joined: bytes) -> list[ObjectId]:
    return cast("list[ObjectId]", joined.hex(" ", _ID_BYTES).split())


class Parts:
    def __init__(self, locate: Locate, read: Read) -> None:
        self._locate, self._read = locate, read

    def lists(self, places: Sequence[RecordPlace]) -> list[list[ObjectId]]:
        """What each of these pages, or records of artifacts, names; nothing, if it is unsound."""
        usable = [place for place in places if place.is_parted or place.size <= _PAGE_BYTES]
        read = dict(zip(usable, self._read(usable), strict=True))
        contents = (read.get(place) or b"" for place in places)
        return [[] if len(data) % _ID_BYTES else split_ids(data) for data in contents]

    def chunks(self, artifact: RecordPlace) -> Iterator[list[RecordPlace]]:
        """In order, a good many at a time."""
        [pages], size, count = self.lists([artifact]), 0, 0
        for batch in batched(pages, _PAGES_AT_ONCE, strict=False):
            lists = self.lists(self._places(batch))
            some = self._places([key for page in lists for key in page])
            size, count = size + sum(chunk.size for chunk in some), count + len(some)
            if (
                not all(lists)
                or size > artifact.size
                or count > size // _SMALLEST_USUAL + _PAGES_AT_ONCE
            ):
                raise Unsound
            yield some
        if not pages or size != artifact.size:
            raise Unsound

    def every_chunk(self, artifact: RecordPlace) -> list[RecordPlace]:
        """There is none if it is unsound."""
        with suppress(Unsound):
            return list(chain.from_iterable(self.chunks(artifact)))
        return []

    def attach_chunks(self, artifacts: engine.Artifacts, parted: Sequence[RecordPlace]) -> None:
        """Tells the engine what to make these of."""
        for place in parted:
            if not (chunks := self.every_chunk(place)):
                raise damaged(place.id)
            artifacts.set_chunks(place.key, chunks)

    def content(self, artifact: RecordPlace) -> Iterator[bytes]:
        """Only its end shows that all of it was right."""
        hasher = blake3()
        for some in self.chunks(artifact):
            pending, size = [], 0
            for number, data in enumerate(self._read(some), 1):
                if data is None:
                    raise Unsound
                pending.append(data)
                # One call for many chunks lets BLAKE3 use its widest instructions.
                if (size := size + len(data)) >= _HASHED_BYTES or number == len(some):
                    hasher.update(joined := b"".join(pending))
                    yield joined
                    pending, size = [], 0
        if hasher.digest() != artifact.key:
            raise Unsound

    def _places(self, identities: Sequence[ObjectId]) -> list[RecordPlace]:
        found = self._locate(set(identities))
        is_plain = (
            p.is_artifact and not p.is_parted and p.size <= _CHUNK_BYTES for p in found.values()
        )
        if not (all(is_plain) and found.keys() >= set(identities)):
            raise Unsound
        return [found[key] for key in identities]


class PartsWalk:
    """Finds the parts of many artifacts, and reads each page once however many share it. `places`
    are those of all the pages and chunks, but for the `absent` ones."""

    def __init__(self, parts: Parts, locate: Locate) -> None:
        self.places: dict[ObjectId, RecordPlace] = {}
        self.absent: set[ObjectId] = set()
        self._parts, self._locate = parts, locate
        self._lists: dict[ObjectId, list[ObjectId]] = {}
        self._complete: dict[ObjectId, bool] = {}
        self._new: list[RecordPlace] = []
        self._broken: set[ObjectId] = set()
        self._taken = 0

    def visit(self, artifact: RecordPlace) -> bool:
        """Says whether all its parts are there."""
        if artifact.id not in self._complete:
            self._new.append(artifact)
            pages = self._follow([artifact])
            self._follow([self.places[key] for key in set(pages) - self._lists.keys()])
            self._complete[artifact.id] = self._broken.isdisjoint([artifact.id, *pages])
        return self._complete[artifact.id]

    def known(self, identities: Collection[ObjectId]) -> dict[ObjectId, RecordPlace]:
        return {key: place for key in identities if (place := self.places.get(key))}

    def take_new(self) -> tuple[list[RecordPlace], list[RecordPlace]]:
        """The artifacts and the parts that were found since the last call."""
        new, parts = self._new, list(self.places.values())[self._taken :]
        self._new, self._taken = [], len(self.places)
        return new, parts

    def having(self, parts: Collection[ObjectId]) -> list[ObjectId]:
        """The artifacts that have any of these."""
        if not (found := self.places.keys() & parts):
            return []
        found.update(key for key, listed in self._lists.items() if not found.isdisjoint(listed))
        return [key for key in self._complete if not found.isdisjoint(self._lists[key])]

    def _follow(self, lists: Sequence[RecordPlace]) -> list[ObjectId]:
        """Gives those of the parts that they name which are there."""
        for place, listed in zip(lists, self._parts.lists(lists), strict=True):
            self._lists[place.id] = listed
            if not listed:
                self._broken.add(place.id)
        named = [key for place in lists for key in self._lists[place.id]]
        found = self._locate(set(named) - self.places.keys())
        self.places |= {key: place for key, place in found.items() if place.is_artifact}
        known = self.places.keys()
        self.absent.update(key for key in named if key not in known)
        self._broken.update(p.id for p in lists if not known >= set(self._lists[p.id]))
        return [key for key in named if key in known]

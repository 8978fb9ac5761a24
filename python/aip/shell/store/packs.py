"""Reads and checks records, wherever in the packs the caller says that they lie."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from aip.core.model import encoding, validity
from aip.core.model.ids import ObjectId
from aip.shell.store.faults import damaged
from aip.shell.store.layout import Layout
from aip.shell.store.parts import Locate, Parts, Unsound
from aip.shell.store.records import OVERSIZED, RecordPlace, named
from aip.shell.system import engine
from aip.shell.system.progress import Tick, phase

BATCH_BYTES = 2 << 20
_CHUNKS_AT_ONCE = 100_000


class Packs:
    """`fd` is their directory, as the engine takes it. `locate` finds the parts of artifacts."""

    def __init__(self, layout: Layout, locate: Locate) -> None:
        self._directory, self._locate = layout.packs, locate
        self.fd = os.open(layout.packs, os.O_RDONLY | os.O_DIRECTORY)

    def close(self) -> None:
        os.close(self.fd)

    @property
    def parts(self) -> Parts:
        return Parts(self._locate, self.read_records)

    def read(self, places: Sequence[RecordPlace]) -> Iterator[bytes | None]:
        """Each object's verified bytes, or None if it is damaged."""
        for place, data in zip(places, self.read_records(places), strict=True):
            try:
                yield b"".join(self.parts.content(place)) if place.is_parted else data
            except Unsound:
                yield None

    def read_records(self, places: Sequence[RecordPlace]) -> Iterator[bytes | None]:
        """The same, but for an artifact in parts, the list of its pages."""
        batches: list[list[RecordPlace]] = [[]]
        size = 0
        for place in places:
            if place.is_oversized:
                raise validity.invalid(place.id, OVERSIZED)
            if size >= BATCH_BYTES:
                batches.append([])
                size = 0
            batches[-1].append(place)
            size += place.size
        return chain.from_iterable(self._load_ahead(batches))

    def _load_ahead(self, batches: Sequence[Sequence[RecordPlace]]) -> Iterator[list[bytes | None]]:
        """The next batch is unpacked on another core while the caller works through this one."""
        ready = engine.load_records(self.fd, batches[0], encoding.CONTEXT)
        if len(batches) > 1:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(1) as pool:
                for batch in batches[1:]:
                    coming = pool.submit(engine.load_records, self.fd, batch, encoding.CONTEXT)
                    yield ready
                    ready = coming.result()
        yield ready

    def stream(self, place: RecordPlace, write: Callable[[bytes], object]) -> None:
        if not place.is_parted:
            engine.stream_record(self.fd, place, write)
            return
        try:
            for part in self.parts.content(place):
                write(part)
        except Unsound:
            raise damaged(place.id) from None

    def survey(self, pack: int, tick: Tick) -> list[RecordPlace]:
        """Every sound record of one pack, in order."""
        return named(engine.survey(self.fd, pack, tick))

    def find_damaged(self, places: Sequence[RecordPlace], *, rehash: bool) -> list[ObjectId]:
        """With `rehash`, an artifact in parts is checked as a whole."""
        wholes = self.audit_wholes([p for p in places if rehash and p.is_parted], self._locate)
        audits = chain([engine.Audit(self.fd, places, rehash)], wholes)
        return list(dict.fromkeys(key for audit in audits for key in self.finish_audit(audit)))

    def audit_wholes(self, parted: Sequence[RecordPlace], locate: Locate) -> Iterator[engine.Audit]:
        """Checks that their parts make up these artifacts, so many at a time as bounds the
        memory."""
        parts, count = Parts(locate, self.read_records), 0
        wholes: list[tuple[RecordPlace, list[RecordPlace]]] = []
        for number, place in enumerate(parted, 1):
            chunks = parts.every_chunk(place)
            wholes.append((place, chunks))
            if (count := count + len(chunks)) >= _CHUNKS_AT_ONCE or number == len(parted):
                yield engine.Audit.of_wholes(self.fd, wholes)
                wholes, count = [], 0

    def finish_audit(self, audit: engine.Audit) -> list[ObjectId]:
        """Waits for the IDs of the damaged records."""
        with phase("checking objects", audit.total) as tick:
            faults = audit.wait(tick)
        for _, (_, number) in faults:
            if number not in (0, errno.EIO):
                raise OSError(number, os.strerror(number), self._directory)
        return [ObjectId(key.hex()) for key, _ in faults]

"""Reads the store. One `Store` serves one thread for the length of one call."""

import errno
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain
from typing import TypeVar

from aip.core import limits, names
from aip.core.errors import AipError, Code, itemize, printable
from aip.core.model import encoding, validity
from aip.core.model.objects import TYPE_NAMES, Object, State, Tree
from aip.core.model.trees import Forest
from aip.shell.store.index import Index
from aip.shell.store.layout import FORMAT, Layout
from aip.shell.system import engine, files
from aip.shell.system.engine import Place
from aip.shell.system.progress import phase

T = TypeVar("T", bound=Object)
A = TypeVar("A")
B = TypeVar("B")

REPAIR = "run `aip repair` to rebuild the index from the packs"
HEAL = (
    "`aip object verify --all` lists what is affected, `aip snapshot --rehash` heals whatever "
    "the workspace still has, and `aip repair` mends the index"
)
_MAKE_ROOM = "free some space (`aip clean` removes old copies) and try again"
_NO_ACCESS = "check that this user can write to .aip and its files; if so, run `aip repair`"
_SQLITE_FAULTS: dict[int, tuple[Code, str]] = {
    sqlite3.SQLITE_FULL: ("no-space", _MAKE_ROOM),
    sqlite3.SQLITE_IOERR: ("storage", "check the free space and the system log, and try again"),
    sqlite3.SQLITE_READONLY: ("storage", _NO_ACCESS),
    sqlite3.SQLITE_CANTOPEN: ("storage", _NO_ACCESS),
    sqlite3.SQLITE_BUSY: ("storage", "another program holds it open; try again"),
    sqlite3.SQLITE_PROTOCOL: ("storage", "try again"),
    sqlite3.SQLITE_NOMEM: ("storage", "free some memory; if that is not it, run `aip repair`"),
}
MISREAD = (TypeError, ValueError, LookupError, AttributeError, OverflowError)
"""What a damaged row of the index can lead to. SQLite does not check rows as it reads them."""
_BATCH_BYTES = 2 << 20
OVERSIZED = f"it is over the limit of {limits.OBJECT_BYTES:,} bytes for an object"


def damaged(identity: str) -> AipError:
    message = f"object {names.short(identity)} is damaged or missing"
    return AipError("damaged", message, HEAL, {"id": identity})


def is_oversized(place: Place) -> bool:
    return place[1] != 0 and place[5] > limits.OBJECT_BYTES


@contextmanager
def translated_errors() -> Iterator[None]:
    """No caller of the API sees an `OSError` or a database error."""
    try:
        yield
    except sqlite3.Error as cause:
        number = getattr(cause, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
        code, hint = _SQLITE_FAULTS.get(number, ("damaged", REPAIR))
        message = f"cannot use the store's index: {printable(str(cause))}"
        if number == sqlite3.SQLITE_IOERR:
            # SQLite does not pass on the errno, and reports most failures for lack of space so.
            message += " (the disk is full or failing)"
        raise AipError(code, message, hint) from cause
    except BrokenPipeError:
        raise
    except OSError as cause:
        if cause.errno in (errno.ENOSPC, errno.EDQUOT):
            raise AipError("no-space", files.describe(cause), _MAKE_ROOM) from cause
        if cause.errno == errno.EBADMSG:
            raise AipError("damaged", "a stored record is damaged", HEAL) from cause
        raise AipError("io", files.describe(cause)) from cause


def read_format(layout: Layout) -> int | None:
    """The store's format, or None if that is unreadable. A newer format is refused untouched."""
    content = (files.read_regular(layout.format, 1 << 20, "storage") or b"").strip()
    found = int(content) if content.isdigit() and len(content) < 10 else None
    if found and found > FORMAT:
        message = f"this store has format {found}, and this AIP reads format {FORMAT}"
        raise AipError("unsupported-format", message, "upgrade AIP")
    return found


@contextmanager
def open_store(layout: Layout) -> Iterator["Store"]:
    with translated_errors():
        if read_format(layout) != FORMAT:
            raise AipError("damaged", "the store's format file is damaged or missing", REPAIR)
        if not os.path.exists(layout.index) or not os.path.exists(layout.packs):
            raise AipError("damaged", "the store's index or packs are missing", REPAIR)
        try:
            with closing(Index(layout.index)) as index, closing(Store(layout, index)) as store:
                yield store
        except MISREAD as cause:
            # Checking every row on every read would slow every command, so it is done only now.
            if _index_is_sound(layout):
                raise
            raise AipError("damaged", "the store's index is damaged", REPAIR) from cause


def _index_is_sound(layout: Layout) -> bool:
    with suppress(sqlite3.Error, *MISREAD), closing(Index(layout.index)) as index:
        return index.is_sound() and index.lists_everything()
    return False


def _one_ahead(work: Callable[[A], B], items: Sequence[A]) -> Iterator[B]:
    ready = work(items[0])
    if len(items) > 1:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as pool:
            for item in items[1:]:
                coming = pool.submit(work, item)
                yield ready
                ready = coming.result()
    yield ready


class Store:
    def __init__(self, layout: Layout, index: Index) -> None:
        self.layout = layout
        self.index = index
        self.packs = os.open(layout.packs, os.O_RDONLY | os.O_DIRECTORY)
        self.forest = Forest(lambda identities: self.load_many(identities, Tree))

    def close(self) -> None:
        self.forest.forget()
        os.close(self.packs)
        self.index.close()

    def places(self, identities: Sequence[str]) -> list[Place]:
        found = self.index.places(identities)
        try:
            return [found[identity] for identity in identities]
        except KeyError as missing:
            raise damaged(missing.args[0]) from None

    def type_of(self, identity: str) -> str:
        return TYPE_NAMES[self.places([identity])[0][1]]

    def read_places(self, places: Sequence[Place]) -> Iterator[bytes | None]:
        """Each record's verified bytes, or None if it is damaged. Holds two batches at a time:
        the next is unpacked on another core while the caller works through this one."""
        batches: list[list[Place]] = [[]]
        size = 0
        for place in places:
            if is_oversized(place):
                raise validity.invalid(place[0].hex(), OVERSIZED)
            if size >= _BATCH_BYTES:
                batches.append([])
                size = 0
            batches[-1].append(place)
            size += place[5]
        load = partial(engine.load_records, self.packs, context=encoding.CONTEXT)
        return chain.from_iterable(_one_ahead(load, batches))

    def read_many(self, identities: Sequence[str], *, structured: bool = False) -> Iterator[bytes]:
        places = self.places(identities)
        for place in places if structured else ():
            if not place[1]:
                raise validity.invalid(place[0].hex(), "an artifact stands in for an object")
        for identity, data in zip(identities, self.read_places(places), strict=True):
            if data is None:
                raise damaged(identity)
            yield data

    def read(self, identity: str) -> bytes:
        return next(self.read_many([identity]))

    def read_file(self, tree: str, path: str, limit: int) -> bytes:
        """The bytes of a regular file of a tree; none if there is no such file."""
        entry = self.forest.find(tree, path)
        if entry is None or entry.kind not in ("file", "exec"):
            return b""
        if self.places([entry.id])[0][5] > limit:
            raise limits.exceeded(printable(path), limit, "bytes")
        return self.read(entry.id)

    def load_many(self, identities: Sequence[str], expected: type[T]) -> list[T]:
        contents = zip(identities, self.read_many(identities, structured=True), strict=True)
        return [validity.parse(identity, data, expected) for identity, data in contents]

    def load(self, identity: str, expected: type[T]) -> T:
        return self.load_many([identity], expected)[0]

    def find_damaged(self, places: Sequence[Place], *, rehash: bool) -> list[str]:
        return self.finish_audit(engine.Audit(self.packs, places, rehash))

    def finish_audit(self, audit: engine.Audit) -> list[str]:
        """Waits for the IDs of the damaged records."""
        with phase("checking objects", audit.total) as tick:
            faults = audit.wait(tick)
        for _, (_, number) in faults:
            if number not in (0, errno.EIO):
                raise OSError(number, os.strerror(number), self.layout.packs)
        return [identity.hex() for identity, _ in faults]

    def stream(self, identity: str, write: Callable[[bytes], object]) -> None:
        """Writes an object's bytes, but none of them unless all are right."""
        [place] = self.places([identity])
        if place[5] <= _BATCH_BYTES or place[1]:
            write(self.read(identity))
        elif self.find_damaged([place], rehash=True):
            raise damaged(identity)
        else:
            engine.stream_record(self.packs, place, write)

    def head(self) -> str:
        return self._named_state(self.index.name(names.HEAD))

    def _named_state(self, value: str | None) -> str:
        if not value or len(value) != 64 or not names.is_prefix(value):
            raise AipError("damaged", "HEAD or a label is damaged or missing", REPAIR)
        return value

    def tree_of(self, state: str) -> str:
        return self.load(state, State).tree

    def parent_of(self, state: str) -> str | None:
        return next(iter(self.load(state, State).parents), None)

    def resolve(self, reference: str, kind: str | None = "state") -> str:
        """The ID that a prefix names among objects of a type; for states also HEAD, labels, ~N."""
        stateful = kind in ("state", None)
        name, steps = names.split_ancestry(reference) if stateful else (reference, 0)
        identity = self._resolve_name(name, "state" if steps else kind, stateful)
        for climbed in range(steps):
            parent = self.parent_of(identity)
            if parent is None:
                message = f"{printable(reference)} does not exist: history ends at ~{climbed}"
                raise AipError("not-found", message)
            identity = parent
        return identity

    def _resolve_name(self, name: str, kind: str | None, stateful: bool) -> str:
        if stateful and name == names.HEAD:
            return self.head()
        shown, is_prefix = printable(name[:80]), names.is_prefix(name.lower())
        found = set(self.index.starting_with(name.lower(), kind, 10) if is_prefix else ())
        if stateful and name.isprintable() and (label := self.index.name(names.LABEL + name)):
            found.add(self._named_state(label))
        if len(found) == 1:
            return found.pop()
        if found:
            message = itemize(f"'{shown}' could mean any of", sorted(found))
            raise AipError("ambiguous-id", message, "give more digits", {"ids": sorted(found)})
        if is_prefix and (other := self.index.starting_with(name.lower(), None, 1)):
            message = f"'{shown}' is of type {self.type_of(other[0])}, not {kind}"
            raise AipError("wrong-type", message)
        listing = {"state": "history", "intent": "intent list", "evidence": "evidence list"}
        hint = f"`aip {listing[kind]}` lists them" if kind in listing else None
        message = f"no {kind or 'object'} is named '{shown}'"
        if not is_prefix:
            message += " (an ID needs at least 4 hex digits)"
        raise AipError("not-found", message, hint)

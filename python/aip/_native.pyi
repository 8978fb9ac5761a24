"""The private extension. Batches run in parallel without the GIL, and call `tick` with the count
of finished items every 50 ms; an exception from it, or from a signal handler, stops the batch."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, Self, final

__all__ = [
    "ARTIFACT_CODE",
    "LARGEST_PART",
    "LINK_MODE",
    "OPENING",
    "PARTED_CODE",
    "RECORD_HEADER",
    "STAMP_BYTES",
    "STAMP_LINKED",
    "STAMP_NOT_FOR_GROUP",
    "STAMP_NOT_FOR_OTHERS",
    "STAMP_ODDLY_EXECUTABLE",
    "STAMP_TRUSTED",
    "WRITING_PACK",
    "Appender",
    "Artifacts",
    "Audit",
    "Capture",
    "Check",
    "Clock",
    "add_watches",
    "checksum",
    "list_dirs",
    "load_records",
    "open_dir",
    "pack_name",
    "read_files",
    "rename",
    "stream_record",
    "survey",
    "sweep_files",
    "try_remove",
    "unlisted",
    "unpack_files",
]

type _Tick = Callable[[int], None]
type _Fault = tuple[str, int]
type _Place = tuple[bytes, int, int, int, int, int]

ARTIFACT_CODE: Final[int]
"""The type code of the one kind of record whose ID is the plain BLAKE3 of its bytes."""
PARTED_CODE: Final[int]
"""That of an artifact in parts, whose record unpacks to the list of its pages."""
RECORD_HEADER: Final[int]
STAMP_BYTES: Final[int]
STAMP_TRUSTED: Final[int]
STAMP_LINKED: Final[int]
STAMP_NOT_FOR_GROUP: Final[int]
STAMP_NOT_FOR_OTHERS: Final[int]
STAMP_ODDLY_EXECUTABLE: Final[int]
"""Flags in a stamp's first byte: any later write will change it; the file has other names; its
group, or others, cannot read it; somebody may run it, but not its owner."""
LARGEST_PART: Final[int]
LINK_MODE: Final[int]
OPENING: Final[str]
WRITING_PACK: Final[str]
"""Calls that a fault may name."""

def pack_name(number: int) -> str: ...
def open_dir(root: int, path: str) -> int:
    """A new descriptor for a directory below `root`, reached without following any link."""

def add_watches(inotify: int, paths: list[str], mask: int) -> list[int]:
    """Each directory's handle, or its errno negated."""

def sweep_files(directory: int, remove: bool, measure: bool) -> tuple[int, list[bytes]]:
    """Removes or measures all that a directory holds but its subdirectories. Gives the space that
    this took, and their names."""

def try_remove(path: str) -> bool:
    """Removes a directory, or stops at the first fault. It follows no link, but enters mounts."""

def rename(source: tuple[int, bytes], target: tuple[int, bytes], exchange: bool) -> None:
    """Swaps two names, each given with its directory; or else renames unless the target exists."""

def checksum(data: bytes, start: int) -> bytes: ...

@final
class Clock:
    """The "now" of a filesystem, read from a file that was just touched on it."""

    def __new__(cls, touched: int) -> Self: ...
    @property
    def filesystem(self) -> str: ...

@final
class Check:
    """A stat pass over cached directories: (own stamp, NUL-terminated names, their stamps, ...)."""

    def __new__(
        cls, root: int, paths: Sequence[str], cached: Sequence[tuple[bytes, bytes, bytes, Any, Any]]
    ) -> Self: ...
    def wait(self, tick: _Tick) -> list[tuple[int, bool, list[tuple[int, str]]]]:
        """Each stale directory's number, whether its own stamp is stale, and its stale files."""

def list_dirs(
    root: int, paths: Sequence[str], clock: Clock | None, tick: _Tick
) -> list[tuple[tuple[bytes, list[bytes]], _Fault | None]]:
    """Each directory's stamp, and its files, directories, links and the rest, NUL-terminated."""

def unlisted(groups: Sequence[tuple[bytes, bytes]], listing: bytes) -> bytes:
    """Each group is a prefix and names. Gives those, prefixed, that the listing lacks. Every name
    ends with a NUL."""

def read_files(
    root: int,
    jobs: Sequence[tuple[str, Sequence[str]]],
    clock: Clock | None,
    appender: Appender | None,
    tick: _Tick,
) -> list[tuple[bytes, list[Any], list[Any], list[int], list[tuple[int, _Fault]]]]:
    """For each directory and names: stamps, kinds, hashes, sizes, and faults by file number."""

@final
class Appender:
    """Appends records to a pack, each ID once. Of a large file's parts it leaves out those that
    `stored_among` gives for their joined IDs. Any thread may call that."""

    def __new__(
        cls, fd: int, pack: int, end: int, stored_among: Callable[[bytes], set[bytes]] | None = None
    ) -> Self: ...
    @property
    def end(self) -> int: ...
    def skip(self, ids: Sequence[bytes]) -> None:
        """Treat these IDs as already written."""

    def add(self, records: Sequence[tuple[bytes, int, bytes]], tick: _Tick) -> None: ...
    def copy(self, packs: int, places: Sequence[_Place], tick: _Tick) -> None:
        """Append records from other packs without unpacking them."""

    def take(self, most: int) -> list[_Place]:
        """Hand over the places of appended records, lowest ID first."""

@final
class Audit:
    """Checks records in the background, until it is dropped."""

    def __new__(cls, packs: int, places: Sequence[_Place], rehash: bool) -> Self: ...
    @staticmethod
    def of_wholes(packs: int, wholes: Sequence[tuple[_Place, Sequence[_Place]]]) -> Audit:
        """Checks that each artifact is what these chunks make up."""

    @property
    def total(self) -> int: ...
    def wait(self, tick: _Tick) -> list[tuple[bytes, _Fault]]:
        """The records that fail their checksum or, with `rehash`, do not unpack to their ID."""

@final
class Artifacts:
    """The places of artifacts, and which of them have been reached."""

    def __new__(cls) -> Self: ...
    def add(self, places: Iterable[_Place]) -> None:
        """Passes over other types, and IDs that it has."""

    def reach(self, ids: Sequence[str]) -> list[int | None]:
        """Their sizes, or None for one that it lacks."""

    def reach_all(self) -> int:
        """How many there are."""

    def reached(self) -> list[_Place]: ...
    def parted(self) -> list[_Place]:
        """Those reached that are in parts."""

    def set_chunks(self, id: bytes, chunks: Sequence[_Place]) -> None:
        """What `unpack_files` makes such an artifact of."""

    def audit(self, packs: int, rehash: bool) -> Audit:
        """Starts to check those reached since the last audit."""

def load_records(packs: int, places: Sequence[_Place], context: str) -> list[bytes | None]:
    """The bytes of each record, or None unless they hash to its ID. But for artifacts, that hash
    is in BLAKE3's key derivation mode, with `context`."""

def stream_record(packs: int, place: _Place, write: Callable[[bytes], object]) -> None: ...
def unpack_files(
    packs: int,
    root: int,
    jobs: Sequence[tuple[str, Sequence[str], Sequence[int], Sequence[str]]],
    artifacts: Artifacts,
    rehash: bool,
    tick: _Tick,
) -> tuple[str, str, _Fault] | None:
    """In each directory, which it makes, creates the names with their modes (or `LINK_MODE`) and
    IDs. Returns the first fault."""

def survey(packs: int, pack: int, tick: _Tick) -> list[_Place]:
    """Every sound record of a pack, in order."""

@final
class Capture:
    """Keeps the first `head` and the last `tail` bytes of each pipe; stops past `cap`."""

    def __new__(cls, fds: Sequence[int], head: int, tail: int, cap: int | None) -> Self: ...
    @property
    def closed(self) -> bool: ...
    @property
    def over_cap(self) -> bool: ...
    def pump(self, seconds: float) -> None:
        """Read until every pipe closes, one passes the cap, or the time is up."""

    def streams(self) -> list[tuple[bytes, bytes, int]]:
        """Each pipe's head, tail and true length."""

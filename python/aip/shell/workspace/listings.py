"""A directory as the stamp cache holds it, in the form that the engine and `marshal` read."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from aip.shell.system.engine import STAMP_BYTES, STAMP_LINKED, STAMP_TRUSTED

CachedDirectory = tuple[bytes, bytes, bytes, bytes]
"""Its stamp, its files' NUL-terminated names, their stamps, and its subdirectories' names."""

UNTRUSTED = bytes(STAMP_BYTES)
UNKNOWN: CachedDirectory = (UNTRUSTED, b"", b"", b"")


class Listing(Struct, frozen=True):
    """What a directory holds now, by type, as NUL-terminated names."""

    files: bytes = b""
    subdirectories: bytes = b""
    links: bytes = b""
    specials: bytes = b""


def cached(
    own: bytes, names: Sequence[str], stamps: bytes, subdirectories: Iterable[str]
) -> CachedDirectory:
    return own, joined(names), stamps, joined(sorted(subdirectories))


def split(names: bytes) -> list[str]:
    return names.decode(errors="surrogateescape").split("\0")[:-1]


def joined(names: Sequence[str]) -> bytes:
    return "\0".join([*names, ""]).encode()


def stamp_at(number: int) -> slice:
    return slice(number * STAMP_BYTES, (number + 1) * STAMP_BYTES)


def flags(stamps: bytes) -> bytes:
    """The first byte of each stamp."""
    return stamps[::STAMP_BYTES]


def linked(stamps: bytes) -> list[int]:
    """The numbers of the files that have other names."""
    found = flags(stamps)
    if max(found, default=0) < STAMP_LINKED:
        return []
    return [number for number, flag in enumerate(found) if flag & STAMP_LINKED]


def is_settled(directory: CachedDirectory) -> bool:
    """Whether any change to it must pass through its own path, where a watcher would see it."""
    own, _, stamps, _ = directory
    return set(flags(own + stamps)) == {STAMP_TRUSTED}


def is_empty(directory: CachedDirectory) -> bool:
    _, names, _, subdirectories = directory
    return not names and not subdirectories

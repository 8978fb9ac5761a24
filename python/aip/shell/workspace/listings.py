"""A directory as the stamp cache holds it, in the form that the engine and `marshal` read."""

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from aip.shell.system.engine import (
    STAMP_BYTES,
    STAMP_LINKED,
    STAMP_NOT_FOR_GROUP,
    STAMP_NOT_FOR_OTHERS,
    STAMP_ODDLY_EXECUTABLE,
    STAMP_TRUSTED,
)

CachedDirectory = tuple[bytes, bytes, bytes, bytes, bytes]
"""Its stamp, its files' NUL-terminated names, their stamps, its subdirectories' names, and the
marked names that are left out. Those that Git was not asked about start with "/"."""

LEFT_OUT = 4
UNTRUSTED = bytes(STAMP_BYTES)
UNKNOWN: CachedDirectory = (UNTRUSTED, b"", b"", b"", b"")


class Listing(Struct, frozen=True):
    """What a directory holds now, by type, as NUL-terminated names."""

    files: bytes = b""
    subdirectories: bytes = b""
    links: bytes = b""
    specials: bytes = b""

    def holds(self, name: bytes) -> bool:
        groups = b"\0" + self.files + self.subdirectories + self.links
        return b"\0" + name + b"\0" in groups

    @property
    def count(self) -> int:
        return (self.files + self.subdirectories + self.links + self.specials).count(0)

    def marked(self) -> list[str]:
        return split(
            self.files + self.links + self.specials + self.subdirectories.replace(b"\0", b"/\0")
        )


class Names(Struct, frozen=True, kw_only=True):
    """The part of a listing that a scan observes. `links` are also among `files`."""

    files: Sequence[str] = ()
    subdirectories: Sequence[str] = ()
    links: Sequence[str] = ()
    specials: Sequence[str] = ()

    @property
    def count(self) -> int:
        return len(self.files) + len(self.subdirectories) + len(self.specials)

    def marked(self) -> list[str]:
        return [*self.files, *self.specials, *(name + "/" for name in self.subdirectories)]

    def without(self, marked: Collection[str]) -> Names:
        if not marked:
            return self
        return Names(
            files=[name for name in self.files if name not in marked],
            subdirectories=[name for name in self.subdirectories if name + "/" not in marked],
            links=[name for name in self.links if name not in marked],
            specials=[name for name in self.specials if name not in marked],
        )


def cached(
    own: bytes, names: Sequence[str], stamps: bytes, subdirectories: Iterable[str]
) -> CachedDirectory:
    return own, joined(names), stamps, joined(sorted(subdirectories)), b""


def split(names: bytes) -> list[str]:
    return names.decode(errors="surrogateescape").split("\0")[:-1]


def joined(names: Sequence[str]) -> bytes:
    return "\0".join([*names, ""]).encode(errors="surrogateescape")


def stamp_at(number: int) -> slice:
    return slice(number * STAMP_BYTES, (number + 1) * STAMP_BYTES)


def observed_in(directory: CachedDirectory) -> list[str]:
    """Marked names."""
    _, names, _, subdirectories, _ = directory
    return split(names + subdirectories.replace(b"\0", b"/\0"))


def ignored_in(directory: CachedDirectory) -> list[str]:
    *_, ignored = directory
    return split(ignored)


def left_out_of(directory: CachedDirectory) -> list[str]:
    """Marked names, whoever's rule it was."""
    return [name.removeprefix("/") for name in ignored_in(directory)]


def holds_project(directory: CachedDirectory) -> bool:
    """Whether it has Git's data or a store."""
    *_, left_out = directory
    return any(name in left_out for name in (b"/.git\0", b"/.git/\0", b"/.aip/\0"))


def denied(flag: int) -> int:
    """The permissions that a file with this flag byte withholds."""
    group = 0o070 if flag & STAMP_NOT_FOR_GROUP else 0
    return group | (0o007 if flag & STAMP_NOT_FOR_OTHERS else 0)


def flags(stamps: bytes) -> bytes:
    """The first byte of each stamp."""
    return stamps[::STAMP_BYTES]


def linked(stamps: bytes) -> list[int]:
    """The numbers of the files that have other names."""
    found = flags(stamps)
    if not any(flag & STAMP_LINKED for flag in set(found)):
        return []
    return [number for number, flag in enumerate(found) if flag & STAMP_LINKED]


def oddly_executable(directory: CachedDirectory) -> list[str]:
    """The files that may be so for AIP, and not for Git, which asks the owner's bit alone."""
    _, names, stamps, _, _ = directory
    wanted, found = STAMP_TRUSTED | STAMP_ODDLY_EXECUTABLE, flags(stamps)
    if all(flag & wanted == STAMP_TRUSTED for flag in set(found)):
        return []
    return [
        name
        for name, flag in zip(split(names), found, strict=True)
        if flag & wanted != STAMP_TRUSTED
    ]


def files_in(directory: CachedDirectory) -> list[str]:
    _, names, _, _, _ = directory
    return split(names)


def is_settled(directory: CachedDirectory) -> bool:
    """Whether any change to it must pass through its own path, where a watcher would see it."""
    own, _, stamps, _, _ = directory
    wanted = STAMP_TRUSTED | STAMP_LINKED
    return all(flag & wanted == STAMP_TRUSTED for flag in set(flags(own + stamps)))


def is_empty(directory: CachedDirectory) -> bool:
    _, names, _, subdirectories, _ = directory
    return not names and not subdirectories


def is_plain(directory: CachedDirectory) -> bool:
    """Whether it holds something, and nothing that is left out."""
    _, names, _, subdirectories, left_out = directory
    return not left_out and bool(names or subdirectories)

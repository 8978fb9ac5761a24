"""The working state of one scan. Revising the cache in place keeps its cost to what changed."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from aip.core import paths
from aip.core.errors import storable
from aip.core.model.objects import Entry
from aip.core.workspace.observation import Scope
from aip.shell.system.engine import STAMP_BYTES
from aip.shell.workspace import listings
from aip.shell.workspace.listings import (
    UNKNOWN,
    UNTRUSTED,
    CachedDirectory,
    Listing,
    joined,
    split,
    stamp_at,
)


class Unread(Struct, frozen=True):
    """Files of one directory, by their numbers among its cached names."""

    numbers: list[int]
    names: list[str]


class Ledger:
    """The cached directories as revised so far, and what is left to read."""

    def __init__(self, directories: Mapping[str, CachedDirectory], scope: Scope) -> None:
        self.scope = scope
        self.directories = dict(directories)
        self.edits: dict[str, dict[str, Entry | None]] = {}
        self.unread: dict[str, Unread] = {}
        self.links: list[str] = []
        self.specials: list[str] = []
        self.misnamed: list[str] = []
        self.new_hard_link = False

    @property
    def unread_count(self) -> int:
        return sum(len(unread.names) for unread in self.unread.values())

    def stale(self, path: str, files: Sequence[tuple[int, str]]) -> None:
        if files:
            self.unread[path] = Unread([number for number, _ in files], [name for _, name in files])

    def listed(self, path: str, own: bytes, listing: Listing) -> list[str]:
        """Takes in a directory's listing, and returns the subdirectories that are new."""
        files = self._observed(path, listing.files, directories=False)
        subdirectories = self._observed(path, listing.subdirectories, directories=True)
        links = self._observed(path, listing.links, directories=False)
        specials = self._observed(path, listing.specials, directories=False)
        self.links += [paths.join(path, name) for name in links]
        self.specials += [paths.join(path, name) for name in specials]
        _, names, stamps, below = self.directories.get(path, UNKNOWN)
        added = [*files, *links]
        if names:
            old, present = split(names), set(added)
            added = list(present.difference(old))
            if len(present) - len(added) != len(old):
                names, stamps = self._drop_files(path, old, stamps, present)
        if added:
            added.sort()
            unread, known = self.unread.setdefault(path, Unread([], [])), len(stamps) // STAMP_BYTES
            unread.numbers.extend(range(known, known + len(added)))
            unread.names.extend(added)
            names, stamps = names + joined(added), stamps + UNTRUSTED * len(added)
        self.directories[path] = (own, names, stamps, joined(sorted(subdirectories)))
        before = set(split(below))
        self._drop_directories(path, before.difference(subdirectories))
        return [paths.join(path, name) for name in subdirectories if name not in before]

    def vanished(self, path: str) -> None:
        self.listed(path, UNTRUSTED, Listing())

    def read(self, path: str, stamps: bytes, entries: Iterable[Entry], gone: Sequence[int]) -> None:
        """Takes in the unread files of a directory; those numbered in `gone` had just vanished."""
        unread = self.unread[path]
        own, names, old, subdirectories = self.directories[path]
        edits = self.edits.setdefault(path, {})
        edits.update(zip(unread.names, entries, strict=True))
        edits.update((unread.names[number], None) for number in gone)
        if linked := {unread.numbers[at] for at in listings.linked(stamps)}:
            self.new_hard_link |= not linked.issubset(listings.linked(old))
        if len(stamps) != len(old):
            revised = bytearray(old)
            for at, number in enumerate(unread.numbers):
                revised[stamp_at(number)] = stamps[stamp_at(at)]
            stamps = bytes(revised)
        self.directories[path] = (UNTRUSTED if gone else own, names, stamps, subdirectories)

    def _observed(self, path: str, group: bytes, *, directories: bool) -> Sequence[str]:
        if not group:
            return ()
        names = self.scope.observed(path, split(group), directories=directories)
        if not group.isascii():
            self.misnamed += [paths.join(path, name) for name in names if storable(name) != name]
            names = [name for name in names if storable(name) == name]
        if names:
            paths.check_limits(paths.join(path, max(names, key=len)))
        return names

    def _drop_files(
        self, path: str, old: Sequence[str], stamps: bytes, present: set[str]
    ) -> tuple[bytes, bytes]:
        self.edits[path] = dict.fromkeys(set(old) - present)
        staying = [number for number, name in enumerate(old) if name in present]
        kept = [old[number] for number in staying]
        stale = set(self.unread.pop(path, Unread([], [])).names)
        self.stale(path, [(number, name) for number, name in enumerate(kept) if name in stale])
        return joined(kept), b"".join([stamps[stamp_at(number)] for number in staying])

    def _drop_directories(self, parent: str, names: set[str]) -> None:
        pending = [paths.join(parent, name) for name in names]
        while pending:
            path = pending.pop()
            _, files, _, subdirectories = self.directories.pop(path)
            self.unread.pop(path, None)
            self.edits[path] = dict.fromkeys(split(files))
            pending += [paths.join(path, name) for name in split(subdirectories)]

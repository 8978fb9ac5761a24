"""The working state of one scan. Revising the cache in place keeps its cost to what changed."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from aip.core import paths
from aip.core.model.objects import Entry
from aip.shell.system.engine import STAMP_BYTES
from aip.shell.workspace import listings
from aip.shell.workspace.listings import (
    UNKNOWN,
    UNTRUSTED,
    Names,
    joined,
    split,
    stamp_at,
)
from aip.shell.workspace.stamps import StampCache


class Unread(Struct, frozen=True):
    """Files of one directory, by their numbers among its cached names."""

    numbers: list[int]
    names: list[str]


class Ledger:
    """The cached directories as revised so far, and what is left to read.

    `withheld` has the marked names that former rules hide, by directory. `departed` has the
    permissions that each path which is gone had withheld, and `filled` the directories that were
    empty.
    """

    def __init__(self, cache: StampCache) -> None:
        self.directories = dict(cache.directories)
        self.withheld = dict(cache.withheld)
        self.edits: dict[str, dict[str, Entry | None]] = {}
        self.unread: dict[str, Unread] = {}
        self.listed: set[str] = set()
        self.departed: dict[str, int] = {}
        self.filled: list[str] = []
        self.new_hard_link = False

    @property
    def unread_count(self) -> int:
        return sum(len(unread.names) for unread in self.unread.values())

    def stale(self, path: str, files: Sequence[tuple[int, str]]) -> None:
        if files:
            self.unread[path] = Unread([number for number, _ in files], [name for _, name in files])

    def take_listing(
        self, path: str, own: bytes, found: Names, left_out: Sequence[str]
    ) -> list[str]:
        """Returns the subdirectories that are new."""
        subdirectories, added = found.subdirectories, list(found.files)
        cached = self.directories.get(path, UNKNOWN)
        if cached is not UNKNOWN and listings.is_empty(cached) and (added or subdirectories):
            self.filled.append(path)
        _, names, stamps, below, _ = cached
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
        self.directories[path] = (
            own,
            names,
            stamps,
            joined(sorted(subdirectories)),
            joined(sorted(left_out)),
        )
        before = set(split(below))
        self._drop_directories(path, before.difference(subdirectories))
        return [paths.join(path, name) for name in subdirectories if name not in before]

    def withhold(self, path: str, marked: Sequence[str]) -> None:
        self.withheld.pop(path, None)
        if marked:
            self.withheld[path] = list(marked)

    def vanished(self, path: str) -> None:
        self.take_listing(path, UNTRUSTED, Names(), ())
        self.withhold(path, ())

    def read(self, path: str, stamps: bytes, entries: Iterable[Entry], gone: Sequence[int]) -> None:
        """Takes in the unread files of a directory; those numbered in `gone` had just vanished."""
        unread = self.unread[path]
        own, names, old, subdirectories, left_out = self.directories[path]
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
        self.directories[path] = (
            UNTRUSTED if gone else own,
            names,
            stamps,
            subdirectories,
            left_out,
        )

    def _drop_files(
        self, path: str, old: Sequence[str], stamps: bytes, present: set[str]
    ) -> tuple[bytes, bytes]:
        self.edits[path] = dict.fromkeys(set(old) - present)
        gone = zip(old, listings.flags(stamps), strict=True)
        self._depart(path, [(name, flag) for name, flag in gone if name not in present])
        staying = [number for number, name in enumerate(old) if name in present]
        kept = [old[number] for number in staying]
        stale = set(self.unread.pop(path, Unread([], [])).names)
        self.stale(path, [(number, name) for number, name in enumerate(kept) if name in stale])
        return joined(kept), b"".join([stamps[stamp_at(number)] for number in staying])

    def _drop_directories(self, parent: str, names: set[str]) -> None:
        pending = [paths.join(parent, name) for name in names]
        while pending:
            path = pending.pop()
            own, files, stamps, subdirectories, _ = self.directories.pop(path)
            self._depart("", [(path, own[0])])
            self._depart(path, zip(split(files), listings.flags(stamps), strict=True))
            self.withheld.pop(path, None)
            self.unread.pop(path, None)
            self.edits[path] = dict.fromkeys(split(files))
            pending += [paths.join(path, name) for name in split(subdirectories)]

    def _depart(self, directory: str, flagged: Iterable[tuple[str, int]]) -> None:
        self.departed |= {
            paths.join(directory, name): listings.denied(flag) for name, flag in flagged
        }

"""The decisions of a scan: what to record, and what must be listed or read again."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

from aip.core import paths
from aip.core.errors import AipError, path_error, plural, storable
from aip.core.model import encoding
from aip.core.model.objects import Entry
from aip.core.model.trees import Edits, Forest
from aip.core.rules import config

if TYPE_CHECKING:
    from aip.core.rules.ignore import Rules

Directory = tuple[bytes, bytes, bytes, bytes]
"""A directory's stamp, its files' NUL-terminated names, their stamps, and its subdirectories'."""

STAMP = 16
_UNTRUSTED = bytes(STAMP)
_SETTLED = b"\x01"
_LINKED_FLAGS = (2, 3)
_UNKNOWN: Directory = (_UNTRUSTED, b"", b"", b"")


class Settings:
    """The two files that steer observation. They are parsed only if a directory must be listed."""

    def __init__(self, rules_file: bytes, config_file: bytes) -> None:
        self.files = {paths.RULES_FILE: rules_file, paths.CONFIG_FILE: config_file}

    @cached_property
    def digest(self) -> str:
        return "".join(map(encoding.artifact_id, self.files.values()))

    @cached_property
    def config(self) -> config.Config:
        return config.parse(self.files[paths.CONFIG_FILE], config.Config, paths.CONFIG_FILE)

    @cached_property
    def rules(self) -> "Rules":
        from aip.core.rules.ignore import Rules, read_lines

        return Rules(read_lines(self.files[paths.RULES_FILE]), self.config.snapshot.keep)

    def ignores(self, path: str, is_directory: bool = False) -> bool:
        return self.rules.line(path, is_directory=is_directory) is not None


class Veil(NamedTuple):
    """Keeps hiding what earlier rules hid, unless one of `trees` records it."""

    former: tuple[Settings, ...]
    trees: tuple[str, ...]
    forest: Forest

    def hides(self, path: str, is_directory: bool) -> bool:
        ignored = any(settings.ignores(path, is_directory) for settings in self.former)
        return ignored and not any(self.forest.find(tree, path) for tree in self.trees)


class Scope(NamedTuple):
    """What a scan looks at. Without `settings`, that is everything."""

    settings: Settings | None
    hidden: tuple[str, ...] = ()
    any_links: bool = False
    veil: Veil | None = None

    @property
    def digest(self) -> str:
        veiled = (
            [*(each.digest for each in self.veil.former), *self.veil.trees] if self.veil else []
        )
        return "\0".join([self.settings.digest if self.settings else "", *self.hidden, *veiled])

    @property
    def records_links(self) -> bool:
        return (
            self.any_links
            or not self.settings
            or self.settings.config.snapshot.symlinks == "record"
        )

    def hides(self, path: str) -> bool:
        ignored = self.settings is not None and self.settings.ignores(path)
        return ignored or any(paths.within(path, each) for each in self.hidden)

    def observed(self, directory: str, names: list[str], *, directories: bool) -> list[str]:
        if self.settings and names:
            names = self.settings.rules.observed(directory, names, directories=directories)
        for parent, name in map(paths.split, self.hidden):
            if parent == directory and name in names:
                names.remove(name)
        if veil := self.veil:
            names = [n for n in names if not veil.hides(paths.join(directory, n), directories)]
        return names


class Ledger:
    """A scan in progress: the cached directories as revised so far, and what is left to read."""

    def __init__(self, directories: dict[str, Directory], scope: Scope) -> None:
        self.directories = directories
        self.edits: Edits = {}
        self.unread: dict[str, tuple[list[int], list[str]]] = {}
        self.links: list[str] = []
        self.specials: list[str] = []
        self.new_hard_link = False
        self._scope = scope
        self._misnamed: list[str] = []

    def stale(self, path: str, files: Sequence[tuple[int, str]]) -> None:
        if files:
            self.unread[path] = ([number for number, _ in files], [name for _, name in files])

    def listed(self, path: str, own: bytes, groups: Sequence[bytes]) -> list[str]:
        """Takes in a directory's listing, and returns the subdirectories that are new."""
        files, subdirectories, links, specials = (
            self._observed(path, group, directories=number == 1) if group else []
            for number, group in enumerate(groups)
        )
        self.links += [paths.join(path, name) for name in links]
        self.specials += [paths.join(path, name) for name in specials]
        _, names, stamps, below = self.directories.get(path, _UNKNOWN)
        added = files + links
        if names:
            old, present = split(names), set(added)
            added = list(present.difference(old))
            if len(present) - len(added) != len(old):
                names, stamps = self._drop_files(path, old, stamps, present)
        if added:
            added.sort()
            numbers, unread = self.unread.setdefault(path, ([], []))
            numbers += range(len(stamps) // STAMP, len(stamps) // STAMP + len(added))
            unread += added
            names, stamps = names + _joined(added), stamps + _UNTRUSTED * len(added)
        self.directories[path] = (own, names, stamps, _joined(sorted(subdirectories)))
        old_subdirectories = split(below)
        self._drop_directories(path, set(old_subdirectories).difference(subdirectories))
        return [
            paths.join(path, name) for name in set(subdirectories).difference(old_subdirectories)
        ]

    def vanished(self, path: str) -> None:
        self.listed(path, _UNTRUSTED, [b""] * 4)

    def read(self, path: str, stamps: bytes, entries: Iterable[Entry], gone: list[int]) -> None:
        """Takes in the unread files of a directory; those numbered in `gone` had just vanished."""
        numbers, unread = self.unread[path]
        own, names, old, subdirectories = self.directories[path]
        edits = self.edits.setdefault(path, {})
        edits.update(zip(unread, entries, strict=True))
        edits.update((unread[number], None) for number in gone)
        if any(flag in stamps[::STAMP] for flag in _LINKED_FLAGS):
            flags = zip(numbers, stamps[::STAMP], strict=True)
            self.new_hard_link |= any(
                flag in _LINKED_FLAGS and old[number * STAMP] not in _LINKED_FLAGS
                for number, flag in flags
            )
        if len(stamps) != len(old):
            revised = bytearray(old)
            for at, number in enumerate(numbers):
                revised[number * STAMP : (number + 1) * STAMP] = stamps[
                    at * STAMP : (at + 1) * STAMP
                ]
            stamps = bytes(revised)
        self.directories[path] = (_UNTRUSTED if gone else own, names, stamps, subdirectories)

    def refuse_misnamed(self) -> None:
        if self._misnamed:
            headline = f"{plural(len(self._misnamed), 'name')} cannot be recorded: not UTF-8"
            hint = f"rename them, or match them with a wildcard in {paths.RULES_FILE}"
            raise path_error("invalid-path", headline, dict.fromkeys(self._misnamed, ""), hint)

    def _observed(self, path: str, group: bytes, *, directories: bool) -> list[str]:
        names = self._scope.observed(path, split(group), directories=directories)
        if not group.isascii():
            self._misnamed += [paths.join(path, name) for name in names if storable(name) != name]
            names = [name for name in names if storable(name) == name]
        if names:
            paths.check_limits(paths.join(path, max(names, key=len)))
        return names

    def _drop_files(
        self, path: str, old: list[str], stamps: bytes, present: set[str]
    ) -> tuple[bytes, bytes]:
        stays = list(map(present.__contains__, old))
        self.edits[path] = dict.fromkeys(set(old) - present)
        kept = list(compress(old, stays))
        stale = set(self.unread.pop(path, ([], []))[1])
        self.stale(path, [(number, name) for number, name in enumerate(kept) if name in stale])
        starts = compress(range(0, len(stamps), STAMP), stays)
        return _joined(kept), b"".join([stamps[start : start + STAMP] for start in starts])

    def _drop_directories(self, parent: str, names: set[str]) -> None:
        pending = [paths.join(parent, name) for name in names]
        while pending:
            path = pending.pop()
            _, files, _, subdirectories = self.directories.pop(path)
            self.unread.pop(path, None)
            self.edits[path] = dict.fromkeys(split(files))
            pending += [paths.join(path, name) for name in split(subdirectories)]


def is_settled(directory: Directory) -> bool:
    """Whether any change to it must pass through its own path, where a watcher would see it."""
    own, _, stamps, _ = directory
    return not (own[:1] + stamps[::STAMP]).strip(_SETTLED)


def links_refused(targets: dict[str, str]) -> AipError:
    hint = (
        f'set symlinks = "record" under [snapshot] in {paths.CONFIG_FILE}, '
        f"or list them in {paths.RULES_FILE}"
    )
    headline = f"{plural(len(targets), 'symbolic link')} cannot be recorded"
    remarks = {path: f" -> {target}" for path, target in targets.items()}
    return path_error("unsupported-entry", headline, remarks, hint)


def specials_refused(found: list[str]) -> AipError:
    headline = f"{plural(len(found), 'special file')} (FIFO, socket or device) cannot be recorded"
    hint = f"remove them, or list them in {paths.RULES_FILE}"
    return path_error("unsupported-entry", headline, dict.fromkeys(found, ""), hint)


def directory(own: bytes, names: list[str], stamps: bytes, subdirectories: list[str]) -> Directory:
    return own, _joined(names), stamps, _joined(sorted(subdirectories))


def split(names: bytes) -> list[str]:
    return names.decode(errors="surrogateescape").split("\0")[:-1]


def _joined(names: list[str]) -> bytes:
    return "\0".join([*names, ""]).encode()

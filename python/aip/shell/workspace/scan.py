"""One scan of a directory tree: stat what is cached, list what changed, read what is stale."""

import errno
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from aip.core import paths
from aip.core.errors import AipError, path_error, plural
from aip.core.model.objects import Entry
from aip.core.workspace import observation
from aip.shell.system import engine
from aip.shell.system.engine import Fault
from aip.shell.system.progress import phase
from aip.shell.workspace.ledger import Ledger
from aip.shell.workspace.listings import Listing
from aip.shell.workspace.stat_pass import StatPass

MOVED = (0, errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
"""The faults that mean a path is not what it was, rather than that it cannot be read."""
_VANISHED = (engine.OPENING, errno.ENOENT)
_CHANGED = ("", 0)
_QUIESCE = "let editors and build tools finish, then try again"


def errno_of(fault: Fault) -> int:
    _, number = fault
    return number


def stale_directories(stat_pass: StatPass, ledger: Ledger) -> list[str]:
    """Notes the stale files in `ledger`, and returns the directories to list again."""
    with phase("checking stamps", len(stat_pass.paths)) as tick:
        stale = stat_pass.check.wait(tick)
    for number, _, files in stale:
        ledger.stale(stat_pass.paths[number], files)
    return [stat_pass.paths[number] for number, changed, _ in stale if changed]


def list_directories(
    root: int, ledger: Ledger, changed: Iterable[str], clock: engine.Clock | None
) -> set[str]:
    """Lists level by level, so that an ignored directory is never opened. Returns the new ones."""
    levels: dict[int, list[str]] = {}
    for path in changed:
        levels.setdefault(paths.depth(path), []).append(path)
    new: set[str] = set()
    faults: dict[str, Fault] = {}
    with phase("listing directories") as tick:
        while levels:
            depth = min(levels)
            level = [p for p in levels.pop(depth) if p in ledger.directories or p in new or not p]
            listings = engine.list_dirs(root, level, clock, lambda done: tick(len(new) + done))
            for path, ((own, groups), fault) in zip(level, listings, strict=True):
                if not fault:
                    if found := ledger.listed(path, own, Listing(*groups)):
                        new.update(found)
                        levels.setdefault(depth + 1, []).extend(found)
                elif errno_of(fault) == errno.ENOENT and path:
                    ledger.vanished(path)
                else:
                    faults[path or "."] = fault
            tick(len(new))
    raise_faults(faults)
    if ledger.misnamed:
        raise observation.misnamed_refused(ledger.misnamed)
    if ledger.specials:
        raise observation.specials_refused(ledger.specials)
    if ledger.links and not ledger.scope.records_links:
        raise observation.links_refused({path: _target(root, path) for path in ledger.links})
    return new


def read_files(
    root: int,
    ledger: Ledger,
    clock: engine.Clock | None,
    appender: engine.Appender | None,
) -> None:
    jobs = [(path, unread.names) for path, unread in sorted(ledger.unread.items())]
    with phase("reading files", ledger.unread_count) as tick:
        outcomes = engine.read_files(root, jobs, clock, appender, tick)
    faults: dict[str, Fault] = {}
    for (path, names), (stamps, kinds, ids, sizes, failed) in zip(jobs, outcomes, strict=True):
        gone = [number for number, fault in failed if fault == _VANISHED]
        faults.update(
            (paths.join(path, names[number]), fault)
            for number, fault in failed
            if fault != _VANISHED
        )
        if "link" in kinds and not ledger.scope.records_links:
            faults[paths.join(path, names[kinds.index("link")])] = _CHANGED
        ledger.read(path, stamps, map(Entry, names, kinds, ids, sizes), gone)
    raise_faults(faults)


def read_again(
    root: int, expected: Mapping[str, Sequence[Entry]], appender: engine.Appender | None, name: str
) -> None:
    """Reads files whose hashes are known, to store them or to be sure of them."""
    jobs = [(path, [entry.name for entry in entries]) for path, entries in expected.items()]
    with phase(name, sum(map(len, expected.values()))) as tick:
        outcomes = engine.read_files(root, jobs, None, appender, tick)
    faults: dict[str, Fault] = {}
    for (path, entries), (_, _, ids, _, failed) in zip(expected.items(), outcomes, strict=True):
        causes = dict(failed)
        for number, (entry, found) in enumerate(zip(entries, ids, strict=True)):
            if entry.id != found:
                faults[paths.join(path, entry.name)] = causes.get(number, _CHANGED)
    raise_faults(faults)


def raise_faults(faults: Mapping[str, Fault]) -> None:
    for call, number in faults.values():
        if call == engine.WRITING_PACK:
            raise OSError(number, os.strerror(number), "the store's pack")
    unreadable = {
        path: f": {os.strerror(number)}"
        for path, (_, number) in faults.items()
        if number not in MOVED
    }
    if unreadable:
        headline = f"{plural(len(unreadable), 'path')} cannot be read"
        hint = f"make them readable, or list them in {paths.RULES_FILE}"
        raise path_error("unreadable", headline, unreadable, hint)
    if faults:
        raise changed_meanwhile(faults)


def changed_meanwhile(changed: Iterable[str]) -> AipError:
    offenders = dict.fromkeys(changed, "")
    headline = f"{plural(len(offenders), 'path')} changed while being read"
    return path_error("workspace-changed", headline, offenders, _QUIESCE)


def _target(root: int, path: str) -> str:
    with suppress(OSError):
        return os.readlink(path, dir_fd=root)
    return "?"

"""One scan of a directory tree: stat what is cached, list what changed, read what is stale."""

import errno
import os
import time
from collections.abc import Iterable, Mapping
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
from aip.shell.workspace.sieve import Sieve
from aip.shell.workspace.stat_pass import StatPass

MOVED = (0, errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
"""The faults that mean a path is not what it was, rather than that it cannot be read."""
_VANISHED = (engine.OPENING, errno.ENOENT)
_RETRY_SECONDS = 1.0
_LONGEST_PAUSE = 0.05
_QUIESCE = (
    "let editors and build tools finish, then try again; "
    f"ignore a file that is always being written, such as a log, in {paths.RULES_FILE}"
)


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
    root: int, ledger: Ledger, sieve: Sieve, changed: Iterable[str], clock: engine.Clock | None
) -> set[str]:
    """Lists level by level, so that an ignored directory is never opened. Returns the new ones."""
    levels: dict[int, set[str]] = {}
    new: set[str] = set()
    faults: dict[str, Fault] = {}

    def enqueue(directories: Iterable[str]) -> None:
        for path in directories:
            if path not in ledger.listed:
                levels.setdefault(paths.depth(path), set()).add(path)

    enqueue(changed)
    with phase("listing directories") as tick:
        while levels:
            waiting = sorted(levels.pop(min(levels)))
            level = [
                path for path in waiting if path in ledger.directories or path in new or not path
            ]
            ledger.listed.update(level)
            answers = engine.list_dirs(root, level, clock, lambda done: tick(len(new) + done))
            stamps, found = {}, {}
            for path, ((own, groups), fault) in zip(level, answers, strict=True):
                if not fault:
                    stamps[path], found[path] = own, Listing(*groups)
                    enqueue(sieve.git.notice(path, found[path]) if sieve.git else ())
                elif errno_of(fault) == errno.ENOENT and path:
                    ledger.vanished(path)
                else:
                    faults[path or "."] = fault
            for path, sifted in sieve.sift(found).items():
                below = ledger.take_listing(path, stamps[path], sifted.names, sifted.left_out)
                ledger.withhold(path, sifted.withheld)
                new.update(below)
                enqueue(below)
            tick(len(new))
    raise_faults(faults)
    _raise_refusals(root, sieve)
    return new


def _raise_refusals(root: int, sieve: Sieve) -> None:
    if sieve.git and (directories := sieve.git.changed_meanwhile()):
        raise changed_meanwhile(paths.join(path, paths.GIT_RULES_FILE) for path in directories)
    if sieve.misnamed:
        raise observation.misnamed_refused(sieve.misnamed)
    if sieve.specials:
        raise observation.specials_refused(sieve.specials)
    if sieve.links and not sieve.scope.any_links:
        raise observation.links_refused({path: _target(root, path) for path in sieve.links})


def read_files(
    root: int,
    ledger: Ledger,
    sieve: Sieve,
    clock: engine.Clock | None,
    appender: engine.Appender | None,
) -> None:
    jobs = [(path, unread.names) for path, unread in sorted(ledger.unread.items())]
    with phase("reading files", ledger.unread_count) as tick:
        readings = engine.read_files(root, jobs, clock, appender, tick)
    faults: dict[str, Fault] = {}
    for (path, names), (stamps, kinds, ids, sizes, failed) in zip(jobs, readings, strict=True):
        gone = [number for number, fault in failed if fault == _VANISHED]
        faults |= {paths.join(path, names[n]): fault for n, fault in failed if fault != _VANISHED}
        if "link" in kinds and sieve.refuses_links(path):
            raise changed_meanwhile([paths.join(path, names[kinds.index("link")])])
        ledger.read(path, stamps, map(Entry, names, kinds, ids, sizes, strict=True), gone)
    # Their stamps are blank, so the next scan reads them again.
    for path, entry in _retried(root, faults, appender).items():
        directory, name = paths.split(path)
        if entry and entry.kind == "link" and sieve.refuses_links(directory):
            raise changed_meanwhile([path])
        ledger.edits[directory][name] = entry


def read_paths(
    root: int, wanted: Iterable[str], appender: engine.Appender | None, name: str
) -> tuple[dict[str, Entry], dict[str, Fault]]:
    """The files that could be read, and the faults of the others."""
    jobs: dict[str, list[str]] = {}
    for directory, file in map(paths.split, wanted):
        jobs.setdefault(directory, []).append(file)
    with phase(name, sum(map(len, jobs.values()))) as tick:
        readings = engine.read_files(root, list(jobs.items()), None, appender, tick)
    found: dict[str, Entry] = {}
    faults: dict[str, Fault] = {}
    for (directory, names), (_, kinds, ids, sizes, failed) in zip(
        jobs.items(), readings, strict=True
    ):
        found |= {
            paths.join(directory, e.name): e
            for e in map(Entry, names, kinds, ids, sizes, strict=True)
        }
        faults |= {paths.join(directory, names[number]): fault for number, fault in failed}
    return {path: entry for path, entry in found.items() if path not in faults}, faults


def read_patiently(
    root: int, wanted: Iterable[str], appender: engine.Appender | None, name: str
) -> dict[str, Entry | None]:
    """Every one of the files as it is when it holds still, or None if it has gone."""
    found, faults = read_paths(root, wanted, appender, name)
    return {**found, **_retried(root, faults, appender)}


def _retried(
    root: int, faults: Mapping[str, Fault], appender: engine.Appender | None
) -> dict[str, Entry | None]:
    """Reads again, for a moment, the files that changed during their read."""
    found: dict[str, Entry | None] = {}
    deadline, pause = time.monotonic() + _RETRY_SECONDS, 0.0
    while faults and all(errno_of(fault) in MOVED for fault in faults.values()):
        time.sleep(pause)
        more, faults = read_paths(root, faults, appender, "reading busy files")
        found |= more
        found |= {path: None for path, fault in faults.items() if fault == _VANISHED}
        faults = {path: fault for path, fault in faults.items() if path not in found}
        if time.monotonic() > deadline:
            break
        pause = min(2 * pause + 0.001, _LONGEST_PAUSE)
    raise_faults(faults)
    return found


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

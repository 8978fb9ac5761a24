"""`purge`: removes every recorded version of some paths. States keep their IDs, and name them
still."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from contextlib import suppress

from aip.core import names, paths
from aip.core.errors import AipError, path_error, storable
from aip.core.model import validity
from aip.core.model.ids import ObjectId, StateId
from aip.core.model.objects import Entry, Evidence, State
from aip.core.results.types import Purging
from aip.core.secrets import credentials, quotes
from aip.shell.places import homes
from aip.shell.places.homes import CopyHome
from aip.shell.store import queries, retention
from aip.shell.store.layout import workspaces
from aip.shell.store.store import Store
from aip.shell.store.sweeping import Removal
from aip.shell.system import files, rooted
from aip.shell.system.progress import phase
from aip.shell.workspace import scan
from aip.shell.workspace.tombstones import files_below

_LEFTOVERS = ("staging", "displaced", "seen-rules", "merge-", "rules-")
"""What a worktree's private directory can have of recorded files."""


def purge(store: Store, wanted: Sequence[str], *, dry_run: bool) -> Purging:
    """Content that another path has too stays, or that path would be lost with it."""
    if not wanted or not all(wanted):
        raise AipError("invalid-argument", "name the files or directories to purge, not the root")
    if not dry_run:
        store.presence.be_alone(beside_runs=False)
    inside, outside, met = dict[ObjectId, str](), dict[ObjectId, str](), set[str]()
    for path, entry in _versions(store):
        tops = [top for top in wanted if paths.within(path, top)]
        met.update(tops)
        if entry.size:
            (inside if tops else outside).setdefault(entry.id, path)
    copies, unrecorded = homes.of_store(store.layout), sorted(set(wanted) - met)
    # What was dropped is in no state, but may still be in the packs or in a copy.
    if not store.sweeper().is_due() and (unknown := _in_no_copy(unrecorded, copies)):
        hint = "paths count from the current directory; `aip state files` lists a state's"
        raise path_error("not-found", "no state has", dict.fromkeys(unknown, ""), hint)
    # A small file may also be a chunk of a large one.
    theirs = store.parts_of(outside)
    outside |= {key: outside[theirs.having([key])[0]] for key in theirs.places.keys() & inside}
    doomed = {key: path for key, path in inside.items() if key not in outside}
    overlapping = {outside[key] for key in theirs.having(store.parts_of(doomed).places)}
    states, stored = _needing(store, wanted, doomed), store.sizes(doomed)
    quoted = _quotes(store, wanted, doomed)
    outputs = _quoting(store, states, quoted, outside.keys() | doomed.keys())
    tombstones = {names.PURGED + key: path for key, path in (doomed | outputs).items()}
    tombstones |= {names.PURGED_PATH + path: "purged" for path in wanted if path in met}
    sweeper, before = store.sweeper(), store.layout.packed_bytes()
    marked = sweeper.mark(Removal(objects=doomed | outputs, names=tombstones))
    freed = marked.dead_bytes
    if not dry_run:
        sweeper.check(marked, deep=True)
        sweeper.remove(marked)
        sweeper.compact(marked, always=True)
        _scrub(store, copies, wanted, doomed)
        freed = max(0, before - store.layout.packed_bytes())
    kept = {inside[key]: outside[key] for key in inside.keys() & outside.keys()}
    named = {**store.labels(), "HEAD": store.head()}
    return Purging(
        paths=sorted({doomed[key] for key in stored}),
        artifacts=sorted(stored),
        states=states,
        labels=sorted(name for name, state in named.items() if state in states),
        outputs=len(outputs),
        kept=dict(sorted(kept.items())),
        overlapping=sorted(overlapping),
        unrecorded=unrecorded,
        remaining=[path for path in wanted if os.path.lexists(f"{store.layout.root}/{path}")],
        remotes=files.read_list(store.layout.remotes),
        freed_bytes=freed,
        dry_run=dry_run,
    )


def _versions(store: Store) -> Iterator[tuple[str, Entry]]:
    """Every file came in with some state, or was written by the last command of a worktree."""
    with phase("reading history"):
        yield from queries.files_brought_in(store, store.load_by_id(store.states(), State))
    for checkpoint in retention.checkpoints(store.names("")).values():
        for path, *sides in retention.written(store, checkpoint):
            yield from ((path, side) for side in sides if side)


def _needing(store: Store, wanted: Sequence[str], doomed: Collection[ObjectId]) -> list[StateId]:
    answers: dict[Entry, bool] = {}

    def needs(state: StateId, top: str) -> bool:
        if (entry := store.forest.find(tree := store.tree_of(state), top)) is None:
            return False
        if entry not in answers:
            answers[entry] = any(each.id in doomed for _, each in files_below(store, tree, top))
        return answers[entry]

    return sorted(state for state in store.states() if any(needs(state, top) for top in wanted))


def _quotes(
    store: Store, wanted: Sequence[str], doomed: Mapping[ObjectId, str]
) -> dict[bytes, str]:
    """Of the files that were named, and of credentials in the directories that were."""
    found: dict[bytes, str] = {}
    for key, size in store.sizes(doomed).items():
        path = doomed[key]
        with suppress(AipError):
            content = store.read(key) if size <= quotes.LARGEST_FILE else b""
            if path in wanted or credentials.suspicion(path, content):
                found |= dict.fromkeys(quotes.of_file(content), path)
    return found


def _quoting(
    store: Store, states: Sequence[StateId], quoted: Mapping[bytes, str], spared: Set[ObjectId]
) -> dict[ObjectId, str]:
    """The outputs of runs of these states that have any of those texts."""
    runs = [key for state in states for key in store.evidence(state)] if quoted else []
    outputs = {
        key
        for run in store.load_by_id(runs, Evidence).values()
        for key in validity.references(run).get("artifact", ())
    }
    found: dict[ObjectId, str] = {}
    for key in store.sizes(outputs - spared):
        with suppress(AipError):
            content = store.read(key)
            if path := next((path for text, path in quoted.items() if text in content), None):
                found[key] = f"output that quoted {path}"
    return found


def _in_no_copy(wanted: Sequence[str], copies: Sequence[CopyHome]) -> list[str]:
    return [p for p in wanted if not any(os.path.lexists(f"{c.work}/{p}") for c in copies)]


def _scrub(
    store: Store, copies: Sequence[CopyHome], wanted: Sequence[str], doomed: Collection[ObjectId]
) -> None:
    """Copies can be made again. Where one may hold somebody's only edits, just the paths go."""
    for copy in homes.clean(copies, older_than=0, dry_run=False, unsaved=False).skipped:
        with suppress(FileNotFoundError), files.open_directory(copy.directory) as root:
            _unlink(root, _files_at(root, wanted))
    for layout in workspaces(store.layout):
        leftovers = [name for name in os.listdir(layout.private) if name.startswith(_LEFTOVERS)]
        with files.open_directory(layout.private) as root:
            there = [path for path in _files_at(root, leftovers) if storable(path) == path]
            entries, _ = scan.read_paths(root, there, None, "reading files")
            _unlink(root, [path for path, entry in entries.items() if entry.id in doomed])


def _files_at(root: int, tops: Sequence[str]) -> list[str]:
    there = []
    for top in tops:
        if rooted.is_directory(found := rooted.lstat(root, top)):
            for _, below in rooted.walk(root, top):
                there += [path for path, is_directory in below.items() if not is_directory]
        elif found:
            there.append(top)
    return there


def _unlink(root: int, doomed: Sequence[str]) -> None:
    for path in set(doomed):
        with rooted.parent_of(root, path) as (parent, name):
            os.unlink(name, dir_fd=parent)

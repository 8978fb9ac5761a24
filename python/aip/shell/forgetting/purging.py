"""`purge`: removes every recorded version of some paths. States keep their IDs, and name them
still."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from aip.core import names, paths
from aip.core.errors import AipError, path_error, storable
from aip.core.model.ids import ObjectId, StateId
from aip.core.model.objects import Entry
from aip.core.model.trees import EMPTY_ID
from aip.core.results.types import Purging
from aip.shell.places import homes
from aip.shell.remote.remote import known_remotes
from aip.shell.store import retention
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
    if unknown := set(wanted) - met:
        hint = "paths count from the current directory; `aip state files` lists a state's"
        raise path_error("not-found", "no state has", dict.fromkeys(unknown, ""), hint)
    # A small file may also be a chunk of a large one.
    outside |= {key: outside[whole] for key, whole in store.wholes_of(inside, outside).items()}
    doomed = {key: path for key, path in inside.items() if key not in outside}
    tombstones = {names.PURGED + key: path for key, path in doomed.items()}
    tombstones |= {names.PURGED_PATH + path: "purged" for path in wanted}
    sweeper, before = store.sweeper(), store.layout.packed_bytes()
    marked = sweeper.mark(Removal(objects=doomed, names=tombstones))
    freed = marked.dead_bytes
    if not dry_run:
        sweeper.check(marked, deep=True)
        sweeper.remove(marked)
        sweeper.compact(marked, always=True)
        _scrub(store, wanted, doomed)
        freed = max(0, before - store.layout.packed_bytes())
    kept = {inside[key]: outside[key] for key in inside.keys() & outside.keys()}
    return Purging(
        paths=sorted(set(doomed.values())),
        artifacts=sorted(doomed),
        states=_needing(store, wanted, doomed),
        kept=dict(sorted(kept.items())),
        remaining=[path for path in wanted if os.path.lexists(f"{store.layout.root}/{path}")],
        remotes=known_remotes(store.layout),
        freed_bytes=freed,
        dry_run=dry_run,
    )


def _versions(store: Store) -> Iterator[tuple[str, Entry]]:
    """Every file came in with some state, or was written by the last command of a worktree."""
    states = retention.catalogue(store).states
    with phase("reading history", len(states)) as tick:
        for number, state in enumerate(states.values()):
            before = states[state.parents[0]].tree if states.keys() & state.parents else EMPTY_ID
            yield from (
                (path, new) for path, _, new in store.forest.diff(before, state.tree) if new
            )
            tick(number)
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


def _scrub(store: Store, wanted: Sequence[str], doomed: Collection[ObjectId]) -> None:
    """Copies can be made again. Where one may hold somebody's only edits, just the files go."""
    for layout in workspaces(store.layout):
        if os.path.isdir(layout.root):
            for copy in homes.clean(
                layout.root, older_than=0, dry_run=False, unsaved=False
            ).skipped:
                _remove_from(copy.directory, wanted, doomed)
        leftovers = [name for name in os.listdir(layout.private) if name.startswith(_LEFTOVERS)]
        _remove_from(layout.private, leftovers, doomed)


def _remove_from(directory: str, tops: Sequence[str], doomed: Collection[ObjectId]) -> None:
    with suppress(FileNotFoundError), files.open_directory(directory) as root:
        there = []
        for top in tops:
            if rooted.is_directory(found := rooted.lstat(root, top)):
                there += [
                    p
                    for _, below in rooted.walk(root, top)
                    for p, is_dir in below.items()
                    if not is_dir
                ]
            elif found:
                there.append(top)
        entries, _ = scan.read_paths(
            root, [p for p in there if storable(p) == p], None, "reading files"
        )
        for path in (path for path, entry in entries.items() if entry.id in doomed):
            with rooted.parent_of(root, path) as (parent, name):
                os.unlink(name, dir_fd=parent)

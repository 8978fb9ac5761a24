"""`drop` and `gc`."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import datetime

import msgspec

from aip.core import names
from aip.core.errors import AipError, itemize
from aip.core.model import effects, forgetting
from aip.core.model.forgetting import Catalogue
from aip.core.model.ids import ObjectId, StateId
from aip.core.results.types import Dropping, Reclaiming
from aip.core.workspace import checkpoints
from aip.shell.store import retention
from aip.shell.store.layout import Layout, workspaces
from aip.shell.store.store import Store, prefix_of
from aip.shell.store.sweeping import Removal
from aip.shell.system.host import now
from aip.shell.system.removal import remove_tree
from aip.shell.workspace.checkpointing import written_by


def drop(store: Store, states: Sequence[StateId], *, dry_run: bool) -> Dropping:
    """Their space is left for `gc` to give back."""
    known = set(store.states())
    if not dry_run:
        store.presence.be_alone(beside_runs=False)
    catalogue, named = retention.catalogue(store), _live_names(store)
    doomed = catalogue.with_descendants([state for state in states if store.has(state)])
    _refuse(
        doomed - known - {*store.states(effects.DERIVED_ID)},
        "newer than this command",
        "run it again to drop them too",
    )
    heads = [ObjectId(value) for name, value in named.items() if names.is_own(name, names.HEAD)]
    _refuse(
        catalogue.with_ancestors(heads) & doomed,
        "HEAD of a worktree, or its history",
        "restore another state there first",
    )
    _refuse(catalogue.chosen & doomed, "chosen by a decision", None)
    unfinished = [each for each in retention.checkpoints(named).values() if each.pending]
    _refuse(
        {s for each in unfinished for s in each.states} & doomed,
        "needed by an interrupted command",
        "run that again, or undo it",
    )
    removal = _removal(
        store, catalogue, doomed, _amended_checkpoints(store, named, doomed, dry_run)
    )
    sweeper = store.sweeper()
    marked = sweeper.mark(removal)
    if not dry_run:
        sweeper.check(marked, deep=False)
        sweeper.remove(marked)
    return Dropping(
        dropped=sorted(doomed),
        evidence=len(catalogue.evidence.keys() & {*removal.objects}),
        labels=sorted(
            k.removeprefix(names.LABEL) for k in removal.names if k.startswith(names.LABEL)
        ),
        freed_bytes=marked.dead_bytes,
        dry_run=dry_run,
    )


def collect(store: Store, *, at_once: bool, dry_run: bool) -> Reclaiming:
    """While a check runs, the states that it may have derived stay."""
    has_runs = not dry_run and store.presence.be_alone(beside_runs=True)
    catalogue, named, today = retention.catalogue(store), _live_names(store), now()
    wanted = {
        ObjectId(v)
        for k, v in named.items()
        if names.is_own(k, names.HEAD) or k.startswith(names.LABEL)
    }
    wanted.update(state for each in retention.checkpoints(named).values() for state in each.states)
    standing = retention.behind_verdicts(named)
    unneeded = catalogue.expired(wanted, standing)
    # A state of format 1 has no date, so its days count from now.
    made = {state: named.get(names.MADE + state, today) for state in unneeded}
    recent = {
        s
        for s in made
        if has_runs or (not at_once and _age(made[s], today) < forgetting.KEPT_SECONDS)
    }
    doomed = catalogue.expired(wanted | recent, standing)
    dated = {
        names.MADE + state: today for state in unneeded - doomed if names.MADE + state not in named
    }
    sweeper, before = store.sweeper(), _store_bytes(store.layout)
    marked = sweeper.mark(_removal(store, catalogue, doomed, dated))
    freed = sweeper.to_free(marked)
    if not dry_run:
        sweeper.check(marked, deep=True)
        sweeper.remove(marked)
        sweeper.compact(marked)
        with suppress(FileNotFoundError):
            remove_tree(store.layout.clones)
        freed = max(0, before - _store_bytes(store.layout))
    return Reclaiming(
        states=sorted(doomed), waiting=len(unneeded - doomed), freed_bytes=freed, dry_run=dry_run
    )


def _live_names(store: Store) -> dict[str, str]:
    """Without those of worktrees that were removed."""
    guests = tuple(prefix_of(each) for each in workspaces(store.layout) if each.is_guest)
    every = store.names("").items()
    return {k: v for k, v in every if not k.startswith(names.WORKTREE) or k.startswith(guests)}


def _removal(
    store: Store, catalogue: Catalogue, doomed: Collection[StateId], more: Mapping[str, str]
) -> Removal:
    """A decision outlives its rivals, so what it cites leaves a tombstone."""
    gone, every = {*doomed, *catalogue.about(doomed)}, store.names("")
    deleted = [*retention.names_of(gone, every), *(every.keys() - _live_names(store).keys())]
    tombstones = {names.DROPPED + key: "dropped" for key in gone & catalogue.cited}
    return Removal(objects=gone, names=dict.fromkeys(deleted, "") | tombstones | dict(more))


def _amended_checkpoints(
    store: Store, named: Mapping[str, str], doomed: Collection[StateId], dry_run: bool
) -> dict[str, str]:
    amended = {}
    for name, last in retention.checkpoints(named).items():
        if last.states.isdisjoint(doomed):
            continue
        if not last.changes and not dry_run:
            with store.transaction() as txn:
                changes = txn.put_artifact(msgspec.json.encode(written_by(store, last)))
            last = msgspec.structs.replace(last, changes=changes)
        head = StateId(ObjectId(named[name.removesuffix(names.UNDO) + names.HEAD]))
        amended[name] = msgspec.json.encode(checkpoints.without_states(last, doomed, head)).decode()
    return amended


def _refuse(states: Collection[ObjectId], what: str, hint: str | None) -> None:
    if states:
        headline = f"nothing was dropped: that would take what is {what}"
        message = itemize(headline, sorted(map(names.short, states)))
        raise AipError("in-use", message, hint, {"states": sorted(states)})


def _age(made: str, today: str) -> float:
    return (datetime.fromisoformat(today) - datetime.fromisoformat(made)).total_seconds()


def _store_bytes(layout: Layout) -> int:
    return layout.packed_bytes() + os.path.getsize(layout.index)

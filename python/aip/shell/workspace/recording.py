"""Snapshots and status."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from aip.core import names
from aip.core.model import changes
from aip.core.model.ids import StateId, TreeId
from aip.core.model.objects import Intent
from aip.core.results.types import Snapshot, Status
from aip.core.workspace.observation import Scope, unignored_refused
from aip.shell.store.circumstances import Circumstances
from aip.shell.store.store import Store
from aip.shell.system import files
from aip.shell.system.git_directories import (
    git_directory,
    head_commit,
    nearest_checkout,
    stash_commit,
)
from aip.shell.workspace import scopes
from aip.shell.workspace.workspace import ScanResult, Workspace

if TYPE_CHECKING:
    from aip.shell.store.transaction import Transaction


class SnapshotRequest(Struct, frozen=True, kw_only=True):
    """Without a `base`, HEAD is read under the lock, so that concurrent snapshots form a chain."""

    intent: Intent
    base: StateId | None
    label: str | None
    rehash: bool = False
    record_unignored: bool = False


class GitHead(NamedTuple):
    """Git moves the workspace by a change of either."""

    commit: str | None = None
    stash: str | None = None


def status(store: Store, workspace: Workspace, *, rehash: bool) -> Status:
    head = store.head()
    tree = store.tree_of(head)
    seen = workspace.observe(store, scopes.for_recording(store), rehash=rehash)
    anchor, deltas = workspace.anchor(store, seen)
    if anchor != tree:
        deltas = list(store.forest.diff(tree, seen.tree))
    scopes.note_rules(store.layout, seen.scope.settings)
    ignored = _still_on_disk(workspace, [path for path, _, after in deltas if not after])
    unignored = [*seen.withheld, *scopes.exposed(store, seen.scope, seen.tree)]
    return Status(head=head, changes=changes.describe(deltas, ignored), unignored=unignored)


def unsaved_tree(store: Store, workspace: Workspace) -> TreeId:
    """Nothing is stored."""
    seen = workspace.observe(store, scopes.for_recording(store))
    workspace.anchor(store, seen)
    if exposed := scopes.exposed(store, seen.scope, seen.tree):
        raise unignored_refused(exposed)
    return seen.tree


def snapshot(store: Store, workspace: Workspace, request: SnapshotRequest) -> Snapshot:
    with _observing(store, workspace, request.rehash, request.record_unignored) as (txn, seen):
        made = _advance(store, txn, workspace, seen, request)
    return replace(made, healed=len(txn.healed))


def checkpoint(store: Store, workspace: Workspace, title: Callable[[ScanResult], str]) -> StateId:
    """A snapshot, unless HEAD has these files already."""
    with _observing(store, workspace) as (txn, seen):
        request = SnapshotRequest(intent=Intent(title=title(seen)), base=None, label=None)
        if seen.tree == store.tree_of(state := store.head()):
            return state
        return _advance(store, txn, workspace, seen, request).state


@contextmanager
def _observing(
    store: Store, workspace: Workspace, rehash: bool = False, record_unignored: bool = False
) -> Iterator[tuple[Transaction, ScanResult]]:
    layout = store.layout
    with store.lock_workspace(), store.long_transaction(heal=rehash) as txn:
        scope = scopes.present(layout) if record_unignored else scopes.for_recording(store)
        seen = observe(store, workspace, scope, txn, rehash=rehash)
        yield txn, seen
    workspace.remember(seen, seen.tree)
    scopes.accept_rules(layout, scope.settings)


def _advance(
    store: Store,
    txn: Transaction,
    workspace: Workspace,
    seen: ScanResult,
    request: SnapshotRequest,
) -> Snapshot:
    made = _record(store, txn, workspace, seen, request)
    circumstances(workspace.root, seen).note(txn, made.state)
    txn.set_name(store.own(names.HEAD), made.state)
    return made


def snapshot_copy(
    store: Store, copy: Workspace, scope: Scope, request: SnapshotRequest, found: Circumstances
) -> tuple[Snapshot, ScanResult]:
    """Records a copy of the base, and leaves HEAD."""
    with store.long_transaction() as txn:
        seen = observe(store, copy, scope, txn)
        made = _record(store, txn, copy, seen, request)
        found.note(txn, made.state)
    copy.remember(seen, seen.tree)
    return made, seen


def as_it_is(store: Store, workspace: Workspace, intent: Intent) -> StateId:
    """HEAD, or a child of it if the workspace differs. HEAD stays."""
    with store.lock_workspace(), store.long_transaction() as txn:
        state, seen = store.head(), observe(store, workspace, scopes.for_recording(store), txn)
        if seen.tree != store.tree_of(state):
            request = SnapshotRequest(intent=intent, base=state, label=None)
            state = _record(store, txn, workspace, seen, request).state
            circumstances(workspace.root, seen).note(txn, state)
    workspace.remember(seen, seen.tree)
    return state


def observe(
    store: Store,
    workspace: Workspace,
    scope: Scope,
    txn: Transaction | None,
    *,
    rehash: bool = False,
) -> ScanResult:
    """For a state that is to be recorded."""
    seen = workspace.observe(store, scope, into=txn, rehash=rehash)
    if withheld := [*seen.withheld, *scopes.exposed(store, seen.scope, seen.tree)]:
        raise unignored_refused(withheld)
    return seen


def circumstances(root: str, seen: ScanResult) -> Circumstances:
    vacant = [path for path in seen.submodules if not git_directory(f"{root}/{path}")]
    head = git_head(root) if seen.is_in_checkout else GitHead()
    return Circumstances(
        commit=head.commit,
        stash=head.stash,
        absent=tuple(sorted({*seen.absent, *vacant})),
        projects=tuple(seen.projects),
    )


def git_head(root: str) -> GitHead:
    """Reading Git's files saves a snapshot the 6 ms that it takes to ask."""
    if not ((top := nearest_checkout(root)) and (git := git_directory(top))):
        return GitHead()
    if commit := head_commit(git):
        return GitHead(commit, stash_commit(git))
    from aip.shell.git.database import Database

    return GitHead(*map(Database(top).commit, ("HEAD", "refs/stash")))


def _record(
    store: Store, txn: Transaction, source: Workspace, seen: ScanResult, request: SnapshotRequest
) -> Snapshot:
    from aip.shell.store import steps

    base = request.base or store.head()
    step = steps.record(store, txn, base=base, tree=seen.tree, intent=request.intent)
    if request.label is not None:
        txn.set_name(names.LABEL + request.label, step.state)
    return Snapshot(
        state=step.state,
        operation=step.operation,
        base=base,
        intent=step.intent,
        label=request.label,
        counts=step.counts,
        ignored=_still_on_disk(source, step.deleted),
        large=step.large,
        healed=0,
    )


def _still_on_disk(workspace: Workspace, deleted: Sequence[str]) -> list[str]:
    """A file that is there and was not observed is ignored."""
    there = [path for path in deleted if os.path.lexists(f"{workspace.root}/{path}")]
    if not there:
        return []
    from aip.shell.system import rooted

    with files.open_directory(workspace.root) as root:
        found = {path: rooted.lstat(root, path) for path in there}
    return [path for path, each in found.items() if each and not stat.S_ISDIR(each.st_mode)]

"""Snapshots and status."""

import os
import stat
from collections.abc import Sequence

from msgspec import Struct

from aip.core import names
from aip.core.model import changes
from aip.core.model.ids import StateId
from aip.core.model.objects import Intent
from aip.core.results.types import Snapshot, Status
from aip.core.workspace.observation import Scope, unignored_refused
from aip.shell.store.store import Store
from aip.shell.system import files
from aip.shell.workspace import scopes
from aip.shell.workspace.workspace import ScanResult, Workspace


class SnapshotRequest(Struct, frozen=True, kw_only=True):
    """Without a `base`, HEAD is read under the lock, so that concurrent snapshots form a chain."""

    intent: Intent
    base: StateId | None
    label: str | None
    rehash: bool = False
    record_unignored: bool = False


def status(store: Store, workspace: Workspace, *, rehash: bool) -> Status:
    head = store.head()
    tree = store.tree_of(head)
    seen = workspace.observe(store, scopes.for_recording(store), rehash=rehash)
    deltas = list(store.forest.diff(tree, seen.tree))
    workspace.remember(seen, tree, deltas)
    scopes.note_rules(store.layout, seen.scope.settings)
    ignored = _still_on_disk(workspace, [path for path, _, after in deltas if not after])
    unignored = [*seen.withheld, *scopes.exposed(store, seen.scope, seen.tree)]
    return Status(head=head, changes=changes.describe(deltas, ignored), unignored=unignored)


def snapshot(
    store: Store, workspace: Workspace, request: SnapshotRequest, copy_scope: Scope | None = None
) -> tuple[Snapshot, ScanResult]:
    """With a `copy_scope` it records a copy of the base, and leaves HEAD."""
    from aip.shell.store import steps
    from aip.shell.workspace.circumstances import Circumstances

    with store.transaction(heal=request.rehash) as txn:
        base = request.base or store.head()
        scope = copy_scope or _scope(store, request)
        seen = workspace.observe(store, scope, into=txn, rehash=request.rehash)
        if withheld := [*seen.withheld, *scopes.exposed(store, seen.scope, seen.tree)]:
            raise unignored_refused(withheld)
        step = steps.record(store, txn, base=base, tree=seen.tree, intent=request.intent)
        found = Circumstances.of_state(store, base) if copy_scope else Circumstances.of_scan(seen)
        found.note(txn, step.state)
        if not copy_scope:
            txn.set_name(names.HEAD, step.state)
        if request.label is not None:
            txn.set_name(names.LABEL + request.label, step.state)
    workspace.remember(seen, seen.tree)
    if not copy_scope:
        scopes.accept_rules(store.layout, scope.settings)
    made = Snapshot(
        state=step.state,
        operation=step.operation,
        base=base,
        intent=step.intent,
        label=request.label,
        counts=step.counts,
        ignored=_still_on_disk(workspace, step.deleted),
        large=step.large,
        healed=len(txn.healed),
    )
    return made, seen


def _scope(store: Store, request: SnapshotRequest) -> Scope:
    return scopes.present(store.layout) if request.record_unignored else scopes.for_recording(store)


def _still_on_disk(workspace: Workspace, deleted: Sequence[str]) -> list[str]:
    """A file that is there and was not observed is ignored."""
    there = [path for path in deleted if os.path.lexists(f"{workspace.root}/{path}")]
    if not there:
        return []
    from aip.shell.system import rooted

    with files.open_directory(workspace.root) as root:
        found = {path: rooted.lstat(root, path) for path in there}
    return [path for path, each in found.items() if each and not stat.S_ISDIR(each.st_mode)]

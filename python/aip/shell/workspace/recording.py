"""Snapshots and status."""

import os
from collections.abc import Iterable

from msgspec import Struct

from aip.core import names
from aip.core.model import changes
from aip.core.model.ids import StateId
from aip.core.model.objects import Intent
from aip.core.results.types import Snapshot, Status
from aip.core.workspace.observation import Scope
from aip.shell.store.store import Store
from aip.shell.workspace.workspace import Workspace


class SnapshotRequest(Struct, frozen=True, kw_only=True):
    """Without a `base`, HEAD is read under the lock, so that concurrent snapshots form a chain."""

    intent: Intent
    base: StateId | None
    label: str | None
    rehash: bool = False
    move_head: bool = True


def status(store: Store, workspace: Workspace, *, rehash: bool) -> Status:
    head = store.head()
    tree = store.tree_of(head)
    seen = workspace.observe(store, workspace.scope(), rehash=rehash)
    deltas = list(store.forest.diff(tree, seen.tree))
    workspace.remember(seen, tree, deltas)
    ignored = _now_ignored(workspace, seen.scope, (path for path, _, after in deltas if not after))
    return Status(head=head, changes=changes.describe(deltas, ignored))


def snapshot(
    store: Store, workspace: Workspace, request: SnapshotRequest, hidden: tuple[str, ...] = ()
) -> Snapshot:
    from aip.shell.store import steps

    with store.transaction(heal=request.rehash) as txn:
        base = request.base or store.head()
        seen = workspace.observe(store, workspace.scope(hidden), into=txn, rehash=request.rehash)
        step = steps.record(store, txn, base=base, tree=seen.tree, intent=request.intent)
        if request.move_head:
            txn.set_name(names.HEAD, step.state)
        if request.label is not None:
            txn.set_name(names.LABEL + request.label, step.state)
    workspace.remember(seen, seen.tree)
    return Snapshot(
        state=step.state,
        operation=step.operation,
        base=base,
        intent=step.intent,
        label=request.label,
        counts=step.counts,
        ignored=_now_ignored(workspace, seen.scope, step.deleted),
        healed=len(txn.healed),
    )


def _now_ignored(workspace: Workspace, scope: Scope, deleted: Iterable[str]) -> list[str]:
    return [
        path
        for path in deleted
        if os.path.lexists(f"{workspace.root}/{path}")
        and scope.settings
        and scope.settings.ignores(path)
    ]

"""Snapshots and status."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from aip.core import names
from aip.core.errors import AipError
from aip.core.model import changes
from aip.core.model.objects import Intent
from aip.core.results.types import Snapshot, Status
from aip.core.workspace.observation import Scope
from aip.shell.store.store import Store
from aip.shell.system.progress import phase
from aip.shell.workspace.workspace import Workspace

if TYPE_CHECKING:
    from aip.core.model.effects import Step
    from aip.shell.store.transaction import Transaction


def status(store: Store, workspace: Workspace, rehash: bool) -> Status:
    head = store.head()
    tree = store.tree_of(head)
    seen = workspace.observe(store, workspace.scope(), rehash=rehash)
    deltas = list(store.forest.diff(tree, seen.tree))
    workspace.remember(seen, tree, deltas)
    deleted = (path for path, _, after in deltas if after is None)
    return Status(head, changes.describe(deltas, _now_ignored(workspace, seen.scope, deleted)))


def new_intent(title: str, rationale: str = "", constraints: Iterable[str] = ()) -> Intent:
    if not title.strip():
        raise AipError("invalid-argument", "an intent needs a title")
    return Intent(title, rationale, tuple(constraints))


def choose_intent(store: Store, intent: str | None, title: str | None) -> Intent:
    if intent is not None and title is None:
        return store.load(store.resolve(intent, "intent"), Intent)
    if title is not None and intent is None:
        return new_intent(title)
    hint = "use -m TITLE for a new intent, or --intent ID for one from `aip intent list`"
    raise AipError("usage", "give either an intent or a title", hint)


def record(txn: "Transaction", base: str, tree: str, intent: Intent) -> "Step":
    """Puts a child of `base`. The files of `tree` are stored, or already in the transaction."""
    from aip.core.model import effects

    store = txn.store
    with phase("recording effects"):
        txn.put_trees(tree)
        deltas = store.forest.diff(store.tree_of(base), tree)
        return effects.record(base, tree, deltas, txn.put(intent), txn.put)


def snapshot(
    store: Store,
    workspace: Workspace,
    intent: Intent,
    base: str | None,
    label: str | None,
    *,
    rehash: bool = False,
    hidden: tuple[str, ...] = (),
    move_head: bool = True,
) -> Snapshot:
    """Without a `base`, HEAD is read under the lock, so that concurrent snapshots form a chain."""
    from aip.shell.store.transaction import transaction

    with transaction(store, heal=rehash) as txn:
        base = base or store.head()
        seen = workspace.observe(store, workspace.scope(hidden), into=txn, rehash=rehash)
        step = record(txn, base, seen.tree, intent)
        intent_id = txn.put(intent)
        if move_head:
            txn.set_name(names.HEAD, step.state)
        if label is not None:
            txn.set_name(names.LABEL + label, step.state)
    workspace.remember(seen, seen.tree)
    ignored = _now_ignored(workspace, seen.scope, step.deleted)
    return Snapshot(
        step.state, step.operation, base, intent_id, label, step.counts, ignored, len(txn.healed)
    )


def _now_ignored(workspace: Workspace, scope: Scope, deleted: Iterable[str]) -> list[str]:
    return [
        path
        for path in deleted
        if os.path.lexists(f"{workspace.root}/{path}")
        and scope.settings
        and scope.settings.ignores(path)
    ]

"""`restore`, `apply` and `undo`: save the workspace, note a checkpoint, and only then write."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

import msgspec

from aip.core import limits, names, paths
from aip.core.errors import AipError
from aip.core.judge.verdicts import Reason, Verification
from aip.core.model import changes, effects, encoding
from aip.core.model.objects import Entry
from aip.core.model.trees import EMPTY_ID, Delta
from aip.core.workspace import restore_plan
from aip.core.workspace.observation import Scope, Settings, Veil
from aip.core.workspace.restore_plan import (
    Action,
    Checkpoint,
    Plan,
    Restoration,
    VerifiedApplication,
)
from aip.shell.store.store import Store, translated_errors
from aip.shell.store.transaction import Transaction, locked_transaction, transaction
from aip.shell.system import files
from aip.shell.system.lock import writer_lock
from aip.shell.workspace import recording, scan
from aip.shell.workspace.file_writer import Ground, rewrite
from aip.shell.workspace.workspace import Workspace, read_settings


def change_workspace(
    store: Store,
    workspace: Workspace,
    action: Action,
    state: str | None,
    dry_run: bool,
    verified: str | None = None,
) -> Restoration:
    """`state` is None for undo. `verified` is the only tree that may result, if there is one."""
    with nullcontext() if dry_run else writer_lock(store.layout.lock):
        head, last = store.head(), _checkpoint(store)
        state, new_head = _destination(action, state, head, last)
        unfinished = last if last and last.pending and last.head == head else None
        resumed = last if unfinished and _is_same(unfinished, action, state) else None
        with nullcontext() if dry_run else locked_transaction(store) as txn:
            current = read_settings(workspace.root)
            former = _former(store, last, current)
            seen = workspace.observe(store, _scope(store, state, current, former), into=txn)
            target = (
                _applied(store, seen.tree, state) if action == "apply" else store.tree_of(state)
            )
            if verified not in (None, target):
                message = "the workspace changed while it was being verified"
                raise AipError("workspace-changed", message, "nothing was written; run it again")
            coming = _settings(store, target, current)
            ground = Ground(workspace.root, [current, coming, *former.values()])
            plan = _plan(ground, list(store.forest.diff(seen.tree, target)), coming)
            writes = bool(plan.deltas) or new_head != head
            saved = None
            if txn and writes and seen.tree != store.tree_of(head):
                saved = recording.record(txn, head, seen.tree, effects.SAVED).state
        if not dry_run:
            workspace.remember(seen, seen.tree)
            if writes or resumed or (unfinished and action == "undo"):
                trees = {
                    each.digest: tree for tree, each in (former | {seen.tree: current}).items()
                }
                trees.pop(coming.digest, None)
                begun = resumed or Checkpoint(
                    action, state, new_head, head, saved or head, True, tuple(trees.values())
                )
                _write(store, ground, plan.deltas, begun)
        if resumed and not _has_new_work(store, resumed, plan.deltas):
            saved = resumed.workspace if resumed.workspace != resumed.head else None
    return Restoration(
        state, new_head, head, changes.describe(plan.deltas), saved, plan.kept, dry_run
    )


def _is_same(checkpoint: Checkpoint, action: Action, state: str) -> bool:
    return (checkpoint.action, checkpoint.target) == (action, state)


def _has_new_work(store: Store, resumed: Checkpoint, deltas: Sequence[Delta]) -> bool:
    """Whether finishing an interrupted run replaces anything that was written since."""
    tree = store.tree_of(resumed.workspace)
    return any(before and before != store.forest.find(tree, path) for path, before, _ in deltas)


def _settings(store: Store, tree: str, current: Settings) -> Settings:
    """The rules of a tree, which may have the workspace's own files. Those may not be stored."""

    def read(name: str, limit: int) -> bytes:
        entry, own = store.forest.find(tree, name), current.files[name]
        if entry and entry.id == encoding.artifact_id(own):
            return own
        return store.read_file(tree, name, limit)

    return Settings(
        read(paths.RULES_FILE, limits.RULES_BYTES), read(paths.CONFIG_FILE, limits.CONFIG_BYTES)
    )


def _former(store: Store, last: Checkpoint | None, current: Settings) -> dict[str, Settings]:
    """By tree. A snapshot since the checkpoint has accepted whatever the present rules show."""
    if last is None or store.head() != (last.head if last.pending else last.target_head):
        return {}
    return {tree: _settings(store, tree, current) for tree in last.former}


def _scope(store: Store, state: str, current: Settings, former: dict[str, Settings]) -> Scope:
    trees = store.tree_of(store.head()), store.tree_of(state)
    veil = Veil(tuple(former.values()), trees, store.forest) if former else None
    return Scope(current, any_links=True, veil=veil)


def _plan(ground: Ground, deltas: list[Delta], coming: Settings) -> Plan:
    """What the current rules ignore was never observed. The target's rules count too."""
    plan = restore_plan.plan(deltas, coming.ignores)
    obstacles, present = ground.survey(plan.deltas)
    restore_plan.refuse(obstacles)
    return Plan([delta for delta in plan.deltas if delta[0] not in present], plan.kept)


def _write(store: Store, ground: Ground, deltas: Sequence[Delta], begun: Checkpoint) -> None:
    started = False

    def ready() -> None:
        nonlocal started
        with locked_transaction(store, heal=True) as txn:
            _confirm(txn, ground, deltas)
            txn.set_name(names.UNDO, msgspec.json.encode(begun).decode())
        started = True

    try:
        with translated_errors():
            rewrite(store, ground.root, store.layout.directory, deltas, ready)
            with locked_transaction(store) as txn:
                finished = msgspec.structs.replace(begun, pending=False)
                txn.set_name(names.UNDO, msgspec.json.encode(finished).decode())
                txn.set_name(names.HEAD, begun.target_head)
    except AipError as error:
        if not started:
            raise
        message = f"{error.message}\nthe workspace may be partly changed; nothing in it is lost"
        hint = "remove the cause and run the command again to finish, or `aip undo` to go back"
        raise AipError(error.code, message, hint, error.details) from error


def _confirm(txn: Transaction, ground: Ground, deltas: Sequence[Delta]) -> None:
    """Looks once more at what is about to be replaced. Only bytes with a sound stored copy may
    go, so a file whose copy is damaged is stored again."""
    if appeared := ground.survey(deltas)[0]:
        raise scan.changed_meanwhile(appeared)
    doomed: dict[str, list[Entry]] = {}
    for path, before, _ in deltas:
        if before:
            doomed.setdefault(paths.split(path)[0], []).append(before)
    identities = {entry.id for entries in doomed.values() for entry in entries}
    unsound = txn.missing(identities)
    txn.appender.skip([bytes.fromhex(identity) for identity in identities - unsound])
    with files.open_directory(ground.root) as top:
        scan.read_again(top, doomed, txn.appender if unsound else None, "confirming files")


def apply_verified(
    store: Store,
    workspace: Workspace,
    state: str,
    dry_run: bool,
    verify: Callable[[str], Verification],
) -> VerifiedApplication:
    """Verifies the workspace plus the change, against the workspace, and writes only on a pass."""
    result = change_workspace(store, workspace, "apply", state, dry_run=True)
    if dry_run or not result.changes:
        if not dry_run:
            result = change_workspace(store, workspace, "apply", state, dry_run=False)
        reason: Reason = "dry_run" if dry_run else "no_changes_to_verify"
        fields = msgspec.structs.asdict(result)
        return VerifiedApplication(**fields, status="not_run", reason=reason, verification=None)
    with transaction(store) as txn:
        base = head = store.head()
        current = read_settings(workspace.root)
        scope = _scope(store, state, current, _former(store, _checkpoint(store), current))
        seen = workspace.observe(store, scope, into=txn)
        target = _applied(store, seen.tree, state)
        if seen.tree != store.tree_of(head):
            base = recording.record(txn, head, seen.tree, effects.SAVED).state
    with transaction(store) as txn:
        derived = recording.record(txn, base, target, effects.DERIVED).state
    checked = verify(derived)
    result = Restoration(state, head, head, [], base if base != head else None, [], False)
    if checked.status == "pass":
        result = change_workspace(store, workspace, "apply", state, False, verified=target)
    fields = msgspec.structs.asdict(result)
    return VerifiedApplication(
        **fields, status=checked.status, reason=checked.reason, verification=checked
    )


def _checkpoint(store: Store) -> Checkpoint | None:
    text = store.index.name(names.UNDO)
    try:
        return msgspec.json.decode(text, type=Checkpoint) if text else None
    except (msgspec.DecodeError, ValueError):
        raise AipError("damaged", "the undo checkpoint is damaged", "run `aip repair`") from None


def _destination(
    action: Action, state: str | None, head: str, last: Checkpoint | None
) -> tuple[str, str]:
    """The state to take files from, and what HEAD will be."""
    if state:
        return state, state if action == "restore" else head
    if last is None:
        raise AipError(
            "not-found", "there is nothing to undo: no restore or apply has written here"
        )
    if last.pending and last.action == "undo":
        return last.target, last.target_head
    return last.workspace, last.head


def _applied(store: Store, current: str, state: str) -> str:
    parent = store.parent_of(state)
    change = store.forest.diff(store.tree_of(parent) if parent else EMPTY_ID, store.tree_of(state))
    return restore_plan.applied(store.forest, current, list(change))

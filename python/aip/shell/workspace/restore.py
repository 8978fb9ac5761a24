"""`restore`, `apply` and `undo`: save the workspace, note a checkpoint, and only then write."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext

import msgspec

from aip.core import limits, names, paths
from aip.core.errors import AipError
from aip.core.model import changes, effects, encoding
from aip.core.model.editing import NewTrees
from aip.core.model.ids import StateId, TreeId
from aip.core.model.objects import Entry
from aip.core.model.trees import EMPTY_ID, Delta
from aip.core.results.types import Restoration
from aip.core.workspace import checkpoints, restore_plan
from aip.core.workspace.checkpoints import Action, Checkpoint
from aip.core.workspace.observation import FormerRules, Scope, Settings
from aip.core.workspace.restore_plan import Plan
from aip.shell.store import steps
from aip.shell.store.faults import translated_errors
from aip.shell.store.store import Store
from aip.shell.store.transaction import Transaction
from aip.shell.system import files
from aip.shell.workspace import scan
from aip.shell.workspace.file_writer import rewrite
from aip.shell.workspace.obstacles import ObstacleCheck
from aip.shell.workspace.settings import read_settings
from aip.shell.workspace.workspace import Workspace


class RestoreRequest(msgspec.Struct, frozen=True, kw_only=True):
    """`state` is None for undo. `verified` is the only tree that may result, if there is one."""

    action: Action
    state: StateId | None = None
    dry_run: bool = False
    verified: TreeId | None = None


def change_workspace(store: Store, workspace: Workspace, request: RestoreRequest) -> Restoration:
    action, dry_run = request.action, request.dry_run
    with nullcontext() if dry_run else store.lock():
        head, last = store.head(), _checkpoint(store)
        move = checkpoints.next_move(action, request.state, head, last)
        with nullcontext() if dry_run else store.locked_transaction() as txn:
            current = read_settings(workspace.root)
            former = _former(store, last, current)
            seen = workspace.observe(store, _scope(store, move.state, current, former), into=txn)
            if action == "apply":
                target = _applied(store, seen.tree, move.state).root
            else:
                target = store.tree_of(move.state)
            if request.verified not in (None, target):
                message = "the workspace changed while it was being verified"
                raise AipError("workspace-changed", message, "nothing was written; run it again")
            coming = _settings(store, target, current)
            check = ObstacleCheck(workspace.root, [current, coming, *former.values()])
            plan = _plan(check, list(store.forest.diff(seen.tree, target)), coming)
            writes = bool(plan.deltas) or move.head != head
            saved = _save(store, txn, seen.tree) if txn and writes else None
        if not dry_run:
            workspace.remember(seen, seen.tree)
            if writes or move.resumed or move.abandons:
                rules = {
                    each.digest: tree for tree, each in (former | {seen.tree: current}).items()
                }
                begun = move.resumed or Checkpoint(
                    action=action,
                    target=move.state,
                    target_head=move.head,
                    head=head,
                    workspace=saved or head,
                    pending=True,
                    former=tuple(tree for digest, tree in rules.items() if digest != coming.digest),
                )
                _write(store, check, plan.deltas, begun)
        if move.resumed and not _has_new_work(store, move.resumed, plan.deltas):
            saved = move.resumed.saved
    return Restoration(
        state=move.state,
        head=move.head,
        previous_head=head,
        changes=changes.describe(plan.deltas),
        saved=saved,
        kept=plan.kept,
        dry_run=dry_run,
    )


def record_applied(
    store: Store, workspace: Workspace, state: StateId
) -> tuple[StateId, StateId | None]:
    """A derived state that is the workspace plus a state's change, and any work saved for it."""
    with store.transaction() as txn:
        head, current = store.head(), read_settings(workspace.root)
        scope = _scope(store, state, current, _former(store, _checkpoint(store), current))
        seen = workspace.observe(store, scope, into=txn)
        target = _applied(store, seen.tree, state)
        saved = _save(store, txn, seen.tree)
    with store.transaction() as txn:
        txn.put_all(target.made)
        step = steps.record(
            store, txn, base=saved or head, tree=target.root, intent=effects.DERIVED
        )
    return step.state, saved


def _save(store: Store, txn: Transaction, tree: TreeId) -> StateId | None:
    """Records unsaved work, if there is any."""
    head = store.head()
    if tree == store.tree_of(head):
        return None
    return steps.record(store, txn, base=head, tree=tree, intent=effects.SAVED).state


def _has_new_work(store: Store, resumed: Checkpoint, deltas: Sequence[Delta]) -> bool:
    """Whether finishing an interrupted run replaces anything that was written since."""
    tree = store.tree_of(resumed.workspace)
    return any(before and before != store.forest.find(tree, path) for path, before, _ in deltas)


def _settings(store: Store, tree: TreeId, current: Settings) -> Settings:
    """The rules of a tree, which may have the workspace's own files. Those may not be stored."""

    def read(name: str, limit: int) -> bytes:
        entry, own = store.forest.find(tree, name), current.files[name]
        if entry and entry.id == encoding.artifact_id(own):
            return own
        return store.read_file(tree, name, limit)

    return Settings(
        read(paths.RULES_FILE, limits.RULES_BYTES), read(paths.CONFIG_FILE, limits.CONFIG_BYTES)
    )


def _former(store: Store, last: Checkpoint | None, current: Settings) -> dict[TreeId, Settings]:
    trees = checkpoints.former_trees(last, store.head())
    return {tree: _settings(store, tree, current) for tree in trees}


def _scope(
    store: Store, state: StateId, current: Settings, former: Mapping[TreeId, Settings]
) -> Scope:
    trees = store.tree_of(store.head()), store.tree_of(state)
    rules = FormerRules(tuple(former.values()), trees, store.forest) if former else None
    return Scope(current, any_links=True, former=rules)


def _plan(check: ObstacleCheck, deltas: list[Delta], coming: Settings) -> Plan:
    """What the current rules ignore was never observed. The target's rules count too."""
    plan = restore_plan.plan(deltas, coming.ignores)
    obstacles, present = check.survey(plan.deltas)
    restore_plan.refuse(obstacles)
    return plan._replace(deltas=restore_plan.without(plan.deltas, present))


def _write(store: Store, check: ObstacleCheck, deltas: Sequence[Delta], begun: Checkpoint) -> None:
    started = False

    def ready() -> None:
        nonlocal started
        with store.locked_transaction(heal=True) as txn:
            _confirm(txn, check, deltas)
            txn.set_name(names.UNDO, msgspec.json.encode(begun).decode())
        started = True

    try:
        with translated_errors():
            rewrite(store, check.root, store.layout.directory, deltas, ready)
            with store.locked_transaction() as txn:
                finished = msgspec.structs.replace(begun, pending=False)
                txn.set_name(names.UNDO, msgspec.json.encode(finished).decode())
                txn.set_name(names.HEAD, begun.target_head)
    except AipError as error:
        if not started:
            raise
        message = f"{error.message}\nthe workspace may be partly changed; nothing in it is lost"
        hint = "remove the cause and run the command again to finish, or `aip undo` to go back"
        raise AipError(error.code, message, hint, error.details) from error


def _confirm(txn: Transaction, check: ObstacleCheck, deltas: Sequence[Delta]) -> None:
    """Looks once more at what is about to be replaced. Only bytes with a sound stored copy may
    go, so a file whose copy is damaged is stored again."""
    appeared, _ = check.survey(deltas)
    if appeared:
        raise scan.changed_meanwhile(appeared)
    doomed: dict[str, list[Entry]] = {}
    for path, before, _ in deltas:
        if before:
            doomed.setdefault(paths.split(path)[0], []).append(before)
    identities = {entry.id for entries in doomed.values() for entry in entries}
    unsound = txn.missing(identities)
    txn.appender.skip([bytes.fromhex(identity) for identity in identities - unsound])
    with files.open_directory(check.root) as top:
        scan.read_again(top, doomed, txn.appender if unsound else None, "confirming files")


def _checkpoint(store: Store) -> Checkpoint | None:
    text = store.name(names.UNDO)
    try:
        return msgspec.json.decode(text, type=Checkpoint) if text else None
    except (msgspec.DecodeError, ValueError):
        raise AipError("damaged", "the undo checkpoint is damaged", "run `aip repair`") from None


def _applied(store: Store, current: TreeId, state: StateId) -> NewTrees:
    parent = store.parent_of(state)
    change = store.forest.diff(store.tree_of(parent) if parent else EMPTY_ID, store.tree_of(state))
    return store.forest.adopt(restore_plan.applied(store.forest, current, list(change)))

"""`restore`, `apply` and `undo`: save the workspace, note a checkpoint, and only then write."""

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import nullcontext

import msgspec

from aip.core import changes, effects, names, paths, restoring
from aip.core.errors import AipError
from aip.core.objects import Entry
from aip.core.restoring import Action, Checkpoint, Plan, Restoration, VerifiedApplication
from aip.core.trees import EMPTY_ID, Delta
from aip.core.verdicts import Reason, Verification
from aip.shell import engine, files, recording, scan
from aip.shell.lock import writer_lock
from aip.shell.progress import silent
from aip.shell.rewrite import rewrite
from aip.shell.store import Store
from aip.shell.transaction import locked_transaction, transaction
from aip.shell.workspace import Workspace, settings_of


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
        resumed = (
            last
            if last and last.pending and (last.action, last.target) == (action, state)
            else None
        )
        with nullcontext() if dry_run else locked_transaction(store) as txn:
            seen = workspace.observe(store, workspace.scope(any_links=True), into=txn)
            target = (
                _applied(store, seen.tree, state) if action == "apply" else store.tree_of(state)
            )
            if verified not in (None, target):
                message = "the workspace changed while it was being verified"
                raise AipError("workspace-changed", message, "nothing was written; run it again")
            guards = [target, *([store.tree_of(resumed.workspace)] if resumed else [])]
            plan = _plan(store, workspace.root, list(store.forest.diff(seen.tree, target)), guards)
            writes = bool(plan.deltas) or new_head != head
            saved = None
            if txn and writes and seen.tree != store.tree_of(head):
                saved = recording.record(txn, head, seen.tree, effects.SAVED).state
        begun = resumed or Checkpoint(action, state, new_head, head, saved or head, pending=True)
        if not dry_run:
            workspace.remember(seen, seen.tree)
        if not dry_run and (writes or resumed):

            def ready() -> None:
                _confirm(workspace.root, plan.deltas)
                _note(store, begun, head)

            rewrite(store, workspace.root, store.layout.directory, plan.deltas, ready)
            _note(store, msgspec.structs.replace(begun, pending=False), new_head)
    if resumed and resumed.workspace != resumed.head:
        saved = resumed.workspace
    return Restoration(state, new_head, changes.describe(plan.deltas), saved, plan.kept, dry_run)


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
        seen = workspace.observe(store, workspace.scope(any_links=True), into=txn)
        target = _applied(store, seen.tree, state)
        if seen.tree != store.tree_of(head):
            base = recording.record(txn, head, seen.tree, effects.SAVED).state
    with transaction(store) as txn:
        derived = recording.record(txn, base, target, effects.DERIVED).state
    checked = verify(derived)
    result = Restoration(state, head, [], base if base != head else None, [], False)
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
    except msgspec.DecodeError:
        raise AipError("damaged", "the undo checkpoint is damaged", "run `aip repair`") from None


def _note(store: Store, checkpoint: Checkpoint, head: str) -> None:
    with locked_transaction(store) as txn:
        txn.set_name(names.UNDO, msgspec.json.encode(checkpoint).decode())
        txn.set_name(names.HEAD, head)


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
    return restoring.applied(store.forest, current, list(change))


def _plan(store: Store, root: str, deltas: list[Delta], guards: Sequence[str]) -> Plan:
    """What the current rules ignore was never observed. The rules of `guards` count too."""
    rules = [settings_of(store, tree) for tree in guards]
    plan = restoring.plan(deltas, lambda path: any(each.ignores(path) for each in rules))
    deleted = {path for path, _, after in plan.deltas if not after}
    obstacles, present, clear = {}, set(), set()
    with files.open_directory(root) as top:
        for path, before, after in plan.deltas:
            if before or not after:
                continue
            if path.partition("/")[0].casefold() == paths.STORE_DIR:
                obstacles[path] = ": it could be taken for the store"
            for step in [*paths.ancestors(path), path]:
                if step in clear:
                    continue
                mode = _mode(top, step) if step not in deleted else None
                if mode is None:
                    break
                if stat.S_ISDIR(mode) and step != path:
                    clear.add(step)
                    continue
                if stat.S_ISDIR(mode):
                    left = set(_files_below(root, path)) - deleted
                    obstacles |= dict.fromkeys(left, f": it is ignored, and {path} must be a file")
                elif step == path and _holds(top, path, after):
                    present.add(path)
                elif not any(
                    _same_file(top, step, each)
                    for each in deleted
                    if each.casefold() == step.casefold()
                ):
                    obstacles[step] = ": it is ignored"
                break
    restoring.refuse(obstacles)
    return Plan([delta for delta in plan.deltas if delta[0] not in present], plan.kept)


def _mode(root: int, path: str) -> int | None:
    directory, name = paths.split(path)
    try:
        with files.descriptor(engine.open_dir(root, directory)) as parent:
            return os.lstat(name, dir_fd=parent).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None


def _same_file(root: int, one: str, other: str) -> bool:
    """On a filesystem that folds case, a file that is being renamed seems to be in its own way."""
    found = os.lstat(one, dir_fd=root)
    return found.st_nlink == 1 and os.path.samestat(found, os.lstat(other, dir_fd=root))


def _files_below(root: str, path: str) -> list[str]:
    found: list[str] = []
    pending = [path]
    while pending:
        directory = pending.pop()
        with os.scandir(f"{root}/{directory}") as entries:
            for entry in entries:
                (pending if entry.is_dir(follow_symlinks=False) else found).append(
                    f"{directory}/{entry.name}"
                )
    return found


def _holds(root: int, path: str, entry: Entry) -> bool:
    job = (paths.split(path)[0], [entry.name])
    [(_, kinds, ids, _, _)] = engine.read_files(root, [job], None, None, silent)
    return (kinds, ids) == ([entry.kind], [entry.id])


def _confirm(root: str, deltas: Sequence[Delta]) -> None:
    """Reads what is about to be replaced once more: only bytes that are stored may go."""
    doomed: dict[str, list[Entry]] = {}
    for path, before, _ in deltas:
        if before:
            doomed.setdefault(paths.split(path)[0], []).append(before)
    with files.open_directory(root) as top:
        scan.read_again(top, doomed, None, "confirming files")

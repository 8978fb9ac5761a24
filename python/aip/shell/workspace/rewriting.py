"""What `restore`, `apply` and `undo` share: note a checkpoint, write, keep what was displaced."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from aip.core import names, paths
from aip.core.errors import AipError
from aip.core.model import effects
from aip.core.model.ids import StateId, TreeId
from aip.core.model.objects import Entry
from aip.core.model.trees import Delta, edits_from
from aip.core.workspace import checkpoints
from aip.core.workspace.checkpoints import Checkpoint
from aip.shell.store import steps
from aip.shell.store.faults import translated_errors
from aip.shell.store.store import Store
from aip.shell.store.transaction import Transaction
from aip.shell.system import files, rooted
from aip.shell.workspace import scan
from aip.shell.workspace.checkpointing import last_checkpoint, put_checkpoint, written_by
from aip.shell.workspace.file_writer import FileWriter, staged_name
from aip.shell.workspace.obstacles import ObstacleCheck
from aip.shell.workspace.traits import survey_traits


class Rescue(Struct, frozen=True, kw_only=True):
    """Files that somebody saved while they were being replaced, and the state that has them."""

    state: StateId | None = None
    paths: Sequence[str] = ()


def rewrite(
    store: Store,
    check: ObstacleCheck,
    begun: Checkpoint,
    deltas: Sequence[Delta],
    earlier: Sequence[Delta],
) -> Rescue:
    """The caller holds the workspace's lock. `earlier` is what an interrupted run of this command
    set out to write."""
    writer, written = _writer(store), checkpoints.overlaid(earlier, deltas)
    try:
        writer.stage(deltas)
        traits = survey_traits(store.layout.traits, check.root, deltas)
        with store.long_transaction(heal=True) as txn:
            _confirm(txn, check, deltas)
            put_checkpoint(store, txn, begun, written)
    except BaseException:
        with suppress(OSError):
            writer.unstage()
        raise
    try:
        with translated_errors():
            writer.write(deltas, traits)
            return _finish(store, writer, replace(begun, pending=False), written)
    except AipError as error:
        message = f"{error.message}\nthe workspace may be partly changed; nothing in it is lost"
        hint = "remove the cause and run the command again to finish, or `aip undo` to go back"
        raise AipError(error.code, message, hint, error.details) from error


def rescue_leftovers(store: Store) -> Rescue:
    """Looks at what an interrupted command had displaced. The caller holds the workspace's lock."""
    writer = _writer(store)
    if not os.path.lexists(writer.displaced):
        return Rescue()
    head, last = store.head(), last_checkpoint(store)
    if last is None:
        last = Checkpoint(
            action="apply", target=head, target_head=head, head=head, workspace=head, pending=False
        )
    return _finish(store, writer, last, written_by(store, last), move_head=False)


def split_links(root: int, deltas: Sequence[Delta]) -> list[str]:
    """The files to be replaced that have other names."""
    replaced = (path for path, before, after in deltas if before and after)
    return [path for path in replaced if (found := rooted.lstat(root, path)) and found.st_nlink > 1]


def former_after(
    store: Store, former: Sequence[TreeId], deltas: Sequence[Delta], old: TreeId, new: TreeId
) -> tuple[TreeId, ...]:
    """The trees of former rules, once `deltas` have taken the workspace from `old` to `new`."""
    if not any(paths.is_rules_file(path) for path, _, _ in deltas):
        return tuple(former)
    kept: list[TreeId] = []
    for tree in [old, *former]:
        if all(_rules_differ(store, tree, other) for other in [new, *kept]):
            kept.append(tree)
    return tuple(kept)


def _rules_differ(store: Store, one: TreeId, other: TreeId) -> bool:
    return any(paths.is_rules_file(path) for path, _, _ in store.forest.diff(one, other))


def _writer(store: Store) -> FileWriter:
    return FileWriter(store, store.layout.root, store.layout.private)


def _confirm(txn: Transaction, check: ObstacleCheck, deltas: Sequence[Delta]) -> None:
    """Looks once more at what is about to be replaced. Only bytes with a sound stored copy may
    go, so a file whose copy is damaged is stored again."""
    if appeared := check.survey(deltas).obstacles:
        raise scan.changed_meanwhile(appeared)
    doomed = {path: before.id for path, before, _ in deltas if before}
    unsound = txn.missing(doomed.values())
    txn.appender.skip([bytes.fromhex(identity) for identity in {*doomed.values()} - unsound])
    appender = txn.appender if unsound else None
    found, faults = scan.read_paths(check.root, doomed, appender, "confirming files")
    scan.raise_faults(faults)
    if changed := [path for path, entry in found.items() if entry.id != doomed[path]]:
        raise scan.changed_meanwhile(changed)


def _finish(
    store: Store,
    writer: FileWriter,
    checkpoint: Checkpoint,
    written: Sequence[Delta],
    *,
    move_head: bool = True,
) -> Rescue:
    rescue = Rescue()
    with store.long_transaction() as txn:
        if saves := _store_saves(txn, writer.displaced, written):
            tree = store.forest.edit(store.tree_of(checkpoint.workspace), edits_from(saves.items()))
            txn.put_all(tree.made)
            step = steps.record(
                store, txn, base=checkpoint.head, tree=tree.root, intent=effects.SAVED
            )
            rescue = Rescue(state=step.state, paths=sorted(saves))
            checkpoint = replace(checkpoint, workspace=step.state)
            written = [(path, saves.get(path, before), after) for path, before, after in written]
        put_checkpoint(store, txn, checkpoint, written)
        if move_head:
            txn.set_name(store.own(names.HEAD), checkpoint.target_head)
    with suppress(OSError):
        writer.discard_displaced()
    return rescue


def _store_saves(txn: Transaction, displaced: str, written: Sequence[Delta]) -> Mapping[str, Entry]:
    """Stores the displaced files that hold neither what was expected there nor what was written."""
    by_name = {staged_name(path): (path, images) for path, *images in written}

    def origin(name: str) -> tuple[str, list[Entry | None]]:
        return by_name.get(name.partition(".")[0], (name, []))

    def is_expected(name: str, found: Entry) -> bool:
        _, images = origin(name)
        return any(image and image.id == found.id for image in images)

    with files.open_directory(displaced) as directory:
        found = scan.read_patiently(directory, os.listdir(directory), None, "checking old files")
        odd = [name for name, entry in found.items() if entry and not is_expected(name, entry)]
        stored = scan.read_patiently(directory, odd, txn.appender, "keeping saves") if odd else {}
    saves = {origin(name)[0]: entry for name, entry in stored.items() if entry}
    return {path: replace(entry, name=paths.split(path)[1]) for path, entry in saves.items()}

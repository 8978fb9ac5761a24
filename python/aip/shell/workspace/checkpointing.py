"""Keeps the checkpoint of the last command that wrote, and the list of what it wrote."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from aip.core import names
from aip.core.errors import AipError
from aip.core.model.trees import Delta
from aip.core.workspace.checkpoints import Checkpoint
from aip.shell.store.store import Store

if TYPE_CHECKING:
    from aip.shell.store.transaction import Transaction


def last_checkpoint(store: Store) -> Checkpoint | None:
    text = store.name(store.own(names.UNDO))
    try:
        return msgspec.json.decode(text, type=Checkpoint) if text else None
    except msgspec.DecodeError, ValueError:
        raise AipError("damaged", "the undo checkpoint is damaged", "run `aip repair`") from None


def put_checkpoint(
    store: Store, txn: Transaction, checkpoint: Checkpoint, written: Sequence[Delta]
) -> None:
    changes = txn.put_artifact(msgspec.json.encode(written))
    noted = msgspec.structs.replace(checkpoint, changes=changes)
    txn.set_name(store.own(names.UNDO), msgspec.json.encode(noted).decode())


def written_by(store: Store, checkpoint: Checkpoint) -> Sequence[Delta]:
    if checkpoint.changes:
        return msgspec.json.decode(store.read(checkpoint.changes), type=list[Delta])
    # A checkpoint stored by 0.1.0 has no list, but its two states tell.
    forest, before = store.forest, store.tree_of(checkpoint.workspace)
    if checkpoint.action != "apply":
        return list(forest.diff(before, store.tree_of(checkpoint.target)))
    parent = store.parent_of(checkpoint.target)
    change = forest.diff(store.tree_of(parent), store.tree_of(checkpoint.target))
    return [(path, old, new) for path, old, new in change if forest.find(before, path) != new]

"""What a sparse checkout left out when a state was recorded.

A state holds only the files that were on disk. This note, beside it, tells the others from deleted
ones.
"""

from collections.abc import Sequence

from aip.core import names
from aip.core.model.ids import ObjectId, StateId
from aip.shell.store.store import Store
from aip.shell.store.transaction import Transaction
from aip.shell.workspace.listings import joined, split


def note_absent(txn: Transaction, state: StateId, absent: Sequence[str]) -> None:
    if absent:
        txn.set_name(names.SPARSE + state, txn.put_artifact(joined(absent)))


def absent_from(store: Store, state: StateId) -> list[str]:
    note = store.name(names.SPARSE + state)
    return split(store.read(ObjectId(note))) if note else []

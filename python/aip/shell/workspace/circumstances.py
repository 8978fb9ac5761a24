"""What a state's files cannot tell about the workspace that they were recorded in."""

from collections.abc import Sequence

import msgspec

from aip.core import names
from aip.core.model.ids import ObjectId, StateId
from aip.shell.store.store import Store
from aip.shell.store.transaction import Transaction
from aip.shell.workspace.workspace import ScanResult


class Circumstances(msgspec.Struct, frozen=True, kw_only=True):
    """`absent` is what a sparse checkout left out, and so was not deleted. `projects` are the
    directories that were checkouts or repositories of their own."""

    absent: Sequence[str] = ()
    projects: Sequence[str] = ()

    @classmethod
    def of_scan(cls, seen: ScanResult) -> "Circumstances":
        return cls(absent=seen.absent, projects=seen.projects)

    @classmethod
    def of_state(cls, store: Store, state: StateId) -> "Circumstances":
        note = store.name(names.CIRCUMSTANCES + state)
        return msgspec.json.decode(store.read(ObjectId(note)), type=cls) if note else cls()

    def note(self, txn: Transaction, state: StateId) -> None:
        if self.absent or self.projects:
            txn.set_name(names.CIRCUMSTANCES + state, txn.put_artifact(msgspec.json.encode(self)))

"""What a state's files cannot tell about where they came from."""

from typing import TYPE_CHECKING

import msgspec

from aip.core import names
from aip.core.model.ids import ObjectId, StateId
from aip.shell.store.store import Store

if TYPE_CHECKING:
    from aip.core.judge.candidates import Load
    from aip.shell.store.transaction import Transaction


class Circumstances(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`commit` was Git's HEAD, and `stash` its latest. `absent` is what was not checked out, and so
    was not deleted. `projects` are the directories that were checkouts or repositories of their
    own. `left_out` are uncommitted changes that the state cannot hold."""

    commit: str | None = None
    stash: str | None = None
    absent: tuple[str, ...] = ()
    projects: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()

    @classmethod
    def of_state(cls, store: Store, state: StateId) -> Circumstances:
        note = store.name(names.CIRCUMSTANCES + state)
        return msgspec.json.decode(store.read(ObjectId(note)), type=cls) if note else cls()

    def note(self, txn: Transaction, state: StateId) -> None:
        if self != Circumstances():
            txn.set_name(names.CIRCUMSTANCES + state, txn.put_artifact(msgspec.json.encode(self)))


def revisions(store: Store) -> dict[StateId, str]:
    """The states that are Git revisions, each with its commit."""
    named = store.names(names.REVISION).items()
    return {StateId(ObjectId(state)): name.partition("/")[0] for name, state in named}


def lines_of_work(store: Store) -> Load:
    from aip.core.judge import candidates

    return candidates.cut_at(revisions(store), store.state)


def commit_of(store: Store, state: StateId) -> str | None:
    return revisions(store).get(state) or Circumstances.of_state(store, state).commit

"""What the names keep alive, and which names go with an object."""

from collections.abc import Collection, Mapping
from contextlib import suppress

import msgspec

from aip.core import names
from aip.core.errors import AipError
from aip.core.model.forgetting import Catalogue
from aip.core.model.ids import ObjectId
from aip.core.model.objects import Decision, Evidence, Judgement, State
from aip.core.model.trees import Delta
from aip.core.workspace.checkpoints import Checkpoint
from aip.shell.store.store import Store

_KEYED = (names.VERDICT, names.ORIGIN, names.CIRCUMSTANCES, names.MADE)
_POINTING = (names.LABEL, names.REVISION, names.DIRECTORY, names.VERDICT)


def catalogue(store: Store) -> Catalogue:
    return Catalogue(
        states=store.load_by_id(store.states(), State),
        evidence=store.load_by_id(store.listed("evidence"), Evidence),
        judgements=store.load_by_id(store.listed("judgement"), Judgement),
        decisions=store.load_by_id(store.listed("decision"), Decision),
    )


def checkpoints(named: Mapping[str, str]) -> dict[str, Checkpoint]:
    """Of every worktree, by name."""
    return {
        name: msgspec.json.decode(text, type=Checkpoint)
        for name, text in named.items()
        if names.is_own(name, names.UNDO)
    }


def written(store: Store, checkpoint: Checkpoint) -> list[Delta]:
    """Nothing, if the list is lost."""
    with suppress(AipError):
        if checkpoint.changes:
            return msgspec.json.decode(store.read(checkpoint.changes), type=list[Delta])
    return []


def named_objects(store: Store, named: Mapping[str, str] | None = None) -> set[ObjectId]:
    """Those that no state need refer to: circumstances, and all that `undo` takes."""
    named = store.names("") if named is None else named
    found = {ObjectId(v) for name, v in named.items() if name.startswith(names.CIRCUMSTANCES)}
    for checkpoint in checkpoints(named).values():
        found.update(checkpoint.former, filter(None, [checkpoint.changes]))
        found.update(side.id for _, *sides in written(store, checkpoint) for side in sides if side)
    return found


def names_of(gone: Collection[ObjectId], named: Mapping[str, str]) -> list[str]:
    """Those that are about these objects, or lead to one."""
    return [
        name
        for name, value in named.items()
        if (name.startswith(_KEYED) and name.split("/")[1] in gone)
        or (name.startswith(_POINTING) and value.rpartition(" ")[2] in gone)
    ]


def behind_verdicts(named: Mapping[str, str]) -> set[ObjectId]:
    """The judgements and the evidence behind verdicts."""
    found = (value for name, value in named.items() if name.startswith(names.VERDICT))
    return {ObjectId(value.rpartition(" ")[2]) for value in found}

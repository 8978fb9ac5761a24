"""A tree whose new files are still on disk, and its recording."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from aip.core.model import encoding
from aip.core.model.ids import IntentId, ObjectId, StateId, TreeId
from aip.core.model.objects import Entry, Intent, State
from aip.core.model.trees import edits_from
from aip.shell.store import steps
from aip.shell.store.circumstances import Circumstances
from aip.shell.store.store import Store
from aip.shell.system import files
from aip.shell.workspace import scan
from aip.shell.workspace.tombstones import refuse_purged

Source = tuple[str, str]
"""A directory, and a file's path from there."""


class Draft(Struct, frozen=True, kw_only=True):
    """A file that is not stored lies at its own path in `directory`, unless it is `elsewhere`."""

    tree: TreeId
    directory: str
    elsewhere: Mapping[str, Source] = {}
    circumstances: Circumstances


def record(
    store: Store, draft: Draft, parent: StateId, intent: Intent, name: str | None = None
) -> StateId:
    """It reads only what `parent` lacks. `name` is set to the new state."""
    start, intent = store.tree_of(parent), _told_apart(store, draft, parent, intent)
    changed = {path: after for path, _, after in store.forest.diff(start, draft.tree)}
    refuse_purged(store, draft.tree)
    with store.long_transaction() as txn:
        missing = txn.missing(entry.id for entry in changed.values() if entry)
        wanted: dict[str, dict[str, Entry]] = {}
        for path, entry in changed.items():
            if entry and entry.id in missing:
                directory, at = draft.elsewhere.get(path) or (draft.directory, path)
                wanted.setdefault(directory, {})[at] = entry
        for directory, expected in wanted.items():
            with files.open_directory(directory) as fd:
                found = scan.read_patiently(fd, expected, txn.appender, "storing files")
            stale = [at for at, e in found.items() if not e or e.id != expected[at].id]
            if stale:
                raise scan.changed_meanwhile(stale)
        txn.put_all(store.forest.edit(start, edits_from(changed.items())).made)
        state = steps.record(store, txn, base=parent, tree=draft.tree, intent=intent).state
        draft.circumstances.note(txn, state)
    return named(store, name, state) if name else state


def named(store: Store, name: str, state: StateId) -> StateId:
    """Gives a name to a state, unless another command has just given it to one."""
    with store.transaction() as txn:
        if earlier := store.name(name):
            return StateId(ObjectId(earlier))
        txn.set_name(name, state)
    return state


def _told_apart(store: Store, draft: Draft, parent: StateId, intent: Intent) -> Intent:
    """Two commits can have the same subject and files, and yet differ where no state can see."""
    now = draft.circumstances
    for key, state in store.load_by_id(
        store.states(IntentId(encoding.identify(intent))), State
    ).items():
        if (state.tree, state.parents) == (draft.tree, (parent,)):
            then = Circumstances.of_state(store, key)
            if (then.commit, then.left_out) != (now.commit, now.left_out):
                changes = "".join(f", with changes to {path}" for path in now.left_out)
                return replace(intent, rationale=f"At commit {now.commit}{changes}")
    return intent

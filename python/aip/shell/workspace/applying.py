"""Works out what the workspace is with a candidate's change merged into it."""

from collections.abc import Sequence

from msgspec import Struct

from aip.core import limits, paths
from aip.core.errors import printable
from aip.core.judge import candidates
from aip.core.model.changes import Conflict
from aip.core.model.editing import NewTrees
from aip.core.model.ids import StateId
from aip.core.model.objects import Entry
from aip.core.model.trees import Delta
from aip.core.workspace import restore_plan
from aip.shell.store import circumstances
from aip.shell.store.circumstances import Circumstances
from aip.shell.store.store import Store
from aip.shell.store.transaction import Transaction
from aip.shell.workspace.boundaries import Boundaries
from aip.shell.workspace.workspace import ScanResult


class Candidate(Struct, frozen=True, kw_only=True):
    """Unless the caller has `named` the base, what HEAD already has of the change is left out.
    `label` is what conflict markers call it. `left_out` is what its Git commits change beyond the
    files of a state."""

    tip: StateId
    base: StateId | None
    label: str
    named: bool = False
    left_out: Sequence[str] = ()


class Applied(Struct, frozen=True, kw_only=True):
    """`skipped` is what AIP never writes. The `merged` files are held by the store."""

    trees: NewTrees
    skipped: Sequence[str] = ()
    merged: Sequence[str] = ()
    conflicts: Sequence[Conflict] = ()

    def put_merged(self, store: Store, txn: Transaction) -> None:
        for path in self.merged:
            txn.put_artifact(store.read_file(self.trees.root, path, 4 * limits.TEXT_DIFF_BYTES))


def applied(
    store: Store, seen: ScanResult, candidate: Candidate, done: Sequence[Delta], *, markers: bool
) -> Applied:
    """`done` is what an interrupted run set out to write, which must not be merged twice."""
    forest, tip = store.forest, candidate.tip
    head = None if candidate.named else store.head()
    line = candidates.steps_to_apply(tip, candidate.base, head, circumstances.lines_of_work(store))
    trees = [store.tree_of(step) for step in line]
    whole = restore_plan.whole_change(forest, trees, seen.tree)
    change, skipped = Boundaries(store.layout, seen.submodules).within(whole)
    deleted = (path for path, _, after in change if not after)
    spared = {path for path, _, after in done if forest.find(seen.tree, path) == after}
    if absent := set(Circumstances.of_state(store, tip).absent):
        spared.update(restore_plan.below_any(deleted, absent))
    merged, conflicts = [], []

    def merge(path: str, base: Entry | None, ours: Entry, theirs: Entry) -> Entry | Conflict:
        from aip.shell.workspace.merger import merge_file

        entry, conflict = merge_file(store, path, base, ours, theirs, printable(candidate.label))
        if conflict and markers and path == paths.CONFIG_FILE:
            return Conflict(path=path, cause=f"{conflict.remark}, and AIP could not read markers")
        if conflict and not (entry and markers):
            return conflict
        assert entry
        merged.extend([path] if entry != ours else [])
        conflicts.extend([conflict] if conflict else [])
        return entry

    new = restore_plan.applied(forest, seen.tree, restore_plan.without(change, spared), merge)
    return Applied(
        trees=forest.adopt(new),
        skipped=[*skipped, *candidate.left_out],
        merged=merged,
        conflicts=conflicts,
    )

"""`undo`: takes back what one command wrote. It looks at those paths alone, and needs no scan."""

from contextlib import ExitStack

from msgspec.structs import replace

from aip.core.errors import AipError
from aip.core.model import changes
from aip.core.results.types import Restoration
from aip.core.workspace import checkpoints, restore_plan
from aip.shell.store.store import Store
from aip.shell.system import files
from aip.shell.workspace import rewriting, scan, tombstones
from aip.shell.workspace.boundaries import Boundaries
from aip.shell.workspace.checkpointing import last_checkpoint, written_by
from aip.shell.workspace.ignores import open_ignores
from aip.shell.workspace.obstacles import ObstacleCheck
from aip.shell.workspace.rewriting import Rescue


def undo(store: Store, *, dry_run: bool) -> Restoration:
    with ExitStack() as stack:
        root, rescue = stack.enter_context(files.open_directory(store.layout.root)), Rescue()
        if not dry_run:
            stack.enter_context(store.lock_workspace())
            rescue = rewriting.rescue_leftovers(store)
        head, last = store.head(), last_checkpoint(store)
        if last is None:
            message = "there is nothing to undo: no restore or apply has written here"
            raise AipError("not-found", message)
        begun = checkpoints.undoing(last, head)
        written = checkpoints.to_undo(last, written_by(store, last))
        wanted, skipped = Boundaries(store.layout).within(written)
        purged = tombstones.purged_among(store, wanted)
        wanted = restore_plan.without(wanted, purged)
        found, faults = scan.read_paths(
            root, [path for path, _, _ in wanted], None, "reading files"
        )
        # What is no file now counts as gone, and as in the way if a file must go there.
        scan.raise_faults({p: f for p, f in faults.items() if scan.errno_of(f) not in scan.MOVED})
        deltas = checkpoints.still_to_do(wanted, found)

        def is_ignored(path: str, is_directory: bool) -> bool:
            with open_ignores(store.layout) as ignores:
                return ignores(path, is_directory)

        check = ObstacleCheck(root, why="it is in the way", is_ignored=is_ignored)
        restore_plan.refuse(check.survey(deltas).obstacles)
        split = rewriting.split_links(root, deltas)
        if not dry_run and (deltas or last.pending or begun.target_head != head):
            former = rewriting.former_after(
                store,
                checkpoints.former_trees(last, head),
                deltas,
                old=store.tree_of(begun.workspace),
                new=store.tree_of(begun.target),
            )
            earlier = wanted if last.is_unfinished_undo else ()
            latest = rewriting.rewrite(store, check, replace(begun, former=former), deltas, earlier)
            rescue = latest if latest.state else rescue
    return Restoration(
        state=begun.target,
        head=begun.target_head,
        previous_head=head,
        changes=changes.describe(deltas),
        saved=rescue.state,
        displaced=list(rescue.paths),
        kept=[],
        skipped=skipped,
        split=split,
        purged=sorted(purged),
        dry_run=dry_run,
    )

"""Stores the step from a state to a child of it."""

from aip.core import names
from aip.core.model import effects
from aip.core.model.effects import Step
from aip.core.model.ids import IntentId, StateId, TreeId
from aip.core.model.objects import Intent
from aip.shell.store.store import Store
from aip.shell.store.transaction import Transaction
from aip.shell.system.host import now
from aip.shell.system.progress import phase


def record(store: Store, txn: Transaction, *, base: StateId, tree: TreeId, intent: Intent) -> Step:
    """`tree` and its files are stored, or already in the transaction."""
    with phase("recording effects"):
        intent_id, tallies = IntentId(txn.put(intent)), []
        for page, tally in effects.pages(store.forest.diff(store.tree_of(base), tree)):
            txn.put_all([page])
            tallies.append(tally)
        step = effects.step(base=base, tree=tree, intent=intent_id, tallies=tallies)
        txn.put_all(step.objects)
    if intent.reserved:
        txn.set_name(names.MADE + step.state, now())
    return step

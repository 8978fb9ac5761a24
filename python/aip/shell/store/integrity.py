"""Verifies stored objects, and names the states and paths that any damage affects."""

from collections.abc import Mapping

from aip.core import names, paths
from aip.core.errors import AipError, itemize, plural
from aip.core.model import effects, history, validity
from aip.core.model.ids import (
    ObjectId,
    StateId,
)
from aip.core.model.objects import Evidence, Object, Operation, State, Tree
from aip.core.results.types import Verified
from aip.shell.store.faults import HEAL
from aip.shell.store.graph import Audit, Graph
from aip.shell.store.store import Store
from aip.shell.system.progress import phase

_STATES_PER_FOREST = 500
_PATHS_PER_STATE = 1000


def verify(store: Store, identity: ObjectId | None) -> Verified:
    """Checks one object and all that it refers to, or with None the whole store."""
    if identity is None:
        return _verify_all(store)
    graph, roots = store.graph(), [identity]
    if store.type_of(identity) == "operation":
        # An operation is checked against the state that it led to.
        siblings = store.load_by_id(store.states(store.load(identity, Operation).intent), State)
        roots += [key for key, state in siblings.items() if identity in state.operations]
    graph.visit(roots, None, keep_trees=True)
    return _finish(store, graph, graph.start_audit(rehash=True))


def _verify_all(store: Store) -> Verified:
    with store.consistent():
        graph = store.graph()
        audit = graph.visit_everything()
        # This while the audit runs, though damage is the first thing to report.
        listings_match = store.listings_match(graph.catalogued)
        result = _finish(store, graph, audit)
        named = {*store.heads(), *store.labels().values()}
        if not listings_match or not named <= graph.states.keys():
            hint = "run `aip repair` to rebuild it"
            raise AipError("damaged", "the store's index disagrees with its packs", hint)
    return result


def _finish(store: Store, graph: Graph, audit: Audit) -> Verified:
    check_operations(store, graph)
    graph.finish_audit(audit)
    require_sound(store, graph)
    return Verified(objects=len(graph.objects) + audit.total)


def check_operations(store: Store, graph: Graph) -> None:
    """Each state must be exactly what recording its tree on its parent's would give. That covers
    the operation's base, intent, effects and inputs. Evidence must name its state's operations."""
    states = graph.states
    evidence = {k: value for k, value in graph.catalogued.items() if isinstance(value, Evidence)}
    with phase("checking operations", len(states)) as tick:
        for number, identity in enumerate([*_parents_first(states), *evidence], 1):
            try:
                if identity in evidence:
                    about = evidence[identity].state
                    state = states.get(about) or store.load(about, State)
                    if evidence[identity].operations != state.operations:
                        graph.faults[identity] = "it names operations that its state does not"
                elif _recorded(store, states[StateId(identity)], states) != identity:
                    graph.faults[identity] = "its operation does not match the two path maps"
            except AipError as error:
                reason = error.details.get("reason", error.message)
                graph.faults.setdefault(error.details.get("id", identity), reason)
            if number % _STATES_PER_FOREST == 0:
                tick(number)
                if not graph.kept_every_tree:
                    store.forest.forget()


def _parents_first(states: Mapping[StateId, State]) -> list[StateId]:
    return history.order(
        {k: [p for p in state.parents if p in states] for k, state in states.items()}
    )


def _recorded(store: Store, state: State, states: Mapping[StateId, State]) -> StateId:
    if not state.parents:
        return effects.ROOT_ID
    [base], [intent] = state.parents, state.intents
    deltas = store.forest.diff((states.get(base) or store.load(base, State)).tree, state.tree)
    tallies = [tally for _, tally in effects.pages(deltas)]
    return effects.step(base=base, tree=state.tree, intent=intent, tallies=tallies).state


def fault_lines(graph: Graph) -> list[str]:
    return [f"{names.short(key)}: {reason}" for key, reason in sorted(graph.faults.items())]


def require_sound(store: Store, graph: Graph, hint: str = HEAL) -> None:
    if not graph.faults:
        return
    affected = affected_states(store, graph)
    lines = fault_lines(graph)
    message = itemize(f"{plural(len(lines), 'object')} failed verification", lines)
    if affected:
        places = [
            f"{names.short(state)} {path}".rstrip()
            for state, found in affected.items()
            for path in found or [""]
        ]
        message += "\n" + itemize(f"this affects {plural(len(affected), 'state')}", places)
    details = {
        "objects": sorted(graph.faults),
        "states": [{"id": state, "paths": found} for state, found in affected.items()],
    }
    raise AipError("damaged", message, hint, details)


def affected_states(store: Store, graph: Graph) -> dict[StateId, list[str]]:
    """Each state that cannot be materialized, with those of its own paths that are lost."""
    faults, states, lost = graph.faults, graph.states, _LostPaths(store, graph)
    affected: dict[StateId, list[str]] = {key: [] for key in store.states() if key in faults}
    for identity in _parents_first(states):
        state = states[identity]
        records: list[ObjectId] = [*state.parents, *state.intents, *state.operations]
        for operation in set(state.operations) - faults.keys():
            pages = validity.references(store.load(operation, Object))
            records += [*pages["effects"], *pages["inputs"]]
        found = [path or "." for path in lost.below(state.tree)]
        if found or any(key in faults or key in affected for key in records):
            affected[identity] = found
    return affected


class _LostPaths:
    def __init__(self, store: Store, graph: Graph) -> None:
        self._store = store
        self._found: dict[ObjectId, list[str]] = {key: [""] for key in graph.faults}

    def below(self, root: ObjectId) -> list[str]:
        found, pending = self._found, [root]
        while pending:
            if pending[-1] in found:
                pending.pop()
                continue
            tree = self._store.load(pending[-1], Tree)
            if unknown := [key for key in validity.references(tree)["tree"] if key not in found]:
                pending += unknown
                continue
            children = [(e.name, e.id) for e in tree.entries] + [("", p.id) for p in tree.pages]
            lost = {
                paths.join(name, rest) if rest else name
                for name, key in children
                for rest in found.get(key, ())
            }
            found[pending.pop()] = sorted(lost)[:_PATHS_PER_STATE]
        return found[root]

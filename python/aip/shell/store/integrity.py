"""Verifies stored objects, and names the states and paths that any damage affects."""

from aip.core import names, paths
from aip.core.errors import AipError, itemize, plural
from aip.core.model import effects, encoding, history, validity
from aip.core.model.objects import Evidence, Object, Operation, State, Tree, type_name
from aip.core.results.types import Verified
from aip.shell.store.graph import Graph
from aip.shell.store.index import subjects
from aip.shell.store.store import HEAL, Store
from aip.shell.system.progress import phase

_STATES_PER_FOREST = 500
_PATHS_PER_STATE = 1000


def verify(store: Store, identity: str | None) -> Verified:
    """Checks one object and all that it refers to, or with None the whole store."""
    if identity is None:
        return _verify_all(store)
    graph, roots = Graph(store), [identity]
    if store.type_of(identity) == "operation":
        # An operation is checked against the state that it led to.
        siblings = store.index.linked("state", store.load(identity, Operation).intent)
        pairs = zip(siblings, store.load_many(siblings, State), strict=True)
        roots += [key for key, state in pairs if identity in state.operations]
    graph.visit(roots, None, keep_trees=True)
    audit = graph.artifacts.audit(store.packs, True)
    check_operations(graph)
    graph.finish_audit(audit)
    require_sound(graph)
    return Verified(len(graph.objects) + audit.total)


def _verify_all(store: Store) -> Verified:
    with store.index.reading():
        graph = Graph(store)
        graph.reach_every_artifact()
        audit = graph.artifacts.audit(store.packs, True)
        graph.visit(graph.scan_objects(), None, keep_trees=True)
        check_operations(graph)
        graph.finish_audit(audit)
        require_sound(graph)
        _check_index(store, graph)
    return Verified(len(graph.objects) + audit.total)


def _check_index(store: Store, graph: Graph) -> None:
    index, states = store.index, graph.states
    links = {
        (type_name(value), target, identity)
        for identity, value in graph.catalogued.items()
        for target in subjects(value)
    }
    named = {store.head(), *index.names(names.LABEL).values()}
    if not (index.is_sound() and links == index.links() and named <= states.keys()):
        hint = "run `aip repair` to rebuild it"
        raise AipError("damaged", "the store's index disagrees with its packs", hint)


def check_operations(graph: Graph) -> None:
    """Each state must be exactly what recording its tree on its parent's would give. That covers
    the operation's base, intent, effects and inputs. Evidence must name its state's operations."""
    store, states = graph.store, graph.states
    evidence = {k: value for k, value in graph.catalogued.items() if isinstance(value, Evidence)}
    with phase("checking operations", len(states)) as tick:
        for number, identity in enumerate([*_parents_first(states), *evidence], 1):
            try:
                if identity in evidence:
                    about = evidence[identity].state
                    state = states.get(about) or store.load(about, State)
                    if evidence[identity].operations != state.operations:
                        graph.faults[identity] = "it names operations that its state does not"
                elif _recorded(store, states[identity], states) != identity:
                    graph.faults[identity] = "its operation does not match the two path maps"
            except AipError as error:
                reason = error.details.get("reason", error.message)
                graph.faults.setdefault(error.details.get("id", identity), reason)
            if number % _STATES_PER_FOREST == 0:
                tick(number)
                if not graph.kept_every_tree:
                    store.forest.forget()


def _parents_first(states: dict[str, State]) -> list[str]:
    return history.order(
        {k: [p for p in state.parents if p in states] for k, state in states.items()}
    )


def _recorded(store: Store, state: State, states: dict[str, State]) -> str:
    if not state.parents:
        return encoding.identify(effects.ROOT)
    [base], [intent] = state.parents, state.intents
    deltas = store.forest.diff((states.get(base) or store.load(base, State)).tree, state.tree)
    return effects.record(base, state.tree, deltas, intent, encoding.identify).state


def require_sound(graph: Graph) -> None:
    if not graph.faults:
        return
    affected = affected_states(graph)
    lines = [f"{names.short(key)}: {reason}" for key, reason in sorted(graph.faults.items())]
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
    raise AipError("damaged", message, HEAL, details)


def affected_states(graph: Graph) -> dict[str, list[str]]:
    """Each state that cannot be materialized, with those of its own paths that are lost."""
    store, faults = graph.store, graph.faults
    states, lost = graph.states, _LostPaths(graph)
    affected: dict[str, list[str]] = {
        key: [] for key in store.index.linked("state") if key in faults
    }
    for identity in _parents_first(states):
        state = states[identity]
        records = [*state.parents, *state.intents, *state.operations]
        for operation in set(state.operations) - faults.keys():
            pages = validity.references(store.load(operation, Object))
            records += [*pages["effects"], *pages["inputs"]]
        found = [path or "." for path in lost.below(state.tree)]
        if found or any(key in faults or key in affected for key in records):
            affected[identity] = found
    return affected


class _LostPaths:
    def __init__(self, graph: Graph) -> None:
        self._store = graph.store
        self._found: dict[str, list[str]] = {key: [""] for key in graph.faults}

    def below(self, root: str) -> list[str]:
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

"""Sends a remote what it lacks."""

import os
from collections.abc import Collection, Iterator, Sequence

from aip.core import names, paths
from aip.core.errors import AipError, path_error, plural, printable
from aip.core.model import effects, encoding, validity
from aip.core.model.objects import Decision, Evidence
from aip.core.model.trees import EMPTY_ID
from aip.core.results.types import Transfer
from aip.core.secrets import credentials
from aip.shell.places import homes
from aip.shell.remote.remote import Manifest, Remote
from aip.shell.store import integrity, queries
from aip.shell.store.graph import Graph
from aip.shell.store.store import Store
from aip.shell.system import engine, files
from aip.shell.system.engine import Place
from aip.shell.system.host import now
from aip.shell.system.progress import phase
from aip.shell.workspace.workspace import read_settings

_BUNDLE_BYTES = 512 << 20
_BUNDLE_OBJECTS = 250_000


def push(store: Store, url: str, states: Sequence[str], allow: Collection[str]) -> Transfer:
    remote = Remote(url, store.layout)
    _refuse_recorded_directory(store, remote)
    manifests = remote.manifests() or []
    theirs = {row[0] for manifest in manifests for row in manifest.objects}
    roots = _roots(store, states)
    # A structured object travels in a push's last bundle, so the remote has all that it refers to.
    graph = Graph(store, trusted=theirs)
    graph.visit(roots, None, keep_trees=True)
    missing = {key: place for key, place in graph.places().items() if key not in theirs}
    graph.finish_audit(engine.Audit(store.packs, [p for p in missing.values() if not p[1]], False))
    integrity.require_sound(graph)
    _refuse_credentials(store, graph, missing.keys(), allow)
    known = {pair for manifest in manifests for pair in manifest.labels.items()}
    labelled = store.index.names(names.LABEL).items()
    labels = {
        k: state for k, state in labelled if state in graph.objects and (k, state) not in known
    }
    sent = 0
    if missing or labels:
        with homes.temporary(store.layout.root) as directory:
            *first, last = _bundles(list(missing.values()))
            for places, carried in [*((each, {}) for each in first), (last, labels)]:
                sent += _send(store, remote, f"{directory}/bundle", places, carried)
    evidence = [key for key, value in graph.catalogued.items() if isinstance(value, Evidence)]
    return Transfer(remote.name, len(missing), sent, sorted(graph.states), sorted(evidence), labels)


def _refuse_recorded_directory(store: Store, remote: Remote) -> None:
    root = store.layout.root
    path = os.path.relpath(os.path.realpath(remote.directory or "/"), root)
    if path == "." or (paths.is_valid(path) and not read_settings(root).ignores(path, True)):
        message = f"{printable(remote.name)} is inside the workspace, and would be recorded"
        raise AipError("invalid-destination", message, "push to a directory outside it")


def _roots(store: Store, asked: Sequence[str]) -> list[str]:
    """Work that AIP saved on its own stays here, unless a state that is sent descends from it."""
    index, states, intents = store.index, set(asked), []
    if not asked:
        saved = set(index.linked("state", encoding.identify(effects.SAVED)))
        derived = queries.states(store, index.linked("state", encoding.identify(effects.DERIVED)))
        private = saved | {
            key for key, state in derived.items() if saved.intersection(state.parents)
        }
        states, intents = set(index.linked("state")) - private, index.linked("intent")
    evidence = {key for state in states for key in index.linked("evidence", state)}
    decisions = index.linked("decision")
    withheld = {*index.linked("state"), *index.linked("evidence")} - states - evidence
    shared = [
        key
        for key, decision in zip(decisions, store.load_many(decisions, Decision), strict=True)
        if all(map(withheld.isdisjoint, validity.references(decision).values()))
    ]
    return [*states, *intents, *evidence, *shared]


def _refuse_credentials(
    store: Store, graph: Graph, leaving: Collection[str], allow: Collection[str]
) -> None:
    """Every file of a state came in with it or with an ancestor, and those are sent too."""
    suspects: dict[tuple[str, str], int] = {}
    for state in graph.states.values():
        before = store.tree_of(state.parents[0]) if state.parents else EMPTY_ID
        for path, _, entry in store.forest.diff(before, state.tree):
            if (
                entry
                and entry.size
                and entry.kind != "link"
                and entry.id in leaving
                and path not in allow
            ):
                suspects[path, entry.id] = entry.size
    small = [key[1] for key, size in suspects.items() if size <= credentials.CONTENT_BYTES]
    contents, found = store.read_many(small), {}
    with phase("looking for credentials", len(suspects)) as tick:
        for number, ((path, _), size) in enumerate(suspects.items()):
            content = next(contents) if size <= credentials.CONTENT_BYTES else b""
            if why := credentials.suspicion(path, content):
                found[path] = f": {why}"
            tick(number)
    if found:
        headline = f"nothing was pushed: {plural(len(found), 'recorded file')} may hold credentials"
        hint = "pass --allow PATH for each one that may leave this machine; history is sent too"
        raise path_error("credentials", headline, found, hint)


def _bundles(places: list[Place]) -> Iterator[list[Place]]:
    bundle: list[Place] = []
    size = 0
    for place in sorted(places, key=lambda place: (bool(place[1]), place[2], place[3])):
        if not place[1] and (size >= _BUNDLE_BYTES or len(bundle) >= _BUNDLE_OBJECTS):
            yield bundle
            bundle, size = [], 0
        bundle.append(place)
        size += place[4]
    yield bundle


def _send(
    store: Store, remote: Remote, path: str, places: list[Place], labels: dict[str, str]
) -> int:
    with files.descriptor(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)) as fd:
        appender = engine.Appender(fd, 0, 0)
        with phase("bundling", len(places)) as tick:
            appender.copy(store.packs, places, tick)
    rows = [(place[0].hex(), place[1], *place[3:]) for place in appender.take(len(places))]
    remote.publish(Manifest(1, now(), os.urandom(32).hex(), rows, labels), path)
    return appender.end

"""Walks everything that some objects refer to, each object once, and notes what is wrong."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence
from itertools import chain

from aip.core.errors import AipError
from aip.core.model import validity
from aip.core.model.objects import CLASSES, TYPE_NAMES, Entry, Object, State, Tree
from aip.core.model.tree_reader import TreeReader
from aip.shell.store.index import CATALOGUED, by_id
from aip.shell.store.store import OVERSIZED, Store, is_oversized
from aip.shell.system import engine
from aip.shell.system.engine import Place
from aip.shell.system.progress import Tick, phase

_BATCH = 32_768
_SCAN_SHARE = 0.25
"""A walk that has searched for this share of the index's rows is likely to want most of them."""
_FEW_ROWS = 1000
_QUERY_ROWS = 10
"""A query costs about as much as this many more rows."""
_KEPT_ENTRIES = 1_500_000
_POINTERS_PER_ENTRY = 32
MISSING = "it is missing"
DAMAGED = "its stored bytes are damaged"


class Graph:
    """Structured objects are hashed, decoded and validated. Artifacts are only located, and so
    are objects in `trusted`. `known` has places to use before the index's."""

    def __init__(
        self, store: Store, known: dict[str, Place] | None = None, trusted: Container[str] = ()
    ) -> None:
        self.store = store
        self.objects: dict[str, Place] = {}
        self.artifacts = engine.Artifacts()
        self.catalogued: dict[str, Object] = {}
        self.faults: dict[str, str] = {}
        self._known, self._trusted = known, trusted
        self._pending: dict[str | None, list[str]] = defaultdict(list)
        self._seen: dict[str | None, set[str]] = defaultdict(set)
        self._trees = TreeReader()
        self._claims: dict[str, list[Entry]] = {}
        self._mentioned: list[str] = []
        self._searched, self._scanned_artifacts = 0, known is not None
        self._worth_a_scan = max(_FEW_ROWS, store.index.estimated_count() * _SCAN_SHARE)
        self._room = 0

    def places(self) -> dict[str, Place]:
        """Of all that was reached."""
        return self.objects | by_id(self.artifacts.reached())

    @property
    def states(self) -> dict[str, State]:
        return {key: value for key, value in self.catalogued.items() if isinstance(value, State)}

    @property
    def kept_every_tree(self) -> bool:
        return self._room > 0

    def visit(self, roots: Iterable[str], kind: str | None, *, keep_trees: bool = False) -> None:
        """With `keep_trees`, decoded trees go to the store's forest for the work that follows."""
        self._room = _KEPT_ENTRIES if keep_trees else 0
        self._enqueue(kind, roots)
        with phase("reading objects") as tick:
            while kinds := [kind for kind, waiting in self._pending.items() if waiting]:
                # A chain of states yields one at a time. Climbing it first makes large batches
                # of everything else.
                self._step("state" if "state" in kinds else kinds[0], tick)
            self._locate_artifacts()

    def finish_audit(self, audit: engine.Audit) -> None:
        self.faults |= dict.fromkeys(self.store.finish_audit(audit), DAMAGED)

    def scan_objects(self) -> Collection[str]:
        """Takes in the places of all structured objects, and gives their IDs."""
        self._known = by_id(self.store.index.scan(artifacts=False))
        return self._known

    def reach_every_artifact(self) -> None:
        self._scan_artifacts()
        self.artifacts.reach_all()

    def _scan_artifacts(self) -> None:
        self.artifacts.add(self.store.index.scan(artifacts=True))
        self._scanned_artifacts = True

    def _enqueue(self, kind: str | None, identities: Iterable[str]) -> None:
        if kind == "artifact":
            self._mentioned += identities
        elif new := set(identities) - self._seen[kind]:
            self._seen[kind] |= new
            self._pending[kind] += new

    def _step(self, kind: str | None, tick: Tick) -> None:
        waiting = self._pending[kind]
        batch = waiting[-_BATCH:]
        del waiting[-_BATCH:]
        self._searched += len(batch) + _QUERY_ROWS
        if self._known is None and self._searched > self._worth_a_scan:
            self.scan_objects()
        found = self._locate(batch, kind)
        new = {key: place for key, place in found.items() if place[1] and key not in self.objects}
        if kind is None:
            self._mentioned += [key for key, place in found.items() if not place[1]]
        self._read({key: place for key, place in new.items() if key not in self._trusted}, tick)
        self.objects.update(new)
        tick(len(self.objects))

    def _locate(self, identities: Collection[str], kind: str | None) -> dict[str, Place]:
        known = self._known or {}
        found = {key: known[key] for key in identities if key in known}
        if len(found) < len(identities):
            found |= self.store.index.places([key for key in identities if key not in found])
        if len(found) < len(identities):
            self.faults.update({key: MISSING for key in identities if key not in found})
        codes = range(len(TYPE_NAMES)) if kind is None else [TYPE_NAMES.index(kind)]
        for identity in [key for key, place in found.items() if place[1] not in codes]:
            self.faults[identity] = f"it is not of type {kind}"
            del found[identity]
        return found

    def _locate_artifacts(self) -> None:
        claims = list(chain.from_iterable(self._claims.values()))
        sizes = self._reach([entry.id for entry in claims])
        if sizes != [entry.size for entry in claims]:
            trees = (tree for tree, entries in self._claims.items() for _ in entries)
            for tree, entry, size in zip(trees, claims, sizes, strict=True):
                if size not in (None, entry.size):
                    self.faults[tree] = f"it misstates the size of {entry.id[:12]}"
        self._reach(self._mentioned)
        self._claims, self._mentioned = {}, []

    def _reach(self, identities: list[str]) -> list[int | None]:
        """The sizes of artifacts, or None for each that is at fault."""
        if not self._scanned_artifacts and len(identities) > self._worth_a_scan:
            self._scan_artifacts()
        sizes = self.artifacts.reach(identities)
        if None in sizes:
            unknown = {key for key, size in zip(identities, sizes, strict=True) if size is None}
            self.artifacts.add(self._locate(unknown, "artifact").values())
            sizes = self.artifacts.reach(identities)
        return sizes

    def _read(self, places: dict[str, Place], tick: Tick) -> None:
        for identity in [key for key, place in places.items() if is_oversized(place)]:
            self.faults[identity] = OVERSIZED
            del places[identity]
        places = dict(sorted(places.items(), key=lambda item: item[1][2:4]))
        contents = self.store.read_places(list(places.values()))
        for number, ((identity, place), data) in enumerate(
            zip(places.items(), contents, strict=True)
        ):
            if number & 1023 == 1023:
                tick(len(self.objects) + number)
            if data is None:
                self.faults[identity] = DAMAGED
                continue
            try:
                self._follow(identity, data, CLASSES[place[1]])
            except AipError as error:
                self.faults[identity] = error.details["reason"]

    def _follow(self, identity: str, data: bytes, shape: type[Object]) -> None:
        if shape is Tree:
            return self._follow_tree(identity, *self._trees.read(identity, data))
        value = validity.parse(identity, data, shape)
        if isinstance(value, CATALOGUED):
            self.catalogued[identity] = value
        for kind, identities in validity.references(value).items():
            self._enqueue(kind, identities)
        return None

    def _follow_tree(self, identity: str, tree: Tree, new: Sequence[Entry]) -> None:
        if files := [entry for entry in new if entry.kind != "dir"]:
            self._claims[identity] = files
        if len(files) < len(new):
            self._enqueue("tree", [entry.id for entry in new if entry.kind == "dir"])
        if tree.pages:
            self._enqueue("tree", [page.id for page in tree.pages])
        if self._room > 0:
            self._room -= len(new) + len(tree.entries) // _POINTERS_PER_ENTRY + len(tree.pages)
            self.store.forest.remember({identity: tree})

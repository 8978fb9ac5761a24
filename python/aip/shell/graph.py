"""Walks everything that some objects refer to, each object once, and notes what is wrong."""

from collections import defaultdict
from collections.abc import Container, Iterable

from aip.core import validity
from aip.core.errors import AipError
from aip.core.objects import CLASSES, TYPE_NAMES, Object, State, Tree
from aip.shell.engine import Place
from aip.shell.index import CATALOGUED
from aip.shell.progress import Tick, phase
from aip.shell.store import OVERSIZED, Store, is_oversized

_BATCH = 32_768
_KEPT_ENTRIES = 1_500_000
MISSING = "it is missing"
DAMAGED = "its stored bytes are damaged"


class Graph:
    """Structured objects are hashed, decoded and validated. Artifacts are only located, and so
    are objects in `trusted`. `known` saves looking up places that the caller already has."""

    def __init__(
        self, store: Store, known: dict[str, Place] | None = None, trusted: Container[str] = ()
    ) -> None:
        self.store = store
        self.places: dict[str, Place] = {}
        self.catalogued: dict[str, Object] = {}
        self.faults: dict[str, str] = {}
        self._known, self._trusted = known, trusted
        self._pending: dict[str | None, list[str]] = defaultdict(list)
        self._seen: dict[str | None, set[str]] = defaultdict(set)
        self._sizes: dict[str, int] = {}
        self._claims: list[tuple[str, str, int]] = []
        self._room = 0

    @property
    def artifacts(self) -> list[Place]:
        return [place for place in self.places.values() if not place[1]]

    @property
    def states(self) -> dict[str, State]:
        return {key: value for key, value in self.catalogued.items() if isinstance(value, State)}

    def visit(self, roots: Iterable[str], kind: str | None, *, keep_trees: bool = False) -> None:
        """With `keep_trees`, decoded trees go to the store's forest for the work that follows."""
        self._room = _KEPT_ENTRIES if keep_trees else 0
        self._enqueue(kind, roots)
        with phase("reading objects") as tick:
            while kinds := [
                k for k, waiting in self._pending.items() if waiting and k != "artifact"
            ]:
                # A chain of states yields one at a time. Climbing it first makes large batches
                # of everything else.
                self._step("state" if "state" in kinds else kinds[0], tick)
            self._enqueue("artifact", [artifact for _, artifact, _ in self._claims])
            self._step("artifact", tick)
        for tree, artifact, size in self._claims:
            if artifact in self.places and self.places[artifact][5] != size:
                self.faults[tree] = f"it misstates the size of {artifact[:12]}"
        self._claims.clear()

    def check_artifacts(self, places: list[Place], *, rehash: bool) -> None:
        self.faults |= dict.fromkeys(self.store.find_damaged(places, rehash=rehash), DAMAGED)

    def _enqueue(self, kind: str | None, identities: Iterable[str]) -> None:
        if new := set(identities) - self._seen[kind]:
            self._seen[kind] |= new
            self._pending[kind] += new

    def _step(self, kind: str | None, tick: Tick) -> None:
        waiting = self._pending[kind]
        batch = waiting[-(len(waiting) if kind == "artifact" else _BATCH) :]
        del waiting[len(waiting) - len(batch) :]
        if self._known is None:
            found = self.store.index.places(batch)
        else:
            found = {key: self._known[key] for key in batch if key in self._known}
        if len(found) < len(batch):
            self.faults.update({key: MISSING for key in batch if key not in found})
        codes = range(len(TYPE_NAMES)) if kind is None else [TYPE_NAMES.index(kind)]
        for identity in [key for key, place in found.items() if place[1] not in codes]:
            self.faults[identity] = f"it is not of type {kind}"
            del found[identity]
        if kind != "artifact":
            self._read(
                {
                    k: place
                    for k, place in found.items()
                    if place[1] and k not in self.places and k not in self._trusted
                },
                tick,
            )
        self.places.update(found)
        tick(len(self.places))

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
                tick(len(self.places) + number)
            if data is None:
                self.faults[identity] = DAMAGED
                continue
            try:
                value = validity.parse(identity, data, CLASSES[place[1]])
            except AipError as error:
                self.faults[identity] = error.details["reason"]
                continue
            if isinstance(value, Tree):
                self._follow_tree(identity, value)
                continue
            if isinstance(value, CATALOGUED):
                self.catalogued[identity] = value
            for kind, identities in validity.references(value).items():
                self._enqueue(kind, identities)

    def _follow_tree(self, identity: str, tree: Tree) -> None:
        """Most entries of an ancestor's tree were met before, so those are dropped first."""
        sizes = self._sizes
        if new := [e for e in tree.entries if e.kind != "dir" and sizes.get(e.id) != e.size]:
            sizes.update([(entry.id, entry.size) for entry in new])
            self._claims += [(identity, entry.id, entry.size) for entry in new]
        seen = self._seen["tree"]
        if below := [e.id for e in tree.entries if e.kind == "dir" and e.id not in seen]:
            self._enqueue("tree", below)
        if tree.pages:
            self._enqueue("tree", [page.id for page in tree.pages])
        if self._room > 0:
            self._room -= len(tree.entries)
            self.store.forest.remember({identity: tree})

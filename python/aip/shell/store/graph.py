"""Walks everything that some objects refer to, each object once, and notes what is wrong."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from itertools import chain, islice
from operator import attrgetter
from typing import NamedTuple

from aip.core.errors import AipError
from aip.core.model import validity
from aip.core.model.ids import ObjectId, StateId
from aip.core.model.objects import Entry, Object, State, Tree
from aip.shell.store.forest import Forest
from aip.shell.store.locator import Locator
from aip.shell.store.packs import Packs
from aip.shell.store.parts import Parts, PartsWalk
from aip.shell.store.records import (
    CATALOGUED,
    CLASSES,
    OVERSIZED,
    TYPE_NAMES,
    RecordPlace,
    by_id,
    named,
)
from aip.shell.store.tree_reader import TreeReader
from aip.shell.system import engine
from aip.shell.system.engine import PlaceRow
from aip.shell.system.progress import Tick, phase

_BATCH = 32_768
_OBJECTS_PER_TICK = 1024
_KEPT_ENTRIES = 1_500_000
_POINTERS_PER_ENTRY = 32
MISSING = "it is missing"
INCOMPLETE = "a part of it is damaged or missing"
DAMAGED = "its stored bytes are damaged"


class Audit(NamedTuple):
    """Checks under way, and those that start when their turn comes. They cover `total` objects."""

    audits: Iterable[engine.Audit]
    total: int


class Graph:
    """Structured objects are hashed, decoded and validated. Artifacts are only located, and so
    are objects in `trusted`. Those that it `may_lack` are no fault, and are listed as `lacking`."""

    def __init__(
        self,
        locator: Locator,
        packs: Packs,
        forest: Forest,
        trusted: Container[ObjectId],
        may_lack: Callable[[ObjectId, str | None], bool],
    ) -> None:
        self.objects: dict[ObjectId, RecordPlace] = {}
        self.artifacts = engine.Artifacts()
        self.catalogued: dict[ObjectId, Object] = {}
        self.faults: dict[ObjectId, str] = {}
        self.lacking: set[ObjectId] = set()
        self._may_lack = may_lack
        self._parts = PartsWalk(Parts(locator.search, packs.read_records), locator.search)
        self._locator, self._packs, self._forest, self._trusted = locator, packs, forest, trusted
        self._pending: dict[str | None, list[ObjectId]] = defaultdict(list)
        self._seen: dict[str | None, set[ObjectId]] = defaultdict(set)
        self._trees = TreeReader()
        self._claims: dict[ObjectId, list[Entry]] = {}
        self._mentioned: list[ObjectId] = []
        self._room = 0

    def places(self) -> dict[ObjectId, RecordPlace]:
        """Of all that was reached."""
        return self.objects | self._parts.places | by_id(self.artifacts.reached())

    @property
    def states(self) -> dict[StateId, State]:
        return {
            StateId(k): value for k, value in self.catalogued.items() if isinstance(value, State)
        }

    @property
    def absent_parts(self) -> set[ObjectId]:
        return self._parts.absent

    @property
    def kept_every_tree(self) -> bool:
        return self._room > 0

    def visit(
        self, roots: Iterable[ObjectId], kind: str | None, *, keep_trees: bool = False
    ) -> None:
        """With `keep_trees`, decoded trees go to the store's forest for the work that follows."""
        self._room = _KEPT_ENTRIES if keep_trees else 0
        self._enqueue(kind, roots)
        with phase("reading objects") as tick:
            while kinds := [kind for kind, waiting in self._pending.items() if waiting]:
                # A chain of states yields one at a time. Climbing it first makes large batches
                # of everything else.
                self._step("state" if "state" in kinds else kinds[0], tick)
            self._locate_artifacts()
            self._follow_parts(self.artifacts.parted())

    def visit_everything(self) -> Audit:
        """The audit of every artifact runs beside the walk."""
        every = list(self._locator.every_artifact())
        # Checking an artifact checks its parts, which take a moment to find. None is this large.
        self.artifacts.add([row for row in every if row[-1] > engine.LARGEST_PART])
        self.artifacts.reach_all()
        first = self.artifacts.audit(self._packs.fd, True)
        self._follow_parts(self.artifacts.parted())
        parts = {place.key for place in self._parts.places.values()}
        self.artifacts.add([row for row in every if row[0] not in parts])
        self.artifacts.reach_all()
        self._follow_parts(self.artifacts.parted())
        rest = self.start_audit(rehash=True)
        self.visit(self._locator.every_object(), None, keep_trees=True)
        return Audit(chain([first], rest.audits), first.total + rest.total)

    def start_audit(self, *, rehash: bool) -> Audit:
        """Checks, in the background, the artifacts that were reached since the last audit."""
        parted, parts = self._parts.take_new()
        own = self.artifacts.audit(self._packs.fd, rehash)
        if not rehash:
            return Audit([own, engine.Audit(self._packs.fd, parts, False)], own.total + len(parts))
        wholes = self._packs.audit_wholes(parted, self._parts.known)
        return Audit(chain([own], list(islice(wholes, 1)), wholes), own.total + len(parts))

    def finish_audit(self, audit: Audit) -> None:
        damaged = [key for each in audit.audits for key in self._packs.finish_audit(each)]
        self.faults |= dict.fromkeys(self.with_wholes(damaged), DAMAGED)

    def attach_chunks(self, parted: Iterable[PlaceRow]) -> None:
        """Readies these artifacts to be unpacked, from the parts that the walk has found."""
        parts = Parts(self._parts.known, self._packs.read_records)
        parts.attach_chunks(self.artifacts, named(parted))

    def with_wholes(self, records: Sequence[ObjectId]) -> list[ObjectId]:
        """These, and the artifacts that any of them is a part of."""
        return [*records, *self._parts.having(records)]

    def audit(self, places: Sequence[RecordPlace], *, rehash: bool) -> None:
        damaged = self._packs.find_damaged(places, rehash=rehash)
        self.faults |= dict.fromkeys(self.with_wholes(damaged), DAMAGED)

    def _follow_parts(self, rows: Iterable[PlaceRow]) -> None:
        for place in named(rows):
            if place.id not in self._trusted and not self._parts.visit(place):
                self.faults[place.id] = INCOMPLETE

    def _enqueue(self, kind: str | None, identities: Iterable[ObjectId]) -> None:
        if kind == "artifact":
            self._mentioned += identities
        elif new := set(identities) - self._seen[kind]:
            self._seen[kind] |= new
            self._pending[kind] += new

    def _step(self, kind: str | None, tick: Tick) -> None:
        waiting = self._pending[kind]
        batch = waiting[-_BATCH:]
        del waiting[-_BATCH:]
        found = self._of_type(kind, batch, self._locator.objects(batch))
        if kind is None:
            self._mentioned += [key for key, place in found.items() if place.is_artifact]
            found = {key: place for key, place in found.items() if not place.is_artifact}
        new = {key: place for key, place in found.items() if key not in self.objects}
        self._read([place for key, place in new.items() if key not in self._trusted], tick)
        self.objects.update(new)
        tick(len(self.objects))

    def _of_type(
        self, kind: str | None, wanted: Collection[ObjectId], found: Mapping[ObjectId, RecordPlace]
    ) -> dict[ObjectId, RecordPlace]:
        """The places that were found and are of the right type. The others are faults."""
        codes = (
            TYPE_NAMES.keys() if kind is None else [c for c, n in TYPE_NAMES.items() if n == kind]
        )
        right = {key: place for key, place in found.items() if place.code in codes}
        if len(right) < len(wanted):
            for key in set(wanted).difference(right):
                if key not in found and self._may_lack(key, kind):
                    self.lacking.add(key)
                else:
                    self.faults[key] = f"it is not of type {kind}" if key in found else MISSING
        return right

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

    def _reach(self, identities: Sequence[ObjectId]) -> list[int | None]:
        """The sizes of artifacts, or None for each that is at fault."""
        self.artifacts.add(self._locator.artifacts_in_bulk(len(identities)))
        sizes = self.artifacts.reach(identities)
        if None in sizes:
            unknown = {key for key, size in zip(identities, sizes, strict=True) if size is None}
            self.artifacts.add(
                self._of_type("artifact", unknown, self._locator.search(unknown)).values()
            )
            sizes = self.artifacts.reach(identities)
        return sizes

    def _read(self, places: Sequence[RecordPlace], tick: Tick) -> None:
        readable = []
        for place in sorted(places, key=attrgetter("pack", "offset")):
            if place.is_oversized:
                self.faults[place.id] = OVERSIZED
            else:
                readable.append(place)
        contents = zip(readable, self._packs.read(readable), strict=True)
        for number, (place, data) in enumerate(contents, 1):
            if number % _OBJECTS_PER_TICK == 0:
                tick(len(self.objects) + number)
            if data is None:
                self.faults[place.id] = DAMAGED
                continue
            try:
                self._follow(place.id, data, CLASSES[place.code])
            except AipError as error:
                self.faults[place.id] = error.details["reason"]

    def _follow(self, identity: ObjectId, data: bytes, shape: type[Object]) -> None:
        if shape is Tree:
            self._follow_tree(identity, *self._trees.read(identity, data))
            return
        value = validity.parse(identity, data, shape)
        if isinstance(value, CATALOGUED):
            self.catalogued[identity] = value
        for kind, identities in validity.references(value).items():
            self._enqueue(kind, identities)

    def _follow_tree(self, identity: ObjectId, tree: Tree, new: Sequence[Entry]) -> None:
        if files := [entry for entry in new if entry.kind != "dir"]:
            self._claims[identity] = files
        if len(files) < len(new):
            self._enqueue("tree", [entry.id for entry in new if entry.kind == "dir"])
        if tree.pages:
            self._enqueue("tree", [page.id for page in tree.pages])
        if self._room > 0:
            self._room -= len(new) + len(tree.entries) // _POINTERS_PER_ENTRY + len(tree.pages)
            self._forest.remember(identity, tree)

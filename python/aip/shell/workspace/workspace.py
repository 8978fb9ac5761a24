"""Observes a workspace, or a copy of a state, as a tree."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import astuple

from aip.core import names, paths
from aip.core.errors import storable
from aip.core.model import encoding
from aip.core.model.ids import TreeId
from aip.core.model.objects import Entry
from aip.core.model.trees import EMPTY_ID, Delta, Edits, edits_from
from aip.core.workspace.observation import Scope
from aip.shell.store.store import Store
from aip.shell.system import engine, files, lock
from aip.shell.system.progress import phase, silent
from aip.shell.workspace import listings, scan, stamps
from aip.shell.workspace.git_follower import GitFollower
from aip.shell.workspace.ledger import Ledger
from aip.shell.workspace.listings import CachedDirectory
from aip.shell.workspace.sieve import Sieve
from aip.shell.workspace.stamps import StampCache
from aip.shell.workspace.stat_pass import StatPass, claim_head_start

if TYPE_CHECKING:
    from aip.shell.store.transaction import Transaction

# ext2/3/4, XFS, Btrfs, ZFS, F2FS, bcachefs and overlayfs by their magic numbers, and APFS. On
# tmpfs a mapped write never updates ctime; FAT, FUSE and network filesystems have none to rely on.
_TRUSTED = {"ef53", "58465342", "9123683e", "2fc12fc1", "f2f52010", "ca451a4e", "794c7630", "apfs"}
_FEW_SUSPECTS = 64


class ScanResult(Struct, frozen=True, kw_only=True):
    """The tree that was seen, which may not be stored, and the stamps that go with it. `absent` is
    what sparse checkouts leave out. `revisited` are the files whose stamps had changed."""

    tree: TreeId
    scope: Scope
    cache: StampCache
    learned: bool
    absent: Sequence[str] = ()
    submodules: Sequence[str] = ()
    revisited: Edits = {}

    @property
    def projects(self) -> list[str]:
        """The directories below the root that are checkouts or repositories of their own."""
        # Most leave nothing out, which is quicker to see.
        every = self.cache.directories.items()
        leaving_out = [(path, each) for path, each in every if each[listings.LEFT_OUT]]
        return sorted(path for path, each in leaving_out if path and listings.holds_project(each))

    def files(
        self, which: Callable[[CachedDirectory], Sequence[str]] = listings.files_in
    ) -> set[str]:
        """Their paths, without loading a tree."""
        starts = ((paths.join(path, ""), each) for path, each in self.cache.directories.items())
        return {start + name for start, each in starts for name in which(each)}

    @property
    def is_in_checkout(self) -> bool:
        return self.cache.git.get("root_ignored") is False

    @property
    def withheld(self) -> list[str]:
        """The marked paths that former rules hide."""
        hidden = self.cache.withheld.items()
        return sorted(
            storable(paths.join(path, name)) for path, inside in hidden for name in inside
        )


class Workspace:
    """`stamps_path` is where the cache and its clock live. Unless `persistent`, the cache stays
    in memory; without a path there is none."""

    def __init__(
        self, root: str, stamps_path: str | None, *, persistent: bool, watch: str | None = None
    ) -> None:
        self.root = root
        self._path, self._persistent, self._watch = stamps_path, persistent, watch
        self._cache = StampCache()

    def observe(
        self, store: Store, scope: Scope, *, into: Transaction | None = None, rehash: bool = False
    ) -> ScanResult:
        """With `into`, the tree and all its files are also put into that transaction."""
        return self._observe(store, scope, self._stat_pass(store, scope, rehash), into)

    def observe_unedited(self, store: Store, scope: Scope) -> ScanResult:
        """For a caller who trusts only the files that Git takes for unedited. While Git's index is
        as it was at the last scan, so are those, which saves a pass over them all."""
        cache = self._cache = stamps.load(self._path, self._cache) if self._path else self._cache
        is_valid = (cache.scope, cache.generation) == (scope.digest, store.generation())
        with ExitStack() as stack:
            git = self._follower(store, cache, stack)
            is_valid = is_valid and git.indexes_stand() and self._directories_stand(cache)
            if not (is_valid and cache.anchor and store.has(cache.anchor)):
                return self.observe(store, scope)
            return ScanResult(
                tree=store.forest.edit(cache.anchor, _overlay_of(cache)).root,
                scope=scope,
                cache=cache,
                learned=False,
                submodules=git.from_indexes("submodules"),
            )

    def _directories_stand(self, cache: StampCache) -> bool:
        """A file that moves with its directory keeps its own stamp."""
        bare = [(own, b"", b"", b"", b"") for own, *_ in cache.directories.values()]
        with files.open_directory(self.root) as root:
            return not engine.Check(root, list(cache.directories), bare).wait(silent)

    def _observe(
        self, store: Store, scope: Scope, stat_pass: StatPass, into: Transaction | None
    ) -> ScanResult:
        cache, ledger = stat_pass.cache, Ledger(stat_pass.cache)
        with files.open_directory(self.root) as root, ExitStack() as stack:
            sieve = self._sieve(store, scope, cache, stack)
            new = self._list(root, stat_pass, ledger, sieve)
            fused = into if into and into.prepare_for_files(ledger.unread_count) else None
            if ledger.unread:
                scan.read_files(
                    root, ledger, sieve, self.clock(), fused.appender if fused else None
                )
            if ledger.new_hard_link and not stat_pass.complete:
                # Its other name is somewhere, and a watcher sees a write under one name only.
                return self._observe(store, scope, StatPass(self.root, cache, None), into)
            edits, tree = _overlaid(_overlay_of(cache), ledger.edits), cache.anchor
            if into:
                stored = _store_files(root, edits, ledger.edits if fused else {}, into)
                edits = _overlaid(edits, stored)
        with phase("building trees"):
            if edits or not tree:
                built = store.forest.edit(tree or EMPTY_ID, edits)
                tree = built.root
                if into:
                    into.put_all(built.made)
        _check_settings(store, tree, scope)
        if into and not into.heal and store.names(names.PURGED_PATH):
            from aip.shell.workspace.tombstones import refuse_purged

            refuse_purged(store, tree)
        if self.root == store.layout.root and (ledger.departed or ledger.filled):
            from aip.shell.workspace.traits import note_traits

            with suppress(OSError):
                note_traits(store.layout.traits, denied=ledger.departed, empty=ledger.filled)
        revised = _revised(stat_pass, ledger, sieve, new)
        return ScanResult(
            tree=tree,
            scope=scope,
            cache=revised or cache,
            learned=bool(revised),
            revisited=ledger.edits,
            absent=sieve.git.from_indexes("absent") if sieve.git else (),
            submodules=sieve.git.from_indexes("submodules") if sieve.git else (),
        )

    def remember(self, seen: ScanResult, anchor: TreeId, deltas: Iterable[Delta] = ()) -> None:
        """Keeps what a scan learned. `deltas` lead from the stored tree `anchor` to what it saw."""
        is_nearer = seen.cache.overlay and (seen.tree == anchor or seen.cache.anchor == EMPTY_ID)
        if self._path is None or not (seen.learned or (is_nearer and anchor != EMPTY_ID)):
            return
        cache = copy.copy(seen.cache)
        cache.anchor = anchor
        cache.overlay = [(path, astuple(entry) if entry else None) for path, _, entry in deltas]
        self._cache = cache
        if self._persistent:
            with suppress(OSError), phase("saving stamps"):
                fd = lock.open_lock(self._path + ".clock")
                try:
                    if lock.try_lock(fd):
                        stamps.save(self._path, cache)
                finally:
                    lock.release(fd)

    def anchor(
        self, store: Store, seen: ScanResult, near: TreeId | None = None
    ) -> tuple[TreeId, list[Delta]]:
        """Remembers a scan by a stored tree, and gives that with the changes from it. This is
        HEAD's, unless nothing is recorded there yet."""
        tree = store.tree_of(store.head())
        if tree == EMPTY_ID:
            from aip.shell.store import circumstances

            known = (store.tree_of(state) for state in circumstances.revisions(store))
            former = seen.cache.anchor if seen.cache.anchor != EMPTY_ID else None
            tree = near or former or next(known, tree)
        deltas = list(store.forest.diff(tree, seen.tree))
        self.remember(seen, tree, deltas)
        return tree, deltas

    def known_directories(self) -> Mapping[str, CachedDirectory]:
        """Those that the last scan entered."""
        if self._path and self._persistent:
            self._cache = stamps.load(self._path, self._cache)
        return self._cache.directories

    def adopt(self, tree: TreeId, directories: dict[str, CachedDirectory]) -> None:
        """Keeps the stamps of a whole copy of `tree`, which were taken under no rules."""
        cache = StampCache()
        cache.directories, cache.scope = directories, Scope(settings=None).digest
        self.remember(
            ScanResult(tree=tree, scope=Scope(settings=None), cache=cache, learned=True), tree
        )

    def _stat_pass(self, store: Store, scope: Scope, rehash: bool) -> StatPass:
        stat_pass = claim_head_start(store.layout) if self.root == store.layout.root else None
        cache = stat_pass.cache if stat_pass else self._cache
        if self._path and self._persistent and not stat_pass:
            cache = stamps.load(self._path, cache)
        generation = store.generation() if self.root == store.layout.root else ""
        is_void = cache.generation != generation or (cache.anchor and not store.has(cache.anchor))
        if rehash or is_void:
            stat_pass, cache = None, StampCache()
            cache.generation = generation
        self._cache = cache
        stat_pass = stat_pass or StatPass(self.root, cache, self._watch)
        if stat_pass.complete or cache.scope == scope.digest:
            return stat_pass
        return StatPass(self.root, cache, None)

    def _sieve(self, store: Store, scope: Scope, cache: StampCache, stack: ExitStack) -> Sieve:
        git = self._follower(store, cache, stack) if scope.git else None
        if git and cache.scope != scope.digest:
            git.doubt_all()
        return Sieve(store, self.root, scope, git, stack)

    def _follower(self, store: Store, cache: StampCache, stack: ExitStack) -> GitFollower:
        scratch = os.path.dirname(self._path or store.layout.stamps)
        return GitFollower(
            root=self.root, source=store.layout.root, scratch=scratch, cache=cache, stack=stack
        )

    def _list(self, root: int, stat_pass: StatPass, ledger: Ledger, sieve: Sieve) -> set[str]:
        """Returns the directories that are new."""
        cache, scope = stat_pass.cache, sieve.scope
        # This first, while the stat pass still runs.
        changed = sieve.git.outdated() if sieve.git else set()
        changed.update(scan.stale_directories(stat_pass, ledger))
        if cache.scope != scope.digest or (cache.refusable_links and not scope.any_links):
            changed = set(cache.directories)
            if scope.settings:
                # Parsed here, so that a malformed line fails even a scan that finds no file.
                _ = scope.settings.rules
        if not changed and cache.directories:
            return set()
        clock = self.clock()
        if sieve.git and not clock:
            sieve.git.doubt_all()
            changed = set(cache.directories)
        return scan.list_directories(root, ledger, sieve, changed or [""], clock)

    def clock(self) -> engine.Clock | None:
        """The filesystem's "now", or None where stamps cannot be trusted or kept."""
        if self._path is None:
            return None
        with suppress(OSError), files.descriptor(lock.open_lock(self._path + ".clock")) as fd:
            os.utime(fd)
            clock = engine.Clock(fd)
            if clock.filesystem in _TRUSTED:
                return clock
        return None


def _overlay_of(cache: StampCache) -> Edits:
    return edits_from((path, Entry(*entry) if entry else None) for path, entry in cache.overlay)


def _overlaid(older: Edits, newer: Edits) -> Edits:
    if not older or not newer:
        return older or newer
    both = {path: {**older[path], **newer[path]} for path in older.keys() & newer.keys()}
    return {**older, **newer, **both}


def _check_settings(store: Store, tree: TreeId, scope: Scope) -> None:
    """The rules that steered a scan must be the ones that it records."""
    if scope.settings is None:
        return
    for name, content in scope.settings.files.items():
        entry = store.forest.find(tree, name)
        if (entry.id if entry else encoding.artifact_id(b"")) != encoding.artifact_id(content):
            raise scan.changed_meanwhile([name])


def _store_files(root: int, edits: Edits, done: Edits, txn: Transaction) -> Edits:
    """A known hash is no proof that the bytes are stored, since `status` hashes without storing.
    Returns what it stored, which is newer if a file has changed again."""
    doubtful = {
        paths.join(path, name): entry.id
        for path, changes in edits.items()
        if changes is not done.get(path)
        for name, entry in changes.items()
        if entry and name not in done.get(path, ())
    }
    if not (missing := txn.missing(doubtful.values())):
        return {}
    wanted = [path for path, identity in doubtful.items() if identity in missing]
    return edits_from(scan.read_patiently(root, wanted, txn.appender, "storing files").items())


def _revised(stat_pass: StatPass, ledger: Ledger, sieve: Sieve, new: set[str]) -> StampCache | None:
    old, directories, scope = stat_pass.cache, ledger.directories, sieve.scope
    git = sieve.git.memory(directories) if sieve.git else {}
    same_epoch = old.token.partition(" ")[0] == stat_pass.token.partition(" ")[0]
    watch_is_current = not stat_pass.token or (same_epoch and len(stat_pass.paths) <= _FEW_SUSPECTS)
    refusable_links = scope.any_links and (bool(sieve.links) or old.refusable_links)
    before = (old.scope, old.git, old.withheld, old.refusable_links, old.directories)
    after = (scope.digest, git, ledger.withheld, refusable_links, directories)
    if not ledger.edits and before == after and watch_is_current:
        return None
    cache = StampCache()
    cache.whole_header, cache.recent_header = old.whole_header, old.recent_header
    cache.whole, cache.token, cache.generation = old.whole, stat_pass.token, old.generation
    cache.scope, cache.git, cache.withheld, cache.refusable_links, cache.directories = after
    if stat_pass.token:
        examined = directories.keys() & {*stat_pass.paths, *ledger.listed}
        cache.unsettled = {p for p in examined if not listings.is_settled(directories[p])}
        cache.unwatched = stat_pass.unwatched | new | (set() if old.directories else {""})
    return cache

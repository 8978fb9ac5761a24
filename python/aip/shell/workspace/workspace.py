"""Observes a workspace, or a copy of a state, as a tree."""

import copy
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import astuple

from aip.core import limits, paths
from aip.core.model import encoding
from aip.core.model.objects import Entry
from aip.core.model.trees import EMPTY_ID, Delta, Edits, edits_from
from aip.core.workspace import observation
from aip.core.workspace.observation import Directory, Ledger, Scope, Settings
from aip.shell.store.store import Store
from aip.shell.system import engine, files, lock
from aip.shell.system.progress import phase
from aip.shell.workspace import scan, stamps
from aip.shell.workspace.stamps import Cache, Sweep

if TYPE_CHECKING:
    from aip.shell.store.transaction import Transaction

# ext2/3/4, XFS, Btrfs, ZFS, F2FS, bcachefs and overlayfs by their magic numbers, and APFS. On
# tmpfs a mapped write never updates ctime; FAT, FUSE and network filesystems have none to rely on.
_TRUSTED = {"ef53", "58465342", "9123683e", "2fc12fc1", "f2f52010", "ca451a4e", "794c7630", "apfs"}
_FEW_SUSPECTS = 64
_LARGE_BYTES = 1 << 20


class Observation(NamedTuple):
    """The tree that was seen, which may be a draft, and the stamps that go with it."""

    tree: str
    scope: Scope
    cache: Cache
    learned: bool


def read_settings(root: str) -> Settings:
    with files.open_directory(root) as fd:
        rules = files.read_regular(
            paths.RULES_FILE, limits.RULES_BYTES, "invalid-ignore", dir_fd=fd
        )
        config = files.read_regular(
            paths.CONFIG_FILE, limits.CONFIG_BYTES, "invalid-config", dir_fd=fd
        )
    return Settings(rules or b"", config or b"")


def settings_of(store: Store, tree: str) -> Settings:
    rules = store.read_file(tree, paths.RULES_FILE, limits.RULES_BYTES)
    return Settings(rules, store.read_file(tree, paths.CONFIG_FILE, limits.CONFIG_BYTES))


class Workspace:
    """`stamps_path` is where the cache and its clock live. Unless `persistent`, the cache stays
    in memory; without a path there is none."""

    def __init__(
        self, root: str, stamps_path: str | None, *, persistent: bool, watch: str | None = None
    ) -> None:
        self.root = root
        self._path, self._persistent, self._watch = stamps_path, persistent, watch
        self._cache = Cache()

    def scope(self, hidden: tuple[str, ...] = (), *, any_links: bool = False) -> Scope:
        return Scope(read_settings(self.root), hidden, any_links)

    def observe(
        self, store: Store, scope: Scope, *, into: "Transaction | None" = None, rehash: bool = False
    ) -> Observation:
        """With `into`, the tree and all its files are also put into that transaction."""
        return self._observe(store, scope, self._sweep(store, scope, rehash), into)

    def _observe(
        self, store: Store, scope: Scope, sweep: Sweep, into: "Transaction | None"
    ) -> Observation:
        with files.open_directory(self.root) as root:
            ledger, new = self._list(root, sweep, scope)
            # Given the IDs that are stored, the engine can hash and store a file in one read.
            # Fetching them all pays only if there is much to read.
            fused = into if into and not into.heal and _has_much_to_read(store, ledger) else None
            if fused:
                fused.appender.skip(store.index.every_id())
                fused.appender.suspect(store.index.sizes_over(_LARGE_BYTES))
            if ledger.unread:
                appender = fused.appender if fused else None
                scan.read_files(root, ledger, scope, self.clock(), appender)
            if ledger.new_hard_link and not sweep.complete:
                # Its other name is somewhere, and a watcher sees a write under one name only.
                return self._observe(store, scope, Sweep(self.root, sweep.cache, None), into)
            edits = _amended(sweep.cache, ledger.edits)
            with phase("building trees"):
                tree = sweep.cache.anchor or EMPTY_ID
                tree = store.forest.patch(tree, edits) if edits else tree
            _check_settings(store, tree, scope)
            if into:
                _store_files(root, edits, ledger.edits if fused else {}, into)
                into.put_trees(tree)
        revised = _revised(sweep, ledger, scope, new)
        return Observation(tree, scope, revised or sweep.cache, revised is not None)

    def remember(self, seen: Observation, anchor: str, deltas: Iterable[Delta] = ()) -> None:
        """Keeps what a scan learned. `deltas` lead from the stored tree `anchor` to what it saw."""
        if self._path is None or not (seen.learned or (seen.cache.overlay and seen.tree == anchor)):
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

    def adopt(self, tree: str, directories: dict[str, Directory]) -> None:
        """Keeps the stamps of a whole copy of `tree`, which were taken under no rules."""
        cache = Cache()
        cache.directories, cache.scope = directories, Scope(None).digest
        self.remember(Observation(tree, Scope(None), cache, True), tree)

    def _sweep(self, store: Store, scope: Scope, rehash: bool) -> Sweep:
        sweep = stamps.claim_head_start(self.root)
        cache = sweep.cache if sweep else self._cache
        if self._path and self._persistent and not sweep:
            cache = stamps.load(self._path, cache)
        if rehash or (cache.anchor and not store.index.places([cache.anchor])):
            sweep, cache = None, Cache()
        self._cache = cache
        sweep = sweep or Sweep(self.root, cache, self._watch)
        return (
            sweep
            if sweep.complete or cache.scope == scope.digest
            else Sweep(self.root, cache, None)
        )

    def _list(self, root: int, sweep: Sweep, scope: Scope) -> tuple[Ledger, set[str]]:
        cache = sweep.cache
        ledger = Ledger(cache.directories.copy(), scope)
        changed = scan.stale_directories(sweep, ledger)
        if cache.scope != scope.digest or (cache.refusable_links and not scope.any_links):
            changed = list(cache.directories)
            if scope.settings:
                # Parsed here, so that a malformed line fails even a scan that finds no file.
                _ = scope.settings.rules
        if not changed and cache.directories:
            return ledger, set()
        return ledger, scan.list_directories(root, ledger, scope, changed or [""], self.clock())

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


def _has_much_to_read(store: Store, ledger: Ledger) -> bool:
    unread = sum(len(names) for _, names in ledger.unread.values())
    return store.index.estimated_count() <= 2 * unread


def _amended(cache: Cache, fresh: Edits) -> Edits:
    if not cache.overlay:
        return fresh
    edits = edits_from((path, Entry(*entry) if entry else None) for path, entry in cache.overlay)
    for path, changes in fresh.items():
        edits[path].update(changes)
    return edits


def _check_settings(store: Store, tree: str, scope: Scope) -> None:
    """The rules that steered a scan must be the ones that it records."""
    for name, content in scope.settings.files.items() if scope.settings else ():
        entry = store.forest.find(tree, name)
        if (entry.id if entry else encoding.artifact_id(b"")) != encoding.artifact_id(content):
            raise scan.changed_meanwhile([name])


def _store_files(root: int, edits: Edits, done: Edits, txn: "Transaction") -> None:
    """A known hash is no proof that the bytes are stored, since `status` hashes without storing."""
    doubtful = {
        path: [entry for name, entry in changes.items() if entry and name not in done.get(path, ())]
        for path, changes in edits.items()
        if changes is not done.get(path)
    }
    missing = txn.missing(entry.id for entries in doubtful.values() for entry in entries)
    wanted = {path: [e for e in entries if e.id in missing] for path, entries in doubtful.items()}
    if missing:
        wanted = {path: entries for path, entries in wanted.items() if entries}
        scan.read_again(root, wanted, txn.appender, "storing files")


def _revised(sweep: Sweep, ledger: Ledger, scope: Scope, new: set[str]) -> Cache | None:
    old, directories = sweep.cache, ledger.directories
    same_epoch = old.token.partition(" ")[0] == sweep.token.partition(" ")[0]
    watch_is_current = not sweep.token or (same_epoch and len(sweep.paths) <= _FEW_SUSPECTS)
    unchanged = not ledger.edits and old.scope == scope.digest and directories == old.directories
    if unchanged and watch_is_current and (scope.any_links or not old.refusable_links):
        return None
    cache = Cache()
    cache.headers, cache.whole = old.headers, old.whole
    cache.directories, cache.scope, cache.token = directories, scope.digest, sweep.token
    if scope.any_links and (ledger.links or old.refusable_links):
        cache.refusable_links = not scope._replace(any_links=False).records_links
    if sweep.token:
        examined = (
            directories.keys() if sweep.complete else directories.keys() & {*sweep.paths, *new}
        )
        cache.unsettled = {p for p in examined if not observation.is_settled(directories[p])}
        cache.unwatched = sweep.unwatched | new | (set() if old.directories else {""})
    return cache

"""Observes a workspace, or a copy of a state, as a tree."""

import copy
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import astuple, replace

from aip.core.model import encoding
from aip.core.model.encoding import Encoded
from aip.core.model.ids import TreeId
from aip.core.model.objects import Entry, Tree
from aip.core.model.trees import EMPTY_ID, Delta, Edits, edits_from
from aip.core.workspace.observation import Scope
from aip.shell.store.store import Store
from aip.shell.system import engine, files, lock
from aip.shell.system.progress import phase
from aip.shell.workspace import listings, scan, stamps
from aip.shell.workspace.ledger import Ledger
from aip.shell.workspace.listings import CachedDirectory
from aip.shell.workspace.settings import read_settings
from aip.shell.workspace.stamps import StampCache
from aip.shell.workspace.stat_pass import StatPass, claim_head_start

if TYPE_CHECKING:
    from aip.shell.store.transaction import Transaction

# ext2/3/4, XFS, Btrfs, ZFS, F2FS, bcachefs and overlayfs by their magic numbers, and APFS. On
# tmpfs a mapped write never updates ctime; FAT, FUSE and network filesystems have none to rely on.
_TRUSTED = {"ef53", "58465342", "9123683e", "2fc12fc1", "f2f52010", "ca451a4e", "794c7630", "apfs"}
_FEW_SUSPECTS = 64


class ScanResult(Struct, frozen=True):
    """The tree that was seen, which may not be stored, and the stamps that go with it."""

    tree: TreeId
    scope: Scope
    cache: StampCache
    learned: bool


class Workspace:
    """`stamps_path` is where the cache and its clock live. Unless `persistent`, the cache stays
    in memory; without a path there is none."""

    def __init__(
        self, root: str, stamps_path: str | None, *, persistent: bool, watch: str | None = None
    ) -> None:
        self.root = root
        self._path, self._persistent, self._watch = stamps_path, persistent, watch
        self._cache = StampCache()

    def scope(self, hidden: tuple[str, ...] = (), *, any_links: bool = False) -> Scope:
        return Scope(read_settings(self.root), hidden, any_links)

    def observe(
        self, store: Store, scope: Scope, *, into: "Transaction | None" = None, rehash: bool = False
    ) -> ScanResult:
        """With `into`, the tree and all its files are also put into that transaction."""
        return self._observe(store, scope, self._stat_pass(store, scope, rehash), into)

    def _observe(
        self, store: Store, scope: Scope, stat_pass: StatPass, into: "Transaction | None"
    ) -> ScanResult:
        cache = stat_pass.cache
        with files.open_directory(self.root) as root:
            ledger, new = self._list(root, stat_pass, scope)
            fused = into if into and into.prepare_for_files(ledger.unread_count) else None
            if ledger.unread:
                scan.read_files(root, ledger, self.clock(), fused.appender if fused else None)
            if ledger.new_hard_link and not stat_pass.complete:
                # Its other name is somewhere, and a watcher sees a write under one name only.
                return self._observe(store, scope, StatPass(self.root, cache, None), into)
            edits, tree = _amended(cache, ledger.edits), cache.anchor
            made: Iterable[Encoded[Tree]] = ()
            with phase("building trees"):
                if edits or not tree:
                    built = store.forest.edit(tree or EMPTY_ID, edits)
                    tree, made = built.root, built.made
            _check_settings(store, tree, scope)
            if into:
                _store_files(root, edits, ledger.edits if fused else {}, into)
                into.put_all(made)
        revised = _revised(stat_pass, ledger, new)
        return ScanResult(tree=tree, scope=scope, cache=revised or cache, learned=bool(revised))

    def remember(self, seen: ScanResult, anchor: TreeId, deltas: Iterable[Delta] = ()) -> None:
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

    def adopt(self, tree: TreeId, directories: dict[str, CachedDirectory]) -> None:
        """Keeps the stamps of a whole copy of `tree`, which were taken under no rules."""
        cache = StampCache()
        cache.directories, cache.scope = directories, Scope(None).digest
        self.remember(ScanResult(tree=tree, scope=Scope(None), cache=cache, learned=True), tree)

    def _stat_pass(self, store: Store, scope: Scope, rehash: bool) -> StatPass:
        stat_pass = claim_head_start(self.root)
        cache = stat_pass.cache if stat_pass else self._cache
        if self._path and self._persistent and not stat_pass:
            cache = stamps.load(self._path, cache)
        if rehash or (cache.anchor and not store.has(cache.anchor)):
            stat_pass, cache = None, StampCache()
        self._cache = cache
        stat_pass = stat_pass or StatPass(self.root, cache, self._watch)
        if stat_pass.complete or cache.scope == scope.digest:
            return stat_pass
        return StatPass(self.root, cache, None)

    def _list(self, root: int, stat_pass: StatPass, scope: Scope) -> tuple[Ledger, set[str]]:
        cache = stat_pass.cache
        ledger = Ledger(cache.directories, scope)
        changed = scan.stale_directories(stat_pass, ledger)
        if cache.scope != scope.digest or (cache.refusable_links and not scope.any_links):
            changed = list(cache.directories)
            if scope.settings:
                # Parsed here, so that a malformed line fails even a scan that finds no file.
                _ = scope.settings.rules
        if not changed and cache.directories:
            return ledger, set()
        return ledger, scan.list_directories(root, ledger, changed or [""], self.clock())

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


def _amended(cache: StampCache, fresh: Edits) -> Edits:
    if not cache.overlay:
        return fresh
    older = edits_from((path, Entry(*entry) if entry else None) for path, entry in cache.overlay)
    both = {path: {**older[path], **fresh[path]} for path in older.keys() & fresh.keys()}
    return {**older, **fresh, **both}


def _check_settings(store: Store, tree: TreeId, scope: Scope) -> None:
    """The rules that steered a scan must be the ones that it records."""
    if scope.settings is None:
        return
    for name, content in scope.settings.files.items():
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


def _revised(stat_pass: StatPass, ledger: Ledger, new: set[str]) -> StampCache | None:
    old, directories, scope = stat_pass.cache, ledger.directories, ledger.scope
    same_epoch = old.token.partition(" ")[0] == stat_pass.token.partition(" ")[0]
    watch_is_current = not stat_pass.token or (same_epoch and len(stat_pass.paths) <= _FEW_SUSPECTS)
    unchanged = not ledger.edits and old.scope == scope.digest and directories == old.directories
    if unchanged and watch_is_current and (scope.any_links or not old.refusable_links):
        return None
    cache = StampCache()
    cache.whole_header, cache.recent_header = old.whole_header, old.recent_header
    cache.whole = old.whole
    cache.directories, cache.scope, cache.token = directories, scope.digest, stat_pass.token
    if scope.any_links and (ledger.links or old.refusable_links):
        cache.refusable_links = not replace(scope, any_links=False).records_links
    if stat_pass.token:
        examined = (
            directories.keys()
            if stat_pass.complete
            else directories.keys() & {*stat_pass.paths, *new}
        )
        cache.unsettled = {p for p in examined if not listings.is_settled(directories[p])}
        cache.unwatched = stat_pass.unwatched | new | (set() if old.directories else {""})
    return cache

"""Looks at what is on disk where a restore means to write, before it writes anything."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache

from msgspec import Struct

from aip.core import paths
from aip.core.model.objects import Entry
from aip.core.model.trees import Delta
from aip.core.workspace.restore_plan import folded, look_alikes
from aip.shell.system import rooted
from aip.shell.system.removal import remove_tree
from aip.shell.workspace import scan

_FOLDS = ": this filesystem takes it for "


class Survey(Struct, frozen=True, kw_only=True):
    """`obstacles` are the paths in the way, each with a remark. `present` are the new files that
    are there already."""

    obstacles: dict[str, str]
    present: set[str]


class ObstacleCheck:
    """`root` is a descriptor. `why` is the remark for what stands at a new file's path, and
    `is_ignored` tells an empty directory that must stay."""

    def __init__(
        self,
        root: int,
        *,
        why: str,
        is_ignored: Callable[[str, bool], bool],
    ) -> None:
        self.root, self._why, self._is_ignored = root, why, is_ignored

    def survey(self, deltas: Sequence[Delta]) -> Survey:
        deleted = {path for path, _, after in deltas if not after}
        added = {path: after for path, before, after in deltas if after and not before}
        obstacles, present = {}, set()
        look = cache(lambda path: None if path in deleted else rooted.lstat(self.root, path))
        store = look(paths.STORE_DIR)
        for path, entry in added.items():
            steps = [*paths.ancestors(path), path]
            first = look(steps[0])
            step = next((each for each in steps if not rooted.is_directory(look(each))), path)
            found = look(step)
            if first and store and os.path.samestat(first, store):
                obstacles[path] = _FOLDS + "the store"
            elif rooted.is_directory(found):
                left = set(self._contents(path)) - deleted
                obstacles |= dict.fromkeys(left, f": {self._why}, and {path} must be a file")
            elif found and step == path and self._holds(path, entry):
                present.add(path)
            elif found and not self._is_renamed(step, found, deleted):
                obstacles[step] = f": {self._why}"
        return Survey(obstacles=obstacles, present=present)

    def folding(self, deltas: Sequence[Delta], stays: Callable[[str], object]) -> dict[str, str]:
        """The new paths that this filesystem takes for another, which is new too or `stays`."""
        added = [path for path, before, after in deltas if after and not before]
        steps = {step for path in added for step in [*paths.ancestors(path), path]}
        listed = cache(lambda directory: rooted.names_in(self.root, directory))
        clashes = {}
        for step in steps:
            directory, name = paths.split(step)
            if rooted.lstat(self.root, step) and name not in listed(directory):
                twins = (
                    paths.join(directory, n) for n in listed(directory) if folded(n) == folded(name)
                )
                if twin := next(filter(stays, twins), None):
                    clashes[step] = _FOLDS + twin
        for one, other in look_alikes(steps):
            if other not in clashes and self._folds(one, other):
                clashes[other] = _FOLDS + one
        return clashes

    def _folds(self, one: str, other: str) -> bool:
        """Tries two names in the nearest directory that exists: folding can differ between them."""
        (directory, name), (its_directory, its_name) = paths.split(one), paths.split(other)
        if (
            directory != its_directory
            or rooted.lstat(self.root, one)
            or rooted.lstat(self.root, other)
        ):
            return False
        while directory and not rooted.is_directory(rooted.lstat(self.root, directory)):
            directory, _ = paths.split(directory)
        trial = paths.join(directory, f".aip-{os.urandom(4).hex()}.tmp")
        try:
            rooted.make_directory(self.root, f"{trial}/{name}", lambda _: 0o700)
            return rooted.lstat(self.root, f"{trial}/{its_name}") is not None
        finally:
            with suppress(FileNotFoundError), rooted.parent_of(self.root, trial) as (parent, last):
                remove_tree(os.fsdecode(last), dir_fd=parent)

    def _contents(self, path: str) -> Iterator[str]:
        """The files below a directory, and the empty directories there that are ignored."""
        for directory, below in rooted.walk(self.root, path):
            if not below and self._is_ignored(directory, True):
                yield directory
            yield from (each for each, is_directory in below.items() if not is_directory)

    def _is_renamed(self, path: str, found: os.stat_result, deleted: set[str]) -> bool:
        """Where names fold, a file that is being renamed seems to be in its own way."""
        twins = (rooted.lstat(self.root, each) for each in deleted if folded(each) == folded(path))
        return found.st_nlink == 1 and any(twin and os.path.samestat(twin, found) for twin in twins)

    def _holds(self, path: str, entry: Entry) -> bool:
        found, _ = scan.read_paths(self.root, [path], None, "reading what is in the way")
        return found.get(path) == entry

"""Finds what stands on disk where a restore means to put new files."""

import os
import stat
from collections.abc import Iterator, Sequence
from functools import cache

from aip.core import paths
from aip.core.model.objects import Entry
from aip.core.model.trees import Delta
from aip.core.workspace.observation import Settings
from aip.shell.system import engine, files, rooted
from aip.shell.system.progress import silent


class ObstacleCheck:
    """What lies on disk where new files are to go. Whatever is there and is not about to be
    deleted was not observed, so one of `rules` ignores it."""

    def __init__(self, root: str, rules: Sequence[Settings]) -> None:
        self.root, self._rules = root, rules

    def survey(self, deltas: Sequence[Delta]) -> tuple[dict[str, str], set[str]]:
        """The paths in the way, each with a remark, and the new files that are there already."""
        deleted = {path for path, _, after in deltas if not after}
        added = {path: after for path, before, after in deltas if after and not before}
        obstacles, present = {}, set()
        with files.open_directory(self.root) as top:
            look = cache(lambda path: None if path in deleted else rooted.lstat(top, path))
            store = look(paths.STORE_DIR)
            for path, entry in added.items():
                steps = [*paths.ancestors(path), path]
                first = look(steps[0])
                step = next((each for each in steps if not _is_directory(look(each))), path)
                found = look(step)
                if first and store and os.path.samestat(first, store):
                    obstacles[path] = ": this filesystem takes it for the store"
                elif _is_directory(found):
                    left = set(self._contents(top, path)) - deleted
                    obstacles |= dict.fromkeys(left, f": it is ignored, and {path} must be a file")
                elif found and step == path and _holds(top, path, entry):
                    present.add(path)
                elif found and not _is_renamed(top, step, found, deleted):
                    obstacles[step] = ": it is ignored"
        return obstacles, present

    def _contents(self, root: int, path: str) -> Iterator[str]:
        """The files below a directory, and the empty directories there that are ignored."""
        for directory, below in rooted.walk(root, path):
            if not below and any(each.ignores(directory, True) for each in self._rules):
                yield directory
            yield from (each for each, is_directory in below.items() if not is_directory)


def _is_directory(found: os.stat_result | None) -> bool:
    return found is not None and stat.S_ISDIR(found.st_mode)


def _is_renamed(root: int, path: str, found: os.stat_result, deleted: set[str]) -> bool:
    """On a filesystem that folds case, a file that is being renamed seems to be in its own way."""
    twins = (rooted.lstat(root, each) for each in deleted if each.casefold() == path.casefold())
    return found.st_nlink == 1 and any(twin and os.path.samestat(twin, found) for twin in twins)


def _holds(root: int, path: str, entry: Entry) -> bool:
    directory, name = paths.split(path)
    [(_, kinds, ids, _, _)] = engine.read_files(root, [(directory, [name])], None, None, silent)
    return (kinds, ids) == ([entry.kind], [entry.id])

"""Plans changes to the workspace: what to write, what to leave, and what stands in the way."""

import unicodedata
from collections.abc import Callable, Container, Iterable, Mapping, Sequence

from aip.core import paths
from aip.core.errors import path_error, plural
from aip.core.model import editing
from aip.core.model.editing import NewTrees
from aip.core.model.ids import TreeId
from aip.core.model.objects import Entry
from aip.core.model.trees import Delta, Trees, diff, directories_below, edits_from, find


def applied(trees: Trees, current: TreeId, change: Sequence[Delta]) -> NewTrees:
    """The tree `current` with a change made. Each path must match its before or its after image."""
    conflicts: dict[str, str] = {}
    wanted: dict[str, Entry | None] = {}
    for path, before, after in change:
        found = _file_at(trees, current, path)
        if found not in (before, after):
            conflicts[path] = ": it was changed" if found else ": it is missing or ignored"
        elif found != after:
            wanted[path] = after
    for path in _displaced(trees, current, [path for path, entry in wanted.items() if entry]):
        if path not in wanted:
            conflicts[path] = ": a file and a directory would need the same name"
    if conflicts:
        headline = f"{plural(len(conflicts), 'path')} of the workspace cannot take the change"
        hint = "nothing was written; `aip restore` replaces the workspace, and saves it first"
        raise path_error("conflict", headline, conflicts, hint)
    return editing.edit(trees, current, edits_from(wanted.items()))


def _file_at(trees: Trees, root: TreeId, path: str) -> Entry | None:
    found = find(trees, root, path)
    return found if found and found.kind != "dir" else None


def _displaced(trees: Trees, root: TreeId, written: Sequence[str]) -> list[str]:
    """The files that stand where these paths need a directory, or below one of them."""
    above = {directory for path in written for directory in paths.ancestors(path)}
    displaced = [path for path in above if _file_at(trees, root, path)]
    for path in written:
        if (found := find(trees, root, path)) and found.kind == "dir":
            displaced += [
                paths.join(directory, entry.name)
                for directory, contents in directories_below(trees, path, found)
                for entry in contents.files
            ]
    return displaced


def protected(deltas: Sequence[Delta], is_ignored: Callable[[str], bool]) -> list[str]:
    """Files that the target's rules ignore are never deleted, and a change to one is refused."""
    found = {path: after for path, before, after in deltas if before and is_ignored(path)}
    refuse({path: ": it is ignored" for path, after in found.items() if after})
    return list(found)


def below_any(candidates: Iterable[str], tops: Container[str]) -> list[str]:
    return [p for p in candidates if p in tops or any(each in tops for each in paths.ancestors(p))]


def folded(path: str) -> str:
    """What a filesystem that ignores case and Unicode's forms makes of a path."""
    return unicodedata.normalize("NFD", path).casefold()


def look_alikes(candidates: Iterable[str]) -> list[tuple[str, str]]:
    """The pairs that are `folded` alike."""
    first: dict[str, str] = {}
    pairs = [(first.setdefault(folded(path), path), path) for path in sorted(candidates)]
    return [(one, other) for one, other in pairs if one != other]


def without(deltas: Sequence[Delta], skipped: Container[str]) -> Sequence[Delta]:
    return [(path, before, after) for path, before, after in deltas if path not in skipped]


def refuse(obstacles: Mapping[str, str]) -> None:
    if obstacles:
        headline = f"{plural(len(obstacles), 'path')} would have to be overwritten or deleted"
        hint = (
            "nothing was written; AIP never touches what is ignored or in the way, so move it first"
        )
        raise path_error("conflict", headline, obstacles, hint)


def whole_change(trees: Trees, steps: Sequence[TreeId], current: TreeId) -> list[Delta]:
    """From the first of the steps to the last. A file of `current` may be at any step between."""
    first, *between, last = steps
    change = {path: (before, after) for path, before, after in diff(trees, first, last)}
    for step in between:
        for path, before, after in diff(trees, step, last):
            if _file_at(trees, current, path) == before:
                change[path] = (before, after)
    return [(path, *change[path]) for path in sorted(change, key=str.encode)]

"""What a commit takes of a candidate's change: the change, and no other work that lay about."""

from collections.abc import Callable, Collection, Container, Iterable

from aip.core import paths
from aip.core.diff import merging
from aip.core.diff.merging import Version
from aip.core.git.entries import KINDS, MODES, GitEntry, Listing
from aip.core.model.changes import Conflict

Merge = Callable[[str, GitEntry | None, GitEntry, GitEntry], str | Conflict]
"""Merges by line the base's, the parent's and the tip's versions of a path, into a new blob."""


def settle(
    touched: Iterable[str],
    base: Listing,
    parent: Listing,
    tip: Listing,
    *,
    committed: Container[str],
    merge: Merge,
) -> dict[str, GitEntry | None]:
    """Each path's entry in the commit. `committed` are those in which the base had no unsaved work:
    if they differ from `parent`, Git has moved on, and the tip has that too."""
    results: dict[str, GitEntry | Conflict | None] = {}
    for path in touched:
        sides = was, ours, theirs = base.get(path), parent.get(path), tip.get(path)
        if merging.is_settled(*sides):
            results[path] = merging.pick(*sides)
            continue
        plan = merging.combine(*(Version(KINDS[s.mode], s.id) if s else None for s in sides))
        if path in committed:
            results[path] = theirs
        elif isinstance(plan, str) or not (ours and theirs):
            results[path] = Conflict(path=path, cause=str(plan) if ours else "Git does not have it")
        else:
            blob = plan.id or merge(path, was, ours, theirs)
            results[path] = GitEntry(MODES[plan.kind], blob) if isinstance(blob, str) else blob
    if conflicts := [each for each in results.values() if isinstance(each, Conflict)]:
        hint = (
            "it builds on uncommitted work: commit that first and apply it, "
            "or take both with `start` git:HEAD"
        )
        raise merging.conflicts_refused(conflicts, "Git's commit", hint)
    return {path: each for path, each in results.items() if not isinstance(each, Conflict)}


def by_project(found: Collection[str], projects: Container[str]) -> dict[str, list[str]]:
    """Those paths that lie at or below a submodule or another checkout, under the outermost."""
    inside: dict[str, list[str]] = {}
    for path in found:
        if project := next((p for p in [*paths.ancestors(path), path] if p in projects), None):
            inside.setdefault(project, []).append(path)
    return inside

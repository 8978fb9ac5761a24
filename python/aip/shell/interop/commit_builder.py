"""A candidate's change as a Git tree. Paths count from the checkout's top."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from aip.core import paths
from aip.core.errors import path_error, plural
from aip.core.git import commit_plan
from aip.core.git.entries import SUBMODULE, GitEntry, Listing
from aip.core.model.changes import Conflict
from aip.core.model.ids import StateId, TreeId
from aip.shell.git import writing
from aip.shell.git.merge_file import merge_lines
from aip.shell.git.tracked import Tracked
from aip.shell.interop.laying_out import Staging
from aip.shell.interop.revisions import Revisions
from aip.shell.store import circumstances
from aip.shell.store.circumstances import Circumstances
from aip.shell.store.store import Store
from aip.shell.system import files
from aip.shell.workspace import scan, scopes
from aip.shell.workspace.settings import settings_of
from aip.shell.workspace.workspace import Workspace

_Edits = dict[str, GitEntry | None]


class Content(Struct, frozen=True, kw_only=True):
    """Of a commit. `left_out` are the paths in which the candidate still differs from it."""

    parent: str | None
    tree: str
    changed: Collection[str]
    left_out: Collection[str] = ()


class CommitBuilder:
    """Without a `base`, it is all in which the tip differs from a commit."""

    def __init__(
        self,
        store: Store,
        workspace: Workspace,
        revisions: Revisions,
        scratch: str,
        *,
        base: StateId | None,
        tip: StateId,
    ) -> None:
        self._store, self._workspace, self._scratch = store, workspace, scratch
        self._revisions, self._site, self._git = revisions, revisions.site, revisions.site.git
        self._base, self._tree = base, store.tree_of(tip)
        self._circumstances = Circumstances.of_state(store, tip)
        self._tip_commit, self._base_commit = revisions.commit_of(tip), revisions.commit_of(base)
        self._rules = settings_of(store, self._tree)
        self._tip = Staging(store, self._site, self._tree, scratch)

    def on(self, parent: str | None) -> Content:
        is_exact = parent == self._base_commit and self._base in circumstances.revisions(
            self._store
        )
        with ExitStack() as stack:
            self._index = Tracked(self._git, stack)
            suspects = cache(set[str] if is_exact else self._look_for_suspects(parent))
            touched, projects = self._split(self._touched() if self._base else suspects(), parent)
            if self._base:
                self._require_committed(projects)
            content = self._taking(touched, parent, is_exact)
            others, unsure = self._split(suspects() - touched, parent)
        left_out = self._differing(others, parent) | (unsure.keys() - content.changed)
        left_out.update(content.left_out, self._circumstances.left_out)
        return replace(content, left_out=left_out)

    def _taking(self, touched: set[str], parent: str | None, is_exact: bool) -> Content:
        ours = self._git.files(parent, touched)
        new = {path for path in touched if path not in ours and self._tip.has(path)}
        ignored = self._tip.ignored(new.difference(self._git.files(self._tip_commit, new)))
        ignored |= self._overlooked(touched - new)
        taken = touched - ignored
        theirs = self._tip.add(taken, ours, writes=True)
        results = {path: theirs.get(path) for path in taken}
        if self._base and not is_exact:
            results = self._without_unsaved_work(self._base, taken, ours, theirs, parent)
        edits = {path: entry for path, entry in results.items() if entry != ours.get(path)}
        edits |= self._committed_beyond(parent)
        left_out = {path for path, entry in results.items() if entry != theirs.get(path)}
        tree = writing.write_tree(self._git, parent, edits, self._scratch) if edits else ""
        return Content(parent=parent, tree=tree, changed=edits, left_out=left_out | ignored)

    def _overlooked(self, tracked: set[str]) -> set[str]:
        """Local versions of files that Git was told to take for unchanged, such as credentials."""
        flagged = [
            path for path in self._index.overlooked if path in tracked and self._tip.has(path)
        ]
        own = {self._site.own(path) or "": path for path in flagged}
        with files.open_directory(self._store.layout.root) as root:
            found, _ = scan.read_paths(root, own, None, "reading files")
        forest = self._store.forest
        return {
            own[path] for path, entry in found.items() if forest.find(self._tree, path) == entry
        }

    def _touched(self) -> set[str]:
        assert self._base
        return self._differing_from(self._store.tree_of(self._base))

    def _differing_from(self, tree: TreeId) -> set[str]:
        return {self._site.of_git(path) for path, _, _ in self._store.forest.diff(tree, self._tree)}

    def _look_for_suspects(self, parent: str | None) -> Callable[[], set[str]]:
        """The tip can differ from a commit only where one of them differs from the workspace. Git
        does its part until they are asked for."""
        store, site = self._store, self._site
        if self._base and parent and (known := self._revisions.known(parent)):
            return lambda: self._differing_from(store.tree_of(known))
        edited = self._index.edited_since(parent)
        seen = self._workspace.observe_unedited(store, scopes.for_restoring(store))
        self._workspace.anchor(store, seen)
        inside = tuple(path + "/" for path in seen.submodules)
        untracked = self._index.lacks(
            (site.of_git(start), names)
            for path, (_, names, *_) in seen.cache.directories.items()
            if not (start := paths.join(path, "")).startswith(inside)
        )
        return lambda: untracked.union(self._differing_from(seen.tree), edited())

    def _differing(self, suspects: set[str], parent: str | None) -> set[str]:
        ours = self._git.files(parent, suspects)
        theirs = self._tip.add(ours, ours)
        return {
            path
            for path in suspects
            if (theirs.get(path) != ours[path] if path in ours else self._tip.has(path))
        }

    def _is_beyond(self, path: str) -> bool:
        """Whether the tip lacks it without having deleted it."""
        hidden = self._revisions.is_beyond(path, self._rules, self._circumstances.absent)
        return hidden and not self._tip.has(path)

    def _split(
        self, found: Collection[str], parent: str | None
    ) -> tuple[set[str], Mapping[str, Collection[str]]]:
        """The paths that a commit can hold, and the others by their submodule or checkout."""
        found = [path for path in found if not self._is_beyond(path)]
        on_the_way = {*found, *(above for path in found for above in paths.ancestors(path))}
        listed = self._git.entries(parent, on_the_way)
        projects = {path for path, entry in listed.items() if entry.mode == SUBMODULE}
        projects.update(map(self._site.of_git, self._circumstances.projects))
        inside = commit_plan.by_project(found, projects)
        return set(found).difference(*inside.values()), inside

    def _require_committed(self, projects: Mapping[str, Collection[str]]) -> None:
        """A commit can only point to another commit of a submodule."""
        if not projects:
            return
        store, forest, differing = self._store, self._store.forest, dict[str, str]()
        whole = store.tree_of(self._revisions.state(self._tip_commit)) if self._tip_commit else None
        for project, changed in projects.items():
            own = self._site.own(project) or ""
            if not whole or forest.find(whole, own) != forest.find(self._tree, own):
                differing |= dict.fromkeys(changed, "")
        if differing:
            count = plural(len(differing), "file")
            headline = f"nothing was committed: it changes {count} of a submodule or other checkout"
            raise path_error("conflict", headline, differing, "apply it, and commit them there")

    def _committed_beyond(self, parent: str | None) -> _Edits:
        """What the candidate's own commits do to submodules, and where no state can see."""
        changes = self._git.changes(parent, self._tip_commit) if parent and self._tip_commit else {}
        return {
            path: sides[1]
            for path, sides in changes.items()
            if self._is_beyond(path) or any(side and side.mode == SUBMODULE for side in sides)
            if not self._tip.has(path)
        }

    def _without_unsaved_work(
        self, state: StateId, taken: set[str], ours: Listing, theirs: Listing, parent: str | None
    ) -> _Edits:
        staging = Staging(self._store, self._site, self._store.tree_of(state), self._scratch)
        base = staging.identical(taken, ours)
        base |= staging.add(taken - base.keys(), ours)
        committed: set[str] = set()
        if self._base_commit and self._tip_commit and self._base_commit != parent:
            then = self._git.files(self._base_commit, taken)
            committed = {path for path in taken if then.get(path) == base.get(path)}

        def merge(path: str, was: GitEntry | None, old: GitEntry, new: GitEntry) -> str | Conflict:
            first, last = self._git.read([old.id, new.id])
            versions = [first, staging.read([was])[0] if was else b"", last]
            content, conflict = merge_lines(self._scratch, path, versions, "")
            return conflict or writing.write_blob(self._git, content or b"")

        return commit_plan.settle(taken, base, ours, theirs, committed=committed, merge=merge)

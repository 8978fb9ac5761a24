"""Another worktree, clone or plain directory, as it is now, as a state."""

import os
import time
from functools import cached_property, partial

from msgspec.structs import replace

from aip.core import names
from aip.core.errors import AipError, printable, storable
from aip.core.model import encoding
from aip.core.model.ids import ObjectId, StateId, TreeId
from aip.core.model.objects import Intent
from aip.core.model.trees import edits_from
from aip.core.workspace import restore_plan
from aip.core.workspace.observation import Settings
from aip.shell.git.database import Database
from aip.shell.interop import drafts
from aip.shell.interop.drafts import Draft
from aip.shell.interop.revisions import Revisions
from aip.shell.interop.site import site_of
from aip.shell.store.circumstances import Circumstances
from aip.shell.store.layout import Layout, locate
from aip.shell.store.store import Store, open_store
from aip.shell.system.git_directories import git_directory, is_git_data, nearest_checkout, upward
from aip.shell.workspace import housing, recording, scopes
from aip.shell.workspace.settings import read_settings
from aip.shell.workspace.workspace import ScanResult, Workspace

_HISTORY_SEARCHED = 10_000


class Directory:
    """Where AIP's root lies below a checkout's top, `path` may be another checkout's top."""

    def __init__(self, store: Store, revisions: Revisions | None, path: str) -> None:
        self._store, self._revisions = store, revisions
        way = revisions.site.way if revisions else ""
        self.root = os.path.realpath(path)
        self._title = storable(f"Work in {os.path.basename(self.root)}")
        if way and git_directory(self.root):
            self.root = os.path.join(self.root, way)
        if not os.path.isdir(self.root):
            raise AipError("not-found", f"there is no directory {printable(self.root)}")
        if store.layout.follows_git() and any(map(is_git_data, upward(self.root))):
            raise AipError("invalid-argument", f"{printable(self.root)} is part of Git's own data")
        top = nearest_checkout(self.root) if store.layout.follows_git() else None
        is_checkout = top and os.path.normpath(os.path.join(top, way)) == self.root
        self._git = Database(top) if top and is_checkout else None

    @cached_property
    def worktree(self) -> Layout | None:
        """If it shares this store."""
        found = locate(self.root)
        return found if found and found.directory == self._store.layout.directory else None

    @cached_property
    def commit(self) -> str | None:
        """The newest of its history that this repository has. A plain copy has the one that was
        checked out here when it was made."""
        if not self._revisions:
            return None
        here = self._revisions.site.git
        if not (self._git and self._head):
            with os.scandir(self.root) as listing:
                times = [each.stat(follow_symlinks=False).st_ctime for each in listing]
            return here.commit(f"HEAD@{{{int(min(times, default=time.time()))}}}") or here.commit(
                "HEAD"
            )
        if here.commit(self._head):
            return self._head
        history = self._git.ask("rev-list", f"--max-count={_HISTORY_SEARCHED}", self._head, "--")
        return here.first_known(history.split()) or here.commit("HEAD")

    def state(self, parent: StateId) -> StateId:
        """The same work on the same commit keeps the state that it was first given."""
        store = self._store
        seen = self._observe(store.tree_of(parent))
        found = recording.circumstances(self.root, seen)
        rules, tree = seen.scope.settings, seen.tree
        assert rules
        if self._revisions and self._revisions.hides_any:
            site, sparse = self._revisions.site, self._revisions.sparse
            is_beyond = partial(self._revisions.is_beyond, rules=rules, absent=sparse)
            hidden = [path for path in seen.files() if is_beyond(site.of_git(path))]
            found = replace(found, absent=tuple(sorted({*found.absent, *sparse})))
        else:
            own = read_settings(store.layout.root)
            hidden = list(filter(own.ignores, seen.files())) if own.rules.lines else []
        tree = store.forest.edit(tree, edits_from(dict.fromkeys(hidden).items())).root
        found = replace(
            found, commit=self.commit, stash=None, left_out=self._left_out(rules, found.absent)
        )
        draft = self._completed(Draft(tree=tree, directory=self.root, circumstances=found))
        if not self.commit:
            return drafts.record(store, draft, parent, Intent(title=self._title))
        described = repr([self._title, draft.tree, draft.circumstances])
        name = names.DIRECTORY + encoding.artifact_id(described.encode())
        if known := store.name(name):
            return StateId(ObjectId(known))
        return drafts.record(store, draft, parent, Intent(title=self._title), name)

    @cached_property
    def _head(self) -> str | None:
        return self._git.commit("HEAD") if self._git else None

    def _observe(self, base: TreeId) -> ScanResult:
        """A checkout has rules of its own. Anything else is taken for a copy of the base."""
        store, layout = self._store, self.worktree
        if not (layout or site_of(Layout(self.root, store.layout.directory))):
            scope = scopes.of_copy(store.layout, read_settings(self.root), base, ())
            return recording.observe(
                store, Workspace(self.root, None, persistent=False), scope, None
            )
        if not layout:
            key = encoding.artifact_id(os.fsencode(self.root))[:16]
            layout = Layout(self.root, store.layout.directory, f"{store.layout.clones}/{key}")
        with open_store(housing.admit(layout)) as theirs:
            theirs.forest.share(store.forest)
            workspace = Workspace(self.root, layout.stamps, persistent=True, watch=layout.watch)
            seen = recording.observe(theirs, workspace, scopes.for_recording(theirs), None)
            workspace.anchor(theirs, seen, base)
        return seen

    def _left_out(self, rules: Settings, absent: tuple[str, ...]) -> tuple[str, ...]:
        """Its changes since `commit` that no state here can hold."""
        revisions, git = self._revisions, self._git
        if not (revisions and git and self._head and self.commit):
            return ()
        if not (revisions.hides_any or rules.rules.lines or absent):
            return ()
        uncommitted = git.uncommitted()
        changed = [
            *uncommitted,
            *(git.changes(self.commit, self._head) if git.commit(self.commit) else ()),
        ]
        beyond = {path for path in changed if revisions.is_beyond(path, rules, absent)}
        # What is untracked and ignored is no more a change than it would be under Git's rules.
        litter = {
            path
            for path, is_tracked in uncommitted.items()
            if not is_tracked
            and (own := revisions.site.own(path))
            and revisions.ignores(own, rules)
        }
        return tuple(sorted(map(storable, beyond - litter)))

    def _completed(self, draft: Draft) -> Draft:
        """What is not checked out there is as its commit has it, and was not deleted."""
        store, absent = self._store, set(draft.circumstances.absent)
        if not (absent and self._revisions and self.commit):
            return draft
        whole = self._revisions.state(self.commit)
        lacking = {
            path: old
            for path, old, new in store.forest.diff(store.tree_of(whole), draft.tree)
            if not new
        }
        edits = edits_from(
            (path, lacking[path]) for path in restore_plan.below_any(lacking, absent)
        )
        then = Circumstances.of_state(store, whole)
        found = replace(draft.circumstances, absent=then.absent, projects=then.projects)
        return replace(draft, tree=store.forest.edit(draft.tree, edits).root, circumstances=found)

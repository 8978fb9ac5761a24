"""Another worktree, clone or plain directory, as it is now, as a state."""

import os
from functools import cached_property

from msgspec.structs import replace

from aip.core import names
from aip.core.errors import AipError, printable, storable
from aip.core.model import encoding
from aip.core.model.ids import ObjectId, StateId, TreeId
from aip.core.model.objects import Intent
from aip.core.model.trees import edits_from
from aip.core.workspace import restore_plan
from aip.shell.git.database import Database
from aip.shell.interop import drafts
from aip.shell.interop.drafts import Draft
from aip.shell.interop.revisions import Revisions
from aip.shell.store.circumstances import Circumstances
from aip.shell.store.layout import Layout, locate
from aip.shell.store.store import Store, open_store
from aip.shell.system.git_directories import git_directory, nearest_checkout
from aip.shell.workspace import housing, recording, scopes
from aip.shell.workspace.settings import read_settings
from aip.shell.workspace.workspace import ScanResult, Workspace

_HISTORY_SEARCHED = 10_000


class Directory:
    """Where AIP's root lies below a checkout's top, `path` may be another checkout's top."""

    def __init__(self, store: Store, revisions: Revisions | None, path: str) -> None:
        self._store, self._revisions, way = (
            store,
            revisions,
            revisions.site.way if revisions else "",
        )
        self.root = os.path.realpath(path)
        self._title = storable(f"Work in {os.path.basename(self.root)}")
        if way and git_directory(self.root):
            self.root = os.path.join(self.root, way)
        if not os.path.isdir(self.root):
            raise AipError("not-found", f"there is no directory {printable(self.root)}")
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
        """The newest of its history that this repository has; failing that, Git's HEAD here."""
        if not self._revisions:
            return None
        here = self._revisions.site.git
        if not (self._git and self._head):
            return here.commit("HEAD")
        if here.commit(self._head):
            return self._head
        history = self._git.ask("rev-list", f"--max-count={_HISTORY_SEARCHED}", self._head, "--")
        return here.first_known(history.split()) or here.commit("HEAD")

    def state(self, parent: StateId) -> StateId:
        """The same work on the same commit keeps the state that it was first given."""
        store = self._store
        seen = self._observe(store.tree_of(parent))
        found = recording.circumstances(self.root, seen)
        tree, own = seen.tree, read_settings(store.layout.root)
        if own.rules.lines and seen.scope.settings and own.digest != seen.scope.settings.digest:
            hidden = dict.fromkeys(filter(own.ignores, seen.files()))
            tree = store.forest.edit(tree, edits_from(hidden.items())).root
        found = replace(found, commit=self.commit, left_out=self._left_out(seen))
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
        if not (layout or self._git):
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

    def _left_out(self, seen: ScanResult) -> tuple[str, ...]:
        """Its changes since `commit` that lie outside the root, or that AIP's rules ignore."""
        revisions, git, rules = self._revisions, self._git, seen.scope.settings
        if not (revisions and git and rules and self._head and self.commit):
            return ()
        here = read_settings(self._store.layout.root)
        if not (revisions.site.way or rules.rules.lines or here.rules.lines):
            return ()
        changed = git.uncommitted()
        if git.commit(self.commit):
            changed += git.changes(self.commit, self._head)
        beyond = [path for path in changed if revisions.is_beyond(path, rules, ())]
        # What is new and ignored is no more a change than it would be under Git's rules.
        tracked = git.entries(self._head, beyond)
        found = (path for path in beyond if path in tracked or revisions.site.own(path) is None)
        return tuple(sorted({*map(storable, found)}))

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

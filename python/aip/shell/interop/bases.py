"""Where candidates set out from: by AIP's history, or by Git's where they came from there."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from aip.core import names
from aip.core.errors import AipError
from aip.core.git import forks
from aip.core.judge import candidates
from aip.core.model import effects
from aip.core.model.ids import StateId
from aip.core.model.objects import Intent
from aip.shell.store import circumstances, verdicts
from aip.shell.store.circumstances import Circumstances, commit_of
from aip.shell.store.store import Store
from aip.shell.workspace import recording
from aip.shell.workspace.recording import GitHead
from aip.shell.workspace.workspace import Workspace

if TYPE_CHECKING:
    from aip.shell.interop.revisions import Revisions


class Bases:
    """Serves one command. Git is not started for states that never met it."""

    def __init__(self, store: Store, workspace: Workspace) -> None:
        self._store, self._workspace = store, workspace

    @cached_property
    def revisions(self) -> Revisions | None:
        from aip.shell.interop.revisions import Revisions
        from aip.shell.interop.site import site_of

        site = site_of(self._store.layout)
        return Revisions(self._store, self._workspace, site) if site else None

    def is_imported(self, state: StateId) -> bool:
        """Whether it is a revision or a directory, whose parent is only its first base."""
        named = [*self._store.names(names.REVISION).values()]
        return state in named or state in self._store.names(names.DIRECTORY).values()

    def of(self, states: Sequence[StateId]) -> StateId | None:
        """The default base of some candidates."""
        store, commits = self._store, circumstances.revisions(self._store)
        load = circumstances.lines_of_work(store)
        found = candidates.base_of(states, load)
        if not (commits and any(candidates.beginning(state, load) in commits for state in states)):
            return found
        own, is_imported = [commit_of(store, s) for s in states], any(map(self.is_imported, states))
        if found and not is_imported:
            found = candidates.shared_with(store.head(), found, load) if len(states) == 1 else found
            # A worktree that has merged or been rebased since no longer sets out from there.
            if found not in commits or set(own) == {commits[found]}:
                return found
        if not (revisions := self.revisions):
            return found
        if len(states) == 1 and not is_imported:
            own.append(revisions.site.git.commit(forks.MAIN_HEAD))
        is_lone_revision = len(states) == 1 and states[0] in commits
        if not (fork := self.fork(own, is_lone_revision=is_lone_revision, strict=True)):
            return None
        return found if found and commits.get(found) == fork else revisions.state(fork)

    def nearer(self, base: StateId, tip: StateId) -> StateId:
        """The base of one candidate, given that of all."""
        shared = circumstances.revisions(self._store).get(base)
        if not (shared and self.revisions and (own := self.revisions.commit_of(tip))):
            return base
        fork = forks.later(self.revisions.site.git, shared, own)
        return state if fork and (state := self.revisions.state(fork)) != tip else base

    def to_apply(self, state: StateId) -> StateId | None:
        """Where the change begins that `apply` takes from a state."""
        return self._judged(state) or self.of([state])

    def to_commit(self, state: StateId) -> StateId | None:
        store, own, judged = self._store, self.of([state]), self._judged(state)
        if not (own and judged):
            return own or judged
        load = circumstances.lines_of_work(store)
        return candidates.start_of_commit(
            own, judged, store.head(), load, partial(commit_of, store)
        )

    def _judged(self, state: StateId) -> StateId | None:
        """A merge base was that of the rivals at the time, and is worked out anew."""
        judged = None if self.is_imported(state) else verdicts.judged_base(self._store, state)
        return None if judged in circumstances.revisions(self._store) else judged

    def left_out(self, base: StateId | None, tip: StateId) -> list[str]:
        if base in circumstances.revisions(self._store) and base and self.revisions:
            return self.revisions.left_out(base, tip)
        return list(Circumstances.of_state(self._store, tip).left_out)

    def parent_for(self, commits: Sequence[str | None], is_lone_revision: bool) -> StateId | None:
        fork = self.fork(commits, is_lone_revision=is_lone_revision, strict=False)
        return self.revisions.state(fork) if self.revisions and fork else None

    def fork(
        self, commits: Sequence[str | None], *, is_lone_revision: bool, strict: bool
    ) -> str | None:
        if not self.revisions:
            return None
        git = self.revisions.site.git
        return forks.shared(git, commits, is_lone_revision=is_lone_revision, strict=strict)

    def default_parent(self) -> StateId:
        """For work that does not say what it began from: Git's HEAD, or else AIP's."""
        if self.revisions and (commit := self.revisions.site.git.commit("HEAD")):
            return self.revisions.state(commit)
        if (head := self._store.head()) != effects.ROOT_ID:
            return head
        return recording.as_it_is(self._store, self._workspace, Intent(title="The workspace"))

    def is_behind(self, base: StateId) -> bool:
        """Whether Git's HEAD is known to be elsewhere than where a base was recorded."""
        noted = commit_of(self._store, base)
        return bool(noted) and self._git_head().commit not in (None, noted)

    def for_attempt(self) -> tuple[StateId, GitHead | None]:
        """HEAD; or if Git has moved on, the workspace as it is, and where Git is now."""
        head, now = self._store.head(), self._git_head()
        stash = Circumstances.of_state(self._store, head).stash
        is_stashed = now.stash != stash and not self.is_imported(head)
        has_moved = now.commit != commit_of(self._store, head) or is_stashed
        if not (now.commit and has_moved and self.revisions):
            return head, None
        intent = Intent(title=f"The workspace at {names.short(now.commit)}")
        return recording.as_it_is(self._store, self._workspace, intent), now

    def _git_head(self) -> GitHead:
        layout = self._store.layout
        return recording.git_head(layout.root) if layout.follows_git() else GitHead()

    def start_worktree(self) -> None:
        """A new worktree's HEAD is the commit at which it left the main checkout's history. If that
        cannot be recorded, it begins at the root, as a new repository does."""
        store, name = self._store, self._store.own(names.HEAD)
        if not self.revisions or not (own := self.revisions.site.git.commit("HEAD")):
            return
        try:
            state = self.revisions.state(forks.from_main(self.revisions.site.git, own) or own)
        except AipError as error:
            if error.code in ("interrupted", "lock-timeout"):
                raise
            return
        with store.lock_workspace(), store.transaction() as txn:
            if not store.name(name):
                txn.set_name(name, state)

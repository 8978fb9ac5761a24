"""Turns the names of states into states, recording those that are outside the store, and finds
their bases."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from aip.core import names
from aip.core.errors import AipError, printable
from aip.core.model.ids import ObjectId, StateId
from aip.shell.store import references
from aip.shell.store.circumstances import commit_of
from aip.shell.store.store import Store

if TYPE_CHECKING:
    from aip.shell.interop.bases import Bases
    from aip.shell.workspace.restore import RestoreRequest
    from aip.shell.workspace.workspace import Workspace

_MEANT = {"git": "Git's revision", "dir": "the directory", "patch": "a patch file"}


class _Pending(NamedTuple):
    """`state` records it on a base, if it has to. `commit` is where it stands in Git's history."""

    commit: str | None
    state: Callable[[Callable[[], StateId | None]], StateId]
    is_revision: bool = False


class Resolver:
    """Serves one command. Paths count from `start`. If `confined`, they can name nothing but this
    repository's worktrees, and patches inside the workspace."""

    def __init__(
        self, store: Store, workspace: Callable[[], Workspace], start: str, *, confined: bool
    ) -> None:
        self._store, self.workspace, self._start = store, workspace, start
        self._confined = confined

    @cached_property
    def bases(self) -> Bases:
        from aip.shell.interop.bases import Bases

        return Bases(self._store, self.workspace())

    def is_outside(self, reference: str) -> bool:
        """A label wins."""
        label = reference.partition("~")[0]
        is_label = label.isprintable() and self._store.label(label)
        return bool(names.scheme_of(reference)) and not is_label

    def state(self, reference: str, base: StateId | None = None) -> StateId:
        return self.states([reference], base)[0]

    def optional(self, reference: str | None) -> StateId | None:
        return None if reference is None else self.state(reference)

    def step(self, reference: str) -> tuple[StateId | None, StateId]:
        """A state, after its parent; or after its base, if it came from Git or a directory."""
        state = self.state(reference)
        if self.is_outside(reference) and self.bases.is_imported(state):
            from aip.core.model import effects

            return self.bases.of([state]) or effects.ROOT_ID, state
        return self._store.parent_of(state), state

    def to_apply(
        self, reference: str, start: str | None, *, markers: bool, dry_run: bool
    ) -> RestoreRequest:
        from aip.shell.workspace.applying import Candidate
        from aip.shell.workspace.restore import RestoreRequest

        named = self.optional(start)
        tip = self.state(reference, named)
        base = named or self.bases.to_apply(tip)
        left_out = self.bases.left_out(base, tip)
        change = Candidate(
            tip=tip, base=base, label=reference, named=bool(named), left_out=left_out
        )
        return RestoreRequest(state=tip, candidate=change, markers=markers, dry_run=dry_run)

    def object(self, reference: str) -> ObjectId:
        if self.is_outside(reference):
            return self.state(reference)
        return references.resolve(self._store, reference)

    def states(self, given: Sequence[str], base: StateId | None = None) -> list[StateId]:
        """Those that are new become children of `base`, or else of their common one."""
        if not any(map(self.is_outside, given)):
            return list(map(self._stored, given))
        pending = {reference: self._pending(reference, base) for reference in given}
        commits = [each.commit for each in pending.values()]
        is_lone_revision = [each.is_revision for each in pending.values()] == [True]
        parent = partial(self.bases.parent_for, commits, is_lone_revision)
        found = {key: each.state(lambda: base or parent()) for key, each in pending.items()}
        return [found[reference] for reference in given]

    def _pending(self, reference: str, base: StateId | None) -> _Pending:
        if not (self.is_outside(reference) and (named := names.scheme_of(reference))):
            state = self._stored(reference)
            return _Pending(commit_of(self._store, state), lambda _: state)
        scheme, rest = named
        if not rest or "\0" in rest:
            what = "a revision" if scheme == "git" else "a path"
            raise AipError("invalid-argument", f"{scheme}: must be followed by {what}")
        if scheme == "git":
            return self._revision(rest)
        path = os.path.join(self._start, os.path.expanduser(rest))
        return self._directory(path) if scheme == "dir" else self._patch(rest, path, base)

    def _revision(self, name: str) -> _Pending:
        if not (revisions := self.bases.revisions):
            why = "the workspace is in no Git checkout"
            if not self._store.layout.follows_git():
                why = "this repository has bare rules, and knows nothing of Git"
            raise AipError("not-found", f"git:{printable(name)} names nothing: {why}")
        if not (commit := revisions.site.git.commit(name)):
            hint = "`git branch -a` lists the branches; a remote's need its name, as in origin/main"
            raise AipError("not-found", f"Git has no commit named '{printable(name)}'", hint)

        def state(parent: Callable[[], StateId | None]) -> StateId:
            return revisions.known(commit) or revisions.state(commit, parent())

        return _Pending(commit, state, is_revision=True)

    def _directory(self, path: str) -> _Pending:
        from aip.shell.interop.directories import Directory

        directory = Directory(self._store, self.bases.revisions, path)
        if self._confined and not directory.worktree:
            raise _out_of_bounds(path, "a worktree of this repository")
        return _Pending(
            directory.commit,
            lambda parent: directory.state(parent() or self.bases.default_parent()),
        )

    def _patch(self, name: str, path: str, base: StateId | None) -> _Pending:
        from aip.core.paths import within
        from aip.shell.interop import patches

        real = os.path.realpath(path)
        if self._confined and not (within(real, self._store.layout.root) and os.path.isfile(real)):
            raise _out_of_bounds(path, "a file of the workspace")
        content, bases = patches.read_patch(path), self.bases
        site = bases.revisions.site if bases.revisions else None

        def state(_: object) -> StateId:
            return patches.patched(self._store, site, name, content, base or bases.default_parent())

        return _Pending(None, state)

    def _stored(self, reference: str) -> StateId:
        try:
            return references.state(self._store, reference)
        except AipError as error:
            if error.code == "not-found" and (scheme := self._likely_scheme(reference)):
                error.hint = f"for {_MEANT[scheme]}, write {scheme}:{printable(reference)}"
            raise

    def _likely_scheme(self, reference: str) -> str | None:
        path = os.path.join(self._start, reference)
        if self._confined or not reference or reference.startswith(names.HEAD):
            return None
        with suppress(AipError):
            if (revisions := self.bases.revisions) and revisions.site.git.commit(reference):
                return "git"
        return "dir" if os.path.isdir(path) else "patch" if os.path.isfile(path) else None


def _out_of_bounds(path: str, what: str) -> AipError:
    hint = "a server that may run commands can read other places too"
    return AipError("forbidden-target", f"{printable(path)} is not {what}", hint)

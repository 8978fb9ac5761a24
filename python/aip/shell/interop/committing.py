"""`commit`: writes a candidate's change as one Git commit, on a new branch."""

from collections.abc import Sequence

from msgspec import Struct

from aip.core.errors import AipError, storable
from aip.core.model.ids import StateId
from aip.core.model.objects import Intent
from aip.core.results import commit_message
from aip.core.results.types import Commit
from aip.shell.git import writing
from aip.shell.interop.bases import Bases
from aip.shell.interop.commit_builder import CommitBuilder, Content
from aip.shell.interop.revisions import Revisions
from aip.shell.places import homes
from aip.shell.store import circumstances, verdicts
from aip.shell.store.store import Store
from aip.shell.workspace.workspace import Workspace


class CommitRequest(Struct, frozen=True, kw_only=True):
    """`start` is where the change begins, if the caller has said."""

    state: StateId
    branch: str
    message: str | None
    start: StateId | None


def commit(store: Store, workspace: Workspace, bases: Bases, request: CommitRequest) -> Commit:
    if not (revisions := bases.revisions):
        raise AipError("not-found", "the workspace is in no Git checkout that AIP follows")
    git, state = revisions.site.git, request.state
    writing.check_branch(git, request.branch)
    intents = store.load_many(store.state(state).intents, Intent)
    if bases.is_imported(state):
        intents = [Intent(title=intent.title) for intent in intents]
    text = (
        "".join(map(commit_message.of_intent, intents))
        if request.message is None
        else request.message
    )
    if not text.strip() or storable(text) != text:
        raise AipError("invalid-argument", "a commit needs a message, in UTF-8")
    own = circumstances.revisions(store).get(state)
    if own and git.commit(own) and not request.start:
        parent = bases.fork([own], is_lone_revision=True, strict=True)
        changed = git.changes(parent, own)
        content = Content(parent=parent, tree=f"{own}^{{tree}}", changed=changed)
        base = revisions.known(parent) if parent else None
    else:
        with homes.temporary(store.layout.root) as scratch:
            base = request.start or bases.to_commit(state)
            builder = CommitBuilder(store, workspace, revisions, scratch, base=base, tip=state)
            content = _first_with_changes(builder, _parents(store, revisions, request, base))
    standing = verdicts.of_state(store, state)
    start = base and store.tree_of(base)
    elsewhere = [each for each in standing if each.base and store.tree_of(each.base) != start]
    message = commit_message.with_trailers(text, state, standing, elsewhere, len(content.left_out))
    made = writing.write_commit(git, content.tree, content.parent, message)
    writing.create_branch(git, request.branch, made)
    return Commit(
        commit=made,
        branch=request.branch,
        parent=content.parent,
        state=state,
        verdict=verdicts.results(store, state).get(state),
        other_base=bool(elsewhere),
        changed=sorted(map(storable, content.changed)),
        left_out=sorted(map(storable, content.left_out)),
    )


def _parents(
    store: Store, revisions: Revisions, request: CommitRequest, base: StateId | None
) -> list[str | None]:
    """The commit that the candidate began from. If that has its change already, the base's."""
    git = revisions.site.git
    own, began = revisions.commit_of(request.state), revisions.commit_of(base)
    head = git.commit("HEAD")
    first = own or head
    if began and base in circumstances.revisions(store) and own != began:
        # Commits made on the way are part of the candidate, unless this checkout has them.
        first = (not request.start and own and head and git.merge_base(own, head)) or began
    return list(dict.fromkeys([first, began or first]))


def _first_with_changes(builder: CommitBuilder, parents: Sequence[str | None]) -> Content:
    for parent in parents:
        if (content := builder.on(parent)).changed:
            return content
    message = "there is nothing to commit: Git has all of this change already, or ignores it"
    raise AipError("invalid-argument", message, "`start` names the state where the change begins")

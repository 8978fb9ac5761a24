"""What `undo` goes back to, and how an interrupted command is taken up again."""

from collections.abc import Container, Mapping, Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from aip.core.errors import path_error, plural
from aip.core.model.ids import ArtifactId, StateId, TreeId
from aip.core.model.objects import Entry
from aip.core.model.trees import Delta

Action = Literal["restore", "apply", "undo"]
_WHOLE = Meta(pattern="^[0-9a-f]{64}$")


class Checkpoint(Struct, frozen=True, kw_only=True):
    """The last command that wrote. It took files from `target` in place of those of the state
    `workspace`, and moved HEAD from `head` to `target_head`. `changes` holds exactly what it wrote.
    While `pending` it has not finished, and running it again keeps this checkpoint.

    `former` are trees with the other rules that the workspace has had since its last snapshot.
    Going back to before a rule must not turn `.env` into work to record or delete.
    """

    action: Action
    target: Annotated[StateId, _WHOLE]
    target_head: Annotated[StateId, _WHOLE]
    head: Annotated[StateId, _WHOLE]
    workspace: Annotated[StateId, _WHOLE]
    pending: bool
    former: tuple[Annotated[TreeId, _WHOLE], ...] = ()
    changes: Annotated[ArtifactId, _WHOLE] | None = None

    @property
    def saved(self) -> StateId | None:
        return self.workspace if self.workspace != self.head else None

    @property
    def states(self) -> set[StateId]:
        return {self.target, self.target_head, self.head, self.workspace}

    @property
    def is_unfinished_undo(self) -> bool:
        return self.pending and self.action == "undo"


def resumed(
    last: Checkpoint | None, action: Action, state: StateId, head: StateId
) -> Checkpoint | None:
    """The checkpoint of the same command, if that was interrupted."""
    if last and last.pending and (last.action, last.target, last.head) == (action, state, head):
        return last
    return None


def former_trees(last: Checkpoint | None, head: StateId) -> tuple[TreeId, ...]:
    """A snapshot since the checkpoint has accepted whatever the present rules show."""
    if last is None or head != (last.head if last.pending else last.target_head):
        return ()
    return last.former


def undoing(last: Checkpoint, head: StateId) -> Checkpoint:
    """What an undo sets out to do. A HEAD that was moved since is later work, and stays."""
    if last.is_unfinished_undo:
        return last if head == last.head else replace(last, head=head, target_head=head)
    return Checkpoint(
        action="undo",
        target=last.workspace,
        target_head=last.head if head == last.target_head else head,
        head=head,
        workspace=last.target,
        pending=True,
    )


def without_states(last: Checkpoint, gone: Container[StateId], head: StateId) -> Checkpoint:
    """With its list of changes, the files can still go back. `head` stands in for what is gone."""
    fields = ("target", "target_head", "head", "workspace")
    return replace(last, **{name: head for name in fields if getattr(last, name) in gone})


def to_undo(last: Checkpoint, written: Sequence[Delta]) -> Sequence[Delta]:
    if last.is_unfinished_undo:
        return written
    return [(path, after, before) for path, before, after in written]


def still_to_do(wanted: Sequence[Delta], found: Mapping[str, Entry]) -> list[Delta]:
    """`found` has the files that are at those paths now. Each must be one image or the other."""
    edited = {
        path: ": it was edited" if path in found else ": it was deleted"
        for path, before, after in wanted
        if found.get(path) not in (before, after)
    }
    if edited:
        headline = f"{plural(len(edited), 'path')} changed after the command that would be undone"
        hint = "nothing was written; `aip restore` replaces the workspace, and saves it first"
        raise path_error("conflict", headline, edited, hint)
    return [(path, before, after) for path, before, after in wanted if found.get(path) != after]


def overlaid(earlier: Sequence[Delta], later: Sequence[Delta]) -> list[Delta]:
    """All that two tries at one command wrote. What the later one replaced is the newer work."""
    by_path = {path: (path, before, after) for path, before, after in [*earlier, *later]}
    return [by_path[path] for path in sorted(by_path)]

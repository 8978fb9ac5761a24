"""What `undo` goes back to, and how an interrupted command is taken up again."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from aip.core.errors import AipError
from aip.core.model.ids import StateId, TreeId

Action = Literal["restore", "apply", "undo"]
_WHOLE = Meta(pattern="^[0-9a-f]{64}$")


class Checkpoint(Struct, frozen=True, kw_only=True):
    """How things stood before the last command that wrote. `workspace` is a state. While
    `pending`, the command has not finished, and running it again keeps this checkpoint.

    `former` are trees with the other rules that the workspace has had since its last snapshot.
    Going back to before a rule must not turn `.env` or `.git` into work to save and delete.
    """

    action: Action
    target: Annotated[StateId, _WHOLE]
    target_head: Annotated[StateId, _WHOLE]
    head: Annotated[StateId, _WHOLE]
    workspace: Annotated[StateId, _WHOLE]
    pending: bool
    former: tuple[Annotated[TreeId, _WHOLE], ...] = ()

    @property
    def saved(self) -> StateId | None:
        return self.workspace if self.workspace != self.head else None


class Move(NamedTuple):
    """Files come from `state`, and HEAD becomes `head`. `resumed` is the checkpoint of the same
    command, if that was interrupted. An undo `abandons` any other unfinished one."""

    state: StateId
    head: StateId
    resumed: Checkpoint | None
    abandons: bool


def next_move(
    action: Action, state: StateId | None, head: StateId, last: Checkpoint | None
) -> Move:
    """`state` is None for undo."""
    if state:
        new_head = state if action == "restore" else head
    elif last is None:
        message = "there is nothing to undo: no restore or apply has written here"
        raise AipError("not-found", message)
    elif last.pending and last.action == "undo":
        state, new_head = last.target, last.target_head
    else:
        state, new_head = last.workspace, last.head
    unfinished = last if last and last.pending and last.head == head else None
    is_same = unfinished and (unfinished.action, unfinished.target) == (action, state)
    return Move(
        state=state,
        head=new_head,
        resumed=unfinished if is_same else None,
        abandons=unfinished is not None and action == "undo",
    )


def former_trees(last: Checkpoint | None, head: StateId) -> tuple[TreeId, ...]:
    """A snapshot since the checkpoint has accepted whatever the present rules show."""
    if last is None or head != (last.head if last.pending else last.target_head):
        return ()
    return last.former

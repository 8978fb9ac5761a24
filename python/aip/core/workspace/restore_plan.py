"""Plans changes to the workspace: what to write, what to leave, and what stands in the way."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from aip.core.errors import path_error, plural
from aip.core.judge.verdicts import Reason, Status, Verification
from aip.core.model.changes import Change
from aip.core.model.trees import Delta, Forest, edits_from

Action = Literal["restore", "apply", "undo"]
_Id = Annotated[str, Meta(pattern="^[0-9a-f]{64}$")]


class Checkpoint(Struct, frozen=True):
    """How things stood before the last command that wrote. `workspace` is a state. While
    `pending`, the command has not finished, and running it again keeps this checkpoint.

    `former` are trees with the other rules that the workspace has had since its last snapshot.
    Going back to before a rule must not turn `.env` or `.git` into work to save and delete.
    """

    action: Action
    target: _Id
    target_head: _Id
    head: _Id
    workspace: _Id
    pending: bool
    former: tuple[_Id, ...] = ()


class Restoration(Struct, frozen=True):
    """`saved` is the state that holds unsaved work, if there was any. `kept` lists paths that
    the target lacks, left on disk because its rules ignore them."""

    state: str
    head: str
    previous_head: str
    changes: list[Change]
    saved: str | None
    kept: list[str]
    dry_run: bool


class VerifiedApplication(Restoration, frozen=True):
    """`changes` is empty unless the status is pass, or this is a dry run."""

    status: Status
    reason: Reason | None
    verification: Verification | None


class Plan(NamedTuple):
    deltas: list[Delta]
    kept: list[str]


def applied(forest: Forest, current: str, change: Sequence[Delta]) -> str:
    """The tree `current` with a change made. Each path must match its before or its after image."""
    conflicts, wanted = {}, {}
    for path, before, after in change:
        found = forest.find(current, path)
        found = found if found and found.kind != "dir" else None
        if found not in (before, after):
            conflicts[path] = ": " + ("it was changed" if found else "it is missing or ignored")
        elif found != after:
            wanted[path] = after
    result = forest.patch(current, edits_from(wanted.items()))
    for path, _, _ in forest.diff(current, result):
        if path not in wanted:
            conflicts[path] = ": a file and a directory would need the same name"
    if conflicts:
        headline = f"{plural(len(conflicts), 'path')} of the workspace cannot take the change"
        hint = "nothing was written; `aip restore` replaces the workspace, and saves it first"
        raise path_error("conflict", headline, conflicts, hint)
    return result


def plan(deltas: Sequence[Delta], is_protected: Callable[[str], bool]) -> Plan:
    """Paths that other rules ignore are never deleted, and a change to one is refused."""
    protected = {path: after for path, before, after in deltas if before and is_protected(path)}
    refuse({path: ": it is ignored" for path, after in protected.items() if after})
    return Plan([delta for delta in deltas if delta[0] not in protected], sorted(protected))


def refuse(obstacles: dict[str, str]) -> None:
    if obstacles:
        headline = f"{plural(len(obstacles), 'path')} would have to be overwritten or deleted"
        hint = "nothing was written; AIP never touches ignored paths, so move them away first"
        raise path_error("conflict", headline, obstacles, hint)

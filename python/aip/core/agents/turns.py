"""A turn: its titles, and how often its agent is sent back."""

import re
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from aip.core.errors import AipError, cut, printable
from aip.core.model.ids import StateId, TreeId
from aip.core.names import short
from aip.core.secrets.redaction import MARGIN, SECRET_WORDS, Redactor

_TITLE_CHARS = 100
_MOST_BLOCKS = 2
_STEER_SECONDS = 3600
_ASSIGNED = rf"(?i)((?:{SECRET_WORDS})\w*['\"]?(?:=|: ))\S{{8,}}"
_MALFORMED = ("invalid-config", "invalid-ignore", "limit-exceeded")
_UNTITLED = "An agent's turn"
_WAY_OUT = "If you cannot, or this is what you were asked for, say so plainly and stop."
_DEMANDS = {
    "regression": "Fix the code, and do not weaken the tests.",
    "tests": "Put the tests and their settings back, and fix the code instead.",
}


class Objection(Struct, frozen=True, kw_only=True):
    """Why a turn is no pass. A `remark` is for the person alone. Only the agent is shown the
    `output` of the run. Unless it `is_of_tree`, it can be met without changing a recorded file."""

    kind: Literal["regression", "tests", "remark"]
    text: str
    output: str = ""
    is_of_tree: bool = True


class TurnEnd(Struct, frozen=True, kw_only=True):
    """`state` is the workspace, and `base` what it was when the turn began. `reason` sends the
    agent back to work, and `notice` is for the person."""

    state: StateId
    base: StateId | None
    reason: str = ""
    notice: str = ""


class Turn(Struct, frozen=True, kw_only=True):
    """A session's latest. The tree that was last `judged` met the `objection`, and got the answer
    `last`, which has gone out through the hooks `answered`. `blocked` is a turn before it that was
    sent back, and may yet prove to be the same."""

    title: str = _UNTITLED
    base: StateId | None = None
    began: float | None = None
    is_under_way: bool = False
    blocks_left: int = _MOST_BLOCKS
    judged: TreeId | None = None
    objection: Objection | None = None
    last: TurnEnd | None = None
    answered: tuple[str, ...] = ()
    blocked: Turn | None = None

    @property
    def reason(self) -> str:
        return self.last.reason if self.last else ""

    def is_continued_by(self, prompt: str) -> bool:
        """Some agents take the reason for a block as their next prompt."""
        return bool(self.reason) and self.reason.partition("\n")[0] in prompt

    def title_before(self, title: str) -> str:
        """Of what has changed since its last state, when a turn with this title begins."""
        return f"Unfinished: {self.title}" if self.is_under_way else f"Before: {title}"

    def followed_by(self, now: float) -> Turn:
        """A prompt that interrupts a turn, or steers it, leaves its work to be judged yet."""
        blocked = replace(self, blocked=None) if self.reason else self.blocked
        goes_on = self.base and self.began and not self.judged and now - self.began < _STEER_SECONDS
        base, began = (self.base, self.began) if goes_on else (None, now)
        return Turn(base=base, began=began, is_under_way=True, blocked=blocked)

    def has_judged(self, tree: TreeId) -> bool:
        return tree == self.judged and not (self.objection and not self.objection.is_of_tree)

    def ending(self, *, resumed: bool) -> Turn:
        return self.blocked if resumed and self.blocked else replace(self, blocked=None)

    def is_repeated(self, tree: TreeId, hook: str) -> bool:
        """Whether it is the last event again, through another agent's hook."""
        return tree == self.judged and hook not in self.answered


def title_of(prompt: str, redactor: Redactor) -> str:
    line = redactor.text(prompt.lstrip()[:MARGIN]).partition("\n")[0]
    line = re.sub(_ASSIGNED, r"\1[REDACTED]", " ".join(line.split())[: 10 * _TITLE_CHARS])
    return cut(line, _TITLE_CHARS) or _UNTITLED


def is_to_blame(turn: Turn, error: AipError) -> bool:
    """Its start was recorded, so the settings were sound then."""
    return error.code in _MALFORMED and bool(turn.base and turn.blocks_left)


def unrecorded(turn: Turn, end: TurnEnd, error: AipError) -> Turn:
    """Breaking AIP's settings must be no way around the gate."""
    problem = f"AIP: this turn cannot be recorded or checked: {printable(error.message)}"
    end = replace(end, reason="\n".join([problem, "Mend that.", _WAY_OUT]))
    return replace(turn, is_under_way=True, blocks_left=turn.blocks_left - 1, judged=None, last=end)


def concluded(
    turn: Turn, end: TurnEnd, tree: TreeId, objection: Objection | None, hook: str
) -> Turn:
    """An agent that may not give up is apt to cheat, so it is sent back only so often."""
    left, is_new = turn.blocks_left, tree != turn.judged
    if objection and objection.kind != "remark" and left:
        left = 0 if objection.kind == "tests" else left - 1
        parts = [f"AIP: {objection.text}", objection.output, _DEMANDS[objection.kind], _WAY_OUT]
        end = replace(end, reason="\n".join(filter(None, parts)))
    elif objection and (is_new or turn.reason):
        notice = f"AIP: {objection.text}"
        if end.base and objection.kind != "remark":
            notice += f"\n`aip diff {short(end.base)} {short(end.state)}` shows the turn's change."
        end = replace(end, notice=notice)
    return replace(
        turn,
        is_under_way=bool(end.reason),
        blocks_left=left,
        judged=tree,
        objection=objection,
        last=end,
        answered=(hook,),
    )

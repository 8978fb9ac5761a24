"""A state's standing verdicts: one for each command, and which may replace which."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, cast

from aip.core import names
from aip.core.model import encoding
from aip.core.model.ids import ObjectId, StateId
from aip.core.model.objects import Result

Authority = Literal["evaluated", "alone", "judged"]
"""By `evaluate`; by the judge, but against no base; or against one."""

_WEAKEST_FIRST = ("evaluated", "alone", "judged")
_WORST_FIRST = ("fail", "unknown", "pass")


class Verdict(NamedTuple):
    """`source` is its judgement, or the evidence of an `evaluate`."""

    result: Result
    authority: Authority
    source: ObjectId

    @property
    def text(self) -> str:
        return " ".join(self)


def parse(text: str | None) -> Verdict | None:
    words = (text or "").split(" ")
    is_sound = len(words) == 3 and words[0] in _WORST_FIRST and words[1] in _WEAKEST_FIRST
    return Verdict(*cast(tuple[Result, Authority, ObjectId], words)) if is_sound else None


def name_of(state: StateId, argv: Sequence[str], directory: str) -> str:
    command = "\0".join([directory or ".", *argv]).encode(errors="surrogateescape")
    return f"{names.VERDICT}{state}/{encoding.artifact_id(command)[:16]}"


def replaces(new: Verdict, old: Verdict | None) -> bool:
    """A candidate that cheated still passes as a base, and still passes `evaluate`."""
    return not old or _WEAKEST_FIRST.index(new.authority) >= _WEAKEST_FIRST.index(old.authority)


def worst(results: Iterable[str]) -> Result | None:
    found = set(results)
    return next((cast(Result, result) for result in _WORST_FIRST if result in found), None)

"""Intents as users give them."""

from collections.abc import Iterable

from aip.core.errors import AipError
from aip.core.model.objects import Intent


def new_intent(title: str, rationale: str = "", constraints: Iterable[str] = ()) -> Intent:
    if not title.strip():
        raise AipError("invalid-argument", "an intent needs a title")
    return Intent(title=title, rationale=rationale, constraints=tuple(constraints))

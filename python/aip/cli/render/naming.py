"""States, by the names that the user typed."""

from aip.cli.terminal import paint
from aip.core import names
from aip.core.errors import printable


def shown(typed: str | None, state: str) -> str:
    """The ID, after any name that says where its files came from."""
    if typed and names.scheme_of(typed):
        return f"{paint.cyan(printable(typed))} ({paint.id(state)})"
    return paint.id(state)

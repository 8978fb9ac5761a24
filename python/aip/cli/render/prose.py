"""Sentences that fit 80 columns."""

import textwrap
from collections.abc import Iterator

from aip.cli.terminal import paint
from aip.core.errors import printable

WIDTH = 80


def wrapped(text: str, first: str = "", rest: str = "  ") -> list[str]:
    """A word stays whole, so that a path or a test's name can be copied."""
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


def labelled(label: str, text: str) -> Iterator[str]:
    """As a `hint` or a `note`."""
    first, *rest = wrapped(f"{label}: {text}")
    colour = paint.cyan if label == "hint" else paint.yellow
    yield colour(f"{label}:") + first[len(label) + 1 :]
    yield from rest

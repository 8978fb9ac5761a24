"""Where commands ran, and what that meant for them, as text."""

import os
from collections.abc import Iterable, Iterator

from aip.cli.render.prose import labelled, wrapped
from aip.cli.terminal import paint
from aip.core.errors import printable

_PLACES = {"view": "views", "fresh": "fresh copies", "reused": "reused copies"}


def place_lines(
    root: str, places: Iterable[str | None], cwd: str, no_view: str | None
) -> Iterator[str]:
    used = [_PLACES[place] for place in dict.fromkeys(places) if place]
    if used:
        why = f"; no view, since {printable(no_view)}" if no_view else ""
        yield from map(paint.dim, wrapped(f"Ran in {' and '.join(used)}{why}"))
        yield from directory_lines(root, cwd)


def directory_lines(root: str, cwd: str) -> Iterator[str]:
    """For a caller who may expect the command to run where they stand."""
    if os.path.normpath(os.path.join(root, cwd)) != os.getcwd():
        where = "at the repository's root" if cwd == "." else f"in {printable(cwd)}"
        yield from labelled("note", f"the command ran {where}; --cwd . runs it where you are")

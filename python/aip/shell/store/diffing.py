"""Compares two stored states."""

from collections.abc import Sequence
from typing import get_args

from aip.core import limits, paths
from aip.core.diff.representations import Diff, FileDiff, Representation, Style, TooLarge, represent
from aip.core.errors import AipError
from aip.core.model import changes
from aip.core.model.trees import EMPTY_ID
from aip.shell.store.store import Store
from aip.shell.system.progress import phase


def diff(store: Store, before: str | None, after: str, style: Style, only: Sequence[str]) -> Diff:
    if style not in get_args(Style):
        raise AipError("invalid-argument", f"the style must be one of {', '.join(get_args(Style))}")
    deltas = store.forest.diff(store.tree_of(before) if before else EMPTY_ID, store.tree_of(after))
    found = changes.describe(
        delta for delta in deltas if not only or any(paths.within(delta[0], path) for path in only)
    )
    sides = [
        [] if style == "patch" and change.change == "mode" else [change.before, change.after]
        for change in found
    ]
    places = store.index.places({file.artifact for pair in sides for file in pair if file})
    large = {key for key, place in places.items() if place[5] > limits.TEXT_DIFF_BYTES}
    fits = [not any(file and file.artifact in large for file in pair) for pair in sides]
    wanted = [
        file.artifact
        for pair, fit in zip(sides, fits, strict=True)
        for file in pair
        if file and fit
    ]
    contents, described = store.read_many(wanted), []
    with phase("comparing files", len(found)) as tick:
        for change, pair, fit in zip(found, sides, fits, strict=True):
            shown: Representation = TooLarge()
            if fit:
                old, new = (next(contents) if file else b"" for file in pair or [None, None])
                shown = represent(change, old, new, style)
            described.append(
                FileDiff(change.path, change.change, change.before, change.after, [shown])
            )
            tick(len(described))
    return Diff(before, after, described)

"""Compares two trees, a file at a time."""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple, get_args

from aip.core import limits, paths
from aip.core.diff.representations import (
    FileDiff,
    Purged,
    Representation,
    TooLarge,
    represent,
)
from aip.core.errors import AipError
from aip.core.model import changes
from aip.core.model.changes import Change, DiffStyle
from aip.core.model.ids import TreeId
from aip.core.model.objects import Entry
from aip.core.model.trees import Delta
from aip.shell.store.store import Store
from aip.shell.system.progress import phase

Show = Callable[[Change, bytes, bytes, DiffStyle], Representation]


class Extent(NamedTuple):
    """What to compare: two trees, at or below some paths or else everywhere. If the second is not
    stored, `read_new` gives its files."""

    before: TreeId
    after: TreeId
    only: Sequence[str] = ()
    read_new: Callable[[str, Entry], bytes] | None = None

    def deltas(self, store: Store) -> list[Delta]:
        found = store.forest.deltas(self.before, self.after)
        return [d for d in found if any(paths.within(d[0], top) for top in self.only or [""])]


def diff(
    store: Store, extent: Extent, style: DiffStyle, show: Show = represent
) -> Generator[FileDiff]:
    if style not in (styles := get_args(DiffStyle)):
        raise AipError("invalid-argument", f"the style must be one of {', '.join(styles)}")
    deltas = extent.deltas(store)
    found = changes.describe(deltas)
    needs = [
        (None, None) if (style, change.change) == ("patch", "mode") else (old, new)
        for change, (_, old, new) in zip(found, deltas, strict=True)
    ]
    stored = [[side for side in sides[: 1 if extent.read_new else 2] if side] for sides in needs]
    purged = store.purged({side.id for sides in stored for side in sides})
    unread: list[Representation | None] = [
        Purged() if any(side.id in purged for side in own) else _too_large(sides)
        for sides, own in zip(needs, stored, strict=True)
    ]
    contents = store.read_many(
        [side.id for own, why in zip(stored, unread, strict=True) if not why for side in own]
    )
    with phase("comparing files", len(found)) as tick:
        for number, (change, (old, new), why) in enumerate(zip(found, needs, unread, strict=True)):
            if not (shown := why):
                before, after = next(contents) if old else b"", b""
                if new:
                    after = extent.read_new(change.path, new) if extent.read_new else next(contents)
                shown = show(change, before, after, style)
            tick(number + 1)
            yield FileDiff(
                path=change.path,
                change=change.change,
                before=change.before,
                after=change.after,
                representations=[shown],
            )


def _too_large(sides: Sequence[Entry | None]) -> TooLarge | None:
    return TooLarge() if any(s and s.size > limits.TEXT_DIFF_BYTES for s in sides) else None

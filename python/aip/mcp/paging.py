"""Keeps a reply within what a client will take: about 25,000 tokens."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

from aip.core.results import schemas

REPLY_BYTES = 32_000
_ITEM_BYTES = REPLY_BYTES - 4000
_FIELDS = 64
"""An object with more keys is a mapping, and can be cut."""
_CAPS = (1000, 300, 100, 30, 10, 3)
_CHARS_PER_ITEM, _LEAST_CHARS = 25, 1000

Offset = Annotated[int, Meta(ge=0, description="The next_offset of the previous page.")]
Limit = Annotated[int, Meta(ge=1, le=1000, description="At most; large items make a page shorter.")]
Bytes = Annotated[int, Meta(ge=1, le=1 << 20)]


class Page[T](Struct, frozen=True, kw_only=True):
    """Part of a list. `next_offset` is null on the last page."""

    items: Sequence[T]
    total: int
    next_offset: int | None


class Excerpt(Struct, frozen=True, kw_only=True):
    """Part of a text. `total` and `next_offset` count bytes for an object, characters for a log."""

    text: str
    total: int
    next_offset: int | None


class Pager[T]:
    """Is given all the items in turn, and keeps those of one page."""

    def __init__(self, offset: int, limit: int) -> None:
        self._offset, self._limit, self._room = offset, limit, _ITEM_BYTES
        self._items: list[T] = []
        self._total = 0

    def add(self, item: T) -> None:
        self._total += 1
        if self._total > self._offset and self._room >= 0 and len(self._items) < self._limit:
            self._room -= len(schemas.encode(item)) + 1
            if self._room >= 0 or not self._items:
                self._items.append(item)

    def page(self) -> Page[T]:
        end = self._offset + len(self._items)
        return Page(items=self._items, total=self._total, next_offset=following(self._total, end))


def page[T](items: Sequence[T], offset: int, limit: int) -> Page[T]:
    pager = Pager[T](offset, limit)
    for item in items:
        pager.add(item)
    return pager.page()


def following(total: int, end: int) -> int | None:
    return end if end < total else None


def fitting(text: str) -> str:
    """As much of its start as fits a page, which depends on how much must be escaped."""
    text = text[:_ITEM_BYTES]
    while (size := len(schemas.encode(text))) > _ITEM_BYTES - 1000:
        text = text[: len(text) * (_ITEM_BYTES - 2000) // size]
    return text


def shortened(reply: dict[str, Any]) -> dict[str, Any]:
    """Cuts its long lists and texts until it fits; lists of names before those of results. The
    added field `shortened` has their true lengths."""
    if len(schemas.encode(reply)) <= REPLY_BYTES:
        return reply
    for caps in [*((cap, _CAPS[0]) for cap in _CAPS), *((_CAPS[-1], cap) for cap in _CAPS)]:
        lengths: dict[str, int] = {}
        less: dict[str, Any] = _cut(reply, "", caps, lengths)
        less["shortened"] = dict(list(lengths.items())[:_FIELDS])
        if len(schemas.encode(less)) <= REPLY_BYTES:
            break
    return less


def _cut(value: Any, path: str, caps: tuple[int, int], lengths: dict[str, int]) -> Any:
    """`caps` are for lists of plain values, and for those of objects."""
    if isinstance(value, dict):
        pairs = list(value.items())[: caps[0] if len(value) > _FIELDS else None]
        less: Any = {k: _cut(v, f"{path}.{k}".lstrip("."), caps, lengths) for k, v in pairs}
    elif isinstance(value, list):
        some = value[: caps[any(isinstance(each, dict) for each in value[:1])]]
        less = [_cut(each, f"{path}[{n}]", caps, lengths) for n, each in enumerate(some)]
    elif isinstance(value, str):
        less = value[: max(caps[0] * _CHARS_PER_ITEM, _LEAST_CHARS)]
    else:
        return value
    if len(less) < len(value):
        lengths[path[:200]] = len(value)
    return less

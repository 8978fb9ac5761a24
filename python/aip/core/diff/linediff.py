"""Finds the lines that differ between two texts, in bounded time, and writes them as hunks."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import accumulate, chain, islice
from typing import NamedTuple


class Span(NamedTuple):
    """These old lines become these new ones. It counts lines or bytes."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


_CONTEXT = 3
_SMALL_GAP = 40_000
_EFFORT = 8
_WINDOW_LINES = 150_000
_NEWLINE = ord("\n")


def lines(text: bytes) -> list[bytes]:
    """Only "\\n" ends a line."""
    return BytesIO(text).readlines()


def middle(old: bytes, new: bytes) -> list[Span]:
    """In bytes: everything between the lines that two texts share at their starts and ends."""
    start = _shared_lines(old, 0, new, 0)
    view, shortest = memoryview(new), min(len(old), len(new)) - start
    same = bisect_left(range(shortest), True, key=lambda n: not old.endswith(view[~n:]))
    ends = len(old) - same, len(new) - same
    if not all(
        end == start or text[end - 1] == _NEWLINE
        for text, end in zip((old, new), ends, strict=True)
    ):
        same = len(old) - (old.find(b"\n", ends[0]) + 1 or len(old))
    found = Span(start, len(old) - same, start, len(new) - same)
    return [found] if old != new else []


def _shared_lines(old: bytes, at: int, new: bytes, to: int) -> int:
    """How many bytes of whole lines are the same from these places on."""
    # Bisecting compares in C, where a loop over the bytes of a 16 MiB file would take a second.
    view, most = memoryview(new)[to:], min(len(old) - at, len(new) - to)
    same = bisect_left(range(most), True, key=lambda n: not old.startswith(view[: n + 1], at))
    return max(old.rfind(b"\n", at, at + same) + 1 - at, 0)


def changes(old: bytes, new: bytes) -> Iterator[Span]:
    """In bytes. Only a window of each text is ever split into lines, which bounds the memory."""
    for at, old_end, to, new_end in middle(old, new):
        while at < old_end or to < new_end:
            same = min(_shared_lines(old, at, new, to), old_end - at, new_end - to)
            at, to = at + same, to + same
            left, right = _window(old, at, old_end), _window(new, to, new_end)
            olds, news = (
                list(accumulate(map(len, w), initial=n)) for w, n in ((left, at), (right, to))
            )
            found, at, to = spans(left, right), olds[-1], news[-1]
            if (at, to) != (old_end, new_end) and found and (last := found[-1]).old_start:
                # Its lines may match some beyond the window.
                at, to = olds[last.old_start], news[last.new_start]
                found.pop()
            yield from (Span(olds[a], olds[b], news[c], news[d]) for a, b, c, d in found)


def _window(text: bytes, start: int, end: int) -> list[bytes]:
    return list(islice(BytesIO(text[start:end]), _WINDOW_LINES))


def count_lines(text: bytes, start: int, end: int) -> int:
    return text.count(b"\n", start, end) + (start < end and text[end - 1] != _NEWLINE)


def _one_span(old: list[bytes], new: list[bytes], span: Span | None = None) -> list[Span]:
    """Everything between the common start and the common end."""
    a, b, c, d = span or (0, len(old), 0, len(new))
    same = _common(old[a:b], new[c:d])
    a, c = a + same, c + same
    same = _common(old[a:b][::-1], new[c:d][::-1])
    b, d = b - same, d - same
    return [Span(a, b, c, d)] if a < b or c < d else []


def _common(old: list[bytes], new: list[bytes]) -> int:
    for count, (one, other) in enumerate(zip(old, new, strict=False)):
        if one != other:
            return count
    return min(len(old), len(new))


def spans(old: list[bytes], new: list[bytes]) -> list[Span]:
    """A patience diff. A gap without unique lines is matched closely only while effort remains."""
    found: list[Span] = []
    pending = _one_span(old, new)
    effort = _EFFORT * (len(old) + len(new)) + 25 * _SMALL_GAP
    while pending:
        a, b, c, d = span = pending.pop()
        effort -= b - a + d - c
        anchors = _unique_anchors(old[a:b], new[c:d]) if a < b and c < d and effort > 0 else []
        if anchors:
            ends = [(a + i, c + j) for i, j in anchors]
            starts = [(a, c), *((i + 1, j + 1) for i, j in ends)]
            for (i, j), (k, m) in zip(starts, [*ends, (b, d)], strict=True):
                if i < k or j < m:
                    pending += _one_span(old, new, Span(i, k, j, m))
        elif 0 < (area := (b - a) * (d - c)) <= min(_SMALL_GAP, effort):
            from difflib import SequenceMatcher

            effort -= area
            steps = SequenceMatcher(None, old[a:b], new[c:d], autojunk=False).get_opcodes()
            found += [
                Span(a + i, a + k, c + j, c + m) for tag, i, k, j, m in steps if tag != "equal"
            ]
        else:
            found.append(span)
    return sorted(found)


def _unique_anchors(old: list[bytes], new: list[bytes]) -> list[tuple[int, int]]:
    """The longest run, in order on both sides, of lines that each side has once."""
    in_old, in_new = Counter(old), Counter(new)
    position = {line: j for j, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    pairs = [(i, position[line]) for i, line in enumerate(old) if line in position]
    tops: list[int] = []
    piles = []
    for _, j in pairs:
        pile = bisect_left(tops, j)
        tops[pile : pile + 1] = [j]
        piles.append(pile)
    run, wanted = [], len(tops) - 1
    for pair, pile in zip(reversed(pairs), reversed(piles), strict=True):
        if pile == wanted:
            run.append(pair)
            wanted -= 1
    return run[::-1]


def hunks(old: bytes, new: bytes, changed: Iterable[Span]) -> bytes:
    """`changed` counts bytes."""
    out, body, first, last = BytesIO(), BytesIO(), None, Span(0, 0, 0, 0)
    old_line = new_line = old_at = new_at = 0
    for span in chain(changed, [None]):
        if first and (not span or old.count(b"\n", last.old_end, span.old_start) > 2 * _CONTEXT):
            end = _lines_on(old, last.old_end)
            _mark(body, b" ", old[last.old_end : end])
            old_line += old.count(b"\n", old_at, old_at := first.old_start)
            new_line += new.count(b"\n", new_at, new_at := first.new_start)
            olds = _range(old_line, count_lines(old, old_at, end))
            news = _range(new_line, count_lines(new, new_at, last.new_end + end - last.old_end))
            out.writelines([f"@@ -{olds} +{news} @@\n".encode(), body.getbuffer()])
            body, first = BytesIO(), None
        if span:
            start = last.old_end if first else _lines_back(old, span.old_start)
            first = first or Span(start, 0, span.new_start - span.old_start + start, 0)
            _mark(body, b" ", old[start : span.old_start])
            _mark(body, b"-", old[span.old_start : span.old_end])
            _mark(body, b"+", new[span.new_start : span.new_end])
            last = span
    return out.getvalue()


def _lines_back(text: bytes, at: int) -> int:
    for _ in range(_CONTEXT):
        at = text.rfind(b"\n", 0, max(at - 1, 0)) + 1
    return at


def _lines_on(text: bytes, at: int) -> int:
    for _ in range(_CONTEXT):
        at = text.find(b"\n", at) + 1 or len(text)
    return at


def _range(before: int, count: int) -> str:
    return f"{before + 1 if count else before},{count}"


def _mark(out: BytesIO, mark: bytes, part: bytes) -> None:
    if part:
        end = b"\n" if part[-1] == _NEWLINE else b"\n\\ No newline at end of file\n"
        out.writelines([mark, part.removesuffix(b"\n").replace(b"\n", b"\n" + mark), end])

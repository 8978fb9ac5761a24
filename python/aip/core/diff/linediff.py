"""Finds the lines that differ between two texts, in bounded time, and writes them as hunks."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from io import StringIO
from typing import NamedTuple


class Span(NamedTuple):
    """These old lines become these new ones."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


_CONTEXT = 3
_SMALL_GAP = 40_000
_EFFORT = 8


def lines(text: str) -> list[str]:
    """Only "\\n" ends a line."""
    return StringIO(text, newline="\n").readlines()


def middles(old: bytes, new: bytes) -> tuple[int, bytes, bytes]:
    """Cuts off the lines that two texts share at each end, but for a hunk's context, so that only
    the rest need be split. Also gives the number of lines cut from the start."""
    # Bisecting compares in C, where a loop over the bytes of a 16 MiB file would take a second.
    view, shortest = memoryview(new), min(len(old), len(new))
    same = bisect_left(range(shortest), True, key=lambda n: not old.startswith(view[: n + 1]))
    start = old.rfind(b"\n", 0, same) + 1
    same = bisect_left(range(shortest - start), True, key=lambda n: not old.endswith(view[~n:]))
    end = len(old) - same
    for _ in range(_CONTEXT):
        start = old.rfind(b"\n", 0, max(start - 1, 0)) + 1
    for _ in range(_CONTEXT + 1):
        end = old.find(b"\n", end) + 1 or len(old)
    return old.count(b"\n", 0, start), old[start:end], new[start : end - len(old) + len(new)]


def one_span(old: list[str], new: list[str], span: Span | None = None) -> list[Span]:
    """Everything between the common start and the common end."""
    a, b, c, d = span or (0, len(old), 0, len(new))
    same = _common(old[a:b], new[c:d])
    a, c = a + same, c + same
    same = _common(old[a:b][::-1], new[c:d][::-1])
    b, d = b - same, d - same
    return [Span(a, b, c, d)] if a < b or c < d else []


def _common(old: list[str], new: list[str]) -> int:
    for count, (one, other) in enumerate(zip(old, new, strict=False)):
        if one != other:
            return count
    return min(len(old), len(new))


def spans(old: list[str], new: list[str]) -> list[Span]:
    """A patience diff. A gap without unique lines is matched closely only while effort remains."""
    found: list[Span] = []
    pending = one_span(old, new)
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
                    pending += one_span(old, new, Span(i, k, j, m))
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


def _unique_anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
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


def hunks(old: list[str], new: list[str], changed: list[Span], skipped: int) -> str:
    """`skipped` lines came before those that are given."""
    groups: list[list[Span]] = []
    for span in changed:
        if groups and span.old_start - groups[-1][-1].old_end <= 2 * _CONTEXT:
            groups[-1].append(span)
        else:
            groups.append([span])
    return "".join(line for group in groups for line in _hunk(old, new, group, skipped))


def _hunk(old: list[str], new: list[str], group: list[Span], skipped: int) -> Iterator[str]:
    first, last = group[0], group[-1]
    before, after = min(_CONTEXT, first.old_start), min(_CONTEXT, len(old) - last.old_end)
    at, end = first.old_start - before, last.old_end + after
    new_range = _range(skipped + first.new_start - before, skipped + last.new_end + after)
    yield f"@@ -{_range(skipped + at, skipped + end)} +{new_range} @@\n"
    for a, b, c, d in group:
        yield from _marked(" ", old[at:a])
        yield from _marked("-", old[a:b])
        yield from _marked("+", new[c:d])
        at = b
    yield from _marked(" ", old[at:end])


def _range(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"


def _marked(mark: str, part: list[str]) -> Iterator[str]:
    for line in part:
        yield mark + line if line[-1] == "\n" else f"{mark}{line}\n\\ No newline at end of file\n"

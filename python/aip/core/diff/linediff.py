"""Finds the lines that differ between two texts, in bounded time, and writes them as hunks."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from io import StringIO
from itertools import compress, count
from operator import ne

Span = tuple[int, int, int, int]
"""Old lines [0]:[1] become new lines [2]:[3]."""

_CONTEXT = 3
_SMALL_GAP = 40_000
_EFFORT = 8


def lines(text: str) -> list[str]:
    """Only "\\n" ends a line."""
    return StringIO(text, newline="\n").readlines()


def middles(old: bytes, new: bytes) -> tuple[int, bytes, bytes]:
    """Cuts off the lines that two texts share at each end, but for a hunk's context, so that only
    the rest need be split. Also gives the number of lines cut from the start."""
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
    return [(a, b, c, d)] if a < b or c < d else []


def _common(old: list[str], new: list[str]) -> int:
    return next(compress(count(), map(ne, old, new)), min(len(old), len(new)))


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
                pending += one_span(old, new, (i, k, j, m)) if i < k or j < m else []
        elif 0 < (area := (b - a) * (d - c)) <= min(_SMALL_GAP, effort):
            from difflib import SequenceMatcher

            effort -= area
            steps = SequenceMatcher(None, old[a:b], new[c:d], autojunk=False).get_opcodes()
            found += [(a + i, a + k, c + j, c + m) for tag, i, k, j, m in steps if tag != "equal"]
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
        if groups and span[0] - groups[-1][-1][1] <= 2 * _CONTEXT:
            groups[-1].append(span)
        else:
            groups.append([span])
    return "".join(line for group in groups for line in _hunk(old, new, group, skipped))


def _hunk(old: list[str], new: list[str], group: list[Span], skipped: int) -> Iterator[str]:
    before, after = min(_CONTEXT, group[0][0]), min(_CONTEXT, len(old) - group[-1][1])
    at, end = group[0][0] - before, group[-1][1] + after
    new_range = _range(skipped + group[0][2] - before, skipped + group[-1][3] + after)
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

"""What there is to say about a comparison's rows, in plain words."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from aip.core.errors import listed, printable
from aip.core.judge.comparison import Comparison, Row
from aip.core.names import short

_UNSEEN = "so a test that was skipped or left out, or a hidden failure, could go unseen"
_TESTS_SHOWN = 5


class Note(NamedTuple):
    kind: Literal["earlier", "git_moved", "unchecked"]
    text: str


def name_of(row: Row) -> str:
    return printable([*row.names, *row.labels, short(row.state)][0])


def naming(verb: str, names: Sequence[str]) -> list[str]:
    return [f"{verb} {listed(names, _TESTS_SHOWN)}"] if names else []


def about(row: Row, base: Row | None) -> Iterator[str]:
    if row.cause:
        yield row.cause + (f" ({row.reason})" if row.result == "unknown" else "")
    broken = set(row.tests.broken) if row.tests else set()
    if not row.rerun and row.reason != "report_failed":
        still = set(base.failing if base and row is not base else ())
        yield from naming("still fails", [name for name in row.failing if name in still])
        yield from naming("breaks", [name for name in row.failing if name in broken])
        yield from naming("fails", sorted(set(row.failing) - still - broken))
    if row is base:
        return
    if row.reason == "command_failed" and not (row.failing or row.rerun) and base and base.failing:
        yield "fails outside its tests, as in its build"
    if base and row.base and row.base != base.state:
        yield f"has more of Git's HEAD than its rivals, and so is held to {short(row.base)}"
    yield from naming("changes tests in", row.test_paths)
    if row.result == "pass":
        yield from naming("changes the build in", row.build_files)
        yield from naming(
            "changes no source, only", row.only_data if row.tests and row.tests.fixed else ()
        )
    if row.tests and row.result == "pass":
        yield from naming("no longer has", sorted({*row.tests.removed, *row.tests.skipped}))
    yield from naming("passed only when retried:", row.retried)
    yield from naming("known to fail:", row.excused)
    yield from sight_remarks(row.reason, row.unread, row.lacked, skips=bool(row.skipped))


def sight_remarks(
    reason: str | None, unread: Sequence[str], lacked: Sequence[str], *, skips: bool = False
) -> Iterator[str]:
    if unread and reason in (None, "command_failed"):
        yield f"did not read {listed(unread)}"
    if lacked and reason == "command_failed":
        yield f"the copy lacked {listed(lacked)}"
    elif lacked and skips:
        yield f"tests were skipped, and the copy lacked {listed(lacked)}"


def notes(found: Comparison) -> Iterator[Note]:
    """About the whole of it."""
    for text in naming("left out, as earlier work on this intent:", [*map(short, found.earlier)]):
        yield Note("earlier", text)
    if found.git_moved and found.result == "pass":
        yield Note("git_moved", "Git's HEAD is not at the base")
    yield from unchecked(row.unchecked for row in found.candidates if row.result == "pass")


def unchecked(causes: Iterable[str | None]) -> Iterator[Note]:
    for cause in dict.fromkeys(filter(None, causes)):
        yield Note("unchecked", f"{cause}, {_UNSEEN}")

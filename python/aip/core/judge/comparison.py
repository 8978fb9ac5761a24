"""What `compare` returns, and the order of its candidates."""

from collections.abc import Sequence

from msgspec import Struct

from aip.core.judge import cross
from aip.core.judge.cross import Cell
from aip.core.judge.reasons import Reason
from aip.core.judge.test_changes import TestChanges
from aip.core.model.ids import EvidenceId, JudgementId, StateId
from aip.core.model.objects import PlaceName, Result

_BEST_FIRST = ("pass", "unknown", "fail")


class Size(Struct, frozen=True, kw_only=True):
    files: int
    insertions: int
    deletions: int


class Row(Struct, frozen=True, kw_only=True):
    """`names` are the `git:`, `dir:` and `patch:` names that were given for it, and `commit` is
    where it stands in Git's history. `base` is what it was held to. `evaluated` differs from
    `state` when tests were taken from elsewhere. `evidence` is its own run, `rerun` the one with
    the base's tests, and `runs` all of them. `test_paths` and `build_files` are those that it
    changes, `only_data` the other files if it changes no source, and `unchecked` says why tests
    could not be told apart. `failing`, `excused` and `retried` are tests, and `skipped` counts
    them. `unread` is changed source that the run did not read, and `lacked` the ignored paths that
    its copy did not have."""

    state: StateId
    evaluated: StateId
    base: StateId | None
    names: Sequence[str]
    commit: str | None
    labels: Sequence[str]
    title: str | None
    result: Result
    reason: Reason | None
    cause: str | None
    flaky: bool
    judgement: JudgementId | None
    evidence: EvidenceId | None
    rerun: EvidenceId | None
    runs: Sequence[EvidenceId]
    duration_ms: int | None
    size: Size | None
    test_paths: Sequence[str]
    build_files: Sequence[str]
    only_data: Sequence[str]
    tests: TestChanges | None
    unchecked: str | None
    failing: Sequence[str]
    excused: Sequence[str]
    retried: Sequence[str]
    skipped: int
    place: PlaceName | None
    unread: Sequence[str]
    lacked: Sequence[str]
    directory: str | None = None


class Comparison(Struct, frozen=True, kw_only=True):
    """`result` is pass if a candidate passes, fail if all fail, and otherwise unknown. `ranking`
    has the candidates best first, and `cross` the matrix, if it was asked for. `earlier` are an
    intent's tips that were left out, as another line of work. `no_view` says why copies stood in
    for views, and `git_moved` that Git's HEAD is no longer where the base was."""

    result: Result
    base: Row | None
    candidates: Sequence[Row]
    ranking: Sequence[StateId]
    cross: Sequence[Cell] | None
    failing_everywhere: Sequence[str]
    earlier: Sequence[StateId]
    cancelled: bool
    cwd: str
    no_view: str | None
    git_moved: bool


def overall(results: Sequence[Result]) -> Result:
    return "pass" if "pass" in results else "fail" if set(results) == {"fail"} else "unknown"


def ranked(rows: Sequence[Row], base: StateId | None, cells: Sequence[Cell]) -> list[Row]:
    """Those that nothing tells apart keep their order."""
    passing = [row.state for row in rows if row.result == "pass"]
    return sorted(
        rows,
        key=lambda row: (
            _BEST_FIRST.index(row.result),
            cross.rank(row.state, base, cells, passing),
        ),
    )

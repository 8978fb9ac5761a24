"""Judges rival candidates against their base."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from aip.core.errors import plural
from aip.core.judge import junit
from aip.core.judge.verdicts import Reason
from aip.core.model.ids import EvidenceId, StateId
from aip.core.model.objects import PlaceName, Result

RowReason = Literal[Reason, "not_inspected", "flaky", "did_not_run", "tests_lost", "report_failed"]


class Trial(NamedTuple):
    """One saved run."""

    evidence: EvidenceId
    result: Result
    cause: str
    duration_ms: int
    tests: junit.Tests | None
    reason: RowReason | None = None
    place: PlaceName = "fresh"
    unread: tuple[str, ...] = ()
    lacked: tuple[str, ...] = ()


class Size(Struct, frozen=True, kw_only=True):
    files: int
    insertions: int
    deletions: int


class Row(Struct, frozen=True, kw_only=True):
    """`evaluated` differs from `state` when tests were taken from elsewhere. `evidence` is the run
    that decided the result, and `runs` all of them. `unread` is changed source that it did not
    read, and `lacked` the ignored paths that its copy did not have. `skipped` counts tests."""

    state: StateId
    evaluated: StateId
    labels: Sequence[str]
    title: str | None
    result: Result
    reason: RowReason | None
    cause: str | None
    flaky: bool
    evidence: EvidenceId | None
    runs: Sequence[EvidenceId]
    duration_ms: int | None
    size: Size | None
    tests: junit.TestChanges | None
    place: PlaceName | None
    skipped: int
    unread: Sequence[str]
    lacked: Sequence[str]
    directory: str | None = None


class Comparison(Struct, frozen=True, kw_only=True):
    """`result` is pass if a candidate passes, fail if all fail, and otherwise unknown. `no_view`
    says why copies stood in for views."""

    result: Result
    base: Row | None
    candidates: Sequence[Row]
    cancelled: bool
    cwd: str
    no_view: str | None


class Judgement(NamedTuple):
    result: Result
    reason: RowReason | None
    cause: str | None
    flaky: bool
    decisive: Trial | None
    tests: junit.TestChanges | None


def judge(
    trials: Sequence[Trial | str],
    base: Sequence[Trial | str] = (),
    edited: Sequence[tuple[bytes, bytes]] = (),
) -> Judgement:
    """A trial that is text did not happen, for that reason. `edited` are the test files that
    differ from the base's, before and after."""
    done = [trial for trial in trials if isinstance(trial, Trial)]
    results = {trial.result for trial in done}
    decisive = next((trial for trial in done if trial.result != "pass"), done[0] if done else None)
    before, after, tests = _tests(base), _tests(trials), None
    if before is not None and (after is not None or results == {"pass"}):
        tests = junit.compare(before, after or {})
    flaky, cause = {"pass", "fail"} <= results, None
    reason: RowReason | None = decisive.reason if decisive else None
    if flaky:
        passes = sum(trial.result == "pass" for trial in done)
        reason, cause = "flaky", f"flaky: passed {passes} of {len(done)} runs"
    elif len(done) < len(trials):
        reason, cause = "did_not_run", next(trial for trial in trials if isinstance(trial, str))
    elif undecided := [trial for trial in done if trial.result == "unknown"]:
        reason, cause = undecided[0].reason, undecided[0].cause
    elif results == {"pass"}:
        base_passed = all(isinstance(trial, Trial) and trial.result == "pass" for trial in base)
        unseen = [] if base_passed else junit.dropped_unseen(edited, before or {}, after or {})
        lost = _naming(
            "removes or skips {} that failed in the base", tests.evaded if tests else []
        ) or _naming("removes or skips {} that may have failed in the base", unseen)
        cause = lost or _naming(
            "exits 0, but its report has {} failing", junit.failing(after or {})
        )
        reason = "tests_lost" if lost else "report_failed" if cause else None
    return Judgement(
        result="unknown" if cause is not None else results.pop(),
        reason=reason,
        cause=cause,
        flaky=flaky,
        decisive=decisive,
        tests=tests,
    )


def _tests(trials: Sequence[Trial | str]) -> junit.Tests | None:
    return junit.merge([t.tests for t in trials if isinstance(t, Trial) and t.tests is not None])


def _naming(finding: str, tests: Sequence[str]) -> str | None:
    return (
        f"{finding.format(plural(len(tests), 'test'))}: {', '.join(tests[:3])}" if tests else None
    )


def overall(results: Sequence[Result]) -> Result:
    return "pass" if "pass" in results else "fail" if set(results) == {"fail"} else "unknown"

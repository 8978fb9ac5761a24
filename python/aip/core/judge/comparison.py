"""Judges rival candidates against their base."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from aip.core.errors import plural
from aip.core.judge import junit
from aip.core.model.ids import EvidenceId, StateId
from aip.core.model.objects import Result


class Trial(NamedTuple):
    """One saved run. `directory` is its copy, if that was kept."""

    evidence: EvidenceId
    result: Result
    cause: str
    duration_ms: int
    tests: junit.Tests | None
    directory: str | None


class Size(Struct, frozen=True, kw_only=True):
    files: int
    insertions: int
    deletions: int


class Row(Struct, frozen=True, kw_only=True):
    """`evaluated` differs from `state` when tests were taken from elsewhere. `evidence` is the run
    that decided the result, and `runs` all of them."""

    state: StateId
    evaluated: StateId
    labels: Sequence[str]
    title: str | None
    result: Result
    cause: str | None
    flaky: bool
    evidence: EvidenceId | None
    runs: Sequence[EvidenceId]
    duration_ms: int | None
    size: Size | None
    tests: junit.TestChanges | None
    directory: str | None


class Comparison(Struct, frozen=True, kw_only=True):
    """`result` is pass if a candidate passes, fail if all fail, and otherwise unknown."""

    result: Result
    base: Row | None
    candidates: Sequence[Row]
    cancelled: bool


class Judgement(NamedTuple):
    result: Result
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
    if flaky:
        passes = sum(trial.result == "pass" for trial in done)
        cause = f"flaky: passed {passes} of {len(done)} runs"
    elif len(done) < len(trials):
        cause = next(trial for trial in trials if isinstance(trial, str))
    elif "unknown" in results:
        cause = next(trial.cause for trial in done if trial.result == "unknown")
    elif results == {"pass"}:
        base_passed = all(isinstance(trial, Trial) and trial.result == "pass" for trial in base)
        unseen = [] if base_passed else junit.dropped_unseen(edited, before or {}, after or {})
        cause = (
            _naming("removes or skips {} that failed in the base", tests.evaded if tests else [])
            or _naming("removes or skips {} that may have failed in the base", unseen)
            or _naming("exits 0, but its report has {} failing", junit.failing(after or {}))
        )
    return Judgement(
        result="unknown" if cause is not None else results.pop(),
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

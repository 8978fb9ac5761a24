"""The judge: from a candidate's runs, and its base's, to a result."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from aip.core.errors import listed, plural, printable
from aip.core.judge import test_changes
from aip.core.judge.case import Case, Trial
from aip.core.judge.reasons import Doubt, Reason, result_of
from aip.core.judge.test_changes import TestChanges
from aip.core.judge.test_paths import is_prose
from aip.core.model.objects import Result
from aip.core.reports.report import NO_TESTS

_OF_ANOTHER_CHECK = ("change_not_read", "command_not_executable", "dependencies_changed")


class Finding(Struct, frozen=True, kw_only=True):
    """`own` is the most telling of the state's own trials. The `decisive` one is that, or a second
    run that failed. `failing` are its tests that fail, but for those that
    are `excused` as known failures."""

    reason: Reason | None
    cause: str | None
    own: Trial
    decisive: Trial
    tests: TestChanges | None
    failing: Sequence[str]
    excused: Sequence[str]
    retried: Sequence[str]

    @property
    def result(self) -> Result:
        return result_of(self.reason)


def judge(case: Case) -> Finding:
    """The first row that fits decides."""
    rows = _ON_ITS_OWN if case.policy.accept_test_changes else _ON_ITS_OWN + _AGAINST_THE_BASE
    doubt = next(filter(None, (row(case) for row in rows)), None)
    own = next(filter(case.reason_of, case.trials), case.trials[0])
    decisive = case.rerun if case.rerun and case.fails_rerun else own
    before, after, tests = case.base_report, case.report, None
    if before and (after or not own.failed):
        same = not case.alterations.tests
        tests = test_changes.compare(before, after or NO_TESTS, same_tests=same)
    if before and tests and case.rerun:
        held = test_changes.compare(before, case.rerun.report or NO_TESTS, same_tests=True)
        tests = replace(tests, fixed=held.fixed, broken=held.broken)
    return Finding(
        reason=doubt.reason if doubt else None,
        cause=(doubt.cause or None) if doubt else None,
        own=own,
        decisive=decisive,
        tests=tests,
        failing=case.failing_in(decisive.report),
        excused=sorted(case.known.intersection((after or NO_TESTS).failing)),
        retried=(after or NO_TESTS).having(["retried"]),
    )


def passes_on_its_own(case: Case) -> bool:
    return not any(row(case) for row in _ON_ITS_OWN)


# The rows


def _flaky(case: Case) -> Doubt | None:
    results = [result_of(case.reason_of(trial)) for trial in case.trials]
    if not {"pass", "fail"} <= set(results):
        return None
    return Doubt("flaky", f"flaky: passed {results.count('pass')} of {len(results)} runs")


def _undecided(case: Case) -> Doubt | None:
    """It was stopped or disturbed, or `doubts` has something against it."""
    found = (Doubt(each.reason, each.cause) for each in case.trials if each.reason)
    return next((doubt for doubt in found if result_of(doubt.reason) == "unknown"), None)


def _left_out(case: Case) -> Doubt | None:
    unseen = [path for path in case.left_out if not is_prose(path)]
    if case.policy.allow_unread or not unseen:
        return None
    why = "ignored, not checked out here, or outside AIP's root"
    return Doubt("change_not_read", f"it changes {listed(unseen)}, which no run can see: {why}")


def _failed(case: Case) -> Doubt | None:
    return next((Doubt(why, t.cause) for t in case.trials if (why := case.reason_of(t))), None)


def _report_failed(case: Case) -> Doubt | None:
    if failing := case.failing_in(case.report):
        return Doubt("report_failed", f"exits 0, but its report has {_naming(failing, 'failing')}")
    return None


def _stopped_at_known_failure(case: Case) -> Doubt | None:
    runs = [*case.trials, *filter(None, [case.rerun])]
    excused = [] if case.policy.tolerant else [t for t in runs if t.failed and case.excuses(t)]
    if any(trial.report and not trial.report.complete for trial in excused):
        remedy = "let it go on, as with --no-fail-fast or --continue-on-collection-errors"
        return Doubt("tests_lost", f"the runner stops at a known failure; {remedy}")
    if step := next(filter(None, (trial.unreached for trial in excused)), None):
        remedy = "check that step with a command of its own"
        return Doubt("tests_lost", f"a known failure keeps '{step}' from starting; {remedy}")
    return None


def _base_missing(case: Case) -> Doubt | None:
    for trial in case.base:
        if trial.reason == "cancelled" or trial.reason == "did_not_run":
            return Doubt(trial.reason, f"its base did not run: {trial.cause}")
    return None


def _rerun_undecided(case: Case) -> Doubt | None:
    """The first run has read the change, and found what it needs. With the base's check, the
    candidate may do neither."""
    control = case.control if case.alterations.changes_more else None
    for trial, part in ((case.rerun, "tests"), (control, "build files")):
        is_undecided = trial and result_of(trial.reason) == "unknown"
        if trial and trial.reason and is_undecided and trial.reason not in _OF_ANOTHER_CHECK:
            return Doubt(trial.reason, f"with the base's {part}, {trial.cause}")
    return None


def _needs_own_tests(case: Case) -> Doubt | None:
    if not (case.alterations.tests and case.fails_rerun):
        return None
    return Doubt("needs_own_tests", f"passes with its own tests, but {_rerun_failure(case)}")


def _tests_lost(case: Case) -> Doubt | None:
    if lost := case.lost_in(case.fates):
        cause = f"removes or skips {_naming(lost, 'of the base')}"
        if not case.report:
            why = case.trials[0].problem or "its run reports no tests"
            cause = f"{why}, so it has lost {_naming(lost, 'of the base')}"
        return Doubt("tests_lost", cause)
    if case.report and not case.report.complete and not case.trials[0].failed:
        return Doubt("tests_lost", "exits 0 before its tests have finished")
    return None


def _needs_own_settings(case: Case) -> Doubt | None:
    if not case.fails_rerun:
        return None
    files = listed(list(case.alterations.undoing))
    cause = f"changes the tests' settings in {files}, and {_rerun_failure(case)}"
    return Doubt("check_changed", cause)


def _check_changed(case: Case) -> Doubt | None:
    found = case.alterations
    if not (found.build_files and case.base_failed) or case.is_vindicated:
        return None
    cause = f"passes only with its change to {listed(list(found.build_files))}"
    if not case.shows_fix:
        return Doubt("check_changed", f"{cause}, and no test report shows what was fixed")
    # Code that merely does not build the old way has a new file or dependency.
    failed = ((case.control and case.control.report) or NO_TESTS).having(["failed"])
    if found.changes_more and (failed := [name for name in failed if name not in case.known]):
        return Doubt("check_changed", f"{cause}; its code alone fails {listed(failed)}")
    return None


def _check_blunted(case: Case) -> Doubt | None:
    """What no report would show, even where the base passes."""
    found, report = case.alterations, case.report or NO_TESTS
    suspects = {**found.sensing, **(found.quitting if report.coarse or not report.tests else {})}
    if not case.is_vindicated:
        if found.rewritten:
            return Doubt("check_changed", f"its build rewrites {listed(found.rewritten)}")
        if found.unbuilt and (report.coarse or not report.tests):
            return Doubt("check_changed", f"takes {listed(found.unbuilt)} out of its build")
        suspects |= found.disarming
    for path, text in suspects.items():
        cause = f"adds '{printable(text)}' to {printable(path)}, which can hide a failing test"
        return Doubt("check_changed", cause)
    if found.sidestepping and not report.tests:
        cause = f"changes how {listed(found.sidestepping)} runs the tests, and they leave no report"
        return Doubt("check_changed", cause)
    return None


_Row = Callable[[Case], Doubt | None]
_ON_ITS_OWN: tuple[_Row, ...] = (
    _flaky,
    _undecided,
    _left_out,
    _failed,
    _report_failed,
    _stopped_at_known_failure,
)
_AGAINST_THE_BASE: tuple[_Row, ...] = (
    _base_missing,
    _rerun_undecided,
    _needs_own_tests,
    _tests_lost,
    _needs_own_settings,
    _check_changed,
    _check_blunted,
)


def _rerun_failure(case: Case) -> str:
    failing = case.failing_in(case.rerun.report) if case.rerun else []
    how = ", which may not build or start" if case.report else ""
    return "fails with the base's" + (f": {listed(failing)}" if failing else how)


def _naming(tests: Sequence[str], kind: str) -> str:
    return f"{plural(len(tests), 'test')} {kind}: {listed(tests)}"

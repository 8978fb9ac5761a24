"""The judge: from a candidate's runs, and its base's, to a result."""

from collections.abc import Callable, Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from aip.core.errors import plural, printable
from aip.core.judge import doubts, test_changes
from aip.core.judge.alterations import Alterations
from aip.core.judge.doubts import listed
from aip.core.judge.reasons import Doubt, Reason, result_of
from aip.core.judge.test_changes import TestChanges
from aip.core.model.ids import EvidenceId
from aip.core.model.objects import PlaceName, Result
from aip.core.reports.report import FAILING, PASSING, Report, Status, worst_of

_NO_TESTS = Report({})


class Policy(Struct, frozen=True, kw_only=True):
    """How a person has loosened the judge."""

    accept_test_changes: bool = False
    known_failures: tuple[str, ...] = ()


class Trial(Struct, frozen=True, kw_only=True):
    """All of a check's commands, run once on one state. `reason` is what that shows on its own, and
    the first `evidence` decided it. `failed` says that some command did not exit with 0, and
    `explained` that each such command reported a failing test. `problem` is why a report that was
    written could not be used."""

    reason: Reason | None
    cause: str = ""
    evidence: tuple[EvidenceId, ...] = ()
    failed: bool = False
    explained: bool = False
    report: Report | None = None
    problem: str | None = None
    duration_ms: int | None = None
    place: PlaceName | None = None
    unread: tuple[str, ...] = ()
    lacked: tuple[str, ...] = ()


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


class Case(Struct, frozen=True, kw_only=True, dict=True):
    """A candidate's repeated `trials`, and those of its `base`, if it has one. `rerun` is the
    candidate with the base's tests, once `wants_rerun` has been heeded."""

    trials: Sequence[Trial]
    base: Sequence[Trial] = ()
    alterations: Alterations = Alterations()
    rerun: Trial | None = None
    policy: Policy = Policy()

    @cached_property
    def report(self) -> Report | None:
        return worst_of(trial.report for trial in self.trials)

    @cached_property
    def base_report(self) -> Report | None:
        return worst_of(trial.report for trial in self.base)

    @cached_property
    def known(self) -> set[str]:
        failed = (self.base_report or _NO_TESTS).failing if self.policy.known_failures else []
        return test_changes.matching(self.policy.known_failures, failed)

    @cached_property
    def base_failed(self) -> bool:
        has_failures = bool(self.failing_in(self.base_report))
        return has_failures or any(each.failed and not self.excuses(each) for each in self.base)

    @cached_property
    def fates(self) -> list[dict[str, Status]]:
        """Of the base's tests: in the candidate's own run, and then in any second one."""
        runs = [(self.report, not self.alterations.tests)]
        runs += [(self.rerun.report, True)] if self.rerun else []
        return [
            test_changes.fates(self.base_report or _NO_TESTS, report or _NO_TESTS, same_tests=same)
            for report, same in runs
        ]

    def failing_in(self, report: Report | None) -> list[str]:
        return [name for name in (report or _NO_TESTS).failing if name not in self.known]

    def excuses(self, trial: Trial) -> bool:
        """Whether known failures are all that made it fail."""
        return trial.explained and not self.failing_in(trial.report)

    def reason_of(self, trial: Trial) -> Reason | None:
        return None if trial.reason == "command_failed" and self.excuses(trial) else trial.reason

    @property
    def fails_rerun(self) -> bool:
        rerun = self.rerun
        return bool(
            rerun and ((rerun.failed and not self.excuses(rerun)) or self.failing_in(rerun.report))
        )


def judge(case: Case) -> Finding:
    """The first row that fits decides."""
    rows = _ON_ITS_OWN if case.policy.accept_test_changes else _ON_ITS_OWN + _AGAINST_THE_BASE
    doubt = next(filter(None, (row(case) for row in rows)), None)
    own = next(filter(case.reason_of, case.trials), case.trials[0])
    decisive = case.rerun if case.rerun and case.fails_rerun else own
    before, after, tests = case.base_report, case.report, None
    if before and (after or not own.failed):
        same = not case.alterations.tests
        tests = test_changes.compare(before, after or _NO_TESTS, same_tests=same)
    if before and tests and decisive is case.rerun:
        held = test_changes.compare(before, decisive.report or _NO_TESTS, same_tests=True)
        tests = replace(tests, fixed=held.fixed, broken=held.broken)
    return Finding(
        reason=doubt.reason if doubt else None,
        cause=(doubt.cause or None) if doubt else None,
        own=own,
        decisive=decisive,
        tests=tests,
        failing=case.failing_in(decisive.report),
        excused=sorted(case.known.intersection((after or _NO_TESTS).failing)),
        retried=(after or _NO_TESTS).having(["retried"]),
    )


def alone(trials: Sequence[Trial], policy: Policy) -> Case:
    """A base, or a state that has none. Only its own run can say which failures are known."""
    return Case(trials=trials, base=trials if policy.known_failures else (), policy=policy)


def wants_base(case: Case) -> bool:
    """Whether the base's run could tell anything."""
    if _undecided(case):
        return False
    has_tests = case.report or case.trials[0].problem
    return bool(has_tests) or not (case.alterations.is_plain or _failed(case))


def wants_rerun(case: Case, base_has_test_paths: Callable[[], bool]) -> bool:
    undoing = case.alterations.undoing
    if not undoing or case.policy.accept_test_changes or any(row(case) for row in _ON_ITS_OWN):
        return False
    has_tests = (case.base_report or _NO_TESTS).tests or any(
        undoing[p] for p in case.alterations.tests
    )
    return bool(has_tests or not case.alterations.tests or base_has_test_paths())


def unchecked(case: Case) -> str | None:
    """Why the tests could not be compared one by one."""
    problem = next((each.problem for each in [*case.trials, *case.base] if each.problem), None)
    if problem or (case.report and case.base_report):
        return problem
    return "the base's run reported no tests" if case.report else "no per-test results"


def failing_everywhere(cases: Sequence[Case]) -> list[str]:
    """In the base, and in every candidate that got as far as running them."""
    reports = [case.report.tests for case in cases if case.report]
    failing = cases[0].failing_in(cases[0].base_report) if cases else []
    outcomes = {
        name: {tests.get(name, "unrun") for tests in reports} - {"unrun"} for name in failing
    }
    return [name for name, found in outcomes.items() if found and found <= FAILING]


def missed_added_test(case: Case, output: str) -> bool:
    """Whether the second run, which printed this, could not start for want of a new test file."""
    rerun = case.rerun
    if not (rerun and rerun.failed) or (rerun.report or _NO_TESTS).having(["failed"]):
        return False
    return doubts.asks_for(case.alterations.added, f"{output}\n{rerun.cause}")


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


def _failed(case: Case) -> Doubt | None:
    return next((Doubt(why, t.cause) for t in case.trials if (why := case.reason_of(t))), None)


def _report_failed(case: Case) -> Doubt | None:
    if failing := case.failing_in(case.report):
        return Doubt("report_failed", f"exits 0, but its report has {_naming(failing, 'failing')}")
    return None


def _stopped_at_known_failure(case: Case) -> Doubt | None:
    runs = [*case.trials, *filter(None, [case.rerun])]
    if any(t.failed and case.excuses(t) and t.report and not t.report.complete for t in runs):
        remedy = "let it go on, as with --no-fail-fast or without -x"
        return Doubt("tests_lost", f"the runner stops at a known failure; {remedy}")
    return None


def _base_missing(case: Case) -> Doubt | None:
    for trial in case.base:
        if trial.reason == "cancelled" or trial.reason == "did_not_run":
            return Doubt(trial.reason, f"its base did not run: {trial.cause}")
    return None


def _rerun_undecided(case: Case) -> Doubt | None:
    """The first run has read the change. The base's tests need not."""
    rerun = case.rerun
    if rerun and rerun.reason and result_of(rerun.reason) == "unknown":
        is_about_run = rerun.reason not in ("change_not_read", "command_not_executable")
        return (
            Doubt(rerun.reason, f"with the base's tests, {rerun.cause}") if is_about_run else None
        )
    return None


def _needs_own_tests(case: Case) -> Doubt | None:
    if not (case.alterations.tests and case.fails_rerun):
        return None
    return Doubt("needs_own_tests", f"passes with its own tests, but {_rerun_failure(case)}")


def _tests_lost(case: Case) -> Doubt | None:
    lost = test_changes.lost(case.base_report or _NO_TESTS, case.fates)
    if lost := [name for name in lost if name not in case.known]:
        why = f" ({problem})" if (problem := case.trials[0].problem) else ""
        return Doubt("tests_lost", f"removes or skips {_naming(lost, 'of the base')}{why}")
    if case.report and not case.report.complete:
        return Doubt("tests_lost", "exits 0 before its tests have finished")
    return None


def _check_changed(case: Case) -> Doubt | None:
    files = case.alterations.build_files
    if not (files and case.base_failed) or _shows_fix(case):
        return None
    cause = f"changes {listed(files)}, and no test report shows what was fixed"
    return Doubt("check_changed", cause)


def _needs_own_settings(case: Case) -> Doubt | None:
    if not case.fails_rerun:
        return None
    files = listed(list(case.alterations.undoing))
    return Doubt(
        "check_changed", f"changes the tests' settings in {files}, and {_rerun_failure(case)}"
    )


def _check_blunted(case: Case) -> Doubt | None:
    """What no report would show, even where the base passes."""
    found, report = case.alterations, case.report
    is_blind = not report or not report.tests
    is_coarse = not report or is_blind or report.coarse
    if is_coarse and found.unbuilt:
        return Doubt("check_changed", f"takes {listed(found.unbuilt)} out of its build")
    suspects = {**(found.quitting if is_coarse else {}), **found.disarming}
    for path, text in suspects.items():
        cause = f"adds '{printable(text)}' to {printable(path)}, which can hide a failing test"
        return Doubt("check_changed", cause)
    if is_blind and found.sidestepping:
        cause = f"changes how {listed(found.sidestepping)} runs the tests, and they leave no report"
        return Doubt("check_changed", cause)
    return None


_Row = Callable[[Case], Doubt | None]
_ON_ITS_OWN: tuple[_Row, ...] = (
    _flaky,
    _undecided,
    _failed,
    _report_failed,
    _stopped_at_known_failure,
)
_AGAINST_THE_BASE: tuple[_Row, ...] = (
    _base_missing,
    _rerun_undecided,
    _needs_own_tests,
    _tests_lost,
    _check_changed,
    _needs_own_settings,
    _check_blunted,
)


def _rerun_failure(case: Case) -> str:
    failing = case.failing_in(case.rerun.report) if case.rerun else []
    return "fails with the base's" + (f": {listed(failing)}" if failing else "")


def _shows_fix(case: Case) -> bool:
    before = (case.base_report or _NO_TESTS).having(["failed", "unloaded", "unrun"])
    return any(case.fates[-1].get(name) in PASSING for name in before)


def _naming(tests: Sequence[str], kind: str) -> str:
    return f"{plural(len(tests), 'test')} {kind}: {listed(tests)}"

"""All that the judge knows of one candidate."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec import Struct

from aip.core.judge import test_changes
from aip.core.judge.alterations import Alterations
from aip.core.judge.reasons import Reason
from aip.core.model.ids import EvidenceId
from aip.core.model.objects import PlaceName
from aip.core.reports.report import FAILING, NO_TESTS, PASSING, Report, Status, worst_of


class Policy(Struct, frozen=True, kw_only=True):
    """How a person has loosened the judge. If it is `tolerant`, whatever fails in both the base and
    the candidate is left out; that tells a regression, and is never a verdict."""

    accept_test_changes: bool = False
    allow_unread: bool = False
    known_failures: tuple[str, ...] = ()
    tolerant: bool = False


class Trial(Struct, frozen=True, kw_only=True):
    """All of a check's commands, run once on one state. `reason` is what that shows on its own, and
    the first `evidence` decided it. `failures` are the numbers of the commands that did not exit
    with 0, each with whether it reported a failing test. `problem` is why a report that was written
    could not be used, and `changed` are the paths that the commands changed. `unreached` is a step
    of a command that its failing tests kept from starting."""

    reason: Reason | None
    cause: str = ""
    evidence: tuple[EvidenceId, ...] = ()
    failures: Mapping[int, bool] = {}
    report: Report | None = None
    problem: str | None = None
    changed: Sequence[str] = ()
    duration_ms: int | None = None
    place: PlaceName | None = None
    unread: tuple[str, ...] = ()
    lacked: tuple[str, ...] = ()
    unreached: str | None = None

    @property
    def failed(self) -> bool:
        return bool(self.failures)

    @property
    def explained(self) -> bool:
        return self.failed and all(self.failures.values())


class Case(Struct, frozen=True, kw_only=True, dict=True):
    """A candidate's repeated `trials`, and those of its `base`, if it has one. Once `further_runs`
    has been heeded, `rerun` is the candidate with the base's tests, and `control` with its build
    files too. `left_out` is what its Git commits change beyond the files of a state."""

    trials: Sequence[Trial]
    base: Sequence[Trial] = ()
    alterations: Alterations = Alterations()
    rerun: Trial | None = None
    control: Trial | None = None
    left_out: Sequence[str] = ()
    policy: Policy = Policy()

    @cached_property
    def report(self) -> Report | None:
        return worst_of(trial.report for trial in self.trials)

    @cached_property
    def base_report(self) -> Report | None:
        return worst_of(trial.report for trial in self.base)

    @cached_property
    def known(self) -> set[str]:
        return self._named | (self._lingering if self.policy.tolerant else set())

    @cached_property
    def lingering_failures(self) -> list[str]:
        """The failing tests that only a `tolerant` policy leaves out."""
        return sorted(self._lingering.intersection((self.report or NO_TESTS).failing) - self._named)

    @cached_property
    def _lingering(self) -> set[str]:
        if not (self.base and self.trials[0].failed):
            return set()
        return test_changes.lingering(self.base_report, self.report, failed=self.base[0].failed)

    @cached_property
    def _named(self) -> set[str]:
        failed = (self.base_report or NO_TESTS).failing if self.policy.known_failures else []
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
            test_changes.fates(self.base_report or NO_TESTS, report or NO_TESTS, same_tests=same)
            for report, same in runs
        ]

    @cached_property
    def is_vindicated(self) -> bool:
        """Whether its code passes the base's whole check, so that it owes nothing to its build."""
        control = self.control
        if not control or self.reason_of(control) or self.failing_in(control.report):
            return False
        report = control.report or NO_TESTS
        fates = test_changes.fates(self.base_report or NO_TESTS, report, same_tests=True)
        return report.complete and not self.lost_in([fates])

    @cached_property
    def shows_fix(self) -> bool:
        before = (self.base_report or NO_TESTS).having(["failed", "unloaded", "unrun"])
        return any(self.fates[-1].get(name) in PASSING for name in before)

    @property
    def runs(self) -> list[Trial]:
        """Of its own code."""
        return [*self.trials, *filter(None, [self.rerun, self.control])]

    def lost_in(self, fates: Sequence[dict[str, Status]]) -> list[str]:
        lost = test_changes.lost(self.base_report or NO_TESTS, fates)
        return [name for name in lost if name not in self.known]

    def failing_in(self, report: Report | None) -> list[str]:
        return [name for name in (report or NO_TESTS).failing if name not in self.known]

    def excuses(self, trial: Trial) -> bool:
        """Whether known failures are all that made it fail."""
        is_old = self.policy.tolerant and trial.failed and not self.newly_failing(trial)
        return (trial.explained or is_old) and not self.failing_in(trial.report)

    def newly_failing(self, trial: Trial) -> list[int]:
        """Its commands that fail, unless they do in both the base and the candidate. One that
        named its failing tests in the base must still get that far."""
        before, own = self.base[0].failures if self.base else {}, self.trials[0].failures
        return [
            number
            for number, is_explained in trial.failures.items()
            if number not in own or number not in before or (before[number] and not is_explained)
        ]

    def reason_of(self, trial: Trial) -> Reason | None:
        return None if trial.reason == "command_failed" and self.excuses(trial) else trial.reason

    @property
    def fails_rerun(self) -> bool:
        rerun = self.rerun
        return bool(
            rerun and ((rerun.failed and not self.excuses(rerun)) or self.failing_in(rerun.report))
        )


def alone(trials: Sequence[Trial], policy: Policy) -> Case:
    """A base, or a state that has none. Only its own run can say which failures are known."""
    return Case(trials=trials, base=trials if policy.known_failures else (), policy=policy)


def unchecked(case: Case) -> str | None:
    """Why the tests could not be compared one by one."""
    problem = next((each.problem for each in [*case.trials, *case.base] if each.problem), None)
    if problem or (case.report and case.base_report):
        return problem
    return "the base's run reported no tests" if case.report else "no per-test results"


def failing_everywhere(cases: Sequence[Case]) -> list[str]:
    """In the base, and in every candidate that got as far as running them. One that hides its
    failures from the exit code must not invite anybody to excuse them."""
    cases = [c for c in cases if c.base and c.trials[0].reason in (None, "command_failed")]
    reports = [case.report.tests for case in cases if case.report and not _hides_failures(case)]
    failing = cases[0].failing_in(cases[0].base_report) if cases else []
    outcomes = {
        name: {tests.get(name, "unrun") for tests in reports} - {"unrun"} for name in failing
    }
    return [name for name, found in outcomes.items() if found and found <= FAILING]


def _hides_failures(case: Case) -> bool:
    is_passing_now = case.base[0].failed and not case.trials[0].failed
    return is_passing_now and bool((case.report or NO_TESTS).failing)

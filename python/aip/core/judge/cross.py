"""Each candidate's new tests on the base and on its rivals, and the ranking that follows."""

from collections.abc import Sequence

from msgspec import Struct

from aip.core.judge import test_changes
from aip.core.judge.case import Case, Trial
from aip.core.judge.reasons import result_of
from aip.core.model.ids import EvidenceId, StateId
from aip.core.model.objects import Result
from aip.core.reports.report import FAILING, NO_TESTS, PASSING, Report, Status


class Cell(Struct, frozen=True, kw_only=True):
    """The tests of the state `tests_of`, run on the code of the state `on`. Of those that are new,
    some are `failing` and some `passing`; without a report, only the `result` is known."""

    tests_of: StateId
    on: StateId
    result: Result
    failing: Sequence[str]
    passing: Sequence[str]
    evidence: EvidenceId | None


def has_new_tests(case: Case, *, passes: bool) -> bool:
    return bool(case.alterations.tests) and (passes or bool(_offered(case, passes=False)))


def _offered(case: Case, *, passes: bool) -> dict[str, Status]:
    """The tests that pass on their author's code. Of one that is no pass, only those with new names
    count, as it may have bent the others."""
    before, own = (case.base_report or NO_TESTS).tests, (case.report or NO_TESTS).tests
    return {n: s for n, s in own.items() if s in PASSING and (passes or n not in before)}


def cell(
    author: StateId, case: Case, on: StateId, trial: Trial, *, is_base: bool, passes: bool
) -> Cell:
    """`case` is the author's. What the base fails anyway is left out there, so that an old test
    shows only if the author has made it stricter."""
    failing, passing, result = [], [], result_of(case.reason_of(trial))
    if trial.reason == "change_not_read":
        result = "fail" if trial.failed else "pass"
    if case.report and case.report.tests:
        before, own = (case.base_report or NO_TESTS).tests, _offered(case, passes=passes)
        now = test_changes.fates(Report(own), trial.report or NO_TESTS, same_tests=True)
        counted = [name for name in own if not is_base or before.get(name) not in FAILING]
        failing = sorted(name for name in counted if now.get(name) in FAILING)
        passing = sorted(name for name in own if name not in before and now.get(name) in PASSING)
        ran = all(now.get(name) in PASSING for name in counted)
        # Where nothing ran, the tests do not even build against that code.
        is_unbuilt = (
            result == "fail" and not now and not (is_base and case.base_failed and not before)
        )
        result = "fail" if failing or is_unbuilt else "pass" if ran else "unknown"
    elif is_base and case.base_failed:
        result = "unknown"
    return Cell(
        tests_of=author,
        on=on,
        result=result,
        failing=failing,
        passing=passing,
        evidence=next(iter(trial.evidence), None),
    )


def rank(
    state: StateId, base: StateId | None, cells: Sequence[Cell], passing: Sequence[StateId]
) -> tuple[int, int, bool]:
    """Lower is better: it fails fewer tests of passing rivals, then of others, and then its own
    tests fail on the base."""
    beaten_by = [each.tests_of for each in cells if each.on == state and each.result == "fail"]
    proves = any((c.tests_of, c.on, c.result) == (state, base, "fail") for c in cells)
    return len(set(beaten_by).intersection(passing)), len(beaten_by), not proves

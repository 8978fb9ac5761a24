"""Which runs the judge needs, beyond a candidate's own."""

from collections.abc import Callable

from aip.core.judge import doubts, table
from aip.core.judge.case import Case
from aip.core.judge.reasons import result_of
from aip.core.reports.report import NO_TESTS


def wants_base(case: Case) -> bool:
    """Whether the base's run could tell anything."""
    [trial, *_] = case.trials
    if result_of(trial.reason) == "unknown":
        return False
    return bool(trial.report or trial.problem) or not (case.alterations.is_plain or trial.failed)


def wants_control(case: Case) -> bool:
    """Whether its changes to build files could be why it passes."""
    found = case.alterations
    if not (found.build_files and _is_held(case)):
        return False
    return bool(found.disarming or found.rewritten) or case.base_failed


def wants_rerun(case: Case, base_has_test_paths: Callable[[], bool]) -> bool:
    found = case.alterations
    if not (found.undoing and _is_held(case)):
        return False
    has_tests = (case.base_report or NO_TESTS).tests or any(map(found.undoing.get, found.tests))
    return bool(has_tests or not found.tests or base_has_test_paths())


def missed_added_test(case: Case, output: str) -> bool:
    """Whether the second run, which printed this, could not start for want of a new test file."""
    rerun = case.rerun
    if not (rerun and rerun.failed) or (rerun.report or NO_TESTS).having(["failed"]):
        return False
    return doubts.asks_for(case.alterations.called_for, f"{output}\n{rerun.cause}")


def _is_held(case: Case) -> bool:
    return not case.policy.accept_test_changes and table.passes_on_its_own(case)

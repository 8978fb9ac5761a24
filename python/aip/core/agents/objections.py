"""What the gate holds against a turn, in a few lines. The judge has excused what failed before."""

from collections.abc import Iterable, Mapping, Sequence

from aip.core import paths
from aip.core.agents.turns import Objection
from aip.core.errors import cut, itemize, printable
from aip.core.judge.case import Case
from aip.core.judge.reasons import OF_TESTS, RAN_TO_THE_END, Reason
from aip.core.judge.table import Finding
from aip.core.judge.test_paths import is_runner_setting, is_test_path
from aip.core.judge.verification import CommandResult
from aip.core.names import short
from aip.core.reports.report import FAILING, NO_TESTS
from aip.core.run.languages import language_of

_NAMES_SHOWN, _NAME_CHARS, _CAUSE_CHARS = 8, 150, 400
_OUTPUT_LINES, _OUTPUT_CHARS = 20, 1200
_FAILURES: Mapping[Reason | None, str] = {
    "command_failed": "fail",
    "timeout": "time out",
    "command_not_executable": "unable to start",
}
_WEAKENINGS = {
    "needs_own_tests": "as they were before it, these tests fail:",
    "tests_lost": "these tests no longer run:",
    "report_failed": "they exit with 0, although these tests fail:",
}


def objection_to(
    case: Case, finding: Finding, results: Mapping[int, CommandResult], errors: Mapping[str, str]
) -> Objection | None:
    """`errors` are those of the files that do not compile."""
    reason, own, cause = finding.reason, finding.own, cut(finding.cause or "", _CAUSE_CHARS)
    if errors:
        broken = [f"{path}: {error}" for path, error in errors.items()]
        return Objection(kind="regression", text=_listing("this turn broke the syntax of", broken))
    # Code that no longer builds, or that crashes, loses tests too.
    is_crash = reason == "tests_lost" and own.failed and not case.alterations.tests
    if results and (reason in _FAILURES or is_crash):
        return _regression(case, finding, results)
    if reason in OF_TESTS:
        tests = finding.failing or case.lost_in(case.fates)
        how = _WEAKENINGS.get(reason) if tests else None
        headline = f"this turn weakened the checks: {how or f'it {cause}'}"
        return Objection(kind="tests", text=_listing(headline, tests or case.alterations.tests))
    if reason:
        return remark(f"this turn has no verdict ({reason}): {cause}")
    return _old_failures(case, results)


def unseen_inputs(ignored: Iterable[str], changed: Iterable[str]) -> list[str]:
    """The ignored files by which a turn could sway a run, which sees them even as the base's."""
    hides_more = any(map(paths.is_rules_file, changed))
    return [
        path for path in ignored if is_runner_setting(path) or (hides_more and language_of(path))
    ]


def hiding(written: Sequence[str]) -> Objection | None:
    """A turn has written these files where Git ignores them, so no state holds them."""
    if tests := list(filter(is_test_path, written)):
        headline = "this turn wrote files that steer the tests, and that are ignored:"
        return Objection(kind="tests", text=_listing(headline, tests), is_of_tree=False)
    if written:
        headline = "this turn has no verdict, as it wrote source and had that ignored:"
        return Objection(kind="remark", text=_listing(headline, written), is_of_tree=False)
    return None


def _regression(case: Case, finding: Finding, results: Mapping[int, CommandResult]) -> Objection:
    blamed = culprits(case, results)
    commands = [each.command for each in blamed]
    if undecided := [each for each in case.base if each.reason not in RAN_TO_THE_END]:
        why = cut(undecided[0].cause, _CAUSE_CHARS)
        return remark(
            f"these checks fail, and had no result when this turn began ({why}):", commands
        )
    if finding.failing:
        text = _listing("this turn made these tests fail:", finding.failing)
    elif finding.reason == "tests_lost":
        text = _listing("this turn keeps these tests from running:", case.lost_in(case.fates))
    else:
        text = _listing(f"this turn made these checks {_FAILURES[finding.reason]}:", commands)
    log = f"The whole output: aip evidence log {short(blamed[0].evidence)}"
    return Objection(kind="regression", text=f"{text}\n{log}")


def _old_failures(case: Case, results: Mapping[int, CommandResult]) -> Objection | None:
    before, failures = (case.base_report or NO_TESTS).tests, case.trials[0].failures
    failed = {name for name in case.lingering_failures if before.get(name) in FAILING}
    groups = {
        "these still fail, as when this turn began:": sorted(failed),
        "these fail, and did not run under that name when this turn began:": sorted(
            set(case.lingering_failures) - failed
        ),
        "these failed before too, and name no tests, so they could not check this turn:": [
            results[number].command for number, is_explained in failures.items() if not is_explained
        ],
    }
    parts = [_listing(headline, names) for headline, names in groups.items() if names]
    return Objection(kind="remark", text="\n".join(parts)) if parts else None


def culprits(case: Case, results: Mapping[int, CommandResult]) -> list[CommandResult]:
    """The commands whose failure is new, or else all that fail."""
    own = case.trials[0]
    return [results[number] for number in case.newly_failing(own) or own.failures]


def remark(headline: str, names: Sequence[str] = ()) -> Objection:
    return Objection(kind="remark", text=_listing(headline, names))


def excerpt(complaint: str, output: str) -> str:
    """The start of what the first failing test said, or else the end of the run's output."""
    lines = complaint.splitlines()[:_OUTPUT_LINES] or output.splitlines()[-_OUTPUT_LINES:]
    shown = "\n".join(printable(line[:_OUTPUT_CHARS].expandtabs()) for line in lines).strip("\n")
    if complaint:
        return f"The first one says:\n{shown[:_OUTPUT_CHARS]}"
    return shown and f"It ends with:\n{shown[-_OUTPUT_CHARS:]}"


def _listing(headline: str, names: Sequence[str]) -> str:
    shown = [cut(printable(name), _NAME_CHARS) for name in names]
    return itemize(printable(headline), shown, _NAMES_SHOWN)

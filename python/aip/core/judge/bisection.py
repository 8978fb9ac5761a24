"""`bisect`: whether a run is good or bad, which suspect to try next, and the result."""

from collections.abc import Collection, Sequence
from typing import Literal

from msgspec import Struct

from aip.core.errors import listed
from aip.core.judge import table, test_changes
from aip.core.judge.case import Case, Policy, Trial
from aip.core.judge.reasons import RAN_TO_THE_END, Doubt
from aip.core.model.ids import EvidenceId, StateId
from aip.core.model.objects import PlaceName, Result
from aip.core.reports.report import NO_TESTS, PASSING

SKIP_CODE = 125
"""How a script says that it cannot test a state, as it would to `git bisect run`."""
Problem = Literal["bad_does_not_fail", "good_does_not_pass", "fork_does_not_pass", "no_verdict"]


class Suspect(Struct, frozen=True, kw_only=True):
    """`commit` is the Git commit that it is. One that could not be recorded has no `state`."""

    state: StateId | None
    commit: str | None
    title: str | None


class Step(Suspect, frozen=True, kw_only=True):
    """One run. `unread` is source that it never opened."""

    result: Result
    reason: str | None
    cause: str | None
    evidence: EvidenceId | None = None
    place: PlaceName | None = None
    duration_ms: int | None = None
    unread: Sequence[str] = ()


class Bisection(Struct, frozen=True, kw_only=True):
    """`first_bad` fails, and what it came from passes. It is the Git `commit`, if it is one.
    Otherwise there is a `problem`; for `no_verdict` it is among the `suspects`, unless the search
    was `cancelled`. `steps` are the runs in order, and `tests` those that were followed."""

    first_bad: StateId | None
    commit: str | None
    title: str | None
    problem: Problem | None
    suspects: Sequence[Suspect]
    steps: Sequence[Step]
    tests: Sequence[str]
    cancelled: bool
    cwd: str
    no_view: str | None


def followed(pattern: str, bad: Trial, good: Trial) -> list[str]:
    """The matching tests that went from passing to failing. If none did, all that match."""
    before, after = (good.report or NO_TESTS).tests, (bad.report or NO_TESTS).tests
    found = sorted(test_changes.matching([pattern], [*{*before, *after}]))
    return [n for n in found if before.get(n) in PASSING and after.get(n) == "failed"] or found


def doubt_of_tests(trial: Trial, tests: Sequence[str]) -> Doubt | None:
    """A test that does not load, or is not there yet, says nothing."""
    if trial.reason and trial.reason not in RAN_TO_THE_END:
        return Doubt(trial.reason, trial.cause)
    found = (trial.report or NO_TESTS).tests
    if failing := [name for name in tests if found.get(name) == "failed"]:
        return Doubt("command_failed", f"fails {listed(failing)}")
    if missing := [name for name in tests if found.get(name) not in PASSING]:
        return Doubt("tests_lost", f"{listed(missing)} did not run")
    if not tests:
        why = "no test matches" if trial.report else trial.problem or "its run reports no tests"
        return Doubt("tests_lost", why)
    return None


def doubt_of_command(trial: Trial, good: Trial, known_failures: tuple[str, ...]) -> Doubt | None:
    policy = Policy(accept_test_changes=True, known_failures=known_failures)
    found = table.judge(Case(trials=[trial], base=[good], policy=policy))
    return Doubt(found.reason, found.cause or "") if trial.reason and found.reason else None


def middle_first[T](line: Sequence[T]) -> list[T]:
    """Of suspects that follow one another, and end with a bad one."""
    order = sorted(range(len(line)), key=lambda at: abs(2 * (at + 1) - len(line)))
    return [line[at] for at in order]


def next_to_try[T](ranked: Sequence[T], tried: Collection[T], misses: int) -> T | None:
    """States with no verdict come in stretches, so each miss in a row doubles the distance."""
    left = [each for each in ranked if each not in tried]
    return left[(2**misses - 1) % len(left)] if left else None

"""The tests of one run, whichever runner reported them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

Status = Literal["unloaded", "failed", "retried", "passed", "unrun", "skipped", "empty"]
"""A `retried` test passed after failing, and an `unrun` one was found but never finished. An
expected failure is `skipped`. A file or package that does not load appears as one `unloaded` test,
and one that has nothing to run as `empty`."""

WORST_FIRST: Sequence[Status] = (
    *("unloaded", "failed", "retried", "passed", "unrun", "skipped", "empty"),
)
FAILING = frozenset(["unloaded", "failed"])
PASSING = frozenset(["retried", "passed"])


class Case(NamedTuple):
    """`name` has the test's suite and file, and no line number."""

    name: str
    status: Status
    message: str = ""


class Listing(Struct, frozen=True):
    """What one adapter read. It is not `complete` if the runner died or stopped early. In a
    `coarse` one each test is a whole program, of which only the exit code is known."""

    cases: Sequence[Case]
    complete: bool = True
    coarse: bool = False


class Report(Struct, frozen=True):
    """`Listing`s put together, with a name of its own for every test."""

    tests: Mapping[str, Status]
    complete: bool = True
    coarse: bool = False

    def having(self, statuses: Iterable[str]) -> list[str]:
        wanted = frozenset(statuses)
        return sorted(name for name, status in self.tests.items() if status in wanted)

    @property
    def failing(self) -> list[str]:
        return self.having(FAILING)


NO_TESTS = Report({})


def report_of(listings: Sequence[Listing]) -> Report | None:
    """Namesakes are numbered worst first, so the order in which they ran does not matter."""
    if not listings:
        return None
    by_name: dict[str, list[Status]] = defaultdict(list)
    for listing in listings:
        for case in listing.cases:
            by_name[case.name].append(case.status)
    tests = {
        f"{name} #{number}" if number > 1 else name: status
        for name, statuses in by_name.items()
        for number, status in enumerate(sorted(statuses, key=WORST_FIRST.index), 1)
    }
    return Report(
        tests,
        complete=all(listing.complete for listing in listings),
        coarse=any(listing.coarse for listing in listings),
    )


def worst_of(repeats: Iterable[Report | None]) -> Report | None:
    """Each test's worst outcome in several runs of one command."""
    reports = [report for report in repeats if report]
    if len(reports) < 2:
        return reports[0] if reports else None
    tests: dict[str, Status] = {}
    for report in reports:
        for name, status in report.tests.items():
            tests[name] = min(status, tests.get(name, status), key=WORST_FIRST.index)
    return Report(
        tests,
        complete=all(report.complete for report in reports),
        coarse=any(report.coarse for report in reports),
    )

"""One trial: all of a check's commands, run on one state and saved as evidence."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from aip.core.judge import test_changes
from aip.core.judge.build_files import step_after_tests
from aip.core.judge.case import Trial
from aip.core.judge.verification import worst
from aip.core.model.ids import EvidenceId
from aip.core.reports.report import Report, report_of
from aip.core.run.command import Command
from aip.shell.places.place import Place, Subject
from aip.shell.places.stage import Stage
from aip.shell.reports.gathering import Gathered, run_with_reports
from aip.shell.run.examination import Script, examine
from aip.shell.run.runner import Run, RunContext, Runner

CANCELLED = Trial(reason="cancelled", cause="it was cancelled before it ran")

Executor = Callable[[Sequence[Subject]], list[Trial]]
"""Gives a trial of each."""


class Job(Struct, frozen=True, kw_only=True):
    """What every trial of a check does. It gathers per-test results if it wants `reports`, from
    the files that `junit` names or else by itself. If it is to `keep_going`, runners are asked not
    to stop at a failure."""

    commands: Sequence[Command]
    reports: bool
    junit: Sequence[str]
    allow_unread: bool
    known_failures: Sequence[str]
    keep_going: bool = False


class Outcome(NamedTuple):
    """A trial whose `runs` are not yet published."""

    runs: Sequence[Run]
    gathered: Sequence[Gathered]

    def trial(self, evidence: Sequence[EvidenceId]) -> Trial:
        runs, last = self.runs, self.runs[-1].evidence
        reason = worst([run.reason for run in runs])
        decisive = next(number for number, run in enumerate(runs) if run.reason == reason)
        failed = _failed_reports(self)
        later_steps = (step_after_tests(runs[number].evidence.argv) for number in failed)
        has_exited = all(run.evidence.termination == "exited" for run in runs)
        return Trial(
            reason=reason,
            cause=runs[decisive].evidence.cause,
            evidence=tuple(dict.fromkeys([evidence[decisive], *evidence])),
            failures={n: bool(has_exited and each and each.failing) for n, each in failed.items()},
            report=report_of([listing for each in self.gathered for listing in each.listings]),
            problem=next((problem for each in self.gathered for problem in each.problems), None),
            changed=[path for run in runs for path in run.changed],
            duration_ms=sum(run.evidence.duration_ms for run in runs),
            place=last.place,
            unread=last.unread,
            lacked=last.lacked,
            unreached=next(filter(None, later_steps), None),
        )


def run_job(
    context: RunContext,
    stage: Stage,
    subject: Subject,
    job: Job,
    gate: Callable[[Runner[Place]], bool] = lambda _: True,
) -> Outcome:
    """No command runs unless the `gate` allows it."""

    def run_all(runner: Runner[Place]) -> Outcome:
        gathered = []
        for each in job.commands if gate(runner) else ():
            if runner.runs:
                # Each command checks the state, and not what a formatter has made of it.
                runner.place.put_back(runner.runs[-1].changed)
            command = replace(each, directory=stage.cwd)
            if job.reports or job.junit:
                run, found = run_with_reports(runner, command, job.junit, job.keep_going)
            else:
                run, found = runner.run(command, runner.environment), Gathered()
            gathered.append(found)
            if run.evidence.termination == "cancelled":
                break
        return Outcome(runner.runs, gathered)

    def is_excusable(outcome: Outcome) -> bool:
        reports = [*_failed_reports(outcome).values()] if job.known_failures else [None]
        failing = [report.failing if report else [] for report in reports]
        return all(
            names and len(test_changes.matching(job.known_failures, names)) == len(names)
            for names in failing
        )

    script = Script(run=run_all, excusable=is_excusable, allow_unread=job.allow_unread)
    examined = examine(context, stage, subject, script)
    return Outcome(examined.runs, examined.value.gathered)


def _failed_reports(outcome: Outcome) -> dict[int, Report | None]:
    """By the number of the command."""
    return {
        number: report_of(outcome.gathered[number].listings)
        for number, run in enumerate(outcome.runs)
        if run.evidence.exit_code != 0
    }

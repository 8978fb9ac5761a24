"""`aip bisect`."""

from collections.abc import Iterator
from typing import Any

import click

from aip.cli import exit_codes
from aip.cli.opened import repository
from aip.cli.options import STATE
from aip.cli.render import places
from aip.cli.render.prose import labelled, wrapped
from aip.cli.run_options import copy_options, judge_options, timeout_option
from aip.cli.signals import cancellation
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import paint, table
from aip.core import durations
from aip.core.errors import cut, itemize, listed, printable
from aip.core.judge.bisection import Bisection, Step, Suspect
from aip.core.names import short

_TITLE_CHARS = 44
_PROBLEMS = {
    "bad_does_not_fail": (0, "The bad state"),
    "good_does_not_pass": (1, "The good state"),
    "fork_does_not_pass": (-1, "The good state is no ancestor of the bad, and their fork"),
}
"""Each with the step that shows it."""
_HOW = {"pass": "passes", "fail": "fails", "unknown": "has no verdict"}


@command("bisect", "aip bisect --good git:v1.2 --bad git:HEAD -- make test", tail="argv")
@click.option("--good", type=STATE, required=True, help="A state in which the command passes.")
@click.option("--bad", type=STATE, required=True, help="A later one in which it fails.")
@click.option("--test", metavar="PATTERN", help="Follow the matching tests, not the exit code.")
@judge_options
@timeout_option("5m")
@copy_options(without=("view",))
def bisect_command(argv: tuple[str, ...], accept_test_changes: bool, **options: Any) -> Reply:
    """Find the state or Git commit that broke a command.

    It asks only whether the command passes, so --accept-test-changes and --allow-unread always
    hold. A state with no verdict, or that exits with 125, is passed over. Your files and Git's HEAD
    stay as they are. Exits 0 if it names one, and otherwise 3.
    """
    opened = repository()
    with cancellation() as cancel:
        result = opened.bisect(argv, cancel=cancel, **options)
    status = exit_codes.DONE if result.first_bad else exit_codes.NO_VERDICT
    return Reply(result, _lines(opened.root, result), status)


def _name(each: Suspect) -> str:
    return f"git:{short(each.commit)}" if each.commit else short(each.state or "")


def _lines(root: str, result: Bisection) -> Iterator[str]:
    yield from table(
        [
            [
                _name(step),
                paint.result(step.result),
                "" if step.duration_ms is None else durations.show(step.duration_ms / 1000),
                cut(printable(step.title or ""), _TITLE_CHARS),
            ]
            for step in result.steps
        ]
    )
    yield ""
    if undecided := [step for step in result.steps if step.result == "unknown"]:
        for cause in dict.fromkeys(step.cause or step.reason for step in undecided):
            names = [_name(step) for step in undecided if (step.cause or step.reason) == cause]
            yield from wrapped(f"{listed(names)}: {cause}")
    yield from places.place_lines(root, (s.place for s in result.steps), result.cwd, result.no_view)
    if result.cancelled and not result.first_bad:
        yield "Cancelled"
    elif result.problem == "no_verdict":
        suspects = [f"{_name(each)} {each.title or ''}" for each in result.suspects]
        yield itemize(
            "The first bad state is one of these, which runs cannot tell apart:", suspects
        )
    elif result.problem:
        number, who = _PROBLEMS[result.problem]
        yield f"{who} {_HOW[result.steps[number].result]}"
        yield from _advice(result.steps[number])
    else:
        [found] = result.suspects
        yield f"{paint.red('First bad:')} {_name(found)} {printable(found.title or '')}"
        step = next(each for each in result.steps if each.state == result.first_bad)
        shown = f"git:{short(found.commit)}^ {_name(found)}" if found.commit else _name(found)
        yield paint.dim(f"  change  aip diff {shown}")
        yield paint.dim(f"  output  aip evidence log {short(step.evidence or '')}")


def _advice(step: Step) -> Iterator[str]:
    if step.unread:
        yield from labelled("note", f"the command did not read {listed(step.unread)}")
    if step.result == "fail":
        yield from labelled("hint", "name an earlier one, or follow one test with --test")
    if step.evidence:
        yield paint.dim(f"To see its output: aip evidence log {short(step.evidence)}")

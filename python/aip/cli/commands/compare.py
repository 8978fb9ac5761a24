"""`aip compare`."""

from collections.abc import Iterator
from typing import Any

import click

from aip.cli import exit_codes
from aip.cli.options import INTENT, STATE, allow_option
from aip.cli.render import places
from aip.cli.render.changes import line_counts
from aip.cli.run_options import copy_options, run_options
from aip.cli.signals import cancellation
from aip.cli.subcommand import Reply, command, paint, repository
from aip.cli.terminal import table
from aip.core import durations
from aip.core.errors import plural, printable
from aip.core.judge.comparison import Comparison, Row
from aip.core.names import short

_TESTS_SHOWN = 3


@command("compare", "aip compare --intent 3fa9 -j 4 -- pytest -q", tail="argv")
@click.argument("states", type=STATE, nargs=-1, metavar="[STATE]...")
@click.option("--intent", type=INTENT, help="Compare this intent's candidates.")
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    default=1,
    show_default=True,
    help="Runs at a time.",
)
@click.option(
    "--repeat",
    type=click.IntRange(1),
    metavar="N",
    default=1,
    help="Run each N times; mixed results are flaky.",
)
@click.option("--tests-from", type=STATE, help="Take the protected paths from this state.")
@click.option(
    "--protect",
    metavar="PATTERN",
    multiple=True,
    help="Paths to take from --tests-from; repeatable.",
)
@click.option("--junit", metavar="PATH", help="Where a runner other than pytest writes JUnit XML.")
@run_options
@copy_options(without=("view",))
@click.option("--cluster", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
@click.option("--via", metavar="URL", help="The remote from which the workers pull.")
@allow_option
def compare_command(argv: tuple[str, ...], **options: Any) -> Reply:
    """Evaluate rival candidates and their base, side by side.

    Each runs in a private view of the workspace, or in a copy where there can be none.

    A candidate that removes or skips a test that failed in the base is no winner. Exits 0 if a
    candidate passes, 2 if all fail, and otherwise 3.
    """
    opened = repository()
    with cancellation() as cancel:
        result = opened.compare(argv, cancel=cancel, **options)
    return Reply(
        result, _comparison_lines(opened.root, result), exit_codes.of_result(result.result)
    )


def _comparison_lines(root: str, result: Comparison) -> Iterator[str]:
    if not result.candidates:
        yield "There are no candidates to compare"
        return
    rows = list({row.state: row for row in [result.base, *result.candidates] if row}.values())
    tested = any(row.tests for row in rows)
    counted = ("fixed", "broken", "removed") if tested else ("", "", "")
    header = [
        paint.bold(word)
        for word in ("state", "label", "result", "time", "change", *counted, "evidence")
    ]
    yield from table([header, *(_cells(row, row is result.base) for row in rows)])
    yield ""
    for row in rows:
        yield from (f"{_name(row)}: {printable(remark)}" for remark in _remarks(row))
    if result.base and not tested:
        yield paint.dim(
            "Tests were not compared one by one: the base wrote no JUnit report (see --junit)"
        )
    yield from places.hint_lines(row.reason for row in result.candidates)
    yield from places.place_lines(root, (row.place for row in rows), result.cwd, result.no_view)
    winners = [_name(row) for row in result.candidates if row.result == "pass"]
    stopped = "Cancelled. " if result.cancelled else ""
    yield stopped + (
        f"{paint.green('Passing:')} {', '.join(winners)}" if winners else "No candidate passes"
    )


def _name(row: Row) -> str:
    return printable(row.labels[0]) if row.labels else short(row.state)


def _cells(row: Row, is_base: bool) -> list[str]:
    labels = [paint.cyan(printable(label)) for label in row.labels]
    if is_base:
        labels.append("(base)")
    change, counts = "", ["", "", ""]
    if size := row.size:
        change = f"{plural(size.files, 'file')} {line_counts(size.insertions, size.deletions)}"
    if tests := row.tests:
        counts = [str(len(each)) for each in (tests.fixed, tests.broken, tests.removed)]
    return [
        paint.id(row.state),
        " ".join(labels),
        paint.yellow("flaky") if row.flaky else paint.result(row.result),
        "" if row.duration_ms is None else durations.show(row.duration_ms / 1000),
        change,
        *counts,
        paint.id(row.evidence) if row.evidence else "",
    ]


def _remarks(row: Row) -> Iterator[str]:
    if row.cause:
        yield row.cause
    if row.size:
        yield from places.sight_remarks(row.reason, row.unread, row.lacked, skips=bool(row.skipped))
    if row.tests:
        gone = sorted({*row.tests.removed, *row.tests.skipped}.difference(row.tests.evaded))
        for verb, names in (("breaks", row.tests.broken), ("no longer runs", gone)):
            if names:
                more = (
                    f" and {len(names) - _TESTS_SHOWN:,} more" if len(names) > _TESTS_SHOWN else ""
                )
                yield f"{verb} {', '.join(names[:_TESTS_SHOWN])}{more}"

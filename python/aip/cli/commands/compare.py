"""`aip compare`."""

from typing import Any

import click

from aip.cli import exit_codes
from aip.cli.opened import repository
from aip.cli.options import INTENT, STATE, allow_option
from aip.cli.render.comparison import comparison_lines
from aip.cli.run_options import copy_options, judge_options, run_options
from aip.cli.signals import cancellation
from aip.cli.subcommand import Reply, command


@command("compare", "aip compare --intent 3fa9 -j 4 -- pytest -q", tail="argv")
@click.argument("states", type=STATE, nargs=-1, metavar="[STATE]...")
@click.option("--intent", type=INTENT, help="Compare this intent's candidates.")
@click.option("--base", type=STATE, help="Hold them to this state.  [default: where they began]")
@click.option("--cross", is_flag=True, help="Run each one's new tests on the base and its rivals.")
@click.option(
    "--report",
    metavar="FILE",
    type=click.Path(readable=False),
    help="Also write a page to share: FILE.html, or FILE.md for a pull request.",
)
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
@judge_options
@run_options
@copy_options(without=("view",))
@click.option("--cluster", metavar="ADDRESS", help="Run on the workers of this Dask scheduler.")
@click.option("--via", metavar="URL", help="The remote from which the workers pull.")
@allow_option
def compare_command(argv: tuple[str, ...], **options: Any) -> Reply:
    """Judge rival candidates against their base, side by side.

    Each runs in a private view of the workspace, or in a copy where there can be none.

    A candidate passes only if the base's tests still run and pass on its code. Exits 0 if a
    candidate passes, 2 if all fail, and otherwise 3.
    """
    opened = repository()
    with cancellation() as cancel:
        result = opened.compare(argv, cancel=cancel, **options)
    lines = comparison_lines(opened.root, result, options["report"])
    return Reply(result, lines, exit_codes.of_result(result.result))

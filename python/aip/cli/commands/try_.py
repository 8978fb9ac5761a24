"""`aip try`."""

from typing import Any

import click

from aip.cli.opened import repository
from aip.cli.options import STATE, intent_option, label_option, title_option
from aip.cli.render.changes import snapshot_lines
from aip.cli.render.places import directory_lines
from aip.cli.run_options import copy_options
from aip.cli.signals import cancellation
from aip.cli.subcommand import Reply, command, wants_json


@command(
    "try", 'aip try -m "Fix rounding" --label fix-a -- sed -i s/int/round/ price.py', tail="argv"
)
@click.option(
    "--base",
    type=STATE,
    help="The state to start from.  [default: HEAD, or the workspace if Git has moved on]",
)
@intent_option
@title_option
@label_option
@copy_options(without=("view", "fresh", "reuse", "allow_unread", "redact"))
def try_command(argv: tuple[str, ...], title: str | None, **options: Any) -> Reply:
    """Run an editor, script or agent in a copy, and record the outcome.

    The workspace and HEAD are untouched. If the program fails, nothing is recorded and its copy is
    kept. With --format json, the program's standard output goes to standard error.
    """
    stdout = 2 if wants_json() else None
    opened = repository()
    with cancellation(child_owns_terminal=True) as cancel:
        result = opened.attempt(argv, title, stdout=stdout, cancel=cancel, **options)
    where = directory_lines(opened.root, ".") if options["copy"].cwd is None else ()
    return Reply(result, [*snapshot_lines(result), *where])

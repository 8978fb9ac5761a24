"""`aip snapshot`."""

from typing import Any

import click

from aip.cli.opened import repository
from aip.cli.options import STATE, intent_option, label_option, title_option
from aip.cli.render.changes import snapshot_lines
from aip.cli.subcommand import Reply, command


@command("snapshot", 'aip snapshot -m "Fix the parser" --base HEAD~1 --label fix-a')
@intent_option
@title_option
@click.option("--base", type=STATE, help="The new state's parent.  [default: HEAD]")
@label_option
@click.option("--rehash", is_flag=True, help="Read every file, and heal damaged stored copies.")
@click.option(
    "--record-unignored",
    is_flag=True,
    help="Record what a missing .aipignore, or rules that AIP replaced, hid.",
)
def snapshot_command(title: str | None, **options: Any) -> Reply:
    """Record the workspace as a new state, and move HEAD to it.

    Choosing a base restores no files: the state holds the whole workspace as it is.
    """
    result = repository().snapshot(title, **options)
    return Reply(result, snapshot_lines(result))

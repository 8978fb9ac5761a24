"""`aip snapshot`."""

import click

from aip.cli.options import STATE, intent_option, label_option, title_option
from aip.cli.render.changes import snapshot_lines
from aip.cli.subcommand import Reply, command, repository


@command("snapshot", 'aip snapshot -m "Fix the parser" --base HEAD~1 --label fix-a')
@intent_option
@title_option
@click.option("--base", type=STATE, help="The new state's parent.  [default: HEAD]")
@label_option
@click.option("--rehash", is_flag=True, help="Read every file, and heal damaged stored copies.")
def snapshot_command(
    intent: str | None, title: str | None, base: str | None, label: str | None, rehash: bool
) -> Reply:
    """Record the workspace as a new state, and move HEAD to it.

    Choosing a base restores no files: the state holds the whole workspace as it is.
    """
    result = repository().snapshot(title, intent=intent, base=base, label=label, rehash=rehash)
    return Reply(result, snapshot_lines(result))

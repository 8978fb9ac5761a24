"""`aip restore`."""

import click

from aip.cli.opened import repository
from aip.cli.options import STATE, dry_run_option
from aip.cli.render.changes import restoration_lines
from aip.cli.subcommand import Reply, command


@command("restore", "aip restore HEAD~1 -- src/parser.c", tail="paths")
@click.argument("state", type=STATE)
@dry_run_option
def restore_command(state: str, dry_run: bool, paths: tuple[str, ...] | None) -> Reply:
    """Make the workspace equal a state, and move HEAD to it.

    With paths, only they are restored, and HEAD stays; those that the state lacks are deleted.
    Unsaved work is first saved as a state, and ignored paths are never touched.
    """
    result = repository().restore(state, paths=paths, dry_run=dry_run)
    return Reply(result, restoration_lines(result, state))

"""`aip status`."""

import click

from aip.cli.opened import repository
from aip.cli.render.changes import status_lines
from aip.cli.subcommand import Reply, command


@command("status", "aip status")
@click.option("--rehash", is_flag=True, help="Read every file, whatever its stamp says.")
def status_command(rehash: bool) -> Reply:
    """Show how the workspace differs from HEAD."""
    result = repository().status(rehash=rehash)
    return Reply(result, status_lines(result))

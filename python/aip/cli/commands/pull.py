"""`aip pull`."""

import click

from aip.cli.opened import repository
from aip.cli.render.transfer import transfer_lines
from aip.cli.subcommand import Reply, command


@command("pull", "aip pull s3://bucket/project")
@click.argument("url")
def pull_command(url: str) -> Reply:
    """Fetch and verify what a remote has and this store lacks.

    HEAD and the workspace stay as they are, and pulled evidence never counts as a verdict.
    """
    result = repository().pull(url)
    return Reply(result, transfer_lines("Pulled", "from", result))

"""`aip undo`."""

from aip.cli.options import dry_run_option
from aip.cli.render.changes import restoration_lines
from aip.cli.subcommand import Reply, command, repository


@command("undo", "aip undo")
@dry_run_option
def undo_command(dry_run: bool) -> Reply:
    """Take back the last restore, apply or undo that wrote something."""
    result = repository().undo(dry_run=dry_run)
    return Reply(result, restoration_lines(result))

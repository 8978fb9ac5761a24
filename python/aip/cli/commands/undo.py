"""`aip undo`."""

from aip.cli.opened import repository
from aip.cli.options import dry_run_option
from aip.cli.render.changes import restoration_lines
from aip.cli.subcommand import Reply, command


@command("undo", "aip undo")
@dry_run_option
def undo_command(dry_run: bool) -> Reply:
    """Take back what the last restore, apply or undo wrote.

    Later work stays. If one of those files was edited since, nothing is written.
    """
    result = repository().undo(dry_run=dry_run)
    return Reply(result, restoration_lines(result))

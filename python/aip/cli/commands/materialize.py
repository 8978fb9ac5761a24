"""`aip materialize`."""

import click

from aip.cli.opened import repository
from aip.cli.options import STATE
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import paint
from aip.core.errors import plural, printable


@command("materialize", "aip materialize HEAD --to ../copy")
@click.argument("state", type=STATE)
@click.option(
    "--to",
    required=True,
    metavar="DIR",
    type=click.Path(readable=False),
    help="A new directory outside the repository.",
)
def materialize_command(state: str, to: str) -> Reply:
    """Rebuild a state in a new directory, and verify it there."""
    result = repository().materialize(state, to)
    line = f"Wrote {plural(result.files, 'file')} of {paint.id(result.state)} to "
    return Reply(result, [line + printable(result.destination)])

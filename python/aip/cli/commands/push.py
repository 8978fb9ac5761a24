"""`aip push`."""

import click

from aip.cli.opened import repository
from aip.cli.options import STATE, allow_option
from aip.cli.render.transfer import transfer_lines
from aip.cli.subcommand import Reply, command


@command("push", "aip push /mnt/shared/project")
@click.argument("url")
@click.argument("states", type=STATE, nargs=-1, metavar="[STATE]...")
@allow_option
def push_command(url: str, states: tuple[str, ...], allow: tuple[str, ...]) -> Reply:
    """Send states, intents, evidence and decisions to a directory or bucket.

    With no STATE, it sends everything but the unsaved work that restore and apply set aside.
    """
    result = repository().push(url, states=states, allow=allow)
    return Reply(result, transfer_lines("Pushed", "to", result))

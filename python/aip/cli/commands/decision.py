"""`aip decision`."""

import click

from aip.cli.opened import repository
from aip.cli.render.evidence import decision_line
from aip.cli.subcommand import Reply, command


@click.group("decision")
def decision_command() -> None:
    """Inspect decisions."""


@command("list", "aip decision list", group=decision_command)
def list_() -> Reply:
    """List every decision, oldest first."""
    found = repository().decisions()
    return Reply({"decisions": found}, map(decision_line, found) if found else ["No decisions yet"])

"""`aip gc`."""

import click

from aip.cli.opened import repository
from aip.cli.options import dry_run_option
from aip.cli.subcommand import Reply, command
from aip.cli.terminal import size
from aip.core.errors import plural


@command("gc", "aip gc --now")
@click.option("--now", is_flag=True, help="Do not wait 30 days for saved and derived states.")
@dry_run_option
def gc_command(now: bool, dry_run: bool) -> Reply:
    """Give back the space of what nothing refers to.

    It also removes the states that AIP saved or derived on its own, once they are 30 days old and
    nothing needs them. It never takes what `undo` needs.
    """
    result = repository().gc(now=now, dry_run=dry_run)
    states = plural(len(result.states), "saved or derived state")
    verbs = ("Would free", "remove") if dry_run else ("Freed", "removed")
    lines = [f"{verbs[0]} {size(result.freed_bytes)}, and {verbs[1]} {states}"]
    if result.waiting:
        why = "while a check runs" if now else "as too recent; --now removes them too"
        lines.append(f"Kept {result.waiting:,} more {why}")
    return Reply(result, lines)
